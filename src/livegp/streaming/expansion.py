"""A kernel as a sum of products, which is the form that compiled filters run."""

from itertools import product

from livegp.kernels import Additive, Kernel, Leaf, Product, Sum


def expand(kernel: Kernel) -> list[list[Leaf]]:
    """Multiply a kernel out into a sum of products of leaves."""
    if isinstance(kernel, Sum):
        return [term for part in kernel.parts for term in expand(part)]
    if isinstance(kernel, Product):
        return [[leaf for term in terms for leaf in term] for terms in product(*map(expand, kernel.parts))]
    return [[term] for term in kernel.split()] if isinstance(kernel, Additive) else [kernel.leaves()]
