import numpy as np
import pytest

from livegp.numerics.dense import apply
from livegp.numerics.jit import compiled
from livegp.numerics.simd import LANES, dot, fma, lanes, put, total


@compiled
def products(A, v):
    return apply(A, v), dot(v, A[0])


@pytest.mark.parametrize("length", [0, 1, 7, 8, 9, 16, 29])
def test_sums_in_lanes_equal_numpys(length):
    A = np.random.default_rng(length).normal(size=(7, length))
    rows, first = products(A[1:], A[0])
    np.testing.assert_allclose([first, *rows], (A[1:] @ A[0])[[0, *range(6)]], atol=1e-13)


def combine(a, b, out):
    for j in range(0, len(a), LANES):
        put(out, j, fma(2.0, lanes(a, j), fma(lanes(a, j), 3.0 * lanes(b, j), lanes(out, j))))
    return total(lanes(out, 3))


@pytest.mark.parametrize("function", [combine, compiled(combine)])
def test_steps_on_lanes_equal_numpys(function):
    a, b, out = np.random.default_rng(0).normal(size=(3, 2 * LANES))
    expected = 2 * a + 3 * a * b + out
    assert function(a, b, out) == pytest.approx(expected[3 : 3 + LANES].sum())
    assert out == pytest.approx(expected)
