"""Adding unsorted scores to bins.

Most scores fall among the cells that earlier ones did. Laid out as a dense table, those cells take
a score for a fraction of what sorting it would cost. Only the rest are sorted.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from classtally.kernels import Array, kernel, parallel_map
from classtally.state import grid
from classtally.state.grid import HIGH, LOW, NEGATIVES, POSITIVES, Bins, Side, code
from classtally.state.runs import Run
from classtally.state.sorting import sort_together

# More bins than this do not fit the processor's cache, and sorting wins.
_MOST_BINS = 1 << 16
# The dense table has up to this many cells for each bin that it starts with.
_CELLS_PER_BIN = 6
# New bins repay a dense table from this many scores a bin.
_GUESSED_FROM = 3
# Their cells are guessed from a sample that fills about this many, and the guess is then checked.
_SAMPLE_CELLS = 256
_SAMPLED_PER_BIN = 4
_BLOCK = 512
_LOWEST_CODE = -(1 << 63) + 1


def absorb(old: Sequence[Bins], runs: Sequence[Run], folded: bool, limit: int) -> tuple[Bins, ...]:
    """Add each histogram of these runs to its bins."""

    def add(job: tuple[int, int]) -> Bins:
        histogram, index = job
        bins, run = old[histogram], runs[index]
        negatives, positives = run.segment(2 * histogram), run.segment(2 * histogram + 1)
        if index:  # Every run starts from the old cells, but the old weights count once.
            bins = Bins(bins.table.copy(), bins.shift)
            bins.table[NEGATIVES:] = 0
        adder = grid.add_scores if run.is_sorted else _add_unsorted
        return adder(bins, negatives, positives, folded, limit)

    jobs = list(product(range(len(old)), range(len(runs))))
    added = parallel_map(add, jobs, 4 * sum(run.scores.size for run in runs))
    merge = partial(grid.merge, folded=folded, limit=limit)
    return tuple(reduce(merge, added[i : i + len(runs)]) for i in range(0, len(jobs), len(runs)))


def needs_sorting(old: Sequence[Bins], limit: int) -> bool:
    """Whether none of these can take scores by a dense table."""
    return limit > _MOST_BINS and not any(0 < bins.table.shape[1] <= _MOST_BINS for bins in old)


def _add_unsorted(bins: Bins, negatives: Side, positives: Side, folded: bool, limit: int) -> Bins:
    size, sides = negatives[0].size + positives[0].size, (negatives, positives)
    if 0 < bins.table.shape[1] <= min(size, _MOST_BINS):
        return _add_densely(bins, bins.table[LOW], 1, sides, folded, limit)
    if not bins.table.size and size > _GUESSED_FROM * limit and limit <= _MOST_BINS:
        # A sample of one score in 2**k fills about as many cells in 2**k, each 2**k times as wide.
        k = max(limit // _SAMPLE_CELLS, 1).bit_length() - 1
        stride = max(size // (_SAMPLED_PER_BIN * limit), 1) << k
        sample = np.concatenate([scores[::stride] for scores, _ in sides])
        sample.sort()
        starts, cells, shift = grid.find_cells(sample, folded, k, (limit + limit // 4) >> k)
        landmarks = sample.take(starts[:cells]).astype(np.float64)
        guess = Bins(bins.table, shift - k)
        table = _add_densely(guess, landmarks, 1 << k, sides, folded, limit).table
        if grid.is_finest(guess := grid.restore(table, folded), folded, limit):
            return guess
    return _add_sorting(bins, [(s.copy(), w.copy()) for s, w in sides], folded, limit)


def _add_densely(
    bins: Bins, landmarks: Array, scale: int, sides: Sequence[Side], folded: bool, limit: int
) -> Bins:
    """Each of the ascending `landmarks` lies among about `scale` cells that will be occupied."""
    rest = [(np.empty_like(scores), np.empty_like(weights)) for scores, weights in sides]
    table, *left = _sift(*bins, landmarks, scale, folded, *sides, *rest)
    rest = [(scores[:n], weights[:n]) for (scores, weights), n in zip(rest, left, strict=True)]
    return _add_sorting(Bins(table, bins.shift), rest, folded, limit)


def _add_sorting(bins: Bins, sides: Sequence[Side], folded: bool, limit: int) -> Bins:
    for scores, weights in sides:
        if scores.size > 1:
            sort_together(scores, weights)
    return grid.add_scores(bins, sides[0], sides[1], folded, limit)


@kernel
def _sift(
    table: Array,
    shift: int,
    landmarks: Array,
    scale: int,
    folded: bool,
    negatives: Side,
    positives: Side,
    other_negatives: Side,
    other_positives: Side,
) -> tuple[Array, int, int]:
    """A table with most scores added, which may be over its limit; and how many others there are.

    Keys crowd in two stretches, one of each sign, so the dense table has a window on each.
    """
    keys = np.empty(landmarks.size, np.int64)
    below_zero = 0
    for i in range(keys.size):
        keys[i] = code(landmarks[i], folded) >> shift
        below_zero += keys[i] < 0
    lowest = _LOWEST_CODE >> shift
    first, first_size = _window(keys[:below_zero], scale, lowest, -1)
    second, second_size = _window(keys[below_zero:], scale, 0, -(lowest + 1))
    windows = first, first_size, second, second_size
    cells = np.empty((first_size + second_size + 1, 4))  # The last stands for all others.
    for at in range(len(cells)):
        cells[at, LOW], cells[at, HIGH] = np.inf, -np.inf
        cells[at, NEGATIVES] = cells[at, POSITIVES] = 0.0
    left = (
        _fill(cells, NEGATIVES, windows, shift, folded, negatives, other_negatives),
        _fill(cells, POSITIVES, windows, shift, folded, positives, other_positives),
    )
    return _collect(cells, windows, table, keys[: table.shape[1]]), left[0], left[1]


@kernel
def _window(keys: Array, scale: int, lowest: int, highest: int) -> tuple[int, int]:
    """The first key and the size of a window around the middle of these."""
    if not keys.size:
        return 0, 0
    bins = scale * keys.size
    middle, reach, margin = keys[keys.size // 2], _CELLS_PER_BIN // 2 * bins, bins // 4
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
        for i in range(block.size):  # on its own, so that it runs on vectors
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
    """The old bins and the occupied cells, as one table."""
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
    table = np.empty((4, count + stray_count))
    j = 0
    for i in range(count + 1):
        while j < stray_count and (i == count or old[LOW, strays[j]] < cells[occupied[i], LOW]):
            for row in range(4):
                table[row, i + j] = old[row, strays[j]]
            j += 1
        for row in range(4 if i < count else 0):
            table[row, np.uint64(i + j)] = cells[occupied[i], row]
    return table
