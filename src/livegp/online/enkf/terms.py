"""The kernels that the ensemble can run, and the rows of η that their length scales take."""

from typing import Any

from livegp.core.arrays import Array
from livegp.kernels import Constant, Kernel, Linear, Periodic, Stationary, White
from livegp.kernels.lowering import Program, expand, lower

_MOST_TERMS = 16


def check_kernel(kernel: Any) -> None:
    """Refuse what the ensemble cannot run."""
    if not isinstance(kernel, Kernel):
        raise ValueError(f"A kernel must come from livegp.kernels, such as kernels.RBF(), got {kernel!r}.")
    if any(isinstance(leaf, White) for leaf in kernel.leaves()):
        raise ValueError(
            "EnKFGP learns the noise itself. Leave out the White kernel, and set noise_std if you know it."
        )
    if is_compiled(kernel) and len(expand(kernel)) > _MOST_TERMS:
        raise ValueError(f"The kernel multiplies out to more than {_MOST_TERMS} terms. Simplify it.")


def is_stationary(kernel: Kernel) -> bool:
    """Whether a kernel is built of those that depend on differences alone."""
    return all(isinstance(leaf, Stationary | Periodic | Constant) for leaf in kernel.leaves())


def is_compiled(kernel: Kernel) -> bool:
    """Whether the compiled loop evaluates a kernel. Python evaluates any other, row by row."""
    return all(isinstance(leaf, Stationary | Periodic | Constant | Linear) for leaf in kernel.leaves())


def scaled_leaves(kernel: Kernel) -> list[Any]:
    """Return the leaves whose length scales are learned, in the order of their rows in η."""
    leaves: list[Any] = kernel.leaves()
    return [leaf for leaf in leaves if isinstance(leaf, Stationary | Periodic) and not leaf.lengthscale.fixed]


def program_of(kernel: Any, origin: Array) -> Program:
    """Lower a bound kernel. An axis's `owner` is its row in η, or -1 if its length scale is fixed."""
    first_row, row = {}, 0
    for leaf in scaled_leaves(kernel):
        first_row[id(leaf)], row = row, row + leaf.lengthscale.value.size
    return lower(kernel, origin, first_row)
