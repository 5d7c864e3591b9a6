"""Working out from the arguments' shapes which axes are rows, and which holds the classes."""

from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.batch import IGNORED, Batch
from classtally.inputs.matching import SUM_TOLERANCE
from classtally.kernels import Array
from classtally.settings import Settings, whole_number

Shape = tuple[int, ...]

# So many one-hot rows, and no others, are no accident of a mask.
_SURELY_ONE_HOT = 16


class Layout:
    """The row shape of one batch, and how to flatten each of its arrays to rows."""

    __slots__ = ("axis", "rows")

    def __init__(self, rows: Shape, axis: int | None) -> None:
        self.rows = rows
        self.axis = axis  # where the class axis stands among the row axes, if there is one

    def with_classes(self, count: int) -> Shape | None:
        if self.axis is None:
            return None
        return (*self.rows[: self.axis], count, *self.rows[self.axis :])

    def is_per_row(self, shape: Shape) -> bool:
        """Whether it is the rows' shape, axes of length 1 aside."""
        return shape == self.rows or _squeezed(shape) == _squeezed(self.rows)

    def repeats(self, shape: Shape) -> bool:
        """Whether it is the rows' shape, but that axes after the first may have length 1."""
        aligned = len(shape) == len(self.rows) and shape[:1] == self.rows[:1]
        return aligned and all(n in (1, want) for n, want in zip(shape, self.rows, strict=True))

    def by_class(self, array: Array) -> Array:
        """An array that has the class axis, as (rows, classes)."""
        if self.axis is None:
            return array.reshape(-1, 1)
        if self.axis != array.ndim - 1:
            array = np.moveaxis(array, self.axis, -1)
        return array if array.ndim == 2 else array.reshape(-1, array.shape[-1])

    def by_row(self, name: str, array: Array) -> Array:
        """One value a row, flat. Axes of length 1 after the first are repeated."""
        if self.is_per_row(array.shape):
            return array.ravel()
        if self.repeats(array.shape):
            return np.broadcast_to(array, self.rows).ravel()
        raise self.mismatch(name, array)

    def mismatch(self, name: str, array: Array) -> InputError:
        return InputError(
            f"{name} has shape {array.shape}, but the batch's rows have shape {self.rows}; "
            "pass one value a row",
            argument=name,
        )


def find_layout(
    settings: Settings, labels: Shape, other: Shape, other_name: str, class_axis: Any
) -> Layout:
    """The layout of labels beside `other`: the scores or, without any, the predictions."""
    count = len(settings.classes)
    if settings.task == "multilabel" or (settings.task == "multiclass" and other_name == "scores"):
        layout = _along_class_axis(other, other_name, class_axis)
        # Flat labels beside flat scores are far more likely hard predictions than one one-hot row.
        is_flat = settings.task == "multiclass" and len(other) == 1 and labels == other
        if is_flat or other != layout.with_classes(count):
            raise InputError(
                f"{other_name} has shape {other}, but {count:,} classes need (rows, {count}), or "
                f"{count} along class_axis; check classes=, or pass hard labels as predictions=",
                argument=other_name,
            )
        return layout
    if settings.task == "multiclass":
        return _of_hard_predictions(labels, other, count, class_axis)
    if other == labels and class_axis is None:
        return Layout(labels, None)
    if other_name == "predictions" and max(len(labels), len(other)) > 1:
        return _of_hard_predictions(labels, other, count, class_axis)
    if other_name == "predictions" or (*other, 1) == labels:
        return Layout(min(labels, other, key=len), None)
    if other == labels:
        layout = _along_class_axis(other, other_name, class_axis)
        return layout if other == layout.with_classes(2) else Layout(labels, None)
    if (len(other) >= len(labels) and len(other) > 1) or not labels:
        layout = _along_class_axis(other, other_name, class_axis)
        if other in (layout.with_classes(1), layout.with_classes(2)):
            return layout
    raise InputError(
        f"scores has shape {other} and labels {labels}; Binary takes scores shaped like the "
        "labels, or with one or two columns (for more, use Multiclass)",
        argument="scores",
    )


def check_not_one_hot(settings: Settings, batch: Batch, shape: Shape, kept: Array | None) -> None:
    """Refuse a batch that was read as one row an entry, if it looks one-hot along an axis.

    Read so, the one-hot labels of two classes would count each row twice, once for each class.
    """
    count = len(settings.classes)
    for axis in (-1, 1) if len(shape) > 2 else (1,):
        if shape[axis] != count:
            continue

        def by_class(flat: Array, axis: int = axis) -> Array:
            if kept is not None:
                flat, values = np.full(shape, IGNORED, flat.dtype), flat
                flat.put(kept, values)
            return np.moveaxis(flat.reshape(shape), axis, -1).reshape(-1, count)

        labels = by_class(batch.labels)
        whole = (labels != IGNORED).all(axis=1)
        looks_one_hot = whole.any() and (labels.sum(axis=1)[whole] == 1).all()
        if looks_one_hot and whole.sum() < _SURELY_ONE_HOT:  # Few rows need a second sign.
            if batch.scores is None:
                assert batch.predictions is not None
                looks_one_hot = (by_class(batch.predictions)[whole].sum(axis=1) == 1).all()
            elif settings.score_type == "probability":
                sums = by_class(batch.scores)[whole].sum(axis=1)
                looks_one_hot = (abs(sums - 1) <= SUM_TOLERANCE).all()
        if looks_one_hot:
            raise InputError(
                f"labels has shape {shape} and looks one-hot; pass class_axis={axis} if it is, or "
                "flatten the arguments if each entry is a row of its own",
                argument="labels",
            )


def _squeezed(shape: Shape) -> list[int]:
    return [length for length in shape if length != 1]


def _along_class_axis(shape: Shape, name: str, class_axis: Any) -> Layout:
    if class_axis is None:
        if len(shape) > 2:
            raise InputError(
                f"{name} has shape {shape}; say which axis holds the classes, such as class_axis=1 "
                "for (N, C, H, W) or class_axis=-1 for (N, T, C)",
                argument=name,
            )
        axis = max(len(shape) - 1, 0)
    else:
        axes = max(len(shape), 1)
        axis = whole_number(f"class_axis (for shape {shape})", class_axis, -axes, axes - 1) % axes
    return Layout(shape[:axis] + shape[axis + 1 :], axis)


def _of_hard_predictions(labels: Shape, predictions: Shape, count: int, class_axis: Any) -> Layout:
    longer, shorter = sorted((labels, predictions), key=len, reverse=True)
    if class_axis is not None or (len(longer) == 2 and len(shorter) == 1):
        layout = _along_class_axis(longer, "labels", class_axis)
        if longer in (layout.with_classes(count), layout.with_classes(1)):
            return layout
    elif labels == predictions and labels[1:] == (count,):
        raise InputError(
            f"labels and predictions have shape {labels}, which could be one-hot rows or "
            f"{count} labels a row; pass class_axis=1 if they are one-hot, or else flatten both",
            argument="labels",
        )
    return Layout(shorter, None)
