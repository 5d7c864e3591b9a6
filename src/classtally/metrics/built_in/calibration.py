"""Metrics of the probabilities themselves: log loss, the Brier score and calibration error."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from classtally.kernels import Array
from classtally.metrics import reliability
from classtally.metrics.arithmetic import divide
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE, Measurement, Query, exact
from classtally.metrics.reliability import kept_sums
from classtally.metrics.statistics import Statistics
from classtally.state.calibration import Calibration

_PREVALENCE = "always predicting the prevalence"
_JUDGED = {"binary": "positive class", "multiclass": "top label", "multilabel": "per label"}

# Gives a column for each label of a Multilabel, and otherwise just one.
_Formula = Callable[[Statistics], Array]


def _measurement(
    figures: _Formula, trials: _Formula, data: Statistics, query: Query, construction: str = ""
) -> Measurement:
    def read(formula: _Formula) -> Array:
        return query.chosen(formula(data)) if data.is_multilabel else formula(data)[..., 0]

    found = Measurement(_PREVALENCE, construction)
    if data.is_multilabel:
        return found._replace(per_class=read(figures), class_trials=partial(read, trials))
    return found._replace(overall=read(figures), trials=partial(read, trials))


def _outcome_shares(data: Statistics) -> Array:
    """The prevalence of each outcome, with a row for each label of a Multilabel."""
    shares = data.prevalence
    return np.stack((1 - shares, shares), -1) if data.is_multilabel else shares[..., None, :]


def _log_loss(data: Statistics) -> Array:
    sums, shares = kept_sums(data), _outcome_shares(data)
    entropy = 0.0 - (shares * np.log(np.where(shares > 0, shares, 1))).sum(-1)
    return exact(divide(sums.log_loss, sums.weight), entropy)


def _loss_trials(data: Statistics) -> Array:
    """The squared sum of the rows' losses, over the sum of their squares.

    The grid shows the loss of each hit, and the least loss of each miss. The rest of the total is
    taken to be spread over the misses as an exponential distribution is.
    """
    sums = kept_sums(data)
    weight, hits, confidence = np.moveaxis(sums.grid, -1, 0)
    confidence, misses = divide(confidence, weight, 0.5).clip(1e-15, 1 - 1e-15), weight - hits
    of_hit, of_miss = -np.log(confidence), -np.log1p(-confidence)
    missed, squares = (misses * of_miss).sum(-1), hits * of_hit**2 + misses * of_miss**2
    with np.errstate(invalid="ignore"):
        rest = np.maximum(sums.log_loss - (hits * of_hit).sum(-1) - missed, 0)
        squares = squares.sum(-1) + 2 * divide(rest, misses.sum(-1), 0.0) * (missed + rest)
        trials: Array = np.nan_to_num(sums.log_loss * divide(sums.log_loss, squares, 0.0))
    return trials


def _perplexity_trials(data: Statistics) -> Array:
    loss = _log_loss(data)[VALUE]
    return _loss_trials(data) * divide(np.expm1(-loss), loss, 1.0) ** 2  # type: ignore[no-any-return]


def _normalized_entropy(data: Statistics) -> Array:
    loss, entropy, _, _ = _log_loss(data)
    return exact(divide(loss, entropy), 1)


def _perplexity(data: Statistics) -> Array:
    with np.errstate(over="ignore"):
        return np.exp(_log_loss(data))


def _brier(data: Statistics) -> Array:
    sums, shares = kept_sums(data), _outcome_shares(data)
    values, baselines = divide(sums.brier, sums.weight), (shares * (1 - shares)).sum(-1)
    if shares.shape[-1] > 2:
        return exact(values, baselines)
    # With two outcomes the custom is one outcome's squared error, which is half of the sum.
    return exact(values / 2 if data.settings.task == "multiclass" else values, baselines / 2)


def _brier_trials(data: Statistics) -> Array:
    """No squared error is above 1, or 2 over all classes, so there are at least this many."""
    return kept_sums(data).brier / (2 if data.settings.task == "multiclass" else 1)


def _measure_brier(data: Statistics, query: Query) -> Measurement:
    is_summed = not data.is_multilabel and len(data.settings.classes) > 2
    return _measurement(
        _brier, _brier_trials, data, query, "summed over classes" if is_summed else ""
    )


def _predicted_to_observed(data: Statistics) -> Array:
    _, observed, predicted = np.moveaxis(kept_sums(data).grid.sum(-2), -1, 0)
    return exact(divide(predicted, observed), 1)


def _measure_ratio(data: Statistics, query: Query) -> Measurement:
    def observed(data: Statistics) -> Array:
        return kept_sums(data).grid[..., 1].sum(-1)

    return _measurement(_predicted_to_observed, observed, data, query, _JUDGED[data.settings.task])


def _measure_calibration_error(
    data: Statistics, query: Query, bins: Any = 15, strategy: Any = "uniform"
) -> Measurement:
    judged, is_by_class = _JUDGED[data.settings.task], data.is_multilabel
    if reliability.is_quantile(strategy):
        construction = f"{judged.replace('top label', 'one-vs-rest')}, {bins} equal-weight bins"
        is_by_class = not data.is_binary
        figures, sums = reliability.quantile_errors(
            data, query.classes if is_by_class else [1], bins
        )
    else:
        construction, sums = f"{judged}, {bins} even bins", reliability.even_bins(data, bins)
        sums = sums.take(query.classes, -3) if is_by_class else sums
        figures = exact(reliability.error(sums), 0)
    sums = sums if is_by_class else sums[..., 0, :, :]
    bias = partial(reliability.error_bias, sums)
    found = Measurement(_PREVALENCE, construction, bias=bias, noise_can_hide=True)
    trials = partial(reliability.error_trials, sums)
    if is_by_class:
        return found._replace(per_class=figures, class_trials=trials)
    return found._replace(overall=figures[..., 0], trials=trials)


_loss = partial(Metric, higher_is_better=False, range=(0.0, math.inf), needs=Calibration)

LOG_LOSS = _loss(
    "log_loss", "log loss", partial(_measurement, _log_loss, _loss_trials), shown_as="line"
)
BRIER = _loss("brier", "Brier score", _measure_brier, shown_as="line")
CALIBRATION_ERROR = _loss(
    "calibration_error",
    "calibration error",
    _measure_calibration_error,
    range=(0.0, 1.0),
    shown_as="line",
    heading="calibration error ({construction})",
)
NORMALIZED_ENTROPY = _loss(
    "normalized_entropy",
    "normalised entropy",
    partial(_measurement, _normalized_entropy, _loss_trials),
)
PERPLEXITY = _loss(
    "perplexity",
    "perplexity",
    partial(_measurement, _perplexity, _perplexity_trials),
    range=(1.0, math.inf),
)
PREDICTED_TO_OBSERVED = _loss(
    "predicted_to_observed", "predicted to observed", _measure_ratio, higher_is_better=None
)
