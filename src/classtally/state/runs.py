"""Exact histograms: bare scores, grouped by histogram into negatives and positives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally.codec import Section, require
from classtally.kernels import Array, kernel, parallel_map, thread_shares
from classtally.state.sorting import sort_segments

NO_WEIGHTS = np.empty(0)

# Rows transposed at a time, so that their cache lines serve several columns.
_BLOCK_ROWS = 128


class Run(NamedTuple):
    """Histogram `h` has its negatives in segment `2 * h` and its positives in `2 * h + 1`."""

    scores: Array
    offsets: Array  # where each segment starts, and where the last one ends
    weights: Array  # one a score, or none if all are 1
    is_sorted: bool  # within each segment

    @property
    def nbytes(self) -> int:
        return self.scores.nbytes + self.offsets.nbytes + self.weights.nbytes

    def segment(self, index: int) -> tuple[Array, Array]:
        """Its scores and their weights."""
        start, stop = self.offsets[index], self.offsets[index + 1]
        return self.scores[start:stop], self.weights[start:stop]

    def all_weights(self) -> Array:
        return self.weights if self.weights.size else np.ones(self.scores.size)

    def dump(self, section: Section) -> None:
        section.put("scores", self.scores)
        section.put("offsets", self.offsets)
        section.put("weights", self.weights)

    @classmethod
    def load(cls, section: Section, histograms: int, lowest: float, highest: float) -> "Run":
        scores = section.take("scores", np.float32, np.float64)
        offsets = section.take("offsets", np.int64, size=2 * histograms + 1)
        weights = section.take("weights", np.float64)
        ascending = (offsets[1:] >= offsets[:-1]).all()
        require(ascending and offsets[0] == 0 and offsets[-1] == scores.size, "offsets are wrong")
        require(weights.size in (0, scores.size) and (weights > 0).all(), "weights are wrong")
        require(_is_orderly(scores, offsets, lowest, highest), "scores are out of order or range")
        return cls(scores, offsets, weights, True)


def offsets_of(sizes: Array | Sequence[int]) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def split(labels: Array, scores: Array, weights: Array | None) -> Run:
    """One histogram a column of `scores`. A lone column belongs to class 1."""
    size = np.count_nonzero(labels >= 0) if labels.ndim == 2 else scores.size
    out, offsets = np.empty(size, scores.dtype), np.zeros(2 * scores.shape[1] + 1, np.int64)
    out_weights = NO_WEIGHTS if weights is None else np.empty(size)
    _scatter(labels, scores, weights, offsets, out, out_weights)
    return Run(out, offsets, out_weights, False)


def split_pairs(labels: Array, scores: Array, weights: Array | None) -> Run:
    """One histogram for each class and each other class: its score on the rows of the two."""
    classes = scores.shape[1]
    own, other = np.nonzero(~np.eye(classes, dtype=bool))
    order = labels.argsort(kind="stable")
    row_offsets = offsets_of(np.bincount(labels, minlength=classes))
    groups = np.array((other, own)).T.ravel()
    starts, sizes = row_offsets[groups], np.diff(row_offsets)[groups]
    offsets = offsets_of(sizes)
    out = np.empty(offsets[-1], scores.dtype)
    by_column = np.add(scores.take(order, axis=0).T, 0, order="C").ravel()  # -0.0 becomes 0.0
    _copy_segments(by_column, starts + len(labels) * own.repeat(2), sizes, out, offsets)
    out_weights = NO_WEIGHTS
    if weights is not None:
        out_weights = np.empty(out.size)
        _copy_segments(weights.take(order), starts, sizes, out_weights, offsets)
    return Run(out, offsets, out_weights, False)


def gather(runs: Sequence[Run]) -> Run:
    """A new, unsorted run that holds all of these."""
    offsets = np.add.reduce([run.offsets for run in runs])
    scores = np.empty(offsets[-1], np.result_type(*{run.scores.dtype for run in runs}))
    weights = np.empty(scores.size) if any(run.weights.size for run in runs) else NO_WEIGHTS
    ends = offsets.copy()
    jobs = []
    for run in runs:
        sizes = run.offsets[1:] - run.offsets[:-1]
        jobs.append((run, sizes, ends.copy()))
        ends[:-1] += sizes

    def copy(job: tuple[Run, Array, Array]) -> None:
        run, sizes, targets = job
        _copy_segments(
            run.scores.astype(scores.dtype, copy=False), run.offsets, sizes, scores, targets
        )
        if weights.size:
            _copy_segments(run.all_weights(), run.offsets, sizes, weights, targets)

    parallel_map(copy, jobs, scores.size // 4)
    return Run(scores, offsets, weights, False)


def sort(runs: Sequence[Run]) -> Run:
    """One sorted run that holds all of these. A large sorted one is not sorted again."""
    *rest, largest = sorted(runs, key=lambda run: run.scores.size * run.is_sorted)
    if largest.is_sorted and not rest:
        return largest
    if largest.is_sorted and largest.scores.size >= max(1, sum(run.scores.size for run in rest)):
        return _merge_sorted(largest, sort(rest))
    run = gather(runs)
    sort_segments(run.scores, run.offsets, run.weights)
    return run._replace(is_sorted=True)


def _merge_sorted(old: Run, new: Run) -> Run:
    dtype = np.result_type(old.scores, new.scores)
    weighted = old.weights.size or new.weights.size
    offsets = old.offsets + new.offsets
    scores = np.empty(offsets[-1], dtype)
    weights = np.empty(scores.size) if weighted else NO_WEIGHTS
    old_parts, new_parts = (
        (
            run.scores.astype(dtype, copy=False),
            run.all_weights() if weighted else NO_WEIGHTS,
            run.offsets,
        )
        for run in (old, new)
    )
    parallel_map(
        lambda share: _merge(*old_parts, *new_parts, share.start, share.stop, scores, weights),
        thread_shares(offsets.size - 1, scores.size // 2),
        scores.size,
    )
    return Run(scores, offsets, weights, True)


@kernel
def _count_sides(labels: Array, columns: int) -> tuple[Array, Array]:
    """Each column's negatives and positives."""
    negatives, positives = np.zeros(columns, np.int64), np.zeros(columns, np.int64)
    if labels.ndim == 2:
        for row in range(len(labels)):
            for column in range(columns):
                negatives[column] += labels[row, column] == 0
                positives[column] += labels[row, column] == 1
    else:
        if columns == 1:
            total = 0
            for row in range(len(labels)):
                total += labels[row]
            positives[0] = total
        else:
            for row in range(len(labels)):
                positives[np.uint64(labels[row])] += 1
        for column in range(columns):
            negatives[column] = len(labels) - positives[column]
    return negatives, positives


@kernel
def _scatter(
    labels: Array,
    scores: Array,
    weights: Array | None,
    offsets: Array,
    out: Array,
    out_weights: Array,
) -> None:
    rows, columns = scores.shape
    negatives, positives = _count_sides(labels, columns)
    cursors = np.empty(2 * columns, np.uint64)
    for at in range(2 * columns):
        cursors[at] = offsets[at]
        offsets[at + 1] = offsets[at] + (positives if at & 1 else negatives)[at >> 1]
    zero = scores.dtype.type(0)
    block = rows if columns == 1 else _BLOCK_ROWS
    for start in range(0, rows, block):
        for column in range(columns):
            negative_at, positive_at = cursors[2 * column], cursors[2 * column + 1]
            own_class = 1 if columns == 1 or labels.ndim == 2 else column
            for row in range(np.uint64(start), np.uint64(min(start + block, rows))):
                if labels.ndim == 2:
                    label = labels[row, np.uint64(column)]
                    if label < 0:
                        continue
                else:
                    label = labels[row]
                positive = np.uint64(label == own_class)
                at = negative_at + positive * (positive_at - negative_at)  # no branch to mispredict
                out[at] = scores[row, np.uint64(column)] + zero  # -0.0 becomes 0.0
                if weights is not None:
                    out_weights[at] = weights[row] if weights.ndim == 1 else weights[row, column]
                positive_at += positive
                negative_at += np.uint64(1) - positive
            cursors[2 * column], cursors[2 * column + 1] = negative_at, positive_at


@kernel
def _copy_segments(source: Array, starts: Array, sizes: Array, out: Array, targets: Array) -> None:
    for segment in range(sizes.size):
        start, target = np.uint64(starts[segment]), np.uint64(targets[segment])
        for i in range(np.uint64(sizes[segment])):
            out[target + i] = source[start + i]


@kernel
def _merge(
    old: Array,
    old_weights: Array,
    old_offsets: Array,
    new: Array,
    new_weights: Array,
    new_offsets: Array,
    first_segment: int,
    last_segment: int,
    out: Array,
    out_weights: Array,
) -> None:
    weighted = out_weights.size > 0
    for segment in range(first_segment, last_segment):
        i, old_stop = old_offsets[segment], old_offsets[segment + 1]
        j, new_stop = new_offsets[segment], new_offsets[segment + 1]
        while i < old_stop or j < new_stop:
            ahead = min(i + 64, old_stop)
            if i < old_stop and (j == new_stop or old[ahead - 1] <= new[j]):
                for k in range(np.uint64(i), np.uint64(ahead)):
                    out[k + np.uint64(j)] = old[k]
                for k in range(np.uint64(i), np.uint64(ahead if weighted else i)):
                    out_weights[k + np.uint64(j)] = old_weights[k]
                i = ahead
                continue
            for _ in range(min(32, new_stop - j, old_stop - i if i < old_stop else 32)):
                at = np.uint64(min(i, old.size - 1))
                from_old = (i < old_stop) & (old[at] <= new[np.uint64(j)])
                out[np.uint64(i + j)] = old[at] if from_old else new[np.uint64(j)]
                if weighted:
                    out_weights[i + j] = old_weights[at] if from_old else new_weights[j]
                i += from_old
                j += 1 - from_old


@kernel
def _is_orderly(scores: Array, offsets: Array, lowest: float, highest: float) -> bool:
    low, high = scores.dtype.type(lowest), scores.dtype.type(highest)
    orderly = True
    for segment in range(offsets.size - 1):
        part = scores[offsets[segment] : offsets[segment + 1]]
        if part.size:
            orderly &= (part[0] >= low) & (part[-1] <= high)
        for i in range(part.size - 1):
            orderly &= part[i] <= part[i + 1]
    return orderly
