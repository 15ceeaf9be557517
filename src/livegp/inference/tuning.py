"""What the searches over bare kernels share: length scales to start from, and a count of what was learned."""

import numpy as np

from livegp.arrays import Array
from livegp.inference.exact import Prior
from livegp.inference.search import moved, to_typical
from livegp.kernels import Kernel
from livegp.linalg import Factor
from livegp.parameters import Flat, fixed


def noiseless(kernel: Kernel) -> Prior:
    """Return a bound kernel as the prior of a regression in which every row brings its own noise."""
    return Prior(kernel, fixed(1.0).completed(1.0, 1.0, (1.0, 1.0)))


def stretched(kernel: Kernel, stretch: float | Array) -> Kernel:
    """Multiply a bound kernel's free length scales by a number, or by one per input."""
    return moved(noiseless(kernel), stretch).kernel


def stretches(kernel: Kernel, X: Array) -> list[float | Array]:
    """Return the factors on a bound kernel's length scales that are worth trying, starting with 1."""
    # With many inputs, a short length scale leaves every row alone.
    factors = (1.0, 0.25, 0.06)[: 1 + (X.shape[1] <= 8) + (X.shape[1] <= 3)]
    typical = to_typical(kernel, X)
    far_off = np.abs(np.log(typical).mean()) > 1.5  # the user's start may lie where the evidence is flat
    return [1.0, *(factor * typical for factor in factors)] if far_off else list(factors)


def effective_count(flat: Flat, curvature: Array) -> float:
    """Return how many hyperparameters the data have set, from the posterior's `curvature` in the free ones."""
    return float((1 - Factor.of(curvature).inverse().diagonal() * flat.prior_precision[flat.free]).sum())
