"""Tables of quantiles, and the compiled moments, against independent formulas."""

import numpy as np
import pytest
from scipy import integrate, stats

from livegp.core.quantiles import LEVELS, SCORES, Tabulated, mixed, summed, tabulated

GAMMA = stats.gamma(2.0)


def test_a_normal_is_held_exactly():
    table, exact = Tabulated(np.array([3 + 2 * SCORES, SCORES])), stats.norm([3, 0], [2, 1])
    y = np.array([[-12.0], [0.3], [5.0]])
    np.testing.assert_allclose(table.moments(), [[3, 0], [2, 1]], atol=1e-5)
    np.testing.assert_allclose(table.quantile([[1e-7], [0.3]]), exact.ppf([[1e-7], [0.3]]))
    np.testing.assert_allclose([table.cdf(y), table.logpdf(y)], [exact.cdf(y), exact.logpdf(y)])
    z = (y - [3, 0]) / [2, 1]
    crps = [2, 1] * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    np.testing.assert_allclose(table.crps(y), crps, rtol=1e-3)
    assert table.take(0).crps(0.3) == pytest.approx(crps[1, 0], rel=1e-3)
    assert np.isnan([table.cdf(np.nan), table.crps(np.nan)]).all()


@pytest.mark.parametrize("whole", [False, True])
def test_bounds_and_whole_numbers_are_masses(whole):
    table = Tabulated(GAMMA.ppf(LEVELS), 1.0, 5.0, whole)
    draws = np.clip(GAMMA.ppf((np.arange(20_000) + 0.5) / 20_000), 1, 5)
    draws = np.rint(draws) if whole else draws
    assert table.moments() == pytest.approx((draws.mean(), draws.std()), rel=0.005)
    for y in 0.5, 1.0, 2.0, 2.7, 5.0:
        assert table.cdf(y) == pytest.approx(np.mean(draws <= y), abs=0.003)
        grid = np.linspace(0, 6, 6001)
        crps = integrate.trapezoid((np.searchsorted(draws, grid, "right") / len(draws) - (grid >= y)) ** 2, grid)
        assert table.crps(y) == pytest.approx(crps, rel=0.02 if whole else 0.01)
        expected = np.mean(draws == y) if whole or y in (0.5, 1, 5) else GAMMA.pdf(y)
        assert np.exp(table.logpdf(y)) == pytest.approx(expected, rel=0.08)


def test_mixtures_sums_and_draws():
    first, second = SCORES[None], 4 + 0.5 * SCORES[None]
    y = np.linspace(-2, 5, 15)[:, None]
    expected = 0.7 * stats.norm.cdf(y) + 0.3 * stats.norm.cdf(y, 4, 0.5)
    np.testing.assert_allclose(Tabulated(mixed(first, second, np.array([0.3]))).cdf(y), expected, atol=0.05)
    np.testing.assert_allclose(summed(first, second)[0], 4 + np.sqrt(1.25) * SCORES)
    np.testing.assert_allclose(tabulated(stats.norm.ppf((np.arange(500)[:, None] + 0.5) / 500)), first, atol=0.05)
