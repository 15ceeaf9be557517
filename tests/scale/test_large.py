"""GPRegressor's approximations, through its public interface."""

import io
import logging
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tqdm
from threadpoolctl import threadpool_limits

from livegp import GPRegressor, OutlierWarning, kernels, load
from livegp.core import threads
from livegp.inference.exact import Exact

METHODS = ["vfe", "fitc", "vecchia"]


@pytest.fixture(autouse=True, scope="module")
def small_budgets():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("livegp.batch.regression.fitting.PILOT_ROWS", 300)
        patch.setattr("livegp.inference.large.neighbourhoods.GROUPS", 32)
        patch.setattr("livegp.inference.large.neighbourhoods._COUNTS", (32, 64))
        for name, value in ("VALIDATION_ROWS", 800), ("_POINTS", (300, 300)), ("_LEARNING_WORK", 1e8):
            patch.setattr(f"livegp.inference.large.table.{name}", value)
        yield


def smooth(X):
    return np.sin(2 * X[:, 0]) * X[:, 1] + 3


def draw(n, function=smooth, noise=0.1, width=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, width))
    return X, function(X) + noise * rng.normal(size=n)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


X, Y = draw(4000)
NEW, TRUTH = draw(1500, seed=1)


@pytest.fixture(scope="module", params=METHODS)
def model(request):
    return GPRegressor(method=request.param).fit(X, Y)


def test_accuracy_noise_and_coverage(model):
    found = model.predict_dist(NEW)
    low, high = found.interval()
    assert model.method_ == model.method
    assert rmse(found.mean, smooth(NEW)) < (0.035 if model.method == "vecchia" else 0.015)
    assert model.noise_std_ == pytest.approx(0.1, rel=0.08)
    assert 0.925 < np.mean((low < TRUTH) & (high > TRUTH)) < 0.975
    assert model.predict_dist([[30.0, 30.0]]).latent_std > 20 * np.median(found.latent_std)


def test_every_call_of_the_exact_model_works(model, tmp_path):
    assert rmse(model.loo().mean, Y) == pytest.approx(0.1, rel=0.08)
    assert all(sign.ok for sign in model.health())
    assert min(model.relevance().values()) > 0.8
    mean, std = model.predict(NEW[:20], return_std=True)
    assert np.sqrt(model.predict(NEW[:20], return_cov=True)[1].diagonal()) == pytest.approx(std)
    assert model.sample(NEW[:20], 400).mean(axis=0) == pytest.approx(mean, abs=0.02)
    assert rmse(model.predict_gradient(NEW[:20]).mean[:, 1], np.sin(2 * NEW[:20, 0])) < 0.15
    assert model.predict(NEW[:1]) == pytest.approx(mean[:1], abs=1e-9)
    model.save(tmp_path / "model.lgp")
    assert np.array_equal(load(tmp_path / "model.lgp").predict(NEW[:20], True), (mean, std))


def test_partial_fit_learns_a_new_region(model, tmp_path):
    model.save(tmp_path / "model.lgp")
    grown, more = load(tmp_path / "model.lgp"), np.tile([1.0, 1.0], (3000, 1))
    grown.partial_fit(more, smooth(more) + 0.1)
    assert grown.predict(more[:1]) == pytest.approx(smooth(more[:1]) + 0.1, abs=0.01)
    assert rmse(grown.predict(NEW), TRUTH) < 0.12
    assert len(grown.loo().mean) == 7000


def test_auto_is_exact_on_few_rows_and_says_what_it_takes_on_many(caplog):
    assert GPRegressor().fit(X[:100], Y[:100]).method_ == "exact"
    with caplog.at_level(logging.INFO, "livegp"):
        assert GPRegressor().fit(X, Y).method_ == "vfe"
    assert "method='vfe'" in caplog.text


def test_auto_finds_structure_that_is_too_fine_for_the_pilot():
    def ripples(X):
        return np.sin(1500 * X[:, 0]) + X[:, 0]

    found, (new, _) = GPRegressor().fit(*draw(20_000, ripples, width=1)), draw(500, ripples, width=1, seed=1)
    assert found.method_ == "vecchia"
    assert rmse(found.predict(new), ripples(new)) < 0.08


@pytest.mark.parametrize("method", ["vfe", "vecchia"])
def test_error_codes_are_left_out_and_a_true_peak_is_kept(method):
    y, bad = Y + 30 * np.exp(-np.square(X).sum(axis=1) / 0.02), np.arange(5, 4000, 100)
    y[bad] = -999
    with pytest.warns(OutlierWarning):
        found = GPRegressor(method=method).fit(X, y)
    assert found.outliers_.tolist() == bad.tolist()
    assert np.median(np.abs(found.predict(NEW) - smooth(NEW))) < 0.1


@pytest.mark.parametrize("method", ["vfe", "vecchia"])
def test_units_labels_and_known_errors(method):
    site = np.random.default_rng(2).choice(["a", "b", "c"], len(X))
    frame = pd.DataFrame({"u": 1e9 + 1e3 * X[:, 0], "v": 1e-6 * X[:, 1], "site": site, "same": 1.0})
    wanted = 1e4 * (smooth(X) + (site == "b"))
    found = GPRegressor(method=method).fit(frame[500:], (wanted + 1e4 * (Y - smooth(X)))[500:], noise_std=1e3)
    assert rmse(found.predict(frame[:500]), wanted[:500]) < 500


@pytest.mark.parametrize("method", METHODS)
def test_awkward_tables(method):
    assert GPRegressor(method=method).fit(X[:500], np.full(500, 7.0)).predict(NEW[:3]) == pytest.approx(7.0)
    for n in 1, 2, 10:
        assert np.isfinite(GPRegressor(method=method).fit(X[:n], Y[:n]).predict(NEW[:3], True)).all()
    clean = GPRegressor(method=method, noise_std=0).fit(np.tile(X[:400], (2, 1)), np.tile(smooth(X[:400]), 2))
    assert rmse(clean.predict(X[400:600]), smooth(X[400:600])) < 0.005


def test_moving_few_points_raises_the_bound_and_lowers_the_error():
    options = {"kernel": kernels.RBF(), "method": "vfe", "n_inducing": 12}
    greedy, kmeans, moved = (
        GPRegressor(**options, **more).fit(X[:1000], Y[:1000])
        for more in ({}, {"inducing": "kmeans"}, {"optimize_inducing": True})
    )
    assert len(greedy.posterior_.Z) == len(kmeans.posterior_.Z) == 12
    assert moved.log_evidence_ > greedy.log_evidence_ + 10
    assert rmse(moved.predict(NEW), TRUTH) < 0.9 * rmse(greedy.predict(NEW), TRUTH)


@pytest.mark.parametrize("method", ["vfe", "vecchia"])
def test_threads_do_not_change_the_result(method):
    found = []
    for count in 1, 2:
        with threadpool_limits(count):
            found.append(GPRegressor(kernels.RBF(), method, n_neighbors=20).fit(X, Y).predict(NEW, True))
    assert np.array_equal(*found)


def test_exact_refuses_what_memory_cannot_hold(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=3e8))
    with pytest.raises(ValueError, match=r"needs 0.6 GB, and 0.3 is free.*'vfe' or 'vecchia'"):
        GPRegressor(method="exact").fit(X, Y)


@pytest.mark.parametrize("option", [{"n_inducing": 0}, {"n_inducing": 2.5}, {"n_neighbors": 10**6}, {"inducing": "x"}])
def test_a_bad_setting_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        GPRegressor(**option).fit(X, Y)


def test_an_interrupt_leaves_no_work_behind():
    started, before = [], threading.active_count()
    with threadpool_limits(2), pytest.raises(KeyboardInterrupt), threads.cores():
        for _ in threads.spread(started.append, range(1000)):
            raise KeyboardInterrupt
    assert len(started) <= 3
    assert threading.active_count() <= before


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(tqdm, "tqdm", lambda bar=tqdm.tqdm, **options: bar(**options | {"delay": 0, "mininterval": 0}))
    GPRegressor(kernels.RBF(), "vfe").fit(X, Y)
    assert ("Reading all rows 100%" in screen.getvalue()) if is_terminal else not screen.getvalue()


def test_a_narrow_peak_that_few_rows_hit_is_not_flattened():
    rng = np.random.default_rng(1)
    rows = rng.random((12_000, 2))
    y = 5 * np.exp(-np.square((rows - 0.5) / 0.012).sum(axis=1) / 2) + rows[:, 0] + rng.normal(0, 0.1, len(rows))
    assert GPRegressor().fit(rows, y).predict([[0.5, 0.5]]).item() > 3.5  # of 5.5, over a plain of 0.5


@pytest.mark.parametrize("method", ["vfe", "fitc"])
def test_rows_added_beyond_the_points_are_learned_and_spoil_nothing(method):
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 20, 600), rng.uniform(20, 30, 300))[:, None]
    y, grid = np.sin(x[:, 0]) + rng.normal(0, 0.05, len(x)), np.linspace(0, 30, 200)[:, None]
    model = GPRegressor(kernels.RBF(), method).fit(x[:600], y[:600]).partial_fit(x[600:], y[600:])
    exact = Exact(model.prior_, model.data_).posterior()
    np.testing.assert_allclose(model.predict(grid), exact.mean(grid), atol=0.02)
