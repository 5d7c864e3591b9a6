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
from classtally.state.budget import Binning
from classtally.state.part import DRIFT, Totals, in_groups
from classtally.state.sums import Sums, sums_at

# The first axis of an array of counts, whose last axis is each class against the rest.
TP, FP, FN, TN = range(4)
# The first axis of an array of row weights: all rows, those predicted wholly right, and those that
# the baseline's constant prediction gets right.
ALL, RIGHT, TRIVIAL = range(3)

_SMALL_MATRIX = 1 << 12
_MAX_WEIGHT = 1e280
_ONE, _NEVER = np.array([1], np.int8), np.array([2], np.int8)
_rounded = lru_cache(maxsize=16)(round_to)


class ConfusionTotals(NamedTuple):
    counts: Array  # (4, groups, classes)
    rows: Array  # (3, groups)


class Confusion(Sums):
    name, needs_scores = "confusion", False

    # Once a matrix has been read, merges carry its counts on, so that polling does not pass over
    # a million cells at every step.
    _counts: Array | None = None

    @staticmethod
    def is_kept(settings: Settings) -> bool:
        return True

    @staticmethod
    def has_matrix(settings: Settings) -> bool:
        return keeps_matrix(settings)

    @classmethod
    def cell_count(cls, settings: Settings) -> int:
        classes = len(settings.classes)
        if settings.task == "multilabel":
            return 5 * classes + 3
        return classes**2 if cls.has_matrix(settings) else 3 * classes

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch, ends: Array) -> Self:
        labels, weights, classes = batch.labels, batch.weights, len(settings.classes)
        size, groups = cls.cell_count(settings), ends.size
        if settings.task == "multilabel":
            return cls.of_dense(size, _count_labels(outcomes(settings, batch), batch, ends))
        if settings.task == "binary" and weights is None:
            values, cuts = _votes(settings, batch)
            return cls.of_dense(size, _count_binary(labels, values.ravel(), cuts, ends))
        predicted = _predictions(settings, batch)
        is_sparse = size * groups > max(len(labels), _SMALL_MATRIX)
        if not cls.has_matrix(settings):
            if not is_sparse:
                return cls.of_dense(size, _count_classes(labels, predicted, weights, size, ends))
            missed = labels != predicted
            own = in_groups(3 * labels.astype(np.int64) + missed, size, ends)
            mistaken = in_groups(3 * predicted.astype(np.int64) + 2, size, ends)[missed]
            both = None if weights is None else np.concatenate((weights, weights[missed]))
            return cls.of_entries(size, groups, np.concatenate((own, mistaken)), both)
        if is_sparse:
            cells = in_groups(labels.astype(np.int64) * classes + predicted, size, ends)
            return cls.of_entries(size, groups, cells, weights)
        lanes = 4 if size * groups <= _SMALL_MATRIX else 1
        cells = np.zeros(groups * size * lanes, np.int64 if weights is None else np.float64)
        return cls.of_dense(size, _count_pairs(labels, predicted, weights, classes, ends, cells))

    def merged(self, others: Sequence[Self], binning: Binning) -> Self:
        merged = super().merged(others, binning)
        if self._counts is not None and self._counts.shape[1] == binning.group_count:
            merged._counts = _added_up(others, self._counts.copy())
        return merged

    def bounded(self) -> Self:
        part = super().bounded()
        part._counts = self._counts
        return part

    def read(self, settings: Settings, groups: int) -> ConfusionTotals:
        """The counts of every class in every group, as dense arrays."""
        classes, is_multilabel = len(settings.classes), settings.task == "multilabel"
        if self.has_matrix(settings):
            counts = self._counts
            if counts is None or counts.shape[1] != groups:
                counts = _added_up([self], np.zeros((4, groups, classes)))
            if groups == 1:
                self._counts, counts = counts, counts.copy()
            return ConfusionTotals(counts, _fill_true_negatives(counts))
        cells, values = self.settled().totals
        group, cells = np.divmod(cells, self.size)
        positions, kinds = np.divmod(cells, 5 if is_multilabel else 3)
        sums = np.zeros((5, groups, classes + 1))
        order = np.array((TN, FP, FN, TP, 4) if is_multilabel else (TP, FN, FP))
        sums[order[kinds], group, positions] = values
        counts = sums[:4, :, :-1].copy()
        if not is_multilabel:
            return ConfusionTotals(counts, _fill_true_negatives(counts))
        rows = sums[order[:3], :, -1]
        rows[TRIVIAL] = np.maximum(rows[TRIVIAL], sums[4].max(-1))
        return ConfusionTotals(counts, rows)

    def matrix(self, settings: Settings) -> Array:
        classes = len(settings.classes)
        if settings.task == "multilabel":
            return self.dense()[:-3].reshape(classes, 5)[:, :4].reshape(classes, 2, 2)
        check_keeps_matrix(settings)
        return self.dense().reshape(classes, classes)

    def group_weights(self, settings: Settings, groups: int) -> Array:
        """The total weight of each group's rows. The part must be settled."""
        cells, values = self.totals
        if settings.task == "multilabel":
            values = values * (cells % self.size == self.size - 3)
        elif not self.has_matrix(settings):
            values = values * (cells % 3 != 2)
        return self.sum_by_group(values, groups)

    def class_weights(self, settings: Settings) -> tuple[Array, Array]:
        """Without a matrix: for each class that has counts in a group, that group and their sum."""
        (cells, values), classes = self.totals, len(settings.classes)
        groups, cells = np.divmod(cells, self.size)
        positions, kinds = np.divmod(cells, 5 if settings.task == "multilabel" else 3)
        is_count = (positions < classes) & (kinds < 4)
        pairs, places = np.unique((groups * classes + positions)[is_count], return_inverse=True)
        return pairs // classes, sums_at(places, values[is_count])

    def check(self, totals: Totals) -> None:
        super().check(totals)
        settings, weight, rows = totals.settings, totals.weight, totals.counts
        is_counted = (weight == rows) | (np.minimum(weight, rows) >= 2**53)
        require(totals.weighted or is_counted.all(), "counts miss the row count")
        if self.has_matrix(settings):  # Any matrix is possible.
            return
        cells, values = self.totals
        for groups, sums in (cells // self.size, values), self.class_weights(settings):
            require((sums <= weight[groups] * (1 + DRIFT)).all(), "a count exceeds the total")
        if settings.task != "multilabel":
            surplus = self.sum_by_group(values * np.array((0, 1, -1))[cells % 3], weight.size)
            require((np.abs(surplus) <= DRIFT * weight).all(), "misses and false alarms differ")


def totals_of(loaded: Confusion, settings: Settings, weighted: bool, counts: Array) -> Totals:
    """What the other saved parts must agree with."""
    weight = loaded.group_weights(settings, counts.size)
    require(((weight > 0) & (weight < _MAX_WEIGHT)).all(), "a weight is out of range")
    return Totals(settings, weighted, counts, weight, loaded)


def keeps_matrix(settings: Settings) -> bool:
    return settings.task != "multilabel" and len(settings.classes) <= MAX_MATRIX_CLASSES


def check_keeps_matrix(settings: Settings) -> None:
    if not keeps_matrix(settings):
        raise UnavailableError(
            f"this needs the class-by-class matrix, which is kept for Binary, and for "
            f"Multiclass up to {MAX_MATRIX_CLASSES:,} classes; use per-class results instead"
        )


def outcomes(settings: Settings, batch: Batch) -> Array:
    """Each multilabel entry as 0 to 3 for tn, fp, fn and tp; negative if it is ignored."""
    return batch.labels * np.int8(2) + _predictions(settings, batch)


def counts_of_matrices(cells: Array, matrices: Array, classes: int) -> Array:
    """Counts as (4, matrices, classes), of matrices given as one row of `cells` each."""
    counts, firsts = np.zeros((4, len(matrices), classes)), np.arange(len(matrices)) * classes**2
    _add_up_cells((firsts[:, None] + cells).ravel(), matrices.ravel(), counts)
    _fill_true_negatives(counts)
    return counts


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


def _count_labels(outcomes: Array, batch: Batch, ends: Array) -> Array:
    dtype, rows = np.int32 if batch.weights is None else np.float64, batch.row_weights()
    by_class = np.zeros((ends.size, 5, outcomes.shape[1]), dtype)
    by_row = np.zeros((ends.size, 3), dtype)
    rows = np.ones(len(outcomes), dtype) if rows is None else rows
    entries = batch.weights if batch.weights is not None and batch.weights.ndim == 2 else None
    _count_outcomes(outcomes, rows, entries, ends, by_class, by_row)
    return np.hstack((by_class.swapaxes(1, 2).reshape(ends.size, -1), by_row))


@kernel
def _add_up_cells(cells: Array, values: Array, counts: Array) -> None:
    """Add cells of the matrices to the tp, fp and fn of `counts`."""
    classes = np.uint64(counts.shape[2])
    for i in range(cells.size):
        row, predicted = divmod(np.uint64(cells[i]), classes)
        group, label = divmod(row, classes)
        if predicted == label:
            counts[TP, group, label] += values[i]
        else:
            counts[FP, group, predicted] += values[i]
            counts[FN, group, label] += values[i]


@kernel
def _fill_true_negatives(counts: Array) -> Array:
    """Gives the row weights. Adding up the other classes, where subtracting from the total would
    be simpler, leaves no rounding dust."""
    _, groups, classes = counts.shape
    rows, after = np.empty((3, groups)), np.empty((2, classes))
    for group in range(groups):
        labelled = predicted = right = commonest = 0.0
        for at in range(classes - 1, -1, -1):
            after[0, at], after[1, at] = labelled, predicted
            labelled += counts[TP, group, at] + counts[FN, group, at]
            predicted += counts[TP, group, at] + counts[FP, group, at]
        labelled = predicted = 0.0
        for at in range(classes):
            tp, fp, fn = counts[TP, group, at], counts[FP, group, at], counts[FN, group, at]
            not_labelled, not_predicted = labelled + after[0, at], predicted + after[1, at]
            # Either form is exact on whole numbers; the one with smaller terms rounds least.
            tn = not_labelled - fp if not_labelled < not_predicted else not_predicted - fn
            counts[TN, group, at] = max(tn, 0.0)
            labelled, predicted = labelled + (tp + fn), predicted + (tp + fp)
            right, commonest = right + tp, max(commonest, tp + fn)
        rows[ALL, group], rows[RIGHT, group], rows[TRIVIAL, group] = labelled, right, commonest
    return rows


@kernel
def _count_binary(labels: Array, values: Array, cuts: Array, ends: Array) -> Array:
    cells, start = np.empty((ends.size, 4)), 0
    for group in range(ends.size):
        positives = alarms = tp = np.int32(0)
        for row in range(np.uint64(start), np.uint64(ends[group])):
            alarm = values[row] >= cuts[0]
            positives, alarms = np.int32(positives + labels[row]), np.int32(alarms + alarm)
            tp = np.int32(tp + (labels[row] & alarm))
        cells[group, 0] = ends[group] - start - positives - alarms + tp
        cells[group, 1], cells[group, 2], cells[group, 3] = alarms - tp, positives - tp, tp
        start = ends[group]
    return cells


@kernel
def _count_pairs(
    labels: Array, predicted: Array, weights: Array | None, classes: int, ends: Array, cells: Array
) -> Array:
    """Gives the matrices. Neighbouring rows often fall in one cell and would wait for each other,
    so `cells` may have several lanes for each, which they take in turn."""
    size = ends.size * classes**2
    lanes, block = cells.size // size, np.empty(1024, np.uint32)
    for group in range(ends.size):
        own = cells[group * classes**2 * lanes :]
        for start in range(ends[group - 1] if group else 0, ends[group], block.size):
            some, others = labels[start : min(start + block.size, ends[group])], predicted[start:]
            for i in range(some.size):
                block[i] = (some[i] * classes + others[i]) * lanes + (i & (lanes - 1))
            for i in range(some.size):
                if weights is None:
                    own[block[i]] += 1
                else:
                    own[block[i]] += weights[np.uint64(start + i)]
    for cell in range(size if lanes > 1 else 0):
        total = cells[cell * lanes]
        for lane in range(1, lanes):
            total += cells[cell * lanes + lane]
        cells[cell] = total
    return cells[:size]


@kernel
def _count_classes(
    labels: Array, predicted: Array, weights: Array | None, size: int, ends: Array
) -> Array:
    """Gives each class's hits, misses and false alarms."""
    cells = np.zeros((ends.size, size))
    for group in range(ends.size):
        own = cells[group]
        for row in range(np.uint64(ends[group - 1] if group else 0), np.uint64(ends[group])):
            weight = 1.0 if weights is None else weights[row]
            missed = labels[row] != predicted[row]
            own[np.uint64(3 * labels[row] + missed)] += weight
            own[np.uint64(3 * predicted[row] + 2)] += weight * missed
    return cells


@kernel
def _count_outcomes(
    outcomes: Array,
    weights: Array,
    entry_weights: Array | None,
    ends: Array,
    by_class: Array,
    by_row: Array,
) -> None:
    zero = weights.dtype.type(0)
    for group in range(ends.size):
        sums = by_class[group]
        tn, fp, fn, tp, alone = sums[0], sums[1], sums[2], sums[3], sums[4]
        for row in range(np.uint64(ends[group - 1] if group else 0), np.uint64(ends[group])):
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
            by_row[group, 0] += weight
            by_row[group, 1] += zero if wrong else weight
            by_row[group, 2] += zero if labelled else weight
