"""Values of a bound kernel's hyperparameters from which to start learning."""

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels import Additive, Kernel, Rotated, Sphere, Stationary

STRETCHES = (1.0, 0.25, 0.06)  # on the default length scales: a factor of 4 apart, which one optimisation spans
_SHRINKAGE = 0.6  # the share of the way, in logarithms, that `shrunk` takes a length scale back


def stretched(kernel: Kernel, stretch: float | Array = 1.0, amplify: float = 1.0) -> Kernel:
    """Multiply the free length scales by `stretch` (a number, or one per input), and the variances by `amplify`."""
    parameters = []
    for leaf in kernel.leaves():
        for name in leaf.hyperparameters:
            parameter = getattr(leaf, name)
            if name == "variance":
                parameter = parameter.times(amplify)
            elif name == "lengthscale" and isinstance(leaf, Stationary | Additive):
                factor = np.take(stretch, leaf.columns) if np.ndim(stretch) else stretch
                parameter = parameter.times(factor if parameter.value.ndim else np.min(factor))
            elif name == "lengthscale" and isinstance(leaf, Rotated | Sphere):
                parameter = parameter.times(np.min(np.take(stretch, leaf.columns) if np.ndim(stretch) else stretch))
            parameters.append(parameter)
    return kernel.with_parameters(parameters)


def shrunk(kernel: Kernel) -> Kernel:
    """Draw each leaf's long length scales towards its shortest, before learning goes on with more rows.

    Few rows leave weak inputs straight or switched off, at a local optimum that more rows would never leave.
    """
    parameters = kernel.parameters()
    for name, parameter in parameters.items():
        if name.endswith("lengthscale") and parameter.value.ndim:
            assert parameter.prior is not None
            relative = parameter.value / parameter.prior[0]
            parameters[name] = parameter.times(np.minimum(1.0, (max(relative.min(), 1.0) / relative) ** _SHRINKAGE))
    return kernel.with_parameters(list(parameters.values()))


def to_typical(kernel: Kernel, X: Array) -> Array:
    """Return, per input, the factor that takes a stationary kernel's length scale to the size of the data."""
    stretch, spread = np.ones(X.shape[1]), X.std(axis=0)
    for leaf in kernel.leaves():
        if isinstance(leaf, Stationary) and not leaf.lengthscale.fixed:
            stretch.put(leaf.columns, spread.take(leaf.columns) * np.sqrt(len(leaf.columns)) / leaf.lengthscale.value)
    return np.where(stretch > 0, stretch, 1.0)


def stretches(kernel: Kernel, X: Array) -> list[float | Array]:
    """Return the factors on a bound kernel's length scales that are worth trying, starting with 1."""
    # With many inputs, a short length scale leaves every row alone.
    factors = STRETCHES[: 1 + (X.shape[1] <= 8) + (X.shape[1] <= 3)]
    typical = to_typical(kernel, X)
    far_off = np.abs(np.log(typical).mean()) > 1.5  # the user's start may lie where the evidence is flat
    return [1.0, *(factor * typical for factor in factors)] if far_off else list(factors)
