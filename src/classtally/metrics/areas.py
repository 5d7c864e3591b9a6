"""ROC-AUC and average precision, with their bounds, from one pass down a histogram."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally.kernels import Array, inner_kernel, kernel, parallel_map, thread_shares
from classtally.metrics.measurement import BASELINE, HIGH, LOW, VALUE
from classtally.state.curves import Curve, weight_of
from classtally.state.histograms import Histograms

# An outline follows a curve at this many points, evenly spread over its positives.
OUTLINE_POINTS = 128

# A long curve is shared among threads in pieces that depend on its size alone, as its sums then do.
_PIECE = 1 << 15
_MOST_PIECES = 8
_OUTLINE_SHAPE, _SUMS = (2 * OUTLINE_POINTS + 3, 2), 12


class Areas(NamedTuple):
    """ROC-AUC and AP of several curves, which are the last axis."""

    roc: Array  # figures
    ap: Array  # figures
    roc_variance: Array  # DeLong's; it means nothing for weighted rows or with max_fpr
    smaller_side: Array  # the weight of the positives or of the negatives
    larger_side: Array
    outlines: list[Array]  # each (groups, 2): negatives and positives, from the top score down

    def reshaped(self, groups: tuple[int, ...]) -> Areas:
        """With the figures of each group's curves along their own axis."""
        return self._replace(
            roc=self.roc.reshape(4, *groups, -1), ap=self.ap.reshape(4, *groups, -1)
        )


def areas(curves: Sequence[Curve], max_fpr: float = 1.0) -> Areas:
    def scan(job: tuple[int, int, int]) -> tuple[tuple[float, ...], Array]:
        outline = np.empty(_OUTLINE_SHAPE)
        curve = curves[job[0]]
        highs = curve.highs if curve.highs.size else None
        sums, used = _scan(*curve[:4], highs, job[1], job[2], max_fpr, outline)
        return sums, outline[:used].copy()

    jobs, work = [], 0
    for at, curve in enumerate(curves):
        pieces = 1 if curve.highs.size else min(curve.positives.size // _PIECE + 1, _MOST_PIECES)
        jobs += [(at, piece, pieces) for piece in range(pieces)]
        work += curve.positives.size
    sums: list[tuple[float, ...]] = []
    outlines: list[Array] = []
    for (_, piece, _), (more, outline) in zip(
        jobs, parallel_map(scan, jobs, 8 * work), strict=True
    ):
        if piece:
            more = (*more[:3], *np.add(sums.pop()[3:], more[3:]))
            outline = np.concatenate((outlines.pop(), outline))
        sums.append(more)
        outlines.append(outline)
    return _areas(np.array(sums), max_fpr, outlines)


def areas_of_groups(histograms: Histograms, columns: Sequence[int], max_fpr: float) -> Areas:
    """The areas of these histograms in every group, with no outlines. Exact ones take one call."""
    groups, exact = histograms.binning.group_count, histograms.exact[0]
    wanted = (np.arange(groups)[:, None] * histograms.width + np.array(columns)).ravel()
    sums, work = np.empty((wanted.size, _SUMS)), 4 * exact.scores.size
    parallel_map(
        lambda share: _scan_exact(*exact[:3], wanted[share], max_fpr, sums[share]),
        thread_shares(wanted.size, work),
        work,
    )

    def scan_bins(group: int) -> None:
        for at, column in enumerate(columns, group * len(columns)):
            sums[at] = _scan(*histograms.curve(column, group), 0, 1, max_fpr, np.empty((1, 2)))[0]

    work = 16 * len(histograms.bins) * len(columns) * histograms.binning.limit
    parallel_map(scan_bins, [*histograms.bins], work)
    return _areas(sums, max_fpr, [])


def _areas(sums: Array, max_fpr: float, outlines: list[Array]) -> Areas:
    found = _finish(sums, max_fpr)
    return Areas(found[:4], found[4:8], found[8], found[9], found[10], outlines)


@kernel
def _scan_exact(
    scores: Array, offsets: Array, weights: Array, histograms: Array, max_fpr: float, sums: Array
) -> None:
    outline = np.empty((1, 2))
    for at in range(histograms.size):
        first = 2 * histograms[at]
        start, middle, stop = offsets[first], offsets[first + 1], offsets[first + 2]
        negatives = scores[start:middle], weights[start:middle]
        positives = scores[middle:stop], weights[middle:stop]
        found, _ = _scan(*negatives, *positives, None, 0, 1, max_fpr, outline)
        for i in range(_SUMS):
            sums[at, i] = found[i]


@kernel
def _finish(sums: Array, max_fpr: float) -> Array:
    """The arrays of `Areas`, stacked, from each curve's sums. 0 / 0 makes an undefined one NaN."""
    found = np.empty((11, len(sums)))
    roc, ap = found[:4], found[4:8]
    for at in range(len(sums)):
        all_p, all_n, unit, tp, lost, lost_below, lost_above = sums[at, :7]
        precision, below, above, positive_squares, negative_squares = sums[at, 7:]
        pairs = tp * (all_n * max_fpr)
        for row, less, more in (
            (VALUE, 0.0, 0.0),
            (LOW, lost_above, -below),
            (HIGH, -lost_below, above),
        ):
            area = (pairs - (lost + less)) / pairs
            if max_fpr < 1:  # McClish's standardisation, under which chance is still 0.5
                area = 0.5 + 0.5 * (area - max_fpr / 2) / (1 - max_fpr / 2)
            roc[row, at], ap[row, at] = _within_unit(area), _within_unit((precision + more) / tp)
        roc[BASELINE, at], ap[BASELINE, at] = 0.5, all_p / (all_p + all_n)
        missed = (1 - roc[VALUE, at]) ** 2
        variance = (positive_squares / (all_p * all_n**2) - missed) / (all_p / unit - 1)
        variance += (negative_squares / (all_n * all_p**2) - missed) / (all_n / unit - 1)
        found[8, at] = variance if min(all_p, all_n) > unit else np.nan
        found[9, at], found[10, at] = min(all_p, all_n) / unit, max(all_p, all_n) / unit
    return found


@kernel
def _within_unit(value: float) -> float:
    return 0.0 if value < 0 else 1.0 if value > 1 else value


@inner_kernel
def _first_above(scores: Array, stop: int, score: float) -> tuple[int, int]:
    """Where the scores above `score` start within `scores[:stop]`, and a `stop` for lower ones.

    `stop` moves only by whole blocks, so one search need not wait for the count of the last.
    """
    stride = 32
    while stop >= 32 and scores[np.uint64(stop - 32)] > score:
        stride = 2 * stride if stop >= 2 * stride and scores[stop - 2 * stride] > score else 32
        stop -= stride
    above, start = np.int32(0), np.uint64(max(stop - 32, 0))
    for i in range(np.uint64(stop) - start):  # Counting has no branch to mispredict.
        above = np.int32(above + (scores[start + i] > score))
    return stop - int(above), stop


@inner_kernel
def _first_reaching(scores: Array, score: float) -> int:
    low, high = 0, scores.size
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if scores[middle] < score else (low, middle)
    return low


@inner_kernel
def _piece_start(positives: Array, piece: int, pieces: int) -> int:
    """Pieces run downward, and never part a tie."""
    at = positives.size * (pieces - piece) // pieces
    return _first_reaching(positives, positives[at]) if 0 < at < positives.size else at


@kernel
def _mixed_precision(p: float, n: float, tp: float, fp: float) -> tuple[float, float, float]:
    """A bin's share of `positives * AP` if evenly mixed, and its least and greatest."""
    above, rate = tp + fp, p / (p + n)
    even = rate * (p + (tp - rate * above) * math.log1p((p + n) / above)) if above else rate * p
    least = p - (fp + n) * math.log1p(p / (above + n)) if above + n else p
    greatest = p * (tp + p) / (above + p)
    return min(max(even, least), greatest), least, greatest


@inner_kernel
def _scan(
    negatives: Array,
    negative_weights: Array,
    positives: Array,
    positive_weights: Array,
    highs: Array | None,
    piece: int,
    pieces: int,
    max_fpr: float,
    outline: Array,
) -> tuple[tuple[float, ...], int]:
    """The sums of one piece of a curve, counted from the top, and the rows of `outline` used.

    An exact curve has None for `highs`, which compiles it without the code for bins.
    """
    all_p = weight_of(positive_weights, 0, positives.size)
    all_n = weight_of(negative_weights, 0, negatives.size)
    # Scaling by a power of two is exact, and keeps products of extreme weights in range.
    is_weighted = positive_weights.size + negative_weights.size
    unit = math.ldexp(1.0, min(-math.frexp(all_p + all_n)[1], 1000)) if is_weighted else 1.0
    all_p, all_n = all_p * unit, all_n * unit
    window = all_n * max_fpr
    i, last = _piece_start(positives, piece, pieces), _piece_start(positives, piece + 1, pieces)
    j = _first_reaching(negatives, positives[i]) if i < positives.size else negatives.size
    tp = marked_tp = weight_of(positive_weights, i, positives.size) * unit
    fp = marked_fp = weight_of(negative_weights, j, negatives.size) * unit
    lost = lost_below = lost_above = ap = ap_below = ap_above = ap_part = 0.0
    positive_squares = negative_squares = found = mark = 0.0
    groups, searched = 0, j
    while i > last:
        stop, score = i, positives[np.uint64(i - 1)]
        i -= 1
        while i and positives[np.uint64(i - 1)] == score:
            i -= 1
        p = weight_of(positive_weights, i, stop) * unit
        if p == 0:
            continue
        if highs is None:  # Both sides of a binned curve have the same scores.
            stop, searched = _first_above(negatives, searched, score)
        passed = weight_of(negative_weights, stop, j) * unit
        j = stop
        while j and negatives[np.uint64(j - 1)] == score:
            j -= 1
        n = weight_of(negative_weights, j, stop) * unit
        fp += passed

        # The ROC area is summed as what is lost: the negatives that outrank each positive.
        if fp + n <= window:
            outranked = fp + n / 2
        else:
            inside = max(window - fp, 0.0)
            outranked = window - (inside * inside / (2 * n) if inside else 0.0)
        lost += p * outranked
        positive_squares += p * outranked**2
        negative_squares += passed * (all_p - tp) ** 2 + n * (all_p - tp - p / 2) ** 2
        if highs is not None and highs[np.uint64(i)] > score:
            lost_above += p * (min(fp + n, window) - outranked)
            lost_below += p * (outranked - min(fp, window))
            even, least, greatest = _mixed_precision(p, n, tp, fp)
            ap_part += even
            ap_below += even - least
            ap_above += greatest - even
        else:
            ap_part += p * ((tp + p) / (tp + p + fp + n))

        if tp + p >= mark and groups + 1 < len(outline):
            outline[groups, 0], outline[groups, 1] = (
                (fp - marked_fp) / unit,
                (tp - marked_tp) / unit,
            )
            outline[groups + 1, 0], outline[groups + 1, 1] = n / unit, p / unit
            groups += 2
            marked_tp, marked_fp = tp + p, fp + n
            mark = (math.floor(marked_tp / all_p * OUTLINE_POINTS) + 1) * all_p / OUTLINE_POINTS
            ap, ap_part = ap + ap_part, 0.0  # Summing in stretches keeps rounding small.
        tp += p
        found += p
        fp += n
    outline[groups, 0], outline[groups, 1] = (fp - marked_fp) / unit, (tp - marked_tp) / unit
    return (
        all_p, all_n, unit,
        found, lost, lost_below, lost_above, ap + ap_part, ap_below, ap_above,
        positive_squares, negative_squares,
    ), groups + 1  # fmt: skip
