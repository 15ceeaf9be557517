"""Score a streaming model beside an exact GP and the last value, on the same rows, each predicted before it is seen."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from time import process_time
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.prediction import Prediction
from livegp.numerics.linalg import Factor

FEWEST_ROWS = 20  # so that the unscored fifth takes in the first bands, which guess at the units
_UNSCORED = 200  # at most so many first rows, or a fifth of them, are learned but not scored
_SCORES = ("rmse", "nlpd", "crps", "coverage")


@dataclass(frozen=True)
class Stream:
    """Rows to learn: inputs ``(n, d)``, where `d` may be 0, targets with NaN for no reading, and times or None.

    The columns of `X` at the positions `texts` hold the numbers of labels.
    """

    X: Array
    y: Array
    t: Any = None
    texts: tuple[int, ...] = ()

    def inputs(self, rows: slice = slice(None)) -> Any:
        """Return some rows' inputs as a streaming model takes them."""
        X = self.X[rows].astype(object if self.texts else float)
        for j in self.texts:
            X[:, j] = ["" if np.isnan(number) else f"{number:.0f}" for number in X[:, j]]
        return X if self.X.size else None

    def encoded(self) -> Array:
        """Return `explanatory`, with a column of zeros and ones for each label but a text's first."""
        X = self.explanatory()
        marks = [np.where(np.isnan(x), np.nan, x == k) for x in X.T[list(self.texts)] for k in np.unique(x[x > 0])]
        return np.column_stack([np.delete(X, self.texts, axis=1), *marks])

    def explanatory(self) -> Array:
        """Return the inputs or, if there are none, the time as one."""
        if self.X.shape[1]:
            return self.X
        return (np.arange(len(self.y)) if self.t is None else self.t - self.t[0]).astype(float)[:, None]

    def shuffled(self, order: np.ndarray) -> "Stream":
        """Return the rows in another order, with the row count as their clock."""
        return Stream(self.explanatory()[order], self.y[order], None, self.texts)


def last_value(y: Array) -> Prediction:
    """Predict each reading as the one before, give or take the root mean square of the earlier changes."""
    read = np.flatnonzero(~np.isnan(y))
    changes = np.diff(y[read])
    mean, std = np.full((2, len(y)), np.nan)
    mean[read[1:]] = y[read[:-1]]
    std[read[2:]] = np.sqrt(np.cumsum(changes**2) / np.arange(1, len(read)))[:-1]
    std = np.maximum(std, 1e-9 * (np.abs(changes).max() or 1.0))
    return Prediction(mean, std, std)


class Hindsight:
    """An exact GP whose hyperparameters were fitted to all of the given rows. It assumes that nothing drifts."""

    def __init__(self, X: Array, y: Array) -> None:
        from livegp.batch.regression.model import GPRegressor

        self.model = GPRegressor(outliers="keep").fit(X, y)
        prior, self._y = self.model.prior_, y
        self._K = prior.covariance().evaluate(self.model.data_.X)[0] + prior.noise.value * np.eye(len(y))

    def one_step(self, order: np.ndarray) -> Prediction:
        """Predict each row, in this order, from those before it. One Cholesky factor holds all these predictions."""
        factor, y = Factor.of(self._K[np.ix_(order, order)]), self._y[order]
        std = factor.L.diagonal()
        return Prediction(y - std * factor.whiten(y - self.model.prior_.offset), std, std)


def score(prediction: Prediction, y: Array, rows: Any) -> Array:
    """Return RMSE, NLPD, CRPS and the coverage of the 95% interval, over some of the rows."""
    part, y = prediction[rows], y[rows]
    low, high = part.interval()
    covered = (low <= y) & (y <= high)
    return np.array(
        [np.sqrt(np.mean((y - part.mean) ** 2)), -part.logpdf(y).mean(), part.crps(y).mean(), covered.mean()]
    )


def _orders(stream: Stream, subset: np.ndarray, shuffles: int) -> Iterator[tuple[str, Stream, np.ndarray, np.ndarray]]:
    """Yield a name, the rows, where the subset stands among them, and the subset's own order.

    A shuffle keeps the subset first, so that one exact fit serves every order.
    """
    yield "file", stream, subset, np.arange(len(subset))
    others = np.setdiff1d(np.arange(len(stream.y)), subset)
    for seed in range(shuffles):
        rng = np.random.default_rng(seed)
        within = rng.permutation(len(subset))
        order = np.append(subset[within], rng.permutation(others))
        yield "shuffled", stream.shuffled(order), np.arange(len(subset)), within


def compare(
    stream: Stream,
    models: Mapping[str, Callable[[int], Any]],
    seeds: int = 3,
    shuffles: int = 2,
    exact_rows: int = 1000,
) -> dict[str, list[Any]]:
    """Return a table of scores by row order, scope and model, with their standard deviation over the runs.

    Parameters
    ----------
    stream
        The data.
    models
        Functions from a seed to a new streaming model, by name.
    seeds, shuffles
        The runs in the given order, one per seed; and the shuffled orders, each with a seed of its own.
    exact_rows
        The exact GP takes the first so many complete rows. If there are more, every model is scored on
        that subset, and all but the exact GP again on all rows.
    """
    X, readings = stream.encoded(), np.count_nonzero(~np.isnan(stream.y))
    X = X[:, ~np.isnan(X).all(axis=0)]
    subset = np.flatnonzero(~np.isnan(stream.y) & ~np.isnan(X).any(axis=1))[:exact_rows]
    if len(subset) < FEWEST_ROWS or not X.size:
        raise ValueError(
            f"Scoring needs at least {FEWEST_ROWS} rows with a reading and every input. "
            "Give more rows, or leave out the inputs that are mostly empty."
        )
    exact, unscored = Hindsight(X[subset], stream.y[subset]), min(_UNSCORED, len(subset) // 5)
    runs: dict[tuple[str, str, int, str], list[Array]] = {}
    for number, (order, rows, places, within) in enumerate(_orders(stream, subset, shuffles)):
        predictions = []
        for name, make in models.items():
            for seed in range(seeds) if order == "file" else [number]:
                model, began = make(seed), process_time()
                prediction = model.learn_many(rows.inputs(), rows.y, rows.t)
                predictions.append((name, prediction, len(rows.y) / max(process_time() - began, 1e-9)))
        predictions.append(("last value", last_value(rows.y), np.nan))
        scopes = {"all": np.flatnonzero(~np.isnan(rows.y))[unscored:]} if len(subset) < readings else {}
        scopes["subset" if scopes else "all"] = places[unscored:]
        for scope, scored in scopes.items():
            for name, prediction, rate in predictions:
                runs.setdefault((order, scope, len(scored), name), []).append(
                    np.append(score(prediction, rows.y, scored), rate)
                )
        found = score(exact.one_step(within), rows.y[places], slice(unscored, None))
        runs.setdefault((order, scope, len(scored), "exact GP"), []).append(np.append(found, np.nan))
    return _tabulated(runs)


def _tabulated(runs: Mapping[tuple[str, str, int, str], list[Array]]) -> dict[str, list[Any]]:
    lines = []
    for (order, scope, rows, model), found in runs.items():
        line = {"order": order, "scope": scope, "model": model, "rows": rows, "runs": len(found)}
        *scores, rates = np.transpose(found)
        for name, values in zip(_SCORES, scores, strict=True):
            line[name] = float(f"{values.mean():.5g}")
            line[f"{name}_sd"] = float(f"{values.std(ddof=1):.2g}") if len(values) > 1 else np.nan
        lines.append(line | {"rows_per_second": float(f"{rates.max():.3g}")})  # the first run also loads the code
    return {name: [line[name] for line in lines] for name in lines[0]}
