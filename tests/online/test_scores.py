"""Running scores against the direct formulas."""

import numpy as np
import pytest

from livegp import EnKFGP, Prediction, StreamGP
from livegp.online.scores import RECENT, new_scorecard, observe, recent_rows, running_scores


@pytest.mark.parametrize("dofs", [(np.inf,), (4.0,), (3.0, 4.5, 7.0, 30.0, 200.0, np.inf)])
def test_running_scores_match_direct_ones(dofs):
    rng = np.random.default_rng(0)
    n = 5000
    mean, std, dof = rng.normal(size=n), np.exp(rng.normal(size=n)), rng.choice(dofs, n)
    y = mean + std * rng.standard_t(4, n)
    y[7] = -999
    scorecard = new_scorecard()
    for row in zip(y, mean, std, dof, strict=True):
        observe(scorecard[0], *row, 0.1, 0.2)
    direct, scores = Prediction(mean, std, std, dof), running_scores(scorecard)
    low, high = direct.interval()
    assert scores.rows == n
    assert scores.rmse == pytest.approx(np.sqrt(np.mean((y - mean) ** 2)))
    assert scores.nlpd == pytest.approx(-direct.logpdf(y).mean(), abs=1e-4)
    assert scores.crps == pytest.approx(direct.crps(y).mean(), rel=3e-4)
    assert scores.coverage == pytest.approx(np.mean((low <= y) & (y <= high)), abs=5e-4)
    np.testing.assert_allclose(recent_rows(scorecard)[0], ((y - mean) / std)[-RECENT:], rtol=1e-6)


def test_an_honest_start_is_scored_whole():
    rng, model = np.random.default_rng(0), StreamGP()
    X = rng.uniform(-2, 2, (500, 8))
    model.learn_many(X, np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=500))
    assert model.scores().rows == 497


def test_no_rows_give_no_scores():
    assert running_scores(new_scorecard()).rows == 0
    assert recent_rows(new_scorecard()).shape == (4, 0)


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
@pytest.mark.parametrize("unit", [1.0, 1e-6])
@pytest.mark.parametrize(("rows", "start"), [(slice(2), 50_000), (slice(30), 50_000), (0, 0), (5, 1e7)])
def test_a_constant_or_wild_start_leaves_the_scores_sane(new, unit, rows, start):
    y, model = 50_000 + np.random.default_rng(0).normal(size=200), new()
    y[rows] = start
    model.learn_many(None, unit * y)
    scores = model.scores()
    assert scores.rows > 160
    assert scores.crps < scores.rmse < 1.5 * unit


@pytest.mark.parametrize("likelihood", [None, (0, 2), "count", "meter"])
def test_the_published_prediction_is_what_is_scored(likelihood):
    y = np.clip(np.sin(np.arange(300) / 9) + np.random.default_rng(0).normal(size=300), 0, 2)
    y = np.rint(y) if likelihood == "count" else y.cumsum() if likelihood == "meter" else y
    y[100] = np.nan
    bulk, single = StreamGP(likelihood=likelihood), StreamGP(likelihood=likelihood)
    scored = np.flatnonzero(~np.isnan(y))[3:]
    made, truth = bulk.learn_many(None, y)[scored], y[scored]
    for value in y:
        single.learn_one(None, value)
    low, high = made.interval()
    rmse, covered = np.sqrt(np.mean((truth - made.mean) ** 2)), np.mean((low <= truth) & (truth <= high))
    expected = len(truth), rmse, -made.logpdf(truth).mean(), made.crps(truth).mean(), covered
    assert bulk.scores() == pytest.approx(expected, rel=1e-3)
    assert single.scores() == pytest.approx(bulk.scores(), rel=1e-12)


def test_a_reading_past_an_inferred_bound_leaves_the_scores_finite():
    model = StreamGP()
    model.learn_many(None, np.append(np.abs(np.random.default_rng(0).normal(size=100)), -0.5))
    assert np.isfinite(model.scores()).all()
