"""Learn a regression's given kernel: priors from the data, screened starts, growing subsets and restarts."""

from dataclasses import replace

import numpy as np

from livegp import kernels
from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, changed, fixed
from livegp.core.scaling import Scaling, center_and_spread
from livegp.inference.cycles import detrended, strongest_line
from livegp.inference.exact import Data, Exact, Fit, Prior, learn, leave_one_out, negative_log_evidence
from livegp.inference.starts import STRETCHES, shrunk, stretched, to_typical
from livegp.inference.subsets import growing
from livegp.kernels import Kernel

MEANS = ("constant", "linear", "zero")
SHORT_SPANS = (4, 16, 64)  # about how many rows lie within a short length scale
_FIRST_ROWS = 200  # few enough that screening starts costs little
_PRIOR_WIDTH = 4.0  # of log length scales; a narrower one keeps irrelevant inputs short enough to cost accuracy
_TREND = 1000  # the mean's prior variance over the target's; any broader costs digits on data without noise
_BEYOND_NOISE = 5  # nats by which the evidence may trail that of pure noise, for the hyperparameters it has to pay for
_HELD = 150.0  # times the log prior, which leaves length scales a width of a third
_SIGNIFICANT = 3.5  # standard errors of an autocorrelation, which chance seldom gives in any of the columns
_GENTLE, _SURE = 8.0, 0.1  # for two rows: the length scale in spreads, and the width of its prior and the noise's
_ROUGH = 0.03, 1.3e-4  # 0.2 nats on 120 rows and 2 on 600: well under the margins by which a kernel must win
_NEARBY = 1.4  # the factor by which a period that the user gave may be off
_OUT_OF_REACH = 0.75  # nats per row, which learning does not make up


class Setting:
    """Turns kernels into priors for one table.

    Parameters
    ----------
    noise
        The noise variance, with whatever the user said of it.
    mean
        One of `MEANS`.
    strength
        Multiplies the log prior of the hyperparameters; 0 leaves maximum likelihood within the bounds.
    jitter
        The share of the target's variance that is added to every row's noise.
    """

    def __init__(
        self,
        scaling: Scaling,
        y: Array,
        noise: Parameter,
        mean: str = "constant",
        strength: float = 1.0,
        jitter: float = 0.0,
    ):
        self.scaling, self.strength, self.jitter = replace(scaling, doubt=_PRIOR_WIDTH), strength, jitter
        center, spread = center_and_spread(y)
        self.offset = 0.0 if mean == "zero" else float(center)
        self.variance = float(spread**2 + (center - self.offset) ** 2)
        self.noise = _narrowed(noise.completed(1e-2 * spread**2, 5.0, (1e-10, 1e3), start=0.05 * spread**2), strength)
        broad = fixed(_TREND * self.variance)
        if len(y) == 2:  # they cannot tell noise from signal, and are taken for the ends of a gentle slope
            self.scaling = replace(scaling, spread=_GENTLE * scaling.spread, doubt=_SURE)
            self.variance *= _GENTLE**2
            self.noise = noise.completed(1e-2 * spread**2, _SURE, (1e-10, 1e3))
        trend: Kernel = kernels.Constant(broad)
        if mean == "linear" and scaling.default_columns != ():
            trend += kernels.Linear(variance=broad)
        self.trend = None if mean == "zero" else trend.bind(scaling, None)

    def bind(self, kernel: Kernel) -> Kernel:
        """Complete a kernel from the data."""
        kernel = kernel.bind(self.scaling, self.variance)
        return kernel.with_parameters([_narrowed(p, self.strength) for p in kernel.parameters().values()])

    def prior(self, kernel: Kernel) -> Prior:
        """Return the prior with this kernel, at its starting values."""
        return Prior(self.bind(kernel), self.noise, self.trend, self.offset, nugget=self.jitter * self.variance)


def fit_kernel(prior: Prior, data: Data, rng: np.random.Generator) -> Fit:
    """Learn from a cold start: screen several starts on a few rows, then optimise on ever more of them."""
    first, *later = stages(data, _FIRST_ROWS, rng)
    starts = [moved(prior, factor) for factor in STRETCHES]
    stretch = to_typical(prior.kernel, data.X)
    if np.abs(np.log(stretch)).max() > 1:  # the user's start may be far off, where the evidence is flat
        starts += [moved(prior, factor * stretch) for factor in STRETCHES[:2]]
    fit = learn(_best_start(starts, first)[1], first)
    for stage in later:
        fit = continued(fit, stage)
    return _regularised(restarted(_at_best_periods(fit, prior), prior), prior)


def rough(data: Data) -> float:
    """Return the tolerance, in nats, that suffices to compare priors."""
    return _ROUGH[0] + _ROUGH[1] * len(data.y) ** 1.5


def candidate(prior: Prior, data: Data, cutoff: float = np.inf) -> Fit:
    """Learn one of several competing priors, and free its matrices."""
    fit = learn(prior, data, cutoff, tolerance=rough(data))
    fit.model.release()
    return fit


def squared_error(fit: Fit) -> float:
    """Return the mean squared leave-one-out error."""
    return float(np.mean(leave_one_out(fit.model.alpha, fit.model.precision)[0] ** 2))


def periods(kernel: Kernel) -> list[tuple[int, float]]:
    """Return the first column and the period of each periodic leaf."""
    return [(leaf.columns[0], leaf.period.plain()) for leaf in kernel.leaves() if isinstance(leaf, kernels.Periodic)]


def _at_best_periods(fit: Fit, start: Prior) -> Fit:
    """Start again with each free period at a peak of the spectrum: the nearby highest, or else the highest.

    The evidence has a peak in the period for each number of cycles, and learning stays on the one that it starts on.
    """
    data, leaves = fit.model.data, [leaf for leaf in start.kernel.leaves() if isinstance(leaf, kernels.Periodic)]
    free = [leaf for leaf in leaves if not leaf.period.fixed and len(leaf.columns) == 1]
    for reach in (_NEARBY, np.inf) if free else ():
        known, placed = [pair for leaf in leaves if leaf not in free for pair in periods(leaf)], {}
        for leaf in free:
            (low, high), period = leaf.period.bounds, leaf.period.value
            within = max(low, period / reach), min(high, period * reach)
            if line := strongest_line(data.X, leaf.columns[0], detrended(data, known), within):
                placed[leaf] = changed(leaf, period=leaf.period.times(line.period / period))
                known += periods(placed[leaf])
        kernel = start.kernel.mapped(lambda leaf, placed=placed: placed.get(leaf, leaf))  # type: ignore[misc]
        pairs = zip(periods(kernel), periods(fit.model.prior.kernel), strict=True)
        if any(np.ptp(data.X[:, j]) * abs(1 / new - 1 / old) > 0.25 for (j, new), (_, old) in pairs):  # cycles apart
            fit = min(fit, learn(replace(start, kernel=kernel), data, fit.loss), key=negative_log_evidence)
    return fit


def _regularised(fit: Fit, start: Prior) -> Fit:
    """Hold the length scales near their prior if, set free, they have only found patterns in noise.

    With many inputs and few rows, some choice of length scales always seems to explain a target.
    """
    data = fit.model.data
    of_noise = 0.5 * len(data.y) * (np.log(data.y.var()) + 1) if np.ptp(data.y) else np.inf
    if data.X.shape[1] < 2 or negative_log_evidence(fit) < of_noise + _BEYOND_NOISE:
        return fit
    named = start.kernel.parameters().items()
    held = [_narrowed(parameter, _HELD) if name.endswith("lengthscale") else parameter for name, parameter in named]
    retry = learn(replace(start, kernel=start.kernel.with_parameters(held)), data)
    return min(fit, retry, key=negative_log_evidence)


def _narrowed(parameter: Parameter, strength: float) -> Parameter:
    """Multiply a parameter's log prior by `strength`."""
    assert parameter.prior is not None
    median, width = parameter.prior
    return changed(parameter, prior=(median, width / np.sqrt(max(strength, 1e-8))))


def stages(data: Data, least: int, rng: np.random.Generator) -> list[Data]:
    """Return nested random subsets that triple in size, from about `least` rows to all of them."""
    sizes, order = growing(least, len(data.y), 1.5), rng.permutation(len(data.y))
    return [*(data.take(order[:size]) for size in sizes[:-1]), data]


def continued(fit: Fit, data: Data) -> Fit:
    """Learn on from a fit to fewer rows."""
    return learn(replace(fit.model.prior, kernel=shrunk(fit.model.prior.kernel)), data)


def moved(prior: Prior, stretch: float | Array = 1.0, amplify: float = 1.0) -> Prior:
    """Return the prior with its kernel `stretched`, and its noise amplified alike."""
    return replace(prior, kernel=stretched(prior.kernel, stretch, amplify), noise=prior.noise.times(amplify))


def _best_start(starts: list[Prior], data: Data) -> tuple[float, Prior]:
    """Return the start with the least loss once its variances are scaled to suit the data, and that loss."""
    scored = []
    for start in starts:
        model = Exact(start, data)
        # With some noise given, the covariance cannot be scaled as a whole.
        scalable = not start.noise.fixed and np.isnan(data.known).all()
        amplify = min(max(model.misfit, 1e-3), 1e3) if scalable else 1.0
        change = 0.5 * len(data.y) * (np.log(amplify) + model.misfit / amplify - model.misfit)
        scored.append((model.loss + change, amplify, start))
    loss, amplify, start = min(scored, key=lambda item: item[0])
    return loss, moved(start, amplify=amplify)


def autocorrelated_column(fit: Fit) -> int | None:
    """Return the column, if any, along which errors resemble their neighbours: it hides a signal."""
    X = fit.model.data.X
    error, variance = leave_one_out(fit.model.alpha, fit.model.precision)
    z = (error / np.sqrt(variance))[np.argsort(X, axis=0, kind="stable")]
    correlation = (z[1:] * z[:-1]).sum(axis=0) * np.sqrt(len(X)) * (np.ptp(X, axis=0) > 0)
    return int(correlation.argmax()) if correlation.max() > _SIGNIFICANT * z[:, 0] @ z[:, 0] else None


def retried(fit: Fit, starts: list[Prior]) -> Fit:
    """Optimise from the best of `starts`, unless it is out of reach, and return the better fit."""
    data = fit.model.data
    loss, start = _best_start(starts, data)
    if loss > fit.loss + _OUT_OF_REACH * len(data.y):
        return fit
    return min(fit, learn(start, data, fit.loss), key=negative_log_evidence)


def restarted(fit: Fit, start: Prior) -> Fit:
    """Start again from short length scales if the fit has taken fine structure for noise."""
    (n, d), column = fit.model.data.X.shape, autocorrelated_column(fit)
    if column is None:
        return fit
    return retried(fit, [moved(start, np.where(np.arange(d) == column, rows / n, 1.0)) for rows in SHORT_SPANS])
