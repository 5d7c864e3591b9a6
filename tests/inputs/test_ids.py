"""An id is the same whatever it came in, and bad ones are refused."""

from datetime import date
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import classtally as ct
from classtally.report.base import statistics
from classtally.state.replicates import Replicates

LABELS, SCORES = np.array([0, 1, 1, 0]), np.array([0.2, 0.7, 0.4, 0.6])
NUMBERS, TEXTS = [7, 2**40, 7, -3], ["ann", "", "ann", "zoë"]
DAYS = [date(2026, 1, day) for day in (1, 2, 1, 3)]
UUIDS = [UUID(int=number) for number in (1, 2, 1, 3)]


def tallied(ids, labels=LABELS, scores=SCORES, **more):
    tally = ct.Binary(intervals=True)
    tally.update(labels, scores, ids=ids, **more)
    return tally


def piece(tally):
    return statistics(tally.compute()).part(Replicates).piece


@pytest.mark.parametrize(
    ("plain", "forms"),
    [
        (NUMBERS, [np.array(NUMBERS), np.array(NUMBERS, float), pd.array(NUMBERS, "Int64")]),
        (TEXTS, [np.array(TEXTS), pd.Categorical(TEXTS), [text.encode() for text in TEXTS]]),
        (DAYS, [np.array(DAYS, "datetime64[D]"), pd.to_datetime(DAYS)]),
    ],
)
def test_every_library_gives_the_same_ids(plain, forms):
    expected = tallied(plain)
    assert sorted(piece(expected).counts) == [1, 1, 2]
    for ids in *forms, pd.Series(plain), pl.Series(plain), pa.array([plain[0], *plain])[1:]:
        assert tallied(ids) == expected
    assert tallied(plain[::-1]) != expected


def test_uuids_and_one_id_for_a_batch():
    assert tallied(UUIDS) == tallied([*map(str, UUIDS)])
    for one in 5, np.int8(5), "ann", UUIDS[0], DAYS[0]:
        assert tallied(one) == tallied([one] * 4)


def test_the_hash_never_changes():
    """The first two outputs of SplitMix64 from seed 0, and FNV-1a's published hash of "a"."""
    assert piece(tallied(0)).codes.tolist() == [0xE220A839]
    assert piece(tallied(0x9E3779B97F4A7C15)).codes.tolist() == [0x6E789E6A]
    assert tallied("a") == tallied(0xAF63DC4C8601EC8C)


@pytest.mark.parametrize(
    "ids",
    [[1, None, 2, 3], np.array([1, np.nan, 2, 3]), pa.array(["a", None, "b", "c"]),
     pd.Categorical(["a", None, "b", "c"]), [1, object(), 2, 3]],
)  # fmt: skip
def test_a_row_with_no_id_is_named_unless_it_is_dropped(ids):
    with pytest.raises(ct.InputError, match=r"ids\[1\] is .*give every row one") as caught:
        tallied(ids)
    assert (caught.value.argument, caught.value.row) == ("ids", 1)
    assert tallied(ids, mask=[1, 0, 1, 1]).count == 3


def test_other_mistakes_add_nothing():
    plain, tally = ct.Binary(), tallied(np.arange(4))
    plain.update(LABELS, SCORES)
    for target, ids, message in (
        (plain, np.arange(4), "intervals=True"),
        (tally, np.arange(5), "shape"),
        (tally, {"user": NUMBERS}, "one column"),
    ):
        with pytest.raises(ct.InputError, match=message):
            target.update(LABELS, SCORES, ids=ids)
        assert target.count == 4
    with pytest.raises(ct.MergeError, match="intervals"):
        plain.merge(tally)


def test_the_callers_ids_may_be_overwritten():
    tally, ids = ct.Binary(intervals=True), np.arange(4)
    for weights in None, None, 1.0:
        tally.update(LABELS, SCORES, ids=ids, weights=weights)
        ids += 4
    assert tally == tallied(np.arange(12), np.tile(LABELS, 3), np.tile(SCORES, 3))


def test_with_extra_axes_an_image_is_the_unit():
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 2, (6, 5, 5)), rng.random((6, 5, 5))
    mask = rng.random((6, 5, 5)) < [[[0.9]], [[0]], [[0.5]], [[1]], [[0.7]], [[0]]]
    whole, one_by_one = tallied(None, labels, scores, mask=mask), ct.Binary(intervals=True)
    for at in range(6):
        one_by_one.update(labels[at : at + 1], scores[at : at + 1], mask=mask[at : at + 1])
    assert whole == one_by_one
    assert sorted(piece(whole).counts) == sorted(filter(None, mask.sum((1, 2))))
    flat = tallied(np.repeat([*"aabbcc"], 25), labels.ravel(), scores.ravel())
    assert tallied([*"aabbcc"], labels, scores) == flat


def test_a_window_goes_on_numbering_as_rows_expire():
    window = ct.Window(ct.Binary(intervals=True), span=20, step=1)
    for second in range(60):
        window.update([second % 2], [0.5], at=second)
    assert statistics(window.compute(at=59)).part(Replicates).piece.cells.size == 20
