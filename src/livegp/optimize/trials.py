"""What the optimiser records and reports."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_LARGEST = 1e150


@dataclass(frozen=True)
class Trial:
    """One finished evaluation.

    Attributes
    ----------
    value
        NaN if it failed. With several objectives it is a tuple, as are `expected` and `z`.
    constraints
        Measured constraints by name. Each is met when it is at most 0.
    noise_std
        The known error of `value`, if any.
    error
        The exception that made it fail, as text.
    expected, z, surprising
        What the model predicted before it saw the result, the error in standard deviations, and whether
        that is far enough out to check the measurement. None, None and False before there is a model.
    """

    params: dict[str, Any]
    value: Any
    constraints: Mapping[str, float] = field(default_factory=dict)
    noise_std: Any = None
    error: str | None = None
    expected: Any = None
    z: Any = None
    surprising: bool = False

    @property
    def failed(self) -> bool:
        """Whether the evaluation lacks a value."""
        return any(map(math.isnan, self.value)) if isinstance(self.value, tuple) else math.isnan(self.value)

    @property
    def feasible(self) -> bool:
        """Whether it gave a value and met its measured constraints."""
        return not self.failed and all(excess <= 0 for excess in self.constraints.values())


@dataclass(frozen=True)
class Best:
    """The point to use, among those tried.

    Attributes
    ----------
    params, value
        The point that the model believes best, and the result measured there.
    mean, std
        The model's estimate of the true value there, and its uncertainty.
    seen
        The trial with the best result. It is another point only where the model puts that result down to luck.
    """

    params: dict[str, Any]
    value: float
    mean: float
    std: float
    seen: Trial


def read_result(params: dict[str, Any], value: Any, constraints: Any, noise_std: Any, objectives: int) -> Trial:
    """Check what the user measured, and return it as a trial."""
    error = f"{type(value).__name__}: {value}" if isinstance(value, BaseException) else None
    numbers = [_number("value", part) for part in _each("value", None if error else value, objectives)]
    values = tuple(number if math.isfinite(number) else math.nan for number in numbers)
    if not _is_list(value) and objectives > 1 and not math.isnan(values[0]):
        raise ValueError(f"value must be a list of {objectives} numbers, one for each direction, got {value!r}.")
    if not hasattr(constraints, "keys"):
        constraints = dict(enumerate([] if constraints is None else np.ravel(constraints)))
    excesses = {str(name): _number(f"Constraint {name}", excess) for name, excess in dict(constraints).items()}
    return Trial(params, values if objectives > 1 else values[0], excesses, read_std(noise_std, objectives), error)


def read_std(noise_std: Any, objectives: int) -> Any:
    """Check a known error, or one for each objective."""
    if noise_std is None:
        return None
    parts = _each("noise_std", noise_std, objectives)
    if not all(part is None or 0 <= _number("noise_std", part) < _LARGEST for part in parts):
        raise ValueError(f"noise_std must be None or a number of at least 0, got {noise_std!r}.")
    stds = tuple(None if part is None else _number("noise_std", part) for part in parts)
    return stds if objectives > 1 else stds[0]


def _is_list(given: Any) -> bool:
    return isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 0


def _each(name: str, given: Any, objectives: int) -> list[Any]:
    """Return an entry for each objective. What is no list stands for all."""
    parts = list(given) if _is_list(given) else [given] * objectives
    if len(parts) != objectives or isinstance(given, Mapping):
        wanted = f"a list of {objectives} numbers, one for each direction," if objectives > 1 else "one number,"
        hint = "" if objectives > 1 else " For several objectives, give the optimiser a list as its direction."
        raise ValueError(f"{name} must be {wanted} got {given!r}.{hint}")
    return parts


def _number(name: str, value: Any) -> float:
    """Return one number, NaN for None. Those too large to calculate with, such as the largest float, are infinite."""
    with suppress(TypeError, ValueError):
        value = value.item() if hasattr(value, "item") else value
        # True as a constraint would count as broken, the opposite of what its writer meant.
        if not isinstance(value, str | bytes) and not (isinstance(value, bool) and name != "value"):
            number = math.nan if value is None else float(value)
            return number * math.inf if abs(number) > _LARGEST else number
    raise ValueError(f"{name} must be one number, got {value!r}.")
