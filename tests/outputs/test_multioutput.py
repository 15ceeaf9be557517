import doctest
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from livegp import GPRegressor, MultiOutputGP, OutlierWarning, Parameter, fixed, kernels, load
from livegp.batch.multi_output import model as multioutput
from livegp.core.scaling import Scaling
from livegp.inference.outputs import joint, kronecker
from livegp.inference.outputs.coregionalisation import Coregion, CoregionTerm

RNG = np.random.default_rng(0)
X, NEW = RNG.random((60, 2)), RNG.random((200, 2))


def truth(X):
    first, second = np.sin(6 * X[:, 0]) * X[:, 1], np.cos(4 * X[:, 1])
    return np.column_stack([first, 100 - 50 * first, second])


NOISE = np.array([0.02, 2.0, 0.1])
Y = truth(X) + NOISE * RNG.normal(size=(60, 3))
GAPS = np.where(RNG.random(Y.shape) < [0.0, 0.4, 0.4], np.nan, Y)


def case(name):
    """Return a model's class, a prior, standardised targets, and the variance of each output's offset."""
    given = [kernels.Matern(), kernels.RBF(0.2)][: 1 + (name == "joint")]
    terms = [CoregionTerm.near(k.bind(Scaling.of(X), 1.0), np.corrcoef(Y[q::2].T), 2 - q) for q, k in enumerate(given)]
    prior = Coregion(tuple(terms), Parameter([0.1, 0.02, 0.3], (1e-8, 10), (0.01, 5)))
    targets = ((GAPS if name == "joint" else Y) - Y.mean(axis=0)) / Y.std(axis=0)
    return (joint.Joint, prior, targets, joint.OFFSET) if name == "joint" else (kronecker.Kronecker, prior, targets, 0)


def dense(prior, X, Y, offset, new):
    """Return the loss, and the mean and the covariance between outputs at one new row."""
    rows = np.vstack([X, new])
    K = sum(np.kron(t.kernel.matrix(rows, rows), t.B) for t in prior.terms)
    K += offset * np.kron(np.ones((len(rows), len(rows))), np.eye(3))
    seen = np.flatnonzero(np.isfinite(Y))
    A, y, cross = K[np.ix_(seen, seen)] + np.diag(prior.noise.value[seen % 3]), Y.ravel()[seen], K[-3:, seen]
    weights = np.linalg.solve(A, y)
    loss = (y @ weights + np.linalg.slogdet(A)[1]) / 2
    return loss, cross @ weights, K[-3:, -3:] - cross @ np.linalg.solve(A, cross.T)


@pytest.mark.parametrize("name", ["kronecker", "joint"])
def test_solvers_match_dense_formulas(name):
    solver, prior, targets, offset = case(name)
    model, (loss, *moments) = solver(prior, X, targets), dense(prior, X, targets, offset, NEW[:1])
    assert model.loss == pytest.approx(loss)
    for found, expected in zip(model.posterior().moments(NEW), moments, strict=True):
        np.testing.assert_allclose(found[0], expected, atol=1e-8)
    theta = prior.flat().theta
    ends = [[solver(prior.at(theta + s * h), X, targets).loss for s in (1, -1)] for h in 1e-5 * np.eye(len(theta))]
    np.testing.assert_allclose(model.evidence().gradient, np.dot(ends, [5e4, -5e4]), atol=1e-4)
    for row in range(4):
        _, mean, covariance = dense(prior, np.delete(X, row, 0), np.delete(targets, row, 0), offset, X[[row]])
        (found, spread), seen = model.left_out(), np.isfinite(targets[row])
        np.testing.assert_allclose(found[row, seen], mean[seen], atol=1e-8)
        np.testing.assert_allclose(spread[row].diagonal()[seen], (covariance.diagonal() + prior.noise.value)[seen])


def test_enough_inducing_points_give_the_exact_answer():
    _, prior, targets, _ = case("kronecker")
    pairs = [(kronecker.Kronecker(prior, X, targets), kronecker.through_points(prior, X, targets, X))]
    _, prior, targets, _ = case("joint")
    twice = np.vstack([X, X]), np.vstack([targets, targets + 0.1])
    pairs.append((joint.Joint(prior, *twice), joint.through_points(prior, *twice, 60, np.random.default_rng(0))))
    for (exact, sparse), gap in zip(pairs, (1e-6, 0.02), strict=True):
        for found, expected in zip(sparse.moments(X), exact.posterior().moments(X), strict=True):
            assert np.abs(found - expected).mean() < gap


@parametrize_with_checks([MultiOutputGP()])
@pytest.mark.filterwarnings("ignore::livegp.batch.regression.model.OutlierWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_docstring_example():
    assert doctest.testmod(multioutput) == (0, 4)


@pytest.mark.parametrize("targets", [Y, GAPS], ids=["complete", "gaps"])
@pytest.mark.parametrize("options", [{}, {"rank": 1}, {"n_inducing": 30}, {"kernel": [kernels.RBF(), kernels.RBF()]}])
def test_fits_are_accurate_readable_and_saved(targets, options, tmp_path):
    model = MultiOutputGP(**options).fit(X, targets)
    found = model.predict_dist(NEW)
    low, high = found.interval()
    observed = truth(NEW) + NOISE * np.random.default_rng(1).normal(size=(200, 3))
    assert (np.abs(found.mean - truth(NEW)).mean(axis=0) < NOISE).all()
    assert np.mean((low < observed) & (observed < high)) > 0.9
    assert model.correlation_[0, 1] < -0.95 and abs(model.correlation_[0, 2]) < 0.6
    np.testing.assert_allclose(model.noise_std_, NOISE, rtol=0.4)
    assert model.score(X, targets) > 0.95 and model.health().ok
    model.save(tmp_path / "m.lgp")
    assert np.array_equal(load(tmp_path / "m.lgp").predict(NEW, return_std=True), [found.mean, found.std])


@pytest.mark.parametrize("targets", [Y, GAPS], ids=["complete", "gaps"])
def test_rank_zero_under_a_fixed_kernel_leaves_the_outputs_independent(targets):
    model = MultiOutputGP(kernels.RBF(fixed(0.4), variance=fixed(1.0)), rank=0).fit(X, targets)
    np.testing.assert_allclose(model.correlation_, np.eye(3))
    assert model.hyperparameters["lengthscale"] == 0.4 and model.score(NEW, truth(NEW)) > 0.95


def test_an_output_seen_on_one_side_borrows_the_other():
    half, right = np.where((X[:, :1] > 0.5) & [False, True, False], np.nan, Y), NEW[NEW[:, 0] > 0.5]
    seen = X[:, 0] <= 0.5
    together, alone = MultiOutputGP().fit(X, half).predict(right)[:, 1], GPRegressor().fit(X[seen], Y[seen, 1])
    errors = np.abs([together, alone.predict(right)] - truth(right)[:, 1]).mean(axis=1)
    assert errors[0] < min(3.0, errors[1] / 3)


def test_units_names_and_containers():
    expected, names = MultiOutputGP().fit(X, GAPS).predict(NEW), ["a", "b", "c"]
    moved = MultiOutputGP().fit(1e6 + 50 * X, GAPS * [1e-9, -1, 1e7] + [0, 5, 0]).predict(1e6 + 50 * NEW)
    np.testing.assert_allclose((moved - [0, 5, 0]) / [1e-9, -1, 1e7], expected, atol=1e-4)
    frame = pd.DataFrame(GAPS, columns=names)
    for table in frame.astype("Float64"), pl.from_pandas(frame), frame.to_dict("list"):
        model = MultiOutputGP().fit({"u": X[:, 0], "v": X[:, 1]}, table)
        np.testing.assert_allclose(model.predict_dist({"v": NEW[0, 1], "u": NEW[0, 0]}).mean, expected[0])
    assert model.output_names_ == tuple(names) and model.score(X, frame[names[::-1]]) == model.score(X, GAPS)


def test_complete_data_never_form_the_joint_matrix():
    rng = np.random.default_rng(0)
    rows = rng.random((400, 2))
    targets = truth(rows) @ rng.normal(size=(3, 12)) + rng.normal(size=(400, 12))
    tracemalloc.start()
    model = MultiOutputGP().fit(rows, targets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.method_ == "kronecker" and peak < 8 * targets.size**2 / 3


@pytest.mark.parametrize("components", [None, 2, 0.9])
def test_many_outputs_are_reduced_with_honest_bands(components):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(2, 150))
    targets, new = (truth(rows)[:, ::2] @ mixing + 0.1 * rng.normal(size=(len(rows), 150)) for rows in (X, NEW))
    model = MultiOutputGP(n_components=components).fit(X, targets)
    mean, std = model.predict(NEW, return_std=True)
    assert np.std(mean - new) < 0.11 and 0.92 < np.mean(np.abs(mean - new) < 1.96 * std) < 0.98
    assert model.correlation_.shape == (150, 150)


def test_a_gross_error_counts_as_unseen():
    broken = Y.copy()
    broken[7, 2] = -999
    with pytest.warns(OutlierWarning, match="y2 in row 7"):
        model = MultiOutputGP().fit(X, broken)
    assert broken[7, 2] == -999 and model.outliers_.tolist() == [[7, 2]]
    assert np.abs(model.predict(NEW) - truth(NEW))[:, 2].mean() < 0.05


def test_awkward_targets():
    targets = np.column_stack([Y[:, 0], Y[:, 0], np.full(60, 7.0), np.where(np.arange(60) == 3, 2.0, np.nan)])
    targets[5] = np.nan
    for count in 3, 4:
        found = MultiOutputGP().fit(X, targets[:, :count]).predict(NEW)
        np.testing.assert_allclose(found[:, 2], 7.0, atol=1e-3)
        assert np.abs(found[:, 1] - truth(NEW)[:, 0]).mean() < 0.02
    assert MultiOutputGP().fit(X[:1], Y[:1]).predict(X[:1]) == pytest.approx(Y[:1])


@pytest.mark.parametrize(
    ("options", "targets", "message"),
    [
        ({}, Y * [1, np.nan, 1], "Output 1 holds only NaN"),
        ({}, Y * [1, np.inf, 1], "holds inf"),
        ({}, Y[:9], "must match"),
        ({"rank": -1}, Y, "rank must be"),
        ({"n_components": 2}, GAPS, "PCA needs complete"),
        ({"n_inducing": 4000, "kernel": []}, Y, "kernel must be"),
    ],
)
def test_mistakes_are_named(options, targets, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MultiOutputGP(**options).fit(X, targets)


def test_a_cycle_too_quick_for_random_rows_to_show_is_found():
    rng, hours = np.random.default_rng(0), np.arange(900.0)[:, None]
    targets = np.sin(2 * np.pi * hours / 24) * [4, -10] + rng.normal(0, 0.3, (900, 2))
    assert MultiOutputGP().fit(hours, targets).score(hours + 0.1, targets) > 0.95


@pytest.mark.parametrize("method", ["exact", "sparse"])
@pytest.mark.parametrize("gaps", [False, True])
def test_covariance_draws_slopes_and_more_rows(method, gaps):
    rng = np.random.default_rng(0)
    inputs, new = rng.random((60, 2)), rng.random((4, 2))
    targets = np.sin(4 * inputs[:, :1]) * [1, -20] + inputs[:, 1:] + rng.normal(size=(60, 2)) * [0.05, 1]
    targets[::3, 1] = np.nan if gaps else targets[::3, 1]
    model = MultiOutputGP(kernels.RBF(), method=method, n_inducing=25).fit(inputs[:40], targets[:40])
    model.partial_fit(inputs[40:], targets[40:])
    (term,), both, readout = model.prior_.terms, np.vstack([new, inputs]), model.readout_
    K = np.kron(term.kernel.matrix(both, both), term.B) + gaps * 10 * np.kron(np.ones((64, 64)), np.eye(2))
    y = ((targets - readout.center) / readout.matrix.diagonal()).ravel()
    seen, units = 8 + np.flatnonzero(np.isfinite(y)), np.tile(readout.matrix.diagonal(), 4)
    gain = np.linalg.solve((K + np.diag(np.tile(model.prior_.noise.value, 64)))[np.ix_(seen, seen)], K[seen, :8]).T
    found, covariance, slack = (
        model.predict_dist(new),
        model.covariance(new).reshape(8, 8),
        1 + 1e4 * (method != "exact"),
    )
    np.testing.assert_allclose((found.mean - readout.center).ravel() / units, gain @ y[seen - 8], atol=1e-6 * slack)
    expected = model.scale_ * (K[:8, :8] - gain @ K[seen, :8])
    np.testing.assert_allclose(covariance / np.outer(units, units), expected, atol=1e-7 * slack)
    np.testing.assert_allclose(np.einsum("ipip->ip", model.covariance(new, noise=True)), found.std**2)
    spread = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    np.testing.assert_allclose(
        np.cov(model.sample(new, 5000).reshape(-1, 8).T) / spread, covariance / spread, atol=0.07
    )
    up, down = (np.array(model.predict(new + np.array([h, 0]), True)) for h in (1e-4, -1e-4))
    np.testing.assert_allclose(np.array(model.predict_gradient(new))[..., 0], (up - down) / 2e-4, rtol=1e-3, atol=1e-3)
    assert len(model.loo().mean) == 60 and "skill" in model.health()


@pytest.mark.parametrize("gaps", [False, True])
def test_no_noise_interpolates(gaps):
    inputs = np.random.default_rng(0).random((25, 2))
    targets = np.column_stack([np.abs(inputs[:, 0] - 0.5), 100 * np.sin(9 * inputs.sum(axis=1))])
    given = np.where(gaps * (np.arange(50).reshape(25, 2) == 0), np.nan, targets)
    mean, std = MultiOutputGP(noise_std=0).fit(inputs, given).predict(inputs[1:], True)
    assert (np.abs(mean - targets[1:]) < 1e-3 * targets.std(axis=0)).all() and (std < 1e-3 * targets.std(axis=0)).all()
