"""``livegp evaluate`` and the baselines behind it."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from commands import livegp, log_lines, write

from livegp import EnKFGP
from livegp.evaluation.streaming import Hindsight, last_value

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def lines_of(result):
    return {(line["order"], line["scope"], line["model"]): line for line in csv.DictReader(io.StringIO(result.stdout))}


def test_models_are_scored_on_the_same_rows():
    write("log.csv", log_lines(300, with_time=False))
    lines = lines_of(livegp("evaluate log.csv --target y --engine enkf --seeds 2 --shuffles 2"))
    for order in "file", "shuffled":
        ours, exact, last = (lines[order, "all", name] for name in ("EnKFGP", "exact GP", "last value"))
        assert ours["rows"] == exact["rows"] == last["rows"] == "240"
        assert ours["runs"] == "2"
        assert float(ours["rmse"]) == pytest.approx(float(exact["rmse"]), rel=0.1)
        assert float(last["rmse"]) > 5 * float(ours["rmse"])
    x, y = np.loadtxt("log.csv", delimiter=",", skiprows=1).T
    direct = np.mean([EnKFGP(random_state=seed).learn_many(x, y).crps(y)[60:].mean() for seed in range(2)])
    assert float(lines["file", "all", "EnKFGP"]["crps"]) == pytest.approx(direct, rel=1e-4)


def test_a_sweep_and_a_subset():
    write("log.csv", log_lines(300))
    options = "--engine enkf --seeds 1 --shuffles 0 --exact-rows 100 --sweep noise_std=0.1,1"
    lines = lines_of(livegp(f"evaluate log.csv --target y --time t {options}"))
    assert ("file", "all", "exact GP") not in lines
    assert lines["file", "subset", "exact GP"]["rows"] == "80"
    assert float(lines["file", "all", "EnKFGP noise_std=0.1"]["nlpd"]) < 0
    assert float(lines["file", "all", "EnKFGP noise_std=1"]["nlpd"]) > 0


def test_a_dated_series_with_gaps_and_the_default_engine():
    lines = log_lines(120)
    lines[30] = lines[30].rpartition(",")[0] + ",\n"
    write("log.csv", lines)
    livegp("evaluate log.csv --target y --time t --no-inputs --seeds 1 --shuffles 1 --out scores.csv")
    found = list(csv.DictReader(Path("scores.csv").read_text().splitlines()))
    assert [line["model"] for line in found] == ["StreamGP", "last value", "exact GP"] * 2
    assert all(np.isfinite(float(line["crps"])) for line in found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sweep inducng=5,6", "Did you mean 'inducing'"),
        ("--sweep inducing", "NAME=VALUE"),
        ("--sweep variant=joint,both", "variant must be"),
        ("--rows 5", "at least 20 rows"),
        ("--out log.csv", "overwritten"),
    ],
)
def test_mistakes_are_named(options, message):
    write("log.csv", log_lines(50, with_time=False))
    assert message in livegp(f"evaluate log.csv --target y --engine enkf {options}", fails=True).stderr


def test_the_baselines_use_only_earlier_rows():
    found = last_value(np.array([1.0, 3.0, np.nan, 4.0, 9.0]))
    np.testing.assert_allclose([found.mean[3:], found.std[3:]], [[3, 4], [2, np.sqrt(2.5)]])
    x = np.random.default_rng(0).uniform(0, 3, (30, 1))
    y = np.sin(2 * x[:, 0]) + np.random.default_rng(1).normal(0, 0.1, 30)
    exact = Hindsight(x, y)
    assert exact.one_step(np.arange(30)).mean[-1] == pytest.approx(exact.model.loo().mean[-1])
