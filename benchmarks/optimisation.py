"""The optimiser beside Optuna's GPSampler, BoTorch's LogEI and egobox: regret and CPU seconds per suggestion.

Every optimiser starts from the same 10 points and runs on one thread with its defaults. Regret is the true value at
the lowest result, less the minimum. The peers take half an hour, so their runs are kept in ``benchmarks/.cache``.
"""

import json
import os
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean, qmc
from threadpoolctl import threadpool_limits

from livegp.optimize import Integer, Optimizer, Real

CACHE = Path(__file__).with_name(".cache") / "optimisation"
SEEDS, FEW_SEEDS, START, FLOOR = 15, 5, 10, 1e-4
PEERS = "optuna", "botorch", "egobox"


def branin(x):
    valley = x[1] - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10


def hartmann(x, widths, centres):
    return -np.array([1.0, 1.2, 3.0, 3.2]) @ np.exp(-(widths * (x - 1e-4 * np.array(centres)) ** 2).sum(axis=1))


def hartmann3(x):
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    return hartmann(x, [[3, 10, 30], [0.1, 10, 35]] * 2, centres)


def hartmann6(x):
    widths = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    return hartmann(x, widths, centres)


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(2 * np.pi * x)))


def mixed(x):
    """Two reals, an integer, and a category that moves the minimum and adds a cost."""
    shift, cost = [(0.6, 0.5), (-0.4, 0.0), (0.1, 1.0)][int(x[3])]
    bowl = 3 * (x[0] - shift) ** 2 + 2 * (1 - np.cos(3 * (x[1] - x[0] * shift)))
    return bowl + 0.05 * (x[2] - 7 - 5 * shift) ** 2 + cost


def camel(x):
    return (4 - 2.1 * x[0] ** 2 + x[0] ** 4 / 3) * x[0] ** 2 + x[0] * x[1] + (4 * x[1] ** 2 - 4) * x[1] ** 2


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def levy(x):
    w = 1 + (x - 1) / 4
    middle = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    return np.sin(np.pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)


class Problem(NamedTuple):
    """`kinds` has a letter for each input: r for real, i for integer, c for a category's code."""

    function: Callable
    bounds: list
    least: float
    budget: int
    noise: float = 0.0
    kinds: str = ""
    dear_for: tuple = ()

    def inputs(self):
        kinds = self.kinds or "r" * len(self.bounds)
        return [(f"x{j}", kind, *bounds) for j, (kind, bounds) in enumerate(zip(kinds, self.bounds, strict=True))]


PROBLEMS = {
    "branin": Problem(branin, [(-5, 10), (0, 15)], 0.39788735772973816, 30),
    "hartmann6": Problem(hartmann6, [(0, 1)] * 6, -3.3223680114155, 60, dear_for=("botorch",)),
    "ackley10": Problem(ackley, [(-5, 10)] * 10, 0.0, 80, dear_for=("botorch", "egobox")),
    "noisy-hartmann3": Problem(hartmann3, [(0, 1)] * 3, -3.862779787, 35, noise=0.1),
    "mixed4": Problem(mixed, [(-1, 1), (-1, 1), (0, 12), (0, 2)], 0.0, 35, kinds="rric", dear_for=("botorch",)),
    # These three were kept aside while the optimiser was tuned.
    "camel": Problem(camel, [(-3, 3), (-2, 2)], -1.0316284534898774, 35),
    "rosenbrock4": Problem(rosenbrock, [(-2, 2)] * 4, 0.0, 40),
    "levy20": Problem(levy, [(-5, 10)] * 20, 0.0, 60, dear_for=("botorch", "egobox")),
}


class Run:
    """One problem and seed. It records every evaluation, beginning with the shared start."""

    def __init__(self, problem, seed):
        self.problem, self.seed, self.rng = problem, seed, np.random.default_rng(seed)
        self.X, self.y = [], []
        low, high = np.array(problem.bounds, float).T
        whole = np.array([kind != "r" for _, kind, *_ in problem.inputs()])
        points = low + qmc.LatinHypercube(len(low), seed=seed).random(START) * (high - low + whole)
        for x in np.where(whole, np.floor(points), points):
            self(x)

    def __call__(self, x):
        self.X.append(np.array(x, float))
        self.y.append(float(self.problem.function(self.X[-1]) + self.problem.noise * self.rng.standard_normal()))
        return self.y[-1]

    def remaining(self):
        return range(self.problem.budget - len(self.y))

    def start(self):
        """The points so far as dicts, each with its result."""
        inputs = self.problem.inputs()
        return [
            ({name: float(v) if kind == "r" else int(v) for (name, kind, *_), v in zip(inputs, x, strict=True)}, y)
            for x, y in zip(self.X, self.y, strict=True)
        ]


def run_livegp(run):
    makers = {"r": Real, "i": Integer, "c": lambda low, high: [*range(low, high + 1)]}
    space = {name: makers[kind](low, high) for name, kind, low, high in run.problem.inputs()}
    optimizer = Optimizer(space, random_state=run.seed, n_initial=START)
    for params, y in run.start():
        optimizer.tell(params, y)
    for _ in run.remaining():
        params = optimizer.ask()
        optimizer.tell(params, run(list(params.values())))


def run_optuna(run, sampler=None):
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    makers = {"r": FloatDistribution, "i": IntDistribution, "c": lambda a, b: CategoricalDistribution(range(a, b + 1))}
    space = {name: makers[kind](low, high) for name, kind, low, high in run.problem.inputs()}
    study = optuna.create_study(sampler=sampler or optuna.samplers.GPSampler(seed=run.seed))
    for params, y in run.start():
        study.add_trial(optuna.create_trial(params=params, distributions=space, value=y))
    for _ in run.remaining():
        trial = study.ask(space)
        study.tell(trial, run([trial.params[name] for name in space]))


def run_sampler(run):
    from livegp.adapters.optuna import LiveGPSampler

    run_optuna(run, LiveGPSampler(run.seed, START))


def run_botorch(run):
    import torch
    from botorch import fit_gpytorch_mll, models, optim
    from botorch.acquisition import LogExpectedImprovement
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.set_num_threads(1)
    torch.manual_seed(run.seed)
    low, high = np.array(run.problem.bounds, float).T
    whole = np.array([kind != "r" for _, kind, *_ in run.problem.inputs()])
    search = {"bounds": torch.tensor([[0.0], [1.0]]).double().expand(2, len(low)), "q": 1}
    search |= {"num_restarts": 10, "raw_samples": 512}
    for _ in run.remaining():
        X, y = torch.tensor((np.array(run.X) - low) / (high - low)), -torch.tensor(run.y).double()[:, None]
        label = run.problem.kinds.find("c")
        model = models.SingleTaskGP(X, y) if label < 0 else models.MixedSingleTaskGP(X, y, [label])
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        improvement = LogExpectedImprovement(model, y.max())
        if label < 0:
            point = optim.optimize_acqf(improvement, **search)[0]
        else:
            codes = [{label: code} for code in np.linspace(0, 1, int(high[label]) + 1).tolist()]
            point = optim.optimize_acqf_mixed(improvement, fixed_features_list=codes, **search)[0]
        x = low + point[0].numpy() * (high - low)
        run(np.where(whole, x.round(), x))


def run_egobox(run):
    os.environ["RAYON_NUM_THREADS"] = "1"
    from egobox import Egor, XSpec, XType

    # egobox 1.0 panics on an ENUM together with starting points, so it gets the category as an integer.
    space = [XSpec(XType.FLOAT if kind == "r" else XType.INT, [a, b]) for _, kind, a, b in run.problem.inputs()]
    optimizer = Egor(space, x_doe=np.array(run.X), y_doe=np.array(run.y)[:, None], seed=run.seed)
    optimizer.minimize(lambda X: np.array([[run(x)] for x in X]), max_iters=len(run.remaining()))


RUNNERS = {"livegp": run_livegp, "optuna": run_optuna, "botorch": run_botorch, "egobox": run_egobox}
RUNNERS["sampler"] = run_sampler
_warm = set()


def measure(tool, name, seed):
    """Return the regret and the CPU seconds per suggestion of one run. Imports and compilation are not timed."""
    problem = PROBLEMS[name]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if (tool, name) not in _warm:
            RUNNERS[tool](Run(problem._replace(budget=START + 1), seed))
            _warm.add((tool, name))
        run = Run(problem, seed)
        started = time.process_time()
        RUNNERS[tool](run)
        seconds = (time.process_time() - started) / max(len(run.y) - START, 1)
    return float(problem.function(run.X[np.argmin(run.y)]) - problem.least), seconds


def cached(peer, name, seed):
    path = CACHE / f"{peer}-{version(peer)}-{name}-{PROBLEMS[name].budget}-{seed}.json"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure(peer, name, seed)))
    return json.loads(path.read_text())


def seeds(tool, name):
    return range(FEW_SEEDS if tool in PROBLEMS[name].dear_for else SEEDS)


def regrets(peers=PEERS):
    print(f"Median regret over {SEEDS} seeds (*: over the first {FEW_SEEDS}), and livegp's over those {FEW_SEEDS}")
    print(f"{'':22}" + "".join(f"{tool:>12}" for tool in ("livegp", *peers, "first")))
    ratios = {peer: [] for peer in peers}
    for name, problem in PROBLEMS.items():
        ours = np.array([measure("livegp", name, seed)[0] for seed in range(SEEDS)])
        cells = [f"{np.median(ours):.2g} "]
        for peer in peers:
            theirs = np.median([cached(peer, name, seed)[0] for seed in seeds(peer, name)])
            cells.append(f"{theirs:.2g}" + ("*" if peer in problem.dear_for else " "))
            ratios[peer].append(max(np.median(ours[seeds(peer, name)]), FLOOR) / max(theirs, FLOOR))
        cells.append(f"{np.median(ours[:FEW_SEEDS]):.2g} ")
        print(f"{f'{name}, {problem.budget}':22}" + "".join(f"{cell:>12}" for cell in cells), flush=True)
    for peer in peers:
        print(f"  Over {peer} on the same seeds, with regret floored at {FLOOR}: {gmean(ratios[peer]):.2f}")


def speed(tools=("livegp", "sampler", "optuna", "egobox")):
    """Cached times would not be comparable, so these are from one run. BoTorch, the slowest, is left out."""
    print("CPU milliseconds per suggestion on the first seed. The sampler is livegp inside Optuna")
    print(f"{'':22}" + "".join(f"{tool:>12}" for tool in tools))
    times = []
    for name in PROBLEMS:
        times.append([1e3 * measure(tool, name, 0)[1] for tool in tools])
        print(f"{name:22}" + "".join(f"{each:12.1f}" for each in times[-1]), flush=True)
    print(f"{'Over livegp':22}" + "".join(f"{ratio:12.1f}" for ratio in gmean(times) / gmean(times)[0]))


def main():
    regrets()
    speed()
