"""Known constraints written as text, such as ``"a + 2 * b <= 10"``. They are parsed, and never run as Python."""

import ast
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.spelling import nearest

_LONGEST = 2000
_ROUNDING = 1e-12
_ARITHMETIC = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
}
_FUNCTIONS = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
}
_EXTREMES = {"min": np.minimum, "max": np.maximum}

Columns = Mapping[str, Any]


def check(rule: str, columns: Columns) -> None:
    """Refuse a rule that cannot be evaluated on these columns."""
    try:
        if len(rule) > _LONGEST:
            raise ValueError(f"it is longer than {_LONGEST} characters")
        holds(rule, columns)
    except (SyntaxError, TypeError, ValueError, RecursionError, OverflowError) as error:
        cause = "it calculates with text" if isinstance(error, TypeError) else str(error).rstrip(".")
        raise ValueError(f"Cannot use the constraint {rule[:200]!r}: {cause}. Write it as in a + 2*b <= 10.") from None


def holds(rule: str, columns: Columns) -> Any:
    """Return whether each row obeys the rule."""
    with np.errstate(all="ignore"):
        return _truth(_parsed(rule), columns)


def excesses(rule: str, columns: Columns) -> list[Array]:
    """Return, for each comparison in the rule, a smooth function that is at most 0 where it holds."""
    with np.errstate(all="ignore"):
        return _excesses(_parsed(rule), columns)


@lru_cache(256)
def _parsed(rule: str) -> ast.expr:
    # A name in backticks may hold spaces or units. It becomes a one-element list, which has no other meaning here.
    parts = rule.strip().split("`")
    return ast.parse("".join(f"[{part!r}]" if i % 2 else part for i, part in enumerate(parts)), mode="eval").body


def _pairs(node: ast.Compare, columns: Columns) -> Any:
    sides = [_value(side, columns) for side in (node.left, *node.comparators)]
    return zip(node.ops, sides, sides[1:], strict=False)


def _is_numeric(*sides: Any) -> bool:
    return all(np.asarray(side).dtype == float for side in sides)


def _truth(node: ast.expr, columns: Columns) -> Any:
    match node:
        case ast.BoolOp(symbol, parts):
            join: Any = np.logical_and if isinstance(symbol, ast.And) else np.logical_or
            return reduce(join, (_truth(part, columns) for part in parts))
        case ast.UnaryOp(ast.Not(), part):
            return np.logical_not(_truth(part, columns))
        case ast.Compare():
            return reduce(np.logical_and, (_compare(*pair) for pair in _pairs(node, columns)))
    raise ValueError(f"{ast.unparse(node)} is not a comparison")


def _compare(symbol: ast.cmpop, left: Any, right: Any) -> Any:
    # Steps of 0.1 must be able to add up to exactly 0.3.
    if _is_numeric(left, right):
        equal = np.abs(left - right) < _ROUNDING * np.maximum(np.abs(left), np.abs(right))
        equal |= left == right
    else:
        equal = np.asarray(left, object) == np.asarray(right, object)
    match symbol:
        case ast.Eq():
            return equal
        case ast.NotEq():
            return ~equal
        case ast.Lt() | ast.Gt():
            return np.less(*(left, right)[:: 1 if isinstance(symbol, ast.Lt) else -1]) & ~equal
        case ast.LtE() | ast.GtE():
            return np.less(*(left, right)[:: 1 if isinstance(symbol, ast.LtE) else -1]) | equal
    raise ValueError("only <, <=, ==, !=, >= and > compare")


def _excesses(node: ast.expr, columns: Columns) -> list[Array]:
    match node:
        case ast.BoolOp(ast.And(), parts):
            return [excess for part in parts for excess in _excesses(part, columns)]
        case ast.Compare():
            found = []
            for symbol, left, right in _pairs(node, columns):
                if _is_numeric(left, right) and not isinstance(symbol, ast.NotEq):
                    gap = right - left if isinstance(symbol, ast.Gt | ast.GtE) else left - right
                    # Aiming a little inside a bound keeps rounding from putting a point outside.
                    margin = 1e-9 * (np.abs(left) + np.abs(right))
                    found += [gap, -gap] if isinstance(symbol, ast.Eq) else [gap + margin]
            return found
    return []


def _value(node: ast.expr, columns: Columns) -> Any:
    match node:
        case ast.Name(name) | ast.List([ast.Constant(str(name))]):
            if name not in columns:
                raise ValueError(f"there is no input {name!r}. {nearest(name, columns)}".replace("?", ""))
            return columns[name]
        case ast.Constant(value):
            return np.float64(value) if isinstance(value, int | float) else value
        case ast.UnaryOp(ast.USub(), operand):
            return np.negative(_value(operand, columns), dtype=float)
        case ast.BinOp(left, symbol, right) if type(symbol) in _ARITHMETIC:
            return _ARITHMETIC[type(symbol)](_value(left, columns), _value(right, columns), dtype=float)
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_value(argument, columns), dtype=float)
        case ast.Call(ast.Name(name), [_, _, *_] as arguments, []) if name in _EXTREMES:
            return reduce(_EXTREMES[name], (_value(argument, columns) for argument in arguments))
    raise ValueError(f"{ast.unparse(node)} is not arithmetic (+ - * / ** %, {', '.join(_FUNCTIONS | _EXTREMES)})")
