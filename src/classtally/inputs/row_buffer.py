"""The fast path of `update`: a buffer that one kernel call checks a batch against and copies it to.

It takes NumPy or torch labels and scores with the same types as the batch that opened it, no row
dropped and nothing wrong. It raises no error: any other batch is declined, and goes to the reader.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from classtally.inputs.arrays import as_array, as_scores
from classtally.inputs.batch import Batch
from classtally.inputs.scores import find_without_softmax, valid_range
from classtally.inputs.vocabulary import KERNEL_DTYPES, find_offsets
from classtally.kernels import Array, for_kernel, kernel
from classtally.settings import Settings

_ndarray = np.ndarray


class ArrayTypes(NamedTuple):
    """What the labels and scores of all batches in one buffer have in common."""

    label_type: type
    score_type: type
    label_dtype: Any
    score_dtype: Any
    label_axes: int
    score_axes: int


class RowBuffer:
    """A buffer with room for `rows` rows. It starts with `like`, which the reader has accepted."""

    def __init__(self, settings: Settings, like: Batch, types: ArrayTypes, rows: int) -> None:
        self._types: tuple[Any, ...] = tuple(types)
        self._is_narrow = types.score_dtype.itemsize < 4
        # Later batches bring no top columns or ranks.
        first = replace(like, top=None, ranks=None)
        self._held = first.mapped(lambda array: np.empty((rows, *array.shape[1:]), array.dtype))
        for held, array in zip(self._held.arrays(), first.arrays(), strict=True):
            if array is not None:
                held[: len(array)] = array
        multiclass, softmax = settings.task == "multiclass", settings.has_softmax
        # One array, since each argument of a kernel costs as much as a hundred rows.
        self._limits = np.array(
            (len(settings.classes) if multiclass else 2, *valid_range(settings), softmax)
        )
        self.room, self.filled = rows, len(like.labels)

    def write(self, labels: Any, scores: Any) -> int:
        """Copy a batch in, if it has the buffer's types, fits, and is valid with nothing dropped.

        Gives the number of rows written. They count only once the caller adds them to `filled`.
        """
        label_type, score_type, label_dtype, score_dtype, label_axes, score_axes = self._types
        if type(labels) is not label_type or type(scores) is not score_type:
            return 0
        if labels.dtype is not label_dtype or scores.dtype is not score_dtype:
            return 0
        if not (
            (label_type is _ndarray or labels.is_cpu) and (score_type is _ndarray or scores.is_cpu)
        ):
            return 0
        if self._is_narrow:
            scores = as_scores(scores)[0]
        try:
            if label_type is not _ndarray:
                labels = labels.numpy()
            if type(scores) is not _ndarray:
                scores = scores.numpy(force=True) if scores.requires_grad else scores.numpy()
        except RuntimeError, TypeError:
            return 0
        if labels.ndim != label_axes or scores.ndim != score_axes:
            return 0
        if not (labels.flags.carray and scores.flags.carray):
            labels, scores = for_kernel(labels), for_kernel(scores)
        held = self._held
        return _store(labels, scores, held.labels, held.scores, self.filled, self._limits)

    def with_batch(self, batch: Batch) -> RowBuffer | None:
        """With one that the reader has accepted, if that is alike and leaves room for another."""
        batch, stop = replace(batch, top=None, ranks=None), self.filled + len(batch.labels)
        if batch.form() != self._held.form() or stop + len(batch.labels) > self.room:
            return None
        for held, array in zip(self._held.arrays(), batch.arrays(), strict=True):
            if array is not None:
                if array.dtype != held.dtype:
                    return None
                held[self.filled : stop] = array
        buffer = self.emptied()
        buffer.filled = stop
        return buffer

    def next_slices(self, rows: int) -> Array:
        """Where the slices of the rows just written go, so that they can be found in place."""
        return self._held.slices[self.filled : self.filled + rows]  # type: ignore[index]

    def next_panes(self, rows: int) -> Array:
        return self._held.panes[self.filled : self.filled + rows]  # type: ignore[index]

    def next_ids(self, rows: int) -> Array:
        return self._held.ids[self.filled : self.filled + rows]  # type: ignore[index]

    def contents(self) -> Batch:
        """The rows taken, as views."""
        return self._held.take(slice(self.filled))

    def emptied(self) -> RowBuffer:
        """A buffer that takes over this one's memory."""
        buffer = object.__new__(RowBuffer)
        buffer.__dict__.update(self.__dict__, filled=0)
        return buffer


def array_types(labels: Any, scores: Any, batch: Batch) -> ArrayTypes | None:
    """What later batches must share with these arguments; None if they do not suit a buffer.

    The caller knows that labels are class positions.
    """
    if batch.scores is None:
        return None
    for given in (labels, scores):
        if type(given) is not _ndarray and str(getattr(given, "layout", "")) != "torch.strided":
            return None
    # The kernel must see the same rows as the reader did, and nothing dropped or combined.
    shapes = tuple(labels.shape), tuple(scores.shape)
    for shape, kept in zip(shapes, (batch.labels, batch.scores), strict=True):
        if shape[:1] != kept.shape[:1] or len(shape) > 2 or math.prod(shape) != kept.size:
            return None
    numbers = as_array("labels", labels[:0]).dtype
    if numbers not in KERNEL_DTYPES or numbers.itemsize != labels.itemsize:  # or was widened
        return None
    floats = as_array("scores", scores[:0]).dtype
    if floats.char not in "efd" or not floats.isnative:
        return None
    return ArrayTypes(type(labels), type(scores), labels.dtype, scores.dtype, *map(len, shapes))


@kernel
def _store(
    labels: Array, scores: Array, held_labels: Array, held_scores: Any, start: int, limits: Array
) -> int:
    rows = len(labels)
    codes, kept = held_labels[start : start + rows], held_scores[start : start + rows]
    if (
        len(scores) != rows
        or len(kept) != rows
        or (labels.size, scores.size) != (codes.size, kept.size)
    ):
        return 0
    classes, lowest, highest, softmax = int(limits[0]), limits[1], limits[2], limits[3]
    if find_offsets(labels.reshape(labels.size), 0, classes, 0, codes.reshape(codes.size)) < 0:
        return 0
    source, target = scores.reshape(scores.size), kept.reshape(kept.size)
    low, high, inside = target.dtype.type(lowest), target.dtype.type(highest), True
    for i in range(source.size):
        target[i] = score = target.dtype.type(source[i])
        inside &= (score >= low) & (score <= high)
    if not inside or (softmax and find_without_softmax(kept) >= 0):
        return 0
    return rows
