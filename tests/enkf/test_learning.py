"""What EnKFGP learns, and the streams that it must survive."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from livegp import EnKFGP, Parameter, kernels

PAPER = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "enkf_paper.py"))
ROWS = np.arange(3000)
LATER = ROWS >= 1500
X = np.random.default_rng(0).uniform(-3, 3, len(ROWS))
NOISE = np.random.default_rng(1).normal(0, 0.1, len(ROWS))
F = np.sin(2 * X)
GRID = np.linspace(-3, 3, 30)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def covered(prediction, y):
    low, high = prediction.interval()
    return (low <= y) & (y <= high)


def drawn(kernel, inputs, noise, rows=1400):
    """A draw from a GP, and the one-step errors of the exact GP that knows its hyperparameters."""
    rng = np.random.default_rng(inputs)
    X, z = rng.uniform(0, 1, (rows, inputs)), rng.normal(size=rows)
    L = np.linalg.cholesky(kernel(X) + noise**2 * np.eye(rows))
    return X, L @ z, L.diagonal() * z


@pytest.mark.parametrize("analysis", ["sqrt", "perturbed"])
@pytest.mark.parametrize("variant", PAPER["VARIANTS"])
def test_the_papers_example(variant, analysis):
    for seed, start in enumerate((0.25, None, 6)):
        error, lengthscale = PAPER["error_of"](variant, seed, analysis, start)
        assert error < 0.03
        assert lengthscale == pytest.approx(0.67, rel=0.3)  # an exact GP's estimate


@pytest.mark.parametrize(
    ("kernel", "inputs", "noise"),
    [(kernels.Matern(0.05, nu=0.5), 1, 0.01), (kernels.RBF(0.3), 2, 0.001), (kernels.Matern(0.3, nu=1.5), 3, 0.3)],
)
def test_no_arguments_come_close_to_the_exact_gp(kernel, inputs, noise):
    X, y, exact = drawn(kernel, inputs, noise)
    found = EnKFGP().learn_many(X, y)
    assert rms((found.mean - y)[1000:]) < 1.1 * rms(exact[1000:])
    assert 0.93 <= covered(found, y)[1000:].mean() <= 0.97


@pytest.mark.parametrize("variant", PAPER["VARIANTS"])
@pytest.mark.parametrize("off", [3, 1 / 3])
def test_length_scale_amplitude_and_noise_are_learned_from_wrong_starts(variant, off):
    X, y, _ = drawn(kernels.RBF(0.05, variance=4.0), 1, 0.1, 1000)
    start = kernels.RBF(0.05 * off, variance=4 * off**3)
    model = EnKFGP(variant, inducing=40, kernel=start, noise_std=Parameter(0.1 / off))
    model.learn_many(X, y)
    found = model.hyperparameters
    assert found["lengthscale"] == pytest.approx(0.05, rel=0.3)
    assert found["noise_std"] == pytest.approx(0.1, rel=0.25)
    assert 1.5 < found["variance"] < 10


@pytest.mark.parametrize("variant", PAPER["VARIANTS"])
def test_the_members_learn_the_noise_without_the_evidence(variant):
    model = EnKFGP(variant, inducing=GRID, kernel=kernels.RBF(1.0), noise_std=Parameter(0.15), evidence=False)
    model.learn_many(X, F + NOISE)
    assert model.hyperparameters["noise_std"] == pytest.approx(0.1, rel=0.2)


def test_each_input_gets_its_own_length_scale():
    inputs = np.column_stack([X, np.roll(X, 1)])
    model = EnKFGP()
    model.learn_many(inputs[:400], (F + NOISE)[:400])
    relevant, irrelevant = model.hyperparameters["lengthscale"]
    assert irrelevant > 10 * relevant


@pytest.mark.parametrize("options", [{}, {"analysis": "perturbed"}, {"inflation": 1.02}, {"process_noise": 1e-5}])
def test_the_band_stays_the_priors_where_no_row_falls(options):
    rng = np.random.default_rng(2)
    x = rng.uniform(-5, 0, 30_000)
    model = EnKFGP(inducing=np.linspace(-5, 5, 40), kernel=kernels.RBF(), **options)
    found = model.learn_many(x, np.sin(2 * x) + rng.normal(0, 0.1, len(x)))
    assert 0.8 < model.predict_one(4.5).latent_std / np.sqrt(model.hyperparameters["variance"]) < 1.4
    assert rms((found.mean - np.sin(2 * x))[-1000:]) < 0.05


@pytest.mark.parametrize(
    ("truth", "settled", "error"),
    [
        pytest.param(F + 5 * LATER, 1520, 0.05, id="shift"),
        pytest.param(F + 1e4 * LATER, 1520, 0.05, id="huge shift"),
        pytest.param(np.where(LATER, -F, F), 1570, 0.08, id="jump"),
        pytest.param(np.sin(2 * X + ROWS / 500), 500, 0.1, id="drift"),
        pytest.param(F + 2 * LATER * (X > 2), 2200, 0.2, id="change in one region"),
    ],
)
def test_changes_are_followed(truth, settled, error):
    found = EnKFGP().learn_many(X, truth + NOISE)
    assert rms((found.mean - truth)[settled : settled + 300]) < error


def test_noise_that_grows_eightfold_widens_the_band():
    y = F + NOISE * (1 + 7 * LATER)
    found = EnKFGP().learn_many(X, y)
    assert 0.92 < covered(found, y)[1560:].mean() < 0.97
    assert rms((found.mean - F)[1600:]) < 0.15


@pytest.mark.parametrize("bad", [-999.0, 4.0, 500.0])
def test_spikes_alarm_and_do_not_bend_the_model(bad):
    spike = ROWS % 53 == 52
    found = EnKFGP().learn_many(X, np.where(spike, bad, F + NOISE))
    assert found.alarm[spike].all()
    assert found.alarm[~spike].mean() < 0.005
    assert rms((found.mean - F)[500:]) < 0.02


@pytest.mark.parametrize("row", [0, 2, 8])
def test_a_spike_among_the_first_rows_is_dropped(row):
    found = EnKFGP().learn_many(X[:200], np.where(row == ROWS, 500, F + NOISE)[:200])
    assert rms((found.mean - F[:200])[40:]) < 0.06


@pytest.mark.parametrize("start", [0, 700])
def test_a_stuck_sensor_is_recovered_from(start):
    found = EnKFGP().learn_many(X, np.where((start <= ROWS) & ~LATER, 0.5, F + NOISE))
    assert rms((found.mean - F)[1600:2000]) < 0.06


def test_a_constant_column_that_later_moves_is_used():
    column = 7 + 0.01 * LATER * np.roll(X, 1)
    truth = F + 50 * (column - 7)
    found = EnKFGP().learn_many(np.column_stack([X, column]), truth + NOISE)
    assert rms((found.mean - truth)[1700:]) < 0.05


def test_missing_inputs_widen_the_band_and_do_no_harm():
    missing = ROWS % 10 == 3
    found = EnKFGP().learn_many(np.where(missing, np.nan, X), F + NOISE)
    assert covered(found, F + NOISE)[missing].mean() > 0.9
    assert rms((found.mean - F)[~missing & LATER]) < 0.02


@pytest.mark.parametrize("options", [{}, {"inducing": 25}, {"inducing": 25, "placement": "quantile"}])
@pytest.mark.parametrize("as_time", [False, True])
def test_points_follow_an_input_that_only_rises(options, as_time):
    truth, model = np.sin(ROWS / 40), EnKFGP(**options)
    found = model.learn_many(None if as_time else ROWS, truth + NOISE)
    assert rms((found.mean - truth)[1500:]) < 0.07
    assert model.inducing_points.max() > 2900


def test_a_region_is_still_known_after_a_long_absence():
    rng = np.random.default_rng(3)
    x = np.append(rng.uniform(0, 3, 1000), rng.uniform(10, 30, 30_000))
    model = EnKFGP()
    model.learn_many(x, np.sin(2 * x) + rng.normal(0, 0.1, len(x)))
    grid = np.linspace(0.1, 2.9, 20)
    found = model.predict_many(grid)
    assert rms(found.mean - np.sin(2 * grid)) < 0.02
    assert found.latent_std.max() < 0.04


def test_late_and_unordered_labels_are_learned():
    times = ROWS + np.random.default_rng(4).integers(-30, 30, len(ROWS))
    truth = np.sin(2 * X + times / 500)
    assert rms((EnKFGP().learn_many(X, truth + NOISE, times).mean - truth)[500:]) < 0.1


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0.0), (1e9, 0.0), (1.0, 1e9)])
def test_units_do_not_matter(scale, offset):
    x, y = X[:400], (F + NOISE)[:400]
    plain, scaled = EnKFGP().learn_many(x, y), EnKFGP().learn_many(scale * x + offset, scale * y + offset)
    np.testing.assert_allclose((scaled.mean[50:] - offset) / scale, plain.mean[50:], atol=0.01)
    np.testing.assert_allclose(scaled.std[50:] / scale, plain.std[50:], rtol=0.05)


@pytest.mark.parametrize("seed", range(12))
def test_awkward_streams_and_options_give_finite_predictions(seed):
    rng = np.random.default_rng(seed)
    inputs, rows = rng.choice([1, 2, 20]), 250
    x = rng.normal(size=(rows, inputs)).round(rng.choice([0, 6])) * 10.0 ** rng.integers(-9, 9, inputs)
    y = np.repeat(rng.standard_cauchy(10), 25) + rng.choice([0, 1]) * rng.standard_t(2, rows)
    x[rng.random(x.shape) < 0.05], y[rng.random(rows) < 0.1] = np.nan, np.nan
    model = EnKFGP(
        PAPER["VARIANTS"][seed % 4],
        inducing=[None, 10][seed % 2],
        analysis=["sqrt", "perturbed"][seed // 6],
        process_noise=[None, 0.0, 0.1][seed % 3],
        inflation=rng.choice([1.0, 1.1]),
    )
    found = model.learn_many(x, y, rng.exponential(size=rows).cumsum().round() + rng.integers(-3, 3, rows))
    assert np.isfinite([found.mean, found.std]).all()
    assert (found.std > 0).all()


@pytest.mark.parametrize("f", [lambda x: np.sin(6 * x) + x**2, lambda x: 5 * np.tanh(3 * x - 6)], ids=["bowl", "step"])
def test_a_surprise_at_new_inputs_leaves_the_old_ones_known(f):
    x, grid = (X[:1600] + 3) / 6 + 4 * (ROWS[:1600] >= 1100), np.linspace(0.05, 0.95, 30)
    model = EnKFGP()
    model.learn_many(x, f(x) + NOISE[:1600])
    assert rms(model.predict_many(grid).mean - f(grid)) < 0.05


def test_members_can_be_drawn_where_points_drift_at_different_rates():
    model = EnKFGP(inducing=GRID, process_noise=np.linspace(0, 1e-3, len(GRID)))
    model.learn_many(X[:600], (F + NOISE)[:600])
    grid = np.linspace(-2.9, 2.9, 100)
    assert np.mean(model.sample(grid).std(axis=0) / model.predict_many(grid).latent_std) == pytest.approx(1, abs=0.15)
