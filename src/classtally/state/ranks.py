"""Where the true class ranks among a row's scores, for top-k accuracy.

Rows are counted by (classes ranked above, other classes tied), so that a tie's expected share is
worked out once, at read time, and not summed in floats.
"""

from typing import Self

import numpy as np

from classtally.codec import require
from classtally.inputs.batch import Batch
from classtally.kernels import Array
from classtally.settings import Settings
from classtally.state.part import DRIFT, Totals, in_groups
from classtally.state.sums import Sums


class Ranks(Sums):
    name, argument, example = "ranks", "top_k", "5"

    @staticmethod
    def is_kept(settings: Settings) -> bool:
        return settings.top_k is not None

    @staticmethod
    def cell_count(settings: Settings) -> int:
        return (settings.top_k or 0) * settings.columns

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch, ends: Array) -> Self:
        assert batch.ranks is not None
        size = cls.cell_count(settings)
        near_top = np.flatnonzero(batch.ranks < size)
        weights = None if batch.weights is None else batch.weights.take(near_top)
        cells = in_groups(batch.ranks, size, ends).take(near_top)
        return cls.of_entries(size, ends.size, cells, weights)

    def weight_in_top(self, settings: Settings, k: int, groups: int) -> Array:
        above, tied = np.divmod(self.totals.cells % self.size, settings.columns)
        shares = np.clip((k - above) / (tied + 1), 0, 1)
        return self.sum_by_group(self.totals.values * shares, groups)

    def check(self, totals: Totals) -> None:
        super().check(totals)
        classes, (cells, values) = totals.settings.columns, self.totals
        possible = (np.add(*np.divmod(cells % self.size, classes)) < classes).all()
        fits = self.sum_by_group(values, totals.weight.size) <= totals.weight * (1 + DRIFT)
        require(possible and fits.all(), "ranks do not fit the counts")
