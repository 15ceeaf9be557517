"""Parquet files and workbooks give the values that their CSV export would."""

import os
import random
import uuid
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from livegp.tables import ReadOptions, open_table, read_table

START = datetime(2024, 1, 1)


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_arrow_types(tmp_path):
    key = uuid.UUID(int=7)
    path = save(
        tmp_path / "a.parquet",
        single=pa.array([1.1, -999.9, None], pa.float32()),
        uuid=pa.array([key.bytes, None, None], pa.binary(16)).cast(pa.uuid()),
        bytes=pa.array([b"north", None, b"\xff"]).dictionary_encode(),
        wait=pa.array([1500, 0, None], pa.duration("ms")),
        price=[Decimal("1.234"), None, None],
        typed=["2,5", "1.234", None],
    )
    table = read_table(path, ReadOptions(missing=("-999.9",), decimal=","))
    firsts = {"single": [1.1, np.nan], "wait": [1.5, 0], "price": [1.234, np.nan], "typed": [2.5, 1234]}
    for name, expected in firsts.items():
        np.testing.assert_array_equal(table.numbers(name), [*expected, np.nan])
    assert table.texts("uuid") == [str(key), None, None] and table.texts("bytes") == ["north", None, "\\xff"]


def test_files_of_a_folder_need_not_agree(tmp_path):
    folder = tmp_path / "line=3"
    save(folder / "sensor=007/a.parquet", y=[1], x=[None])
    save(folder / "sensor=07/b.parquet", x=["on"], y=pa.array([-999.9], pa.float32()))
    save(folder / "sensor=a%2Fb/c.parquet", y=[2.5], z=[7.0])
    save(folder / "sensor=__HIVE_DEFAULT_PARTITION__/d.parquet", y=["3.5"])
    table = read_table(folder, ReadOptions(missing=("-999.9",)))
    assert sorted(table.names) == ["sensor", "x", "y", "z"]
    assert table.texts("sensor") == ["007", "07", None, "a/b"] and table.texts("x") == [None, "on", None, None]
    np.testing.assert_array_equal(table.numbers("y"), [1, np.nan, 3.5, 2.5])
    np.testing.assert_array_equal(table.numbers("z"), [np.nan, np.nan, np.nan, 7])


CLOCKS = {
    "dates": (lambda row: START + timedelta(days=row), None),
    "numbers": (lambda row: row or None, "T"),
    "day first": (lambda row: f"{START + timedelta(hours=4 * row):%d/%m/%Y %H:%M}", "t"),
    "none": (lambda row: 0, None),
}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("clock", CLOCKS)
def test_files_with_random_names_are_read_in_order(clock, step, tmp_path):
    chance, (time_of, name), rows = random.Random(0), CLOCKS[clock], list(range(80))[::step]
    save(tmp_path / "empty.parquet", y=pa.array([], pa.int64()))
    for start in range(0, 80, 20):
        part = rows[start : start + 20]
        path = save(tmp_path / f"{chance.getrandbits(128):032x}-0.parquet", y=part, t=list(map(time_of, part)))
        os.utime(path, (0, start if clock == "none" else chance.randrange(99)))  # as copying leaves them
    with open_table(tmp_path, ReadOptions(order_by=name)) as table:
        assert [int(cell) for block in table for cell in block.cells(table.locate("y"))] == rows


def test_hidden_sheets_come_last(tmp_path):
    book = openpyxl.Workbook()
    for sheet, value in (book.active, 1), (book.create_sheet("Data"), 10):
        sheet.append(["t", "y"])
        sheet.append([1, value])
    book["Sheet"].sheet_state, book.active = "hidden", 1
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx", wanted=["y"]).numbers("y") == [10]
    assert read_table(tmp_path / "a.xlsx", ReadOptions(sheet="Sheet")).numbers("y") == [1]


@pytest.mark.parametrize("margin", [0, 2])
def test_a_merged_cell_stands_in_each_of_its_rows(margin, tmp_path):
    book = openpyxl.Workbook()
    rows = [
        ["key", "Readings"],
        [None, "x", "y"],
        ["a", 1.234, "2,5"],
        [None, 2, 1.5],
        [None, 3, 3],
        ["b", 4, 4],
        [None, 5, 5],
    ]
    for row in [[]] * margin + rows:
        book.active.append([None] * margin + row)
    for top, left, bottom, right in np.array([(1, 1, 2, 1), (1, 2, 1, 3), (3, 1, 4, 1), (6, 1, 7, 1)]) + margin:
        book.active.merge_cells(start_row=top, start_column=left, end_row=bottom, end_column=right)
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx", wanted=["y", "key"])
    assert table.texts("key") == ["a", "a", None, "b", "b"]
    assert table.numbers("x")[0] == 1.234 and table.numbers("y")[:2].tolist() == [2.5, 1.5]
