"""Several objectives, beside Optuna's GPSampler and BoTorch's qLogNEHVI: hypervolume shortfall and CPU time.

The problems, their reference points and their greatest hypervolumes are BoTorch's. Only BoTorch is told the reference
point. All start from the same 10 points, on one thread. The peers' runs are kept in ``benchmarks/.cache``.
"""

import json
import time
import warnings
from importlib.metadata import version

import moocore
import numpy as np
import torch
from botorch.test_functions import multi_objective as functions
from scipy.stats import gmean, qmc
from threadpoolctl import threadpool_limits

from benchmarks import optimisation
from livegp import Optimizer
from livegp.optimize.hypervolume import Region
from livegp.optimize.warping import Warp

START, BUDGET = 10, 30
SEEDS = {"livegp": 3, "optuna": 3, "botorch": 1}
PROBLEMS = {
    "branin-currin": functions.BraninCurrin(),
    "zdt3": functions.ZDT3(dim=4),
    "dtlz2": functions.DTLZ2(dim=5, num_objectives=3),
    "vehicle-safety": functions.VehicleSafety(),
    "car-side-impact": functions.CarSideImpact(),
}


def evaluate(problem, U):
    """The objectives at points of the unit cube."""
    low, high = problem.bounds
    return problem.evaluate_true((low + torch.tensor(np.array(U, float)) * (high - low)).clamp(low, high)).numpy()


def shortfall(problem, Y):
    """The share of the greatest hypervolume that is missed."""
    return 1 - moocore.hypervolume(np.array(Y), ref=problem.ref_point.numpy()) / problem.max_hv


def run_livegp(problem, U, Y, seed, budget):
    space = {f"x{j}": (0, 1) for j in range(problem.dim)}
    optimizer = Optimizer(space, ["minimize"] * problem.num_objectives, seed, n_initial=START)
    for u, y in zip(U, Y, strict=True):
        optimizer.tell(dict(zip(space, u, strict=True)), y)
    while len(Y) < budget:
        params = optimizer.ask()
        Y.append(evaluate(problem, [list(params.values())])[0])
        optimizer.tell(params, Y[-1])


def run_optuna(problem, U, Y, seed, budget):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {f"x{j}": optuna.distributions.FloatDistribution(0, 1) for j in range(problem.dim)}
    study = optuna.create_study(directions=["minimize"] * len(Y[0]), sampler=optuna.samplers.GPSampler(seed=seed))
    for u, y in zip(U, Y, strict=True):
        params = dict(zip(space, u.tolist(), strict=True))
        study.add_trial(optuna.create_trial(params=params, distributions=space, values=y.tolist()))
    while len(Y) < budget:
        trial = study.ask(space)
        Y.append(evaluate(problem, [[trial.params[name] for name in space]])[0])
        study.tell(trial, Y[-1].tolist())


def run_botorch(problem, U, Y, seed, budget):
    from botorch import fit_gpytorch_mll, models, optim
    from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    X, bounds = torch.tensor(U), torch.tensor([[0.0], [1.0]]).double().expand(2, problem.dim)
    while len(Y) < budget:
        model = models.SingleTaskGP(X, -torch.tensor(np.array(Y)))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        improvement = qLogNoisyExpectedHypervolumeImprovement(model, -problem.ref_point, X, prune_baseline=True)
        X = torch.cat([X, optim.optimize_acqf(improvement, bounds, q=1, num_restarts=10, raw_samples=512)[0]])
        Y.append(evaluate(problem, X[-1:].numpy())[0])


def run_oracle(problem, U, Y, seed, budget):
    """Add the point of greatest gain, by a search of the true functions: about the most that the budget allows."""
    rng, reference = np.random.default_rng(seed), problem.ref_point.numpy()
    warps = [Warp(0.0, 1e12, spread=1e-12)] * len(reference)  # the identity
    while len(Y) < budget:
        region, points = Region(np.array(Y), reference, warps, np.ones(len(warps))), rng.random((500, problem.dim))
        for radius in np.geomspace(0.5, 0.005, 8):
            values = evaluate(problem, points)
            best = np.argsort(-region.improvement(values, np.full(values.shape, 1e-6))[:, 0])[:10]
            moved = points[best].repeat(30, axis=0) + radius * rng.standard_normal((300, problem.dim))
            points = np.vstack([points[best], moved.clip(0, 1)])
        Y.append(values[best[0]])


RUNNERS = {"livegp": run_livegp, "optuna": run_optuna, "botorch": run_botorch, "oracle": run_oracle}
_warm = set()


def measure(tool, problem, seed, budget=BUDGET):
    """Return the shortfall and the CPU seconds per suggestion of one run. Imports and compilation are not timed."""
    torch.set_num_threads(1)
    U = qmc.LatinHypercube(problem.dim, seed=seed).random(START)
    Y = list(evaluate(problem, U))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if tool not in _warm:
            RUNNERS[tool](problem, U, list(Y), seed, START + 1)
            _warm.add(tool)
        started = time.process_time()
        RUNNERS[tool](problem, U, Y, seed, budget)
        seconds = (time.process_time() - started) / (budget - START)
    return float(shortfall(problem, Y)), seconds


def cached(peer, name, seed):
    path = optimisation.CACHE / f"{peer}-{version(peer)}-{name}-{BUDGET}-{seed}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure(peer, PROBLEMS[name], seed)))
    return json.loads(path.read_text())


def main():
    print("Hypervolume shortfall / CPU milliseconds per suggestion: means over", SEEDS, "seeds")
    print(f"{'':16}" + "".join(f"{tool:>16}" for tool in SEEDS) + f"{'oracle':>8}{'ratio':>8}{'faster':>8}")
    ratios = []
    for name, problem in PROBLEMS.items():
        ours = np.array([measure("livegp", problem, seed) for seed in range(SEEDS["livegp"])])
        tools = ("optuna", "botorch") if problem.num_objectives < 4 else ("optuna",)  # with four, BoTorch takes minutes
        peers = [np.array([cached(peer, name, seed) for seed in range(SEEDS[peer])]) for peer in tools]
        # Against the peer of least shortfall, and against the fastest, each on the seeds that it ran.
        behind, slower = np.max([ours[: len(runs)].mean(axis=0) / runs.mean(axis=0) for runs in peers], axis=0)
        ratios.append((behind, 1 / slower))
        cells = "".join("{:9.3f} /{:5.0f}".format(*runs.mean(axis=0) * [1, 1000]) for runs in (ours, *peers))
        print(f"{name:16}{cells:48}{measure('oracle', problem, 0)[0]:8.3f}{behind:8.2f}{1 / slower:8.1f}", flush=True)
    print(f"{'geometric mean':72}" + "{:8.2f}{:8.1f}".format(*gmean(ratios)))
