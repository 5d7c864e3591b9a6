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

    earlier: Array  # (2, steps, series): the sums of each step before that one
    shares: Array  # (2, series): before it, and from it on
    trials: Array  # likewise
    odds: Array  # see `evidence.odds_of`

    @classmethod
    def of(cls, past: Past, odds: Array, series: Array, starts: Array) -> Split:
        """`series` are flat positions among the scopes and shares."""
        sums = past.sums.reshape(2, len(past.times), -1).take(series, -1)
        earlier = sums * (np.arange(len(past.times))[:, None] < starts)
        before = earlier.sum(1) + past.earlier.reshape(2, -1)[:, series]
        hits, trials = np.stack((before, (sums - earlier).sum(1)), 1)
        return cls(earlier, divide(hits, trials), trials, odds.take(series))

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


def _error(counts: Split, weights: Split) -> Array:
    """The standard error of the difference between their changes in log-odds.

    That difference is the change in the mean weight of a miss over that of a hit, so it follows
    from how those means varied in the earlier steps.
    """
    variance = np.zeros(counts.odds.size)
    sides = zip(_sides(counts), _sides(weights), (counts.shares, 1 - counts.shares), strict=True)
    for rows, sums, shares in sides:
        mean = divide((sums * (rows > 0)).sum(0), rows.sum(0))
        squares = evidence.scatter(sums, rows, False)[0]
        unevenness = divide(squares, mean**2 * (np.count_nonzero(rows, axis=0) - 1), 0.0)
        variance += np.nan_to_num(unevenness) * divide(1.0, counts.trials * shares, 0.0).sum(0)
    return np.sqrt(variance)


def _sides(split: Split) -> tuple[Array, Array]:
    """The hits and the misses of each earlier step."""
    return split.earlier[HITS], split.earlier[TRIALS] - split.earlier[HITS]
