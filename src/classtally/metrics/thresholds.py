"""The counts at every threshold of a histogram: curves and operating points."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from classtally.errors import InputError, UnavailableError
from classtally.kernels import Array, kernel
from classtally.metrics.counts import divide, evaluate, fbeta, precision, recall, specificity
from classtally.state.confusion import Counts
from classtally.state.curves import Curve, weight_of

OBJECTIVES = ("f1", "recall", "precision", "specificity", "youden")


class RocCurve(NamedTuple):
    """From the strictest threshold, infinity, down."""

    fpr: Array
    tpr: Array
    thresholds: Array


class PrCurve(NamedTuple):
    """From the loosest threshold up. By convention it ends at precision 1, recall 0, infinity."""

    precision: Array
    recall: Array
    thresholds: Array


@dataclass(frozen=True)
class OperatingPoint:
    """What calling every score that reaches `threshold` positive gives. Counts are weighted."""

    threshold: float
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float
    recall: float
    fpr: float
    f1: float


class Sweep:
    """Point 0 calls nothing positive; each later point takes in one more bin, from the top.

    With `sign=-1` the histogram holds negated scores, and thresholds are negated back.
    """

    def __init__(self, curve: Curve, sign: int = 1) -> None:
        self._curve = curve
        self._sign = sign

    def roc_curve(self, max_points: int | None) -> RocCurve:
        thresholds, tp, fp = self._points()
        fpr, tpr = _as_shares(fp), _as_shares(tp)
        kept = _thin(fpr, tpr, max_points)
        return RocCurve(fpr[kept], tpr[kept], thresholds[kept])

    def pr_curve(self, max_points: int | None) -> PrCurve:
        thresholds, tp, right = self._points()
        right += tp
        right[0] = 1.0
        np.divide(tp[1:], right[1:], out=right[1:])
        found = _as_shares(tp)
        kept = _thin(found, right, max_points)
        return PrCurve(right[kept][::-1], found[kept][::-1], thresholds[kept][::-1])

    def at(self, threshold: float, rounded: float) -> OperatingPoint:
        """`rounded` is the threshold in the scores' precision. Inside a bin, it moves down."""
        cut, lows, highs = self._sign * rounded, self._curve.positives, self._curve.highs
        reached = highs.searchsorted(cut)
        if reached < highs.size and lows[reached] < cut:
            cut = float(lows[reached])
            threshold = self._sign * cut + 0.0
        return self._point(cut, threshold)

    def best(
        self,
        objective: str,
        min_precision: float | None,
        min_recall: float | None,
        max_fpr: float | None,
    ) -> OperatingPoint:
        if objective not in OBJECTIVES:
            raise InputError(f"maximize must be one of {', '.join(OBJECTIVES)}, not {objective!r}")
        thresholds, tp, fp = self._points()
        all_p, all_n, tp, fp = tp[-1], fp[-1], tp[1:], fp[1:]
        needs_negatives = objective in ("specificity", "youden") or max_fpr is not None
        if not all_p or (needs_negatives and not all_n):
            raise UnavailableError(
                f"no threshold is best: there are no {'negative' if all_p else 'positive'} rows so "
                "far; add rows first"
            )
        merits: dict[str, Callable[[], Array]] = {
            "f1": lambda: tp / (tp + fp + all_p),
            "recall": lambda: tp.copy(),
            "precision": lambda: tp / (tp + fp),
            "specificity": lambda: -fp,
            "youden": lambda: _youden(tp, fp),
        }
        merit, asked = merits[objective](), []
        if min_precision is not None:
            right = tp / (tp + fp)
            merit[right < min_precision] = -np.inf
            asked.append(f"min_precision={min_precision:g} (best {right.max():.4g})")
        if min_recall is not None:
            merit[tp / all_p < min_recall] = -np.inf
            asked.append(f"min_recall={min_recall:g}")
        if max_fpr is not None:
            merit[fp / all_n > max_fpr] = -np.inf
            asked.append(f"max_fpr={max_fpr:g} (best {fp[0] / all_n:.4g})")
        if (most := merit.max()) == -np.inf:
            raise UnavailableError(f"no threshold meets {' and '.join(asked)}; relax a constraint")
        # Among equals, precision and specificity take the most recall; the rest the fewest alarms.
        equals = np.flatnonzero(merit == most)
        chosen = equals[tp[equals].argmax() if objective in ("precision", "specificity") else 0]
        threshold = float(thresholds[chosen + 1])
        return self._point(self._sign * threshold, threshold)

    def _points(self) -> tuple[Array, Array, Array]:
        """New arrays of each point's threshold, true positives and false positives."""
        points = [np.empty(self._curve.size + 1) for _ in range(3)]
        count = _descend(*self._curve[:4], self._sign, *points)
        # A short curve must not keep its long arrays alive.
        thresholds, tp, fp = (a[:count].copy() if 4 * count < a.size else a[:count] for a in points)
        return thresholds, tp, fp

    def _point(self, cut: float, threshold: float) -> OperatingPoint:
        def parted(scores: Array, weights: Array) -> tuple[float, float]:
            at = bisect_left(scores, cut, key=float)  # NumPy would round or copy to compare.
            return weight_of(weights, at, scores.size), weight_of(weights, 0, at)

        (fp, tn), (tp, fn) = parted(*self._curve[:2]), parted(*self._curve[2:4])
        counts = Counts(*np.array((tp, fp, fn, tn)))
        tp, fp, fn, tn = (int(c) if c.is_integer() else c for c in (tp, fp, fn, tn))
        return OperatingPoint(
            threshold,
            tp, fp, fn, tn,
            precision=float(evaluate(precision, counts, None)),
            recall=float(evaluate(recall, counts, None)),
            fpr=float(divide(counts.fp, specificity(counts)[1])),
            f1=float(evaluate(fbeta, counts, None)),
        )  # fmt: skip


def _as_shares(totals: Array) -> Array:
    """Running totals over the last of them, in place. All are NaN if that is 0."""
    with np.errstate(invalid="ignore"):
        totals /= totals[-1]
    return totals


def _youden(tp: Array, fp: Array) -> Array:
    """In proportion to it. Scaling by powers of two is exact, so that ties stay ties."""
    tp, fp = (np.ldexp(totals, -np.frexp(totals[-1])[1]) for totals in (tp, fp))
    return np.asarray(tp * fp[-1] - fp * tp[-1])


def _thin(x: Array, y: Array, max_points: int | None) -> Array | slice:
    """Points spread evenly along the line, both ends included."""
    if max_points is None or x.size <= max_points:
        return slice(None)
    steps = np.nan_to_num(np.abs(np.diff(x)), copy=False) + np.nan_to_num(
        np.abs(np.diff(y)), copy=False
    )
    length = np.cumsum(steps, out=steps)
    inner = length.searchsorted(np.linspace(0, length[-1], max_points)[1:-1]) + 1
    return np.unique(np.concatenate(([0], inner, [x.size - 1])))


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
