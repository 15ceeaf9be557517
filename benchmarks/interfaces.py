"""Each way to call the models beside its peer's, on tiny, usual and tenfold inputs of seven columns."""

import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from threadpoolctl import threadpool_limits

from benchmarks.common import river_model, row_by_row, sensor, timed
from livegp import EnKFGP, GPClassifier, GPRegressor, MultiOutputGP, StreamGP, load
from livegp.adapters import river, sklearn
from livegp.storage import atomic_write

STREAM_ROWS, TABLE_ROWS, NEW_ROWS = (200, 2_000, 20_000), (20, 100, 1_000), 10_000


def storing(model, peer, path):
    return lambda: (model.save(path), load(path)), lambda: (path.write_bytes(pickle.dumps(peer)), unpickled(path))


def writing(contents, path):
    """The least that saving and loading can cost: `contents` written atomically, forced to disk and read back."""

    def call():
        with atomic_write(path) as file:
            file.write(contents)
        path.read_bytes()

    return call


def unpickled(path):
    return pickle.loads(path.read_bytes())


def streaming_calls(rows, path):
    """Return livegp's call and river's, by name. The peer is a linear model, with about twice the error."""
    X, y = sensor(np.random.default_rng(rows), rows)
    frame, t = pd.DataFrame(X).add_prefix("x"), pd.date_range("2024", periods=rows, freq="min")
    dicts, moments, model, peer = frame.to_dict("records"), t.to_pydatetime(), StreamGP(), river_model()
    model.learn_many(frame, y), row_by_row(peer, dicts, y), model.save(path)

    def learn():
        return row_by_row(river_model(), dicts, y)

    def predict():
        return [peer.predict_one(x) for x in dicts]

    def dated(model):
        return [model.learn_one(*row) for row in zip(dicts, y, moments, strict=True)]

    return {
        "StreamGP.learn_many, array": (lambda: StreamGP().learn_many(X, y), learn),
        "  frame and dates": (lambda: StreamGP().learn_many(frame, y, t), learn),
        "  scikit-learn adapter": (lambda: sklearn.StreamingRegressor().fit(frame, y), learn),
        "  predict + learn, dicts": (lambda: row_by_row(StreamGP(), dicts, y), learn),
        "  predict + learn, river adapter": (lambda: row_by_row(river.GPRegressor(), dicts, y), learn),
        "  learn_one, datetime": (lambda: dated(StreamGP()), learn),
        "  predict_many": (lambda: model.predict_many(frame), predict),
        "  predict_one + interval": (lambda: [model.predict_one(x).interval() for x in dicts], predict),
        "  forecast": (lambda: model.forecast(rows), predict),
        "  save + load": (stored := storing(model, peer, path)),
        "    its bytes alone, to disk and back": (writing(path.read_bytes(), path), stored[1]),
        "    one byte, to disk and back": (writing(b"0", path), stored[1]),
        "EnKFGP.learn_many": (lambda: EnKFGP().learn_many(frame, y), learn),
    }


def batch_calls(rows, path):
    """Return livegp's call and scikit-learn's, by name. The peer learns one Matérn length scale per input."""
    X, y = sensor(np.random.default_rng(rows), rows + NEW_ROWS)
    frame = pd.DataFrame(X).add_prefix("x")
    (known, new), y, kernel = (frame[:rows], frame[rows:]), y[:rows], 1.0 * Matern(np.ones(7), nu=2.5)
    singles, labels, outputs = [new[i : i + 1] for i in range(100)], y > np.median(y), np.c_[y, y + X[:rows, 1]]
    ours = GPRegressor(), GPClassifier(), MultiOutputGP()
    regressors = [GaussianProcessRegressor(kernel + WhiteKernel(0.01), normalize_y=True) for _ in range(2)]
    theirs = regressors[0], GaussianProcessClassifier(kernel), regressors[1]

    def both(index, call):
        return lambda: call(ours[index]), lambda: call(theirs[index])

    return {
        "GPRegressor.fit": both(0, lambda model: model.fit(known, y)),
        f"  predict {NEW_ROWS:,} rows": both(0, lambda model: model.predict(new)),
        "  with std": both(0, lambda model: model.predict(new, return_std=True)),
        "  100 single rows, with std": both(0, lambda model: [model.predict(row, return_std=True) for row in singles]),
        "  save + load": storing(ours[0], theirs[0], path),
        "GPClassifier.fit": both(1, lambda model: model.fit(known, labels)),
        "  predict_proba": both(1, lambda model: model.predict_proba(new)),
        "MultiOutputGP.fit, two outputs": both(2, lambda model: model.fit(known, outputs)),
        "  predict, with std": both(2, lambda model: model.predict(new, return_std=True)),
    }


def cost(call):
    """The best of as many calls as fit into half a second, up to 20."""
    seconds = [timed(call)[0]]
    while sum(seconds) < 0.5 and len(seconds) < 20:
        seconds.append(timed(call)[0])
    return min(seconds)


def table(title, calls, sizes, path):
    cells = {}
    for rows in sizes:
        for name, pair in calls(rows, path).items():
            ours, theirs = map(cost, pair)
            cells.setdefault(name, []).append(f"{ours * 1e3:9.2f} ({theirs / ours:5.2f}x)")
    print(f"{title:40}" + "".join(f"{rows:18,}" for rows in sizes))
    for name, row in cells.items():
        print(f"{name:40}" + "".join(row))


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    print("CPU milliseconds by rows learned, and how many times as fast as the peer that is")
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        for calls, rows in (streaming_calls, 200), (batch_calls, 20):  # loads the compiled code
            for pair in calls(rows, path).values():
                pair[0](), pair[1]()
        table("Beside river", streaming_calls, STREAM_ROWS, path)
        table("Beside scikit-learn", batch_calls, TABLE_ROWS, path)
