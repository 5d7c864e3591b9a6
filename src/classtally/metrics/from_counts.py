"""From a formula of confusion counts to per-class values, averages, baselines and intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from classtally.errors import InputError
from classtally.kernels import Array, kernel
from classtally.metrics.arithmetic import divide, mean_of_defined
from classtally.metrics.intervals import resampled, wilson
from classtally.metrics.measurement import (
    SHARED_ROWS,
    VALUE,
    IntervalMethod,
    Measurement,
    Query,
    Span,
    exact,
)
from classtally.metrics.statistics import Statistics
from classtally.metrics.trials import UNBOUNDED, variance_of_one
from classtally.state.confusion import (
    ALL,
    FN,
    FP,
    RIGHT,
    TN,
    TP,
    TRIVIAL,
    Confusion,
    counts_of_matrices,
    keeps_matrix,
)
from classtally.state.samples import RowCounts

SHUFFLED = "the same predictions, shuffled over the rows"
_ACCURACY_FIGURES = np.array((RIGHT, TRIVIAL, RIGHT, RIGHT))
_NO_MATRIX = "it needs the class-by-class matrix, which this many classes do not have"
_STEP = 1e-6  # for derivatives
_EVEN_ROWS = 8


class Counts(NamedTuple):
    """Each class against the rest, as arrays with one entry a class. Rows count by their weight."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array


CountFormula = Callable[[Counts], Array]
# A function of counts as (4, ..., classes) that gives one value for all classes.
Statistic = Callable[[Array], Array]


@dataclass(frozen=True)
class Share:
    """A formula that is a binomial proportion, and so has Wilson's interval."""

    hits: tuple[str, ...]
    others: tuple[str, ...]

    def __call__(self, counts: Counts) -> Array:
        return _sum(counts, self.hits) / self.trials(counts)

    def trials(self, counts: Counts) -> Array:
        return _sum(counts, self.hits + self.others)


def measure_counts(
    formula: CountFormula,
    span: Span | None,
    data: Statistics,
    query: Query,
    zero_division: Any = None,
) -> Measurement:
    """Measure a formula of counts for the query. `span` is its range, if that is known."""
    asked = _checked_rule(zero_division)
    rule, counts = asked if data.count else None, query.chosen(data.confusion.counts)
    both = _with_shuffled(counts.reshape(4, -1)).reshape(4, 2, *counts.shape[1:])
    overall, pooled_trials, baseline_rule = None, None, SHUFFLED
    if query.average == "samples":
        overall, interval = _over_rows(formula, span, rule, data, query)
        baseline_rule = "as many labels for each row, picked at random"
    else:
        interval = matrix_interval(data, partial(_average, formula, query, rule), span)
    if query.average == "micro":
        overall = exact(*evaluate(formula, both.sum(-1), rule))
        pooled_trials = partial(_pooled_trials, formula, span, data, counts)
    per_class = exact(*evaluate(formula, both, rule))
    class_interval = partial(_class_interval, formula, span, counts)
    found = baseline_rule, decision_rule(data), per_class, overall, interval, class_interval, asked
    return Measurement(*found, None, pooled_trials, partial(_trials, formula, span, data, counts))


def measure_accuracy(data: Statistics, query: Query) -> Measurement:
    rows = data.confusion.rows
    figures = np.minimum(divide(rows.take(_ACCURACY_FIGURES, 0), rows[ALL]), 1)
    rule, construction = "always predicting the commonest class", decision_rule(data)
    if data.is_multilabel:
        rule = "always predicting no label, or one label, whichever does best"
        construction = f"rows wholly right, {construction}"
    return Measurement(
        rule, construction, None, figures, partial(wilson, figures[VALUE], rows[ALL])
    )


def measure_error_rate(data: Statistics, query: Query) -> Measurement:
    accuracy = measure_accuracy(data, query)
    figures = 1 - np.array(accuracy.overall)
    interval = partial(wilson, figures[VALUE], data.confusion.rows[ALL])
    return accuracy._replace(overall=figures, interval=interval)


def evaluate(formula: CountFormula, counts: Array, zero_division: float | None = None) -> Array:
    """A formula of (4, ...) counts.

    0/0 is NaN where the labels leave nothing to measure. Where a flawless model would have had a
    value, the model has collapsed, and must not escape the average: it gets the value of a model
    that is always wrong.
    """
    with np.errstate(all="ignore"):
        values = formula(Counts(*counts))
        undefined = np.isnan(values)
        if not np.count_nonzero(undefined):
            return values
        if zero_division is not None:
            return np.where(undefined, zero_division, values)
        flawless, wrong = (formula(Counts(*each)) for each in _extremes(counts).swapaxes(0, 1))
    return np.where(undefined & ~np.isnan(flawless), wrong, values)


def matrix_interval(data: Statistics, statistic: Statistic, span: Span | None) -> IntervalMethod:
    """The interval of a value of all classes together, by resampling the confusion matrix."""
    if not keeps_matrix(data.settings):
        return SHARED_ROWS if data.is_multilabel else _NO_MATRIX
    return partial(_matrix_interval, data.confusion_part, data.confusion.counts, statistic, span)


def decision_rule(data: Statistics) -> str:
    """How the hard predictions came about."""
    threshold = data.settings.threshold
    if data.state.own_predictions:
        return "predictions as given"
    if threshold is None:
        return "highest score"
    return f"threshold {threshold[0]:g}" if len(threshold) == 1 else "per-class thresholds"


def check_formula(name: str, formula: CountFormula) -> None:
    """Baselines and intervals hand it many sets of counts at once, which it must keep apart."""
    counts = np.arange(1.0, 25.0).reshape(4, 2, 3) ** 2 % 29
    try:
        together = evaluate(formula, counts.copy())
        apart = [evaluate(formula, each[:, None].copy()) for each in counts.reshape(4, -1).T]
        fits = together.shape == (2, 3) and np.allclose(together.ravel(), np.ravel(apart))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"the formula of {name!r} fails on arrays of counts ({error}); it gets c.tp, c.fp, "
            "c.fn and c.tn with one entry a class, so use NumPy's functions, such as np.where"
        ) from error
    if not fits:
        raise InputError(
            f"the formula of {name!r} must give one value a class, from that class's counts "
            "alone; for a value of several classes, use Metric.from_report"
        )


@kernel
def _with_shuffled(counts: Array) -> Array:
    """As (4, 2, classes): the counts, and those to expect if the predictions were shuffled."""
    both = np.zeros((4, 2, counts.shape[1]))
    for at in range(counts.shape[1]):
        tp, fp, fn, tn = counts[TP, at], counts[FP, at], counts[FN, at], counts[TN, at]
        both[TP, 0, at], both[FP, 0, at], both[FN, 0, at], both[TN, 0, at] = tp, fp, fn, tn
        total = tp + fp + fn + tn
        if total > 0:
            called, passed = (tp + fp) / total, (fn + tn) / total
            both[TP, 1, at], both[FP, 1, at] = (tp + fn) * called, (fp + tn) * called
            both[FN, 1, at], both[TN, 1, at] = (tp + fn) * passed, (fp + tn) * passed
    return both


def _trials(formula: CountFormula, span: Span | None, data: Statistics, counts: Array) -> Array:
    """Each class's trials. Unless the formula is a share, they follow by the delta method."""
    if isinstance(formula, Share):
        return formula.trials(Counts(*counts))
    row = data.row_weight[..., None]
    versions = [counts := counts + row / 2]  # An empty cell must not seem certain.
    if span is None or not math.isfinite(span[1] - span[0]):
        # With no ends to lean from, a few rows may as well have split evenly. A cell's partner has
        # the same label, or else the same prediction.
        for partners in [FN, TN, TP, FP], [FP, TP, TN, FN]:
            pairs = counts + counts[partners]
            versions.append(
                (counts + _EVEN_ROWS * row) * divide(pairs, pairs + 2 * _EVEN_ROWS * row)
            )
    return np.min([_delta_trials(formula, span, each) for each in versions], 0)


def _delta_trials(formula: CountFormula, span: Span | None, counts: Array) -> Array:
    values, variance = evaluate(formula, counts), np.zeros(counts.shape[1:])
    for cell in range(4):
        moved = counts.copy()
        moved[cell] *= 1 + _STEP
        variance += ((evaluate(formula, moved) - values) / _STEP) ** 2 / counts[cell]
    return np.fmax(divide(variance_of_one(values, span or UNBOUNDED), variance, counts.sum(0)), 0)


def _pooled_trials(
    formula: CountFormula, span: Span | None, data: Statistics, counts: Array
) -> Array:
    """A micro average's trials. A row is in several classes' counts, but is at most one trial."""
    pooled = _trials(formula, span, data, counts.sum(-1, keepdims=True))[..., 0]
    return np.minimum(pooled / min(counts.shape[-1], 2), data.weight if span else np.inf)


def _sum(counts: Counts, names: tuple[str, ...]) -> Array:
    first, *rest = [getattr(counts, name) for name in names]
    return sum(rest, first)  # type: ignore[no-any-return]


def _checked_rule(rule: Any) -> float | None:
    if rule is None:
        return None
    if not isinstance(rule, int | float | np.number) or not (rule in (0, 1) or math.isnan(rule)):
        raise InputError(f"zero_division must be None, 0, 1 or float('nan'), not {rule!r}")
    return float(rule)


def _extremes(counts: Array) -> Array:
    """As (4, 2, ...): the counts of a flawless model, and of one that makes both errors only."""
    positives, negatives = counts[TP] + counts[FN], counts[FP] + counts[TN]
    both = np.zeros((4, 2, *positives.shape))
    both[TP, 0], both[TN, 0] = positives, negatives
    both[FP, 1] = np.where(negatives > 0, negatives, positives)
    both[FN, 1] = np.where(positives > 0, positives, negatives)
    return both


def _average(formula: CountFormula, query: Query, rule: float | None, counts: Array) -> Array:
    counts = query.chosen(counts)
    if query.average == "micro":
        return evaluate(formula, counts.sum(-1), rule)
    weights = counts[TP] + counts[FN] if query.average == "weighted" else None
    return mean_of_defined(evaluate(formula, counts, rule), weights)


def _over_rows(
    formula: CountFormula, span: Span | None, rule: float | None, data: Statistics, query: Query
) -> tuple[Array, IntervalMethod]:
    """The mean over multilabel rows of the formula of each row's own counts."""
    rows = data.part(RowCounts)
    if len(query.classes) < data.settings.columns:
        raise InputError(
            'average="samples" is kept for all labels together; leave classes= out, or tally '
            "those labels alone"
        )
    counts, weights = rows.counts(data.settings), rows.totals.values
    values = evaluate(formula, _with_shuffled(counts), rule)
    mean = partial(mean_of_defined, values[0])
    span = span or _span_of(partial(evaluate, formula), counts)
    interval = partial(resampled, weights, mean, weights.sum(), span)
    shares = np.where(np.isnan(values), 0, weights)
    totals = [
        rows.sum_by_group(each, data.group_count)
        for each in (*shares, *shares * np.nan_to_num(values, posinf=np.inf))
    ]
    return exact(
        *divide(np.array(totals[2:]), np.array(totals[:2])).reshape(2, *data.shape)
    ), interval


def _span_of(statistic: Statistic, counts: Array) -> Span:
    """A range that was not stated is taken to run from always wrong to flawless."""
    ends = statistic(_extremes(counts))
    return float(np.nanmin(ends, initial=np.inf)), float(np.nanmax(ends, initial=-np.inf))


def _matrix_interval(
    matrix: Confusion, counts: Array, statistic: Statistic, span: Span | None, level: float
) -> Span:
    (cells, values), support = matrix.settled().totals, counts[TP] + counts[FN]

    def of_draws(draws: Array) -> Array:
        return statistic(counts_of_matrices(cells, draws, support.size))

    rarest = float(support[support > 0].min())
    return resampled(values, of_draws, rarest, span or _span_of(statistic, counts), level)


def _class_interval(
    formula: CountFormula, span: Span | None, counts: Array, at: int, level: float
) -> Span:
    cells, statistic = counts[:, at], partial(evaluate, formula)
    if isinstance(formula, Share):
        value, trials = float(statistic(cells)), float(formula.trials(Counts(*cells)))
        return wilson(value, trials, level) if trials or math.isnan(value) else (0.0, 1.0)
    span = span or _span_of(statistic, cells)
    return resampled(cells, lambda draws: statistic(draws.T), cells[:TN].sum(), span, level)
