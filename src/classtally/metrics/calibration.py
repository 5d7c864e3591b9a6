"""Reliability and calibration error, and the losses of always predicting the prevalence."""

from typing import NamedTuple

import numpy as np

from classtally.errors import InputError
from classtally.kernels import Array
from classtally.metrics.counts import divide
from classtally.settings import whole_number
from classtally.state.calibration import GRID


class Reliability(NamedTuple):
    """One entry a bin; an empty bin has NaN. Bins are even, and closed on the right."""

    confidence: Array  # the mean predicted probability
    frequency: Array  # how often the prediction came true
    weight: Array  # rows, or their weight
    edges: Array  # one more than there are bins


def regroup(grid: Array, bins: int) -> Array:
    """A (..., GRID, 3) grid as (..., bins, 3)."""
    bins = whole_number("bins", bins, 1, GRID)
    if GRID % bins:
        usable = [n for n in range(1, GRID + 1) if GRID % n == 0]
        nearest = sorted(sorted(usable, key=lambda n: abs(n - bins))[:2])
        raise InputError(
            f"bins must divide the {GRID:,} cells that are kept, and {bins} does not; use "
            f"{nearest[0]} or {nearest[1]}"
        )
    return grid.reshape(*grid.shape[:-2], bins, -1, 3).sum(-2)  # type: ignore[no-any-return]


def reliability(grouped: Array) -> Reliability:
    weight, hits, confidence = grouped.T
    edges = np.linspace(0, 1, len(grouped) + 1)
    return Reliability(divide(confidence, weight), divide(hits, weight), weight, edges)


def calibration_error(grouped: Array) -> Array:
    weight, hits, confidence = np.moveaxis(grouped, -1, 0)
    return divide(np.abs(hits - confidence).sum(-1), weight.sum(-1))


def prevalence_log_loss(shares: Array) -> Array:
    """The last axis is the share of each outcome."""
    return 0.0 - (shares * np.log(np.where(shares > 0, shares, 1))).sum(-1)  # type: ignore[no-any-return]


def prevalence_brier(shares: Array) -> Array:
    """Summed over the outcomes."""
    return (shares * (1 - shares)).sum(-1)  # type: ignore[no-any-return]
