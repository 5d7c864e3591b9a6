"""Confidence intervals: how far a value could move on another sample of as many rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from classtally.kernels import Array
from classtally.metrics import student
from classtally.metrics.arithmetic import divide
from classtally.metrics.measurement import Span

_SEED = 0
_MODEL_MISTAKES = 2  # what the model counts for, beside the mistakes seen
_MOST_DRAWS, _FEWEST_DRAWS = 2000, 200
_CELLS_TO_DRAW = 1 << 22


def wilson(share: Any, trials: Any, level: float) -> Span:
    if not trials:
        return math.nan, math.nan
    share = float(share)
    pull = student.reach(level) ** 2 / trials
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


def roc_interval(value: float, variance: float, fewest: float, most: float, level: float) -> Span:
    """Wilson's, for as many trials as DeLong's `variance` suggests. The sides have these rows.

    A sample that ranks nearly all rows right has seen few of the mistakes that make up the
    variance. So the fewer it saw, the more it is drawn towards twice that of Hanley and McNeil's
    model, which is about what positives with widely spread scores can give.
    """
    if math.isnan(variance):
        return 0.0, 1.0
    pair, mean = value * (1 - value), (fewest + most) / 2
    spread = (1 - value) / (2 - value) + value / (1 + value)
    modelled, mistakes = (
        2 * (1 + (mean - 1) * spread) / (fewest * most),
        fewest * min(value, 1 - value),
    )
    seen = max(variance, 0) / pair if pair else 0.0
    per_trial = (mistakes * seen + _MODEL_MISTAKES * modelled) / (mistakes + _MODEL_MISTAKES)
    return wilson(value, 1 / max(per_trial, seen), level)


def delong(value: float, variance: float, fewest_rows: float, _: float, level: float) -> Span:
    """The symmetric interval that pROC gives. Arguments are as in `roc_interval`."""
    if not variance > 1e-12 * min(value, 1 - value) ** 2 / fewest_rows:
        # Every pair came out alike, or a side has one row, so there is no spread to go by.
        # Disjoint pairs are still independent trials, and those bound the share of other outcomes.
        if math.isnan(variance):
            return 0.0, 1.0
        alike = ((1 - level) / 2) ** (1 / fewest_rows)
        return value * alike, 1 - (1 - value) * alike
    reach = student.reach(level) * math.sqrt(variance)
    return max(value - reach, 0.0), min(value + reach, 1.0)


def resampled(
    cells: Array,
    statistic: Callable[[Array], Array],
    fewest_rows: float,
    span: Span,
    level: float,
    value: float | None = None,
) -> Span:
    """Redraw the counts in `cells`, and take `statistic`, whose range is `span`, of each draw.

    The draws give the statistic's bias and spread. The interval is Wilson's for a share with that
    spread, which leans away from the ends as percentiles of few rows do not. `value` is for a
    statistic that only approximates it.
    """
    generator, is_bounded = np.random.default_rng(_SEED), math.isfinite(span[1] - span[0])
    at_once = max(_CELLS_TO_DRAW // cells.size // 8, 1)
    wanted = min(max(_CELLS_TO_DRAW // cells.size, _FEWEST_DRAWS), _MOST_DRAWS)
    shapes = [(min(at_once, wanted - done), *cells.shape) for done in range(0, wanted, at_once)]
    # With no ends to lean from, Jeffreys' prior keeps an empty cell from seeming certain.
    draw: Any = (
        partial(generator.poisson, cells)
        if is_bounded
        else partial(generator.gamma, cells + 0.5, 1)
    )
    draws = np.concatenate([statistic(draw(shape).astype(np.float64)) for shape in shapes])
    draws, centre = draws[~np.isnan(draws)], float(statistic(cells[None])[0])
    value = centre if value is None else value
    if not is_bounded:
        low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], method="nearest")
        return min(low, value), max(high, value)
    lowest = min(span[0], draws.min(), value)
    width = max(span[1], draws.max(), value) - lowest or 1.0
    seen, bias = (value - lowest) / width, float(draws.mean() - centre) / width
    share = min(max(seen - bias, seen / 2), (1 + seen) / 2)
    variance = float(draws.var()) / width**2
    trials = share * (1 - share) / variance if variance > 1e-24 else 0.0
    low, high = wilson(share, trials or fewest_rows or 1.0, level)
    return min(lowest + width * low, value), max(lowest + width * high, value)


def outline_precision(outline: Array) -> Array:
    """Average precision of (..., groups, 2) negatives and positives, each group evenly mixed."""
    positives, rows = outline[..., 1], outline.sum(-1)
    # The mean positive of a group has half of the group's other rows above it.
    found = positives.cumsum(-1) - np.maximum(positives - 1, 0) / 2
    called = rows.cumsum(-1) - np.maximum(rows - 1, 0) / 2
    return divide((positives * divide(found, called, 0.0)).sum(-1), positives.sum(-1))
