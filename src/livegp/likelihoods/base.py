"""What a model asks of a likelihood. None stands for the identity: readings pass as they are."""

from abc import ABC, abstractmethod
from math import inf
from typing import Any, ClassVar

from livegp.core.prediction import Prediction
from livegp.core.quantiles import Tabulated


class Likelihood(ABC):
    """The way from readings to the scale that is modelled, and back. It is never changed, only replaced."""

    is_linear: ClassVar[bool] = True  # whether differences on the modelled scale are in the target's units
    clips: ClassVar[bool] = False  # whether it cuts predictions off at bounds, which changes their scores
    offset: Any = 0.0  # by which readings on the modelled scale exceed the predictions that `to_observed` clips

    @property
    def support(self) -> tuple[float, float, bool]:
        """The lowest and the highest reading, and whether readings are whole numbers."""
        return -inf, inf, False

    def through(self, y: Any, t: Any, inputs: int) -> tuple["Likelihood", "Likelihood | None"]:
        """Return the likelihood for these rows of a stream with so many `inputs`, and that for the rows after them."""
        return self, self

    def to_latent(self, y: Any, noise: Any) -> tuple[Any, Any]:
        """Return readings and their known noise variances on the modelled scale, or refuse them. NaN stays NaN."""
        return y, noise

    def inverse(self, latent: Any) -> Any:
        """Return values on the modelled scale, such as samples, in the target's units."""
        return latent

    def as_read(self, latent: Any, t: Any) -> Any:
        """Return readings that were learned at rising times `t` as they were given."""
        return self.inverse(latent)

    @abstractmethod
    def to_observed(self, latent: Prediction) -> Prediction:
        """Return a Student-t prediction on the modelled scale as a prediction of the readings."""

    def from_table(self, table: Tabulated, latent: Prediction) -> Prediction:
        """Return the rows of `latent` as a prediction of the readings, given quantiles on the modelled scale."""
        return table.replacing(latent)
