import pickle
import time
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import classtally as ct
from classtally.state.state import State
from classtally.tallies.buffer import BufferedState

START = 1_700_000_000


@pytest.fixture
def host_zone():
    """Sets this machine's time zone."""
    with pytest.MonkeyPatch.context() as patch:
        yield lambda name: patch.setenv("TZ", name) or time.tzset()
    time.tzset()


def window(*times, tally=None, tz=None):
    result = ct.Window(tally or ct.Binary(), span=timedelta(seconds=30), step=10, tz=tz)
    for at in times:
        result.update([1], [0.9], at=at)
    return result


def test_a_report_covers_the_panes_that_end_with_the_time_asked():
    tally = window(START, START + 9.999, START + 10, START + 29)
    counts = {offset: tally.compute(at=START + offset).count for offset in (-1, 0, 20, 30, 49, 50)}
    assert counts == {-1: 0, 0: 2, 20: 4, 30: 2, 49: 1, 50: 0}
    assert {at - START: r.count for at, r in tally.history().items()} == {0: 2, 10: 1, 20: 1}


def test_the_default_time_is_now_so_an_idle_window_empties(monkeypatch):
    tally, now = window(None), time.time_ns()
    assert tally.compute().count == 1
    monkeypatch.setattr(time, "time_ns", lambda: now + 31 * 10**9)
    assert tally.compute().count == 0


def test_late_rows_land_in_their_pane_or_are_counted_as_dropped():
    tally = window(START + 100)
    tally.update(
        [1] * 4, [0.5] * 4, at=[START + 85, START + 79, START, START + 1], mask=[1, 1, 1, 0]
    )
    assert (list(tally.history()), tally.dropped) == ([START + 80, START + 100], 2)
    tally.merge(ct.from_bytes(tally.to_bytes()))
    assert tally.dropped == 4
    tally.reset()
    assert (tally.count, tally.dropped) == (0, 0)


@pytest.mark.parametrize("wild", [40, 3600, 10**9, 9e10])
@pytest.mark.parametrize("first", [False, True])
def test_a_wild_future_time_wipes_nothing(wild, first):
    now = time.time()
    times = [now - 10, now + wild][:: -1 if first else 1]
    for tally in (window(*times, now), ct.merge(window(at) for at in (*times, now))):
        assert (ct.from_bytes(tally.to_bytes()).compute(at=now).count, tally.dropped) == (2, 0)


def test_a_wild_time_wipes_nothing_in_a_replay_of_the_past_either():
    assert window(1000, START, 1010).compute(at=1010).count == 2


@pytest.mark.parametrize("start", [0, pytest.param(time.time() - 100, id="now"), 4e9])
@pytest.mark.parametrize("stride", [10, 10**6])
def test_memory_is_bounded_and_the_newest_rows_are_kept(start, stride):
    tally = window()
    for at in start + stride * np.arange(100):
        tally.update([1], [0.9], at=at)
        assert tally.compute(at=at).count >= 1
    assert len(tally.history()) <= 25


def test_every_kind_of_time(host_zone):
    host_zone("UTC")
    seconds = [START + 0.5, START + 10]
    moments = [datetime.fromtimestamp(at, UTC) for at in seconds]
    local = [datetime.fromtimestamp(at) for at in seconds]
    column = pd.Series(moments)
    for at in (
        moments,
        local,
        column,
        column.dt.tz_convert("Asia/Tokyo"),
        column.dt.tz_localize(None),
        column.to_numpy("datetime64[ns]"),
        pd.DatetimeIndex(moments),
        pl.Series(moments),
        np.array(seconds),
    ):
        tally = window()
        tally.update([1, 1], [0.9, 0.9], at=at)
        assert tally == window(*seconds) == window(*at)
    assert tally.compute(at=moments[0]).count == 1


def warmed(at, tz=None):
    """A window whose next like batch may take the short way in."""
    tally = window(tz=tz)
    for _ in range(2):
        tally.update(np.ones(2, int), np.ones(2), at=at)
    return tally


@pytest.mark.parametrize(
    ("unit", "per"), [("milliseconds", 10**3), ("microseconds", 10**6), ("nanoseconds", 10**9)]
)
def test_finer_units_are_refused_by_name(unit, per):
    at, tally = START * per, warmed(START)
    columns = np.full(2, at), np.array([START, at], float), pd.Series([at] * 2), pl.Series([at] * 2)
    for given in (at, float(at), np.int64(at), [START, at], np.array([at, at], object), *columns):
        with pytest.raises(ct.InputError, match=unit):
            tally.update(np.ones(2, int), np.ones(2), at=given)
    with pytest.raises(ct.InputError, match=unit):
        tally.compute(at=at)
    tally.update([1, 1], [0.5, 0.5], at=[START, at], mask=[1, 0])
    assert tally.compute(at=START).count == tally.count == 5


def test_far_datetimes_and_small_numbers_have_one_reading():
    assert (
        window(np.datetime64("9999-01-01"), datetime(9999, 1, 1, tzinfo=UTC), tz="UTC").count == 2
    )
    assert window(0, 1, np.float32(2)).compute(at=2).count == 3


def test_times_too_coarse_for_the_step_are_refused():
    with pytest.raises(ct.InputError, match="128 s apart"):
        warmed(START).update(np.ones(2, int), np.ones(2), at=np.full(2, START, np.float32))
    with pytest.raises(ct.InputError, match="no fixed length"):
        ct.Window(ct.Binary(), span=np.timedelta64(1, "M"), step=86_400)


def zoneless(*texts):
    column = pd.Series(pd.to_datetime(texts))
    arrays = column.to_numpy(), pl.Series(column), pa.array(column)
    return column, *arrays, list(column), np.array([*column.to_numpy()], object)


@pytest.mark.parametrize("host", ["America/New_York", "Europe/London"])
def test_zoneless_times_need_tz_on_a_host_that_is_not_on_utc(host, host_zone):
    host_zone(host)
    for at in (*zoneless("2023-11-14 22:13:20", "2023-11-14 22:13:21"), pd.Timestamp.now()):
        with pytest.raises(ct.InputError, match="tz="):
            warmed(START).update(np.ones(2, int), np.ones(2), at=at)
    with pytest.raises(ct.InputError, match="tz="):
        window().compute(at=pd.Timestamp.now())
    assert window(datetime.now()).compute().count == 1
    assert window(pd.Timestamp.now(), tz=host).compute().count == 1


@pytest.mark.parametrize("host", ["UTC", "America/New_York"])
def test_tz_says_what_zoneless_times_mean(host, host_zone):
    host_zone(host)
    python = [datetime(2023, 11, 15, 7, 13, 20), datetime(2023, 11, 15, 7, 13, 30)]
    for at in (*zoneless(*map(str, python)), python):
        tally = warmed(at, "Asia/Tokyo")
        assert list(tally.history()) == [START, START + 10]
    for last in (pl.Series(python).max(), pd.Series(python).max(), np.array(python, "M8[s]").max()):
        assert tally.compute(at=last).count == 4


@pytest.mark.parametrize("tz", [None, "Asia/Tokyo"])
def test_times_with_a_zone_keep_it(tz, host_zone):
    host_zone("America/New_York")
    column = pd.Series(pd.to_datetime([START, START + 10], unit="s", utc=True), name="t")
    column = column.dt.tz_convert("Europe/Berlin")
    arrow = pa.array(column)
    for at in (
        *(column, list(column), column.to_frame(), column.astype("category"), column.array),
        *(
            pl.Series(column),
            pl.Series(column).to_frame(),
            pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type)),
        ),
        *(arrow, pa.chunked_array([arrow]), arrow.dictionary_encode(), pa.table({"t": arrow})),
    ):
        assert list(warmed(at, tz).history()) == [START, START + 10]


def test_times_around_a_change_of_the_clocks(monkeypatch):
    def starts(*times, step=60, **more):
        tally = ct.Window(ct.Binary(), span=86_400, step=step, tz="Europe/Berlin")
        at = np.array(times, "M8[s]") if isinstance(times[0], str) else times
        tally.update([1] * len(times), [0.5] * len(times), at=at, **more)
        return [f"{datetime.fromtimestamp(start, UTC):%H:%M}" for start in tally.history()]

    skipped, twice = "2023-03-26T02:30", "2023-10-29T02:30"
    assert starts("2023-03-26T01:59", "2023-03-26T03:00", skipped) == ["00:59", "01:00", "01:30"]
    assert starts("2023-10-29T01:59", "2023-10-29T03:00") == ["23:59", "02:00"]
    assert starts(*(datetime(2023, 10, 29, 2, 30, fold=f) for f in (0, 1))) == ["00:30", "01:30"]
    with pytest.raises(ct.InputError, match=r"at\[1\].*came twice"):
        starts("2023-10-29T01:59", twice)
    assert starts("2023-10-29T01:59", twice, mask=[1, 0]) == ["23:59"]
    assert starts(twice, step=86_400) == ["22:00"]  # midnight in Berlin
    for hour in (0, 1):
        now = datetime(2023, 10, 29, hour, 31, tzinfo=UTC).timestamp()
        monkeypatch.setattr(time, "time", lambda now=now: now)
        assert starts(twice) == [f"0{hour}:30"]


@pytest.mark.parametrize(
    ("tz", "name"),
    [
        (ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"),
        (dateutil.tz.gettz("Asia/Tokyo"), "Asia/Tokyo"),
        (UTC, "UTC"),
        (dateutil.tz.UTC, "UTC"),
        (timezone(-timedelta(hours=3.5), "NST"), "UTC-03:30"),
    ],
)
def test_tz_is_saved_and_compared(tz, name):
    tally = pickle.loads(pickle.dumps(window(START, tz=tz).rebin(16)))
    assert tally.tz == name
    assert tally == window(START, tz=name).rebin(16) != window(START).rebin(16)
    with pytest.raises(ct.MergeError, match="tz differ"):
        tally.merge(window().rebin(16))


@pytest.mark.parametrize("tz", ["Mars/Olympus", "", "Europe", 2, dateutil.tz.tzstr("EST5EDT")])
def test_an_unknown_zone_is_refused(tz):
    with pytest.raises(ct.InputError, match="pass a name"):
        window(tz=tz)


@pytest.mark.parametrize("present", [0, 1])
def test_rows_ahead_of_the_clock_are_held_or_counted_as_dropped(present):
    now = time.time()
    times = [now] * present + [now + 1800 + 10 * step for step in range(50)]
    for tally in (window(*times), ct.merge(window(at) for at in times)):
        assert tally.compute().count == present
        assert tally.ahead == (22 if present else 3)
        assert tally.ahead + tally.dropped == 50


def test_a_span_that_reaches_into_panes_that_are_gone_is_unavailable():
    tally = ct.Window(ct.Binary(), span=600, step=60)
    for minute in np.split(START + np.arange(3600), 60):
        tally.update([1] * 60, [0.5] * 60, at=minute)
    saved, merged = ct.from_bytes(tally.to_bytes()), ct.merge([tally])
    for twin in (tally, tally.copy(), tally.rebin(16), saved, merged):
        with pytest.raises(ct.UnavailableError, match="gone"):
            twin.compute(at=START + 3300)
        assert twin.compute(at=START + 3599).count == 560
        assert twin.compute(at=START - 60).count == twin.compute().count == 0
    tally.reset()
    assert tally.compute(at=START + 3300).count == 0


def test_late_rows_and_merges_leave_panes_gone_too():
    for tally in (window(100, 0), ct.merge([window(0), window(100)])):
        with pytest.raises(ct.UnavailableError):
            tally.compute(at=29)
        assert (tally.compute(at=30).count, tally.compute(at=100).count) == (0, 1)


def test_the_record_of_panes_gone_stays_small_and_misses_none():
    times = [50 * step**2 for step in range(200)]
    tally = ct.from_bytes(window(*times).to_bytes())
    assert len(tally.to_bytes()) < len(window(times[-1]).to_bytes()) + 1000
    for at in times[:-1]:
        with pytest.raises(ct.UnavailableError):
            tally.compute(at=at)


def test_fractional_steps_have_exact_edges():
    tally = ct.Window(ct.Binary(), span=0.3, step=0.1)
    tally.update([1, 1, 1], [0.5] * 3, at=[0.1, 0.2, 0.3])
    assert list(ct.from_bytes(tally.to_bytes()).history()) == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"at": [START, np.nan]}, r"at\[1\] is nan"),
        ({"at": np.inf}, "at is inf"),
        ({"at": pd.to_datetime([None, START])}, r"at\[0\]"),
        ({"at": "noon"}, "epoch seconds"),
        ({"at": [START] * 3}, r"at has shape \(3,\)"),
        ({"by": "eu"}, "needs slices"),
        ({"scores": [0.5, 2]}, r"scores\[1\]"),
        ({"scores": None, "predictions": [1, 1]}, "mix"),
    ],
)
def test_a_bad_batch_neither_adds_rows_nor_moves_the_window(bad, message):
    tally = window(START)
    with pytest.raises(ct.InputError, match=message):
        tally.update(**{"labels": [1, 1], "scores": [0.5, 0.5], "at": START + 500} | bad)
    assert tally == window(START)


def test_max_slices_holds_for_each_pane_and_reading_never_fails():
    tally = window(tally=ct.Sliced(ct.Binary(), max_slices=1))
    tally.update([1, 1], [0.5, 0.5], at=[0, 10], by=["a", "b"])
    with pytest.raises(ct.InputError, match="max_slices=1"):
        tally.update([1, 1], [0.5, 0.5], at=[0, 10], by=["a", "c"])
    assert {key: report.count for key, report in tally.compute(at=10).items()} == {"a": 1, "b": 1}


def test_the_limit_on_slices_can_be_raised():
    tally = window(tally=ct.Sliced(ct.Binary(), max_slices=1))
    tally.update([1], [0.5], at=0, by="a")
    roomy = tally.with_max_slices(2)
    roomy.update([1], [0.5], at=0, by="b")
    assert list(ct.from_bytes(roomy.to_bytes()).compute(at=0)) == ["a", "b"]
    assert tally.count == 1
    with pytest.raises(ct.InputError, match="the 2 slices that it holds in one pane; pass at"):
        roomy.with_max_slices(1)


@pytest.mark.parametrize("at", [[0, 10], [10, 30]], ids=["open panes", "a new pane"])
@pytest.mark.parametrize("more", [{}, {"by": ["a", "b"]}])
def test_an_interrupt_between_two_panes_adds_to_neither(more, at, small_limits, monkeypatch):
    tally = window(tally=ct.Sliced(ct.Binary()) if more else None)
    tally.update([1, 0], [0.5, 0.5], at=[0, 10], **more)
    before, added, calls = tally.copy(), State.added, []
    many = {name: each * 300 for name, each in ({"labels": [1, 0], "at": at} | more).items()}

    def interrupted(*arguments):
        calls.append(added(*arguments))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(State, "added", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tally.update(scores=[0.5] * 600, **many)
    assert tally == before
    tally.update(scores=[0.5] * 600, **many)
    assert tally.count == (602 if at[0] == 0 else 601)


def test_settings_must_fit():
    with pytest.raises(ct.InputError, match="whole number of steps"):
        ct.Window(ct.Binary(), span=25, step=10)
    with pytest.raises(ct.MergeError, match=r"step differ: 10\.0 and 5\.0"):
        window().merge(ct.Window(ct.Binary(), span=30, step=5))
    assert window(START).rebin(16) == window(START, tally=ct.Binary(bins=16))


@pytest.mark.parametrize("limits", ["usual", "small"])
@pytest.mark.parametrize("sliced", [False, True])
@pytest.mark.parametrize("lateness", [0, 4, 15, 60])
def test_runs_of_arrays_land_in_their_panes(lateness, sliced, limits, request):
    if limits == "small":
        request.getfixturevalue("small_limits")
    rng, rows = np.random.default_rng(0), 4000
    times = START + (np.linspace(0, 130, rows) - rng.exponential(lateness, rows)).round(1)
    times = np.where(times // 10 % 7 == 3, times - 10, times)  # Some steps are idle.
    labels, scores, keys = rng.integers(0, 2, rows), rng.random(rows), rng.geometric(0.4, rows)
    keys += 100 * (times // 20 % 2).astype(int)
    template = ct.Sliced(ct.Binary(bins=4096)) if sliced else ct.Binary(bins=4096)
    tally, newest, dropped = window(tally=template), 0, 0
    for number, part in enumerate(np.split(np.arange(rows), 200)):
        if number % 9 == 4:
            times[part] = times[part[0]]
        at = times[part[0]] if number % 9 == 4 else times[part]
        tally.update(labels[part], scores[part], at=at, by=keys[part] if sliced else None)
        newest = max(newest, times[part].max() // 10)
        dropped += np.count_nonzero(times[part] // 10 <= newest - 3)
        if number % 10 == 9:
            steps = Counter(times[: part[-1] + 1] // 10)
            counts = {at // 10: getattr(r, "overall", r).count for at, r in tally.history().items()}
            assert counts == {step: n for step, n in steps.items() if step > newest - 3}
    assert tally.dropped == dropped
    assert tally.count == np.count_nonzero(times // 10 > newest - 3)
    for start, report in tally.history().items():
        own, alone = times // 10 == start // 10, template.empty_like()
        alone.update(labels[own], scores[own], **{"by": keys[own]} if sliced else {})
        np.testing.assert_equal(report.to_dict(), alone.compute().to_dict())


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"at": np.array([START, np.nan])}, r"at\[1\] is nan"),
        ({"at": np.array([np.nan, START])}, r"at\[0\] is nan"),
        ({"at": np.array([START, -np.inf])}, r"at\[1\] is -inf"),
        ({"at": np.full(1, START)}, "at has shape"),
        ({"at": np.full(3, START)}, "at has shape"),
        ({"at": np.array(["a", "b"])}, "epoch seconds"),
        ({"by": "eu"}, "needs slices"),
        ({"scores": np.array([0.5, 2])}, r"scores\[1\]"),
    ],
)
def test_a_run_of_like_batches_is_still_checked(bad, message):
    tally, good = window(), {"labels": np.array([0, 1]), "scores": np.ones(2), "at": START}
    for _ in range(3):
        tally.update(**good)
    with pytest.raises(ct.InputError, match=message):
        tally.update(**good | bad)
    assert tally.compute(at=START).count == tally.count == 6


def test_a_merge_keeps_each_pane_within_max_slices():
    ours, theirs = (window(tally=ct.Sliced(ct.Binary(), max_slices=1)) for _ in range(2))
    ours.update([1], [0.5], at=0, by="a")
    theirs.update([1], [0.5], at=10, by="b")
    ours.merge(theirs)
    theirs.update([1], [0.5], at=0, by="c")
    with pytest.raises(ct.MergeError, match="'c' is among the new keys"):
        ours.merge(theirs)
    assert ours.count == 2


@pytest.mark.parametrize("in_window", [False, True])
def test_an_interrupted_update_takes_no_slice_and_drops_no_row(in_window, monkeypatch):
    tally, times = ct.Sliced(ct.Binary(), max_slices=2), {}
    if in_window:
        tally, times = window(tally=tally), {"at": [100, 100, 0]}
    tally.update([1, 1, 1], [0.5] * 3, by="a", **times)
    before, record = tally.to_bytes(), BufferedState._with_waiting

    def interrupted(*arguments):
        record(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(BufferedState, "_with_waiting", interrupted)
        tally.update([1, 1, 1], [0.5] * 3, by="b", **times)
    assert tally.to_bytes() == before
    tally.update([1, 1, 1], [0.5] * 3, by="c", **times)
    assert list(tally.compute(at=100) if in_window else tally.compute()) == ["a", "c"]


def test_batches_that_move_the_window_on_may_be_of_any_kind():
    rng = np.random.default_rng(0)
    streamed, parts = ct.Window(ct.Binary(), span=200, step=10), []
    for step, dtype in enumerate("ffffdfeff"):
        labels, scores = rng.integers(0, 2, 30), rng.random(30).astype(dtype)
        more = {"at": START + 10 * step + rng.uniform(-15, 5, 30)}
        more |= {"weights": rng.integers(1, 4, 30)} if step == 7 else {}
        parts.append(streamed.empty_like())
        for tally in streamed, parts[-1]:
            tally.update(labels, scores, **more)
        scores[:] = 0
    assert streamed.count == 270 and streamed == ct.merge(parts)
