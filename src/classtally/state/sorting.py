"""Sorting bare values with `np.sort`, which is several times faster than any argsort."""

import numpy as np

from classtally.inputs.order import directions
from classtally.kernels import Array, kernel, parallel_map, thread_count, thread_shares

# Up to this many values, ranking them in a kernel is faster than a call of np.sort.
_FEW = 64
_VERY_FEW = 16  # ... and up to this many, inserting them one by one is faster still
_MAGNITUDE = (1 << 63) - 1
# As a float64, a float32 leaves this many low bits unused.
_SPARE_BITS = 29


def sort_segments(values: Array, offsets: Array, weights: Array) -> None:
    """Sort each `values[offsets[i]:offsets[i + 1]]` in place, and its weights with it."""
    found = parallel_map(
        lambda share: _sort_easy(values, offsets[share.start : share.stop + 1], weights).tolist(),
        thread_shares(offsets.size - 1, min(values.size, _FEW * offsets.size)),
        values.size,
    )
    spans = [span for some in found for span in some]
    if not weights.size:
        _sort_all([values[start:stop] for start, stop in spans])
        return

    sides = [(values[start:stop], weights[start:stop]) for start, stop in spans]
    parallel_map(lambda side: sort_together(*side), sides, values.size)


def sort_together(values: Array, weights: Array) -> None:
    """Sort values in place, and their weights, if there are any, with them."""
    if not weights.size:
        _sort_all([values])
        return
    order, unsorted = sort_order(values), (values.copy(), weights.copy())
    parallel_map(
        lambda share: _take_both(order[share], *unsorted, values[share], weights[share]),
        thread_shares(order.size, order.size),
        order.size,
    )


def sort_order(values: Array) -> Array:
    """A stable argsort of floats, by sorting integers made of a value's top bits and index."""
    index_bits = values.size.bit_length()
    order = np.empty(values.size, np.int64)
    _pack(values, index_bits, order)
    _sort_all([order])
    if values.itemsize == 4 and index_bits <= _SPARE_BITS:
        order &= (1 << index_bits) - 1
        return order
    clashes = np.empty(values.size + 1, np.int64)
    found = _unpack(values, index_bits, order, clashes)
    for start, stop in clashes[:found].reshape(-1, 2).tolist():
        indices = order[start:stop]
        indices[:] = indices.take(values.take(indices).argsort(kind="stable"))
    return order


def _sort_all(arrays: list[Array]) -> None:
    total = sum(map(len, arrays))
    # Sorting is slow enough to share out early, but a lone array must first be partitioned.
    work = total if len(arrays) == 1 else 3 * total
    if (threads := thread_count(work)) > 1:
        parallel_map(np.ndarray.sort, _split_for_threads(arrays, total // threads), work)
        return
    for array in arrays:
        array.sort()


def _split_for_threads(pieces: list[Array], share: int) -> list[Array]:
    """Partition pieces that would keep one thread busy long after the others; largest first."""
    pieces.sort(key=len, reverse=True)
    while len(pieces[0]) > 1.3 * share:
        largest = pieces[0]
        cut = max(share, len(largest) // 2)
        largest.partition(cut)
        pieces[:1] = largest[:cut], largest[cut:]
        pieces.sort(key=len, reverse=True)
    return pieces


@kernel
def _sort_easy(values: Array, offsets: Array, weights: Array) -> Array:
    """Sort the segments that are short or descend. Gives the start and stop of those left to do."""
    spans = np.empty((min(offsets.size, values.size // _FEW), 2), np.int64)
    unsorted, unsorted_weights, found = np.empty(_FEW, values.dtype), np.empty(_FEW), 0
    for segment in range(offsets.size - 1):
        start, size = np.uint64(offsets[segment]), offsets[segment + 1] - offsets[segment]
        if size > _FEW:
            stop = offsets[segment + 1]
            rises, falls = directions(values[start:stop])
            if rises and falls:
                spans[found, 0], spans[found, 1] = start, stop
                found += 1
            elif falls:
                _reverse(values[start:stop])
                _reverse(weights[start:stop])
        elif size <= _VERY_FEW and not weights.size:
            for last in range(start, start + np.uint64(size)):
                value = values[last]
                for at in range(start, last):
                    held = values[at]
                    values[at], value = (held, value) if held < value else (value, held)
                values[last] = value
        elif size > 1:  # A value's place is the number of values that belong before it.
            padded = (size + 7) & -8
            for i in range(padded):
                unsorted[i] = values[start + np.uint64(min(i, size - 1))] if i < size else np.nan
            for i in range(size if weights.size else 0):
                unsorted_weights[i] = weights[start + np.uint64(i)]
            for i in range(size):
                value, before = unsorted[i], np.int32(0)
                for j in range(padded):
                    is_before = (unsorted[j] < value) | ((unsorted[j] == value) & (j < i))
                    before = np.int32(before + is_before)
                values[start + np.uint64(before)] = value
                if weights.size:
                    weights[start + np.uint64(before)] = unsorted_weights[i]
    return spans[:found]


@kernel
def _reverse(values: Array) -> None:
    for i in range(values.size // 2):
        opposite = np.uint64(values.size - 1 - i)
        values[i], values[opposite] = values[opposite], values[i]


@kernel
def _take_both(
    order: Array, first: Array, second: Array, first_out: Array, second_out: Array
) -> None:
    for i in range(order.size):
        at = np.uint64(order[i])
        first_out[i], second_out[i] = first[at], second[at]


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
