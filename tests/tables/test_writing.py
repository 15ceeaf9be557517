import csv
import json

import numpy as np
import pytest

from livegp.tables import TableError, write_table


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
    with pytest.raises(TableError, match=r"\.csv or \.jsonl"):
        write_table(tmp_path / "a.xlsx", columns)
