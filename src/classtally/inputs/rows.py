"""The link between a batch's kept rows and the caller's arrays."""

import math

import numpy as np

from classtally.inputs.arrays import Entry, describe
from classtally.inputs.shapes import Layout
from classtally.kernels import Array


class Rows:
    """Where the rows of a batch stood in the caller's arrays."""

    __slots__ = ("kept", "layout")

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.kept: Array | None = None  # flat positions; None if no row was dropped

    def select(self, flat: Array) -> Array:
        """The kept rows of an array that has one entry a row."""
        return flat if self.kept is None else flat.take(self.kept, axis=0)

    def describe(self, name: str, array: Array, row: int, column: int = 0) -> Entry:
        """Say what the caller's `array` holds at this kept row and column."""
        positions = np.arange(array.size).reshape(array.shape)
        if array.shape == self.layout.with_classes(array.size // self.count()):
            return describe(name, array, self.select(self.layout.by_class(positions))[row, column])
        return self.describe_spread(name, array, row)

    def count(self) -> int:
        """The number of rows given, dropped ones included."""
        return math.prod(self.layout.rows)

    def kept_count(self) -> int:
        return self.count() if self.kept is None else self.kept.size

    def spread(self, name: str, array: Array) -> Array:
        """Each kept row's entry, of an array that has one in all, one a sample or one a row."""
        if not array.ndim or not self.count():
            return np.broadcast_to(array.ravel()[:1], self.kept_count())
        if array.ndim == 1 and len(self.layout.rows) > 1:
            array = array.reshape(-1, *[1] * (len(self.layout.rows) - 1))
        return self.select(self.layout.by_row(name, array))

    def describe_spread(self, name: str, array: Array, row: int) -> Entry:
        positions = np.arange(array.size).reshape(array.shape)
        return describe(name, array, self.spread(name, positions)[row])
