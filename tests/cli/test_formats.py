"""What `run` writes for each name, and the order in which it reads a folder."""

import os

import pandas as pd
import pytest
from commands import livegp, log_lines, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")
RUN = "run log.csv --time t --target y"


@pytest.mark.parametrize(("name", "load"), [("r.json", pd.read_json), ("r.parquet", pd.read_parquet)])
def test_json_and_parquet_hold_the_results_of_csv(name, load):
    write("log.csv", log_lines(30))
    for out in name, "r.csv":
        livegp(f"{RUN} --out {out}")
    found, expected = (
        table.astype({"t": "datetime64[us]", "alarm": bool}) for table in (load(name), pd.read_csv("r.csv"))
    )
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


@pytest.mark.parametrize("options", ["r.db", "r.json --state s.lgp", "r.parquet --follow"])
def test_what_cannot_be_written_is_refused_at_once(options):
    write("log.csv", log_lines(3))
    assert "End the name in .csv" in livegp(f"{RUN} --out {options}", fails=True).stderr
    assert os.listdir() == ["log.csv"]


def test_a_state_reads_a_folder_in_the_order_of_its_time():
    os.mkdir("log")
    for parts, options in ("db", "--time t --target y"), ("ca", ""):
        for part in parts:
            times = [5 * "dbca".index(part) + row for row in range(5)]
            pd.DataFrame({"t": times, "y": times}).to_parquet(f"log/{part}.parquet")
        livegp(f"run log --state s.lgp --out r.csv {options}")
    assert pd.read_csv("r.csv").t.tolist() == list(range(20))
