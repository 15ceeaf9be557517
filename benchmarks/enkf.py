"""EnKFGP against its targets: the paper's test, an exact GP, long runs, a plain loop, and StreamGP on real streams.

Times are CPU time on one thread.
"""

import itertools
import runpy
import time
from pathlib import Path

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from benchmarks.common import real_data
from livegp import EnKFGP, GPRegressor, StreamGP, kernels
from livegp.evaluation.streaming import Hindsight, last_value, score

VARIANTS = ("joint", "dual", "liu-west", "resample")


class PlainLoop:
    """The joint GP-EnKF as it is usually written. One Cholesky factor per member serves prediction and analysis."""

    def __init__(self, Z, members=100):
        self.Z, self.rng = Z, np.random.default_rng(0)
        self.eta = self.rng.normal(0.5, 0.1, (members, Z.shape[1]))
        self.u = self.rng.normal(size=(members, len(Z)))

    def predict_and_learn(self, x, y):
        h = np.empty(len(self.u))
        for i, (u, eta) in enumerate(zip(self.u, self.eta, strict=True)):
            Z, point = self.Z / np.exp(eta), x[None] / np.exp(eta)
            K = np.exp(-0.5 * cdist(Z, Z, "sqeuclidean")) + 1e-6 * np.eye(len(Z))
            h[i] = np.exp(-0.5 * cdist(point, Z, "sqeuclidean"))[0] @ cho_solve(cho_factor(K), u)
        steps = (y + self.rng.normal(0, 0.1, len(h)) - h) / (h.var(ddof=1) + 0.01)
        for state in self.u, self.eta:
            state += np.outer(steps, (h - h.mean()) @ state / (len(h) - 1))
        return h.mean()


def speed():
    print("Predict + learn, joint, 40 points, 100 members; mean over 20,000 rows from the first, learning included")
    for inputs, options, target in (1, {}, 100), (5, {}, 20), (1, {"process_noise": 1e-3}, None):
        rng = np.random.default_rng(0)
        X = rng.uniform(-3, 3, (20_000, inputs))
        y = np.sin(X[:, 0]) + 0.3 * X[:, 1:].sum(axis=1) + rng.normal(0, 0.1, len(X))
        EnKFGP("joint", 100, 40, **options).learn_many(X[:200], y[:200])  # loads the compiled code
        model, plain, ours, theirs = EnKFGP("joint", 100, 40, **options), PlainLoop(X[:40]), [], []
        for rows in np.split(np.arange(len(X)), 20):  # taking turns evens out the machine's load
            began = time.process_time()
            for i in rows:
                model.predict_one(X[i])
                model.learn_one(X[i], y[i])
            turn = time.process_time()
            for i in rows[:5]:
                plain.predict_and_learn(X[i], y[i])
            ours.append((turn - began) / len(rows) * 1e6)
            theirs.append((time.process_time() - turn) / 5 * 1e6)
        began = time.process_time()
        EnKFGP("joint", 100, 40, **options).learn_many(X, y)
        many = (time.process_time() - began) / len(X) * 1e6
        print(
            f"  {inputs} inputs {options or ''}: {np.mean(ours):.0f} µs against {np.mean(theirs):.0f} µs, "
            f"{np.mean(theirs) / np.mean(ours):.0f}x (target {target or 'none'}); "
            f"first 1,000 rows {ours[0]:.0f} µs; learn_many {many:.0f} µs"
        )


def paper():
    print("The paper's test (target: at most 0.1, best variant 0.03)")
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "enkf_paper.py"))["main"]()


def draw(kernel, inputs, noise, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (rows, inputs))
    return X, np.linalg.cholesky(kernel(X) + noise**2 * np.eye(rows)) @ rng.normal(size=rows)


def untuned():
    print("No arguments, rows 1,000 to 2,000 of draws from a GP (target: RMSE ratio 1.10, coverage 0.93-0.97)")
    found, later = [], slice(1000, None)
    cases = itertools.product((1, 2, 3), (0.5, 1.5, 2.5, np.inf), (0.001, 0.03, 0.5))
    for seed, (inputs, nu, noise) in enumerate(cases):
        scales = 0.1 * inputs * np.array([1, 1.5, 0.8])[:inputs]
        X, y = draw(kernels.RBF(scales) if nu == np.inf else kernels.Matern(scales, nu=nu), inputs, noise, 2000, seed)
        ours, exact = score(EnKFGP().learn_many(X, y), y, later), Hindsight(X, y).one_step(np.arange(len(y)))
        found.append((ours[0] / score(exact, y, later)[0], ours[3]))
        if found[-1][0] > 1.05:
            print(f"  {inputs} inputs, nu {nu}, noise {noise}: ratio {found[-1][0]:.3f}")
    ratio, coverage = np.transpose(found)
    print(
        f"  {len(found)} cases: RMSE over the exact GP's {ratio.mean():.3f}, worst {ratio.max():.3f}; "
        f"coverage {coverage.min():.3f}-{coverage.max():.3f}"
    )


def wrong_start():
    ratios = []
    for seed in range(3):
        X, y = draw(kernels.RBF(0.05), 1, 0.1, 1000, seed)
        batch = GPRegressor(kernels.RBF()).fit(X, y).hyperparameters["lengthscale"].item()
        for variant, off in itertools.product(VARIANTS, (3, 1 / 3)):
            model = EnKFGP(variant, inducing=40, kernel=kernels.RBF(off * batch))
            model.learn_many(X, y)
            ratios.append(model.hyperparameters["lengthscale"] / batch)
    print(f"Length scale started 3x off, over the batch estimate: {min(ratios):.2f}-{max(ratios):.2f} (target 0.7-1.3)")


def long_run():
    print("One million rows; half of the range is never visited (target: its band is about the prior's)")
    rng, grid = np.random.default_rng(0), {"inducing": np.linspace(-5, 5, 40)}
    x = rng.uniform(-5, 0, 1_000_000)
    y = np.sin(2 * x) + rng.normal(0, 0.1, len(x))
    for name, options in ("automatic points", {}), ("grid", grid), ("perturbed", grid | {"analysis": "perturbed"}):
        model = EnKFGP(**options)
        rmse, _, _, coverage = score(model.learn_many(x, y), y, slice(-10_000, None))
        band = model.predict_one(4.5).latent_std / np.sqrt(model.hyperparameters["variance"])
        print(f"  {name}: band over prior {band:.2f}; last rows: RMSE {rmse:.4f} (noise 0.1), coverage {coverage:.3f}")


def real_streams(folder):
    print("Real streams, rows 200 to 5,000: CRPS, coverage and µs per row of learn_many")
    for path in sorted(folder.glob("*.csv")):
        table = np.genfromtxt(path, delimiter=",", skip_header=1, max_rows=5000)
        target = path.read_text().partition("\n")[0].split(",").index("y")
        X, y, line = np.delete(table, target, axis=1), table[:, target], f"  {path.stem:16}"
        for engine in StreamGP, EnKFGP:
            engine().learn_many(X[:100], y[:100])
            began = time.process_time()
            prediction = engine().learn_many(X, y)
            each = (time.process_time() - began) / len(y) * 1e6
            _, _, crps, coverage = score(prediction, y, slice(200, None))
            line += f" {engine.__name__} {crps:<9.4g} {coverage:.3f} {each:4.0f} µs |"
        print(f"{line} last value {score(last_value(y), y, slice(200, None))[2]:.4g}")


def main():
    with threadpool_limits(1):
        for part in speed, paper, wrong_start, untuned, long_run:
            part()
        if folder := real_data():
            real_streams(folder / "streams")
