"""The confusion counts of a weighted state, with each row counted once.

In sums of weights a few heavy rows look like a fall, so alerts need these to be prompt. No result
reads them. An unweighted state does not keep them, as its confusion counts are the same.

They lack any rows that were saved as sums of weights alone, as in format version 1.
"""

from typing import Self

import numpy as np

from classtally.codec import require
from classtally.kernels import Array
from classtally.settings import Settings
from classtally.state.confusion import Confusion, keeps_matrix
from classtally.state.part import Totals
from classtally.state.sums import Sums


class Unweighted(Confusion):
    """`of_batch` takes a batch with no weights, or with the number of rows that each stands for."""

    name = "unweighted"

    @staticmethod
    def has_matrix(settings: Settings) -> bool:
        """Each class's three counts are enough, and past three classes they take less room."""
        return keeps_matrix(settings) and len(settings.classes) <= 3

    @classmethod
    def of_counts(cls, settings: Settings, counts: Confusion) -> Self:
        """Of rows that had no weights."""
        size, classes = cls.cell_count(settings), len(settings.classes)
        if counts.size == size:
            return cls(size, counts.totals, counts.loose, counts.loose_size)
        cells, values = map(np.concatenate, zip(counts.totals, *counts.loose, strict=True))
        groups, labels, predicted = cells // classes**2, cells // classes % classes, cells % classes
        missed = labels != predicted
        own, mistaken = groups * size + 3 * labels + missed, groups * size + 3 * predicted + 2
        cells, values = np.append(own, mistaken[missed]), np.append(values, values[missed])
        return cls.of_entries(size, int(groups.max(initial=0)) + 1, cells, values)

    def row_counts(self, settings: Settings, groups: int) -> Array:
        """How many of each group's rows it has."""
        cells, values = self.totals
        if settings.task == "multilabel":
            values = values * (cells % self.size == self.size - 3)
        elif not self.has_matrix(settings):
            values = values * (cells % 3 != 2)
        return self.sum_by_group(values, groups)

    def check(self, totals: Totals) -> None:
        require(totals.weighted, "it has unweighted counts, but no weights")
        Sums.check(self, totals._replace(weighted=False))
        settings, groups, (cells, values) = totals.settings, totals.counts.size, self.totals
        rows = self.row_counts(settings, groups)
        fits = (rows <= totals.counts) | (totals.counts >= 2**53)
        require(fits.all() and (values <= rows[cells // self.size]).all(), "a row count is wrong")
        if settings.task != "multilabel" and not self.has_matrix(settings):
            surplus = self.sum_by_group(values * np.array((0, 1, -1))[cells % 3], groups)
            require(not surplus[rows < 2**53].any(), "misses and false alarms differ")
