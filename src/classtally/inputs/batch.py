"""`Batch`: the checked arguments of one `update`, in the one form that every tally takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from classtally.kernels import Array

Precision = Literal[
    "float16", "bfloat16", "float32", "float64",
    "float8_e3m4", "float8_e4m3", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz",
    "float8_e5m2", "float8_e5m2fnuz",
]  # fmt: skip
# Of the types that NumPy lacks: the bits of precision, and the exponent of the least normal number.
_FORMATS = {
    "bfloat16": (8, -126),
    "float8_e3m4": (5, -2),
    "float8_e4m3": (4, -6),
    "float8_e4m3fn": (4, -6),
    "float8_e4m3fnuz": (4, -7),
    "float8_e4m3b11fnuz": (4, -10),
    "float8_e5m2": (3, -14),
    "float8_e5m2fnuz": (3, -15),
}

# Label codes other than class positions.
IGNORED = -1
UNKNOWN = -2


@dataclass(slots=True)
class Batch:
    """Kept rows only, in contiguous arrays. Only `scores` may still be the caller's memory."""

    labels: Array  # class positions (n,); multilabel has (n, classes) of 0, 1 or IGNORED
    scores: Array | None  # (n, columns), float32 or float64
    predictions: Array | None  # like labels
    weights: Array | None  # positive float64, (n,); multilabel may have (n, classes)
    precision: Precision  # of the scores as they were given; thresholds are rounded to it
    top: Array | None = None  # each row's highest column, if checking the scores found it
    ranks: Array | None = None  # ... and where its label's column ranks, if the tally keeps that
    slices: Array | None = None  # each row's position among the slices of a Sliced
    panes: Array | None = None  # ... and among the panes of a Window
    row_sums: Array | None = None  # (n, 4): what calibration needs, if the scores came reduced
    ids: Array | None = None  # int64, with intervals=True: what each row was sampled with
    extra_axes: bool = False  # whether rows came several to a sample, as an image's pixels do

    def mapped(self, change: Callable[[Array], Array]) -> Batch:
        """A batch with each of its arrays changed."""
        return self._of([None if array is None else change(array) for array in self.arrays()])

    def with_top(self, top: Array, ranks: Array | None = None) -> Batch:
        batch = self._of(self.arrays())  # `dataclasses.replace` takes several times as long.
        batch.top, batch.ranks = top, ranks
        return batch

    def take(self, rows: slice) -> Batch:
        """These rows, as views."""
        return self.mapped(lambda array: array[rows])

    def row_weights(self) -> Array | None:
        """Where each entry has its own weight, a row has that of its heaviest."""
        weights = self.weights
        return weights if weights is None or weights.ndim == 1 else weights.max(1)

    def form(self) -> tuple[object, ...]:
        """Batches of one form can be concatenated."""
        axes = [None if array is None else array.ndim for array in self.arrays()]
        return self.precision, self.extra_axes, *axes

    def arrays(self) -> tuple[Any, ...]:
        rows = self.labels, self.scores, self.predictions, self.weights
        return *rows, self.top, self.ranks, self.slices, self.panes, self.row_sums, self.ids

    def _of(self, arrays: Sequence[Any]) -> Batch:
        labels, scores, predictions, weights, *found = arrays
        batch = Batch(labels, scores, predictions, weights, self.precision, *found)
        batch.extra_axes = self.extra_axes
        return batch


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Join batches of one form, in order."""
    if len(batches) == 1:
        return batches[0]
    fields = zip(*(batch.arrays() for batch in batches), strict=True)
    return batches[0]._of([None if each[0] is None else np.concatenate(each) for each in fields])


def concatenate_by_form(batches: Sequence[Batch]) -> Iterator[Batch]:
    groups: dict[object, list[Batch]] = {}
    for batch in batches:
        groups.setdefault(batch.form(), []).append(batch)
    return map(concatenate, groups.values())


def round_to(precision: Precision, values: Sequence[float]) -> Array:
    """Round thresholds as NumPy does when it compares scores of this precision with a float."""
    with np.errstate(over="ignore"):
        if precision not in _FORMATS:
            rounded = np.array(values, precision)
            return rounded.astype(np.float32) if precision == "float16" else rounded
        bits, least = _FORMATS[precision]
        wide = np.array(values, np.float32)
        last_bit = np.maximum(np.frexp(wide)[1], least + 1) - bits
        nearest: Array = np.ldexp(np.rint(np.ldexp(wide, -last_bit)), last_bit)
    return nearest
