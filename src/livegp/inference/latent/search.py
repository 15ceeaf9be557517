"""From labelled rows to a fitted classifier: starts, the choice of kernel, and ever more rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.progress import stage
from livegp.core.scaling import Scaling
from livegp.inference.inducing import greedy_points
from livegp.inference.latent.laplace import Laplace
from livegp.inference.latent.learning import KernelSpec, LearnedKernel, learn
from livegp.inference.latent.platt import calibrate
from livegp.inference.latent.sites import Propagation, Variational
from livegp.inference.latent.softmax import Softmax
from livegp.inference.latent.solvers import Dense, Inducing
from livegp.inference.starts import stretched, stretches
from livegp.inference.subsets import FineScale, fair_order, growing
from livegp.kernels import Additive, Constant, Kernel, Leaf, Linear, Matern, Product, Stationary, Sum

RULES: dict[str, Any] = {
    "ep": Propagation,
    "laplace": Laplace,
    "variational": Variational,
    "fitc": Propagation,
    "mcmc": Propagation,
}
SPARSE = ("variational", "fitc")
_VARIANCE = 60.0  # of the latent functions at the start: classes are usually well apart somewhere
# Rows for one latent function. For more, they shrink so that the work stays the same.
_STARTING_ROWS, _CHOOSING_ROWS, _DENSE_ROWS, _SPARSE_ROWS = 250, 650, 2500, 8000
_SITE_TOLERANCE, _TOLERANCE = (0.02, 2e-5), (0.1, 2e-4)  # nats, and nats per latent value: sites settle first
_SCREENING = 0.7  # nats; starts differ by far more
# Hyperparameters beyond the few that all inputs share pick inputs, and flatter leave-one-out by 6 nats each, not 1.
_SHARED, _OPTIMISM = 4.0, 5.0
_MOST_ADDITIVE = 40  # inputs; each adds a term with two hyperparameters


@dataclass(frozen=True)
class ClassProblem:
    """Labelled rows under one method, with `points` inducing points or with none."""

    X: Array
    labels: Softmax
    method: str
    points: int | None
    rng: np.random.Generator

    def take(self, rows: Any, points: int | None) -> "ClassProblem":
        """Return the problem on some of the rows."""
        return replace(self, X=self.X[rows], labels=self.labels.take(rows), points=points)

    def _nats(self, least: float, each: float) -> float:
        return least + each * float(np.prod(self.labels.shape))

    def inference(self, kernel: Kernel) -> Any:
        """Return a function that fits under a kernel, with any inducing points placed once to suit `kernel`."""
        Z = None if self.points is None else greedy_points(kernel, self.X, self.points, self.rng)
        loose = self._nats(*_SITE_TOLERANCE)

        def infer(kernel: Kernel, start: Any = None, tolerance: float = loose) -> Any:
            prior = Dense(kernel, self.X) if Z is None else Inducing(kernel, self.X, Z, self.method == "fitc")
            return RULES[self.method](prior, self.labels, start, tolerance)

        return infer

    def learn(self, spec: KernelSpec, start: Any = None, cutoff: float = np.inf) -> LearnedKernel:
        """Learn a kernel's hyperparameters."""
        return learn(spec, self.inference(spec.kernel), self._nats(*_TOLERANCE), start, cutoff)

    def given(self, spec: KernelSpec) -> LearnedKernel:
        """Fit under a kernel as it stands."""
        fit = self.inference(spec.kernel)(spec.kernel)
        return LearnedKernel(spec, fit, fit.loss)

    def score(self, learned: LearnedKernel) -> float:
        """Return the calibrated leave-one-out loss, plus what tuning on the same rows has taken off it."""
        optimism = learned.freedom + _OPTIMISM * max(learned.freedom - _SHARED, 0.0)
        return calibrate(learned.fit.left_out(), self.labels.codes, robust=self.labels.noise > 0)[2] + optimism


def fit_classes(problem: ClassProblem, kernel: Kernel | None, scaling: Scaling, labels: list[Leaf]) -> LearnedKernel:
    """Learn `kernel`, or choose one for None, and condition on all rows. `labels` are kernels on label columns."""
    # A column that is nearly always the same would otherwise count for most when it does differ.
    scaling = replace(scaling, spread=np.clip(np.ptp(problem.X, axis=0) / 3, scaling.spread, 5 * scaling.spread))
    fine = FineScale.of(problem.X, problem.labels.indicators(), problem.points)
    scaling = fine.scaled(scaling) if fine else scaling
    stage("Learning the kernel")
    plain = None
    if kernel is None and scaling.default_columns != ():
        first, *later = _stages(problem, _CHOOSING_ROWS, fine)
        best, plain = _chosen(first, scaling, labels)
    else:
        spec = _specified(kernel or Product.of(*labels) + Constant(), scaling)
        if all(parameter.fixed for parameter in spec.kernel.parameters().values()):
            return condition(problem, spec.kernel)
        first, *later = _stages(problem, _CHOOSING_ROWS if spec.tied else _STARTING_ROWS, fine)
        best = min(_widened(first, _first_fit(first, spec)), key=first.score)
    last = first
    for last in later:
        stage(f"Learning from {len(last.X):,} rows")
        if plain and best.spec is plain[0] and len(last.X) <= 2 * len(first.X):
            best = best._replace(fit=None)  # so few more rows would not change the verdict
        elif plain:
            tuned = last.learn(plain[1])
            best, plain = min(last.given(plain[0]), tuned, key=last.score), (plain[0], tuned.spec)
        else:
            best = last.learn(best.spec)
    return _converged(problem, best, best.fit.state if last is problem and best.fit else None)


def condition(problem: ClassProblem, kernel: Kernel) -> LearnedKernel:
    """Condition on all rows, under a bound kernel as it stands."""
    return _converged(problem, LearnedKernel(KernelSpec(kernel), None, 0.0), None)


def _stages(problem: ClassProblem, first: int, fine: FineScale | None) -> list[ClassProblem]:
    """Return the subsets to learn on. The first is small enough to try several kernels without inducing points."""
    functions, count = problem.labels.shape
    most = _DENSE_ROWS / functions ** (1 / 3) if problem.points is None else _SPARSE_ROWS / functions**0.5
    sizes = growing(int(first / functions ** (1 / 3)), min(count, int(most)))
    order = fair_order(problem.labels.codes, problem.rng, None if fine is None else problem.X[:, fine.column])
    points = [problem.points if size > sizes[0] else None for size in sizes]
    found = [problem.take(order[:size], m) for size, m in zip(sizes, points, strict=True)]
    if sizes[-1] < count:
        return found
    return [*found[:-1], problem] if points[-1] == problem.points else [*found, problem]


def _converged(problem: ClassProblem, learned: LearnedKernel, start: Any) -> LearnedKernel:
    stage(f"Conditioning on {len(problem.X):,} rows")
    kernel = learned.spec.kernel
    tolerance = RULES[problem.method].SETTLED * max(1.0, np.prod(problem.labels.shape) / 500)
    return learned._replace(fit=problem.inference(kernel)(kernel, start, tolerance))


def _specified(kernel: Kernel, scaling: Scaling) -> KernelSpec:
    """Bind a kernel, and tie the length scales of which the user said nothing."""
    owners = [leaf for leaf in kernel.leaves() for _ in leaf.hyperparameters]
    bound = kernel.bind(scaling, _VARIANCE)
    tied = (
        name
        for leaf, (name, found) in zip(owners, bound.parameters().items(), strict=True)
        if isinstance(leaf, Stationary) and name.endswith("lengthscale") and found.value.size > 1
        if leaf.lengthscale.value is None and leaf.lengthscale.prior is None
    )
    return KernelSpec(bound, tuple(tied))


def _first_fit(problem: ClassProblem, spec: KernelSpec, near: Any = None) -> LearnedKernel:
    """Optimise from the best of several length scales. `near` is the state of a fit under a similar kernel."""
    starts = [spec._replace(kernel=stretched(spec.kernel, by)) for by in stretches(spec.kernel, problem.X)]
    if len(starts) == 1:
        return problem.learn(spec, near)
    screened = []
    for start in starts:
        fit = problem.inference(start.kernel)(start.kernel, near, _SCREENING)
        screened.append((fit.loss, start, near := fit.state))
    return problem.learn(*min(screened, key=lambda found: found[0])[1:])


def _widened(problem: ClassProblem, learned: LearnedKernel) -> list[LearnedKernel]:
    """Return `learned`, and its successors under ever wider priors on the tied length scales."""
    found = [learned]
    while learned.widest > learned.spec.width:
        learned = problem.learn(learned.spec._replace(width=learned.widest), learned.fit.state)
        found.append(learned)
    return found


def _chosen(
    problem: ClassProblem, scaling: Scaling, labels: list[Leaf]
) -> tuple[LearnedKernel, tuple[KernelSpec, KernelSpec]]:
    """Return the best default kernel, and the two to compare again on more rows: the untuned and the best tuned.

    On classes that are well apart the evidence favours functions that are nearly straight, although a plain
    Matérn kernel often predicts better once it is calibrated. So leave-one-out has the last word.
    """
    interaction = Product.of(Matern(), *labels)
    plain = problem.given(_specified(interaction + Constant(), scaling))
    tied = _first_fit(problem, _specified(interaction + Linear() + Constant(), scaling), plain.fit.state)
    tuned = min(_widened(problem, tied), key=problem.score)
    if 1 < problem.X.shape[1] <= _MOST_ADDITIVE:
        spec = _specified(interaction + Linear() + Constant() + Sum.of(Additive(), *labels), scaling)
        additive = problem.learn(spec, tied.fit.state, tied.loss)
        if additive.loss < tied.loss:
            tuned = min(tuned, *_widened(problem, additive), key=problem.score)
    return min(plain, tuned, key=problem.score), (plain.spec, tuned.spec)
