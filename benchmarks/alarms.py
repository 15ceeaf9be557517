"""StreamGP's events and alarms on files of the Numenta Anomaly Benchmark, by its standard profile, beside two rules.

A file's `window` column numbers its labelled windows from 1. Every third file played no part in choosing the defaults.
"""

import numpy as np
import pandas as pd

from benchmarks.common import real_data
from livegp import StreamGP

FALSE_COST, QUIET_ROWS = (
    0.11,
    100,
)  # the profile's cost of a flag outside the windows, and the peers' rows between flags


def worth(position):
    """Numenta's scaled sigmoid, of a flag's position in window widths from the window's end."""
    return np.where(position <= 3, 2 / (1 + np.exp(5 * np.minimum(position, 3))) - 1, -1.0)


def probation(rows):
    return min(int(0.15 * rows), 750)


def tally(flags, window):
    """Return one file's points, its windows, those caught, and the flags outside them."""
    rows = np.flatnonzero(flags)
    rows, points, caught, costs = rows[rows >= probation(len(flags))], 0.0, 0, -np.ones(len(flags))
    for number in range(1, window.max() + 1):
        first, last = np.flatnonzero(window == number)[[0, -1]]
        inside = rows[window[rows] == number]
        points += worth((inside[0] - last - 1) / (last - first + 1)) / worth(-1) if len(inside) else -1
        caught += len(inside) > 0
        costs[last + 1 :] = worth(np.arange(1, len(flags) - last) / (last - first))
    outside = rows[window[rows] == 0]
    return np.array([points + FALSE_COST * costs[outside].sum(), window.max(), caught, len(outside)])


def thinned(flags):
    kept, last = np.zeros(len(flags), bool), -QUIET_ROWS
    for row in np.flatnonzero(flags):
        if row - last >= QUIET_ROWS:
            kept[row], last = True, row
    return kept


def peers(y):
    recent, ever = y.shift().rolling(100), y.shift().expanding()
    margin = 0.02 * (ever.max() - ever.min())
    return {
        "rolling z-score above 5": thinned((y - recent.mean()).abs() > 5 * recent.std()),
        "a record by 2% of the range": thinned((y > ever.max() + margin) | (y < ever.min() - margin)),
    }


def main():
    if not (data := real_data()):
        return
    totals, alarms = {}, []
    for index, path in enumerate(sorted((data / "events").glob("*.csv"))):
        table = pd.read_csv(path, parse_dates=["t"])
        result, window = StreamGP().learn_many(None, table.y, table.t), table.window.to_numpy()
        for name, flags in ({"livegp, event": result.event, "livegp, alarm": result.alarm} | peers(table.y)).items():
            totals.setdefault(name, np.zeros((2, 4)))[int(index % 3 == 2)] += tally(flags, window)
        ordinary = (window == 0) & (np.arange(len(window)) >= probation(len(window)))
        alarms.append((result.alarm[ordinary].sum(), ordinary.sum()))
    for name, parts in totals.items():
        (points, windows, caught, outside), (kept_points, kept_windows, _, _) = parts.sum(axis=0), parts[1]
        score, kept = 50 * (1 + points / windows), 50 * (1 + kept_points / kept_windows)
        print(
            f"{name:28} score {score:5.1f} (held out {kept:5.1f}, "
            f"{kept_windows:.0f} windows), {caught:.0f} of {windows:.0f} windows, {outside:.0f} flags outside"
        )
    raised, rows = np.array(alarms).T
    print(f"Alarms on ordinary rows: {raised.sum() / rows.sum():.2%}, worst file {(raised / rows).max():.2%}")
