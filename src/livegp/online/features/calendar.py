"""Find the seasons whose shape depends on an input, as a shutdown switches off the weekly pattern.

The filter's function is then given the phase of that season as two more inputs, and so can learn any such dependence.
"""

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import standardized
from livegp.online.features import constants as tuned
from livegp.online.features.regression import Fit, Noise, shapes


def phases(periods: Array, t: Array) -> Array:
    """Return the cosine and the sine of each period's phase, in turn."""
    angles = 2 * np.pi * (t[:, None] % periods / periods)
    return np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(t), 2 * len(periods))


def depends_on_inputs(period: float, t: Array, X: Array, y: Array, known: bool) -> bool:
    """Whether a season times one of the inputs `X` explains `y` far better than their sum does.

    A dependence that is `known` already needs only half the evidence.
    """
    X, y = np.nan_to_num(standardized(X)), standardized(y)
    waves = phases(period / np.arange(1, tuned.GATED_HARMONICS + 1), t)
    additive, noise = (
        np.column_stack([np.ones(len(y)), waves, shapes(X, tuned.PRESENT_BENDS * (X.shape[1] <= tuned.MOST_CURVED))]),
        Noise.white(len(y)),
    )
    fit = Fit.of(noise.whiten(additive), noise.whiten(y), noise.variance)
    # The input whose products with the waves best match what is left.
    gains = fit.gains(noise.whiten((X[:, :, None] * waves[:, None]).reshape(len(y), -1)))
    best = gains.reshape(X.shape[1], -1).sum(axis=1).argmax()
    columns = np.hstack([additive, X[:, best, None] * waves])
    noise = Noise.of(y - columns @ Fit.of(columns, y, noise.variance).weights, noise.weights)
    noise = noise._replace(weights=np.ones_like(noise.weights))  # a rare state must not pass for outliers
    with_product, without = (Fit.of(noise.whiten(c), noise.whiten(y), noise.variance) for c in (columns, additive))
    cost = tuned.GATED_COST + tuned.GATED_PER_LABEL * len(y)
    return with_product.log_evidence - without.log_evidence > cost / (1 + known)
