"""The grid of floating point, and binning sorted scores on it.

Every score has a 64-bit code that orders as the scores do. A cell of the grid is the codes that
agree but for their last `shift` bits, so finer cells nest in coarser ones. A histogram uses the
smallest shift at which it occupies at most `limit` cells, which depends only on its set of scores.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from classtally.kernels import Array, kernel, parallel_map

# The rows of an array of bins.
LOW, HIGH, NEGATIVES, POSITIVES = range(4)
NO_LIMIT = 1 << 62

_MAGNITUDE = (1 << 63) - 1
_HALF_RANGE = 1 << 62
_STRETCH = 1 << 17

Side = tuple[Array, Array]  # scores, and their weights if any


class Bins(NamedTuple):
    """One histogram: each bin's lowest and highest score and its two weights, ascending."""

    array: Array  # (4, bins)
    shift: int


NO_BINS = Bins(np.empty((4, 0)), 0)


def add_scores(bins: Bins, negatives: Side, positives: Side, folded: bool, limit: int) -> Bins:
    """Add sorted scores. `folded` is for probabilities."""
    if max(negatives[0].size, positives[0].size) <= 2 * max(_STRETCH, limit):
        return Bins(*_add_sides(*bins, negatives, positives, folded, limit))
    for side, (scores, weights) in ((NEGATIVES, negatives), (POSITIVES, positives)):
        if scores.size:
            added = _bin_stretches(scores, weights, side, folded, bins.shift, limit)
            bins = merge(added, bins, folded, limit)
    return bins


def merge(ours: Bins, theirs: Bins, folded: bool, limit: int) -> Bins:
    shift = max(ours.shift, theirs.shift)
    return Bins(*_merge_bins(ours.array, theirs.array, folded, shift, limit))


def restore(bins: Array, folded: bool) -> Bins:
    """The bins of a saved array. A shift above 0 was needed, so some bin spans its last bit."""
    return Bins(bins, _widest_bin(bins, folded))


def _bin_stretches(
    scores: Array, weights: Array, side: int, folded: bool, shift: int, limit: int
) -> Bins:
    """Many scores are binned in stretches that fit the cache. A cell may then have two bins."""
    # All the scores need at least the shift that some of them do.
    shift = _find_cells(scores[:: scores.size // (2 * limit) or 1].copy(), folded, shift, limit)[2]

    def bin_stretch(start: int) -> tuple[Array, int]:
        stretch = slice(start, start + _STRETCH)
        return _bin_scores(scores[stretch], weights[stretch], side, folded, shift, limit)

    arrays, shifts = zip(
        *parallel_map(bin_stretch, range(0, scores.size, _STRETCH), scores.size), strict=True
    )
    return Bins(np.concatenate(arrays, axis=1), max(shifts))


@kernel
def code(score: float, folded: bool) -> int:
    """Probabilities crowd at both ends, so above 0.5 their code is that of the distance from 1."""
    upper = folded & (score > 0.5)
    bits = np.float64(score - 1.0 if upper else score + 0.0).view(np.int64)
    ordered = bits ^ ((bits >> 63) & _MAGNITUDE)
    return int(ordered + (_HALF_RANGE if upper else -_HALF_RANGE if folded else 0))


@kernel
def _bit_length(changed: np.uint64) -> int:
    """Of the bits in which two codes differ: the smallest shift that puts both in one cell."""
    return 64 - int(np.int64(leading_zeros(changed)))


@kernel
def _widest_bin(bins: Array, folded: bool) -> int:
    changed = 0
    for i in range(bins.shape[1]):
        changed |= code(bins[LOW, i], folded) ^ code(bins[HIGH, i], folded)
    return min(_bit_length(np.uint64(changed)), 63)


@kernel
def _find_cells(scores: Array, folded: bool, shift: int, limit: int) -> tuple[Array, int, int]:
    """Where each cell starts among sorted scores, the number of cells, and the shift used."""
    size = scores.size
    changes = np.empty(size, np.uint64)  # the bits in which a code differs from the next
    for i in range(size):
        changes[i] = code(np.float64(scores[i]), folded)
    cells = min(size, 1)
    for i in range(size - 1):
        changes[i] ^= changes[i + 1]
        cells += changes[i] >> np.uint64(shift) != 0
    if cells > limit:
        joined_at = np.zeros(65, np.int64)
        for i in range(size - 1):
            joined_at[np.uint64(_bit_length(changes[i]))] += 1
        while cells > limit:
            shift += 1
            cells -= joined_at[shift]
    starts = np.arange(cells + 1)
    found = 1
    for i in range(size - 1 if cells < size else 0):
        starts[np.uint64(found)] = i + 1
        found += changes[i] >> np.uint64(shift) != 0
    starts[cells] = size
    return starts, cells, shift


@kernel
def _add_sides(
    bins: Array, shift: int, negatives: Side, positives: Side, folded: bool, limit: int
) -> tuple[Array, int]:
    low_side, shift = _bin_scores(*negatives, NEGATIVES, folded, shift, limit)
    high_side, shift = _bin_scores(*positives, POSITIVES, folded, shift, limit)
    added, shift = _merge_bins(low_side, high_side, folded, shift, limit)
    return _merge_bins(bins, added, folded, shift, limit) if bins.size else (added, shift)


@kernel
def _bin_scores(
    scores: Array, weights: Array, side: int, folded: bool, shift: int, limit: int
) -> tuple[Array, int]:
    starts, cells, shift = _find_cells(scores, folded, shift, limit)
    bins = np.zeros((4, cells))
    for cell in range(cells):
        start, stop = starts[cell], starts[cell + 1]
        bins[LOW, cell], bins[HIGH, cell] = scores[start], scores[stop - 1]
        weight = 0.0 if weights.size else float(stop - start)
        for i in range(start, stop if weights.size else start):
            weight += weights[i]
        bins[side, cell] = weight
    return bins, shift


@kernel
def _merge_bins(
    ours: Array, theirs: Array, folded: bool, shift: int, limit: int
) -> tuple[Array, int]:
    both = _interleave(ours, theirs) if theirs.size else ours
    starts, cells, shift = _find_cells(both[LOW], folded, shift, limit)
    if cells == both.shape[1]:
        return both, shift
    bins = np.zeros((4, cells))
    for cell in range(cells):
        bins[LOW, cell], bins[HIGH, cell] = both[LOW, np.uint64(starts[cell])], -np.inf
    at = np.uint64(0)
    for i in range(both.shape[1]):  # One flat loop: a loop for each cell would mispredict.
        at += np.uint64(i == starts[at + np.uint64(1)])
        bins[HIGH, at] = max(bins[HIGH, at], both[HIGH, i])
        bins[NEGATIVES, at] += both[NEGATIVES, i]
        bins[POSITIVES, at] += both[POSITIVES, i]
    return bins, shift


@kernel
def _interleave(ours: Array, theirs: Array) -> Array:
    """The bins of both in the order of their lowest scores."""
    our_size, their_size = ours.shape[1], theirs.shape[1]
    both = np.empty((4, our_size + their_size))
    i = j = 0
    while i < our_size or j < their_size:
        next_of_theirs = theirs[LOW, np.uint64(j)] if j < their_size else np.inf
        while i < our_size and ours[LOW, np.uint64(i)] <= next_of_theirs:
            for row in range(4):
                both[row, np.uint64(i + j)] = ours[row, np.uint64(i)]
            i += 1
        if j < their_size:
            for row in range(4):
                both[row, np.uint64(i + j)] = theirs[row, np.uint64(j)]
            j += 1
    return both
