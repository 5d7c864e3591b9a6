"""Small copies of a tally, for snapshots: as coarse as they can be with narrow bounds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from classtally.errors import InputError
from classtally.metrics.built_in.ranking import AVERAGE_PRECISION, ROC_AUC
from classtally.metrics.measurement import HIGH, LOW
from classtally.metrics.statistics import Statistics
from classtally.report.averaging import figures_by_group, result_of
from classtally.report.result import quietly
from classtally.settings import MAX_BINS, MIN_BINS, whole_number
from classtally.state.budget import SCORES_PER_BIN, Binning, binning_of, larger_than
from classtally.state.state import State
from classtally.tallies.origins import Origins
from classtally.tallies.publishing import Contents, Pane
from classtally.tallies.window import AnyTally

# The bins start from a share of this many, and are made finer while any bounds are too wide.
_TOTAL_BINS = 1 << 13
_FEWEST_BINS, _MOST_BINS = 256, 4096
WIDEST_BOUNDS = 0.01
MOST_BYTES, MOST_WINDOW_BYTES = 1 << 22, 1 << 26


class _Shrunk(NamedTuple):
    mark: tuple[int, int]  # It changes whenever the pane's rows do.
    limit: int
    pane: Pane


class Shrinker:
    """Takes small copies of a tally that other threads are updating."""

    def __init__(self, tally: AnyTally, bins: int | None) -> None:
        if not isinstance(tally, AnyTally):
            raise InputError(
                f"expected a Binary, Multiclass, Multilabel, Sliced or Window, not "
                f"{type(tally).__name__}; pass the tally itself"
            )
        self._tally, settings, grouping = tally, tally.settings, tally._buffer.grouping
        self._is_fixed = bins is not None or settings.bins == "off"
        halvings = sum(each is not None for each in grouping)  # for slices, and for a window
        share = max(_TOTAL_BINS // (settings.histogram_count * 2**halvings), _FEWEST_BINS)
        first = min(2 ** (share.bit_length() - 1), _MOST_BINS)  # rounded down to a power of two
        first = whole_number("bins", first if bins is None else bins, MIN_BINS, MAX_BINS)
        self._first_limit = min(first, settings.bin_limit(1 << 62) or first)
        if settings.bins != "off":
            settings = settings.with_bins(self._first_limit if self._is_fixed else "auto")
        # Replicates would make a snapshot many times as large.
        self._shape = tally._like(replace(settings, intervals=False), grouping)
        length = grouping.retention.length if grouping.retention else 1
        self._most_bytes = min(MOST_BYTES, MOST_WINDOW_BYTES // length)
        self.origins: Origins = tally._origins  # as of the last copy
        self._stamp = 0
        self._shrunk: dict[int, _Shrunk] = {}
        self._before: tuple[int, State, State] | None = None  # so that only new scores are binned

    def take(self) -> Contents:
        with self._tally._buffer.lock:
            held, self.origins = self._tally._buffer.current(raises=False), self._tally._origins
        self._stamp += 1
        shrunk = {}
        for number in sorted(held.states):
            state, known = held.states[number], self._shrunk.get(number)
            mark = self.origins.rewrites, state.count
            if not known or known.mark != mark:
                limit = known.limit if known and known.mark[0] == mark[0] else self._first_limit
                limit, small = self._shrink(state, limit)
                known = _Shrunk(mark, limit, Pane(self._stamp, small))
            shrunk[number] = known
        self._shrunk = shrunk
        if self._before and self._before[1] not in held.states.values():
            self._before = None  # It would keep scores alive that the tally has let go.
        panes = {number: each.pane for number, each in shrunk.items()}
        return Contents(self._shape, panes, held.losses, self.origins.record(held))

    def _shrink(self, state: State, limit: int) -> tuple[int, State]:
        small = self._rebinned(state, limit)
        while not self._is_fixed and small.is_binned() and _widest_bounds(small) > WIDEST_BOUNDS:
            finest = state.settings.bin_limit(1 << 62) or MAX_BINS
            if limit >= finest or 2 * small.nbytes > self._most_bytes:
                break
            limit *= 2
            small = self._rebinned(state, limit)
        self._before = limit, state, small
        return limit, small

    def _rebinned(self, state: State, limit: int) -> State:
        settings = self._shape.settings
        binning = binning_of(settings, state.counts, state.count, state.pane_count)
        if not self._is_fixed:
            large = larger_than(SCORES_PER_BIN * limit, state.counts, state.count)
            groups = sorted({*binning.groups, *large})
            limits = min(limit, binning.limit), min(limit, binning.overall_limit)
            binning = Binning(state.counts.size, limits[0], groups, limits[1])
        before = self._before[1:] if self._before and self._before[0] == limit else None
        return state.rebinned(settings, binning, before)


@quietly()
def _widest_bounds(state: State) -> float:
    """Among each class's ROC-AUC and AP over all rows, and each slice's default average."""
    whole = Statistics(state.pooled())
    figures = []
    for metric in ROC_AUC, AVERAGE_PRECISION:
        figures.append(result_of(metric, whole, "auto", None, {}).per_class.figures)  # type: ignore[attr-defined]
        if state.keys:
            figures.append(figures_by_group(metric, state))
    return max(float(np.nanmax(each[HIGH] - each[LOW], initial=0)) for each in figures)
