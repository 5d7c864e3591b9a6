import datetime
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import classtally as ct

LABELS, SCORES, KEYS = [0, 1, 0, 1], [0.2, 0.9, 0.7, 0.4], ["eu", "eu", "us", "us"]


def sliced(by=KEYS, tally=None, **options):
    result = ct.Sliced(ct.Binary(calibration=True) if tally is None else tally, **options)
    result.update(LABELS, SCORES, by=by)
    return result


def test_a_report_for_each_key():
    report = sliced().compute()
    assert {key: each.roc_auc().value for key, each in report.items()} == {"eu": 1, "us": 0}
    assert report.overall.roc_auc() == 0.75
    assert report.to_dict()["slice/us/recall"] == 0
    for metric in ("roc_auc", "recall/macro", "f1/class/0", "log_loss", lambda r: r.accuracy()):
        assert report.worst(metric).key == "us"
    with pytest.raises(ct.InputError, match="no metric 'auc'"):
        report.worst("auc")
    with pytest.raises(ct.UnavailableError, match="not defined"):
        sliced(by=[1, 2, 3, 4]).compute().worst("roc_auc")
    assert str(report).splitlines()[-1].startswith("us")


@pytest.mark.parametrize(
    "by",
    [
        np.array(KEYS),
        np.array(KEYS, object),
        pd.Series(KEYS),
        pd.Categorical(KEYS, ["x", "us", "eu"]),
        pl.Series(KEYS),
        pa.array(KEYS),
        np.array(KEYS).repeat(2)[::2],
    ],
)
def test_every_kind_of_column(by):
    assert sliced(by) == sliced()


def test_keys_keep_their_type():
    tally = sliced(by=["1", 1, False, 2.5])
    tally.update([1], [0.5], by=np.int64(7))
    keys = list(ct.from_bytes(tally.to_bytes()).compute())
    assert [(key, type(key)) for key in keys] == [
        (False, bool),
        (1, int),
        (2.5, float),
        (7, int),
        ("1", str),
    ]
    assert {"slice/1/recall", "slice/1 (int)/recall"} <= tally.compute().to_dict().keys()


def test_many_keys_and_one_key_a_sample():
    keys, tally = np.random.default_rng(0).integers(0, 2**60, 700), ct.Sliced(ct.Binary(ignore=9))
    tally.update(np.tile([1, 0, 9], (700, 1)), np.full((700, 3), 0.5), by=keys)
    assert {key: report.count for key, report in tally.compute().items()} == dict.fromkeys(
        keys.tolist(), 2
    )


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (["a", b"x", "b", "c"], r"by\[1\] is b'x'"),
        (np.array([1, 2, np.inf, 3]), r"by\[2\] is inf"),
        ({"region": ["eu"] * 4}, "earlier batches had no named columns"),
        (None, "slices need by="),
        ([datetime.timedelta(1)] * 4, "turn others into strings"),
        (["a", "b"], r"by has shape \(2,\)"),
        (["eu", "b", "c", "c"], "max_slices=3"),
    ],
)
def test_bad_keys_are_refused_and_nothing_is_lost(by, message):
    tally = sliced(max_slices=3)
    with pytest.raises(ct.InputError, match=message):
        tally.update(LABELS, SCORES, by=by)
    assert tally == sliced(max_slices=3)


def test_the_key_of_a_dropped_row_is_not_looked_at():
    tally = ct.Sliced(ct.Binary(), max_slices=1)
    tally.update(LABELS, SCORES, by=["a", None, "b", "a"], mask=[1, 0, 0, 1])
    tally.update([], [], by=[])
    assert list(tally.compute()) == ["a"]


def test_merges_that_cannot_be_change_nothing():
    tally, hard = sliced(max_slices=2), ct.Sliced(ct.Binary(calibration=True), max_slices=2)
    hard.update([1], predictions=[1], by="eu")
    for other, message in (
        (sliced("x", max_slices=2), "max_slices=2"),
        (sliced(), "2 and 1000"),
        (hard, "mix"),
    ):
        with pytest.raises(ct.MergeError, match=message):
            tally.merge(other)
    with pytest.raises(ct.InputError, match="mix"):
        tally.update([1], predictions=[1], by="us")
    assert tally == sliced(max_slices=2)


def test_the_template_gives_settings_only():
    template = ct.Binary()
    template.update([1], [0.5])
    tally = sliced(tally=template)
    assert (tally.count, template.count, tally.settings.bins) == (4, 1, "auto")
    assert tally.rebin(16) == sliced(tally=ct.Binary(bins=16))


@pytest.mark.slow
@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("tally", [ct.Binary(bins=16), ct.Multiclass(3), ct.Multilabel(3)])
def test_arrays_of_known_keys_go_where_a_list_of_them_would(tally):
    rng = np.random.default_rng(0)
    pools = [
        np.array([0, 1, 255], np.uint8),
        np.array([0, 1, -1], np.int8),
        np.array([1, 257, 2**40]),
        np.array([1, 257], ">i4"),
        np.array([False, True]),
        np.array(["1", "e"]),
        np.array(["e", "eu", "eu-west"]),
        np.array(["e", "e\0", "é"], object),
    ]
    for first, second in itertools.product(pools, repeat=2):
        ours, listed = ct.Sliced(tally), ct.Sliced(tally)
        for pool in (first, second, first) * 3:
            for _ in range(4):
                scores = rng.random((9, tally.settings.columns))
                labels = rng.integers(0, 2, (9, 3) if tally.kind == "multilabel" else 9)
                by = rng.choice(pool, 9)
                ours.update(labels, scores, by=by)
                listed.update(labels.tolist(), scores.tolist(), by=by.tolist())
        assert ours == listed


def test_a_run_of_like_batches_is_still_checked():
    labels, scores, by = np.array(LABELS), np.array(SCORES), np.array([1, 1, 2, 2])
    tally = ct.Sliced(ct.Binary(), max_slices=2)
    for _ in range(3):
        tally.update(labels, scores, by=by)
    for bad, message in (
        ((labels, scores, by[:3]), "by has shape"),
        ((labels, scores, np.tile(by, 2)), "by has shape"),
        ((labels, scores, by + 1), "max_slices"),
        ((labels, scores * 2, by), "not a probability"),
    ):
        with pytest.raises(ct.InputError, match=message):
            tally.update(*bad[:2], by=bad[2])
    assert {key: report.count for key, report in tally.compute().items()} == {1: 6, 2: 6}


def test_keys_are_found_anew_after_a_reset():
    labels, scores, tally = np.array(LABELS), np.array(SCORES), ct.Sliced(ct.Binary())
    for by in ([1, 2, 2, 2], [2, 1, 1, 1]):
        tally.reset()
        for _ in range(3):
            tally.update(labels, scores, by=np.array(by))
        assert tally.compute()[by[0]].count == 3


@pytest.mark.parametrize(
    "column",
    [
        lambda values: pd.Series(values, dtype="Int64"),
        lambda values: pd.Series(values, dtype="int64[pyarrow]"),
        pl.Series,
        pa.array,
        lambda values: pa.chunked_array([values]),
    ],
)
def test_a_masked_null_leaves_integers_whole(column):
    large = 2**53
    ids = column([large + 1, large, large, None])
    tally = ct.Sliced(ct.Binary((large, large + 1)))
    tally.update(ids, SCORES, by=ids, mask=[1, 1, 1, 0])
    reports = tally.compute()
    assert {repr(key): report.count for key, report in reports.items()} == {
        str(large): 2,
        str(large + 1): 1,
    }
    assert reports.overall.support == {large: 2, large + 1: 1}


@pytest.mark.parametrize(
    "odd",
    [
        pd.MultiIndex.from_arrays([KEYS, KEYS]),
        pl.col("region"),
        None,
    ],
    ids=lambda odd: type(odd).__name__,
)
def test_what_is_no_column_is_refused(odd):
    with pytest.raises(ct.InputError, match="by"):
        sliced(by=odd)
    with pytest.raises(ct.InputError, match="labels"):
        ct.Binary(["eu", "us"]).update(odd, SCORES)
