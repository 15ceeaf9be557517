"""Going on from checkpoints, and from files of earlier releases.

The files in ``tests/saved/0.1.0/optimize`` were written by 0.1.0, and are never made again.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from livegp import load, minimize

pytestmark = pytest.mark.usefixtures("in_empty_folder")

SAVED = Path(__file__).resolve().parents[1] / "saved/0.1.0/optimize"
PAST = [({"x": x}, (x - 0.3) ** 2) for x in (0.0, 0.5, 0.5, 1.0)] + [({"x": 0.9}, np.nan)]


def run(budget, f=lambda p: (p["x"] - 0.3) ** 2, **options):
    """Return the search, and how often it called `f`."""
    calls = []
    found = minimize(
        lambda p: calls.append(p) or f(p), {"x": (0, 1)}, budget, checkpoint="run.lgp", progress=False, **options
    )
    return found, len(calls)


def test_past_results_may_be_repeated_left_out_or_added_to():
    assert [run(3, past=PAST)[1], run(5, past=PAST[::-1])[1], run(8)[1]] == [3, 2, 3]
    found, calls = run(8, past=[({"x": 0.7}, -5.0), *PAST])
    assert calls == 0 and len(found.trials) == 14 and load("run.lgp").best.seen.value == -5
    assert run(9)[1] == 1


@pytest.mark.parametrize("past", [[], PAST])
def test_a_mended_function_starts_over(past):
    if past:
        run(12, lambda p: p["typo"], past=past)
    for _ in range(0 if past else 2):
        with pytest.raises(RuntimeError, match="KeyError"):
            run(12, lambda p: p["typo"])
    found, calls = run(12)
    assert calls == 12 and len(found.trials) == 12 + len(past) and found.best.value < 1e-4
    assert not any(trial.error for trial in load("run.lgp").trials)


def test_true_failures_are_kept():
    first = run(4, lambda p: np.nan)[0]
    found, calls = run(6, lambda p: np.nan)
    assert calls == 3 and [trial.params for trial in found.trials[:4]] == [trial.params for trial in first.trials]
    assert len(found.trials) == 6


def test_a_checkpoint_of_the_first_release_goes_on():
    """It holds `PAST` and 8 evaluations."""
    shutil.copy(SAVED / "checkpoint.lgp", "run.lgp")
    assert [run(10, past=PAST)[1], run(11)[1]] == [2, 1] and load("run.lgp").best.value < 1e-6


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("penalised", lambda a, b: 1e10 if a > 0.6 else 1 + (a - 0.4) ** 2 + (b - 0.3) ** 2),
        ("steep", lambda a, b: np.exp(100 * ((a - 0.4) ** 2 + (b - 0.3) ** 2))),
    ],
)
def test_models_that_the_first_release_learned_wrongly_recover(name, f):
    """Each holds 30 evaluations of `f` on the unit square, and one pending point."""
    optimizer = load(SAVED / f"{name}.lgp")
    best = optimizer.best
    assert len(optimizer.trials) == 30 and best.value == best.seen.value == pytest.approx(best.mean, rel=0.01)
    for _ in range(15):
        point = (optimizer.pending or [optimizer.ask()])[0]
        optimizer.tell(point, f(**point))
    assert optimizer.best.value < 1.001
