"""The sensors' regressions, packed for compiled code, and what they expect of a row with some readings left out."""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.kernels.profiles import MATERN12, profile
from livegp.numerics.dense import eliminate
from livegp.numerics.jit import inner
from livegp.numerics.simd import LANES, dot
from livegp.online.monitor.history import DOUBT, TRUSTED
from livegp.online.monitor.regression import MOST_CURVED, MOST_LINEAR, NU, Regression

MOST_INPUTS, MOST_POINTS = MOST_LINEAR + MOST_CURVED, 160
_KIND = MATERN12 + int(NU)
_NEWTON_STEPS = 5
_SETTLED = 0.3  # a Gauss-Newton step that lowers the sum of squared errors by less than this per unknown is the last

RELATION = np.dtype(
    [
        ("inputs", "i8"),
        ("curved", "i8"),  # the kernel reads this many of the first inputs
        ("points", "i8"),
        ("start", "i8"),  # in the pool: the points, the weights, then the padded rows of the form's lower triangle
        ("source", "i8", (MOST_INPUTS,)),  # each input's number among the features
        ("lengthscale", "f8", (MOST_CURVED,)),
        ("variance", "f8"),
        ("least_variance", "f8"),
    ]
)
ESTIMATE = np.dtype(
    [
        ("mean", "f8"),
        ("std", "f8"),  # were every present input known
        ("doubt", "f8"),  # the variance that unknown inputs add
        ("slope", "f8", (MOST_INPUTS,)),
    ]
)


@inner(borrowing=True)
def _padded(length: int) -> int:
    """Return a length rounded up to whole vectors."""
    return (length + LANES - 1) // LANES * LANES


def pack(regressions: list[Regression], sources: list[Array], scales: Array, floors: Array) -> tuple[Array, Array]:
    """Return a `RELATION` for each regression, its variance multiplied by its scale, and the pool of their arrays."""
    relations, parts, start = np.zeros(len(regressions), RELATION), [], 0
    for relation, found, source, scale in zip(relations, regressions, sources, scales, strict=True):
        relation["inputs"], relation["start"], relation["variance"] = len(source), start, scale * found.variance
        relation["curved"], relation["points"] = found.points.shape
        relation["source"][: len(source)] = source
        relation["lengthscale"][: len(found.lengthscale)] = found.lengthscale
        lower = np.pad(np.tril(2 * found.form - np.diag(found.form.diagonal())), ((0, 0), (0, LANES)))
        lower = np.concatenate([row[: _padded(i + 1)] for i, row in enumerate(lower)])
        parts.append(np.concatenate([found.points.ravel(), found.weights, scale * lower]))
        start += len(parts[-1])
    relations["least_variance"] = floors
    return relations, np.concatenate(parts)


@inner
def workspace() -> Array:
    """Return the scratch space of `evaluate`."""
    return np.zeros((2, _padded(1 + MOST_INPUTS + MOST_POINTS)))


@inner(borrowing=True)
def evaluate(relation: Record, pool: Array, values: Array, doubts: Array, work: Array, estimate: Record) -> None:
    """Set one sensor's mean, its slopes in the inputs and its deviation, from the features' values and deviations."""
    k, d, m = relation.inputs, relation.curved, relation.points
    b, size = work[0], 1 + k + m
    value, slope = b[1 + k : size], work[1, :m]
    weights = pool[relation.start + d * m :]
    b[0] = 1.0
    for a in range(k):
        b[1 + a], estimate.slope[a] = values[relation.source[a]], weights[1 + a]
    if m:
        for i in range(m):
            value[i] = 0.0
        for a in range(d):
            x, points = b[1 + a] / relation.lengthscale[a], pool[relation.start + a * m :]
            for i in range(m):
                value[i] += (x - points[i]) ** 2
        profile(_KIND, 0.0, value, slope)
        of_points, pull = weights[1 + k :], 0.0
        for i in range(m):
            slope[i] *= of_points[i]
        for i in range(m):
            pull += slope[i]
        for a in range(d):
            x, points = b[1 + a] / relation.lengthscale[a], pool[relation.start + a * m :]
            estimate.slope[a] += 2 * (x * pull - dot(slope, points)) / relation.lengthscale[a]
    mean, variance, at = dot(b[:size], weights), relation.variance, size
    for i in range(size):
        width = _padded(i + 1)
        variance, at = variance + b[i] * dot(b[:width], weights[at:]), at + width
    variance = max(variance, relation.least_variance)
    for a in range(k):
        variance += (estimate.slope[a] * doubts[relation.source[a]]) ** 2
    estimate.mean, estimate.std, estimate.doubt = mean, math.sqrt(variance), 0.0


@inner(borrowing=True)
def _solve(R: Array, v: Array) -> float:
    """Overwrite `v` with ``H⁻¹v`` and return ``vᵀH⁻¹v``, for `R` as `eliminate` leaves `H`."""
    total = 0.0
    for a in range(len(v)):
        ratio = v[a] / R[a, a]
        total += ratio * v[a]
        if ratio:
            for c in range(a + 1, len(v)):
                v[c] -= ratio * R[a, c]
    for a in range(len(v) - 1, -1, -1):
        for c in range(a + 1, len(v)):
            v[a] -= R[a, c] * v[c]
        v[a] /= R[a, a]
    return total


@inner(borrowing=True)
def _jacobian(relation: Record, estimate: Record, slot: Array, places: Array, slopes: Array) -> int:
    """List the unknowns among a sensor's inputs, with its mean's slope in each, and return their count."""
    count = 0
    for a in range(relation.inputs):
        source = relation.source[a]
        if source < len(slot) and slot[source] >= 0:
            places[count], slopes[count] = slot[source], estimate.slope[a]
            count += 1
    return count


@inner
def reconcile(
    relations: Array, pool: Array, features: Array, unknown: Array, offset: Array, spread: Array, estimates: Array
) -> None:
    """Solve for the `unknown` sensors' present values in flat `features`, and update the estimates that read them.

    The values minimise ``Σⱼ ((xⱼ − meanⱼ − offsetⱼ stdⱼ) / (spreadⱼ stdⱼ))²`` by Gauss-Newton steps. Each step has a
    prior of one healthy deviation, so that what no other sensor tells of stays where it began.
    """
    p, u, work, values, doubts = len(relations), 0, workspace(), features[TRUSTED], features[DOUBT]
    slot = np.empty(p, np.int64)
    for j in range(p):
        slot[j] = u if unknown[j] else -1
        u += unknown[j]
    H, step, settled = np.empty((u, u)), np.empty(u), False
    places, slopes = np.empty(MOST_INPUTS + 1, np.int64), np.empty(MOST_INPUTS + 1)
    for iteration in range(_NEWTON_STEPS):
        for a in range(u):
            step[a] = 0.0
            for c in range(u):
                H[a, c] = a == c
        for j in range(p):
            estimate = estimates[j]
            count = _jacobian(relations[j], estimate, slot, places, slopes)
            if iteration and (count or unknown[j]):  # the caller has just made the first estimates
                evaluate(relations[j], pool, values, doubts, work, estimate)
                _jacobian(relations[j], estimate, slot, places, slopes)
            if unknown[j]:
                places[count], slopes[count] = slot[j], -1.0
                count += 1
            error, weight = values[j] - estimate.mean - offset[j] * estimate.std, (spread[j] * estimate.std) ** -2
            for a in range(count):
                step[places[a]] += weight * slopes[a] * error
                for c in range(count):
                    H[places[a], places[c]] += weight * slopes[a] * slopes[c]
        eliminate(H, 1.0)
        settled = _solve(H, step) < _SETTLED * u
        for j in range(p):
            if unknown[j]:
                values[j] += step[slot[j]]
            for a in range(_jacobian(relations[j], estimates[j], slot, places, slopes)):
                estimates[j].mean += slopes[a] * step[places[a]]
        if settled:
            break
    covariance = np.zeros((u, u))
    for a in range(u):
        covariance[a, a] = 1.0
        _solve(H, covariance[a])
    for j in range(p):
        if unknown[j]:
            doubts[j] = math.sqrt(covariance[slot[j], slot[j]])
        count = _jacobian(relations[j], estimates[j], slot, places, slopes)
        for a in range(count):
            for c in range(count):
                estimates[j].doubt += slopes[a] * covariance[places[a], places[c]] * slopes[c]
