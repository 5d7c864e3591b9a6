import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.calibration import calibration_curve

import classtally as ct

RNG = np.random.default_rng(0)
LABELS = (RNG.random(400) < 0.3).astype(int)
SCORES = expit(RNG.normal(size=400) + LABELS - 1).round(2)


def report_of(tally, *args, **kwargs):
    tally.update(*args, **kwargs)
    return tally.compute()


@pytest.mark.parametrize("goal", ["f1", "recall", "precision", "specificity", "youden"])
@pytest.mark.parametrize(
    "limits", [{}, {"min_precision": 0.5}, {"min_recall": 0.8}, {"max_fpr": 0.2, "min_recall": 0.3}]
)
def test_the_best_threshold_is_the_best_of_all(goal, limits):
    def measures(threshold):
        called = threshold <= SCORES
        recall, precision, fpr = (
            called[LABELS == 1].mean(),
            LABELS[called].mean(),
            called[LABELS == 0].mean(),
        )
        fits = precision >= limits.get("min_precision", 0) and recall >= limits.get("min_recall", 0)
        f1 = 2 * (called & (LABELS == 1)).sum() / (called.sum() + LABELS.sum())
        values = {
            "f1": f1,
            "recall": recall,
            "precision": precision,
            "specificity": 1 - fpr,
            "youden": recall - fpr,
        }
        return values[goal] if fits and fpr <= limits.get("max_fpr", 1) else -9

    point = report_of(ct.Binary(), LABELS, SCORES).best_threshold(goal, **limits)
    assert measures(point.threshold) == pytest.approx(max(map(measures, np.unique(SCORES))))


def test_equally_good_thresholds_are_settled_by_the_other_measure():
    report = report_of(ct.Binary(), [0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9])
    assert {
        report.best_threshold(goal).threshold for goal in ("recall", "precision", "specificity")
    } == {0.8}


def test_a_constraint_that_cannot_be_met_says_so():
    report = report_of(ct.Binary(), [1, 0], [0.1, 0.9])
    with pytest.raises(ct.UnavailableError, match=r"min_precision=0.9 \(best 0.5\)"):
        report.best_threshold("recall", min_precision=0.9)
    with pytest.raises(ct.UnavailableError, match="no positive rows"):
        ct.Binary().compute().best_threshold("f1")
    beyond = report.at_threshold(0.95)
    assert (beyond.threshold, beyond.tp, beyond.fn, beyond.tn, beyond.precision) == (
        0.95,
        0,
        1,
        1,
        0,
    )


def test_thinned_curves_keep_their_ends_and_real_points():
    report = report_of(ct.Binary(), LABELS, SCORES)
    for curve in (report.roc_curve, report.pr_curve):
        full, thin = np.array(curve()).T.tolist(), np.array(curve(max_points=10)).T.tolist()
        assert 8 <= len(thin) <= 10
        assert (thin[0], thin[-1]) == (full[0], full[-1])
        assert all(point in full for point in thin)


@pytest.mark.parametrize("bins", [10, 15, 20, 100])
@pytest.mark.parametrize("scores", [SCORES.round(1), RNG.random(400)], ids=["on edges", "smooth"])
def test_reliability_equals_scikit_learn(bins, scores):
    report = report_of(ct.Binary(calibration=True), LABELS, scores)
    frequency, confidence = calibration_curve(LABELS, scores, n_bins=bins, strategy="uniform")
    ours = report.reliability(bins)
    seen = ours.weight > 0
    assert ours.frequency[seen] == pytest.approx(frequency)
    assert ours.confidence[seen] == pytest.approx(confidence)
    expected = np.average(np.abs(frequency - confidence), weights=ours.weight[seen])
    assert report.calibration_error(bins).value == pytest.approx(expected)


@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_multiclass_calibration_is_of_the_top_label(score_type):
    labels, logits = RNG.integers(0, 4, 400), 2 * RNG.normal(size=(400, 4))
    chances, weights = softmax(logits, 1), RNG.random(400)
    scores = logits if score_type == "logit" else chances
    ours = report_of(
        ct.Multiclass(4, score_type=score_type, calibration=True), labels, scores, weights=weights
    )
    top = report_of(
        ct.Binary(calibration=True), chances.argmax(1) == labels, chances.max(1), weights=weights
    )
    assert ours.calibration_error().value == pytest.approx(top.calibration_error().value)


def test_each_label_of_many_is_calibrated_alone():
    labels, scores = np.stack((LABELS, 1 - LABELS), 1), np.stack((SCORES, SCORES), 1)
    many = report_of(ct.Multilabel(["a", "b"], calibration=True), labels, scores)
    alone = report_of(ct.Binary(calibration=True), 1 - LABELS, SCORES)
    assert many.calibration_error().per_class["b"] == alone.calibration_error()
    assert np.array_equal(
        many.reliability(cls="b").frequency, alone.reliability().frequency, equal_nan=True
    )
    assert many.reliability().weight.sum() == 800


def test_extreme_logits_lose_nothing():
    binary = ct.Binary(score_type="logit", calibration=True)
    assert report_of(binary, [0, 1, 1], [1000, 1000, np.inf]).log_loss() == pytest.approx(1000 / 3)
    tally = ct.Multiclass(3, score_type="logit", calibration=True)
    assert report_of(tally, [1], [[1000, 0, -np.inf]]).log_loss() == 1000
    tally.update([2], [[1000, 0, -np.inf]])
    assert ct.from_bytes(tally.to_bytes()).compute().log_loss() == np.inf


def test_a_bin_count_that_does_not_fit_the_grid_is_refused():
    with pytest.raises(ct.InputError, match="use 6 or 8"):
        ct.Binary(calibration=True).compute().calibration_error(7)


def test_the_difference_of_two_half_precision_logits_keeps_its_threshold():
    tally = ct.Binary(score_type="logit")
    tally.update([0, 1], np.array([[0, 0], [0.0007, 1]], np.float16))
    best = tally.compute().best_threshold("f1")
    assert best.f1 == 1
    assert tally.compute().at_threshold(best.threshold) == best


def test_youden_with_weights_far_apart():
    tally = ct.Binary()
    tally.update([0, 1, 1, 0], [0.1, 0.6, 0.9, 0.3], weights=[1e-300, 1e250, 1e250, 1e-300])
    assert tally.compute().best_threshold("youden").threshold == 0.6
