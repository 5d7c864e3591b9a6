"""The evidence that a share has fallen: a change-point test on binomial counts.

Each step in turn is tried as the start of a fall, and the rows from there on are set against those
before. The evidence is the largest log-likelihood ratio. It takes trials to be independent, so they
are first scaled down by their dispersion: the variance that the steps show, over that of
independent rows. That allows for weights, and for rows that come in clusters.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from classtally.alerts.history import Past
from classtally.alerts.shares import HITS, TRIALS, Shares
from classtally.kernels import Array, dot, inner_kernel, kernel
from classtally.metrics.arithmetic import divide

# The starts that a check tries overlap, and are worth about this many independent ones.
_STARTS = 10
# The rate that is asked for is a ceiling, so the mean rate is kept this many times lower. That
# also leaves room for weighted rows, which are tested twice: by their weights and by their counts.
_HEADROOM = 5
_FEWEST_LOOKS_A_DAY = 1440
# Fewer steps cannot show the dispersion, so rows are taken to come in clusters of this many.
_FEWEST_STEPS, _ASSUMED_CLUSTER = 6, 10
_CELLS_FITTED, _MOST_UNEVEN = 500, 5


def limit_for(false_alerts_per_day: float, series: int, step: float) -> float:
    """The evidence that opens an alert, when so many series are looked at every `step` seconds."""
    looks = max(series, 1) * max(86_400 / step, _FEWEST_LOOKS_A_DAY) * _STARTS * _HEADROOM
    return NormalDist().inv_cdf(min(false_alerts_per_day / looks, 0.01)) ** 2 / 2


def odds_of(past: Past, shares: Shares) -> Array:
    """For each series of precision, the true positives for each negative row; 0 for the others."""
    precisions, is_whole = shares.of("precision"), past.is_whole.astype(float)
    hits, negatives = (
        np.einsum("tsh,ts->sh", sums, is_whole)
        for sums in (past.sums[HITS, ..., shares.of("recall")], past.sums[TRIALS, ..., precisions])
    )
    odds, found = np.zeros(past.sums.shape[2:]), divide(hits, negatives)
    odds[:, precisions] = np.where(found > 0, found, np.nan)
    return odds


def as_independent(past: Past, shares: Shares, is_weighted: bool, limit: float) -> None:
    """Scale the sums, in place, to independent trials that would vary as much."""
    sums, shape = past.sums, past.sums.shape[2:]
    hits, trials = sums.reshape(2, len(past.times), -1)
    squares, expected, freedom = scatter(hits, trials, not is_weighted).reshape(3, *shape)
    if is_weighted:  # so that slices with unlike weights can be pooled
        per_weight = divide(past.rows.sum(0), past.weights.sum(0), 0.0)[:, None]
        squares *= per_weight
    own = divide(squares, expected, 0.0) / (1 + 3 * np.sqrt(divide(2.0, freedom, np.inf)))
    slices = slice(min(shape[0] - 1, 1), None)
    pooled = divide(squares[slices].sum(0), expected[slices].sum(0), 0.0)
    dispersion = np.maximum(own, pooled)
    # It is itself an estimate, and Student's t allows for that.
    doubt = divide(2 * limit, freedom[slices].sum(0), np.inf).clip(1e-9, 50)
    margin = np.expm1(doubt) / doubt
    if not is_weighted:
        # A rare class shows its clusters late, so the first share, of all classes, speaks for it.
        least = min(pooled[0] * margin[0], max(pooled[0], _ASSUMED_CLUSTER))
        is_early = np.count_nonzero(past.rows[:, 0]) < _FEWEST_STEPS
        least = max(least, _ASSUMED_CLUSTER if is_early else 1)
        _scale(past, 1 / np.maximum(dispersion, least))
        return
    # Uneven weights add more than variance: now and then one heavy row makes a fall by itself.
    unevenness = _unevenness(past, per_weight, slices, shares.of("precision"))
    _scale(past, per_weight / np.where(dispersion > 0, dispersion * margin * unevenness, np.inf))


def _scale(past: Past, factors: Array) -> None:
    for sums in past.sums, past.earlier:
        sums *= factors


def level_of(share: float, odds: float) -> float:
    """What an alert shows of a share: itself; or with odds, the precision that it gives."""
    return odds / (odds + max(1 - share, 0.0)) if odds != 0 else share


_level_of = inner_kernel(level_of)


def levels_of(shares: Array, odds: Array) -> Array:
    """`level_of`, for arrays."""
    return np.where(odds != 0, divide(odds, odds + np.maximum(1 - shares, 0)), shares)


@inner_kernel
def _log_likelihood(hits: float, trials: float) -> float:
    share = hits / trials
    return hits * math.log(share) + (trials - hits) * math.log1p(-share) if 0 < share < 1 else 0.0


@kernel
def falls(
    hits: Array, trials: Array, earlier: Array, odds: Array, min_fall: float, limit: float
) -> tuple[Array, Array]:
    """Of (steps, series): each series' evidence of a fall, if it reaches `limit`, and its step.

    `earlier` are the (2, series) sums from before the first step.
    """
    all_hits, all_trials = hits.sum(0) + earlier[HITS], trials.sum(0) + earlier[TRIALS]
    evidence, starts = np.zeros(all_hits.size), np.zeros(all_hits.size, np.int64)
    for at in _suspects(hits, trials, all_hits, all_trials, limit):
        total, late_hits, late = all_trials[at], 0.0, 0.0
        for step in range(len(trials) - 1, 0, -1):
            late_hits, late = late_hits + hits[step, at], late + trials[step, at]
            early, early_hits = total - late, all_hits[at] - late_hits
            if not trials[step, at] or early <= 1e-9 * total:
                continue
            if not _may_reach(late_hits, late, all_hits[at], total, limit):
                continue
            before = _level_of(early_hits / early, odds[at])
            if not before - _level_of(late_hits / late, odds[at]) > min_fall:
                continue
            found = _log_likelihood(early_hits, early) + _log_likelihood(late_hits, late)
            found -= _log_likelihood(all_hits[at], total)
            if found >= max(evidence[at], limit):
                evidence[at], starts[at] = found, step
    return evidence, starts


@kernel
def _suspects(
    hits: Array, trials: Array, all_hits: Array, all_trials: Array, limit: float
) -> Array:
    """The few series in which some start `_may_reach` the limit."""
    late_hits, late = np.zeros(all_hits.size), np.zeros(all_hits.size)
    starts = np.zeros(all_hits.size, np.int64)
    for step in range(len(trials) - 1, 0, -1):
        for at in range(np.uint64(starts.size)):
            late_hits[at] += hits[step, at]
            late[at] += trials[step, at]
        for at in range(np.uint64(starts.size)):
            starts[at] += _may_reach(late_hits[at], late[at], all_hits[at], all_trials[at], limit)
    return np.flatnonzero(starts)


@inner_kernel
def _may_reach(late_hits: float, late: float, hits: float, trials: float, limit: float) -> bool:
    """Pearson's chi-square needs no logarithm, and is never less than the evidence."""
    gap = (hits - late_hits) * late - late_hits * (trials - late)  # positive in a fall
    return gap * abs(gap) * trials > limit * (trials - late) * late * hits * (trials - hits)


def changes(hits: Array, trials: Array, limit: float) -> tuple[Array, Array]:
    """`falls` of any size, within these steps."""
    series = hits.shape[1]
    return falls(hits, trials, np.zeros((2, series)), np.zeros(series), 0.0, limit)


def difference(first: Array, second: Array, limit: float) -> Any:
    """Whether the evidence that the second of two (2, series) sums is lower reaches `limit`."""
    hits, trials = np.stack((first, second), 1)
    return changes(hits, trials, limit)[0] > 0


def _unevenness(past: Past, per_weight: Array, scopes: slice, unfitted: slice) -> float:
    """The mean square of the weights within a class, over their squared mean.

    If each class had one weight, a step's rows would follow exactly from its classes' weights. So
    this is read from what a linear fit of the rows leaves over.
    """
    step, scope = np.nonzero((past.rows > 0)[:, scopes] & past.is_whole[:, scopes])
    cells = step[-_CELLS_FITTED:], scope[-_CELLS_FITTED:] + scopes.start
    rows, fitted = past.rows[cells], np.delete(np.arange(past.sums.shape[-1]), unfitted)
    fitted = fitted if 2 * fitted.size < rows.size else fitted[:1]
    terms = past.sums[TRIALS, cells[0][:, None], cells[1][:, None], fitted] * per_weight[cells[1]]
    terms, roots = terms / np.sqrt(rows)[:, None], np.sqrt(rows)
    left, rank = _left_over(np.ascontiguousarray(terms.T), roots)
    unexplained = divide(left, rows.size - rank, 1.0)
    return 1 / max(1 - float(unexplained), 1 / _MOST_UNEVEN)


@kernel
def _left_over(terms: Array, target: Array) -> tuple[float, int]:
    """The squared residual of a least-squares fit, and its rank. It overwrites both arguments.

    This is Gram-Schmidt, since LAPACK's threads can stall a check on a busy machine.
    """
    rank, sizes = 0, np.zeros(len(terms))
    for at in range(len(terms)):
        sizes[at] = dot(terms[at], terms[at], target.size)
    for at in range(len(terms)):
        term = terms[at]
        size = dot(term, term, target.size)
        if size > 1e-20 * sizes[at]:
            rank += 1
            for later in range(at + 1, len(terms) + 1):
                other = terms[later] if later < len(terms) else target
                part = dot(term, other, target.size) / size
                for cell in range(term.size):
                    other[cell] -= part * term[cell]
    return dot(target, target, target.size), rank


@kernel
def scatter(hits: Array, trials: Array, is_trimmed: bool) -> Array:
    """For each series: the squared differences of successive steps, what independent trials would
    give, and the degrees of freedom. A real fall adds just one difference, which trimming drops."""
    steps, series = trials.shape
    squares, largest, second = np.zeros(series), np.zeros(series), np.zeros(series)
    pairs, last_share, last_trials = np.zeros(series), np.zeros(series), np.zeros(series)
    for step in range(steps):
        for at in range(series):
            count = trials[step, at]
            if count > 0:
                share, earlier = hits[step, at] / count, last_trials[at]
                square = (share - last_share[at]) ** 2 * count * (earlier / (count + earlier))
                squares[at] += square
                second[at] = max(second[at], min(largest[at], square))
                largest[at] = max(largest[at], square)
                pairs[at] += earlier > 0
                last_share[at], last_trials[at] = share, count
    found, all_hits, all_trials = np.zeros((3, series)), hits.sum(0), trials.sum(0)
    for at in range(series):
        if all_trials[at] > 0:
            share = all_hits[at] / all_trials[at]  # Sums of weights may be too large to square.
            spread = max(share * (1 - share), 0)
            found[0, at] = squares[at] - is_trimmed * (largest[at] - second[at])
            found[1, at] = pairs[at] * spread
            # With few errors, few of the differences tell anything.
            if squares[at] > 0 and spread > 0:
                errors = all_trials[at] * spread * found[1, at] / squares[at]
                found[2, at] = 1 / (1.5 / pairs[at] + 0.5 / errors)
    return found
