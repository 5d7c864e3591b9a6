"""A tally's score histograms: exact runs, bins, and the move from one to the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import is_

import numpy as np

from classtally.codec import Section, require
from classtally.kernels import Array, parallel_map
from classtally.state import binning, grid, runs
from classtally.state.curves import Curve
from classtally.state.grid import HIGH, LOW, NEGATIVES, Bins
from classtally.state.runs import Run
from classtally.state.sums import same_sums

_MAX_RUNS = 256
# Scores wait for binning until there are several a bin.
_WAITING_PER_BIN = 8
_MIN_WAITING = 1 << 18
_MAX_WAITING = 1 << 25


@dataclass(frozen=True, slots=True)
class Histograms:
    """`count` histograms. With a `limit` they are binned, and `runs` is a bounded buffer."""

    count: int
    folded: bool  # whether the scores are probabilities
    limit: int | None
    runs: tuple[Run, ...] = ()
    run_size: int = 0  # scores in `runs`
    bins: tuple[Bins, ...] = ()  # one a histogram, or none so far

    @property
    def nbytes(self) -> int:
        return sum(run.nbytes for run in self.runs) + sum(bins.table.nbytes for bins in self.bins)

    @property
    def unsettled(self) -> int:
        is_one_sorted_run = self.limit is None and len(self.runs) == 1 and self.runs[0].is_sorted
        return 0 if is_one_sorted_run else self.run_size

    def holding(self, run: Run) -> "Histograms":
        """Histograms like these that hold only `run`."""
        return Histograms(self.count, self.folded, self.limit, (run,), run.scores.size)

    def merged(self, others: Sequence["Histograms"], limit: int | None) -> "Histograms":
        held, run_size, bins = self.runs, self.run_size, self.bins
        for other in others:
            held, run_size = held + other.runs, run_size + other.run_size
            if len(held) > _MAX_RUNS:
                by_size = sorted(held, key=lambda run: run.scores.size)
                held = (runs.gather(by_size[: _MAX_RUNS // 2]), *by_size[_MAX_RUNS // 2 :])
            if bins and other.bins:
                assert limit is not None
                bins = self._merge_bins(bins, other.bins, limit)
            bins = bins or other.bins
        merged = Histograms(self.count, self.folded, limit, held, run_size, bins)
        if limit is None:
            return merged
        is_full = run_size >= min(max(merged._worth_a_pass(), _MIN_WAITING), _MAX_WAITING)
        return merged.settled() if is_full else merged

    def settled(self) -> "Histograms":
        """The same histograms as one sorted run, or as bins alone."""
        if not self.runs:
            return self
        if self.limit is None:
            return self.holding(runs.sort(self.runs))
        enough = max(self._worth_a_pass(), _MIN_WAITING // 2)
        large = [run for run in self.runs if run.scores.size >= enough]
        small = [run for run in self.runs if run.scores.size < enough]
        old = self.bins or (grid.NO_BINS,) * self.count
        # Sorting them as they are gathered saves a copy.
        join = runs.sort if binning.needs_sorting(old, self.limit) else runs.gather
        waiting = [*large, join(small)] if len(small) > 1 else self.runs
        bins = binning.absorb(old, waiting, self.folded, self.limit)
        return Histograms(self.count, self.folded, self.limit, bins=bins)

    def with_limit(self, limit: int | None) -> "Histograms":
        """The same scores with as many bins, or fewer."""
        bins = self.bins
        if bins and limit is not None and limit != self.limit:
            bins = self._merge_bins(bins, (grid.NO_BINS,) * self.count, limit)
        return replace(self, limit=limit, bins=bins).settled()

    def reusing(self, earlier: "Histograms", coarse: "Histograms") -> "Histograms":
        """These, with `coarse` standing in for `earlier` if they only add runs to it."""
        known = len(earlier.runs)
        has_grown = len(self.runs) >= known and all(map(is_, self.runs, earlier.runs))
        if not has_grown or self.bins is not earlier.bins:
            return self
        return replace(coarse, runs=self.runs[known:], run_size=self.run_size - earlier.run_size)

    def curve(self, index: int) -> Curve:
        """One of the histograms, which must be settled."""
        if self.runs:
            return Curve.of_run(self.runs[0], index)
        return Curve.of_table((self.bins[index] if self.bins else grid.NO_BINS).table)

    def same_as(self, other: "Histograms") -> bool:
        """Whether two settled sets hold the same weight at the same scores."""
        return all(_same_curve(self.curve(i), other.curve(i)) for i in range(self.count))

    def masses(self) -> Array:
        """Each settled histogram's negative and positive weight, as (count, 2)."""
        if self.bins:
            return np.array([bins.table[NEGATIVES:].sum(axis=1) for bins in self.bins])
        run = self.runs[0]
        masses = np.diff(run.offsets).astype(np.float64)
        if run.weights.size:
            masses[masses > 0] = np.add.reduceat(run.weights, run.offsets[:-1][masses > 0])
        return masses.reshape(-1, 2)

    def dump(self, section: Section) -> None:
        """Save settled histograms that are not empty."""
        if self.limit is None:
            self.runs[0].dump(section)
            return
        section.put("offsets", runs.offsets_of([bins.table.shape[1] for bins in self.bins]))
        section.put("bins", np.concatenate([bins.table.ravel() for bins in self.bins]))

    def load(self, section: Section, lowest: float, highest: float) -> "Histograms":
        """Histograms like these that hold what was saved."""
        if self.limit is None:
            return self.holding(Run.load(section, self.count, lowest, highest))
        offsets = section.take("offsets", np.int64, size=self.count + 1).tolist()
        values = section.take("bins", np.float64, size=4 * offsets[-1])
        fit = all(0 <= stop - start <= self.limit for start, stop in pairwise(offsets))
        require(fit and offsets[0] == 0, "offsets are wrong")
        tables = (values[4 * start : 4 * stop].reshape(4, -1) for start, stop in pairwise(offsets))
        # A float32 score may lie a rounding beyond the range.
        span = min(lowest, float(np.float32(lowest))), max(highest, float(np.float32(highest)))
        bins = tuple(_load_bins(table, self.folded, self.limit, *span) for table in tables)
        return replace(self, bins=bins)

    def _worth_a_pass(self) -> int:
        """How many scores repay a pass over all the bins."""
        return _WAITING_PER_BIN * (self.limit or 0) * self.count

    def _merge_bins(
        self, ours: Sequence[Bins], theirs: Sequence[Bins], limit: int
    ) -> tuple[Bins, ...]:
        def merge(index: int) -> Bins:
            return grid.merge(ours[index], theirs[index], self.folded, limit)

        return tuple(parallel_map(merge, range(self.count), sum(bins.table.size for bins in ours)))


def _same_curve(ours: Curve, theirs: Curve) -> bool:
    if all(map(np.array_equal, ours, theirs)):
        return True
    our_table, their_table = ours.table(), theirs.table()
    return np.array_equal(our_table[:NEGATIVES], their_table[:NEGATIVES]) and same_sums(
        our_table[NEGATIVES:], their_table[NEGATIVES:]
    )


def _load_bins(table: Array, folded: bool, limit: int, lowest: float, highest: float) -> Bins:
    low, high, weights = table[LOW], table[HIGH], table[NEGATIVES:]
    ordered = (low <= high).all() and (high[:-1] < low[1:]).all()
    in_range = not low.size or (low[0] >= lowest and high[-1] <= highest)
    require(ordered and in_range, "bins are out of order or range")
    require((weights >= 0).all() and weights.any(axis=0).all(), "a bin's weight is wrong")
    bins = grid.restore(table, folded)
    on_grid = grid.merge(bins, grid.NO_BINS, folded, limit).table.shape == table.shape
    require(on_grid, "bins do not lie on the grid")
    return bins
