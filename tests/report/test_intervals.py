"""Intervals cover the truth as often as they say, or are refused."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest, t
from support.simulation import roc_coverage

import classtally as ct
from classtally.metrics import student


def sample(rng, rows, **settings):
    labels = rng.choice(3, rows, p=[0.6, 0.25, 0.15])
    tally = ct.Multiclass(3, **settings)
    tally.update(labels, softmax(rng.normal(size=(rows, 3)) + 1.2 * np.eye(3)[labels], 1))
    return tally.compute()


def results(report):
    each = (report.roc_auc, report.average_precision, report.recall, report.precision, report.f1)
    whole = (report.accuracy, report.recall, report.precision, report.f1, report.mcc)
    return [*(metric().per_class[2] for metric in each), *(metric() for metric in whole)]


@pytest.mark.slow
def test_coverage_by_simulation(monkeypatch):
    monkeypatch.setattr("classtally.metrics.intervals._MOST_DRAWS", 200)
    rng, trials = np.random.default_rng(0), 400
    truths, covered = results(sample(rng, 1_000_000)), Counter()
    for _ in range(trials):
        for result, truth in zip(results(sample(rng, 500)), truths, strict=True):
            low, high = result.interval(0.9)
            assert low <= result.value <= high
            covered[result.title] += low <= truth.value <= high
    assert len(covered) == len(truths)
    for title, count in covered.items():  # three standard errors either way
        assert 0.855 <= count / trials <= 0.945, title


def test_wilson_equals_scipy_and_resampling_is_seeded():
    report = sample(np.random.default_rng(0), 300)
    expected = binomtest(report.confusion_matrix().trace(), 300).proportion_ci(0.8, "wilson")
    assert (
        report.accuracy().interval(0.8)
        == report.f1("micro").interval(0.8)
        == pytest.approx(tuple(expected))
    )
    assert report.f1().interval() == report.f1().interval()


@pytest.mark.parametrize("rows", [60, 3000])
def test_delong_equals_its_definition(rows, small_limits):
    rng, tally = np.random.default_rng(0), ct.Binary(score_type="raw", bins="exact")
    labels = rng.random(rows) < 0.4
    scores = (rng.normal(size=rows) + labels).round(1)
    tally.update(labels, scores)
    wins = (np.sign(scores[labels, None] - scores[~labels]) + 1) / 2
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    reach = 1.959963984540054 * variance**0.5
    assert tally.compute().roc_auc().interval(method="delong") == pytest.approx(
        (wins.mean() - reach, wins.mean() + reach)
    )


@pytest.mark.parametrize("spread", [1, 2])
def test_roc_auc_with_few_positives_and_a_high_value(spread):
    assert roc_coverage(25, 200, 1.75 * np.hypot(1, spread), spread, 400) >= 0.93


def test_rows_along_extra_axes_have_no_default_interval():
    rng, tally, flat = np.random.default_rng(0), ct.Binary(), ct.Binary()
    tally.update(rng.integers(0, 2, (3, 8, 8)), rng.random((3, 8, 8)))
    flat.update(rng.integers(0, 2, (9, 1)), rng.random((9, 1)))
    assert flat.compute().accuracy().interval()
    flat.merge(ct.from_bytes(tally.to_bytes()))
    for result in tally.compute().jaccard("macro"), flat.compute().accuracy():
        with pytest.raises(ct.UnavailableError, match=r"extra axes.*intervals=True"):
            result.interval()
    with pytest.raises(ct.UnavailableError, match="no DeLong"):
        tally.compute().roc_auc().interval(method="delong")


@pytest.mark.parametrize("freedom", [1, 2.5, 9, 63, 4000, np.inf])
def test_students_t_equals_scipy(freedom):
    for level in 1e-6, 0.5, 0.95, 1 - 1e-7:
        assert student.reach(level, freedom) == pytest.approx(t.isf((1 - level) / 2, freedom))
    for value in 0, 0.1, -2, 9:
        assert student.two_tails(value, freedom) == pytest.approx(
            2 * t.sf(abs(value), freedom), 1e-6, 0
        )


def test_a_flawless_sample_is_not_certainty():
    tally = ct.Binary()
    tally.update([0, 1] * 20, [0.1, 0.9] * 20)
    report = tally.compute()
    for result in (
        report.roc_auc(),
        report.average_precision(),
        report.f1(),
        report.recall("macro"),
    ):
        low, high = result.interval()
        assert 0.7 < low < 0.95
        assert high == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::classtally.PrecisionWarning")
def test_binning_widens_an_interval():
    exact, binned = (sample(np.random.default_rng(0), 2000, bins=bins) for bins in ("exact", 32))
    (low, high), (lower, higher) = (r.roc_auc().per_class[2].interval() for r in (exact, binned))
    assert lower < low < high < higher


def test_what_has_no_valid_interval_says_so():
    report = sample(np.random.default_rng(0), 99, calibration=True)
    weighted, many = ct.Binary(), ct.Multilabel(2)
    weighted.update([0, 1], [0.3, 0.6], weights=[2, 3])
    many.update([[0, 1]], [[0.3, 0.6]])
    for result, reason in (
        (report.roc_auc(), "share rows"),
        (report.average_precision("micro"), "share rows"),
        (report.roc_auc(max_fpr=0.1).per_class[0], "no method"),
        (report.log_loss(), "no method"),
        (weighted.compute().recall(), "weights"),
        (weighted.compute().f1("macro"), "weights"),
        (weighted.compute().roc_auc(), "weights"),
        (many.compute().f1(), "share rows"),
    ):
        with pytest.raises(ct.UnavailableError, match=reason):
            result.interval()
    with pytest.raises(ct.InputError, match="level"):
        report.accuracy().interval(95)
    assert np.isnan(ct.Binary().compute().roc_auc().interval()).all()
