"""The compiled recursions behind the simple forecasters. Entry `t` of each result uses values up to `t` only."""

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled


@compiled
def smoothed(X: Array, rows: Array, rates: Array, places: Array) -> Array:
    """Return the exponential means of some `rows` of `X`, each at its own rate, at the rising `places`.

    A mean starts as a plain one. A rate of 0 gives zeros.
    """
    out, means, start = np.empty((len(rows), len(places))), np.zeros(len(rows)), 0
    for i in range(len(places)):
        for t in range(start, places[i] + 1):
            plain = 1 / (t + 1)
            for j in range(len(rows)):
                means[j] += max(rates[j], plain) * (X[rows[j], t] - means[j])
        start = places[i] + 1
        for j in range(len(rows)):
            out[j, i] = means[j] if rates[j] else 0.0
    return out


@compiled(borrowing=True)
def seasonal_mean(x: Array, period: int, rate: float, most: float, out: Array) -> None:
    """Write the exponential mean of the values at each one's own phase. None misses by over `most` mean misses."""
    size = 0.0
    for start in range(0, len(x), period):
        gain = max(rate, period / (start + period))
        for t in range(start, min(start + period, len(x))):
            miss = x[t] - out[t - period] if start else 0.0
            size += (abs(miss) - size) / max(t + 1 - period, 1)
            out[t] = out[t - period] + gain * min(max(miss, -most * size), most * size) if start else x[t]


@compiled(borrowing=True)
def match_cycles(
    cycles: Array, alike: Array, fading: Array, places: Array, distance: Array, matches: Array, means: Array
) -> None:
    """Compare each step with the cycles before it. ``cycles[phase]`` holds the values at a phase, newest first.

    At the rising `places`, write each earlier cycle's match: its smoothed distance to the power −4. `distance` is
    scratch space. At every step, write the two `means` of `weigh_cycles` for a lead of 0.
    """
    period, i = len(cycles), 0
    for t in range(places[-1] + 1):
        count, own = min(t // period, len(fading)), cycles.shape[1] - 1 - t // period
        values, match, x = cycles[t % period, own + 1 :], matches[i], cycles[t % period, own]
        if count and t == count * period:
            distance[count - 1] = abs(x - values[count - 1]) + 1e-9
        kind, matched, matched_weight, recent, recent_weight = alike[t % len(alike)], 0.0, 0.0, 0.0, 0.0
        for k in range(count):
            distance[k] += 2 / (period + 2) * (abs(x - values[k]) + 1e-9 - distance[k])
            match[k] = 1 / (distance[k] * distance[k] * distance[k] * distance[k])
        for k in range(count):
            matched_weight += kind[k] * match[k]
            matched += kind[k] * match[k] * values[k]
            recent_weight += kind[k] * fading[k]
            recent += kind[k] * fading[k] * values[k]
        means[0, t], means[1, t] = (matched / matched_weight, recent / recent_weight) if count else (x, x)
        i += t == places[i]


@compiled(borrowing=True)
def weigh_cycles(
    cycles: Array, alike: Array, fading: Array, origins: Array, matches: Array, leads: Array, means: Array
) -> None:
    """Write two `means` of the cycles before each target: by how they match at the origin, and by their age.

    Both are weighted by `alike`, which has a row for each phase of a longer season. Each of the `means` is shaped as
    `leads`, with a column per origin, and stays as it is where no cycle lies far enough back.
    """
    period = len(cycles)
    for j in range(len(leads)):
        for i in range(len(origins)):
            first = (leads[j, i] - 1) // period
            target, count = origins[i] + leads[j, i], min(origins[i] // period, len(fading)) - first
            if count <= 0:
                continue
            values = cycles[target % period, cycles.shape[1] - target // period + first :]
            kind, match, age = alike[target % len(alike), first:], matches[i, first:], fading[first:]
            matched, matched_weight, recent, recent_weight = 0.0, 0.0, 0.0, 0.0
            for k in range(count):
                matched_weight += kind[k] * match[k]
                matched += kind[k] * match[k] * values[k]
                recent_weight += kind[k] * age[k]
                recent += kind[k] * age[k] * values[k]
            means[0, j, i], means[1, j, i] = matched / matched_weight, recent / recent_weight
