"""Events: one for each episode that is new for a stream, of the right kind, and none for what it always does."""

import pickle
import re
from datetime import datetime

import numpy as np
import pytest

from livegp import EnKFGP, StreamGP, load
from livegp.online.events import log

ROWS = np.arange(3000)
AFTER = ROWS >= 2000
WAVE = 10 * np.sin(2 * np.pi * ROWS / 96)


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=len(ROWS))


def watched(y, t=None, X=None, new=StreamGP):
    """A model's events, and the rows that announced them."""
    model = new()
    rows = np.flatnonzero(model.learn_many(X, y, t).event)
    assert len(rows) == len(model.events())
    return model.events(), rows


# The readings, the most rows until the event, and its size.
FAULTS = {
    "spike": (noise() + 12 * (ROWS == 2000), 0, 12),
    "shift": (noise() - 8 * AFTER, 0, -8),
    "drift": (noise() + 0.01 * AFTER * (ROWS - 2000), 250, 9),
    "noisier": (noise() * (1 + 3 * AFTER), 20, 4),
    "quieter": (noise() * (1 - 0.85 * AFTER), 80, 0.2),
    "stuck": (np.where(AFTER & (ROWS < 2300), noise()[2000], noise()), 16, 299),
    "silent": (np.where(AFTER & (ROWS < 2300), np.nan, noise()), 10, 301),
}


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
@pytest.mark.parametrize("kind", FAULTS)
def test_each_fault_is_one_event_of_its_kind(kind, new):
    y, delay, size = FAULTS[kind]
    (event,), (row,) = watched(50 + y, new=new)
    assert event.kind == kind
    assert 2000 <= row <= 2000 + delay
    assert 1990 <= event.start <= row
    assert event.end is None if kind == "drift" else row <= event.end <= 2300
    assert event.size == pytest.approx(size, rel=0.35)


@pytest.mark.parametrize("kind", ["spike", "shift", "noisier", "stuck"])
def test_faults_show_within_a_season(kind):
    y = FAULTS[kind][0] + (WAVE if kind != "stuck" else np.where(AFTER & (ROWS < 2300), WAVE[2000], WAVE))
    events, rows = watched(y)
    assert [event.kind for event, row in zip(events, rows, strict=True) if row >= 600] == [kind]


@pytest.mark.parametrize(("new", "dated"), [(StreamGP, False), (StreamGP, True), (EnKFGP, True)])
def test_a_cycle_that_fails_to_come(new, dated):
    t = np.datetime64("2024-01-01") + ROWS * np.timedelta64(15, "m") if dated else None
    events, rows = watched(WAVE * (np.abs(ROWS - 2064) > 48) + noise(), t, new=new)
    assert [event.kind for event in events][-1:] == ["missed season"]
    assert 2016 < rows[-1] < 2080


ORDINARY = {
    "noise": noise(1),
    "season": WAVE + noise(1),
    "constant": np.full(len(ROWS), 3.0),
    "flicker": np.round(20.2 + 0.2 * noise(1)),
    "meter": np.cumsum(1 + 0.1 * noise(1)),
    "switching": ROWS // 40 % 2 * 50 + noise(1),
    "resting": ROWS // 60 % 2 * (50 + noise(1)),
    "bursts": noise(1) + 300 * (ROWS % 100 > 95),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_what_a_stream_always_does_is_no_event(kind):
    assert (watched(ORDINARY[kind])[1] < 1000).all()


@pytest.mark.parametrize("phase", [0, 0.125, 0.5, 0.625])
def test_a_first_day_is_no_drift(phase):
    t = np.datetime64("2024-01-01") + ROWS * np.timedelta64(1, "m")
    assert not watched(30 * np.sin(2 * np.pi * (ROWS / 1440 + phase)) + noise(1), t)[0]


def test_a_steady_stream_can_drift_on_its_first_day():
    t = np.datetime64("2024-01-01") + ROWS * np.timedelta64(1, "s")
    assert [event.kind for event in watched(FAULTS["drift"][0], t)[0]] == ["drift"]


@pytest.mark.parametrize("seed", range(1, 7))
def test_noise_that_stays_is_told_once(seed):
    assert [event.kind for event in watched(noise(seed) * (1 + 3 * (ROWS > 1000)))[0]] == ["noisier"]


def test_a_record_within_a_drift_is_no_spike():
    y = 0.02 * AFTER * (ROWS - 2000) + noise().clip(-2, 2) + 5 * (ROWS == 200)
    y[2800] = 0.02 * 800 + 4.5
    assert [event.kind for event in watched(y)[0] if event.start > 1000] == ["drift"]


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_a_machine_that_seldom_switches_is_followed_from_its_first_stop(new):
    y = (ROWS // 400 % 2 == 0) * (20 + 0.1 * noise())
    errors = y - new().learn_many(None, y).mean
    assert np.linalg.norm(errors[50:]) < 1.2 * np.linalg.norm(np.diff(y[49:]))


@pytest.mark.parametrize("gap", [30, 300])
def test_a_plug_that_reports_on_change_is_predicted_near_its_range(gap):
    y = np.r_[0.5, 0.6, 0.5, 0.4, 0.5, 0.6, 12, 16, 9, 15, 17, 20, 500, 2000, 1980]
    t = np.cumsum([300] * 6 + [5] * 7 + [1, gap])
    assert StreamGP().learn_many(None, y, t).mean.max() < 3300


def test_a_nightly_pause_becomes_usual_and_a_longer_one_is_still_told():
    events, rows = watched(noise(), ROWS + 500 * (ROWS // 300) + 5000 * (ROWS >= 2800))
    assert rows.tolist() == [300, 600, 2800]
    assert (events[-1].kind, events[-1].size) == ("silent", 5001)


@pytest.mark.parametrize("wild", [[1e9], [-999.0] * 100])
def test_wild_readings_deafen_nothing(wild):
    y = 20 + noise() + 10 * (ROWS == 1500) - 8 * AFTER
    y[1000 : 1000 + len(wild)] = wild
    assert watched(y)[1].tolist() == pytest.approx([1000, 1500, 2000], abs=3)


def test_a_drift_hides_no_spike():
    events, _ = watched(FAULTS["drift"][0] + 15 * (ROWS == 2800))
    assert [event.kind for event in events] == ["drift", "spike"]


@pytest.mark.parametrize("fault", [None, "shift", "drift"])
def test_with_inputs_only_what_they_leave_unexplained_counts(fault):
    x = 0.3 * noise(1) + np.clip((ROWS - 1000) / 300, 0, 3)
    y = 10 * x + noise() + AFTER * {None: 0, "shift": 8, "drift": 0.01 * (ROWS - 2000)}[fault]
    assert [event.kind for event in watched(y, X=x)[0]] == [fault] * bool(fault)


def test_late_rows_are_no_silence():
    t = ROWS.astype(float)
    t[1000:1005] -= 400
    assert not watched(noise(), t)[0]


def test_rows_one_by_one_and_through_a_file_give_the_same_events(tmp_path):
    y = WAVE * (ROWS < 1200) + noise() + 12 * (ROWS == 900)
    y[700:730] = np.nan
    whole, model, flags = StreamGP(), StreamGP(), []
    expected = whole.learn_many(None, y[:1400]).event
    for row in range(1400):
        flags.append(model.learn_one(None, y[row]).event)
        if row in (715, 905):
            model.save(tmp_path / "model")
            model = pickle.loads(pickle.dumps(load(tmp_path / "model")))
    assert flags == expected.tolist()
    assert model.events() == whole.events()
    assert [event.kind for event in whole.events()][-3:] == ["silent", "spike", "missed season"]


def test_events_are_in_the_users_units_and_times():
    t = np.datetime64("2024-01-01") + ROWS * np.timedelta64(1, "h")
    (event,), _ = watched(1000 * np.exp(0.001 * noise()) * (1 + AFTER), t, new=lambda: StreamGP(likelihood="log"))
    assert (event.start, event.size) == (datetime(2024, 3, 24, 8), pytest.approx(1000, abs=5))
    levels = re.fullmatch(r"The level shifted up from (.*) to (.*)\.", str(event)).groups()
    assert [float(level.replace(",", "")) for level in levels] == pytest.approx([1000, 2000], abs=3)


def test_only_recent_events_are_kept_but_a_call_reports_all(monkeypatch):
    monkeypatch.setattr(log, "RECENT_EVENTS", 2)
    model = StreamGP()
    model.learn_many(None, noise() + np.isin(ROWS, [500, 1000, 1500]) * 10 ** (ROWS / 500))
    assert [update.row for update in model.event_updates() if update.is_new] == [500, 1000, 1500]
    assert [event.start for event in model.events()] == [1000, 1500]
