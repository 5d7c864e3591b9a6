"""Sorting bare values with `np.sort`, which is several times faster than any argsort."""

from itertools import pairwise

import numpy as np

from classtally.kernels import Array, kernel, parallel_map, thread_count

_MAGNITUDE = (1 << 63) - 1


def sort_segments(values: Array, offsets: Array, weights: Array) -> None:
    """Sort each `values[offsets[i]:offsets[i + 1]]` in place, and its weights with it."""
    spans = [(start, stop) for start, stop in pairwise(offsets.tolist()) if stop - start > 1]
    if not weights.size:
        pieces = _split_for_threads([values[start:stop] for start, stop in spans], values.size)
        parallel_map(np.ndarray.sort, pieces, values.size)
        return

    sides = [(values[start:stop], weights[start:stop]) for start, stop in spans]
    parallel_map(lambda side: sort_together(*side), sides, values.size)


def sort_together(values: Array, weights: Array) -> None:
    """Sort values in place, and their weights, if there are any, with them."""
    if not weights.size:
        values.sort()
        return
    order = sort_order(values)
    values[:], weights[:] = values.take(order), weights.take(order)


def sort_order(values: Array) -> Array:
    """A stable argsort of floats, by sorting integers made of a value's top bits and index."""
    index_bits = values.size.bit_length()
    order = np.empty(values.size, np.int64)
    _pack(values, index_bits, order)
    order.sort()
    clashes = np.empty(values.size + 1, np.int64)
    found = _unpack(values, index_bits, order, clashes)
    for start, stop in clashes[:found].reshape(-1, 2).tolist():
        indices = order[start:stop]
        indices[:] = indices.take(values.take(indices).argsort(kind="stable"))
    return order


def _split_for_threads(pieces: list[Array], total: int) -> list[Array]:
    """Partition pieces that would keep one thread busy long after the others; largest first."""
    threads = thread_count(total)
    if threads == 1 or not pieces:
        return pieces
    pieces.sort(key=len, reverse=True)
    while len(pieces[0]) > 1.3 * total / threads:
        largest = pieces[0]
        middle = len(largest) // 2
        largest.partition(middle)
        pieces[:1] = largest[:middle], largest[middle:]
        pieces.sort(key=len, reverse=True)
    return pieces


@kernel
def _pack(values: Array, index_bits: int, packed: Array) -> None:
    for i in range(values.size):
        bits = np.float64(values[i]).view(np.int64)
        ordered = bits ^ ((bits >> 63) & _MAGNITUDE)
        packed[i] = (ordered >> index_bits << index_bits) | i


@kernel
def _unpack(values: Array, index_bits: int, packed: Array, clashes: Array) -> int:
    """Leave indices only. Values that share their top bits may still be out of order: mend short
    stretches of them, and list the start and stop of long ones in `clashes`."""
    mask = (1 << index_bits) - 1
    found = start = 0
    while start < packed.size:
        stop = start + 1
        while stop < packed.size and packed[stop] >> index_bits == packed[start] >> index_bits:
            stop += 1
        packed[start] &= mask
        ordered = True
        for i in range(start + 1, stop):
            index = packed[i] & mask
            at = i
            while stop - start <= 32 and at > start and values[packed[at - 1]] > values[index]:
                packed[at] = packed[at - 1]
                at -= 1
            packed[at] = index
            ordered &= at == start or values[packed[at - 1]] <= values[index]
        if not ordered:
            clashes[found], clashes[found + 1] = start, stop
            found += 2
        start = stop
    return found
