"""Signals and other threads never find, or leave, a model halfway through a call."""

import copy
import itertools
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from livegp import EnKFGP, StreamGP, load
from livegp.core.interrupts import Uninterrupted

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (1200, 2))
Y = np.sin(X[:, 0]) + X[:, 1] + 0.05 * RNG.normal(size=len(X))


@pytest.fixture(autouse=True)
def stop_signals():
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def future(model):
    """What the model does next, its clock included."""
    return [*model.forecast(2).time, *model.learn_many(X[-4:], Y[-4:]).mean, model.scores().rows]


def interrupt(call, model, moment):
    """Raise a signal at the given one of the places where Python looks for them. Return whether it got so far."""
    places = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(places) == moment:
            signal.raise_signal(signal.SIGINT if moment % 2 else signal.SIGTERM)

    try:
        sys.setprofile(profile)
        call(model)
        sys.setprofile(None)
    except KeyboardInterrupt:
        return True
    assert next(places) <= moment, "the signal was lost"
    return False


CALLS = {
    "one": lambda model: model.learn_one(X[90], Y[90], 90.0),
    "late": lambda model: model.learn_one(X[90], Y[90], 0.5),
    "many": lambda model: model.learn_many(X[90:93], Y[90:93], [90, 91, 92]),
    "batch": lambda model: model.learn_batch(X[90:93], Y[90:93], [90, 91, 92]),
}


@pytest.mark.parametrize(
    ("new", "rows", "call"),
    [
        *((StreamGP, rows, "one") for rows in (0, 1, 30)),  # the first row, one that brings a refit, and a plain one
        (StreamGP, 30, "late"),
        (StreamGP, 1, "many"),
        (EnKFGP, 4, "one"),
        (EnKFGP, 4, "batch"),
    ],
)
def test_an_interrupted_call_learns_all_or_nothing(new, rows, call):
    start = new()
    start.learn_many(X[:rows], Y[:rows], np.arange(rows))
    CALLS[call](finished := copy.deepcopy(start))
    outcomes = future(copy.deepcopy(start)), future(finished)
    for moment in [*range(0, 24, 1 if new is StreamGP and call == "one" and rows else 6), *(2 ** np.arange(5, 20))]:
        if not interrupt(CALLS[call], model := copy.deepcopy(start), moment):
            break
        assert future(model) in outcomes
    assert moment > 8


def test_signals_wait_for_the_end_and_handlers_come_back():
    steps = []
    with pytest.raises(KeyboardInterrupt), Uninterrupted():
        with Uninterrupted():
            signal.raise_signal(signal.SIGINT)
        steps.append("finished")
    assert steps == ["finished"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_threads_see_only_whole_calls(new, tmp_path):
    model, alone, seen = new(), new(), []

    def look():
        while not learner.done():
            model.save(tmp_path / "model")
            seen.extend([load(tmp_path / "model"), pickle.loads(pickle.dumps(model))])
            assert np.isfinite([model.predict_one(X[0]).mean, model.forecast(2).mean[0]]).all()
            assert isinstance(model.hyperparameters, dict)

    def learn():
        for row in range(100):
            model.learn_one(X[row], Y[row])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as pool:
            learner = pool.submit(learn)
            pool.submit(look).result(), learner.result()
    finally:
        sys.setswitchinterval(interval)
    expected = alone.learn_many(X[:110], Y[:110]).mean
    for saved in [*seen[:: len(seen) // 4 + 1], model]:
        row = int(saved.forecast(1).time[0])
        np.testing.assert_array_equal(saved.learn_many(X[row:110], Y[row:110]).mean, expected[row:])


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_two_learning_threads_lose_no_row(new):
    model = new()
    with ThreadPoolExecutor(2) as pool:
        assert len(list(pool.map(model.learn_one, X[:400], Y[:400]))) == 400
    assert model.forecast(1).time == [400]
    assert model.predict_one([1.0, 1.0]).mean == pytest.approx(np.sin(1) + 1, abs=0.1)
