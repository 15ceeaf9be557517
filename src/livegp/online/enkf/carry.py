"""Carry the members over to other inducing points, a later time or other hyperparameters.

Each step works out the new mean and covariance from the ensemble's, moves every member, and then removes the
sampling error of the move, which would otherwise pile up over a long run.
"""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.linalg import Factor, spectrum

_UNOBSERVED = 1e-9


def _split(V: Array) -> tuple[Array, Array]:
    mean = V.sum(axis=1, keepdims=True) / V.shape[1]
    return mean, V - mean


def _covariance(anomalies: Array) -> Array:
    return anomalies @ anomalies.T / (anomalies.shape[1] - 1)


def _matched(anomalies: Array, sample: Array, P: Array) -> Array:
    """Change the covariance of `anomalies` from `sample` to `P`, if the members are enough to hold it."""
    if len(P) >= anomalies.shape[1]:
        return anomalies
    floor = 1e-15 * np.eye(len(P))
    return Factor.of(P + floor, np.ones(len(P))).L @ Factor.of(sample + floor).whitener() @ anomalies


def from_prior(states: int, members: int, rng: np.random.Generator) -> Array:
    """Draw members from the whitened prior, which gives ``u ~ N(0, K)`` and ``w ~ N(0, K⁻¹)``."""
    anomalies = _split(rng.standard_normal((states, members)))[1]
    return _matched(anomalies, _covariance(anomalies), np.eye(states))


def moved_to(members: Array, mean: Array, root: Array, rng: np.random.Generator) -> Array:
    """Give the members this mean and the covariance ``root rootᵀ``, each keeping its place among the others.

    States beyond those that they had, and any in which they all agree, start from new draws.
    """
    size, N = len(mean), members.shape[1]
    if size >= N:
        return mean[:, None] + root @ _split(rng.standard_normal((root.shape[1], N)))[1]
    anomalies, kept = np.zeros((size, N)), min(size, len(members))
    anomalies[:kept] = _split(members[:kept])[1]
    flat = np.ptp(anomalies, axis=1) == 0
    anomalies[flat] = _split(rng.standard_normal((flat.sum(), N)))[1]
    P = root @ root.T
    still = P.diagonal() == 0
    target = Factor.of(P + np.diag(still)).L * ~still[:, None]
    return mean[:, None] + target @ Factor.of(_covariance(anomalies)).whitener() @ anomalies


class Residuals(NamedTuple):
    """Remembered rows as ``y = old·v + r``, ``r ~ N(0, R)``, with their loadings `new` on the next state."""

    y: Array
    R: Array
    old: Array
    new: Array


def transition(V: Array, A: Array, rng: np.random.Generator, rows: Residuals | None = None) -> Array:
    """Return ``A v + N(0, I − A Aᵀ)`` for each member: the prior's own step, so the spread never exceeds it.

    What `rows` showed beyond the old state may belong to the new one, so the step is conditioned on them.
    """
    mean, anomalies = _split(V)
    Q, offset = np.eye(len(A)) - A @ A.T, np.zeros((len(A), 1))
    if rows is not None:
        factor = Factor.of(rows.R)
        cross = factor.whiten(rows.new - rows.old @ A.T)
        gain = factor.back_solve(cross).T
        A, Q, offset = A - gain @ rows.old, Q - cross.T @ cross, gain @ rows.y[:, None]
    moved = A @ anomalies
    sample = _covariance(moved)
    P = sample + Q
    # A small step needs no draws: the members already span every direction, and matching spreads them.
    if rows is not None or Q.diagonal().max() > 0.1 or len(A) >= V.shape[1]:
        moved += np.sqrt(np.maximum(Q.diagonal(), 0))[:, None] * _split(rng.standard_normal(moved.shape))[1]
        sample = _covariance(moved)
    return A @ mean + offset + _matched(moved, sample, P)


def change_prior(V: Array, B: Array) -> Array:
    """Keep what the data said and replace the prior. The old state is `B` times the new one.

    The ensemble equals the old prior after observing each eigenvector of its covariance. The new prior takes those
    same observations, so the function stays where it was seen and follows the new prior where it was not.
    """
    if len(V) >= V.shape[1]:  # too few members to tell seen directions from unseen ones
        return np.ascontiguousarray(Factor.of(B.T @ B + 1e-6 * np.eye(len(B))).solve(B.T @ V))
    mean, anomalies = _split(V)
    P = _covariance(anomalies)
    left, vectors = spectrum(P)
    seen = left < 1 - _UNOBSERVED
    left, vectors = np.maximum(left[seen], 1e-15), vectors[:, seen]
    G = np.sqrt((1 - left) / left)[:, None] * (vectors.T @ B)
    observed = vectors.T @ mean / np.sqrt(left * (1 - left))[:, None]
    # Least squares on the stacked prior and observations keeps the digits that the normal equations would lose.
    Q = np.linalg.qr(np.vstack([G, np.eye(len(B))]))[0]
    root = Q[len(G) :]
    return root @ (Q[: len(G)].T @ observed) + _matched(anomalies, P, root @ root.T)
