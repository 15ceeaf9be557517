"""Check the options and numbers that users pass. Errors name the argument, the value received and the remedy."""

from collections.abc import Collection
from decimal import Decimal
from math import nan
from numbers import Real
from typing import Any

import numpy as np

from livegp.core.arrays import LARGEST, Array


def is_number(value: Any) -> bool:
    """Whether `value` is a real number, and not a truth value."""
    return isinstance(value, Real) and not isinstance(value, bool)


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    return value is None or _is_na(value) or value != value


def _is_na(value: Any) -> bool:
    return type(value).__name__ == "NAType"  # by name, so that pandas need not be imported


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse an option that is not among its choices."""
    if np.ndim(value) or value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_number(name: str, value: Any, least: float, most: float, optional: bool = False) -> None:
    """Refuse an option that is not a number in its range, or None if it is `optional`."""
    if not ((optional and value is None) or (is_number(value) and least <= value <= most)):
        raise ValueError(f"{name} must be {'None or ' * optional}a number from {least:g} to {most:g}, got {value!r}.")


def whole(name: str, value: Any, least: int, most: int, optional: bool = False) -> Any:
    """Return an option that must be a whole number in its range, or None if it is `optional`."""
    if optional and value is None:
        return None
    if not (is_number(value) and least <= value <= most and value % 1 == 0):
        raise ValueError(
            f"{name} must be {'None or ' * optional}a whole number from {least:,} to {most:,}, got {value!r}."
        )
    return int(value)


def numbers(values: Any, what: str) -> Array:
    """Return `values` as floats, with NaN for None, NA or masked entries. Text, dates and infinities are refused."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{what} has rows of different lengths. Give every row the same inputs.") from None
    if array.dtype.kind not in "fiub":
        array = np.asarray(values, dtype=object)
        array = np.array([_number(value, what) for value in array.flat]).reshape(array.shape)
    array = np.require(array, float, ["C", "W", "A", "E"])
    if (np.abs(array) > LARGEST).any():
        worst = array[np.abs(array) > LARGEST].flat[0]
        raise ValueError(f"{what} holds {worst}; numbers must be within ±{LARGEST:g}. Use NaN for a missing value.")
    return array


def _number(value: Any, what: str) -> float:
    if value is None or _is_na(value):
        return nan
    if not isinstance(value, Real | Decimal | np.bool_):
        raise ValueError(f"{what} holds {value!r} where a number belongs. Convert it, or use NaN for a missing value.")
    return float(value)


def one_number(value: Any, what: str) -> float:
    """Return a single target or noise as a float."""
    if isinstance(value, (float, int)) and abs(value) <= LARGEST:
        return float(value)
    array = numbers(value, what)
    if array.size != 1:
        raise ValueError(f"{what} must be one number, got shape {array.shape}. Use learn_many for several rows.")
    return array.item()


def vector(values: Any, what: str) -> Array:
    """Return a flat array from a sequence or a single column."""
    array = numbers(values, what)
    if array.ndim == 0 or array.size != len(array):
        raise ValueError(f"{what} must hold one number per row, got shape {array.shape}.")
    return array.reshape(-1)


def noise_variances(noise_std: Any, rows: int) -> Array:
    """Return the known noise variance of each row, NaN where it is unknown."""
    if noise_std is None:
        return np.full(rows, nan)
    std = numbers(noise_std, "noise_std").reshape(-1)
    if len(std) not in (1, rows):
        raise ValueError(f"noise_std has {len(std)} values for {rows} rows. Give one, or one per row.")
    if (std < 0).any():
        raise ValueError(f"noise_std must not be negative, got {np.nanmin(std)}.")
    return np.broadcast_to(std, rows) ** 2
