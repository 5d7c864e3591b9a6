"""How well predictions agree with labels over all classes: accuracy, MCC, kappa and the like."""

from functools import partial
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.kernels import Array
from classtally.metrics.arithmetic import divide
from classtally.metrics.built_in import rates
from classtally.metrics.definition import Metric
from classtally.metrics.from_counts import (
    SHUFFLED,
    Counts,
    Share,
    Statistic,
    decision_rule,
    matrix_interval,
    measure_accuracy,
    measure_counts,
    measure_error_rate,
)
from classtally.metrics.intervals import resampled
from classtally.metrics.measurement import SHARED_ROWS, Measurement, Query, exact
from classtally.metrics.statistics import Statistics
from classtally.state.confusion import FN, TP

_UNIT, _SIGNED = (0.0, 1.0), (-1.0, 1.0)


def mcc(counts: Array) -> Array:
    # Written in per-class products, since the textbook form cancels at large counts.
    tp, fp, fn, tn = _normalised(counts)
    of_labels = np.sqrt(((tp + fn) * (fp + tn)).sum(-1))
    of_predictions = np.sqrt(((tp + fp) * (fn + tn)).sum(-1))
    value = divide((tp * tn - fp * fn).sum(-1), of_labels * of_predictions, 0.0)
    flawless = (fp + fn).sum(-1) == 0
    return np.where(of_labels == 0, np.nan, np.where(flawless, 1.0, np.clip(value, -1, 1)))


def kappa(counts: Array) -> Array:
    tp, fp, fn, tn = _normalised(counts)
    return divide((tp * tn - fp * fn).sum(-1), ((tp + fn) * (fn + tn)).sum(-1))


def weighted_kappa(cells: Array, classes: int, power: float, matrices: Array) -> Array:
    """Kappa in which a mistake costs a power of the distance between the classes' positions."""
    positions, (labels, predicted) = np.arange(classes), np.divmod(cells, classes)
    costs = np.abs(positions[:, None] - positions) ** power
    shares = divide(matrices, matrices.sum(-1, keepdims=True), 0.0)
    by_chance = [
        np.bincount(labels, each, classes) @ costs @ np.bincount(predicted, each, classes)
        for each in shares
    ]
    return 1 - divide(shares @ costs[labels, predicted], np.array(by_chance))


def _normalised(counts: Array) -> Array:
    """Scaled by a power of two, which is exact, so that products neither overflow nor vanish."""
    _, exponent = np.frexp((counts[TP] + counts[FN]).sum(-1, keepdims=True))
    return np.ldexp(counts, -exponent)  # type: ignore[no-any-return]


def _two_sided_recall(counts: Counts) -> Array:
    return np.asarray((rates.recall(counts) + rates.specificity(counts)) / 2)


def _measure_balanced_accuracy(data: Statistics, query: Query) -> Measurement:
    if data.is_multilabel:
        return measure_counts(_two_sided_recall, _UNIT, data, query)
    return measure_counts(rates.recall, _UNIT, data, query)._replace(class_metric=rates.RECALL)


def _measure_agreement(statistic: Statistic, data: Statistics, query: Query) -> Measurement:
    counts, rule = data.confusion.counts, decision_rule(data)
    if not data.is_multilabel:
        interval = matrix_interval(data, statistic, _SIGNED)
        figures, trials = exact(statistic(counts), 0), partial(_agreement_trials, data)
        return Measurement(SHUFFLED, rule, overall=figures, interval=interval, trials=trials)
    counts = query.chosen(counts)
    two_classes = np.stack((counts[::-1], counts), -1)  # each label's absence and its presence
    return Measurement(SHUFFLED, rule, exact(statistic(two_classes), 0), interval=SHARED_ROWS)


def _agreement_trials(data: Statistics) -> Array:
    """Rows of the commonest class say little once they outnumber the rest."""
    return np.minimum(data.weight, 2 * (data.weight - data.support.max(-1)))  # type: ignore[no-any-return]


def _measure_kappa(data: Statistics, query: Query, weights: Any = None) -> Measurement:
    if weights is not None and not (
        isinstance(weights, str) and weights in ("linear", "quadratic")
    ):
        raise InputError(f'weights must be None, "linear" or "quadratic", not {weights!r}')
    if weights is None or data.is_multilabel:  # With two outcomes all weights are alike.
        return _measure_agreement(kappa, data, query)
    classes, (cells, matrices) = len(data.settings.classes), data.matrices()
    statistic = partial(weighted_kappa, cells, classes, 1.0 if weights == "linear" else 2.0)
    rarest = float(data.support.min(where=data.support > 0, initial=np.inf))
    return Measurement(
        SHUFFLED,
        f"{weights} weights, {decision_rule(data)}",
        overall=exact(statistic(matrices).reshape(data.shape), 0),
        interval=partial(resampled, matrices[0], statistic, rarest, _SIGNED),
        trials=partial(_agreement_trials, data),
    )


def _measure_hamming_loss(data: Statistics, query: Query) -> Measurement:
    if data.is_multilabel:
        errors = Share(("fp", "fn"), ("tp", "tn"))
        return measure_counts(errors, _UNIT, data, query._replace(average="micro"))
    return measure_error_rate(data, query)


ACCURACY = Metric("accuracy", "accuracy", measure_accuracy, shown_as="line")
BALANCED_ACCURACY = Metric(
    "balanced_accuracy", "balanced accuracy", _measure_balanced_accuracy, shown_as="line"
)
MCC = Metric("mcc", "MCC", partial(_measure_agreement, mcc), range=_SIGNED, shown_as="line")
COHEN_KAPPA = Metric("cohen_kappa", "Cohen's kappa", _measure_kappa, range=_SIGNED, shown_as="line")
HAMMING_LOSS = Metric("hamming_loss", "Hamming loss", _measure_hamming_loss, higher_is_better=False)
