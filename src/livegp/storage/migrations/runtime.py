"""Steps for the state of a run."""

from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.runtime.batch import MAIN
from livegp.runtime.labs import Labs
from livegp.runtime.ledger import Bookmark
from livegp.runtime.models import ModelStore
from livegp.runtime.seen import RECORD, Seen, key_code, united
from livegp.runtime.tags import Pivot

_RECENT_ROWS = 32_768  # that 0.1.0 kept


def batch(state: dict[str, Any]) -> dict[str, Any]:
    """A journal's rows came from the only source."""
    return state | {"role": MAIN, "cursor": None, "tags": None, "names": {}}


def columns(state: dict[str, Any]) -> dict[str, Any]:
    """All keys had the same inputs, which were columns of the only source."""
    flags = dict.fromkeys(("is_per_key", "has_lab", "is_stamped", "is_brief"), False)
    return state | flags | {"tags": None, "lab_delay": 0.0, "texts": {}}


def sensor(state: dict[str, Any]) -> dict[str, Any]:
    """All keys had the same inputs."""
    return state | {"inputs": None, "latest": np.inf}


def run_state(state: dict[str, Any]) -> dict[str, Any]:
    """The models, and the cursors of one source and two sinks, stood side by side."""
    return {name: state[name] for name in ("columns", "missing", "ledger", "generation")} | {
        "models": ModelStore(state["engine"], state["settings"], state["sensors"]),
        "sources": {MAIN: {"header": state["header"], "inode": state["inode"]}},
        "sinks": {
            MAIN: {"mark": state["results"], "is_closed": state.get("is_closed", False)},
            "report": {"mark": state["history"]},
        },
        "results": sum(sensor.rows for sensor in state["sensors"].values()),
        "open_line": state.get("open_line"),
        "pivot": Pivot(),
        "labs": Labs(),
        "feeds": {},
        "accepted": [],
    }


def ledger(state: dict[str, Any]) -> dict[str, Any]:
    """Recent rows were known by their digests alone, and older ones by spans for each key."""
    state = state | _from_periods(**state) if "periods" in state else state
    marks = [Bookmark(MAIN, "", None, s.repeats, s.rows, s.head, s.checksum) for s in state["sources"]]
    if marks:
        marks[-1].before = _seen(state["earlier"], state["covered"], state["earlier_forgotten"])
    return {"bookmarks": marks, "seen": _seen(state["recent"], state["covered"], state["forgotten"])}


def _seen(digests: np.ndarray, covered: dict[Any, Array], forgotten: dict[Any, Array]) -> Seen:
    rows = np.zeros(len(digests), RECORD)
    rows["digest"], rows["time"] = digests, np.nan
    last, older = _spans(covered), _spans(forgotten)
    latest = float(last["last"].max(initial=-np.inf))
    return Seen(last_round=rows, last_spans=last, older_spans=older, latest=latest)


def _spans(by_key: dict[Any, Array]) -> np.ndarray:
    """Rows with and without a target shared their key's spans."""
    parts = [(key_code(key) ^ is_labelled, own) for key, own in by_key.items() for is_labelled in (0, 1)]
    series = np.repeat(np.array([code for code, _ in parts], np.uint64), [len(own) for _, own in parts])
    return united(series, *np.concatenate([np.empty((0, 2)), *(own for _, own in parts)]).T)


def _united(*spans: Array) -> Array:
    """As `united`, for the (m, 2) arrays of one key."""
    ends = np.concatenate(spans)
    found = united(np.zeros(len(ends), np.uint64), *ends.T)
    return np.column_stack([found["first"], found["last"]])


def _from_periods(periods: Any, earlier_periods: Any, recent_times: Array, **kept: Any) -> dict[str, Any]:
    """Version 0.1.0 had one period for each key, and the times of its recent rows."""
    # A median, so that one wild timestamp cannot declare the future known.
    horizon = np.median(recent_times[:101]) if len(recent_times) == _RECENT_ROWS else -np.inf
    forgotten = {key: np.array([[a, min(b, horizon)]]) for key, (a, b) in periods.items() if a <= horizon}
    recent, none = recent_times[:, None].repeat(2, 1), np.empty((0, 2))
    recent = _united(recent)
    covered = {
        key: _united(forgotten.get(key, none), recent.clip(a, b), np.array([[a, a], [b, b]]))
        for key, (a, b) in periods.items()
    }
    earlier = {key: np.array([[a, b]]) for key, (a, b) in earlier_periods.items() if a <= b}
    return {"covered": covered, "forgotten": forgotten, "earlier_forgotten": earlier}
