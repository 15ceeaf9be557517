"""Labels that came before their inputs, and the count of those that never found any."""

from bisect import insort
from dataclasses import dataclass, field
from math import inf, isnan

from livegp.online.features import constants as tuned
from livegp.online.features.history import History


@dataclass
class Waiting:
    """Each label is its time, reading and noise. They are in time order."""

    labels: list[tuple[float, float, float]] = field(default_factory=list)

    def collect(self, history: History) -> None:
        """Take the label that the row loop has set aside, if any. Past the limit, the farthest is given up."""
        cursor = history.cursor[0]
        t, y, noise = cursor["early"].tolist()
        if not isnan(t):
            insort(self.labels, (t, y, noise), key=lambda label: label[0])
            cursor["early"] = float("nan")
            if len(self.labels) > tuned.MOST_WAITING:
                del self.labels[-1]
                cursor["unmatched"] += 1
            cursor["wake"] = self.labels[0][0]

    def release(self, history: History) -> tuple[float, float, float] | None:
        """Remove and return the first label, if the history has reached it."""
        cursor = history.cursor[0]
        if not self.labels or self.labels[0][0] - history.times[cursor["count"] - 1] > tuned.SAME_ROW * cursor["step"]:
            return None
        label = self.labels.pop(0)
        cursor["wake"] = self.labels[0][0] if self.labels else inf
        return label
