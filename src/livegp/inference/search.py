"""Where learning starts: priors from the data, screened starts, growing subsets and a second try."""

from dataclasses import replace

import numpy as np

from livegp import kernels
from livegp.arrays import Array
from livegp.inference.exact import Data, Exact, Fit, Prior, learn, leave_one_out
from livegp.kernels import Kernel
from livegp.parameters import Parameter, changed, fixed
from livegp.scaling import Scaling, center_and_spread

MEANS = ("constant", "linear", "zero")
_FIRST_ROWS = 200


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
    """

    def __init__(self, scaling: Scaling, y: Array, noise: Parameter, mean: str = "constant", strength: float = 1.0):
        # Narrower priors keep the length scales of irrelevant inputs short enough to cost accuracy.
        self.scaling, self.strength = replace(scaling, doubt=4.0), strength
        center, spread = center_and_spread(y)
        self.offset = 0.0 if mean == "zero" else float(center)
        self.variance = float(spread**2 + (center - self.offset) ** 2)
        self.noise = self._weighed(noise.completed(1e-2 * spread**2, 5.0, (1e-10, 1e3), start=0.05 * spread**2))
        broad = fixed(100 * self.variance)
        trend: Kernel = kernels.Constant(broad)
        if mean == "linear" and scaling.default_columns != ():
            trend += kernels.Linear(variance=broad)
        self.trend = None if mean == "zero" else trend.bind(scaling, None)

    def _weighed(self, parameter: Parameter) -> Parameter:
        assert parameter.prior is not None
        median, width = parameter.prior
        return changed(parameter, prior=(median, width / np.sqrt(max(self.strength, 1e-8))))

    def bind(self, kernel: Kernel) -> Kernel:
        """Complete a kernel from the data."""
        kernel = kernel.bind(self.scaling, self.variance)
        return kernel.with_parameters([self._weighed(parameter) for parameter in kernel.parameters().values()])

    def prior(self, kernel: Kernel) -> Prior:
        """Return the prior with this kernel, at its starting values."""
        return Prior(self.bind(kernel), self.noise, self.trend, self.offset)


def fit_kernel(prior: Prior, data: Data, rng: np.random.Generator) -> Fit:
    """Learn from a cold start: screen several starts on a few rows, then climb on ever more of them."""
    first, *later = stages(data, _FIRST_ROWS, rng)
    starts = [moved(prior, factor) for factor in (1.0, 0.25, 0.06)]
    fit = learn(_best_start(starts, first)[1], first)
    for stage in later:
        fit = learn(fit.model.prior, stage)
    return rescued(fit, prior)


def stages(data: Data, least: int, rng: np.random.Generator) -> list[Data]:
    """Return nested random subsets that triple in size, from about `least` rows to all of them."""
    sizes = [len(data.y)]
    while sizes[0] > 1.5 * least:
        sizes.insert(0, max(sizes[0] // 3, least))
    order = rng.permutation(len(data.y))
    return [*(data.take(order[:size]) for size in sizes[:-1]), data]


def moved(prior: Prior, stretch: float | Array = 1.0, amplify: float = 1.0) -> Prior:
    """Multiply the free length scales by `stretch` (a number, or one per input), and the variances by `amplify`."""

    parameters = []
    for leaf in prior.kernel.leaves():
        for name in leaf.hyperparameters:
            parameter = getattr(leaf, name)
            if name == "variance":
                parameter = parameter.times(amplify)
            elif name == "lengthscale" and isinstance(leaf, kernels.Stationary | kernels.Additive):
                factor = np.take(stretch, leaf.columns) if np.ndim(stretch) else stretch
                parameter = parameter.times(factor if parameter.value.ndim else np.min(factor))
            parameters.append(parameter)
    return replace(prior, kernel=prior.kernel.with_parameters(parameters), noise=prior.noise.times(amplify))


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


def rescued(fit: Fit, start: Prior) -> Fit:
    """Climb again from short length scales if the fit has taken fine structure for noise."""
    data = fit.model.data
    n, d = data.X.shape
    error, variance = leave_one_out(fit.model.posterior())
    if n < 20 or not error.any():
        return fit
    z = (error / np.sqrt(variance))[np.argsort(data.X, axis=0)]
    # Errors that resemble their neighbours along a column hide a signal there.
    likeness = (z[1:] * z[:-1]).sum(axis=0) / (z[:, 0] @ z[:, 0]) * np.sqrt(n)
    stretches: list[float | Array] = []
    if likeness.max() > 3.5:
        stretches += [np.where(np.arange(d) == likeness.argmax(), rows / n, 1.0) for rows in (4, 16, 64)]
    if d <= 4 and error.var() > 0.5 * data.y.var():
        stretches += [rows * n ** (-1 / d) for rows in (1, 3)]
    if not stretches:
        return fit
    retry = learn(_best_start([moved(start, stretch) for stretch in stretches], data)[1], data, fit.loss)
    return retry if retry.loss < fit.loss else fit
