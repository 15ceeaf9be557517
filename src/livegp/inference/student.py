"""Student-t noise, as a Gaussian site per row that any method of regression can condition on.

The noise is normal with a variance ``scale²/λ``, for a Gamma-distributed λ. As in expectation propagation, each row
is judged by the prediction of all the others, so that a lone outlier cannot vouch for itself. Its site has the
variance that moves that prediction exactly as far as the true likelihood would.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from livegp.core.arrays import Array
from livegp.core.parameters import Parameter
from livegp.inference.exact import Data
from livegp.inference.subsets import drawn

# Below 3, the rows that are sound count for much less, and a prediction's std says little.
_LEAST_DOF, _MOST_DOF = 3.0, 100.0
_SUSPECT = 5.0  # scales, which normal noise all but never reaches
_STEPS = np.linspace(0.0, 1.0, 40)  # the nodes of the quadrature over λ
_FITTED_ROWS = 2000  # enough for two parameters
_SETTLED = 0.01  # the mean relative change in the sites at which they stop


class Tails(NamedTuple):
    """The noise's degrees of freedom; and for each row, its site's variance and whether it is suspect."""

    dof: float
    sites: Array
    suspect: Any

    def joined(self, other: "Tails") -> "Tails":
        """Return these rows followed by those of `other`."""
        return Tails(self.dof, np.append(self.sites, other.sites), np.append(self.suspect, other.suspect))


def _mixture(error: Array, variance: Array, scale2: Array, dof: float) -> tuple[Array, Array]:
    """Return, by row and node in ``log λ``, the noise variance and the log joint density with the error."""
    # The nodes reach down to where even a vast error is usual.
    width, usual = np.sqrt(2 / dof), np.log((dof + 1) / (dof + error**2 / (scale2 + variance)))
    low = np.minimum(np.log(scale2 / (scale2 + variance)) * (usual < -1) + usual, 0.0) - 7 * width
    high = np.log1p(5 * width + 8 * width**2)
    log_lambda = low[:, None] + (high - low)[:, None] * _STEPS
    log_weights = dof / 2 * (log_lambda - np.exp(log_lambda))
    noise = scale2[:, None] * np.exp(-log_lambda)
    total = noise + variance[:, None]
    density = -0.5 * (np.log(total) + error[:, None] ** 2 / total)
    return noise, density + log_weights - logsumexp(log_weights, axis=1, keepdims=True)


def student_sites(error: Array, variance: Array, noise: Array, dof: float) -> Tails:
    """Return the sites of rows whose predictions have this `error` and latent `variance`, under this noise variance."""
    scale2 = noise * (1 - 2 / dof)
    noises, log_joint = _mixture(error, variance, scale2, dof)
    pulls = softmax(log_joint, axis=1) / (noises + variance[:, None])
    return Tails(
        float(dof), (pulls * noises).sum(axis=1) / pulls.sum(axis=1), error**2 > _SUSPECT**2 * (variance + scale2)
    )


def _likeliest(error: Array, variance: Array, known: Array, noise: Parameter, dof: float, fixed_dof: bool) -> Any:
    """Return the noise and degrees of freedom under which leave-one-out errors are likeliest, and the loss."""
    assert noise.bounds is not None

    def loss(theta: Array) -> float:
        dof = np.exp(theta[1])
        scale2 = np.where(np.isnan(known), np.exp(theta[0]), known) * (1 - 2 / dof)
        return -logsumexp(_mixture(error, variance, scale2, dof)[1], axis=1).sum()

    start = np.log([noise.value, dof])
    bounds = [[noise.value] * 2 if noise.fixed else noise.bounds, [dof] * 2 if fixed_dof else [_LEAST_DOF, _MOST_DOF]]
    found = minimize(loss, start, method="L-BFGS-B", bounds=np.log(bounds), options={"ftol": 0.0, "gtol": 0.02})
    return noise if noise.fixed else noise.at(np.exp(found.x[0])), dof if fixed_dof else np.exp(found.x[1]), found.fun


def settle(
    left_out: Callable[[Array], tuple[Array, Array]], data: Data, noise: Parameter, dof: float | None, suspect: Any
) -> tuple[Parameter, Tails, float]:
    """Move the sites, the noise and any open `dof` until they agree. The `suspect` rows start with no weight.

    `left_out` takes the sites' variances, and returns each row's leave-one-out error and its variance with the site's.
    The last result is the leave-one-out loss.
    """
    sites, shape = np.where(np.isnan(data.known), noise.value, data.known), dof or 10.0
    sites[suspect] += 1e4 * np.square(data.y[suspect] - np.median(data.y)) + 1e4 * data.y[~suspect].var()
    some = drawn(len(sites), _FITTED_ROWS, np.random.default_rng(0))
    for _ in range(12 if len(sites) <= 5000 else 4):
        error, total = left_out(sites)
        variance = np.maximum(total - sites, 0.0)
        noise, shape, loss = _likeliest(error[some], variance[some], data.known[some], noise, shape, dof is not None)
        tails = student_sites(error, variance, np.where(np.isnan(data.known), noise.value, data.known), shape)
        change, sites = np.abs(sites / tails.sites - 1) * tails.sites / (tails.sites + variance), tails.sites
        if np.minimum(change, 1.0).mean() < _SETTLED:
            break
    return noise, tails, loss
