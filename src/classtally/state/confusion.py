"""Confusion counts: how they are taken from a batch, laid out in cells, and read back.

Single-label tasks keep the matrix, as cell `label * classes + prediction`. Above
MAX_MATRIX_CLASSES they keep (hits, misses, false alarms) for each class. Multilabel keeps
(tn, fp, fn, tp, rows that this label alone would get right) for each class, then the weight of
all rows, of wholly right rows and of rows with no label.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from classtally.codec import require
from classtally.errors import UnavailableError
from classtally.inputs.batch import Batch, round_to
from classtally.kernels import Array, kernel
from classtally.settings import MAX_MATRIX_CLASSES, Settings
from classtally.state.part import DRIFT, Totals
from classtally.state.sums import Sums

# The rows of an array of counts. Each column is one class against the rest.
TP, FP, FN, TN = range(4)

_SMALL_MATRIX = 1 << 12
_ONE, _NEVER = np.array([1], np.int8), np.array([2], np.int8)
_rounded = lru_cache(maxsize=16)(round_to)


class ConfusionTotals(NamedTuple):
    counts: Array  # (4, classes)
    weight: float  # of all rows
    right: float  # ... of rows predicted wholly right
    trivial: float  # ... of rows that the baseline's constant prediction gets right


class Confusion(Sums):
    name, needs_scores = "confusion", False

    # Once a matrix has been read, merges carry its counts on, so that polling does not pass over
    # a million cells at every step.
    _counts: Array | None = None

    @staticmethod
    def is_kept(settings: Settings) -> bool:
        return True

    @staticmethod
    def cell_count(settings: Settings) -> int:
        classes = len(settings.classes)
        if settings.task == "multilabel":
            return 5 * classes + 3
        return classes**2 if keeps_matrix(settings) else 3 * classes

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch) -> Self:
        labels, weights, classes = batch.labels, batch.weights, len(settings.classes)
        if settings.task == "multilabel":
            return cls.of_dense(_count_labels(outcomes(settings, batch), batch))
        if settings.task == "binary" and weights is None:
            values, cuts = _votes(settings, batch)
            return cls.of_dense(_count_binary(labels, values.ravel(), cuts))
        predicted = _predictions(settings, batch)
        if not keeps_matrix(settings):
            missed = labels != predicted
            own, mistaken = 3 * labels.astype(np.int64) + missed, 3 * predicted[missed] + 2
            both = None if weights is None else np.concatenate((weights, weights[missed]))
            return cls.of_entries(3 * classes, np.concatenate((own, mistaken)), both)
        if classes**2 > max(len(labels), _SMALL_MATRIX):
            cells = labels.astype(np.int64) * classes + predicted
            return cls.of_entries(classes**2, cells, weights)
        lanes = 4 if classes**2 <= _SMALL_MATRIX else 1
        cells = np.zeros(classes**2 * lanes, np.int64 if weights is None else np.float64)
        return cls.of_dense(_count_pairs(labels, predicted, weights, classes, cells))

    def merged(self, others: Sequence[Self], bin_limit: int | None) -> Self:
        merged = super().merged(others, bin_limit)
        if self._counts is not None and others:
            merged._counts = _added_up(others, self._counts.copy())
        return merged

    def read(self, settings: Settings, only_seen: bool = False) -> ConfusionTotals:
        """With `only_seen`, classes that have no counts may be left out, to save memory."""
        classes = len(settings.classes)
        if keeps_matrix(settings):
            if self._counts is None:
                self._counts = _added_up([self], np.zeros((4, classes)))
            counts = self._counts.copy()
            return ConfusionTotals(counts, *_fill_true_negatives(counts))
        (cells, values), width = self.settled().totals, 5 if settings.task == "multilabel" else 3
        cut = cells.searchsorted(width * classes)
        positions, kinds = np.divmod(cells[:cut], width)
        if only_seen:
            seen, positions = np.unique(positions, return_inverse=True)
            classes = max(seen.size, 1)
        sums = np.zeros((5, classes))
        rows = np.array((TN, FP, FN, TP, 4) if settings.task == "multilabel" else (TP, FN, FP))
        sums[rows[kinds], positions] = values[:cut]
        counts, alone = sums[:4], sums[4]
        if settings.task != "multilabel":
            return ConfusionTotals(counts, *_fill_true_negatives(counts))
        weight, right, unlabelled = np.bincount(cells[cut:] % width, values[cut:], 3).tolist()
        return ConfusionTotals(counts, weight, right, max(unlabelled, float(alone.max())))

    def matrix(self, settings: Settings) -> Array:
        classes = len(settings.classes)
        if settings.task == "multilabel":
            return self.dense()[:-3].reshape(classes, 5)[:, :4].reshape(classes, 2, 2)
        if not keeps_matrix(settings):
            raise UnavailableError(
                f"this needs the class-by-class matrix, which is kept for Binary, and for "
                f"Multiclass up to {MAX_MATRIX_CLASSES:,} classes; use per-class results instead"
            )
        return self.dense().reshape(classes, classes)

    def check(self, totals: Totals) -> None:
        super().check(totals)
        counts, weight, right, trivial = self.read(totals.settings, only_seen=True)
        most = max(right, trivial, counts.sum(0).max())
        require(most <= weight * (1 + DRIFT), "a count exceeds the total")
        balanced = abs(counts[FP].sum() - counts[FN].sum()) <= DRIFT * weight
        require(balanced or totals.settings.task == "multilabel", "misses and false alarms differ")


def keeps_matrix(settings: Settings) -> bool:
    return settings.task != "multilabel" and len(settings.classes) <= MAX_MATRIX_CLASSES


def outcomes(settings: Settings, batch: Batch) -> Array:
    """Of multilabel entries: 0 to 3 for tn, fp, fn and tp, and negative if it is ignored."""
    return batch.labels * np.int8(2) + _predictions(settings, batch)


def counts_of_matrices(cells: Array, matrices: Array, classes: int) -> Array:
    """Counts as (4, matrices, classes), of matrices given as one row of `cells` each."""
    counts = np.zeros((len(matrices), 4, classes))
    for values, out in zip(matrices, counts, strict=True):
        _add_up_cells(cells, values, out)
        _fill_true_negatives(out)
    return counts.swapaxes(0, 1)


def _added_up(several: Sequence[Confusion], counts: Array) -> Array:
    for each in several:
        for cells, values in each.totals, *each.loose:
            _add_up_cells(cells, values, counts)
    return counts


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


def _count_labels(outcomes: Array, batch: Batch) -> Array:
    dtype, rows = np.int32 if batch.weights is None else np.float64, batch.row_weights()
    by_class, by_row = np.zeros((5, outcomes.shape[1]), dtype), np.zeros(3, dtype)
    rows = np.ones(len(outcomes), dtype) if rows is None else rows
    entries = batch.weights if batch.weights is not None and batch.weights.ndim == 2 else None
    _count_outcomes(outcomes, rows, entries, by_class, by_row)
    return np.concatenate((by_class.T.ravel(), by_row))


@kernel
def _add_up_cells(cells: Array, values: Array, counts: Array) -> None:
    """Add cells of the matrix to the tp, fp and fn of `counts`."""
    for i in range(cells.size):
        label, predicted = divmod(np.uint32(cells[i]), np.uint32(counts.shape[1]))
        if predicted == label:
            counts[TP, label] += values[i]
        else:
            counts[FP, predicted] += values[i]
            counts[FN, label] += values[i]


@kernel
def _fill_true_negatives(counts: Array) -> tuple[float, float, float]:
    """Gives the weight of all rows, of those predicted right, and of the commonest class.

    Adding up the other classes, not subtracting from the total, leaves no rounding dust.
    """
    classes = counts.shape[1]
    after = np.empty((2, classes))
    labelled = predicted = right = commonest = 0.0
    for at in range(classes - 1, -1, -1):
        after[0, at], after[1, at] = labelled, predicted
        labelled += counts[TP, at] + counts[FN, at]
        predicted += counts[TP, at] + counts[FP, at]
    labelled = predicted = 0.0
    for at in range(classes):
        tp, fp, fn = counts[TP, at], counts[FP, at], counts[FN, at]
        not_labelled, not_predicted = labelled + after[0, at], predicted + after[1, at]
        # Either form is exact on whole numbers; the one with smaller terms rounds least.
        tn = not_labelled - fp if not_labelled < not_predicted else not_predicted - fn
        counts[TN, at] = max(tn, 0.0)
        labelled, predicted = labelled + (tp + fn), predicted + (tp + fp)
        right, commonest = right + tp, max(commonest, tp + fn)
    return labelled, right, commonest


@kernel
def _count_binary(labels: Array, values: Array, cuts: Array) -> Array:
    positives = alarms = tp = np.int32(0)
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
    labels: Array, predicted: Array, weights: Array | None, classes: int, cells: Array
) -> Array:
    """Gives the matrix. Neighbouring rows often fall in one cell and would wait for each other,
    so `cells` may have several lanes for each, which they take in turn."""
    lanes = cells.size // classes**2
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
    for cell in range(classes**2 if lanes > 1 else 0):
        total = cells[cell * lanes]
        for lane in range(1, lanes):
            total += cells[cell * lanes + lane]
        cells[cell] = total
    return cells[: classes**2]


@kernel
def _count_outcomes(
    outcomes: Array, weights: Array, entry_weights: Array | None, by_class: Array, by_row: Array
) -> None:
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
            own = weight if entry_weights is None else entry_weights[row, column]
            tn[column] += own if outcome == 0 else zero
            fp[column] += own if outcome == 1 else zero
            fn[column] += own if outcome == 2 else zero
            tp[column] += own if outcome == 3 else zero
        for column in range(outcomes.shape[1] if labelled < 2 else 0):
            outcome = outcomes[row, column]
            alone[column] += weight if (outcome >= 2 if labelled else outcome < 0) else zero
        by_row[0] += weight
        by_row[1] += zero if wrong else weight
        by_row[2] += zero if labelled else weight
