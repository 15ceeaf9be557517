"""Complete the user's kernel and noise for the rows seen, as both ways of learning do."""

from dataclasses import replace

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, fixed
from livegp.core.scaling import Scaling
from livegp.kernels import RBF, Kernel, Matern, Stationary
from livegp.online.enkf.constants import BLOCK, NO_WEIGHT
from livegp.online.enkf.options import Options
from livegp.online.enkf.state import EnsemblePrior

_SMOOTHNESS = (Matern(nu=0.5), Matern(nu=1.5), Matern(nu=2.5), RBF())


def _tethered(parameter: Parameter, name: str, options: Options) -> Parameter:
    """Give a hyperparameter that is pulled to the user's start the prior at which walk and pull balance."""
    walk = options.random_walk.get(name.rpartition(".")[2])
    if not options.pull or walk is None or parameter.value is None or parameter.prior is not None:
        return parameter
    width = walk / np.sqrt(1 - (1 - options.pull) ** 2) / (2 if name == "noise" else 1)
    return replace(parameter, prior=(parameter.value, np.clip(width, 1e-3, 1.5)))


def noise_parameter(options: Options, variance: float) -> Parameter:
    """Return the noise's standard deviation, completed for targets of this variance."""
    return _tethered(options.noise_std or Parameter(), "noise", options).completed(
        0.2 * np.sqrt(variance), 2.0, (5e-6, 50.0)
    )


def template_of(options: Options, prior: EnsemblePrior | None, change: int = 0) -> Kernel:
    """Return the user's kernel, or else the one `change` places smoother than the prior's."""
    if options.kernel is not None or prior is None:
        return options.kernel or _SMOOTHNESS[2]
    place = [template.profile() for template in _SMOOTHNESS].index(prior.kernel.profile())  # type: ignore[attr-defined]
    return _SMOOTHNESS[min(max(place + change, 0), len(_SMOOTHNESS) - 1)]


def started(
    template: Kernel, options: Options, scaling: Scaling, variance: float, start: EnsemblePrior | None
) -> Kernel:
    """Bind a kernel, and start it from the values of `start` as far as its bounds allow."""
    tethered = [_tethered(parameter, name, options) for name, parameter in template.parameters().items()]
    kernel = template.with_parameters(tethered).bind(scaling, variance)
    if start is None:
        return kernel
    pairs = zip(kernel.parameters().values(), start.kernel.parameters().values(), strict=True)
    return kernel.with_parameters([new if new.fixed else new.at(old.value).times(1.0) for new, old in pairs])


def fine_term(lengthscales: Array, variance: float, target_variance: float) -> Kernel:
    """Return the faint, rough term that the recursive filter interpolates with."""
    kernel = Matern(fixed(lengthscales), nu=1.5, variance=fixed(variance + NO_WEIGHT * target_variance))
    return kernel.bind(Scaling(lengthscales, lengthscales), 1.0)


def usual_step(times: Array) -> float:
    """Return the usual interval between the latest of some rising times."""
    gaps = np.diff(np.unique(times[-BLOCK:]))
    return float(np.median(gaps)) if len(gaps) else 1.0


def scaled(kernel: Kernel, factor: float) -> Kernel:
    """Multiply a bound kernel's length scales, within their bounds."""
    named = kernel.parameters().items()
    return kernel.with_parameters([p.times(factor) if name.endswith("lengthscale") else p for name, p in named])


def lengthened(template: Kernel, least: Array) -> Kernel:
    """Raise the starts of free length scales to `least`, one per input, as far as the user's bounds allow."""
    scales = [leaf.lengthscale for leaf in template.leaves() if isinstance(leaf, Stationary)]

    def raised(p: Parameter) -> Parameter:
        if p not in scales or p.fixed or p.value is None:
            return p
        value = np.maximum(p.value, least if p.value.shape == least.shape else least.min())
        return p.at(value if p.bounds is None else np.clip(value, *p.bounds))

    return template.with_parameters([raised(p) for p in template.parameters().values()])
