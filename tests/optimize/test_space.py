"""Dimensions, designs and known constraints."""

import numpy as np
import pytest

from livegp import Optimizer
from livegp.optimize import Categorical, Integer, Ordered, Real, SpaceExhausted
from livegp.optimize.space import Space

MIXED = {
    "real": (-3, 5),
    "log": Real(1e-6, 10, log=True),
    "dial": Real(0.1, 0.7, step=0.1),
    "whole": Integer(-2, 9),
    "wide": Integer(1, 10**6, log=True),
    "even": range(0, 10, 2),
    "level": Ordered(["low", "medium", "high"]),
    "any": [None, 1, True, "1", (2, 3)],
}


def test_points_survive_encoding_and_have_plain_types():
    space = Space(MIXED)
    U = space.snap(np.vstack([np.random.default_rng(0).random((300, 8)), np.zeros(8), np.ones(8)]))
    points = space.decode(U)
    np.testing.assert_allclose([space.encode(point) for point in points], U, atol=1e-12)
    assert {point["dial"] for point in points} == {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7}
    assert {point["even"] for point in points} == {0, 2, 4, 6, 8}
    assert [type(value) for value in points[0].values()][:6] == [float] * 3 + [int] * 3
    assert [(point["log"], point["wide"]) for point in points[-2:]] == [(1e-6, 1), (10, 10**6)]
    assert 1e-3 < np.median([point["log"] for point in points]) < 1e-2


@pytest.mark.parametrize("one_by_one", [False, True])
def test_the_start_is_a_latin_hypercube(one_by_one):
    optimizer = Optimizer({"a": (0, 10), "b": Real(1, 1e10, log=True), "c": Integer(0, 9), "d": ["x", "y"]})
    points = [optimizer.ask() for _ in range(10)] if one_by_one else optimizer.ask(10)
    for slices in zip(*((int(p["a"]), int(np.log10(p["b"])), p["c"]) for p in points), strict=True):
        assert sorted(slices) == list(range(10))
    assert sum(point["d"] == "x" for point in points) == 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Real(1, 1), "low < high"),
        (lambda: Real(0, np.inf), "finite"),
        (lambda: Real(0, 1, log=True), "above 0"),
        (lambda: Real(0, 1, 0.1), "step="),
        (lambda: Integer(0.5, 3), "whole"),
        (lambda: Categorical("abc"), "list of choices"),
        (lambda: Ordered([1, 2, 1]), "twice"),
        (lambda: Optimizer({}), "dict of 1 to 200"),
        (lambda: Optimizer({"x": (1, 2, 3)}), "Input 'x'"),
        (lambda: Optimizer({"x": (0, 1)}, "max"), "maximize"),
        (lambda: Optimizer({"x": (0, 1)}).ask(0), "whole number"),
        (lambda: Optimizer({"x": (0, 1)}, constraints="y < 1"), "no input 'y'"),
        (lambda: Optimizer({"x": (0, 1)}, constraints="x + 1"), "not a comparison"),
        (lambda: Optimizer({"x": (0, 1)}, constraints="print(x) < 1"), "not arithmetic"),
        (lambda: Optimizer({"x": (0, 1)}, constraints="x.real < 1"), "not arithmetic"),
        (lambda: Optimizer({"x": ["a", "b"]}, constraints="x * 9e9 < 1"), "calculates with text"),
        (lambda: Optimizer({"x": (0, 1)}, constraints="x > 2").ask(), "no point that meets"),
        (lambda: Optimizer({"x": (0, 1)}, constraints=lambda p: p["x"] - 1).ask(), "must return True"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("space", "constraints", "holds"),
    [
        (dict.fromkeys("ab", (0, 1)), "a + b <= 1", lambda a, b: a + b <= 1),
        (dict.fromkeys("ab", (0, 1)), lambda p: p["a"] < p["b"] ** 2, lambda a, b: a < b**2),
        (dict.fromkeys("ab", (0, 1)), "0.499 < a**2 + b**2 < 0.5", lambda a, b: 0.499 < a**2 + b**2 < 0.5),
        (dict.fromkeys("abcde", (0, 1)), "a + b + c + d + e == 1", lambda *v: abs(sum(v) - 1) < 1e-11),
        (dict.fromkeys("abc", Integer(0, 500)), "a + b + c == 500", lambda *v: sum(v) == 500),
        (dict.fromkeys("abc", Real(0, 1, step=0.1)), "a + b + c == 0.6", lambda *v: abs(sum(v) - 0.6) < 1e-11),
        ({"T (°C)": (0, 1), "n": [1, 2, 4]}, "`T (°C)` * n <= 0.5", lambda t, n: t * n <= 0.5),
        ({"a": (0, 1), "k": ["x", "y"]}, "k != 'x' or a < 0.2", lambda a, k: k == "y" or a < 0.2),
    ],
)
def test_known_constraints_are_always_met(space, constraints, holds):
    optimizer = Optimizer(space, "maximize", constraints=constraints)
    for _ in range(8):
        for point in optimizer.ask(3):
            assert holds(*point.values())
            optimizer.tell(point, sum((j + 1) * v for j, v in enumerate(point.values()) if not isinstance(v, str)))
    assert len({tuple(trial.params.values()) for trial in optimizer.trials}) == 24


def test_a_small_space_is_tried_once_over_and_then_exhausted():
    optimizer = Optimizer({"n": Integer(1, 4), "k": ["a", "b", "c"], "fixed": [7]}, constraints="n != 2")
    for _ in range(7):
        point = optimizer.ask()
        optimizer.tell(point, point["n"])
    assert not optimizer.exhausted
    last = optimizer.ask(5)
    assert len(last) == 2 and optimizer.exhausted
    assert len({tuple(point.values()) for point in [*last, *(trial.params for trial in optimizer.trials)]}) == 9
    with pytest.raises(SpaceExhausted):
        optimizer.ask()
    optimizer.cancel(last[0])
    assert optimizer.ask() == last[0]
    optimizer.repeats = True
    assert optimizer.ask()["n"] in (1, 3, 4)


@pytest.mark.parametrize(
    "dimension",
    [Integer(2**60, 2**60 + 20), Integer(2**70, 2**70 + 60, log=True, step=3), range(-(2**62) - 20, -(2**62) + 1)],
)
def test_integers_past_the_precision_of_floats_are_exact(dimension):
    optimizer = Optimizer({"n": dimension})
    given = optimizer.space.dimensions["n"]
    for point in optimizer.ask(30):
        optimizer.tell(point, abs(point["n"] - given.low - 9))
    assert sorted(trial.params["n"] for trial in optimizer.trials) == list(range(given.low, given.high + 1, given.step))
    assert optimizer.best.params == {"n": given.low + 9} and optimizer.exhausted


def test_the_widest_range_of_numpy_integers_is_searched():
    optimizer = Optimizer({"n": Integer(np.int64(-(2**63)), np.int64(2**63 - 1)), "m": range(2**80)})
    for _ in range(20):
        point = optimizer.ask()
        optimizer.tell(point, (point["n"] / 2**63 - 0.3) ** 2 - point["m"] / 2**80)
    assert optimizer.best.value < -0.999 and optimizer.best.params["m"] < 2**80
