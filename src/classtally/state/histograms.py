"""Histograms of scores, split into negatives and positives, from which every curve is drawn.

An exact histogram holds the scores themselves. A binned one holds at most so many bins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import is_
from typing import Self

import numpy as np

from classtally.codec import Section, require
from classtally.inputs.batch import Batch
from classtally.inputs.scores import valid_range
from classtally.kernels import Array, parallel_map
from classtally.settings import Settings
from classtally.state import binning, grid, logits, runs
from classtally.state.curves import Curve
from classtally.state.grid import HIGH, LOW, NEGATIVES, Bins
from classtally.state.part import DRIFT, Part, Totals
from classtally.state.runs import Run, split, split_pairs
from classtally.state.sums import same_sums

_MAX_RUNS = 256
# Scores wait for binning until there are several a bin.
_WAITING_PER_BIN = 8
_MIN_WAITING = 1 << 18
_MAX_WAITING = 1 << 25


@dataclass(eq=False)
class Histograms(Part):
    """One for each class. With a `limit` they are binned, and `runs` is a bounded buffer."""

    name, argument, example = "classes", "bins", '"auto"'

    count: int
    folded: bool  # whether the scores are probabilities
    limit: int | None
    runs: tuple[Run, ...] = ()
    run_size: int = 0  # scores in `runs`
    bins: tuple[Bins, ...] = ()  # one a histogram, or none so far

    @staticmethod
    def is_kept(settings: Settings) -> bool:
        return settings.bins != "off"

    @classmethod
    def empty(cls, settings: Settings, bin_limit: int | None) -> Self:
        return cls(settings.columns, settings.score_type == "probability", bin_limit)

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch) -> Self:
        assert batch.scores is not None
        scores = logits.of_checked(batch.scores) if settings.has_softmax else batch.scores
        empty = cls.empty(settings, settings.bin_limit(len(scores)))
        return empty._holding(cls._split(batch.labels, scores, batch.weights))

    _split = staticmethod(split)

    @property
    def nbytes(self) -> int:
        return sum(run.nbytes for run in self.runs) + sum(bins.table.nbytes for bins in self.bins)

    @property
    def unsettled(self) -> int:
        is_one_sorted_run = self.limit is None and len(self.runs) == 1 and self.runs[0].is_sorted
        return 0 if is_one_sorted_run else self.run_size

    def merged(self, others: Sequence[Self], bin_limit: int | None) -> Self:
        held, run_size, bins = self.runs, self.run_size, self.bins
        for other in others:
            held, run_size = held + other.runs, run_size + other.run_size
            if len(held) > _MAX_RUNS:
                by_size = sorted(held, key=lambda run: run.scores.size)
                held = (runs.gather(by_size[: _MAX_RUNS // 2]), *by_size[_MAX_RUNS // 2 :])
            if bins and other.bins:
                assert bin_limit is not None
                bins = self._merge_bins(bins, other.bins, bin_limit)
            bins = bins or other.bins
        merged = type(self)(self.count, self.folded, bin_limit, held, run_size, bins)
        if bin_limit is None:
            return merged
        is_full = run_size >= min(max(merged._worth_a_pass(), _MIN_WAITING), _MAX_WAITING)
        return merged.settled() if is_full else merged

    def settled(self) -> Self:
        """The same histograms as one sorted run, or as bins alone."""
        if not self.runs or (self.run_size and not self.unsettled):
            return self
        if self.limit is None:
            return self._holding(runs.sort(self.runs))
        enough = max(self._worth_a_pass(), _MIN_WAITING // 2)
        large = [run for run in self.runs if run.scores.size >= enough]
        small = [run for run in self.runs if run.scores.size < enough]
        old = self.bins or (grid.NO_BINS,) * self.count
        # Sorting them as they are gathered saves a copy.
        join = runs.sort if binning.needs_sorting(old, self.limit) else runs.gather
        waiting = [*large, join(small)] if len(small) > 1 else self.runs
        bins = binning.absorb(old, waiting, self.folded, self.limit)
        return type(self)(self.count, self.folded, self.limit, bins=bins)

    def rebinned(self, bin_limit: int | None, before: tuple[Self, Self] | None) -> Self:
        if before and self._only_adds_to(before[0]):
            earlier, coarse = before
            size = self.run_size - earlier.run_size
            return replace(coarse, runs=self.runs[len(earlier.runs) :], run_size=size).settled()
        bins = self.bins
        if bins and bin_limit is not None and bin_limit != self.limit:
            bins = self._merge_bins(bins, (grid.NO_BINS,) * self.count, bin_limit)
        return replace(self, limit=bin_limit, bins=bins).settled()

    def curve(self, index: int) -> Curve:
        """One of the histograms, which must be settled."""
        if self.runs:
            return Curve.of_run(self.runs[0], index)
        return Curve.of_table((self.bins[index] if self.bins else grid.NO_BINS).table)

    def same_as(self, other: Self) -> bool:
        return all(_same_curve(self.curve(i), other.curve(i)) for i in range(self.count))

    def dump(self, section: Section) -> None:
        if self.limit is None:
            self.runs[0].dump(section)
            return
        section.put("offsets", runs.offsets_of([bins.table.shape[1] for bins in self.bins]))
        section.put("bins", np.concatenate([bins.table.ravel() for bins in self.bins]))

    def load(self, settings: Settings, section: Section) -> Self:
        lowest, highest = valid_range(settings)
        if self.limit is None:
            return self._holding(Run.load(section, self.count, lowest, highest))
        offsets = section.take("offsets", np.int64, size=self.count + 1).tolist()
        values = section.take("bins", np.float64, size=4 * offsets[-1])
        fit = all(0 <= stop - start <= self.limit for start, stop in pairwise(offsets))
        require(fit and offsets[0] == 0, "offsets are wrong")
        tables = (values[4 * start : 4 * stop].reshape(4, -1) for start, stop in pairwise(offsets))
        # A float32 score may lie a rounding beyond the range.
        span = min(lowest, float(np.float32(lowest))), max(highest, float(np.float32(highest)))
        bins = tuple(_load_bins(table, self.folded, self.limit, *span) for table in tables)
        return replace(self, bins=bins)

    def check(self, totals: Totals) -> None:
        for run in self.runs:
            require(bool(run.weights.size) == totals.weighted, "weights are missing, or unexpected")
            is_wide = run.scores.dtype == np.float64
            require(is_wide == (totals.precision == "float64"), "scores have another precision")
        gap = np.abs(self._weights() - self._expected_weights(totals)).max()
        agree = (
            gap <= DRIFT * totals.weight if totals.weighted else not gap or totals.weight > 2**53
        )
        require(agree, "histograms do not fit the counts")

    def _weights(self) -> Array:
        """Of each histogram's negatives and positives, as (count, 2)."""
        if self.bins:
            return np.array([bins.table[NEGATIVES:].sum(axis=1) for bins in self.bins])
        run = self.runs[0]
        weights = np.diff(run.offsets).astype(np.float64)
        if run.weights.size:
            weights[weights > 0] = np.add.reduceat(run.weights, run.offsets[:-1][weights > 0])
        return weights.reshape(-1, 2)

    def _expected_weights(self, totals: Totals) -> Array:
        return np.array((totals.negatives, totals.positives)).T[-self.count :]

    def _holding(self, run: Run) -> Self:
        return type(self)(self.count, self.folded, self.limit, (run,), run.scores.size)

    def _only_adds_to(self, earlier: Self) -> bool:
        has_grown = len(self.runs) >= len(earlier.runs) and all(map(is_, self.runs, earlier.runs))
        return has_grown and self.bins is earlier.bins

    def _worth_a_pass(self) -> int:
        """How many scores repay a pass over all the bins."""
        return _WAITING_PER_BIN * (self.limit or 0) * self.count

    def _merge_bins(
        self, ours: Sequence[Bins], theirs: Sequence[Bins], limit: int
    ) -> tuple[Bins, ...]:
        def merge(index: int) -> Bins:
            return grid.merge(ours[index], theirs[index], self.folded, limit)

        return tuple(parallel_map(merge, range(self.count), sum(bins.table.size for bins in ours)))


class PairHistograms(Histograms):
    """One for each class against each other class, for one-vs-one ROC-AUC."""

    name, argument, example = "pairs", "pairwise", "True"
    _split = staticmethod(split_pairs)

    @staticmethod
    def is_kept(settings: Settings) -> bool:
        return settings.pairwise

    @classmethod
    def empty(cls, settings: Settings, bin_limit: int | None) -> Self:
        pairs = settings.columns * (settings.columns - 1)
        return replace(super().empty(settings, bin_limit), count=pairs)

    def _expected_weights(self, totals: Totals) -> Array:
        own, other = np.nonzero(~np.eye(totals.settings.columns, dtype=bool))
        return np.array((totals.positives[other], totals.positives[own])).T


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
