"""``livegp suggest``, for someone with a spreadsheet."""

import csv
import io
from pathlib import Path

import openpyxl
import pytest
from commands import livegp, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")

SPACE = """
maximize: yield
inputs:
  temperature: [20, 80]
  minutes: {low: 5, high: 60, integer: true}
  catalyst: [Pd, None, "=Ni"]
constraints:
  - temperature + minutes <= 120
"""
HEADER = ["temperature", "minutes", "catalyst", "yield"]


def rows(result):
    return list(csv.reader(io.StringIO(result.stdout)))[1:]


def measured(row):
    value = 90 - (float(row[0]) - 62) ** 2 / 50 - (int(row[1]) - 30) ** 2 / 40 - 10 * (row[2] != "None")
    return [*row[:3], f"{value:.4f}"]


def saved(table, name="results.csv", header=HEADER):
    return write(name, [",".join(row) + "\n" for row in [header, *table]])


@pytest.fixture
def table(in_empty_folder):
    write("space.yaml", [SPACE])
    return [measured(row) for row in rows(livegp("suggest space.yaml -n 12"))]


def test_pasting_rows_in_round_after_round_finds_the_best(table):
    for _ in range(6):
        result = livegp("suggest space.yaml", saved(table), "-n", 3)
        table += map(measured, rows(result))
    assert len({tuple(row) for row in table}) == 30 and max(float(row[3]) for row in table) > 89.9
    assert all(float(row[0]) + int(row[1]) <= 120 and len(row[0]) <= 5 for row in table[:15])
    assert not any(row[2].startswith("=") for row in table)
    assert all(text in result.stderr for text in ("maximize yield", "27 measured", "catalyst=None", "Headroom"))


def test_files_as_spreadsheets_save_them_give_the_same_suggestions(table):
    expected = rows(livegp("suggest space.yaml", saved(table), "-n", 2))
    header = ["Run", "Catalyst", "Temperature (°C)", "Minutes", "Yield", "Notes"]
    lines = [[str(i), c.upper().lstrip("'"), t, m, y, "ok"] for i, (t, m, c, y) in enumerate(table)]
    text = "".join(";".join(line).replace(".", ",") + "\r\n" for line in [header, *lines, ["13", *[""] * 5], [""] * 6])
    Path("german.csv").write_bytes(text.encode("utf-8-sig"))
    book = openpyxl.Workbook()
    for line in [header, *([i, c.replace("=", "'="), float(t), int(m), float(y), n] for i, c, t, m, y, n in lines)]:
        book.active.append(line)
    book.save("book.xlsx")
    for name in "german.csv", "book.xlsx":
        result = livegp("suggest space.yaml -n 2", name)
        assert result.stdout.startswith(",".join(header))
        assert [[t, m, c, y] for _, c, t, m, y, _ in rows(result)] == expected


def test_blank_results_are_pending_and_failures_and_typos_are_reported(table):
    running = rows(livegp("suggest space.yaml", saved(table), "-n", 2))
    typo = [*table[0][:3], "9000"]
    result = livegp("suggest space.yaml", saved([*table, *running, ["21", "6", "Pd", "Failed"], typo]), "-n", 2)
    assert "13 measured, 1 failed, 2 still running" in result.stderr and "(line 17) far from" in result.stderr
    assert not any(row in running for row in rows(result))


def test_a_start_made_in_parts_is_the_same_start(table):
    assert [measured(row) for row in rows(livegp("suggest space.yaml", saved([]), "-n", 3))] == table[:3]
    assert [measured(row) for row in rows(livegp("suggest space.yaml", saved(table[:3]), "-n", 3))] == table[3:6]


def test_limits_on_measured_columns_and_a_bare_space_file():
    write("space.yaml", ["inputs: {x: [0, 10]}\nlimits: {heat: {max: 5}}"])
    saved([[str(x), str(x), str(x + 0.5)] for x in (0, 2, 4, 6, 8, 10)], header=["x", "gain", "heat"])
    result = livegp("suggest space.yaml results.csv --maximize")
    assert "4 on line 4" in result.stderr and float(rows(result)[0][0]) == pytest.approx(4.5, abs=0.15)
    write("space.yaml", ["x: {low: 0, high: 12, step: 2}"])
    result = livegp("suggest space.yaml results.csv --target gain -n 3")
    assert rows(result) == [["12.0", "", ""]] and "exhausted" in result.stderr
    assert "--target" in livegp("suggest space.yaml results.csv", fails=True).stderr


def test_a_rounded_mixture_counts_and_better_rows_that_do_not_are_named():
    write("space.yaml", ["inputs: {a: [0, 0.9], b: [0, 1]}\nconstraints: [a + b == 1]\nlimits: {heat: {max: 5}}"])
    lines = ["0.333,0.666,4,1", "0.5,0.5,6,1", "1,0,3,1", "0.2,0.2,2,1", "0.1,0.9,1,7", "0.3,0.3,9,1"]
    saved([line.split(",") for line in lines], header=["a", "b", "cost", "heat"])
    notes = livegp("suggest space.yaml results.csv").stderr
    assert "4 on line 2" in notes and notes.count("better, but") == 3
    assert "(line 4) better, but outside the bounds of 'a'" in notes
    assert "(line 5) better, but against the constraint 'a + b == 1'" in notes
    assert "(line 6) better, but outside the limit 'heat max'" in notes


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("maximize", "maximze", "Did you mean 'maximize'"),
        ("[20, 80]", "[80, 20]", "Input 'temperature'"),
        ("high", "hihg", "Did you mean 'high'"),
        ("Pd, ", "Pt, ", "of the results: 'catalyst' must be one of"),
        ("yield", "minutes", "is an input"),
        ("+ minutes", "+ hours", "no input 'hours'"),
    ],
)
def test_mistakes_are_named(table, old, new, message):
    write("space.yaml", [SPACE.replace(old, new)])
    assert message in livegp("suggest space.yaml", saved(table), fails=True).stderr


def test_results_are_never_overwritten(table):
    before = Path(saved(table)).read_text()
    livegp("suggest space.yaml --out results.csv", fails=True)
    livegp("suggest space.yaml results.csv --out results.csv", fails=True)
    assert Path("results.csv").read_text() == before


def test_several_goals_list_the_front_and_wait_for_every_result(table):
    write("space.yaml", [SPACE, "minimize: [cost]\n"])
    assert livegp("suggest space.yaml").stdout.splitlines()[0].split(",") == [*HEADER, "cost"]
    table = [[*row, row[0]] for row in table]
    table[0][4], table[1][3:] = "", ["failed", ""]
    result = livegp("suggest space.yaml", saved(table, header=[*HEADER, "cost"]), "-n", 2)
    done = {line: (-float(row[3]), float(row[4])) for line, row in enumerate(table[2:], 4)}
    front = {line for line, (a, b) in done.items() if not any(c < a and d < b for c, d in done.values())}
    assert {line for line in done if f"line {line}: yield=" in result.stderr} == front
    assert "maximize yield, minimize cost" in result.stderr and "10 measured, 1 failed, 1 still" in result.stderr
    assert len(rows(result)) == 2
    assert "Goal      minimize cost\n" in livegp("suggest space.yaml results.csv --target cost").stderr


def test_an_input_can_be_a_goal_beside_a_result(table):
    write("space.yaml", [SPACE, "minimize: minutes\n"])
    result = livegp("suggest space.yaml", saved(table))
    assert f"minutes={min(int(row[1]) for row in table)} at" in result.stderr and rows(result)[0][1]


def test_inputs_can_be_fixed(table):
    found = rows(livegp("suggest -n 3 --fix temperature=71.23456 --fix Catalyst=none space.yaml", saved(table)))
    assert {(row[0], row[2]) for row in found} == {("71.23456", "None")} and len({row[1] for row in found}) == 3


def test_active_learning_reports_an_error_and_no_best(table):
    write("space.yaml", [SPACE, "acquisition: active\n"])
    notes = livegp("suggest space.yaml", saved(table)).stderr
    assert "model yield" in notes and "typical error" in notes and "Best" not in notes


def test_a_starting_point_that_was_rounded_is_not_suggested_again():
    inputs = "inputs: {dose: [0, 1], heat: {low: 0, high: 99, integer: true}}\n"
    write("space.yaml", [inputs, "n_initial: 10\nconstraints: [heat <= 70]\n"])
    table = [[*row[:2], "1"] for row in rows(livegp("suggest space.yaml -n 6"))]
    table[0][0] = f"{float(table[0][0]):.2f}"  # more coarsely than the latest rows show
    later = rows(livegp("suggest space.yaml", saved(table, header=["dose", "heat", "result"]), "-n", 3))
    assert not any(a[1] == b[1] and abs(float(a[0]) - float(b[0])) < 0.01 for a in later for b in table)
