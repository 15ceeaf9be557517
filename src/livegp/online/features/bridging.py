"""Estimate the responses when the history stops short of the time asked for, as it does if all rows bring labels.

A straight line stands in for the inputs across the gap. What it gives is then corrected by a regression on the present
inputs, fitted for each length of gap by hiding parts of the history.
"""

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import center_and_spread
from livegp.online.features import constants as tuned
from livegp.online.features.history import History
from livegp.online.features.regression import Fit, Noise, shapes
from livegp.online.features.responses import response_at
from livegp.online.features.upkeep import responses_of, rows_of


def with_bridge(history: History, columns: Array, y: Array) -> History:
    """Return the history with its `bridge` and `gap_variances`, given labels `y` and their inputs and responses."""
    (times, X), responses = rows_of(history), responses_of(history)
    inputs, (center, spread) = X.shape[1], center_and_spread(columns)
    rows = np.linspace(max(len(times) - tuned.GAP_SPAN, len(times) // 4), len(times) - 1, tuned.GAP_ROWS).astype(int)
    known = np.maximum(rows - 2 ** np.arange(tuned.GAPS)[:, None], 0).ravel()
    lines = np.array(
        [response_at(times, X, response, np.tile(times[rows], tuned.GAPS), known) for response in responses]
    )
    lines = np.nan_to_num((lines.T - center[inputs:]) / spread[inputs:]).reshape(tuned.GAPS, len(rows), -1)
    present = np.nan_to_num((X[rows] - center[:inputs]) / spread[:inputs])
    design = np.concatenate([np.broadcast_to(present, (tuned.GAPS, *present.shape)), lines], axis=2)
    across, ridge = design.transpose(0, 2, 1), tuned.GAP_RIDGE * len(rows) * np.eye(len(center))
    weights = np.linalg.solve(across @ design + ridge, across @ (lines[0] - lines))
    bridged = (lines + design @ weights).reshape(-1, len(responses))

    z, (level, size) = np.nan_to_num((columns - center) / spread), center_and_spread(y)
    A = np.hstack([shapes(z[:, inputs:], tuned.PRESENT_BENDS), z[:, :inputs], np.ones((len(y), 1))])
    noise, y = Noise.white(len(y)), (y - level) / size
    for _ in range(tuned.NOISE_STEPS):
        effects = Fit.of(noise.whiten(A), noise.whiten(y), noise.variance).weights
        noise = Noise.of(y - A @ effects, noise.weights)
    made = (shapes(bridged, tuned.PRESENT_BENDS) @ effects[: -inputs - 1]).reshape(tuned.GAPS, -1)
    bridge = np.ascontiguousarray(weights.transpose(0, 2, 1) * spread[inputs:, None] / spread)
    return history._replace(bridge=bridge, center=center, gap_variances=np.square(size * (made - made[0])).mean(axis=1))
