"""Active learning beside a Latin hypercube of as many runs: the test RMSE of the same model on either design."""

import numpy as np
from scipy.stats import gmean, qmc

from livegp import GPRegressor, Optimizer

SEEDS = 3


def gramacy_lee(U):
    x = 8 * U - 2
    return x[:, 0] * np.exp(-(x**2).sum(axis=1))


def burst(U):
    x = U[:, 0]
    return np.sin(30 * (x - 0.9) ** 4) * np.cos(2 * (x - 0.9)) + (x - 0.9) / 2


def peaks(U):
    x, y = (8 * U - 4).T
    hills = 3 * (1 - x) ** 2 * np.exp(-(x**2) - (y + 1) ** 2) - np.exp(-((x + 1) ** 2) - y**2) / 3
    return hills - 10 * (x / 5 - x**3 - y**5) * np.exp(-(x**2) - y**2)


def front(U):
    return np.tanh(15 * (U[:, 0] + 0.5 * U[:, 1] ** 2 - 0.6))


def bump(U):
    return U[:, 0] + 0.5 * U[:, 1] + 3 * np.exp(-25 * ((U - 0.7) ** 2).sum(axis=1))


def corner_peak(U):
    return (1 + U @ np.linspace(1, 0.4, U.shape[1])) ** -(U.shape[1] + 1.0)


def resonance(U):
    frequency, damping = 0.2 + 2.8 * U[:, 0], 0.1 + 0.4 * U[:, 1]
    return 1 / np.hypot(1 - frequency**2, 2 * damping * frequency)


def cusp(U):
    return np.exp(-6 * np.abs(U - [0.3, 0.6]).sum(axis=1))


def smooth(U):
    return np.sin(5 * U[:, 0]) * np.cos(4 * U[:, 1]) + U[:, 2]


# Each has a number of inputs and of runs. The last three with local features were kept aside during tuning.
LOCAL = {burst: (1, 20), gramacy_lee: (2, 50), peaks: (2, 60), front: (2, 50), bump: (3, 80)}
LOCAL |= {corner_peak: (4, 60), resonance: (2, 50), cusp: (2, 50)}
CONTROL = {smooth: (3, 40)}


def errors(f, d, runs, seed):
    """Return the RMSE after active learning and on a Latin hypercube, by the optimiser's model and by GPRegressor."""
    space, test = dict.fromkeys(range(d), (0, 1)), np.random.default_rng(0).random((2000, d))
    active, plain = (Optimizer(space, acquisition="active", random_state=seed) for _ in range(2))
    for u in qmc.LatinHypercube(d, seed=seed).random(runs):
        plain.tell(dict(enumerate(u)), f(u[None])[0])
        params = active.ask()
        active.tell(params, f(np.array([list(params.values())]))[0])
    found = []
    for optimizer in active, plain:
        U = optimizer.history().U
        means = optimizer.predict([dict(enumerate(u)) for u in test]).mean, GPRegressor().fit(U, f(U)).predict(test)
        found.append(np.sqrt(np.mean((np.array(means) - f(test)) ** 2, axis=1)))
    return found


def main():
    print(f"Active learning's RMSE over a Latin hypercube's: geometric means of {SEEDS} seeds")
    print(f"{'':28}{'Optimizer':>12}{'GPRegressor':>12}")
    ratios = {}
    for f, (d, runs) in (LOCAL | CONTROL).items():
        ratios[f] = gmean([np.divide(*errors(f, d, runs, seed)) for seed in range(SEEDS)])
        print(f"{f'{f.__name__}, {d} inputs, {runs}':28}" + "{:12.2f}{:12.2f}".format(*ratios[f]), flush=True)
    print(f"{'all with local features':28}" + "{:12.2f}{:12.2f}".format(*gmean([ratios[f] for f in LOCAL])))
