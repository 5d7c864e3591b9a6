"""Multiclass scores that were cut down to a few numbers a row before they reached the host."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import Entry, as_array
from classtally.inputs.batch import Batch
from classtally.inputs.rows import Rows
from classtally.inputs.scores import check_softmax, first_outside, refuse_score, valid_range
from classtally.inputs.shapes import Layout
from classtally.kernels import Array
from classtally.settings import Settings, whole_number

# The numbers of a row. Those that the tally had no need of are NaN.
FIELDS = (
    "label",  # its position among the classes
    "top",  # the column of `best`
    "above",  # how many columns score higher than the label's
    "tied",  # ... and how many others score the same
    "best",  # the highest score; or if the row has a wrong score, that one
    "own",  # the label's score
    "others",  # the sum of the probabilities but for the top's; of logits, relative to the top's
    "squares",  # ... and of their squares
)
LABEL, TOP, ABOVE, TIED, BEST = range(5)


@dataclass(frozen=True)
class ReducedScores:
    """Marks the output of `classtally.integrations.torch.reduce_scores`, as `update`'s scores.

    Attributes:
        values: that output, as a tensor or an array. Its rows may have been gathered or padded.
    """

    values: Any


def read_reduced(settings: Settings, given: ReducedScores, class_axis: Any) -> tuple[Array, Layout]:
    """The values, one row of them for each row of the batch; and the scores' former layout."""
    check_reducible(settings)
    values = as_array("scores", given.values)
    is_wide = values.dtype.kind == "f" and getattr(given.values, "itemsize", 8) >= 4
    if values.shape[-1:] != (len(FIELDS),) or not is_wide:
        raise InputError(
            f"ReducedScores of shape {values.shape} is not what reduce_scores gives; pass "
            "that, with its last axis and its precision unchanged",
            argument="scores",
        )
    axes = values.ndim
    axis = whole_number("class_axis", -1 if class_axis is None else class_axis, -axes, axes - 1)
    return values.reshape(-1, len(FIELDS)), Layout(values.shape[:-1], axis % axes)


def check_reducible(settings: Settings) -> None:
    if settings.task != "multiclass" or settings.bins != "off":
        raise InputError(
            "reduced scores have one class a row, and are too few for curves",
            argument="scores",
            remedy='use Multiclass(..., bins="off"), or pass the scores themselves',
        )


def reduced_batch(
    settings: Settings, values: Array, codes: Array, weights: Array | None, rows: Rows
) -> Batch:
    """The checked batch of the kept rows, which have these label codes and weights."""
    values = rows.select(values)
    best, classes = np.ascontiguousarray(values[:, BEST, None]), settings.columns

    def position(row: int) -> list[int]:
        flat = row if rows.kept is None else rows.kept[row]
        return [*map(int, np.unravel_index(flat, rows.layout.rows))]

    def entry(row: int, _: int = 0) -> Entry:
        index = position(row)
        index.insert(rows.layout.axis or 0, int(values[row, TOP]))
        return Entry("scores", (*index,), best[row, 0])

    if (differ := values[:, LABEL] != codes).any():
        raise InputError(
            f"the labels differ from those that the scores were reduced with, first at "
            f"{position(int(differ.argmax()))}; give both the same, shifted alike",
            argument="labels",
        )
    is_short = settings.calibration and np.isnan(values[np.isfinite(best[:, 0]), BEST:]).any()
    top, above, tied = values[:, TOP], values[:, ABOVE], values[:, TIED]
    fits = (top >= 0) & (top < classes)
    if settings.top_k:
        fits &= (above >= 0) & (tied >= 0) & (above + tied < classes) | np.isnan(best[:, 0])
    if is_short or not fits.all():
        raise InputError(
            "the scores were reduced for other settings; pass this tally to reduce_scores",
            argument="scores",
        )
    if (at := first_outside(best, *valid_range(settings))) >= 0:
        raise refuse_score(entry(at))
    if settings.has_softmax:
        check_softmax(best, entry)
    batch = Batch(codes, None, None, weights, "float64", top.astype(np.intp))
    if settings.top_k:
        batch.ranks = above.astype(np.int64) * classes + tied.astype(np.int64)
    if settings.calibration:
        batch.row_sums = values[:, BEST:].astype(np.float64)
    return batch
