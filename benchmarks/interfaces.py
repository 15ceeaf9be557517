"""The cost of each way to call the models, on tiny, usual and tenfold inputs of seven columns."""

import pickle
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.streaming import row_by_row, sensor
from livegp import EnKFGP, GPClassifier, GPRegressor, MultiOutputGP, StreamGP, load
from livegp.adapters import river, sklearn


def calls(rows, path):
    """Return the calls to time, by name. The batch models are fitted to a twentieth of the rows."""
    X, y = sensor(np.random.default_rng(rows), rows)
    frame, t = pd.DataFrame(X).add_prefix("x"), pd.date_range("2024", periods=rows, freq="min")
    dicts, moments, few = frame.to_dict("records"), t.to_pydatetime(), max(rows // 20, 10)
    stream, dated, batch = StreamGP(), StreamGP(), GPRegressor().fit(frame[:few], y[:few])
    made = stream.learn_many(frame, y)
    return {
        "StreamGP.learn_many, array": lambda: StreamGP().learn_many(X, y),
        "  frame and dates": lambda: StreamGP().learn_many(frame, y, t),
        "  scikit-learn adapter": lambda: sklearn.StreamingRegressor().fit(frame, y),
        "  predict + learn, dicts": lambda: row_by_row(StreamGP(), dicts, y),
        "  predict + learn, river adapter": lambda: row_by_row(river.GPRegressor(), dicts, y),
        "  learn_one, datetime": lambda: [dated.learn_one(*row) for row in zip(dicts, y, moments, strict=True)],
        "  predict_many": lambda: stream.predict_many(frame),
        "  predict_one + interval": lambda: [stream.predict_one(x).interval() for x in dicts],
        "  interval of many": made.interval,
        "  forecast": lambda: stream.forecast(rows),
        "  save + load": lambda: (stream.save(path), load(path)),
        "  pickle": lambda: pickle.loads(pickle.dumps(stream)),
        "EnKFGP.learn_many": lambda: EnKFGP().learn_many(frame, y),
        "GPRegressor.fit": lambda: GPRegressor().fit(frame[:few], y[:few]),
        "  predict_dist": lambda: batch.predict_dist(frame),
        "  predict_dist, 100 single rows": lambda: [batch.predict_dist(frame[i : i + 1]) for i in range(100)],
        "  save + load ": lambda: (batch.save(path), load(path)),
        "GPClassifier.fit": lambda: GPClassifier().fit(frame[:few], y[:few] > np.median(y[:few])),
        "MultiOutputGP.fit": lambda: MultiOutputGP().fit(frame[:few], np.column_stack([y, y + X[:, 1]])[:few]),
    }


def main():
    sizes, costs = (200, 200, 2_000, 20_000), {}  # the first size compiles
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        for rows in sizes:
            for name, call in calls(rows, Path(folder, "model")).items():
                began = time.process_time()
                call()
                costs.setdefault(name, []).append(time.process_time() - began)
    print(f"{'CPU milliseconds, by rows':36}" + "".join(f"{rows:10,}" for rows in sizes[1:]))
    for name, seconds in costs.items():
        print(f"{name:36}" + "".join(f"{cost * 1e3:10.1f}" for cost in seconds[1:]))
