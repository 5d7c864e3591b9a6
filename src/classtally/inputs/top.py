"""Each row's highest column. The first wins a tie."""

import numpy as np

from classtally.kernels import Array, kernel, parallel_map, thread_shares

# From this many columns NumPy's argmax makes up for its cost a row.
_WIDE = 48


def top_columns(scores: Array) -> Array:
    if scores.shape[1] >= _WIDE:
        return np.asarray(scores.argmax(axis=1))
    top = np.empty(len(scores), np.intp)
    _top_of_few(scores, top)
    return top


def finite_top_columns(logits: Array) -> Array | None:
    """Of wide rows whose highest values are all finite; otherwise None.

    That is just when each row has a softmax, as argmax stops at a NaN: one pass does both jobs.
    """
    if logits.shape[1] < _WIDE:
        return None
    shares = thread_shares(len(logits), logits.size)
    top = np.concatenate(parallel_map(lambda rows: top_columns(logits[rows]), shares, logits.size))
    return top if np.isfinite(logits[np.arange(len(top)), top]).all() else None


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
