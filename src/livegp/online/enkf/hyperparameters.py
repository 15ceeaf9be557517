"""The members' hyperparameters η, and how they relate to the reference."""

from dataclasses import replace

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.core.parameters import Flat, Parameter, flatten, rebuild
from livegp.kernels import Kernel, Product, Sum
from livegp.online.enkf.constants import WIDEST
from livegp.online.enkf.options import Options
from livegp.online.enkf.state import LIMIT, VARIANCE_ROW, EnsemblePrior
from livegp.online.enkf.terms import scaled_leaves


def _carriers(kernel: Kernel) -> list[Parameter]:
    """Return the variances that together scale the whole kernel; none if a term's is fixed."""
    if not isinstance(kernel, Sum | Product):
        return [leaf.variance for leaf in kernel.leaves() if not leaf.variance.fixed]
    found = [_carriers(part) for part in kernel.parts]
    if isinstance(kernel, Product):
        return next(filter(None, found), [])
    return [parameter for part in found for parameter in part] if all(found) else []


def directions(prior: EnsemblePrior) -> Array:
    """Return the matrix that turns η into offsets of the kernel's flat parameters and the noise's log std.

    Between the length scales and the variance, the recursive filter has a row for every other free parameter.
    """
    owners = [p for p in prior.kernel.parameters().values() for _ in range(p.value.size)]
    scales, carriers = [leaf.lengthscale for leaf in scaled_leaves(prior.kernel)], _carriers(prior.kernel)
    rows = [i for i, p in enumerate(owners) if p in scales]
    if prior.fine is not None:
        rows += [i for i, p in enumerate(owners) if not (p.fixed or p in scales or p in carriers[:1])]
    B = np.zeros((len(owners) + 1, len(rows) + 2))
    B[rows, range(len(rows))], B[:-1, -2], B[-1, -1] = 1.0, [p in carriers for p in owners], 0.5
    return B


def limits(options: Options, prior: EnsemblePrior, flat: Flat, B: Array) -> Record:
    """Return a `LIMIT` for each row of η, given the results of `flattened` and `directions`."""
    records, kinds = np.zeros(B.shape[1], LIMIT), ["lengthscale"] * (B.shape[1] - 2) + ["variance", "noise"]
    for record, direction, kind in zip(records, B.T, kinds, strict=True):
        if (moved := (direction > 0) & flat.free).any():
            record["low"] = min(((flat.low - flat.theta)[moved] / direction[moved]).max(), 0)
            record["high"] = max(((flat.high - flat.theta)[moved] / direction[moved]).min(), 0)
        record["walk"], record["widest"] = options.random_walk[kind], WIDEST[kind]
    return records


def scatter(limits: Record, members: int, rng: np.random.Generator) -> Array:
    """Return offsets η about the reference."""
    eta = rng.standard_normal((len(limits), members)) * limits["widest"][:, None] / 2
    return np.clip(eta - eta.mean(axis=1, keepdims=True), limits["low"][:, None], limits["high"][:, None])


def shifted(prior: EnsemblePrior, offsets: Array) -> EnsemblePrior:
    """Return the hyperparameters that lie `offsets`, a column of η, from the reference."""
    parameters, change = prior.kernel.parameters().values(), directions(prior) @ offsets
    flat = flatten(parameters)
    return replace(
        prior,
        kernel=prior.kernel.with_parameters(
            rebuild(parameters, np.clip(flat.theta + change[:-1], flat.low, flat.high))
        ),
        noise=prior.noise * float(np.exp(2 * change[-1])),
        level_variance=prior.level_variance * float(np.exp(offsets[VARIANCE_ROW])),
    )


def of_members(prior: EnsemblePrior, eta: Array) -> dict[str, Array]:
    """Return each member's hyperparameters in the user's units, one member per row."""
    changes, members, start = (directions(prior) @ eta).T, {}, 0
    for name, p in prior.kernel.parameters().items():
        change = changes[:, start : start + p.value.size].reshape(-1, *p.value.shape)
        moved = p.value * np.exp(change) if p.positive else p.value + change
        members[name], start = moved if p.fixed else np.clip(moved, *p.bounds), start + p.value.size  # type: ignore[misc]
    return members | {"noise_std": np.sqrt(prior.noise) * np.exp(changes[:, -1])}


def element_names(prior: EnsemblePrior) -> list[str]:
    """Return a name for each element of the hyperparameters."""
    named = prior.kernel.parameters().items()
    return [name + f"[{i}]" * p.value.ndim for name, p in named for i in range(p.value.size)] + ["noise_std"]


def flattened(prior: EnsemblePrior, noise: Parameter) -> tuple[list[str], Flat]:
    """Return a name for each element of the hyperparameters, and their flat form. `noise` is a completed std."""
    return element_names(prior), flatten([*prior.kernel.parameters().values(), noise.at(np.sqrt(prior.noise))])
