"""One histogram as metrics read it, exact or binned; and ways to combine histograms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally.kernels import Array, inner_kernel, kernel
from classtally.state import grid
from classtally.state.exact import ExactScores, offsets_of
from classtally.state.grid import HIGH, LOW, NEGATIVES, POSITIVES
from classtally.state.sorting import sort_order, sort_segments

_NO_HIGHS = np.empty(0)


class Curve(NamedTuple):
    """Ascending scores with their weights (none if all are 1).

    When binned, both sides hold every bin's lowest score, and `highs` its highest.
    """

    negatives: Array
    negative_weights: Array
    positives: Array
    positive_weights: Array
    highs: Array = _NO_HIGHS

    @classmethod
    def of_scores(cls, exact: ExactScores, histogram: int) -> Curve:
        return cls(*exact.segment(2 * histogram), *exact.segment(2 * histogram + 1))

    @classmethod
    def of_bins(cls, bins: Array) -> Curve:
        return cls(bins[LOW], bins[NEGATIVES], bins[LOW], bins[POSITIVES], bins[HIGH])

    @property
    def size(self) -> int:
        return self.negatives.size + self.positives.size

    def as_bins(self) -> Array:
        """The histogram as an array of bins. An exact one has a bin for each distinct score."""
        if self.highs.size:
            return np.array(
                (self.positives, self.highs, self.negative_weights, self.positive_weights)
            )
        return grid.add_scores(grid.NO_BINS, self[:2], self[2:4], False, grid.NO_LIMIT).array

    def mirrored(self, about: float = 0.0) -> Curve:
        """The other class's view of a binary histogram, with scores `about - score`."""

        def mirror(scores: Array) -> Array:
            # Negating is exact in any precision; 1 - p is not.
            return np.subtract(about, scores[::-1], dtype=np.float64 if about else scores.dtype)

        weights = self.positive_weights[::-1].copy(), self.negative_weights[::-1].copy()
        if self.highs.size:
            lows = mirror(self.highs)
            return Curve(lows, weights[0], lows, weights[1], mirror(self.positives))
        return Curve(mirror(self.positives), weights[0], mirror(self.negatives), weights[1])


def pool(curves: Sequence[Curve]) -> Curve:
    """The histogram of all these scores together.

    Bins that overlap are joined, so a fine class loses detail only where a coarse one lies.
    """
    if len(curves) == 1:
        return curves[0]
    if any(curve.highs.size for curve in curves):
        _, negatives, lows, positives, highs = map(np.concatenate, zip(*curves, strict=True))
        bins = np.empty((4, lows.size))
        size = _join_overlaps(sort_order(lows), lows, highs, negatives, positives, bins)
        return Curve.of_bins(bins[:, :size].copy())
    sides = [curve[:2] for curve in curves] + [curve[2:4] for curve in curves]
    scores = np.concatenate([scores for scores, _ in sides])
    weights = np.concatenate([weights for _, weights in sides])
    negative_count = sum(curve.negatives.size for curve in curves)
    offsets = offsets_of([negative_count, scores.size - negative_count])
    sort_segments(scores, offsets, weights)
    return Curve.of_scores(ExactScores(scores, offsets, weights, np.arange(1)), 0)


@inner_kernel
def weight_of(weights: Array, start: int, stop: int) -> float:
    """Of these scores of one side, summed from the top."""
    if not weights.size:
        return float(stop - start)
    total = 0.0
    for i in range(stop - 1, start - 1, -1):
        total += weights[np.uint64(i)]
    return total


@kernel
def _join_overlaps(
    order: Array, lows: Array, highs: Array, negatives: Array, positives: Array, bins: Array
) -> int:
    size = 0
    low = high = -np.inf
    negative = positive = 0.0
    for index in order:
        at = np.uint64(index)
        apart = (size == 0) | (lows[at] > high)
        size += apart
        low = lows[at] if apart else low
        high = max(high, highs[at])
        negative = negatives[at] + negative * (not apart)
        positive = positives[at] + positive * (not apart)
        last = np.uint64(size - 1)
        bins[LOW, last], bins[HIGH, last] = low, high
        bins[NEGATIVES, last], bins[POSITIVES, last] = negative, positive
    return size
