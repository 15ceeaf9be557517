import numpy as np
import pytest

from livegp.numerics.dense import apply
from livegp.numerics.jit import compiled
from livegp.numerics.simd import dot


@compiled
def products(A, v):
    return apply(A, v), dot(v, A[0])


@pytest.mark.parametrize("length", [0, 1, 7, 8, 9, 16, 29])
def test_sums_in_lanes_equal_numpys(length):
    A = np.random.default_rng(length).normal(size=(7, length))
    rows, first = products(A[1:], A[0])
    np.testing.assert_allclose([first, *rows], (A[1:] @ A[0])[[0, *range(6)]], atol=1e-13)
