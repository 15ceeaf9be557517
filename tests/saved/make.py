"""Save one file of each kind with this release: ``python tests/saved/make.py``. Run it once per release.

Files go to a folder named for the version, beside what each predicts. They are never made again.
"""

import copy
import gzip
import json
import pickle
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

import livegp
from livegp.cli import main


def rows(count):
    """Inputs, targets and times that are the same on every platform."""
    index = np.arange(count)
    X = np.column_stack([index * 37 % 101 / 50 - 1, index * 59 % 103 / 50 - 1]).round(2)
    y = (X[:, 0] ** 2 - X[:, 1] + (index * 71 % 19 - 9) / 100).round(4)
    return X, y, 10.0 * index


def write_log(path, count):
    X, y, t = rows(count)
    np.savetxt(path, np.column_stack([t, X, y]), "%g", ",", header="t,a,b,y", comments="")


def answers(model):
    X = np.array([[0.1, 0.2], [-0.7, 0.9]])
    if isinstance(model, livegp.Optimizer):
        return list(copy.deepcopy(model).ask().values())
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X).tolist()
    prediction = model.predict_dist(X) if hasattr(model, "predict_dist") else model.predict_many(X)
    return [prediction.mean.tolist(), prediction.std.tolist()]


def seasonal_stream(count):
    """Hourly rows with a daily cycle, a spike and a shift, enough to fill every memory of a streaming model."""
    X, y, _ = rows(count)
    index = np.arange(count)
    y = y + np.sin(index * np.pi / 12).round(4) + 9.0 * (index == 500) + 3.0 * (index > 1500)
    return X, y, np.datetime64("2024-01-01T00") + index


def make_pickle(folder):
    """Pickle the saved models, mature streaming ones, and the other things that users keep."""
    from river.compose import Pipeline

    from livegp.adapters.optuna import LiveGPSampler
    from livegp.adapters.river import GPRegressor
    from livegp.adapters.sklearn import StreamingRegressor

    X, y, t = seasonal_stream(2600)
    models = {path.name: livegp.load(path) for path in sorted(folder.glob("*.lgp"))}
    streams = {"StreamGP": livegp.StreamGP(), "EnKFGP": livegp.EnKFGP(inducing=20)}
    for model in streams.values():
        model.learn_many(X[:2400], y[:2400], t[:2400])
    series, river = livegp.StreamGP(), Pipeline(GPRegressor())
    series.learn_many(None, y[:2400], t[:2400])
    for row, value in zip(X[:50], y, strict=False):
        river.learn_one(dict(enumerate(row)), value)
    optimizer = livegp.Optimizer({"a": (-1.0, 1.0), "b": ["p", "q"]})
    for value in X[:12, 0]:
        optimizer.tell({"a": value, "b": "pq"[int(value > 0)]}, value**2)
    optimizer.ask()
    logged = livegp.GPRegressor(log_target=True).fit(X[:30], np.exp(y[:30]))
    kept = {
        "models": models,
        "streams": streams,
        "series": series,
        "river": river,
        "sklearn": StreamingRegressor().fit(X[:50], y[:50]),
        "optimizer": optimizer,
        "sampler": LiveGPSampler(seed=3),
        "kernel": livegp.kernels.RBF(livegp.fixed(2.0)) + livegp.kernels.Periodic(period=3.0),
        "log model": logged,
        "predictions": [series.forecast(3), logged.predict_dist(X[:3])],
        "scores": series.scores(),
        "health": series.health(),
        "best": optimizer.best,
    }
    kept["answers"] = kept_answers(kept)
    (folder / "kept.pickle.gz").write_bytes(gzip.compress(pickle.dumps(kept), mtime=0))


def kept_answers(kept):
    X, _, t = seasonal_stream(2401)
    predictions = [model.predict_one(X[-1], t[-1]) for model in kept["streams"].values()]
    predictions += [kept["series"].predict_one(t=t[-1]), kept["log model"].predict_dist(X[:3]), *kept["predictions"]]
    return [
        *(np.ravel([p.mean, p.std, *p.interval()]).tolist() for p in predictions),
        [kept["river"].predict_one({0: 0.1, 1: 0.2}), *kept["sklearn"].predict(X[:2])],
        [kept["optimizer"].best.params["a"], kept["best"].params["a"], len(kept["optimizer"].pending)],
        [*kept["scores"], kept["health"]["coverage"].value, kept["kernel"].parts[0].lengthscale.value.item()],
    ]


def make(folder):
    folder.mkdir()
    X, y, t = rows(100)
    models = {
        "GPRegressor": livegp.GPRegressor().fit(X[:40], y[:40]),
        "GPRegressor-vfe": livegp.GPRegressor(method="vfe", n_inducing=15).fit(X, y),
        "GPRegressor-vecchia": livegp.GPRegressor(method="vecchia", n_neighbors=10).fit(X, y),
        "GPRegressor-student": livegp.GPRegressor(likelihood="student-t").fit(X[:40], y[:40]),
        "GPClassifier": livegp.GPClassifier().fit(X[:40], np.digitize(y[:40], [0, 0.7])),
        "MultiOutputGP": livegp.MultiOutputGP().fit(X[:40], np.column_stack([y, y + X[:, 0]])[:40]),
        "Optimizer": livegp.Optimizer({"a": (-1.0, 1.0), "b": (-1.0, 1.0)}),
    }
    for (a, b), value in zip(
        X[:3].tolist(), y, strict=False
    ):  # still in its opening design, which rounding cannot move
        models["Optimizer"].tell({"a": a, "b": b}, value)
    for name in "StreamGP", "EnKFGP":
        models[name] = getattr(livegp, name)()
        models[name].learn_many(X, y, t)
    for name, model in models.items():
        model.save(folder / f"{name}.lgp")
    with tempfile.TemporaryDirectory() as scratch:
        log, state = Path(scratch, "log.csv"), Path(scratch, "run.lgp")
        write_log(log, 100)
        main(["run", str(log), "--time", "t", "--target", "y", "--state", str(state)], standalone_mode=False)
        (folder / "run.lgp").write_bytes(state.read_bytes())
    expected = {path.name: answers(livegp.load(path)) for path in sorted(folder.glob("*.lgp"))}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    make_pickle(folder)


if __name__ == "__main__":
    make(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name(version("livegp")))
