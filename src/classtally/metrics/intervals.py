"""Confidence intervals: how far a value could move on another sample of as many rows."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from classtally.kernels import Array
from classtally.metrics.counts import divide

Interval = tuple[float, float]

_SEED = 0
_MOST_DRAWS, _FEWEST_DRAWS = 2000, 200
_CELLS_TO_DRAW = 1 << 22


def wilson(share: float, trials: float, level: float) -> Interval:
    if not trials:
        return math.nan, math.nan
    pull = _z(level) ** 2 / trials
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


def delong(value: float, variance: float, fewest_rows: float, level: float) -> Interval:
    """`fewest_rows` is the size of the smaller of the two sides."""
    if not variance > 1e-12 * min(value, 1 - value) ** 2 / fewest_rows:
        # Every pair came out alike, or a side has one row, so there is no spread to go by.
        # Disjoint pairs are still independent trials, and those bound the share of other outcomes.
        if math.isnan(variance):
            return 0.0, 1.0
        alike = ((1 - level) / 2) ** (1 / fewest_rows)
        return value * alike, 1 - (1 - value) * alike
    reach = _z(level) * math.sqrt(variance)
    return max(value - reach, 0.0), min(value + reach, 1.0)


def resampled(
    value: float,
    cells: Array,
    statistic: Callable[[Array], Array],
    fewest_rows: float,
    lowest: float,
    level: float,
) -> Interval:
    """Redraw the counts in `cells`, and take `statistic` (from `lowest` to 1) of each draw.

    The draws give the statistic's bias and spread. The interval is Wilson's for a share with that
    spread, which leans away from the ends as percentiles of few rows do not.
    """
    generator = np.random.default_rng(_SEED)
    at_once = max(_CELLS_TO_DRAW // cells.size // 8, 1)
    wanted = min(max(_CELLS_TO_DRAW // cells.size, _FEWEST_DRAWS), _MOST_DRAWS)
    rounds = [min(at_once, wanted - done) for done in range(0, wanted, at_once)]
    draws = np.concatenate(
        [statistic(generator.poisson(cells, (n, *cells.shape)).astype(np.float64)) for n in rounds]
    )
    span = 1 - lowest
    draws = (draws[~np.isnan(draws)] - lowest) / span
    seen = (value - lowest) / span
    bias = float(draws.mean() - statistic(cells[None])[0] / span + lowest / span)
    share = min(max(seen - bias, seen / 2), (1 + seen) / 2)
    variance = float(draws.var())
    trials = share * (1 - share) / variance if variance > 1e-24 else 0.0
    low, high = wilson(share, trials or fewest_rows, level)
    return min(lowest + span * low, value), max(lowest + span * high, value)


def outline_precision(outline: Array) -> Array:
    """Average precision of (..., groups, 2) negatives and positives, each group evenly mixed."""
    positives, rows = outline[..., 1], outline.sum(-1)
    # The mean positive of a group has half of the group's other rows above it.
    found = positives.cumsum(-1) - np.maximum(positives - 1, 0) / 2
    called = rows.cumsum(-1) - np.maximum(rows - 1, 0) / 2
    return divide((positives * divide(found, called, 0.0)).sum(-1), positives.sum(-1))


def _z(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)
