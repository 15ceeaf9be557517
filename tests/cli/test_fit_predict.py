import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from livegp import GPRegressor, kernels, load
from livegp.cli import main

RNG = np.random.default_rng(0)
INPUTS = ["load", "pump", "when"]
TABLE = pd.DataFrame(
    {
        "id": [f"r{i}" for i in range(60)],
        "load": RNG.random(60).round(4),
        "pump": RNG.choice(["a", "b"], 60),
        "when": pd.date_range("2024-01-10", periods=60, freq="7h"),
        "remark": ["", "", "", "ok"] * 15,
    }
)
TABLE["y"] = (np.sin(4 * TABLE.load) + (TABLE.pump == "a") + 0.05 * RNG.normal(size=60)).round(4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)


def call(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def predicted(line):
    return pd.read_csv(io.StringIO(call(f"predict {line}").stdout))


@pytest.mark.parametrize("style", [{"index": False}, {}, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}])
def test_the_commands_give_what_python_does(style):
    TABLE.to_csv("t.csv", **style)
    summary = call("fit t.csv --target y --out m.lgp --loo loo.csv").stderr
    assert list(load("m.lgp").feature_names_in_) == INPUTS and "remark" in summary
    model, found = GPRegressor().fit(TABLE[INPUTS], TABLE.y), predicted("m.lgp t.csv --keep id --level 0.5")
    expected = model.predict_dist(TABLE)
    assert list(found) == ["id", *INPUTS, "mean", "std", "low", "high"]
    np.testing.assert_allclose(found.iloc[:, 4:].T, [expected.mean, expected.std, *expected.interval(0.5)])
    np.testing.assert_allclose(pd.read_csv("loo.csv")["mean"], model.loo().mean)


def test_gaps_outliers_and_strangers_are_named():
    table = TABLE.copy()
    table.loc[3, "y"], table.loc[5, "load"], table.loc[8, "y"] = np.nan, np.nan, -999
    table.to_csv("t.csv", index=False)
    summary = call("fit t.csv --target y --out m.lgp").stderr
    assert "(lines 5, 7) with a missing value" in summary and "(line 10) left out" in summary
    table.assign(pump=["=z", *table.pump[1:]]).to_csv("new.csv", index=False)
    assert "'=z'" in call("predict m.lgp new.csv").stderr
    found = predicted("m.lgp new.csv")
    assert list(np.flatnonzero(found["mean"].isna())) == [5]
    assert found["std"][0] > 3 * found["std"][1] and found.pump[0] == "'=z"


def test_options_reach_the_model():
    TABLE.assign(machine=np.arange(60) % 15, error=0.25).to_csv("t.csv", index=False)
    call("fit t.csv --target y --inputs load --categorical machine --noise error --set kernel=RBF() --out m.lgp")
    model = load("m.lgp")
    assert [type(leaf) for leaf in model.kernel_.leaves()] == [kernels.RBF, kernels.Categorical]
    assert model.noise_std_ == 0.25
    assert len(predicted("m.lgp t.csv").dropna()) == 60


def test_models_saved_from_python():
    GPRegressor().fit(TABLE[["load"]].to_numpy(), TABLE.y).save("plain.lgp")
    assert "Use --inputs" in call("predict plain.lgp t.csv", 1).stderr
    np.testing.assert_allclose(
        predicted("plain.lgp t.csv --inputs load")["mean"], load("plain.lgp").predict(TABLE[["load"]])
    )
    typed = pd.DataFrame({"code": pd.Categorical(np.arange(60) % 3), "mean": pd.to_timedelta(TABLE.load, "s")})
    GPRegressor().fit(typed, TABLE.y).save("typed.lgp")
    typed.assign(mean=TABLE.load).to_csv("new.csv", index=False)
    np.testing.assert_allclose(predicted("typed.lgp new.csv")["mean"], load("typed.lgp").predict(typed), atol=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit t.csv --target y --out t.csv", "overwritten"),
        ("fit t.csv --target y --inputs y,load --out m.lgp", "cannot be an input"),
        ("fit t.csv --target pump --out m.lgp", "line 2"),
        ("fit t.csv --target y --set mean=cubic --out m.lgp", "mean must be"),
        ("predict t.csv t.csv", "not a file saved by livegp"),
    ],
)
def test_mistakes_are_named_and_nothing_is_lost(line, message, tmp_path):
    assert message in call(line, 1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"] and len(pd.read_csv("t.csv")) == 60
