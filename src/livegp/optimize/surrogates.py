"""The model of one measured quantity: which kernel and which scale, chosen by evidence as results arrive."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from livegp import kernels
from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, fixed
from livegp.core.scaling import Scaling
from livegp.inference.exact import Data, Exact, Prior, learn, negative_log_evidence
from livegp.optimize.space import Space
from livegp.optimize.trend import QuadraticTrend
from livegp.optimize.warping import Warp, quartile_gaps

_KNEES = (30.0, 1.0, 0.03)  # see `Warp.of`: nearly linear, gently bent, and nearly logarithmic
_GROWTH = 0.04  # learning waits until the results have grown by this share
_LEARNING_ROWS, _MODELLED_ROWS = 250, 1000  # learning factorises many times and predicting once, at a cubic cost
_TOLERANCE = 0.2  # in the log evidence: smaller differences change no choice
_NOISY = 1e-4  # a noise variance below this, 1% of the results' spread, is ignored in choosing the best
_FEWEST_TO_DOUBT = 12  # among fewer results, the best can agree by chance
_TOO_CLOSE = 0.15  # in noise deviations; the best quarter of truly noisy results spans about one
_LEAST_NOISE = 1e-10  # keeps the covariance of clustered points positive definite
_NOISE_RESTARTS = 1e-7, 0.03  # the evidence is flat in a small noise, so scoring would never leave it, nor reach it
_LENGTH = 0.4  # the prior's median length scale over √d: the usual distance between two points of the cube is √(d/6)


class Selection(NamedTuple):
    """The state of model selection, which learning carries from one result to the next.

    Attributes
    ----------
    priors, selected
        The candidate kernels at their last hyperparameters, and the position of the one in use.
    relative_knee
        See `Warp.of`.
    rows, proposals
        The number of results that it was learned from, and of alternatives tried so far.
    """

    priors: tuple[Prior, ...]
    selected: int = 0
    relative_knee: float = _KNEES[1]
    rows: int = 0
    proposals: int = 0


class Surrogate:
    """The selected model conditioned on results. `posterior`, `data` and `noise` are on the scale of `warp`."""

    def __init__(self, selection: Selection, results: Data) -> None:
        self.warp = Warp.of(results.y, selection.relative_knee)
        self.data = _warped(_thinned(results, _MODELLED_ROWS), self.warp)
        self.prior = selection.priors[selection.selected]
        self.posterior = Exact(self.prior, self.data).posterior()
        noise = self.prior.noise_of(self.data.known)
        self.noise, self.noisy = float(np.median(noise)), bool(noise.max() > _NOISY)

    @property
    def lack_of_fit(self) -> bool:
        """Whether the learned noise is only a lack of fit: the best quarter of the results agree far too closely."""
        y, learned = self.data.y, np.isnan(self.data.known).all()
        return bool(
            learned and len(np.unique(y)) >= _FEWEST_TO_DOUBT and quartile_gaps(y)[0] < _TOO_CLOSE * self.noise**0.5
        )

    def predict(self, U: Array) -> tuple[Array, Array, Array]:
        """Return the median in the user's units, and half the width of the central 68% with and without noise."""
        mean, variance = self.posterior.moments(U)
        widths = np.sqrt([variance + self.noise, variance])
        std, latent_std = (self.warp.backward(mean + widths) - self.warp.backward(mean - widths)) / 2
        return self.warp.backward(mean), std, latent_std

    def residuals(self, u: Array, y: float, noise_std: float | None) -> tuple[float, float, float]:
        """Return the prediction at `u`, and the error of `y` over its uncertainty and over the results' spread."""
        (mean,), (variance,) = self.posterior.moments(u[None])
        noise = self.noise if noise_std is None else _variance(self.warp, y, noise_std)
        expected, z = float(self.warp.backward(mean)), float((self.warp.forward(y) - mean) / np.sqrt(variance + noise))
        return expected, z, (y - expected) / (float(self.warp.backward(self.data.y).std()) or self.warp.knee)


def objective_priors(space: Space) -> tuple[Prior, ...]:
    """Return the kernels that compete to explain an objective or a measured constraint."""
    ordered = np.flatnonzero(~space.unordered).tolist()
    if not ordered:
        return (_prior(space, None),)
    typical = _LENGTH * np.sqrt(len(ordered))
    each, shared = _vague(np.full(len(ordered), typical), 1.2), _vague(typical, 1.2)
    amplitude, trend = _vague(1.0, 2.0), _vague(0.5, 3.0)
    quadratic = QuadraticTrend(trend, trend, variance=trend, columns=ordered)
    smooth = kernels.RBF(each, variance=_vague(1.0, 3.0), columns=ordered)
    return (
        _prior(space, kernels.Matern(each, variance=amplitude, columns=ordered), quadratic),
        _prior(space, smooth, quadratic),
        # With many inputs and few results, one length scale is all that can be learned.
        _prior(space, kernels.Matern(shared, variance=amplitude, columns=ordered), quadratic),
        _prior(space, smooth, kernels.Additive(variance=amplitude, columns=ordered, nu=np.inf)),
    )


def failure_priors(space: Space) -> tuple[Prior, ...]:
    """Return a kernel for labels that are 1 where an evaluation failed. It is rough, as the region has an edge."""
    ordered = np.flatnonzero(~space.unordered).tolist()
    if not ordered:
        return (_prior(space, None),)
    lengths = _vague(np.full(len(ordered), 0.5 * np.sqrt(len(ordered))), 1.5)
    return (_prior(space, kernels.Matern(lengths, nu=0.5, columns=ordered)),)


def _vague(median: Any, width: float) -> Parameter:
    """Return a log-normal parameter. Widths are 1.2 for lengths, and 2 or 3 for what the data may switch off."""
    return Parameter(median, bounds=(median * np.exp(-5 * width), median * np.exp(5 * width)), prior=(median, width))


def _prior(space: Space, interaction: kernels.Kernel | None, *others: kernels.Kernel) -> Prior:
    """Return ``interaction × labels + others``, with an unknown mean and noise."""
    factors = [] if interaction is None else [interaction]
    if space.unordered.any():
        factors.append(kernels.Categorical(columns=np.flatnonzero(space.unordered).tolist()))
    cube = Scaling(np.full(len(space), 0.5), np.full(len(space), 12**-0.5))
    terms = (term.bind(cube, 1.0) for term in (kernels.Product.of(*factors), *others))
    return with_mean_and_noise(kernels.Sum.of(*terms), cube)


def with_mean_and_noise(kernel: kernels.Kernel, scaling: Scaling) -> Prior:
    """Return the prior of standardised results: a mean within a few deviations, and little noise unless it shows."""
    noise = Parameter(1e-3, bounds=(_LEAST_NOISE, 2.0), prior=(1e-4, 5.0))
    return Prior(kernel, noise, kernels.Constant(fixed(4.0)).bind(scaling, None))


def updated(selection: Selection, results: Data, warped: bool, straight: float = 0.0) -> Selection:
    """Learn from `results`, starting warm. With `warped`, the scale is chosen too.

    It bends no nearer to the least result than `straight`.
    The other kernels, scales and noise levels are proposed in rotation, one for every two new results.
    """
    count, (lower, upper) = len(results.y), quartile_gaps(results.y)
    knees = [knee for knee in (*_KNEES, 0.0) if (knee * upper or lower) >= straight] or [np.inf]
    if rescaled := selection.relative_knee not in knees:
        selection = selection._replace(relative_knee=knees[0])
    if count < selection.rows:  # results that it was learned from have turned out to be penalties
        selection = selection._replace(rows=0)
    if (count - selection.rows <= selection.rows * _GROWTH and not rescaled) or not np.ptp(results.y):
        return selection
    rows, priors = _thinned(results, _LEARNING_ROWS), list(selection.priors)

    def fitted(prior: Prior, knee: float, to_beat: float = np.inf) -> tuple[float, Prior]:
        warp = Warp.of(results.y, knee)
        log_jacobian = np.log(warp.slope(rows.y)).sum()  # makes the evidence comparable between scales
        fit = learn(prior, _warped(rows, warp), to_beat + log_jacobian, tolerance=_TOLERANCE)
        return negative_log_evidence(fit) - log_jacobian, fit.model.prior

    selected, knee = selection.selected, selection.relative_knee
    loss, priors[selected] = fitted(priors[selected], knee)
    # Where even the sharpest of those scales makes the good results look alike, a logarithm is tried at every step.
    if warped and knee and 0.0 in knees and lower < _KNEES[-1] * upper:
        other_loss, learned = fitted(priors[selected], 0.0, loss)
        if other_loss < loss:
            loss, priors[selected], knee = other_loss, learned, 0.0
    cycle = len(priors) + 2
    for step in range(selection.proposals, selection.proposals + min(max((count - selection.rows) // 2, 1), 2 * cycle)):
        index, start, scale = selected, priors[selected], knee
        if step % cycle == 0 and warped:
            scale = [other for other in _KNEES if other != knee][step // cycle % 2 - 1]
        elif step % cycle == 1:
            start = replace(start, noise=start.noise.at(_NOISE_RESTARTS[not start.noise.value > _NOISY]))
        elif step % cycle > 1 and step % cycle - 2 != selected:
            index, start = step % cycle - 2, priors[step % cycle - 2]
        else:
            continue
        if scale not in knees:
            continue
        other_loss, learned = fitted(start, scale, loss)
        if other_loss < loss or index != selected:
            priors[index] = learned
        if other_loss < loss:
            loss, selected, knee = other_loss, index, scale
    return Selection(tuple(priors), selected, knee, count, step + 1)


def _variance(warp: Warp, y: Any, noise_std: Any) -> Any:
    """Return a known error as a variance on the model's scale."""
    return np.clip(noise_std * warp.slope(y), _LEAST_NOISE**0.5, 1e6) ** 2


def _warped(results: Data, warp: Warp) -> Data:
    known = _variance(warp, results.y, np.sqrt(results.known))
    return Data(results.X, warp.targets(results.y), known)


def _thinned(results: Data, most: int) -> Data:
    """Keep at most `most` results: the lowest, the latest, and an even share of the rest."""
    count = len(results.y)
    if count <= most:
        return results
    kept = np.zeros(count, bool)
    kept[np.argsort(results.y, kind="stable")[: most // 3]] = kept[-(most // 6) :] = True
    rest = np.flatnonzero(~kept)
    kept[rest[np.linspace(0, len(rest) - 1, most - kept.sum()).astype(int)]] = True
    return results.take(kept)
