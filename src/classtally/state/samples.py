"""How many multilabel rows had each combination of tp, fp, fn and tn, for `average="samples"`."""

from typing import Self

import numpy as np

from classtally.codec import require
from classtally.inputs.batch import Batch
from classtally.kernels import Array, kernel
from classtally.settings import Settings
from classtally.state.confusion import outcomes
from classtally.state.part import DRIFT, Totals, in_groups
from classtally.state.sums import Sums


class RowCounts(Sums):
    """A cell's number has the row's four counts as its digits, in base `labels + 1`."""

    name, argument, needs_scores = "samples", "samples", False

    @staticmethod
    def is_kept(settings: Settings) -> bool:
        return settings.samples

    @staticmethod
    def cell_count(settings: Settings) -> int:
        return (settings.columns + 1) ** 4

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch, ends: Array) -> Self:
        size = cls.cell_count(settings)
        cells = in_groups(_cells(outcomes(settings, batch)), size, ends)
        return cls.of_entries(size, ends.size, cells, batch.row_weights())

    def counts(self, settings: Settings) -> Array:
        """Rows tp, fp, fn and tn, with a column for each of `totals`."""
        digits = np.unravel_index(self.totals.cells % self.size, [settings.columns + 1] * 4)
        return np.array(digits, float)

    def check(self, totals: Totals) -> None:
        super().check(totals)
        possible = (self.counts(totals.settings).sum(0) <= totals.settings.columns).all()
        weight = self.sum_by_group(self.totals.values, totals.weight.size)
        fits = np.allclose(weight, totals.weight, rtol=DRIFT, atol=0)
        require(possible and fits, "the rows' counts do not fit the labels' counts")


@kernel
def _cells(outcomes: Array) -> Array:
    cells, base = np.empty(len(outcomes), np.int64), outcomes.shape[1] + 1
    for row in range(len(outcomes)):
        tn = fp = fn = tp = np.int32(0)
        for column in range(outcomes.shape[1]):
            outcome = outcomes[row, column]
            tn, fp = np.int32(tn + (outcome == 0)), np.int32(fp + (outcome == 1))
            fn, tp = np.int32(fn + (outcome == 2)), np.int32(tp + (outcome == 3))
        cells[row] = ((tp * base + fp) * base + fn) * base + tn
    return cells
