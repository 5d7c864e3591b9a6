"""Adding unsorted scores to bins.

Most scores fall in the same cells of the grid as earlier ones did. Laid out as a dense array, those
cells take a score for a fraction of what sorting it would cost. Only the rest are sorted.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from classtally.kernels import Array, kernel, parallel_map
from classtally.state import grid
from classtally.state.exact import ExactScores
from classtally.state.grid import HIGH, LOW, NEGATIVES, POSITIVES, Bins, Side, code
from classtally.state.sorting import sort_together

# More bins than this do not fit the processor's cache, and sorting wins.
_MOST_BINS = 1 << 16
# The dense array has up to this many cells for each bin that it starts with.
_CELLS_PER_BIN = 6
_BLOCK = 512
_LOWEST_CODE = -(1 << 63) + 1


def absorb(
    old: Sequence[Bins], several: Sequence[ExactScores], folded: bool, limit: int
) -> tuple[Bins, ...]:
    """Add the scores of each histogram to its bins."""

    def add(job: tuple[int, int]) -> Bins:
        histogram, index = job
        bins, exact = old[histogram], several[index]
        negatives, positives = exact.segment(2 * histogram), exact.segment(2 * histogram + 1)
        if not negatives[0].size + positives[0].size and not index:
            return bins
        if index:  # Each starts from the old cells, but the old weights count once.
            bins = Bins(bins.array.copy(), bins.shift)
            bins.array[NEGATIVES:] = 0
        adder = grid.add_scores if exact.is_sorted else _add_unsorted
        return adder(bins, negatives, positives, folded, limit)

    count, jobs = len(several), list(product(range(len(old)), range(len(several))))
    added = parallel_map(add, jobs, 4 * sum(exact.scores.size for exact in several))
    merge = partial(grid.merge, folded=folded, limit=limit)
    return tuple(reduce(merge, added[i : i + count]) for i in range(0, len(jobs), count))


def needs_sorting(old: Sequence[Bins]) -> bool:
    """Whether none of these can take scores by a dense array."""
    return not any(0 < bins.array.shape[1] <= _MOST_BINS for bins in old)


def _add_unsorted(bins: Bins, negatives: Side, positives: Side, folded: bool, limit: int) -> Bins:
    sides = negatives, positives
    if 0 < bins.array.shape[1] <= min(negatives[0].size + positives[0].size, _MOST_BINS):
        rest = [(np.empty_like(scores), np.empty_like(weights)) for scores, weights in sides]
        array, *left = _sift(*bins, folded, *sides, *rest)
        bins = Bins(array, bins.shift)
        rest = [(scores[:n], weights[:n]) for (scores, weights), n in zip(rest, left, strict=True)]
    else:
        rest = [(scores.copy(), weights.copy()) for scores, weights in sides]
    for scores, weights in rest:
        if scores.size > 1:
            sort_together(scores, weights)
    return grid.add_scores(bins, rest[0], rest[1], folded, limit)


@kernel
def _sift(
    bins: Array,
    shift: int,
    folded: bool,
    negatives: Side,
    positives: Side,
    other_negatives: Side,
    other_positives: Side,
) -> tuple[Array, int, int]:
    """The bins with most scores added, which may be too many; and how many others there are.

    Keys crowd in two stretches, one of each sign, so the dense array has a window on each.
    """
    keys = np.empty(bins.shape[1], np.int64)
    below_zero = 0
    for i in range(keys.size):
        keys[i] = code(bins[LOW, i], folded) >> shift
        below_zero += keys[i] < 0
    lowest = _LOWEST_CODE >> shift
    first, first_size = _window(keys[:below_zero], lowest, -1)
    second, second_size = _window(keys[below_zero:], 0, -(lowest + 1))
    windows = first, first_size, second, second_size
    cells = np.empty((first_size + second_size + 1, 4))  # The last stands for all others.
    for at in range(len(cells)):
        cells[at, LOW], cells[at, HIGH] = np.inf, -np.inf
        cells[at, NEGATIVES] = cells[at, POSITIVES] = 0.0
    left = (
        _fill(cells, NEGATIVES, windows, shift, folded, negatives, other_negatives),
        _fill(cells, POSITIVES, windows, shift, folded, positives, other_positives),
    )
    return _collect(cells, windows, bins, keys), left[0], left[1]


@kernel
def _window(keys: Array, lowest: int, highest: int) -> tuple[int, int]:
    """The first key and the size of a window around the middle of these."""
    if not keys.size:
        return 0, 0
    middle, reach, margin = keys[keys.size // 2], _CELLS_PER_BIN // 2 * keys.size, keys.size // 4
    down = min(min(middle - keys[0], reach) + margin, middle - lowest)
    up = min(min(keys[-1] - middle, reach) + margin, highest - middle)
    return middle - down, down + up + 1


@kernel
def _place(key: int, windows: tuple[int, int, int, int]) -> int:
    first, first_size, second, second_size = windows
    if np.uint64(key - first) < np.uint64(first_size):
        return key - first
    inside = np.uint64(key - second) < np.uint64(second_size)
    return first_size + (key - second if inside else second_size)


@kernel
def _fill(
    cells: Array,
    side: int,
    windows: tuple[int, int, int, int],
    shift: int,
    folded: bool,
    given: Side,
    others: Side,
) -> int:
    scores, weights = given
    other_scores, other_weights = others
    flat, elsewhere = cells.reshape(cells.size), 4 * (len(cells) - 1)
    lows, highs, totals = flat[LOW:], flat[HIGH:], flat[side:]
    places = np.empty(_BLOCK, np.uint32)
    left = 0
    for start in range(0, scores.size, _BLOCK):
        block = scores[start : start + _BLOCK]
        for i in range(block.size):
            places[i] = 4 * _place(code(np.float64(block[i]), folded) >> shift, windows)
        totals[elsewhere] = 0.0
        for i in range(block.size):
            at, score = places[i], np.float64(block[i])
            low, high, total = lows[at], highs[at], totals[at]
            lows[at] = low if low < score else score
            highs[at] = high if high > score else score
            totals[at] = total + (weights[np.uint64(start + i)] if weights.size else 1.0)
        for i in range(block.size if totals[elsewhere] else 0):
            if places[i] == elsewhere:
                other_scores[left] = block[i]
                if weights.size:
                    other_weights[left] = weights[start + i]
                left += 1
    return left


@kernel
def _collect(cells: Array, windows: tuple[int, int, int, int], old: Array, keys: Array) -> Array:
    """The old bins and the occupied cells, as one array."""
    elsewhere = len(cells) - 1
    strays = np.empty(keys.size, np.int64)
    stray_count = 0
    for i in range(keys.size):
        at = np.uint64(_place(keys[i], windows))
        if at == elsewhere:
            strays[stray_count] = i
            stray_count += 1
        cells[at, LOW] = min(cells[at, LOW], old[LOW, i])
        cells[at, HIGH] = max(cells[at, HIGH], old[HIGH, i])
        cells[at, NEGATIVES] += old[NEGATIVES, i]
        cells[at, POSITIVES] += old[POSITIVES, i]
    occupied = np.empty(elsewhere + 1, np.uint64)
    count = 0
    for cell in range(elsewhere):
        occupied[np.uint64(count)] = cell
        count += cells[cell, LOW] <= cells[cell, HIGH]
    bins = np.empty((4, count + stray_count))
    j = 0
    for i in range(count + 1):
        while j < stray_count and (i == count or old[LOW, strays[j]] < cells[occupied[i], LOW]):
            for row in range(4):
                bins[row, i + j] = old[row, strays[j]]
            j += 1
        for row in range(4 if i < count else 0):
            bins[row, np.uint64(i + j)] = cells[occupied[i], row]
    return bins
