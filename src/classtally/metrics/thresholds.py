"""The counts at every threshold of a histogram: curves and operating points."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from classtally.errors import InputError, UnavailableError
from classtally.kernels import Array
from classtally.metrics.counts import divide, evaluate, fbeta, precision, recall, specificity
from classtally.state.confusion import Counts
from classtally.state.curves import Curve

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
        self._sign = sign
        lows, self._highs, self._negatives, self._positives = curve.table()[:, ::-1]
        self._thresholds = np.concatenate(([np.inf], lows))
        self._fp, self._tp = np.zeros((2, lows.size + 1))
        np.cumsum(self._negatives, out=self._fp[1:])
        np.cumsum(self._positives, out=self._tp[1:])

    def roc_curve(self, max_points: int | None) -> RocCurve:
        fpr, tpr = divide(self._fp, self._fp[-1]), divide(self._tp, self._tp[-1])
        kept = _thin(fpr, tpr, max_points)
        return RocCurve(fpr[kept], tpr[kept], self._sign * self._thresholds[kept] + 0.0)

    def pr_curve(self, max_points: int | None) -> PrCurve:
        right, found = divide(self._tp, self._tp + self._fp, 1.0), divide(self._tp, self._tp[-1])
        kept = _thin(found, right, max_points)
        thresholds = self._sign * self._thresholds[kept] + 0.0
        return PrCurve(right[kept][::-1], found[kept][::-1], thresholds[::-1])

    def at(self, threshold: float, rounded: float) -> OperatingPoint:
        """`rounded` is the threshold in the scores' precision. Inside a bin, it moves down."""
        cut = self._sign * rounded
        point = int(np.count_nonzero(self._highs >= cut))
        return self._point(point, threshold if self._thresholds[point] >= cut else None)

    def best(
        self,
        objective: str,
        min_precision: float | None,
        min_recall: float | None,
        max_fpr: float | None,
    ) -> OperatingPoint:
        if objective not in OBJECTIVES:
            raise InputError(f"maximize must be one of {', '.join(OBJECTIVES)}, not {objective!r}")
        tp, fp, all_p, all_n = self._tp[1:], self._fp[1:], self._tp[-1], self._fp[-1]
        needs_negatives = objective in ("specificity", "youden") or max_fpr is not None
        if not all_p or (needs_negatives and not all_n):
            raise UnavailableError(
                f"no threshold is best: there are no {'negative' if all_p else 'positive'} rows so "
                "far; add rows first"
            )
        merit = {
            "f1": lambda: tp / (tp + fp + all_p),
            "recall": lambda: tp.copy(),
            "precision": lambda: tp / (tp + fp),
            "specificity": lambda: -fp,
            "youden": lambda: tp * _shrunk(all_n, all_n) - fp * _shrunk(all_p, all_n),
        }[objective]()
        asked = []
        if min_precision is not None:
            merit[tp / (tp + fp) < min_precision] = -np.inf
            asked.append(f"min_precision={min_precision:g} (best {(tp / (tp + fp)).max():.4g})")
        if min_recall is not None:
            merit[tp / all_p < min_recall] = -np.inf
            asked.append(f"min_recall={min_recall:g}")
        if max_fpr is not None:
            merit[fp / all_n > max_fpr] = -np.inf
            asked.append(f"max_fpr={max_fpr:g} (best {fp[0] / all_n:.4g})")
        if merit.max() == -np.inf:
            raise UnavailableError(f"no threshold meets {' and '.join(asked)}; relax a constraint")
        # Among equals, precision and specificity take the most recall; the rest the fewest alarms.
        equals = np.flatnonzero(merit == merit.max())
        chosen = equals[tp[equals].argmax() if objective in ("precision", "specificity") else 0]
        return self._point(int(chosen) + 1, None)

    def _point(self, point: int, threshold: float | None) -> OperatingPoint:
        missed, passed = self._positives[point:].sum(), self._negatives[point:].sum()
        counts = Counts(*np.array((self._tp[point], self._fp[point], missed, passed)))
        tp, fp, fn, tn = (int(c) if c.is_integer() else c for c in map(float, counts))
        return OperatingPoint(
            float(self._sign * self._thresholds[point] + 0.0) if threshold is None else threshold,
            tp, fp, fn, tn,
            precision=float(evaluate(precision, counts, None)),
            recall=float(evaluate(recall, counts, None)),
            fpr=float(divide(counts.fp, specificity(counts)[1])),
            f1=float(evaluate(fbeta, counts, None)),
        )  # fmt: skip


def _shrunk(value: float, by: float) -> float:
    """`value` over a power of two near `by`: exact, so that ties stay ties."""
    return float(np.ldexp(value, -np.frexp(by)[1]))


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
