"""Where the true class ranks among a row's scores, for top-k accuracy.

Rows are counted by (classes ranked above, other classes tied), so that a tie's expected share is
worked out once, at read time, and not summed in floats.
"""

import numpy as np

from classtally.inputs.batch import Batch
from classtally.settings import Settings
from classtally.state.sums import Sums


def cell_count(settings: Settings) -> int:
    return (settings.top_k or 0) * len(settings.classes)


def count(settings: Settings, batch: Batch) -> Sums:
    assert batch.ranks is not None
    size, weights = cell_count(settings), batch.weights
    near_top = np.flatnonzero(batch.ranks < size)
    weights = None if weights is None else weights.take(near_top)
    return Sums.of_entries(size, batch.ranks.take(near_top), weights)


def weight_in_top(settings: Settings, sums: Sums, k: int) -> float:
    cells, weights = sums.settled().totals
    above, tied = np.divmod(cells, len(settings.classes))
    return float((weights * np.clip((k - above) / (tied + 1), 0, 1)).sum())
