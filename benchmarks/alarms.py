"""StreamGP's alarms on the labelled windows of the Numenta Anomaly Benchmark, beside two detectors.

Each peer gets as many alarms on each file as livegp raised: its highest scores. It is scored again with as many
alarms outside the windows as livegp, however many fall inside. The first 200 rows do not count.
"""

import json

import numpy as np
import pandas as pd
from river import anomaly, preprocessing

from benchmarks.common import real_data
from livegp import StreamGP

FIRST = 200


def rolling_z(y):
    past = pd.Series(y).rolling(100).agg(["mean", "std"]).shift()
    return np.nan_to_num(np.abs(y - past["mean"]) / past["std"])


def half_space_trees(y):
    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0), []
    for value in y.tolist():
        scores.append(model.score_one({"y": value}))
        model.learn_one({"y": value})
    return np.array(scores)


def highest(scores, count):
    return FIRST + np.argsort(-scores[FIRST:], kind="stable")[:count]


def until(scores, outside, count):
    """The rows of highest score, up to the last that leaves only `count` of them `outside`."""
    rows = highest(scores, len(scores))
    return rows[np.cumsum(outside[rows]) <= count]


def main():
    if not (data := real_data()):
        return
    folder, files = data / "series", []
    for name, windows in json.loads((folder / "nab_windows.json").read_text()).items():
        table = pd.read_csv(folder / name, parse_dates=["t"])
        t, y = table.t.to_numpy(), table.y.to_numpy(float)
        inside = np.array([(np.datetime64(start) <= t) & (t <= np.datetime64(end)) for start, end in windows])
        files.append((t, y, inside, {"rolling z-score": rolling_z(y), "HalfSpaceTrees": half_space_trees(y)}))
    for rate in (5e-4, 1e-4, 2e-3):
        totals = {}
        for t, y, inside, peers in files:
            ours = FIRST + np.flatnonzero(StreamGP(alarm_rate=rate).learn_many(None, y, t).alarm[FIRST:])
            raised, outside = {"livegp": ours}, ~inside.any(axis=0)
            for name, scores in peers.items():
                raised[name] = highest(scores, len(ours))
                raised[f"{name}, as many outside"] = until(scores, outside, outside[ours].sum())
            for name, rows in raised.items():
                hits = inside[:, rows]
                totals[name] = totals.get(name, 0) + np.array(
                    [hits.any(1).sum(), len(hits), (~hits.any(0)).sum(), len(rows)]
                )
        print(f"alarm_rate={rate}")
        for name, counts in totals.items():
            print("  {:34} {} of {} windows caught, {} of {} alarms outside them".format(name, *counts))
