"""The kernel that StreamGP assumes, term by term, over a table of the inputs followed by the time."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from livegp.core.parameters import Parameter, changed, fixed
from livegp.core.scaling import Scaling
from livegp.kernels import Constant, Kernel, Linear, Matern, Product, Sum, White
from livegp.online.kalman.constants import LIFETIMES, NUGGET_OF_PRIOR
from livegp.online.kalman.learning import constants as tuned
from livegp.online.kalman.seasons.harmonics import Harmonics
from livegp.online.kalman.seasons.search import Season

Terms = dict[str, Kernel]


# Every refit makes its terms anew. Copying these, with valid values, takes a tenth of the time of checking and binding.
_ONE = Constant().bind(Scaling(np.zeros(1), np.ones(1)), None)
_MATERN, _LINEAR, _WHITE, _FREE = Matern(), Linear(name="linear"), White(), Parameter()
_SLOPE_BOUNDS = 1e-3, 1e4  # times the usual length scale, as for any linear kernel


def _learned(start: Any, bounds: tuple[Any, Any], prior: tuple[Any, float]) -> Parameter:
    return changed(_FREE, value=np.array(start, float), bounds=bounds, prior=prior)


class Extent(NamedTuple):
    """The scales of the remembered rows, from which every prior is taken."""

    scaling: Scaling
    variance: float  # of the target
    step: float
    span: float  # of time


def total(terms: Terms) -> Sum:
    """Return the sum of the terms."""
    return Sum(tuple(terms.values()))


def parameters_of(terms: Terms) -> list[Parameter]:
    """Return the hyperparameters, in the order of their sum's."""
    return [getattr(leaf, name) for term in terms.values() for leaf in term.leaves() for name in leaf.hyperparameters]


def with_parameters(terms: Terms, parameters: list[Parameter]) -> Terms:
    """Return the terms with other hyperparameters, in the order of their sum's."""
    return dict(zip(terms, total(terms).with_parameters(parameters).parts, strict=True))


@dataclass(frozen=True)
class Recipe:
    """What the user chose. The rest is default."""

    kernel: Kernel | None
    time_kernel: Kernel | None
    noise_std: float | None
    inducing: Any
    periods: list[float] | None
    adaptive: bool

    @property
    def copies(self) -> int:
        """How many copies of its state a filter keeps."""
        return 1 + len(LIFETIMES) * self.adaptive

    def terms(self, extent: Extent, seasons: list[Season]) -> Terms:
        """Return the bound terms. ``function`` and ``linear`` are pairs: a kernel over inputs, times its drift."""
        scaling, variance, step, span = extent
        time = len(scaling.center) - 1
        on_time = replace(scaling, default_columns=(time,))
        (low, high), (shortest, longest) = tuned.VARIANCE_BOUNDS, tuned.TIME_BOUNDS

        def share(typical: float, start: float, width: float = tuned.VARIANCE_WIDTH) -> Parameter:
            return _learned(start * variance, (low * variance, high * variance), (typical * variance, width))

        def over_time(name: str, nu: float, size: Parameter, typical: float, width: float) -> Kernel:
            length = _learned(typical, (shortest * step, max(longest * step, typical)), (typical, width))
            return changed(_MATERN, lengthscale=length, nu=nu, variance=size, name=name, columns=(time,))

        def drifting(kernel: Kernel, name: str, typical: float) -> Kernel:
            if not self.adaptive:
                return Product((kernel, changed(_ONE, name=name, columns=(time,))))
            return Product((kernel, over_time(name, 0.5, _ONE.variance, typical, tuned.DRIFT_WIDTH)))

        if self.noise_std is None:
            noise = changed(_WHITE, variance=share(tuned.NOISE_TYPICAL, tuned.NOISE_START), columns=(time,))
        else:
            noise = White(fixed(max(self.noise_std**2, NUGGET_OF_PRIOR * variance))).bind(on_time, variance)
        terms: Terms = {"noise": changed(noise, name="noise")}
        kernel, time_kernel = (self.kernel, self.time_kernel) if time else (None, self.kernel or self.time_kernel)
        if time:
            on_inputs = replace(scaling, default_columns=tuple(range(time)))
            function = (kernel or Matern(nu=2.5, name="function")).bind(on_inputs, tuned.FUNCTION_SHARE * variance)
            terms["function"] = drifting(function, "drift", tuned.FUNCTION_DRIFT_SPANS * span)
            if any(time in leaf.columns for leaf in terms["function"].leaves()[:-1]):
                raise ValueError(f"{kernel!r} reads the time. Put kernels over time in time_kernel.")
        if time and self.adaptive:
            usual = scaling.spread[:-1] * time**0.5
            linear = changed(
                _LINEAR,
                lengthscale=_learned(usual, (usual * _SLOPE_BOUNDS[0], usual * _SLOPE_BOUNDS[1]), (usual, 1.0)),
                variance=share(tuned.LINEAR_SHARE, tuned.LINEAR_SHARE),
                center=scaling.center[:-1].copy(),
                columns=on_inputs.default_columns,
            )
            terms["linear"] = drifting(linear, "linear_drift", tuned.LINEAR_DRIFT_SPANS * span)
        if time_kernel is not None:
            terms["time"] = time_kernel.bind(on_time, variance)
            if any(leaf.columns != (time,) for leaf in terms["time"].leaves()):
                raise ValueError(f"The kernel over time reads an input: {time_kernel!r}. Leave its columns out.")
        elif self.adaptive or not time:
            size = tuned.LEVEL_SHARE if time else tuned.SERIES_LEVEL_SHARE
            terms["level"] = over_time("level", 0.5, share(size, size), tuned.LEVEL_STEPS * step, tuned.LEVEL_WIDTH)
            smooth = share(size / 3, size / 2)
            terms["smooth"] = over_time("smooth", 1.5, smooth, tuned.SMOOTH_STEPS * step, tuned.SMOOTH_WIDTH)
            if not time:
                trend = share(tuned.TREND_SHARE, tuned.TREND_SHARE, tuned.TREND_WIDTH)
                terms["trend"] = over_time("trend", 1.5, trend, tuned.TREND_SPANS * span, 1.0)
        for season in seasons:
            name, period = season.name, season.period
            size = season.variances.sum() / variance
            bounds = period * np.exp(tuned.PERIOD_ERRORS * season.doubt * np.array([-1, 1]))
            waves = Harmonics(
                Parameter(period, tuple(bounds), (period, season.doubt)) if season.doubt else fixed(period),
                season.multiples,
                season.variances / season.variances.sum(),
                variance=share(size, size, tuned.SEASON_WIDTH),
                name=name,
            )
            lasting = max(tuned.SEASON_DRIFT_CYCLES * period, span)
            terms[name] = drifting(waves.bind(on_time, variance), f"{name}_drift", lasting)
        if self.adaptive:
            terms["offset"] = changed(_ONE, variance=_ONE.variance.at(variance), name="offset", columns=(time,))
        return terms
