"""A sparse vector of sums: the store behind confusion counts, ranks and calibration."""

from typing import NamedTuple

import numpy as np

from classtally.codec import Section, require
from classtally.kernels import Array

_MAX_PARTS = 128
# A dense pass over this many cells costs about as much as sorting one entry.
_CELLS_PER_ENTRY = 8


class Entries(NamedTuple):
    cells: Array  # int64
    values: Array  # float64, so whole numbers are exact to 2**53


_NO_ENTRIES = Entries(np.empty(0, np.int64), np.empty(0))


class Sums(NamedTuple):
    """Additions wait in `loose` until there are enough to repay a pass over `totals`."""

    size: int
    totals: Entries = _NO_ENTRIES  # cells ascending, values not zero
    loose: tuple[Entries, ...] = ()
    loose_size: int = 0

    @classmethod
    def of_dense(cls, values: Array) -> "Sums":
        flat = values.ravel()
        (cells,) = (flat != 0).nonzero()
        return cls(flat.size, Entries(cells, flat.take(cells).astype(np.float64, copy=False)))

    @classmethod
    def of_entries(cls, size: int, cells: Array, weights: Array | None) -> "Sums":
        """Add each weight, or 1, to its cell."""
        if size <= cells.size:
            return cls.of_dense(np.bincount(cells, weights, size))
        values = np.ones(cells.size) if weights is None else weights
        return cls(size, loose=(Entries(cells, values),), loose_size=cells.size)

    @property
    def nbytes(self) -> int:
        return 16 * (self.totals.cells.size + self.loose_size)

    def merged(self, other: "Sums") -> "Sums":
        is_small = self.totals.cells.size <= other.totals.cells.size
        small, large = (self, other) if is_small else (other, self)
        loose = self.loose + other.loose + ((small.totals,) if small.totals.cells.size else ())
        loose_size = self.loose_size + other.loose_size + small.totals.cells.size
        both = Sums(self.size, large.totals, loose, loose_size)
        is_due = len(loose) > _MAX_PARTS or loose_size > 2 * large.totals.cells.size + 256
        return both.settled() if is_due else both

    def settled(self) -> "Sums":
        """The same sums with nothing loose."""
        if not self.loose:
            return self
        cells, values = map(np.concatenate, zip(self.totals, *self.loose, strict=True))
        if self.size <= _CELLS_PER_ENTRY * cells.size + 4096:
            return Sums.of_dense(np.bincount(cells, values, self.size))
        distinct, where = np.unique(cells, return_inverse=True)
        totals = np.bincount(where, values).astype(np.float64, copy=False)  # integers, if empty
        return Sums(self.size, Entries(distinct, totals))

    def dense(self) -> Array:
        totals = self.settled().totals
        values = np.zeros(self.size)
        values[totals.cells] = totals.values
        return values

    def same_as(self, other: "Sums") -> bool:
        ours, theirs = self.settled().totals, other.settled().totals
        return np.array_equal(ours.cells, theirs.cells) and same_sums(ours.values, theirs.values)

    def dump(self, section: Section) -> None:
        totals = self.settled().totals
        section.put("cells", totals.cells)
        section.put("values", totals.values)

    @classmethod
    def load(cls, section: Section, size: int) -> "Sums":
        cells = section.take("cells", np.int64)
        values = section.take("values", np.float64, size=cells.size)
        in_range = not cells.size or (cells[0] >= 0 and cells[-1] < size)
        require(in_range and (cells[1:] > cells[:-1]).all(), "cells are out of order or range")
        require((values > 0).all(), "a sum is not positive")
        return cls(size, Entries(cells, values))


def same_sums(ours: Array, theirs: Array) -> bool:
    """Whole numbers must be equal. Other sums depend on their order, so they must be close."""
    if ours.shape != theirs.shape:
        return False
    differ = ours != theirs
    ours, theirs = ours[differ], theirs[differ]
    whole = (ours == np.floor(ours)) & (theirs == np.floor(theirs)) & (ours < 2.0**53)
    return not whole.any() and bool(np.allclose(ours, theirs, rtol=1e-9, atol=0))
