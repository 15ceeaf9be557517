"""Replaying a fleet on a real cluster gives what one process gives."""

import os
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
from commands import livegp

from livegp import StreamGP, load
from livegp.runtime.sensor import Sensor

pd = pytest.importorskip("pandas")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

from livegp.cluster import replay  # noqa: E402
from livegp.cluster.fleet import ClusterWorkers  # noqa: E402

pytestmark = pytest.mark.usefixtures("client", "by_value")

KEYS, ROWS = 6, 1200
COLUMNS = "--key sensor --target y --time t"
NAMES = {"key": "sensor", "target": "y", "time": "t"}
RAISES, KILLS = 1111.0, 2222.0


def fleet():
    rng = np.random.default_rng(0)
    sensor, x = rng.integers(KEYS, size=ROWS), rng.uniform(-2, 2, ROWS)
    y = np.where(rng.random(ROWS) < 0.05, np.nan, sensor + np.sin(2 * x) + 0.1 * rng.normal(size=ROWS))
    t = pd.date_range("2024-01-01", periods=ROWS, freq="min")
    return pd.DataFrame({"t": t, "sensor": [f"pump{i}" for i in sensor], "x": x, "y": y})


FLEET = fleet()


class Faults(distributed.WorkerPlugin):
    """Makes one reading raise in its model, and another kill its worker the first time."""

    name = "faults"

    def __init__(self, mark):
        self.mark = mark

    def setup(self, worker):
        learn = self.learn = Sensor.learn

        def faulty(sensor, batch, *others):
            results, y = learn(sensor, batch, *others), batch.y
            if RAISES in y:
                raise FloatingPointError("broken")
            if KILLS in y and not os.path.exists(self.mark):
                Path(self.mark).touch()
                os._exit(1)
            return results

        Sensor.learn = faulty

    def teardown(self, worker):
        Sensor.learn = self.learn


@pytest.fixture
def faults(client, tmp_path):
    client.register_plugin(Faults(str(tmp_path / "killed")))
    yield
    client.unregister_worker_plugin("faults")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def on_cluster(client):
    return f"{COLUMNS} --scheduler {client.scheduler.address}"


def one_process(frame):
    frame.to_parquet("whole.parquet")
    livegp(f"run whole.parquet {COLUMNS} --out one.csv")
    return Path("one.csv").read_text()


def test_partitions_give_the_same_bytes_though_a_worker_is_killed_and_a_live_run_goes_on(on_cluster, faults):
    frame = FLEET.assign(y=FLEET.y.mask(FLEET.index == 500, KILLS))
    dd.from_pandas(frame[:900], npartitions=12).to_parquet(os.path.abspath("history"))
    summary = livegp(f"run history {on_cluster} --state fleet.lgp --out fleet.csv").stderr
    assert Path("killed").exists()
    found = [StreamGP().learn_many(s[["x"]], s.y, s.t) for _, s in frame[:900].groupby("sensor")]
    learned, held = np.sum([(part.learned.sum(), part.held.sum()) for part in found], axis=0)
    assert f"900 read: {learned + held} learned or held ({held} held as outliers)" in summary
    frame[800:].to_parquet("later.parquet")
    assert "100 already learned" in livegp("run later.parquet --state fleet.lgp --out fleet.csv").stderr
    assert Path("fleet.csv").read_text() == one_process(frame)


def test_a_backfill_goes_on_from_a_live_state_and_learns_nothing_twice(on_cluster):
    FLEET[:500].to_csv("log.csv", index=False)
    livegp(f"run log.csv {COLUMNS} --state fleet.lgp --out fleet.jsonl")
    FLEET.to_csv("log.csv", index=False)
    for known in "500", "1,200":
        assert (
            f"{known} already learned" in livegp(f"run log.csv {on_cluster} --state fleet.lgp --out fleet.jsonl").stderr
        )
    livegp(f"run log.csv {COLUMNS} --out one.jsonl")
    assert Path("fleet.jsonl").read_text() == Path("one.jsonl").read_text()


def test_a_dask_frame_gives_the_models_and_results_of_plain_loops():
    frame, gap = dd.from_pandas(FLEET.set_index("t"), npartitions=5), FLEET.t[240:480]
    done = replay(frame.map_partitions(lambda rows: rows[~rows.index.isin(gap)]), **NAMES, state="fleet.lgp")
    kept, results, saved = FLEET.drop(range(240, 480)), done.results.compute(), load("fleet.lgp")
    assert results.t.tolist() == kept.t.tolist()
    assert len(done.models) == KEYS
    for key, rows in kept.groupby("sensor"):
        model = StreamGP()
        expected = model.learn_many(rows[["x"]], rows.y, rows.t)
        np.testing.assert_array_equal(results[results.sensor == key]["mean"], expected.mean)
        assert len({each.predict_one({"x": 0.5}).mean for each in (model, done.models[key], saved[key])}) == 1


def test_a_folder_partitioned_by_sensor():
    FLEET.assign(sensor=FLEET.sensor.str[4:].astype(int)).to_parquet("history", partition_cols=["sensor"])
    ours, theirs = (replay(source, **NAMES, inputs=[], noise_std=0.5).models for source in ("history", FLEET))
    assert [ours[str(i)].forecast(1).mean for i in range(KEYS)] == [
        theirs[f"pump{i}"].forecast(1).mean for i in range(KEYS)
    ]


def test_a_failing_model_is_reported_spares_the_others_and_can_be_caught_up(on_cluster, faults):
    key = FLEET.sensor[700]
    FLEET.assign(y=FLEET.y.mask(FLEET.index == 700, RAISES)).to_parquet("bad.parquet")
    message = livegp(f"run bad.parquet {on_cluster} --state fleet.lgp --out fleet.csv", fails=True).stderr
    assert f"The model of '{key}' failed" in message
    FLEET[FLEET.sensor == key].to_parquet("mended.parquet")
    livegp("run mended.parquet --state fleet.lgp --out mended.csv")
    others = [line for line in Path("fleet.csv").read_text().splitlines() if key not in line]
    mended = Path("mended.csv").read_text().splitlines()[1:]
    assert sorted(others + mended) == sorted(one_process(FLEET).splitlines())


def test_bad_rows_are_named_with_their_sensor_and_skipped(caplog):
    frame = FLEET.assign(y=FLEET.y.astype(object).mask(FLEET.index == 1000, "jammed"))
    done = replay(dd.from_pandas(frame, npartitions=4), **NAMES)
    assert "line 1001" in caplog.text
    assert f"sensor '{FLEET.sensor[1000]}'" in caplog.text
    assert len(done.results) == ROWS - 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("- --key sensor", "complete files"), ("log.csv", "--key"), ("log.csv --key sensor --follow", "one process")],
)
def test_what_a_cluster_cannot_do_is_refused(client, arguments, message):
    FLEET.to_csv("log.csv", index=False)
    assert message in livegp(f"run {arguments} --target y --scheduler {client.scheduler.address}", fails=True).stderr


def test_an_interrupted_replay_is_finished_by_the_same_command(on_cluster, monkeypatch):
    expected, learn = one_process(FLEET), ClusterWorkers.learn
    dd.from_pandas(FLEET, npartitions=3).to_parquet(os.path.abspath("history"))
    command = f"run history {on_cluster} --state fleet.lgp --out fleet.csv"
    with monkeypatch.context() as patch:
        patch.setattr("livegp.runtime.runner._STOP_SECONDS", -1)  # or so short a round would be finished first
        patch.setattr(ClusterWorkers, "learn", lambda *given: signal.raise_signal(signal.SIGINT) or learn(*given))
        assert "Stopped before the end" in livegp(command, fails=True).stderr
    assert load("fleet.lgp") == {}
    livegp(command)
    assert Path("fleet.csv").read_text() == expected


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("livegp.cluster.fleet._CONNECT_SECONDS", 0.5)
    FLEET.to_csv("log.csv", index=False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        message = livegp(f"run log.csv {COLUMNS} --scheduler {address}", fails=True).stderr
    assert f"No Dask scheduler answers at {address}" in message


def test_newest_first_is_turned_round(on_cluster):
    FLEET[::-1].to_csv("falling.csv", index=False)
    assert livegp(f"run falling.csv {on_cluster}").stdout == livegp(f"run falling.csv {COLUMNS}").stdout
    assert replay(FLEET[::-1], **NAMES).results.compute().t.tolist() == FLEET.t.tolist()


def test_rounds_give_the_same_bytes(on_cluster, monkeypatch):
    monkeypatch.setattr("livegp.cluster.fleet._ROUND_ROWS", 300)
    dd.from_pandas(FLEET, npartitions=8).to_parquet(os.path.abspath("history"))
    assert livegp(f"run history {on_cluster}").stdout == one_process(FLEET)


def test_a_client_need_not_be_the_default(client):
    frame = dd.from_pandas(FLEET, npartitions=2)
    with (
        distributed.Client(client.scheduler.address, set_as_default=False) as own,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(distributed.client, "_global_clients", {})
        assert len(own.compute(replay(frame, **NAMES, client=own).results).result()) == ROWS


def test_a_parent_folder_is_no_column():
    os.mkdir("line=3")
    dd.from_pandas(FLEET, npartitions=2).to_parquet(os.path.abspath("line=3/history"))
    assert "Inputs    x\n" in replay(os.path.abspath("line=3/history"), **NAMES).summary
