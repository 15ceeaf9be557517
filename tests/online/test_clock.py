"""Mistyped times, and real pauses that look like them."""

import warnings
from contextlib import nullcontext

import numpy as np
import pytest

from livegp import EnKFGP, Prediction, StreamGP
from livegp.online.clock import Clock

STEP = np.timedelta64(10, "m")
T = np.datetime64("2024-10-10T00:00") + STEP * np.arange(300)
Y = np.sin(np.arange(301) / 20) + np.random.default_rng(0).uniform(-0.02, 0.02, 301)


def mistyped(times, row, old, new):
    times = times.copy()
    times[row] = np.datetime64(str(times[row]).replace(old, new, 1))
    return times


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
@pytest.mark.parametrize(("row", "year"), [(-1, "2025"), (-1, "2042"), (-3, "2025"), (-7, "2204")])
def test_a_mistyped_year_neither_dates_nor_spoils_the_forecast(new, row, year):
    model = new()
    with pytest.warns(UserWarning, match=f"time {year}-10"):
        learned = model.learn_many(None, Y[:300], mistyped(T, row, "2024", year)).learned
    with pytest.warns(UserWarning, match=year) if row == -1 else nullcontext():
        forecast = model.forecast(1)
    assert not learned[row]
    assert forecast.time == T[-2 if row == -1 else -1] + STEP
    assert forecast.mean == pytest.approx(Y[300], abs=0.15)
    assert forecast.std < 0.15


def test_a_mistyped_year_is_known_in_monthly_data():
    months, model = np.arange("2020-01", "2025-01", dtype="M8[M]").astype("M8[D]"), StreamGP()
    with pytest.warns(UserWarning, match="2025-12"):
        model.learn_many(None, Y[:60], mistyped(months, -1, "2024", "2025"))
        assert model.forecast(1).time < np.datetime64("2025-01")


def test_a_mistyped_month_is_taken_back_by_the_next_row():
    model = StreamGP()
    with pytest.warns(UserWarning, match="2024-11"):
        model.learn_many(None, Y[:300], mistyped(T, -2, "-10-", "-11-"))
    assert model.forecast(1).time == T[-1] + STEP


@pytest.mark.parametrize(("days", "rows"), [(3, 1), (500, 1), (365, 2)])
def test_a_real_pause_is_followed(days, rows):
    times, model = T.copy(), StreamGP()
    times[-rows:] += np.timedelta64(days, "D")
    with warnings.catch_warnings(record=True, action="always") as told:
        model.learn_many(None, Y[:300], times)
        model.learn_one(None, Y[290], times[-rows - 1])  # a late label from before the pause
        assert model.forecast(1).time == times[-1] + STEP
    assert len(told) == rows - 1


@pytest.mark.filterwarnings("ignore:The time")
@pytest.mark.parametrize("seed", range(3))
def test_strays_do_not_depend_on_chunks(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([0, 1, 1, 1, 2], 300)) + rng.choice([0, -20, 500, 1e10], 300, p=[0.94, *[0.02] * 3])
    whole, single, clock = StreamGP(), StreamGP(), Clock(dated=False)
    ones = Prediction.join([single.learn_one(None, *row) for row in zip(Y, times, strict=False)])
    np.testing.assert_array_equal(ones.mean, whole.learn_many(None, Y[:300], times).mean)
    for chunk in np.array_split(times, 40):
        clock.advance(chunk, True)
    assert single._clock == whole._clock == clock
