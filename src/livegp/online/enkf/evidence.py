"""What the running sums say of any hyperparameters, in M³ operations however many rows they hold.

The rows of their root are pseudo-observations ``z = R u + e`` with unit noise. Only the first involves the constant,
so leaving it out integrates the constant away. Every error may be `s` times as large in variance as was thought, and

    −log p(rows | θ, s) = −log N(z; 0, R K Rᵀ + s I) + ρ²/2s + (n − 1 − M)/2 · log s,

where `ρ` is the root's last element, the part of the readings that no values at the points explain.
"""

import math

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels import Kernel
from livegp.kernels.base import Derivatives, pulled
from livegp.numerics.evidence import Evidence, Marginal
from livegp.numerics.linalg import Factor, upper_root
from livegp.online.enkf.constants import NO_WEIGHT, NUGGET


class SumsEvidence:
    """The evidence of `count` rows under a kernel, with their errors' variances multiplied by `scale`.

    Its derivatives are in the kernel's flat parameters and the logarithm of the noise's standard deviation.
    """

    def __init__(self, root: Array, count: float, Z: Array, kernel: Kernel, scale: float) -> None:
        self._R, self.scale, self.kernel, self._Z = root[1:-1, 1:-1], scale, kernel, Z
        self._misfit, self._spare = root[-1, -1] ** 2 / scale, count - (root[0, 0] != 0) - len(Z)
        self._marginal = Marginal(self._covariance, root[1:-1, -1])
        self.loss = self._marginal.loss + 0.5 * (self._misfit + self._spare * math.log(scale))

    def _covariance(self) -> tuple[Array, Derivatives]:
        R, (K, pullback) = self._R, self.kernel.evaluate(self._Z)
        C = R @ with_nugget(K) @ R.T
        C.flat[:: len(C) + 1] += self.scale

        def derivatives(W: Array, alpha: Array) -> Array:
            found = pulled(pullback)(R.T @ W @ R, alpha @ R)
            self.slopes = found[:, 1:]  # (∂K/∂θ) K⁻¹ E[u], one row per parameter
            rows = np.empty((len(found) + 1, 1 + len(R)))
            rows[:-1, 0], rows[:-1, 1:] = found[:, 0], self.slopes @ R.T
            rows[-1, 0], rows[-1, 1:] = 2 * self.scale * W.trace(), 2 * self.scale * alpha
            return rows

        return C, derivatives

    def evidence(self) -> Evidence:
        """Return the loss with its gradient and curvature."""
        _, gradient, curvature = self._marginal.evidence()
        gradient[-1] += self._spare - self._misfit
        self.resolved = float((1 - self.scale * self._marginal.precision).sum())  # values that the rows have settled
        curvature[-1, -1] += 2 * self._misfit
        return Evidence(self.loss, gradient, curvature)


def with_nugget(K: Array) -> Array:
    """Return a kernel's matrix with the least noise on its diagonal."""
    K = np.array(K)
    K.flat[:: len(K) + 1] += NUGGET * K.trace() / len(K) + NO_WEIGHT**2
    return K


def carried(root: Array, A: Array, Q: Array) -> Array:
    """Return the sums on other values ``u′``, at new points or a later time, given ``u = A u′ + N(0, Q)``."""
    R = root[:, 1:-1]
    C = R @ Q @ R.T
    C.flat[:: len(C) + 1] += 1.0
    return upper_root(Factor.of(C).whiten(np.hstack([root[:, :1], R @ A, root[:, -1:]])))


def posterior(root: Array, prior_root: Array, shift: float) -> tuple[Array, Array]:
    """Return the mean and a root of the covariance of ``(c, u)``, whose prior is ``N(0, prior_root prior_rootᵀ)``.

    The constant is measured from `shift` above the sums' origin.
    """
    size = len(prior_root)
    stacked = np.eye(2 * size, size + 1, -size)
    stacked[:size, :-1], stacked[:size, -1] = root[:-1, :-1] @ prior_root, root[:-1, -1] - shift * root[:-1, 0]
    T = upper_root(stacked)
    spread = Factor(np.ascontiguousarray(T[:-1, :-1].T)).whiten(prior_root.T).T
    return spread @ T[:-1, -1], spread
