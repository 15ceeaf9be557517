"""Matching the names that users type to the names that files hold."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from livegp.core.spelling import fold
from livegp.tables.options import TableError, quoted

_UNIT = re.compile(r"\s*[(\[,/].*", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u200b\ud800-\udfff]")
_LISTED = 12  # names that fit in two lines of a message


def clean(name: str) -> str:
    """`name` on one line, without padding or control characters."""
    return " ".join(unicodedata.normalize("NFC", _CONTROL.sub(" ", name)).split())


def without_unit(name: str) -> str:
    """The folded name, less a unit as in ``Temp (°C)`` or ``Temp, °F``."""
    return _UNIT.sub("", fold(name))


class NameIndex:
    """Finds names in constant time, however wide the table."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names: list[str] = []
        self._positions: dict[tuple[object, str], list[int]] = {}
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        """Put `name` after the others."""
        for spelling in str, fold, without_unit:
            self._positions.setdefault((spelling, spelling(name)), []).append(len(self.names))
        self.names.append(name)

    def matches(self, wanted: str) -> list[int]:
        """Positions of the names that `wanted` means, by the strictest comparison that finds any."""
        for key in (str, clean(wanted)), (fold, fold(wanted)), (without_unit, fold(wanted)):
            if key in self._positions:
                return list(self._positions[key])
        return [int(wanted) - 1] if wanted.isdecimal() and 1 <= int(wanted) <= len(self.names) else []


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    """`NameIndex.matches`, for a single look-up."""
    return NameIndex(names).matches(wanted)


def split_list(text: str, names: Sequence[str]) -> list[str]:
    """Split ``"a,b"`` into names, keeping whole any of `names` that itself holds commas."""
    with_commas = {fold(name.replace(",", " , ")): name for name in names if "," in name}
    longest = max((name.count(",") + 1 for name in with_commas.values()), default=1)
    pieces, found = text.split(","), []
    while pieces:
        runs = range(min(longest, len(pieces)), 1, -1)
        count = next((count for count in runs if fold(" , ".join(pieces[:count])) in with_commas), 1)
        found.append(with_commas.get(fold(" , ".join(pieces[:count])), pieces[0].strip()))
        del pieces[:count]
    return [name for name in found if name]


def unknown_column(wanted: str, names: Sequence[str], source: str) -> TableError:
    """The error for a name that matches nothing, listing the nearest."""
    folded = {spelling(name): name for name in names for spelling in (fold, without_unit)}
    close = difflib.get_close_matches(fold(wanted), folded)
    nearest = dict.fromkeys(folded[name] for name in close)
    hint = f" Nearest: {', '.join(map(quoted, nearest))}." if nearest else ""
    return TableError(
        f"{source} has no column {quoted(wanted)}.{hint} Its columns are {listing(names)}. "
        "Give a name, or a position counted from 1."
    )


def listing(names: Sequence[str]) -> str:
    """The first of `names`, for a message."""
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(quoted, names[:_LISTED])) + more
