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
        return replace(self, value=value if self.fixed else value.clip(*bounds), bounds=bounds, prior=prior)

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
    parameters, start = list(parameters), 0
    table = np.empty((7, sum(parameter.value.size for parameter in parameters)))
    for p in parameters:
        assert p.bounds is not None and p.prior is not None, "bind the kernel to data first"
        if p.value.ndim:
            fields = p.value.ravel(), *p.bounds, *p.prior, not p.fixed, p.positive
            for row, field in zip(table[:, start : start + p.value.size], fields, strict=True):
                row[:] = field
        else:
            table[:, start] = p.value, *p.bounds, *p.prior, not p.fixed, p.positive
        start += p.value.size
    np.log(table[:4], out=table[:4], where=table[6] > 0)
    return Flat(table[0], table[1], table[2], table[3], table[4] ** -2.0, table[5] > 0)


def rebuild(parameters: Iterable[Parameter], theta: Array) -> list[Parameter]:
    """Undo `flatten`: return the parameters with their values taken from `theta`."""
    rebuilt, stop = [], 0
    for p in parameters:
        stop += p.value.size
        if not p.fixed:
            part = theta[stop - p.value.size : stop].reshape(p.value.shape) if p.value.ndim else theta[stop - 1]
            p = p.at(np.exp(part) if p.positive else part)
        rebuilt.append(p)
    return rebuilt
