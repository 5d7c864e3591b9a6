"""Each row's highest column. The first wins a tie."""

from functools import partial
from typing import Any

import numpy as np

from classtally.kernels import Array, kernel, parallel_map, thread_shares
from classtally.settings import ScoreType

# From this many columns a row runs on vectors.
_VECTOR = 16
# From this many columns NumPy's argmax makes up for its cost a row.
_WIDE = 48


def top_columns(scores: Array) -> Array:
    if scores.shape[1] >= _VECTOR and (top := _top_of_unsigned(scores, np.inf)) is not None:
        return top
    if scores.shape[1] >= _WIDE:
        return np.asarray(scores.argmax(axis=1))
    top = np.empty(len(scores), np.intp)
    _top_of_few(scores, top)
    return top


def checked_top_columns(scores: Array, score_type: ScoreType) -> Array | None:
    """The top columns, if finding them also shows that the scores are valid; otherwise None."""
    if scores.shape[1] < _VECTOR:
        return None
    check = _top_of_logits if score_type == "logit" else partial(_top_of_unsigned, highest=1.0)
    shares = thread_shares(len(scores), scores.size)
    tops: list[Any] = parallel_map(lambda rows: check(scores[rows]), shares, scores.size)
    return None if any(top is None for top in tops) else np.concatenate(tops)


def _top_of_logits(logits: Array) -> Array | None:
    """A row has a softmax just when its highest logit is finite, as argmax stops at a NaN."""
    if logits.shape[1] < _WIDE:
        return None
    top: Array = logits.argmax(axis=1)
    return top if np.isfinite(logits[np.arange(len(top)), top]).all() else None


def _top_of_unsigned(scores: Array, highest: float) -> Array | None:
    """If all lie from 0.0 to `highest`. Such floats order as their bits, which compare faster."""
    top, bits = np.empty(len(scores), np.intp), f"u{scores.itemsize}"
    return (
        top if _top_of_bits(scores.view(bits), scores.dtype.type(highest).view(bits), top) else None
    )


@kernel
def _top_of_bits(bits: Array, highest: int, top: Array) -> bool:
    beyond = np.int32(bits.shape[1])
    for row in range(bits.shape[0]):
        best, first = bits.dtype.type(0), beyond
        for column in range(bits.shape[1]):
            best = bits.dtype.type(max(best, bits[row, column]))
        if best > highest:
            return False
        for column in range(bits.shape[1]):
            place = np.int32(column) if bits[row, column] == best else beyond
            first = place if place < first else first
        top[row] = first
    return True


@kernel
def _top_of_few(scores: Array, top: Array) -> None:
    for row in range(scores.shape[0]):
        best = scores[row, 0]
        for column in range(1, scores.shape[1]):
            best = max(best, scores[row, column])
        first = scores.shape[1]
        for column in range(scores.shape[1]):  # A second pass, since a branch would mispredict.
            first = min(first, column + scores.shape[1] * (scores[row, column] != best))
        top[row] = first
