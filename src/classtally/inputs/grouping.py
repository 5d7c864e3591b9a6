"""Parting a batch into groups of rows, by a counting sort."""

from functools import partial
from itertools import pairwise

import numpy as np

from classtally.inputs.batch import Batch
from classtally.kernels import Array, kernel, parallel_map, thread_shares


def split_by(batch: Batch, groups: Array, count: int) -> dict[int, Batch]:
    """The rows of each group that has any, in their order. `groups` is int32, below `count`."""
    width = 1 if batch.scores is None else batch.scores.shape[1]
    work = groups.size * width
    shares = thread_shares(groups.size, work)
    sizes = np.array(parallel_map(lambda share: _count(groups[share], count), shares, work))
    ends = sizes.T.cumsum().reshape(count, -1).T
    jobs = list(zip(shares, ends - sizes, strict=True))

    def move(array: Array, out: Array, job: tuple[slice, Array]) -> None:
        share, starts = job
        _scatter(array[share], groups[share], starts.astype(np.uint64), out)

    def grouped(array: Array) -> Array:
        out = np.empty_like(array)
        # A flat array is much the faster.
        views = (array.ravel(), out.ravel()) if array.size == len(array) else (array, out)
        parallel_map(partial(move, *views), jobs, array.size)
        return out

    whole = batch.mapped(grouped)
    spans = enumerate(pairwise([0, *ends[-1].tolist()]))
    return {group: whole.take(slice(start, stop)) for group, (start, stop) in spans if stop > start}


@kernel
def _count(groups: Array, count: int) -> Array:
    sizes = np.zeros(count, np.int64)
    for row in range(groups.size):
        sizes[np.uint64(groups[row])] += 1
    return sizes


@kernel
def _scatter(array: Array, groups: Array, cursors: Array, out: Array) -> None:
    for row in range(groups.size):
        group = np.uint64(groups[row])
        at = cursors[group]
        cursors[group] = at + np.uint64(1)
        if array.ndim == 1:
            out[at] = array[row]
        else:
            for column in range(array.shape[1]):
                out[at, column] = array[row, column]
