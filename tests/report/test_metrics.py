"""Each further metric and option, against scikit-learn, SciPy or a slow oracle."""

import math

import numpy as np
import pytest
import sklearn.metrics as sk
from scipy.special import expit, softmax
from scipy.stats import binomtest, ks_2samp
from sklearn.calibration import calibration_curve

import classtally as ct

RNG = np.random.default_rng(0)
LABELS = (RNG.random(600) < 0.3).astype(int)
SMOOTH = expit(RNG.normal(size=600) + LABELS - 1)
TIED = SMOOTH.round(1)
WEIGHTS = RNG.integers(1, 4, 600)
CLASS_LABELS = RNG.choice(4, 600, p=[0.55, 0.25, 0.15, 0.05])
CLASS_SCORES = softmax(RNG.normal(size=(600, 4)) + 1.5 * np.eye(4)[CLASS_LABELS], 1)
TAGS = (RNG.random((600, 3)) < [0.1, 0.3, 0.5]).astype(int)
TAG_SCORES = expit(RNG.normal(size=(600, 3)) + 2 * TAGS - 1.5)


def report_of(tally, *args, **kwargs):
    tally.update(*args, **kwargs)
    return ct.from_bytes(tally.to_bytes()).compute()


def close(expected):
    return pytest.approx(expected, rel=1e-11, abs=1e-12, nan_ok=True)


def test_rates_of_a_binary_tally():
    report, called = report_of(ct.Binary(), LABELS, TIED, weights=WEIGHTS), TIED >= 0.5
    given = {"y_true": LABELS, "y_pred": called, "sample_weight": WEIGHTS}
    assert report.npv() == close(sk.precision_score(**given, pos_label=0))
    assert report.fpr() == close(1 - sk.recall_score(**given, pos_label=0))
    assert report.fnr() == close(1 - sk.recall_score(**given))
    assert report.selection_rate() == close(np.average(called, weights=WEIGHTS))
    assert report.hamming_loss() == close(sk.hamming_loss(**given))
    assert report.likelihood_ratios() == close(sk.class_likelihood_ratios(**given))
    assert [ratio.baseline for ratio in report.likelihood_ratios()] == close([1, 1])
    assert report.npv().baseline == close(report.prevalence[0])
    directions = [r.higher_is_better for r in (report.npv(), report.fpr(), report.selection_rate())]
    assert directions == [True, False, None]


def test_a_metric_never_borrows_the_interval_of_accuracy():
    report = report_of(ct.Multiclass(4), CLASS_LABELS, CLASS_SCORES)
    for result in report.npv("micro"), report.fpr("micro"), report.recall("micro", classes=[2, 3]):
        low, high = result.interval()
        assert low < result < high
        assert not low < report.accuracy() < high or result.baseline != report.accuracy().baseline
    tn, fn = np.sum((SMOOTH < 0.5) & (LABELS == [[0], [1]]), 1)
    expected = binomtest(tn, tn + fn).proportion_ci(method="wilson")
    assert report_of(ct.Binary(), LABELS, SMOOTH).npv().interval() == close(tuple(expected))


def test_likelihood_ratio_intervals_agree_with_the_log_method():
    report = report_of(ct.Binary(), LABELS, SMOOTH)
    (tn, fp), (fn, tp) = report.confusion_matrix()
    ratio = report.likelihood_ratios().positive
    reach = 1.96 * math.sqrt(1 / tp - 1 / (tp + fn) + 1 / fp - 1 / (fp + tn))
    assert ratio.interval() == pytest.approx(ratio * np.exp([-reach, reach]), rel=0.04)


def test_hamming_loss_of_labels_counts_entries():
    report, called = report_of(ct.Multilabel(3), TAGS, TAG_SCORES), TAG_SCORES >= 0.5
    assert report.hamming_loss() == close(sk.hamming_loss(TAGS, called))
    assert report.hamming_loss(classes=[0, 2]) == close(np.mean((called != TAGS)[:, ::2]))


@pytest.mark.parametrize("scores", [SMOOTH, TIED, 1 - SMOOTH], ids=["smooth", "tied", "reversed"])
def test_ks_equals_scipy(scores):
    report = report_of(ct.Binary(), LABELS, scores, weights=WEIGHTS)
    labels, scores = LABELS.repeat(WEIGHTS), scores.repeat(WEIGHTS)
    assert report.ks() == close(ks_2samp(scores[labels == 1], scores[labels == 0]).statistic)


@pytest.mark.parametrize("share", [0.001, 0.1, 0.25, 1])
@pytest.mark.parametrize("scores", [SMOOTH, TIED], ids=["smooth", "tied"])
def test_precision_and_lift_in_the_top_share(scores, share):
    above, tied = (scores[:, None] < scores).sum(1), (scores[:, None] == scores).sum(1)
    taken = np.clip((600 * share - above) / tied, 0, 1)
    report, expected = report_of(ct.Binary(), LABELS, scores), np.average(LABELS, weights=taken)
    precision, lift = report.precision_in_top(share), report.lift_in_top(share)
    assert (precision, precision.baseline) == close((expected, LABELS.mean()))
    assert (lift, lift.baseline) == close((expected / LABELS.mean(), 1))


@pytest.mark.filterwarnings("ignore::classtally.PrecisionWarning")
@pytest.mark.parametrize("bins", [16, 40, 200])
@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_binned_bounds_hold_the_exact_value(score_type, bins):
    scores = CLASS_SCORES if score_type == "probability" else np.log(CLASS_SCORES)
    exact, binned = (
        report_of(ct.Multiclass(4, score_type=score_type, bins=each), CLASS_LABELS, scores)
        for each in ("exact", bins)
    )
    for read in (
        lambda r: r.ks(),
        lambda r: r.ks("micro"),
        lambda r: r.precision_in_top(0.07),
        lambda r: r.lift_in_top(0.3, "micro"),
        lambda r: r.calibration_error(7, strategy="quantile"),
    ):
        ours, truth = read(binned), read(exact)
        assert ours.bounds[0] < ours.bounds[1] or bins > 16
        pairs = zip(
            [ours, *ours.per_class.values()], [truth, *truth.per_class.values()], strict=True
        )
        for result, value in pairs:
            assert result.bounds[0] - 1e-12 <= value <= result.bounds[1] + 1e-12


@pytest.mark.parametrize(("fp_cost", "fn_cost"), [(1, 1), (1, 7), (3, 0.5), (1e6, 1), (0, 1)])
@pytest.mark.parametrize("limits", [{}, {"max_fpr": 0.1}])
def test_the_cheapest_threshold(fp_cost, fn_cost, limits):
    labels = np.where(TIED.max() == TIED, 0, LABELS)  # so that no alarm at all can be cheapest

    def cost(threshold):
        called = threshold <= TIED
        if called[labels == 0].mean() > limits.get("max_fpr", 1):
            return math.inf
        return fp_cost * np.sum(called > labels) + fn_cost * np.sum(called < labels)

    report = report_of(ct.Binary(), labels, TIED)
    point = report.best_threshold(fp_cost=fp_cost, fn_cost=fn_cost, **limits)
    assert fp_cost * point.fp + fn_cost * point.fn == cost(point.threshold)
    assert cost(point.threshold) == min(map(cost, [*np.unique(TIED), math.inf]))


def test_metrics_that_follow_from_the_calibration_sums():
    report = report_of(ct.Binary(calibration=True), LABELS, SMOOTH, weights=WEIGHTS)
    explained = sk.d2_log_loss_score(LABELS, SMOOTH, sample_weight=WEIGHTS)
    assert report.normalized_entropy() == close(1 - explained)
    assert report.predicted_to_observed() == close((SMOOTH @ WEIGHTS) / (LABELS @ WEIGHTS))
    report = report_of(ct.Multiclass(4, calibration=True), CLASS_LABELS, CLASS_SCORES)
    assert report.perplexity() == close(math.exp(sk.log_loss(CLASS_LABELS, CLASS_SCORES)))
    assert report.perplexity().baseline == close(math.exp(report.log_loss().baseline))


@pytest.mark.parametrize("score_type", ["probability", "logit"])
@pytest.mark.parametrize("scores", [SMOOTH, TIED.clip(0.1, 0.9)], ids=["smooth", "tied"])
def test_equal_weight_bins_equal_scikit_learn(scores, score_type):
    given = scores if score_type == "probability" else np.log(scores / (1 - scores))
    report = report_of(ct.Binary(score_type=score_type), LABELS, given)
    frequency, confidence = calibration_curve(LABELS, scores, n_bins=12, strategy="quantile")
    ours = report.reliability(12, strategy="quantile")
    seen = ours.weight > 0
    assert (ours.frequency[seen], ours.confidence[seen]) == (close(frequency), close(confidence))
    expected = np.average(np.abs(frequency - confidence), weights=ours.weight[seen])
    assert report.calibration_error(12, strategy="quantile") == close(expected)


def test_equal_weight_bins_tell_a_reversed_model_of_a_rare_class_from_the_true_one():
    rng = np.random.default_rng(0)
    chances = np.sort(rng.exponential(0.0008, 400_000))
    labels = rng.random(chances.size) < chances
    true, reverse = (
        report_of(ct.Binary(calibration=True), labels, scores)
        for scores in (chances, chances[::-1])
    )
    assert reverse.calibration_error() == close(true.calibration_error())
    errors = [report.calibration_error(strategy="quantile") for report in (true, reverse)]
    assert errors[1] > 4 * errors[0]


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_averages_of_some_classes(average):
    report = report_of(ct.Multiclass(["O", "a", "b", "c"]), CLASS_LABELS, CLASS_SCORES)
    for name in "recall", "precision", "f1", "jaccard":
        score = getattr(sk, f"{name}_score")
        expected = score(CLASS_LABELS, CLASS_SCORES.argmax(1), labels=[1, 3], average=average)
        assert report.result(name, average, classes=["c", "a"]) == close(expected)
    truth, scores = np.eye(4)[CLASS_LABELS][:, 1::2], CLASS_SCORES[:, 1::2]
    for name in "roc_auc", "average_precision":
        result = getattr(report, name)(average, classes=["a", "c"])
        assert result == close(getattr(sk, f"{name}_score")(truth, scores, average=average))
        assert list(result.per_class) == ["a", "c"]
        assert "2 of 4 classes" in str(result)


def test_every_other_average_takes_some_classes():
    tags = report_of(ct.Multilabel(3, calibration=True), TAGS, TAG_SCORES)
    fewer = report_of(ct.Multilabel(2, calibration=True), TAGS[:, 1:], TAG_SCORES[:, 1:])
    for name in "mcc", "cohen_kappa", "balanced_accuracy", "log_loss", "brier", "perplexity", "ks":
        assert getattr(tags, name)(classes=[1, 2]) == close(getattr(fewer, name)())
    report = report_of(ct.Multiclass(4, pairwise=True), CLASS_LABELS, CLASS_SCORES)
    each = report.roc_auc(construction="ovo").per_class
    assert report.roc_auc(construction="ovo", classes=[0, 3]) == close((each[0] + each[3]) / 2)
    assert report.balanced_accuracy(classes=[1, 2]) == report.recall(classes=[1, 2])
    for classes, message in ([], "empty"), ([1, 1], "repeats"), ([9], "not among"):
        with pytest.raises(ct.InputError, match=message):
            report.f1(classes=classes)
    with pytest.raises(ct.InputError, match="not an average"):
        report.mcc(classes=[1, 2])


@pytest.mark.parametrize("rule", [0, 1])
def test_the_samples_average_equals_scikit_learn(rule):
    report = report_of(ct.Multilabel(3, samples=True), TAGS, TAG_SCORES, weights=WEIGHTS)
    options = {"average": "samples", "zero_division": rule, "sample_weight": WEIGHTS}
    for name in "recall", "precision", "f1", "jaccard":
        expected = getattr(sk, f"{name}_score")(TAGS, TAG_SCORES >= 0.5, **options)
        assert report.result(name, "samples", zero_division=rule) == close(expected)


def test_the_samples_average_skips_only_rows_with_nothing_to_measure():
    labels, called = [[1, 1, 0], [1, 0, 0], [0, 0, 0], [9, 1, 0]], np.eye(4, 3)[[0, 3, 3, 1]]
    report = report_of(ct.Multilabel(3, samples=True, ignore=9), labels, predictions=called)
    assert report.to_dict()["precision/samples"] == close(2 / 3)
    assert report.recall("samples").baseline == close((1 / 3 + 0 + 1 / 2) / 3)
    low, high = report.f1("samples").interval()
    assert 0 < low < report.f1("samples") < high < 1
    with pytest.raises(ct.UnavailableError, match="samples=True"):
        ct.Multilabel(3).compute().f1("samples")


def test_one_threshold_a_label():
    thresholds, names = [0.2, 0.6, 0.4], ["a", "b", "c"]
    report, called = report_of(ct.Multilabel(names), TAGS, TAG_SCORES), thresholds <= TAG_SCORES
    point = report.at_threshold(thresholds)
    assert point.threshold == tuple(thresholds)
    assert point.f1 == close(sk.f1_score(TAGS, called, average="micro"))
    assert [p.f1 for p in point.per_class.values()] == close(
        sk.f1_score(TAGS, called, average=None)
    )
    assert report.at_threshold({"c": 0.4, "a": 0.2, "b": 0.6}) == point
    assert report.at_threshold(np.array(thresholds), "b") == point.per_class["b"]
    with pytest.raises(ct.InputError, match="one a label"):
        report.at_threshold([0.1, 0.2])


def test_a_collapsed_model_does_not_look_good():
    report = report_of(ct.Binary(), [0, 1], predictions=[0, 0])
    assert (report.mcc(), report.precision(), report.likelihood_ratios().positive) == (0, 0, 0)
    assert report_of(ct.Binary(), [0, 1], predictions=[1, 1]).npv() == 0
    assert math.isnan(report_of(ct.Binary(), [0, 0], predictions=[0, 1]).mcc())
    report = report_of(ct.Multilabel(2), [[1, 0], [0, 1]], predictions=[[1, 0], [0, 0]])
    assert (report.mcc(), report.mcc().skipped) == (0.5, ())
    sliced = ct.Sliced(ct.Binary())
    sliced.update([0, 1, 0, 1], predictions=[0, 1, 0, 0], by=["fine"] * 2 + ["collapsed"] * 2)
    assert sliced.compute().worst("mcc").key == "collapsed"


def test_labels_that_never_occur_do_not_lift_balanced_accuracy():
    result = report_of(
        ct.Multilabel(3), [[1, 0, 0], [0, 0, 0]], np.zeros((2, 3))
    ).balanced_accuracy()
    assert (result, result.skipped) == (0.5, (1, 2))


def test_the_baseline_of_macro_recall_falls_when_a_predicted_class_never_occurs():
    report = report_of(ct.Multiclass(3), [0, 0, 1, 1], predictions=[0, 2, 1, 2])
    assert report.recall().baseline == 0.25
