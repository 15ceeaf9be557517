"""Name the inputs of a row that are missing, stuck or out of range. Compiled code packs them in one integer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.numerics.sentinels import is_sentinel
from livegp.online.features import constants as tuned

NO_INPUTS = -1  # the code of a label that matches no row
_MISSING, _STUCK, _OUT_OF_RANGE = 1, 2, 3
_WORDS = ("", "missing", "stuck", "out of range")
_BITS, _MOST = 10, 6  # per input, two of them for its condition; and the inputs that fit
_OTHERS = 1 << _BITS * _MOST

# An input's latest value, how often it has repeated, its longest run that was no fault, and how often it has changed.
RUNS = np.dtype([(name, float) for name in ("last", "run", "longest", "changes")], align=True)


@inner(borrowing=True)
def _is_stuck(runs: Record) -> bool:
    return runs.run >= max(tuned.STUCK_ROWS, tuned.STUCK_OVER_LONGEST * runs.longest) and (
        runs.changes >= tuned.LIVELY_CHANGES
    )


@inner(borrowing=True)
def note_runs(all_runs: Record, x: Array) -> None:
    """Count a new row's repeated values."""
    for j in range(len(all_runs)):
        runs = all_runs[j]
        if x[j] == runs.last:
            runs.run += 1
        elif not math.isnan(x[j]):
            if runs.run > runs.longest and not _is_stuck(runs):
                runs.longest = runs.run
            runs.last, runs.run, runs.changes = x[j], 0.0, runs.changes + 1


@inner(borrowing=True)
def condition(all_runs: Record, ranges: Record, x: Array, unknown: Array) -> int:
    """Return the code of a row's bad inputs, or 0. `ranges` are those of the labelled rows."""
    code, count = 0, 0
    for j in range(len(all_runs)):
        column, kind = ranges[j], 0
        margin = tuned.RANGE_MARGIN * (column.high - column.low)
        if unknown[j]:
            kind = _MISSING if math.isnan(x[j]) or is_sentinel(x[j]) else _OUT_OF_RANGE
        elif x[j] == all_runs[j].last and _is_stuck(all_runs[j]):
            kind = _STUCK
        elif not column.low - margin <= x[j] <= column.high + margin:
            kind = _OUT_OF_RANGE * (column.seen >= tuned.RANGE_LABELS)
        if kind:
            code |= (4 * j + kind) << _BITS * count if count < _MOST else _OTHERS
            count += 1
    return code


def in_words(code: int, names: Sequence[Any]) -> str:
    """Return a code as text, such as ``"inlet stuck; flow missing"``. `names` has one per column."""
    if code == NO_INPUTS:
        return "no inputs at this time"
    found = (divmod(code >> _BITS * place & (1 << _BITS) - 1, 4) for place in range(_MOST))
    parts = dict.fromkeys(f"{names[j]} {_WORDS[kind]}" for j, kind in found if kind)
    return "; ".join([*parts, *["others"] * (code >= _OTHERS)])


def all_in_words(codes: np.ndarray, names: Sequence[Any]) -> np.ndarray:
    """Return an array of codes as one of texts."""
    texts, bad = np.full(len(codes), "", object), np.flatnonzero(codes)
    distinct, which = np.unique(codes[bad], return_inverse=True)
    texts[bad] = np.array([in_words(code, names) for code in distinct.tolist()], object)[which]
    return texts
