"""Keys from every library get the same numbers, and keep their types when saved."""

import enum
import math
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import classtally as ct
from classtally.inputs import buckets
from classtally.inputs.key_json import decode_keys, encode_keys
from classtally.inputs.key_numbers import KeyNumbers
from classtally.inputs.keys import Interval, key_order, key_texts, plain_key
from classtally.inputs.rows import Rows
from classtally.inputs.shapes import Layout

BERLIN = ZoneInfo("Europe/Berlin")
DAY, NOON = date(2024, 3, 1), datetime(2024, 3, 1, 12)
Color = enum.Enum("Color", {"RED": "red"})


def rows_of(*shape, kept=None):
    rows = Rows(Layout(shape, None))
    rows.kept = None if kept is None else np.array(kept, np.intp)
    return rows


def read(numbers, by, *shape, kept=None):
    found = numbers.read(by, rows_of(*shape, kept=kept))
    keys = numbers.keys()
    assert found.dtype == np.int32
    assert len(set(keys)) == len(keys) == len(numbers)
    return [keys[at] for at in found]


def find(numbers, by, count):
    out = np.empty(count, np.int32)
    assert numbers.find(by, out)
    keys = numbers.keys()
    return [keys[at] for at in out]


FORMS = {
    "list": list,
    "objects": lambda keys: np.array(keys, object),
    "pandas": lambda keys: pd.Series(keys),
    "pandas objects": lambda keys: pd.Series(keys, dtype=object),
    "pandas nullable": lambda keys: pd.Series(pd.array(keys)),
    "pandas index": pd.Index,
    "pandas arrow": lambda keys: pa.array(keys).to_pandas(types_mapper=pd.ArrowDtype),
    "categorical": lambda keys: pd.Series(keys).astype("category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow slice": lambda keys: pa.array(keys + keys)[len(keys) :],
    "arrow chunks": lambda keys: pa.chunked_array([pa.array(keys)[:1], pa.array(keys)[1:]]),
    "arrow dictionary": lambda keys: pa.chunked_array([pa.array(keys).dictionary_encode()]),
}
COLUMNS = {
    "text": ["b", "", None, "żółw", "b", "a much longer key"],
    "integers": [3, -1, 3, 2**40, 0, 7],
    "integers and nulls": [3, None, 3, 5, None, 7],
    "floats": [0.5, None, 0.5, -2.25, 1.0, 0.0],
    "bools": [True, False, None, True, True, False],
    "dates": [DAY, None, date(1969, 1, 2), DAY, DAY, DAY],
    "datetimes": [NOON, None, datetime(2024, 3, 1), NOON, NOON, NOON],
    "zoned": [datetime(2024, 3, 1, hour, tzinfo=BERLIN) for hour in (0, 1, 2, 1, 5)] + [None],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_every_library_gives_the_same_keys(form, kind):
    column, expected = FORMS[form](COLUMNS[kind]), [*map(plain_key, COLUMNS[kind])]
    numbers = KeyNumbers()
    assert read(numbers, column, 6, kept=[1, 3]) == [expected[1], expected[3]]
    assert set(numbers.keys()) == {expected[1], expected[3]}
    assert read(numbers, column, 6) == find(numbers, column, 6) == expected
    assert read(numbers, COLUMNS[kind], 6) == expected
    assert set(decode_keys(encode_keys(numbers.keys()))) == set(expected)
    assert numbers.columns == ()
    assert not numbers.find(column, np.empty(5, np.int32))
    with pytest.raises(ct.InputError, match=r"by has shape \(6,\)"):
        read(numbers, column, 5)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["z", "a", "b"])])
@pytest.mark.parametrize("has_arrow", [True, False])
def test_polars_text(dtype, has_arrow, monkeypatch):
    column = pl.Series(["b", None, "a", "b"], dtype=dtype)
    if not has_arrow:
        monkeypatch.delitem(sys.modules, "pyarrow")
    numbers = KeyNumbers()
    assert read(numbers, column, 4) == ["b", None, "a", "b"]
    assert len(numbers) == 3


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        *[(null, None) for null in (math.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s"))],
        (np.int8(3), 3),
        (np.True_, True),
        (np.float32(0.5), 0.5),
        (np.str_("a"), "a"),
        (Color.RED, "red"),
        (pd.Period("2024-03"), "2024-03"),
        (pd.Timestamp(DAY), DAY),
        (np.datetime64("2024-03"), DAY),
        (np.datetime64(NOON, "ns"), NOON),
        (pd.Timestamp("2024-03-01 01:00", tz=BERLIN), datetime(2024, 3, 1, tzinfo=UTC)),
        (pd.Interval(0, 1), Interval(0, 1)),
        (pa.scalar(4), 4),
    ],
)
def test_one_key_for_a_batch(typed, stored):
    assert repr(plain_key(typed)) == repr(stored)
    assert repr(plain_key((typed, "x"))) == repr((stored, "x"))
    assert read(KeyNumbers(), typed, 2) == find(KeyNumbers(), typed, 2) == [stored] * 2


def test_the_hour_that_comes_twice_is_two_keys():
    twice = [datetime(2023, 10, 29, 2, 30, tzinfo=BERLIN, fold=fold) for fold in (0, 1)]
    first, second = read(KeyNumbers(), twice, 2)
    assert second - first == timedelta(hours=1)


@pytest.mark.parametrize(
    "bins",
    [
        pd.cut(pd.Series([1, 5, 99]), [0, 2, 10]),
        pd.cut(pd.Series([1, 5, 99]), [-np.inf, 2, np.inf], right=False),
        pd.qcut(pd.Series([0.1, 0.5, 0.7]), 2),
        pd.cut(pd.Series(pd.date_range("2024-01-01", periods=3)), 2),
        pd.Series(pd.interval_range(0, 3)),
    ],
)
def test_intervals_are_like_those_of_pandas(bins):
    numbers = KeyNumbers()
    for at, ours in enumerate(read(numbers, bins, 3)):
        theirs = bins[at]  # Iterating would make floats of the ends, if there is a null.
        if ours is None:
            assert pd.isna(theirs)
        else:
            assert (ours, theirs) == (theirs, ours)
            assert (hash(ours), str(ours)) == (hash(theirs), str(theirs))
    assert decode_keys(encode_keys(numbers.keys())) == numbers.keys()


def test_periods_are_text():
    months = pd.Series(pd.PeriodIndex(["2024-03", None, "2024-04"], freq="M"))
    assert read(KeyNumbers(), months, 3) == ["2024-03", None, "2024-04"]


def test_equal_numbers_are_one_key_spelled_as_it_first_came():
    numbers = KeyNumbers()
    for by in np.array([True]), np.array([1], ">i4"), np.array([1.0]), 1, [1.0]:
        assert repr(read(numbers, by, 1)) == "[True]"
    assert read(numbers, np.array([2**64 - 1], np.uint64), 1) == [2**64 - 1]
    assert read(numbers, np.array([-1]), 1) == [-1]


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("names", ["ab", "abc"])
def test_several_columns(frame, names):
    columns = {"a": ["us", "de", "us", None], "b": [1, 1, 1, 2], "c": [DAY] * 4}
    expected = [*zip(*(columns[name] for name in names), strict=True)]
    numbers = KeyNumbers()
    numbers.add(expected[3:])
    assert read(numbers, frame({name: columns[name] for name in names}), 4) == expected
    assert find(numbers, frame({name: columns[name] for name in names[::-1]}), 4) == expected
    assert (numbers.columns, len(numbers)) == (tuple(names), 3)
    for other in frame({"a": columns["a"]}), columns["a"]:
        assert not numbers.find(other, np.empty(4, np.int32))
        with pytest.raises(ct.InputError, match="earlier batches had the columns"):
            read(numbers, other, 4)


def test_one_named_column_and_one_key_in_a_column():
    assert read(KeyNumbers(), {"a": ["x", "y"]}, 2) == ["x", "y"]
    assert read(KeyNumbers(), {"a": None, "b": [1, 2]}, 2) == [(None, 1), (None, 2)]
    with pytest.raises(ct.InputError, match="earlier batches had no named columns"):
        read(KeyNumbers(()), {"a": "x"}, 2)


def test_a_key_for_each_sample():
    for by in np.array(["x", "y"]), pd.Series(["x", "y"]), [["x"], ["y"]]:
        assert read(KeyNumbers(), by, 2, 3, kept=[0, 2, 3]) == ["x", "x", "y"]
    assert read(KeyNumbers(), "x", 2, kept=[]) == read(KeyNumbers(), [], 0) == []


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (None, "slices need by="),
        ({}, "pass one or more"),
        (math.inf, "by is inf"),
        (np.array([1, 1, np.inf]), r"by\[2\] is inf"),
        (pd.Categorical([1, 1, np.inf]), r"by\[2\] is inf"),
        ({"a": 1, "b": [1, 1, b"x"]}, r"by\['b'\]\[2\] is b'x'"),
        ([1, 1, Decimal(1)], r"by\[2\] is Decimal"),
        ([1, 1, {}], r"by\[2\] is {}"),
        (pd.Series([1, 1, (1, 2)]), "several columns as a dict"),
        (np.array([1, 2, 3], "m8[ns]"), r"by\[1\]"),
        (pd.Series(pd.to_timedelta([1, 2, 3])), r"by\[1\]"),
        (np.array([0, 0, 10**7], "M8[D]"), r"by\[2\]"),
    ],
)
def test_bad_keys(by, message):
    numbers = KeyNumbers()
    assert not numbers.find(by, np.empty(3, np.int32))
    for _ in range(2):
        with pytest.raises(ct.InputError, match=message) as caught:
            read(numbers, by, 3, kept=[1, 2])
        assert caught.value.argument == "by"
    assert numbers.columns is None


def test_a_bad_key_in_a_dropped_row_is_not_looked_at():
    for by in np.array([1, np.inf]), [1, {}], pd.Categorical([1, np.inf]):
        assert read(KeyNumbers(), by, 2, kept=[0]) == [1]


@given(st.lists(st.lists(st.text("a\0é語", max_size=20), min_size=1), max_size=5))
def test_text_of_any_length(batches):
    numbers = KeyNumbers()
    for batch in batches:
        assert read(numbers, pa.array(batch), len(batch)) == batch
        assert read(numbers, np.array(batch), len(batch)) == np.array(batch).tolist()


@pytest.mark.parametrize(
    "form", [np.array, lambda a: a.astype(str), lambda a: pa.array(a.astype(str))]
)
def test_many_keys_in_many_batches(form):
    rng, numbers = np.random.default_rng(0), KeyNumbers()
    for size in 10, 1000, 50_000, 50_000:
        by = form(rng.integers(0, size, size) ** 3)
        assert read(numbers, by, size) == by.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.array, pd.Categorical, pa.array, lambda a: {"a": a, "b": a}])
def test_an_interrupt_at_any_line_leaves_it_usable(form):
    by = form(np.arange(600).astype(str))
    expected, lines = read(KeyNumbers(), by, 600), 0

    def interrupt(frame, event, _):
        nonlocal left
        if "inputs" not in frame.f_code.co_filename:
            return None
        if (left := left - 1) < 0:
            raise KeyboardInterrupt
        return interrupt

    left = -1
    while left < 0:
        numbers, left, lines, tracer = KeyNumbers(), lines, lines + 1, sys.gettrace()
        numbers.add(expected[5:6])
        sys.settrace(interrupt)
        try:
            numbers.find(by, np.empty(600, np.int32))
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        assert read(numbers, by, 600) == expected


def test_order_and_text():
    zoned = NOON.replace(tzinfo=UTC)
    keys = [0.5, 1, DAY, NOON, zoned, Interval(0, 1), "1", "1 (int)", ("a", 1), ("a", None), None]
    assert sorted(keys[5:] + keys[:5], key=key_order) == keys
    assert key_texts(keys) == [
        *("0.5", "1 (int) (int)", "2024-03-01", "2024-03-01T12:00:00", "2024-03-01T12:00:00+00:00"),
        *("(0, 1]", "1", "1 (int)", "a,1", "a,None", "None"),
    ]
    assert key_texts([1, "1"]) == ["1 (int)", "1"]
    assert key_texts([("a,b", "c"), ("a", "b,c")]) == ["('a,b', 'c')", "('a', 'b,c')"]


def test_saved_keys_keep_their_types():
    keys = [True, 2, 3.0, "2", "\ud800", None, DAY, NOON, Interval(-math.inf, 1), 2**70]
    for each in keys, [(key, 1) for key in keys], []:
        assert repr(decode_keys(encode_keys(each))) == repr(each)


@pytest.mark.parametrize(
    "data",
    [
        *(b"", b"\xff", b"1", b"[1,1.0]", b"[NaN]", b"[1e999]", b"[[1,2],3]", b"[3,[1,2]]"),
        *(b"[[1]]", b"[[1,[2]]]", b"[{}]", b'[{"date":1}]', b'[{"datetime":"2024-03-01"}]'),
        *(b'[{"interval":[2,1,"left"]}]', b'[{"interval":[1,2,[]]}]', b'[{"x":1}]'),
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_damaged_keys(data):
    with pytest.raises(ct.FormatError, match="keys"):
        decode_keys(data)


def test_numpy_text_is_one_key_however_wide_its_array():
    sliced, keys = ct.Sliced(ct.Binary()), ["", "a", "ab", "abcdefg", "abcdefgh", "abcdefgé"]
    for width in 8, 2, 9, 1, 7, 8:
        fitting = [key for key in keys if len(key) <= width]
        sliced.update([1] * len(fitting), [0.5] * len(fitting), by=np.array(fitting, f"U{width}"))
    counts = {key: report.count for key, report in sliced.compute().items()}
    assert counts == dict(zip(keys, (6, 6, 5, 4, 3, 3), strict=True))


def test_short_arrow_text_is_the_same_key_among_long_text():
    short, numbers = ["", "\0", "a", "a\0", "ÿ", "語語", "1234567", "12345678"], KeyNumbers()
    for batch in short, [*short, "123456789"], ["123456780" * 20, *short], short[::-1]:
        assert read(numbers, pa.array(batch), len(batch)) == batch
    assert len(numbers) == len(short) + 2


def test_integers_meet_keys_of_other_kinds():
    numbers = KeyNumbers()
    for by in [-(2**63), 7], [2**64 - 1, 7], ["7"], [2**63 - 1, 7], [0.5, 7.0]:
        assert read(numbers, np.array(by, np.uint64 if by[0] == 2**64 - 1 else None), len(by)) == by
    assert [*numbers.keys()] == [-(2**63), 7, 2**64 - 1, "7", 2**63 - 1, 0.5]


def test_more_keys_than_fit_the_cache():
    rng, numbers = np.random.default_rng(0), KeyNumbers()
    by = rng.choice(rng.integers(-(2**62), 2**62, 100_000), 700_000)
    found = numbers.read(by, rows_of(by.size))
    indices, distinct = pd.factorize(by)
    assert np.array_equal(found, indices) and [*numbers.keys()] == distinct.tolist()


@pytest.mark.parametrize("fields", ["a", "ab"])
def test_a_struct_column_is_not_taken_for_a_plain_one(fields):
    structs = pa.array([dict.fromkeys(fields, 1)] * 2)
    by = pd.Series(structs, dtype=pd.ArrowDtype(structs.type))
    assert not KeyNumbers(()).find(by, np.empty(2, np.int32))


@pytest.mark.parametrize("earlier", [[], [3, -5], ["a", 3]])
@pytest.mark.parametrize("dtype", [np.int64, np.uint32])
def test_scattered_integers(earlier, dtype, monkeypatch):
    for name, rows in ("_FEWEST_ROWS", 1000), ("_SAMPLE_ROWS", 100), ("_BLOCK_ROWS", 700):
        monkeypatch.setattr(buckets, name, rows)
    rng, numbers = np.random.default_rng(0), KeyNumbers()
    numbers.add(earlier)
    pool = rng.integers(0, np.iinfo(dtype).max, 2000, dtype)
    for size in 3000, 10, 1400, 5000:
        by = rng.choice(pool, 2 * size)[::2]
        by[size // 2 :: 3], by[-1] = 3, 0
        assert buckets.are_scattered(by) == (size > 1000)
        assert read(numbers, by, size) == by.tolist()
    assert not buckets.are_scattered(pool.repeat(3))
