"""Multiclass logits as log-odds, which rank as the softmax does but never saturate into ties."""

from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import as_scores
from classtally.kernels import Array, for_kernel, kernel
from classtally.state.elementary import exp, exponentiate, log
from classtally.tracing import untraced

_LARGEST = float(np.finfo(np.float32).max)
_BLOCK = 1024


@untraced
def log_odds(logits: Any) -> Array:
    """The scores that Multiclass ranks (rows, classes) logits by, and gives thresholds in."""
    scores, _ = as_scores(logits)
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise InputError(f"logits has shape {scores.shape}; pass (rows, classes)")
    return of_checked(for_kernel(scores))


def of_checked(logits: Array) -> Array:
    """log(p / (1 - p)) of each row's softmax.

    It is worked out in float64 and rounded to float32 whatever the input's precision, so that rows
    which differ only by a constant or by the order of their other logits tie.
    """
    out = np.empty(logits.shape, np.float32)
    _log_odds(logits, max(_BLOCK // logits.shape[1], 1), out)
    return out


@kernel
def _log_odds(logits: Array, step: int, out: Array) -> None:
    """`step` rows at a time, with exp and log in flat loops of their own that run on vectors."""
    columns = logits.shape[1]
    work, bests, seconds = np.empty((step, columns)), np.empty(step), np.empty(step)
    for start in range(0, len(logits), step):
        block, odds = logits[start : start + step], out[start : start + step]
        flat = work.reshape(work.size)[: block.size]
        for row in range(len(block)):
            top, best, second = 0, -np.inf, -np.inf
            for column in range(columns):
                logit = np.float64(block[row, column])
                second = max(second, min(best, logit))
                top = column if logit > best else top
                best = max(best, logit)
            bests[row], seconds[row] = best, second
            # Measured from the runner-up, the others' sum lies in [1, columns]: it cannot vanish.
            origin = second if second > -np.inf else 0.0
            for column in range(columns):
                work[row, column] = block[row, column] - origin
            work[row, top] = -np.inf
        exponentiate(flat)
        for row in range(len(block)):
            others, best, scale = 0.0, bests[row], exp(seconds[row] - bests[row])
            for column in range(columns):
                others += work[row, column]
            for column in range(columns):
                rest = 1 + (others - work[row, column]) * scale
                work[row, column] = max(others, 1.0) if block[row, column] == best else rest
        for i in range(flat.size):
            flat[i] = log(flat[i])
        for row in range(len(block)):
            best, second = bests[row], seconds[row]
            largest = _LARGEST if second > -np.inf else np.inf
            for column in range(columns):
                logit = np.float64(block[row, column])
                value = logit - (second if logit == best else best) - work[row, column]
                odds[row, column] = (
                    min(max(value, -_LARGEST), largest) if logit > -np.inf else logit
                )
