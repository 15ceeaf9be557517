"""Sobol indices, the sphere, variograms, fidelities, sparse matrices and jitter."""

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import haversine_distances

from livegp import GPClassifier, GPRegressor, MultiOutputGP, fixed, kernels, load


def test_sobol_indices_of_ishigami():
    a, b, c = (X := np.random.default_rng(0).uniform(-np.pi, np.pi, (300, 3))).T
    model = GPRegressor(kernels.RBF()).fit(X, np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2)
    found = model.sensitivity()
    assert list(model.relevance().values()) == pytest.approx([0.5576, 0.4424, 0.2437], abs=0.01)
    assert list(found.first.values()) == pytest.approx([0.3139, 0.4424, 0.0], abs=0.01)
    assert all(0 < error < 0.02 for error in found.total_std.values())


def test_sobol_indices_under_the_users_distributions():
    rng = np.random.default_rng(0)
    table = {"a": rng.normal(size=90), "b": rng.normal(size=90), "rig": rng.choice(["p", "q", "r"], 90)}
    y = table["a"] + table["b"] + (table["rig"] == "q")
    model = GPRegressor().fit(table, y + 0.01 * rng.normal(size=90))
    found = model.sensitivity({"a": stats.norm(0, 0.5), "b": (0, 1), "rig": ["p", "q"]})
    assert list(found.first.values()) == pytest.approx([3 / 7, 1 / 7, 3 / 7], abs=0.01)
    noisy = GPRegressor().fit(table, y + 2 * rng.normal(size=90)).sensitivity()
    assert noisy.total_std["a"] > 5 * found.total_std["a"]
    with pytest.raises(ValueError, match="must be one of"):
        model.sensitivity({"c": (0, 1)})


def test_the_sphere_has_no_seam():
    rng = np.random.default_rng(0)
    lat, lon = rng.uniform(40, 90, 160), rng.uniform(-180, 180, 160)
    places, y = np.column_stack([lat, lon]), np.sin(4 * np.cos(np.radians(lat)) * np.sin(np.radians(lon)))
    arcs = haversine_distances(np.radians(places))
    expected = np.exp(-0.5 * (2 * 6371 * np.sin(arcs / 2) / 900) ** 2)
    np.testing.assert_allclose(kernels.Sphere(900, nu=np.inf)(places), expected, atol=1e-9)
    model = GPRegressor(kernels.Sphere(columns=["lat", "lon"])).fit({"lon": lon[:80], "lat": lat[:80]}, y[:80])
    assert model.score({"lon": lon[80:] % 360, "lat": lat[80:]}, y[80:]) > 0.97
    apart = 6371 * arcs[:80, :80][np.triu_indices(80, 1)]
    assert model.variogram(bins=1).distance == pytest.approx(apart[apart <= apart.max() / 2].mean())
    with pytest.raises(ValueError, match="latitude first"):
        GPRegressor(kernels.Sphere()).fit(places[:, ::-1], y)


def test_variogram_matches_its_definition():
    x, y = np.arange(7.0)[:, None], np.random.default_rng(0).normal(size=7)
    found = GPRegressor(kernels.RBF(fixed(2.0), variance=fixed(3.0)), noise_std=0.5).fit(x, y).variogram(bins=30)
    np.testing.assert_array_equal([found.distance, found.pairs], [[1, 2, 3], [6, 5, 4]])
    np.testing.assert_allclose(found.empirical, [np.mean((y[h:] - y[:-h]) ** 2) / 2 for h in (1, 2, 3)])
    np.testing.assert_allclose(found.fitted, 0.25 + 3 * (1 - np.exp(-(found.distance**2) / 8)))


@pytest.mark.parametrize("levels", [("coarse", "fine"), (0, 1)])
def test_two_fidelities_of_forrester(levels):
    def fine(x):
        return (6 * x - 2) ** 2 * np.sin(12 * x - 4)

    cheap, dear, new = np.linspace(0, 1, 11), np.array([0, 0.4, 0.6, 1]), np.linspace(0, 1, 101)
    runs = {"x": np.append(cheap, dear), "mesh": np.repeat(levels, [11, 4])}
    y = np.append(0.5 * fine(cheap) + 10 * (cheap - 0.5) - 5, fine(dear))
    model = GPRegressor(kernels.fidelities(levels, "mesh")).fit(runs, y)
    assert np.sqrt(np.mean((model.predict({"x": new, "mesh": [levels[1]] * 101}) - fine(new)) ** 2)) < 0.1
    with pytest.raises(ValueError, match="not among"):
        model.predict({"x": 0.5, "mesh": 2 * levels[1]})


def test_wide_sparse_matrices(tmp_path):
    rng = np.random.default_rng(0)
    topics, share = rng.dirichlet(np.full(5000, 0.02), 2), rng.random(160)
    counts = rng.poisson(80 * (np.outer(share, topics[0]) + np.outer(1 - share, topics[1])))
    X = sparse.csr_matrix(counts / np.linalg.norm(counts, axis=1, keepdims=True))
    for model, y in (GPRegressor(), share), (GPClassifier(), share > 0.5), (MultiOutputGP(), np.c_[share, -share]):
        model.fit(X[:80], y[:80]).save(tmp_path / "m")
        assert load(tmp_path / "m").score(X[80:].tocoo(), y[80:]) > 0.85 and model.n_features_in_ == 5000
    kernel = kernels.Linear(fixed(1.0), variance=fixed(1.0), center=0.0)
    found = GPRegressor(kernel, noise_std=0.1, mean="zero").fit(X[:80], share[:80]).predict(X[80:].toarray())
    gram = (X @ X[:80].T).toarray()
    np.testing.assert_allclose(found, gram[80:] @ np.linalg.solve(gram[:80] + 0.01 * np.eye(80), share[:80]))
    with pytest.raises(ValueError, match="expecting 5000"):
        model.predict(X[:, :4000])
    with pytest.raises(ValueError, match="own columns"):
        model.relevance()


def test_jitter_lifts_the_smallest_eigenvalue():
    X = np.linspace(0, 1, 30)[:, None]
    model = GPRegressor(kernels.RBF(), noise_std=0, jitter=1e-6).fit(X, y := np.sin(3 * X[:, 0]))
    assert model.health()["smallest eigenvalue"].value == pytest.approx(1e-6 * y.var(), rel=0.01)
    assert model.jitter_ == 1e-6 and model.health()["jitter"].ok


@pytest.mark.parametrize("kind", [GPRegressor, GPClassifier, MultiOutputGP])
def test_a_model_that_is_not_fitted_says_so(kind):
    for name in [name for name in dir(kind) if isinstance(getattr(kind, name), property) and name[0] != "_"]:
        with pytest.raises(NotFittedError):
            getattr(kind(), name)
    for call in kind().health, kind().loo, kind().relevance, kind().sensitivity:
        with pytest.raises(NotFittedError):
            call()


def test_a_models_own_probes_may_pass_a_pole_and_a_users_rows_may_not():
    places = np.random.default_rng(0).uniform([-89.9, 0], [89.9, 360], (80, 2))
    y = np.cos(np.radians(places[:, 0])) * np.sin(np.radians(places[:, 1]))
    model = GPRegressor(kernels.Sphere(), method="vecchia").fit(places, y)
    assert model.score(places, y) > 0.95 and model.relevance()["x1"] > 0.9
    both = MultiOutputGP(kernels.Sphere()).fit(places, np.column_stack([y, -y]))
    for fitted in model, both, GPClassifier(kernels.Sphere()).fit(places, y > 0):
        with pytest.raises(ValueError, match="latitude first"):
            fitted.predict([[100.0, 10.0]])
    with pytest.raises(ValueError, match="latitude first"):
        model.partial_fit([[100.0, 10.0]], [0.0])


def test_several_outputs_take_a_regressors_kernel_in_any_unit_and_then_one_row():
    X = dict(zip("ab", np.random.default_rng(0).random((2, 40)), strict=True))
    y = 1e-7 * np.sin(4 * X["a"] + X["b"] ** 2)
    model = MultiOutputGP(GPRegressor().fit(X, y).kernel_).fit(X, Y := {"p": y, "q": 5 - 1e7 * y})
    assert model.score(X, Y) > 0.99
    assert len(model.partial_fit({"a": 0.0, "b": 0.0}, {"p": 0.0, "q": None}).inputs_) == 41
