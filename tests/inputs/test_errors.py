"""Bad input is named, with its place and a remedy, and the tally is unchanged."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import classtally as ct

Y, P = np.array([0, 1, 2]), np.full((3, 3), 1 / 3)


def changed(array, index, value):
    array = array.astype(np.result_type(array, np.asarray(value)))
    array[index] = value
    return array


def assert_refused(tally, good, bad, message):
    for _ in range(2):
        tally.update(**good)
    before = tally.empty_like()
    for _ in range(2):
        before.update(**good)
    with pytest.raises(ct.InputError, match=message):
        tally.update(**good | bad)
    assert tally == before


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"scores": changed(P, (1, 2), np.nan)}, r"scores\[1, 2\] is nan.*mask="),
        ({"scores": changed(P, (2, 0), 1.01)}, r"scores\[2, 0\] is 1.01.*score_type"),
        ({"scores": changed(P, (2, 1), -0.5), "mask": [0, 1, 1]}, r"scores\[2, 1\] is -0.5"),
        ({"scores": changed(P, (2, 1), 7), "class_axis": 0}, r"scores\[2, 1\] is 7"),
        ({"scores": np.ma.masked_array(P, np.eye(3))}, r"scores\[0, 0\] is nan"),
        ({"scores": [[0.1, None, 0.2]] * 3}, r"scores\[0, 1\] is nan"),
        ({"scores": [["0.1"] * 3] * 3}, r"scores\[0, 0\] is '0.1', which is not a number"),
        ({"scores": P.astype(complex)}, "not a number"),
        ({"scores": [[0.1], [0.2, 0.3]]}, "scores cannot be read as an array"),
        ({"scores": iter(P)}, "scores is a .*pass a list"),
        ({"scores": P[:, :2]}, r"scores has shape \(3, 2\).*3 classes"),
        ({"scores": Y}, "pass hard labels as predictions="),
        ({"scores": P[:2]}, r"labels has shape \(3,\).*\(2,\)"),
        ({"scores": P[None], "labels": Y[None]}, "class_axis"),
        ({"scores": None}, "needs scores"),
        ({"scores": None, "predictions": Y}, "cannot mix rows"),
        ({"scores": pd.DataFrame(P, columns=["a", "b", "x"])}, "partly match"),
        ({"class_axis": 2}, "class_axis"),
        ({"labels": changed(Y, 1, 3)}, r"labels\[1\] is 3.*classes"),
        ({"labels": changed(Y, 1, -1)}, r"labels\[1\] is -1.*ignore="),
        ({"labels": changed(Y, 1, 256)}, r"labels\[1\] is 256"),
        ({"labels": changed(Y, 2, 1.5)}, r"labels\[2\] is 1.5"),
        ({"labels": changed(Y, 2, np.nan)}, r"labels\[2\] is nan, which is a missing.*mask="),
        ({"labels": ["a", "B", "c"]}, r"labels\[1\] is 'B'"),
        ({"labels": ["a", np.nan, "c"]}, r"labels\[1\] is nan"),
        ({"labels": np.ma.masked_array(Y, [0, 0, 1])}, r"labels\[2\] is None"),
        ({"labels": pd.Series(["a", None, "c"])}, r"labels\[1\] is nan"),
        ({"labels": pd.Series(["a", None, "c"], dtype="category")}, r"labels\[1\] is nan"),
        ({"labels": pd.Series([0, None, 1], dtype="Int8")}, r"labels\[1\]"),
        ({"labels": pl.Series(["a", None, "c"])}, r"labels\[1\] is None"),
        ({"labels": pa.array(["a", None, "c"])}, r"labels\[1\] is None"),
        ({"labels": pa.array([0, 1, None])}, r"labels\[2\] is None"),
        ({"labels": [{0}, {1}, {2}]}, "one label an entry"),
        ({"labels": [[1, 0, 0], [1, 1, 0], [0, 0, 1]]}, r"labels\[1, 0\].*not one-hot"),
        ({"labels": P}, "not one-hot"),
        ({"predictions": [0, 1, 0.7]}, r"predictions\[2\] is 0.7"),
        ({"predictions": [0, 1]}, r"predictions has shape \(2,\)"),
        ({"weights": [1, -1, 1]}, r"weights\[1\] is -1"),
        ({"weights": [1, 0, np.inf]}, r"weights\[2\] is inf"),
        ({"weights": [np.nan, 1, 1]}, r"weights\[0\] is nan"),
        ({"weights": [1]}, r"weights has shape \(1,\)"),
        ({"mask": [1, 0.5, 1]}, r"mask\[1\] is 0.5"),
        ({"mask": [True, None, True]}, r"mask\[1\] is None"),
        ({"mask": [True, False]}, r"mask has shape \(2,\)"),
    ],
)
def test_multiclass(bad, message):
    assert_refused(ct.Multiclass(["a", "b", "c"]), {"labels": Y, "scores": P}, bad, message)


@pytest.mark.parametrize("row", [[0, np.inf, 1], [-np.inf] * 3])
def test_logits_with_no_softmax(row):
    good, bad = {"labels": Y, "scores": P}, {"scores": changed(P, 1, row)}
    assert_refused(
        ct.Multiclass(3, score_type="logit"), good, bad, r"scores\[1, \d\].*no defined softmax"
    )


@pytest.mark.parametrize(
    ("score_type", "scores", "message"),
    [
        ("raw", [[0, 1], [1, 0]], "two columns"),
        ("raw", [1, 2**53 + 1], r"scores\[1\].*2\*\*53"),
        ("logit", [[0, 1], [np.inf, np.inf]], r"scores\[1, 1\] is inf"),
        ("raw", [1, 10**400], r"scores\[1\].*2\*\*53"),
        ("raw", np.ones(2, np.complex64), "not a number"),
        ("probability", np.ones((2, 3)), "Multiclass"),
        ("probability", [0.1, 0.2, 0.3], r"shape \(3,\) and labels \(2,\)"),
    ],
)
def test_binary(score_type, scores, message):
    good = {"labels": [0, 1], "scores": [0.1, 0.9]}
    assert_refused(ct.Binary(score_type=score_type), good, {"scores": scores}, message)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"labels": changed(np.eye(3), (2, 1), 2)}, r"labels\[2, 1\] is 2.0.*0 or 1"),
        ({"labels": Y}, r"labels has shape \(3,\)"),
        ({"predictions": P}, r"predictions\[0, 0\]"),
        ({"weights": P[:, :2]}, r"weights has shape \(3, 2\)"),
    ],
)
def test_multilabel(bad, message):
    assert_refused(ct.Multilabel(3), {"labels": np.eye(3), "scores": P}, bad, message)


def test_the_last_row_of_a_large_batch():
    labels, scores = np.zeros(3_000_000, int), np.zeros(3_000_000, np.float32)
    good = {"labels": labels[:9], "scores": scores[:9]}
    bad = {"labels": labels, "scores": changed(scores, -1, np.float32("nan"))}
    assert_refused(ct.Binary(), good, bad, r"scores\[2999999\]")
    assert_refused(
        ct.Binary(), good, {"labels": changed(labels, -1, 2), "scores": scores}, r"\[2999999\]"
    )


@pytest.mark.parametrize("labels", [[1, 2], np.array([1, 2], object), pd.Categorical([1, 2])])
def test_numbers_that_could_be_names_or_positions(labels):
    good = {"labels": ["1", "2"], "scores": P[:2]}
    assert_refused(ct.Multiclass(["1", "2", "3"]), good, {"labels": labels}, "a name or a position")


def test_hard_labels_that_could_be_one_hot():
    with pytest.raises(ct.InputError, match="could be one-hot"):
        ct.Multiclass(3).update(np.eye(3), predictions=np.eye(3))


def test_rows_with_and_without_scores_do_not_merge():
    a, b = ct.Binary(), ct.Binary()
    a.update([1], [0.5])
    b.update([1], predictions=[1])
    with pytest.raises(ct.MergeError, match="cannot mix"):
        a.merge(b)
    with pytest.raises(ct.MergeError, match="itself"):
        a.merge(a)
    assert a.count == 1
    assert ct.merge([a.rebin("off"), b.rebin("off")]).compute().recall() == 1
    b.reset()
    b.update([1], [0.5])
    assert a == b


def test_raw_scores_need_a_threshold_for_counts():
    tally = ct.Binary(score_type="raw")
    assert_refused(
        tally, {"labels": [0, 1], "scores": [3, 8]}, {"predictions": [0, 1]}, "threshold="
    )
    report = tally.compute()
    assert (report.roc_auc().value, report.support) == (1, {0: 2, 1: 2})
    assert "recall" not in report.to_dict()
    with pytest.raises(ct.UnavailableError, match="threshold="):
        report.recall()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ct.Multiclass(1), "from 2"),
        (lambda: ct.Multiclass(10**12), "4,194,304"),
        (lambda: ct.Multiclass("abc"), "a count, or a list"),
        (lambda: ct.Multiclass({"a", "b"}), "order"),
        (lambda: ct.Multiclass(["a", "a"]), "'a' more than once"),
        (lambda: ct.Multiclass([1, "1"]), "more than once"),
        (lambda: ct.Multiclass([0.5, 1]), "str, int or bool"),
        (lambda: ct.Binary(3), "two classes"),
        (lambda: ct.Binary(bins=8), "from 16"),
        (lambda: ct.Binary(bins=True), "whole number"),
        (lambda: ct.Binary(bins="all"), '"exact"'),
        (lambda: ct.Binary(score_type="logits"), '"logit"'),
        (lambda: ct.Binary(threshold=1.5), "from 0 to 1"),
        (lambda: ct.Binary(threshold=float("nan")), "a number"),
        (lambda: ct.Multilabel(3, threshold=[0.5, 0.5]), "one a class"),
        (lambda: ct.Binary(ignore=0), "valid label"),
        (lambda: ct.Multiclass(["a", "b"], ignore=1), "valid label"),
        (lambda: ct.Multiclass(3, top_k=4), "top_k"),
        (lambda: ct.Multiclass(3, pairwise=True, bins="off"), "pairwise"),
        (lambda: ct.Binary(score_type="raw", calibration=True), "needs probabilities"),
        (lambda: ct.merge([]), "no tallies"),
    ],
)
def test_settings(make, message):
    with pytest.raises(ct.InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("bad", "place"),
    [
        ({"scores": changed(P, (2, 1), np.nan), "mask": [0, 1, 1]}, ("scores", 2, 1)),
        ({"labels": [0, 7, 1]}, ("labels", 1, None)),
        ({"predictions": [0, 1, 7]}, ("predictions", 2, None)),
        ({"weights": [0, -1, 1]}, ("weights", 1, None)),
        ({"mask": [1, 1, 0.5]}, ("mask", 2, None)),
        ({"by": ["x", np.inf, "y"]}, ("by", 1, None)),
    ],
)
def test_errors_carry_their_place_through_pickling(bad, place):
    with pytest.raises(ct.InputError) as caught:
        ct.Sliced(ct.Multiclass(["a", "b", "c"])).update(
            **{"labels": Y, "scores": P, "by": 0} | bad
        )
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.argument, error.row, error.column) == place
    assert str(error) == str(caught.value)


def test_scores_passed_first():
    with pytest.raises(ct.InputError, match="pass the labels first"):
        ct.Binary().update([0.2, 0.9], [0, 1])
