"""The checked rows that every tally takes in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from classtally.kernels import Array

Precision = Literal["float16", "bfloat16", "float32", "float64"]

# Label codes other than class positions.
IGNORED = -1
UNKNOWN = -2


@dataclass(slots=True)
class Batch:
    """Kept rows only, in contiguous arrays. Only `scores` may still be the caller's memory."""

    labels: Array  # class positions (n,); multilabel has (n, classes) of 0, 1 or IGNORED
    scores: Array | None  # (n, columns), float32 or float64
    predictions: Array | None  # like labels
    weights: Array | None  # (n,), positive float64
    precision: Precision  # of the scores as they were given; thresholds are rounded to it

    def take(self, rows: Array | slice) -> "Batch":
        """The rows at these positions."""

        def pick(array: Array) -> Array:
            return array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)

        scores, predictions, weights = (
            None if array is None else pick(array)
            for array in (self.scores, self.predictions, self.weights)
        )
        return Batch(pick(self.labels), scores, predictions, weights, self.precision)

    def form(self) -> tuple[Precision, bool, bool, bool]:
        """Batches of one form can be concatenated."""
        return self.precision, self.scores is None, self.predictions is None, self.weights is None


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Join batches of one form, in order."""
    if len(batches) == 1:
        return batches[0]

    def join(arrays: list[Array | None]) -> Array | None:
        return None if arrays[0] is None else np.concatenate(arrays)  # type: ignore[arg-type]

    return Batch(
        np.concatenate([batch.labels for batch in batches]),
        join([batch.scores for batch in batches]),
        join([batch.predictions for batch in batches]),
        join([batch.weights for batch in batches]),
        batches[0].precision,
    )


def concatenate_by_form(batches: Sequence[Batch]) -> Iterator[Batch]:
    groups: dict[object, list[Batch]] = {}
    for batch in batches:
        groups.setdefault(batch.form(), []).append(batch)
    return map(concatenate, groups.values())


def round_to(precision: Precision, values: Sequence[float]) -> Array:
    """Round thresholds as NumPy does when it compares scores of this precision with a float."""
    with np.errstate(over="ignore"):
        if precision != "bfloat16":
            rounded = np.array(values, precision)
            return rounded.astype(np.float32) if precision == "float16" else rounded
        bits = np.array(values, np.float32).view(np.uint32)
    nearest_even: Array = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    return nearest_even.view(np.float32)
