"""What `Monitor` finds in made-up plants."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from machines import curved_plant, linear_plant, wandering, with_fault
from scipy.signal import lfilter

from livegp import Monitor

HEALTHY, ONSET, DEVELOPED = 1200, 300, 600
CURVED, TRUTH = curved_plant(1)
LINEAR = linear_plant(0, 1200, 6)


@cache
def _trained():
    monitor = Monitor(HEALTHY)
    monitor.learn_many(CURVED[:HEALTHY])
    return monitor


def judged(X):
    """The verdict on the curved plant's rows after the healthy ones."""
    return deepcopy(_trained()).learn_many(X[HEALTHY:])


def test_a_healthy_curved_plant_is_quiet_and_its_bands_are_honest():
    verdict = judged(CURVED)
    low, high = verdict.expected.interval()
    assert verdict.alarm.mean() < 0.01
    assert 0.92 < np.mean((low < CURVED[HEALTHY:]) & (high > CURVED[HEALTHY:])) < 0.98


@pytest.mark.parametrize("fault", ["bias", "drift", "gain", "stuck"])
@pytest.mark.parametrize("sensor", [2, 7])
def test_the_faulty_sensor_is_named_for_as_long_as_it_is_faulty(fault, sensor):
    verdict = judged(with_fault(CURVED, fault, sensor, HEALTHY + ONSET))
    assert np.mean((verdict.alarm & (verdict.top == sensor))[DEVELOPED:]) > 0.85


def test_a_wild_sensor_drags_no_estimate_and_its_own_stands_in():
    X = CURVED.copy()
    X[HEALTHY + ONSET :, 4] += 50
    verdict, truth = judged(X), TRUTH[HEALTHY + ONSET :]
    error, usual = (np.abs(v.expected.mean[ONSET:] - truth).mean(axis=0) for v in (verdict, judged(CURVED)))
    assert (error < 2 * usual + 0.02).all()
    assert verdict.suspect[ONSET:, 4].all()
    np.testing.assert_array_equal(verdict.validated[ONSET:, 4], verdict.expected.mean[ONSET:, 4])


def test_missing_values_are_estimated_and_raise_no_alarm():
    holes = np.random.default_rng(0).random(CURVED.shape) < 0.1
    verdict = Monitor(HEALTHY).learn_many(np.where(holes, np.nan, CURVED))
    assert verdict.alarm.mean() < 0.01
    assert np.median(np.abs(verdict.validated - TRUTH)[HEALTHY:][holes[HEALTHY:]]) < 0.05


def test_slow_drivers_do_not_pass_a_curve_off_as_a_plane():
    verdict = Monitor(HEALTHY).learn_many(curved_plant(7, memory=0.99)[0])
    assert verdict.alarm[HEALTHY:].mean() < 0.02


def test_a_plane_is_not_sure_of_itself_far_from_the_healthy_rows():
    rng = np.random.default_rng(0)
    load = np.r_[rng.uniform(-1, 1, 600), np.linspace(1, 1.7, 100), np.full(200, 1.7)]
    X = np.c_[load, load, load + 0.2 * np.maximum(load - 1, 0) ** 2] + 0.01 * rng.normal(size=(900, 3))
    monitor = Monitor(600)
    assert not monitor.learn_many(X[:800]).alarm.any()
    assert monitor.sensors()[2].model == "linear"
    verdict = monitor.learn_many(X[800:] - [0, 0, 1.5])
    assert (verdict.alarm & (verdict.top == 2)).all()


def test_linear_estimates_are_the_gaussian_conditional_means():
    rng = np.random.default_rng(0)
    mixing = np.array([[1, 0.3, 0], [0.9, 0, 0.3], [0.8, 0.5, 0.5]])
    X, precision = rng.normal(size=(3000, 3)) @ mixing.T, np.linalg.inv(mixing @ mixing.T)
    expected = Monitor(2500).learn_many(X).expected[2500:]
    std = precision.diagonal() ** -0.5
    assert np.abs((expected.mean - (X - X @ precision * std**2)[2500:]) / std).mean() < 0.05
    np.testing.assert_allclose(expected.std.mean(axis=0), std, rtol=0.05)


def test_a_dead_time_and_a_lag_are_learned():
    rng = np.random.default_rng(0)
    load = rng.normal(size=1600)
    X = np.c_[load, np.roll(load, 5), lfilter([0.25], [1, -0.75], np.roll(load, 1))] + 0.02 * rng.normal(size=(1600, 3))
    X[1400:, 1] += 0.2
    monitor = Monitor(1000)
    verdict = monitor.learn_many(X)
    assert max(monitor.sensors()[j].std for j in (1, 2)) < 0.05
    assert not verdict.alarm[:1400].any()
    assert np.mean((verdict.alarm & (verdict.top == 1))[1420:]) > 0.95


def changed(change):
    X = LINEAR.copy()
    X[700:1000] = change(X[700:1000].copy(), np.arange(6) == 3)
    return X


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("disagree", lambda X, one: X + one),
        ("unseen", lambda X, one: 0.3 * X + 9 * np.arange(1, 7)),
        ("noisier", lambda X, one: X + 0.2 * one * np.random.default_rng(0).normal(size=X.shape)),
    ],
)
def test_an_episode_is_one_event_of_its_kind(kind, change):
    monitor = Monitor(500)
    verdict = monitor.learn_many(changed(change))
    (event,) = monitor.events()
    assert (event.kind, verdict.event.sum()) == (kind, 1)
    assert 700 <= event.start < 715
    assert 995 <= event.end < 1040
    assert verdict.alarm[720:1000].mean() > 0.95
    assert not verdict.alarm[1060:].any()


def test_a_frozen_sensor_is_found_though_nothing_explains_it():
    X = np.c_[LINEAR, np.random.default_rng(1).normal(size=1200)]
    X[800:, -1] = 0.1
    verdict = Monitor(500).learn_many(X)
    assert set(zip(verdict.kind[830:], verdict.top[830:], strict=True)) == {("stuck", 6)}


def test_a_slow_drift_is_never_learned():
    X = linear_plant(0, 20_000)
    X[:, 1] += np.clip(np.arange(20_000) - 500, 0, 10_000) / 10_000
    verdict = Monitor(500).learn_many(X)
    assert (verdict.alarm & (verdict.top == 1))[5000:].all()


def test_wandering_that_the_healthy_rows_showed_is_allowed_but_a_jump_is_not():
    X = linear_plant(0, 4000)
    X[:, 1] += 0.5 * wandering(np.random.default_rng(1), 4000, 1, 0.995)[:, 0]
    X[3500:, 1] += 1.5
    verdict = Monitor(1000).learn_many(X)
    assert not verdict.alarm[:3500].any()
    assert (verdict.alarm[3500], verdict.top[3500]) == (True, 1)


def test_counters_empty_columns_and_codes_in_the_reference_do_no_harm():
    X = np.c_[changed(lambda X, one: X + one), np.arange(1200), np.full(1200, np.nan), np.ones(1200)]
    X[100:500:50, 3] = -9999
    monitor = Monitor(500)
    alarm = monitor.learn_many(X).alarm
    assert [monitor.sensors()[j].model for j in (6, 7, 8)] == ["unwatched", "unwatched", "alone"]
    assert alarm[700:1000].all()
    assert not alarm[:700].any() | alarm[1060:].any()


@pytest.mark.parametrize(
    "change", [lambda X: X + (np.arange(6) == 3), lambda X: X + 12 * np.arange(1, 7)], ids=["recalibrated", "moved"]
)
def test_an_accepted_state_is_healthy_and_later_faults_still_show(change):
    monitor, X = Monitor(500), change(LINEAR)
    monitor.learn_many(LINEAR[:600])
    assert monitor.accept() is None
    assert monitor.learn_many(X[600:800]).alarm[-1]
    assert "accept" in str(monitor.health())
    assert monitor.accept().end == 799
    assert "accept" not in str(monitor.health())
    assert not monitor.learn_many(X[800:1100]).alarm.any()
    assert "accept" not in str(monitor.health())
    verdict = monitor.learn_many(X[1100:] + (np.arange(6) == 1))
    assert (verdict.alarm & (verdict.top == 1)).all()


def test_a_wide_plant_with_more_sensors_than_healthy_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5)) @ rng.normal(size=(5, 220)) + 0.05 * rng.normal(size=(400, 220))
    X[300:, 123] += 1
    verdict = Monitor(200).learn_many(X)
    assert verdict.alarm[:300].mean() < 0.02
    assert np.mean(verdict.top[300:] == 123) > 0.95
