"""Rows pushed into a runner, with no source."""

from contextlib import closing

import numpy as np
import pytest

from livegp import StreamGP
from livegp.connectors.protocols import Sink
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns
from livegp.runtime.runner import Runner
from livegp.runtime.state import StateFile
from livegp.runtime.tally import Tally

TIMES = np.arange(40.0)
READINGS = np.sin(TIMES / 3)


class Numbered(Sink):
    """Keeps each result under its number, as a table with a primary key would."""

    def __init__(self):
        self.means = {}

    def write(self, results):
        self.means |= dict(enumerate(results.columns["mean"], results.first))


def post(runner, rows, role="posted"):
    runner.state.columns = runner.state.columns or Columns("y", [], ["t"], None, is_dated=False)
    runner.open()
    runner.state.ledger.begin(role, "", overlap="same")
    runner.checkpoint()
    t = TIMES[rows]
    batch = Batch(np.empty((len(t), 0)), READINGS[rows], t, list(map(str, t)), None, role=role, cursor={"at": t[-1]})
    return runner.push(batch, is_forced=True)


def test_pushed_rows_and_their_cursor_survive_a_crash_and_may_be_pushed_again(tmp_path):
    sinks = {"one": Numbered(), "other": Numbered()}
    with closing(StateFile(str(tmp_path / "s"))) as store:
        with pytest.raises(ZeroDivisionError), Runner(store.read(), store, Tally(False), sinks) as runner:
            post(runner, slice(0, 10), "typed")
            post(runner, slice(10, 25))
            raise ZeroDivisionError
        assert store.read().results == 10
        with Runner(store.read(), store, Tally(False), sinks) as runner:
            assert runner.state.sources == {"typed": {"at": 9}, "posted": {"at": 24}}
            assert post(runner, slice(10, 25)) is None
            assert post(runner, slice(20, 40)).first == 25
    expected = dict(enumerate(StreamGP().learn_many(None, READINGS, TIMES).mean))
    assert [sink.means for sink in sinks.values()] == [expected, expected]
