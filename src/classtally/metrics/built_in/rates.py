"""Metrics of one class's confusion counts against the rest, such as recall and F1."""

import math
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
)
from classtally.metrics.measurement import Measurement, Query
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
    accuracy_if: tuple[str, ...] = (),
    range: tuple[float, float] = _UNIT,
    **facts: Any,
) -> Metric:
    measure = partial(_measure, formula, range, accuracy_if)
    return Metric(name, title, measure, range=range, averages=COUNT_AVERAGES, **facts)


def _measure(
    formula: CountFormula,
    span: tuple[float, float],
    accuracy_if: tuple[str, ...],
    data: Statistics,
    query: Query,
    zero_division: Any = None,
) -> Measurement:
    """The averages in `accuracy_if` equal accuracy, so they take its baseline and its interval."""
    found = measure_counts(formula, span, data, query, zero_division)
    classes = len(data.settings.classes)
    is_accuracy = query.average in accuracy_if or f"{query.average} of {classes}" in accuracy_if
    if not is_accuracy or data.is_multilabel or len(query.classes) < classes:
        return found
    accuracy = measure_accuracy(data, query)
    return found._replace(
        baseline_rule=accuracy.baseline_rule, overall=accuracy.overall, interval=accuracy.interval
    )


def _measure_fbeta(
    data: Statistics, query: Query, beta: Any = 1.0, zero_division: Any = None
) -> Measurement:
    beta = real_number("beta", beta, 0, 1e6)
    found = _measure(partial(fbeta, beta=beta), _UNIT, ("micro",), data, query, zero_division)
    return found._replace(construction=f"beta={beta:g}, {found.construction}")


RECALL = _rate("recall", "recall", recall, ("micro", "weighted"), shown_as="column")
PRECISION = _rate("precision", "precision", precision, ("micro",), shown_as="column")
F1 = _rate("f1", "F1", fbeta, ("micro",), shown_as="column")
FBETA = Metric("fbeta", "F-beta", _measure_fbeta, averages=COUNT_AVERAGES)
SPECIFICITY = _rate("specificity", "specificity", specificity, ("micro of 2",), shown_as="key")
JACCARD = _rate("jaccard", "Jaccard index", jaccard, shown_as="key")
NPV = _rate("npv", "negative predictive value", npv, ("micro of 2",))
FPR = _rate("fpr", "false positive rate", fpr, higher_is_better=False)
FNR = _rate("fnr", "false negative rate", fnr, higher_is_better=False)
SELECTION_RATE = _rate("selection_rate", "selection rate", selection_rate, higher_is_better=None)
POSITIVE_LIKELIHOOD_RATIO = _rate(
    "positive_likelihood_ratio",
    "positive likelihood ratio",
    positive_likelihood_ratio,
    range=_RATIO,
)
NEGATIVE_LIKELIHOOD_RATIO = _rate(
    "negative_likelihood_ratio",
    "negative likelihood ratio",
    negative_likelihood_ratio,
    range=_RATIO,
    higher_is_better=False,
)
