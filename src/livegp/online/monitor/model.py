"""`Monitor`: the public face of the many-sensor model."""

from datetime import date, datetime
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.checks import is_number, whole
from livegp.core.dates import one_in_seconds
from livegp.core.health import Health
from livegp.core.prediction import Prediction
from livegp.online.clock import Clock
from livegp.online.events.record import RECENT_EVENTS, Event
from livegp.online.locking import Locked
from livegp.online.monitor.diagnosis import SensorSummary, signs, summaries
from livegp.online.monitor.episodes import KINDS
from livegp.online.monitor.loop import ROW
from livegp.online.monitor.reference import Reference
from livegp.online.monitor.state import Sensors, State, blank_results
from livegp.online.monitor.verdict import Verdict

FEWEST_ROWS, MOST_ROWS = 50, 10**12
_KINDS = np.array(KINDS)


class ShortReferenceError(ValueError):
    """Too few rows came before the reference date."""


class Monitor(Locked):
    """Watch a machine's sensors: learn from healthy rows how they move together, then judge every later row.

    What is normal stays fixed after the reference, unless `accept` is called. A call that raises changes nothing.

    Parameters
    ----------
    reference
        How many of the first rows are healthy; or a date, or its ISO text, before which all rows are.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> load = rng.normal(size=600)
    >>> X = np.c_[load, 2 * load, -load, 3 * load] + 0.05 * rng.normal(size=(600, 4))
    >>> X[550:, 2] += 1
    >>> verdict = Monitor(reference=500).learn_many(dict(zip("abcd", X.T)))
    >>> int(verdict.alarm.argmax()), verdict.top[-1]
    (550, 'c')
    """

    def __init__(self, reference: Any = 1000) -> None:
        self.reference = read_reference(reference)
        self._state: State | None = None

    def __repr__(self) -> str:
        return f"Monitor(reference={self.reference!r})"

    @property
    def names(self) -> tuple[Any, ...]:
        """The sensors' names, or else their positions. Empty before the first row."""
        return self._state.names if self._state else ()

    @property
    def ready(self) -> bool:
        """Whether the reference is complete, so that rows are judged."""
        return bool(self._state and self._state.normal)

    def counts(self) -> dict[str, int]:
        """Return how many rows were taken as ``reference``, were ``judged`` and had ``alarms``, and the ``events``."""
        state = self._state
        numbers = (state.reference.rows, state.judged, state.alarms, state.episodes) if state else (0, 0, 0, 0)
        return dict(zip(("reference", "judged", "alarms", "events"), numbers, strict=True))

    def learn_one(self, x: Any, t: Any = None) -> Verdict:
        """Judge one row, or add it to the reference.

        Parameters
        ----------
        x
            A dict, list, array or one-row frame of readings. NaN or None is a missing one.
        t
            A number or datetime. None is one usual interval after the latest row.
        """
        with self._lock:
            state = self._state.draft() if self._state else _first_state(Sensors.of_row(x))
            X = state.sensors.row(x)[None]
            time, dated = state.clock.read_one(t)
            cells, rows = self._take(state, X, np.array([time]), dated, t is not None)
            verdict = _verdict(state.names, X[0], cells[0], rows[0])
            self._state = state
        return verdict

    def learn_many(self, X: Any, t: Any = None) -> Verdict:
        """Take rows in order, with exactly the results of a loop of `learn_one`, as arrays."""
        state = self._state.draft() if self._state else _first_state(Sensors.of_table(X))
        table = np.ascontiguousarray(state.sensors.table(X, None))
        times, dated = state.clock.read(t, len(table))
        if not len(table):
            return _verdict(state.names, table, *blank_results(*table.shape))
        verdict = _verdict(
            state.names, table, *self._take(state, table, np.ascontiguousarray(times), dated, t is not None)
        )
        self._state = state
        return verdict

    def _take(self, state: State, X: Array, times: Array, dated: bool, given: bool) -> tuple[Array, Array]:
        """Move a draft of the state over checked rows."""
        state.clock.dated, healthy = dated, 0
        cells, rows = blank_results(*X.shape)
        if state.normal is None:
            healthy, complete = self._healthy(state, times)
            cells[:healthy] = np.nan, np.nan, np.nan, np.nan, 0.0, False
            if healthy:
                state.reference = state.reference.extended(X[:healthy])
                state.clock.advance(times[:healthy], given)
            if complete:
                state.reference, state.interval = state.reference.cleaned(), state.clock.step()
                state.learn()
        if healthy < len(X):
            if len(X) == 1:
                state.clock.advance_one(float(times[0]), given)
            else:
                state.clock.advance(times[healthy:], given)
            state.judge(X[healthy:], times[healthy:], cells[healthy:], rows[healthy:])
        return cells, rows

    def _healthy(self, state: State, times: Array) -> tuple[int, bool]:
        """Return how many of the next rows belong to the reference, and whether that completes it."""
        if isinstance(self.reference, int):
            wanted = self.reference - state.reference.rows
            return min(wanted, len(times)), wanted <= len(times)
        if not state.clock.dated:
            raise ValueError(f"reference is the date {self.reference}, so each row needs a date. Pass them as t.")
        later = times >= one_in_seconds(self.reference)
        healthy = int(later.argmax()) if later.any() else len(times)
        if later.any() and state.reference.rows + healthy < FEWEST_ROWS:
            raise ShortReferenceError(
                f"Only {state.reference.rows + healthy} rows come before the reference date {self.reference}, and a "
                f"monitor needs {FEWEST_ROWS} healthy ones. Choose a later date, or start with earlier rows."
            )
        return healthy, bool(later.any())

    def accept(self) -> Event | None:
        """Take the present state as healthy: end the episode, add its latest rows to the reference, and learn again.

        A sensor that disagrees with the others is taken to have been recalibrated. Returns the event that this ends.
        If no alarm stands, it returns None and changes nothing.
        """
        state = self._state and self._state.draft()
        if not (state and state.episode and state.episode.stands()):
            return None
        state.accept(state.episode)
        self._state = state
        return state.events[-1]

    def events(self) -> list[Event]:
        """Return the latest 100 episodes, oldest first. Their `size` is the highest score."""
        if not (state := self._state):
            return []
        present = [state.episode.event(state.names, state.clock, ended=False)] if state.episode else []
        return [*state.events, *present][-RECENT_EVENTS:]

    def sensors(self) -> dict[Any, SensorSummary]:
        """Return what was learned of each sensor, by name. It is empty until the monitor is `ready`."""
        return summaries(self._state) if self._state else {}

    def health(self) -> Health:
        """Return the signs of the monitor's health, each with a verdict and advice."""
        return Health(signs(self._state))


def read_reference(reference: Any) -> Any:
    """Return a count of rows as an int, or a time as a datetime."""
    if is_number(reference):
        return whole("reference", reference, FEWEST_ROWS, MOST_ROWS)
    try:
        if isinstance(reference, date | np.datetime64 | str) and not str(reference).isdigit():
            return datetime.fromisoformat(str(reference))
    except ValueError:
        pass
    raise ValueError(f"reference must be a number of rows, or a date such as '2026-03-01 06:00', got {reference!r}.")


def _first_state(sensors: Any) -> State:
    return State(sensors, Clock(), Reference(0, (), np.empty((0, sensors.count))))


def _verdict(names: tuple[Any, ...], X: Array, cells: Array, rows: Any) -> Verdict:
    """Return the results of many rows, or of one."""
    mean, std, latent_std, z, contribution, suspect = (cells[name].copy() for name in cells.dtype.names or ())
    flat = rows.item() if X.ndim == 1 else (rows[name].copy() for name in ROW.names or ())
    score, novelty, *_, judged, _, event, code = flat
    alarm, kind = code > 0, KINDS[code] if X.ndim == 1 else _KINDS[code]
    expected, validated = Prediction(mean, std, latent_std, z=z), np.where(suspect | np.isnan(X), mean, X)
    return Verdict(names, judged, score, alarm, event, kind, novelty, expected, contribution, suspect, validated)
