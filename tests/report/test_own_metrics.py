"""Metrics that users define, results as floats, and choosing keys."""

import json
import math
import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import cross_val_score

import classtally as ct
from classtally.state.histograms import Histograms

RNG = np.random.default_rng(0)
LABELS = RNG.choice(3, 900, p=[0.7, 0.2, 0.1])
SCORES = softmax(RNG.normal(size=(900, 3)) + np.eye(3)[LABELS], 1)
NAMES = ["common", "a/low", "rare"]

NPV = ct.Metric.from_counts("my_npv", lambda c: c.tn / (c.tn + c.fn), higher_is_better=True)
FDR = ct.Metric.from_counts("fdr", lambda c: c.fp / (c.fp + c.tp), higher_is_better=False)
GINI = ct.Metric.from_report("gini", lambda r: 2 * r.roc_auc() - 1, higher_is_better=True)


def report_of(**settings):
    tally = ct.Multiclass(NAMES, **settings)
    tally.update(LABELS, SCORES)
    return tally.compute()


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_a_count_metric_gets_all_that_ours_have(average):
    report = report_of()
    own, ours = report.result(NPV, average), report.npv(average)
    for a, b in (own, ours), (own.per_class["rare"], ours.per_class["rare"]):
        assert (a.value, a.baseline, a.average) == (b.value, b.baseline, b.average)
        assert a.interval() == pytest.approx(b.interval(), abs=0.003)
    assert str(own).startswith(f"{average} my_npv (highest score) 0.")


def test_an_unbounded_count_metric_has_an_interval():
    cost = ct.Metric.from_counts("cost", lambda c: c.fp + 5 * c.fn, higher_is_better=False)
    report = report_of()
    result, matrix = report.result(cost).per_class["rare"], report.confusion_matrix()
    fp, fn = matrix[:2, 2].sum(), matrix[2, :2].sum()
    reach = 1.96 * math.sqrt(fp + 25 * fn)
    assert result == fp + 5 * fn
    assert result.interval() == pytest.approx((result - reach, result + reach), rel=0.05)


def test_a_class_that_is_never_predicted_counts_against_a_users_metric():
    tally = ct.Multiclass(3)
    tally.update([0, 1], predictions=[0, 0])
    result = tally.compute().result(FDR)
    assert (result, result.per_class[1], result.skipped) == (0.75, 1, (2,))


def test_a_metric_of_a_report():
    report = report_of()
    gini = report.result(GINI)
    assert (gini, gini.baseline, gini.bounds) == (2 * report.roc_auc() - 1, 0, (gini, gini))
    assert np.isnan(report_of(bins=256).result(GINI).bounds).all()
    f2 = report.result(ct.Metric.from_report("f2", lambda r: r.fbeta(2), higher_is_better=True))
    assert (f2.baseline, f2.interval()) == (report.fbeta(2).baseline, report.fbeta(2).interval())
    missed = ct.Metric.from_report(
        "n", lambda r: r.confusion_matrix()[2, 0], higher_is_better=False
    )
    assert math.isnan(report.result(missed).baseline)


def test_the_worst_slice_follows_the_direction():
    sliced = ct.Sliced(ct.Binary())
    sliced.update([0, 1, 0, 1], [0.2, 0.9, 0.6, 0.5], by=["good", "good", "bad", "bad"])
    reports = sliced.compute()
    error = ct.Metric.from_report("error", lambda r: 1 - r.accuracy(), higher_is_better=False)
    assert {reports.worst(metric).key for metric in (FDR, GINI, error, "fpr")} == {"bad"}
    assert reports.to_dict(metrics=iter([FDR])) == {
        "fdr": 1 / 3,
        "slice/bad/fdr": 0.5,
        "slice/good/fdr": 0,
    }
    with pytest.raises(ct.InputError, match="higher_is_better"):
        reports.worst("selection_rate")


def test_to_dict_gives_just_the_keys_asked_for():
    report = report_of(top_k=2, pairwise=True, calibration=True)
    every = report.to_dict(per_class=True)
    assert report.to_dict(metrics=list(every)) == every
    assert not any(key.startswith(("npv", "ks", "perplexity")) for key in every)
    assert report.to_dict(metrics=[GINI, NPV, "my_npv/micro/baseline", "recall/class/a/low"]) == {
        "gini": 2 * report.roc_auc() - 1,
        "my_npv/macro": report.npv(),
        "my_npv/micro/baseline": report.npv("micro").baseline,
        "recall/class/a/low": report.recall().per_class["a/low"],
    }
    assert report.to_dict(True, metrics=NPV)["my_npv/class/rare"] == report.npv().per_class["rare"]
    assert report.result("recall/class/rare").title == "recall of class rare (highest score)"


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.result("luck"), "no metric 'luck'.*npv"),
        (lambda r: r.result(len), "pass a Metric"),
        (lambda r: r.result("recall/macro", "micro"), "bare name"),
        (lambda r: r.result("accuracy/macro"), "not the key of a result"),
        (lambda r: r.result(GINI, "micro"), "one number"),
        (lambda r: r.to_dict(metrics=[3]), "pass Metrics"),
        (lambda r: r.to_dict(metrics="accuracy/skipped"), "not a key"),
        (lambda r: ct.Metric.from_counts("a/b", abs, higher_is_better=True), "title="),
        (lambda r: ct.Metric.from_counts("a", abs, higher_is_better="yes"), "True, False"),
        (lambda r: ct.Metric.from_counts("a", lambda c: max(c.tp, 1), higher_is_better=True), "np"),
        (
            lambda r: ct.Metric.from_counts("a", lambda c: c.tp.sum(), higher_is_better=True),
            "alone",
        ),
        (lambda r: r.result(ct.Metric.from_report("a", str, higher_is_better=True)), "one number"),
    ],
)
def test_mistakes_are_explained(ask, message):
    with pytest.raises(ct.InputError, match=message):
        ask(report_of())


def test_a_result_is_a_float():
    result = report_of().f1()
    value = result.value
    assert (result + 1, -result, round(result, 2)) == (value + 1, -value, round(value, 2))
    assert type(value) is type(result * 2) is float
    assert np.mean([result, result]) == value
    assert json.dumps({"f1": result}) == json.dumps({"f1": value})
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)

    def recall(labels, predictions):
        tally = ct.Multiclass(3)
        tally.update(labels, predictions=predictions)
        return tally.compute().recall()

    ours, theirs = (
        cross_val_score(LogisticRegression(), SCORES, LABELS, scoring=scoring, cv=2)
        for scoring in (make_scorer(recall), "recall_macro")
    )
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("bins", ["exact", 256])
@pytest.mark.parametrize("kind", ["plain", "sliced", "window", "window of slices"])
def test_reading_counts_sorts_no_score_and_reading_a_curve_sorts_once(kind, bins, monkeypatch):
    tally, more, sorted_sizes = ct.Multiclass(3, bins=bins), {}, []
    if "slice" in kind:
        tally, more = ct.Sliced(tally), {"by": LABELS % 2}
    if "window" in kind:
        tally = ct.Window(tally, span=1e9, step=1e9)
    settled = Histograms.settled

    def watched(part):
        sorted_sizes.extend([] if part.is_settled else [each.scores.size for each in part.exact])
        return settled(part)

    monkeypatch.setattr(Histograms, "settled", watched)

    def read(metric):
        report = tally.compute()
        return (report[0] if "slice" in kind else report).result(metric)

    for _ in range(3):
        tally.update(LABELS, SCORES, **more)
        assert read("accuracy") > 0.5
        assert read("f1") > 0.1
    assert not sorted_sizes
    first, work = read("average_precision"), sum(sorted_sizes)
    assert (read("average_precision"), sum(sorted_sizes)) == (first, work)
    assert work == 3 * SCORES.size


def three_classes(predictions):
    tally = ct.Multiclass(3)
    tally.update([0, 0, 0, 1, 1, 2], predictions=predictions)
    return tally.compute()


@pytest.mark.parametrize(
    "read, message",
    [
        (lambda r: r.recall(classes=np.array([True, False, True])[:2]), "like a mask"),
        (lambda r: r.to_dict(["recall"]), r"pass metrics=\['recall'\]"),
        (lambda r: r.result("recall", beta=2), "no option beta=; it takes zero_division"),
        (lambda r: r.result("accuracy/class/1"), "choose from accuracy$"),
        (lambda r: r.result("recall/"), "recall/macro"),
        (lambda r: r.best_threshold(), "say what is best"),
        (lambda r: r.log_loss(), "did not keep .* calibration=True"),
    ],
)
def test_a_misread_report_says_what_to_pass(read, message):
    with pytest.raises(ct.InputError, match=message):
        read(three_classes([0, 1, 0, 1, 2, 2]))


def test_a_name_of_ours_and_of_the_users_is_not_guessed():
    own = ct.Metric.from_counts("recall", lambda c: c.tp, higher_is_better=True)
    with pytest.raises(ct.InputError, match="rename yours"):
        three_classes([0] * 6).to_dict(metrics=["recall", own])


def test_a_constant_model_has_the_baselines_of_no_skill():
    report = three_classes([0] * 6)
    assert [each.baseline for each in report.likelihood_ratios()] == [1, 1]
    assert report.fnr("micro").baseline == 1 - report.recall("micro").baseline == 0.5
    assert report.result("precision/class/1").interval() == (0, 1)
    assert report.recall(classes=np.array(0)) == 1


def test_log_loss_gives_nothing_for_rows_that_add_up_to_more_than_one():
    tally = ct.Multiclass(4, calibration=True)
    tally.update([0, 1, 2, 3], np.ones((4, 4)))
    assert tally.compute().log_loss() == pytest.approx(np.log(4))
