"""ROC and precision-recall curves, and the operating points that lie on them."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from classtally.errors import InputError, UnavailableError
from classtally.kernels import Array
from classtally.metrics.built_in.rates import fbeta, fpr, precision, recall
from classtally.metrics.from_counts import evaluate
from classtally.metrics.sweeps import sweep
from classtally.settings import Name
from classtally.state.curves import Curve, weight_of

# Of each threshold's true and false positives, of which the last are the totals.
Merit = Callable[[Array, Array], Array]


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
    """What calling every score that reaches `threshold` positive gives. Counts are weighted.

    With one threshold a label, it pools the labels, and `per_class` has each one's own point.
    """

    threshold: Any  # a float, or a tuple with one a label
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float
    recall: float
    fpr: float
    f1: float
    per_class: Mapping[Name, OperatingPoint] = field(default_factory=dict, repr=False, hash=False)

    @classmethod
    def of_counts(cls, threshold: Any, counts: Array, **more: Any) -> OperatingPoint:
        """From tp, fp, fn and tn."""
        tp, fp, fn, tn = (int(count) if count.is_integer() else count for count in counts.tolist())
        rates: dict[str, Any] = {"precision": precision, "recall": recall, "fpr": fpr, "f1": fbeta}
        more |= {name: float(evaluate(formula, counts)) for name, formula in rates.items()}
        return cls(threshold, tp, fp, fn, tn, **more)


class Thresholds:
    """The curves and operating points of one histogram. With `sign=-1` it holds negated scores."""

    def __init__(self, curve: Curve, sign: int = 1) -> None:
        self._curve = curve
        self._sign = sign

    def roc_curve(self, max_points: int | None) -> RocCurve:
        thresholds, tp, fp = sweep(self._curve, self._sign)
        alarms, found = _as_shares(fp), _as_shares(tp)
        kept = _thin(alarms, found, max_points)
        return RocCurve(alarms[kept], found[kept], thresholds[kept])

    def pr_curve(self, max_points: int | None) -> PrCurve:
        thresholds, tp, right = sweep(self._curve, self._sign)
        right += tp
        right[0] = 1.0
        np.divide(tp[1:], right[1:], out=right[1:])
        found = _as_shares(tp)
        kept = _thin(found, right, max_points)
        return PrCurve(right[kept][::-1], found[kept][::-1], thresholds[kept][::-1])

    def at(self, threshold: float, rounded: float) -> OperatingPoint:
        """The point at a threshold, which is `rounded` in the scores' precision."""
        cut, lows, highs = self._sign * rounded, self._curve.positives, self._curve.highs
        reached = highs.searchsorted(cut)
        if reached < highs.size and lows[reached] < cut:
            cut = float(lows[reached])
            threshold = self._sign * cut + 0.0
        return self._point(cut, threshold)

    def best(
        self,
        goal: str | Merit,
        min_precision: float | None,
        min_recall: float | None,
        max_fpr: float | None,
    ) -> OperatingPoint:
        """`goal` names one of `_MERITS`; or it is a `saving`, for which no alarms may be best."""
        is_named = isinstance(goal, str)
        if is_named and goal not in _MERITS:
            raise InputError(
                f"maximize must be one of {', '.join(_MERITS)}, not {goal!r}; or pass fp_cost= "
                "and fn_cost="
            )
        thresholds, tp, fp = sweep(self._curve, self._sign)
        all_p, all_n = tp[-1], fp[-1]
        needs_negatives = goal in ("specificity", "youden") or max_fpr is not None
        if not all_p or (needs_negatives and not all_n):
            raise UnavailableError(
                f"no threshold is best: there are no {'negative' if all_p else 'positive'} rows so "
                "far; add rows first"
            )
        # No threshold keeps an infinite score out.
        if is_named or min_precision is not None or thresholds[1] == thresholds[0]:
            thresholds, tp, fp = thresholds[1:], tp[1:], fp[1:]
        merit, asked = (_MERITS[goal] if isinstance(goal, str) else goal)(tp, fp), []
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
        chosen = equals[tp[equals].argmax() if goal in ("precision", "specificity") else 0]
        threshold = float(thresholds[chosen])
        return self._point(self._sign * threshold, threshold)

    def _point(self, cut: float, threshold: float) -> OperatingPoint:
        def parted(scores: Array, weights: Array) -> tuple[float, float]:
            at = bisect_left(scores, cut, key=float)  # NumPy would round or copy to compare.
            return weight_of(weights, at, scores.size), weight_of(weights, 0, at)

        (fp, tn), (tp, fn) = parted(*self._curve[:2]), parted(*self._curve[2:4])
        return OperatingPoint.of_counts(threshold, np.array((tp, fp, fn, tn)))


def saving(fp_cost: float, fn_cost: float) -> Merit:
    """What each threshold saves, against calling nothing positive."""
    return lambda tp, fp: fn_cost * tp - fp_cost * fp


def _as_shares(totals: Array) -> Array:
    """Running totals over the last of them, in place. All are NaN if that is 0."""
    with np.errstate(invalid="ignore"):
        totals /= totals[-1]
    return totals


def _youden(tp: Array, fp: Array) -> Array:
    """A multiple of Youden's J. Scaling by powers of two is exact, so that ties stay ties."""
    tp, fp = (np.ldexp(totals, -np.frexp(totals[-1])[1]) for totals in (tp, fp))
    return np.asarray(tp * fp[-1] - fp * tp[-1])


_MERITS: dict[str, Merit] = {
    "f1": lambda tp, fp: tp / (tp + fp + tp[-1]),
    "recall": lambda tp, fp: tp.copy(),
    "precision": lambda tp, fp: tp / (tp + fp),
    "specificity": lambda tp, fp: -fp,
    "youden": _youden,
}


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
