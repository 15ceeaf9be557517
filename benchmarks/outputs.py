"""MultiOutputGP beside BoTorch and beside one output, and Student-t noise. Times are CPU seconds on one thread."""

import numpy as np
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import MultiTaskGP
from botorch.models.transforms import Normalize
from gpytorch.mlls import ExactMarginalLogLikelihood
from threadpoolctl import threadpool_limits

from benchmarks.common import real_data, timed
from livegp import GPRegressor, MultiOutputGP, kernels


def fitted(model, X, Y, new):
    """Return the first output's mean, having predicted every output's variance too."""
    return model.fit(X, Y).predict(new, return_std=True)[0].reshape(len(new), -1)[:, 0]


def botorch(X, Y, new):
    torch.manual_seed(0)
    center, spread, (rows, tasks) = np.nanmean(Y, axis=0), np.nanstd(Y, axis=0), np.nonzero(np.isfinite(Y))
    model = MultiTaskGP(
        torch.tensor(np.column_stack([X[rows], tasks])),
        torch.tensor(((Y - center) / spread)[rows, tasks, None]),
        task_feature=-1,
        output_tasks=[0],
        input_transform=Normalize(3, indices=[0, 1]),
    )
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return center[0] + spread[0] * model.posterior(torch.tensor(new)).mean.detach().numpy()[:, 0]


def jura(folder):
    print("Jura: cadmium from nickel and zinc")
    rows, truth = (np.genfromtxt(folder / f"{name}.csv", delimiter=",")[1:] for name in ("jura", "jura_truth"))
    X, Y, new, seen = rows[:, :2], rows[:, 2:], truth[:, :2], np.isfinite(rows[:, 2])
    found = {
        "BoTorch": timed(botorch, X, Y, new),
        "livegp": timed(fitted, MultiOutputGP(), X, Y, new),
        "cadmium alone": timed(fitted, GPRegressor(), X[seen], Y[seen, 0], new),
    }
    for name, (seconds, mean) in found.items():
        error = np.abs(mean - truth[:, 2]).mean()
        print(f"  {name:14} MAE {error:.3f} {seconds:6.2f} s {found['BoTorch'][0] / seconds:6.1f}x")


def mixtures(n, d):
    """Return `n` rows of ten noisy mixtures of three functions, 1,000 new rows, and the first output there."""
    rng = np.random.default_rng(d)
    X = rng.random((n + 1000, d))
    F = np.sin(X @ rng.normal(size=(d, 3)) * 4 / d**0.5) @ rng.normal(size=(3, 10))
    return X[:n], F[:n] + 0.1 * rng.normal(size=(n, 10)), X[n:], F[n:, 0]


def ten_outputs():
    print("1,000 rows of 10 complete outputs, with the first output's RMSE")
    for kernel in None, kernels.Matern():
        for d in 2, 5, 10:
            X, Y, new, truth = mixtures(1000, d)
            ten, mean = timed(fitted, MultiOutputGP(kernel), X, Y, new)
            line = f"  {kernel or 'default'!s:14} d={d:<2} {ten:.2f} s, RMSE {np.std(mean - truth):.4f}"
            for model in MultiOutputGP(kernel), GPRegressor(kernel):
                one, mean = timed(fitted, model, X, Y[:, 0], new)
                line += f" | {ten / one:.1f}x one by {type(model).__name__}, RMSE {np.std(mean - truth):.4f}"
            print(line)
    X, Y, new, truth = mixtures(50_000, 3)
    for targets in Y, np.where(np.random.default_rng(0).random(Y.shape) < 0.3, np.nan, Y):
        seconds, mean = timed(fitted, model := MultiOutputGP(), X, targets, new)
        print(f"  50,000 rows, {model.method_}: {seconds:.1f} s, RMSE {np.std(mean - truth):.4f}")


def heavy_tails():
    print("5% gross outliers: RMSE over the clean fit's, mean of 10 draws")
    for n, d in (100, 1), (200, 3), (300, 6):
        for low, high in (6, 20), (20, 200):
            found = []
            for seed in range(10):
                rng = np.random.default_rng(seed)
                X = rng.random((n + 500, d))
                f = np.sin(6 * X[:, 0]) + np.cos(3 * X[:, -1]) * X[:, d // 2]
                clean = f[:n] + 0.1 * rng.normal(size=n)
                y = clean + 0.1 * (np.arange(n) < n // 20) * rng.choice([-1, 1], n) * rng.uniform(low, high, n)
                student = GPRegressor(likelihood="student-t")
                runs = (GPRegressor(), clean), (student, y), (GPRegressor(outliers="keep"), y)
                errors = np.array([np.linalg.norm(fitted(model, X[:n], z, X[n:]) - f[n:]) for model, z in runs])
                named = student.suspects_ < n // 20
                found.append([*errors[1:] / errors[0], named.sum() / (n // 20), (~named).sum()])
            print(
                "  n={:<3} d={} errors of {}-{} noise sd: Student-t {:.2f}, Gaussian {:.1f}; "
                "{:.0%} named, {:.1f} rows wrongly".format(n, d, low, high, *np.mean(found, axis=0))
            )


def main():
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for model in MultiOutputGP(), GPRegressor():  # loads the compiled code
            X, Y, new, _ = mixtures(30, 2)
            fitted(model, X, Y[:, 0], new)
        ten_outputs()
        heavy_tails()
        if folder := real_data():
            jura(folder / "multi")
