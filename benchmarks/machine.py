"""`Monitor` on made-up curved plants, on the Tennessee Eastman plant and the SKAB pump, and its speed."""

from copy import deepcopy
from pathlib import Path
from runpy import run_path

import numpy as np

from benchmarks.common import real_data, timed
from livegp import Monitor

PLANTS = run_path(str(Path(__file__).parents[1] / "tests" / "plants.py"))
curved_plant, with_fault = PLANTS["curved_plant"], PLANTS["with_fault"]
HEALTHY, ONSET, DEVELOPED = 1200, 1500, 1800
FAULTS = "bias", "drift", "gain", "stuck"


def curved(seeds=range(100, 112)):
    print("Twelve curved sensors. Rows on which the faulty sensor ranks first (and with the alarm on)")
    for memory in 0.9, 0.97, 0.99:
        false, covered, named = [], [], []
        for seed in seeds:
            X, sensor = curved_plant(seed, memory=memory)[0], seed % 12
            trained = Monitor(HEALTHY)
            trained.learn_many(X[:HEALTHY])
            verdict = deepcopy(trained).learn_many(X[HEALTHY:])
            false.append(verdict.alarm.mean())
            covered.append(np.mean(np.abs(verdict.expected.z) < 1.96))
            for fault in FAULTS:
                verdict = deepcopy(trained).learn_many(with_fault(X, fault, sensor, ONSET)[HEALTHY:])
                right = verdict.top[DEVELOPED - HEALTHY :] == sensor
                named.append((right.mean(), (right & verdict.alarm[DEVELOPED - HEALTHY :]).mean()))
        shares = np.reshape(named, (-1, len(FAULTS), 2)).mean(axis=0)
        cells = "  ".join(f"{fault} {a:.1%} ({b:.1%})" for fault, (a, b) in zip(FAULTS, shares, strict=True))
        print(
            f"memory {memory}: {cells}  false {np.mean(false):.2%}, worst {max(false):.2%}  band {np.mean(covered):.1%}"
        )


def real(folder):
    for plant, reference in ("tep", 500), ("skab", 400):
        flags, faults = [], []
        for path in sorted((folder / "machine").glob(f"{plant}_*.csv")):
            table = np.loadtxt(path, delimiter=",", skiprows=1)
            flags.append(Monitor(reference).learn_many(table[:, :-1]).alarm[reference:])
            faults.append(table[reference:, -1] > 0)
        flag, fault = np.concatenate(flags), np.concatenate(faults)
        score = 2 * np.sum(flag & fault) / (flag.sum() + fault.sum())
        print(
            f"{plant}: F1 {score:.3f}, faulty rows flagged {flag[fault].mean():.1%}, healthy {flag[~fault].mean():.1%}"
        )


def speed():
    def one_by_one(monitor, rows):
        for row in rows:
            monitor.learn_one(row)

    Monitor(HEALTHY).learn_many(curved_plant(0)[0])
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
