"""How close binned results come, and how large binned state grows."""

import numpy as np
import pytest
from scipy.special import expit

import classtally as ct

ROWS = 1_000_000

# name: the share of positives, and the scores given a margin and uniform noise
SHAPES = {
    "ordinary": (0.3, lambda z, u: expit(z - 1)),
    "tiny": (0.001, lambda z, u: expit(z - 10)),
    "near one": (0.7, lambda z, u: expit(z + 12)),
    "narrow": (0.3, lambda z, u: 0.03 + 1e-4 * z),
    "logits": (0.3, lambda z, u: 8 * z),
    "mostly narrow": (0.3, lambda z, u: np.where(u < 0.98, 0.03 + 2e-5 * z, expit(8 * z))),
}


@pytest.mark.filterwarnings("ignore::classtally.PrecisionWarning")
@pytest.mark.parametrize("shape", SHAPES)
def test_4096_bins_on_a_million_scores(shape):
    rng, (rate, to_scores) = np.random.default_rng(1), SHAPES[shape]
    labels = rng.random(ROWS) < rate
    scores = to_scores(rng.normal(size=ROWS) + 1.5 * labels, rng.random(ROWS))
    exact, binned = (
        ct.Binary(score_type="logit" if shape == "logits" else "probability", bins=bins)
        for bins in ("exact", 4096)
    )
    for rows in np.array_split(np.arange(ROWS), 30):
        exact.update(labels[rows], scores[rows])
        binned.update(labels[rows], scores[rows])
    assert binned == exact.rebin(4096)
    for metric, tolerance in (("roc_auc", 1e-5), ("average_precision", 3e-4)):
        truth, estimate = (getattr(tally.compute(), metric)() for tally in (exact, binned))
        assert estimate.bounds[0] <= truth.value <= estimate.bounds[1]
        if shape != "mostly narrow":
            assert estimate.value == pytest.approx(truth.value, abs=tolerance)


@pytest.mark.parametrize("score_type", ["probability", "raw"])
@pytest.mark.parametrize("bins", [16, 300])
def test_extreme_scores_bin_as_sorted_ones_do(score_type, bins):
    rng = np.random.default_rng(2)
    edges = [0.0, -0.0, 5e-324, -5e-324, 0.5, np.nextafter(0.5, 1), 1.0, 1.001, -0.001]
    edges += [np.inf, -np.inf, 1.7e308, -1.7e308] if score_type == "raw" else []
    for spread in (edges, [*edges, *np.exp(-700 * rng.random(999))], [*edges, *rng.random(99)]):
        binned, exact = (ct.Binary(score_type=score_type, bins=each) for each in (bins, "exact"))
        for _ in range(3):
            labels, scores = rng.integers(0, 2, 3000), rng.choice(spread, 3000)
            for tally in (binned, exact):
                tally.update(labels, scores)
                tally.compute()
        assert ct.from_bytes(binned.to_bytes()) == exact.rebin(bins)


def test_wide_bounds_warn_where_the_value_is_read():
    rng, tally = np.random.default_rng(0), ct.Binary(bins=16)
    tally.update(rng.integers(0, 2, 999), rng.random(999))
    with pytest.warns(ct.PrecisionWarning, match="raise bins") as caught:
        result = tally.compute().roc_auc()
    assert caught[0].filename == __file__
    assert "binned; within" in str(result)
    assert "* marks bounds" in str(tally.compute())


def test_exact_state_takes_under_five_bytes_a_score_and_binned_state_stops_growing(monkeypatch):
    monkeypatch.setattr("classtally.settings.AUTO_EXACT_SCORES", 2_000_000)
    monkeypatch.setattr("classtally.settings.AUTO_TOTAL_BINS", 10 * 1024)
    rng, tally = np.random.default_rng(0), ct.Multiclass(10)
    for _ in range(10):
        tally.update(rng.integers(0, 10, 50_000), rng.random((50_000, 10), np.float32))
        scores = 10 * tally.count
        assert (
            4 * scores <= tally.nbytes <= 5 * scores
            if scores <= 2_000_000
            else tally.nbytes < 330_000
        )


def test_the_default_refuses_to_outgrow_two_gibibytes():
    tally = ct.Multiclass(100_000)
    with pytest.raises(ct.InputError, match=r'3\.1 GiB.*bins="off".*bins=128.*bins="exact"'):
        tally.update([0], np.zeros((1, 100_000)))
    tally.update([5, 99_999, 7], predictions=[5, 99_999, 8])
    report = ct.from_bytes(tally.to_bytes()).compute()
    assert report.recall().value == report.accuracy().value == pytest.approx(2 / 3)
    assert report.precision().per_class[8].value == 0
    with pytest.raises(ct.UnavailableError, match="2,048"):
        report.confusion_matrix()
    with pytest.raises(ct.InputError, match="pairwise=False"):
        ct.Multiclass(300, pairwise=True).update([0], np.zeros((1, 300)))


@pytest.mark.parametrize(("have", "want"), [(16, 32), (16, "exact"), (16, "auto"), ("off", 16)])
def test_rebinning_finer_is_refused(have, want):
    tally = ct.Binary(bins=have)
    tally.update([0, 1], [0.2, 0.9])
    with pytest.raises(ct.InputError, match="bins"):
        tally.rebin(want)


@pytest.mark.parametrize("weighted", [False, True])
def test_more_bins_than_a_dense_table_takes(weighted):
    rng = np.random.default_rng(3)
    binned, exact = ct.Binary(bins=140_000), ct.Binary(bins="exact")
    for _ in range(2):
        labels, scores = rng.random(500_000) < 0.3, rng.random(500_000)
        weights = rng.integers(1, 4, 500_000) if weighted else None
        for tally in (binned, exact):
            tally.update(labels, scores, weights=weights)
        assert binned == exact.rebin(140_000)
