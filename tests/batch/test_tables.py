"""Frames, dicts, text and dates as inputs."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from livegp import GPRegressor, kernels, load

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "load": RNG.random(90),
        "pump": RNG.choice(["a", "b", "c"], 90),
        "when": pd.Timestamp("2024-03-01") + pd.to_timedelta(RNG.integers(0, 86400 * 5, 90), "s"),
    }
)
DAYS = (TABLE.when - TABLE.when.min()).dt.total_seconds() / 86400
TRUTH = (np.sin(3 * TABLE.load) + TABLE.pump.map({"a": 0, "b": 2, "c": -1}) + np.sin(DAYS)).to_numpy(float)
Y = TRUTH + 0.05 * RNG.normal(size=90)


@pytest.fixture(scope="module")
def model():
    return GPRegressor().fit(TABLE[:70], Y[:70])


def test_text_and_dates_need_no_encoding(model):
    assert np.abs(model.predict(TABLE[70:]) - TRUTH[70:]).max() < 0.15
    assert list(model.feature_names_in_) == list(model.relevance()) == list(TABLE)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda table: pl.from_pandas(table).with_columns(pl.col("pump").cast(pl.Categorical)),
        lambda table: table.astype({"pump": "category", "load": "Float64"}),
        lambda table: table.assign(when=table.when.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        lambda table: table.to_dict("records"),
        lambda table: table.to_dict("list"),
        lambda table: table.to_numpy(),
        lambda table: table.to_numpy().tolist(),
    ],
)
def test_every_container_gives_the_same_answer(model, convert):
    expected = model.predict(TABLE[70:])
    np.testing.assert_allclose(model.predict(convert(TABLE[70:])), expected)
    np.testing.assert_allclose(GPRegressor().fit(convert(TABLE[:70]), Y[:70]).predict(TABLE[70:]), expected)


def test_columns_match_by_name(model):
    np.testing.assert_array_equal(model.predict(TABLE[["when", "pump", "load"]].assign(id=1)), model.predict(TABLE))
    one = model.predict_dist(TABLE.iloc[0].to_dict())
    assert isinstance(one.std, float) and one.mean == model.predict(TABLE[:1])[0]


def test_an_unseen_level_gets_a_wide_band_until_it_is_learned(tmp_path, model):
    model.save(tmp_path / "model")
    loaded, strangers = load(tmp_path / "model"), TABLE[:10].assign(pump="z")
    assert loaded.predict_dist(strangers).std.min() > 0.7
    assert (
        loaded.partial_fit(strangers, np.sin(3 * strangers.load) + np.sin(DAYS[:10])).predict_dist(strangers).std.max()
        < 0.1
    )
    assert loaded.predict_dist(TABLE[:10].assign(pump="y")).std.min() > 0.7


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Matern(),
        kernels.RBF() + kernels.Delta(),
        kernels.RBF(columns="load") + kernels.Periodic(timedelta(days=6), columns="when") + kernels.Categorical(),
        kernels.Matern() * kernels.Ordinal(["c", "a", "b"], columns="pump"),
    ],
    ids=repr,
)
def test_kernels_find_their_columns(kernel):
    assert np.abs(GPRegressor(kernel).fit(TABLE[:70], Y[:70]).predict(TABLE[70:]) - TRUTH[70:]).mean() < 0.08


def test_an_ordered_category_interpolates_a_level_without_rows():
    sizes = pd.Categorical(["xs", "s", "l", "xl"] * 3, ["xs", "s", "m", "l", "xl"], ordered=True)
    model = GPRegressor().fit(pd.DataFrame({"size": sizes}), 10.0 * sizes.codes)
    assert model.predict({"size": "m"})[0] == pytest.approx(20, abs=2)


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Hierarchical(dict(zip("abcdef", "LLLRRR", strict=True))),
        kernels.Graph(np.kron(np.eye(2), np.ones((3, 3))), list("abcdef")),
    ],
)
def test_a_node_without_rows_borrows_from_its_relatives(kernel):
    model = GPRegressor(kernel).fit({"node": list("abde")}, [1.0, 1.1, 5.0, 5.1])
    mean, std = model.predict({"node": ["c", "f", "stranger"]}, True)
    assert mean[0] < 2 and mean[1] > 4 and std[2] > std[0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.assign(load=TABLE.load.where(TABLE.index != 4)), "'load' holds nan in row 4"),
        (TABLE.assign(when=TABLE.when.where(TABLE.index != 4)), "'when' holds nan in row 4"),
        (TABLE.assign(pump=TABLE.pump.where(TABLE.index != 4)), "'pump' has no value in row 4"),
        (TABLE.assign(load=TABLE.load.astype(str)), "numbers or dates as text"),
        (TABLE.assign(when=TABLE.when.astype(str)), "numbers or dates as text"),
        (TABLE.assign(load=["bad", *TABLE.load[1:]]), "mixes a label and a number"),
        (TABLE[["load", "load"]], "repeats a column"),
    ],
)
def test_a_bad_table_is_named(table, message):
    with pytest.raises(ValueError, match=message):
        GPRegressor().fit(table, Y)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE[["load", "when"]], "lacks the columns"),
        (TABLE.assign(when=1.0), "held a date"),
        (TABLE.assign(pump=1), "held labels"),
    ],
)
def test_a_mismatch_is_named(model, table, message):
    with pytest.raises(ValueError, match=message):
        model.predict(table)


def test_a_numeric_kernel_on_text_is_refused():
    with pytest.raises(ValueError, match="'pump' holds labels"):
        GPRegressor(kernels.RBF(columns="pump")).fit(TABLE, Y)


def test_columns_named_by_numbers_match_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).random((40, 3)), columns=[101, 205, "flow"])
    model = GPRegressor().fit(frame, frame[101] - 2 * frame[205])
    np.testing.assert_array_equal(model.predict(frame[["flow", 101, 205]]), model.predict(frame))


def test_a_model_of_binned_inputs_saves(tmp_path):
    values = np.random.default_rng(0).random(40)
    frame = pd.DataFrame({"band": pd.cut(values, 4)})
    GPRegressor().fit(frame, values).save(tmp_path / "model")
    assert load(tmp_path / "model").score(frame, values) > 0.85


def test_a_learned_kernel_follows_names_and_takes_in_new_columns():
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, 80))
    y = np.sin(4 * a) + b / 2 + 3 * c + 0.05 * rng.normal(size=80)
    kernel = GPRegressor(kernels.Matern()).fit({"a": 1e6 * a, "b": b}, y).kernel_
    assert GPRegressor(kernel).fit({"c": c, "b": b, "a": 1e6 * a}, y).noise_std_ < 0.08
    with pytest.raises(ValueError, match="column 'b'"):
        GPRegressor(kernel).fit({"a": a, "c": c}, y)
    with pytest.raises(ValueError, match="learned on 2 inputs"):
        GPRegressor(kernel).fit(np.c_[a, b, c], y)
