import numpy as np
import pytest
from scipy import integrate, stats

from livegp import Prediction


def reference(dof):
    return stats.norm(3, 2) if np.isinf(dof) else stats.t(dof, 3, 2 * np.sqrt(1 - 2 / dof))


@pytest.mark.parametrize("dof", [2.5, 4, 30, np.inf])
def test_distribution_matches_scipy(dof):
    prediction, expected = Prediction(3.0, 2.0, 1.0, dof), reference(dof)
    assert expected.std() == pytest.approx(2)
    assert prediction.interval(0.9) == pytest.approx(expected.interval(0.9))
    for y in (-20.0, 2.5, 7.0):
        assert prediction.cdf(y) == pytest.approx(expected.cdf(y))
        assert prediction.logpdf(y) == pytest.approx(expected.logpdf(y))
        left = integrate.quad(lambda v: expected.cdf(v) ** 2, -np.inf, y)[0]
        right = integrate.quad(lambda v: expected.sf(v) ** 2, y, np.inf)[0]
        assert prediction.crps(y) == pytest.approx(left + right, rel=1e-6)


def test_rows_have_their_own_shape():
    dof = np.array([4, np.inf, 4])
    low, _ = Prediction(np.full(3, 3.0), np.full(3, 2.0), np.ones(3), dof).interval(0.99)
    assert low == pytest.approx([reference(value).ppf(0.005) for value in dof])


def test_level_in_percent_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        Prediction(0.0, 1.0, 1.0).interval(95)
