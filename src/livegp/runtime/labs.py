"""The stage that holds lab results until they are due, and then puts them among the rows of inputs."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from livegp.connectors.protocols import Fields
from livegp.core.arrays import Array
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns
from livegp.tables import TableError

_RESULT = np.dtype([("time", "<f8"), ("value", "<f8"), ("due", "<f8"), ("is_late", "?"), ("is_shown", "?")])
_MOST_WAITING = 5_000_000  # of one key: ten years by the minute


class Merged(NamedTuple):
    """Rows of inputs with lab results between them, and how their answers become results.

    Attributes
    ----------
    hosts
        For each row, the one that reports on it: itself, or for a lab result the row at which it was learned.
    shown
        The lab result that was sampled at each row, if it was at hand by then.
    """

    batch: Batch
    hosts: np.ndarray
    shown: Array

    def folded(self, fields: Fields) -> tuple[Batch, Fields]:
        """The rows that are written, with each lab result beside the estimate that was published for it."""
        guests = np.flatnonzero(self.hosts != np.arange(len(self.hosts)))
        fields, is_shown = {name: np.array(column) for name, column in fields.items()}, ~np.isnan(self.shown)
        for column in fields.values():
            if column.dtype == bool:
                np.logical_or.at(column, self.hosts[guests], column[guests])
        fields["y"][is_shown] = self.shown[is_shown]
        fields["z"][is_shown] = ((self.shown - fields["mean"]) / fields["std"])[is_shown]
        rows = np.delete(np.arange(len(self.hosts)), guests)
        batch = self.batch.taken(rows)
        batch.y = fields["y"][rows]
        return batch, {name: column[rows] for name, column in fields.items()}


@dataclass
class Labs:
    """By key, the results that are `waiting`, in order of arrival. A late one is due after its own row was written."""

    waiting: dict[str | None, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(map(len, self.waiting.values()))

    def add(self, key: str | None, times: Array, values: Array, due: Array, is_late: np.ndarray) -> None:
        """Hold results until the first row at or after `due`."""
        if len(times):
            new = np.rec.fromarrays([times, values, due, is_late, is_late], dtype=_RESULT)
            self.waiting[key] = np.concatenate([self.waiting.get(key, new[:0]), new]).view(_RESULT, np.ndarray)
            if len(self.waiting[key]) > _MOST_WAITING:
                raise TableError(f"More than {_MOST_WAITING:,} lab results await their inputs. Split the lab file.")

    def take(self, results: Batch, columns: Columns, latest: dict[str | None, float]) -> Batch:
        """Return the `results` that are due by the `latest` time of their keys' rows, and hold the others."""
        results = results.where(~np.isnan(results.y))
        times, parts = results.float_times(), [columns.no_rows()]
        for key, rows in results.groups().items():
            rows = rows[times[rows].argsort(kind="stable")]
            is_due = times[rows] + columns.lab_delay <= latest[key]
            now, later = rows[is_due], rows[~is_due]
            self.add(key, times[later], results.y[later], times[later] + columns.lab_delay, times[later] <= latest[key])
            parts.append(_labels(times[now], results.y[now], key, columns))
        return Batch.joined(parts)

    def merge(self, batch: Batch, columns: Columns, latest: dict[str | None, float]) -> Merged:
        """Put each result that falls due after its row. One that is sampled and due at a row's very time joins it."""
        batch = replace(batch, y=batch.y.copy())  # the ledger and the journal keep the rows as they were read
        times, shown, parts, hosts, own = batch.float_times(), np.full(len(batch), np.nan), [batch], [], []
        for key, rows in batch.groups().items():
            if (results := self.waiting.pop(key, None)) is None:
                continue
            reached = np.maximum.accumulate(times[rows])
            sampled, due = reached.searchsorted(results["time"]), reached.searchsorted(results["due"])
            new = np.flatnonzero((sampled < len(rows)) & ~results["is_shown"])
            results["is_shown"][new] = True
            if latest[key] == -np.inf:  # before the first row there is no estimate to stand beside
                new = new[results["time"][new] >= reached[0]]
            new = new[np.isnan(batch.y[rows[sampled[new]]])]
            new = new[np.unique(sampled[new], return_index=True)[1]]
            joins = new[(results["due"][new] == results["time"][new]) & (results["time"][new] == reached[sampled[new]])]
            shown[rows[sampled[new]]] = results["value"][new]
            shown[rows[sampled[joins]]], batch.y[rows[sampled[joins]]] = np.nan, results["value"][joins]
            ready = np.setdiff1d(np.flatnonzero(due < len(rows)), joins)
            ready = ready[results["time"][ready].argsort(kind="stable")]
            parts.append(_labels(results["time"][ready], results["value"][ready], key, columns))
            hosts.append(rows[due[ready]])
            own.append(results["is_late"][ready])
            if (due == len(rows)).any():
                self.waiting[key] = results[due == len(rows)]
        after = np.concatenate([np.arange(len(batch)), *hosts])
        order = after.argsort(kind="stable")
        place, is_own = order.argsort(), np.concatenate([np.ones(len(batch), bool), *own])
        shown = np.append(shown, np.full(len(after) - len(batch), np.nan))
        return Merged(Batch.joined(parts).taken(order), np.where(is_own, place, place[after])[order], shown[order])


def _labels(times: Array, values: Array, key: str | None, columns: Columns) -> Batch:
    return columns.rows(np.full((len(times), len(columns.inputs)), np.nan), values, times, key)
