"""Find where a model's errors are larger or smaller than it says, and let its noise and amplitude follow."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, changed
from livegp.core.scaling import Scaling
from livegp.inference.exact import Data, Fit, learn, leave_one_out, negative_log_evidence
from livegp.inference.subsets import drawn
from livegp.kernels.envelope import Envelope, Modulated

_FEWEST_ROWS = 30
_WAVES, _ROWS_PER_WAVE, _SLOW_WAVES = 10, 10, 2  # per input: for the noise, at most; and for the amplitude
_MOST_COLUMNS, _MOST_LABELS = 6, 30
_WIDTHS = np.array([0.25, 0.5, 1.0, 2.0, 4.0])  # of the prior on the first wave's weight; wave k has 1/k of it
_INFORMATION = 0.35  # that the rank of one error holds on a log variance; the error itself holds 0.5
_LATITUDE = 2.0  # on those widths, in learning the noise: ranks understate a strong effect
_CLEAR = 3.0  # nats, beyond the log of the number of inputs searched
_FLOOR = 2e-3  # of the even noise: a few rows that happen to agree would otherwise drive it to nothing
_TOLERANCE = 5e-3  # nats per row: the last steps only fit the weights to chance
_MARGIN = 2.0  # nats, for having chosen the inputs and the priors' widths on the same rows
_LEARNING_ROWS, _MOSTLY = 1000, 0.8
_UNIT = Parameter(1.0, (1.0, 1.0), (1.0, 1.0), fixed=True)


class Trend(NamedTuple):
    """How the size of errors follows one column: the log Bayes factor for it, and the parts of an `Envelope`."""

    evidence: float
    column: int
    basis: Array
    widths: Array
    weights: Array


def error_trends(X: Array, z: Array, labels: Any) -> list[Trend]:
    """Return, clearest first, the columns that the size of standardised errors follows; none unless one is clear.

    It is a score test on the errors' ranks, so that a few wild ones count for little.
    """
    if len(z) < _FEWEST_ROWS or not np.ptp(size := np.searchsorted(np.sort(np.abs(z)), np.abs(z)) ** 2.0):
        return []
    score, scaling, found = (size - size.mean()) / size.std() * np.sqrt(_INFORMATION), Scaling.of(X), []
    blank = Envelope()
    for j, column in enumerate(X.T):
        values, counts = np.unique(column, return_counts=True)
        waves = np.arange(1, min(len(values), 1 + _WAVES, 1 + len(z) // _ROWS_PER_WAVE))
        if j in labels:
            basis = np.array([(0, 0, code, 1) for code in values[np.argsort(-counts)[:_MOST_LABELS]]], float)
        else:
            basis = np.array([(0, wave, scaling.center[j], scaling.spread[j]) for wave in waves], float)
        if len(values) > 1:
            fall = 1 / np.maximum(basis[:, 1], 1)
            F = changed(blank, columns=(j,), basis=basis).features(X) * fall
            F -= F.mean(axis=0)
            strengths, axes = np.linalg.eigh(_INFORMATION * F.T @ F)
            pull, shrunk = score @ F @ axes, 1 / (strengths + _WIDTHS[:, None] ** -2)
            evidence = 0.5 * (pull**2 * shrunk + np.log(shrunk / _WIDTHS[:, None] ** 2)).sum(axis=1)
            best = evidence.argmax()
            found.append(Trend(evidence[best], j, basis, _WIDTHS[best] * fall, axes @ (pull * shrunk[best]) * fall))
    found = sorted((trend for trend in found if trend.evidence > 0), key=lambda trend: -trend.evidence)
    return found[:_MOST_COLUMNS] if found and found[0].evidence > _CLEAR + np.log(X.shape[1]) else []


def _envelope(trends: list[Trend], waves: tuple[int, int], start: float, latitude: float) -> Envelope | None:
    """Return the envelope with the features in this range of waves, at a share `start` of the weights found."""
    basis = np.vstack([trend.basis + np.array([place, 0, 0, 0]) for place, trend in enumerate(trends)])
    widths, weights = np.hstack([[trend.widths, trend.weights] for trend in trends])
    kept = (waves[0] <= basis[:, 1]) & (basis[:, 1] <= waves[1])
    learned = Parameter(start * weights[kept], (-20.0, 20.0), (0.0, latitude * widths[kept]), positive=False)
    columns = [trend.column for trend in trends]
    return Envelope(learned, basis[kept], variance=_UNIT, columns=columns) if kept.any() else None


def with_variation(fit: Fit, labels: Any, amplitude: bool, final: bool, rng: np.random.Generator) -> Fit:
    """Let the noise, and with `amplitude` the kernel too, depend on the inputs if the evidence asks for it.

    A fit that is not `final` starts an approximation. That learns only the noise's level again, and a product of
    kernels would cost it its fast path.
    """
    prior, data = fit.model.prior, fit.model.data
    error, variance = leave_one_out(fit.model.alpha, fit.model.precision)
    rows = _originals(data)
    trends = error_trends(data.X[rows], (error / np.sqrt(variance))[rows], labels)
    if trends and not prior.noise.fixed:
        floor = max(prior.nugget, _FLOOR * float(prior.noise.value))
        prior = replace(prior, variation=_envelope(trends, (0, _WAVES), 1.0, _LATITUDE), nugget=floor)
    if trends and amplitude and final and (envelope := _envelope(trends, (0, _SLOW_WAVES), 0.5, 1.0)):
        prior = replace(prior, kernel=Modulated((prior.kernel, envelope)))
    if prior is fit.model.prior or not np.isnan(data.known).all():
        return fit
    fit.model.release()
    some = data.take(rows[drawn(len(rows), _LEARNING_ROWS, rng)])
    even = fit if len(some.y) == len(data.y) else learn(fit.model.prior, some, tolerance=np.inf)
    varied = learn(prior, some, even.loss, tolerance=_TOLERANCE * len(some.y))
    if negative_log_evidence(varied) > negative_log_evidence(even) - _MARGIN:
        return fit
    prior = varied.model.prior
    if prior.variation and not final:
        prior = replace(prior, variation=changed(prior.variation, weights=changed(prior.variation.weights, fixed=True)))
    return varied if even is fit and final else learn(prior, data, tolerance=np.inf)


def _originals(data: Data) -> Any:
    """Return the positions of the rows that are no copies. A few copies would pass for places without noise.

    Many are the mark of coarse readings, and count.
    """
    first = np.sort(np.unique(np.column_stack([data.X, data.y]), axis=0, return_index=True)[1])
    return first if len(first) > _MOSTLY * len(data.y) else np.arange(len(data.y))
