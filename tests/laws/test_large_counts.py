"""Law 4: counts stay right to 2**53, and nothing overflows or cancels in finalizing."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.streams import TASKS, figures, streams

import classtally as ct


@given(st.lists(st.integers(1, 50) | st.integers(1, 2**51), min_size=4, max_size=4))
def test_mcc_and_kappa_match_integer_arithmetic(counts):
    tn, fp, fn, tp = counts
    tally = ct.Binary()
    tally.update([0, 0, 1, 1], predictions=[0, 1, 0, 1], weights=counts)
    report, edge = tally.compute(), tp * tn - fp * fn
    assert report.confusion_matrix().ravel().tolist() == counts
    mcc = edge / math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    assert report.mcc().value == pytest.approx(mcc, abs=1e-14)
    kappa = Fraction(2 * edge, (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))
    assert report.cohen_kappa().value == pytest.approx(float(kappa), abs=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("bins", [16, "off"])
@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=5)
@given(st.data())
def test_doubling_a_tally_forty_times_changes_no_value(task, bins, data):
    stream = data.draw(streams(task, bins, weighting=["none"]))
    tally = stream.feed(stream.tally())
    count, before = tally.count, figures(tally.compute())
    for _ in range(40):
        tally.merge(tally.copy())
    tally = ct.from_bytes(tally.to_bytes())
    assert tally.count == count << 40
    for key, value in figures(tally.compute()).items():
        expected = before[key] * 2**40 if key.startswith("support") else before[key]
        assert value == pytest.approx(expected, abs=1e-12, rel=1e-12, nan_ok=True), key


def test_one_more_row_counts_just_below_two_to_the_53():
    tally = ct.Multiclass(3)
    tally.update([0], predictions=[0], weights=[2**53 - 2])
    tally.update([0], predictions=[0])
    assert tally.compute().confusion_matrix()[0, 0] == 2**53 - 1


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e20, 1e240])
@pytest.mark.parametrize("bins", ["exact", 16])
def test_the_scale_of_weights_changes_no_value(scale, bins):
    rng = np.random.default_rng(0)
    labels, scores, weights = rng.integers(0, 3, 99), rng.dirichlet([1] * 3, 99), rng.random(99)
    results = []
    for factor in (1, scale):
        tally = ct.Multiclass(3, bins=bins, calibration=True, pairwise=True, top_k=2)
        tally.update(labels, scores, weights=weights * factor)
        report = ct.from_bytes(tally.to_bytes()).compute()
        values = {key: value for key, value in figures(report).items() if "support" not in key}
        results.append(values | {"youden": report.best_threshold("youden").threshold})
    assert results[1] == pytest.approx(results[0], abs=1e-12)
