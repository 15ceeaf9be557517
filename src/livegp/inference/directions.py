"""Find directions other than the axes from a fit's gradients, and learn a kernel along them."""

from dataclasses import replace

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, changed
from livegp.inference.designs import uniform_ranges
from livegp.inference.exact import Fit, Prior, learn, negative_log_evidence
from livegp.inference.search import Setting, candidate, squared_error
from livegp.kernels import Additive, Leaf, Product, Ridges, Rotated
from livegp.numerics.evidence import effective_count

_MOST_ENTRIES, _MOST_DIRECTIONS = 150, 8  # each entry of a direction costs a solve, and each direction a product
_MOST_INPUTS = 400  # for a single direction
_INACTIVE = 1e-4  # of the largest eigenvalue of the gradients' second moment
_PRICE = 0.5  # nats per entry: the least that integrating it out takes off the evidence
_MARGIN, _HINDSIGHT = 4.0, 0.75  # nats; and nats per entry set, since its prior was centred after seeing the rows
_RIDGE_ROWS = 2.0, 400  # per turn, at least; and in all, at most
_MIXED = 0.15  # oblique terms bend the function along every input, by at least this share of the most
_MOSTLY_NOISE = 0.5  # of the squared error, which no better kernel would remove


def with_directions(best: Fit, plain: Fit, setting: Setting, labels: list[Leaf]) -> Fit:
    """Try a kernel on the active subspace of the `plain` fit (Constantine, 2015), then one term per direction."""
    data, first = plain.model.data, plain.model.prior.kernel.leaves()[0]
    (n, d), columns = (len(data.y), len(first.columns)), list(first.columns)
    if not 2 <= d <= min(n / 2, _MOST_INPUTS) or n < 20:
        return best
    even, low, high = uniform_ranges(data.X[:, columns])
    spread = np.where(even, (high - low) / np.sqrt(12), setting.scaling.spread[columns])
    G = plain.model.prior.kernel.input_gradient(data.X, data.X, np.tile(plain.model.alpha, (1, n, 1)))[0]
    G = G[:, columns] * spread
    strengths, axes = (values[..., ::-1] for values in np.linalg.eigh(G.T @ G / n))
    rank = min((strengths > _INACTIVE * strengths[0]).sum(), max(min(n // 2, _MOST_ENTRIES) // d, 1), _MOST_DIRECTIONS)
    if not rank:
        return best

    def prior_of(leaf: Leaf) -> Prior:
        prior = setting.prior(Product.of(changed(leaf, spread=spread), *labels))
        return replace(prior, noise=prior.noise.times(squared_error(plain) / 2 / prior.noise.value))

    lengths = np.minimum(1.5 * np.sqrt(setting.variance / strengths[:rank]), 50.0)
    lengthscale = Parameter(lengths, prior=(np.sqrt(d), setting.scaling.doubt))
    start = prior_of(Rotated(axes[:, :rank], lengthscale, nu=max(getattr(first, "nu", np.inf), 1.5)))
    rotated = candidate(start, data, best.loss - _PRICE * (d - 1) * rank)
    margin = _MARGIN + _HINDSIGHT * effective_count(start.flat(), rotated.curvature)
    found = rotated if negative_log_evidence(rotated) < negative_log_evidence(best) - margin else best
    unexplained = rotated.model.prior.noise.value < _MOSTLY_NOISE * squared_error(found)
    is_additive = any(isinstance(leaf, Additive) for leaf in best.model.prior.kernel.leaves())
    if is_additive or not unexplained or rotated.loss > best.loss - _PRICE * d * rank:
        return found
    if (
        not _RIDGE_ROWS[0] * d * (d - 1) / 2 <= n <= _RIDGE_ROWS[1]
        or G.std(axis=0).min() < _MIXED * G.std(axis=0).max()
    ):
        return found
    # The spread of an evenly filled range is known far better than that of other columns.
    stretch = Parameter(prior=(1.0, np.where(even, 1 / n, (2 * n) ** -0.5)))
    for turned in _ridge_starts(data.X[:, columns] / spread, G):
        # Its evidence rises slowly along a long valley, so a rough tolerance would stop short.
        ridges = learn(prior_of(Ridges(turned, nu=np.inf, stretch=stretch)), data, found.loss)
        if negative_log_evidence(ridges) < negative_log_evidence(found) - _MARGIN - d:
            return ridges
        if ridges.loss > found.loss - _PRICE * d * d:
            break
    return found


def _ridge_starts(x: Array, G: Array) -> list[Array]:
    """Return two guesses at the directions in which a function is additive, from its gradients `G` at the rows `x`.

    In those directions, both its mean Hessian and the covariance of its gradient are diagonal.
    """
    x, G = x - x.mean(axis=0), G - G.mean(axis=0)
    hessian = np.linalg.lstsq(x, G)[0]
    return [np.linalg.eigh(matrix)[1] for matrix in (hessian + hessian.T, G.T @ G)]
