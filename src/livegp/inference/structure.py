"""Choose a kernel by evidence when the user gives none."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from livegp.core.parameters import changed
from livegp.inference import search
from livegp.inference.cycles import clear_lines
from livegp.inference.directions import with_directions
from livegp.inference.exact import Data, Fit, Prior, negative_log_evidence
from livegp.inference.search import Setting, candidate, fit_kernel, moved, squared_error
from livegp.kernels import RBF, Additive, Kernel, Leaf, Linear, Matern, Periodic, Product, Rotated, Sum
from livegp.kernels.stationary import of_smoothness
from livegp.numerics.contrasts import Contrast

_FEWEST_ROWS, _CHOOSING_ROWS = 8, 700  # fewer cannot tell kernels apart, and more make trying a dozen too slow
_PERIOD_MARGIN = 6.0  # nats, which pay for the search over frequencies
_FAINT = 0.05  # of the squared error: a wave of less variance would change no prediction
_REACH = {0.5: 6.0, 1.5: 1.6, 2.5: 1.0, np.inf: 0.5}  # by smoothness, length scales that fit the same data


def choose_kernel(setting: Setting, labels: list[Leaf], data: Data, rng: np.random.Generator) -> Fit:
    """Choose the smoothness, then whether additive terms and a second scale belong beside the full interaction.

    `labels` are kernels on the columns that are not numbers; they multiply the interaction.
    """
    if setting.scaling.default_columns == ():
        return fit_kernel(setting.prior(Product.of(*labels)), data, rng)
    rows, *later = search.stages(data, _CHOOSING_ROWS, rng)
    first = setting.prior(Product.of(Matern(), *labels))
    fit = fit_kernel(first, rows, rng)
    if len(rows.y) >= _FEWEST_ROWS:
        fit.model.release()
        plain = best_smoothness(fit, 0)
        best = _with_contrast(_best_terms(plain, setting, labels), first, setting)
        fit = with_directions(best, plain, setting, labels)
        if type(fit.model.prior.kernel.leaves()[0]) is Rotated:
            fit = best_smoothness(fit, 0)
        fit = _with_cycles(fit, setting)
    for stage in later:
        fit = search.continued(fit, stage)
    return _with_fine_structure(_with_cycles(fit, setting) if later else fit, setting)


def _with_cycles(fit: Fit, setting: Setting) -> Fit:
    """Add a periodic term for each clear line of the spectrum that earns it, and a straight line to go on from."""
    data = fit.model.data
    while True:
        prior, known = fit.model.prior, search.periods(fit.model.prior.kernel)
        lines = clear_lines(data, setting.scaling.positions(None), known, _FAINT * squared_error(fit))
        if not lines:
            return fit
        terms: list[Kernel] = [Periodic(line.period, variance=2 * line.variance, columns=line.column) for line in lines]
        # The kernel may have shortened its length scales to follow the waves.
        cycles = {line.column: np.ptp(data.X[:, line.column]) / line.period for line in lines}
        cycles = {j: count for j, count in cycles.items() if j not in dict(known)}
        prior = moved(prior, np.array([cycles.get(j, 1.0) for j in range(data.X.shape[1])]))
        extra = setting.bind(Sum.of(*terms, *(Linear(columns=j) for j in cycles)))
        trial = candidate(replace(prior, kernel=prior.kernel + extra), data, fit.loss)
        if negative_log_evidence(trial) > negative_log_evidence(fit) - _PERIOD_MARGIN * len(lines):
            return fit
        fit = trial


def _with_contrast(fit: Fit, plain: Prior, setting: Setting) -> Fit:
    """Try steep straight lines beside a `plain` kernel, if a `Contrast` beats the fit."""
    data, lines = fit.model.data, setting.bind(Linear())
    assert isinstance(lines, Linear)
    contrast = Contrast.of(lines.select(data.X), data.y, squared_error(fit))
    if contrast is None:
        return fit
    lines = changed(lines, variance=lines.variance.times(contrast.variance(lines.lengthscale.value) / setting.variance))
    start = moved(plain, amplify=5 * contrast.noise / setting.variance)
    return min(fit, candidate(replace(start, kernel=start.kernel + lines), data), key=negative_log_evidence)


def _with_fine_structure(fit: Fit, setting: Setting) -> Fit:
    """Add a term of short length scale on a column that still hides a signal, such as a daily cycle in dates."""
    column, prior = search.autocorrelated_column(fit), fit.model.prior
    if column not in (setting.scaling.default_columns or ()):
        return fit
    term = setting.bind(Matern(columns=column))
    assert isinstance(term, Matern)
    term = changed(term, variance=term.variance.at(squared_error(fit)))
    terms = [
        changed(term, lengthscale=term.lengthscale.times(rows / len(fit.model.alpha))) for rows in search.SHORT_SPANS
    ]
    prior = replace(prior, noise=prior.noise.times(0.3))  # the new term takes most of what passed for noise
    return search.retried(fit, [replace(prior, kernel=prior.kernel + term) for term in terms])


def _nu(leaf: Leaf) -> float:
    return getattr(leaf, "nu", np.inf)


def smoothed(kernel: Kernel, target: Leaf, nu: float) -> Kernel:
    """Return `kernel` with another smoothness in its leaf `target`."""
    return kernel.mapped(lambda leaf: _smoothed(leaf, nu) if leaf is target else leaf)


def _smoothed(kernel: Leaf, nu: float) -> Kernel:
    assert isinstance(kernel, Additive | Matern | RBF | Rotated)
    factor = _REACH[nu] / _REACH[_nu(kernel)]
    if isinstance(kernel, Additive):
        return changed(kernel, nu=nu, stretch=kernel.stretch.times(factor))
    lengthscale = kernel.lengthscale.times(factor)
    if isinstance(kernel, Rotated):
        return changed(kernel, nu=nu, lengthscale=lengthscale)
    return changed(of_smoothness(nu), variance=kernel.variance, lengthscale=lengthscale, columns=kernel.columns)


def along_smoothness(fit: Fit, paths: Iterable[Iterable[float]], attempt: Callable[[Fit, float], Fit]) -> Fit:
    """Follow the first path of smoothnesses that raises the evidence, for as long as it does.

    ``attempt(best, nu)`` refits the best so far at another smoothness.
    """
    for path in paths:
        best = fit
        for nu in path:
            trial = attempt(best, nu)
            if trial.loss >= best.loss:
                break
            best = trial
        if best is not fit:
            return best
    return fit


def best_smoothness(fit: Fit, position: int, learner: Callable[[Prior, Data, float], Fit] = candidate) -> Fit:
    """Make one leaf smoother, or else rougher, for as long as the evidence grows."""

    def attempt(best: Fit, nu: float) -> Fit:
        prior = best.model.prior
        kernel = smoothed(prior.kernel, prior.kernel.leaves()[position], nu)
        return learner(replace(prior, kernel=kernel), fit.model.data, best.loss)

    now = _nu(fit.model.prior.kernel.leaves()[position])
    paths = [nu for nu in _REACH if nu > now], [nu for nu in reversed(_REACH) if nu < now]
    return along_smoothness(fit, paths, attempt)


def _best_terms(plain: Fit, setting: Setting, labels: list[Leaf]) -> Fit:
    """Try further terms beside the interaction, and keep those that clearly earn their hyperparameters."""
    data, first = plain.model.data, plain.model.prior.kernel.leaves()[0]
    # Laplace's approximation lets a few nats through for each parameter fitted to chance.
    margin = 2 + 0.5 * data.X.shape[1]

    def interaction(nu: float) -> Prior:
        fresh = setting.prior(Product.of(Matern(), *labels))
        return replace(fresh, kernel=smoothed(fresh.kernel, fresh.kernel.leaves()[0], nu))

    def beside(prior: Prior, extra: Kernel, best: Fit) -> Fit | None:
        fit = candidate(replace(prior, kernel=prior.kernel + extra), data, best.loss - margin)
        return fit if negative_log_evidence(fit) < negative_log_evidence(best) - margin else None

    # A new term starts with most of the variance: started small, it never takes over from a fitted one.
    smooth = setting.bind(RBF())
    best = twofold = beside(moved(interaction(min(_nu(first), 2.5)), amplify=0.1), smooth, plain)
    if data.X.shape[1] > 1:
        effects = setting.bind(Sum.of(Additive(), *labels))
        additive = beside(moved(interaction(_nu(first)), amplify=0.05), effects, plain)
        additive = additive and best_smoothness(additive, 1 + len(labels))
        if additive:
            learned = Sum.of(*additive.model.prior.kernel.leaves()[1 + len(labels) :])
            # An interaction that the data do not need would be tuned to the noise, and narrow the bands.
            alone = candidate(
                replace(additive.model.prior, kernel=learned, noise=setting.noise), data, additive.loss + 2 * margin
            )
            additive = additive if negative_log_evidence(additive) < negative_log_evidence(alone) - margin else alone
            best = min(additive, twofold or additive, key=negative_log_evidence)
            if twofold and additive is not alone:
                best = beside(moved(twofold.model.prior, amplify=0.5), learned, best) or best
    return best or plain
