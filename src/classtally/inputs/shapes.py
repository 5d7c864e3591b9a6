"""Which axes of a batch are rows, and which one is the classes."""

from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.kernels import Array
from classtally.settings import Settings, whole_number

Shape = tuple[int, ...]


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
        return shape == self.rows or shape in (self.with_classes(1), (*self.rows, 1))

    def by_class(self, array: Array) -> Array:
        """An array that has the class axis, as (rows, classes)."""
        if self.axis is None:
            return array.reshape(-1, 1)
        if self.axis != array.ndim - 1:
            array = np.moveaxis(array, self.axis, -1)
        return array if array.ndim == 2 else array.reshape(-1, array.shape[-1])

    def by_row(self, name: str, array: Array) -> Array:
        """One value a row, flat. Axes of length 1 after the first are repeated."""
        if self.is_per_row(array.shape) or (array.size == 1 and self.rows in ((), (1,))):
            return array.ravel()
        aligned = array.ndim == len(self.rows) and array.shape[:1] == self.rows[:1]
        if aligned and all(n in (1, want) for n, want in zip(array.shape, self.rows, strict=True)):
            return np.broadcast_to(array, self.rows).ravel()
        raise self.mismatch(name, array)

    def mismatch(self, name: str, array: Array) -> InputError:
        return InputError(
            f"{name} has shape {array.shape}, but the batch's rows have shape {self.rows}; "
            f"pass one value a row"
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
                f"{count} along class_axis; check classes=, or pass hard labels as predictions="
            )
        return layout
    if settings.task == "multiclass":
        return _of_hard_predictions(labels, other, count, class_axis)
    if other == labels and class_axis is None:
        return Layout(labels, None)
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
        "labels, or with one or two columns (for more, use Multiclass)"
    )


def _along_class_axis(shape: Shape, name: str, class_axis: Any) -> Layout:
    if class_axis is None:
        if len(shape) > 2:
            raise InputError(
                f"{name} has shape {shape}; say which axis holds the classes, such as class_axis=1 "
                "for (N, C, H, W) or class_axis=-1 for (N, T, C)"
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
            f"{count} labels a row; pass class_axis=1 if they are one-hot, or else flatten both"
        )
    return Layout(shorter, None)
