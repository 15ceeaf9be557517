import csv
import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from livegp.tables import TableError, read_table, write_table
from livegp.tables.writer import Verbatim, csv_lines, output_format, table_writer


def test_numbers_keep_every_digit(tmp_path):
    values = np.random.default_rng(0).standard_normal(40_000) * 10.0 ** np.arange(-200, 200).repeat(100)
    values[5] = np.nan
    write_table(tmp_path / "a.csv", {"n": np.arange(40_000), "x": values, "flag": values > 0})
    read = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    np.testing.assert_array_equal(read["x"], values)
    np.testing.assert_array_equal(read["flag"], values > 0)


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", "a\t=1", '=a,"b"', "-1+A1"]
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_text_never_becomes_a_formula(text, delimiter, tmp_path):
    write_table(tmp_path / "a.csv", {"n": [1], text: [text]})
    with open(tmp_path / "a.csv", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)


def test_ordinary_text_is_unchanged(tmp_path):
    texts = ["north", 'a "b", c', "-5", "température", "two\nlines"]
    write_table(tmp_path / "a.csv", {"text": texts})
    with open(tmp_path / "a.csv", newline="", encoding="utf-8") as file:
        assert [row["text"] for row in csv.DictReader(file)] == texts


def test_the_name_chooses_the_format(tmp_path):
    columns = {"t": np.array(["2024-01-01T10:00"], "datetime64[us]"), "y": np.array([np.nan]), "key": ["=a"]}
    write_table(tmp_path / "a.jsonl", columns)
    assert json.loads((tmp_path / "a.jsonl").read_text()) == {"t": "2024-01-01T10:00:00", "y": None, "key": "=a"}
    for name in "a.xlsx", "a.db", "a.tsv", "a.csv.gz", "a.H5":
        with pytest.raises(TableError, match=r"\.csv, \.jsonl, \.json or \.parquet"):
            write_table(tmp_path / name, columns)
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]
    assert {output_format(name) for name in ("a.txt", "a.CSV", "/dev/null", "a.csv.1", "-", None)} == {"csv"}
    for name in "a.json", "a.parquet":
        with pytest.raises(TableError, match=r"cannot be added to.*\.csv or \.jsonl"):
            output_format(name, grows=True)


@pytest.mark.parametrize("count", [0, 1, 20_000])
@pytest.mark.parametrize(("name", "load"), [("a.json", pd.read_json), ("a.parquet", pd.read_parquet)])
def test_json_and_parquet_are_what_other_programs_expect(name, load, count, tmp_path):
    late = np.array([np.nan] * (count - 1) + ['a\n"b"'], object)[:count]
    columns = {"y": np.arange(count) / 4 + 0.25, "alarm": np.arange(count) % 3 == 0, "late": late}
    write_table(tmp_path / name, columns)
    found = load(tmp_path / name)
    assert len(found) == count
    if count:
        pd.testing.assert_frame_equal(found, pd.DataFrame(columns), check_dtype=False)
        assert read_table(tmp_path / name).numbers("y").tolist() == columns["y"].tolist()


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        (
            ["2024-03-13", "2024-03-13T09:30:00.123456789"],
            pd.to_datetime(["2024-03-13T00:00:00.0", "2024-03-13T09:30:00.123456"]),
        ),
        (
            ["2024-03-13T09:30+01:00", "2024-03-13T09:30:00Z"],
            pd.to_datetime(["2024-03-13T08:30Z", "2024-03-13T09:30Z"]),
        ),
        (["1", "-2.5"], [1, -2.5]),
    ],
)
def test_parquet_is_written_block_by_block_with_real_times(stamps, expected, tmp_path):
    with table_writer(tmp_path / "a.parquet", ["t", "y"]) as write:
        write([Verbatim(), np.empty(0)])
        for stamp, y in zip(stamps, [np.nan, 2.0], strict=True):
            write([Verbatim([stamp]), np.array([y])])
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {"t": list(expected), "y": [None, 2.0]}
    assert pq.read_metadata(tmp_path / "a.parquet").num_row_groups == 1


def test_choices_of_mixed_types_become_text_in_parquet(tmp_path):
    write_table(tmp_path / "a.parquet", {"choice": [1, "auto", None], "result": [None] * 3})
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {"choice": ["1", "auto", None], "result": [None] * 3}


def test_terminal_codes_are_spelled_out(capsys):
    write_table(None, {"a\x1b": ["\x1b[31mred\x9b"]})
    assert capsys.readouterr().out == "a\\x1b\n\\x1b[31mred\\x9b\n"


def test_a_long_block_gives_the_lines_of_its_rows():
    values = np.random.default_rng(0).normal(size=9000)
    columns = [["=a", "b,c", ""] * 3000, values, values > 0, np.array([None, 1, True] * 3000, object)]
    lines = csv_lines(columns).splitlines(keepends=True)
    assert len(lines) == 9000
    assert all(lines[row] == csv_lines([column[row : row + 1] for column in columns]) for row in range(0, 9000, 97))
