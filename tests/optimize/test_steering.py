"""A user's kernel, fixed inputs, and active learning."""

import numpy as np
import pytest

import livegp
from livegp import Optimizer, kernels, minimize
from livegp.optimize import Integer, Real, SpaceExhausted
from livegp.optimize.active import VarianceReduction

SQUARE = {"a": (0, 1), "b": (0, 1)}


def test_a_kernel_is_in_the_users_units_and_is_saved(tmp_path):
    optimizer = Optimizer({"hour": (0, 240)}, kernel=kernels.Periodic(period=24))
    for hour in np.linspace(0, 46, 12):
        optimizer.tell({"hour": hour}, 500 + 100 * np.sin(hour * np.pi / 12))
    assert optimizer.predict({"hour": 222}).mean == pytest.approx(600, abs=5)
    assert optimizer.ask()["hour"] % 24 == pytest.approx(18, abs=1)
    optimizer.save(tmp_path / "search.lgp")
    assert livegp.load(tmp_path / "search.lgp").ask() == optimizer.ask()


@pytest.mark.parametrize("kernel", [kernels.Matern(), kernels.RBF(columns=["rate"]) + kernels.Matern(columns=["n"])])
def test_a_kernel_searches_a_mixed_space(kernel):
    def f(p):
        return (np.log10(p["rate"]) + 2) ** 2 + (p["n"] - 30) ** 2 / 200 + (p["k"] != "v")

    space = {"rate": Real(1e-4, 1, log=True), "k": ["u", "v"], "n": Integer(0, 50)}
    assert minimize(f, space, 22, kernel=kernel, progress=False).best.value < 0.05


@pytest.mark.parametrize(("kernel", "message"), [("matern", "livegp.kernels"), (kernels.RBF(columns=["c"]), "'c'")])
def test_a_wrong_kernel_is_refused_before_any_experiment(kernel, message):
    with pytest.raises(ValueError, match=message):
        Optimizer(SQUARE, kernel=kernel)


def test_the_free_input_is_chosen_to_suit_the_fixed_one():
    optimizer, misses = Optimizer(SQUARE), []
    for a in np.random.default_rng(0).random(22).tolist():
        p = optimizer.ask(fixed={"a": a})
        assert p["a"] == a
        misses.append(abs(p["b"] - 0.2 - 0.6 * a))
        optimizer.tell(p, misses[-1] ** 2 + a)
    assert max(misses[-6:]) < 0.05 and not optimizer.pending


@pytest.mark.parametrize("options", [{}, {"direction": ["minimize", "maximize"]}, {"acquisition": "active"}])
def test_fixed_inputs_hold_in_batches_and_under_constraints(options):
    optimizer = Optimizer(SQUARE | {"c": (0, 1), "k": ["u", "v", "w"]}, constraints="a + b + c == 1", **options)
    for a in 0.1, 0.3, 0.7, 0.3, 0.5:
        points = optimizer.ask(3, fixed={"a": a, "k": "w"})
        assert len({p["b"] for p in points}) == 3
        for p in points:
            assert (p["a"], p["k"]) == (a, "w") and p["b"] + p["c"] == pytest.approx(1 - a)
            optimizer.tell(p, [np.sin(9 * p["b"]), p["b"]][: len(optimizer.signs)])


def test_fixing_is_checked_and_exhausts_only_its_own_part():
    optimizer = Optimizer({"n": Integer(1, 3), "k": ["u", "v"]})
    for fixed, message in ({"m": 1}, "keys"), ({"n": 9}, "'n' must be"), ({"k": "x"}, "'k'"):
        with pytest.raises(ValueError, match=message):
            optimizer.ask(fixed=fixed)
    assert sorted(p["n"] for p in optimizer.ask(5, fixed={"k": "v"})) == [1, 2, 3]
    with pytest.raises(SpaceExhausted):
        optimizer.ask(fixed={"k": "v"})
    assert optimizer.ask()["k"] == "u"


def ridge(p):
    return np.tanh(20 * (p["a"] - 0.6)) + 0.3 * p["b"]


@pytest.mark.parametrize("batch", [1, 4])
def test_active_learning_beats_a_latin_hypercube_on_a_local_feature(batch, tmp_path):
    active, plain = Optimizer(SQUARE, acquisition="active"), Optimizer(SQUARE, acquisition="active", n_initial=32)
    test = [dict(zip("ab", u, strict=True)) for u in np.random.default_rng(0).random((300, 2))]
    errors = []
    for optimizer in active, plain:
        for _ in range(32 // batch):
            for p in optimizer.ask(batch):
                optimizer.tell(p, ridge(p))
        errors.append(np.sqrt(np.mean((optimizer.predict(test).mean - list(map(ridge, test))) ** 2)))
    assert errors[0] < errors[1] * 2 / 3
    assert active.headroom() == pytest.approx(np.sqrt(np.mean(active.predict(test).latent_std ** 2)), rel=0.3)
    active.save(tmp_path / "search.lgp")
    assert livegp.load(tmp_path / "search.lgp").ask() == active.ask()


def test_the_score_is_the_weighted_variance_that_a_result_removes():
    optimizer, rng = Optimizer(SQUARE, ["minimize"] * 2, acquisition="active"), np.random.default_rng(0)
    for p in optimizer.ask(9):
        optimizer.tell(p, [ridge(p), 1.0])  # a constant has no say
    models, u = optimizer._log.models(), np.array([[0.55, 0.4]])
    score, model = VarianceReduction(models, u[:0], rng), models.objectives[0]

    def variance(Z):
        kernel = model.posterior.kernel
        cross, K = kernel.matrix(score.places, Z), kernel.matrix(Z, Z) + model.noise * np.eye(len(Z))
        return kernel.diag(score.places) - np.vecdot(cross, np.linalg.solve(K, cross.T).T)

    removed = variance(model.posterior.Z) - variance(np.vstack([model.posterior.Z, u]))
    assert np.exp(score(u)) == pytest.approx(np.mean(removed * score.weights[0]), rel=1e-4)
