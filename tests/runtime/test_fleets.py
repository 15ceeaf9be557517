"""Many keys in one process and its workers."""

import copy
import os
import pickle
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import pytest
from commands import livegp, started, wait_until, write
from threadpoolctl import threadpool_info

from livegp import StreamGP, load
from livegp.runtime import models, seen, workers
from livegp.runtime.state import State
from livegp.storage import shelved, stash, write_archive

pytestmark = pytest.mark.usefixtures("in_empty_folder")
RUN = "--time t --key k --target y"


def lines(keys, times):
    return ["t,k,y\n", *(f"{t},s{k},{np.sin(t + k) + k:.3f}\n" for t in times for k in range(keys))]


def test_a_young_key_is_small_and_a_resume_touches_only_the_keys_that_it_is_given(monkeypatch):
    livegp(f"run {write('a.csv', lines(30, range(12)))} {RUN} --state s")
    before, unpacked, unpack = Path("s").read_bytes(), [], shelved.unpack
    assert len(before) < 30 * 20_000
    monkeypatch.setattr(shelved, "unpack", lambda *given: unpacked.append(unpack(*given)) or unpacked[-1])
    summary = livegp(f"run {write('b.csv', ['t,k,y', chr(10), '12,s7,7', chr(10)])} --state s").stderr
    assert "Models    30" in summary
    assert sum(hasattr(value, "model") for value in unpacked) == 2  # the first, to check the columns, and s7
    after = Path("s").read_bytes()
    assert after[100 : len(before)] == before[100:]
    assert len(after) - len(before) < 25_000


def test_models_that_are_packed_between_rows_give_the_same_results(monkeypatch):
    expected = livegp(f"run {write('all.csv', lines(4, range(30)))} {RUN}")
    monkeypatch.setattr(models, "ALWAYS_AWAKE", 1)
    for start in 0, 10, 20:
        found = livegp(f"run {write('part.csv', lines(4, range(start, start + 10)))} {RUN} --state s --out o.csv")
    assert Path("o.csv").read_text() == expected.stdout
    assert found.stderr.partition("RMSE")[2][:20] == expected.stderr.partition("RMSE")[2][:20]


def test_packed_models_take_little_memory_until_and_while_they_are_saved(monkeypatch):
    monkeypatch.setattr(stash, "_MEMORY_KILOBYTES", 100)
    values, rng = shelved.Shelved(), np.random.default_rng(0)
    shelved.pack(0)  # which imports its codec
    tracemalloc.start()
    for turn in range(300):
        values.put_stashed(str(turn % 100), values.stash.put(shelved.pack(last := rng.random(10_000))), [turn])
    pages = values.stash._database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    assert pages.fetchone()[0] < 110 * last.nbytes
    values.save("s", None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * last.nbytes
    assert values["99"].tolist() == last.tolist()


def test_workers_give_the_same_results_and_state(monkeypatch):
    command = f"run {write('a.csv', lines(5, range(20)))} {RUN}"
    expected = livegp(f"{command} --workers 1 --state one").stdout
    monkeypatch.setattr(workers, "_POOL_SECONDS", 0)
    monkeypatch.setattr(models.ModelStore, "learn", None)
    assert livegp(f"{command} --workers 2 --state two").stdout == expected
    one, two = ({key: model.predict_one().mean for key, model in load(name).items()} for name in ("one", "two"))
    assert list(one.items()) == list(two.items())


@pytest.mark.skipif(os.name != "posix", reason="counts on how POSIX starts processes")
def test_workers_end_when_the_run_is_killed():
    with started(f"run {write('a.csv', lines(2000, range(2)))} {RUN} --workers 2 --out o.csv") as process:
        wait_until(lambda: len(psutil.Process(process.pid).children()) >= 3)  # with the tracker of their resources
        children = psutil.Process(process.pid).children()
    wait_until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))


def test_a_fleet_loads_as_a_dict_whose_models_stay_changed():
    livegp(f"run {write('a.csv', lines(3, range(8)))} {RUN} --state s")
    fleet = load("s")
    assert isinstance(fleet, dict)
    fleet["s0"].learn_one(None, 0.5, 8)
    for again in fleet, dict(fleet), fleet.copy(), fleet | {}, copy.copy(fleet), pickle.loads(pickle.dumps(fleet)):
        assert [type(model) for model in again.values()] == [StreamGP] * 3
        assert again["s0"].scores().rows == again["s1"].scores().rows + 1


def test_a_fleet_that_was_saved_whole_goes_on(monkeypatch):
    livegp(f"run {write('a.csv', lines(3, range(8)))} {RUN} --state s --out o.csv")
    state = State.read("s")
    with monkeypatch.context() as patch:
        patch.setattr(models.ModelStore, "is_fleet", False)
        write_archive("s", {}, state)
    livegp(f"run {write('b.csv', lines(2, range(8, 12)))} --state s --out o.csv")
    whole = write("all.csv", lines(3, range(8)) + lines(2, range(8, 12))[1:])
    assert Path("o.csv").read_text() == livegp(f"run {whole} {RUN}").stdout
    assert list(load("s")) == ["s0", "s1", "s2"]


def test_a_half_written_line_of_a_fleet_is_undone():
    whole = "".join(lines(2, range(6)))
    livegp(f"run {write('a.csv', whole[:-2])} {RUN} --state s --out o.csv")
    livegp(f"run {write('a.csv', whole)} --state s --out o.csv")
    assert Path("o.csv").read_text() == livegp(f"run a.csv {RUN}").stdout


def test_a_damaged_model_is_named():
    livegp(f"run {write('a.csv', lines(2, range(8)))} {RUN} --state s")
    data = Path("s").read_bytes()
    Path("s").write_bytes(data[:500] + bytes(8) + data[508:])
    assert "'s0' from the state: it is damaged" in livegp("inspect s", fails=True).stderr


def test_spans_hold_each_series_times_and_leave_its_widest_gaps_open(monkeypatch):
    monkeypatch.setattr(seen, "_MOST_GAPS", 4)
    rng = np.random.default_rng(0)
    series, times = rng.integers(0, 5, 200).astype(np.uint64), rng.random(200)
    spans = seen.united(series, times, times)
    for code in range(5):
        own, found = np.sort(times[series == code]), spans[spans["series"] == code]
        cuts = np.sort(np.diff(own).argsort()[-4:])
        assert found["first"].tolist() == own[[0, *cuts + 1]].tolist()
        assert found["last"].tolist() == own[[*cuts, -1]].tolist()


def test_a_worker_keeps_blas_to_one_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with ProcessPoolExecutor(1, get_context("spawn"), workers._start_worker) as pool:
        libraries = pool.submit(threadpool_info).result()
    assert {library["num_threads"] for library in libraries if library["user_api"] == "blas"} == {1}
