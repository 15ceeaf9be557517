"""What every model returns: the distribution of a new observation, and what learning made of the reading."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.distribution import Distribution, Joined, StudentT, take, usual_quantile

# One row's results as compiled loops write them, in the order of `Prediction`'s arguments.
MOMENTS = ("mean", "std", "latent_std", "dof")
FIELDS = (*MOMENTS, "z", "alarm", "shift", "learned", "held", "event", "bad_inputs")
_KINDS = dict.fromkeys((*MOMENTS, "z"), "f8") | {"bad_inputs": "i8"}
RESULT = np.dtype([(name, _KINDS.get(name, "?")) for name in FIELDS], align=True)
_unshaped = attrgetter(*FIELDS[3:], "time")


class Gradient(NamedTuple):
    """The slopes of a prediction's `mean` and `std` in each input, both of shape ``(rows, inputs)``."""

    mean: Array
    std: Array


class Prediction:
    """A predictive distribution: floats for one row, arrays for many. ``prediction[rows]`` takes some of the rows.

    Attributes
    ----------
    mean
        The expected value.
    std
        The standard deviation of a new observation, noise included.
    latent_std
        The standard deviation of the function alone.
    dof
        Degrees of freedom of the underlying Student-t, above 2; infinite for a normal one.
    z, alarm, shift, learned
        From ``learn_*`` only: ``(y - mean) / std`` on the scale that is modelled, whether `y` was improbable,
        whether this row confirmed a lasting shift, and whether `y` was learned and not held back, ignored or absent.
    held
        From ``learn_*`` only: `y` was an outlier. Unlike a fault code it is remembered, and a refit may yet learn it.
    event
        From ``learn_*`` only: true on the one row that announces an episode which is new for this stream.
    bad_inputs
        From ``learn_*`` only: text that names the inputs which were missing, stuck or out of range; else empty.
    time
        From ``forecast`` only: the times forecast.
    """

    __slots__ = (
        "_shape",
        "alarm",
        "bad_inputs",
        "dof",
        "event",
        "held",
        "latent_std",
        "learned",
        "mean",
        "shift",
        "std",
        "time",
        "z",
    )
    __iter__ = None  # or `__getitem__` would let ``mean, std = prediction`` unpack two rows

    def __init__(
        self,
        mean: Any,
        std: Any,
        latent_std: Any,
        dof: Any = np.inf,
        z: Any = None,
        alarm: Any = None,
        shift: Any = None,
        learned: Any = None,
        held: Any = None,
        event: Any = None,
        bad_inputs: Any = None,
        time: Any = None,
    ) -> None:
        self.mean = mean
        self.std = std
        self.latent_std = latent_std
        self.dof = dof
        self.z = z
        self.alarm = alarm
        self.shift = shift
        self.learned = learned
        self.held = held
        self.event = event
        self.bad_inputs = bad_inputs
        self.time = time
        self._shape: Distribution | None = None

    @classmethod
    def of(cls, results: np.ndarray, fields: Sequence[str] = FIELDS) -> "Prediction":
        """Return an array of `RESULT` records as a prediction. Rows that were only predicted have just `MOMENTS`."""
        return cls(**{name: results[name].copy() for name in fields})

    @classmethod
    def join(cls, parts: Sequence["Prediction"]) -> "Prediction":
        """Return the rows of several predictions, end to end. A member that any of them lacks is None."""
        if not parts:
            return cls.of(np.empty(0, RESULT))
        sizes, members = [np.size(part.mean) for part in parts], {}
        for name in *FIELDS, "time":
            values = [getattr(part, name) for part in parts]
            pieces = (v if np.ndim(v) else np.full(size, v) for v, size in zip(values, sizes, strict=True))
            members[name] = None if any(value is None for value in values) else np.concatenate(list(pieces))
        joined: Prediction = cls(**members)
        if any(part._shape is not None for part in parts):
            shapes = [part.distribution for part in parts]
            joined._shape = Joined(shapes, np.cumsum([0, *sizes[:-1]]), np.arange(sum(sizes)))
        return joined

    def __getitem__(self, rows: Any) -> "Prediction":
        part = Prediction(*(take(getattr(self, name), rows) for name in (*FIELDS, "time")))
        part._shape = None if self._shape is None else self._shape.take(rows)
        return part

    def reshaped(self, distribution: Distribution | None, mean: Any, std: Any, latent_std: Any) -> "Prediction":
        """Return the same rows under another distribution, or the Student-t for None, which has these moments."""
        other = Prediction(mean, std, latent_std, *_unshaped(self))
        other._shape = distribution
        return other

    @property
    def distribution(self) -> Distribution:
        """The shape that the quantiles, probabilities and scores follow."""
        return StudentT(self.mean, self.std, self.dof) if self._shape is None else self._shape

    @property
    def median(self) -> Any:
        """The value that a new observation is as likely to exceed as not."""
        return self.mean if self._shape is None else self._shape.quantile(0.5)

    def quantile(self, q: Any) -> Any:
        """Return the value that a new observation stays at or below with probability `q`.

        An array broadcasts against the rows: a column of `k` probabilities gives ``(k, rows)``.
        """
        levels = np.asarray(q, float)
        if not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"q must be between 0 and 1, such as 0.9, got {q!r}.")
        return self.distribution.quantile(levels if levels.ndim else float(levels))

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return ``(low, high)``, the equal-tailed interval that holds a new observation with probability `level`."""
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, got {level!r}.")
        if self._shape is None and type(self.dof) is float:  # it is symmetric, and this is asked of every row
            reach = self.std * usual_quantile(self.dof, 0.5 + float(level) / 2)
            return self.mean - reach, self.mean + reach
        distribution, half = self.distribution, float(level) / 2
        return distribution.quantile(0.5 - half), distribution.quantile(0.5 + half)

    def cdf(self, y: Any) -> Any:
        """Return the probability that a new observation is at most `y`."""
        return self.distribution.cdf(y)

    def logpdf(self, y: Any) -> Any:
        """Return the log density of `y`; at a bound, the log probability of lying on it."""
        return self.distribution.logpdf(y)

    def crps(self, y: Any) -> Any:
        """Return the continuous ranked probability score of `y`, in its units. Lower is better."""
        return self.distribution.crps(y)

    def __repr__(self) -> str:
        shown = ("mean", "std", "latent_std", "z", "alarm")
        parts = {name: np.asarray(getattr(self, name)) for name in shown if getattr(self, name) is not None}
        texts = (f"{name}={np.array2string(value, precision=4, threshold=6)}" for name, value in parts.items())
        return f"Prediction({', '.join(texts)})"
