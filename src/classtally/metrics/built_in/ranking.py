"""Metrics of how scores rank the rows, whatever the threshold: ROC-AUC, AP, KS and lift."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from classtally.errors import UnavailableError
from classtally.kernels import Array
from classtally.metrics import sweeps
from classtally.metrics.areas import Areas, areas, areas_of_groups
from classtally.metrics.arithmetic import divide, mean_of_defined
from classtally.metrics.definition import CLASS_AVERAGES, Metric
from classtally.metrics.intervals import delong, outline_precision, resampled, roc_interval
from classtally.metrics.measurement import (
    BASELINE,
    NO_METHOD,
    SHARED_ROWS,
    VALUE,
    Measurement,
    Query,
    Span,
)
from classtally.metrics.statistics import Statistics
from classtally.settings import real_number
from classtally.state.curves import Curve
from classtally.state.histograms import Histograms, PairHistograms

PREVALENCE = "the prevalence"
_CHANCE = "scores that carry no information"
_AGAINST = {"binary": "", "multiclass": "one-vs-rest", "multilabel": "per label"}
_KS_BIAS = 1.5  # The widest of many gaps is wide by chance too.

# Gives the figures of the classes at some positions; or, if told to pool them, of their pool.
_Figures = Callable[[Sequence[int], bool], Array]
# Of the weights of the positives and of the negatives.
_Trials = Callable[[Array, Array], Array]


def _measurement(
    data: Statistics,
    query: Query,
    figures: _Figures,
    trials: _Trials,
    baseline_rule: str,
    detail: str = "",
    **more: Any,
) -> Measurement:
    against, pooled = _AGAINST[data.settings.task], None
    if query.average == "micro":
        pooled = figures(query.classes, True)[..., 0]
        if data.is_binary:
            negated = "1 - p" if data.settings.score_type == "probability" else "-score"
            against = f"negative class scored as {negated}"
    construction = f"{against}, {detail}" if against and detail else against or detail

    def sides() -> list[Array]:
        return [query.chosen(data.support), query.chosen(data.negatives)]

    return Measurement(
        *(baseline_rule, construction, figures(query.classes, False), pooled, SHARED_ROWS),
        trials=lambda: np.minimum(trials(*(side.sum(-1) for side in sides())), data.weight),
        class_trials=lambda: trials(*sides()),
        **more,
    )


def _curves(data: Statistics, classes: Sequence[int], pooled: bool) -> list[Curve]:
    groups = range(data.group_count)
    if pooled:
        return [data.pooled_curve(classes, group) for group in groups]
    return [data.curve(position, group) for group in groups for position in classes]


def _areas(data: Statistics, classes: Sequence[int], pooled: bool, max_fpr: float = 1.0) -> Areas:
    """One pass gives both ROC-AUC and AP."""

    def measure() -> Areas:
        if not data.shape:
            return areas(_curves(data, classes, pooled), max_fpr)
        if pooled and not data.is_binary and not (part := data.part(Histograms)).bins:
            return areas_of_groups(part.pooled(classes), [0], max_fpr).reshaped(data.shape)
        if pooled or (data.is_binary and 0 in classes):
            return areas(_curves(data, classes, pooled), max_fpr).reshaped(data.shape)
        columns = [0] if data.is_binary else classes
        return areas_of_groups(data.part(Histograms), columns, max_fpr).reshaped(data.shape)

    return data.kept((areas, classes, pooled, max_fpr), measure)


def _partial_area(max_fpr: Any) -> tuple[float, str]:
    limit = 1.0 if max_fpr is None else real_number("max_fpr", max_fpr, 1e-100, 1)
    return limit, f"standardised partial area to FPR {limit:g}" if limit < 1 else ""


def _measure_roc_auc(data: Statistics, query: Query, max_fpr: Any = None) -> Measurement:
    limit, detail = _partial_area(max_fpr)
    each = _areas(data, query.classes, False, limit)
    return _measurement(
        data,
        query,
        lambda classes, pooled: _areas(data, classes, pooled, limit).roc,
        lambda positives, negatives: 2 * _in_series(positives, limit * negatives),
        _CHANCE,
        detail,
        class_interval=NO_METHOD if detail else partial(_roc_interval, roc_interval, each),
        delong=None if detail else partial(_roc_interval, delong, each),
    )


def _roc_interval(method: Callable[..., Span], found: Areas, at: int, level: float) -> Span:
    sides = found.smaller_side[at], found.larger_side[at]
    return method(found.roc[VALUE, at], found.roc_variance[at], *sides, level)


def _in_series(positives: Array, negatives: Array) -> Array:
    """The trials of a value to which each side adds the error of a share."""
    return np.asarray(positives * divide(negatives, positives + negatives, 0.0))


def _measure_one_vs_one(data: Statistics, query: Query, max_fpr: Any = None) -> Measurement:
    """Hand and Till's: a class's value is the mean over its pairs, each taken both ways."""
    (limit, detail), count = _partial_area(max_fpr), data.settings.columns
    if data.settings.task != "multiclass":
        raise UnavailableError(
            'construction="ovo" is for Multiclass(..., pairwise=True); use "ovr"'
        )
    pairs, one_way = data.part(PairHistograms), np.full((4, *data.shape, count, count), np.nan)
    found = data.kept((pairs, limit), lambda: areas_of_groups(pairs, range(pairs.width), limit))
    one_way[..., ~np.eye(count, dtype=bool)] = found.reshaped(data.shape).roc
    figures = query.chosen(mean_of_defined((one_way + one_way.swapaxes(-1, -2)) / 2))
    construction = ", ".join(filter(None, ("one-vs-one", detail)))
    return Measurement(_CHANCE, construction, figures, interval=SHARED_ROWS)


def _measure_average_precision(data: Statistics, query: Query) -> Measurement:
    interval = partial(_precision_interval, _areas(data, query.classes, False))
    return _measurement(
        data,
        query,
        lambda *which: _areas(data, *which).ap,
        lambda positives, _: positives,
        PREVALENCE,
        class_interval=interval,
    )


def _precision_interval(found: Areas, at: int, level: float) -> Span:
    outline, value = found.outlines[at], found.ap[VALUE, at]
    return resampled(outline, outline_precision, outline[:, 1].sum(), (0.0, 1.0), level, value)


def _of_each(
    data: Statistics,
    figures: Callable[[Curve], Sequence[float]],
    classes: Sequence[int],
    pooled: bool,
) -> Array:
    each = np.array([*map(figures, _curves(data, classes, pooled))])
    return each.T.reshape(4, *data.shape, -1)


def _measure_ks(data: Statistics, query: Query) -> Measurement:
    figures = partial(_of_each, data, sweeps.widest_gap)
    return _measurement(data, query, figures, _in_series, _CHANCE, bias=lambda _: _KS_BIAS)


def _measure_top(as_lift: bool, data: Statistics, query: Query, share: Any = 0.1) -> Measurement:
    share = real_number("share", share, 1e-100, 1)

    def figures(classes: Sequence[int], pooled: bool) -> Array:
        found = _of_each(data, partial(sweeps.precision_in_top, share=share), classes, pooled)
        return divide(found, found[BASELINE]) if as_lift else found

    def trials(positives: Array, negatives: Array) -> Array:
        return np.asarray(share * (positives if as_lift else positives + negatives))

    rule, detail = _CHANCE if as_lift else PREVALENCE, f"top {100 * share:g}% of scores"
    return _measurement(data, query, figures, trials, rule, detail)


_ranking = partial(Metric, averages=CLASS_AVERAGES, needs=Histograms)

ROC_AUC = _ranking("roc_auc", "ROC-AUC", _measure_roc_auc, shown_as="column")
AVERAGE_PRECISION = _ranking(
    "average_precision",
    "average precision",
    _measure_average_precision,
    shown_as="column",
    heading="AP",
)
ROC_AUC_ONE_VS_ONE = Metric(
    "roc_auc",
    "ROC-AUC",
    _measure_one_vs_one,
    averages=("macro", "weighted"),
    needs=PairHistograms,
    shown_as="line",
    key="roc_auc_ovo",
    heading="ROC-AUC (one-vs-one)",
)
KS = _ranking("ks", "Kolmogorov-Smirnov statistic", _measure_ks)
PRECISION_IN_TOP = _ranking("precision_in_top", "precision", partial(_measure_top, False))
LIFT_IN_TOP = _ranking("lift_in_top", "lift", partial(_measure_top, True), range=(0.0, math.inf))
