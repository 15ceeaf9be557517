"""The optimiser's special rules. Each test fails without its rule."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

from livegp import Optimizer
from livegp.inference.exact import Data
from livegp.optimize.ascent import ascend, maximise
from livegp.optimize.candidates import Visited
from livegp.optimize.space import Space
from livegp.optimize.surrogates import Selection, Surrogate, objective_priors, updated

LINE = {"a": (0, 1)}


def told(a, values, **options):
    optimizer = Optimizer(LINE, **options)
    for x, value in zip(a, values, strict=True):
        optimizer.tell({"a": x}, value)
    return optimizer


def learned(a, y, selection=None):
    selection = selection or Selection(objective_priors(Space(LINE)))
    return updated(selection, Data(a[:, None], y, np.full(len(y), np.nan)), warped=True)


def test_a_few_noisy_results_may_agree_by_chance():
    prior = objective_priors(Space(LINE))[0]
    results = Data(np.full((7, 1), 0.5), np.array([1.0, 1.01, 1.02, 2.0, 2.5, 3.0, 1.7]), np.full(7, np.nan))
    assert not Surrogate(Selection((replace(prior, noise=prior.noise.at(1.0)),)), results).lack_of_fit


def test_a_failed_point_stops_drawing_the_search():
    optimizer, rng = told([0, 0.1, 0.2, 0.3, 0.9], [1.0, 0.8, 0.9, 0.7, np.nan]), np.random.default_rng(0)
    U = np.array([[0.9]])
    objective = optimizer._log.models().acquisition("ei", U[:0], U, rng).terms[0].fantasies
    assert objective.at(U)[1] < 1e-3


def test_noise_is_found_by_a_model_that_had_learned_none():
    optimizer, rng = Optimizer(dict.fromkeys("abc", (0, 1))), np.random.default_rng(3)
    for a, b, c in rng.random((70, 3)):
        optimizer.tell({"a": a, "b": b, "c": c}, np.sin(5 * a) * np.cos(3 * b) + 0.3 * rng.normal())
    assert optimizer.predict(optimizer.best.params).std > 0.15


def test_learning_starts_again_when_results_turn_out_to_be_penalties():
    a = np.linspace(0, 1, 20)
    assert learned(a[:10], a[:10] ** 2, learned(a, a**2)).rows == 10


def test_one_wild_result_only_says_bad():
    a = np.linspace(0, 1, 15)
    wild, wilder = (told(a, np.where(a == 1, value, np.sin(6 * a))) for value in (1e4, 1e5))
    surrogate = wild._log.models().objective
    results = wilder.history().results["objective"]
    assert Surrogate(wild._log.models().selections["objective"], results).data.y == pytest.approx(surrogate.data.y)
    assert wilder.predict({"a": 1}).mean == pytest.approx(1e5, rel=0.01)


def test_points_chosen_without_a_model_do_not_crowd_the_faces():
    points = Optimizer(dict.fromkeys("abcd", (0, 1)), n_initial=0).ask(16)
    offsets = np.abs(np.array([list(point.values()) for point in points]) - 0.5)
    assert offsets.mean() < 0.33


def test_a_miss_in_the_last_digits_and_a_known_penalty_are_no_surprise():
    a = np.linspace(0, 1, 20)
    optimizer = told(a, (a - 0.3) ** 2, noise_std=0)
    trial = optimizer.tell({"a": 0.5}, 0.041)
    assert abs(trial.z) > 4 and not trial.surprising
    first, second = (optimizer.tell({"a": x}, 1e10) for x in (0.33, 0.77))
    assert first.surprising and second.z > 4 and not second.surprising


def test_a_distant_peak_is_reached_though_local_candidates_score_higher():
    def score(U):
        near, far = -50 * (U[:, 0] - 0.1) ** 2, 1 - 200 * (U[:, 0] - 0.8) ** 2
        return np.maximum(near, far), lambda: np.where((near > far)[:, None], -100 * (U - 0.1), -400 * (U - 0.8))

    U = np.r_[np.linspace(0.68, 0.72, 8), np.linspace(0.09, 0.11, 8)][:, None]
    assert maximise(score, Space(LINE), U, Visited(U[:0], U[:0]))[0] == pytest.approx(0.8, abs=0.01)


def test_the_ascent_follows_a_constraint():
    space, gaps = Space(dict.fromkeys("abcd", (0, 1))), []
    space.constrain("a + b + c + d <= 1")
    for rng in map(np.random.default_rng, range(40)):
        root, centre = rng.normal(size=(6, 4)) * 3, rng.uniform(0.3, 1, 4)

        def score(U, root=root, centre=centre):
            images = (U - centre) @ root.T
            return -(images**2).sum(axis=1), lambda: -2 * images @ root

        reached = ascend(score, space, space.settle(rng.random((4, 4))), space.continuous, np.full(4, 0.1))
        inside = optimize.LinearConstraint(np.ones(4), ub=1)
        expected = optimize.minimize(lambda u: -score(u[None])[0][0], centre, bounds=[(0, 1)] * 4, constraints=inside)
        gaps.append(-expected.fun - score(reached)[0].max())
    assert np.median(gaps) < 0.005


def test_the_ascent_recovers_from_a_step_over_a_cliff():
    def score(U):
        over = np.maximum(U - 0.7, 0)
        return (5 * U - 1e6 * over**2)[:, 0], lambda: 5 - 2e6 * over

    assert ascend(score, Space(LINE), np.array([[0.4]]), np.array([True]), np.array([0.4])) > 0.68
