"""Metrics of confusion counts. Each works along the last axis, which is the classes."""

from collections.abc import Callable

import numpy as np

from classtally.kernels import Array
from classtally.state.confusion import Counts

# A metric as its numerator and denominator.
Ratio = Callable[[Counts], tuple[Array, Array]]


def recall(counts: Counts) -> tuple[Array, Array]:
    return counts.tp, counts.tp + counts.fn


def precision(counts: Counts) -> tuple[Array, Array]:
    return counts.tp, counts.tp + counts.fp


def specificity(counts: Counts) -> tuple[Array, Array]:
    return counts.tn, counts.tn + counts.fp


def jaccard(counts: Counts) -> tuple[Array, Array]:
    return counts.tp, counts.tp + counts.fp + counts.fn


def fbeta(counts: Counts, beta: float = 1.0) -> tuple[Array, Array]:
    hits = (1 + beta**2) * counts.tp
    return hits, hits + beta**2 * counts.fn + counts.fp


def divide(
    numerator: Array | float, denominator: Array | float, otherwise: Array | float = np.nan
) -> Array:
    """The quotient, and `otherwise` where the denominator is 0."""
    out = np.empty(np.broadcast(numerator, denominator).shape)
    out[...] = otherwise
    return np.divide(numerator, denominator, out=out, where=np.not_equal(denominator, 0))


def evaluate(ratio: Ratio, counts: Counts, zero_division: float | None) -> Array:
    """By default 0/0 is undefined, except for a class that occurs and is never predicted."""
    if zero_division is not None:
        return divide(*ratio(counts), zero_division)
    if ratio is specificity:
        return divide(*ratio(counts))
    return divide(*ratio(counts), np.where(counts.fn > 0, 0.0, np.nan))


def mean_of_defined(values: Array, weights: Array | None = None) -> Array:
    """The mean of the values that are not NaN."""
    undefined = np.isnan(values)
    weights = np.where(undefined, 0.0, 1.0 if weights is None else weights)
    return divide((np.where(undefined, 0.0, values) * weights).sum(-1), weights.sum(-1))


def pooled(counts: Counts) -> Counts:
    """All classes as one, for micro averages."""
    return Counts(*(part.sum(-1, keepdims=True) for part in counts))


def shuffled(counts: Counts) -> Counts:
    """The counts to expect if the same predictions were shuffled over the rows."""
    tp, fp, fn, tn = counts
    total = tp + fp + fn + tn
    called, passed = divide(tp + fp, total, 0.0), divide(fn + tn, total, 0.0)
    return Counts((tp + fn) * called, (fp + tn) * called, (tp + fn) * passed, (fp + tn) * passed)


def balanced_accuracy(counts: Counts) -> Array:
    """Of each class against the rest."""
    return mean_of_defined(np.stack((divide(*recall(counts)), divide(*specificity(counts))), -1))


def mcc(counts: Counts) -> Array:
    # Written in per-class products, since the textbook form cancels at large counts.
    tp, fp, fn, tn = _normalised(counts)
    spreads = np.sqrt(((tp + fn) * (fp + tn)).sum(-1)), np.sqrt(((tp + fp) * (fn + tn)).sum(-1))
    value = divide((tp * tn - fp * fn).sum(-1), spreads[0] * spreads[1])
    flawless = ((fp + fn).sum(-1) == 0) & ~np.isnan(value)
    return np.where(flawless, 1.0, np.clip(value, -1, 1))


def kappa(counts: Counts) -> Array:
    tp, fp, fn, tn = _normalised(counts)
    return divide((tp * tn - fp * fn).sum(-1), ((tp + fn) * (fn + tn)).sum(-1))


def weighted_kappa(matrix: Array, weights: str) -> Array:
    """Kappa in which a mistake costs the distance between the two classes' positions."""
    positions = np.arange(matrix.shape[-1])
    cost = np.abs(positions[:, None] - positions) ** (1.0 if weights == "linear" else 2.0)
    shares = divide(matrix, matrix.sum((-2, -1), keepdims=True), 0.0)
    by_chance = shares.sum(-1, keepdims=True) * shares.sum(-2, keepdims=True)
    return 1 - divide((cost * shares).sum((-2, -1)), (cost * by_chance).sum((-2, -1)))


def two_sided(counts: Counts) -> Counts:
    """Each label as its own two-class problem, along a new last axis."""
    return Counts(*(np.stack(pair, -1) for pair in zip(counts[::-1], counts, strict=True)))


def _normalised(counts: Counts) -> Counts:
    """Scaled by a power of two, which is exact, so that products neither overflow nor vanish."""
    _, exponent = np.frexp((counts.tp + counts.fn).sum(-1, keepdims=True))
    return Counts(*(np.ldexp(part, -exponent) for part in counts))
