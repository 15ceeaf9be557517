"""Regression on inducing points, in chunks of rows: VFE (Titsias, 2009) and FITC (Snelson and Ghahramani, 2006).

Both take ``y ~ N(offset, C)`` with ``C = ΦΦᵀ + D``. FITC adds to the noise ``D`` the variance that the features
leave unexplained; VFE keeps the noise alone, and has a trace term in that variance instead.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy.optimize import minimize

from livegp.core.arrays import Array
from livegp.core.threads import runs, spread
from livegp.inference.exact import Data, Prior
from livegp.inference.inducing import InducingBasis
from livegp.inference.posterior import Posterior
from livegp.kernels import Kernel
from livegp.numerics.evidence import Evidence
from livegp.numerics.linalg import Factor

MOST_POINTS = 5000  # their two factors take 400 MB
_UNUSUAL, _NEGLIGIBLE = 3, 0.01  # unexplained variance is tolerated up to these times the old rows' most, or the noise
_CHUNK = 2**21  # covariances held by one thread
_LEAST_NOISE = 1e-11  # as a share of the prior variance: sums weighted any more lose their digits


@dataclass(frozen=True)
class Sums:
    """All that the model needs of some rows. The sums of separate rows add up.

    Attributes
    ----------
    gram, projection
        ``ΦᵀD⁻¹Φ`` and ``ΦᵀD⁻¹r``, for the residuals ``r = y − offset``.
    loss, trace
        ``½ (rᵀD⁻¹r + log det D)``, and VFE's ``½ Σ unexplained / D``.
    """

    gram: Any = 0.0
    projection: Any = 0.0
    loss: float = 0.0
    trace: float = 0.0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*map(add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Approximation:
    """A prior seen through the features of some inducing points."""

    prior: Prior
    basis: InducingBasis
    fitc: bool

    @classmethod
    def of(cls, prior: Prior, Z: Array, fitc: bool = False) -> "Approximation":
        """Return the approximation at the points `Z`."""
        return cls(prior, InducingBasis.of(prior.covariance(), Z), fitc)

    def chunks(self, data: Data) -> list[Data]:
        """Split rows into runs that keep memory bounded."""
        return [data.take(rows) for rows in runs(len(data.y), min(_CHUNK // len(self.basis.Z), 4096))]

    def rows(self, data: Data) -> tuple[Array, Array, Array]:
        """Return the features, the unexplained variance and ``D``."""
        features, left = self.basis.features(data.X)
        noise = np.maximum(self.prior.noise_at(data), _LEAST_NOISE * self.basis.kernel.diag(data.X))
        return features, left, noise + self.fitc * left

    def sums(self, data: Data) -> Sums:
        """Return the sums of any number of rows, at ``2m²`` operations each."""
        return reduce(add, spread(self._sums, self.chunks(data)), Sums())

    def _sums(self, data: Data) -> Sums:
        features, left, D = self.rows(data)
        features /= np.sqrt(D)[:, None]
        r = (data.y - self.prior.offset) / np.sqrt(D)
        trace = 0.0 if self.fitc else 0.5 * (left / D).sum()
        return Sums(features.T @ features, r @ features, 0.5 * (r @ r + np.log(D).sum()), trace)

    def solved(self, sums: Sums) -> tuple[Posterior, float]:
        """Return the posterior, and the negative log evidence (VFE's bound on it) less ``n/2 · log 2π``."""
        B = Factor.of(np.eye(len(self.basis.Z)) + sums.gram)
        white = B.whiten(sums.projection)
        loss = sums.loss + sums.trace + 0.5 * (B.logdet() - white @ white)
        return self.basis.posterior(B.back_solve(white), B, self.prior.offset), float(loss)

    def extended(self, posterior: Posterior, old: Data, new: Data) -> Posterior:
        """Condition a `posterior` that has seen `old` on further rows, with up to `MOST_POINTS`.

        Rows beyond the points would bend the function where it is known, so points are added among them. The old
        rows are taken to say nothing of those, and what is still missed counts as noise.
        """
        assert posterior.inner is not None
        usual = self.basis.features(old.X[:: -(-len(old.y) // 512)])[1].max()
        tolerated = max(_UNUSUAL * usual, _NEGLIGIBLE * float(np.median(self.prior.noise_at(new))))
        wider = replace(self, basis=self.basis.covering(new.X, tolerated, MOST_POINTS))
        if not self.fitc:
            left = np.concatenate([wider.basis.features(chunk.X)[1] for chunk in wider.chunks(new)])
            new = new._replace(known=self.prior.noise_at(new) + left * (left > tolerated))
        B, added = posterior.inner.L @ posterior.inner.L.T, (0, len(wider.basis.Z) - len(self.basis.Z))
        before = Sums(np.pad(B - np.eye(len(B)), added), np.pad(B @ (posterior.weights @ posterior.factor.L), added))
        return replace(wider.solved(before + wider.sums(new))[0], scale=posterior.scale)

    def left_out(self, posterior: Posterior, data: Data, copies: Any = 1) -> tuple[Array, Array]:
        """Return the error of rows that `posterior` has seen when the others predict them, and its variance.

        `copies` counts, for each, the equal rows that go with it, itself included.
        """

        def one(chunk: Data) -> Array:
            assert posterior.inner is not None
            features, left, D = self.rows(chunk)
            error = chunk.y - posterior.offset - features @ (posterior.weights @ posterior.factor.L)
            return np.array([error, np.square(posterior.inner.whiten(features.T)).sum(axis=0), left, D])

        error, fitted, left, D = np.hstack(list(spread(one, self.chunks(data))))
        free = np.maximum(1 - copies * fitted / D, 1e-12)
        return error / free, D + fitted / free + (not self.fitc) * left


class Sparse:
    """A prior conditioned on data through the inducing points `Z`: what `Exact` is, at ``n·m²`` in place of n³."""

    def __init__(self, prior: Prior, data: Data, Z: Array, fitc: bool = False) -> None:
        self.prior, self.data, self.approximation = prior, data, Approximation.of(prior, Z, fitc)
        self.sums = self.approximation.sums(data)
        self._posterior, self.loss = self.approximation.solved(self.sums)

    def posterior(self, scale: float = 1.0) -> Posterior:
        """Return the posterior of the function."""
        return replace(self._posterior, scale=scale)

    def evidence(self) -> Evidence:
        """Return the loss with its gradient and curvature in the hyperparameters."""
        return self.derivatives(False)[0]

    def derivatives(self, in_points: bool) -> tuple[Evidence, Array]:
        """Return `evidence`, and the gradient in the inducing points (zero unless `in_points`).

        The loss moves by ``½ Σ (C⁻¹ − ααᵀ)∘∂(ΦΦᵀ)``, by ``Σ g·∂unexplained`` for a weight g per row, and with the
        noise. The first two are kept apart, since the trace term brings a curvature of its own.
        """
        kernel, Z, L = self.approximation.basis
        own, B, w = self.prior.kernel, self._posterior.inner, self._posterior.weights
        assert B is not None
        mean, inverse, fitc = w @ L.L, B.inverse(), self.approximation.fitc
        unwhiten = L.back_solve(inverse).T

        def one(chunk: Data) -> list[Any]:
            X, (features, left, D) = chunk.X, self.approximation.rows(chunk)
            alpha = (chunk.y - self.prior.offset - features @ mean) / D
            main = features @ unwhiten / D[:, None]
            projected = L.back_solve(features.T).T
            leverage = np.einsum("ik,ik->i", main, kernel.matrix(X, Z))
            in_noise = 0.5 * ((1 - leverage) / D - alpha**2)
            g = in_noise if fitc else 0.5 / D
            main -= np.outer(alpha, w)
            rest = projected * (-2 * g[:, None])
            pull = own.evaluate(X, Z)[1]
            learned = self.prior.noise_with_slopes(chunk)[1]
            V = np.column_stack([pull(w[None]), (learned * alpha).T])
            return [
                np.append(pull(main).sum(axis=0), learned @ in_noise),
                np.append(pull(rest).sum(axis=0) + _pull_diagonal(own, X, g), (not fitc) * -learned @ (g * left / D)),
                -0.5 * projected.T @ rest if fitc else 0.0,
                own.evaluate(Z, X)[1](alpha[None]),
                V.T @ (V / D[:, None]),
                features.T @ (V / D[:, None]),
                kernel.input_gradient(Z, X, (main + rest).T[None])[0] if in_points else np.zeros(Z.shape),
            ]

        chunks = spread(one, self.approximation.chunks(self.data))
        gradient, unexplained, rest, across, VV, FV, moves = reduce(lambda a, b: list(map(add, a, b)), chunks)
        main = 0.5 * (np.outer(w, w) - L.back_solve(L.back_solve(np.eye(len(Z)) - inverse).T))
        rest = rest if fitc else 0.5 * L.back_solve(L.back_solve(self.sums.gram).T)
        pull = own.evaluate(Z)[1]
        size = across.shape[1]  # of the kernel's hyperparameters
        gradient[:size] += pull(main).sum(axis=0)
        unexplained[:size] += pull(rest).sum(axis=0)
        if in_points:
            moves += 2 * kernel.input_gradient(Z, Z, (main + rest)[None])[0]
        # As in exact inference the curvature is ½ UᵀC⁻¹U for U = ∂C α, which is V + Φc here.
        c = np.column_stack([L.whiten(across - pull(w[None])), np.zeros((len(Z), len(gradient) - size))])
        curvature = 0.5 * (VV + c.T @ c - (FV - c).T @ inverse @ (FV - c))
        values, vectors = np.linalg.eigh(curvature)
        curvature = (vectors * np.abs(values)) @ vectors.T
        if self.sums.trace > 0:  # the trace term is close to exponential in the hyperparameters
            curvature += np.outer(unexplained, unexplained) / max(self.sums.trace, 1.0)
        return Evidence(self.loss, gradient + unexplained, curvature), moves


def _pull_diagonal(kernel: Kernel, X: Array, weights: Array) -> Array:
    """Return the gradient of ``Σ weights · k(x,x)``."""
    parts = [kernel.evaluate(X[rows])[1](np.diag(weights[rows])).sum(axis=0) for rows in runs(len(X), 64)]
    return np.sum(parts, axis=0)


def optimised_points(model: Sparse, metric: Array, steps: int = 30) -> Array:
    """Return inducing points moved downhill in the loss. Columns whose `metric` is 0 stay as they are."""
    Z, n = model.approximation.basis.Z, len(model.data.y)
    unit = np.divide(1.0, metric, out=np.zeros_like(metric), where=metric > 0)

    def loss(shift: Array) -> tuple[float, Array]:
        trial = Sparse(model.prior, model.data, Z + shift.reshape(Z.shape) * unit, model.approximation.fitc)
        return trial.loss / n, (trial.derivatives(True)[1] * unit).ravel() / n

    options = {"maxiter": steps, "maxfun": steps, "gtol": 0.0}
    return Z + minimize(loss, np.zeros(Z.size), jac=True, method="L-BFGS-B", options=options).x.reshape(Z.shape) * unit
