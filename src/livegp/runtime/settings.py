"""Model options given as plain data, from the command line or a configuration file."""

import ast
import inspect
import operator
from collections.abc import Collection, Mapping
from typing import Any

import livegp
from livegp.core.spelling import nearest

ENGINES = {"auto": "StreamGP", "enkf": "EnKFGP"}
MONITOR = "monitor"  # stands in for an engine in `livegp watch`
MODELS = {**ENGINES, MONITOR: "Monitor"}

_OPERATORS = {ast.Add: operator.add, ast.Mult: operator.mul}


def engine_class(engine: str) -> Any:
    """The streaming model that an engine's name stands for."""
    return getattr(livegp, MODELS[engine])


def model_arguments(model: type, settings: Mapping[str, Any], other_names: Collection[str] = ()) -> dict[str, Any]:
    """Check `settings` against the constructor of `model`, and build kernels and parameters from their text.

    `other_names` are further options that a mistyped name may have meant.
    """
    known = inspect.signature(model).parameters
    for name in settings:
        if name not in known and name == "periods":  # the one whose flag has another name
            raise ValueError(f"{model.__name__} models no seasons. Leave out --period, or use --engine auto.")
        if name not in known:
            raise ValueError(f"Unknown option {name!r} for {model.__name__}. {nearest(name, [*known, *other_names])}")
    return {name: _built(name, value) for name, value in settings.items()}


def _built(name: str, value: Any) -> Any:
    if not isinstance(value, str) or not (name.endswith("kernel") or value.startswith(("fixed(", "Parameter("))):
        return value
    try:
        return _evaluate(ast.parse(value.strip(), mode="eval").body)
    except (SyntaxError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(
            f"Cannot build {name} from {value!r}: {error}. Write it as in Matern(nu=1.5) + Linear()."
        ) from None


def _evaluate(node: ast.expr) -> Any:
    """Evaluate literals, sums, products, and calls of kernels and parameters. Nothing else can run."""
    makers = {name: getattr(livegp.kernels, name) for name in livegp.kernels.__all__}
    makers |= {"fixed": livegp.fixed, "Parameter": livegp.Parameter}
    match node:
        case ast.BinOp(left, symbol, right) if type(symbol) in _OPERATORS:
            operands = _evaluate(left), _evaluate(right)
            if not all(isinstance(operand, livegp.kernels.Kernel | int | float) for operand in operands):
                raise ValueError("only kernels and numbers can be added or multiplied")
            return _OPERATORS[type(symbol)](*operands)
        case ast.List(items):
            return list(map(_evaluate, items))
        case ast.Name():
            return _evaluate(ast.Call(node, [], []))
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("kernels"), name), arguments, keywords):
            if name not in makers:
                raise ValueError(f"there is no kernel {name!r}. {nearest(name, makers)}".rstrip("."))
            return makers[name](*map(_evaluate, arguments), **{str(k.arg): _evaluate(k.value) for k in keywords})
    return ast.literal_eval(node)
