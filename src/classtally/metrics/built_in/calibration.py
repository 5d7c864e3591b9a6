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
from classtally.metrics.measurement import Measurement, Query, exact
from classtally.metrics.reliability import kept_sums
from classtally.metrics.statistics import Statistics
from classtally.state.calibration import Calibration

_PREVALENCE = "always predicting the prevalence"
_JUDGED = {"binary": "positive class", "multiclass": "top label", "multilabel": "per label"}


def _measurement(
    figures: Callable[[Statistics], Array], data: Statistics, query: Query, construction: str = ""
) -> Measurement:
    """`figures` has a column for each label of a Multilabel, and otherwise just one."""
    if data.is_multilabel:
        return Measurement(_PREVALENCE, construction, query.chosen(figures(data)))
    return Measurement(_PREVALENCE, construction, overall=figures(data)[..., 0])


def _outcome_shares(data: Statistics) -> Array:
    """The prevalence of each outcome, with a row for each label of a Multilabel."""
    shares = data.prevalence
    return np.stack((1 - shares, shares), -1) if data.is_multilabel else shares[..., None, :]


def _log_loss(data: Statistics) -> Array:
    sums, shares = kept_sums(data), _outcome_shares(data)
    entropy = 0.0 - (shares * np.log(np.where(shares > 0, shares, 1))).sum(-1)
    return exact(divide(sums.log_loss, sums.weight), entropy)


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


def _measure_brier(data: Statistics, query: Query) -> Measurement:
    is_summed = not data.is_multilabel and len(data.settings.classes) > 2
    return _measurement(_brier, data, query, "summed over classes" if is_summed else "")


def _predicted_to_observed(data: Statistics) -> Array:
    _, observed, predicted = np.moveaxis(kept_sums(data).grid.sum(-2), -1, 0)
    return exact(divide(predicted, observed), 1)


def _measure_ratio(data: Statistics, query: Query) -> Measurement:
    return _measurement(_predicted_to_observed, data, query, _JUDGED[data.settings.task])


def _measure_calibration_error(
    data: Statistics, query: Query, bins: Any = 15, strategy: Any = "uniform"
) -> Measurement:
    judged = _JUDGED[data.settings.task]
    if not reliability.is_quantile(strategy):
        errors = reliability.error(reliability.even_bins(data, bins))
        return _measurement(lambda _: exact(errors, 0), data, query, f"{judged}, {bins} even bins")
    construction = f"{judged.replace('top label', 'one-vs-rest')}, {bins} equal-weight bins"
    if data.is_binary:
        figures = reliability.quantile_error(data, 1, bins)
        return Measurement(_PREVALENCE, construction, overall=figures)
    each = [reliability.quantile_error(data, position, bins) for position in query.classes]
    return Measurement(_PREVALENCE, construction, np.array(each).T)


_loss = partial(Metric, higher_is_better=False, range=(0.0, math.inf), needs=Calibration)

LOG_LOSS = _loss("log_loss", "log loss", partial(_measurement, _log_loss), shown_as="line")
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
    "normalized_entropy", "normalised entropy", partial(_measurement, _normalized_entropy)
)
PERPLEXITY = _loss(
    "perplexity", "perplexity", partial(_measurement, _perplexity), range=(1.0, math.inf)
)
PREDICTED_TO_OBSERVED = _loss(
    "predicted_to_observed", "predicted to observed", _measure_ratio, higher_is_better=None
)
