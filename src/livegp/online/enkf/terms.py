"""The kernels that the ensemble can run, and the rows of η that their length scales take."""

from typing import Any

from livegp.core.arrays import Array
from livegp.kernels import Constant, Kernel, Periodic, Stationary
from livegp.kernels.lowering import Program, expand, lower

_MOST_TERMS = 16


def stationary_terms(kernel: Kernel) -> list[list[Any]]:
    """Multiply a kernel out, and refuse it unless the ensemble can run it."""
    leaves = kernel.leaves() if isinstance(kernel, Kernel) else [kernel]
    if not all(isinstance(leaf, Stationary | Periodic | Constant) for leaf in leaves):
        raise ValueError(
            f"EnKFGP takes RBF, Matern, RationalQuadratic, Periodic and Constant kernels, and their sums and "
            f"products, got {kernel!r}. It learns the noise itself; for other kernels use StreamGP."
        )
    terms = expand(kernel)
    if len(terms) > _MOST_TERMS:
        raise ValueError(f"The kernel multiplies out to more than {_MOST_TERMS} terms. Simplify it.")
    return terms


def scaled_leaves(kernel: Kernel) -> list[Any]:
    """Return the leaves whose length scales are learned, in the order of their rows in η."""
    leaves: list[Any] = kernel.leaves()
    return [leaf for leaf in leaves if not isinstance(leaf, Constant) and not leaf.lengthscale.fixed]


def program_of(kernel: Kernel, origin: Array) -> Program:
    """Lower a bound kernel. An axis's `owner` is its row in η, or -1 if its length scale is fixed."""
    first_row, row = {}, 0
    for leaf in scaled_leaves(kernel):
        first_row[id(leaf)], row = row, row + leaf.lengthscale.value.size
    return lower(kernel, origin, first_row)
