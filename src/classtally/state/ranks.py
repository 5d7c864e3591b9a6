"""Where the true class ranks among a row's scores, for top-k accuracy.

Rows are counted by (classes ranked above, other classes tied), so that a tie's expected share is
worked out once, at read time, and not summed in floats.
"""

from typing import Self

import numpy as np

from classtally.codec import require
from classtally.inputs.batch import Batch
from classtally.settings import Settings
from classtally.state.part import DRIFT, Totals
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
    def of_batch(cls, settings: Settings, batch: Batch) -> Self:
        assert batch.ranks is not None
        size = cls.cell_count(settings)
        near_top = np.flatnonzero(batch.ranks < size)
        weights = None if batch.weights is None else batch.weights.take(near_top)
        return cls.of_entries(size, batch.ranks.take(near_top), weights)

    def weight_in_top(self, settings: Settings, k: int) -> float:
        above, tied = np.divmod(self.totals.cells, settings.columns)
        return float((self.totals.values * np.clip((k - above) / (tied + 1), 0, 1)).sum())

    def check(self, totals: Totals) -> None:
        super().check(totals)
        classes, (cells, values) = totals.settings.columns, self.totals
        possible = (np.add(*np.divmod(cells, classes)) < classes).all()
        fits = values.sum() <= totals.weight * (1 + DRIFT)
        require(possible and fits, "ranks do not fit the counts")
