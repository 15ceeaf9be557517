"""What ``fit`` and ``predict`` share: finding incomplete rows, naming them, and the columns of a result."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from livegp.core.prediction import Prediction

_LISTED = 10  # line numbers that fit in a message


def complete_rows(columns: Iterable[Any]) -> Any:
    """Return a mask of the rows that have a value in every column."""
    gaps = [[v is None for v in values] if values.dtype == object else np.isnan(values) for values in columns]
    return ~np.any(gaps, axis=0)


def line_list(lines: Any, what: str) -> str:
    """Return "2 rows (lines 4, 9) `what`", or nothing if there are none."""
    plural, shown = "s" * (len(lines) > 1), ", ".join(map(str, lines[:_LISTED])) + ", …" * (len(lines) > _LISTED)
    return f"{len(lines):,} row{plural} (line{plural} {shown}) {what}" if len(lines) else ""


def result_columns(model: Any, found: Any, level: float = 0.95) -> dict[str, Any]:
    """Return the columns for a model's `Prediction`, or for a classifier's probabilities."""
    if isinstance(found, list):  # of several categorical outputs
        parts = zip(model.outputs_, map(result_columns, model.outputs_.values(), found), strict=True)
        return {f"{name} {part}": values for name, columns in parts for part, values in columns.items()}
    if not isinstance(found, Prediction):
        chances = {f"p({label})": column for label, column in zip(model.classes_, found.T, strict=True)}
        return {"class": model.classes_[found.argmax(axis=1)], "probability": found.max(axis=1), **chances}
    low, high = found.interval(level)
    band = {"mean": found.mean, "std": found.std, "low": low, "high": high}
    if found.mean.ndim == 1:
        return band
    return {f"{name} {part}": band[part][:, p] for p, name in enumerate(model.output_names_) for part in band}
