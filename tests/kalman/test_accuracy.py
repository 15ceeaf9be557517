"""Default settings stay as accurate as they were on the bundled and made-up streams."""

from importlib.resources import files

import numpy as np
import pytest
from plants import plant, wandering, with_late_labels

from livegp import StreamGP

ROWS, FIRST_SCORED = 1500, 200
SLACK = 1.04  # on the recorded CRPS, which a change of rounding can move


def crps(X, y, t=None):
    return np.nanmean(StreamGP().learn_many(X, y, t).crps(y)[FIRST_SCORED:])


def curved(seed, inputs, memory):
    rng = np.random.default_rng(seed)
    X = wandering(rng, ROWS, inputs, memory)
    return crps(X, np.tanh(2 * X[:, 0]) + 0.3 * X[:, 1] * X[:, -1] + X.mean(axis=1) + 0.2 * rng.normal(size=ROWS))


def drifting(seed):
    rng = np.random.default_rng(seed)
    X, (gain, level) = wandering(rng, ROWS, 5, 0.9), wandering(rng, ROWS, 2, 0.998).T
    return crps(X, (1 + 0.5 * gain) * X[:, 0] + np.abs(X[:, 1]) + level + 0.1 * rng.standard_t(4, ROWS))


def laboratory(seed):
    X, y = plant(ROWS, seed)
    *rows, published = with_late_labels(X, y)
    return StreamGP().learn_many(*rows)[published].crps(y)[ROWS // 2 :].mean()


def seasonal(seed):
    rng = np.random.default_rng(seed)
    angle = 2 * np.pi * np.arange(ROWS) / 48
    return crps(
        None,
        np.sin(angle) + 0.4 * np.cos(2 * angle) + wandering(rng, ROWS, 1, 0.999)[:, 0] + 0.2 * rng.normal(size=ROWS),
    )


STREAMS = {
    "independent inputs": (lambda seed: curved(seed, 7, 0.0), 0.124),
    "wandering inputs": (lambda seed: curved(seed, 7, 0.99), 0.1262),
    "many inputs": (lambda seed: curved(seed, 20, 0.0), 0.1299),
    "drift": (drifting, 0.1252),
    "dynamics": (lambda seed: crps(*plant(ROWS, seed)), 0.0396),
    "laboratory": (laboratory, 0.0545),
    "season": (seasonal, 0.1277),
}


@pytest.mark.parametrize("name", STREAMS)
def test_made_up_streams(name):
    score, recorded = STREAMS[name]
    assert np.median([score(seed) for seed in range(3)]) < SLACK * recorded


def co2():
    lines = (files("livegp.examples") / "co2.csv").read_text().split()[1:]
    dates, readings = zip(*(line.split(",") for line in lines), strict=True)
    return crps(None, np.array([float(value or "nan") for value in readings]), np.array(dates, "datetime64[D]"))


def test_co2():
    assert co2() < SLACK * 0.201
