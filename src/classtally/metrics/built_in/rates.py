"""Metrics of one class's confusion counts against the rest, such as recall and F1."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from classtally.kernels import Array
from classtally.metrics.definition import COUNT_AVERAGES, Metric
from classtally.metrics.from_counts import (
    CountFormula,
    Counts,
    Share,
    measure_accuracy,
    measure_counts,
    measure_error_rate,
)
from classtally.metrics.measurement import BASELINE, Measurement, Query
from classtally.metrics.statistics import Statistics
from classtally.settings import real_number

_UNIT, _RATIO = (0.0, 1.0), (0.0, math.inf)

recall, precision = Share(("tp",), ("fn",)), Share(("tp",), ("fp",))
specificity, npv = Share(("tn",), ("fp",)), Share(("tn",), ("fn",))
fpr, fnr = Share(("fp",), ("tn",)), Share(("fn",), ("tp",))
selection_rate = Share(("tp", "fp"), ("fn", "tn"))


def fbeta(c: Counts, beta: float = 1.0) -> Array:
    hits = (1 + beta**2) * c.tp
    return hits / (hits + beta**2 * c.fn + c.fp)


def jaccard(c: Counts) -> Array:
    return np.asarray(c.tp / (c.tp + c.fp + c.fn))


def positive_likelihood_ratio(c: Counts) -> Array:
    return recall(c) / fpr(c)


def negative_likelihood_ratio(c: Counts) -> Array:
    return fnr(c) / specificity(c)


def _rate(
    name: str,
    title: str,
    formula: CountFormula,
    averages: tuple[str, ...] = (),
    equal: Callable[[Statistics, Query], Measurement] = measure_accuracy,
    **facts: Any,
) -> Metric:
    measure = partial(_measure, formula, averages, equal)
    return Metric(name, title, measure, averages=COUNT_AVERAGES, **facts)


def _measure(
    formula: CountFormula,
    averages: tuple[str, ...],
    equal: Callable[[Statistics, Query], Measurement],
    data: Statistics,
    query: Query,
    zero_division: Any = None,
) -> Measurement:
    """Some `averages` are the same number as `equal`, and take its baseline and interval.

    Micro recall is accuracy, for one. "micro of 2" is micro, if there are just two classes.
    """
    found = measure_counts(formula, _UNIT, data, query, zero_division)
    classes = len(data.settings.classes)
    is_equal = query.average in averages or f"{query.average} of {classes}" in averages
    if not is_equal or data.is_multilabel or len(query.classes) < classes:
        return found
    other = equal(data, query)
    return found._replace(
        baseline_rule=other.baseline_rule,
        overall=other.overall,
        interval=other.interval,
        trials=None,
    )


def _measure_ratio(
    formula: CountFormula, data: Statistics, query: Query, zero_division: Any = None
) -> Measurement:
    found = measure_counts(formula, _RATIO, data, query, zero_division)
    assert found.per_class is not None
    baselines = found.per_class[BASELINE]
    baselines[~np.isnan(baselines)] = 1  # also for constant predictions, whose ratio is 0/0
    return found


def _measure_fbeta(
    data: Statistics, query: Query, beta: Any = 1.0, zero_division: Any = None
) -> Measurement:
    beta = real_number("beta", beta, 0, 1e6)
    found = _measure(
        partial(fbeta, beta=beta), ("micro",), measure_accuracy, data, query, zero_division
    )
    return found._replace(construction=f"beta={beta:g}, {found.construction}")


RECALL = _rate("recall", "recall", recall, ("micro", "weighted"), shown_as="column")
PRECISION = _rate("precision", "precision", precision, ("micro",), shown_as="column")
F1 = _rate("f1", "F1", fbeta, ("micro",), shown_as="column")
FBETA = Metric("fbeta", "F-beta", _measure_fbeta, averages=COUNT_AVERAGES)
SPECIFICITY = _rate("specificity", "specificity", specificity, ("micro of 2",), shown_as="key")
JACCARD = _rate("jaccard", "Jaccard index", jaccard, shown_as="key")
NPV = _rate("npv", "negative predictive value", npv, ("micro of 2",))
FPR = _rate(
    "fpr", "false positive rate", fpr, ("micro of 2",), measure_error_rate, higher_is_better=False
)
FNR = _rate(
    "fnr",
    "false negative rate",
    fnr,
    ("micro", "weighted"),
    measure_error_rate,
    higher_is_better=False,
)
SELECTION_RATE = _rate("selection_rate", "selection rate", selection_rate, higher_is_better=None)
POSITIVE_LIKELIHOOD_RATIO = Metric(
    "positive_likelihood_ratio",
    "positive likelihood ratio",
    partial(_measure_ratio, positive_likelihood_ratio),
    range=_RATIO,
    averages=COUNT_AVERAGES,
)
NEGATIVE_LIKELIHOOD_RATIO = Metric(
    "negative_likelihood_ratio",
    "negative likelihood ratio",
    partial(_measure_ratio, negative_likelihood_ratio),
    range=_RATIO,
    averages=COUNT_AVERAGES,
    higher_is_better=False,
)
