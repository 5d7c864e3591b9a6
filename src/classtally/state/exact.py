"""Exact histograms: the bare scores, laid out in segments.

Each histogram has two segments, its negatives and then its positives, and each group has the same
number of histograms. With no labels to carry along, a plain `np.sort` puts a segment in order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally.kernels import Array, inner_kernel, kernel, parallel_map, thread_shares
from classtally.state.part import in_groups
from classtally.state.sorting import sort_segments

NO_WEIGHTS = np.empty(0)

# Rows transposed at a time, so that their cache lines serve several columns.
_BLOCK_ROWS = 128


class ExactScores(NamedTuple):
    scores: Array
    offsets: Array  # where each segment starts, and where the last one ends
    weights: Array  # one a score, or none if all are 1
    groups: Array  # the group of each set of segments; those of -1 are left out
    is_sorted: bool = False  # whether the segments are in order, and the groups are 0, 1, 2...

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self[:4])

    def segment(self, index: int) -> tuple[Array, Array]:
        """One segment's scores, and their weights."""
        start, stop = self.offsets[index], self.offsets[index + 1]
        return self.scores[start:stop], self.weights[start:stop]

    def all_weights(self) -> Array:
        return self.weights if self.weights.size else np.ones(self.scores.size)

    def regrouped(self, positions: Array) -> ExactScores:
        return ExactScores(*self[:3], positions.take(self.groups))


def offsets_of(sizes: Array | Sequence[int]) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def split(labels: Array, scores: Array, weights: Array | None, ends: Array) -> ExactScores:
    """One histogram for each column of `scores`. A lone column belongs to class 1."""
    size = np.count_nonzero(labels >= 0) if labels.ndim == 2 else scores.size
    out, out_weights = np.empty(size, scores.dtype), np.empty(0 if weights is None else size)
    if labels.ndim == 1 and weights is None and scores.shape[1] > 2:
        offsets = _transpose(labels, scores, ends, out)
    else:
        offsets = _scatter(labels, scores, weights, ends, out, out_weights)
    return ExactScores(out, offsets, out_weights, np.arange(ends.size))


def split_pairs(labels: Array, scores: Array, weights: Array | None, ends: Array) -> ExactScores:
    """One histogram for each class and each other class: its score on the rows of the two."""
    rows, classes = scores.shape
    own, other = np.nonzero(~np.eye(classes, dtype=bool))
    sets = in_groups(labels.astype(np.int64), classes, ends)  # the rows of a group and a class
    order, set_offsets = sets.argsort(kind="stable"), np.bincount(sets, None, ends.size * classes)
    set_offsets = offsets_of(set_offsets)
    wanted = np.arange(ends.size)[:, None] * classes + np.array((other, own)).T.ravel()
    starts, sizes = set_offsets[wanted], np.diff(set_offsets)[wanted].ravel()
    offsets = offsets_of(sizes)
    out, out_weights = np.empty(offsets[-1], scores.dtype), NO_WEIGHTS
    by_column = np.add(scores.take(order, axis=0).T, 0, order="C").ravel()  # -0.0 becomes 0.0
    _copy_segments(by_column, (starts + rows * own.repeat(2)).ravel(), sizes, out, offsets)
    if weights is not None:
        out_weights = np.empty(out.size)
        _copy_segments(weights.take(order), starts.ravel(), sizes, out_weights, offsets)
    return ExactScores(out, offsets, out_weights, np.arange(ends.size))


def gather(several: Sequence[ExactScores], groups: int, width: int) -> ExactScores:
    """A copy of all these scores, for groups 0, 1, 2... of `width` histograms each."""
    # Each cursor moves from its segment's start to its end, which is the next segment's offset.
    places = np.zeros(2 * groups * width + 2, np.int64)
    offsets, cursors, sizes = places[:-1], places[1:], places[2:]
    for each in several:
        _add_sizes(each.offsets, each.groups, 2 * width, sizes)
    np.add.accumulate(places, out=places)
    scores = np.empty(places[-1], np.result_type(np.float32, *{e.scores.dtype for e in several}))
    weights = np.empty(scores.size if any(each.weights.size for each in several) else 0)

    def copy(job: tuple[ExactScores, tuple[Array, ...]]) -> None:
        each, (starts, sizes, targets) = job
        source = each.scores.astype(scores.dtype, copy=False)
        _copy_segments(source, starts, sizes, scores, targets)
        if weights.size:
            _copy_segments(each.all_weights(), starts, sizes, weights, targets)

    jobs = [(each, _claim(each.offsets, each.groups, 2 * width, cursors)) for each in several]
    parallel_map(copy, jobs, scores.size // 4)
    return ExactScores(scores, offsets, weights, np.arange(groups))


def sort(several: Sequence[ExactScores], groups: int, width: int) -> ExactScores:
    """As `gather`, with each segment in order. A large sorted one is not sorted again."""
    old = max(several, key=lambda each: each.scores.size * each.is_sorted, default=None)
    rest = [*several]
    if old and old.is_sorted and 2 * old.scores.size >= sum(each.scores.size for each in several):
        del rest[[each is old for each in several].index(True)]
        if old.groups.size < groups:
            offsets = np.pad(old.offsets, (0, 2 * width * (groups - old.groups.size)), "edge")
            old = old._replace(offsets=offsets, groups=np.arange(groups))
        return _merge_sorted(old, sort(rest, groups, width)) if rest else old
    if groups == len(several) == 1 and several[0].groups.tolist() == [0]:
        scores, offsets, weights, all_groups, _ = several[0]  # It is laid out as wanted.
        scores, weights = scores.copy(), weights.copy()
    else:
        scores, offsets, weights, all_groups, _ = gather(several, groups, width)
    sort_segments(scores, offsets, weights)
    return ExactScores(scores, offsets, weights, all_groups, True)


def _merge_sorted(old: ExactScores, new: ExactScores) -> ExactScores:
    dtype = np.result_type(old.scores, new.scores)
    weighted = old.weights.size or new.weights.size
    offsets = old.offsets + new.offsets
    scores, weights = np.empty(offsets[-1], dtype), np.empty(offsets[-1] if weighted else 0)
    ours, theirs = (
        (e.scores.astype(dtype, copy=False), e.all_weights() if weighted else NO_WEIGHTS, e.offsets)
        for e in (old, new)
    )
    parallel_map(
        lambda share: _merge(*ours, *theirs, share.start, share.stop, scores, weights),
        thread_shares(offsets.size - 1, scores.size // 2),
        scores.size,
    )
    return ExactScores(scores, offsets, weights, old.groups, True)


@kernel
def _add_sizes(offsets: Array, groups: Array, segments: int, sizes: Array) -> None:
    for i in range(groups.size):
        for segment in range(segments if groups[i] >= 0 else 0):
            own, to = np.uint64(i * segments + segment), np.uint64(groups[i] * segments + segment)
            sizes[to] += offsets[own + np.uint64(1)] - offsets[own]


@kernel
def _claim(offsets: Array, groups: Array, segments: int, cursors: Array) -> tuple[Array, ...]:
    """Gives the starts, sizes and targets of what is to be copied, and moves the cursors on.

    Segments that stay side by side are copied as one, and empty ones not at all.
    """
    claims = np.empty((3, offsets.size - 1), np.int64)
    starts, sizes, targets = claims[0], claims[1], claims[2]
    last = size = stop = end = 0
    for i in range(groups.size):
        for segment in range(segments if groups[i] >= 0 else 0):
            own, to = np.uint64(i * segments + segment), np.uint64(groups[i] * segments + segment)
            goes_on = (offsets[own] == stop) & (cursors[to] == end)
            stop = offsets[own + np.uint64(1)]
            cursors[to] = end = cursors[to] + stop - offsets[own]
            last += (size > 0) & (not goes_on)
            size = size * goes_on + stop - offsets[own]
            starts[last], sizes[last], targets[last] = stop - size, size, end - size
    count = last + (size > 0)
    return starts[:count], sizes[:count], targets[:count]


@inner_kernel
def _count_sides(labels: Array, start: int, stop: int, sides: Array) -> None:
    """Write each column's negatives and positives among these rows."""
    negatives, positives, columns = sides[0], sides[1], sides.shape[1]
    for column in range(columns):
        negatives[column] = positives[column] = 0
    if labels.ndim == 2:
        for row in range(np.uint64(start), np.uint64(stop)):
            for column in range(columns):
                negatives[column] += labels[row, column] == 0
                positives[column] += labels[row, column] == 1
    else:
        total = 0
        for row in range(np.uint64(start), np.uint64(stop if columns == 1 else start)):
            total += labels[row]
        positives[0] = total
        for row in range(np.uint64(start), np.uint64(stop if columns > 1 else start)):
            positives[np.uint64(labels[row])] += 1
        for column in range(columns):
            negatives[column] = stop - start - positives[column]


@kernel
def _scatter(
    labels: Array, scores: Array, weights: Array | None, ends: Array, out: Array, out_weights: Array
) -> Array:
    """Put each score in its segment, and give the offsets."""
    columns, zero, stop = scores.shape[1], scores.dtype.type(0), 0
    offsets = np.zeros(2 * columns * ends.size + 1, np.int64)
    sides, cursors = np.empty((2, columns), np.int64), np.empty(2 * columns, np.uint64)
    block = len(scores) if columns == 1 else _BLOCK_ROWS
    for group in range(ends.size):
        start, stop = stop, ends[group]
        _count_sides(labels, start, stop, sides)
        for side in range(2 * columns):
            cursors[side] = first = offsets[np.uint64(2 * columns * group + side)]
            offsets[np.uint64(2 * columns * group + side + 1)] = first + sides[side & 1, side >> 1]
        while start < stop:
            for column in range(columns):
                negative_at, positive_at = cursors[2 * column], cursors[2 * column + 1]
                own_class = 1 if columns == 1 or labels.ndim == 2 else column
                for row in range(np.uint64(start), np.uint64(min(start + block, stop))):
                    label = labels[row] if labels.ndim == 1 else labels[row, np.uint64(column)]
                    if labels.ndim == 2 and label < 0:
                        continue
                    positive = np.uint64(label == own_class)
                    at = negative_at + positive * (positive_at - negative_at)
                    out[at] = scores[row, np.uint64(column)] + zero  # -0.0 becomes 0.0
                    if weights is not None:
                        out_weights[at] = (
                            weights[row] if weights.ndim == 1 else weights[row, column]
                        )
                    positive_at += positive
                    negative_at += np.uint64(1) - positive
                cursors[2 * column], cursors[2 * column + 1] = negative_at, positive_at
            start += block
    return offsets


@kernel
def _transpose(labels: Array, scores: Array, ends: Array, out: Array) -> Array:
    """As `_scatter`, for rows with one positive each: it is swapped to the end of its column."""
    columns, zero, stop = scores.shape[1], scores.dtype.type(0), 0
    offsets = np.zeros(2 * columns * ends.size + 1, np.int64)
    for group in range(ends.size):
        start, stop = stop, ends[group]
        rows, own = stop - start, scores[start:stop]
        target = out[start * columns : stop * columns].reshape(columns, rows)
        for first in range(0, rows, _BLOCK_ROWS):
            for column in range(columns):
                for row in range(np.uint64(first), np.uint64(min(first + _BLOCK_ROWS, rows))):
                    target[np.uint64(column), row] = own[row, np.uint64(column)] + zero
        sides = offsets[2 * columns * group + 1 :]
        for column in range(columns):
            sides[2 * column] = sides[2 * column + 1] = start * columns + (column + 1) * rows
        for row in range(rows - 1, -1, -1):
            label = np.int64(labels[start + row])
            sides[2 * label] -= 1
            at, to = np.uint64(start * columns + label * rows + row), np.uint64(sides[2 * label])
            out[at], out[to] = out[to], out[at]
    return offsets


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
def is_orderly(scores: Array, offsets: Array, lowest: float, highest: float) -> bool:
    """Whether the scores are in range, and fall only where a segment starts."""
    low, high = scores.dtype.type(lowest), scores.dtype.type(highest)
    inside, falls = True, 0
    for i in range(scores.size):
        inside &= (scores[i] >= low) & (scores[i] <= high)
    for i in range(scores.size - 1):
        falls += scores[i] > scores[i + 1]
    for segment in range(1, offsets.size - 1 if scores.size else 0):
        at, is_edge = offsets[segment], offsets[segment - 1] < offsets[segment]
        after = np.uint64(min(at, scores.size - 1))
        falls -= is_edge & (scores[np.uint64(max(at - 1, 0))] > scores[after])
    return inside and not falls
