"""Kernels on labels: categories, ordered levels, and the nodes of a tree or a graph."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import changed
from livegp.core.scaling import Scaling
from livegp.kernels.base import Leaf, Lowered, Pullback
from livegp.kernels.fused import correlate
from livegp.kernels.profiles import LABELS, MATERN52
from livegp.numerics.linalg import spectrum

MOST_LABELS = 5000  # a table holds a number for each pair of labels
_MOST_GAPS = 30  # each learned step of an `Ordinal` costs a table of derivatives
_UNRELATED = 1e-3  # a length scale that leaves no correlation between labels


@dataclass(frozen=True, eq=False, repr=False)
class Discrete(Leaf):
    """A kernel whose columns hold labels: text, categories, or numbers that are only ever compared.

    With no `columns`, it reads the text and categorical ones if there are any.
    """

    flat = True

    def bind(self, scaling: Scaling, variance: float | None) -> Self:
        columns = tuple(scaling.levels) if self.columns is None and scaling.levels else self.columns
        return Leaf.bind(changed(self, columns=columns), scaling, variance)

    def labels(self) -> tuple[Any, ...]:
        """Return the labels that the kernel knows before it sees data."""
        return ()


@dataclass(frozen=True, eq=False, repr=False)
class Delta(Discrete):
    """``k = variance`` where every label agrees, else 0: groups that share nothing."""

    def lowered(self) -> Lowered:
        return Lowered(LABELS, [self.variance.value], np.full(len(self.columns), _UNRELATED), origin=0.0)

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        A, B = self.select(X), self.select(X if Z is None else Z)
        K = np.full((len(A), len(B)), self.variance.value)
        for a, b in zip(A.T, B.T, strict=True):
            K *= np.equal.outer(a, b)
        return K, lambda W: (W * K).sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False, repr=False)
class Categorical(Discrete):
    """``k = variance · exp(−Σⱼ [xⱼ ≠ zⱼ] / lengthscaleⱼ)``: a delta kernel that learns how much levels share.

    A short length scale gives `Delta`; a long one says that the column does not matter.
    """

    hyperparameters = ("variance", "lengthscale")

    lengthscale: Any = None

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        self.check_per_column("lengthscale")
        typical = np.full(len(self.columns), float(len(self.columns)))
        return {"lengthscale": self.lengthscale.completed(typical, 2.0, (1e-2, 1e8))}

    def lowered(self) -> Lowered:
        return Lowered(LABELS, [self.variance.value], self.lengthscale.value / 2, origin=0.0)

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        A, B = self.select(X), self.select(X if Z is None else Z)
        rates = np.broadcast_to(1 / self.lengthscale.value, len(self.columns))
        K = np.full((len(A), len(B)), self.variance.value)
        for a, b, rate in zip(A.T, B.T, rates, strict=True):
            K *= np.where(np.equal.outer(a, b), 1.0, np.exp(-rate))

        def pullback(W: Array) -> Array:
            G = W * K
            differing = [np.einsum("ik,ik->i", G, np.not_equal.outer(a, b)) for a, b in zip(A.T, B.T, strict=True)]
            lengths = rates * np.column_stack(differing)
            return np.column_stack([G.sum(axis=1), lengths if self.lengthscale.value.ndim else lengths.sum(axis=1)])

        return K, pullback


@dataclass(frozen=True, eq=False, repr=False)
class Tabulated(Discrete):
    """A kernel on one column, with a table of correlations between its `labels`.

    A label outside the table is uncorrelated with all others.
    """

    hyperparameters = ("variance", "lengthscale")

    lengthscale: Any = field(default=None, kw_only=True)
    _keys: Any = field(default=None, init=False)  # the number that stands for each label in the inputs

    @abstractmethod
    def table(self) -> tuple[Array, list[Array]]:
        """Return the correlations, with ones on the diagonal, and their derivatives in each log length scale."""

    def typical_lengthscale(self) -> Any:
        """Return the prior's median, with as many values as are learned."""
        return 2.0

    def check_labels(self) -> None:
        """Refuse labels that cannot index a table."""
        labels = self.labels()
        if not 0 < len(labels) <= MOST_LABELS or len(set(labels)) < len(labels):
            raise ValueError(
                f"{type(self).__name__} takes from 1 to {MOST_LABELS} distinct labels, "
                f"got {len(labels)}, of which {len(set(labels))} are distinct."
            )

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        kind, labels, typical = type(self).__name__, self.labels(), self.typical_lengthscale()
        if len(self.columns) != 1:
            raise ValueError(f"{kind} reads one column, got {len(self.columns)}. Name it with columns=.")
        if np.shape(self.lengthscale.value) not in ((), np.shape(typical)):
            raise ValueError(f"{kind} takes {np.size(typical)} length scales here, got {self.lengthscale!r}.")
        keys = label_keys(labels, scaling, self.columns[0])
        return {"_keys": keys, "lengthscale": self.lengthscale.completed(typical, 1.5, (1e-2, 1e4))}

    def _rows(self, values: Array) -> Any:
        """Return each value's row in the table, or -1."""
        order = np.argsort(self._keys)
        rows = order.take(np.searchsorted(self._keys[order], values), mode="clip")
        return np.where(self._keys[rows] == values, rows, -1)

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        a, b = self.select(X)[:, 0], self.select(X if Z is None else Z)[:, 0]
        rows, others = self._rows(a), self._rows(b)
        known, pairs = np.outer(rows >= 0, others >= 0), np.ix_(rows, others)
        table, slopes = self.table()
        K = self.variance.value * np.where(known, table[pairs], np.equal.outer(a, b))

        def pullback(W: Array) -> Array:
            G = self.variance.value * W * known
            return np.column_stack([(W * K).sum(axis=1), *((G * slope[pairs]).sum(axis=1) for slope in slopes)])

        return K, pullback


@dataclass(frozen=True, eq=False, repr=False)
class Ordinal(Tabulated):
    """Matérn 5/2 over ordered levels, where the step from each level to the next is ``1 / lengthscale``.

    Parameters
    ----------
    levels
        The labels from lowest to highest, or a count for the codes 0, 1, ….
    lengthscale
        None learns each step for up to 31 levels, and one for all beyond that.
    """

    levels: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(
            self, "levels", plain_labels(range(self.levels) if np.ndim(self.levels) == 0 else self.levels)
        )
        self.check_labels()

    def labels(self) -> tuple[Any, ...]:
        return self.levels

    def typical_lengthscale(self) -> Any:
        gaps = len(self.levels) - 1
        return np.full(gaps, len(self.levels) / 2) if 0 < gaps <= _MOST_GAPS else len(self.levels) / 2

    def table(self) -> tuple[Array, list[Array]]:
        index = np.arange(len(self.levels))
        steps = np.broadcast_to(1 / self.lengthscale.value, len(index) - 1)
        places = np.append(0.0, np.cumsum(steps))
        table, slope = np.empty((2, len(index), len(index)))
        correlate(MATERN52, 0.0, places[None], places[None], table, slope)
        distance = np.abs(np.subtract.outer(places, places))
        slope *= -2 * distance
        if not self.lengthscale.value.ndim:
            return table, [slope * distance]
        return table, [slope * step * np.not_equal.outer(index > gap, index > gap) for gap, step in enumerate(steps)]


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchical(Tabulated):
    """``k = variance · exp(−steps / lengthscale)``, counting the steps between two nodes of a tree.

    Parameters
    ----------
    parents
        Each node's parent, as ``{"pump 1": "line A", "line A": "plant"}``. Nodes without one share an unnamed root.
    """

    parents: Any
    _steps: Any = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.parents, Mapping):
            raise ValueError(f"Hierarchical takes a dict from each node to its parent, got {self.parents!r}.")
        object.__setattr__(
            self, "parents", dict(zip(plain_labels(self.parents), plain_labels(self.parents.values()), strict=True))
        )
        self.check_labels()
        index = {label: i for i, label in enumerate(self.labels())}
        lineage = np.zeros((len(index), len(index)))
        for node, row in index.items():
            while node is not None:
                if lineage[row, index[node]]:
                    raise ValueError(f"Hierarchical needs a tree, but {node!r} is its own ancestor.")
                lineage[row, index[node]] = 1
                node = self.parents.get(node)
        depth = lineage.sum(axis=1)
        object.__setattr__(self, "_steps", np.add.outer(depth, depth) - 2 * lineage @ lineage.T)

    def labels(self) -> tuple[Any, ...]:
        return tuple(node for node in dict.fromkeys([*self.parents, *self.parents.values()]) if node is not None)

    def typical_lengthscale(self) -> Any:
        return max(float(self._steps.mean()), 1.0)

    def table(self) -> tuple[Array, list[Array]]:
        distance = self._steps / self.lengthscale.value
        table = np.exp(-distance)
        return table, [table * distance]


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Tabulated):
    """Diffusion on a graph: ``exp(−lengthscale² · Laplacian / 2)``, scaled to `variance` at every node.

    Parameters
    ----------
    adjacency
        A symmetric matrix of edge weights, dense or sparse. Only their ratios matter.
    nodes
        The label of each of its rows; 0, 1, … by default.
    """

    adjacency: Any = field(repr=False)
    nodes: Any = None
    _spectrum: Any = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        A = np.array(self.adjacency.toarray() if hasattr(self.adjacency, "toarray") else self.adjacency, dtype=float)
        if (
            A.ndim != 2
            or A.shape != A.T.shape
            or not (np.isfinite(A) & (A >= 0)).all()
            or not np.allclose(A, A.T, atol=0)
        ):
            raise ValueError(
                "Graph takes a square, symmetric adjacency of weights ≥ 0. For a directed one, use A + A.T."
            )
        object.__setattr__(self, "adjacency", A)
        object.__setattr__(self, "nodes", plain_labels(range(len(A)) if self.nodes is None else self.nodes))
        if len(self.nodes) != len(A):
            raise ValueError(f"Graph has {len(self.nodes)} nodes for {len(A)} rows of adjacency. Give one per row.")
        self.check_labels()
        rates, modes = spectrum((np.diag(A.sum(axis=1)) - A) / (A[A > 0].mean() if A.any() else 1.0))
        object.__setattr__(self, "_spectrum", (rates - rates[0], modes))

    def labels(self) -> tuple[Any, ...]:
        return self.nodes

    def table(self) -> tuple[Array, list[Array]]:
        rates, modes = self._spectrum
        exponent = -0.5 * self.lengthscale.value**2 * rates
        damped = modes * np.exp(exponent)
        heat, change = damped @ modes.T, (damped * 2 * exponent) @ modes.T
        norm, drift = np.sqrt(np.outer(heat.diagonal(), heat.diagonal())), change.diagonal() / heat.diagonal() / 2
        return heat / norm, [(change - heat * np.add.outer(drift, drift)) / norm]


def plain_labels(labels: Any) -> tuple[Any, ...]:
    """Return labels as Python's own values, which print and save plainly."""
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)


def label_keys(labels: tuple[Any, ...], scaling: Scaling, column: int) -> Array:
    """Return the number that stands for each label in a column of the inputs."""
    if (levels := (scaling.levels or {}).get(column)) is not None:
        codes = {level: code for code, level in enumerate(levels)}
        return np.array([codes.get(label, np.nan) for label in labels], float)
    # A column of numbers holds the labels themselves, or else their positions.
    return np.array(labels if all(isinstance(label, Real) for label in labels) else range(len(labels)), float)
