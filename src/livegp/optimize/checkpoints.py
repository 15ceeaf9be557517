"""Going on from the checkpoint of an earlier call of `minimize`."""

import os
from collections import defaultdict
from typing import Any

from livegp.optimize.optimizer import Optimizer
from livegp.optimize.trials import Trial
from livegp.storage import load


def resumed(path: str | os.PathLike[str], wanted: Optimizer) -> Optimizer:
    """Load a checkpoint of the same problem, and give it the options of `wanted` and the past results that it lacks."""
    saved = load(path)
    if not isinstance(saved, Optimizer) or _problem(saved) != _problem(wanted):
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


def evaluations(optimizer: Optimizer) -> list[Trial]:
    """Return the trials that count towards the budget."""
    return [trial for row, trial in enumerate(optimizer.trials) if row not in optimizer.past_rows]


def restarted(saved: Optimizer) -> Optimizer:
    """Return a search like `saved` that holds its past results, and none of its evaluations."""
    fresh = Optimizer(saved.space.dimensions, saved.direction, saved.random_state, **_options(saved))
    trials = saved.trials
    for row in sorted(saved.past_rows):
        _tell(fresh, trials[row])
    fresh.past_rows = frozenset(range(len(saved.past_rows)))
    return fresh


def _options(optimizer: Optimizer) -> dict[str, Any]:
    names = "constraints", "acquisition", "n_initial", "noise_std", "repeats"
    return {name: getattr(optimizer, name) for name in names}


def _tell(optimizer: Optimizer, trial: Trial) -> None:
    optimizer.tell(trial.params, trial.value, trial.constraints, trial.noise_std)


def _identity(optimizer: Optimizer, trial: Trial) -> tuple[Any, ...]:
    return *optimizer.space.encode(trial.params), repr(trial.value)  # as text, NaN equals itself


def _problem(optimizer: Optimizer) -> tuple[Any, ...]:
    return optimizer.space.dimensions, optimizer.direction
