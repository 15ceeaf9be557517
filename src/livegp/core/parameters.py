"""Hyperparameters: value, transform, bounds and prior in one place, and their flat form for fitting."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Parameter:
    """A hyperparameter in the user's units. Whatever is left as None, a model takes from the data.

    Parameters
    ----------
    value
        Where learning starts: a number, or one per column. A duration becomes seconds.
    bounds
        ``(low, high)``.
    prior
        ``(median, width)`` of a log-normal prior; `width` is the standard deviation of the logarithm.
    fixed
        Keep `value` as it is.
    positive
        False for a parameter of either sign. It is fitted untransformed, under a normal prior.
    """

    value: Any = None
    bounds: tuple[Any, Any] | None = None
    prior: tuple[Any, Any] | None = None
    fixed: bool = False
    positive: bool = True

    def __post_init__(self) -> None:
        if self.value is None:
            if self.fixed:
                raise ValueError("A fixed hyperparameter needs a value, as in fixed(2.0).")
        else:
            try:
                duration = isinstance(self.value, timedelta) or np.asarray(self.value).dtype.kind == "m"
                value = np.array(
                    np.array(self.value, "m8[us]") / np.timedelta64(1, "s") if duration else self.value, dtype=float
                )
            except (TypeError, ValueError):
                raise ValueError(f"A hyperparameter must be a number or numbers, got {self.value!r}.") from None
            if not (np.isfinite(value) & ((value > 0) | (not self.positive))).all():
                kind = "positive and finite" if self.positive else "finite"
                raise ValueError(f"A hyperparameter must be {kind}, got {self.value!r}.")
            object.__setattr__(self, "value", value)
        if self.bounds is not None:
            low, high = self.bounds
            if not np.all(np.less_equal(low, high) & (np.greater(low, 0) | (not self.positive))):
                raise ValueError(f"bounds must be (low, high) with 0 < low <= high, got {self.bounds!r}.")

    def completed(self, typical: Any, width: Any, span: tuple[Any, Any], start: Any = None) -> "Parameter":
        """Fill what the user left open with a prior of median `typical`, and bounds of `typical` times `span`.

        A value that the user gave becomes the prior's median, and the default bounds make room for it.
        """
        given = self.value is not None
        value = self.value if given else np.asarray(typical if start is None else start, dtype=float)
        if value.ndim == 0 and np.ndim(typical):
            typical = np.exp(np.mean(np.log(typical)))
        bounds = self.bounds or (np.minimum(typical * span[0], value), np.maximum(typical * span[1], value))
        prior = self.prior or (value if given else typical, width)
        return replace(self, value=value if self.fixed else np.clip(value, *bounds), bounds=bounds, prior=prior)

    def at(self, value: Any) -> "Parameter":
        """Return this parameter with another value, unchecked: fitting calls this at every step."""
        return changed(self, value=np.asarray(value))

    def times(self, factor: Any) -> "Parameter":
        """Return a completed parameter multiplied by `factor`, within its bounds. A fixed one stays."""
        assert self.bounds is not None, "bind the kernel to data first"
        return (
            self if self.fixed else self.at(np.minimum(np.maximum(self.value * factor, self.bounds[0]), self.bounds[1]))
        )

    def plain(self) -> Any:
        """Return the value as a float, or as a new array."""
        return float(self.value) if self.value.ndim == 0 else self.value.copy()

    def __repr__(self) -> str:
        if self.value is None:
            return "auto"
        text = np.array2string(self.value, separator=", ", formatter={"float_kind": "{:.4g}".format})
        return f"fixed({text})" if self.fixed else text


def fixed(value: Any) -> Parameter:
    """Return a hyperparameter that is never learned, as in ``kernels.RBF(lengthscale=fixed(2.0))``."""
    return Parameter(value, fixed=True)


def as_parameter(value: Any) -> Parameter:
    """Take None as "from the data" and a number as a starting value."""
    return value if isinstance(value, Parameter) else Parameter(value)


def changed(frozen: Any, **fields: Any) -> Any:
    """Copy a frozen dataclass with other field values, skipping its validation."""
    copy = object.__new__(type(frozen))
    copy.__dict__.update(frozen.__dict__, **fields)
    return copy


class Flat(NamedTuple):
    """Completed parameters end to end, in the coordinates that are fitted (logarithms where positive)."""

    theta: Array
    low: Array
    high: Array
    prior_mean: Array
    prior_precision: Array
    free: Any

    def penalty(self, theta: Array) -> float:
        """Return the negative log prior of the free parameters at `theta`, less its constant."""
        return 0.5 * float((self.prior_precision * self.free) @ (theta - self.prior_mean) ** 2)


def flatten(parameters: Iterable[Parameter]) -> Flat:
    """Lay completed parameters end to end. Fixed ones keep their place and are masked by `Flat.free`."""
    blocks = [np.empty((6, 0))]
    for parameter in parameters:
        assert parameter.bounds is not None and parameter.prior is not None, "bind the kernel to data first"
        block = np.empty((6, parameter.value.size))
        block[0] = parameter.value.ravel()
        block[1], block[2] = parameter.bounds
        block[3], block[4] = parameter.prior
        block[5] = not parameter.fixed
        if parameter.positive:
            np.log(block[:4], out=block[:4])
        blocks.append(block)
    theta, low, high, mean, width, free = np.hstack(blocks)
    return Flat(theta, low, high, mean, width**-2.0, free > 0)


def rebuild(parameters: Iterable[Parameter], theta: Array) -> list[Parameter]:
    """Undo `flatten`: return the parameters with their values taken from `theta`."""
    rebuilt, start = [], 0
    for parameter in parameters:
        part = theta[start : start + parameter.value.size].reshape(parameter.value.shape)
        start += part.size
        rebuilt.append(parameter if parameter.fixed else parameter.at(np.exp(part) if parameter.positive else part))
    return rebuilt
