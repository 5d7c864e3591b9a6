"""Inputs that take a faster way than the rest, against the plain answer."""

import numpy as np
import pytest
import sklearn.metrics as sk
from scipy.special import log_softmax, logsumexp

import classtally as ct
from classtally.state import elementary


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("order", ["rising", "falling", "one swap", "rising twice"])
def test_scores_that_come_in_order(order, weighted, dtype):
    rng = np.random.default_rng(0)
    scores = np.sort(rng.normal(size=1500).round(3)).astype(dtype)
    labels = (np.arange(1500) >= 600) & (rng.random(1500) < 0.6)
    if order == "falling":
        labels, scores = labels[::-1], scores[::-1]
    elif order == "one swap":  # where two blocks of the check meet
        labels[254:258], scores[256] = False, -9
    elif order == "rising twice":
        labels, scores = np.tile(labels, 2), np.tile(scores, 2)
    weights = rng.random(scores.size) if weighted else None
    tally = ct.Binary(score_type="raw")
    tally.update(labels, scores, weights=weights)
    expected = sk.roc_curve(labels, scores, sample_weight=weights, drop_intermediate=False)
    np.testing.assert_allclose(tally.compute().roc_curve(), expected, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 7, 60, 1500])
def test_logits_of_any_width(classes):
    rng = np.random.default_rng(0)
    labels, logits = rng.integers(0, classes, 700), rng.normal(0, 9, (700, classes))
    others = logsumexp(np.delete(logits, 1, axis=1), axis=1)
    np.testing.assert_allclose(ct.log_odds(logits)[:, 1], logits[:, 1] - others, rtol=1e-6)
    tally = ct.Multiclass(classes, score_type="logit", calibration=True)
    tally.update(labels[:300], logits[:300])
    tally.update(labels[300:], logits[300:].tolist())
    report, logs = tally.compute(), log_softmax(logits, axis=1)
    brier = sk.brier_score_loss(labels, np.exp(logs), labels=range(classes))
    assert report.accuracy().value == np.mean(logits.argmax(1) == labels)
    assert report.log_loss().value == pytest.approx(-logs[np.arange(700), labels].mean(), 1e-12)
    assert report.brier().value == pytest.approx(brier, 1e-12)


@pytest.mark.parametrize("column", [0, 31, 69])
@pytest.mark.parametrize(
    ("value", "others", "message"),
    [(np.nan, 1, "is nan"), (np.inf, 1, "no defined softmax"), (-np.inf, -np.inf, "no defined")],
)
def test_wide_logits_are_checked(value, others, message, column):
    logits, tally = np.zeros((3, 70), np.float32), ct.Multiclass(70, score_type="logit")
    logits[1] = others
    logits[1, column] = value
    with pytest.raises(ct.InputError, match=rf"scores\[1, .*{message}"):
        tally.update([0, 1, 2], logits)
    assert tally.count == 0


def test_exp_and_log_are_good_to_the_last_places():
    sizes = np.exp(np.random.default_rng(0).uniform(-40, 6.5, 3000))
    for ours, theirs, values in (
        (elementary.exp, np.exp, [*-sizes, 0.0, -800.0, -np.inf]),
        (elementary.log, np.log, [*np.exp(sizes), *np.exp(-sizes), 1.0]),
        (elementary.log1p, np.log1p, [*sizes, 0.0, 1e-300]),
    ):
        np.testing.assert_allclose(list(map(ours, values)), theirs(values), rtol=1e-15)


def test_one_crowded_stretch_among_many_tied_scores(small_limits):
    for start in range(0, 1000, 37):
        crowd = 0.25 + np.arange(20) / 1e6
        scores = np.concatenate((np.full(start, 0.1), crowd, np.full(1000 - start, 0.4)))
        exact, one_by_one = ct.Binary(bins="exact"), ct.Binary(bins=16)
        exact.update(np.ones(1020), scores)
        for part in np.split(scores, 102):
            one_by_one.update(np.ones(10), part)
            one_by_one.compute()
        assert exact.rebin(16) == one_by_one


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [16, 37, 100])
@pytest.mark.parametrize("odd", [0.0, -0.0, -1e-4, 1.0005])
def test_the_first_highest_of_many_probabilities_is_predicted(odd, classes, dtype):
    scores = np.random.default_rng(0).integers(0, 9, (300, classes)).astype(dtype) / 8
    scores[7], scores[7, [0, 5]], scores[200, 9] = 0, odd, odd
    tally = ct.Multiclass(classes)
    for _ in range(3):
        tally.update(scores.argmax(1), scores)
    assert tally.compute().accuracy() == 1
    for bad in (np.nan, -np.nan, -0.5, 1.5, np.inf):
        scores[299, -1] = bad
        with pytest.raises(ct.InputError, match=rf"scores\[299, {classes - 1}\]"):
            tally.update(np.zeros(300, int), scores)
