"""EnKFGP's two ways of learning: the paper's test, an exact GP, long runs, a plain loop, and real streams.

Times are CPU time on one thread.
"""

import gc
import itertools
import runpy
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from benchmarks.common import real_data
from livegp import EnKFGP, StreamGP, kernels
from livegp.evaluation.streaming import Hindsight, last_value, score

VARIANTS = ("joint", "dual", "liu-west", "resample")
FORTY_POINTS = {"recursive": partial(EnKFGP, inducing=40), "refits": partial(EnKFGP, inducing=40, evidence=True)}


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
    for inputs, options in (1, {}), (5, {}), (1, {"process_noise": 1e-3}), (1, {"evidence": True}):
        rng = np.random.default_rng(0)
        X = rng.uniform(-3, 3, (20_000, inputs))
        y = np.sin(X[:, 0]) + 0.3 * X[:, 1:].sum(axis=1) + rng.normal(0, 0.1, len(X))
        warm = EnKFGP("joint", 100, 40, **options)  # loads the compiled code
        warm.learn_many(X[:200], y[:200])
        warm.predict_one(X[0])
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
        print(
            f"  {inputs} inputs {options or ''}: {np.mean(ours):.0f} µs against {np.mean(theirs):.0f} µs, "
            f"{np.mean(theirs) / np.mean(ours):.0f}x; first 1,000 rows {np.mean(theirs) / ours[0]:.0f}x; "
            f"slowest row {slowest(EnKFGP('joint', 100, 40, **options), X[:3000], y[:3000]):.0f} ms"
        )
    X, y, _ = draw(kernels.Matern(0.3), 3, 0.03, 1500, 0)
    for evidence in False, True:
        print(f"  automatic points, evidence={evidence}: slowest row {slowest(EnKFGP(evidence=evidence), X, y):.0f} ms")


def slowest(model, X, y):
    """Return the milliseconds of the slowest row. The collector's pauses are Python's, and are left out."""
    gc.disable()
    times = [time.process_time()]
    for x, reading in zip(X, y, strict=False):
        model.learn_one(x, reading)
        times.append(time.process_time())
    gc.enable()
    return 1e3 * np.diff(times).max()


def paper():
    print("The paper's test")
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "enkf_paper.py"))["main"]()


def draw(kernel, inputs, noise, rows, seed):
    """Return a draw from a GP, and the one-step errors of the exact GP that knows its hyperparameters."""
    rng = np.random.default_rng(seed)
    X, z = rng.uniform(0, 1, (rows, inputs)), rng.normal(size=rows)
    L = np.linalg.cholesky(kernel(X) + noise**2 * np.eye(rows))
    return X, L @ z, L.diagonal() * z


def untuned():
    print("Automatic points, rows 1,000 to 2,000 of draws from a GP: RMSE over the exact GP's, and coverage")
    found, later = {evidence: [] for evidence in (False, True)}, slice(1000, None)
    cases = itertools.product((1, 2, 3), (0.5, 1.5, 2.5, np.inf), (0.001, 0.03, 0.5))
    for seed, (inputs, nu, noise) in enumerate(cases):
        scales = 0.1 * inputs * np.array([1, 1.5, 0.8])[:inputs]
        kernel = kernels.RBF(scales) if nu == np.inf else kernels.Matern(scales, nu=nu)
        X, y, exact = draw(kernel, inputs, noise, 2000, seed)
        fitted = score(Hindsight(X, y).one_step(np.arange(len(y))), y, later)[0]
        for evidence, results in found.items():
            rmse, _, _, coverage = score(EnKFGP(evidence=evidence).learn_many(X, y), y, later)
            results.append((rmse / np.sqrt(np.mean(exact[later] ** 2)), rmse / fitted, coverage))
    for evidence, results in found.items():
        ratio, to_fitted, coverage = np.transpose(results)
        print(
            f"  evidence={evidence}: over a GP fitted in hindsight {to_fitted.mean():.3f}, worst {to_fitted.max():.3f}"
        )
        print(f"  coverage {coverage.min():.3f}-{coverage.max():.3f}; over the true GP, by inputs, nu and noise:")
        print(ratio.reshape(3, 4, 3).round(2))


def quartered():
    ratios = []
    for seed, (variant, noise) in enumerate(itertools.product(VARIANTS, (0.02, 0.1, 0.3))):
        model = EnKFGP(variant, inducing=40, kernel=kernels.RBF())
        model.learn_many(*draw(kernels.RBF(0.2), 1, noise, 1000, 200 + seed)[:2])
        model.learn_many(*draw(kernels.RBF(0.05), 1, noise, 500, 300 + seed)[:2])
        ratios.append(model.hyperparameters["lengthscale"].item() / 0.05)
    print(f"500 rows after the length scale fell to a quarter, over the truth: {min(ratios):.2f}-{max(ratios):.2f}")


def honest_spread():
    draws = [draw(kernels.RBF(0.1), 1, 0.1, 500, 1000 + seed)[:2] for seed in range(100)]
    for variant in VARIANTS:
        held = 0
        for seed, rows in enumerate(draws):
            model = EnKFGP(variant, inducing=40, kernel=kernels.RBF(), random_state=seed)
            model.learn_many(*rows)
            low, high = np.quantile(model.member_hyperparameters["lengthscale"], [0.05, 0.95])
            held += low <= 0.1 <= high
        print(f"{variant}: the members' 90% range holds the true length scale in {held} of {len(draws)} draws")


def long_run():
    print("One million rows with refits; half of the range is never visited")
    rng, grid = np.random.default_rng(0), {"inducing": np.linspace(-5, 5, 40)}
    x = rng.uniform(-5, 0, 1_000_000)
    y = np.sin(2 * x) + rng.normal(0, 0.1, len(x))
    for name, options in ("automatic points", {}), ("grid", grid), ("perturbed", grid | {"analysis": "perturbed"}):
        model = EnKFGP(evidence=True, **options)
        rmse, _, _, coverage = score(model.learn_many(x, y), y, slice(-10_000, None))
        band = model.predict_one(4.5).latent_std / np.sqrt(model.hyperparameters["variance"])
        print(f"  {name}: band over prior {band:.2f}; last rows: RMSE {rmse:.4f} (noise 0.1), coverage {coverage:.3f}")


def real_streams(folder, models, rows=5000):
    print(f"Real streams, rows 200 to {rows:,}: CRPS, coverage and µs per row of learn_many")
    for path in sorted(folder.glob("*.csv")):
        table = np.genfromtxt(path, delimiter=",", skip_header=1, max_rows=rows)
        target = path.read_text().partition("\n")[0].split(",").index("y")
        X, y, line = np.delete(table, target, axis=1), table[:, target], f"  {path.stem:16}"
        StreamGP().learn_many(X, y)  # loads the compiled code that only later rows need
        for name, new in models.items():
            new().learn_many(X[:100], y[:100])
            began = time.process_time()
            prediction = new().learn_many(X, y)
            each = (time.process_time() - began) / len(y) * 1e6
            _, _, crps, coverage = score(prediction, y, slice(200, None))
            line += f" {name} {crps:<9.4g} {coverage:.3f} {each:4.0f} µs |"
        print(f"{line} last value {score(last_value(y), y, slice(200, None))[2]:.4g}")


def main():
    with threadpool_limits(1):
        for part in speed, paper, quartered, honest_spread, untuned, long_run:
            part()
        if folder := real_data():
            real_streams(folder / "streams", {"StreamGP": StreamGP, "EnKFGP": EnKFGP})
            real_streams(folder / "streams", FORTY_POINTS, 2500)
