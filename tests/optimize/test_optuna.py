"""The sampler on real Optuna."""

import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

from livegp.adapters.optuna import LiveGPSampler

WORKER = """
import os, sys, time, optuna
from livegp.adapters.optuna import LiveGPSampler

def objective(trial):
    trial.set_user_attr("process", os.getpid())
    a = trial.suggest_int("a", 0, 30)
    time.sleep(0.03)  # the other worker now sees a trial with half of its parameters
    return (a - 11) ** 2 + (trial.suggest_int("b", 0, 30) - 23) ** 2

study = optuna.load_study(study_name="shared", storage=sys.argv[1], sampler=LiveGPSampler())
print("ready", flush=True)
input()
study.optimize(objective, n_trials=15)
"""


def study(**options):
    return optuna.create_study(sampler=LiveGPSampler(), **options)


def bowl(trial):
    return (trial.suggest_float("a", 0, 1) - 0.4) ** 2 + (trial.suggest_float("b", 0, 1) - 0.3) ** 2


def test_every_kind_of_parameter_and_a_conditional_one():
    def objective(trial):
        kind = trial.suggest_categorical("kind", [None, "tree", 3])
        cost = 1 + trial.suggest_float("depth", 0, 1) if kind == "tree" else kind is not None
        cost += (np.log10(trial.suggest_float("rate", 1e-5, 1, log=True)) + 2) ** 2 + trial.suggest_int("one", 0, 0)
        cost += np.log(trial.suggest_int("width", 1, 512, log=True) / 30) ** 2
        return -cost - trial.suggest_float("drop", 0, 0.9, step=0.3) - trial.suggest_int("n", 0, 8, step=4) / 8

    found = study(direction="maximize")
    found.optimize(objective, 45)
    assert found.best_value > -0.05


def test_a_widened_range_is_searched():
    def objective(high):
        return lambda trial: sum((trial.suggest_float(name, 0, high) - 1.2) ** 2 for name in "abc")

    found = study()
    found.optimize(objective(1), 10)
    found.optimize(objective(2), 15)
    assert found.best_value < 1e-3


def test_each_branch_is_searched():
    def objective(trial):
        kind = trial.suggest_categorical("kind", ["a", "b"])
        return sum((trial.suggest_float(f"{kind}{i}", 0, 1) - 0.3) ** 2 for i in range(3)) + 0.2 * (kind == "b")

    found = study()
    found.optimize(objective, 45)
    assert found.best_value < 1e-4


def test_a_range_that_depends_on_another_parameter_is_kept_to():
    def objective(trial):
        a = trial.suggest_float("a", 0.1, 1)
        return (a - 0.6) ** 2 + (trial.suggest_float("b", 0, a) - 0.3) ** 2

    found = study()
    found.optimize(objective, 40)
    assert found.best_value < 5e-3 and all(trial.params["b"] <= trial.params["a"] for trial in found.trials)


def test_two_processes_share_a_study(tmp_path):
    url = f"sqlite:///{tmp_path / 'study.db'}"
    shared = optuna.create_study(study_name="shared", storage=url)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", WORKER, url]
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        assert first.stdout.readline() == second.stdout.readline() == "ready\n"
        for worker in first, second:
            print(file=worker.stdin, flush=True)
    assert first.returncode == second.returncode == 0
    assert len({trial.user_attrs["process"] for trial in shared.trials}) == 2
    assert len({tuple(sorted(trial.params.items())) for trial in shared.trials}) == 30 and shared.best_value <= 1


def test_a_point_that_another_worker_claims_at_the_same_moment_is_given_up(monkeypatch):
    found = study()
    found.optimize(bowl, 8)
    rival, trial, write, claims = found.ask(), found.ask(), found._storage.set_trial_system_attr, []

    def raced(trial_id, key, value):
        write(trial_id, key, value)
        if len(claims) < 2:  # the rival also makes the same second choice
            claims.append(value)
            write(rival._trial_id, key, value)

    monkeypatch.setattr(found._storage, "set_trial_system_attr", raced)
    bowl(trial)
    assert len(claims) == 2 and trial.params != claims[-1]


def test_running_trials_with_partial_parameters_are_pending():
    found = study()
    found.optimize(bowl, 8)
    running = []
    for _ in range(4):
        found.sampler = LiveGPSampler()
        running.append(found.ask())
        running[-1].suggest_float("a", 0, 1)
    assert len({(trial.params["a"], trial.suggest_float("b", 0, 1)) for trial in running}) == 4


@pytest.mark.parametrize("outcome", [np.inf, np.nan, ZeroDivisionError, optuna.TrialPruned])
def test_failed_pruned_and_infinite_trials_are_avoided(outcome):
    def objective(trial):
        if (a := trial.suggest_float("a", 0, 1)) <= 0.7:
            return (trial.suggest_float("b", 0, 1) - 0.3) ** 2 - a
        if isinstance(outcome, type):
            raise outcome
        return outcome + trial.suggest_float("b", 0, 1)

    found = study()
    found.optimize(objective, 30, catch=ZeroDivisionError)
    assert sum(trial.params["a"] > 0.7 for trial in found.trials[10:]) <= 7 and found.best_value < -0.67


def test_constraints_are_read_from_the_trial():
    def objective(trial):
        trial.set_constraint("least", 0.6 - trial.suggest_float("a", 0, 1))
        return bowl(trial)

    found = study()
    found.optimize(objective, 25)
    assert found.best_params == pytest.approx({"a": 0.6, "b": 0.3}, abs=0.01)


def test_an_existing_study_switches_and_the_sampler_survives_pickling_threads_and_reuse():
    found = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), pruner=optuna.pruners.HyperbandPruner())
    found.optimize(bowl, 10)
    found.sampler = LiveGPSampler()
    found.optimize(bowl, 6, n_jobs=2)
    found.sampler = pickle.loads(pickle.dumps(found.sampler))
    found.optimize(bowl, 4)
    assert found.best_value < 1e-4
    small = optuna.create_study(sampler=found.sampler)
    small.optimize(lambda trial: trial.suggest_int("n", 1, 4), 7)
    assert {trial.value for trial in small.get_trials(states=[TrialState.COMPLETE])[:4]} == {1, 2, 3, 4}


def test_several_objectives_fill_the_front_within_a_constraint():
    def objective(trial):
        a, b = trial.suggest_float("a", 0, 1), trial.suggest_float("b", 0, 1)
        trial.set_constraint("a", a - 0.7)
        return a + (b - 0.5) ** 2, a**0.5 - (b - 0.5) ** 2

    found = study(directions=["minimize", "maximize"])
    found.optimize(objective, 20)
    good = [trial.params["a"] for trial in found.best_trials if abs(trial.params["b"] - 0.5) < 0.1]
    assert len(good) >= 9 and min(good) < 0.1 and 0.6 < max(good) <= 0.7


@pytest.mark.parametrize(
    ("low", "high", "log"), [(0, 2**63 - 1, False), (1, 2**64 - 1, True), (1 - 2**63, 2**63, False)]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_integer_ranges_past_the_precision_of_floats_are_searched_to_their_ends(low, high, log, sign):
    def objective(trial):
        n = trial.suggest_int("n", low, high, log=log)
        assert low <= n <= high
        return sign * (np.log2(float(n)) / 64 if log else (n - low) / (high - low)) + (sign < 0) + bowl(trial)

    found = study()
    found.optimize(objective, 22)
    assert found.best_value < 0.02
