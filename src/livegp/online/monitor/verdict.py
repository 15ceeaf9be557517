"""What a monitor says of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.prediction import Prediction


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """One value per row, or ``(rows, sensors)``. From `learn_one`, plain values and ``(sensors,)``.

    Attributes
    ----------
    names
        The sensors in the order of the columns below: their names, or else their positions.
    judged
        False for the healthy reference rows, which have score 0 and nothing expected of them.
    score
        The furthest that any sensor is from normal, where 1 is the limit.
    alarm
        True from when the score passes 1 for as long as the fault lasts.
    event
        True on the first row of an episode.
    kind
        Of the alarm: ``"disagree"``, ``"unseen"``, ``"stuck"`` or ``"noisier"``; ``""`` without one.
    novelty
        How far the trusted sensors are outside their healthy ranges: 0 within them, and 1 at the limit.
    expected
        Each sensor's distribution given the other trusted sensors, with the reading's `z`.
    contribution
        Each sensor's part, on the scale of `score`.
    suspect
        Whether the sensor was set aside, so that it did not enter the others' estimates.
    validated
        The readings, with the expected value in place of each that is missing or suspect.
    """

    names: tuple[Any, ...]
    judged: Any
    score: Any
    alarm: Any
    event: Any
    kind: Any
    novelty: Any
    expected: Prediction
    contribution: Array
    suspect: Array
    validated: Array

    @property
    def top(self) -> Any:
        """The name of the sensor with the largest contribution, for each row."""
        return np.fromiter(self.names, object)[self.contribution.argmax(axis=-1)]

    def ranked(self, row: int = -1) -> list[tuple[Any, float]]:
        """Return each sensor's name and contribution in one row, the largest first."""
        parts = np.atleast_2d(self.contribution)[row]
        return [(self.names[j], float(parts[j])) for j in np.argsort(-parts, kind="stable")]

    def __repr__(self) -> str:
        if np.ndim(self.score):
            return f"Verdict({len(self.score)} rows, {self.alarm.sum()} with an alarm, {self.event.sum()} events)"
        return f"Verdict(score={self.score:.3g}, alarm={self.alarm}, kind={self.kind!r}, top={self.top!r})"
