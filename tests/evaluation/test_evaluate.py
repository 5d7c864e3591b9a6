"""`evaluate` finds the task and the classes, or says what it needs to be told."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.metrics as sk

import classtally as ct

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 3, 60)
P = RNG.dirichlet([1, 1, 1], 60) * 0.7 + 0.3 * np.eye(3)[Y]
NAMES = np.array(["cat", "dog", "fox"])
B, S = (Y == 1) * 1, P[:, 1]
TWO = np.stack((1 - S, S), 1)
MAIL = np.array(["ham", "spam"])[B]
CHURN = np.array(["stay", "churn"])[B]
TAGS = (RNG.random((60, 3)) < P) * 1
BINARY = sk.roc_auc_score(B, S)
MULTICLASS = sk.roc_auc_score(Y, P, multi_class="ovr")
MULTILABEL = sk.roc_auc_score(TAGS, P)


def frame(values, columns):
    return pd.DataFrame(values, columns=columns.split())


FOUND = {
    "flat": (B, S, {}, "binary", (0, 1), BINARY),
    "lists": (B.tolist(), S.tolist(), {}, "binary", (0, 1), BINARY),
    "bools": (B == 1, S, {}, "binary", (0, 1), BINARY),
    "floats in columns": (B[:, None] * 1.0, S[:, None], {}, "binary", (0, 1), BINARY),
    "signs": (2 * B - 1, S, {}, "binary", (-1, 1), BINARY),
    "yes and no": (np.array(["No", "Yes"])[B], S, {}, "binary", ("No", "Yes"), BINARY),
    "given": (CHURN, S, {"classes": ["stay", "churn"]}, "binary", ("stay", "churn"), BINARY),
    "named score": (CHURN, pd.Series(S, name="p_churn"), {}, "binary", ("stay", "churn"), BINARY),
    "predict_proba": (B, TWO, {}, "binary", (0, 1), BINARY),
    "two names": (MAIL, TWO, {}, "multiclass", ("ham", "spam"), BINARY),
    "two columns by name": (B, frame(TWO[:, ::-1], "p1 p0"), {}, "binary", (0, 1), BINARY),
    "two raw": (B, TWO, {"score_type": "raw"}, "multiclass", (0, 1), BINARY),
    "logits": (B, 9 * S - 4, {"score_type": "logit"}, "binary", (0, 1), BINARY),
    "pixels": (
        B.reshape(3, 4, 5),
        S.reshape(3, 4, 5),
        {"task": "binary"},
        "binary",
        (0, 1),
        BINARY,
    ),
    "one channel": (
        B.reshape(3, 20),
        S.reshape(3, 1, 20),
        {"class_axis": 1},
        "binary",
        (0, 1),
        BINARY,
    ),
    "positions": (Y, P, {}, "multiclass", (0, 1, 2), MULTICLASS),
    "from 1": (Y + 1, P, {}, "multiclass", (1, 2, 3), MULTICLASS),
    "sorted names": (NAMES[Y], P, {}, "multiclass", (*NAMES,), MULTICLASS),
    "polars": (pl.Series(NAMES[Y]), pl.DataFrame(P), {}, "multiclass", (*NAMES,), MULTICLASS),
    "polars categories": (
        pl.Series(NAMES[Y], dtype=pl.Categorical),
        P,
        {},
        "multiclass",
        (*NAMES,),
        MULTICLASS,
    ),
    "arrow": (pa.array(NAMES[Y]), pa.array(P.tolist()), {}, "multiclass", (*NAMES,), MULTICLASS),
    "by name": (
        NAMES[Y],
        frame(P[:, ::-1], "p_fox p_dog p_cat"),
        {},
        "multiclass",
        (*NAMES,),
        MULTICLASS,
    ),
    "positions of names": (Y, frame(P, "cat dog fox"), {}, "multiclass", (*NAMES,), MULTICLASS),
    "numbered": (Y, frame(P[:, ::-1], "p2 p1 p0"), {}, "multiclass", (0, 1, 2), MULTICLASS),
    "one-hot": (np.eye(3)[Y], P, {}, "multiclass", (0, 1, 2), MULTICLASS),
    "dummies": (pd.get_dummies(NAMES[Y]), P, {}, "multiclass", (*NAMES,), MULTICLASS),
    "tokens": (
        Y.reshape(6, 10),
        P.reshape(6, 10, 3),
        {"class_axis": -1},
        "multiclass",
        (0, 1, 2),
        MULTICLASS,
    ),
    "tags": (TAGS, P, {}, "multilabel", (0, 1, 2), MULTILABEL),
    "named tags": (
        frame(TAGS, "a b c"),
        frame(P[:, ::-1], "c b a"),
        {},
        "multilabel",
        (*"abc",),
        MULTILABEL,
    ),
}


@pytest.mark.parametrize("case", FOUND)
def test_the_task_and_classes(case):
    labels, scores, options, task, classes, value = FOUND[case]
    report = ct.evaluate(labels, scores, **options)
    assert (report.settings.task, report.classes) == (task, classes)
    assert report.roc_auc() == pytest.approx(value)


@pytest.mark.parametrize(
    ("labels", "predictions", "task", "classes"),
    [
        ([0, 1, 1], [1, 1, 0], "binary", (0, 1)),
        ([0, 0], [0, 0], "binary", (0, 1)),
        (["a", "b"], ["a", "a"], "multiclass", ("a", "b")),
        ([3, 7], [3, 9], "multiclass", (3, 7, 9)),
        (TAGS, TAGS[::-1], "multilabel", (0, 1, 2)),
        (np.eye(3)[Y], Y, "multiclass", (0, 1, 2)),
        (Y.reshape(6, 10), Y.reshape(6, 10), "multiclass", (0, 1, 2)),
    ],
)
def test_hard_predictions(labels, predictions, task, classes):
    report = ct.evaluate(labels, predictions=predictions)
    assert (report.settings.task, report.classes) == (task, classes)


def test_an_absent_class_keeps_its_column():
    kept = Y != 1
    for labels, scores in (Y, P), (NAMES[Y], frame(P, "cat dog fox")):
        report = ct.evaluate(labels[kept], scores[kept])
        assert [*report.support.values()] == [sum(Y == 0), 0, sum(Y == 2)]


@pytest.mark.parametrize("drop", [{"mask": Y != 2}, {"weights": (Y != 2) * 1.0}, {"ignore": "fox"}])
@pytest.mark.parametrize("column", [np.array, pd.Series, pd.Categorical, pl.Series])
def test_dropped_rows_bring_no_class(drop, column):
    guesses = NAMES[B]
    report = ct.evaluate(column(NAMES[Y]), predictions=guesses, **drop)
    assert (report.classes, report.count) == (("cat", "dog"), sum(Y != 2))


REFUSED = {
    "which is positive": (MAIL, S, {}, r"classes=\(negative, positive\)"),
    "1 and 2": (B + 1, S, {}, r"classes=\(negative, positive\)"),
    "three classes, one score": (Y, S, {}, "a column of scores for each class"),
    "predictions as scores": (Y, Y, {}, "predictions="),
    "swapped": (S, B, {}, "labels first"),
    "logits": (B, 9 * S - 4, {}, "score_type"),
    "from 0 or 1": (Y[Y > 0], P[Y > 0], {}, "count from 0 or 1"),
    "p1 is label 0 or 1": (Y[Y > 0], frame(P[Y > 0], "p1 p2 p3"), {}, "count from 0 or 1"),
    "yes comes first": (
        pd.Categorical.from_codes(B, ["yes", "no"]),
        TWO,
        {},
        "not in sorted order",
    ),
    "a name is absent": (NAMES[Y[Y > 0]], P[Y > 0], {}, "scores has 3 columns"),
    "categories": (pd.Categorical(NAMES[Y], NAMES[::-1]), P, {}, "not in sorted order"),
    "enum": (pl.Series(NAMES[Y], dtype=pl.Enum(NAMES[::-1])), P, {}, "not in sorted order"),
    "digits": (np.array(["1", "2", "10"])[Y], P, {}, "as text and as numbers"),
    "one-hot or tags": (np.eye(3)[Y], P, {"score_type": "logit"}, 'task="multiclass"'),
    "pixels": (B.reshape(3, 4, 5), S.reshape(3, 4, 5), {}, 'task="binary"'),
    "two models": (B, frame(P[:, :2], "old new"), {}, "two models"),
    "mixed": (["a", 1], None, {"predictions": ["a", 1]}, "not all text"),
    "one class": (["a"], None, {"predictions": ["a"]}, "only one class"),
    "null": ([0, 1, None], [0.1, 0.2, 0.3], {}, r"labels\[2\] is None"),
    "no answers": (B, None, {}, "needs scores"),
    "typo": (B, S, {"treshold": 0.4}, "no option treshold=; it takes classes, threshold"),
    "lengths": (B, S[1:], {}, "shape"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_two_readings_are_refused(case):
    labels, scores, options, message = REFUSED[case]
    with pytest.raises(ct.InputError, match=message):
        ct.evaluate(labels, scores, **options)


def test_options_reach_the_tally_and_its_update():
    settings, weights = {"threshold": 0.3, "calibration": True}, RNG.random(60)
    by = {"animal": NAMES[Y], "half": np.arange(60) // 30}
    sliced = ct.Sliced(ct.Binary(**settings))
    sliced.update(B, S, weights=weights, by=by)
    reports = ct.evaluate(B, S, weights=weights, by=by, **settings)
    assert reports.to_dict() == pytest.approx(sliced.compute().to_dict(), nan_ok=True)
    with pytest.raises(ct.InputError, match="max_slices"):
        ct.evaluate(B, S, by=by, max_slices=2)


def test_ids_turn_intervals_on():
    tally = ct.Multiclass(3, intervals=True)
    tally.update(Y, P, ids=np.arange(60) // 2)
    report = ct.evaluate(Y, P, ids=np.arange(60) // 2)
    assert report.roc_auc().interval() == tally.compute().roc_auc().interval()


@pytest.mark.parametrize("names", [("no", "yes"), ("negative", "positive"), ("-1", "1")])
def test_the_order_of_two_named_columns_does_not_choose_the_positive_class(names):
    scores = pd.DataFrame(TWO, columns=names)
    for columns in scores, scores.iloc[:, ::-1]:
        report = ct.evaluate(np.array(names)[B], columns)
        assert report.classes == names
        assert report.f1() == pytest.approx(sk.f1_score(B, S >= 0.5))


def test_a_number_in_the_columns_name_may_be_a_position():
    with pytest.raises(ct.InputError, match="'p_1' may name a class or a position"):
        ct.evaluate(B + 1, pd.Series(S, name="p_1"))
    assert ct.evaluate(B + 1, pd.Series(S, name="p_2")).classes == (1, 2)
    assert ct.evaluate(2 - 2 * B, pd.Series(S, name="p_0")).classes == (2, 0)


@pytest.mark.parametrize("convert", [list, np.array, pd.Series])
@pytest.mark.parametrize(("names", "padding"), [([0, 1, 7], -100), (["no", "yes", "eh"], "pad")])
def test_predictions_in_ignored_rows_are_no_classes(convert, names, padding):
    no, yes, other = names
    labels, predictions = convert([no, yes, yes, padding]), convert([no, yes, no, other])
    report = ct.evaluate(labels, predictions=predictions, ignore=padding)
    assert (report.classes, report.recall()) == ((no, yes), 0.5)


@pytest.mark.parametrize("weights", [2.0, [1, 0, 3]])
def test_one_weight_for_all_or_for_each_image(weights):
    rows, options = (Y.reshape(3, 20), P.reshape(3, 20, 3)), {"weights": weights, "class_axis": -1}
    tally = ct.Multiclass(3)
    tally.update(*rows, **options)
    assert ct.evaluate(*rows, **options).to_dict() == tally.compute().to_dict()


def test_text_as_the_second_argument():
    with pytest.raises(ct.InputError, match="pass hard predictions as predictions="):
        ct.evaluate(MAIL, MAIL)


GRADES = ["low", "mid", "high"]


@pytest.mark.parametrize(
    ("names", "column"),
    [
        (GRADES, lambda grades: pd.Categorical(grades, GRADES, ordered=True)),
        (GRADES, lambda grades: pl.Series(grades, dtype=pl.Enum(GRADES))),
        (["1", "2", "10"], list),
        (["1", "2", "10"], pd.Categorical),
    ],
)
def test_grades_keep_their_order(names, column):
    labels, guesses = (np.array(names)[each].tolist() for each in (Y, P.argmax(1)))
    wanted = sk.cohen_kappa_score(Y, P.argmax(1), weights="quadratic")
    for answers in {"predictions": guesses}, {"scores": pd.DataFrame(P, columns=names)}:
        report = ct.evaluate(column(labels), **answers)
        assert report.classes == (*names,)
        assert report.cohen_kappa("quadratic") == pytest.approx(wanted)


def test_too_many_slices_name_the_keyword():
    with pytest.raises(ct.InputError, match=r"60 slices.*pass a larger max_slices=$"):
        ct.evaluate(B, S, by=np.arange(60), max_slices=10)
