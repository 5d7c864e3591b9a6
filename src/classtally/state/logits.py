"""Multiclass logits as log-odds, which rank as the softmax does but never saturate into ties."""

import math
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import as_scores, for_kernel
from classtally.kernels import Array, kernel

_LARGEST = float(np.finfo(np.float32).max)


def log_odds(logits: Any) -> Array:
    """The scores that Multiclass ranks (rows, classes) logits by, and gives thresholds in."""
    scores, _ = as_scores(logits, ())
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise InputError(f"logits has shape {scores.shape}; pass (rows, classes)")
    return of_checked(for_kernel(scores))


def of_checked(logits: Array) -> Array:
    """log(p / (1 - p)) of each row's softmax.

    It is worked out in float64 and rounded to float32 whatever the input's precision, so that rows
    which differ only by a constant or by the order of their other logits tie.
    """
    out = np.empty(logits.shape, np.float32)
    _log_odds(logits, out)
    return out


@kernel
def _log_odds(logits: Array, out: Array) -> None:
    rows, columns = logits.shape
    shares = np.empty(columns)
    for row in range(rows):
        top, best, second = 0, -np.inf, -np.inf
        for column in range(columns):
            logit = np.float64(logits[row, column])
            second = max(second, min(best, logit))
            top = column if logit > best else top
            best = max(best, logit)
        if second == -np.inf:
            for column in range(columns):
                out[row, column] = np.inf if column == top else -np.inf
            continue
        # Measured from the runner-up, the others' sum lies in [1, columns]: it cannot vanish.
        others = 0.0
        for column in range(columns):
            shares[column] = 0.0 if column == top else math.exp(logits[row, column] - second)
            others += shares[column]
        scale = math.exp(second - best)
        for column in range(columns):
            if column == top or logits[row, column] == best:
                odds = best - second - math.log(others)
            else:
                odds = logits[row, column] - best - math.log(1 + (others - shares[column]) * scale)
            finite = logits[row, column] > -np.inf
            out[row, column] = min(max(odds, -_LARGEST), _LARGEST) if finite else -np.inf
