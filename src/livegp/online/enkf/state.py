"""The records that Python and the compiled loop share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.kernels import Kernel, Sum
from livegp.kernels.lowering import covariance, embed
from livegp.kernels.profiles import decay
from livegp.numerics.jit import compiled, inner
from livegp.numerics.linalg import Factor
from livegp.numerics.pinned import pinnable
from livegp.online.enkf import constants
from livegp.online.enkf.options import VARIANTS, Options
from livegp.online.enkf.sums import Sums
from livegp.online.enkf.terms import is_compiled, is_stationary, program_of

NEVER = 2**62
JOINT, DUAL, RESAMPLE = map(VARIANTS.index, ("joint", "dual", "resample"))
VARIANCE_ROW, NOISE_ROW = -2, -1  # of η

DRIFT_FIELDS = ("rate", "level_variance", "level_rate", "level_roughness")
PRIOR_FIELDS = ("variance", "noise", "center", "constant", *DRIFT_FIELDS)

CONTROL = np.dtype(
    [("seed", np.uint64)]
    # The options.
    + [(name, np.int64) for name in ("variant", "perturbed", "neighbors", "resample_interval", "learning")]
    + [(name, float) for name in ("pull", "shrinkage", "inflation", "localization")]
    + [(name, float) for name in PRIOR_FIELDS]
    # The time that the members describe, and the jumps and shifts until then.
    + [(name, float) for name in ("epoch", "decorrelation", "regime")]
    # A forecast is due this long after the epoch, Python's turn at this row, new points after `patience` novel rows.
    + [("lifetime", float), ("next_stop", np.int64), ("novelty", float), ("patience", np.int64)]
    # Rows learned and stored; the rows from which a refit is wanted and allowed; where surprises began, or -1.
    + [(name, np.int64) for name in ("rows", "stored", "refit_wanted", "refit_allowed", "onset", "novel_rows", "held")]
    # A fading mean of z², the last row at which it was ordinary, and the weight of the members' scores.
    + [("mean_nis", float), ("last_ordinary", np.int64), ("scored", float)]
    # The usual log predicted variance, and a factor on it that keeps the coverage when errors are not normal.
    + [("mean_log_variance", float), ("band_inflation", float)]
)
# One record per row of η: its bounds, start, random step and largest standard deviation.
LIMIT = np.dtype([(name, float) for name in ("low", "high", "start", "walk", "widest")])


def new_controls(options: Options, seed: int) -> Record:
    """Return a one-element array of `CONTROL`, for a filter that has seen no row."""
    controls, crowded = np.zeros(1, CONTROL), options.members <= options.capacity + 2
    fields = {
        "seed": seed,
        "variant": VARIANTS.index(options.variant),
        "perturbed": options.analysis == "perturbed",
        "neighbors": options.neighbor_count,
        "resample_interval": options.resample_interval,
        "pull": options.pull,
        "shrinkage": (3 * options.discount - 1) / (2 * options.discount),
        "inflation": options.inflation,
        "localization": options.localization or (2.0 if crowded else np.inf),
        "next_stop": 1,
        "refit_wanted": NEVER,
        "onset": -1,
        "mean_nis": 1.0,
        "band_inflation": 1.0,
    }
    for name, value in fields.items():
        controls[name] = value
    return controls


@inner(forceinline=True)
def level_correlation(age: float, roughness: float) -> float:
    """Blend the Matérn 1/2 and 3/2 correlations, `age` e-folds apart."""
    return (1 + (1 - roughness) * min(age, 200.0)) * decay(age)


@dataclass(frozen=True, eq=False)
class EnsemblePrior:
    """The reference hyperparameters, in the user's units. Two readings have the covariance

    ``kernel(x, x′)·exp(−rate·|Δt| − |Δwear|) + level_variance·level(|Δt|) + constant·[same regime]``,

    plus `noise` for a reading with itself, about the mean `center`. `step` is the usual interval between rows,
    and `target_variance` the scale of the default bounds. The recursive filter interpolates with a faint `fine` term
    added, so that its sums also record detail that the kernel takes for noise.
    """

    kernel: Kernel
    noise: float
    center: float
    constant: float
    step: float
    target_variance: float
    rate: float = 0.0
    level_variance: float = 0.0
    level_rate: float = 0.0
    level_roughness: float = 1.0
    fine: Kernel | None = None

    @property
    def interpolant(self) -> Kernel:
        """The kernel that interpolates between the inducing points."""
        return self.kernel if self.fine is None else Sum((self.kernel, self.fine))

    @cached_property
    def variance(self) -> float:
        """The kernel's variance; the target's, for a kernel that has no single one."""
        if not is_stationary(self.kernel):
            return self.target_variance
        columns = max(max(leaf.columns) for leaf in self.kernel.leaves())
        return float(self.kernel.diag(np.zeros((1, columns + 1)))[0])


@pinnable
class InducingBasis(NamedTuple):
    """The inducing points under the reference kernel."""

    factors: Record
    axes: Record
    metric: Array  # inverse length scales, for choosing neighbours
    points: Array  # embedded, (axes, M)
    slopes: Array  # of K(Z, Z)
    factor: Array  # L
    whitener: Array  # L⁻ᵀ, which whitens rows from the right
    rotation: Array  # L⁻¹ K^½, whose columns are local to one point each; empty unless needed
    rates: Array  # of drift at each point; empty if all are the same


@pinnable
class Ensemble(NamedTuple):
    """The members, one per column."""

    V: Array
    eta: Array
    limits: Record
    log_weights: Array  # since the last resampling
    scores: Array  # fading sums of the squared errors, and of the log densities


@pinnable
class FilterState(NamedTuple):
    """All that the compiled loops read and change."""

    controls: Record
    basis: InducingBasis
    ensemble: Ensemble
    memory: Array
    ranges: Record
    detector: Record
    scorecard: Record
    sums: Sums


@compiled
def _embedded(factors: Record, axes: Record, X: Array) -> tuple[Array, tuple[Array, Array]]:
    points = embed(axes, X)
    return points, covariance(factors, axes, points, points)


def make_basis(prior: EnsemblePrior, Z: Array, process_noise: Any, localized: bool) -> InducingBasis:
    """Factor the kernel at the inducing points `Z`."""
    factors, axes = program_of(prior.interpolant if is_compiled(prior.kernel) else prior.fine, Z[0])
    points, (K, slopes) = _embedded(factors, axes, np.array(Z.T, order="C"))
    if not is_compiled(prior.kernel):
        K += prior.kernel.matrix(Z, Z)
    K.flat[:: len(K) + 1] += constants.NUGGET * prior.variance
    factor, metric = Factor.of(K), np.zeros(Z.shape[1])
    own = axes[: -Z.shape[1]] if prior.fine is not None and len(factors) > 1 else axes
    np.maximum.at(metric, own["column"], own["scale"] * (own["frequency"] == 0))
    rates = process_noise / (2 * prior.variance) if np.ndim(process_noise) else np.empty(0)
    rotation = np.empty((0, 0))
    if localized or len(rates):
        left, _, right = np.linalg.svd(factor.L)
        rotation = right.T @ left.T
    whitener = np.ascontiguousarray(factor.whitener().T)
    return InducingBasis(factors, axes, metric, points, slopes, factor.L, whitener, rotation, rates)
