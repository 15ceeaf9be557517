"""``livegp forecast`` and ``livegp evaluate --horizon``, and many series at once."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import livegp

from livegp import StreamGP, forecast_many
from livegp.evaluation.backtest import seasonal_naive

pytestmark = pytest.mark.usefixtures("in_empty_folder")

DAYS = pd.date_range("2024-01-01", "2024-06-30")
RNG = np.random.default_rng(0)
SALES = pd.DataFrame({"day": DAYS.repeat(2), "shop": ["<a>", "b"] * len(DAYS), "price": RNG.random(2 * len(DAYS))})
SALES["sold"] = RNG.poisson(np.where(SALES.day.dt.day_of_week < 5, 100, 20) * np.where(SALES.shop == "b", 3, 1))
COLUMNS = "sales.csv --time day --key shop --target sold"


def run(command):
    SALES.to_csv("sales.csv", index=False)
    return pd.read_csv(io.StringIO(livegp(command).stdout))


def test_until_future_dates_and_frames_agree():
    rows = run(f"forecast {COLUMNS} --until 2024-07-07 --quantile 0.9")
    assert rows.time.str[:10].tolist() == [f"2024-07-0{day}" for day in range(1, 8)] * 2
    Path("dates.csv").write_text("day\n2024-07-02\n2024-07-06\n")
    some = run(f"forecast {COLUMNS} --future dates.csv --above 200")
    assert some["mean"].tolist() == pytest.approx(rows["mean"][[1, 5, 8, 12]].tolist(), rel=1e-3)
    assert some.p_above.round().tolist() == [0, 0, 1, 1]
    for frame in SALES.sample(frac=1, random_state=0), pl.DataFrame(SALES.to_dict("list")):
        found = forecast_many(frame, 7, key="shop", time="day", target="sold", quantiles=[0.9])
        assert type(found) is type(frame)
        assert sorted(found["mean"]) == pytest.approx(sorted(rows["mean"]))
        assert sorted(found["q0.9"]) == sorted(rows["q0.9"])


def test_frames_with_future_inputs_and_zones():
    frame = SALES.assign(day=SALES.day.dt.tz_localize("Europe/Berlin"), sold=10 * SALES.price)
    found = forecast_many(frame[:-4], key="shop", time="day", target="sold", inputs=["price"], future=frame[-4:])
    expected = frame[-4:].sort_values("shop", kind="stable")
    assert found.day.tolist() == expected.day.tolist()
    assert found["mean"].tolist() == pytest.approx(expected.sold.tolist(), abs=0.1)
    with pytest.raises(ValueError, match="no column 'shops'"):
        forecast_many(frame, 1, key="shops", target="sold")


def test_holidays():
    Path("closed.csv").write_text("date,name\n2024-07-04,Stocktaking\n")
    plain, closed, public = (
        run(f"forecast {COLUMNS} --steps 4 {h}")["mean"][3] for h in ("", "--holidays closed.csv", "--holidays US")
    )
    assert (plain, closed) == pytest.approx((100, 20), abs=6)
    assert 85 < public != plain  # these shops have stayed open on earlier holidays


def test_time_to_and_the_fan():
    y = 2 - 0.002 * np.arange(len(DAYS)) + 0.002 * RNG.normal(size=len(DAYS))
    pd.DataFrame({"day": DAYS, "<b>": y}).to_csv("wear.csv", index=False)
    model = StreamGP()
    model.learn_many(None, y, DAYS)
    (row,) = run("forecast wear.csv --time day --target <b> --time-to 1.5 --report fan.html").itertuples()
    assert (row.direction, row.median_steps) == ("below", model.time_to(1.5).median / np.timedelta64(1, "D"))
    assert pd.Timestamp(row.median_time) == DAYS[-1] + pd.Timedelta(days=row.median_steps)
    assert row.earliest_steps < 69 < row.latest_steps
    page = Path("fan.html").read_text(encoding="utf-8")
    assert page.count("<polygon") == 3
    assert "A reading below 1.5" in page
    assert "<b>" not in page
    never = run(f"forecast {COLUMNS} --time-to 1e6 --steps 5 --report fan.html")
    assert never[["median_steps", "median_time"]].isna().all(axis=None)
    assert "<a>" not in Path("fan.html").read_text(encoding="utf-8")


def test_a_backtest_beside_seasonal_naive():
    rows = run(f"evaluate {COLUMNS} --horizon 14 --origins 5")
    whole = rows[(rows.first_step == 1) & (rows.last_step == 14)]
    assert whole.model.tolist() == ["StreamGP", "seasonal naive (7 rows)"] * 2
    assert (whole.forecasts == 70).all()
    assert (whole.over_naive[::2] < 0.9).all()
    naive = seasonal_naive(np.array([1.0, 5, 2, np.nan, 3, 7]), 2, 3)
    assert (naive.mean.tolist(), naive.std.tolist()) == ([3, 7, 3], pytest.approx([1, 1, 2**0.5]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("forecast --until 2024-01-01", "until must lie"),
        ("forecast --until soon", "--until needs a time"),
        ("forecast --until 2025-01-01 --steps 3", "Give one"),
        ("forecast --future sales.csv", "after the latest row"),
        ("forecast --report sales.csv", "also an input"),
        ("evaluate --horizon 100", "needs 200 rows"),
        ("evaluate", "Add --horizon"),
    ],
)
def test_refusals(options, message):
    SALES.to_csv("sales.csv", index=False)
    assert message in livegp(f"{options} {COLUMNS}", fails=True).stderr


def test_the_kind_of_target_is_an_option():
    pd.DataFrame({"y": np.tile([358.0, 2.0, 1.0, 357.0, 4.0], 40) + RNG.random(200)}).to_csv("wind.csv", index=False)
    assert (run("forecast wind.csv --target y --likelihood angle").eval("high - low") < 20).all()
    assert (run("forecast wind.csv --target y --likelihood ,300").high <= 300).all()


def test_three_months_are_forecast_until_a_month_or_a_year():
    Path("few.csv").write_text("t,y\n2024-01-31,3\n2024-02-29,4\n2024-03-31,5\n")
    assert [len(run(f"forecast few.csv --time t --target y --until {end}")) for end in ("2024-06", "2024")] == [3, 9]


@pytest.mark.parametrize("command", ["forecast {} --steps 3", "evaluate {} --horizon 3 --origins 2"])
def test_a_history_in_any_order_gives_the_sorted_one_s_result(command):
    SALES.sample(frac=1, random_state=0).to_csv("jumbled.csv", index=False)
    found = run(command.format(COLUMNS.replace("sales", "jumbled"))).sort_values("key", kind="stable")
    assert found.to_numpy().tolist() == run(command.format(COLUMNS)).to_numpy().tolist()


def test_a_series_without_readings_neither_gets_a_forecast_nor_stops_the_others():
    frame = SALES[:80].assign(sold=SALES.sold.where(SALES.shop == "b"))
    frame.to_csv("sales.csv", index=False)
    for command in f"forecast {COLUMNS}", f"evaluate {COLUMNS} --horizon 3 --origins 2":
        done = livegp(command)
        assert "'<a>'" in done.stderr
        assert set(pd.read_csv(io.StringIO(done.stdout)).key) == {"b"}
    assert forecast_many(frame, 1, key="shop", target="sold").high.isna().tolist() == [True, False]


def test_times_in_a_frame_may_be_periods_or_iso_text():
    def ahead(days):
        return forecast_many(SALES[:40].assign(day=days), 1, key="shop", time="day", target="sold")

    assert ahead(SALES.day.dt.to_period("D")).equals(ahead(SALES.day))
    assert ahead(SALES.day.astype(str)).equals(ahead(SALES.day))
    with pytest.raises(ValueError, match=r"'day' holds '01/01/2024'\. Parse"):
        ahead(SALES.day.dt.strftime("%d/%m/%Y"))


def test_angles_are_backtested_the_short_way_round():
    pd.DataFrame({"y": 5 * np.random.default_rng(0).normal(size=100) % 360}).to_csv("vane.csv", index=False)
    scores = run("evaluate vane.csv --target y --likelihood angle --horizon 4 --origins 5")[:2]
    assert scores.rmse.max() < 10
    assert scores.over_naive[0] > 0.4


def test_holidays_are_read_in_the_table_s_date_order_and_ticks_are_round():
    SALES.to_csv("sales.csv", index=False, date_format="%d.%m.%Y")
    Path("off.csv").write_text("day\n02.07.2024\n")
    rows = pd.read_csv(io.StringIO(livegp(f"forecast {COLUMNS} --steps 2 --holidays off.csv --report a.html").stdout))
    assert rows["mean"][1] < rows["mean"][0] / 2
    page = Path("a.html").read_text(encoding="utf-8")
    assert ">100</text>" in page
    assert ">2024-07-02</text>" in page
