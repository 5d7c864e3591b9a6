"""Which groups of a state are binned, and how finely.

The answer depends only on how many rows each group has, and more rows never make it finer. So the
order in which rows arrive changes no result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally import settings as limits
from classtally.kernels import Array
from classtally.settings import Settings

# A bin takes as much room as this many float32 scores.
SCORES_PER_BIN = 8
_FEWEST_SHARED_BINS = 256


class Binning(NamedTuple):
    group_count: int
    limit: int = 0  # the most bins of a histogram, if it is binned
    groups: Sequence[int] = ()  # those that must be binned; the others stay as they are
    overall_limit: int = 0  # for the bins of all groups together, if those are kept


def binning_of(settings: Settings, counts: Array, rows: int, pane_count: int = 0) -> Binning:
    """How to bin groups with these counts, which add up to `rows`.

    With "auto", all are exact while they fit the budget. Then they share the bins: the largest
    groups are binned first. A window's older panes have `pane_count` equal shares of a larger
    budget, since a span is only as fine as its coarsest pane.
    """
    if isinstance(settings.bins, int):  # Up to this many rows, each score has a bin anyway.
        return Binning(counts.size, settings.bins, larger_than(settings.bins, counts, rows))
    if settings.bins != "auto":
        return Binning(counts.size)
    finest, exact_rows = settings.auto_bins, limits.AUTO_EXACT_SCORES // settings.columns
    histograms = settings.histogram_count
    if rows <= exact_rows and not pane_count:
        return Binning(counts.size, finest, (), finest if counts.size > 1 else 0)
    fewest, total = min(_FEWEST_SHARED_BINS, finest), limits.AUTO_TOTAL_BINS
    if pane_count:
        total = min(total, limits.AUTO_WINDOW_BINS // pane_count)
        finest = min(max(limits.AUTO_WINDOW_BINS // pane_count // histograms, fewest), finest)
    limit, budget = finest, max(total // histograms, finest)
    while limit > fewest and np.minimum(counts / SCORES_PER_BIN, limit).sum() > budget:
        limit = max(limit // 2, fewest)
    binned = larger_than(min(SCORES_PER_BIN * limit, exact_rows), counts, rows)
    return Binning(counts.size, limit, binned, finest if counts.size > 1 else 0)


def larger_than(most: int, counts: Array, rows: int) -> list[int]:
    return (counts > most).nonzero()[0].tolist() if rows > most else []
