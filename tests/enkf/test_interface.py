"""EnKFGP's options, members and contract."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import livegp
from livegp import EnKFGP, Parameter, fixed, kernels

ROWS = np.arange(2400)
X = np.random.default_rng(0).uniform(-3, 3, (len(ROWS), 2))
Y = np.sin(2 * X[:, 0]) + np.random.default_rng(1).normal(0, 0.1, len(ROWS))
GRID = np.linspace(-3, 3, 30)


def table(prediction):
    return np.array([getattr(prediction, name) for name in ("mean", "std", "latent_std", "z", "alarm", "shift")])


def trained(rows=400, **options):
    model = EnKFGP(**options)
    model.learn_many(X[:rows, 0], Y[:rows])
    return model


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"variant": "resample", "inducing": 12, "evidence": True},
        {"variant": "liu-west", "analysis": "perturbed", "inducing": 12},
    ],
)
def test_chunks_predictions_saving_and_pickling_change_no_bit(options, tmp_path):
    x, y = X + ROWS[:, None] / 400, Y + 3 * (ROWS > 1300) + np.sin(ROWS / 90)
    x[::41, 1], y[::37], y[500] = np.nan, np.nan, -999
    whole, model = EnKFGP(**options), EnKFGP(**options)
    expected, found = table(whole.learn_many(x, y)), []
    for number, rows in enumerate(np.split(ROWS, [1, 3, 140, 1290, 1310, 2100])):
        if len(rows) > 200:
            found.append(table(model.learn_many(x[rows], y[rows])))
        else:
            for i in rows:
                before, result = model.predict_one(x[i]), model.learn_one(x[i], y[i])
                assert (before.mean, before.std) == (result.mean, result.std)
                found.append(table(result)[:, None])
        model.sample(x[:3])
        model.save(tmp_path / "model.lgp")
        model = livegp.load(tmp_path / "model.lgp") if number % 2 else pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(np.hstack(found), expected)
    assert model.scores() == whole.scores()
    np.testing.assert_array_equal(model.member_scores(), whole.member_scores())


def test_the_first_rows_have_a_wide_band_and_are_learned():
    model = EnKFGP()
    assert model.hyperparameters == {}
    assert 1 < model.predict_one(0.5).std < np.inf
    model.learn_one(0.5, 1000.0)
    assert model.predict_one(0.5).mean == pytest.approx(1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "both"}, "'joint'"),
        ({"analysis": "exact"}, "'sqrt'"),
        ({"n_members": 1}, "n_members"),
        ({"n_members": 50_000, "inducing": 1000}, "at most"),
        ({"inducing": 2.5}, "whole number"),
        ({"inducing": [0.0, np.nan]}, "NaN"),
        ({"inducing": GRID, "placement": "grid"}, "nothing to place"),
        ({"kernel": kernels.Linear(), "evidence": True}, "stationary"),
        ({"kernel": kernels.RBF() + kernels.White()}, "noise_std"),
        ({"neighbors": 8, "evidence": False}, "remembers none"),
        ({"kernel": "rbf"}, "RBF"),
        ({"noise_std": -1}, "noise_std"),
        ({"process_noise": -1}, "negative"),
        ({"process_noise": [1, 2]}, "per point"),
        ({"random_walk": {"scale": 0.1}}, "'lengthscale'"),
        ({"inflation": 0.9}, "inflation"),
        ({"alarm_rate": 2.0}, "alarm_rate"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        EnKFGP(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inducing": GRID}, "columns"),
        ({"inducing": 9, "placement": "quantile"}, "diagonal"),
        ({"inducing": 3, "placement": "grid"}, "at least 4"),
    ],
)
def test_options_that_do_not_suit_the_inputs_leave_the_model_unstarted(options, message):
    model = EnKFGP(**options)
    with pytest.raises(ValueError, match=message):
        model.learn_one(X[0], 1.0)
    assert model.learn_one(0.5, 1.0).std > 0


def test_placements():
    def points(inputs, **options):
        model = EnKFGP(inducing=16, kernel=kernels.RBF(), **options)
        model.learn_many(inputs[:128], Y[:128])
        return model.inducing_points

    skewed = np.exp(X[:, 0])
    np.testing.assert_allclose(points(X[:, 0])[:, 0], np.linspace(X[:128, 0].min(), X[:128, 0].max(), 16))
    assert np.median(points(skewed, placement="quantile")) == pytest.approx(np.median(skewed[:128]), rel=0.3)
    assert [len(np.unique(column)) for column in points(X, placement="grid").T] == [4, 4]
    clustered = points(X)
    assert len(clustered) == 16
    np.testing.assert_array_equal(np.ptp(clustered, axis=0), np.ptp(X[:128], axis=0))
    assert abs(np.corrcoef(clustered.T)[0, 1]) < 0.5


def test_the_ensemble_is_sized_from_the_state():
    assert EnKFGP(inducing=200).n_members >= 400
    assert len(trained(n_members=20).inducing_points) <= 8


def test_too_few_members_warn_and_are_localised():
    def far_band(**options):
        options["evidence"] = True  # the recursive filter's cycles restore the spread by themselves
        with pytest.warns(UserWarning, match="few"):
            model = EnKFGP(n_members=10, inducing=np.linspace(-3, 12, 40), kernel=kernels.RBF(fixed(1.0)), **options)
        model.learn_many(X[:800, 0], Y[:800])
        return model.predict_one(10.0).latent_std

    assert far_band() > 2 * far_band(localization=np.inf)


def test_bounds_hold_for_every_member():
    model = trained(kernel=kernels.RBF(Parameter(bounds=(0.2, 0.4))), noise_std=Parameter(bounds=(0.2, 1.0)))
    members = model.member_hyperparameters
    assert members["lengthscale"].shape == (model.n_members, 1)
    assert 0.35 < members["lengthscale"].min() <= members["lengthscale"].max() <= 0.4 + 1e-12
    assert members["noise_std"].min() >= 0.2 - 1e-12


@pytest.mark.parametrize("evidence", [True, False])
def test_the_pull_holds_a_hyperparameter_near_its_start(evidence):
    def noise(pull):
        options = {"kernel": kernels.RBF(1.0), "noise_std": Parameter(0.15), "evidence": evidence}
        return trained(pull=pull, **options).hyperparameters["noise_std"]

    assert noise(0.5) == pytest.approx(0.15, rel=0.1)
    assert noise(0.0) < 0.12


def test_the_random_walk_and_the_resampling_interval_set_the_members_variety():
    def variety(**options):
        models = (trained(900, inducing=GRID, random_state=seed, **options) for seed in range(4))
        return np.mean([np.log(model.member_hyperparameters["noise_std"]).std() for model in models])

    assert variety(random_walk={"noise": 0.05}) > 2 * variety(random_walk=0)
    rarely = variety(variant="resample", random_walk=0, resample_interval=10_000)
    assert rarely > 2 * variety(variant="resample", random_walk=0, resample_interval=2)


def test_process_noise_accumulates_in_forecasts_up_to_the_prior():
    model = trained(inducing=GRID, kernel=kernels.RBF(fixed(1.0), variance=fixed(1.0)), process_noise=1e-3)
    variance = model.forecast(10_000, np.zeros(10_000)).latent_std ** 2
    assert (np.diff(variance) > 0).all()
    assert variance[10] - variance[0] == pytest.approx(0.01, rel=0.35)
    assert variance[-1] < 2


def test_process_noise_per_point_acts_only_there():
    model = trained(inducing=GRID, kernel=kernels.RBF(fixed(0.6)), process_noise=np.where(GRID > 0, 1e-2, 0))
    still, drifting = model.predict_many([-2.5, 2.5], t=1000).latent_std
    assert drifting > 5 * still


@pytest.mark.parametrize("options", [{}, {"inducing": 12}])
def test_samples_are_smooth_functions_with_the_predicted_spread(options):
    model, grid = trained(n_members=2000 if options else None, **options), np.linspace(-3, 9, 200)
    samples, predicted = model.sample(grid), model.predict_many(grid)
    assert samples.shape == (model.n_members, 200)
    np.testing.assert_allclose(samples.std(axis=0), predicted.latent_std, rtol=0.2)
    assert (np.abs(samples.mean(axis=0) - predicted.mean) < 0.3 * predicted.latent_std).all()
    assert np.corrcoef(samples[:, -1], samples[:, -2])[0, 1] > 0.9


def test_member_scores_scatter_about_the_noise():
    scores = trained(2400).member_scores()
    assert 0.09 < np.median(scores) < 0.2
    assert scores.std() > 0


def test_a_falling_series_is_expected_to_cross_a_threshold():
    model = EnKFGP()
    model.learn_many(None, 10 - 0.01 * ROWS[:300] + 0.1 * (Y - np.sin(2 * X[:, 0]))[:300])
    chance = model.crossing_probability(6.7, 60, direction="below")
    assert chance[10] < 0.05
    assert chance[-1] > 0.9


def test_a_second_process_compiles_nothing_and_stays_light():
    trained()
    code = (
        "import sys, livegp; livegp.EnKFGP().learn_many(range(20), range(20));"
        "assert not {'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "compiling" not in result.stderr


def test_the_learned_kernel_is_the_one_that_the_hyperparameters_describe():
    model = trained()
    values = model.hyperparameters
    assert model.learned_kernel([0.0])[0, 0] == pytest.approx(values["variance"])
    assert model.learned_kernel.lengthscale.value == pytest.approx(values["lengthscale"])
