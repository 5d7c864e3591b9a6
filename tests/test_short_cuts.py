"""Inputs that take a faster way than the rest, against the plain answer."""

from collections import Counter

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


@pytest.mark.parametrize("classes", [70, 600])
@pytest.mark.parametrize("column", [0, 31, 69])
@pytest.mark.parametrize(
    ("value", "others", "message"),
    [
        (np.nan, 1, "is nan"),
        (-np.nan, 1, "is nan"),
        (np.inf, 1, "no defined softmax"),
        (-np.inf, -np.inf, "no defined"),
    ],
)
def test_wide_logits_are_checked(value, others, message, column, classes):
    logits, tally = np.zeros((3, classes), np.float32), ct.Multiclass(classes, score_type="logit")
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [6, 16, 37, 600])
@pytest.mark.parametrize("top_k", [None, 5])
@pytest.mark.parametrize(
    ("score_type", "pool"),
    [
        ("probability", [0.0, 0.25, 1.0]),
        ("probability", [-0.0, 0.0, -1e-4, 1.0005]),
        ("logit", [-np.inf, -2.0, -1e-40, -0.0, 0.0]),
        ("logit", [-3.0, -2.0, -1.0]),
        ("raw", [-np.inf, -1.0, 2.0, np.inf]),
    ],
)
def test_top_columns_and_ranks_of_tied_scores(score_type, pool, top_k, classes, dtype):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, classes, 200)
    rare = rng.random((200, classes)) < 4 / classes
    scores = np.where(rare, rng.choice(pool, rare.shape), pool[0]).astype(dtype)
    scores[:, 3] = pool[1]
    tally = ct.Multiclass(classes, score_type=score_type, top_k=top_k, bins="off")
    for _ in range(3):  # The later ones take the row buffer.
        tally.update(labels, scores)
    tally.update(labels.tolist(), scores)
    report, own = tally.compute(), scores[np.arange(200), labels, None]
    expected = sk.confusion_matrix(labels, scores.argmax(1), labels=range(classes))
    np.testing.assert_array_equal(report.confusion_matrix(), 4 * expected)
    if top_k:
        shares = (top_k - (scores > own).sum(1)) / (scores == own).sum(1)
        assert report.top_k_accuracy().value == pytest.approx(shares.clip(0, 1).mean())


def spiky(rng, size):
    return np.where(rng.random(size) < 0.9, rng.choice([0.1, 0.9], size), rng.random(size))


@pytest.mark.parametrize("bins", [16, 700, 4096])
@pytest.mark.parametrize("per_bin", [3.1, 40])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, size: rng.random(size),
        lambda rng, size: np.sort(rng.random(size)),
        lambda rng, size: np.exp(-30 * rng.random(size)),
        lambda rng, size: rng.integers(0, 600, size) / 600,
        lambda rng, size: rng.integers(0, 3000, size) / 3000,
        lambda rng, size: rng.integers(0, 600, size) / 600 + 1e-9 * rng.integers(0, 5, size),
        lambda rng, size: np.full(size, 0.3),
        spiky,
    ],
)
def test_scores_added_through_a_dense_table_get_the_bins_that_sorting_gives(draw, per_bin, bins):
    rng, size = np.random.default_rng(0), int(per_bin * bins)
    labels, scores = rng.random(size) < 0.3, draw(rng, size)
    binned, exact = ct.Binary(bins=bins), ct.Binary(bins="exact")
    for _ in range(2):
        for tally in (binned, exact):
            tally.update(labels, scores)
        assert binned == exact.rebin(bins)
        scores = rng.random(size) if draw is spiky else scores + 1e-12


@pytest.mark.parametrize("width", [1, 2, 3, 7, 8, 9, 16, 17, 70])
@pytest.mark.parametrize("letter", ["b", "é", "\u0161", "\U0001f600"])  # U+0161 ends in "a"'s byte
def test_text_keys_that_differ_in_one_letter(letter, width):
    keys = ["a" * width] + ["a" * at + letter + "a" * (width - at - 1) for at in range(width)]
    rng, tally, seen = np.random.default_rng(0), ct.Sliced(ct.Binary()), Counter()
    for pool in [keys[:1]] * 3 + [keys] * 4:
        by = rng.choice(pool, 300)
        tally.update(np.ones(300, int), np.ones(300), by=by)
        seen.update(by.tolist())
    assert {key: report.count for key, report in tally.compute().items()} == seen
