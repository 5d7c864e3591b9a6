"""Putting a batch's rows in the order of their slices or panes, by a counting sort."""

import numpy as np

from classtally.inputs.batch import Batch
from classtally.inputs.order import directions
from classtally.inputs.prefetch import prefetch
from classtally.kernels import Array, kernel, parallel_map, thread_shares

# Rows moved at a time, so that their places need little memory.
_BLOCK_ROWS = 1 << 17
# With many groups, each array is worked on for long enough to find its lines in the cache again.
_BLOCK_ROWS_A_GROUP = 8
_LINE_BYTES = 64
_FEW_GROUPS = 1 << 12


def sorted_by(batch: Batch, groups: Array, count: int) -> tuple[Batch, Array, Array]:
    """The rows by group, the groups that have any, and where each of those ends.

    `groups` is int32 and below `count`. Rows of one group stay in their order.
    """
    _, falls = directions(groups)
    if falls:
        return _sorted(batch, groups, count)
    (lasts,) = np.append(groups[:-1] != groups[1:], True).nonzero()
    return batch, groups.take(lasts).astype(np.int64), lasts + 1


def _sorted(batch: Batch, groups: Array, count: int) -> tuple[Batch, Array, Array]:
    work = groups.size * (1 + (1 if batch.scores is None else batch.scores.shape[1]))
    shares = thread_shares(groups.size, work)
    index = np.min_scalar_type(max(groups.size, 1 << 16))  # Narrow cursors stay in the cache.
    spare = _LINE_BYTES // index.itemsize  # so that two threads write to no one cache line
    cursors = np.zeros((len(shares), count + spare), index)
    parallel_map(lambda at: _count(groups[shares[at]], cursors[at]), range(len(shares)), work)
    occurring, ends = np.empty(count, np.int64), np.empty(count, np.int64)
    found = _lay_out(cursors, occurring, ends)
    moved = batch.mapped(np.empty_like)
    # A flat array is much the faster.
    pairs = [
        (array.ravel(), out.ravel()) if array.size == len(array) else (array, out)
        for array, out in zip(batch.arrays(), moved.arrays(), strict=True)
        if array is not None
    ]

    def move(share: int) -> None:
        rows, step = shares[share], max(_BLOCK_ROWS, _BLOCK_ROWS_A_GROUP * count)
        places = np.empty(min(rows.stop - rows.start, step), index)
        for start in range(rows.start, rows.stop, step):
            block = slice(start, min(start + step, rows.stop))
            _place(groups[block], cursors[share], places)
            for array, out in pairs:
                _move(array[block], places, out, count <= _FEW_GROUPS)

    parallel_map(move, range(len(shares)), work)
    return moved, occurring[:found], ends[:found]


@kernel
def _count(groups: Array, sizes: Array) -> None:
    """Neighbouring rows are often of one group and would wait for each other, so if the groups are
    few, each has four counts that rows take in turn."""
    if sizes.size > _FEW_GROUPS:
        for row in range(groups.size):
            sizes[np.uint64(groups[row])] += 1
        return
    lanes = np.zeros((sizes.size, 4), sizes.dtype)
    for row in range(groups.size):
        lanes[np.uint64(groups[row]), row & 3] += 1
    for group in range(sizes.size):
        sizes[group] = lanes[group, 0] + lanes[group, 1] + lanes[group, 2] + lanes[group, 3]


@kernel
def _lay_out(sizes: Array, occurring: Array, ends: Array) -> int:
    """Turn each share's size of each group into its first place. Gives the groups with rows."""
    found = end = 0
    for group in range(ends.size):
        start = end
        for share in range(len(sizes)):
            sizes[share, group], end = end, end + int(np.int64(sizes[share, group]))
        occurring[found], ends[found] = group, end
        found += end > start
    return found


@kernel
def _place(groups: Array, cursors: Array, places: Array) -> None:
    for row in range(groups.size):
        group = np.uint64(groups[row])
        places[row] = at = cursors[group]
        cursors[group] = at + np.uint32(1)


@kernel
def _move(array: Array, places: Array, out: Array, are_long: bool) -> None:
    for row in range(len(array)):
        at = places[row]
        if array.ndim == 1:
            if are_long:  # The processor cannot follow so many groups, each to its next cache line.
                prefetch(out, np.int64(at) + _LINE_BYTES // out.itemsize)
            out[at] = array[row]
        else:
            for column in range(array.shape[1]):
                out[at, column] = array[row, column]
