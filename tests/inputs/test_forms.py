"""Every way to spell the same batch gives the same tally."""

import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import classtally as ct

NAMES = ["cat", "dog", "emu"]
LABELS = np.array([0, 1, 2, 2, 1, 0])
TEXT = [NAMES[label] for label in LABELS]
SCORES = np.random.default_rng(0).integers(0, 65, (6, 3)) / 64  # exact in every precision
ONE_HOT = np.eye(3, dtype=int)[LABELS]
COLUMNS = dict(zip(NAMES[::-1], SCORES.T[::-1], strict=True))


def fed(tally, *args, **kwargs):
    """Twice, since a repeated batch takes a shorter way in."""
    for _ in range(2):
        tally.update(*args, **kwargs)
    return tally


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "labels",
    [
        LABELS.tolist(),
        tuple(TEXT),
        np.array(TEXT),
        np.array(TEXT, object),
        np.array(TEXT, "T"),
        *(LABELS.astype(dtype) for dtype in ("u1", "i4", "u8", ">i4", "f2", "f4", "g", object)),
        LABELS[:, None],
        np.array(TEXT)[:, None],
        ONE_HOT,
        ONE_HOT.astype(bool),
        read_only(LABELS),
        LABELS.repeat(2)[::2],
        np.ma.array(LABELS),
        scipy.sparse.csr_array(ONE_HOT),
        pd.Series(TEXT),
        pd.Series(TEXT, dtype=object),
        pd.Series(LABELS, dtype="Int64"),
        pd.Categorical(TEXT, ["unused", *NAMES[::-1]]),
        pd.Series(LABELS, dtype="category"),
        pd.Index(TEXT),
        pd.get_dummies(TEXT)[NAMES[::-1]],
        pd.DataFrame({"label": TEXT}),
        pl.Series(TEXT),
        pl.Series(TEXT, dtype=pl.Categorical),
        pl.Series(TEXT, dtype=pl.Enum(NAMES[::-1])),
        pl.Series(LABELS),
        pa.array(TEXT),
        pa.array(LABELS),
        pa.array(TEXT, pa.string_view()),
        pa.chunked_array(
            [pa.array(TEXT[:2]).dictionary_encode(), pa.array(TEXT[2:]).dictionary_encode()]
        ),
    ],
    ids=lambda labels: f"{type(labels).__name__}-{getattr(labels, 'dtype', '')}",
)
def test_labels(labels):
    assert fed(ct.Multiclass(NAMES), labels, SCORES) == fed(ct.Multiclass(NAMES), LABELS, SCORES)


@pytest.mark.parametrize(
    "scores",
    [
        SCORES.tolist(),
        *(SCORES.astype(dtype) for dtype in ("f2", "f4", ">f4", ">f8", "g", object)),
        read_only(SCORES),
        np.asfortranarray(SCORES),
        SCORES.repeat(2, 1)[:, ::2],
        list(SCORES),
        pd.DataFrame(SCORES),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS, dtype="Float32"),
        pd.Series(list(SCORES)),
        pl.DataFrame(COLUMNS),
        pl.Series(SCORES),
        pl.Series(SCORES.tolist()),
        pa.table(COLUMNS),
        pa.array(SCORES.tolist()),
        pa.chunked_array([pa.array([[9.0] * 3, *SCORES.tolist()], pa.list_(pa.float32(), 3))[1:]]),
    ],
    ids=lambda scores: f"{type(scores).__name__}-{getattr(scores, 'dtype', '')}",
)
def test_scores(scores):
    assert fed(ct.Multiclass(NAMES), LABELS, scores) == fed(ct.Multiclass(NAMES), LABELS, SCORES)


class Animal(enum.StrEnum):
    CAT = "cat"
    DOG = "dog"
    EMU = "emu"


@pytest.mark.parametrize(
    "classes",
    [
        [1, 2, 3],
        [7, -1, 0],
        [2, 0, 1],
        [10**12, -(10**15), 3],
        ["x", 5, "y"],
        np.array([4.0, 5, 6]),
        Animal,
    ],
)
@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_class_names(classes, container):
    names = list(classes)
    labels = [names[label] for label in LABELS] + [-100]
    labels = (
        np.array(labels, object)
        if container is np.array and isinstance(names[0], str)
        else container(labels)
    )
    report = fed(
        ct.Multiclass(classes, ignore=-100), labels, np.vstack((SCORES, [9, 9, 9]))
    ).compute()
    assert report.classes == tuple(names)
    assert report.to_dict() == fed(ct.Multiclass(3), LABELS, SCORES).compute().to_dict()


def test_binary_shapes():
    labels, scores = LABELS % 2, SCORES[:, 0]
    expected = fed(ct.Binary(), labels, scores)
    pair = np.stack((1 - scores, scores), axis=1)
    for given in (
        (labels, scores[:, None]),
        (labels[:, None], scores),
        (labels[:, None], scores[:, None]),
        (labels.astype(bool), pair),
        (labels[:, None], pair),
        (labels.reshape(2, 3), scores.reshape(2, 3)),
        (labels, pd.DataFrame({1: scores, 0: 1 - scores})),
        (labels, pd.DataFrame(scores)),
    ):
        assert fed(ct.Binary(), *given) == expected
    assert fed(ct.Binary(), labels.reshape(2, 3), pair.reshape(2, 3, 2), class_axis=-1) == expected
    assert fed(ct.Binary(), labels.reshape(2, 3), scores.reshape(2, 1, 3), class_axis=1) == expected
    margins = fed(ct.Binary(score_type="logit"), labels, 2 * scores - 1)
    assert fed(ct.Binary(score_type="logit"), labels, pair) == margins


def test_a_batch_of_another_width_is_not_mistaken_for_the_last():
    tally = fed(ct.Binary(), np.array([[0], [1]]), np.array([[0.1], [0.9]]))
    tally.update(np.array([[0], [1]]), np.array([[0.9, 0.1], [0.1, 0.9]]))
    assert tally.compute().confusion_matrix().tolist() == [[3, 0], [0, 3]]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_extra_axes(axis):
    def spread(array):
        return np.moveaxis(array.reshape(2, 3, 3), -1, axis)

    mask, weights = np.array([1, 1, 0, 1, 1, 1]), np.array([2, 2, 2, 5, 5, 5])
    given = {"mask": mask.reshape(2, 3), "weights": [[2], [5]], "class_axis": axis}
    expected = fed(ct.Multiclass(3), LABELS, SCORES, mask=mask, weights=weights)
    for labels in (
        LABELS.reshape(2, 3),
        spread(ONE_HOT),
        np.expand_dims(LABELS.reshape(2, 3), axis),
    ):
        assert fed(ct.Multiclass(3), labels, spread(SCORES), **given) == expected
    expected = fed(ct.Multilabel(3), ONE_HOT, SCORES, mask=mask, weights=weights)
    assert fed(ct.Multilabel(3), spread(ONE_HOT), spread(SCORES), **given) == expected


def test_hard_predictions():
    top = SCORES.argmax(1)
    expected = fed(ct.Multiclass(NAMES, bins="off"), LABELS, SCORES)
    for labels, predictions, axis in (
        (TEXT, top, None),
        (ONE_HOT, top, None),
        (LABELS.reshape(3, 2), top.reshape(3, 2), None),
        (ONE_HOT, np.eye(3)[top], 1),
    ):
        tally = fed(
            ct.Multiclass(NAMES, bins="off"), labels, predictions=predictions, class_axis=axis
        )
        assert tally == expected
    overruled = fed(ct.Multiclass(3), LABELS, SCORES, predictions=LABELS).compute()
    assert overruled.accuracy() == 1
    assert overruled.roc_auc() == fed(ct.Multiclass(3), LABELS, SCORES).compute().roc_auc()


def test_one_row_and_no_rows():
    for make, labels, scores in (
        (ct.Binary, LABELS % 2, SCORES[:, 0]),
        (lambda: ct.Multiclass(NAMES), TEXT, SCORES),
        (lambda: ct.Multilabel(3), ONE_HOT, SCORES),
    ):
        tally = fed(make(), [], [])
        for label, score in zip(labels, scores, strict=True):
            fed(tally, label, score, weights=1)
            tally.update(labels[:0], scores[:0], weights=[], mask=[])
        assert tally == fed(make(), labels, scores)


def test_a_full_mask_drops_single_entries():
    mask = SCORES > 0.2
    masked = fed(
        ct.Multilabel(3, ignore=9),
        np.where(mask, ONE_HOT, 7),
        np.where(mask, SCORES, np.nan),
        mask=mask,
    )
    assert masked == fed(ct.Multilabel(3, ignore=9), np.where(mask, ONE_HOT, 9), SCORES)
    assert masked.compute().confusion_matrix().sum() == 2 * mask.sum()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.7])
def test_a_score_reaches_the_threshold_that_it_was_rounded_from(dtype, threshold):
    scores = np.array([threshold], dtype)
    scores = np.concatenate((scores, np.nextafter(scores, -scores)))
    report = fed(ct.Binary(threshold=threshold), [1, 0], scores).compute()
    assert report.accuracy() == report.at_threshold(threshold).f1 == 1


def test_edge_values():
    zeros = fed(ct.Binary(score_type="raw"), [0, 1], [-0.0, 0.0])
    assert zeros.to_bytes() == fed(ct.Binary(score_type="raw"), [0, 1], [0.0, 0.0]).to_bytes()
    assert fed(ct.Binary(), [0, 1], [-1e-4, 1.00001]).compute().roc_auc() == 1
    assert fed(ct.Binary(score_type="raw"), [0, 1], [2**53 - 1, 2**53]).compute().roc_auc() == 1
    assert fed(ct.Multiclass(3), [0], [[0.4, 0.4, 0.2]]).compute().accuracy() == 1
    logits = [[0, -np.inf, -np.inf], [-np.inf, 1, 0], [3, 3, 3]]
    assert fed(ct.Multiclass(3, score_type="logit"), [0, 1, 2], logits).compute().roc_auc() == 1


def test_logits_that_differ_by_a_constant_or_an_order_tie():
    odds = ct.log_odds([[1, 2, 3, 5], [11, 15, 12, 13], [1, 5, 3, 2]])[:, 0]
    assert odds.tolist() == [odds[0]] * 3
    assert odds[0] == pytest.approx(1 - np.log(np.exp([2, 3, 5]).sum()))
