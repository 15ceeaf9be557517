"""The kernel contract, and sums and products of kernels."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import reduce
from numbers import Real
from operator import iadd, imul
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, as_parameter, changed, fixed
from livegp.core.scaling import Scaling
from livegp.kernels.profiles import SQUARED_EXPONENTIAL
from livegp.storage import Saveable

Pullback = Callable[[Array], Array]
Derivatives = Callable[[Array, Array], Array]


class Lowered(NamedTuple):
    """A bound leaf as all compiled code reads it: ``Σₜ variances[t] · profile(r²ₜ)``, its columns dealt evenly to t."""

    kind: int  # from `livegp.kernels.profiles`
    variances: Any
    lengthscale: Any
    shape: float = 0.0  # the rational quadratic's alpha
    origin: Any = None  # None where only differences matter
    frequency: float = 0.0  # if not zero, each column is wound onto a circle


def pulled(pullback: Pullback) -> Derivatives:
    """Return the derivatives that `Kernel.accumulate` describes, from the pullback of `Kernel.evaluate`."""
    return lambda W, alpha: np.concatenate([pullback(W).sum(axis=0, keepdims=True), pullback(alpha[None])]).T


def on_diagonal(change: Array, W: Array, alpha: Array) -> Array:
    """Return the row of derivatives for a parameter that moves only the diagonal, by `change`."""
    return np.concatenate([[W.diagonal() @ change], change * alpha])[None]


class Kernel(Saveable, ABC):
    """A covariance function. Kernels are immutable, work in the user's units and combine with ``+`` and ``*``."""

    @abstractmethod
    def bind(self, scaling: Scaling, variance: float | None) -> Self:
        """Return a copy with its columns as positions and every hyperparameter completed from the data.

        `variance` is the variance that the kernel should explain, or None in a factor that only shapes another.
        """

    @abstractmethod
    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        """Return a bound kernel's matrix ``K``, which the caller must not change, and its pullback.

        ``pullback(W)[i, p] = Σₖ W[i, k] ∂K[i, k]/∂θₚ``, over the flattened `parameters`. Its column sums are the
        gradient of ``Σ W∘K``. `W` may be a single row ``αᵀ``, which gives the vectors ``(∂K/∂θₚ) α``.
        """

    @abstractmethod
    def diag(self, X: Array) -> Array:
        """Return a bound kernel's ``k(x, x)`` for each row."""

    @abstractmethod
    def leaves(self) -> list["Leaf"]:
        """Return the kernels that this one is built from, left to right."""

    @abstractmethod
    def _with(self, parameters: Iterator[Parameter]) -> Self:
        """Return a copy that takes its hyperparameters from the iterator."""

    @abstractmethod
    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        """Return ``Σₖ W[s, i, k] ∂k(xᵢ, zₖ)/∂xᵢ`` as ``(s, len(X), d)``, for a stack of weights `W`."""

    @abstractmethod
    def diag_gradient(self, X: Array) -> Array:
        """Return the gradient of ``k(x, x)`` at each row."""

    def matrix(self, X: Array, Z: Array) -> Array:
        """Return a bound kernel's matrix alone, as a new array."""
        return np.require(self.evaluate(X, Z)[0], float, ["C", "W", "O"])

    def accumulate(self, X: Array, K: Array) -> Derivatives:
        """Add a bound kernel's matrix on `X` to the lower triangle of `K`: the fast form of `evaluate`, for fitting.

        The function returned takes a lower triangular `W` and a vector `α`. Row p of its result is
        ``Σ W∘∂K/∂θₚ`` followed by ``(∂K/∂θₚ) α``.
        """
        matrix, pullback = self.evaluate(X)
        K += matrix
        return pulled(pullback)

    @abstractmethod
    def mapped(self, function: Callable[["Leaf"], "Kernel"]) -> "Kernel":
        """Return a copy with `function` applied to each leaf."""

    def with_parameters(self, parameters: list[Parameter]) -> Self:
        """Return a copy with other hyperparameters, given in the order of `parameters`."""
        return self._with(iter(parameters))

    def parameters(self) -> dict[str, Parameter]:
        """Return the hyperparameters by name: ``lengthscale``, or ``matern.lengthscale`` in a combination."""
        leaves = self.leaves()
        seen: Counter[str] = Counter()
        named: dict[str, Parameter] = {}
        for leaf in leaves:
            label = leaf.name or type(leaf).__name__.lower()
            seen[label] += 1
            prefix = "" if len(leaves) == 1 else f"{label}{seen[label] if seen[label] > 1 else ''}."
            named |= {prefix + name: getattr(leaf, name) for name in leaf.hyperparameters}
        return named

    def parameter_values(self) -> dict[str, Any]:
        """Return the value of each of a bound kernel's `parameters`."""
        return {name: parameter.plain() for name, parameter in self.parameters().items()}

    def __call__(self, X: Any, Z: Any = None) -> Array:
        """Return the covariance matrix of rows of numbers. Hyperparameters left open count as 1."""
        X = np.asarray(X, dtype=float).reshape(len(X), -1)
        Z = None if Z is None else np.asarray(Z, dtype=float).reshape(len(Z), -1)
        ones = [p.at(1.0) if p.value is None else p for p in self.parameters().values()]
        unit = Scaling(np.zeros(X.shape[1]), np.ones(X.shape[1]))
        return np.array(self.with_parameters(ones).bind(unit, 1.0).evaluate(X, Z)[0])

    def __add__(self, other: "Kernel | float") -> "Kernel":
        return Sum.of(self, other)

    def __radd__(self, other: float) -> "Kernel":
        return Sum.of(other, self)

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Product.of(self, other)

    def __rmul__(self, other: float) -> "Kernel":
        return Product.of(other, self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Leaf(Kernel):
    """A kernel with hyperparameters of its own. Subclasses are frozen dataclasses that list them.

    Parameters
    ----------
    variance
        The square of the amplitude. Like every hyperparameter: None, a starting value, or a `Parameter`.
    columns
        The names or positions of the columns that it reads; all by default.
    name
        Its label among a model's hyperparameters.
    """

    hyperparameters: ClassVar[tuple[str, ...]] = ("variance",)
    flat: ClassVar[bool] = False  # whether its slope in the inputs is zero wherever it has one

    variance: Any = None
    columns: Any = None
    name: str | None = None
    # In a fitted model's kernel: the names of the table's columns, or their number.
    learned_on: tuple[str, ...] | int | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for name in self.hyperparameters:
            try:
                object.__setattr__(self, name, as_parameter(getattr(self, name)))
            except ValueError as error:
                raise ValueError(f"{type(self).__name__}, {name}: {error}") from None
        if np.ndim(self.variance.value):
            raise ValueError(f"{type(self).__name__} takes one variance, got {self.variance!r}.")
        if self.columns is not None:
            object.__setattr__(self, "columns", (self.columns,) if np.isscalar(self.columns) else tuple(self.columns))
            if not self.columns or len(set(self.columns)) < len(self.columns):
                raise ValueError(
                    f"{type(self).__name__} got columns {self.columns}. Name some, each once, or leave them out."
                )

    def bind(self, scaling: Scaling, variance: float | None) -> Self:
        amplitude = fixed(1.0) if variance is None and self.variance.value is None else self.variance
        placed = changed(
            self,
            columns=self.positions(scaling),
            variance=amplitude.completed(variance or 1.0, 1 + scaling.doubt, (1e-10, 1e6)),
        )
        vars(placed).pop("learned_on", None)  # its positions are now those of this table
        return changed(placed, **placed.defaults(scaling))

    def positions(self, scaling: Scaling) -> tuple[int, ...]:
        """Return where its columns lie in a table. Those of a learned kernel are found by name."""
        if isinstance(self.learned_on, tuple) and scaling.names and not isinstance(self, Constant):
            return scaling.positions(tuple(self.learned_on[j] for j in self.columns))
        return scaling.positions(None if self.learned_on and isinstance(self, Constant) else self.columns)

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        """Return the fields other than `variance`, completed from the data. `columns` are positions by now."""
        return {}

    def check_per_column(self, *names: str) -> None:
        """Refuse hyperparameters that are neither one number nor one per column."""
        for name in names:
            given = getattr(self, name).value
            if given is not None and given.shape not in ((), (len(self.columns),)):
                raise ValueError(
                    f"{type(self).__name__} has {given.size} values of {name} for {len(self.columns)} columns. "
                    "Give one per column, a single number, or none."
                )

    def lowered(self) -> Lowered:
        """Describe a bound kernel to compiled code."""
        raise ValueError(
            f"StreamGP cannot run a {type(self).__name__} kernel. It takes sums and products of RBF, "
            "Matern, RationalQuadratic, Periodic, Linear, Additive, Categorical, Delta and Constant, and learns the "
            "noise itself. EnKFGP and GPRegressor take any other."
        )

    def select(self, X: Array) -> Array:
        """Return this kernel's columns of `X`."""
        return X.take(self.columns, axis=1)

    def diag(self, X: Array) -> Array:
        return np.full(len(X), self.variance.value)

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        if self.flat:
            return np.zeros((len(W), *X.shape))
        return self.differenced(lambda moved: (W * self.matrix(moved, Z)).sum(axis=2), X, Z)

    def diag_gradient(self, X: Array) -> Array:
        return np.zeros(X.shape)

    def differenced(self, function: Callable[[Array], Array], X: Array, Z: Array) -> Array:
        """Differentiate a function of each row by central differences, in steps that suit the spread of `Z`."""
        gradient = np.zeros((*function(X).shape, X.shape[1]))
        for column in self.columns:
            up, down = X.copy(), X.copy()
            step = np.maximum(1e-6 * (Z[:, column].std() or 1.0), 1e-10 * np.abs(X[:, column]))
            up[:, column] += step
            down[:, column] -= step
            gradient[..., column] = (function(up) - function(down)) / (up[:, column] - down[:, column])
        return gradient

    def leaves(self) -> list["Leaf"]:
        return [self]

    def mapped(self, function: Callable[["Leaf"], Kernel]) -> Kernel:
        return function(self)

    def _with(self, parameters: Iterator[Parameter]) -> Self:
        return changed(self, **{name: next(parameters) for name in self.hyperparameters})

    def __repr__(self) -> str:
        given = (item for item in fields(self) if item.init and item.repr)
        values = ((item.name, getattr(self, item.name)) for item in sorted(given, key=lambda f: bool(f.kw_only)))
        shown = (f"{k}={v!r}" for k, v in values if (v.value if isinstance(v, Parameter) else v) is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Leaf):
    """``k = variance``: an unknown offset in a sum, a scale in a product."""

    flat = True
    variance: Any = field(default=None, kw_only=False)

    def lowered(self) -> Lowered:
        return Lowered(SQUARED_EXPONENTIAL, [self.variance.value], 1.0)

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        K = np.broadcast_to(self.variance.value, (len(X), len(X if Z is None else Z)))
        return K, lambda W: K[:, :1] * W.sum(axis=1, keepdims=True)

    def accumulate(self, X: Array, K: Array) -> Derivatives:
        K += self.variance.value

        def derivatives(W: Array, alpha: Array) -> Array:
            row = np.full((1, 1 + len(X)), self.variance.value * alpha.sum())
            row[0, 0] = self.variance.value * W.sum()
            return row

        return derivatives


@dataclass(frozen=True, eq=False, repr=False)
class Combination(Kernel):
    """Several kernels joined by one operation."""

    parts: tuple[Kernel, ...]

    @classmethod
    def of(cls, *operands: Any) -> Kernel:
        """Join kernels and numbers. A number is a fixed constant, and a single kernel stays as it is."""
        parts: list[Kernel] = []
        for operand in operands:
            if not isinstance(operand, Kernel | Real):
                raise TypeError(f"A kernel combines with a kernel or a positive number, got {operand!r}.")
            kernel = operand if isinstance(operand, Kernel) else Constant(fixed(operand))
            parts += kernel.parts if isinstance(kernel, cls) else [kernel]
        return cls(tuple(parts)) if len(parts) > 1 else parts[0]

    def leaves(self) -> list[Leaf]:
        return [leaf for part in self.parts for leaf in part.leaves()]

    def mapped(self, function: Callable[[Leaf], Kernel]) -> Kernel:
        return self.of(*(part.mapped(function) for part in self.parts))

    def _with(self, parameters: Iterator[Parameter]) -> Self:
        return type(self)(tuple(part._with(parameters) for part in self.parts))


class Sum(Combination):
    """``k₁ + k₂ + …``"""

    def bind(self, scaling: Scaling, variance: float | None) -> Self:
        return type(self)(tuple(part.bind(scaling, (variance or 1.0) / len(self.parts)) for part in self.parts))

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        matrices, pullbacks = zip(*(part.evaluate(X, Z) for part in self.parts), strict=True)
        K = np.array(matrices[0])
        for matrix in matrices[1:]:
            K += matrix
        return K, lambda W: np.hstack([pullback(W) for pullback in pullbacks])

    def diag(self, X: Array) -> Array:
        return reduce(np.add, (part.diag(X) for part in self.parts))

    def matrix(self, X: Array, Z: Array) -> Array:
        return reduce(iadd, (part.matrix(X, Z) for part in self.parts))

    def accumulate(self, X: Array, K: Array) -> Derivatives:
        parts = [part.accumulate(X, K) for part in self.parts]
        return lambda W, alpha: np.concatenate([derivatives(W, alpha) for derivatives in parts])

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        return reduce(iadd, (part.input_gradient(X, Z, W) for part in self.parts))

    def diag_gradient(self, X: Array) -> Array:
        return reduce(iadd, (part.diag_gradient(X) for part in self.parts))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


class Product(Combination):
    """``k₁ · k₂ · …``. The first factor that may learn a variance carries the product's."""

    def bind(self, scaling: Scaling, variance: float | None) -> Self:
        learners = (part for part in self.parts if not all(leaf.variance.fixed for leaf in part.leaves()))
        carrier = next(learners, None)
        return type(self)(tuple(part.bind(scaling, variance if part is carrier else None) for part in self.parts))

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        matrices, pullbacks = zip(*(part.evaluate(X, Z) for part in self.parts), strict=True)

        def pullback(W: Array) -> Array:
            return np.hstack([pull(_times_others(W, matrices, i)) for i, pull in enumerate(pullbacks)])

        return reduce(np.multiply, matrices), pullback

    def diag(self, X: Array) -> Array:
        return reduce(np.multiply, (part.diag(X) for part in self.parts))

    def matrix(self, X: Array, Z: Array) -> Array:
        return reduce(imul, (part.matrix(X, Z) for part in self.parts))

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        matrices = [part.matrix(X, Z) for part in self.parts]
        gradients = (part.input_gradient(X, Z, _times_others(W, matrices, i)) for i, part in enumerate(self.parts))
        return reduce(iadd, gradients)

    def diag_gradient(self, X: Array) -> Array:
        diags = [part.diag(X)[:, None] for part in self.parts]
        return reduce(iadd, (_times_others(part.diag_gradient(X), diags, i) for i, part in enumerate(self.parts)))

    def __repr__(self) -> str:
        return " * ".join(f"({part!r})" if isinstance(part, Sum) else repr(part) for part in self.parts)


def _times_others(W: Array, factors: Sequence[Array], skipped: int) -> Array:
    """The product rule's weight for one factor."""
    return reduce(np.multiply, (factor for i, factor in enumerate(factors) if i != skipped), W)
