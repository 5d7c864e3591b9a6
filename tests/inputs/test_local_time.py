"""With a time zone, a window's days start at midnight there, and its weeks on Monday."""

import pickle
import time
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import classtally as ct

HOUR, DAY = 3600, 86_400
ZONES = ["UTC", "Europe/Berlin", "America/Havana", "Asia/Kathmandu", "Australia/Lord_Howe"]


def filled(at, step, tz, batch=None, steps=10_000):
    window = ct.Window(ct.Binary(bins="off"), span=steps * step, step=step, tz=tz)
    for start in range(0, len(at), batch or len(at)):
        some = at[start : start + (batch or len(at))]
        window.update(np.ones(len(some), int), np.full(len(some), 0.9), at=some)
    return window


def counts(window):
    return {start: report.count for start, report in window.history().items()}


@pytest.mark.parametrize("tz", ZONES)
@pytest.mark.parametrize("step", [6 * HOUR, DAY, 7 * DAY])
def test_a_pane_holds_the_rows_of_one_stretch_of_the_wall_clock(tz, step):
    spring, autumn = (datetime(2023, month, 10, tzinfo=UTC).timestamp() for month in (3, 10))
    at = np.concatenate([np.arange(0, 30 * DAY, 900) + start for start in (spring - 1e6, autumn)])
    at = np.unique(np.append(at // 900 * 900, spring + np.arange(0, 30 * DAY, 900)))
    monday, starts, expected = datetime(2023, 1, 2), {}, Counter()
    for each in at.tolist():
        wall = datetime.fromtimestamp(each, ZoneInfo(tz)).replace(tzinfo=None)
        pane = monday + (wall - monday) // timedelta(seconds=step) * timedelta(seconds=step)
        expected[starts.setdefault(pane, pane.replace(tzinfo=ZoneInfo(tz)).timestamp())] += 1
    window = filled(at, step, tz)
    assert counts(window) == expected
    assert window == filled(at, step, tz, batch=7) == pickle.loads(pickle.dumps(window))


@pytest.mark.parametrize(("day", "hours"), [(date(2023, 3, 26), 23), (date(2023, 10, 29), 25)])
def test_the_day_on_which_the_clocks_change(day, hours):
    midnight = datetime(day.year, day.month, day.day, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
    at = midnight + HOUR * np.arange(-1, hours)
    assert filled(at, DAY, "Europe/Berlin", steps=1).compute(at=day).count == hours
    assert counts(filled(at, HOUR, "Europe/Berlin")) == dict.fromkeys(at, 1)


def test_a_day_that_a_zone_skipped():
    at = datetime(2011, 12, 29, 10, tzinfo=UTC).timestamp() + HOUR * np.arange(48)
    assert counts(filled(at, DAY, "Pacific/Apia")) == {at[0]: 24, at[24]: 24}


@pytest.mark.parametrize(
    ("step", "tz", "start"),
    [
        (HOUR, "Asia/Kolkata", "2023-11-14T21:30"),
        (DAY, "-03:00", "2023-11-14T03:00"),
        (14 * DAY, "UTC", "2023-11-06T00:00"),
        (7 * DAY, None, "2023-11-09T00:00"),
        (7 * HOUR, "Asia/Kolkata", "2023-11-14T20:00"),  # It does not fit into days.
    ],
)
def test_where_a_step_starts(step, tz, start):
    expected = datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp()
    assert counts(filled([1_700_000_000], step, tz, steps=2)) == {expected: 1}


def test_now_and_wild_times():
    window = ct.Window(ct.Binary(), span=2 * DAY, step=DAY, tz="Pacific/Auckland")
    window.update([1], [0.9])
    (start,) = window.history()
    assert f"{datetime.fromtimestamp(start, ZoneInfo(window.tz)):%H:%M}" == "00:00"
    window.update([1, 1], [0.9, 0.9], at=np.array(["-9000-01-01", "90000-01-01"], "M8[s]"))
    assert (window.compute().count, window.ahead, window.dropped) == (1, 1, 1)
    with pytest.raises(ct.InputError, match=r"at\[1\] is nan"):
        window.update(np.array([1, 1]), np.array([0.9, 0.9]), at=np.array([time.time(), np.nan]))


DATES = {
    "list": list,
    "numpy": lambda days: np.array(days, "M8[D]"),
    "numpy objects": lambda days: np.array([np.datetime64(day, "D") for day in days], object),
    "pandas": pd.Series,
    "pandas arrow": lambda days: pd.Series(days, dtype="date32[pyarrow]"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow date64": lambda days: pa.chunked_array([days], pa.date64()),
}


@pytest.mark.parametrize("form", DATES)
@pytest.mark.parametrize("tz", [None, "Asia/Tokyo", "America/Havana"])
def test_dates(form, tz, monkeypatch):
    monkeypatch.setattr(time, "timezone", 8 * HOUR)  # A date means the same on any machine.
    days = [date(2023, 11, 5), date(2023, 11, 6)] * 2  # Havana had that first midnight twice.
    zone = ZoneInfo(tz) if tz else UTC
    expected = {datetime(2023, 11, day, tzinfo=zone).timestamp(): 2 for day in (5, 6)}
    for step in HOUR, DAY:
        window = filled(DATES[form](days), step, tz, batch=2)
        assert counts(window) == expected
        assert window.compute(at=days[0]).count == 2
    with pytest.raises(ct.InputError, match=r"at\[1\].*give each row a time"):
        filled(DATES[form]([days[0], None]), DAY, tz)
