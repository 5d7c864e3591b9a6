"""Inputs that metric libraries are known to get wrong."""

import math

import numpy as np
import pytest

import classtally as ct

both_ways = pytest.mark.parametrize("bins", ["auto", 16])


def report(tally, *args, **kwargs):
    tally.update(*args, **kwargs)
    return tally.compute()


@both_ways
def test_logits_one_row_at_a_time(bins):
    tally = ct.Binary(score_type="logit", bins=bins)
    for label, logit in zip([0, 0, 0, 1, 1, 0], [-2, 0.8, 0.85, 1.3, 1.6, 0.1], strict=True):
        tally.update(label, logit)
    assert tally.compute().roc_auc().value == 1


@both_ways
@pytest.mark.parametrize("margins", [[20, 22, 24, 26], [800, 900, 1000, np.inf]])
def test_large_logits_do_not_saturate(bins, margins):
    margins = np.array(margins, np.float32)
    assert report(ct.Binary(score_type="logit", bins=bins), [0, 0, 1, 1], margins).roc_auc() == 1
    logits = np.stack((-margins, np.zeros(4), -margins), axis=1)
    result = report(ct.Multiclass(3, score_type="logit", bins=bins), [0, 0, 1, 1], logits).roc_auc()
    assert result.value == 1


def test_an_absent_class_is_skipped():
    result = report(ct.Multiclass(4), [0, 1, 2], np.eye(4)[:3])
    for metric in (
        result.roc_auc,
        result.average_precision,
        result.recall,
        result.precision,
        result.f1,
    ):
        assert (metric().value, metric().skipped) == (1, (3,))


@both_ways
def test_one_class_only_and_no_rows_are_undefined(bins):
    one_class = report(ct.Binary(bins=bins), [0, 0], [0.1, 0.2])
    for result in (
        one_class.roc_auc(),
        one_class.average_precision(),
        one_class.recall(),
        one_class.mcc(),
    ):
        assert math.isnan(result)
    for tally in (ct.Binary(bins=bins, calibration=True), ct.Multiclass(3, top_k=2, pairwise=True)):
        values = tally.compute().to_dict()
        assert all(
            math.isnan(v) for key, v in values.items() if not key.endswith(("baseline", "skipped"))
        )
        assert math.isnan(tally.compute().f1(zero_division=1))


def test_a_report_after_a_merge_has_the_merged_rows():
    a, b = ct.Binary(), ct.Binary()
    before = report(a, [0, 1], [0.1, 0.9])
    b.update([0, 1], [0.95, 0.05])
    a.merge(b)
    assert (before.roc_auc().value, a.compute().roc_auc().value, b.count) == (1, 0.25, 2)


@pytest.mark.parametrize(
    ("other", "shown"),
    [
        (ct.Binary(["no", "yes"], threshold=0.3), "0.5 and 0.3"),
        (ct.Binary(["no", "yes"], bins=64), "'auto' and 64"),
        (ct.Binary(["yes", "no"]), r"\['no', 'yes'\] and \['yes', 'no'\]"),
        (ct.Binary(["no", "yes"], score_type="logit"), "'probability' and 'logit'"),
        (ct.Multiclass(["no", "yes"]), "Multiclass into Binary"),
        ([], "list into Binary"),
    ],
)
def test_a_mismatched_merge_is_refused_whole(other, shown):
    tally, good = ct.Binary(["no", "yes"]), ct.Binary(["no", "yes"])
    good.update(["no"], [0.1])
    with pytest.raises(ct.MergeError, match=shown):
        tally.merge(good, other)
    assert tally.count == 0


@pytest.mark.parametrize("rows", [4, 600_000])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sliced", [False, True])
def test_the_caller_may_reuse_its_buffers(rows, weighted, sliced):
    labels = (np.arange(rows) % 2).astype(np.int8)
    scores, weights = labels * np.float32(0.9), np.full(rows, 2.0) if weighted else None
    tally, more = (ct.Sliced(ct.Binary()), {"by": "a"}) if sliced else (ct.Binary(), {})
    for _ in range(2):
        tally.update(labels, scores, weights=weights, **more)
    for array in (labels, scores, weights)[: 2 + weighted]:
        array[:] = 0
    result = tally.compute().overall if sliced else tally.compute()
    assert (result.roc_auc().value, result.support[1]) == (1, rows * (1 + weighted))


@pytest.mark.parametrize("junk", [-100, np.nan, np.inf])
@pytest.mark.parametrize(
    "drop",
    [{"label": -100}, {"label": 7, "mask": [1, 1, 0]}, {"label": None, "weights": [1, 1, 0]}],
)
def test_a_dropped_row_has_no_effect(junk, drop):
    tally, clean = (
        ct.Binary(ignore=-100, calibration=True),
        ct.Binary(ignore=-100, calibration=True),
    )
    options = dict(drop)
    tally.update([0, 1, options.pop("label")], [0.2, 0.7, junk], **options)
    clean.update([0, 1], [0.2, 0.7])
    assert tally == clean


def test_a_batch_or_a_label_may_be_wholly_ignored():
    tally = ct.Multilabel(["a", "b"], ignore=255)
    tally.update([[255, 255]], [[np.nan, 9]])
    result = report(tally, [[0, 255], [1, 255]], [[0.1, np.nan], [0.9, -5]])
    assert result.count == 2
    for metric in (result.roc_auc(), result.average_precision(), result.f1(), result.mcc()):
        assert (metric.value, metric.skipped) == (1, ("b",))


def test_nan_scores_are_refused():
    with pytest.raises(ct.InputError, match=r"scores\[2\] is nan"):
        ct.Binary().update([0, 0, 1, 1], [0.1, 0.2, np.nan, np.nan])


@pytest.mark.parametrize(
    ("tally", "labels"), [(ct.Multiclass(3), [0, 7]), (ct.Binary(), [1, 2]), (ct.Binary(), [-1, 1])]
)
def test_a_stray_label_is_refused(tally, labels):
    with pytest.raises(ct.InputError, match=r"labels\[\d\] is .*classes="):
        tally.update(labels, predictions=[1, 1])


def test_single_rows_count_after_a_long_stream():
    tally, ones = ct.Binary(bins=16), np.ones(1 << 24, np.int8)
    tally.update(ones, ones.astype(np.float32))
    for _ in range(1000):
        tally.update([1], [1.0])
    result = tally.compute()
    assert result.count == result.support[1] == result.at_threshold(1).tp == (1 << 24) + 1000


def test_mcc_with_a_billion_true_negatives():
    result = report(ct.Binary(), [1, 0, 1, 0], predictions=[1, 1, 0, 0], weights=[30, 10, 10, 1e9])
    assert result.mcc().value == pytest.approx(0.75, abs=1e-7)


@both_ways
@pytest.mark.parametrize("score", [0.0, 0.3, 1.0])
def test_a_constant_scorer_gets_the_baselines(bins, score):
    result = report(ct.Binary(bins=bins), np.arange(1000) < 10, np.full(1000, score))
    assert result.roc_auc().bounds == (0.5, 0.5)
    assert result.average_precision().bounds == pytest.approx((0.01, 0.01))


def test_tied_top_k_earns_its_expected_share():
    assert report(ct.Multiclass(5, top_k=2), [0, 4], np.full((2, 5), 0.2)).top_k_accuracy(2) == 0.4


def test_a_checkpoint_holds_the_rows():
    tally, restored = ct.Binary(), ct.Binary()
    tally.update([0, 1, 1], [0.3, 0.2, 0.9])
    restored.update([1], [0.5])
    restored.load_state_dict(tally.state_dict())
    assert restored == tally
    assert restored.compute().roc_auc() == 0.5
