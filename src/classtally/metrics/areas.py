"""ROC-AUC and average precision, with their bounds, from one pass down a histogram."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally.kernels import Array, kernel, parallel_map
from classtally.state.curves import Curve

# An outline follows a curve at this many points, evenly spread over its positives.
OUTLINE_POINTS = 128


class Areas(NamedTuple):
    """Of several curves. `roc` and `ap` are (3, curves): the value, then its two bounds."""

    roc: Array
    ap: Array
    roc_variance: Array  # DeLong's; it means nothing for weighted rows or with max_fpr
    outlines: list[Array]  # each (groups, 2): negatives and positives, from the top score down


def areas(curves: Sequence[Curve], max_fpr: float = 1.0) -> Areas:
    def measure(curve: Curve) -> tuple[tuple[float, ...], Array]:
        outline = np.empty((2 * OUTLINE_POINTS + 3, 2))
        figures, groups = _scan(*curve, max_fpr, outline)
        return figures, outline[:groups].copy()

    work = sum(curve.positives.size + curve.negatives.size // 8 for curve in curves)
    measured = parallel_map(measure, curves, 2 * work)
    figures = np.array([figures for figures, _ in measured]).T
    roc = figures[:3]
    if max_fpr < 1:  # McClish's standardisation, under which chance is still 0.5
        roc = 0.5 + 0.5 * (roc - max_fpr / 2) / (1 - max_fpr / 2)
    outlines = [outline for _, outline in measured]
    return Areas(np.clip(roc, 0, 1), np.clip(figures[3:6], 0, 1), figures[6], outlines)


@kernel
def _weight(weights: Array, start: int, stop: int) -> float:
    if not weights.size:
        return float(stop - start)
    total = 0.0
    for i in range(stop - 1, start - 1, -1):
        total += weights[np.uint64(i)]
    return total


@kernel
def _first_above(scores: Array, stop: int, score: float) -> int:
    """Where the scores above `score` start within `scores[:stop]`."""
    while stop >= 8 and scores[np.uint64(stop - 8)] > score:
        stop -= 8
    if stop < 8:
        while stop and scores[np.uint64(stop - 1)] > score:
            stop -= 1
        return stop
    above = 0
    for i in range(8):  # Counted, not searched: a branch here would mispredict.
        above += scores[np.uint64(stop - 8 + i)] > score
    return stop - above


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
    max_fpr: float,
    outline: Array,
) -> tuple[tuple[float, ...], int]:
    i, j = positives.size, negatives.size
    all_p, all_n = _weight(positive_weights, 0, i), _weight(negative_weights, 0, j)
    if all_p == 0:
        return (np.nan, np.nan, np.nan, np.nan, np.nan, np.nan, np.nan), 0
    # Scaling by a power of two is exact, and keeps products of extreme weights in range.
    unit = math.ldexp(1.0, min(-math.frexp(all_p + all_n)[1], 1000))
    all_p, all_n = all_p * unit, all_n * unit
    window = all_n * max_fpr
    tp = fp = 0.0
    lost = lost_below = lost_above = ap = ap_below = ap_above = ap_part = 0.0
    positive_squares = negative_squares = 0.0
    groups, mark, marked_tp, marked_fp = 0, 0.0, 0.0, 0.0
    while i:
        stop, score = i, positives[np.uint64(i - 1)]
        i -= 1
        while i and positives[np.uint64(i - 1)] == score:
            i -= 1
        p = _weight(positive_weights, i, stop) * unit
        if p == 0:
            continue
        stop = _first_above(negatives, j, score)
        passed = _weight(negative_weights, stop, j) * unit
        j = stop
        while j and negatives[np.uint64(j - 1)] == score:
            j -= 1
        n = _weight(negative_weights, j, stop) * unit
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
        fp += n
    outline[groups, 0], outline[groups, 1] = (all_n - marked_fp) / unit, (tp - marked_tp) / unit
    ap = (ap + ap_part) / tp
    pairs = tp * window
    roc = (pairs - lost) / pairs
    spread = (positive_squares / (all_p * all_n**2) - (1 - roc) ** 2) / (all_p / unit - 1)
    spread += (negative_squares / (all_n * all_p**2) - (1 - roc) ** 2) / (all_n / unit - 1)
    return (
        roc,
        roc - lost_above / pairs,
        roc + lost_below / pairs,
        ap,
        ap - ap_below / tp,
        ap + ap_above / tp,
        spread if min(all_p, all_n) > unit else np.nan,
    ), groups + 1
