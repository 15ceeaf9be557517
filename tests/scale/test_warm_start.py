"""A fitted regression starts a streaming model."""

import numpy as np
import pandas as pd
import pytest

from livegp import GPRegressor, OutlierWarning, StreamGP

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.uniform(-2, 2, (330, 2)), columns=["valve", "speed"])
Y = (5 + np.sin(2 * FRAME.valve) * FRAME.speed + 0.05 * RNG.normal(size=330)).to_numpy()
TIMES = pd.date_range("2024-03-01", periods=330, freq="min")


def error(stream, **more):
    return np.sqrt(np.mean((stream.learn_many(FRAME[300:], Y[300:], **more).mean - Y[300:])[2:] ** 2))


@pytest.mark.parametrize("options", [{}, {"method": "vfe"}, {"log_target": True}])
def test_a_warm_stream_is_accurate_from_its_first_row(options):
    stream = GPRegressor(**options).fit(FRAME[:300], Y[:300]).to_stream()
    assert error(stream) < 0.1 < 0.3 < error(StreamGP())


def test_outliers_are_not_passed_on_and_the_model_keeps_them():
    y = np.where(np.arange(300) == 2, -999, Y[:300])
    with pytest.warns(OutlierWarning):
        model = GPRegressor().fit(FRAME[:300], y)
    assert error(model.to_stream()) < 0.1
    assert model.data_.y[2] == -999


def test_a_date_column_becomes_the_clock_whatever_the_rows_order():
    order = RNG.permutation(300)
    stream = GPRegressor().fit(FRAME.assign(when=TIMES).iloc[order], Y[order]).to_stream()
    assert stream.forecast(1).time[0] == TIMES[300]
    assert error(stream, t=TIMES[300:]) < 0.1


def test_times_may_be_given_apart_or_be_the_only_input():
    stream = GPRegressor().fit(FRAME[:300], Y[:300]).to_stream(TIMES[:300], alarm_rate=0.01)
    assert error(stream, t=TIMES[300:]) < 0.1
    t = np.arange(200.0)
    series = GPRegressor().fit(t[:, None], np.sin(t / 9)).to_stream(0)
    assert series.forecast(1).mean == pytest.approx(np.sin(200 / 9), abs=0.02)


def test_what_a_stream_cannot_take_is_named():
    with pytest.raises(ValueError, match="'site' holds labels"):
        GPRegressor().fit(FRAME[:40].assign(site=["a", "b"] * 20), Y[:40]).to_stream()
    model = GPRegressor().fit(FRAME[:40], Y[:40])
    for time, message in ("clock", "one of the inputs"), (TIMES, "holds 40 rows"):
        with pytest.raises(ValueError, match=message):
            model.to_stream(time)


def test_a_stream_starts_from_a_kernel_with_directions_and_an_envelope():
    truth = np.sin(2 * (FRAME.valve + FRAME.speed)).to_numpy()
    y = truth + np.where(FRAME.valve > 0, 0.2, 0.02) * np.random.default_rng(1).normal(size=330)
    model = GPRegressor().fit(FRAME[:150], y[:150])
    assert [type(leaf).__name__ for leaf in model.kernel_.leaves()] == ["Rotated", "Envelope"]
    stream = StreamGP(model.kernel_)
    stream.learn_many(FRAME[["speed", "valve"]][:150], y[:150])
    for started in stream, model.to_stream():
        assert np.std(started.predict_many(FRAME[150:]).mean - truth[150:]) < 0.2
