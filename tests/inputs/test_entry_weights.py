"""Multilabel takes a weight for each entry."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

import classtally as ct

NAMES = ["cat", "dog", "eel"]
RNG = np.random.default_rng(0)
LABELS = RNG.integers(0, 2, (600, 3))
SCORES = (0.2 * LABELS + RNG.uniform(0.01, 0.79, LABELS.shape)).round(2)
WEIGHTS = RNG.integers(0, 4, LABELS.shape) * RNG.integers(1, 9, LABELS.shape) / 4


def tally_of(labels=LABELS, scores=SCORES, **more):
    tally = ct.Multilabel(NAMES, calibration=True, samples=True, ignore=-100)
    tally.update(labels, scores, **more)
    return tally


@pytest.mark.parametrize("batch", [1, 77, 600])
def test_each_label_agrees_with_scikit_learn(batch, tmp_path):
    tally = tally_of().empty_like()
    for start in range(0, 600, batch):
        rows = slice(start, start + batch)
        tally.update(LABELS[rows], SCORES[rows], weights=WEIGHTS[rows])
    tally.save(tmp_path / "tally")
    assert tally.count == WEIGHTS.any(axis=1).sum() < 600
    for report in tally.compute(), ct.load(tmp_path / "tally").compute():
        for name, theirs, values in (
            ("roc_auc", metrics.roc_auc_score, SCORES),
            ("average_precision", metrics.average_precision_score, SCORES),
            ("f1", metrics.f1_score, SCORES >= 0.5),
            ("log_loss", metrics.log_loss, SCORES),
        ):
            found = getattr(report, name)().per_class
            for at, label in enumerate(NAMES):
                expected = theirs(LABELS[:, at], values[:, at], sample_weight=WEIGHTS[:, at])
                assert found[label] == pytest.approx(expected, rel=1e-9), name


def test_equal_weights_across_a_row_are_row_weights():
    by_row = WEIGHTS[:, 0]
    assert tally_of(weights=np.tile(by_row[:, None], 3)) == tally_of(weights=by_row)


def test_weights_of_zero_and_one_are_a_mask():
    mask = WEIGHTS > 0
    assert tally_of(weights=mask) == tally_of(mask=mask, weights=np.ones(600))


def test_batches_with_either_kind_of_weights_mix():
    tally, rows = tally_of(weights=WEIGHTS), np.tile(WEIGHTS[:, :1], 3)
    tally.update(LABELS, SCORES, weights=rows[:, 0])
    expected = tally_of(weights=WEIGHTS)
    expected.update(LABELS, SCORES, weights=rows)
    assert tally == expected


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_by_name(frame):
    weights = frame({NAMES[at]: WEIGHTS[:, at] for at in (2, 0, 1)})
    assert tally_of(weights=weights) == tally_of(weights=WEIGHTS)


def test_along_a_class_axis():
    labels, scores, weights = (
        each.reshape(20, 30, 3).transpose(0, 2, 1) for each in (LABELS, SCORES, WEIGHTS)
    )
    assert tally_of(labels, scores, weights=weights, class_axis=1) == tally_of(weights=WEIGHTS)


def test_in_slices_and_windows():
    window = ct.Window(ct.Sliced(tally_of()), span=60, step=10)
    window.update(LABELS, SCORES, weights=WEIGHTS, by=np.arange(600) % 2, at=np.arange(600) / 10)
    expected = tally_of(LABELS[1::2], SCORES[1::2], weights=WEIGHTS[1::2]).compute()
    assert window.compute(at=59)[1].f1() == pytest.approx(expected.f1())


def test_nothing_in_an_ignored_entry_is_looked_at():
    out, expected, weights = WEIGHTS == 0, tally_of(weights=WEIGHTS), WEIGHTS.copy()
    assert (
        tally_of(np.where(out, 7, LABELS), np.where(out, np.nan, SCORES), weights=weights)
        == expected
    )
    assert np.array_equal(weights, WEIGHTS)
    assert tally_of(np.where(out, -100, LABELS), weights=np.where(out, -1, WEIGHTS)) == expected
    assert tally_of(mask=~out, weights=np.where(out, np.nan, WEIGHTS)) == expected
    assert tally_of(weights=0 * WEIGHTS).count == 0


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf, "heavy"])
def test_a_bad_weight_is_named_by_its_position(bad):
    weights = pd.DataFrame({"eel": [0, bad], "cat": [0, 1], "dog": [0, 1]})
    with pytest.raises(ct.InputError, match=r"weights\[1, 0\] is") as caught:
        tally_of(LABELS[:2], SCORES[:2], weights=weights)
    assert (caught.value.argument, caught.value.row, caught.value.column) == ("weights", 1, 0)
