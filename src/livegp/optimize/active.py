"""Active learning: the point whose result would most reduce the models' error over the space.

A stationary model's variance depends only on where the results lie, so alone it would just fill the space. Here its
reduction at each place is weighted by how large the leave-one-out errors nearby have turned out to be.
"""

import numpy as np
from scipy.spatial.distance import cdist

from livegp.core.arrays import Array
from livegp.optimize.acquisition import Acquisition
from livegp.optimize.candidates import Visited, candidates
from livegp.optimize.models import Models
from livegp.optimize.surrogates import Surrogate

_FLOOR = 0.05  # of the mean weight, so that a quiet region is still searched for features
_POWER = 4  # of inverse distance: the nearest few results decide


class VarianceReduction:
    """The log of the weighted, integrated variance reduction of the standardised objectives."""

    def __init__(self, models: Models, pending: Array, rng: np.random.Generator) -> None:
        self.models, self.places = models, _spread(models, rng)
        self.terms = models.feasibility(pending, 1, rng)[0]
        self.posteriors = [
            models.fantasies(j, pending, np.zeros((len(pending), 1))) for j in range(len(models.objectives))
        ]
        self.weights = [_local_scale(objective, self.places) for objective in models.objectives]

    def __call__(self, U: Array) -> Array:
        total = np.full(len(U), 1e-300)
        for objective, posterior, weights in zip(self.models.objectives, self.posteriors, self.weights, strict=True):
            variance = posterior.at(U)[1][:, 0] ** 2 + objective.noise
            total += posterior.covariance(U, self.places) ** 2 @ weights / (len(weights) * variance)
        return np.log(total) + (Acquisition(self.terms)(U)[0] if self.terms else 0.0)


def most_informative(models: Models, pending: Array, visited: Visited, rng: np.random.Generator) -> Array:
    """Return the coordinates of the next point, which is none of `visited`."""
    U = candidates(models.region, visited, pending[:0], rng)
    return U[VarianceReduction(models, pending, rng)(U).argmax()]


def expected_error(models: Models, rng: np.random.Generator) -> float:
    """Return the root mean square error that the models expect over the space: the largest, if there are several."""
    places = _spread(models, rng)
    return max(float(np.sqrt(np.mean(objective.predict(places)[2] ** 2))) for objective in models.objectives)


def _spread(models: Models, rng: np.random.Generator) -> Array:
    none = models.history.U[:0]
    return candidates(models.region, Visited(none, none), none, rng)


def _local_scale(objective: Surrogate, places: Array) -> Array:
    """Return the squared, standardised leave-one-out error around each place, by inverse-distance weighting."""
    posterior = objective.posterior
    squares = posterior.weights**2 / posterior.factor.inverse().diagonal()
    nearness = (cdist(places, posterior.Z, "sqeuclidean") + 1e-12) ** (-_POWER / 2)
    local = nearness @ squares / nearness.sum(axis=1)
    return local / local.mean() + _FLOOR if local.any() else local
