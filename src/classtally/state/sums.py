"""A sparse vector of sums: how counts, ranks and calibration are stored."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from classtally.codec import Section, require
from classtally.kernels import Array
from classtally.settings import Settings
from classtally.state.part import Part, Totals

_MOST_LOOSE = 128
# A dense pass over this many cells costs about as much as sorting one entry.
_CELLS_PER_ENTRY = 8


class Entries(NamedTuple):
    cells: Array  # int64
    values: Array  # float64, so whole numbers are exact to 2**53


_NO_ENTRIES = Entries(np.empty(0, np.int64), np.empty(0))


@dataclass(eq=False)
class Sums(Part):
    """Additions wait in `loose` until there are enough to repay a pass over `totals`."""

    size: int
    totals: Entries = _NO_ENTRIES  # cells ascending, values not zero
    loose: tuple[Entries, ...] = ()
    loose_size: int = 0

    @staticmethod
    @abstractmethod
    def cell_count(settings: Settings) -> int:
        """The length of the vector."""

    @classmethod
    def empty(cls, settings: Settings, bin_limit: int | None) -> Self:
        return cls(cls.cell_count(settings))

    @classmethod
    def of_dense(cls, values: Array) -> Self:
        flat = values.ravel()
        (cells,) = (flat != 0).nonzero()
        return cls(flat.size, Entries(cells, flat.take(cells).astype(np.float64, copy=False)))

    @classmethod
    def of_entries(cls, size: int, cells: Array, weights: Array | None) -> Self:
        """Add each weight, or 1, to its cell."""
        if size <= cells.size:
            return cls.of_dense(np.bincount(cells, weights, size))
        values = np.ones(cells.size) if weights is None else weights
        return cls(size, loose=(Entries(cells, values),), loose_size=cells.size)

    @property
    def nbytes(self) -> int:
        return 16 * (self.totals.cells.size + self.loose_size)

    @property
    def unsettled(self) -> int:
        return self.loose_size

    def merged(self, others: Sequence[Self], bin_limit: int | None) -> Self:
        both = self
        for other in others:
            small, large = both.totals, other.totals
            if small.cells.size > large.cells.size:
                small, large = large, small
            loose = both.loose + other.loose + ((small,) if small.cells.size else ())
            loose_size = both.loose_size + other.loose_size + small.cells.size
            both = type(self)(self.size, large, loose, loose_size)
            if len(loose) > _MOST_LOOSE or loose_size > 2 * large.cells.size + 256:
                both = both.settled()
        return both

    def settled(self) -> Self:
        if not self.loose:
            return self
        cells, values = map(np.concatenate, zip(self.totals, *self.loose, strict=True))
        if self.size <= _CELLS_PER_ENTRY * cells.size + 4096:
            return self.of_dense(np.bincount(cells, values, self.size))
        distinct, where = np.unique(cells, return_inverse=True)
        totals = np.bincount(where, values).astype(np.float64, copy=False)  # integers, if empty
        return type(self)(self.size, Entries(distinct, totals))

    def dense(self) -> Array:
        values = np.zeros(self.size)
        values[self.totals.cells] = self.totals.values
        return values

    def same_as(self, other: Self) -> bool:
        ours, theirs = self.totals, other.totals
        return np.array_equal(ours.cells, theirs.cells) and same_sums(ours.values, theirs.values)

    def dump(self, section: Section) -> None:
        section.put("cells", self.totals.cells)
        section.put("values", self.totals.values)

    def load(self, settings: Settings, section: Section) -> Self:
        cells = section.take("cells", np.int64)
        values = section.take("values", np.float64, size=cells.size)
        in_range = not cells.size or (cells[0] >= 0 and cells[-1] < self.size)
        require(in_range and (cells[1:] > cells[:-1]).all(), "cells are out of order or range")
        require((values > 0).all(), "a sum is not positive")
        return type(self)(self.size, Entries(cells, values))

    def check(self, totals: Totals) -> None:
        values = self.totals.values
        require(np.isfinite(values).all(), "a sum is infinite")
        is_whole = (values == np.floor(values)).all()
        require(totals.weighted or is_whole, "a count is not a whole number")


def same_sums(ours: Array, theirs: Array) -> bool:
    """Whole numbers must be equal. Other sums depend on their order, so they must be close."""
    if ours.shape != theirs.shape:
        return False
    differ = ours != theirs
    ours, theirs = ours[differ], theirs[differ]
    whole = (ours == np.floor(ours)) & (theirs == np.floor(theirs)) & (ours < 2.0**53)
    return not whole.any() and bool(np.allclose(ours, theirs, rtol=1e-9, atol=0))
