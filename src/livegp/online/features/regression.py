"""A quick stand-in for the filter, which judges a candidate feature by its evidence.

It is a Bayesian linear regression on smooth additive terms. Its residuals are an autoregression with Student-t
innovations, which stands for drift, shifts and wrong labels. Columns are whitened by that, and then fitted by ridge.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from livegp.core.arrays import Array
from livegp.online.features import constants as tuned

_ORDER = tuned.NOISE_ORDER


def shapes(z: Array, bends: int) -> Array:
    """Return standardised columns `z`, and so many cosines of each, scaled so that their weights are N(0, 1)."""
    z = z.reshape(len(z), -1)
    waves = [
        np.ones_like(z),
        np.sin(np.clip(z, -tuned.SHAPE_REACH, tuned.SHAPE_REACH) * (np.pi / 2 / tuned.SHAPE_REACH)),
    ]
    while len(waves) <= bends:  # Chebyshev's recurrence gives the higher ones
        waves.append(2 * waves[1] * waves[-1] - waves[-2])
    return np.hstack([z, *(waves[k] * (tuned.BEND_SIZE * tuned.BEND_DECAY**k) for k in range(1, bends + 1))])


class Noise(NamedTuple):
    """The residuals' autoregression, each innovation's weight, and their variance."""

    memory: Array
    weights: Array
    variance: float

    @classmethod
    def white(cls, labels: int) -> "Noise":
        """Return independent noise with a tenth of the variance."""
        return cls(np.zeros(_ORDER), np.ones(labels - _ORDER), 0.1)

    @classmethod
    def of(cls, residuals: Array, weights: Array) -> "Noise":
        """Fit `residuals`, by one step of reweighted least squares from `weights`."""
        before = np.column_stack([residuals[_ORDER - back : -back] for back in range(1, _ORDER + 1)])
        A, floor = before * weights[:, None], tuned.LEAST_NOISE**2
        memory = np.linalg.solve(A.T @ A + floor * np.eye(_ORDER), A.T @ (weights * residuals[_ORDER:]))
        squares = np.square(residuals[_ORDER:] - before @ memory)
        variance = max(float(np.mean(weights**2 * squares)), floor)
        return cls(memory, np.sqrt((tuned.NOISE_DOF + 1) / (tuned.NOISE_DOF + squares / variance)), variance)

    def whiten(self, columns: Array) -> Array:
        """Return the weighted innovations of `columns`, whose first axis is the labels."""
        white = columns[_ORDER:].copy()
        for back, share in enumerate(self.memory.tolist(), 1):
            white -= share * columns[_ORDER - back : -back]
        white *= self.weights.astype(white.dtype).reshape(-1, *[1] * (white.ndim - 1))
        return white


class Fit(NamedTuple):
    """A ridge regression of whitened labels on whitened columns."""

    weights: Array
    residuals: Array
    misfit: float  # the squared residuals, plus the prior's penalty
    log_evidence: float  # with the overall scale at its best
    basis: Array  # Φ L⁻ᵀ, for the factor `L` of the normal equations: what the columns can absorb
    ridge: float

    @classmethod
    def of(cls, columns: Array, y: Array, ridge: float) -> "Fit":
        """Fit weights whose prior variance is the noise's over `ridge`."""
        normal = columns.T @ columns
        normal.flat[:: len(normal) + 1] += ridge + 1e-13 * normal.diagonal()
        L = dpotrf(normal, lower=1, clean=1)[0]
        inverse = dtrtri(L, lower=1)[0]
        basis = columns @ inverse.T
        weights = inverse.T @ (y @ basis)
        residuals = y - columns @ weights
        misfit = float(residuals @ residuals + ridge * weights @ weights) + len(y) * tuned.LEAST_NOISE**2
        occam = np.log(L.diagonal() / ridge**0.5).sum()
        return cls(weights, residuals, misfit, float(-len(y) / 2 * np.log(misfit) - occam), basis, ridge)

    def gains(self, candidates: Array) -> Array:
        """Return the share of the misfit that each whitened candidate would remove, if it alone were added."""
        kind = candidates.dtype
        absorbed = self.basis.T.astype(kind) @ candidates
        size = np.einsum("ij,ij->j", candidates, candidates)
        left = np.maximum(size - np.einsum("ij,ij->j", absorbed, absorbed), 1e3 * np.finfo(kind).eps * size)
        return (self.residuals.astype(kind) @ candidates) ** 2 / (left + self.ridge) / self.misfit
