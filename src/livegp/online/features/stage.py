"""The stage between a model's checked rows and its filter. A model without one passes its columns straight on."""

from typing import Protocol

from livegp.core.arrays import Array
from livegp.online.features.columns import Inputs


class FeatureStage(Protocol):
    """Turns rows of the user's columns, with their times, into the filter's inputs. It is saved with the model.

    Attributes
    ----------
    inputs
        The count and names of the features. Once it differs from before, the model adapts its filter.
    """

    inputs: Inputs

    def transform(self, X: Array, t: Array) -> Array:
        """Return ``(rows, inputs.count)`` for rows that are only predicted, and change nothing."""

    def advance(self, X: Array, y: Array, t: Array) -> Array:
        """Record rows that are being learned, and return their features as `inputs` stood before the call.

        To change `inputs`, stop after the row that calls for it, and return only the rows up to there.
        The model passes the others again, so that results do not depend on how the rows were chunked.
        """
