"""The parts of all rows but one replicate's, for each replicate in turn: the jackknife's input.

Sums are subtracted. Histograms are first put on a few hundred common points, so that the work does
not grow with the rows. A small sample has a point at each of its scores, and so loses nothing.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from classtally.kernels import Array, inner_kernel, kernel, parallel_map
from classtally.state.budget import Binning
from classtally.state.curves import Curve
from classtally.state.exact import ExactScores, offsets_of
from classtally.state.grid import HIGH, LOW, NEGATIVES
from classtally.state.histograms import Histograms
from classtally.state.sums import Entries, Sums, sums_at

# The scores of each side that become edges. Many histograms share a total, down to the fewest.
_MOST_EDGES, _TOTAL_EDGES = 256, 1 << 13
_FEWEST_EDGES = 16, 64  # of negatives, and of positives


class LeftOutSums:
    def __init__(self, replicates: Sums) -> None:
        self._replicates, (cells, self._values) = replicates, replicates.totals
        self._owners, cells = np.divmod(cells, replicates.size)
        self._cells, self._places = np.unique(cells, return_inverse=True)
        self._totals = sums_at(self._places, self._values)
        self.size = self._cells.size  # the values that each replicate takes

    def part(self, some: range) -> Any:
        """The part with a group for each of these replicates, which has all rows but its own."""
        own = slice(*self._owners.searchsorted((some.start, some.stop)))
        rest = np.tile(self._totals, (len(some), 1))
        with np.errstate(invalid="ignore"):  # A log loss may be infinite.
            rest[self._owners[own] - some.start, self._places[own]] -= self._values[own]
        cells = np.arange(len(some))[:, None] * self._replicates.size + self._cells
        return type(self._replicates)(
            self._replicates.size, Entries(cells[rest != 0], rest[rest != 0])
        )


class _Side(NamedTuple):
    points: Array
    weights: Array  # (replicates, points), without each replicate


class LeftOutHistograms:
    def __init__(self, replicates: Histograms, whole: Histograms) -> None:
        """`whole` has one group, of the same rows."""
        self._replicates, width = replicates, replicates.width
        most = [min(max(_TOTAL_EDGES // width, least), _MOST_EDGES) for least in _FEWEST_EDGES]
        edges = _edges(whole, most)
        pairs = parallel_map(
            lambda index: _sides(replicates, index, edges[index]),
            range(width),
            replicates.exact[0].scores.size + 4096 * width * len(replicates.bins),
        )
        self._sides = [side for pair in pairs for side in pair]
        self._points = np.concatenate([side.points for side in self._sides])
        self.size = self._points.size

    def part(self, some: range) -> Any:
        """The part with a group for each of these replicates, which has all rows but its own."""
        like, count = self._replicates, len(some)
        weights = np.concatenate([s.weights[some.start : some.stop] for s in self._sides], 1)
        offsets = offsets_of(np.tile([side.points.size for side in self._sides], count))
        points = np.tile(self._points, count)
        exact = ExactScores(points, offsets, weights.ravel(), np.arange(count), True)
        return type(like)(like.width, like.folded, Binning(count), (exact,), is_settled=True)


def _edges(whole: Histograms, most: list[int]) -> list[Array]:
    """Each histogram's distinct edges, from its lowest score to its highest."""
    if whole.bins:
        return [_edges_of_bins(whole.curve(index), most) for index in range(whole.width)]
    scores, offsets, _, _, _ = whole.exact[0]
    edges = np.full((whole.width, sum(most)), np.nan)
    for side, own in enumerate(np.hsplit(edges, most[:1])):
        starts, sizes = offsets[side:-1:2, None], np.diff(offsets)[side::2, None]
        spread = (_shares(most[side]) * (sizes - 1) + 0.5).astype(np.intp)
        places = np.where(sizes > most[side], spread, np.arange(most[side]))
        own[places < sizes] = scores.take((starts + places)[places < sizes])
    edges.sort(1)
    is_new = ~np.isnan(edges)
    is_new[:, 1:] &= edges[:, 1:] != edges[:, :-1]
    return np.split(edges[is_new], is_new.sum(1).cumsum()[:-1])


def _edges_of_bins(curve: Curve, most: list[int]) -> Array:
    edges = [curve.highs[-1:]]
    for (scores, weights), count in zip((curve[:2], curve[2:4]), most, strict=True):
        scores, reached = scores[weights > 0], weights[weights > 0].cumsum()
        if scores.size > count:
            scores = scores.take(reached.searchsorted(_shares(count) * reached[-1]))
        edges.append(scores)
    return np.unique(np.concatenate(edges))


@cache
def _shares(count: int) -> Array:
    """How much of a side lies below each of its edges. They crowd at the ends."""
    return np.asarray((1 - np.cos(np.arange(count) * (np.pi / (count - 1)))) / 2)


def _sides(replicates: Histograms, index: int, edges: Array) -> list[_Side]:
    """One histogram's two sides, on a point at each edge and one between each two."""
    cells = np.zeros((2, replicates.binning.group_count, 2 * edges.size))
    scores, offsets, weights, _, _ = replicates.exact[0]
    _add_exact(scores, offsets, weights, index, replicates.width, edges, cells)
    for group, (own,) in replicates.bins.items():
        _add_bins(own[index].array, group, edges, cells)
    return [_Side(*_without_each(edges, side)) for side in cells]


@kernel
def _without_each(edges: Array, cells: Array) -> tuple[Array, Array]:
    points, totals = np.empty(cells.shape[1]), np.zeros(cells.shape[1])
    for at in range(edges.size):
        points[2 * at] = edges[at]
        points[2 * at + 1] = edges[at] / 2 + edges[min(at + 1, edges.size - 1)] / 2
    for group in range(len(cells)):
        for at in range(points.size):
            totals[at] += cells[group, at]
    used = np.flatnonzero(totals)
    rest = np.empty((len(cells), used.size))
    for group in range(len(cells)):
        for at in range(used.size):
            rest[group, at] = totals[np.uint64(used[at])] - cells[group, np.uint64(used[at])]
    return points[used], rest


@kernel
def _add_exact(
    scores: Array,
    offsets: Array,
    weights: Array,
    index: int,
    width: int,
    edges: Array,
    cells: Array,
) -> None:
    for group in range(cells.shape[1]):
        for side in range(2):
            segment = 2 * (group * width + index) + side
            own = slice(offsets[segment], offsets[segment + 1])
            _add_scores(scores[own], weights[own], edges, cells[side, group])


@inner_kernel
def _add_scores(scores: Array, weights: Array, edges: Array, cells: Array) -> None:
    """Cell `2 * e` has the scores that equal edge `e`, and the next those up to the next edge."""
    start = 0
    for cell in range(cells.size - 1 if scores.size else 0):
        edge, stop = edges[(cell + 1) // 2], start
        if cell % 2:
            while stop < scores.size and scores[np.uint64(stop)] < edge:
                stop += 1
        else:
            while stop < scores.size and scores[np.uint64(stop)] <= edge:
                stop += 1
        cells[cell] = 0 if weights.size else stop - start
        for i in range(start, stop if weights.size else start):
            cells[cell] += weights[i]
        start = stop


@kernel
def _add_bins(bins: Array, group: int, edges: Array, cells: Array) -> None:
    """As `_add_scores`. A bin's weight is taken to be spread evenly over it."""
    first = 0
    for i in range(bins.shape[1]):
        low, high = bins[LOW, i], bins[HIGH, i]
        while first + 1 < edges.size and edges[first + 1] <= low:
            first += 1
        if not 0 < high - low < np.inf:
            for side in range(2):
                cells[side, group, 2 * first + (low > edges[first])] += bins[NEGATIVES + side, i]
            continue
        at, start = first, low
        while start < high:
            stop = min(edges[at + 1], high) if at + 1 < edges.size else high
            for side in range(2):
                share = (stop - start) / (high - low)
                cells[side, group, 2 * at + 1] += share * bins[NEGATIVES + side, i]
            at, start = at + 1, stop
