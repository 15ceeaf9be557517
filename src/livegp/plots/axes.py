"""What all plots share."""

from typing import Any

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
