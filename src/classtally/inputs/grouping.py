"""Putting a batch's rows in the order of their slices or panes, by a counting sort."""

import numpy as np

from classtally.inputs.batch import Batch
from classtally.inputs.order import directions
from classtally.kernels import Array, kernel, parallel_map, thread_shares

# Rows moved at a time, so that their places need little memory.
_BLOCK_ROWS = 1 << 17


def sorted_by(batch: Batch, groups: Array, count: int) -> tuple[Batch, Array, Array]:
    """The rows by group, the groups that have any, and where each of those ends.

    `groups` is int32 and below `count`. Rows of one group stay in their order.
    """
    _, falls = directions(groups)
    if falls:
        batch, ends = _sorted(batch, groups, count)
        (occurring,) = np.diff(ends, prepend=0).nonzero()
        return batch, occurring, ends.take(occurring)
    (lasts,) = np.append(groups[:-1] != groups[1:], True).nonzero()
    return batch, groups.take(lasts).astype(np.int64), lasts + 1


def _sorted(batch: Batch, groups: Array, count: int) -> tuple[Batch, Array]:
    """The rows in the order of their groups, and where each group ends."""
    work = groups.size * (1 + (1 if batch.scores is None else batch.scores.shape[1]))
    shares = thread_shares(groups.size, work)
    index = np.min_scalar_type(max(groups.size, 1 << 16))  # Narrow cursors stay in the cache.
    sizes = np.zeros((len(shares), count), index)
    parallel_map(lambda at: _count(groups[shares[at]], sizes[at]), range(len(shares)), work)
    ends = sizes.sum(0, np.int64).cumsum()
    moved = batch.mapped(np.empty_like)
    # A flat array is much the faster.
    pairs = [
        (array.ravel(), out.ravel()) if array.size == len(array) else (array, out)
        for array, out in zip(batch.arrays(), moved.arrays(), strict=True)
        if array is not None
    ]

    def move(share: int) -> None:
        rows, cursors = shares[share], ends.astype(index) - sizes[share:].sum(0, index)
        for start in range(rows.start, rows.stop, _BLOCK_ROWS):
            block = slice(start, min(start + _BLOCK_ROWS, rows.stop))
            places = _places(groups[block], cursors)
            for array, out in pairs:
                _move(array[block], places, out)

    parallel_map(move, range(len(shares)), work)
    return moved, ends


@kernel
def _count(groups: Array, sizes: Array) -> None:
    for row in range(groups.size):
        sizes[np.uint64(groups[row])] += 1


@kernel
def _places(groups: Array, cursors: Array) -> Array:
    places = np.empty(groups.size, cursors.dtype)
    for row in range(groups.size):
        group = np.uint64(groups[row])
        places[row] = at = cursors[group]
        cursors[group] = at + np.uint64(1)
    return places


@kernel
def _move(array: Array, places: Array, out: Array) -> None:
    for row in range(places.size):
        at = places[row]
        if array.ndim == 1:
            out[at] = array[row]
        else:
            for column in range(array.shape[1]):
                out[at, column] = array[row, column]
