"""A sparse vector of sums: how counts, ranks and calibration are stored."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from classtally.codec import Section, require
from classtally.errors import InputError
from classtally.kernels import Array
from classtally.settings import Settings
from classtally.state.budget import Binning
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

    size: int  # the cells of one group; each group's follow those of the one before
    totals: Entries = _NO_ENTRIES  # cells ascending, values not zero
    loose: tuple[Entries, ...] = ()
    loose_size: int = 0
    group_count: int = 1  # as of the last merge

    @staticmethod
    @abstractmethod
    def cell_count(settings: Settings) -> int:
        """The number of cells in one group."""

    @classmethod
    def empty(cls, settings: Settings) -> Self:
        return cls(cls.cell_count(settings))

    @classmethod
    def of_dense(cls, size: int, values: Array) -> Self:
        flat = values.ravel()
        (cells,) = (flat != 0).nonzero()
        return cls(size, Entries(cells, flat.take(cells).astype(np.float64, copy=False)))

    @classmethod
    def of_entries(cls, size: int, groups: int, cells: Array, weights: Array | None) -> Self:
        """Add each weight, or 1, to its cell."""
        if size * groups <= cells.size:
            return cls.of_dense(size, np.bincount(cells, weights))
        values = np.ones(cells.size) if weights is None else weights.copy()
        return cls(size, loose=(Entries(cells, values),), loose_size=cells.size)

    @property
    def nbytes(self) -> int:
        return 16 * (self.totals.cells.size + self.loose_size)

    def regrouped(self, positions: Array) -> Self:
        if self.size * (int(positions.max(initial=0)) + 1) >= 1 << 63:
            raise InputError(f"too many slices for {self.argument}= with this many classes")
        shifts = (positions - np.arange(positions.size)) * self.size
        held = [each for each in (self.totals, *self.loose) if each.cells.size]
        is_even = (shifts == shifts[:1]).all()  # as for the pieces of a large batch
        loose = tuple(
            Entries(cells + (shifts[0] if is_even else shifts.take(cells // self.size)), values)
            for cells, values in held
        )
        return type(self)(self.size, _NO_ENTRIES, loose, self.totals.cells.size + self.loose_size)

    def merged(self, others: Sequence[Self], binning: Binning) -> Self:
        large, loose, loose_size = self.totals, [*self.loose], self.loose_size
        for other in others:
            small = other.totals
            if small.cells.size > large.cells.size:
                small, large = large, small
            loose += (*other.loose, small) if small.cells.size else other.loose
            loose_size += other.loose_size + small.cells.size
        return type(self)(self.size, large, (*loose,), loose_size, binning.group_count)

    def bounded(self) -> Self:
        # Each group takes some cells in the end, so those do not make a pass worth while.
        is_due = self.loose_size > 2 * self.totals.cells.size + 4 * self.group_count + 4096
        return self.settled() if is_due or len(self.loose) > _MOST_LOOSE else self

    def settled(self) -> Self:
        if not self.loose:
            return self
        cells, values = map(np.concatenate, zip(self.totals, *self.loose, strict=True))
        if cells.max(initial=0) <= _CELLS_PER_ENTRY * cells.size + 4096:
            return self.of_dense(self.size, np.bincount(cells, values))
        order = cells.argsort(kind="stable")  # Long stretches are in order already.
        cells = cells.take(order)
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        totals = Entries(cells.take(starts), np.add.reduceat(values.take(order), starts))
        return type(self)(self.size, totals)

    def selected(self, groups: range) -> Self:
        (cells, values), first = self.totals, groups.start * self.size
        start, stop = cells.searchsorted((first, groups.stop * self.size))
        return type(self)(self.size, Entries(cells[start:stop] - first, values[start:stop]))

    def dense(self, groups: int = 1) -> Array:
        values = np.zeros(groups * self.size)
        values[self.totals.cells] = self.totals.values
        return values

    def sum_by_group(self, values: Array, groups: int) -> Array:
        """Each group's sum of `values`, which has one for each of `totals`."""
        return sums_at(self.totals.cells // self.size, values, groups)

    def same_as(self, other: Self) -> bool:
        ours, theirs = self.totals, other.totals
        return np.array_equal(ours.cells, theirs.cells) and same_sums(ours.values, theirs.values)

    def dump(self, section: Section) -> None:
        section.put_counts("cells", self.totals.cells)
        section.put("values", self.totals.values)

    def load(self, settings: Settings, binning: Binning, section: Section) -> Self:
        cells = section.take_counts("cells")
        values = section.take("values", np.float64, size=cells.size)
        in_range = not cells.size or int(cells[-1]) < self.size * binning.group_count
        require(in_range and (cells[1:] > cells[:-1]).all(), "cells are out of order or range")
        require((values > 0).all(), "a sum is not positive")
        return type(self)(self.size, Entries(cells, values))

    def check(self, totals: Totals) -> None:
        values = self.totals.values
        require(np.isfinite(values).all(), "a sum is infinite")
        is_whole = (values == np.floor(values)).all()
        require(totals.weighted or is_whole, "a count is not a whole number")


def sums_at(places: Array, values: Array, least: int = 0) -> Array:
    """`np.bincount` as floats. Given no places, it would give integers whatever the values."""
    return np.bincount(places, values, least).astype(np.float64, copy=False)


def same_sums(ours: Array, theirs: Array) -> bool:
    """Whole numbers must be equal. Other sums depend on their order, so they must be close."""
    if ours.shape != theirs.shape:
        return False
    differ = ours != theirs
    ours, theirs = ours[differ], theirs[differ]
    whole = (ours == np.floor(ours)) & (theirs == np.floor(theirs)) & (ours < 2.0**53)
    return not whole.any() and bool(np.allclose(ours, theirs, rtol=1e-9, atol=0))
