"""Running scores against the direct formulas."""

import numpy as np
import pytest

from livegp.core.prediction import Prediction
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


def test_no_rows_give_no_scores():
    assert running_scores(new_scorecard()).rows == 0
    assert recent_rows(new_scorecard()).shape == (4, 0)
