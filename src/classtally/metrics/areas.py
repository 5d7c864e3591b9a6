"""ROC-AUC and average precision, with their bounds, from one pass down a histogram."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from classtally.kernels import Array, kernel, parallel_map
from classtally.state.curves import Curve, weight_of
from classtally.state.runs import offsets_of

# An outline follows a curve at this many points, evenly spread over its positives.
OUTLINE_POINTS = 128

# A long curve is shared among threads in pieces that depend on its size alone, as its sums then do.
_PIECE = 1 << 16
_MOST_PIECES = 8


class Areas(NamedTuple):
    """Of several curves. `roc` and `ap` are (3, curves): the value, then its two bounds."""

    roc: Array
    ap: Array
    roc_variance: Array  # DeLong's; it means nothing for weighted rows or with max_fpr
    outlines: list[Array]  # each (groups, 2): negatives and positives, from the top score down


def areas(curves: Sequence[Curve], max_fpr: float = 1.0) -> Areas:
    def measure(job: tuple[Curve, int, int]) -> tuple[tuple[float, ...], Array]:
        curve, piece, pieces = job
        outline = np.empty((2 * OUTLINE_POINTS + 3, 2))
        sums, groups = _scan(*curve, piece, pieces, max_fpr, outline)
        return sums, outline[:groups].copy()

    counts = [
        1 if c.highs.size else min(c.positives.size // _PIECE + 1, _MOST_PIECES) for c in curves
    ]
    jobs = [(c, piece, n) for c, n in zip(curves, counts, strict=True) for piece in range(n)]
    work = sum(curve.positives.size for curve in curves)
    each, outlines = zip(*parallel_map(measure, jobs, 8 * work), strict=True)
    starts = offsets_of(counts)
    sums = np.array(each)
    all_p, all_n, unit = sums[starts[:-1], :3].T
    tp, lost, lost_below, lost_above, ap, ap_below, ap_above, *squares = np.add.reduceat(
        sums[:, 3:], starts[:-1]
    ).T
    with np.errstate(all="ignore"):  # 0 / 0 is what makes an undefined curve NaN.
        pairs = tp * (all_n * max_fpr)
        roc = (pairs - np.array((lost, lost + lost_above, lost - lost_below))) / pairs
        ap = np.array((ap, ap - ap_below, ap + ap_above)) / tp
        sides = np.array((all_p, all_n))
        variance = (
            (squares / (sides * sides[::-1] ** 2) - (1 - roc[0]) ** 2) / (sides / unit - 1)
        ).sum(0)
    if max_fpr < 1:  # McClish's standardisation, under which chance is still 0.5
        roc = 0.5 + 0.5 * (roc - max_fpr / 2) / (1 - max_fpr / 2)
    return Areas(
        roc.clip(0, 1),
        ap.clip(0, 1),
        np.where(sides.min(0) > unit, variance, np.nan),
        [
            outlines[a] if b - a == 1 else np.concatenate(outlines[a:b])
            for a, b in pairwise(starts.tolist())
        ],
    )


@kernel
def _first_above(scores: Array, stop: int, score: float) -> int:
    """Where the scores above `score` start within `scores[:stop]`."""
    stride = 32
    while stop >= 32 and scores[np.uint64(stop - 32)] > score:
        stride = 2 * stride if stop >= 2 * stride and scores[stop - 2 * stride] > score else 32
        stop -= stride
    above, start = np.int32(0), np.uint64(max(stop - 32, 0))
    for i in range(np.uint64(stop) - start):  # Counting has no branch to mispredict.
        above = np.int32(above + (scores[start + i] > score))
    return stop - int(above)


@kernel
def _first_reaching(scores: Array, score: float) -> int:
    low, high = 0, scores.size
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if scores[middle] < score else (low, middle)
    return low


@kernel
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


@kernel
def _scan(
    negatives: Array,
    negative_weights: Array,
    positives: Array,
    positive_weights: Array,
    highs: Array,
    piece: int,
    pieces: int,
    max_fpr: float,
    outline: Array,
) -> tuple[tuple[float, ...], int]:
    """The sums of one piece of a curve, counted from the top, and the rows of `outline` used."""
    all_p = weight_of(positive_weights, 0, positives.size)
    all_n = weight_of(negative_weights, 0, negatives.size)
    # Scaling by a power of two is exact, and keeps products of extreme weights in range.
    unit = math.ldexp(1.0, min(-math.frexp(all_p + all_n)[1], 1000))
    all_p, all_n = all_p * unit, all_n * unit
    window = all_n * max_fpr
    i, last = _piece_start(positives, piece, pieces), _piece_start(positives, piece + 1, pieces)
    j = _first_reaching(negatives, positives[i]) if i < positives.size else negatives.size
    tp = marked_tp = weight_of(positive_weights, i, positives.size) * unit
    fp = marked_fp = weight_of(negative_weights, j, negatives.size) * unit
    lost = lost_below = lost_above = ap = ap_below = ap_above = ap_part = 0.0
    positive_squares = negative_squares = found = mark = 0.0
    groups = 0
    while i > last:
        stop, score = i, positives[np.uint64(i - 1)]
        i -= 1
        while i and positives[np.uint64(i - 1)] == score:
            i -= 1
        p = weight_of(positive_weights, i, stop) * unit
        if p == 0:
            continue
        stop = _first_above(negatives, j, score)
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
        if highs.size and highs[np.uint64(i)] > score:
            lost_above += p * (min(fp + n, window) - outranked)
            lost_below += p * (outranked - min(fp, window))
            even, least, greatest = _mixed_precision(p, n, tp, fp)
            ap_part += even
            ap_below += even - least
            ap_above += greatest - even
        else:
            ap_part += p * ((tp + p) / (tp + p + fp + n))

        if tp + p >= mark and groups < 2 * OUTLINE_POINTS + 2:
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
