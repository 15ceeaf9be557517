"""Files as people save them give the clean file's values, or a message that names the cause."""

import gzip
import json
import random
import re
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from livegp.tables import ReadOptions, Table, TableError, read_table
from livegp.tables.clock import TimeReader
from livegp.tables.opening import read_text

TIMES = [datetime(2024, 3, 9, 0, 30) + timedelta(hours=13 * i) for i in range(12)]
FLOW = [1200.5 + 101.25 * i for i in range(12)]
Y = [-2.75 + 0.5 * i for i in range(12)]


def text(separator=",", time="%Y-%m-%dT%H:%M:%S", number=str, header=("time", "flow", "y")):
    rows = [header, *((t.strftime(time), number(a), number(b)) for t, a, b in zip(TIMES, FLOW, Y, strict=True))]
    return "".join(separator.join(row) + "\n" for row in rows)


def inserted(line, position, base=None):
    lines = (base or text()).splitlines(keepends=True)
    return "".join([*lines[:position], line + "\n", *lines[position:]])


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=(), **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), wanted)

    return read


def assert_clean(table, time=("time",)):
    np.testing.assert_array_equal(table.times(time), np.array(TIMES, "datetime64[us]"))
    assert table.numbers("flow").tolist() == FLOW
    assert table.numbers("y").tolist() == Y


RECORDS = [{"time": t.isoformat(), "flow": a, "y": b} for t, a, b in zip(TIMES, FLOW, Y, strict=True)]
FORMS = {
    "plain": text(),
    "tabs": text("\t"),
    "pipes": text("|"),
    "whitespace": text("  \t "),
    "space after commas": text(", "),
    "decimal commas": text(";", number=lambda v: str(v).replace(".", ",")),
    "quoted decimal commas": text(number=lambda v: f'"{v}"'.replace(".", ",")),
    "thousands commas": text(number=lambda v: f'"{v:,}"'),
    "thousands points": text(";", number=lambda v: f"{v:_}".replace(".", ",").replace("_", ".")),
    "thousands spaces": text(";", number=lambda v: f"{v:_}".replace(".", ",").replace("_", "\u202f")),
    "typographic minus": text(number=lambda v: str(v).replace("-", "−")),
    "accountants' minus": text(number=lambda v: f"({-v})" if v < 0 else str(v)),
    "space after the sign": text(number=lambda v: f"{v:=+10}"),
    "dash for minus": text(";", number=lambda v: str(v).replace("-", "– ").replace(".", ",")),
    "start to end": text(time="%Y-%m-%d %H:%M to %Y-%m-%d 23:59"),
    "start - end": text(";", time="%d.%m.%Y %H:%M - %d.%m.%Y 23:59"),
    "start to a time of day": text(time="%d/%m/%Y %H:%M–23:59"),
    "start-end": text(time="%Y-%m-%d %H:%M-%H:45"),
    "start-end with dates": text(time="%Y-%m-%d %H:%M-%Y-%m-%d 23:59"),
    "ISO interval": text(time="%Y-%m-%dT%H:%M:%SZ/%Y-%m-%dT23:59:00Z"),
    "exponents": text(number="{:.8E}".format),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', text()),
    "CRLF": text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "no final newline": text().rstrip(),
    "BOM": "\ufeff" + text(),
    "UTF-16": text("\t").encode("utf-16"),
    "UTF-16 without BOM": text("\t").encode("utf-16-le"),
    "gzip": gzip.compress(text().encode()),
    "NUL after a power cut": inserted("\0" * 300, 5),
    "title": "Pump 3, March\n\n" + text(),
    "padded metadata": "Serial,1234,\n2024-04-01,,\n,,\n" + text(),
    "comments": inserted('# a 5" pipe, replaced', 4, "# one\n# two, three, four\n" + text()),
    "commented header": "# Export\n# " + text(),
    "commented whitespace header": "# Export of three columns\n# " + text(" "),
    "separator line": "sep=;\n" + text(";"),
    "units": inserted("UTC,l/s,bar", 1),
    "units and kinds": inserted('"","Avg","Min"', 2, inserted("TS,,bar", 1)),
    "dashes for units": inserted(",-,-", 1),
    "group names": ",Sensors,\n" + text(),
    "header repeated": inserted("time,flow,y", 6),
    "empty rows": inserted("  ", 3, inserted(",,", 6)) + "\n,,\n",
    "trailing columns": text().replace("\n", ",,\n"),
    "trailing separator below the header": text().replace("\n", ",\n").replace("y,\n", "y\n"),
    "letter case and units": text(header=("TIME ", "Flow (l/s)", " Y")),
    "day first": text(time="%d/%m/%Y %H:%M"),
    "month first": text(time="%m/%d/%y %I:%M:%S %p"),
    "dots": text(";", time="%d.%m.%Y %H.%M.%S"),
    "year first": text(time="%Y/%m/%d %H:%M"),
    "month names": text(time="%d-%b-%Y %H:%M:%S.000"),
    "weekdays": text(";", time="%a, %d %B %Y %H:%M"),
    "East Asian": text(time="%Y年%m月%d日 %H:%M"),
    "compact": text(time="%Y%m%d%H%M%S"),
    "UTC": text(time="%Y-%m-%d %H:%M:%SZ"),
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)),
    "JSON array by lines": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]",
}


@pytest.mark.parametrize("wanted", [(), ("y", "time")])
@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_clean_values(form, wanted, read):
    assert_clean(read(FORMS[form], wanted))


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("above", ["", "Pump 3\n\n", "Serial\t12\nRate\t0.5\nDate\t2024/03/13\nChannels\t2\t\t\n" * 3])
def test_a_few_rows_are_enough(above, count, read):
    headers = ["time\tflow\ty\n", "time\tflow\ty\nUTC\tl/s\tbar\n", "time\tflow\ty\tComment\n"]
    for header in headers[: 2 + (count > 1)]:  # one short row may have been cut off
        table = read(above + header + "".join(text("\t").splitlines(keepends=True)[1 : count + 1]), ["y"])
        assert table.numbers("y").tolist() == Y[:count]


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        ("YY,MM,DD,hh,mm", "2024,03,13,09,10", "09:10"),
        ("YY,MM,DD,hh,mm", "24,3,13,9,5", "09:05"),
        ("day,month,year,h,m,s", "13.0,3.0,2024.0,9.0,5.0,1.5", "09:05:01.5"),
        ("Y,M,D,h,m,s,msec", "2024,Mar,13,9,5,1,20", "09:05:01.02"),
        ("year,month,day,time", "2024,3,13,9:05:01", "09:05:01"),
        ("date,hour,minute", "13/03/2024, 9, 5", "09:05"),
        ("date,hour,minute,half", "20240313,9,5,PM", "21:05"),
        ("stamp,ms", "2024/03/13 09:00:01,5", "09:00:01.005"),
        ("Date,Time,Millitm", "3/13/2024,9:00:01 PM,200", "21:00:01.2"),
        ("stamp,time (µs)", "2024-03-13T10:00:01+01:00,250", "09:00:01.00025"),
        ("date,time (ms)", "2024-03-13,09:00:01.25", "09:00:01.25"),
        ("date,period", "13.03.2024,09:00 - 09:15", "09:00"),
        ("stamp,ms", "2024-03-13 09:00:01,1000", None),
        ("stamp,ms", "2024-03-13 09:00:01.2,200", None),
        ("stamp,count", "2024-03-13 09:00:01,5", None),
        ("date,period", "2024-03-13,9:00 to 10:00 PM", None),
        ("stamp", "2024-03-13 - 09:30", None),
    ],
)
def test_times_in_parts(names, cells, expected, read):
    table = read(f"{names},value\n{cells},1\n", ["value"])
    if expected:
        assert table.times(names.split(","))[0] == np.datetime64(f"2024-03-13T{expected}")
    else:
        with pytest.raises(TableError, match="date"):
            table.times(names.split(","))


def test_fractions_of_a_second_beside_plain_seconds(read):
    assert read("secs,nsecs,y\n10,250000000,1\n").times(["secs", "nsecs"]) == [10.25]
    assert read("t,ms,y\n00:01:00,5,1\n").times(["t", "ms"]) == [60.005]
    with pytest.raises(TableError, match=r"line 3.*its ms are missing"):
        read("t,ms,y\n1,5,1\n2,,1\n").times(["t", "ms"])


def test_an_offset_is_not_the_end_of_an_interval(read):
    table = read("t,y\n2024-03-13 09:00-10:00,1\n2024-03-13 10:00-10:00,2\n2024-03-13 10:00-05:00,2\n")
    assert [moment.hour for moment in table.times(["t"]).tolist()] == [19, 20, 15]


@pytest.mark.parametrize("decimal", [None, ","])
def test_json_numbers_keep_their_point_beside_decimal_commas(decimal, read):
    table = read(
        '{"y":1.234,"size":"2,5","z":2.5}\n{"y":1.301,"size":"1.234","z":"1,25","a":{"y":1.234}}\n', decimal=decimal
    )
    assert [table.numbers(name)[-1] for name in ("y", "z", "a.y")] == [1.301, 1.25, 1.234]
    assert table.numbers("z")[0] == 2.5 and table.texts("y") == ["1.234", "1.301"]


def test_json_arrays_give_columns(read):
    table = read(json.dumps({"a": [1.5, {"b": [2]}, None], "wave": [0] * 500}))
    assert table.names == ["a.0", "a.1.b.0", "a.2", "wave"] and table.numbers("a.1.b.0") == [2]


def test_labels_ignore_case_spacing_and_unicode_form(read):
    table = read("c,y\nCAFÉ,1\ncafe\u0301,1\ncafé,1\ncafé,1\n,1\nNew  one,1\nnew one\x1b,1\n")
    assert table.labels("c").tolist() == [*["café"] * 4, None, "New one", "New one"]
    assert table.labels("c", ["Café", "CAFÉ"]).tolist()[:2] == ["CAFÉ", "CAFÉ"]
    assert read("c,y\na,1\nA,1\ntrue,1\n").labels("c", ["a", "A", True]).tolist() == ["a", "A", True]


def test_too_many_columns_are_refused(read):
    with pytest.raises(TableError, match="more than 50,000 columns"):
        read(json.dumps(dict.fromkeys(map(str, range(50_001)), 1)))


def test_date_and_time_in_two_columns(read):
    table = read(text(time="%d/%m/%Y,%I:%M %p", header=("Date", "Time", "flow", "y")))
    assert_clean(table, ["date", "time"])
    assert_clean(table, ["time", "date"])
    with pytest.raises(TableError, match="Name the date column too"):
        table.times(["time"])
    table = read("year,month,day,hour,y\n2024,2,28,23,1\n2024,2,28,24,2\n")
    assert table.times(["year", "month", "day", "hour"]).tolist() == [datetime(2024, 2, 28, 23), datetime(2024, 2, 29)]


def test_zones_become_utc_across_daylight_saving(read):
    table = read("t,y\n2024-10-27T02:30+02:00,1\n2024-10-27T02:30+01:00,2\n")
    assert table.times(["t"]).tolist() == [datetime(2024, 10, 27, 0, 30), datetime(2024, 10, 27, 1, 30)]
    assert read("t,y\n2024-10-27T02:30-05:30,1\n").times(["t"]).tolist() == [datetime(2024, 10, 27, 8)]
    with pytest.raises(TableError, match=r"line 4.*lacks a time zone"):
        read("t,y\n2024-01-01T00:00Z,1\n2024-01-01T01:00Z,2\n2024-01-01T02:00,3\n").times(["t"])


def test_day_or_month_first_is_never_guessed(read):
    content = "t,y\n01/02/2024,1\n02/02/2024,2\n03/02/2024,3\n"
    with pytest.raises(TableError, match=r"--date-order dmy \(01 February 2024\) or --date-order mdy"):
        read(content).times(["t"])
    assert read(content, date_order="mdy").times(["t"])[0] == np.datetime64("2024-01-02")
    with pytest.raises(TableError, match="--date-order ymd"):
        read("t,y\n24-03-01,1\n24-03-02,2\n24-03-13,3\n").times(["t"])


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "Temperatur (°C)"), ("cp1252", "Füllstand"), ("gbk", "温度"), ("cp1251", "Давление"), ("utf-8", "µ")],
)
def test_encodings(encoding, name, read):
    content = text(header=("time", name, "y")).encode(encoding)
    assert read(content).names[1] == name
    assert read(content, encoding="latin-1").names[1] == " ".join(name.encode(encoding).decode("latin-1").split())


def test_missing_cells_and_sentinels(read):
    content = "t;y\n1;1,5\n2;?\n3;NA\n4;\n5;-200,0\n6;#N/A\n7;off\n8;2\n"
    np.testing.assert_array_equal(read(content, missing=("-200", "OFF")).numbers("y"), [1.5, *[np.nan] * 6, 2])
    with pytest.raises(TableError, match=r"line 8, column 'y': 'off' is not a number.*--missing"):
        read(content).numbers("y")


def test_an_ambiguous_comma_needs_evidence_or_the_option(read):
    with pytest.raises(TableError, match=r"'1,234' may be 1\.234 or 1234.*--decimal"):
        read("t;y\n1;1,234\n2;2,500\n").numbers("y")
    assert read("t;y\n1;1,234\n2;2,500\n", decimal=".").numbers("y").tolist() == [1234, 2500]
    assert read("t;y\n0,5;1,234\n1;2,500\n").numbers("y").tolist() == [1.234, 2.5]
    assert read("y\n1,5\n2,25\n3,5\n").numbers("y").tolist() == [1.5, 2.25, 3.5]


def test_columns_by_name_or_position(read):
    table = read('"Date Time, GMT","Temp, °F",pressure,pressure\n1,2,3,4\n')
    assert table.find_all("date time, gmt,temp") == ["Date Time, GMT", "Temp, °F"]
    assert table.numbers("4").tolist() == [4]
    with pytest.raises(TableError, match="Nearest: 'pressure'"):
        table.find("presure")
    with pytest.raises(TableError, match="fits several columns"):
        table.find("pressure")


def test_tables_without_a_header_lose_no_row(read):
    assert read("1,2\n3,4\n").numbers("2").tolist() == [2, 4]
    table = read(
        "# Some words about it\n#       decimal   monthly\n#          date   average\n 1958   1958.20    315.70\n"
    )
    assert table.names == ["column1", "decimal date", "monthly average"]


def test_text_columns(read):
    table = read('site,note,y\n#1,"two\nlines, quoted",1\nNone,,2\n')
    assert table.texts("site") == ["#1", "None"]
    assert table.texts("note") == ["two\nlines, quoted", None]
    assert table.lines.tolist() == [2, 4]


def test_a_folder_of_parquet_files_is_read_in_order(tmp_path):
    with pytest.raises(TableError, match="no Parquet files"):
        read_table(tmp_path)
    for part in range(12):
        folder = tmp_path / f"site={'ab'[part > 10]}"
        folder.mkdir(exist_ok=True)
        pd.DataFrame({"time": TIMES, "flow": FLOW, "y": Y})[part : part + 1].to_parquet(folder / f"part.{part}.parquet")
    table = read_table(tmp_path)
    assert_clean(table)
    assert table.texts("site") == ["a"] * 11 + ["b"]


def test_parquet_and_workbooks(tmp_path):
    frame = pd.DataFrame({"time": TIMES, "flow": FLOW, "y": Y, "gaps": [1, None] * 6})
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=5)
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Log")
    for row in [[], [None, "Pump 3"], [], [None, *frame], *([None, *row] for row in frame.itertuples(index=False))]:
        sheet.append([None if cell != cell else cell for cell in row])
    book.save(tmp_path / "a.xlsx")
    for name in "a.parquet", "a.xlsx":
        table = read_table(tmp_path / name)
        assert_clean(table)
        np.testing.assert_array_equal(table.numbers("gaps"), frame.gaps)
    assert table.lines[0] == 5
    with pytest.raises(TableError, match="The sheets are 'Sheet', 'Log'"):
        read_table(tmp_path / "a.xlsx", ReadOptions(sheet="Data"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("time,y\n", "no rows of data"),
        (inserted("2024-03-10T00:00:00,5", 4), "line 5: it has 2 cell.s. where the table has 3"),
        (inserted('2024-03-10T00:00:00,"5,6', 4), "line 5: a quote is not closed"),
        (inserted("garbled", 1), "line 2: it has 1 cell"),
        (text() + "Total,1,2\n", "line 14: it is a row of totals"),
        ("a,b\nx,1,2\ny,3,4\nz,5,6\n", "The header has 2 names, but the rows have 3 cells"),
        (bytes(range(256)) * 9, "not a text table"),
        (b"PAR1\x15" + bytes(50), "Parquet file is damaged"),
        (b"PK\x03\x04" + bytes(50), "not a workbook"),
        (gzip.compress(text().encode(), mtime=0)[:-20], "gzip file is damaged"),
        ("1," * 3_000_000, "A line is longer than"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_unreadable_tables_name_the_cause(content, message, read):
    with pytest.raises(TableError, match=message):
        read(content, ["y"])


def test_a_long_preamble_does_not_outvote_a_short_table(read):
    preamble = "".join(f"Channel {i} calibrated: 2023-01-15 10:00:00\n" for i in range(40))
    assert_clean(read(preamble + text(), ["y"]))
    assert read(preamble + "t,y\n1,2\n", ["y"]).numbers("y").tolist() == [2]


def streamed(content, sizes):
    def chunks():
        start = 0
        while start < len(content):
            size = next(sizes)
            yield content[start : start + size]
            start += size

    table = Table("feed", read_text(chunks(), ReadOptions(), ["y"]), ReadOptions(), is_live=True)
    read_times, found, rejected = TimeReader(table, [0]).read, [], []
    for rows in table:
        times, stamps, bad_times = read_times(rows)
        values, problems = table.read_numbers(rows, table.locate("y"))
        parsed = zip(rows.lines, times.tolist(), stamps, map(repr, values), strict=True)
        found += [bad_times.get(row, fields) for row, fields in enumerate(parsed)]
        rejected += [*rows.rejected, *((rows.lines[row], why) for row, why in problems.items())]
    return found, sorted(rejected)


@pytest.mark.parametrize("seed", range(40))
def test_rows_do_not_depend_on_how_the_bytes_arrive(seed):
    chance = random.Random(seed)
    content = text(time=chance.choice(["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S+01:00", "%d.%H", "%Y/%m/%d %I:%M %p"]))
    oddities = ["", "# note", "time,flow,y", ",,", "x", '1,"2,3', "2024-03-10,2,é", "1,2,3,4", '1,"a\nb",3', " 7,8,9"]
    for line in chance.sample(oddities, 4):
        content = inserted(line, chance.randint(3, 12), content)
    content = content.replace("\n", chance.choice(["\n", "\r\n"])).encode()
    assert streamed(content, iter(lambda: chance.randint(1, 40), 0)) == streamed(content, iter([len(content)]))


@pytest.mark.parametrize("seed", range(10))
def test_damaged_files_give_a_table_or_a_clear_error(seed, read, tmp_path):
    chance = random.Random(seed)
    frame = pd.DataFrame({"time": TIMES, "y": Y})
    frame.to_excel(tmp_path / "a.xlsx")
    packed = [frame.to_parquet(), (tmp_path / "a.xlsx").read_bytes()]
    for original in [*chance.sample(list(FORMS.values()), 15), *packed * 5]:
        content = bytearray(original.encode() if isinstance(original, str) else original)
        for _ in range(chance.randint(1, 6)):
            start = chance.randrange(len(content) + 1)
            content[start : start + chance.choice([0, 1, 1, 30])] = bytes([chance.choice(b'",;\n#-0 {\xff\x00:')])
        try:
            table = read(bytes(content))
            assert {len(table.column(name)) for name in table.names} == {len(table)}
        except TableError as error:
            assert len(str(error)) > 20


@pytest.mark.parametrize(
    ("dates", "first"),
    [
        ("13/03/24 14/03/24 15/03/24", "2024-03-13"),
        ("31.03.24 01.04.24", "2024-03-31"),
        ("15/03/24 14/03/24 13/03/24", "2024-03-15"),
        ("15/10/22 15/11/22 15/12/22 15/01/23 15/02/23 15/03/23", "2022-10-15"),
        ("3/13/24", "2024-03-13"),
        ("99/12/30", "1999-12-30"),
        ("24/03/13", None),
        ("24/03/13 24/03/14", None),
        ("24/01/15 24/12/15", None),
        ("22/11/01 22/12/01 23/01/01 23/02/01", None),
    ],
)
def test_a_two_digit_year_is_placed_by_the_data_or_not_at_all(dates, first, read):
    table = read("t,y\n" + "".join(f"{day} {hour}:00,1\n" for day in dates.split() for hour in (10, 11)))
    if first:
        assert table.times(["t"])[0] == np.datetime64(f"{first}T10")
    else:
        with pytest.raises(TableError, match=r"or the year comes first.*--date-order ymd"):
            table.times(["t"])


@pytest.mark.parametrize("size", [7, 10_000])
@pytest.mark.parametrize(("separator", "mark"), [(",", ""), (", ", ""), (" ", "# "), (";", "#")])
def test_a_later_header_may_move_and_add_columns(separator, mark, size):
    lines = [f"{mark}t,y,x", *["1,2,3"] * 30, f"{mark}X,t,y", "3,1,2", "3,1,2", "t,new,x,y", "1,9,3,2"]
    lines += [f"{mark}t,y,x", "1,2,3", f"{mark}y,x,t", "2,3,1", ""]
    content = "\n".join(lines).replace(",", separator).encode()
    found, rejected = streamed(content, iter(lambda: size, 0))
    assert [(row[1], row[3]) for row in found] == [(1.0, repr(np.float64(2)))] * 35
    assert not rejected


def test_a_later_header_that_drops_a_column_is_reported(read):
    with pytest.raises(TableError, match="line 3: it is a new header, without 'x'"):
        read("t,y,x\n1,2,3\nt,z,y\n2,3,4\n3,4,5\n")


def test_totals_are_found_without_a_final_newline(read):
    with pytest.raises(TableError, match="a row of totals"):
        read(text() + "Total,1,2")


def test_elapsed_times_are_seconds(read):
    table = read("t;y\n00:00:01;1\n0:01:00,5;2\n25:00:00;3\n2 days, 0:00:00;4\n")
    assert table.times(["t"]).tolist() == [1, 60.5, 90_000, 172_800]
    with pytest.raises(TableError, match="start again at midnight"):
        read("t,y\n23:59:59,1\n00:00:00,2\n").times(["t"])
    with pytest.raises(TableError, match="Name the date column too"):
        read("day,t,y\n2024-03-13,09:00:00,1\n").times(["t"])


def test_the_sheet_with_all_the_names_wins(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name, values in ("flow", FLOW), ("y", Y):
            pd.DataFrame({"time": TIMES, name: values}).to_excel(book, sheet_name=name, index=False)
    assert read_table(tmp_path / "a.xlsx", wanted=["y", "time"]).numbers("y").tolist() == Y
