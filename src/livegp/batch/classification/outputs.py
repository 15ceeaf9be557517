"""Several categorical outputs: one classifier each, behind the calls of one."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from livegp.core.health import Health

F = TypeVar("F", bound=Callable[..., Any])


def each_output(join: Callable[[dict[str, Any]], Any]) -> Callable[[F], F]:
    """Make a method answer for each of several outputs, and `join` the answers, which it gets by name."""

    def decorate(method: F) -> F:
        @wraps(method)
        def dispatch(self: Any, *arguments: Any, **options: Any) -> Any:
            if not self.outputs_:
                return method(self, *arguments, **options)
            return join({name: method(model, *arguments, **options) for name, model in self.outputs_.items()})

        return cast(F, dispatch)

    return decorate


def as_list(answers: dict[str, Any]) -> list[Any]:
    """Return the answers in order, as scikit-learn does."""
    return list(answers.values())


def as_columns(answers: dict[str, Any]) -> Any:
    """Return labels as ``(rows, outputs)``, each of its own type."""
    alike = len({labels.dtype.kind for labels in answers.values()}) == 1
    return np.column_stack([labels if alike else labels.astype(object) for labels in answers.values()])


def as_named(answers: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return all values, each named after its output."""
    return {f"{name}: {key}": value for name, values in answers.items() for key, value in values.items()}


def as_health(answers: dict[str, Health]) -> Health:
    """Return all signs, each named after its output."""
    return Health(replace(sign, name=f"{name}: {sign.name}") for name, signs in answers.items() for sign in signs)
