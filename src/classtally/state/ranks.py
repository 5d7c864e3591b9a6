"""Where the true class ranks among a row's scores, for top-k accuracy.

Rows are counted by (classes ranked above, other classes tied), so that a tie's expected share is
worked out once, at read time, and not summed in floats.
"""

import numpy as np

from classtally.inputs.batch import Batch
from classtally.kernels import Array, kernel
from classtally.settings import Settings
from classtally.state.sums import Sums


def cell_count(settings: Settings) -> int:
    return (settings.top_k or 0) * len(settings.classes)


def count(settings: Settings, batch: Batch) -> Sums:
    scores = batch.scores
    assert scores is not None
    cells = np.empty(len(scores), np.int64)
    _rank(batch.labels, scores, cells)
    near_top = cells < cell_count(settings)
    weights = None if batch.weights is None else batch.weights[near_top]
    return Sums.of_entries(cell_count(settings), cells[near_top], weights)


def weight_in_top(settings: Settings, sums: Sums, k: int) -> float:
    cells, weights = sums.settled().totals
    above, tied = np.divmod(cells, len(settings.classes))
    return float((weights * np.clip((k - above) / (tied + 1), 0, 1)).sum())


@kernel
def _rank(labels: Array, scores: Array, cells: Array) -> None:
    rows, columns = scores.shape
    for row in range(rows):
        own = scores[row, labels[row]]
        above = tied = np.int32(0)  # Narrow integers add fastest.
        for column in range(columns):
            above = np.int32(above + (scores[row, column] > own))
            tied = np.int32(tied + (scores[row, column] == own))
        cells[row] = above * columns + tied - 1
