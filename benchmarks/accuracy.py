"""StreamGP's CRPS on real streams and series, over that of the best peer for each data set.

The peers' losses are read from peers.json in LIVEGP_DATA. Predictions count as normal with their mean and std.
"""

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.common import peer_losses, real_data
from livegp import Prediction, StreamGP

# The folder, and the rows by which labels are late.
GROUPS = {
    "streams": ("streams", 1),
    "late": ("streams", 24),
    "series": ("series", 1),
    "ahead": ("series", 24),
}


def scores(path, delay):
    table = pd.read_csv(path, nrows=5000)
    y, t = table.pop("y").to_numpy(float), table.pop("t") if "t" in table else pd.Series(range(len(table)))
    t = t.to_numpy(float) if pd.api.types.is_numeric_dtype(t) else pd.to_datetime(t).to_numpy()
    # Each label is followed by a row without one, `delay` rows later, which is only predicted.
    predicted = np.arange(delay, len(y))
    order = np.column_stack([predicted - delay, predicted]).ravel()
    labels = np.where(np.arange(len(order)) % 2, np.nan, y[order])
    made = StreamGP().learn_many(table.to_numpy(float)[order], labels, t[order])
    scored = slice(2 * (min(200, len(y) // 3) - delay) + 1, None, 2)
    truth, (low, high) = y[order][scored], made.interval()
    crps = Prediction(made.mean[scored], made.std[scored], None).crps(truth).mean()
    return crps, np.mean((low[scored] <= truth) & (truth <= high[scored]))


def main():
    if not (data := real_data()):
        return
    for group, (folder, delay) in GROUPS.items():
        ratios, coverages = [], []
        for name, peers in peer_losses(data, group).items():
            (crps, coverage), best = scores(data / folder / f"{name}.csv", delay), min(peers, key=peers.get)
            ratios.append(crps / peers[best])
            coverages.append(coverage)
            print(f"  {name:36}{ratios[-1]:.2f} of {best:18} coverage {coverage:.1%}")
        worst, coverage = max(ratios), np.median(coverages)
        print(f"{group}: {gmean(ratios):.3f}, worst {worst:.2f}, coverage {coverage:.1%}")
