"""The kinds of input. Each maps its values to and from a coordinate that runs from 0 to 1."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Set
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.checks import is_number
from livegp.storage import Saveable

MOST_CHOICES = 1000
_LARGEST_INTEGER = 1e150  # its square is still a float


class Dimension(Saveable, ABC):
    """One input of a search space. If it is discrete, each value owns an interval of the coordinate."""

    @property
    @abstractmethod
    def size(self) -> float:
        """The number of values; infinite for a continuous range."""

    @abstractmethod
    def encode(self, value: Any) -> float:
        """Return a value's coordinate. A number outside the range lies outside 0 to 1."""

    @abstractmethod
    def decode(self, u: Array) -> list[Any]:
        """Return the value at each coordinate."""

    @abstractmethod
    def index(self, u: Array) -> Array:
        """Return the position, among a discrete dimension's values, of the one at each coordinate."""

    @abstractmethod
    def coordinate(self, index: Array) -> Array:
        """Undo `index`."""

    def snap(self, u: Array) -> Array:
        """Move coordinates to those of the nearest values."""
        return u if self.size == math.inf else self.coordinate(self.index(u))


@dataclass(frozen=True)
class Real(Dimension):
    """A number from `low` to `high`, both included.

    Parameters
    ----------
    log
        Search on a logarithmic scale, for a value that spans orders of magnitude.
    step
        Offer only ``low + k · step``, such as the settings that a dial has.
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __post_init__(self) -> None:
        if not (is_number(self.low) and is_number(self.high) and self._has_width()):
            raise ValueError(f"{self} needs finite numbers with low < high. For a constant, give a list of one.")
        if not isinstance(self.log, bool):
            raise ValueError(f"log must be True or False in {self}. Give a step by name, as step=0.5.")
        if self.log and self.low <= 0:
            raise ValueError(f"{self} needs low above 0 for a logarithmic scale.")
        if self.step is not None and not (is_number(self.step) and 0 < self.step <= (self.high - self.low) * 1.000001):
            raise ValueError(f"{self} needs a step above 0 and no larger than the range.")

    def _has_width(self) -> bool:
        return 0 < float(self.high) - float(self.low) < math.inf

    @property
    def size(self) -> float:
        return math.inf if self.step is None else math.floor((self.high - self.low) / self.step + 1e-6) + 1

    def _ends(self) -> tuple[float, float]:
        """Return the ends of the coordinate, on the scale that is searched. Steps at the ends get a full share."""
        low, high = float(self.low), float(self.high)
        if self.step is not None:
            low, high = low - self.step / 2, low + (self.size - 0.5) * self.step
        return (math.log(max(low, self.low / 2)), math.log(high)) if self.log else (low, high)

    def _unit(self, values: Any) -> Any:
        low, high = self._ends()
        return ((np.log(values * 1.0) if self.log else values) - low) / (high - low)

    def relaxed(self, u: Array) -> Array:
        """Return the number at each coordinate, ignoring the step and the bounds."""
        low, high = self._ends()
        return np.exp(low + u * (high - low)) if self.log else low + u * (high - low)

    def encode(self, value: Any) -> float:
        if not is_number(value) or not math.isfinite(value) or (self.log and value <= 0):
            raise ValueError(f"must be a {'positive' if self.log else 'finite'} number, got {value!r}")
        return float(self._unit(int(value) if isinstance(value, Integral) else float(value)))

    def numbers(self, u: Array) -> Array:
        """Return `decode` as an array of floats."""
        if self.step is None:
            return np.where(u <= 0, self.low, np.where(u >= 1, self.high, self.relaxed(u).clip(self.low, self.high)))
        # Rounding to the digits that the user wrote turns 0.30000000000000004 into 0.3.
        digits = max(-int(Decimal(str(number)).as_tuple().exponent) for number in (self.low, self.step))
        return np.minimum(np.round(self.low + self.index(u) * self.step, max(digits, 0)), self.high)

    def decode(self, u: Array) -> list[Any]:
        return self.numbers(u).tolist()

    def index(self, u: Array) -> Array:
        assert self.step is not None
        return np.rint((self.relaxed(u) - self.low) / self.step).clip(0, self.size - 1)

    def coordinate(self, index: Array) -> Array:
        return self._unit(self.low + index * self.step)


@dataclass(frozen=True)
class Integer(Real):
    """A whole number from `low` to `high`, both included. `log` and `step` are as for `Real`.

    Floats hold only the number of steps from `low`, so values of any size are exact.
    """

    step: int = 1

    def __post_init__(self) -> None:
        for name in "low", "high", "step":
            number = getattr(self, name)
            if not (is_number(number) and -_LARGEST_INTEGER < number < _LARGEST_INTEGER) or number % 1:
                raise ValueError(f"{self} needs whole numbers below 1e150. For fractions, use Real with a step.")
            object.__setattr__(self, name, int(number))  # NumPy's integers would overflow
        super().__post_init__()

    def _has_width(self) -> bool:
        return self.low < self.high

    @property
    def size(self) -> int:
        return (int(self.high) - int(self.low)) // int(self.step) + 1

    def _scaled(self, index: Any) -> Any:
        return np.log1p(index * (self.step / self.low)) if self.log else index

    def _ends(self) -> tuple[float, float]:
        return self._scaled(-0.5 * (min(self.low / self.step, 1) if self.log else 1)), self._scaled(self.size - 0.5)

    def _steps(self, u: Array) -> Array:
        low, high = self._ends()
        return np.expm1(low + u * (high - low)) * (self.low / self.step) if self.log else low + u * (high - low)

    def relaxed(self, u: Array) -> Array:
        return float(self.low) + self._steps(u) * float(self.step)

    def _unit(self, values: Any) -> Any:
        whole = int(values)
        return self.coordinate((whole - int(self.low) + (values - whole)) / self.step)

    def decode(self, u: Array) -> list[Any]:
        last = self.size - 1
        return [int(self.low) + min(int(index), last) * int(self.step) for index in self.index(u).tolist()]

    def numbers(self, u: Array) -> Array:
        return float(self.low) + self.index(u) * float(self.step)

    def index(self, u: Array) -> Array:
        return np.rint(self._steps(u)).clip(0, float(self.size - 1))

    def coordinate(self, index: Array) -> Array:
        low, high = self._ends()
        return (self._scaled(index) - low) / (high - low)


@dataclass(frozen=True, init=False)
class Choice(Dimension):
    """One of a list of values of any type."""

    choices: tuple[Any, ...]

    def __init__(self, choices: Iterable[Any]) -> None:
        if isinstance(choices, str | Set) or not isinstance(choices, Iterable):
            raise ValueError(f"{type(self).__name__} takes a list of choices, got {choices!r}.")
        object.__setattr__(self, "choices", tuple(choices.tolist() if isinstance(choices, np.ndarray) else choices))
        if not 0 < self.size <= MOST_CHOICES:
            raise ValueError(f"Give from 1 to {MOST_CHOICES} choices, not {self.size}. For more, use Integer.")
        for position, choice in enumerate(self.choices):
            if self._position(choice) != position:
                raise ValueError(f"The choice {choice!r} is listed twice. List each once.")

    @property
    def size(self) -> int:
        return len(self.choices)

    def _position(self, value: Any) -> int:
        equal = [i for i, choice in enumerate(self.choices) if choice is value or (choice == value) in (True,)]
        if not equal:
            raise ValueError(f"must be one of {list(self.choices)}, got {value!r}")
        # 1, 1.0 and True are equal, and may yet be different choices.
        return next((i for i in equal if type(self.choices[i]) is type(value)), equal[0])

    def encode(self, value: Any) -> float:
        return (self._position(value) + 0.5) / self.size

    def decode(self, u: Array) -> list[Any]:
        return [self.choices[i] for i in self.index(u).astype(int)]

    def index(self, u: Array) -> Array:
        return np.floor(u * self.size).clip(0, self.size - 1)

    def coordinate(self, index: Array) -> Array:
        return (index + 0.5) / self.size


class Ordered(Choice):
    """Levels from lowest to highest, such as ``["low", "medium", "high"]``. Neighbours behave alike."""


class Categorical(Choice):
    """Choices with no order. The model learns how much they have in common."""


class Fixed(Categorical):
    """Stands in for a dimension while it is held at one of its values, and keeps that value's coordinate."""

    def __init__(self, dimension: Dimension, value: Any) -> None:
        u = np.array([dimension.encode(value)])
        if not np.abs(dimension.snap(u.clip(0, 1)) - u) < 1e-9:
            raise ValueError(f"must be a value of {dimension}, got {value!r}")
        exact = float(value) if dimension.size == math.inf else dimension.decode(u)[0]
        vars(self).update(choices=(exact,), u=dimension.encode(exact))

    def coordinate(self, index: Array) -> Array:
        return np.full(np.shape(index), vars(self)["u"])


def as_dimension(given: Any) -> Dimension:
    """Read ``(low, high)`` as `Real`, a range as `Integer` and a list as `Categorical`."""
    if isinstance(given, Dimension):
        return given
    if isinstance(given, tuple) and len(given) == 2 and all(map(is_number, given)):
        return Real(float(given[0]), float(given[1]))
    if isinstance(given, range) and given[1:]:
        return Integer(min(given[0], given[-1]), max(given[0], given[-1]), step=abs(given.step))
    if isinstance(given, list | range | np.ndarray):
        return Categorical(given)
    raise ValueError(f"Give (low, high), a list of choices, or a Real, Integer, Ordered or Categorical, not {given!r}.")
