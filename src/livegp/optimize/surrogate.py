"""The model of one measured quantity: which kernel and which scale, chosen by evidence as results arrive."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from livegp import kernels
from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, fixed
from livegp.core.scaling import Scaling
from livegp.inference.exact import Data, Exact, Prior, learn, surprise
from livegp.optimize.bowl import Bowl
from livegp.optimize.space import Space
from livegp.optimize.warping import Warp, quartile_gaps

_REACHES = (30.0, 1.0, 0.03)  # nearly linear, gently bent, and nearly logarithmic
_GROWTH = 0.04  # learning waits until the results have grown by this share
_LEARNING_ROWS = 250
_TOLERANCE = 0.2  # in the log evidence
_MODELLED_ROWS = 1000
_NOISY = 1e-4  # a noise variance below this is ignored in choosing the best
_FEWEST_TO_DOUBT = 12  # among fewer results, the best can agree by chance
_LEAST_NOISE = 1e-10


class Belief(NamedTuple):
    """What learning carries from one result to the next.

    Attributes
    ----------
    priors
        The rival kernels at their last hyperparameters.
    leader
        The position of the one in use.
    reach
        See `Warp.of`.
    rows
        The number of results that it was learned from.
    turn
        How many challenges there have been.
    """

    priors: tuple[Prior, ...]
    leader: int
    reach: float
    rows: int
    turn: int


class Surrogate:
    """A belief conditioned on results. `posterior`, `data` and `noise` are on the scale of `warp`."""

    def __init__(self, belief: Belief, results: Data) -> None:
        self.warp = Warp.of(results.y, belief.reach)
        self.data = _warped(_thinned(results, _MODELLED_ROWS), self.warp)
        self.prior = belief.priors[belief.leader]
        self.posterior = Exact(self.prior, self.data).posterior()
        noise = self.prior.noise_of(self.data.known)
        self.noise, self.noisy = float(np.median(noise)), bool(noise.max() > _NOISY)

    @property
    def misfits(self) -> bool:
        """Whether the learned noise is only a lack of fit: the best quarter of the results agree far too closely."""
        y, learned = self.data.y, np.isnan(self.data.known).all()
        return bool(learned and len(np.unique(y)) >= _FEWEST_TO_DOUBT and quartile_gaps(y)[0] < 0.15 * self.noise**0.5)

    def predict(self, U: Array) -> tuple[Array, Array, Array]:
        """Return the median in the user's units, and half the width of the central 68% with and without noise."""
        mean, variance = self.posterior.moments(U)
        widths = np.sqrt([variance + self.noise, variance])
        std, latent_std = (self.warp.backward(mean + widths) - self.warp.backward(mean - widths)) / 2
        return self.warp.backward(mean), std, latent_std

    def judge(self, u: Array, y: float, noise_std: float | None) -> tuple[float, float, float]:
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
    typical = 0.4 * np.sqrt(len(ordered))
    each, shared = _vague(np.full(len(ordered), typical), 1.2), _vague(typical, 1.2)
    amplitude, trend = _vague(1.0, 2.0), _vague(0.5, 3.0)
    bowl = Bowl(trend, trend, variance=trend, columns=ordered)
    smooth = kernels.RBF(each, variance=_vague(1.0, 3.0), columns=ordered)
    return (
        _prior(space, kernels.Matern(each, variance=amplitude, columns=ordered), bowl),
        _prior(space, smooth, bowl),
        # With many inputs and few results, one length scale is all that can be learned.
        _prior(space, kernels.Matern(shared, variance=amplitude, columns=ordered), bowl),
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
    return Parameter(median, bounds=(median * np.exp(-5 * width), median * np.exp(5 * width)), prior=(median, width))


def _prior(space: Space, interaction: kernels.Kernel | None, *others: kernels.Kernel) -> Prior:
    """Return ``interaction × labels + others``, with an unknown mean and noise."""
    factors = [] if interaction is None else [interaction]
    if space.unordered.any():
        factors.append(kernels.Categorical(columns=np.flatnonzero(space.unordered).tolist()))
    cube = Scaling(np.full(len(space), 0.5), np.full(len(space), 12**-0.5))
    terms = (term.bind(cube, 1.0) for term in (kernels.Product.of(*factors), *others))
    noise = Parameter(1e-3, bounds=(_LEAST_NOISE, 2.0), prior=(1e-4, 5.0))
    return Prior(kernels.Sum.of(*terms), noise, kernels.Constant(fixed(4.0)).bind(cube, None))


def updated(belief: Belief, results: Data, warped: bool) -> Belief:
    """Learn from `results`, starting warm. With `warped`, the scale is chosen too.

    Rival kernels, scales and noise levels take turns to challenge the leader, so that one new result costs little.
    Many new results give every one its turn.
    """
    count = len(results.y)
    if count < belief.rows:  # results that it was learned from have turned out to be penalties
        belief = belief._replace(rows=0)
    if count - belief.rows <= belief.rows * _GROWTH or not np.ptp(results.y):
        return belief
    rows, priors = _thinned(results, _LEARNING_ROWS), list(belief.priors)

    def judged(prior: Prior, reach: float, rival: float = np.inf) -> tuple[float, Prior]:
        warp = Warp.of(results.y, reach)
        stretch = np.log(warp.slope(rows.y)).sum()  # makes the evidence comparable between scales
        fit = learn(prior, _warped(rows, warp), rival + stretch, tolerance=_TOLERANCE)
        return surprise(fit) - stretch, fit.model.prior

    leader, reach = belief.leader, belief.reach
    loss, priors[leader] = judged(priors[leader], reach)
    # Where even the sharpest of those scales makes the good results look alike, a logarithm challenges at every step.
    lower, upper = quartile_gaps(results.y)
    if warped and reach and lower < _REACHES[-1] * upper:
        rival, learned = judged(priors[leader], 0.0, loss)
        if rival < loss:
            loss, priors[leader], reach = rival, learned, 0.0
    turns = len(priors) + 2
    for turn in range(belief.turn, belief.turn + min(max((count - belief.rows) // 2, 1), 2 * turns)):
        index, start, scale = leader, priors[leader], reach
        if turn % turns == 0 and warped:
            scale = [other for other in _REACHES if other != reach][turn // turns % 2 - 1]
        elif turn % turns == 1:
            # The evidence is flat in a small noise, so a climb alone would never leave it, nor reach it.
            start = replace(start, noise=start.noise.at(1e-7 if start.noise.value > 1e-4 else 0.03))
        elif turn % turns > 1 and turn % turns - 2 != leader:
            index, start = turn % turns - 2, priors[turn % turns - 2]
        else:
            continue
        rival, learned = judged(start, scale, loss)
        if rival < loss or index != leader:
            priors[index] = learned
        if rival < loss:
            loss, leader, reach = rival, index, scale
    return Belief(tuple(priors), leader, reach, count, turn + 1)


def unlearned(priors: tuple[Prior, ...]) -> Belief:
    """Return the belief before any result."""
    return Belief(priors, 0, _REACHES[1], 0, 0)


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
