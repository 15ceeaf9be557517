"""Start a streaming model from a fitted regression."""

from typing import Any

import numpy as np

from livegp.batch.inputs import Columns
from livegp.core.dates import from_seconds
from livegp.inference.exact import Data, Prior
from livegp.online.kalman.model import StreamGP


def warmed(columns: Columns, prior: Prior | None, history: Data, time: Any, options: dict[str, Any]) -> StreamGP:
    """Return a `StreamGP` that starts from `prior`, if there is one, and has learned `history`.

    `time` is as in `GPRegressor.to_stream`.
    """
    if columns.reduction:
        raise ValueError("A streaming model takes dense rows, but this one was fitted to a sparse matrix.")
    titles = [columns.title(j) for j in range(len(columns.kinds))]
    if columns.levels:
        raise ValueError(
            f"A streaming model takes numbers, but {titles[min(columns.levels)]!r} holds labels. "
            "Fit one model per label, or give each label a column of 0 and 1."
        )
    if time is None and "date" in columns.kinds:
        time = columns.kinds.index("date")
    clock = None
    if isinstance(time, str | int | np.integer):
        if time not in (*titles, *range(len(titles))):
            raise ValueError(
                f"time must be one of the inputs {titles}, its position, or the rows' times; got {time!r}."
            )
        clock = titles.index(time) if isinstance(time, str) else int(time)
        time = from_seconds(history.X[:, clock]) if columns.kinds[clock] == "date" else history.X[:, clock]
    elif time is not None and np.shape(time) != history.y.shape:
        raise ValueError(
            f"The model holds {len(history.y)} rows, but time has shape {np.shape(time)}. They must match."
        )
    inputs = [j for j in range(len(titles)) if j != clock]
    if dated := [titles[j] for j in inputs if columns.kinds[j] != "number"]:
        raise ValueError(
            f"A streaming model's inputs are numbers, but {dated[0]!r} holds times. Convert it, and refit."
        )
    if time is not None:
        order = np.argsort(np.asarray(time), kind="stable")
        history, time = history.take(order), np.asarray(time)[order]
    if prior is not None:
        # A kernel that reads the time has no counterpart in a stream, which treats time apart from the inputs.
        options = {"kernel": prior.kernel if clock is None else None, "adaptive": True} | options
        options.setdefault("noise_std", float(prior.noise.value) ** 0.5 if prior.noise.fixed else None)
    X = {titles[j]: history.X[:, j] for j in inputs} if columns.names else history.X[:, inputs]
    stream = StreamGP(**options)
    stream.learn_many(X if inputs else None, history.y, time, np.sqrt(history.known))
    return stream
