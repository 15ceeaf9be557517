"""From labelled rows to a fitted classifier: starts, the choice of kernel, and ever more rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.progress import stage
from livegp.core.scaling import Scaling
from livegp.inference.inducing import greedy_points
from livegp.inference.latent.laplace import Laplace
from livegp.inference.latent.learning import Guess, Learned, learn
from livegp.inference.latent.platt import calibrate
from livegp.inference.latent.sites import Propagation, Variational
from livegp.inference.latent.softmax import Softmax
from livegp.inference.latent.solvers import Dense, Inducing
from livegp.inference.starts import stretched, stretches
from livegp.inference.subsets import Fine, fair_order, growing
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
_SCREENING = 0.7  # nats; starts differ by far more
_MOST_ADDITIVE = 40  # inputs


@dataclass(frozen=True)
class Problem:
    """Labelled rows under one method, with `points` inducing points or with none."""

    X: Array
    labels: Softmax
    method: str
    points: int | None
    rng: np.random.Generator

    def take(self, rows: Any, points: int | None) -> "Problem":
        """Return the problem on some of the rows."""
        return replace(self, X=self.X[rows], labels=self.labels.take(rows), points=points)

    def inference(self, kernel: Kernel) -> Any:
        """Return a function that fits under a kernel, with any inducing points placed once to suit `kernel`."""
        Z = None if self.points is None else greedy_points(kernel, self.X, self.points, self.rng)
        loose = 0.02 + 2e-5 * np.prod(self.labels.shape)

        def infer(kernel: Kernel, start: Any = None, tolerance: float = loose) -> Any:
            prior = Dense(kernel, self.X) if Z is None else Inducing(kernel, self.X, Z, self.method == "fitc")
            return RULES[self.method](prior, self.labels, start, tolerance)

        return infer

    def learn(self, guess: Guess, start: Any = None, rival: float = np.inf) -> Learned:
        """Learn a guess's hyperparameters."""
        return learn(guess, self.inference(guess.kernel), 0.1 + 2e-4 * np.prod(self.labels.shape), start, rival)

    def given(self, guess: Guess) -> Learned:
        """Fit under a guess as it stands."""
        fit = self.inference(guess.kernel)(guess.kernel)
        return Learned(guess, fit, fit.loss)

    def score(self, learned: Learned) -> float:
        """Return the calibrated leave-one-out loss, plus what tuning on the same rows has taken off it."""
        return calibrate(learned.fit.left_out(), self.labels.codes)[1] + learned.freedom


def fit_classes(problem: Problem, kernel: Kernel | None, scaling: Scaling, labels: list[Leaf]) -> Learned:
    """Learn `kernel`, or choose one for None, and condition on all rows. `labels` are kernels on label columns."""
    # A column that is nearly always the same would otherwise count for most when it does differ.
    scaling = replace(scaling, spread=np.clip(np.ptp(problem.X, axis=0) / 3, scaling.spread, 5 * scaling.spread))
    fine = Fine.of(problem.X, problem.labels.indicators(), problem.points)
    scaling = fine.scaled(scaling) if fine else scaling
    stage("Learning the kernel")
    plain = None
    if kernel is None and scaling.default_columns != ():
        first, *later = _stages(problem, _CHOOSING_ROWS, fine)
        best, plain = _chosen(first, scaling, labels)
    else:
        guess = _guess(kernel or Product.of(*labels) + Constant(), scaling)
        if all(parameter.fixed for parameter in guess.kernel.parameters().values()):
            return _settled(problem, Learned(guess, None, 0.0), None)
        first, *later = _stages(problem, _CHOOSING_ROWS if guess.tied else _STARTING_ROWS, fine)
        best = min(_loosened(first, _first_fit(first, guess)), key=first.score)
    last = first
    for last in later:
        stage(f"Learning from {len(last.X):,} rows")
        if plain and best.guess is plain[0] and len(last.X) <= 2 * len(first.X):
            best = best._replace(fit=None)  # so few more rows would not change the verdict
        elif plain:
            rival = last.learn(plain[1])
            best, plain = min(last.given(plain[0]), rival, key=last.score), (plain[0], rival.guess)
        else:
            best = last.learn(best.guess)
    return _settled(problem, best, best.fit.state if last is problem and best.fit else None)


def _stages(problem: Problem, first: int, fine: Fine | None) -> list[Problem]:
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


def _settled(problem: Problem, learned: Learned, start: Any) -> Learned:
    stage(f"Conditioning on {len(problem.X):,} rows")
    kernel = learned.guess.kernel
    tolerance = RULES[problem.method].SETTLED * max(1.0, np.prod(problem.labels.shape) / 500)
    return learned._replace(fit=problem.inference(kernel)(kernel, start, tolerance))


def _guess(kernel: Kernel, scaling: Scaling) -> Guess:
    """Bind a kernel, and tie the length scales of which the user said nothing."""
    owners = [leaf for leaf in kernel.leaves() for _ in leaf.hyperparameters]
    bound = kernel.bind(scaling, _VARIANCE)
    tied = (
        name
        for leaf, (name, found) in zip(owners, bound.parameters().items(), strict=True)
        if isinstance(leaf, Stationary) and name.endswith("lengthscale") and found.value.size > 1
        if leaf.lengthscale.value is None and leaf.lengthscale.prior is None
    )
    return Guess(bound, tuple(tied))


def _first_fit(problem: Problem, guess: Guess, near: Any = None) -> Learned:
    """Climb from the best of several length scales. `near` is the state of a fit under a similar kernel."""
    starts = [guess._replace(kernel=stretched(guess.kernel, by)) for by in stretches(guess.kernel, problem.X)]
    if len(starts) == 1:
        return problem.learn(guess, near)
    screened = []
    for start in starts:
        fit = problem.inference(start.kernel)(start.kernel, near, _SCREENING)
        screened.append((fit.loss, start, near := fit.state))
    return problem.learn(*min(screened, key=lambda found: found[0])[1:])


def _loosened(problem: Problem, learned: Learned) -> list[Learned]:
    """Return `learned`, and its successors under ever wider priors on the tied length scales."""
    found = [learned]
    while learned.widest > learned.guess.width:
        learned = problem.learn(learned.guess._replace(width=learned.widest), learned.fit.state)
        found.append(learned)
    return found


def _chosen(problem: Problem, scaling: Scaling, labels: list[Leaf]) -> tuple[Learned, tuple[Guess, Guess]]:
    """Return the best default kernel, and the two to compare again on more rows: the untuned and the best tuned.

    On classes that are well apart the evidence favours functions that are nearly straight, although a plain
    Matérn kernel often predicts better once it is calibrated. So leave-one-out has the last word.
    """
    interaction = Product.of(Matern(), *labels)
    plain = problem.given(_guess(interaction + Constant(), scaling))
    tied = _first_fit(problem, _guess(interaction + Linear() + Constant(), scaling), plain.fit.state)
    tuned = min(_loosened(problem, tied), key=problem.score)
    if 1 < problem.X.shape[1] <= _MOST_ADDITIVE:
        guess = _guess(interaction + Linear() + Constant() + Sum.of(Additive(), *labels), scaling)
        additive = problem.learn(guess, tied.fit.state, tied.loss)
        if additive.loss < tied.loss:
            tuned = min(tuned, *_loosened(problem, additive), key=problem.score)
    return min(plain, tuned, key=problem.score), (plain.guess, tuned.guess)
