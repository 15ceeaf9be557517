"""Demand that is often exactly zero. Once the latest readings say nothing more, it goes on at its recent rate."""

import numpy as np

from livegp.core.arrays import Array
from livegp.core.quantiles import tabulated
from livegp.online.forecasting import constants as tuned
from livegp.online.forecasting import recursions


def _weights(occurs: Array) -> Array:
    """Return a weight for each step, which fades with its age if that has foretold better whether demand `occurs`."""
    rates, steps = 1 / np.array([len(occurs), *tuned.DEMAND_MEMORIES]), np.arange(len(occurs))
    chances = recursions.smoothed(occurs[None], np.zeros(len(rates), int), rates, steps)[:, :-1]
    chances = (chances * steps[1:] + 0.5) / (steps[1:] + 1)  # Jeffreys's prior, so that nothing is impossible
    evidence = np.log(np.where(occurs[1:], chances, 1 - chances)).sum(axis=1)
    evidence[0] += tuned.DEMAND_GAIN
    best = evidence.argmax()
    return (1 - rates[best] * (best > 0)) ** steps[::-1]


def dependence(y: Array, leads: Array) -> Array:
    """Return how much it says of each lead whether the present reading is zero, from 0 to 1."""
    x = (y > 0) - np.mean(y > 0)
    covariances = np.fft.irfft(np.abs(np.fft.rfft(x, 2 * len(x))) ** 2)[: len(x)]
    correlations = np.minimum.accumulate(covariances / covariances[0]) - 2 / np.sqrt(len(x))
    return np.clip(correlations.take(leads, mode="clip") / tuned.DEPENDENCE, 0, 1)


def at_usual_rate(table: Array, y: Array, observed: Array, leads: Array) -> Array:
    """Return the quantiles in `table`, moved to those of the readings `y` at leads where zeros come at random."""
    if not (occurs := (y[observed] > 0).astype(float)).std():
        return table
    weights, order = _weights(occurs), np.argsort(y[observed])
    picks = np.searchsorted(np.cumsum(weights[order]) / weights.sum(), (np.arange(tuned.SLOTS) + 0.5) / tuned.SLOTS)
    usual = tabulated(y[observed][order][picks, None])
    return usual + dependence(y, leads)[:, None] * (table - usual)
