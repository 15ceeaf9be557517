"""When to refit: often at first, then rarely unless the stream calls for it. Only row counts decide."""

from dataclasses import dataclass

from livegp.online.kalman.learning.memory import RING

EARLY = 64  # rows during which refits are tiny and frequent
_LONGEST = 32768
_ROWS_PER_CREDIT = 8000
_RESERVE = 3  # credit kept for urgent upsets
_FOLLOW_UP = 256  # rows after an upset during which refits come quickly


@dataclass
class Schedule:
    """Regular refits at growing intervals, and extra ones paid from a credit, which bounds the time per row."""

    credit: int  # extra refits that may follow each other closely
    regular: int = 1
    upset: int = -1  # the row of the upset being followed up, or -1
    urgent: bool = False
    follow_up: int = 0
    resume: int = 0  # no refit starts before this row
    paid_until: float = 0.0

    def due(self, upset: bool) -> int:
        """Return the row count at which the next refit is due."""
        affordable = int(self.paid_until - (self.credit - 1) * _ROWS_PER_CREDIT)
        if upset or self.upset >= 0:
            return min(self.regular, max(affordable, EARLY, 0 if upset and self.upset < 0 else self.follow_up))
        return self.regular

    def hasten(self, rows: int, remembered: int) -> None:
        """Refit as a young stream would, if most rows have been dropped."""
        if 2 * remembered < min(rows, RING):
            self.regular = min(self.regular, rows + max(remembered, 8))

    def can_spare(self, rows: int) -> bool:
        """Whether there is credit for an upset that is not urgent."""
        return self.paid_until - rows < (self.credit - _RESERVE - 1) * _ROWS_PER_CREDIT

    def begin(self, rows: int, upset: int, urgent: bool) -> int:
        """Note a refit at `rows`, with the loop's latest `upset` or -1. Return the upset that it answers, or -1."""
        if rows < self.regular:
            self.paid_until = max(self.paid_until, rows) + _ROWS_PER_CREDIT
        if rows >= self.regular or rows > 0.8 * self.regular:
            self.regular = rows + min(rows if rows < 32 else int(0.6 * rows), _LONGEST)
        answered = self.upset if self.upset >= 0 else upset
        if rows <= EARLY or rows - answered > 2 * _FOLLOW_UP:
            answered = -1
        self.urgent = urgent or (self.urgent and self.upset >= 0)
        followed = answered >= 0 and rows - answered < _FOLLOW_UP and (self.urgent or self.can_spare(rows))
        self.upset = answered if followed else -1
        self.follow_up = rows + max(5 * (rows - answered), 32)
        return answered
