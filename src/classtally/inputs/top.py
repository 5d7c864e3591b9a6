"""The argmax of each row of multiclass scores, and for top-k accuracy the rank of its label.

The first column wins a tie. A rank packs two counts in one integer, so that top-k can share out
ties: `columns above the label's * all columns + other columns tied with it`.
"""

from functools import cache
from typing import Any

import numpy as np

from classtally.inputs.batch import Batch
from classtally.kernels import Array, kernel, parallel_map, thread_shares
from classtally.settings import Settings

# From this many columns a row runs on vectors.
_VECTOR = 16
# From this many bytes a row, NumPy's argmax makes up for its cost a row on signed scores.
_WIDE_BYTES = 2048

Found = tuple[Array, Array | None]  # the top columns, and the ranks if the tally keeps them


def with_top(settings: Settings, batch: Batch) -> Batch:
    """A checked multiclass batch with its `top` and `ranks`."""
    labels, scores = batch.labels, batch.scores
    assert scores is not None
    if scores.shape[1] < _VECTOR and not settings.top_k:
        top = np.empty(len(scores), np.intp)
        _top_of_few(scores, top)
        return batch.with_top(top)
    found = top_if_valid(settings, labels, scores) or _find(
        settings, labels, scores, -np.inf, np.inf
    )
    assert found is not None
    return batch.with_top(*found)


def top_if_valid(settings: Settings, labels: Array, scores: Array) -> Found | None:
    """What is found, if finding it also shows that the scores are valid; otherwise None."""
    if scores.shape[1] < _VECTOR:
        return None
    if settings.score_type == "probability":
        return _find(settings, labels, scores, 0.0, 1.0)
    # A row has a softmax just when its highest logit is finite.
    largest = float(np.finfo(scores.dtype).max)
    return _find(settings, labels, scores, -largest, largest)


def _find(
    settings: Settings, labels: Array, scores: Array, low: float, high: float
) -> Found | None:
    """None unless each row's highest score is in range; or with a `low` of 0, every score."""
    limits, signs = _limits(scores.dtype, low, high)
    bits, top = scores.view(limits.dtype), np.empty(len(scores), np.intp)
    ranks = np.empty(len(scores), np.int64) if settings.top_k else None
    is_wide = low < 0 and ranks is None and scores.shape[1] * scores.itemsize >= _WIDE_BYTES

    def scan(rows: slice) -> bool:
        if is_wide:  # argmax stops at a NaN.
            top[rows] = columns = scores[rows].argmax(axis=1)
            best = scores[rows][np.arange(len(columns)), columns]
            return bool(((best >= low) & (best <= high)).all())
        own = None if ranks is None else (labels[rows], ranks[rows])
        return _scan(bits[rows], limits, signs, top[rows], own)

    shares = thread_shares(len(scores), scores.size)
    return (top, ranks) if all(parallel_map(scan, shares, scores.size)) else None


@cache
def _limits(dtype: np.dtype[Any], low: float, high: float) -> tuple[Array, tuple[Any, Any] | None]:
    """The keys of a range; and what `_key` needs, if the range has negative scores."""
    if not low:
        return np.array((low, high), dtype).view(f"u{dtype.itemsize}"), None
    *bits, lowest = np.array((low, high, -np.inf), dtype).view(f"i{dtype.itemsize}")
    signs = lowest, lowest.dtype.type(np.iinfo(lowest.dtype).max)
    return np.array([_key(each, signs) for each in bits], lowest.dtype), signs


@kernel
def _key(bits: Any, signs: tuple[Any, Any] | None) -> Any:
    """An integer that orders as a float does and compares faster. NaN is above infinity.

    `signs` is the bits of minus infinity and a mask of all but the sign. Without it the bits are
    unsigned, which puts negative floats above all others.
    """
    if signs is None:
        return bits
    size = type(bits)(bits & signs[1])
    return type(bits)(-size) if bits <= signs[0] else size


@kernel
def _scan(
    bits: Array,
    limits: Array,
    signs: tuple[Any, Any] | None,
    top: Array,
    own: tuple[Array, Array] | None,
) -> bool:
    """`own` is the labels, and room for their ranks."""
    columns, beyond = bits.shape[1], np.int32(bits.shape[1])
    for row in range(len(bits)):
        best = label_key = _key(bits[row, 0], signs)
        if own is not None:
            label_key = _key(bits[row, np.uint64(own[0][row])], signs)
        above = tied = np.int32(0)  # Narrow integers add fastest.
        for column in range(columns):
            key = _key(bits[row, column], signs)
            best = bits.dtype.type(max(best, key))
            above, tied = np.int32(above + (key > label_key)), np.int32(tied + (key == label_key))
        if best < limits[0] or best > limits[1]:
            return False
        if own is not None:
            own[1][row] = above * columns + tied - 1
        first = beyond
        for column in range(columns):
            place = np.int32(column) if _key(bits[row, column], signs) == best else beyond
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
