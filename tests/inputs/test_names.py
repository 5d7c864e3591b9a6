"""Names beat positions, and input with two readings is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import classtally as ct

NAMES = ["lo", "mid", "hi"]
LABELS = np.array([0, 1, 2, 2, 1, 0, 0])
ONE_HOT = np.eye(3)[LABELS]
SCORES = 0.1 + 0.7 * ONE_HOT

TABLES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "polars struct": lambda columns: pl.DataFrame(columns).to_struct(),
    "arrow struct": lambda columns: pa.table(columns).to_struct_array(),
    "pandas struct": lambda columns: (
        pa.table(columns).to_struct_array().to_pandas(types_mapper=pd.ArrowDtype)
    ),
}


@pytest.fixture(params=TABLES)
def table(request):
    def make(array, names, order=None):
        order = order or range(len(names))
        return TABLES[request.param]({names[at]: np.asarray(array)[:, at] for at in order})

    return make


def fed(tally, *args, **kwargs):
    tally.update(*args, **kwargs)
    return tally


@pytest.mark.parametrize("spell", ["p_{}".format, "{}_score".format, str.upper])
def test_columns_pair_with_classes(table, spell):
    names, expected = [*map(spell, NAMES)], fed(ct.Multiclass(NAMES), LABELS, SCORES)
    scores, dummies = table(SCORES, names, [2, 0, 1]), table(ONE_HOT, names, [1, 2, 0])
    assert fed(ct.Multiclass(NAMES), LABELS, scores) == expected
    assert fed(ct.Multiclass(NAMES), dummies, SCORES) == expected
    assert fed(ct.Multiclass(NAMES), LABELS, predictions=dummies).compute().accuracy() == 1
    assert expected.compute().accuracy() == 1


def test_numbered_columns_sorted_as_text(table):
    names = [f"prob_{n}" for n in range(12)]
    scores = table(np.eye(12), names, sorted(range(12), key=str))
    assert fed(ct.Multiclass(12), range(12), scores).compute().accuracy() == 1
    assert fed(ct.Multilabel(12), np.eye(12), scores).compute().accuracy() == 1


@pytest.mark.parametrize("make", [ct.Multilabel, ct.Multiclass])
def test_counted_classes_leave_frames_to_pair_with_each_other(table, make):
    labels = table(ONE_HOT, [f"is_{name}" for name in NAMES])
    scores = table(SCORES, [f"p_{name}" for name in NAMES], [2, 0, 1])
    assert fed(make(3), labels, scores) == fed(make(3), ONE_HOT, SCORES)


def test_multilabel_predictions_and_masks_pair_by_name(table):
    mask = np.arange(21).reshape(7, 3) % 4 > 0
    given = {
        "predictions": table(ONE_HOT, NAMES, [1, 2, 0]),
        "mask": table(mask, NAMES, [2, 0, 1]),
    }
    for classes in 3, NAMES:
        expected = fed(ct.Multilabel(classes), ONE_HOT, predictions=ONE_HOT, mask=mask)
        assert fed(ct.Multilabel(classes), table(ONE_HOT, NAMES), **given) == expected


def test_label_columns_beside_scores_with_no_names():
    tags = pd.DataFrame(np.eye(2), columns=["positive", "negative"])
    assert fed(ct.Multilabel(2), tags, np.eye(2)).compute().accuracy() == 1
    numbered = pd.DataFrame(ONE_HOT, columns=["y2", "y0", "y1"])
    for scores in SCORES, pd.DataFrame(SCORES), pl.DataFrame(SCORES):
        with pytest.raises(ct.InputError, match="numbered out of order"):
            ct.Multilabel(3).update(numbered, scores)


def test_names_along_the_index():
    frame = pd.DataFrame(SCORES, columns=NAMES)[["hi", "lo", "mid"]]
    expected, tally = fed(ct.Multiclass(NAMES), LABELS, SCORES), ct.Multiclass(NAMES)
    for label, (_, row) in zip(LABELS, frame.iterrows(), strict=True):
        tally.update(label, row)
    assert tally == expected
    assert fed(ct.Multiclass(NAMES), LABELS, frame.T, class_axis=0) == expected


def test_an_error_gives_the_column_as_it_was_passed(table):
    scores = SCORES.copy()
    scores[4, 0] = 7
    with pytest.raises(ct.InputError, match=r"scores\[4, 1\] is 7") as caught:
        ct.Multiclass(NAMES).update(LABELS, table(scores, NAMES, [2, 0, 1]))
    assert (caught.value.row, caught.value.column) == (4, 1)


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_thresholds_by_name(container):
    def thresholds(classes, given):
        return ct.Multilabel(classes, threshold=container(given)).settings.threshold

    assert thresholds(["a", "b"], {"b": 0.2, "a": 0.8}) == (0.8, 0.2)
    assert thresholds(iter("ab"), {"p_b": 0.2, "p_a": 0.8}) == (0.8, 0.2)
    assert thresholds(2, {1: 0.2, 0: 0.8}) == (0.8, 0.2)
    for given in {"b": 0.2}, {"b": 0.2, "c": 0.8}:
        with pytest.raises(ct.InputError, match="threshold"):
            thresholds(["a", "b"], given)


def test_thresholds_with_no_names_pair_by_position():
    assert ct.Multilabel([1, 2], threshold=pd.Series([0.8, 0.2])).settings.threshold == (0.8, 0.2)
    with pytest.raises(ct.InputError, match="one for each of the classes"):
        ct.Multilabel(["a", "b"], threshold={"x": 0.2, "y": 0.8})


@pytest.mark.parametrize("first", ["labels", "scores"])
@pytest.mark.parametrize("second", ["scores", "predictions", "weights", "mask", "by", "at"])
def test_one_index_in_two_orders(first, second):
    first = "labels" if first == second else first
    given = {
        "labels": [0, 0, 1, 1],
        "scores": [0.1, 0.2, 0.8, 0.9],
        "predictions": [0, 0, 1, 1],
        "weights": [1, 2, 3, 4],
        "mask": [True] * 4,
        "by": list("aabb"),
        "at": [1.0, 2.0, 3.0, 4.0],
    }

    def updated(index):
        series = {first: pd.Series(given[first]), second: pd.Series(given[second], index)}
        return fed(ct.Window(ct.Sliced(ct.Binary()), span=10, step=1), **given | series)

    with pytest.raises(ct.InputError, match=rf"{second}.reindex\({first}.index\)") as caught:
        updated([3, 2, 1, 0])
    assert caught.value.argument == second
    for unrelated in [9, 2, 1, 0], list("wxyz"), pd.MultiIndex.from_product([[1, 0], [1, 0]]):
        assert updated(unrelated) == updated(None)


def test_frames_whose_every_entry_is_a_row_have_two_indexes():
    labels = pd.DataFrame(ONE_HOT, columns=["mon", "tue", "wed"])
    assert fed(ct.Binary(), labels, labels / 2 + 0.2).compute().accuracy() == 1
    for scores, message in (labels[::-1], "same index"), (labels.iloc[:, ::-1], "same columns"):
        with pytest.raises(ct.InputError, match=message):
            ct.Binary().update(labels, scores)


@pytest.mark.parametrize("name", ["ham", "p_ham", "not_spam"])
def test_the_negative_class_column_alone(table, name):
    tally, values = ct.Binary(["ham", "spam"]), [0.9, 0.2]
    for scores in (
        table(np.c_[values], [name]),
        pd.Series(values, name=name),
        pl.Series(name, values),
    ):
        with pytest.raises(ct.InputError, match="pass the column of 'spam'"):
            tally.update([0, 1], scores)
    with pytest.raises(ct.InputError, match="names the negative class"):
        tally.update(pd.Series([1, 0], name=name), [0.1, 0.8])
    tally.update(pd.Series(["ham", "spam"], name=name), table([[0.1], [0.8]], ["p_spam"]))
    assert tally.compute().roc_auc() == 1


def test_one_class_against_the_rest_may_have_any_name():
    for name in "negative", "prob_0", 0:
        labels, scores = pd.Series([0, 1], name=name), pd.Series([0.1, 0.8], name=name)
        assert fed(ct.Binary(), labels, scores).compute().roc_auc() == 1


@pytest.mark.parametrize("make", [ct.Binary, lambda: ct.Multiclass(2)])
def test_two_models_are_not_two_classes(table, make):
    scores, names = [[0.5, 0.5], [0.9, 0.6], [0.1, 0.7]], ["champion", "challenger"]
    with pytest.raises(ct.InputError, match="do not sum to 1") as caught:
        make().update([0, 1, 0], table(scores, names))
    assert caught.value.row == 1
    assert fed(make(), [0, 1, 0], table(scores, names), mask=[1, 0, 0]).count == 1
    assert fed(make(), [0, 1, 0], table(scores, ["p0", "p1"])) == fed(make(), [0, 1, 0], scores)
    assert fed(make(), [1], table([[0.33, 0.66]], names)).compute().accuracy() == 1


KERAS_LABELS = np.eye(2)[[0, 0, 0, 1]]
KERAS_SCORES = np.array([[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.6, 0.4]])


@pytest.mark.parametrize("rows", [1, 2, 4])
@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_one_hot_binary_labels_need_class_axis(rows, score_type):
    tally = ct.Binary(score_type=score_type)
    for _ in range(3):  # A run of alike batches must not let the next one through.
        tally.update(KERAS_LABELS[:rows, :1], KERAS_SCORES[:rows, :1])
        tally.update(np.ones((rows, 2)), KERAS_SCORES[:rows])
    with pytest.raises(ct.InputError, match="class_axis=1"):
        tally.update(KERAS_LABELS[:rows], KERAS_SCORES[:rows])
    assert tally.count == 9 * rows


def test_one_hot_binary_labels_with_class_axis():
    predictions = KERAS_SCORES.round()
    for given in {"scores": KERAS_SCORES}, {"predictions": predictions}:
        with pytest.raises(ct.InputError, match="class_axis=1"):
            ct.Binary().update(KERAS_LABELS, **given)
        report = fed(ct.Binary(), KERAS_LABELS, **given, class_axis=1).compute()
        assert (report.count, report.recall()) == (4, 0)


@pytest.mark.parametrize("axis", [1, -1])
def test_one_hot_images(axis):
    def images(rows):
        return np.moveaxis(np.tile(rows, (5, 4, 1, 1)), -1, axis)

    labels = images(KERAS_LABELS)
    labels[0] = 255
    for scores in KERAS_SCORES, KERAS_SCORES / 2:  # from a softmax, or from two sigmoids
        with pytest.raises(ct.InputError, match=f"class_axis={axis}"):
            ct.Binary(ignore=255).update(labels, images(scores))
    with pytest.raises(ct.InputError, match=f"class_axis={axis}"):
        ct.Multiclass(3).update(images(ONE_HOT), predictions=images(ONE_HOT))


@pytest.mark.parametrize("rows", [1, 3, 40])
def test_a_mask_that_is_two_wide_is_not_one_hot(rows):
    labels = np.random.default_rng(0).integers(0, 2, (40, 2))
    scores, tally = 0.1 + 0.6 * labels, ct.Binary()
    for start in range(0, 40, rows):
        tally.update(labels[start : start + rows], scores[start : start + rows])
    assert tally == fed(ct.Binary(), labels.ravel(), scores.ravel())


def test_columns_named_after_both_classes_are_the_class_axis(table):
    names = ["ham", "spam"]
    scores = table(KERAS_SCORES / 2, names, [1, 0])
    for labels in KERAS_LABELS, table(KERAS_LABELS, names):
        report = fed(ct.Binary(names), labels, scores).compute()
        assert (report.count, report.recall(), report.roc_auc()) == (4, 0, 1)
