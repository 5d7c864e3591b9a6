"""Lowering the threshold through a histogram: the counts at each point, and what they show."""

import math

import numpy as np

from classtally.kernels import Array, kernel
from classtally.state.curves import Curve

_UNDEFINED = (math.nan,) * 4


def sweep(curve: Curve, sign: int = 1) -> tuple[Array, Array, Array]:
    """New arrays of each point's threshold (times `sign`), true positives and false positives.

    Point 0 calls nothing positive; each later one takes in the next score or bin from the top.
    """
    points = [np.empty(curve.size + 1) for _ in range(3)]
    count = _descend(*curve[:4], sign, *points)
    # A short curve must not keep its long arrays alive.
    thresholds, tp, fp = (a[:count].copy() if 4 * count < a.size else a[:count] for a in points)
    return thresholds, tp, fp


def widest_gap(curve: Curve) -> tuple[float, ...]:
    """The figures of the Kolmogorov-Smirnov statistic: the largest |TPR - FPR|."""
    _, tpr, fpr = sweep(curve)
    if not (tpr[-1] and fpr[-1]):
        return _UNDEFINED
    tpr /= tpr[-1]
    fpr /= fpr[-1]
    # Inside a bin, either side may come first.
    inside = np.flatnonzero(_is_spread(curve))
    gaps = np.append(tpr[inside + 1] - fpr[inside], fpr[inside + 1] - tpr[inside])
    value = float(np.abs(np.subtract(tpr, fpr, out=tpr), out=tpr).max())
    return value, 0.0, value, float(gaps.max(initial=value))


def precision_in_top(curve: Curve, share: float) -> tuple[float, ...]:
    """The figures of precision in the top share. Ties across the cut count by their share."""
    _, tp, called = sweep(curve)
    if not tp[-1]:
        return _UNDEFINED
    called += tp
    wanted = share * called[-1]
    last = max(int(called.searchsorted(wanted)), 1)
    found, positives = tp[last - 1], tp[last] - tp[last - 1]
    taken, rows = wanted - called[last - 1], called[last] - called[last - 1]
    least = most = expected = positives * (taken / rows)
    if curve.highs.size and _is_spread(curve)[last - 1]:
        least, most = (
            min(max(taken - (rows - positives), 0), least),
            max(min(taken, positives), most),
        )
    value, low, high = (min((found + each) / wanted, 1.0) for each in (expected, least, most))
    return value, tp[-1] / called[-1], low, high


def _is_spread(curve: Curve) -> Array:
    """For each bin from the top, whether its scores differ. An exact histogram has no bins."""
    return (curve.highs > curve.positives[: curve.highs.size])[::-1]


@kernel
def _descend(
    negatives: Array,
    negative_weights: Array,
    positives: Array,
    positive_weights: Array,
    sign: int,
    thresholds: Array,
    tp: Array,
    fp: Array,
) -> int:
    """Merge the two sides from the top, with no branch to mispredict. Gives the points used."""
    one, point = np.uint64(1), np.uint64(0)
    i, j = np.uint64(positives.size), np.uint64(negatives.size)
    found = alarms = 0.0
    last = np.nan
    thresholds[0], tp[0], fp[0] = sign * np.inf, 0.0, 0.0
    while i or j:
        positive = positives[i - one] if i else -np.inf
        negative = negatives[j - one] if j else -np.inf
        taken = np.uint64((i > 0) & (positive >= negative))
        found += (positive_weights[i - one] if i and positive_weights.size else 1.0) * taken
        alarms += (negative_weights[j - one] if j and negative_weights.size else 1.0) * (
            one - taken
        )
        i, j = i - taken, j + taken - one
        score = max(positive, negative)
        point += np.uint64(score != last)
        thresholds[point], tp[point], fp[point], last = sign * score + 0.0, found, alarms, score
    return int(np.int64(point)) + 1
