"""Setting a fall in a weighted tally's counts of rows against that in its sums of weights.

Counts show a fall sooner, and only weights show one of a few heavy rows. So both are tested, and a
series that falls in both has one incident.
"""

from typing import Any, NamedTuple

import numpy as np

from classtally.alerts import evidence
from classtally.alerts.history import Past
from classtally.alerts.shares import HITS, TRIALS
from classtally.kernels import Array
from classtally.metrics.arithmetic import divide

# One view agrees with a fall in the other if it shows this share of it.
_ALIKE = 2 / 3
_STANDARD_ERRORS = 2.5


class Split(NamedTuple):
    """Some series of one view, each cut in two at a step."""

    sums: Array  # (2, steps, series)
    is_before: Array  # (steps, series)
    rows: Array  # likewise, of their scopes
    shares: Array  # (2, series): before that step, and from it on
    trials: Array  # likewise
    odds: Array  # see `evidence.odds_of`

    @classmethod
    def of(cls, past: Past, odds: Array, series: Array, starts: Array) -> Split:
        """`series` are flat positions among the scopes and shares."""
        sums = past.sums.reshape(2, len(past.times), -1).take(series, -1)
        is_before = np.arange(len(past.times))[:, None] < starts
        before, after = (np.einsum("kts,ts->ks", sums, each) for each in (is_before, ~is_before))
        hits, trials = np.stack((before + past.earlier.reshape(2, -1)[:, series], after), 1)
        rows = past.rows.take(series // odds.shape[-1], -1)
        return cls(sums, is_before, rows, divide(hits, trials), trials, odds.take(series))

    @property
    def misses(self) -> Array:
        """From the step on."""
        return (1 - self.shares[1]) * self.trials[1]  # type: ignore[no-any-return]

    @property
    def levels(self) -> Array:
        return evidence.levels_of(self.shares, self.odds)


def is_borne_out(counts: Split, weights: Split, min_fall: float) -> Any:
    """Whether the weights agree with a fall in the counts, or are too uneven to gainsay it.

    Counts also move when rows are sampled in another way, which their weights make up for. In a
    true fall the odds of an error rise about as much in both views.
    """
    least = 0.5 / (counts.trials + 1)
    shares = np.clip((counts.shares, weights.shares), least, 1 - least)
    counted, weighed = -np.diff(np.log(shares / (1 - shares)), axis=1)[:, 0]
    agrees = (weighed >= _ALIKE * counted) & (np.subtract(*weights.levels) >= min_fall / 2)
    return agrees | (np.abs(counted - weighed) + 1e-6 < _STANDARD_ERRORS * _error(counts, weights))


def is_understated(counts: Split, weights: Split, min_fall: float) -> Any:
    """Whether the counts' levels would mislead about a fall in the weights."""
    (counted, counted_now), (weighed, weighed_now) = counts.levels, weights.levels
    is_as_large = counted - counted_now >= _ALIKE * (weighed - weighed_now)
    return ~(is_as_large & (np.abs(counted - weighed) <= min_fall))


def discount(counts: Split, weights: Split) -> Array:
    """The share of the weights' evidence that the rows behind it can bear.

    Where heavy rows seldom go wrong, the steps do not show how far one of them can move a sum. But
    a miss is never worth more than one trial, nor the rows more than Kish's effective number. For
    that, the most by which a step outweighs its rows is taken to be a single row.
    """
    is_counted = counts.rows >= weights.rows
    rows, sums = counts.sums[TRIALS] * is_counted, weights.sums[TRIALS]
    mean, variance = _mean_weight(sums, rows)
    heaviest = np.where(counts.is_before, 0, sums - mean * rows).max(0)
    squares = counts.trials[1] * (mean**2 + variance) + heaviest**2
    worth = np.fmin(divide(weights.trials[1], squares), divide(counts.misses, weights.misses))
    return np.where((is_counted | counts.is_before).all(0), np.fmin(worth, 1), 1)


def _error(counts: Split, weights: Split) -> Array:
    """The standard error of the difference between their changes in log-odds.

    That difference is the change in the mean weight of a miss over that of a hit, so it follows
    from how those means varied in the earlier steps.
    """
    total = np.zeros(counts.odds.size)
    sides = zip(_sides(counts), _sides(weights), (counts.shares, 1 - counts.shares), strict=True)
    for rows, sums, shares in sides:
        mean, variance = _mean_weight(sums, rows * counts.is_before)
        unevenness = np.nan_to_num(divide(variance, mean**2))
        total += unevenness * divide(1.0, counts.trials * shares, 0.0).sum(0)
    return np.sqrt(total)


def _sides(split: Split) -> tuple[Array, Array]:
    """The hits and the misses of each step."""
    return split.sums[HITS], split.sums[TRIALS] - split.sums[HITS]


def _mean_weight(sums: Array, rows: Array) -> tuple[Array, Array]:
    """The mean and the variance of a row's weight, from the steps that have such rows."""
    squares, pairs = evidence.scatter(sums, rows, False)[0], np.count_nonzero(rows, axis=0) - 1
    return divide((sums * (rows > 0)).sum(0), rows.sum(0)), squares / np.maximum(pairs, 1)
