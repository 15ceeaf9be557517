"""`Monitor` keeps the promises of every streaming model."""

import pickle
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from machines import linear_plant

from livegp import Monitor, load

X = linear_plant(0, 500)
X[350:420, 2] += 1
X[np.random.default_rng(0).random(X.shape) < 0.03] = np.nan
TIMES = np.datetime64("2026-01-01T00:00") + np.r_[:450, 900:950]


def numbers(verdict):
    parts = verdict.score, verdict.alarm, verdict.event, verdict.contribution, verdict.expected.mean, verdict.validated
    return np.column_stack(parts) if np.ndim(verdict.score) else np.hstack(parts)[None]


def test_chunking_and_saving_never_change_results(tmp_path):
    whole, monitor, parts = Monitor(300), Monitor(300), []
    expected = numbers(whole.learn_many(X, TIMES))
    for rows in np.split(np.arange(500), [0, 7, 299, 301, 380, 425]):
        if len(rows) % 2:
            parts += [numbers(monitor.learn_one(X[row], TIMES[row])) for row in rows]
        else:
            parts.append(numbers(monitor.learn_many(X[rows], TIMES[rows])))
        monitor.save(tmp_path / "m.lgp")
        monitor = load(tmp_path / "m.lgp")
    np.testing.assert_array_equal(np.concatenate(parts), expected)
    assert monitor.events() == whole.events() != []
    assert str(monitor.health()) == str(whole.health())


def test_units_change_only_the_units():
    scale, shift = np.array([1e-6, -3, 1, 1e5]), np.array([0, 7, 1e6, 0])
    plain, other = (Monitor(300).learn_many(rows) for rows in (X, X * scale + shift))
    np.testing.assert_allclose(other.score, plain.score, atol=1e-4)
    np.testing.assert_allclose((other.expected.mean - shift) / scale, plain.expected.mean, atol=1e-4)


def test_columns_match_by_name_and_a_date_ends_the_reference():
    frame, monitor = pd.DataFrame(X, columns=list("abcd")), Monitor("2026-01-01 05:00")
    assert not monitor.learn_many(frame[:300], TIMES[:300]).judged.any()
    verdict = monitor.learn_many(frame[list("dcba")][300:], TIMES[300:])
    np.testing.assert_array_equal(verdict.score, Monitor(300).learn_many(X, TIMES).score[300:])
    assert verdict.ranked(80)[0][0] == "c"
    assert monitor.events()[0].sensors == ("c",)
    assert monitor.events()[0].start == datetime(2026, 1, 1, 5, 50)


@pytest.mark.parametrize("rows", [100, 380])
@pytest.mark.parametrize("bad", [[1, 2, 3], [1, 2, 3, np.inf], [1, 2, 3, "off"], {"a": 1}])
def test_a_call_that_raises_changes_nothing(rows, bad):
    monitor = Monitor(300)
    monitor.learn_many(X[:rows])
    before = pickle.dumps(monitor)
    with pytest.raises((ValueError, TypeError)):
        monitor.learn_one(bad)
    assert pickle.dumps(monitor) == before


def test_an_interrupt_changes_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monitor = Monitor(300)
    monitor.learn_many(X[:380], TIMES[:380])
    before = pickle.dumps(monitor)
    monkeypatch.setattr("livegp.online.monitor.model._verdict", interrupt)
    for call, rows in (monitor.learn_one, 380), (monitor.learn_many, slice(380, None)):
        with pytest.raises(KeyboardInterrupt):
            call(X[rows], TIMES[rows])
    assert pickle.dumps(monitor) == before


def test_memory_is_bounded_in_the_reference_and_in_a_fault():
    rows, monitor, sizes = linear_plant(0, 10_000), Monitor(30_000), []
    for bias in 0, 0, 0, 1, 1:
        monitor.learn_many(rows + np.array([0, bias, 0, 0]))
        sizes.append(len(pickle.dumps(monitor)))
    assert sizes[1] < 1.02 * sizes[0]
    assert sizes[4] < 1.02 * sizes[3]


@pytest.mark.parametrize(
    "rows",
    [X[:, :1], np.ones((500, 3)), np.full((500, 2), np.nan), X[:, [0, 0, 1]], X.round(), np.r_[X[:400], 1e90 * X[:9]]],
    ids=["one sensor", "constant", "empty", "duplicate", "quantised", "huge"],
)
@pytest.mark.filterwarnings("error")
def test_awkward_plants_get_finite_scores(rows):
    verdict = Monitor(300).learn_many(rows)
    assert np.isfinite(verdict.score).all()
    assert not verdict.alarm[:350].any()


def test_limits_are_stated():
    for reference in 10, 2.5, "soon", None:
        with pytest.raises((ValueError, TypeError), match="reference"):
            Monitor(reference)
    with pytest.raises(ValueError, match="1,000 sensors"):
        Monitor().learn_one(np.zeros(1001))
