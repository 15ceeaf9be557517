"""StreamGP's hyperparameters as users and the diagnostics see them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Flat, flatten
from livegp.online.kalman.filter.build import pair
from livegp.online.kalman.learning.terms import Terms, total


def named_values(terms: Terms, derived: int) -> dict[str, Any]:
    """Return the hyperparameters by name, with amplitudes for variances, less those that only serve the filter.

    The length scales of the last so many `derived` columns stand apart from those of the inputs.
    """
    values = {}
    leaves = pair(terms, "function")[0].leaves() if "function" in terms else []
    own = (leaves[0].name or type(leaves[0]).__name__.lower()) if len(leaves) == 1 else None
    for label, parameter in total(terms).parameters().items():
        term, name = label.rsplit(".", 1)
        if term.endswith("drift") and name == "lengthscale":
            values[f"{term}_time"] = parameter.plain()
        elif term != "offset" and not term.endswith("drift"):
            shown = "amplitude" if name == "variance" else name
            label = "noise_std" if term == "noise" else shown if term == own else f"{term}.{shown}"
            values[label] = parameter.plain() ** 0.5 if name == "variance" else parameter.plain()
            if derived and np.ndim(values[label]):
                values[label], values[f"{label}_derived"] = values[label][:-derived], values[label][-derived:]
    return values


def path_of(terms: Terms, columns: Sequence[Any]) -> tuple[list[str], Array, Flat]:
    """Return what `health` should watch: the noise and the kernel over `columns`, by their names.

    The other terms come and go as the stream needs them, so their wandering is no fault.
    """
    watched = {"noise": terms["noise"].parameters()["variance"]}
    if "function" in terms:
        watched |= pair(terms, "function")[0].parameters()
    names = [
        f"{name} of {columns[i] if p.value.size == len(columns) else i}" if p.value.ndim else name
        for name, p in watched.items()
        for i in range(p.value.size)
    ]
    flat = flatten(watched.values())
    # Amplitudes are watched, not variances; and a vanishing term or an idle input may rest on its bound.
    halved = np.array([0.5 if name == "noise" or name.endswith("variance") else 1.0 for name in names])
    low, high = np.where(halved < 1, -np.inf, flat.low), np.where(halved < 1, flat.high / 2, np.inf)
    return (
        [name.replace("variance", "amplitude") for name in names],
        flat.theta * halved,
        flat._replace(low=low, high=high),
    )
