"""What all plots share."""

from collections.abc import Callable
from functools import wraps
from inspect import getdoc, signature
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


def checked(*plots: Callable[..., Any]) -> Callable[..., Any]:
    """Return a plot that draws a model with whichever of `plots` has its class as first annotation, or refuses it."""
    firsts = [next(iter(signature(plot).parameters.values())) for plot in plots]

    @wraps(plots[0])
    def guarded(*arguments: Any, **options: Any) -> Any:
        model = arguments[0] if arguments else options.get(firsts[0].name)
        for plot, first in zip(plots, firsts, strict=True):
            if first.annotation is Any or isinstance(model, first.annotation):
                return plot(*arguments, **options)
        kinds = [kind for first in firsts for kind in get_args(first.annotation) or [first.annotation]]
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(
            f"plots.{plots[0].__name__} draws {wanted} models, got {type(model).__name__}. See help(plots)."
        )

    guarded.__doc__ = "\n\n".join(getdoc(plot) or "" for plot in plots)
    return guarded
