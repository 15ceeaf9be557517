"""Each sign of health, proved by causing its fault."""

import json

import numpy as np
import pytest

from livegp import EnKFGP, Parameter, StreamGP, fixed, kernels
from livegp.online import base

ROWS = np.arange(4000)
X = np.random.default_rng(0).uniform(-3, 3, len(ROWS))
NOISE = np.random.default_rng(1).normal(0, 0.1, len(ROWS))
Y = np.sin(2 * X) + NOISE
RIGID = {"inducing": 20, "kernel": kernels.RBF(fixed(1.0), variance=fixed(1.0)), "mean": 0.0}


def health(y=Y, x=X, **options):
    model = EnKFGP(**options)
    model.learn_many(x, y)
    return model.health()


@pytest.mark.parametrize("engine", [StreamGP, EnKFGP])
def test_a_sound_model_is_healthy_despite_a_few_spikes(engine):
    model, y = engine(), np.where(ROWS % 500 == 499, -999, Y)
    assert model.health().ok
    found = model.learn_many(X, y)
    assert model.health().ok, model.health()
    assert len(json.loads(json.dumps(model.health().to_dict(), allow_nan=False))) == 11 + (engine is StreamGP)
    scored = (ROWS >= 3) & (y != -999)
    assert model.scores().crps == pytest.approx(found.crps(y)[scored].mean(), rel=1e-3)
    assert model.scores().nlpd == pytest.approx(-found.logpdf(y)[scored].mean(), rel=1e-3)


@pytest.mark.parametrize(
    ("noise", "band", "spread"), [(0.03, "misses too many", "collapsed"), (0.5, "wider than", "over-inflated")]
)
def test_wrong_noise_shows_in_the_residuals_coverage_and_spread(noise, band, spread):
    signs = health(noise_std=noise, **RIGID)
    assert not signs.ok
    assert not signs["residual_sd"].ok
    assert band in signs["coverage"].advice
    assert spread in signs["spread_over_error"].advice
    assert "CHECK" in str(signs)


def test_unmodelled_drift_shows_as_bias():
    sign = health(Y + ROWS / 30_000, noise_std=0.1, **RIGID)["residual_mean"]
    assert not sign.ok
    assert "too low" in sign.advice


def test_unmodelled_waves_show_as_autocorrelation():
    assert "runs" in health(Y + 0.12 * np.sin(ROWS / 3), noise_std=0.13, **RIGID)["autocorrelation"].advice


def test_a_model_that_cannot_drift_loses_its_gain():
    y = Y + 0.3 * np.sin(5 * X) * (ROWS > 3000) * np.sign(np.sin(ROWS))
    assert not health(y, noise_std=0.1, **RIGID)["gain"].ok


def test_inputs_that_leave_fixed_points_are_noticed():
    assert not health(x=X + 20 * (ROWS > 3700), inducing=np.linspace(-3, 3, 20))["inducing_coverage"].ok


@pytest.mark.parametrize(
    ("engine", "points"), [(StreamGP, {"adaptive": False, "inducing": 8}), (EnKFGP, {"inducing": 8})]
)
def test_structure_taken_for_noise_is_noticed_although_the_band_is_right(engine, points):
    model = engine(kernel=kernels.RBF(fixed(3.0)), **points)
    model.learn_many(np.column_stack([X[::-1], X])[:1000], (np.sin(9 * X) + NOISE)[:1000])
    assert model.health()["spread_over_error"].ok
    assert "taken for noise" in model.health()["structure"].advice


def test_a_hyperparameter_on_its_bound_is_named():
    sign = health(kernel=kernels.RBF(Parameter(bounds=(0.1, 0.3))))["hyperparameters"]
    assert "Pinned to a bound: lengthscale" in sign.advice


def test_resampling_without_jitter_freezes_the_hyperparameters():
    x = np.tile(X, 2)
    y = np.sin(2 * x) + np.tile(NOISE, 2) * np.where(np.arange(len(x)) < 5000, 1, 0.3)
    options = {"variant": "resample", "resample_interval": 1, "discount": 1.0, "random_walk": 0}
    assert "Frozen" in health(y, x, inducing=20, evidence=True, **options)["hyperparameters"].advice


def test_hyperparameters_that_keep_moving_have_not_settled():
    assert "Not settled" in health(np.sin(2 * X) + NOISE * 30.0 ** (ROWS // 700 % 2 - 1))["hyperparameters"].advice


@pytest.mark.parametrize(("power", "ok"), [(1, True), (3, False)])
def test_time_per_step(power, ok, monkeypatch):
    ticks = (float(tick**power) for tick in range(10_000))
    monkeypatch.setattr(base, "perf_counter", lambda: next(ticks))
    model = EnKFGP(noise_std=0.1, **RIGID)
    for rows in np.split(np.tile(ROWS, 2), 80):
        model.learn_many(X[rows], Y[rows])
    assert model.health()["time_per_step"].ok == ok


def test_time_per_step_is_judged_among_calls_of_mixed_sizes():
    model = StreamGP()
    for rows in np.split(np.arange(6000), np.cumsum([290, 10] * 19)):
        model.learn_many(None, NOISE[rows % len(NOISE)])
    assert model.health()["time_per_step"].value > 0


@pytest.mark.parametrize(("reading", "advice"), [(np.nan, "No reading has come"), (0.05, "stuck at 0.05")])
def test_a_dead_or_stuck_sensor_is_a_fault_until_it_recovers(reading, advice):
    model = StreamGP()
    model.learn_many(None, NOISE[:8])
    assert "ok" not in str(model.health()).split()
    model.learn_many(None, np.append(NOISE[8:500], [reading] * 100))
    assert not model.health().ok
    assert advice in model.health()["sensor"].advice
    model.learn_many(None, NOISE[500:600])
    assert model.health()["sensor"].ok
