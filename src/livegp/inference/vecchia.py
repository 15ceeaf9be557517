"""Vecchia's likelihood, in groups: each few rows are conditioned on their nearest among the rows before them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from livegp.core.arrays import Array
from livegp.core.threads import runs, spread
from livegp.inference.exact import Data, Prior, target_covariance
from livegp.numerics.evidence import Evidence
from livegp.numerics.linalg import Factor, halved

_GROUP, _GIVEN = 32, 96  # rows that share a factorisation, and those they are given: order 128 is quick in cache


class Group(NamedTuple):
    """Positions of rows, of which the last `size` are conditioned on the others. It stands for `weight` such groups."""

    rows: Any
    size: int
    weight: float


def groups(points: Array, most: int, rng: np.random.Generator, first: int = _GROUP + _GIVEN) -> list[Group]:
    """Order `points`, and return a sample of about `most` of the likelihood's factors.

    After at most `first` rows come random layers that double in size, so that early factors see the long range and late
    ones the short. Within a layer, the leaves of a k-d tree are the groups.
    """
    order, n = rng.permutation(len(points)), len(points)
    ends = [n]
    while ends[0] > first:
        ends.insert(0, ends[0] // 2)
    found = [Group(order[: ends[0]], ends[0], 1.0)]
    for start, end in pairwise(ends):
        count = 2 ** int(np.ceil(np.log2(max((end - start) / _GROUP, 1))))
        leaves = np.array_split(start + _tree(points[order[start:end]]).indices, count)
        leaves = [leaves[leaf] for leaf in rng.permutation(count)]
        turn = np.full(end, -1)
        for place, leaf in enumerate(leaves):
            turn[leaf] = place
        drawn = rng.choice(count, min(count, max(round(most * (end - start) / n), 8)), replace=False)
        tree = _tree(points[order[:end]])

        def factor(place: int, leaves: Any = leaves, turn: Any = turn, tree: KDTree = tree) -> Any:
            # Every member's nearest row comes before any member's second nearest.
            near = tree.query(tree.data[leaves[place]], min(_GIVEN, tree.n), eps=0.5)[1].T.ravel()
            near = near[turn[near] < place]
            return np.append(near[np.sort(np.unique(near, return_index=True)[1])[:_GIVEN]], leaves[place])

        weight = (end - start) / sum(len(leaves[place]) for place in drawn)
        found += [
            Group(order[rows], len(leaves[place]), weight)
            for place, rows in zip(drawn, spread(factor, drawn), strict=True)
        ]
    return found


def _tree(points: Array) -> KDTree:
    return KDTree(points, leafsize=_GROUP)


class Vecchia:
    """What `Exact` is for learning, at a cost in proportion to the number of groups."""

    def __init__(self, prior: Prior, data: Data, factors: list[Group]) -> None:
        self.prior, self.data, self.factors = prior, data, factors
        self.loss = float(sum(self._each(lambda group: self._factor(group)[0])))

    def evidence(self) -> Evidence:
        """Return the loss with its gradient and curvature in the hyperparameters."""
        gradients, curvatures = zip(*self._each(self._derivatives), strict=True)
        return Evidence(self.loss, np.sum(gradients, axis=0), np.sum(curvatures, axis=0))

    def _each(self, function: Any) -> Iterator[Any]:
        for results in spread(lambda run: list(map(function, self.factors[run])), runs(len(self.factors), 16)):
            yield from results

    def _factor(self, group: Group) -> tuple[float, Factor, Array, Any]:
        rows = self.data.take(group.rows)
        K, derivatives = target_covariance(self.prior, rows)
        factor = Factor.of(K)
        white = factor.whiten(rows.y - self.prior.offset)
        own = white[-group.size :]
        loss = 0.5 * own @ own + np.log(factor.L.diagonal()[-group.size :]).sum()
        return group.weight * loss, factor, white, derivatives

    def _derivatives(self, group: Group) -> tuple[Array, Array]:
        """The factor is the density of all its rows over that of the given ones, so ``K⁻¹ − ααᵀ`` is a difference.

        With ``U`` the last columns of ``L⁻ᵀ``, the inverses differ by ``UUᵀ``.
        """
        _, factor, white, derivatives = self._factor(group)
        n, size = len(white), group.size
        solved = factor.back_solve(np.column_stack([white, np.eye(n, size, size - n)]))
        alpha, U = solved[:, 0], solved[:, 1:]
        given = alpha - U @ white[-size:]
        W = np.tril(np.column_stack([U, -alpha, given]) @ np.column_stack([U, alpha, given]).T)
        # With this vector in place of α, the curvature has the factor's Fisher information as its mean.
        rows = derivatives(halved(W), alpha + (np.sqrt(2) - 1) * given)
        slopes = rows[:, 1:] @ U
        return group.weight * rows[:, 0], 0.5 * group.weight * slopes @ slopes.T
