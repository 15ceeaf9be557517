"""JSON Lines: one object per line. Nested objects and arrays give columns such as ``sensor.values.0``."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from livegp.core.spelling import fold
from livegp.tables.layout import is_comment
from livegp.tables.numbers import Numeral
from livegp.tables.options import TableError
from livegp.tables.rows import MAX_COLUMNS, SAMPLE_LINES, Contents, Rows

# Numbers stay text, so that they pass through the same reader as every other format's.
_DECODER = json.JSONDecoder(parse_float=Numeral, parse_int=str, parse_constant=str)
_MOST_ITEMS = 128  # holds a full read of Modbus registers; a longer array is a waveform, and stays one cell

Fields = dict[str, str]


def parse_object(text: str) -> Fields | None:
    """The fields of a JSON object, as text; None if `text` is anything else."""
    try:
        return _fields(_DECODER.decode(text))
    except (ValueError, RecursionError):
        return None


def parse_objects(data: bytes) -> list[Fields | None]:
    """As `parse_object`, for one object or each item of an array. The list is empty if `data` is not JSON."""
    try:
        value = _DECODER.decode(data.decode("utf-8-sig"))
        return list(map(_fields, value if isinstance(value, list) else [value]))
    except (ValueError, RecursionError):
        return []


def _fields(value: Any) -> Fields | None:
    if not isinstance(value, dict):
        return None
    return value if set(map(type, value.values())) <= {str, Numeral} else dict(_flatten(value, ""))


def _flatten(value: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, item in value.items():
        if isinstance(item, list) and len(item) <= _MOST_ITEMS:
            item = {str(index): part for index, part in enumerate(item)}
        if isinstance(item, dict):
            yield from _flatten(item, f"{prefix}{name}.")
        else:
            yield prefix + name, item if isinstance(item, str) else "" if item is None else str(item)


def read_json_lines(batches: Iterator[list[str]]) -> Contents:
    """Open a table from batches of lines."""

    def numbered() -> Iterator[list[tuple[int, Fields | None]]]:
        first_line = 1
        for lines in batches:
            # An array written with one object to a line differs only by its brackets and commas.
            texts = enumerate((line.strip("[], \t") for line in lines), first_line)
            yield [(line, parse_object(text)) for line, text in texts if text and not is_comment(text)]
            first_line += len(lines)

    return read_objects(numbered())


def read_objects(batches: Iterator[list[tuple[int, Fields | None]]]) -> Contents:
    """Open a table from batches of numbered objects. A field becomes a column when it first appears."""
    names: list[str] = []
    opening = []
    for batch in batches:
        opening += batch
        names += dict.fromkeys(name for _, fields in batch for name in fields or ())
        if names or len(opening) > SAMPLE_LINES:
            break
    if opening and not names:
        raise TableError('No line is a JSON object. Write one object to a line, such as {"t": 1, "y": 2.5}.')
    blocks = (_rows(batch, names) for batch in chain([opening], batches))
    return Contents(names, blocks, self_describing=True)


def _add_names(objects: list[Fields], names: list[str]) -> None:
    known = set(map(fold, names))
    for name in dict.fromkeys(chain.from_iterable(objects)):
        if fold(name) not in known and len(names) < MAX_COLUMNS:
            known.add(fold(name))
            names.append(name)


def _rows(batch: list[tuple[int, Fields | None]], names: list[str]) -> Rows:
    objects = [fields for _, fields in batch if fields is not None]
    if set().union(*objects).difference(names):
        _add_names(objects, names)

    def cells(column: int) -> list[str]:
        name = names[column]
        with suppress(KeyError):
            return [fields[name] for fields in objects]
        # The field may be spelled in another case, unless that spelling is a column of its own.
        others = sorted(other for other in set().union(*objects) if fold(other) == fold(name) and other not in names)
        if others:
            return [next((fields[key] for key in (name, *others) if key in fields), "") for fields in objects]
        return [fields.get(name, "") for fields in objects]

    rejected = [(line, "it is not a JSON object") for line, fields in batch if fields is None]
    return Rows([line for line, fields in batch if fields is not None], cells, rejected)
