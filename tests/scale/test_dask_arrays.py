"""Fitting and predicting on Dask arrays, on a real cluster."""

import os

import numpy as np
import pytest

from livegp import GPRegressor, kernels, load

da = pytest.importorskip("dask.array")
pytestmark = [
    pytest.mark.usefixtures("client", "by_value"),
    pytest.mark.filterwarnings("ignore::livegp.batch.regression.model.OutlierWarning"),
]

ROWS, CHUNK = 600_000, 70_000
BAD = [17, 300_000, 599_999]


def table(first, count):
    rng = np.random.default_rng(first)
    X = rng.uniform(-2, 2, (count, 2))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + 0.1 * rng.normal(size=count)
    return np.column_stack([X, np.where(np.isin(first + np.arange(count), BAD), -999, y)])


def lazy(make=table, rows=ROWS):
    def block(block_info):
        first, end = block_info[None]["array-location"][0]
        return make(first, end - first)

    whole = da.map_blocks(block, chunks=da.empty((rows, 3), chunks=(CHUNK, 3)).chunks, meta=np.empty((0, 0)))
    return whole[:, :2], whole[:, 2]


def regressor(method):
    return GPRegressor(kernels.RBF(), method, n_inducing=40)


@pytest.fixture(scope="module")
def local():
    return regressor("vfe").fit(*da.compute(*lazy(), scheduler="sync"))


def test_a_fit_equals_the_one_process_fit_though_a_worker_is_killed(local, tmp_path):
    marks = str(tmp_path)

    def fatal(first, count):
        """The second reading of one chunk, in the middle of the fit, kills its worker."""
        if first == 3 * CHUNK:
            readings = len(os.listdir(marks))
            open(os.path.join(marks, str(readings)), "w").close()
            if readings == 1:
                os._exit(1)
        return table(first, count)

    model = regressor("auto").fit(*lazy(fatal))
    new = table(1, 500)[:, :2]
    assert len(os.listdir(marks)) >= 4
    assert (model.method_, model.outliers_.tolist(), model.n_rows_) == ("vfe", BAD, ROWS)
    assert np.array(model.predict(new, True)) == pytest.approx(np.array(local.predict(new, True)), abs=1e-8)
    assert model.log_evidence_ == pytest.approx(local.log_evidence_, rel=1e-10)
    assert len(model.data_.y) == 50_000
    assert all(sign.ok for sign in model.health() if sign.name != "outliers")
    model.partial_fit(new, model.predict(new)).save(tmp_path / "model.lgp")
    assert len(load(tmp_path / "model.lgp").loo().mean) == 50_500


def test_predictions_are_lazy_and_equal():
    rows = table(1, 900)
    model, X = GPRegressor().fit(rows[:100, :2], rows[:100, 2]), da.from_array(rows[:, :2], chunks=((400, 0, 500), 1))
    mean, std = model.predict(X, return_std=True)
    assert isinstance(mean, da.Array)
    assert np.array(da.compute(mean, std)) == pytest.approx(np.array(model.predict(rows[:, :2], True)), abs=1e-9)
    assert model.predict(X[X[:, 0] > 0]).compute() == pytest.approx(mean.compute()[rows[:, 0] > 0], abs=1e-9)


def test_a_small_array_of_unknown_length_is_fitted_exactly():
    rows = table(100, 200)
    whole = da.from_array(rows, chunks=(64, 3))
    whole, rows = whole[whole[:, 0] > -1], rows[rows[:, 0] > -1]
    ours, theirs = (GPRegressor().fit(each[:, :2], each[:, 2], noise_std=0.1) for each in (whole, rows))
    assert ours.method_ == "exact"
    assert ours.predict(rows[:, :2]) == pytest.approx(theirs.predict(rows[:, :2]), abs=1e-9)


def test_refusals_name_the_cause():
    X, y = lazy()
    with pytest.raises(ValueError, match=r"one process.*'vfe'"):
        GPRegressor(method="vecchia").fit(X, y)
    with pytest.raises(ValueError, match="must have shape"):
        GPRegressor().fit(X, y[1:])
    with pytest.raises(ValueError, match="from row 400000: y holds NaN in row 5"):
        GPRegressor().fit(X, da.where(da.arange(ROWS) == 400_005, np.nan, y))
