"""The optimiser as a user meets it."""

import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from livegp import Optimizer, load, minimize
from livegp.optimize import Integer, Ordered, Real

SQUARE = {"a": (0, 1), "b": (0, 1)}
MIXED = {"rate": Real(1e-5, 1, log=True), "n": Integer(1, 40), "size": Ordered(["S", "M", "L"]), "k": ["x", "y", "z"]}


def bowl(p):
    return (p["a"] - 0.4) ** 2 + np.sin(2 * (p["b"] - 0.3)) ** 2


def mixed(p):
    return (np.log10(p["rate"]) + 3) ** 2 + (p["n"] - 17) ** 2 / 50 + "LMS".index(p["size"]) + (p["k"] != "y")


def search(f, space, budget, **options):
    return minimize(f, space, budget, progress=False, **options)


def points(optimizer):
    return [list(trial.params.values()) for trial in optimizer.trials]


@pytest.mark.parametrize("acquisition", ["ei", "ucb", "pi", "thompson"])
def test_each_acquisition_finds_a_minimum_in_batches(acquisition):
    optimizer = Optimizer(SQUARE, acquisition=acquisition)
    for _ in range(8):
        for point in optimizer.ask(3):
            optimizer.tell(point, bowl(point))
    assert optimizer.best.value < 2e-3 and not optimizer.pending
    assert pdist(points(optimizer)).min() > 1e-6


def test_a_mixed_space_is_solved():
    best = search(mixed, MIXED, 40).best
    assert best.params == {"rate": pytest.approx(1e-3, rel=0.1), "n": 17, "size": "L", "k": "y"}
    assert best.value == best.seen.value and best.mean == pytest.approx(best.value, abs=0.01)


def test_a_space_of_labels_alone_is_solved():
    space = {name: list("pqrs") for name in "abcdefg"}
    assert search(lambda p: sum(v != "r" for v in p.values()), space, 60).best.value == 0


def test_units_and_direction_change_nothing_else():
    plain = search(bowl, SQUARE, 10)
    space = {"a": (1e6, 1e6 + 1000), "b": (0, 1e-9)}
    scaled = search(
        lambda p: 5 - 1e7 * bowl({"a": (p["a"] - 1e6) / 1000, "b": p["b"] * 1e9}), space, 10, direction="maximize"
    )
    np.testing.assert_allclose((np.array(points(scaled)) - [1e6, 0]) / [1000, 1e-9], points(plain), atol=1e-4)
    assert scaled.best.mean == pytest.approx(5 - 1e7 * plain.best.mean, rel=0.01)


def test_a_batch_spreads_out_and_equals_single_asks():
    first, second = (search(lambda p: np.sin(9 * p["a"]) * np.cos(7 * p["b"]), SQUARE, 10) for _ in range(2))
    batch = first.ask(5)
    assert batch == [second.ask() for _ in range(5)] == first.pending
    assert pdist([list(point.values()) for point in batch]).min() > 0.01
    first.tell({name: round(value, 2) for name, value in batch[1].items()}, 0.0)
    assert first.pending == batch[:1] + batch[2:]


@pytest.mark.parametrize("f", [lambda p: p["a"], lambda p: 3.0, lambda p: round(p["a"]), lambda p: np.nan])
def test_it_neither_stalls_nor_repeats_when_nothing_is_left_to_gain(f):
    assert pdist(points(search(f, {"a": (0, 1)}, 60))).min() >= 1e-6


@pytest.mark.parametrize("penalty", [1e30, sys.float_info.max])
def test_a_huge_penalty_does_not_hide_the_minimum(penalty):
    assert search(lambda p: penalty if p["a"] > 0.8 else bowl(p), SQUARE, 35).best.value < 5e-3


@pytest.mark.parametrize("penalty", [lambda p: 1e4, lambda p: 1e30, lambda p: 1e10 * (1 + p["a"])])
@pytest.mark.parametrize(("sign", "direction"), [(1, "minimize"), (-1, "maximize")])
def test_penalties_give_the_suggestions_that_failures_do(penalty, sign, direction):
    penalised, failed = Optimizer(SQUARE, direction, n_initial=20), Optimizer(SQUARE, direction, n_initial=20)
    for p in Optimizer(SQUARE, n_initial=20).ask(20):
        penalised.tell(p, sign * (penalty(p) if p["a"] > 0.55 else bowl(p)))
        failed.tell(p, np.nan if p["a"] > 0.55 else sign * bowl(p))
    assert penalised.ask(2) == failed.ask(2) and not any(trial.failed for trial in penalised.trials)


def test_a_penalty_in_a_measured_constraint_is_a_failure_and_a_plateau_is_none():
    optimizer = Optimizer({"a": (0, 1)})
    for a in np.linspace(0, 1, 11):
        optimizer.tell({"a": a}, min(a, 0.5), [1e10 if a > 0.85 else a - 1])
    history = optimizer.history()
    assert history.results["failure"].y.tolist() == [0] * 9 + [1] * 2 and len(history.results["objective"].y) == 11
    assert history.eligible.tolist() == [True] * 9 + [False] * 2


@pytest.mark.parametrize("seed", range(3))
def test_results_over_many_orders_of_magnitude_are_told_apart(seed):
    best = search(lambda p: np.exp(40 * bowl(p)), SQUARE, 35, random_state=seed).best
    assert best.value < 1.01 and best.mean == pytest.approx(best.value, abs=0.02)


@pytest.mark.parametrize(("step", "batch"), [(1, 1), (0.5, 1), (0.1, 1), (1, 4)])
def test_rounded_settings_are_not_suggested_again(step, batch):
    optimizer = Optimizer({"T": (20, 80), "m": (0, 100)})
    for _ in range(32 // batch):
        for point in optimizer.ask(batch):
            T, m = (round(value / step) * step for value in point.values())
            optimizer.tell({"T": T, "m": m}, (T - 50.4) ** 2 + (m - 30.4) ** 2)
    assert len(np.unique(points(optimizer), axis=0)) == 32 and optimizer.best.value < 0.5 * step**2


def test_round_past_results_neither_limit_precision_nor_exhaust_a_range():
    past = [({"a": a / 100}, (a / 100 - 0.503) ** 2) for a in range(101)]
    best = search(lambda p: (p["a"] - 0.503) ** 2, {"a": (0, 1)}, 6, past=past).best
    assert best.params["a"] == pytest.approx(0.503, abs=5e-4)


@pytest.mark.parametrize(
    ("constraint", "point", "counts"),
    [
        ("a + b + c == 1", (0.333, 0.333, 0.333), True),
        ("a + b + c == 1", (0.3341, 0.3329, 0.3335), True),
        ("a + b + c == 1", (0.3, 0.3, 0.3), False),
        ("a + b + c <= 1", (0.167, 0.167, 0.667), True),
        ("a <= 2 / 3", (0.667, 0, 0), True),
        ("a <= 0.5", (0.503, 0, 0), False),
    ],
)
def test_a_told_point_may_miss_a_constraint_by_its_rounding(constraint, point, counts):
    optimizer = Optimizer(dict.fromkeys("abc", (0, 1)), constraints=constraint)
    optimizer.tell(dict(zip("abc", point, strict=True)), 1.0)
    assert (optimizer.best is not None) == counts


def test_a_converged_optimum_is_left_for_one_that_looks_worse():
    def wells(p):
        x = np.array(list(p.values()))
        return -np.exp(-10 * np.sum((x - 0.25) ** 2)) - 1.2 * np.exp(-40 * np.sum((x - 0.8) ** 2))

    space, rng = dict.fromkeys("abcd", (0, 1)), np.random.default_rng(0)
    start = [*(0.25 + 0.05 * rng.normal(size=(15, 4))), *rng.random((25, 4)), [0.7, 0.9, 0.7, 0.7]]
    past = [(p, wells(p)) for p in (dict(zip(space, x, strict=True)) for x in start)]
    assert search(wells, space, 50, past=past).best.value < -1.1


def test_a_lucky_value_is_not_taken_for_the_best():
    optimizer, rng = Optimizer({"a": (0, 1)}), np.random.default_rng(0)
    for a in np.linspace(0, 1, 60):
        optimizer.tell({"a": a}, 4 * (a - 0.7) ** 2 + 0.2 * rng.normal())
    optimizer.tell({"a": 0.4}, -0.5)
    best = optimizer.best
    assert best.seen.params == {"a": 0.4} and abs(best.params["a"] - 0.7) < 0.12
    assert abs(best.mean) < 3 * best.std < 0.3
    assert abs(np.median([point["a"] for point in optimizer.ask(3)]) - 0.7) < 0.2


def test_a_result_with_a_large_known_error_counts_for_little():
    optimizer = search(bowl, SQUARE, 20)
    assert not optimizer.tell({"a": 0.9, "b": 0.9}, -1.0, noise_std=10).surprising
    assert bowl(optimizer.best.params) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_a_failing_bound_is_learned_and_avoided(seed):
    def f(p):
        if p["a"] > 0.7:
            raise OverflowError("diverged")
        return (p["b"] - 0.3) ** 2 - p["a"]

    optimizer = search(f, SQUARE, 26, random_state=seed)
    assert sum(trial.failed for trial in optimizer.trials[6:]) <= 7 and optimizer.best.value < -0.68
    assert {trial.error for trial in optimizer.trials} == {None, "OverflowError: diverged"}


def test_random_failures_do_not_block_the_minimum():
    rng = np.random.default_rng(0)
    assert search(lambda p: None if rng.random() < 0.25 else bowl(p), SQUARE, 35).best.value < 1e-3


def test_measured_constraints_are_modelled_from_an_infeasible_start():
    def f(p):
        return p["a"] + p["b"], {"far": np.hypot(p["a"] - 0.8, p["b"] - 0.7) - 0.08}

    optimizer = search(f, SQUARE, 35)
    assert not any(trial.feasible for trial in optimizer.trials[:6])
    assert optimizer.best.seen.feasible and optimizer.best.value == pytest.approx(1.5 - 0.08 * 2**0.5, abs=0.005)


def test_past_results_replace_the_start_and_may_lie_outside_the_bounds():
    past = [(p, bowl(p)) for p in Optimizer(SQUARE).ask(15)]
    optimizer = search(bowl, {"a": (0.5, 1), "b": (0, 1)}, 4, past=[*past, ({"a": 0.4, "b": 0.3}, 0.0)])
    assert len(optimizer.trials) == 20 and optimizer.best.params == pytest.approx({"a": 0.5, "b": 0.3}, abs=0.02)


def test_a_mistyped_result_is_flagged():
    optimizer = search(bowl, SQUARE, 20)
    assert sum(trial.surprising for trial in optimizer.trials) <= 1
    point = optimizer.ask()
    trial = optimizer.tell(point, bowl(point) + 10)
    assert trial.surprising and trial.z > 4 and trial.expected == pytest.approx(bowl(point), abs=0.2)


def test_headroom_follows_the_true_regret_and_stops_the_search():
    assert Optimizer(SQUARE).headroom() == np.inf
    assert search(bowl, SQUARE, 6).headroom() > 1e-3
    stopped = search(bowl, SQUARE, 100, tolerance=1e-3)
    assert len(stopped.trials) < 40 and stopped.best.value < 1e-3


def test_saving_and_looking_change_no_suggestion(tmp_path):
    def step(optimizer, number):
        for point in optimizer.ask(2)[: 1 + number % 2]:
            optimizer.tell(point, np.nan if point["n"] > 35 else mixed(point), [point["n"] - 25])

    unbroken, resumed = (Optimizer(MIXED, constraints="n * rate < 5", random_state=3) for _ in range(2))
    for number in range(24):
        step(unbroken, number)
        step(resumed, number)
        if number % 3:
            resumed.save(tmp_path / "search.lgp")
            resumed = load(tmp_path / "search.lgp")
        else:
            assert resumed.headroom() >= 0 and (resumed.best or number < 6) and not resumed.exhausted
    assert points(resumed) == points(unbroken) and resumed.pending == unbroken.pending


def test_an_interrupted_search_keeps_its_results_and_resumes(tmp_path):
    calls, options = [], {"constraints": lambda p: p["a"] < p["b"], "checkpoint": tmp_path / "search.lgp"}

    def interrupted(p):
        calls.append(p)
        if len(calls) == 11:
            raise KeyboardInterrupt
        return bowl(p)

    with pytest.raises(KeyboardInterrupt) as stop:
        search(interrupted, SQUARE, 16, **options)
    assert len(stop.value.optimizer.trials) == 10
    with pytest.raises(ValueError, match="Give the constraints again"):
        load(options["checkpoint"]).ask()
    with pytest.raises(ValueError, match="Use another file"):
        search(bowl, MIXED, 16, **options)
    unbroken = search(bowl, SQUARE, 16, constraints=options["constraints"])
    assert points(search(interrupted, SQUARE, 16, **options)) == points(unbroken) and len(calls) == 17


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"a": 0.5}, 1.0), "with the keys"),
        (({"a": 0.5, "b": np.nan}, 1.0), "'b' must be a finite number"),
        (({"a": 0.5, "b": 1e9}, 1.0), "Check its unit"),
        (({"a": 0.5, "b": 0.5}, "1.0"), "one number"),
        (({"a": 0.5, "b": 0.5}, np.ones(2)), "one number"),
        (({"a": 0.5, "b": 0.5}, 1.0, {"safe": True}), "one number"),
        (({"a": 0.5, "b": 0.5}, 1.0, None, -1), "noise_std"),
    ],
)
def test_a_refused_result_changes_nothing(arguments, message):
    optimizer = Optimizer(SQUARE)
    optimizer.reserve({"a": 0.5, "b": 0.5})
    with pytest.raises(ValueError, match=message):
        optimizer.tell(*arguments)
    assert len(optimizer.pending) == 1 and not optimizer.trials and optimizer.best is None


def test_minimize_shows_progress_stops_when_exhausted_and_reports_a_broken_function(capsys):
    assert len(minimize(lambda p: 1 / p["n"], {"n": range(4)}, 10).trials) == 4
    shown = capsys.readouterr().err
    assert all(text in shown for text in ("4/10", "best 0.333333", "1 failed", "ZeroDivisionError", "exhausted"))
    with pytest.raises(RuntimeError, match="KeyError"):
        search(lambda p: p["typo"], SQUARE, 5)


def test_thousands_of_results_are_thinned_without_losing_the_best():
    optimizer = Optimizer(SQUARE)
    for a, b in np.random.default_rng(0).random((1300, 2)):
        optimizer.tell({"a": a, "b": b}, bowl({"a": a, "b": b}))
    assert optimizer.best.value == min(trial.value for trial in optimizer.trials) > bowl(optimizer.ask())


@pytest.mark.parametrize("dearest", [3.0, 3e4])
def test_dear_results_that_alone_meet_a_limit_are_no_penalties(dearest):
    optimizer = Optimizer({"machine": ["a", "b", "c"], "threads": (1.0, 8.0)})
    for threads in 1.0, 4.0, 8.0:
        for machine, cost in zip("abc", (0.1, 0.2, dearest), strict=True):
            optimizer.tell({"machine": machine, "threads": threads}, cost, -1.0 if machine == "c" else 1.0)
    assert optimizer.best.value == dearest


@pytest.mark.parametrize("plateau", [0.01, 0.9, 1e10])
@pytest.mark.parametrize(("count", "good"), [(8, 4), (8, 1), (20, 18)])
@pytest.mark.parametrize(("sign", "direction"), [(1, "minimize"), (-1, "maximize")])
def test_a_plateau_that_was_measured_is_predicted(plateau, count, good, sign, direction):
    optimizer, a = Optimizer({"a": (0, 1)}, direction), np.linspace(0, 1, count)
    values = sign * np.where(np.arange(count) < good, 1e-4 * (2 + np.sin(5 * a)), plateau)
    for x, value in zip(a, values, strict=True):
        optimizer.tell({"a": x}, value)
    found = optimizer.predict([{"a": x} for x in a])
    assert (np.abs(found.mean - values) < 4 * found.std).all()
    if good > 1:
        assert found.mean[-1] == pytest.approx(values[-1], rel=0.1) and abs(found.mean[0]) < 1e-3


def test_the_band_spans_the_edge_of_a_plateau_and_more_of_it_is_no_surprise():
    optimizer, rng = Optimizer({"a": (0, 1)}), np.random.default_rng(0)
    for a in rng.permutation(np.linspace(0, 1, 12)):
        optimizer.tell({"a": a}, 0.9 + 2e-4 * rng.normal() if a > 0.5 else 1e-4 * (1 + a))
    low, high = optimizer.predict({"a": 0.5}).interval(0.99)
    assert low < 1e-4 and high > 0.9 and optimizer.predict({"a": 0.2}).std < 1e-4
    trial = optimizer.tell({"a": 0.77}, 0.9001)
    assert trial.expected == pytest.approx(0.9, abs=0.01) and not trial.surprising
