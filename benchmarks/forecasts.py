"""StreamGP's forecasts beside those of Chronos-2 and statsforecast, and its estimates of a turbofan's remaining life.

LIVEGP_DATA holds forecast/NAME.csv, life/turbofan.csv and jobs.json, which has each series' horizon and seasons and
the peers' recorded losses. A loss that is not recorded, or any with LIVEGP_PEERS=run, is measured. Chronos-2 is then
downloaded from Hugging Face.
"""

import json
import os
from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.common import real_data, timed
from livegp import StreamGP
from livegp.evaluation.backtest import DECILES, quantile_loss

CONTEXT = 2048  # the values that a peer is given, as many as StreamGP remembers
LONGEST_LIFE = 400


def livegp_deciles(t, y, origins, horizon, seasons):
    model, made = StreamGP(), []
    for learned, origin in zip([0, *origins], origins, strict=False):
        model.learn_many(None, y[learned:origin], t[learned:origin])
        made.append(model.predict_many(t=t[origin : origin + horizon]).quantile(DECILES[:, None]).T)
    return np.array(made)


@cache
def chronos():
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def chronos_deciles(t, y, origins, horizon, seasons):
    contexts = [y[:origin][-CONTEXT:].astype(np.float32) for origin in origins]
    made, _ = chronos().predict_quantiles(contexts, prediction_length=horizon, quantile_levels=DECILES.tolist())
    return np.array([quantiles[0].numpy() for quantiles in made])


def statsforecast_deciles(t, y, origins, horizon, seasons):
    from statsforecast.models import MSTL, AutoETS

    model = AutoETS(season_length=seasons[0]) if len(seasons) == 1 and seasons[0] <= 24 else MSTL(seasons)
    names = ["lo-80", "lo-60", "lo-40", "lo-20", "mean", "hi-20", "hi-40", "hi-60", "hi-80"]
    made = [model.forecast(y[:origin][-CONTEXT:], horizon, level=[20, 40, 60, 80]) for origin in origins]
    return np.array([np.column_stack([one[name] for name in names]) for one in made])


def forecasts(data, series):
    ratios = []
    for name, known in series.items():
        table, horizon = pd.read_csv(data / "forecast" / f"{name}.csv"), known["horizon"]
        t, y, rows = table.t.to_numpy("datetime64[s]"), table.y.to_numpy(float), len(table)
        origins = np.unique(np.linspace(min(rows // 2, 2500), rows - horizon, 40 if rows > 500 else 12).astype(int))
        task, truth = (t, y, origins, horizon, known["seasons"]), y[origins[:, None] + np.arange(horizon)]
        livegp_deciles(t, y, origins[:1], horizon, None)  # loads the compiled code
        seconds, made = timed(livegp_deciles, *task)
        covered = np.mean((made[..., 0] <= truth) & (truth <= made[..., -1]))
        line, ratios = f"  {name:24}{seconds:5.2f} s, 80% band {covered:.2f}", [*ratios, []]
        for peer, deciles in ("chronos-2", chronos_deciles), ("statsforecast", statsforecast_deciles):
            if peer not in known or os.environ.get("LIVEGP_PEERS") == "run":
                seconds, theirs = timed(deciles, *task)
                known[peer], line = quantile_loss(truth, theirs).mean(), f"{line}; {peer} {seconds:.1f} s"
            ratios[-1].append(quantile_loss(truth, made).mean() / known[peer])
            line += f"; {ratios[-1][-1]:.2f} of {peer}"
        print(line, flush=True)
    print("Quantile loss over Chronos-2's {:.3f}, and over statsforecast's {:.3f}".format(*gmean(ratios)))


def life(data):
    units = [y.to_numpy() for _, y in pd.read_csv(data / "life" / "turbofan.csv").groupby("unit").y]
    limit = np.mean([y[-5:].mean() for y in units])
    for lead in 25, 50:
        found = []
        for y in (y for y in units if y.max() > limit):
            model = StreamGP()
            model.learn_many(None, y[: np.argmax(y > limit) + 1 - lead])
            found.append(model.time_to(limit, direction="above", steps=LONGEST_LIFE).quantile([0.05, 0.5, 0.95]))
        earliest, median, latest = np.transpose(found)
        print(
            f"{lead} cycles before the limit: median error {np.median(np.abs(median - lead)):.1f}; it came before "
            f"the 5% point for {np.mean(lead < earliest):.0%}, and after the 95% point for {np.mean(lead > latest):.0%}"
        )


def main():
    if data := real_data():
        forecasts(data, json.loads((data / "jobs.json").read_text())["forecast"])
        life(data)
