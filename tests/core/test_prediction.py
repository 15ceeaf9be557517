import base64
import pickle

import numpy as np
import pytest
from scipy import integrate, stats

from livegp import Prediction, load
from livegp.likelihoods.censored import Bounded
from livegp.likelihoods.transformed import Log
from livegp.storage.archive import write_archive

# Release 0.2.0's pickle of a log-normal prediction whose logarithm is 1 ± 0.5.
LOG_NORMAL = """
gASVDAEAAAAAAACMFmxpdmVncC5iYXRjaC5sb2dub3JtYWyUjBNMb2dOb3JtYWxQcmVkaWN0aW9ulJOUKYGUTn2UKIwDbG9nlIwRbGl2ZWdwLnByZWRp
Y3Rpb26UjApQcmVkaWN0aW9ulJOUKYGUTn2UKIwFYWxhcm2UTowDZG9mlEd/8AAAAAAAAIwKbGF0ZW50X3N0ZJRHP9AAAAAAAACMBG1lYW6URz/wAAAA
AAAAjAVzaGlmdJROjANzdGSURz/gAAAAAAAAjAR0aW1llE6MAXqUTnWGlGJoC05oDEd/8AAAAAAAAGgNRz/pCCWGj57iaA5HQAikSLs1h2hoD05oEEc/
+kPg1u/SZ2gRTmgSTnWGlGIu
"""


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


def shaped(likelihood, dof=np.inf, mean=0.3, std=0.8):
    return likelihood.to_observed(Prediction(mean, std, std / 2, dof))


def crps_by_quadrature(cdf, y, low, high):
    inside = np.clip(y, low, high)
    left = integrate.quad(lambda v: cdf(v) ** 2, low, inside)[0]
    return abs(y - inside) + left + integrate.quad(lambda v: (1 - cdf(v)) ** 2, inside, high)[0]


def test_quantiles_broadcast_against_rows():
    dof, q = np.array([4, np.inf, 2.5]), np.array([[0.01], [0.6]])
    prediction = Prediction(np.full(3, 3.0), np.full(3, 2.0), np.ones(3), dof)
    np.testing.assert_allclose(prediction.quantile(q), np.hstack([reference(value).ppf(q) for value in dof]))
    assert prediction.median == pytest.approx(prediction.quantile(0.5))
    with pytest.raises(ValueError, match="q must be between 0 and 1"):
        prediction.quantile([0.5, 90])


def test_a_log_scale_gives_the_log_normal():
    found, exact = shaped(Log(), dof=4.0), stats.lognorm(0.8, scale=np.exp(0.3))
    assert (found.mean, found.std, found.median) == pytest.approx((exact.mean(), exact.std(), exact.median()))
    assert found.interval(0.8) == pytest.approx(exact.interval(0.8))
    for y in -1.0, 0.0, 0.4, 9.0:
        assert (found.cdf(y), found.logpdf(y)) == pytest.approx((exact.cdf(y), exact.logpdf(y)))
        assert found.crps(y) == pytest.approx(crps_by_quadrature(exact.cdf, y, 0, np.inf))


@pytest.mark.parametrize("dof", [2.5, 6.0, np.inf])
@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (-np.inf, 1), (2.5, 4), (8, 9), (-np.inf, np.inf)])
def test_censoring_matches_quadrature(dof, low, high):
    found, base = shaped(Bounded.between(low, high), dof, 3.0, 2.0), reference(dof)
    masses = {bound: mass for bound, mass in ((low, base.cdf(low)), (high, base.sf(high))) if mass}

    def expected(f):
        return base.expect(f, lb=low, ub=high) + sum(f(bound) * mass for bound, mass in masses.items())

    assert found.mean == pytest.approx(expected(lambda v: v))
    assert found.std**2 == pytest.approx(expected(lambda v: (v - found.mean) ** 2), rel=1e-5)
    assert found.interval(0.9) == pytest.approx(np.clip(base.interval(0.9), low, high))
    for y in -1.0, 0.0, 1.0, 3.0, 4.0, 12.0:
        density = masses.get(y, base.pdf(y) * (low < y < high))
        assert np.exp(found.logpdf(y)) == pytest.approx(density)
        assert found.cdf(y) == pytest.approx(0 if y < low else 1 if y >= high else base.cdf(y))
        assert found.crps(y) == pytest.approx(crps_by_quadrature(base.cdf, y, low, high), rel=1e-6, abs=1e-9)


def test_censoring_far_from_a_bound_loses_no_digits():
    found = shaped(Bounded.between(0, None), mean=np.array([1e9, -1e9]), std=np.full(2, 1e-3))
    np.testing.assert_allclose([found.mean, found.std, found.latent_std], [[1e9, 0], [1e-3, 0], [5e-4, 0]], rtol=1e-9)


def test_rows_of_any_shape_can_be_joined_taken_and_saved(tmp_path):
    rng = np.random.default_rng(0)
    plain = Prediction(rng.normal(size=4), rng.uniform(1, 2, 4), np.ones(4), np.array([3, 5, 9, np.inf]))
    parts = [plain, Log().to_observed(plain), plain[:0], plain[2], Bounded(0.0, 1.0).to_observed(plain[1:])]
    joined, rows = Prediction.join(parts), rng.permutation(12)[:9]
    write_archive(tmp_path / "rows", joined)
    for ask in lambda p: p.mean, lambda p: p.median, lambda p: p.cdf(0.5), lambda p: p.logpdf(1), lambda p: p.crps(2):
        expected = np.hstack([ask(part) for part in parts])
        np.testing.assert_allclose(ask(load(tmp_path / "rows")[rows]), expected[rows])
        assert ask(joined[5]) == pytest.approx(expected[5])
        assert ask(joined[:0]).shape == (0,)
    np.testing.assert_allclose(joined.quantile([[0.1], [0.9]]), joined.interval(0.8))
    assert joined.z is None
    assert Prediction.join([]).learned.shape == (0,)


def test_a_pickled_log_normal_of_release_0_2_keeps_its_shape():
    old = pickle.loads(base64.b64decode(LOG_NORMAL))
    assert type(old) is Prediction
    assert old.interval() == pytest.approx(stats.lognorm(0.5, scale=np.e).interval(0.95))
    assert old.learned is None
