import numpy as np
import pytest

from livegp.core.parameters import Parameter, fixed
from livegp.core.scaling import Scaling
from livegp.kernels import RBF, Linear, Matern, Product
from livegp.kernels.base import pulled
from livegp.online.kalman.learning.drifting import accumulate
from livegp.online.kalman.seasons.harmonics import Harmonics

SPACES = {
    "none": None,
    "matern": Matern(columns=(0, 1, 2)),
    "one scale": RBF(1.5, columns=(0, 2)),
    "linear": Linear([1.0, 2.0, 3.0], columns=(0, 1, 2)),
    "season": Harmonics(Parameter(7.0), np.array([1, 3]), np.array([0.7, 0.3]), columns=(3,)),
    "exact season": Harmonics(fixed(7.0), np.array([2]), np.array([1.0]), columns=(3,)),
}


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
@pytest.mark.parametrize("space", SPACES)
def test_the_fused_loops_agree_with_the_general_product_on_late_and_equal_times(space, nu):
    rng = np.random.default_rng(0)
    design = np.column_stack([rng.normal(size=(37, 3)), np.cumsum(rng.random(37))])
    design[[5, 20, 21], 3], design[30, 3] = (0.1, 3.0, 4.0), design[29, 3]
    drift = Matern(4.0, nu=nu, variance=1.7, columns=(3,))
    term = (drift if space == "none" else Product((SPACES[space], drift))).bind(Scaling.of(design), 2.0)
    K, W, alpha = np.zeros((37, 37)), np.tril(rng.normal(size=(37, 37))), rng.normal(size=37)
    derivatives = accumulate(term, design.T.copy(), K)
    expected, pullback = term.evaluate(design)
    assert np.tril(K) == pytest.approx(np.tril(expected), abs=1e-11)
    assert derivatives(W, alpha) == pytest.approx(pulled(pullback)(W, alpha), abs=1e-9)
