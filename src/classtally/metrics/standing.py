"""Which of many values are worst, going by the evidence and not by the values alone.

Among hundreds of slices, the lowest value is nearly always that of a tiny one that had bad luck.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from classtally.kernels import Array
from classtally.metrics import student
from classtally.metrics.arithmetic import divide
from classtally.metrics.measurement import HIGH, LOW, VALUE, Span
from classtally.metrics.trials import Sureness, limit, variance_of_one

# Few trials can bias a metric, so below about this many a value counts for less among the rest.
_FEW_TRIALS = 20
_OUTSTANDING = 2  # standard errors better than the median


@dataclass
class Candidates:
    """One metric in many classes or slices."""

    figures: Array
    sureness: Sureness
    rows: Array
    span: Span
    higher_is_better: bool

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def reach(self, level: float, freedom: float = math.inf) -> float:
        """The standard errors that chance gives none of them, one way, by Bonferroni's rule."""
        return student.reach(min(max(1 - 2 * (1 - level) / self._count, 1e-9), 1 - 1e-15), freedom)

    def shortfalls(self, shares: Array | float = 1.0) -> Array:
        """By how many standard errors each is worse than the rest, given a share of its trials."""
        (lowest, highest), values = self.span, self._at_best()
        rest, rest_trials = self._rest
        trials, rest_trials = self.sureness.trials * shares, rest_trials * shares
        with np.errstate(all="ignore"):
            if math.isfinite(width := highest - lowest):
                own, others = (np.clip((each - lowest) / width, 0, 1) for each in (values, rest))
                own, others = (own, others) if self.higher_is_better else (1 - own, 1 - others)
                found = _likelihood_root(own + 0.5 / trials, trials, others, rest_trials)
            else:  # The larger variance of the two keeps one wild row from counting for many.
                variance = variance_of_one(np.maximum(values, rest), self.span)
                error = np.sqrt(variance / trials + variance / rest_trials)
                found = self.sign * (rest - values) / error
        return np.nan_to_num(found) - (0 if self.higher_is_better else self.sureness.bias)

    def sort_keys(self, level: float) -> tuple[Array, ...]:
        """For `np.lexsort`: those below the rest come first, by how good they are at best."""
        values, (trials, bias), (lowest, highest) = self.figures[VALUE], self.sureness, self.span
        best, reach = self._at_best(), self.reach(level) + (0 if self.higher_is_better else bias)
        if math.isfinite(highest - lowest):
            best = best + self.sign * divide((highest - lowest) / 2, trials, 0.0)
        best = np.where(np.isinf(best), best, limit(best, trials, self.span, self.sign * reach))
        is_below = self.sign * values < self.sign * self._rest[0]
        return self.sign * values, self.sign * best, ~is_below

    @cached_property
    def _count(self) -> int:
        return max(int(np.count_nonzero(~np.isnan(self.figures[VALUE]))), 1)

    def _at_best(self) -> Array:
        """The better end of each one's bounds."""
        end = self.figures[HIGH if self.higher_is_better else LOW]
        return np.asarray(np.where(np.isnan(end), self.figures[VALUE], end))

    @cached_property
    def _rest(self) -> tuple[Array, Array]:
        """For each, the mean of the others but the outstanding ones, and its trials."""
        values, (trials, bias) = self.figures[VALUE], self.sureness
        if self.higher_is_better and np.any(bias):
            values = limit(values, trials, self.span, -bias) + 0 * values
        # With no upper end, the trials depend on the value, and would bias the mean.
        is_bounded = math.isfinite(self.span[1] - self.span[0])
        weights = trials * (trials / (trials + _FEW_TRIALS)) if is_bounded else self.rows
        is_known = np.isfinite(values) & (trials > 0)
        is_solid = is_known & ((trials if is_bounded else self.rows) >= _FEW_TRIALS)
        is_outstanding = self._outstanding(values, is_solid)
        if 2 * self.rows[is_outstanding].sum() < self.rows[is_known].sum():  # or they are the norm
            is_known &= ~is_outstanding
        weights = np.where(is_known, weights, 0.0)
        terms = weights, weights * np.where(weights > 0, values, 0), divide(weights**2, trials, 0.0)
        weight, total, variance = (each.sum() - each for each in terms)
        return divide(total, weight), divide(weight**2, np.maximum(variance, 0), 0.0)

    def _outstanding(self, values: Array, among: Array) -> Array:
        """Which are clearly better than the median. In a mean, they make the rest look bad."""
        if not among.any():
            return among
        median = self.sign * np.quantile(self.sign * values[among], 0.5, method="higher")
        bar = limit(median, self.sureness.trials, self.span, self.sign * _OUTSTANDING)
        return np.asarray(among & (self.sign * values > self.sign * bar))


def _likelihood_root(own: Array, trials: Array, rest: Array, rest_trials: Array) -> Array:
    """The root of the G-test of two shares, which holds far out in the tail; 0 unless below."""
    own = np.minimum(own, rest)
    pooled = (own * trials + rest * rest_trials) / (trials + rest_trials)
    ratio = trials * _divergence(own, pooled) + rest_trials * _divergence(rest, pooled)
    return np.sqrt(2 * np.maximum(ratio, 0))  # type: ignore[no-any-return]


def _divergence(share: Array, expected: Array) -> Array:
    sides = (share, expected), (1 - share, 1 - expected)
    return np.sum([np.where(seen > 0, seen * np.log(seen / due), 0) for seen, due in sides], 0)
