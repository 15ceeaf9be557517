"""`Monitor` on made-up curved plants, on the Tennessee Eastman plant and the SKAB pump, and its speed."""

from copy import deepcopy
from itertools import product
from pathlib import Path
from runpy import run_path

import numpy as np
from scipy.signal import lfilter

from benchmarks.common import real_data, timed
from livegp import Monitor

PLANTS = run_path(str(Path(__file__).parents[1] / "tests" / "machines.py"))
curved_plant, with_fault = PLANTS["curved_plant"], PLANTS["with_fault"]
HEALTHY, ONSET, DEVELOPED = 1200, 1500, 1800
FAULTS = "bias", "drift", "gain", "stuck"


class Mahalanobis:
    """The linear peer: the distance's exponential mean, against its largest value on held-out healthy rows."""

    def __init__(self, healthy):
        self.healthy, folds = healthy, np.array_split(np.arange(len(healthy)), 5)
        self.limit = max(self._judge(np.delete(healthy, fold, 0), healthy[fold])[0].max() for fold in folds)

    @staticmethod
    def _judge(healthy, X):
        center, spread = healthy.mean(axis=0), healthy.std(axis=0)
        precision, Z = np.linalg.pinv(np.corrcoef(healthy.T)), (X - center) / spread
        smoothed = lfilter([0.1], [1, -0.9], np.c_[((Z @ precision) * Z).sum(axis=1), Z @ precision], axis=0)
        return smoothed[:, 0], (smoothed[:, 1:] ** 2 / precision.diagonal()).argmax(axis=1)

    def __call__(self, X):
        distance, top = self._judge(self.healthy, X)
        return distance > self.limit, top


class Livegp:
    def __init__(self, healthy):
        self.monitor = Monitor(len(healthy))
        self.monitor.learn_many(healthy)

    def __call__(self, X):
        verdict = deepcopy(self.monitor).learn_many(X)
        return verdict.alarm, verdict.top


def curved(seeds=range(300, 312)):
    print("Twelve curved sensors. Rows on which the faulty sensor ranks first (and with the alarm on)")
    for memory, method in product((0.9, 0.97, 0.99), (Livegp, Mahalanobis)):
        false, named = [], []
        for seed in seeds:
            X, sensor = curved_plant(seed, memory=memory)[0], seed % 12
            judge = method(X[:HEALTHY])
            false.append(judge(X[HEALTHY:])[0].mean())
            for fault in FAULTS:
                alarm, top = (a[DEVELOPED - HEALTHY :] for a in judge(with_fault(X, fault, sensor, ONSET)[HEALTHY:]))
                named.append((np.mean(top == sensor), np.mean((top == sensor) & alarm)))
        shares = np.reshape(named, (-1, len(FAULTS), 2)).mean(axis=0)
        cells = "  ".join(f"{fault} {a:.1%} ({b:.1%})" for fault, (a, b) in zip(FAULTS, shares, strict=True))
        print(f"memory {memory} {method.__name__:11} {cells}  false {np.mean(false):.2%}, worst {max(false):.2%}")


def real(folder):
    for (plant, healthy), method in product({"tep": 500, "skab": 400}.items(), (Livegp, Mahalanobis)):
        flags, faults = [], []
        for path in sorted((folder / "machine").glob(f"{plant}_*.csv")):
            table = np.loadtxt(path, delimiter=",", skiprows=1)
            flags.append(method(table[:healthy, :-1])(table[healthy:, :-1])[0])
            faults.append(table[healthy:, -1] > 0)
        flag, fault = np.concatenate(flags), np.concatenate(faults)
        shares = f"faulty rows flagged {flag[fault].mean():.1%}, healthy {flag[~fault].mean():.2%}"
        print(
            f"{plant:4} {method.__name__:11} F1 {2 * np.sum(flag & fault) / (flag.sum() + fault.sum()):.3f}, {shares}"
        )


def speed():
    def one_by_one(monitor, rows):
        for row in rows:
            monitor.learn_one(row)

    Monitor(HEALTHY).learn_many(with_fault(curved_plant(0)[0], "bias", 0, ONSET))
    for sensors in 12, 50, 500:
        X, monitor = curved_plant(1, sensors=sensors)[0], Monitor(HEALTHY)
        learning, _ = timed(monitor.learn_many, X[:HEALTHY])
        many, _ = timed(monitor.learn_many, X[HEALTHY:1600])
        one, _ = timed(one_by_one, monitor, X[1600:2000])
        faulty, _ = timed(one_by_one, monitor, with_fault(X, "bias", 0, 2000)[2000:])
        many, one, faulty = (f"{seconds / 400 * 1e6:.0f} µs" for seconds in (many, one, faulty))
        print(f"{sensors} sensors: learning {learning:.1f} s; learn_many {many}, learn_one {one}, in a fault {faulty}")


def main():
    curved()
    if folder := real_data():
        real(folder)
    speed()
