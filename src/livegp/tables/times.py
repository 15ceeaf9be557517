"""Cells to dates and times. The order of day and month is settled from the data or by the user, never guessed."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import islice

import numpy as np

from livegp.tables.numbers import Problems
from livegp.tables.options import TableError, quoted

ORDERS = {"dmy": "day", "mdy": "month", "ymd": "year"}  # and what comes first
SUBSECOND_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}

_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d?)(?:[:.](?P<second>\d\d?)(?:[.,](?P<fraction>\d+))?)?)?"
    r" ?(?P<half>[ap]\.?m\.?)? ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?)?"
)
_PART = r"(?:\d{1,4}|[a-z]{3,9})"
_DATE = rf"{_PART}[-/., ]+{_PART}(?:[-/., ]+{_PART}\.?)?|(?:19|20)\d{{6}}"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TICKS = r"(?: (?P<ticks>\d+) (?P<unit>[mun]s))?"  # a column of milliseconds or less, as `TimeReader` joins it
_MOMENT = re.compile(rf"{_WEEKDAY}(?P<date>{_DATE})(?:(?:[t_]|,? +|[-:])(?P<clock>{_CLOCK}){_TICKS})?", re.IGNORECASE)
_INTERVAL = re.compile(
    r"(.+?)(?: (?:to|bis|-) | ?[–—~] ?|(?:/|(?<=:\d\d)-)(?=\d{4}-|\d\d?[./]\d\d?[./]\d+ \d))(.+)", re.IGNORECASE
)
_CLOCK_ALONE = re.compile(_CLOCK, re.IGNORECASE)
_COMPACT = re.compile(r"((?:19|20)\d{6})[T _]?(\d\d)(\d\d)(\d\d)?(Z?)")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?P<zone>Z|[-+]\d\d:?\d\d)?)?", re.ASCII)
_THREE_NUMBERS = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_EAST_ASIAN = str.maketrans("年月日년월일", "-- -- ")
_SHAPE = bytes.maketrans(b"123456789", b"000000000")
_TELLING_CELLS = 100  # enough for a clear majority
_TELLING_DATES = 6  # fewer may be in order by chance
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_NO_TIME = np.iinfo(np.int64).min  # how NumPy stores NaT


def is_moment(cell: str) -> bool:
    """Whether `cell` is a date, with or without a time of day, in some order of day and month."""
    match = _match(cell)
    return match is not None and any(_date(match["date"], order) for order in ORDERS)


def is_clock(cell: str) -> bool:
    """Whether `cell` is a time of day alone."""
    match = _CLOCK_ALONE.fullmatch(cell.strip())
    return match is not None and match["minute"] is not None


def settle_order(blocks: Iterable[Sequence[str]], usual: str | None, is_complete: bool) -> str | None:
    """The only order under which the dates exist, reading no more `blocks` than it takes; None if it is immaterial.

    `usual` is the order of earlier files from the same source, which breaks a tie.
    Dates such as 01/01 need no order, but only if the source `is_complete`.
    """
    texts: dict[str, None] = {}  # in order of appearance
    orders = list(ORDERS)
    for cells in blocks:
        texts |= dict.fromkeys(match["date"] for match in map(_match, dict.fromkeys(cells)) if match)
        orders = _possible_orders(list(texts), usual)
        if len(orders) == 1:
            return orders[0]
        if not any(_depends_on_order(text) for text in texts):
            return usual
    if usual in orders:
        return usual
    for text in sorted(texts):
        dates = {order: day for order in orders if (day := _date(text, order))}
        if len(set(dates.values()) if is_complete else dates) > 1:
            first = " or the ".join(ORDERS[order] for order in dates)
            choices = " or ".join(f"--date-order {order} ({day:%d %B %Y})" for order, day in dates.items())
            raise TableError(f"The dates do not show whether the {first} comes first. For {text}, give {choices}.")
    return None


def _possible_orders(texts: list[str], usual: str | None) -> list[str]:
    dates = {order: [day for text in texts if (day := _date(text, order))] for order in ORDERS}
    most = max(map(len, dates.values()))
    orders = [order for order in ORDERS if len(dates[order]) == most]
    # 13/03/24 is nearly always a date year first too, so only the run of the dates can rule that out.
    if most and "ymd" in orders and usual != "ymd" and any(_is_likelier(dates[o], dates["ymd"]) for o in orders):
        orders.remove("ymd")
    return orders


def _is_likelier(dates: list[date], others: list[date]) -> bool:
    """Whether one reading of some dates lies far closer together than another, or alone is in order."""
    is_sorted, are_others = (sorted(days) in (days, days[::-1]) for days in (dates, others))
    if 2 * (max(dates) - min(dates)) < max(others) - min(others):
        return is_sorted or not are_others
    return is_sorted and not are_others and len(dates) >= _TELLING_DATES


def _depends_on_order(text: str) -> bool:
    return re.fullmatch(r"\d\d?\W+\d\d?\W+\d+\.?", text) is not None


def _match(cell: str) -> re.Match[str] | None:
    text = " ".join((cell if cell.isascii() else cell.translate(_EAST_ASIAN)).split())
    if (interval := _INTERVAL.fullmatch(text)) and (start := _match(interval[1])):
        end = _MOMENT.fullmatch(interval[2]) or _CLOCK_ALONE.fullmatch(interval[2])
        # In "9:00 to 10:00 PM" the start alone would be misread, and "13/03/24 - 09:00" is no interval.
        if end and all(bool(start[part]) == bool(end[part]) for part in ("hour", "half", "zone")):
            return start
    if compact := _COMPACT.fullmatch(text):
        text = "{} {}:{}:{}{}".format(*compact.groups("00"))
    return _MOMENT.fullmatch(text)


@lru_cache(maxsize=4096)
def _date(text: str, order: str | None) -> date | None:
    if not _depends_on_order(text):
        layouts = ["%Y %m %d", "%Y %m", "%m %Y", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %Y"]
        if text.isdecimal():
            layouts = ["%Y%m%d"]
        elif re.fullmatch(r"\d+[.,]\d+", text):
            return None  # 1958.2 is a number
    elif order is None:
        readings = {_date(text, order) for order in ("dmy", "mdy")} - {None}
        return readings.pop() if len(readings) == 1 else None
    else:
        layouts = [" ".join(f"%{part}" for part in order.replace("y", year)) for year in "Yy"]
    words = " ".join(part if part.isdecimal() else part[:3] for part in re.findall(r"\d+|[^\W\d]+", text))
    for layout in layouts:
        with suppress(ValueError):
            return datetime.strptime(words, layout).date()
    return None


def _moment(cell: str, order: str | None) -> tuple[datetime, str]:
    """The moment, and its ISO 8601 text. Raises ValueError if there is none."""
    if _ISO.fullmatch(cell):
        with suppress(ValueError):  # 24:00 is read below
            return datetime.fromisoformat(cell), cell.replace(" ", "T")
    match = _match(cell)
    day = match and _date(match["date"], order)
    if not match or not day:
        raise ValueError
    if not match["clock"]:
        return datetime(day.year, day.month, day.day), day.isoformat()
    hour, minute, second = int(match["hour"]), int(match["minute"] or 0), int(match["second"] or 0)
    if match["half"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + 12 * (match["half"][0] in "pP")
    if (hour, minute, second) == (24, 0, 0):
        day, hour = day + timedelta(days=1), 0
    fraction = f".{match['fraction']}" if match["fraction"] else ""
    if match["ticks"]:
        digits = SUBSECOND_DIGITS[match["unit"].lower()]
        if fraction.strip(".0") or int(match["ticks"]) >= 10**digits:
            raise ValueError
        fraction = f".{int(match['ticks']):0{digits}}"
    zone = (match["zone"].upper().lstrip("UTCGM") or "Z") if match["zone"] else ""
    stamp = f"{day.isoformat()}T{hour:02}:{minute:02}:{second:02}{fraction}{zone}"
    return datetime.fromisoformat(stamp), stamp


@lru_cache(maxsize=86_400)
def _iso_clock(clock: str) -> str:
    """What follows the date in ISO 8601. Raises ValueError for 24:00, which changes the date."""
    stamp = _moment(f"2000/01/01 {clock}", None)[1]
    if not stamp.startswith("2000-01-01"):
        raise ValueError
    return stamp[10:]


class MomentReader:
    """Reads one column of dates and times. Those with a zone become UTC; those without stay as written."""

    def __init__(self, order: str | None) -> None:
        self._order = order
        self._zoned: bool | None = None

    def read(self, cells: Sequence[str]) -> tuple[np.ndarray, Sequence[str], Problems]:
        """The moments as ``datetime64[us]``, their ISO 8601 texts, and why the unreadable cells are so."""
        if self._zoned is None and (first := list(islice(filter(None, map(_match, cells)), _TELLING_CELLS))):
            self._zoned = 2 * sum(bool(match["zone"]) for match in first) > len(first)
        with suppress(ValueError):
            return *self._read_iso(cells), {}
        with suppress(ValueError):
            return *self._read_iso(self._as_iso(cells)), {}
        epoch = _EPOCH.replace(tzinfo=UTC) if self._zoned else _EPOCH
        ticks, stamps, problems = [], [], {}
        for position, cell in enumerate(cells):
            tick, stamp = _NO_TIME, ""
            try:
                moment, stamp = _moment(cell, self._order)
                tick = (moment - epoch) // _MICROSECOND
            except (ValueError, OverflowError):
                hint = "" if self._order or not is_moment(cell) else " without --date-order"
                problems[position] = f"{quoted(cell)} cannot be read as a date{hint}"
            except TypeError:
                problems[position] = f"{quoted(cell)} {'lacks' if self._zoned else 'has'} a time zone, unlike the rest"
            ticks.append(tick)
            stamps.append(stamp)
        return np.array(ticks, np.int64).view("datetime64[us]"), stamps, problems

    def _as_iso(self, cells: Sequence[str]) -> list[str]:
        """Rewrite cells of a date, a space and a time. Rows share few distinct ones, and each is read once."""
        days, _, clocks = zip(*(cell.partition(" ") for cell in cells), strict=True)
        texts = {}
        for day in set(days):
            if not _THREE_NUMBERS.fullmatch(day) or _ISO.fullmatch(day):
                raise ValueError
            texts[day] = _moment(day, self._order)[1]
        return [texts[day] + clock for day, clock in zip(days, map(_iso_clock, clocks), strict=True)]

    def _read_iso(self, cells: Sequence[str]) -> tuple[np.ndarray, Sequence[str]]:
        """The quick way, which raises ValueError unless all cells are ISO 8601 of one shape and zone."""
        first = _ISO.fullmatch(cells[0]) if cells else None
        if not first or bool(first["zone"]) != self._zoned:
            raise ValueError
        text, zone = "\n".join(cells) + "\n", first["zone"] or ""
        if text.encode().translate(_SHAPE) != f"{cells[0]}\n".encode().translate(_SHAPE) * len(cells):
            raise ValueError
        if "0000-" in text or (zone and text.count(f"{zone}\n") != len(cells)):
            raise ValueError
        moments = np.array([cell[: -len(zone)] for cell in cells] if zone else cells, "datetime64[us]")
        if zone:
            moments -= np.timedelta64(datetime.fromisoformat(cells[0]).utcoffset())
        return moments, text[:-1].replace(" ", "T").split("\n") if " " in cells[0] else cells
