"""Predicted probability against observed frequency, in even bins or in bins of equal weight.

Even bins come from the calibration sums, and equal-weight bins from the score histograms. Either
way a bin is three sums: of weight, of weight that came true, and of weight times probability.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally.errors import InputError, UnavailableError
from classtally.kernels import Array
from classtally.metrics.arithmetic import divide
from classtally.metrics.statistics import Statistics
from classtally.settings import whole_number
from classtally.state.calibration import GRID, Calibration, CalibrationTotals
from classtally.state.curves import Curve

_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal value
_BEYOND_DOUBT = 3  # standard errors


class Reliability(NamedTuple):
    """One entry a bin; an empty bin has NaN. Bins are closed on the right."""

    confidence: Array  # the mean predicted probability
    frequency: Array  # how often the prediction came true
    weight: Array  # rows, or their weight
    edges: Array  # one more than there are bins


def reliability(data: Statistics, bins: Any, cls: Any, strategy: Any) -> Reliability:
    if is_quantile(strategy):
        if data.is_binary and cls is not None and not data.position(cls):
            raise InputError("reliability is of Binary's positive class; leave cls out")
        sums, edges, _ = _quantile_bins(data, data.curve_named(cls), bins)
    elif cls is not None and not data.is_multilabel:
        raise InputError(
            "even bins are kept for Binary's positive class and for Multiclass's top label; leave "
            'cls out, or pass strategy="quantile"'
        )
    else:
        each, edges = even_bins(data, bins), np.linspace(0, 1, bins + 1)
        sums = each.sum(0) if cls is None else each[data.position(cls)]
    weight, hits, confidence = sums.T
    return Reliability(divide(confidence, weight), divide(hits, weight), weight, edges)


def is_quantile(strategy: Any) -> bool:
    if not isinstance(strategy, str) or strategy not in ("uniform", "quantile"):
        raise InputError(f'strategy must be "uniform" or "quantile", not {strategy!r}')
    return strategy == "quantile"


def kept_sums(data: Statistics) -> CalibrationTotals:
    return data.kept(CalibrationTotals, lambda: data.part(Calibration).read(data.shape))


def even_bins(data: Statistics, bins: Any) -> Array:
    """The bins' sums as (..., labels, bins, 3). Only Multilabel has more than one label."""
    grid, bins = kept_sums(data).grid, whole_number("bins", bins, 1, GRID)
    if GRID % bins:
        usable = [n for n in range(1, GRID + 1) if GRID % n == 0]
        nearest = sorted(sorted(usable, key=lambda n: abs(n - bins))[:2])
        raise InputError(
            f"bins must divide the {GRID:,} cells that are kept, and {bins} does not; use "
            f"{nearest[0]} or {nearest[1]}"
        )
    return grid.reshape(*grid.shape[:-2], bins, -1, 3).sum(-2)


def error(sums: Array) -> Array:
    """The calibration error of (..., bins, 3) sums."""
    weight, hits, confidence = np.moveaxis(sums, -1, 0)
    return divide(np.abs(hits - confidence).sum(-1), weight.sum(-1))


def error_trials(sums: Array) -> Array:
    """The trials of `error`, which is taken to be no less than chance alone would make it."""
    total, variances = sums[..., 0].sum(-1), _gap_variances(sums)
    by_chance = divide(_MEAN_SIZE * np.sqrt(variances).sum(-1), total)
    value = np.maximum(error(sums), by_chance).clip(0, 0.5)
    return np.fmin(value * (1 - value) * total * divide(total, variances.sum(-1)), total)  # type: ignore[no-any-return]


def error_bias(sums: Array, share: Array) -> Array:
    """About the most that chance can have added to `error` on average, in standard errors.

    It opens a gap in every bin, which cancels only as far as the bin has a real one. Gaps that are
    each in doubt count as real by as much as their squares together surely exceed chance.
    `share` is how much of a trial a unit of weight is.
    """
    total = sums[..., 0].sum(-1)  # In shares of it, the squares of extreme weights stay in range.
    sums, share = divide(sums, total[..., None, None], 0.0), share * total
    variances, squares = _gap_variances(sums), (sums[..., 1] - sums[..., 2]) ** 2 * share[..., None]
    is_in_doubt = squares < _BEYOND_DOUBT**2 * variances
    doubtful, squares = variances * is_in_doubt, squares * is_in_doubt
    by_chance = doubtful.sum(-1) + _BEYOND_DOUBT * np.sqrt(2 * (doubtful**2).sum(-1))
    real_share = np.maximum(1 - divide(by_chance, squares.sum(-1), 1.0), 0)
    real = np.sqrt(divide(squares * real_share[..., None], doubtful, 0.0))  # in standard errors
    # For a standard normal z, this is within 0.004 of the mean of |real + z|, less `real`.
    added = _MEAN_SIZE * np.exp(-real / _MEAN_SIZE - real**2 / 3)
    return divide((added * np.sqrt(doubtful)).sum(-1), np.sqrt(variances.sum(-1)), 0.0)


def _gap_variances(sums: Array) -> Array:
    """The variance of each bin's hits, by its confidence or its frequency, whichever gives more."""
    weight, expected = sums[..., :1], sums[..., 1:]
    return (expected * (1 - divide(expected, weight, 0.0))).max(-1, initial=0)  # type: ignore[no-any-return]


def quantile_errors(data: Statistics, positions: Sequence[int], bins: Any) -> tuple[Array, Array]:
    """The figures of these classes' calibration errors in equal-weight bins; and the bins' sums."""
    curves = (data.curve(at, group) for group in range(data.group_count) for at in positions)
    each, _, slacks = zip(*(_quantile_bins(data, curve, bins) for curve in curves), strict=True)
    sums = np.reshape(each, (*data.shape, len(positions), -1, 3))
    values, slack = error(sums), np.reshape(slacks, sums.shape[:-2])
    bounds = np.maximum(values - slack, 0), np.minimum(values + slack, 1)
    return np.array((values, np.zeros_like(values), *bounds)), sums


def _quantile_bins(data: Statistics, curve: Curve, bins: Any) -> tuple[Array, Array, float]:
    """The sums, the edges, and the most by which binning can have moved the calibration error.

    Tied scores stay together, so some bins may be heavier and others empty.
    """
    bins = whole_number("bins", bins, 1, 1 << 20)
    if data.settings.score_type == "raw":
        raise UnavailableError(
            'score_type="raw" has no probabilities; use "probability" or "logit"'
        )
    lows, highs, negatives, hits = curve.as_bins()
    if not lows.size:
        return np.zeros((bins, 3)), np.full(bins + 1, np.nan), 0.0
    with np.errstate(over="ignore"):
        is_logit = data.settings.score_type == "logit"
        lows, highs = (1 / (1 + np.exp(-s)) if is_logit else s.clip(0, 1) for s in (lows, highs))
    weights = negatives + hits
    reached = weights.cumsum()
    lasts = reached.searchsorted(np.arange(1, bins + 1) * reached[-1] / bins).clip(0, lows.size - 1)
    lasts[-1] = lows.size - 1
    occupied = np.diff(lasts, prepend=-1) > 0
    starts, sums = np.append(0, lasts[occupied][:-1] + 1), np.zeros((bins, 3))
    for column, values in enumerate((weights, hits, weights * (lows + highs) / 2)):
        sums[occupied, column] = np.add.reduceat(values, starts)
    # A score may lie anywhere in its histogram bin, and one in a bin on an edge may lie beyond it.
    cut = np.unique(lasts[:-1])
    moved = (hits[cut] * (1 - lows[cut]) + negatives[cut] * highs[cut]) @ (highs[cut] > lows[cut])
    slack = divide(weights @ (highs - lows) / 2 + 2 * moved, reached[-1], 0.0)
    return sums, np.append(lows[0], highs[lasts]), float(slack)
