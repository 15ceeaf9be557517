"""Joint predictions at many rows: the members as whole functions, and the covariance behind threshold crossings.

The state holds a member at the inducing points only. The rest of it is a fixed random Fourier series, with the
member's own length scales, less that series' interpolant from the points (Matheron's rule). At each row the members'
series are scaled to the variance that the filter predicts there, so no row's value depends on any other row asked for.
"""

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import Scaling
from livegp.kernels import Kernel, Matern
from livegp.kernels.lowering import embedded
from livegp.kernels.profiles import LINEAR, MATERN12, RATIONAL_QUADRATIC, SQUARED_EXPONENTIAL
from livegp.numerics.linalg import Factor, spectrum
from livegp.online.buffer import INPUTS, TIME
from livegp.online.enkf.constants import NUGGET, SPIN_UP, STILL
from livegp.online.enkf.filter import EnsembleFilter
from livegp.online.enkf.loop import DETAILS, RESIDUAL
from livegp.online.enkf.memory import new_rows
from livegp.online.enkf.observation import NONE_GIVEN, residuals
from livegp.online.enkf.state import VARIANCE_ROW
from livegp.online.enkf.terms import is_compiled, program_of

_WAVES = 48  # in a member's series: their sum is as good as normal, and no two members share one
_CELLS = 2**21  # of waves evaluated at once
_SLOWEST, _FASTEST = 1e-6, 10.0  # radians per usual step, of the waves that make up a random walk in time
_KEPT = 1e-6  # of a series at the points themselves, where its remainder would otherwise be rounding error
_ONE_SCALE = 0.52  # Matérn 5/2's correlation at one length scale


class MemberFunctions:
    """The members of a filter, as it stands at `rows` rows, as functions of inputs and time."""

    def __init__(self, filter: EnsembleFilter, seed: int) -> None:
        self.filter, self.rows, rng = filter, int(filter.control["rows"]), np.random.default_rng(seed)
        kernel, eta = filter.prior.kernel, filter.ensemble.eta
        self._factors, self._axes = program_of(
            kernel if is_compiled(kernel) else _stand_in(kernel, filter.Z), filter.Z[0]
        )
        shape = eta.shape[1], _WAVES
        self._phases = rng.uniform(0, 2 * np.pi, (len(self._factors) + 1, *shape))
        self._frequencies = rng.standard_normal((*shape, len(self._axes)))
        for f, (kind, _, alpha, _) in enumerate(self._factors):  # each kernel is a scale mixture of Gaussian ones
            nu = kind - MATERN12 + 0.5
            if kind == RATIONAL_QUADRATIC:
                precision = rng.gamma(alpha, 1 / alpha, shape)
            else:
                precision = 1 / rng.gamma(nu, 1 / nu, shape) if kind > SQUARED_EXPONENTIAL else np.ones(shape)
            self._frequencies[..., self._axes["factor"] == f] *= np.sqrt(precision)[..., None]
        if is_compiled(kernel):
            self._frequencies *= np.exp(-eta[self._axes["owner"]].T * (self._axes["owner"] >= 0))[:, None]
        self._amplitudes = np.exp(eta[VARIANCE_ROW] / 2)[:, None]
        self._paces = _SLOWEST * (_FASTEST / _SLOWEST) ** ((np.arange(_WAVES) + rng.random(shape)) / _WAVES)
        self._weights = Factor(filter.basis.factor).solve(self._series(filter.Z).T).T * (1 - _KEPT)

    def __call__(self, X: Array, t: Array) -> Array:
        """Return the members' values, ``(N, rows)``."""
        filter, prior, asked, epoch = self.filter, self.filter.prior, new_rows(X, t), self.filter.control["epoch"]
        details, present = filter.predict(asked, detailed=True)[1], asked.copy()
        present[:, TIME], X = epoch, asked[:, INPUTS:]
        missed = np.clip(filter.predict(present, detailed=True)[1][RESIDUAL], 0.0, details[RESIDUAL])
        shape = self._series(X) - self._weights @ prior.interpolant.matrix(filter.Z, X)
        values = details[DETAILS:] + _sized(self._amplitudes * shape, missed)
        if (gained := details[RESIDUAL] - missed).any():
            steps, (function, level) = (asked[:, TIME] - epoch) / prior.step, filter.growth()
            share = function / (function + level) if function else 0.0
            values += _sized(self._series(X, steps), share * gained)
            values += _sized(self._series(X, steps, flat=True), (1 - share) * gained)
        return values

    def _series(self, X: Array, steps: Array | None = None, flat: bool = False) -> Array:
        """Return each member's draw from its prior, or one that grows as a random walk over so many `steps`."""
        A, N = embedded(self._axes, np.array(X.T, order="C")), len(self._paces)
        values, size = np.empty((N, len(X))), max(_CELLS // (N * _WAVES), 1)
        for start in range(0, len(X), size):
            part = slice(start, start + size)
            waves = np.ones((N, _WAVES, 1)) if flat else self._waves(A[:, part])
            if steps is not None:
                paces, phases = self._paces[..., None], self._phases[-1][..., None] + flat
                waves = waves * (np.sin(paces * steps[part] + phases) - np.sin(phases)) / np.sqrt(paces)
            values[:, part] = waves.sum(axis=1)
        return values

    def _waves(self, A: Array) -> Array:
        terms: dict[int, Array] = {}
        for f, (kind, term, _, weight) in enumerate(self._factors):
            own = self._axes["factor"] == f
            angles = self._frequencies[..., own] @ A[own]
            wave = angles if kind == LINEAR else np.sqrt(2) * np.cos(angles + self._phases[f][..., None])
            terms[term] = terms.get(term, np.sqrt(weight)) * wave
        return sum(terms.values())  # type: ignore[return-value]


def _sized(values: Array, variances: Array) -> Array:
    """Give each column a mean of zero and this variance."""
    values = values - values.mean(axis=0)
    return values * np.sqrt(variances / (values.var(axis=0, ddof=1) + 1e-300))


def _stand_in(kernel: Kernel, Z: Array) -> Kernel:
    """Return a Matérn kernel that loses its correlation over the same distances as one whose spectrum is unknown."""
    scaling = Scaling.of(Z)
    center, scales = Z[np.square((Z - scaling.center) / scaling.spread).sum(axis=1).argmin()][None], []
    for move in np.diag(scaling.spread):
        moved = center + np.geomspace(1e-3, 1e2, 64)[:, None] * move
        near = kernel.matrix(center, moved)[0] > _ONE_SCALE * np.sqrt(kernel.diag(center) * kernel.diag(moved))
        scales.append(np.abs(moved - center)[-1 if near.all() else near.argmin()].max())
    return Matern(scales).bind(scaling, 1.0)


def joint_covariance(filter: EnsembleFilter, X: Array, t: Array) -> Array:
    """Return the covariance of new readings.

    What the members leave out has the variances of the row-by-row predictions, and the prior's correlations given the
    points and any remembered rows.
    """
    asked, control, kernel = new_rows(X, t), filter.control, filter.prior.kernel
    results, details = filter.predict(asked, detailed=True)
    known = filter.remembered()[:, -SPIN_UP:] if control["neighbors"] else asked.T[:, :0]
    n, floor, X = known.shape[1], NUGGET * control["variance"], asked[:, INPUTS:]
    given = NONE_GIVEN if is_compiled(kernel) else kernel.matrix(X, np.vstack([filter.Z, X]))
    R = residuals(filter.controls, filter.basis, np.hstack([known, asked.T]), n, given)[0]
    left, tally = R[n:, n:], filter.sums.tally[0]
    if n:
        explained = Factor.of(R[:n, :n]).whiten(R[:n, n:])
        left -= explained.T @ explained
    if tally["wander"] > STILL:
        left += filter.growth()[1] * np.maximum(np.minimum.outer(t, t) - tally["level_time"], 0.0)
    if len(filter.basis.rates):  # rows that fade at different rates leave it slightly indefinite
        values, vectors = spectrum(left)
        left = vectors * values @ vectors.T + floor * np.eye(len(left))
    stretch = np.sqrt((details[RESIDUAL] + floor) / np.maximum(left.diagonal(), floor))
    noise = np.maximum(results["std"] ** 2 - results["latent_std"] ** 2, 0)
    return np.cov(details[DETAILS:], rowvar=False) + stretch[:, None] * left * stretch + np.diag(noise)
