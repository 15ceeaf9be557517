"""Which columns of text are inputs, such as a grade or a mode, and how their labels travel as numbers."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from livegp.core.spelling import MOST_LABELS, fold
from livegp.tables import Table
from livegp.tables.names import clean
from livegp.tables.numbers import is_number

MOST_CODES = 1024  # labels of one input that a run tells apart: a fleet's keys may each have their own
_READ_AHEAD_ROWS = 250_000  # a second's reading, in which a batch number shows that it keeps changing
LEAST_REPEATS = 3  # rows for each label
_MOST_WORDS = 4  # a longer text is a comment
_MOST_PASSING = 6  # labels that each come once and never return. More are batch numbers or dates

_IDENTIFIES = re.compile(
    r"\b(id|uu?id|guid|serial|batch|lot|order|sample|date|time|timestamp|topic|(comment|note|remark)s?|message)\b"
)
_CONDITION = re.compile(r"\b(grade|mode|shift|product|recipe|state|phase|regime|crew|feedstock|catalyst)\b")
# What loggers and historians write in place of a number.
_FAULT = re.compile(
    r"err(or)?\b.*|bad\b.*|.*\b(time ?out|fail(ed|ure)?|range)|no (data|result|sample)|scan off|not connect.*"
    r"|pt created|configure|intf shut|invalid|none"
)


def read_labels(table: Table, column: int, cells: Iterable[str]) -> list[str]:
    """Cells as labels, empty where missing. ``None`` may be a label."""
    cells, is_missing = list(cells), table.number_reader(column).is_missing
    labels = {cell: "" if is_missing(cell) and fold(cell) != "none" else clean(cell) for cell in set(cells)}
    return list(map(labels.__getitem__, cells))


def _in_words(name: str) -> str:
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def names_a_condition(name: str) -> bool:
    """Whether a column or tag is named for the way that a plant is run, as ``ProductGrade`` is."""
    return bool(_CONDITION.search(_in_words(name))) and not _IDENTIFIES.search(_in_words(name))


def are_labels(name: str, texts: Sequence[str], is_named: bool) -> bool:
    """Whether these `texts` of a column or tag, in order of time, make it an input of text.

    Unless the user `is_named` it, they must be few, short and recurring. With only one so far, its `name` must tell.
    """
    folded = {text: fold(text) for text in set(texts)}
    runs = [label for label, _ in groupby(folded[text] for text in texts if text)]
    labels, count = set(runs), sum(map(bool, texts))
    words = [label for label in labels if not (is_number(label) or _FAULT.fullmatch(label))]
    if is_named or not words:
        return bool(words) and (len(labels) <= MOST_LABELS or 2 * len(words) > len(labels))
    is_prose = 2 * sum(len(label.split()) > _MOST_WORDS for label in labels) >= len(labels)
    if len(labels) > MOST_LABELS or 2 * count < len(texts) or is_prose:
        return False
    is_passing = len(runs) == len(labels) > _MOST_PASSING
    is_varied = 1 < len(labels) <= count / LEAST_REPEATS and 2 * len(words) >= len(labels)
    return names_a_condition(name) or (is_varied and not is_passing and not _IDENTIFIES.search(_in_words(name)))


def text_columns(table: Table, columns: Iterable[int], is_named: bool) -> list[int]:
    """Those of `columns` that hold labels, judged in a file by its first `_READ_AHEAD_ROWS`."""
    texts: dict[int, list[str]] = {column: [] for column in columns}
    for rows in table.read_ahead() if table.reopen and texts else [table.sample]:
        for column, own in texts.items():
            own += read_labels(table, column, rows.cells(column))
        if all(len(own) >= _READ_AHEAD_ROWS or len(set(own)) > MOST_CODES for own in texts.values()):
            break
    return [column for column, own in texts.items() if are_labels(table.names[column], own, is_named)]
