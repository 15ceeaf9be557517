"""Draw the guides' pictures from the data of ``livegp example``: ``python docs/pictures.py``."""

import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from livegp import GPRegressor, Monitor, StreamGP, minimize, plots
from livegp.examples import made_up

HERE = Path(__file__).parent
plt.rcParams.update({"figure.figsize": (8, 2.8), "figure.constrained_layout.use": True, "date.converter": "concise"})


def band(axes, t, prediction, label):
    axes.fill_between(t, *prediction.interval(), alpha=0.25, lw=0)
    axes.plot(t, prediction.mean, lw=1, label=label)


def soft_sensor(axes):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "estimates.csv")
        subprocess.run([sys.executable, "-m", "livegp", "example", "plant", "--out", out], check=True)
        rows = pd.read_csv(out, parse_dates=["time"])[-900:]
    axes.fill_between(rows["time"], rows["low"], rows["high"], alpha=0.25, lw=0)
    axes.plot(rows["time"], rows["mean"], lw=1, label="estimate")
    axes.plot(rows["time"], rows["y"], "ko", ms=4, label="lab result, known two hours later")
    axes.set_ylabel("purity")


def alarms(axes):
    tank, model = made_up.tank(), StreamGP()
    model.learn_many(None, tank["level"], tank["time"])
    axes.plot(tank["time"], tank["level"], lw=0.6)
    axes.set_ylabel("level")
    for event in model.events():
        axes.axvline(event.start, color="C3", lw=1, ls=":", zorder=1)
        axes.annotate(f" {event.kind}", (event.start, 0.93), xycoords=("data", "axes fraction"), color="C3")


def machine(axes):
    pump = made_up.pump()
    t = pump.pop("time")
    verdict = Monitor(reference=1000).learn_many(pump, t)
    for name, parts in zip(pump, verdict.contribution[1000:].T, strict=True):
        axes.plot(t[1000:], parts, lw=1, label=name)
    axes.fill_between(
        t[1000:], 0, 1, where=verdict.alarm[1000:], transform=axes.get_xaxis_transform(), alpha=0.1, fc="C3"
    )
    axes.set_ylabel("part in the score")


def series(axes):
    co2 = pd.read_csv(HERE.parent / "src/livegp/examples/co2.csv", parse_dates=["date"])
    model = StreamGP()
    model.learn_many(None, co2["co2"][:-104], co2["date"][:-104])
    forecast = model.forecast(104)
    band(axes, forecast.time, forecast, "forecast")
    axes.plot(co2["date"][-312:], co2["co2"][-312:], "k.", ms=2, label="readings")
    axes.set_ylabel("CO2, ppm")


def surrogates(axes):
    runs = made_up.reactor()
    y = runs.pop("yield")
    plots.map(GPRegressor().fit(runs, y), "temperature", "minutes", ax=axes)


def optimisation(axes):
    space = {"temperature": (30, 90), "minutes": (5, 60)}
    search = minimize(lambda p: 100 - made_up.reactor_yield(**p), space, budget=20)
    plots.convergence(search, ax=axes)
    axes.set_ylabel("waste, %")


if __name__ == "__main__":
    for draw in soft_sensor, alarms, machine, series, surrogates, optimisation:
        if draw.__name__ in (sys.argv[1:] or [draw.__name__]):
            figure, axes = plt.subplots()
            draw(axes)
            if np.size(axes.get_legend_handles_labels()[0]):
                axes.legend(frameon=False, ncols=5)
            figure.savefig(HERE / f"{draw.__name__.replace('_', '-')}.png", dpi=100)
