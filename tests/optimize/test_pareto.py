"""Several objectives: the hypervolume against brute force and sampling, and whole searches."""

import math
from itertools import combinations

import numpy as np
import pytest

import livegp
from livegp import Optimizer, minimize
from livegp.optimize.hypervolume import Region
from livegp.optimize.pareto import bounding_box, hypervolume, undominated
from livegp.optimize.warping import Warp

SPACE, BOTH = {"a": (0, 1), "b": (0, 1)}, ["minimize", "maximize"]


def trade(p):
    """Its front is b = 0.3, along the whole of a."""
    miss = 4 * (p["b"] - 0.3) ** 2
    return [p["a"] + miss, p["a"] ** 0.5 - miss]


def search(f, budget, direction=BOTH, **options):
    return minimize(f, SPACE, budget, direction=direction, progress=False, **options)


def by_inclusion_and_exclusion(Y):
    subsets = (list(rows) for size in range(len(Y)) for rows in combinations(range(len(Y)), size + 1))
    return sum(-((-1) ** len(rows)) * (1 - Y[rows].max(axis=0)).clip(0).prod() for rows in subsets)


@pytest.mark.parametrize("m", [2, 3, 4, 6])
@pytest.mark.parametrize("digits", [1, 9])
def test_the_front_and_its_hypervolume_match_brute_force_with_ties_too(m, digits):
    for seed in range(5):
        Y = np.random.default_rng(seed).uniform(0, 1.1, (8, m)).round(digits)
        Y[7] = Y[0]
        assert undominated(Y).tolist() == [i for i, y in enumerate(Y) if not ((y >= Y).all(1) & (y > Y).any(1)).any()]
        assert hypervolume(Y, np.zeros(m), np.ones(m)) == pytest.approx(by_inclusion_and_exclusion(Y), abs=1e-12)


@pytest.mark.parametrize("m", [2, 3])
def test_expected_improvement_is_the_mean_gain_of_sampled_results(m):
    rng, warp = np.random.default_rng(m), Warp(0.0, 1e9, spread=1e-9)
    Y, mean, std = rng.random((5, m)), np.full((1, m), 0.4), np.linspace(0.1, 0.3, m)[None]
    draws, places = mean + std * rng.standard_normal((400_000, m)), rng.uniform(-1, 1, (400_000, m))
    gained = (draws < places).all(axis=1) & ~(places[:, None] > Y).all(axis=2).any(axis=1)
    found = Region(Y, np.ones(m), [warp] * m, np.ones(m)).improvement(mean, std)[0, 0]
    assert found == pytest.approx(2**m * gained.mean(), rel=0.05)


@pytest.mark.parametrize(("noise", "pending"), [(0.0, 0), (0.1, 2)])
def test_gradients_match_finite_differences(noise, pending):
    optimizer, rng = Optimizer(SPACE, ["minimize"] * 3, noise_std=noise), np.random.default_rng(0)
    for p in optimizer.ask(10):
        values = np.array([np.sin(7 * p["a"]), np.exp(3 * p["b"]), np.cos(5 * p["a"] + 4 * p["b"])])
        optimizer.tell(p, values + noise * rng.normal(size=3), [np.sin(9 * p["b"]) - 0.5])
    U = rng.random((12, 2))
    score = optimizer._log.models().acquisition("ei", U[:pending], U, rng)
    for j, step in enumerate(1e-5 * np.eye(2)):
        slope = (score(U[2:] + step)[0] - score(U[2:] - step)[0]) / 2e-5
        np.testing.assert_allclose(score(U[2:])[1]()[:, j], slope, rtol=5e-3, atol=1e-3)


def test_a_point_that_is_barely_best_in_one_objective_does_not_stretch_the_box():
    front = np.array([[0.0, 1.0], [0.5, 0.5], [1.0, 0.0], [-1e-6, 5.0]])
    assert bounding_box(front, front)[1][1] < 2


@pytest.mark.parametrize("batch", [1, 4])
def test_the_front_is_covered_in_any_units(batch):
    optimizer = Optimizer(SPACE, BOTH)
    for _ in range(24 // batch):
        for p in optimizer.ask(batch):
            optimizer.tell(p, np.array(trade(p)) * [1e6, 1e-3] + [0, 50])
    a = [trial.params["a"] for trial in optimizer.pareto if abs(trial.params["b"] - 0.3) < 0.05]
    assert a == sorted(a) and np.diff([0, *a, 1]).max() < 0.15
    found = optimizer.predict({"a": 0.49, "b": 0.3})
    assert (found.mean - [0, 50]) / [1e6, 1e-3] == pytest.approx([0.49, 0.7], abs=0.02)
    assert 0 < optimizer.headroom() < 0.01


def test_untried_corners_are_screened():
    found = search(trade, 8)
    found.tell({"a": 0, "b": 1}, trade({"a": 0, "b": 1}))
    visited = found._log.visited(np.empty((0, 2)))
    screened = found._log.models().candidates(visited, np.random.default_rng(0)).tolist()
    assert [1, 1] in screened and [0, 1] not in screened


def test_the_scale_bends_only_past_the_front():
    def knees(f):
        return [each.relative_knee for each in search(f, 14, ["minimize"] * 2)._log.models().selections.values()]

    assert min(knees(lambda p: [math.exp(8 * p["a"]), math.exp(-8 * p["a"])])) >= 1
    assert max(knees(lambda p: [math.exp(12 * p["b"] + p["a"]), math.exp(12 * p["b"] - p["a"])])) < 1


def test_constraints_failures_and_noise_keep_to_the_allowed_part_of_the_front():
    rng = np.random.default_rng(0)

    def f(p):
        values = trade(p) + 0.01 * rng.normal(size=2)
        return [values[0], None if p["b"] > 0.8 else values[1]], {"load": p["a"] - 0.7}

    found = search(f, 28, constraints="a >= 0.2")
    a = [trial.params["a"] for trial in found.pareto]
    assert len(a) >= 8 and 0.2 <= min(a) < 0.25 and 0.65 < max(a) <= 0.7
    assert sum(not trial.feasible for trial in found.trials[6:]) <= 7


@pytest.mark.parametrize("second", [lambda loss: 7.0, lambda loss: -3 * loss])
def test_objectives_that_do_not_conflict_lead_to_the_one_best_point(second):
    def f(p):
        loss = (p["a"] - 0.6) ** 2 + (p["b"] - 0.3) ** 2
        return loss, second(loss)

    assert search(f, 16).pareto[0].value[0] < 1e-3


def test_a_search_that_has_found_nothing_feasible_goes_on_to():
    found = search(lambda p: (trade(p), math.dist(p.values(), (0.8, 0.8)) - 0.08), 16)
    assert not any(trial.feasible for trial in found.trials[:6]) and found.pareto


def test_a_saved_search_continues_exactly(tmp_path):
    found = search(trade, 10, noise_std=[0.01, None], checkpoint=tmp_path / "run.lgp")
    loaded = livegp.load(tmp_path / "run.lgp")
    assert loaded.pareto == found.pareto and loaded.ask(2) == found.ask(2)
    assert len(search(trade, 11, checkpoint=tmp_path / "run.lgp").trials) == 11


def test_misuse_names_the_remedy_and_records_nothing():
    optimizer = Optimizer(SPACE, BOTH)
    for value in 1.0, [1.0], [1, 2, 3], {"x": 1, "y": 2}:
        with pytest.raises(ValueError, match="list of 2 numbers"):
            optimizer.tell({"a": 0, "b": 0}, value)
    assert optimizer.trials == optimizer.pareto == [] and optimizer.headroom() == math.inf
    with pytest.raises(ValueError, match=r"optimizer\.pareto"):
        _ = optimizer.best
    with pytest.raises(ValueError, match="1 to 6 directions"):
        Optimizer(SPACE, ["minimize"] * 7)
    with pytest.raises(ValueError, match="acquisition"):
        Optimizer(SPACE, BOTH, acquisition="ucb")
