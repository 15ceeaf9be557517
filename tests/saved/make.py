"""Save one file of each kind with this release: ``python tests/saved/make.py``. Run it once per release.

Files go to a folder named for the version, beside what each predicts. They are never made again.
"""

import copy
import json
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


if __name__ == "__main__":
    make(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name(version("livegp")))
