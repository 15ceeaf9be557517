"""What all plots share."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, get_args

from livegp.core.extras import needs

with needs("plot"):
    from matplotlib import dates, pyplot


def labelled(ax: Any, x: str, y: str, title: str) -> Any:
    """Return `ax`, or new axes for None, with labels that stay plain text whatever a column is called."""
    if ax is None:
        ax = pyplot.subplots(figsize=(7, 4), layout="constrained")[1]
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.set_title(title, parse_math=False, loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def concise_dates(ax: Any) -> None:
    """Keep the dates along the x axis from overlapping."""
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))


def checked(plot: Callable[..., Any]) -> Callable[..., Any]:
    """Return a plot that refuses a model of another class than its first parameter is annotated with."""
    first = next(iter(signature(plot).parameters.values()))

    @wraps(plot)
    def guarded(*arguments: Any, **options: Any) -> Any:
        model = arguments[0] if arguments else options.get(first.name)
        if not isinstance(model, first.annotation):
            wanted = " or ".join(kind.__name__ for kind in get_args(first.annotation) or [first.annotation])
            raise TypeError(
                f"plots.{plot.__name__} draws {wanted} models, got {type(model).__name__}. See help(plots)."
            )
        return plot(*arguments, **options)

    return plot if first.annotation is Any else guarded
