"""Mapping between a batch's kept rows and the caller's arrays, in both directions."""

import math
from typing import Any

import numpy as np

from classtally.inputs.arrays import Entry, describe
from classtally.inputs.frames import FrameNames
from classtally.inputs.shapes import Layout
from classtally.kernels import Array


class Rows:
    """Where the rows and columns of a batch stood in the caller's arrays."""

    __slots__ = ("kept", "layout", "names")

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.names: FrameNames | None = None  # None if every argument is a plain array
        self.kept: Array | None = None  # flat positions; None if no row was dropped

    def count(self) -> int:
        """The number of rows given, dropped ones included."""
        return math.prod(self.layout.rows)

    def has_extra_axes(self) -> bool:
        """Whether each entry of the first axis, such as an image, has several rows."""
        shape = self.layout.rows
        return len(shape) > 1 and math.prod(shape[1:]) > 1

    def kept_count(self) -> int:
        return self.count() if self.kept is None else self.kept.size

    def select(self, flat: Array) -> Array:
        """The kept rows of an array that has one entry a row."""
        return flat if self.kept is None else flat.take(self.kept, axis=0)

    def by_class(self, name: str, array: Array) -> Array:
        """An argument that has the class axis, as (all rows, classes) in the classes' order."""
        array = self.layout.by_class(array)
        order = self.names.orders.get(name) if self.names else None
        return array.take(order, axis=1) if order and [*order] != sorted(order) else array

    def check_index(self, name: str, given: Any) -> None:
        """Refuse a pandas index that another argument has in another order."""
        if self.names:
            self.names.check_index(name, given)

    def spread(self, name: str, array: Array) -> Array:
        """Each kept row's entry, of an array that has one in all, one a sample or one a row."""
        if not array.ndim or not self.count():
            return np.broadcast_to(array.ravel()[:1], self.kept_count())
        if array.shape == self.layout.rows[:1] and len(self.layout.rows) > 1:
            array = array.reshape(-1, *[1] * (len(self.layout.rows) - 1))
        return self.select(self.layout.by_row(name, array))

    def describe(self, name: str, array: Array, row: int, column: int = 0) -> Entry:
        """The entry of the caller's `array` that became this kept row and column."""
        if array.shape != self.layout.with_classes(array.size // self.count()):
            return self.describe_spread(name, array, row)
        positions = np.arange(array.size).reshape(array.shape)
        return describe(name, array, self.select(self.by_class(name, positions))[row, column])

    def describe_spread(self, name: str, array: Array, row: int) -> Entry:
        """The entry that `spread` gave this kept row."""
        positions = np.arange(array.size).reshape(array.shape)
        return describe(name, array, self.spread(name, positions)[row])
