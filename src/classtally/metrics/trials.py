"""How sure a value is, as a number of trials: the coin tosses that would pin it down as well.

A share of n rows has n trials. Unlike a variance, the number stays right when a few rows happen to
give 0 or 1, and limits that follow from it lean away from the ends of the metric's range.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from classtally.kernels import Array
from classtally.metrics.arithmetic import divide
from classtally.metrics.measurement import VALUE, Measurement, Query, Span
from classtally.metrics.statistics import Statistics

UNBOUNDED = -math.inf, math.inf


class Sureness(NamedTuple):
    """How sure a value is, from the counts alone, for independent rows. It errs towards doubt."""

    trials: Array
    bias: Array  # how far chance can raise the value on average, in standard errors


def variance_of_one(values: Any, span: Span) -> Any:
    """One trial's variance: a coin's in a finite range, or the squared distance from its end."""
    lowest, highest = span
    if math.isfinite(highest - lowest):
        return (values - lowest) * (highest - values)
    return (values - lowest) ** 2 if math.isfinite(lowest) else np.ones_like(values)


def limit(values: Any, trials: Any, span: Span, reach: Any) -> Any:
    """The value `reach` standard errors up or, if that is negative, down.

    It is Wilson's within two ends, and on the log scale above one.
    """
    (lowest, highest), step = span, divide(reach, np.sqrt(trials))
    with np.errstate(all="ignore"):
        if math.isfinite(highest - lowest):
            share = np.clip(divide(values - lowest, highest - lowest, 0.0), 0, 1)
            moved = share + step**2 / 2 + step * np.sqrt(share * (1 - share) + step**2 / 4)
            found = lowest + (highest - lowest) * moved / (1 + step**2)
        elif math.isfinite(lowest):
            found = lowest + np.where(values > lowest, values - lowest, np.nan) * np.exp(step)
        else:
            found = values + step
    return np.clip(np.where(np.isfinite(found), found, np.where(reach > 0, highest, lowest)), *span)


def of_classes(data: Statistics, query: Query, found: Measurement, share: Any = 1.0) -> Sureness:
    """How sure `found.per_class` is. `share` is the trials in each class's unit of weight."""
    if found.class_trials:
        trials = found.class_trials()
    else:
        trials = query.chosen(np.minimum(data.support, data.negatives))
    return Sureness(
        trials * share,
        np.broadcast_to(found.bias(np.asarray(share)) if found.bias else 0, trials.shape),
    )


def of_value(
    data: Statistics, query: Query, found: Measurement, share: Any = 1.0, class_share: Any = None
) -> Sureness:
    """How sure a result's own value is. The shares are as in `of_classes`."""
    if found.per_class is None or found.overall is not None:
        trials = np.asarray(found.trials() if found.trials else data.weight) * share
        return Sureness(
            trials,
            np.broadcast_to(found.bias(np.asarray(share)) if found.bias else 0, trials.shape),
        )
    if class_share is None:
        class_share = np.asarray(share)[..., None]
    trials, bias = of_classes(data, query, found, class_share)
    if trials.shape[-1] == 1:
        return Sureness(trials[..., 0], bias[..., 0])
    weights = query.chosen(data.support) if query.average == "weighted" else 1.0
    weights = np.where(np.isnan(found.per_class[VALUE]), 0.0, weights)
    errors = divide(weights, weights.sum(-1, keepdims=True) * np.sqrt(np.maximum(trials, 0.5)), 0.0)
    # A mistake touches two classes, which can double the variance of their mean.
    error = np.sqrt(np.minimum(2 * (errors**2).sum(-1), errors.sum(-1) ** 2))
    return Sureness(divide(1, error**2, 0.0), divide((errors * bias).sum(-1), error, 0.0))
