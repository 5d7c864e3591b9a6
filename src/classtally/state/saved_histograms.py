"""Exact scores and bins as flat arrays, and the checks that they pass on loading."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from classtally.codec import Section, require
from classtally.kernels import Array, kernel
from classtally.state import grid
from classtally.state.exact import ExactScores, is_orderly
from classtally.state.grid import HIGH, LOW, NEGATIVES, POSITIVES, Bins, code

_Span = tuple[float, float]  # the lowest and highest valid score


def dump_exact(exact: ExactScores, section: Section) -> None:
    section.put("scores", exact.scores)
    section.put_counts("sizes", np.diff(exact.offsets))
    section.put("weights", exact.weights)


def load_exact(section: Section, groups: int, width: int, span: _Span) -> ExactScores:
    scores = section.take("scores", np.float32, np.float64)
    offsets = section.take_offsets("sizes", 2 * groups * width, scores.size)
    weights = section.take("weights", np.float64)
    require(weights.size in (0, scores.size) and (weights > 0).all(), "weights are wrong")
    require(is_orderly(scores, offsets, *_widened(span)), "scores are out of order or range")
    return ExactScores(scores, offsets, weights, np.arange(groups), True)


def dump_bins(several: Sequence[Bins], section: Section) -> None:
    section.put_counts("sizes", np.array([bins.array.shape[1] for bins in several], np.int64))
    section.put("bins", np.concatenate([bins.array.ravel() for bins in (grid.NO_BINS, *several)]))


def load_bins(
    section: Section, groups: int, limit: int, width: int, folded: bool, span: _Span
) -> list[tuple[Bins, ...]]:
    values = section.take("bins", np.float64)
    require(values.size % 4 == 0, "a bin is cut short")
    offsets = section.take_offsets("sizes", groups * width, values.size // 4)
    if not groups:
        return []
    require(0 < limit >= np.diff(offsets).max(), "a histogram has too many bins")
    arrays = (values[4 * start : 4 * stop] for start, stop in pairwise(offsets.tolist()))
    several = [grid.restore(array.reshape(4, -1), folded) for array in arrays]
    span = _widened(span)
    sound = all(_is_sound(*bins, folded, *span) for bins in several)
    require(sound, "bins are out of order or range, off the grid, or of a wrong weight")
    return [(*several[start : start + width],) for start in range(0, len(several), width)]


def _widened(span: _Span) -> _Span:
    """A float32 score may lie a rounding beyond the range."""
    return min(span[0], float(np.float32(span[0]))), max(span[1], float(np.float32(span[1])))


@kernel
def _is_sound(bins: Array, shift: int, folded: bool, lowest: float, highest: float) -> bool:
    sound = True
    for i in range(bins.shape[1]):
        sound &= (lowest <= bins[LOW, i]) & (bins[LOW, i] <= bins[HIGH, i])
        sound &= (bins[HIGH, i] <= highest) & (bins[NEGATIVES, i] + bins[POSITIVES, i] > 0)
        sound &= (bins[NEGATIVES, i] >= 0) & (bins[POSITIVES, i] >= 0)
    for i in range(bins.shape[1] - 1):
        sound &= code(bins[HIGH, i], folded) >> shift < code(bins[LOW, i + 1], folded) >> shift
    return sound
