"""Quotients and means in which NaN stands for "undefined"."""

import numpy as np

from classtally.kernels import Array


def divide(
    numerator: Array | float, denominator: Array | float, otherwise: Array | float = np.nan
) -> Array:
    """The quotient, and `otherwise` where the denominator is 0."""
    if isinstance(denominator, float) and denominator:
        return np.asarray(np.divide(numerator, denominator, dtype=float))
    out = np.empty(np.broadcast(numerator, denominator).shape)
    out[...] = otherwise
    return np.divide(numerator, denominator, out=out, where=np.not_equal(denominator, 0))


def mean_of_defined(values: Array, weights: Array | None = None) -> Array:
    """The mean, along the last axis, of the values that are not NaN."""
    weights = np.where(np.isnan(values), 0.0, 1.0 if weights is None else weights)
    return divide((np.where(weights > 0, values, 0.0) * weights).sum(-1), weights.sum(-1))
