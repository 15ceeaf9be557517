"""What differs between a regression's methods: when each is taken, its limits, and its updates and self-checks."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import psutil

from livegp.core.arrays import Array
from livegp.inference import exact
from livegp.inference.exact import Data, Prior
from livegp.inference.sparse import Approximation
from livegp.inference.student import Tails

METHODS = ("auto", "exact", "vfe", "fitc", "vecchia")
EXACT_ROWS = 3000  # beyond them, an approximation is as accurate in a fraction of the time
MOST_ROWS, MOST_POINTS, MOST_NEIGHBOURS = 15_000, 5000, 1000
_MATRICES = 5  # of order n, alive at once


class Fitted(NamedTuple):
    """A regression by any method. `dof` shapes its bands, and `outliers` holds the positions of rows left out."""

    method: str
    prior: Prior
    posterior: Any
    dof: float
    converged: bool
    outliers: Any
    log_evidence: float
    tails: Tails | None = None

    @classmethod
    def of(cls, method: str, model: Any, bands: tuple[Any, float], converged: bool, out: Any, count: int) -> "Fitted":
        """Describe a `model` of `count` rows. `bands` holds its calibrated posterior and `dof`."""
        log_evidence = float(-model.loss - 0.5 * (count - len(out)) * np.log(2 * np.pi))
        return cls(method, model.prior, *bands, converged, out, log_evidence)


def check_rows(count: int, what: str = "Exact inference", remedy: str | None = None) -> None:
    """Refuse work on full matrices of this order that would take too long or exhaust the memory."""
    remedy = remedy or "Use method='auto', which takes an approximation, or name one: 'vfe' or 'vecchia'."
    if count > MOST_ROWS:
        raise ValueError(f"{what} takes up to {MOST_ROWS:,} rows, got {count:,}. {remedy}")
    if count > EXACT_ROWS and (needed := _MATRICES * 8 * count**2) > (free := psutil.virtual_memory().available):
        raise ValueError(
            f"{what} on {count:,} rows needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} is free. {remedy}"
        )


def conditioned(method: str, posterior: Any, prior: Prior, data: Data) -> Any:
    """Return a posterior like this one, which has seen `data` instead."""
    if method == "exact":
        return exact.Exact(prior, data).posterior(posterior.scale)
    if method == "vecchia":
        return replace(posterior, data=data)
    approximation = Approximation.behind(posterior, prior, method == "fitc")
    return replace(approximation.solved(approximation.sums(data))[0], scale=posterior.scale)


def extended(method: str, posterior: Any, prior: Prior, old: Data, new: Data) -> Any:
    """Condition a posterior that has seen `old` on `new` too."""
    if method == "exact":
        return exact.extend(posterior, np.append(old.y, new.y), new.X, prior.noise_of(new.known))
    if method == "vecchia":
        return replace(posterior, data=old.joined(new))
    return Approximation.behind(posterior, prior, method == "fitc").extended(posterior, old, new, MOST_POINTS)


def left_out(method: str, posterior: Any, prior: Prior, data: Data, rows: Any) -> tuple[Array, Array]:
    """Return the error and variance of these `rows` of `data`, each predicted by all that `posterior` saw but it."""
    if method == "exact":
        error, variance = exact.left_out(posterior)
        return error[rows], variance[rows]
    if method == "vecchia":
        return posterior.left_out(rows)
    return Approximation.behind(posterior, prior, method == "fitc").left_out(posterior, data.take(rows))
