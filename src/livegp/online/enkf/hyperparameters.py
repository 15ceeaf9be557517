"""The members' hyperparameters η, and how they relate to the reference."""

from dataclasses import replace

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.core.parameters import Flat, Parameter, flatten
from livegp.kernels import Kernel
from livegp.online.enkf.constants import WIDEST
from livegp.online.enkf.options import Options
from livegp.online.enkf.state import LIMIT, NOISE_ROW, VARIANCE_ROW, EnsemblePrior
from livegp.online.enkf.terms import scaled_leaves, stationary_terms


def _carriers(kernel: Kernel) -> list[Parameter]:
    """Return the variances that together scale the whole kernel; none if a term's is fixed."""
    found = [
        next((leaf.variance for leaf in term if not leaf.variance.fixed), None) for term in stationary_terms(kernel)
    ]
    return [] if any(parameter is None for parameter in found) else found  # type: ignore[return-value]


def limits(options: Options, prior: EnsemblePrior, noise: Parameter) -> Record:
    """Return a `LIMIT` for each row of η. `noise` is the completed parameter of the noise's standard deviation."""
    records = []

    def add(name: str, low: float, high: float, start: float) -> None:
        start *= not options.evidence  # a refit has weighed the pull against the data, and the walk starts anew there
        records.append((min(low, 0), max(high, 0), start, options.random_walk[name], WIDEST[name]))

    def offsets(parameters: list[Parameter]) -> Array:
        flat = flatten(parameters)
        return (np.array([flat.low, flat.high, flat.prior_mean]) - flat.theta) * flat.free

    for row in offsets([leaf.lengthscale for leaf in scaled_leaves(prior.kernel)]).T:
        add("lengthscale", *row)
    low, high, start = offsets(_carriers(prior.kernel)) if _carriers(prior.kernel) else np.zeros((3, 1))
    add("variance", low.max(), high.min(), start.mean())
    add("noise", *2 * offsets([noise.at(np.sqrt(prior.noise))])[:, 0])
    return np.array(records, LIMIT)


def scatter(limits: Record, members: int, rng: np.random.Generator) -> Array:
    """Return offsets η about the reference."""
    eta = rng.standard_normal((len(limits), members)) * limits["widest"][:, None] / 2
    return np.clip(eta - eta.mean(axis=1, keepdims=True), limits["low"][:, None], limits["high"][:, None])


def shifted(prior: EnsemblePrior, offsets: Array) -> EnsemblePrior:
    """Return the hyperparameters that lie `offsets`, a column of η, from the reference."""
    factors, start = {id(parameter): np.exp(offsets[VARIANCE_ROW]) for parameter in _carriers(prior.kernel)}, 0
    gain = float(np.exp(offsets[VARIANCE_ROW]))
    for leaf in scaled_leaves(prior.kernel):
        value = leaf.lengthscale.value
        factors[id(leaf.lengthscale)] = np.exp(offsets[start : start + value.size]).reshape(value.shape)
        start += value.size
    parameters = [p.at(p.value * factors.get(id(p), 1.0)) for p in prior.kernel.parameters().values()]
    return replace(
        prior,
        kernel=prior.kernel.with_parameters(parameters),
        noise=prior.noise * float(np.exp(offsets[NOISE_ROW])),
        level_variance=prior.level_variance * gain,
    )


def named(prior: EnsemblePrior) -> dict[str, float | Array]:
    """Return the hyperparameters that members hold, in the user's units."""
    return prior.kernel.parameter_values() | {"noise_std": float(np.sqrt(prior.noise))}


def flattened(prior: EnsemblePrior, noise: Parameter) -> tuple[list[str], Flat]:
    """Return a name for each element of the hyperparameters, and their flat form."""
    parameters = prior.kernel.parameters() | {"noise_std": noise.at(np.sqrt(prior.noise))}
    names = [name + f"[{i}]" * p.value.ndim for name, p in parameters.items() for i in range(p.value.size)]
    return names, flatten(parameters.values())
