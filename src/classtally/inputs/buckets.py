"""Factorizing millions of rows with very many distinct integers.

One hash table of them all would miss the cache twice a row. So each block of rows is parted into
buckets by hash, each bucket is numbered in a small table, and the numbers go back to their rows.
"""

import numpy as np

from classtally.inputs.hash_index import mixed, slot_of
from classtally.kernels import Array, for_kernel, kernel, parallel_map

_BUCKETS = 256
_BLOCK_ROWS = 1 << 18
_FEWEST_ROWS = 1 << 20
_SAMPLE_ROWS = 1 << 16


def are_scattered(integers: Array) -> bool:
    """Whether there are many, and most do not come again while they would still be in the cache."""
    if integers.size < _FEWEST_ROWS:
        return False
    return bool(np.count_nonzero(np.diff(np.sort(integers[:_SAMPLE_ROWS]))) > _SAMPLE_ROWS // 2)


def factorize(integers: Array, out: Array) -> Array:
    """The distinct values of flat int64, in no useful order. Each row's position goes to `out`."""
    words, parted = for_kernel(integers).view(np.uint64), np.empty(out.size, np.uint64)
    blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, out.size, _BLOCK_ROWS)]
    bounds = parallel_map(
        lambda rows: _part(words[rows], parted[rows], out[rows]), blocks, out.size
    )
    runs = np.add(np.transpose(bounds), [rows.start for rows in blocks], order="C")
    distinct = parallel_map(lambda at: _number(parted, runs, at), range(_BUCKETS), out.size)
    firsts = np.cumsum([0, *map(len, distinct)])
    parallel_map(lambda rows: _hand_back(parted[rows], firsts, out[rows]), blocks, out.size)
    return np.concatenate(distinct).view(np.int64)


@kernel
def _part(words: Array, parted: Array, places: Array) -> Array:
    """A counting sort by bucket, which notes each row's place. Gives the buckets' bounds."""
    bounds = np.zeros(_BUCKETS + 1, np.int64)
    for row in range(words.size):
        # Mixed twice, or all in a bucket would want the same few slots.
        places[row] = bucket = mixed(mixed(words[row])) >> np.uint64(56)
        bounds[bucket + np.uint64(1)] += 1
    bounds = bounds.cumsum()
    cursors = bounds.astype(np.uint32)
    for row in range(words.size):
        bucket = np.uint64(places[row])
        places[row] = at = cursors[bucket]
        cursors[bucket] = at + np.uint32(1)
    for row in range(words.size):
        parted[np.uint32(places[row])] = words[row]
    return bounds


@kernel
def _number(parted: Array, runs: Array, bucket: int) -> Array:
    """Replace a bucket's words by their numbers in it, joined to its own. Gives those words."""
    starts, stops = runs[bucket], runs[bucket + 1]
    words, count, size = np.empty((stops - starts).sum(), np.uint64), 0, 2
    while size < 2 * words.size:
        size *= 2
    slots = np.full(size, -1, np.int32)
    for block in range(starts.size):
        for row in range(np.uint64(starts[block]), np.uint64(stops[block])):
            slot = slot_of(parted[row], slots, words)
            if slots[slot] < 0:
                slots[slot], words[count] = count, parted[row]
                count += 1
            parted[row] = slots[slot] * _BUCKETS + bucket
    return words[:count].copy()


@kernel
def _hand_back(parted: Array, firsts: Array, places: Array) -> None:
    """Replace each row's place by its number among all buckets."""
    for row in range(places.size):
        number, bucket = divmod(parted[np.uint32(places[row])], np.uint64(_BUCKETS))
        places[row] = firsts[bucket] + np.int64(number)
