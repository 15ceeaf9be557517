"""Judge rows: estimate every sensor from the others, move its charts, and set aside the sensors that are to blame."""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import compiled, inner
from livegp.online.monitor.charts import JUMP, LEVEL, NOISE, STUCK, advance, excess, follow, worst
from livegp.online.monitor.history import COPIES, DOUBT, READ, TRUSTED, remember
from livegp.online.monitor.relations import ESTIMATE, evaluate, reconcile, workspace
from livegp.online.monitor.remoteness import doubt_remote

_FARTHEST = 1e9  # healthy deviations; squares of products of readings must stay finite
_RELEASE = 0.7  # a suspect is trusted again below this share of its limits
_OWN_SHARE = 0.5  # of the largest error: a suspect must itself be at least this far off
_MOST_SUSPECTS = 32  # and never more than half of the sensors, or too little is left to judge them by
_NEW_SUSPECTS = 4  # in one row, which bounds its cost
_BAND = 1.959964  # deviations that hold 95%
_BLAME_KEPT = 0.99  # each row: a wrong gain shows nothing while the reading passes its mean

CELL = np.dtype(
    [("mean", "f8"), ("std", "f8"), ("latent_std", "f8"), ("z", "f8"), ("contribution", "f8"), ("suspect", "?")],
    align=True,
)
ROW = np.dtype(
    [
        ("score", "f8"),
        ("novelty", "f8"),
        ("top", "i8"),  # the sensor of the largest contribution
        ("cause", "i8"),  # its chart that is furthest out
        ("readings", "i8"),
        ("covered", "i8"),  # those within their 95% band
        ("judged", "?"),
        ("out", "?"),  # a chart is beyond its limit, or a sensor is still a suspect
        ("event", "?"),  # this and the kind of alarm are left to the episode
        ("kind", "i1"),
    ],
    align=True,
)


@inner
def _start(x: Array, unknown: Array, landmarks: Array, features: Array) -> None:
    """Start the unknown sensors from the previous row or the healthy one that is most like this row in the others."""
    squares, previous = np.zeros(landmarks.shape[1]), 0.0
    for j in range(len(x)):
        if not unknown[j]:
            previous += (features[1, j] - x[j]) ** 2
            for i in range(len(squares)):
                squares[i] += (landmarks[j, i] - x[j]) ** 2
    nearest, least = -1, previous
    for i in range(len(squares)):
        if squares[i] < least:
            nearest, least = i, squares[i]
    for j in range(len(x)):
        if unknown[j]:
            features[0, j] = features[1, j] if nearest < 0 else landmarks[j, nearest]


@inner
def _estimate(
    relations: Array,
    pool: Array,
    limits: Array,
    landmarks: Array,
    sensors: Array,
    x: Array,
    features: Array,
    estimates: Array,
) -> None:
    """Estimate every sensor from the trusted readings, and leave stand-ins for the others in `features`."""
    p, work, flat = len(x), workspace(), features.reshape(3, -1)
    unknown, count = np.empty(p, np.bool_), 0
    for j in range(p):
        unknown[j] = limits[j].watched and (math.isnan(x[j]) or sensors[j].suspect)
        flat[TRUSTED, j], flat[DOUBT, j] = x[j] if limits[j].watched else 0.0, 0.0
        count += unknown[j]
    if count:
        _start(flat[TRUSTED, :p], unknown, landmarks, features[TRUSTED])
    for j in range(p):
        evaluate(relations[j], pool, flat[TRUSTED], flat[DOUBT], work, estimates[j])
    if count:
        offset, spread = np.empty(p), np.empty(p)
        for j in range(p):
            offset[j], spread[j] = sensors[j].offset, math.sqrt(limits[j].innovation + sensors[j].stale)
        reconcile(relations, pool, flat, unknown, offset, spread, estimates)
    doubt_remote(relations, limits, landmarks, flat[TRUSTED], estimates)
    for j in range(p):
        flat[READ, j] = flat[TRUSTED, j] if math.isnan(x[j]) else x[j]


@inner
def _cleared(relations: Array, pool: Array, limits: Array, sensors: Array, features: Array, direct: Array) -> bool:
    """Estimate the suspects from the readings as they came, and return whether all agree with those estimates.

    Stand-ins that lean on each other's past can run off together, and would keep sound sensors under suspicion.
    """
    work, flat = workspace(), features.reshape(3, -1)
    for j in range(len(sensors)):
        if sensors[j].suspect:
            evaluate(relations[j], pool, flat[READ], flat[DOUBT], work, direct[j])
            if abs(flat[READ, j] - direct[j].mean) > _RELEASE * limits[j].limit[0] * math.sqrt(limits[j].usual):
                return False
    return True


@inner(borrowing=True)
def _doubt_past(features: Array, sensor: int, everything: bool) -> None:
    """Mark a sensor's past as unknown: `everything` of it, or as far as its stand-ins differed from its readings."""
    for c in range(1, COPIES):
        gap = 1.0 if everything else min(abs(features[READ, c, sensor] - features[TRUSTED, c, sensor]), 1.0)
        features[DOUBT, c, sensor] = max(features[DOUBT, c, sensor], gap)


@inner
def _culprit(relations: Array, limits: Array, sensors: Array, estimates: Array) -> int:
    """Return the trusted sensor whose failure best explains the chart that is furthest out, or -1 if none is out.

    That is the largest reconstruction-based contribution (Alcala and Qin, 2009), ``(aₖᵀu)² / aₖᵀaₖ`` for the chart's
    values `u` and their slopes `aₖ` in sensor k. Its own ``uₖ²`` is added, as slopes mislead far from the data.
    """
    p, largest, chart, culprit = len(sensors), 1.0, 0, -1
    for j in range(p):
        if not (sensors[j].suspect or sensors[j].absent):
            if excess(limits[j], sensors[j], STUCK) > 1:
                return j
            size, cause = worst(limits[j], sensors[j], False)
            if size > largest:
                largest, chart, culprit = size, cause, j
    if culprit < 0 or chart == NOISE:
        return culprit
    along, length = np.zeros(p), np.zeros(p)
    for j in range(p):
        if not (sensors[j].suspect or sensors[j].absent):
            u = sensors[j].chart[chart] / limits[j].limit[chart]
            variance = (estimates[j].std ** 2 + estimates[j].doubt) * (limits[j].innovation if chart == JUMP else 1.0)
            weight = 1 / (math.sqrt(variance) * limits[j].limit[chart])
            along[j], length[j] = along[j] + weight * u, length[j] + weight**2
            for a in range(relations[j].inputs):
                k, slope = relations[j].source[a], weight * estimates[j].slope[a]
                if k < p:
                    along[k], length[k] = along[k] - slope * u, length[k] + slope**2
    best = 0.0
    for j in range(p):
        own = excess(limits[j], sensors[j], chart)
        if length[j] and not (sensors[j].suspect or sensors[j].absent) and own > max(_OWN_SHARE * largest, _RELEASE):
            explained = along[j] ** 2 / length[j] + _OWN_SHARE * own**2
            if explained > best:
                best, culprit = explained, j
    return culprit


@inner(borrowing=True)
def _set_aside(culprit: int, relations: Array, limits: Array, sensors: Array, moved: Array) -> None:
    """Make a sensor a suspect, and clear what it has done to the charts of those that read it."""
    sensors[culprit].suspect = moved[culprit].suspect = True
    for c in range(JUMP):
        if excess(limits[culprit], moved[culprit], c) > _RELEASE:  # the wandering followed so far was the fault
            sensors[culprit].offset, sensors[culprit].stale = 0.0, limits[culprit].wander
    for j in range(len(sensors)):
        for a in range(relations[j].inputs):
            if relations[j].source[a] % len(sensors) == culprit:
                for c in range(LEVEL):
                    sensors[j].chart[c] = 0.0
                if not sensors[j].suspect:
                    sensors[j].stale = limits[j].wander


@inner(borrowing=True)
def _conclude(limits: Array, sensors: Array, estimates: Array, cells: Array, row: Record) -> None:
    """Write one row's results, release the suspects that agree again, and let the trusted sensors wander."""
    row.score, row.novelty, row.top, row.judged, row.out = 0.0, 0.0, 0, True, False
    for j in range(len(sensors)):
        limit, sensor, estimate, cell = limits[j], sensors[j], estimates[j], cells[j]
        variance = estimate.std**2 + estimate.doubt
        mean, std = (
            estimate.mean + sensor.offset * estimate.std,
            math.sqrt(variance * (limit.innovation + sensor.stale)),
        )
        unit = limit.spread if limit.watched else np.nan
        cell.mean, cell.std = limit.center + unit * mean, unit * std
        cell.latent_std = unit * math.sqrt(max(std**2 - limit.noise, 0.0))
        cell.z = np.nan if sensor.absent else (sensor.reading - mean) / std
        row.readings += not math.isnan(cell.z)
        row.covered += abs(cell.z) < _BAND
        disagreement, _ = worst(limit, sensor, False)
        size, sensor.cause = worst(limit, sensor, not sensor.suspect)
        follow(limit, sensor, not (sensor.suspect or sensor.absent or disagreement > 1))
        if not (sensor.suspect or sensor.absent):
            beyond = abs(sensor.reading - limit.middle) - limit.half_range
            row.novelty = max(row.novelty, beyond / (limit.limit[LEVEL] - limit.half_range))
        cell.suspect, sensor.suspect = sensor.suspect, sensor.suspect and disagreement > _RELEASE
        sensor.blame = min(size, 1.0) if sensor.suspect else _BLAME_KEPT * sensor.blame
        cell.contribution = max(size, sensor.blame)
        row.score, row.out = max(row.score, size), row.out or size > 1 or sensor.suspect
        if cell.contribution > cells[row.top].contribution:
            row.top = j
    row.cause = sensors[row.top].cause


@compiled(nogil=True)
def judge(
    relations: Array,
    pool: Array,
    limits: Array,
    landmarks: Array,
    sensors: Array,
    features: Array,
    X: Array,
    times: Array,
    previous: float,
    pause: float,
    cells: Array,
    rows: Array,
) -> bool:
    """Judge the rows of `X` in order. Updates `sensors` and `features`, and fills `cells` and `rows`.

    A row follows on from the one before, which for the first was at time `previous`, if it is within `pause` of it.
    Returns whether any row is `out`.
    """
    p = X.shape[1]
    x, estimates, direct, moved = np.empty(p), np.empty(p, ESTIMATE), np.empty(p, ESTIMATE), sensors.copy()
    out = False
    for i in range(len(X)):
        follows = abs(times[i] - (times[i - 1] if i else previous)) <= pause
        room = min(max(p // 2, 1), _MOST_SUSPECTS)
        for j in range(p):
            x[j] = (X[i, j] - limits[j].center) / limits[j].spread if limits[j].watched else np.nan
            x[j] = math.copysign(_FARTHEST, x[j]) if abs(x[j]) > _FARTHEST else x[j]
            room -= sensors[j].suspect
            if not follows:
                _doubt_past(features, j, True)
                sensors[j].stale = limits[j].wander
        for attempt in range(_NEW_SUSPECTS + 1):
            _estimate(relations, pool, limits, landmarks, sensors, x, features, estimates)
            cleared = not attempt and _cleared(relations, pool, limits, sensors, features, direct)
            for j in range(p):
                moved[j] = sensors[j]
                mean = direct[j].mean if cleared and sensors[j].suspect else estimates[j].mean
                variance = estimates[j].std ** 2 + estimates[j].doubt
                advance(limits[j], sensors[j], x[j], mean, variance, moved[j])
            culprit = _culprit(relations, limits, moved, estimates) if attempt < min(room, _NEW_SUSPECTS) else -1
            if culprit < 0:
                break
            _set_aside(culprit, relations, limits, sensors, moved)
        for j in range(p):
            sensors[j] = moved[j]
        _conclude(limits, sensors, estimates, cells[i], rows[i])
        for layer in range(len(features)):
            remember(features[layer])
        for j in range(p):
            if moved[j].suspect and not sensors[j].suspect:
                _doubt_past(features, j, False)
        out |= rows[i].out
    return out
