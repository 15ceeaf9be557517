"""GPRegressor beside gpflash and scikit-learn: accuracy, coverage, speed and memory.

Times are CPU seconds on one thread, for fitting and then predicting 1,000 rows with their variance.
"""

import tracemalloc
import warnings
from contextlib import suppress
from functools import partial

import gpflash
import numpy as np
from scipy.stats import gmean
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from threadpoolctl import threadpool_limits

from benchmarks.common import folds, peer_losses, real_data, timed
from livegp import GPRegressor, Prediction, kernels

SEEDS = range(100, 109)


def sines(U):
    j = np.arange(U.shape[1])
    return ((j + 1) * np.sin(3 * U + 0.1 * j) + 0.2 * U**2).sum(axis=1)


def rotated(U):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(U.shape[1], U.shape[1])))[0]
    return sines((U - 0.5) @ rotation + 0.5)


def friedman(U):
    return 10 * np.sin(np.pi * U[:, 0] * U[:, 1]) + 20 * (U[:, 2] - 0.5) ** 2 + 10 * U[:, 3] + 5 * U[:, 4]


def stretched(U, low, high):
    return (low + U * np.subtract(high, low)).T


def borehole(U):
    rw, r, Tu, Hu, Tl, Hl, L, Kw = stretched(
        U, [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855], [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045]
    )
    return 2 * np.pi * Tu * (Hu - Hl) / (np.log(r / rw) * (1 + Tu / Tl) + 2 * L * Tu / (rw**2 * Kw))


def wing_weight(U):
    area, fuel, aspect, sweep, pressure, taper, thickness, load, weight, paint = stretched(
        U, [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025], [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08]
    )
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    return 0.036 * area**0.758 * fuel**0.0035 * pressure**0.006 * shape * (load * weight) ** 0.49 + area * paint


def draw(function, n, d, noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n + 1000, d))
    y = function(X) + noise * rng.normal(size=len(X))
    return X[:n], y[:n], X[n:], y[n:]


def livegp(X, y, new, kernel=None):
    return GPRegressor(kernel).fit(X, y).predict(new, return_std=True)


def flash(X, y, new, kernel=gpflash.KernelId.Matern52):
    options = gpflash.OptzOptions()
    options.model_options.kernel_id = kernel
    model = gpflash.GaussianProcess(options).fit(X, y, sig2_f_val=-1.0)
    found = model.predict(new)
    return found.mean_post_vec, np.sqrt(np.maximum(found.var_post_vec, 0) + model.hp_val_struct().hp_sig2_f_val)


def scikit(X, y, new):
    kernel = ConstantKernel() * Matern(np.ones(X.shape[1]), nu=2.5) + WhiteKernel(0.01, (1e-10, 10))
    return GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y).predict(new, return_std=True)


PEERS = {"gpflash Matérn": flash, "gpflash RBF": partial(flash, kernel=gpflash.KernelId.SqExp), "scikit-learn": scikit}


def measure(model, problem, seeds):
    """Return the median seconds, RMSE and coverage."""
    found = []
    for seed in seeds:
        X, y, new, truth = draw(*problem, seed)
        seconds, (mean, std) = timed(model, X, y, new)
        error = mean - truth
        found.append((seconds, np.sqrt(np.mean(error**2)), np.mean(np.abs(error) < 1.96 * std)))
    return np.median(found, axis=0)


def accuracy():
    print("Accuracy, median of 9 draws: RMSE and coverage")
    problems = [(sines, 120, d, 0.05) for d in (6, 10, 15, 20, 30)]
    others = [(borehole, 80, 8, 0), (wing_weight, 100, 10, 0), *((rotated, 120, d, 0.05) for d in (6, 10, 20))]
    for problem in [*problems, *others]:
        _, error, coverage = measure(livegp, problem, SEEDS)
        best, name = min((measure(peer, problem, SEEDS)[1], name) for name, peer in PEERS.items())
        print(
            f"  {problem[0].__name__:11} n={problem[1]:<3} d={problem[2]:<2} livegp {error:<7.3g} {coverage:.1%}"
            f"  best peer {best:.3g} ({name})"
        )


def speed(title, model, peer, sizes):
    print(title)
    ratios = []
    for n in sizes:
        for d in 5, 15, 30:
            for function, noise in (sines, 0.05), (friedman, 0.5):
                ours, theirs = (measure(m, (function, n, d, noise), SEEDS[: max(1, 500 // n)]) for m in (model, peer))
                ratios.append((theirs[0] / ours[0], ours[1] / theirs[1]))
                print(
                    f"  {function.__name__:9} n={n:<4} d={d:<2} {ours[0]:7.4f} s against {theirs[0]:8.4f} s:"
                    f" {ratios[-1][0]:5.1f}x, error ratio {ratios[-1][1]:.2f}"
                )
    print("  geometric mean: {:.1f}x, error ratio {:.2f}".format(*gmean(ratios)))


def structure():
    print("Structure that the defaults find, as the median RMSE of 9 draws")
    turn, fields, waves = np.array([[0.8, -0.6], [0.6, 0.8]]), [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X, t = rng.random((600, 2)), np.append(rng.uniform(0, 30, 200), np.linspace(30, 45, 100))[:, None]
        K = kernels.Matern([0.15, 1.5])(X @ turn) + 1e-4 * np.eye(600)
        y = rng.multivariate_normal(np.zeros(600), K, method="cholesky")
        fields.append(
            [rmse(U, y, y, 100, kernel) for U, kernel in ((X, None), (X @ turn, None), (X, kernels.Matern()))]
        )
        truth, given = 0.3 * t[:, 0] + 2 * np.sin(2 * np.pi * t[:, 0] / 3.7), kernels.Periodic(3.7) + kernels.Linear()
        y = truth + 0.1 * rng.normal(size=300)
        waves.append([rmse(t, y, truth, 200, kernel) for kernel in (None, given, kernels.Matern())])
    for name, found in ("Field at an angle", fields), ("Sine and trend, beyond the rows", waves):
        print("  {}: defaults {:.3g}, told {:.3g}, Matérn alone {:.3g}".format(name, *np.median(found, axis=0)))


def rmse(X, y, truth, rows, kernel):
    return np.sqrt(np.mean((GPRegressor(kernel).fit(X[:rows], y[:rows]).predict(X[rows:]) - truth[rows:]) ** 2))


def standardised(model, X, y, new):
    """gpflash fails on some tables in their own units."""
    varies, center, spread = X.std(axis=0) > 1e-9 * np.abs(X.mean(axis=0)), X.mean(axis=0), X.std(axis=0)
    X, new = ((rows - center)[:, varies] / spread[varies] for rows in (X, new))
    mean, std = model(X, (y - y.mean()) / y.std(), new)
    return y.mean() + y.std() * mean, y.std() * std


def small_tables(folder):
    print("Matérn 5/2 on 300, 400 and 500 rows of real tables: times faster than gpflash, and CRPS over its")
    for name in peer_losses(folder, "tables"):
        table, found = np.loadtxt(folder / "tables" / f"{name}.csv", delimiter=",", skiprows=1, max_rows=9000), []
        for seed, n in enumerate((300, 400, 500) if len(table) >= 300 else ()):
            rows, n = table[np.random.default_rng(seed).permutation(len(table))], min(n, len(table) - 20)
            given, truth = (rows[:n, :-1], rows[:n, -1], rows[n : n + 200, :-1]), rows[n : n + 200, -1]
            with suppress(gpflash._core.NumericalFailureError):
                runs = timed(livegp, *given, kernels.Matern()), timed(standardised, flash, *given)
                losses = [Prediction(mean, std, std).crps(truth).mean() for _, (mean, std) in runs]
                found.append((runs[1][0] / runs[0][0], losses[0] / losses[1]))
        if found:
            print("  {:10} {:.1f}x {:.2f}".format(name, *gmean(found)))


def memory():
    print("Peak memory of a default fit to 1,000 rows, in n×n matrices")
    for d in 5, 50:
        X, y, _, _ = draw(friedman, 1000, d, 0.5, 0)
        tracemalloc.start()
        GPRegressor().fit(X, y)
        print(f"  d={d:<2} {tracemalloc.get_traced_memory()[1] / 8e6:.1f}")
        tracemalloc.stop()


def tables(folder):
    print("Real tables: CRPS over the best peer's recorded one")
    ratios, coverages = [], []
    for name, peers in peer_losses(folder, "tables").items():
        parts = folds(folder / "tables" / f"{name}.csv")
        truth, mean, std = np.hstack([(truth, *livegp(X, y, new)) for X, y, new, truth in parts])
        ratios.append(Prediction(mean, std, std).crps(truth).mean() / min(peers.values()))
        coverages.append(np.mean(np.abs(mean - truth) < 1.96 * std))
        print(f"  {name:10} {ratios[-1]:.3f}  coverage {coverages[-1]:.1%}")
    print(f"  geometric mean {gmean(ratios):.3f}, worst {max(ratios):.3f}, median coverage {np.median(coverages):.1%}")


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        livegp(*draw(sines, 30, 3, 0.05, 0)[:3])  # loads the compiled code
        accuracy()
        structure()
        matern = partial(livegp, kernel=kernels.Matern(nu=2.5))
        speed("Matérn 5/2 against gpflash", matern, flash, (100, 300, 1000))
        # scikit-learn takes minutes and gigabytes for each larger fit.
        speed("Defaults against scikit-learn", livegp, scikit, (100, 300))
        memory()
        if folder := real_data():
            tables(folder)
            small_tables(folder)
