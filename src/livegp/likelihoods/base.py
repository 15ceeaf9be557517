"""What a model asks of a likelihood, and how users name one. None is the identity: readings pass as they are."""

from typing import Any, Protocol

from livegp.core.prediction import Prediction
from livegp.likelihoods.censored import Bounded
from livegp.likelihoods.transformed import Log


class Likelihood(Protocol):
    """The way from readings to the scale that is modelled, and back."""

    def to_latent(self, y: Any, noise: Any) -> tuple[Any, Any]:
        """Return readings and their known noise variances on the modelled scale, or refuse them. NaN stays NaN."""

    def inverse(self, latent: Any) -> Any:
        """Return values on the modelled scale, such as samples, in the target's units."""

    def to_observed(self, latent: Prediction) -> Prediction:
        """Return a Student-t prediction on the modelled scale as a prediction of the readings."""


def read_likelihood(option: Any) -> Likelihood | None:
    """Return the likelihood that a model's `likelihood` argument names."""
    match option:
        case None:
            return None
        case str("log"):
            return Log()
        case [low, high]:
            return Bounded.between(low, high)
    raise ValueError(f"likelihood must be None, 'log', or bounds such as (0, None), got {option!r}.")
