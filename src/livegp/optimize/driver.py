"""`minimize`: the ask-and-tell loop in one call, with checkpoints."""

import math
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from livegp.core.checks import is_number, whole
from livegp.optimize.optimizer import Optimizer
from livegp.optimize.space import Params, SpaceExhausted
from livegp.optimize.trials import Trial
from livegp.storage import load

_PATIENCE = 3  # one low estimate of the headroom can be a fluke


def minimize(
    f: Callable[[Params], Any],
    space: Mapping[str, Any],
    budget: int,
    *,
    past: Iterable[tuple[Any, ...]] = (),
    tolerance: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> Optimizer:
    """Search `space` for the least value of `f`, and return the optimiser. Its `best` or `pareto` is the answer.

    Parameters
    ----------
    f
        Takes a dict of the inputs. Returns a number, or a list with one for each direction, or a pair of
        that and the measured constraints.
        NaN or an exception is recorded as a failure.
    budget
        The most evaluations, counting those in `checkpoint` but not `past`.
    past
        Earlier results, each the arguments of `Optimizer.tell`, such as ``(params, value)``.
        Those that `checkpoint` lacks are added to it.
    tolerance
        Stop early once `Optimizer.headroom` stays below this.
    checkpoint
        A file that is saved after every evaluation, and resumed from if it exists.
    progress
        Show a progress bar on standard error.
    options
        For `Optimizer`, such as ``direction="maximize"``.
    """
    budget = whole("budget", budget, 1, 10**6)
    if not callable(f):
        raise ValueError(f"f must be a function of a dict of the inputs, got {f!r}.")
    if tolerance is not None and not (is_number(tolerance) and tolerance > 0):
        raise ValueError(f"tolerance must be None or a number above 0, got {tolerance!r}.")
    optimizer = Optimizer(space, **options)
    for result in past:
        optimizer.tell(*result)
    optimizer.past_rows = frozenset(range(len(optimizer.trials)))
    if checkpoint is not None and os.path.exists(checkpoint):
        optimizer = _resumed(checkpoint, optimizer)
    try:
        if checkpoint is not None:
            optimizer.save(checkpoint)  # a path that cannot be written must not cost an evaluation
            optimizer = _retried(f, optimizer, budget)
            optimizer.save(checkpoint)
        done = len(_evaluations(optimizer))
        with tqdm(total=budget, initial=done, disable=not progress, unit="trial") as bar:
            _search(f, optimizer, budget - done, tolerance, checkpoint, bar)
    except BaseException as stop:  # such as Ctrl-C, hours into the search
        vars(stop)["optimizer"] = optimizer
        stop.add_note("The results so far are in this exception's attribute `optimizer`.")
        raise
    return optimizer


def _search(
    f: Callable[[Params], Any], optimizer: Optimizer, count: int, tolerance: float | None, checkpoint: Any, bar: Any
) -> None:
    stalled, first_error = 0, None
    for _ in range(count):
        try:
            params = optimizer.ask()
        except SpaceExhausted:
            bar.set_description("The space is exhausted")
            break
        trial, error = _evaluate(f, optimizer, params)
        first_error = first_error or error
        if checkpoint is not None:
            optimizer.save(checkpoint)
        if not bar.disable:
            if error and error is first_error:
                bar.write(f"Recorded as a failure, as later exceptions will be: {trial.error}", sys.stderr)
            bar.set_postfix_str(_status(optimizer), refresh=False)
        bar.update()
        stalled = stalled + 1 if tolerance is not None and optimizer.headroom() < tolerance else 0
        if stalled == _PATIENCE:
            break
    _check_any_result(optimizer, first_error)


def _evaluate(f: Callable[[Params], Any], optimizer: Optimizer, params: Params) -> tuple[Trial, Exception | None]:
    """Tell the optimiser the result at `params`. Returns the trial, and the exception if `f` raised one."""
    try:
        result = f(dict(params))
    except Exception as error:
        return optimizer.tell(params, error), error
    paired = isinstance(result, tuple) and len(result) == 2
    if paired and len(optimizer.signs) > 1:  # two plain numbers are two objectives
        paired = any(np.ndim(part) or isinstance(part, Mapping) for part in result)
    return optimizer.tell(params, *(result if paired else [result])), None


def _retried(f: Callable[[Params], Any], saved: Optimizer, budget: int) -> Optimizer:
    """Return the search to go on with. If all its evaluations failed, `f` may have been at fault, so try one again."""
    made = _evaluations(saved)
    if not made or not all(trial.failed for trial in made):
        return saved
    fresh = _restarted(saved)
    again, error = _evaluate(f, fresh, made[0].params)
    kinds = {(trial.error or "").partition(":")[0] for trial in (again, made[0])}
    if not again.failed or len(kinds) > 1:
        return fresh
    if len(made) >= budget:
        _check_any_result(saved, error)
    return saved


def _check_any_result(optimizer: Optimizer, error: Exception | None) -> None:
    if error and all(trial.failed for trial in optimizer.trials):
        raise RuntimeError(f"Every evaluation of f failed, the first with {error!r}.") from error


def _status(optimizer: Optimizer) -> str:
    trials = optimizer.trials
    if len(optimizer.signs) > 1:
        found = f"{len(optimizer.pareto)} on the front"
    else:
        pick = min if optimizer.direction == "minimize" else max
        found = f"best {pick((trial.value for trial in trials if trial.feasible), default=math.nan):.6g}"
    counts = {"failed": sum(t.failed for t in trials), "surprising": sum(t.surprising for t in trials)}
    return ", ".join([found, *(f"{count} {name}" for name, count in counts.items() if count)])


def _resumed(path: str | os.PathLike[str], wanted: Optimizer) -> Optimizer:
    """Load a checkpoint of the same problem, and give it the options of `wanted` and the past results that it lacks."""
    saved = load(path)
    problem = attrgetter("space.dimensions", "direction")
    if not isinstance(saved, Optimizer) or problem(saved) != problem(wanted):
        raise ValueError(f"{path} holds something other than a search of this space and direction. Use another file.")
    for name, value in _options(wanted).items():
        setattr(saved, name, value)
    rows, past = defaultdict(list), set(saved.past_rows)
    for row, trial in enumerate(saved.trials):
        rows[_identity(saved, trial)].append(row)
    for trial in wanted.trials:
        if same := rows[_identity(saved, trial)]:
            past.add(same.pop(0))
        else:
            past.add(len(saved.trials))
            _tell(saved, trial)
    saved.past_rows = frozenset(past)
    return saved


def _evaluations(optimizer: Optimizer) -> list[Trial]:
    """Return the trials that count towards the budget."""
    return [trial for row, trial in enumerate(optimizer.trials) if row not in optimizer.past_rows]


def _restarted(saved: Optimizer) -> Optimizer:
    """Return a search like `saved` that holds its past results, and none of its evaluations."""
    fresh = Optimizer(saved.space.dimensions, saved.direction, saved.random_state, **_options(saved))
    trials = saved.trials
    for row in sorted(saved.past_rows):
        _tell(fresh, trials[row])
    fresh.past_rows = frozenset(range(len(saved.past_rows)))
    return fresh


def _options(optimizer: Optimizer) -> dict[str, Any]:
    names = "constraints", "acquisition", "kernel", "n_initial", "noise_std", "repeats"
    return {name: getattr(optimizer, name) for name in names}


def _tell(optimizer: Optimizer, trial: Trial) -> None:
    optimizer.tell(trial.params, trial.value, trial.constraints, trial.noise_std)


def _identity(optimizer: Optimizer, trial: Trial) -> tuple[Any, ...]:
    return *optimizer.space.encode(trial.params), repr(trial.value)  # as text, NaN equals itself
