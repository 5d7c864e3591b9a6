"""The confusion counts of a weighted state, with each row counted once.

In sums of weights a few heavy rows look like a fall, so alerts need these to be prompt. No result
reads them. An unweighted state does not keep them, as its confusion counts are the same.

They lack any rows that were saved as sums of weights alone, as in format version 1.
"""

from typing import Self

import numpy as np

from classtally.codec import require
from classtally.settings import Settings
from classtally.state.confusion import Confusion, keeps_matrix
from classtally.state.part import Totals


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

    def check(self, totals: Totals) -> None:
        require(totals.weighted, "it has unweighted counts, but no weights")
        rows = self.group_weights(totals.settings, totals.counts.size)
        super().check(Totals(totals.settings, False, rows, rows, self))
        require(((rows <= totals.counts) | (totals.counts >= 2**53)).all(), "a row count is wrong")
