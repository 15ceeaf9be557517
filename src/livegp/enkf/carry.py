"""Carry the members over to other inducing points, a later time or other hyperparameters.

Each step works out the new mean and covariance from the ensemble's, moves every member, and then removes the
sampling error of the move, which would otherwise pile up over a long run.
"""

from typing import NamedTuple

import numpy as np

from livegp.arrays import Array
from livegp.linalg import Factor

_UNOBSERVED = 1e-9


def _moments(V: Array) -> tuple[Array, Array, Array]:
    mean = V.mean(axis=1, keepdims=True)
    anomalies = V - mean
    return mean, anomalies, anomalies @ anomalies.T / (V.shape[1] - 1)


def _matched(V: Array, mean: Array, P: Array) -> Array:
    """Return members near `V` with exactly this mean and, if they are enough to hold it, this covariance."""
    _, anomalies, sample = _moments(V)
    if len(V) < V.shape[1]:
        floor = 1e-15 * np.eye(len(V))
        anomalies = Factor.of(P + floor, np.ones(len(P))).L @ Factor.of(sample + floor).whiten(anomalies)
    return np.ascontiguousarray(mean + anomalies)


def from_prior(states: int, members: int, rng: np.random.Generator) -> Array:
    """Draw members from the whitened prior, which gives ``u ~ N(0, K)`` and ``w ~ N(0, K⁻¹)``."""
    return _matched(rng.standard_normal((states, members)), np.zeros((states, 1)), np.eye(states))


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
    mean, anomalies, _ = _moments(V)
    Q, offset = np.eye(len(A)) - A @ A.T, 0.0
    if rows is not None:
        factor = Factor.of(rows.R)
        cross = factor.whiten(rows.new - rows.old @ A.T)
        gain = factor.back_solve(cross).T
        A, Q, offset = A - gain @ rows.old, Q - cross.T @ cross, gain @ rows.y[:, None]
    moved = A @ anomalies
    noise = np.sqrt(np.maximum(Q.diagonal(), 0))[:, None] * rng.standard_normal(moved.shape)
    return _matched(moved + noise, A @ mean + offset, moved @ moved.T / (V.shape[1] - 1) + Q)


def change_prior(V: Array, B: Array) -> Array:
    """Keep what the data said and replace the prior. The old state is `B` times the new one.

    The ensemble equals the old prior after observing each eigenvector of its covariance. The new prior takes those
    same observations, so the function stays where it was seen and follows the new prior where it was not.
    """
    if len(V) >= V.shape[1]:  # too few members to tell seen directions from unseen ones
        return np.ascontiguousarray(Factor.of(B.T @ B + 1e-6 * np.eye(len(B))).solve(B.T @ V))
    mean, _, P = _moments(V)
    left, vectors = np.linalg.eigh(P)
    seen = left < 1 - _UNOBSERVED
    left, vectors = np.maximum(left[seen], 1e-15), vectors[:, seen]
    G = np.sqrt((1 - left) / left)[:, None] * (vectors.T @ B)
    observed = vectors.T @ mean / np.sqrt(left * (1 - left))[:, None]
    # Least squares on the stacked prior and observations keeps the digits that the normal equations would lose.
    Q = np.linalg.qr(np.vstack([G, np.eye(len(B))]))[0]
    root = Q[len(G) :]
    return _matched(V, root @ (Q[: len(G)].T @ observed), root @ root.T)
