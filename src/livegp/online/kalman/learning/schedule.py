"""When to refit: often at first, then rarely unless the stream calls for it. Only row counts decide."""

from dataclasses import dataclass

from livegp.online.features.constants import (
    DENSE_FEWEST,
    DENSE_GROWTH,
    DENSE_PER_INPUT,
    FEWEST_LABELS,
    MOST_LABELS,
    SPARSE_GROWTH,
)
from livegp.online.kalman.constants import CHANGE_DELAY
from livegp.online.kalman.learning import constants as tuned
from livegp.online.kalman.learning.memory import RING


@dataclass
class Schedule:
    """Regular refits at growing intervals, and extra ones paid from a credit, which bounds the time per row."""

    credit: int  # extra refits that may follow each other closely
    regular: int = 1
    change_point: int = -1  # the row of the change point being followed up, or -1
    urgent: bool = False
    follow_up: int = 0
    resume: int = 0  # no refit starts before this row
    paid_until: float = 0.0
    search: int = FEWEST_LABELS  # the row count from which a refit looks for the inputs' dynamics

    def due(self, changed: bool) -> int:
        """Return the row count at which the next refit is due."""
        affordable = int(self.paid_until - (self.credit - 1) * tuned.ROWS_PER_CREDIT)
        if changed or self.change_point >= 0:
            return min(
                self.regular, max(affordable, tuned.EARLY, 0 if changed and self.change_point < 0 else self.follow_up)
            )
        return self.regular

    def hasten(self, rows: int, remembered: int) -> None:
        """Refit as a young stream would, if most rows have been dropped."""
        if 2 * remembered < min(rows, RING):
            self.regular = min(self.regular, rows + max(remembered, CHANGE_DELAY))

    def may_search(self, rows: int, changed: bool, sparse: bool, inputs: int) -> bool:
        """Whether a refit at `rows` should look for the inputs' dynamics."""
        return (rows >= self.search or changed) and (sparse or rows >= max(DENSE_FEWEST, DENSE_PER_INPUT * inputs))

    def searched(self, rows: int, telling: int, sparse: bool) -> None:
        """Plan the next search, once the `telling` labels have grown. `sparse` ones bring refits sooner."""
        if sparse:
            self.search = rows + max(int((SPARSE_GROWTH - 1) * min(telling, MOST_LABELS)), CHANGE_DELAY)
            self.regular = min(self.regular, self.search)
        else:
            later = rows + min(int((DENSE_GROWTH - 1) * telling), tuned.LONGEST_WAIT)
            self.search = later if rows >= self.search else min(later, self.search)

    def can_spare(self, rows: int) -> bool:
        """Whether there is credit for a change point that is not urgent."""
        return self.paid_until - rows < (self.credit - tuned.RESERVE - 1) * tuned.ROWS_PER_CREDIT

    def begin(self, rows: int, change_point: int, urgent: bool) -> int:
        """Note a refit at `rows`, with the loop's `change_point` or -1. Return the one that it answers, or -1."""
        if rows < self.regular:
            self.paid_until = max(self.paid_until, rows) + tuned.ROWS_PER_CREDIT
        if rows >= self.regular or rows > tuned.NEARLY_DUE * self.regular:
            doubles = rows < tuned.DOUBLING_ROWS
            self.regular = rows + min(rows if doubles else int(tuned.GROWTH * rows), tuned.LONGEST_WAIT)
        answered = self.change_point if self.change_point >= 0 else change_point
        if rows <= tuned.EARLY or rows - answered > 2 * tuned.FOLLOW_UP_ROWS:
            answered = -1
        self.urgent = urgent or (self.urgent and self.change_point >= 0)
        followed = answered >= 0 and rows - answered < tuned.FOLLOW_UP_ROWS and (self.urgent or self.can_spare(rows))
        self.change_point = answered if followed else -1
        self.follow_up = rows + max(tuned.FOLLOW_UP_GROWTH * (rows - answered), tuned.FOLLOW_UP_WAIT)
        return answered
