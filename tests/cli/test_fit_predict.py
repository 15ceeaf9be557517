import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from livegp import GPClassifier, GPRegressor, MultiOutputGP, kernels, load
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


def test_a_target_of_labels_is_classified():
    table = TABLE.assign(grade=np.array(["=low", "mid", "high, very"])[np.digitize(TABLE.y, [0.5, 1.2])])
    table.loc[4, "grade"], table.loc[6, "load"] = None, np.nan
    table.to_csv("t.csv", index=False)
    summary = call("fit t.csv --target grade --inputs load,pump --method laplace --out m.lgp --loo loo.csv").stderr
    assert "(lines 6, 8)" in summary and "laplace" in summary and "log loss" in summary
    rows, found = table.dropna(), predicted("m.lgp t.csv")
    model = GPClassifier(method="laplace").fit(rows[["load", "pump"]], rows.grade)
    assert list(found) == ["load", "pump", "class", "probability", "p(=low)", "p(high, very)", "p(mid)"]
    np.testing.assert_allclose(found.iloc[rows.index, 4:], model.predict_proba(rows), atol=1e-9)
    assert set(found["class"].dropna()) == {"'=low", "mid", "high, very"} and found.iloc[6, 2:].isna().all()
    np.testing.assert_allclose(pd.read_csv("loo.csv").iloc[:, 4:], model.loo(), atol=1e-9)
    assert "GPClassifier" in call("inspect m.lgp").stdout


def test_numbers_are_classes_if_binary_or_declared():
    codes = np.digitize(TABLE.load, [0.3, 0.6])
    mixed = np.array(["1", "2", "NA", "scrap"])[codes + (TABLE.load > 0.8)]
    TABLE.assign(flag=codes // 2, code=codes, mixed=mixed).to_csv("t.csv", index=False)
    call("fit t.csv --target flag --inputs load --out m.lgp")
    assert list(predicted("m.lgp t.csv"))[3:] == ["p(0)", "p(1)"]
    assert "--task classification" in call("fit t.csv --target code --inputs load --out m.lgp").stderr
    assert "R-hat" in call("fit t.csv --target code --inputs load --task classification --method mcmc --out m").stderr
    assert (predicted("m t.csv")["class"] == codes).mean() > 0.95
    assert "--missing NA" in call("fit t.csv --target mixed --inputs load --task classification --out m").stderr


def test_several_targets_may_have_gaps():
    table = TABLE.assign(z=(3 - 2 * TABLE.y).where(TABLE.index % 3 > 0))
    table.loc[10, "y"] = -999
    table.to_csv("t.csv", index=False)
    summary = call("fit t.csv --target y,z --set kernel=[RBF(),Matern()] --out m.lgp --loo loo.csv").stderr
    assert "y and z (-1.00)" in summary and "(line 12)" in summary and "Skipped" not in summary
    table.loc[10, "y"] = np.nan
    model = MultiOutputGP([kernels.RBF(), kernels.Matern()]).fit(table[INPUTS], table[["y", "z"]])
    found = predicted("m.lgp t.csv")
    assert list(found)[3:] == [f"{name} {part}" for name in "yz" for part in ("mean", "std", "low", "high")]
    np.testing.assert_allclose(found[["y mean", "z mean"]], model.predict(table), atol=1e-4)
    assert pd.read_csv("loo.csv")["z mean"].isna().sum() == 20 and "noise_std" in call("inspect m.lgp").stdout


def test_heavy_tails_name_the_suspect_lines():
    TABLE.assign(y=TABLE.y + TABLE.index.isin([3, 20])).to_csv("t.csv", index=False)
    assert "(lines 5, 22) far from" in call("fit t.csv --target y --set likelihood=student-t --out m.lgp").stderr
    assert abs(predicted("m.lgp t.csv")["mean"][3] - TABLE.y[3]) < 0.15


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
        ("fit t.csv --target pump --task regression --out m.lgp", "line 2"),
        ("fit t.csv --target id --out m.lgp", "line 2"),
        ("fit t.csv --target remark --out m.lgp", "one class only"),
        ("fit t.csv --target y --task classification --out m.lgp", "continuous"),
        ("fit t.csv --target y,load --task classification --out m.lgp", "continuous"),
        ("fit t.csv --target pump --noise load --out m.lgp", "--noise belongs"),
        ("fit t.csv --target pump --method vfe --out m.lgp", "method must be"),
        ("fit t.csv --target y --set mean=cubic --out m.lgp", "mean must be"),
        ("predict t.csv t.csv", "not a file saved by livegp"),
    ],
)
def test_mistakes_are_named_and_nothing_is_lost(line, message, tmp_path):
    assert message in call(line, 1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"] and len(pd.read_csv("t.csv")) == 60


def test_labels_that_are_mostly_numbers():
    TABLE.assign(pump=["101", "102", "103B"] * 20).to_csv("t.csv", index=False)
    assert "--categorical" in call("fit t.csv --target y --out m.lgp", 1).stderr
    assert "pump (" in call("fit t.csv --target y --out m.lgp --categorical pump").stderr


def test_a_label_is_the_same_in_any_case_and_carries_no_terminal_code():
    grade = np.where(TABLE.y > 1, "\x1b[31mhigh", "low")
    grade[grade == "low"] = (["low", "low", "LOW"] * 20)[: sum(grade == "low")]
    TABLE.assign(grade=grade, pump=TABLE.pump.mask(TABLE.index < 5, TABLE.pump.str.upper())).to_csv("t.csv")
    summary = call("fit t.csv --target grade --inputs load,pump --out m.lgp").stderr
    model = load("m.lgp")
    assert list(model.classes_) == ["[31mhigh", "low"] and model.columns_.levels[1] == ("a", "b")
    assert "'LOW'" in summary and "\x1b" not in summary
    TABLE.assign(pump=TABLE.pump.str.upper()).to_csv("upper.csv")
    assert not call("predict m.lgp upper.csv --out p.parquet").stderr
    np.testing.assert_allclose(pd.read_parquet("p.parquet")["p(low)"], model.predict_proba(TABLE)[:, 1])


@pytest.mark.parametrize("line", ["fit t.csv --target y --out m.lgp --loo r.db", "predict none.lgp t.csv --out r.db"])
def test_an_unknown_format_is_refused_before_any_work(line, tmp_path):
    assert "cannot be written as .db" in call(line, 1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_running_out_of_memory_is_a_message(monkeypatch):
    monkeypatch.setattr(GPRegressor, "fit", lambda *_: np.empty(2**60, np.uint8))
    assert "Out of memory" in call("fit t.csv --target y --out m.lgp", 1).stderr


def test_several_categorical_targets():
    TABLE.assign(busy=np.where(TABLE.load > 0.5, "yes", "no")).to_csv("t.csv", index=False)
    assert "busy: leave-one-out" in call("fit t.csv --target pump,busy --inputs load,y --out m.lgp --loo l.csv").stderr
    found = pd.read_csv(io.StringIO(call("predict m.lgp t.csv").stdout))
    assert np.mean(found["pump class"] == TABLE.pump) > 0.9 and "busy p(yes)" in found
    assert "pump: matern" in call("inspect m.lgp").output
