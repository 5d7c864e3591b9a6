"""Intervals where nothing was counted, or a value is infinite."""

import math

import numpy as np
import pytest

import classtally as ct

pytestmark = pytest.mark.filterwarnings("error")


def test_no_label_is_in_the_top_k():
    scores = [[0, 1, 2.0]] * 2
    report = ct.evaluate([0, 0], scores, classes=3, score_type="logit", top_k=1, intervals=True)
    low, high = report.top_k_accuracy(1).interval()
    assert report.top_k_accuracy(1) == low == 0 and 0.5 < high < 1
    assert f"0.0000 to {high:.4f}" in str(report)


def test_nor_in_one_slice():
    sliced = ct.Sliced(ct.Multiclass(3, score_type="logit", top_k=1, intervals=True))
    sliced.update([0, 0, 2, 2], [[0, 1, 2.0]] * 4, by=["wrong", "wrong", "right", "right"])
    reports = sliced.compute()
    (low, high), right = (reports[key].top_k_accuracy(1).interval() for key in ("wrong", "right"))
    assert right == pytest.approx((1 - high, 1 - low))
    assert ct.compare(sliced, sliced)["wrong"].top_k_accuracy(1).p_value == 1


@pytest.mark.parametrize("weights", [None, "rows"])
@pytest.mark.parametrize("ids", [None, [0, 0, 1, 1, 2, 2]])
def test_a_mean_of_infinite_values(weights, ids):
    sliced = ct.Sliced(ct.Binary(score_type="logit", calibration=True, intervals=True))
    sliced.update([1, 0] * 3, [-np.inf, 1, 2, -1, 1, 1], by=[0, 0, 1, 1, 2, 2], ids=ids)
    reports = sliced.compute()
    for metric in "log_loss", "positive_likelihood_ratio":
        mean = reports.mean(metric, weights=weights)
        assert mean == math.inf and mean.interval() == (0, math.inf)
    assert reports.overall.log_loss().interval() == (0, math.inf)


@pytest.mark.parametrize("spread", [0, 1e-3, 1])
def test_the_perplexity_of_a_diverged_model(spread):
    logits = np.linspace(-spread, spread, 50) - 360
    tally = ct.Binary(score_type="logit", calibration=True, intervals=True)
    tally.update(np.ones(50, int), logits)
    perplexity = tally.compute().perplexity()
    assert perplexity == pytest.approx(math.exp(360))
    assert perplexity.interval() == (1, math.inf)


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
@pytest.mark.parametrize("weight", [2.0**-700, 2.0**700])
def test_the_unit_of_weight_does_not_move_calibration_errors_interval(weight, strategy):
    rng = np.random.default_rng(0)
    scores = rng.random(2000)
    labels = rng.random(2000) < scores**1.5
    plain, scaled = (
        ct.evaluate(labels, scores, weights=each, calibration=True, intervals=True)
        .calibration_error(8, strategy=strategy)
        .interval()
        for each in (2, weight)
    )
    assert scaled == pytest.approx(plain)


def test_bins_of_equal_weight_for_a_label_that_one_id_has():
    labels, scores = [[0, 1], [1, -1], [1, -1]], [[0.2, 0.7], [0.6, 0.5], [0.9, 0.5]]
    report = ct.evaluate(labels, scores, ignore=-1, task="multilabel", intervals=True)
    assert report.calibration_error(strategy="quantile").per_class[1].interval() == (0, 1)
