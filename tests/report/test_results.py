"""What a result and a report say, beside the bare number."""

import dataclasses
import gc
import math
import pickle
import weakref

import numpy as np
import pytest
from support.streams import figures

import classtally as ct
from classtally.report.base import statistics
from classtally.state.histograms import Histograms

RNG = np.random.default_rng(0)
LABELS = RNG.choice(3, 600, p=[0.7, 0.2, 0.1])
SCORES = RNG.dirichlet([1, 1, 1], 600) / 2 + np.eye(3)[LABELS] / 4
NAMES = ["a", "b", "c"]


def report_of(tally, *args, **kwargs):
    tally.update(*args, **kwargs)
    return tally.compute()


@pytest.fixture
def report():
    return report_of(ct.Multiclass(NAMES), LABELS, SCORES)


def test_a_result_acts_as_its_value_and_is_frozen(report):
    result = report.f1("weighted", zero_division=0)
    assert float(result) == result.value == result
    assert f"{result:.3f}" == f"{result.value:.3f}"
    assert 0.1 < result <= 1
    assert max(result, report.roc_auc()).metric == "roc_auc"
    assert f"{result}".startswith("weighted F1 (highest score, zero_division=0) 0.")
    assert (result.average, result.score_type, result.zero_division) == (
        "weighted",
        "probability",
        0,
    )
    assert (result.per_class["b"].average, result.per_class["b"].cls) == ("class", "b")
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.value = 1
    with pytest.raises(TypeError):
        result.per_class["a"] = result


def test_kept_results_pickle_and_hold_no_scores():
    report = report_of(ct.Multiclass(NAMES), LABELS, SCORES)
    scores = weakref.ref(statistics(report).part(Histograms).exact[0].scores)
    results = [report.average_precision().per_class["c"], report.f1(), report.cohen_kappa("linear")]
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()
    del report
    gc.collect()
    assert scores() is None
    for result, twin in zip(results, pickle.loads(pickle.dumps(results)), strict=True):
        assert (str(twin), twin.interval()) == (str(result), result.interval())


def test_count_baselines_are_those_of_shuffled_predictions(report):
    predictions = SCORES.argmax(1)
    every_pairing = report_of(
        ct.Multiclass(NAMES), LABELS.repeat(600), predictions=np.tile(predictions, 600)
    )
    for name in ("recall", "precision", "f1", "specificity", "jaccard"):
        ours, shuffled = getattr(report, name), getattr(every_pairing, name)
        assert ours().baseline == pytest.approx(shuffled().value)
        assert ours().per_class["c"].baseline == pytest.approx(shuffled().per_class["c"].value)
    assert report.jaccard("micro").baseline == pytest.approx(every_pairing.jaccard("micro").value)
    assert (report.mcc().baseline, every_pairing.mcc().value) == (0, 0)


def test_accuracy_and_its_equals_have_the_commonest_class_as_baseline(report):
    equals = (
        report.accuracy(),
        report.f1("micro"),
        report.precision("micro"),
        report.recall("weighted"),
    )
    for result in equals:
        assert result.value == pytest.approx(np.mean(SCORES.argmax(1) == LABELS))
        assert result.baseline == report.prevalence["a"] == np.mean(LABELS == 0)


def test_multilabel_accuracy_baseline_is_the_best_constant_of_one_label_or_none():
    labels = [[1, 0], [1, 0], [1, 1], [0, 0], [9, 0], [0, 1]]
    result = report_of(ct.Multilabel(2, ignore=9), labels, predictions=[[1, 1]] * 6).accuracy()
    assert (result.value, result.baseline) == (1 / 6, 3 / 6)


def test_constant_scores_get_the_calibration_and_top_k_baselines():
    prevalence = np.bincount(LABELS) / 600
    report = report_of(ct.Multiclass(3, calibration=True, top_k=2), LABELS, [prevalence] * 600)
    for result in (
        report.log_loss(),
        report.brier(),
        report.calibration_error(),
        report.top_k_accuracy(2),
    ):
        assert result.value == pytest.approx(result.baseline, abs=1e-12)


def test_the_macro_baseline_covers_only_the_classes_averaged():
    result = report_of(ct.Multiclass(4), [0, 0, 0, 1], np.eye(4)[[0, 0, 2, 1]])
    assert result.average_precision().baseline == 0.5
    assert (result.recall().skipped, result.precision().skipped) == ((2, 3), (3,))
    assert "skipped as undefined: 2, 3" in str(result.recall())


def test_binary_defaults_to_the_positive_class():
    report = report_of(ct.Binary(["ham", "spam"]), ["ham", "ham", "spam"], [0.1, 0.6, 0.8])
    assert (report.recall().value, report.recall("macro").value, report.recall().cls) == (
        1,
        0.75,
        "spam",
    )
    assert report.to_dict(per_class=True).keys() >= {
        "roc_auc",
        "recall/baseline",
        "recall/class/ham",
    }


@pytest.mark.parametrize("bins", ["auto", 16, "off"])
def test_keys_do_not_change_as_rows_arrive(bins, small_limits):
    tally = ct.Multiclass(NAMES, bins=bins, calibration=True, top_k=2)
    keys = list(figures(tally.compute()))
    for rows in (slice(1), slice(None)):
        values = figures(report_of(tally, LABELS[rows], SCORES[rows]))
        assert list(values) == keys
        assert {type(value) for value in values.values()} == {float}
    assert {"recall/micro", "accuracy", "recall/class/c", "top_2_accuracy", "log_loss"} <= set(keys)
    curves = {f"roc_auc/macro{part}" for part in ("", "/baseline", "/low", "/high", "/skipped")}
    assert curves & set(keys) == (set() if bins == "off" else curves)


def test_repeating_a_class_changes_one_vs_rest_but_not_one_vs_one():
    more = np.concatenate([np.arange(600), *[np.flatnonzero(LABELS == 2)] * 5])
    once, again = (
        report_of(ct.Multiclass(3, pairwise=True), LABELS[r], SCORES[r])
        for r in (slice(None), more)
    )
    assert again.roc_auc(construction="ovo").value == pytest.approx(
        once.roc_auc(construction="ovo").value, abs=1e-12
    )
    assert abs(again.roc_auc().value - once.roc_auc().value) > 1e-4


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.recall(None), r"\.per_class"),
        (lambda r: r.recall("mean"), '"macro"'),
        (lambda r: r.recall(zero_division=2), "zero_division"),
        (lambda r: r.fbeta(-1), "beta"),
        (lambda r: r.cohen_kappa("cubic"), '"quadratic"'),
        (lambda r: r.roc_auc(max_fpr=0), "max_fpr"),
        (lambda r: r.roc_auc(construction="ovo"), "pairwise=True"),
        (lambda r: r.roc_auc("micro", construction="ovo"), "no micro"),
        (lambda r: r.top_k_accuracy(2), "top_k="),
        (lambda r: r.log_loss(), "calibration=True"),
        (lambda r: r.roc_curve("z"), "not among the classes"),
        (lambda r: r.pr_curve(max_points=1), "max_points"),
        (lambda r: r.best_threshold("luck"), "youden"),
        (lambda r: r.at_threshold(math.nan), "a number"),
    ],
)
def test_what_cannot_be_given_says_why(report, ask, message):
    with pytest.raises(ct.InputError, match=message):
        ask(report)


def test_curves_need_scores():
    report = report_of(ct.Multiclass(3), LABELS, predictions=LABELS)
    assert "roc_auc/macro" not in report.to_dict()
    with pytest.raises(ct.UnavailableError, match="only predictions"):
        report.roc_auc()
    with pytest.raises(ct.UnavailableError, match="bins"):
        ct.Binary(bins="off").compute().roc_curve()
