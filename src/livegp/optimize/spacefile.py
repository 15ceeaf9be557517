"""A search problem given as plain data, as in the YAML file of ``livegp suggest``."""

from typing import Any, NamedTuple

from livegp.core.checks import is_number
from livegp.core.spelling import nearest
from livegp.optimize.dimensions import Categorical, Dimension, Integer, Ordered, Real

_DIRECTIONS = {"minimize": "minimize", "minimise": "minimize", "maximize": "maximize", "maximise": "maximize"}
_OPTIONS = ("constraints", "acquisition", "n_initial", "noise_std", "repeats", "random_state")
_LISTS = {"choices": Categorical, "ordered": Ordered}
_RANGE_KEYS = ("low", "high", "step", "log", "integer")


class Problem(NamedTuple):
    """What a space file says.

    Attributes
    ----------
    goals
        The direction for each column of results that it names.
    limits
        For each measured column, its ``min`` and ``max``, whichever are given.
    options
        Further arguments of `Optimizer`.
    """

    space: dict[str, Dimension]
    goals: dict[str, str]
    limits: dict[str, dict[str, float]]
    options: dict[str, Any]


def read_problem(data: Any) -> Problem:
    """Check the contents of a space file. One with no ``inputs`` key holds inputs alone."""
    if not isinstance(data, dict) or not isinstance(data.get("inputs", data), dict):
        raise ValueError("Under 'inputs:', give a line for each, such as 'temperature: {low: 20, high: 80}'.")
    known = ["inputs", "limits", *_DIRECTIONS, *_OPTIONS]
    data = data if data.keys() & known else {"inputs": data}
    _check_keys(data, known, "the file")
    space = {}
    for name, given in data.get("inputs", {}).items():
        try:
            space[str(name)] = _dimension(given)
        except ValueError as error:
            raise ValueError(f"Input {name!r}: {error}") from None
    options = {name: data[name] for name in _OPTIONS if data.get(name) is not None}
    return Problem(space, _goals(data), _limits(data.get("limits") or {}), options)


def _goals(data: dict[Any, Any]) -> dict[str, str]:
    goals = {}
    for key in filter(_DIRECTIONS.__contains__, data):
        for name in data[key] if isinstance(data[key], list) else [data[key]]:
            if not isinstance(name, str | int) or str(name) in goals:
                raise ValueError("Name each column to optimise once, as in 'maximize: yield' or 'minimize: [a, b]'.")
            goals[str(name)] = _DIRECTIONS[key]
    return goals


def _check_keys(given: dict[Any, Any], known: Any, where: str) -> None:
    for key in given:
        if key not in known:
            raise ValueError(f"Unknown key {key!r} in {where}. {nearest(str(key), known)}")


def _dimension(given: Any) -> Dimension:
    if isinstance(given, list):
        is_range = len(given) == 2 and all(map(is_number, given))
        given = {"low": given[0], "high": given[1]} if is_range else {"choices": given}
    if isinstance(given, dict):
        _check_keys(given, [*_RANGE_KEYS, *_LISTS], "it")
        for key in given.keys() & _LISTS if len(given) == 1 else ():
            if isinstance(given[key], list) and not all(isinstance(v, str | int | float) for v in given[key]):
                raise ValueError("A choice must be text or a number. Put quotes around such words as 'null'.")
            return _LISTS[key](given[key])
        if {"low", "high"} <= given.keys() <= set(_RANGE_KEYS):
            kind = Integer if given.get("integer") else Real
            return kind(**{key: value for key, value in given.items() if key != "integer"})
    raise ValueError(f"Give {{low: 0, high: 1}}, {{choices: [a, b]}} or {{ordered: [low, high]}}, not {given!r}.")


def _limits(given: Any) -> dict[str, dict[str, float]]:
    for ends in given.values() if isinstance(given, dict) else [None]:
        if not (
            isinstance(ends, dict) and ends and ends.keys() <= {"min", "max"} and all(map(is_number, ends.values()))
        ):
            raise ValueError("Under 'limits:', give a line for each measured column, such as 'impurity: {max: 0.5}'.")
    return {str(name): ends for name, ends in given.items()}
