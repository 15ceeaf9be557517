"""Which columns a run uses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from livegp.core.arrays import Array
from livegp.core.spelling import fold
from livegp.runtime.batch import Batch
from livegp.runtime.texts import MOST_CODES, text_columns
from livegp.tables import Table, TableError
from livegp.tables.names import clean, listing, split_list
from livegp.tables.options import quoted

ANY_NUMBER = "<number>"  # the field that a watch awaits
_LONG_OPTIONS = ("tag", "value", "quality")
_FEW_ROWS = 20  # a feed that has shown fewer may not have sent each of its fields yet


@dataclass(frozen=True)
class Request:
    """The columns as the user typed them. `time` and `inputs` may be several names with commas between."""

    target: str | None = None
    time: str | None = None
    inputs: str | None = None
    no_inputs: bool = False
    key: str | None = None
    time_zone: str | None = None
    is_machine: bool = False  # there is no target, and the inputs are the sensors
    tag: str | None = None  # with this, the target and the inputs are tags
    value: str | None = None
    quality: str | None = None
    good: str | None = None
    every: str | None = None
    stale: str | None = None
    has_lab: bool = False
    lab_delay: str | None = None
    is_brief: bool = False  # a machine's results leave out each sensor's own columns
    texts: Collection[str] | None = None  # the only inputs that the models can take as text; None for any

    def names(self) -> list[str]:
        """Every column typed."""
        numeric = (
            (self.tag, self.value, self.quality) if self.tag else (None if self.has_lab else self.target, self.inputs)
        )
        return [text for text in (*numeric, self.time, self.key) if text]

    def awaited(self, table: Table) -> str | None:
        """A field that a JSON feed has yet to show, if its sample holds only messages such as a status."""
        if not (table.is_live and table.is_self_describing and (self.target or self.is_machine)):
            return None
        labels: list[int] = []
        for name in split_list(self.time or "", table.names) + ([self.key] if self.key else []):
            if not (found := table.matches(name)):
                return name
            labels += found
        if self.tag:
            return next((name for name in (self.tag, self.value) if name and not table.matches(name)), None)
        has_number = any(table.kind(column) == "number" for column in range(len(table.names)) if column not in labels)
        return None if has_number or (self.target and table.matches(self.target)) else self.target or ANY_NUMBER


@dataclass
class Tags:
    """The columns of a long table, and how its values become steps. Lengths are in the units of `Batch.float_times`.

    Attributes
    ----------
    good, good_code
        The qualities that the user has called good, or else the commonest one.
    are_named
        Whether the user named the inputs.
    is_settled
        Whether the inputs, the `step` and the good quality are known.
    texts
        As in `Request`, folded.
    """

    tag: str
    value: str
    quality: str | None
    good: str | None
    are_named: bool
    step: float = 0.0
    stale_after: float = 0.0
    good_code: float | None = None
    is_settled: bool = False
    texts: list[str] | None = None

    @property
    def is_given(self) -> bool:
        """Whether the options leave nothing open but which inputs are text."""
        return bool(self.step and self.are_named and (self.good or not self.quality))


@dataclass
class Columns:
    """The columns of a run, by name, and what it has settled about its times.

    With `is_per_key`, each key's first row shows which of the `inputs` it has, and a new key may bring further ones.
    A watch over machines has no `target`. With `tags`, the target and the inputs are tags of a long table. A run that
    `has_lab` results from a second source needs no target in its first. Rows that are `is_stamped` bring no time, and
    get that of their arrival. `texts` has the labels so far of each input that is text, and a `Batch` their positions.
    """

    target: str | None
    inputs: list[str]
    time: list[str]
    key: str | None
    is_dated: bool | None = None
    date_order: str | None = None
    time_zone: str | None = None
    is_zoned: bool = False
    is_per_key: bool = False
    tags: Tags | None = None
    has_lab: bool = False
    lab_delay: float = 0.0
    is_stamped: bool = False
    is_brief: bool = False
    texts: dict[str, tuple[str, ...]] = field(
        default_factory=dict
    )  # replaced and never changed, so copies may share it

    @classmethod
    def choose(cls, table: Table, request: Request) -> "Columns":
        """Resolve `request`. The inputs default to all other columns of numbers or of labels."""

        def spelling(name: str, may_come: bool = False) -> str:
            found = table.names[table.locate(name, may_come)]
            is_unique = table.names.count(found) == 1
            return found if is_unique and fold(found) != fold(name) else clean(name)

        if request.target is None and not request.is_machine:
            raise TableError(f"Name the column to predict with --target. {table.source} has {listing(table.names)}.")
        if request.no_inputs and request.inputs:
            raise TableError("--inputs and --no-inputs contradict each other. Give one.")
        may_come = table.is_live and len(table.sample) < _FEW_ROWS
        target, inputs = request.target, split_list(request.inputs or "", table.names)
        is_column = not request.tag and bool(target) and not (request.has_lab and not table.matches(str(target)))
        columns = cls(
            target and (spelling(target, may_come) if is_column else clean(target)),
            [clean(name) if request.tag else spelling(name, may_come) for name in inputs],
            [spelling(name) for name in split_list(request.time or "", table.names)],
            request.key and spelling(request.key),
            time_zone=request.time_zone,
            has_lab=request.has_lab,
            is_brief=request.is_brief,
        )
        if request.tag or request.value or request.quality or request.every or request.stale:
            if not (request.tag and request.value):
                raise TableError("A long table needs both --tag and --value: the columns of names and of readings.")
            if not columns.time and (table.reopen or not table.is_live):
                raise TableError(f"--tag needs --time, to put the values of {table.source} into steps.")
            if request.is_machine and not inputs and (table.is_live or table.is_midstream):
                raise TableError("The results have columns for each sensor, so name a feed's tags with --sensors.")
            if len(set(map(fold, columns.numeric()))) < len(columns.numeric()):
                raise TableError("A tag is named twice among the target and the inputs.")
            names = (
                spelling(request.tag),
                spelling(request.value),
                request.quality and spelling(request.quality, may_come),
            )
            columns.tags = Tags(*names, request.good, are_named=bool(inputs) or request.no_inputs)
            if not columns.time:
                columns.is_stamped = columns.is_dated = columns.is_zoned = True
        used = [table.locate(name) for name in columns.names(table)]
        if twice := [table.names[column] for column in used if used.count(column) > 1]:
            raise TableError(f"Column {quoted(twice[0])} is named twice among target, time, inputs and key.")
        if columns.tags:
            columns.tags.texts = None if request.texts is None else list(map(fold, request.texts))
            return columns
        named = dict(zip(used[is_column:], columns.inputs, strict=False))
        texts = _texts(table, {column: table.kind(column) for column in named}, request, is_named=True)
        for column in used[: is_column + len(inputs)]:
            if column not in texts:
                _require_numbers(table, column)
        if not request.inputs and not request.no_inputs:
            table.find_all_names()
            columns.is_per_key = bool(columns.key) and table.is_live and table.is_self_describing
            others = [column for column in range(len(table.names)) if column not in used and table.is_named(column)]
            texts = _texts(table, kinds := table.kinds(others), request, is_named=False)
            named = {
                column: table.names[column] if len(table.matches(table.names[column])) == 1 else str(column + 1)
                for column, kind in kinds.items()
                if kind == "number" or column in texts
            }
            columns.inputs = list(named.values())
        columns.texts = {named[column]: () for column in texts}
        if not columns.numeric():
            raise TableError(f"{table.source} has no column of numbers to watch, only {listing(table.names)}.")
        return columns

    def numeric(self) -> list[str]:
        """The target, if there is one, and the inputs."""
        return [*([] if self.target is None else [self.target]), *self.inputs]

    def coded(self, name: str, labels: Sequence[str]) -> Array:
        """The positions of these `labels` of a text input, which takes up those that are new. Empty is NaN."""
        known, codes = list(self.texts[name]), {"": np.nan}
        places = {fold(label): place for place, label in enumerate(known)}
        for label in filter(None, dict.fromkeys(labels)):
            if fold(label) not in places and len(known) < MOST_CODES:
                places[fold(label)] = len(known)
                known.append(label)
            codes[label] = places.get(fold(label), np.nan)
        self.texts = self.texts | {name: tuple(known)}
        return np.fromiter(map(codes.__getitem__, labels), float, len(labels))

    def named(self, names: Sequence[str], X: Array) -> dict[str, np.ndarray]:
        """Inputs as a model takes them: by name, and with labels for their positions."""
        found = dict(zip(names, X.T, strict=True))
        for name in self.texts.keys() & found.keys():
            found[name] = np.array([*self.texts[name], ""], object)[np.nan_to_num(found[name], nan=-1).astype(int)]
        return found

    def names(self, table: Table | None = None) -> list[str]:
        """Every column used. A target that has a source of its own counts only if `table` has it too."""
        lacks_target = self.has_lab and not (table and table.matches(str(self.target)))
        own = [self.tags.tag, self.tags.value, self.tags.quality] if self.tags else self.numeric()[lacks_target:]
        return list(filter(None, [*own, *self.time, self.key]))

    @property
    def has_time(self) -> bool:
        """Whether rows have times, and are not merely counted."""
        return bool(self.time) or self.is_stamped

    def is_lab_file(self, table: Table) -> bool:
        """Whether `table` has the target, and neither an input nor another column of numbers that may be one."""
        inputs = [self.tags.tag] if self.tags else self.inputs
        if not (self.target and inputs and self.time) or (table.is_live and table.is_self_describing):
            return False
        if not any(map(table.matches, inputs)):
            table.find_all_names()
        if any(map(table.matches, inputs)) or not table.matches(self.target):
            return False
        known = {column for name in (self.target, *self.time, self.key or "") for column in table.matches(name)}
        others = [column for column in range(len(table.names)) if column not in known and table.is_named(column)]
        return bool(self.tags) or "number" not in map(table.kind, others)

    def length(self, option: str, text: str | None) -> float:
        """A span of time as the user typed it, in the units of `Batch.float_times`; 0 if there is none."""
        if text is None or (option == "--lab-delay" and not text.rstrip("dhmins").strip("0. ")):
            return 0.0
        from livegp.online.kalman.options import read_period

        form = "a duration such as 30s, 1min or 4h" if self.is_dated else "a number, as the times are plain numbers"
        try:
            length, is_duration = read_period(text)
        except ValueError:
            is_duration = None
        if is_duration != bool(self.is_dated):
            raise TableError(f"{option} needs {form}, and not {quoted(text)}.")
        return float(max(1, round(length * 1e6))) if is_duration else length

    def take_lengths(self, request: Request) -> None:
        """Read the request's spans of time, once the kind of the times is known."""
        self.lab_delay, tags = self.length("--lab-delay", request.lab_delay), self.tags
        if self.lab_delay and not (tags or request.has_lab):
            raise TableError("--lab-delay holds back the results of --lab, or of a target that is a --tag.")
        if tags:
            step = self.length("--every", request.every)
            if step and tags.step not in (0, step):
                raise TableError(f"The state has a row {self.pace()}. Leave --every out, or start a new state file.")
            tags.step, tags.stale_after = step or tags.step, self.length("--stale", request.stale) or tags.stale_after
            is_plain = not self.inputs or tags.texts == []  # or only their values show which inputs are text
            tags.is_settled |= tags.is_given and is_plain

    def pace(self) -> str:
        """The step, in words."""
        assert self.tags
        units = {"d": 86_400e6, "h": 3600e6, "min": 60e6, "s": 1e6} if self.is_dated else {"": 1.0}
        unit = next((unit for unit, size in units.items() if self.tags.step % size == 0), list(units)[-1])
        return f"every {self.tags.step / units[unit]:g}{unit}"

    def stamps(self, times: Array) -> list[str]:
        """Times that no source has spelled, as they are written to the results."""
        if not self.is_dated:
            return [repr(time).removesuffix(".0") for time in times.tolist()]
        moments, has_fraction = times.astype(np.int64).astype("datetime64[us]"), (times % 1e6).any()
        texts = np.datetime_as_string(moments, "us" if has_fraction else "s", "UTC" if self.is_zoned else "naive")
        return (np.char.replace(texts, ".000000", "") if has_fraction else texts).tolist()

    def rows(self, X: Array, y: Array, times: Array, key: str | None) -> Batch:
        """Rows of one key that a stage has made."""
        t = times.astype(np.int64).astype("datetime64[us]") if self.is_dated else times
        return Batch(X, y, t, self.stamps(times), [str(key)] * len(y) if self.key else None)

    def no_rows(self) -> Batch:
        """An empty batch."""
        return self.rows(np.empty((0, len(self.inputs))), np.empty(0), np.empty(0), None)

    def confirm(self, table: Table, request: Request, former_names: Sequence[str], state: str) -> None:
        """Raise unless `table` has these columns, which were saved in `state`, and `request` asks for no others.

        JSON may leave fields out, except in a file where a field that is not among `former_names` suggests a new name.
        """
        remedy = "Use the same columns, or start a new state file."
        self.has_lab |= request.has_lab
        self.is_brief |= request.is_brief
        for name in self.names(table):
            if not table.matches(name):
                table.find_all_names()
            try:
                table.locate(name, may_come=table.is_live or set(table.names) <= {*former_names, *table.awaited})
            except TableError as error:
                hint = " Lab results alone go in with --lab." * (name in self.inputs and bool(self.time))
                raise TableError(
                    f"The columns have changed: {state} needs {quoted(name)}. {remedy}{hint} {error}"
                ) from None
        if request.time_zone not in (None, self.time_zone):
            before = f"with --time-zone {self.time_zone}" if self.time_zone else "without --time-zone"
            raise TableError(f"{state} was made {before}. Leave the option out, or start a new state file.")
        roles: tuple[tuple[str, Sequence[str | None], str | None], ...] = (
            ("--target", self.numeric()[:1], request.target),
            ("--time", self.time, request.time),
            ("--inputs", self.inputs, "" if request.no_inputs else request.inputs),
            ("--key", [self.key], request.key),
            *((f"--{name}", [getattr(self.tags, name, None)], getattr(request, name)) for name in _LONG_OPTIONS),
        )

        def meanings(names: Sequence[str]) -> list[str]:
            return sorted(str(table.matches(name) or fold(name)) for name in names)

        for option, names, typed in roles:
            saved = list(filter(None, names))
            if typed is not None and meanings(split_list(typed, [*table.names, *saved])) != meanings(saved):
                before = f"with {option} {','.join(saved)}" if saved else f"without {option}"
                raise TableError(f"The columns have changed: {state} was made {before}. {remedy}")

    def labels(self) -> list[str]:
        """The names of the time and key columns in results."""
        names = [self.time[0] if len(self.time) == 1 else "time"] if self.has_time else []
        return [*names, *filter(None, [self.key])]


def _texts(table: Table, kinds: Mapping[int, str], request: Request, is_named: bool) -> list[int]:
    """Which of these columns are inputs of text."""
    if request.texts is not None:
        return [column for column in kinds if fold(table.names[column]) in map(fold, request.texts)]
    return text_columns(table, [column for column, kind in kinds.items() if kind == "text"], is_named)


def _require_numbers(table: Table, column: int) -> None:
    """Refuse a column that is all text. One bad reading at the start of a feed is no proof of that."""
    if table.kind(column) in ("text", "time") and (len(table.sample) > 2 or not table.is_live):
        values, problems = table.read_numbers(table.sample, column)
        if problems and np.isnan(values).all():
            cell = table.sample.cells(column)[min(problems)]
            raise TableError(
                f"Column {quoted(table.names[column])} of {table.source} holds text such as {quoted(cell)}, "
                "where numbers are needed. If that means no reading, name it with --missing."
            )
