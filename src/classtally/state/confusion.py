"""Confusion counts: how they are taken from a batch, laid out in cells, and read back.

Single-label tasks keep the matrix, as cell `label * classes + prediction`. Above
MAX_MATRIX_CLASSES they keep (hits, misses, false alarms) for each class. Multilabel keeps
(tn, fp, fn, tp, rows that this label alone would get right) for each class, then the weight of
all rows, of wholly right rows and of rows with no label.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from classtally.errors import UnavailableError
from classtally.inputs.batch import Batch, round_to
from classtally.kernels import Array, kernel
from classtally.settings import MAX_MATRIX_CLASSES, Settings
from classtally.state.sums import Sums

_SMALL_MATRIX = 1 << 12
_ONE, _NEVER = np.array([1], np.int8), np.array([2], np.int8)


class Counts(NamedTuple):
    """Each class against the rest. The last axis is the classes."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array


class Confusion(NamedTuple):
    """The counts as reports read them."""

    counts: Counts
    total: float  # the weight of all rows
    right: float  # ... of rows predicted wholly right
    trivial: float  # ... of rows that the baseline's constant prediction gets right


def cell_count(settings: Settings) -> int:
    classes = len(settings.classes)
    if settings.task == "multilabel":
        return 5 * classes + 3
    return classes**2 if keeps_matrix(settings) else 3 * classes


def keeps_matrix(settings: Settings) -> bool:
    return settings.task != "multilabel" and len(settings.classes) <= MAX_MATRIX_CLASSES


def count(settings: Settings, batch: Batch) -> Sums:
    labels, weights, classes = batch.labels, batch.weights, len(settings.classes)
    if settings.task == "binary" and weights is None:
        values, cuts = _votes(settings, batch)
        return Sums.of_dense(_count_binary(labels, values.ravel(), cuts))
    predicted = _predictions(settings, batch)
    if settings.task == "multilabel":
        return Sums.of_dense(_count_entries(labels, predicted, weights))
    if not keeps_matrix(settings):
        missed = labels != predicted
        cells = np.concatenate((3 * labels.astype(np.int64) + missed, 3 * predicted[missed] + 2))
        both = None if weights is None else np.concatenate((weights, weights[missed]))
        return Sums.of_entries(3 * classes, cells, both)
    if classes**2 > max(len(labels), _SMALL_MATRIX):
        return Sums.of_entries(classes**2, labels.astype(np.int64) * classes + predicted, weights)
    return Sums.of_dense(_count_matrix(labels, predicted, weights, classes))


def read(settings: Settings, sums: Sums, only_seen: bool = False) -> Confusion:
    """With `only_seen`, classes that have no counts may be left out, to save memory."""
    classes, (cells, values) = len(settings.classes), sums.settled().totals
    if keeps_matrix(settings):
        counts = counts_of_cells(cells, values, classes)
    else:
        width = 5 if settings.task == "multilabel" else 3
        cut = cells.searchsorted(width * classes)
        rows, columns = np.divmod(cells[:cut], width)
        if only_seen:
            seen, rows = np.unique(rows, return_inverse=True)
            classes = max(seen.size, 1)
        table = np.zeros((width, classes))
        table[columns, rows] = values[:cut]
        if settings.task == "multilabel":
            tn, fp, fn, tp, alone = table
            total, right, unlabelled = np.bincount(cells[cut:] % width, values[cut:], 3).tolist()
            return Confusion(Counts(tp, fp, fn, tn), total, right, max(unlabelled, alone.max()))
        counts = _with_true_negatives(tp=table[0], fn=table[1], fp=table[2])
    support = counts.tp + counts.fn
    return Confusion(counts, float(support.sum()), float(counts.tp.sum()), float(support.max()))


def counts_of_cells(cells: Array, values: Array, classes: int) -> Counts:
    """Per-class counts from cells of the matrix. `values` may have a row for each of many."""
    rows = values if values.ndim == 2 else values[None]
    totals = np.zeros((3, len(rows), classes))
    _add_up_cells(cells, rows, totals)
    return _with_true_negatives(*totals.reshape(3, *values.shape[:-1], classes))


def matrix(settings: Settings, sums: Sums) -> Array:
    classes = len(settings.classes)
    if settings.task == "multilabel":
        return sums.dense()[:-3].reshape(classes, 5)[:, :4].reshape(classes, 2, 2)
    require_matrix(settings)
    return sums.dense().reshape(classes, classes)


def require_matrix(settings: Settings) -> None:
    if not keeps_matrix(settings):
        raise UnavailableError(
            f"this needs the class-by-class matrix, which is kept for Binary, and for Multiclass "
            f"up to {MAX_MATRIX_CLASSES:,} classes; use the per-class results instead"
        )


def _predictions(settings: Settings, batch: Batch) -> Array:
    if batch.predictions is not None:
        return batch.predictions
    if settings.task == "multiclass":
        assert batch.top is not None
        return batch.top
    reached: Array = np.greater_equal(*_votes(settings, batch))
    return reached.view(np.int8).reshape(batch.labels.shape)


def _votes(settings: Settings, batch: Batch) -> tuple[Array, Array]:
    """Values, and the cuts that they must reach for a positive prediction."""
    if batch.predictions is not None:
        return batch.predictions, _ONE
    if settings.threshold is None:  # The labels are still counted, for support and prevalence.
        return batch.labels, _NEVER
    assert batch.scores is not None
    return batch.scores, _rounded(batch.precision, settings.threshold)


_rounded = lru_cache(maxsize=16)(round_to)


def _with_true_negatives(tp: Array, fp: Array, fn: Array) -> Counts:
    # Adding up the other classes, not subtracting from the total, leaves no rounding dust.
    def others(values: Array) -> Array:
        before, after = np.zeros_like(values), np.zeros_like(values)
        np.cumsum(values[..., :-1], axis=-1, out=before[..., 1:])
        np.cumsum(values[..., :0:-1], axis=-1, out=after[..., -2::-1])
        return before + after

    # Either form is exact on whole numbers; the one with smaller terms rounds least.
    not_labelled, not_predicted = others(tp + fn), others(tp + fp)
    tn = np.where(not_labelled < not_predicted, not_labelled - fp, not_predicted - fn)
    return Counts(tp, fp, fn, np.maximum(tn, 0))


def _count_matrix(labels: Array, predicted: Array, weights: Array | None, classes: int) -> Array:
    lanes = 4 if classes**2 <= _SMALL_MATRIX else 1
    cells = np.zeros((classes**2, lanes), np.int64 if weights is None else np.float64)
    _count_pairs(labels, predicted, weights, classes, cells.ravel(), lanes)
    return cells if lanes == 1 else np.asarray(cells.sum(axis=1))


def _count_entries(labels: Array, predicted: Array, weights: Array | None) -> Array:
    # Narrow integers add fastest.
    dtype = np.int32 if weights is None else np.float64
    by_class, by_row = np.zeros((5, labels.shape[1]), dtype), np.zeros(3, dtype)
    weights = np.ones(len(labels), dtype) if weights is None else weights
    _count_indicators(labels * np.int8(2) + predicted, weights, by_class, by_row)
    return np.concatenate((by_class.T.ravel(), by_row))


@kernel
def _add_up_cells(cells: Array, values: Array, totals: Array) -> None:
    """Add to `totals`: tp, fp and fn, each for every row of `values`."""
    classes = totals.shape[2]
    for row in range(values.shape[0]):
        label = 0
        for i in range(cells.size):
            while cells[i] >= (label + 1) * classes:
                label += 1
            predicted = cells[i] - label * classes
            if predicted == label:
                totals[0, row, label] += values[row, i]
            else:
                totals[1, row, predicted] += values[row, i]
                totals[2, row, label] += values[row, i]


@kernel
def _count_binary(labels: Array, values: Array, cuts: Array) -> Array:
    positives = alarms = tp = np.int32(0)  # Narrow integers add fastest, and a piece is small.
    for row in range(labels.size):
        alarm = values[row] >= cuts[0]
        positives, alarms = np.int32(positives + labels[row]), np.int32(alarms + alarm)
        tp = np.int32(tp + (labels[row] & alarm))
    cells = np.empty(4)
    cells[0], cells[1] = labels.size - positives - alarms + tp, alarms - tp
    cells[2], cells[3] = positives - tp, tp
    return cells


@kernel
def _count_pairs(
    labels: Array, predicted: Array, weights: Array | None, classes: int, cells: Array, lanes: int
) -> None:
    """Neighbours, which often fall in one cell, take different lanes so as not to wait."""
    block = np.empty(1024, np.uint32)
    for start in range(0, labels.size, block.size):
        some_labels, some_predicted = labels[start : start + block.size], predicted[start:]
        for i in range(some_labels.size):  # on its own, so that it runs on vectors
            block[i] = (some_labels[i] * classes + some_predicted[i]) * lanes + (i & (lanes - 1))
        for i in range(some_labels.size):
            if weights is None:
                cells[block[i]] += 1
            else:
                cells[block[i]] += weights[np.uint64(start + i)]


@kernel
def _count_indicators(outcomes: Array, weights: Array, by_class: Array, by_row: Array) -> None:
    """An outcome is 0 to 3 for tn, fp, fn and tp, and negative if the entry is ignored."""
    tn, fp, fn, tp, alone = by_class[0], by_class[1], by_class[2], by_class[3], by_class[4]
    zero = weights.dtype.type(0)
    for row in range(outcomes.shape[0]):
        weight = weights[row]
        wrong = labelled = np.int32(0)
        for column in range(outcomes.shape[1]):
            outcome = outcomes[row, column]
            wrong = np.int32(wrong | (outcome == 1) | (outcome == 2))
            labelled = np.int32(labelled + (outcome >= 2))
        for column in range(outcomes.shape[1]):
            outcome = outcomes[row, column]
            tn[column] += weight if outcome == 0 else zero
            fp[column] += weight if outcome == 1 else zero
            fn[column] += weight if outcome == 2 else zero
            tp[column] += weight if outcome == 3 else zero
        for column in range(outcomes.shape[1] if labelled < 2 else 0):
            outcome = outcomes[row, column]
            alone[column] += weight if (outcome >= 2 if labelled else outcome < 0) else zero
        by_row[0] += weight
        by_row[1] += zero if wrong else weight
        by_row[2] += zero if labelled else weight
