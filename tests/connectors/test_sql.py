"""Against SQLite, and a real PostgreSQL started here on loopback."""

import io
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from commands import livegp, log_lines, messages, started, wait_until, write
from postgres import INITDB, PASSWORD, USER, running_postgres

sa = pytest.importorskip("sqlalchemy", reason="SQL tests need: pip install 'livegp[sql]'")
pytestmark = pytest.mark.usefixtures("in_empty_folder")

from livegp.connectors import open_sink, open_source  # noqa: E402
from livegp.connectors.protocols import Context, Results, Undelivered  # noqa: E402
from livegp.connectors.sql import source as polling  # noqa: E402
from livegp.connectors.sql import window  # noqa: E402
from livegp.tables import ReadOptions  # noqa: E402

LINES = log_lines(90)
ROWS = [(t, float(x), float(y)) for t, x, y in (line.split(",") for line in LINES[1:])]
RUN = "run sqlite:///plant.db --table readings --time t --target y --out sqlite:///plant.db"


def sql(statement, rows=None):
    with closing(sqlite3.connect("plant.db")) as connection, connection:
        return (connection.execute(statement) if rows is None else connection.executemany(statement, rows)).fetchall()


def add(rows):
    sql("CREATE TABLE IF NOT EXISTS readings (id INTEGER PRIMARY KEY, t TEXT, x REAL, y REAL)")
    sql("INSERT INTO readings (t, x, y) VALUES (?, ?, ?)", rows)


def means_from_file():
    text = livegp("run --time t --target y", write("log.csv", LINES)).stdout
    return np.genfromtxt(io.StringIO(text), delimiter=",", names=True)["mean"].tolist()


def test_a_table_gives_a_files_results_in_time_order_and_goes_on_from_its_cursor():
    add(ROWS[:50][::-1])
    assert "id, which orders the rows" in livegp(f"{RUN} --state s").stderr
    add(ROWS[50:])
    assert "40 read" in livegp(f"{RUN} --state s").stderr
    assert "0 read" in livegp(f"{RUN} --state s").stderr
    expected = [(number, row[0], mean) for number, (row, mean) in enumerate(zip(ROWS, means_from_file(), strict=True))]
    assert sql("SELECT result_id, t, mean FROM results") == expected


def test_a_state_that_has_had_an_export_skips_it_however_old(monkeypatch):
    monkeypatch.setattr("livegp.runtime.seen.ROUND_ROWS", 8)
    livegp("run --time t --target y --state s", write("log.csv", LINES[:61]))
    add(ROWS)
    livegp(f"{RUN} --state s")
    assert sql("SELECT mean FROM results") == [(mean,) for mean in means_from_file()[60:]]


def test_tags_and_lab_results_come_from_two_tables():
    sql("CREATE TABLE tags (t TEXT, tag TEXT, value REAL)")
    sql("INSERT INTO tags VALUES (?, 'x', ?)", [row[:2] for row in ROWS])
    sql("CREATE TABLE lab (id INTEGER PRIMARY KEY, sampled TEXT, y REAL)")
    sql("INSERT INTO lab (sampled, y) VALUES (?, ?)", [row[::2] for row in ROWS[::3]])
    livegp(f"{RUN} --table tags --tag tag --value value --lab sqlite:///plant.db --lab-table lab")
    assert sql("SELECT t, y FROM results WHERE y IS NOT NULL") == [row[::2] for row in ROWS[::3]]


def test_a_watch_reads_and_writes_a_database():
    add(ROWS)
    watch = "watch --time t --reference 60"
    livegp(f"{watch} sqlite:///plant.db --table readings --out sqlite:///plant.db")
    lines = [line.split(",") for line in livegp(watch, write("log.csv", LINES)).stdout.splitlines()[1:]]
    assert sql("SELECT t, score FROM results") == [(t, float(score) if score else None) for t, score, *_ in lines]


def test_names_are_quoted_and_values_bound():
    table, key = 'read"ings; --', "pump '); DROP TABLE x; -- 100% :a"
    sql('CREATE TABLE "read""ings; --" ("the: time" REAL, "order" TEXT, "50% ?" REAL)')
    sql('INSERT INTO "read""ings; --" VALUES (?, ?, ?)', [(1, key, 2.0), (2, key, None)])
    options = "--time", "the: time", "--key", "order", "--target", "50% ?", "--out", "sqlite:///plant.db"
    livegp("run sqlite:///plant.db --table", table, *options, "--out-table", "group by")
    assert sql('SELECT "the: time", "order", y FROM "group by"') == [(1, key, 2.0), (2, key, None)]
    query = """SELECT * FROM "read""ings; --" WHERE "order" LIKE '%100% :a' -- all of them"""
    livegp("run sqlite:///plant.db --query", query, *options)
    assert len(sql("SELECT * FROM results")) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--table reading", "Its tables are: 'readings'"),
        ("--query SELECT", "Cannot use sqlite:///plant.db"),
        ("--cursor x --table readings --out-table readings", "something other than this run's results"),
        ("--table readings --report plant.db", "also an input"),
        ("--table readings --state plant.db", "also an input"),
        ("--table readings --out postgresql://me:hunter2@127.0.0.1/db", "LIVEGP_SQL_PASSWORD"),
        ("--table readings --out postgresql://127.0.0.1/db?password=hunter2", "LIVEGP_SQL_PASSWORD"),
        ("--table readings --out nosuch://127.0.0.1/db", "not an address that livegp knows"),
        ("--table readings --out a.csv --out-table a", "--out-table needs a database"),
    ],
)
def test_a_mistake_is_named_and_harms_nothing(options, message):
    add(ROWS)
    said = livegp(f"{RUN.replace('--table readings', '')} {options}", fails=True).stderr
    assert message in said and "hunter2" not in said
    assert sql("SELECT t, x, y FROM readings") == ROWS


def test_results_that_a_run_does_not_account_for_are_kept():
    add(ROWS[:10])
    livegp(f"{RUN} --state s")
    backup = Path("s").read_bytes()
    add(ROWS[10:])
    livegp(f"{RUN} --state s")
    Path("s").write_bytes(backup)
    for state in "", "--state new", "--state s":
        assert "does not account for" in livegp(f"{RUN} {state}", fails=True).stderr
    assert len(sql("SELECT * FROM results")) == len(ROWS)


def test_dates_that_do_not_sort_need_a_cursor():
    add([("31/01/2024", 0, 1), ("01/02/2024", 1, 2)])
    assert "--cursor" in livegp(RUN, fails=True).stderr
    livegp(f"{RUN} --cursor id")
    assert sql("SELECT t FROM results") == [("2024-01-31",), ("2024-02-01",)]


@pytest.mark.parametrize("key", ["id INTEGER PRIMARY KEY,", ""], ids=["with a key", "without"])
def test_each_row_comes_once_whatever_is_late_equal_deleted_or_interrupted(key, monkeypatch):
    for module, name, value in (window, "BLOCK_ROWS", 4), (window, "BLOCKS", 16), (polling, "BLOCK_ROWS", 6):
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(polling, "_PAGE_ROWS", 10)
    sql(f"CREATE TABLE readings ({key} t REAL, y REAL)")
    rng, saved, written, read = np.random.default_rng(0), {}, [(1e9, -1.0)], []  # one is stamped far in the future
    sql("INSERT INTO readings (t, y) VALUES (?, ?)", written)
    for now in range(60):
        times = now - rng.integers(0, 50 if key else 4, rng.integers(0, 30 if now == 9 else 8))
        rows = [(float(t), float(rng.integers(3))) for t in times]
        sql("INSERT INTO readings (t, y) VALUES (?, ?)", rows)
        written += rows
        source = open_source("sqlite:///plant.db#table=readings", False, saved, Context(print, bool, None, 0, []))
        for table in source.tables(ReadOptions(order_by="t"), ["t", "y"], lambda: None):
            for block in table:
                if now % 2 == 0 and rng.random() < 0.5:
                    break  # killed before these rows were stored
                read += zip(*(map(float, block.cells(column)) for column in (0, 1)), strict=True) if len(block) else []
                saved |= source.cursor
                source.commit()
        if now % 10 == 9:
            sql(f"DELETE FROM readings WHERE t = {now - 5} AND rowid < (SELECT max(rowid) FROM readings)")
    assert saved[saved["slots"][0]][1] > 0 and sorted(read) == sorted(written)


@pytest.fixture
def short_window(monkeypatch):
    for name, value in ("BLOCK_ROWS", 2), ("BLOCKS", 4), ("SPANS", 5):
        monkeypatch.setattr(window, name, value)


@pytest.mark.parametrize("key", ["", ", PRIMARY KEY (t)", ", id INTEGER PRIMARY KEY"])
def test_a_row_too_late_to_be_found_stops_the_run_until_it_is_given_up(key, short_window):
    sql(f"CREATE TABLE readings (t TEXT, x REAL, y REAL {key})")
    numbered = [(*row, number) if "id" in key else row for number, row in enumerate(ROWS)]
    insert = f"INSERT INTO readings VALUES ({','.join('?' * len(numbered[0]))})"
    sql(insert, numbered[:40] + numbered[41:50] + numbered[51:80])
    livegp(f"{RUN} --state s")
    sql("DELETE FROM readings WHERE t < ?", [ROWS[5][:1]])
    livegp(f"{RUN} --state s")
    sql("DELETE FROM readings WHERE t < ?", [ROWS[9][:1]])  # which must not hide the late one
    sql(insert, [numbered[40], *numbered[80:]])
    for _ in range(2):
        assert "1 row(s) were added" in livegp(f"{RUN} --state s", fails=True).stderr
    assert "are skipped" in livegp(f"{RUN} --state s --overlap skip").stderr
    livegp(f"{RUN} --state s")
    assert len(sql("SELECT * FROM results")) == 88
    sql(insert, [numbered[50]])
    assert "1 row(s) were added" in livegp(f"{RUN} --state s --follow", fails=True).stderr


def test_learning_goes_on_while_the_table_of_results_is_away(monkeypatch):
    monkeypatch.setattr("livegp.connectors.sql.sink._STALL_SECONDS", 0.01)
    sink = open_sink("sqlite:///plant.db?timeout=0", Context(print, bool, None, 0, []))
    with closing(sink), closing(sqlite3.connect("plant.db")) as other:
        sink.start(["alarm"], None)
        other.execute("BEGIN EXCLUSIVE")
        for number in range(3):
            sink.write(Results(number, {"alarm": np.array([number == 1])}, {}))
        with pytest.raises(Undelivered):
            sink.commit(0.01, is_last=False)
        other.rollback()
        assert sink.commit(0, is_last=True)["next"] == 3
    assert sql("SELECT * FROM results") == [(0, 0), (1, 1), (2, 0)]


@pytest.mark.skipif(not INITDB, reason="this needs a server: apt install postgresql")
def test_postgresql_through_kills_a_restart_and_a_late_commit(monkeypatch, short_window):
    monkeypatch.setenv("LIVEGP_SQL_USERNAME", USER)
    with running_postgres() as server:
        engine = sa.create_engine(server.url, poolclass=sa.NullPool)
        insert = sa.text("INSERT INTO plant.readings (t, x, y) VALUES (CAST(:t || 'Z' AS timestamptz), :x, :y)")

        def execute(statement, rows=None):
            with engine.begin() as connection:
                found = connection.execute(statement, rows and [dict(zip("txy", row, strict=True)) for row in rows])
                return found.all() if found.returns_rows else None

        def results():
            exists = sa.inspect(engine).has_table("results")
            return execute(sa.text("SELECT result_id, y, mean, t FROM results ORDER BY 1")) if exists else []

        execute(sa.text("CREATE SCHEMA plant"))
        execute(sa.text("CREATE TABLE plant.readings (id serial PRIMARY KEY, t timestamptz, x numeric, y float8)"))
        command = f"run {server.address} --table plant.readings --time t --target y --out {server.address} --state s"
        monkeypatch.setenv("LIVEGP_SQL_PASSWORD", "hunter2")
        said = livegp(command, fails=True).stderr
        assert "LIVEGP_SQL_PASSWORD" in said and "hunter2" not in said and USER not in said
        monkeypatch.setenv("LIVEGP_SQL_PASSWORD", PASSWORD)

        execute(insert, ROWS[:30])
        with started(f"{command} --follow"):
            wait_until(lambda: len(results()) == 30)
            execute(insert, ROWS[30:50])
        with started(f"{command} --follow"):
            wait_until(lambda: len(results()) == 50)
            server.stop()
            wait_until(lambda: "Trying again" in messages())
            server.start()
            with engine.begin() as slow:
                slow.execute(insert, dict(zip("txy", ROWS[88], strict=True)))
                execute(insert, [*ROWS[50:88], ROWS[89]])
                wait_until(lambda: len(results()) == 89)
            wait_until(lambda: len(results()) == 90)
        livegp(command)
        execute(sa.text("CREATE TABLE rounded AS SELECT (n / 10.0)::real t, n y FROM generate_series(1, 60) n"))
        rounded = f"run {server.address} --table rounded --time t --target y --state r"
        assert "60 read" in livegp(rounded).stderr and " 0 read" in livegp(rounded).stderr
        long = "Température " * 6
        for count in 61, 71:
            write("log.csv", [f"t,{long}1,{long}2\n", *LINES[1:count]])
            livegp(f"watch log.csv --time t --reference 50 --state w --out {server.address} --out-table wide")
        last = execute(sa.text("SELECT * FROM wide WHERE result_id = 69"))[0]
        empty = [name for name, value in last._mapping.items() if value is None]
        assert len(last) == 19 and empty == ["kind", "third"]  # no alarm, and only two sensors
        numbers, readings, means, times = zip(*results(), strict=True)
    assert numbers == tuple(range(90)) and readings == tuple(y for *_, y in [*ROWS[:88], ROWS[89], ROWS[88]])
    assert list(means[:88]) == means_from_file()[:88]
    assert times[0].isoformat() == "2024-01-01T01:00:00+01:00"
    assert not any(secret.encode() in path.read_bytes() for path in Path().iterdir() for secret in (USER, PASSWORD))
