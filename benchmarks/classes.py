"""GPClassifier beside scikit-learn: log loss, agreement, and speed in CPU seconds on one thread."""

import warnings

import numpy as np
from scipy.stats import gmean
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.common import folds, peer_losses, real_data, timed
from livegp import GPClassifier, fixed, kernels


def draw(n, seed=0):
    """Return `n` training rows of five inputs and two classes, and 1,000 test rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 1000, 5))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.logistic(size=len(X)) > 0
    return X[:n], y[:n], X[n:], y[n:]


def measure(model, X, y, new, truth):
    """Return the seconds to fit and predict, and the log loss."""
    seconds, chances = timed(lambda: model.fit(X, y).predict_proba(new))
    return seconds, log_loss(truth, chances, labels=model.classes_)


def digits():
    print("Digits, 500 training rows")
    X, y = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [500])
    models = {
        "scikit-learn GP": make_pipeline(StandardScaler(), GaussianProcessClassifier(1.0 * RBF(8.0))),
        "logistic regression": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    } | {f"livegp {method}": GPClassifier(method=method) for method in ("auto", "laplace", "variational")}
    found = {name: measure(model, X[train], y[train], X[test], y[test]) for name, model in models.items()}
    for name, (seconds, loss) in found.items():
        print(f"  {name:20} log loss {loss:.3f} {seconds:6.2f} s {found['scikit-learn GP'][0] / seconds:6.1f}x")


def agreement():
    X, y, new, _ = draw(200)
    kernel = kernels.RBF(fixed(2.0), variance=fixed(9.0))
    ours = GPClassifier(kernel, "laplace").fit(X, y)
    theirs = GaussianProcessClassifier(9.0 * RBF(2.0), optimizer=None).fit(X, y)
    mode = np.abs(ours.predict_latent(X).mean - theirs.latent_mean_and_variance(X)[0]).max()
    evidence = abs(ours.log_evidence_ - theirs.log_marginal_likelihood_value_)
    print(f"Laplace against scikit-learn's: mode {mode:.1e}, evidence {evidence:.1e}")
    print("Gap to the probabilities of 10,000 MCMC draws: mean and largest")
    for name, labels in {"2 classes": y, "3 classes": np.where(X[:, 3] > 0.5, 2, y)}.items():
        expected = GPClassifier(kernel, "mcmc", n_draws=10_000).fit(X, labels).predict_proba(new)
        for method in "ep", "fitc", "variational", "laplace":
            gap = np.abs(GPClassifier(kernel, method).fit(X, labels).predict_proba(new) - expected)
            print(f"  {name} {method:12} {gap.mean():.4f} {gap.max():.4f}")


def speed():
    print("Two classes, one learned RBF length scale: seconds and log loss")
    for n in 500, 1000:
        peer, loss = measure(GaussianProcessClassifier(1.0 * RBF(1.0)), *draw(n))
        print(f"  n={n:<5} scikit-learn {peer:6.2f} s {loss:.3f}")
        for method in "auto", "laplace":
            seconds, loss = measure(GPClassifier(kernels.RBF(1.0), method), *draw(n))
            print(f"  {'':7} {method:12} {seconds:6.2f} s {loss:.3f} {peer / seconds:5.1f}x")
    print("Default settings")
    for n in 500, 1000, 50_000:
        seconds, loss = measure(model := GPClassifier(), *draw(n))
        print(f"  n={n:<6} {model.method_:5} {seconds:6.2f} s {loss:.3f}")


def tables(folder):
    print("Real tables: log loss over the best peer's recorded one")
    ratios = []
    for name, peers in peer_losses(folder, "classes").items():
        loss = np.mean([measure(GPClassifier(), *fold)[1] for fold in folds(folder / "classes" / f"{name}.csv")])
        ratios.append(loss / min(peers.values()))
        print(f"  {name:10} {loss:.3f}  ratio {ratios[-1]:.3f}")
    print(f"  geometric mean {gmean(ratios):.3f}, worst {max(ratios):.3f}")


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        X, y, new, _ = draw(40)
        for labels in y, np.arange(40) % 3:  # loads the compiled code
            GPClassifier(method="variational").fit(X, labels), GPClassifier().fit(X, labels).predict(new)
        digits()
        agreement()
        speed()
        if folder := real_data():
            tables(folder)
