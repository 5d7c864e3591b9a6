"""All that a tally knows of its rows: a few facts about them, and one part of each kept kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classtally.inputs.batch import Batch, Precision
from classtally.inputs.grouping import sorted_by
from classtally.inputs.top import with_top
from classtally.kernels import Array, parallel_map
from classtally.settings import Settings
from classtally.state.budget import Binning, binning_of
from classtally.state.calibration import Calibration
from classtally.state.confusion import Confusion
from classtally.state.histograms import Histograms, PairHistograms
from classtally.state.keys import Keys
from classtally.state.lending import are_lent, with_scores
from classtally.state.outputs import Outputs, check_alike
from classtally.state.part import Part
from classtally.state.ranks import Ranks
from classtally.state.replicates import Replicates
from classtally.state.samples import RowCounts
from classtally.state.unweighted import Unweighted

PARTS: tuple[type[Part], ...] = (
    Confusion, RowCounts, Ranks, Calibration, Histograms, PairHistograms, Replicates,
)  # fmt: skip

# A large batch is taken in pieces: each fits the processor's cache, and threads share them.
# Their size is fixed, so that sums do not depend on the number of cores.
PIECE_SCORES = 1 << 18
PIECE_ROWS = 64
_PIECE_ROWS_OF_REPLICATES = 4096
_PIECE_COUNTED = 1 << 20  # if only counts are kept
_PIECES_AT_ONCE = 16

# A state, and the position that each of its groups is to have, unless they stay where they are.
_Placed = tuple["State", Array | None]


@dataclass(slots=True, eq=False)
class State:
    """The summary of some rows, which never change. Settling swaps a part for an equal one."""

    settings: Settings
    counts: Array  # the rows of each group
    count: int  # ... and of all
    outputs: Outputs  # while empty, what scores alone would give
    parts: dict[type[Part], Any]
    weighted: bool = False  # whether any row had a weight other than 1
    own_predictions: bool = False  # whether any row came with a prediction
    precision: Precision | None = None  # the narrowest that holds every ranked score
    keys: Keys | None = None  # None if it has no slices, and so just one group
    pane_count: int = 0  # of its window, if it is an older pane that shares that window's bins
    extra_axes: bool = False  # whether a sample gave several rows, which are not independent
    borrowed: dict[type[Part], Any] | None = None  # in a report's: see `for_report`

    @classmethod
    def empty(cls, settings: Settings, keys: Keys | None = None) -> State:
        outputs = Outputs(settings.keeps_scores, settings.predicts)
        parts = {kind: kind.empty(settings) for kind in kept_parts(settings, outputs)}
        return cls(settings, np.zeros(0 if keys else 1, np.int64), 0, outputs, parts, keys=keys)

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch, ends: Array) -> State:
        """The state of rows that are in the order of their groups, which end at `ends`."""
        if batch.weights is not None and (batch.weights == 1).all():
            batch = replace(batch, weights=None)
        if settings.task == "multiclass" and batch.scores is not None and batch.top is None:
            batch = with_top(settings, batch)
        outputs, precision = Outputs.of(settings, batch), None
        kinds = [kind for kind in kept_parts(settings, outputs) if kind is not Replicates]
        parts = {
            kind: kind.empty(settings)  # The replicates lend it their scores.
            if settings.intervals and issubclass(kind, Histograms)
            else kind.of_batch(settings, batch, ends)
            for kind in kinds
        }
        if settings.intervals:
            parts[Replicates] = Replicates.of_batch(settings, batch, ends, kinds)
        if batch.weights is not None:
            parts[Unweighted] = Unweighted.of_batch(settings, replace(batch, weights=None), ends)
        if Histograms in parts:
            precision = "float32" if settings.has_softmax else batch.precision
        counts = ends if ends.size == 1 else np.diff(ends, prepend=0)
        facts = batch.weights is not None, batch.predictions is not None, precision
        rows = len(batch.labels)
        return cls(settings, counts, rows, outputs, parts, *facts, extra_axes=batch.extra_axes)

    @property
    def nbytes(self) -> int:
        """The size of its arrays, once the scores of binned groups are in their bins."""
        if self.is_binned():
            self.settled()
        return sum(part.nbytes for part in self.parts.values()) + self.counts.nbytes * bool(
            self.keys
        )

    def is_binned(self, group: int | None = None) -> bool:
        """Whether a group, or any, has bins in place of its scores."""
        if (part := self.parts.get(Histograms)) is None:
            return False
        groups = part.bins, part.binning.groups
        return any(groups) if group is None else any(group in each for each in groups)

    def for_report(self) -> State:
        """The same state. Scores that it borrows are sorted once, and let go with the report."""
        is_needed = self.borrowed is None and are_lent(self.parts)
        return replace(self, borrowed={}) if is_needed else self

    def settled_part[P: Part](self, kind: type[P]) -> P:
        parts = self.parts
        if are_lent(parts) and issubclass(kind, Histograms):
            parts = {} if self.borrowed is None else self.borrowed
            if kind not in parts:
                parts[kind] = with_scores(self.parts)[kind]
        part: P = parts[kind].settled()
        parts[kind] = part
        return part

    def with_unweighted(self) -> State:
        """With the part that only weighted rows bring. It is empty if their counts are unknown."""
        if Unweighted in self.parts:
            return self
        counts = Confusion.empty(self.settings) if self.weighted else self.parts[Confusion]
        part = Unweighted.of_counts(self.settings, counts)
        return replace(self, parts=self.parts | {Unweighted: part})

    def settled(self) -> State:
        for kind, part in self.parts.items():
            self.parts[kind] = part.settled()
        return self

    def bounded(self) -> State:
        """Do the work that was put off, where too much of it waits."""
        for kind, part in self.parts.items():
            if (bounded := part.bounded()) is not part:
                self.parts[kind] = bounded
        return self

    def added(
        self, batch: Batch, keys: Keys | None = None, check: Callable[[Keys], None] | None = None
    ) -> State:
        """The state with a batch, whose `slices` are positions in `keys`. `check` may refuse."""
        rows, groups, ends = len(batch.labels), None, np.array([len(batch.labels)])
        if keys and self.keys and batch.slices is not None:
            bare = replace(batch, slices=None)
            batch, groups, ends = sorted_by(bare, batch.slices, len(keys.values))
            keys, groups = self.keys.with_some(keys, groups)
            if check:
                check(keys)

        def piece(number: int) -> _Placed:
            start, stop = rows * number // count, rows * (number + 1) // count
            first, last = ends.searchsorted((start + 1, stop))
            own = np.minimum(ends[first : last + 1], stop) - start
            state = State.of_batch(self.settings, batch.take(slice(start, stop)), own)
            return state, None if groups is None else groups[first : last + 1]

        if (count := _piece_count(self.settings, batch)) == 1:
            return self._joined(
                [(State.of_batch(self.settings, batch, ends), groups)], keys
            ).bounded()
        state = self
        for start in range(0, count, _PIECES_AT_ONCE):
            some = range(start, min(start + _PIECES_AT_ONCE, count))
            pieces = parallel_map(piece, some, 2 * PIECE_SCORES * len(some))
            state = state._joined(pieces, keys).bounded()
        return state

    def merged(self, others: Sequence[State], pane_count: int | None = None) -> State:
        """The state with others' rows, whose groups join by key. It sorts and bins nothing."""
        first, *rest = [state for state in (self, *others) if state.count] or [self]
        if not rest and pane_count in (None, first.pane_count):
            return first
        keys, moves = first.keys, [None] * len(rest)
        if keys:
            keys, moves = keys.joined([state.keys or keys for state in rest])  # type: ignore[assignment]
        if pane_count is None:
            pane_count = max(state.pane_count for state in (first, *rest))
        return first._joined([*zip(rest, moves, strict=True)], keys, pane_count)

    def regrouped(self, positions: Array, keys: Keys | None) -> State:
        """The state with each group at its position among `keys`; with None, all in one group."""
        return State.empty(self.settings, keys)._joined([(self, positions)], keys, self.pane_count)

    def pooled(self) -> State:
        """The same rows with no slices."""
        return self.regrouped(np.zeros_like(self.counts), None) if self.keys else self

    def rebinned(
        self,
        settings: Settings,
        binning: Binning | None = None,
        before: tuple[State, State] | None = None,
    ) -> State:
        """The state with the bins of other settings, or fewer still.

        `before` is an earlier state and its result for as many bins, to save work.
        """
        if not self.count:
            return State.empty(settings, self.keys)
        outputs = self.outputs._replace(scores=self.outputs.scores and settings.keeps_scores)
        binning = binning or binning_of(settings, self.counts, self.count, self.pane_count)
        own = self.parts if settings.intervals and not binning.groups else with_scores(self.parts)
        earlier = [with_scores(state.parts) for state in before or ()]
        parts: dict[type[Part], Any] = {}
        for kind in kept_parts(settings, outputs):
            known = earlier and kind in earlier[0] and tuple(each[kind] for each in earlier)
            part = own[kind].keeping(parts) if kind is Replicates else own[kind]
            parts[kind] = part.rebinned(binning, known or None)
        if Unweighted in self.parts:
            parts[Unweighted] = self.parts[Unweighted]
        precision = self.precision if Histograms in parts else None
        return replace(self, settings=settings, outputs=outputs, precision=precision, parts=parts)

    def same_as(self, other: State) -> bool:
        """Whether both hold the same rows."""
        ours, theirs = self._outline(), other._outline()
        if ours != theirs or not self.count:
            return ours == theirs
        if self.keys and other.keys:
            keys, (moves,) = self.keys.joined([other.keys])
            other = other if moves is None else other.regrouped(moves, keys)
        unknown = () if self._counts_each_row() and other._counts_each_row() else (Unweighted,)
        return np.array_equal(self.counts, other.counts) and all(
            self.settled_part(kind).same_as(other.settled_part(kind))
            for kind in self.parts
            if kind not in unknown
        )

    def _counts_each_row(self) -> bool:
        return Unweighted in self.parts and np.array_equal(
            self.settled_part(Unweighted).group_weights(self.settings, self.counts.size),
            self.counts,
        )

    def _outline(self) -> tuple[Any, ...]:
        columns = sorted(self.keys.columns or ()) if self.keys else None
        return self.settings, self.count, self.counts.size, self.outputs, self.weighted, columns

    def _joined(
        self, others: Sequence[_Placed], keys: Keys | None, pane_count: int | None = None
    ) -> State:
        placed = [(state, to) for state, to in ((self, None), *others) if state.count]
        if not placed:
            return self
        check_alike(state.outputs for state, _ in placed)
        counts = np.zeros(len(keys.values) if keys else 1, np.int64)
        count, weighted, own, precision, extra_axes = 0, False, False, None, False
        for state, to in placed:
            if keys is None and state.counts.size == 1:
                counts[0] += state.count
            elif to is None:
                counts[: state.counts.size] += state.counts
            else:
                np.add.at(counts, to, state.counts)
            count, precision = count + state.count, _wider(precision, state.precision)
            weighted, own = weighted or state.weighted, own or state.own_predictions
            extra_axes = extra_axes or state.extra_axes
        pane_count = self.pane_count if pane_count is None else pane_count
        binning, parts = binning_of(self.settings, counts, count, pane_count), {}
        if self.settings.intervals and (
            binning.groups or not all(are_lent(each.parts) for each, _ in placed)
        ):
            placed = [(replace(each, parts=with_scores(each.parts)), to) for each, to in placed]
        if weighted and len(placed) > 1:
            placed = [(each.with_unweighted(), to) for each, to in placed]
        for kind in placed[0][0].parts:
            first, *rest = [
                each.parts[kind] if to is None else each.parts[kind].regrouped(to)
                for each, to in placed
            ]
            parts[kind] = first.merged(rest, binning)
        facts = weighted, own, precision, keys, pane_count, extra_axes
        return State(self.settings, counts, count, state.outputs, parts, *facts)


def kept_parts(settings: Settings, outputs: Outputs) -> list[type[Part]]:
    return [k for k in PARTS if k.is_kept(settings) and k.needs_scores <= outputs.scores]


def piece_rows(settings: Settings) -> int:
    """The fewest that are worth adding. Replicates part them, and each part has a fixed cost."""
    if not settings.intervals:
        return PIECE_ROWS
    return min(max(16 * PIECE_SCORES // settings.columns, PIECE_ROWS), _PIECE_ROWS_OF_REPLICATES)


def _piece_count(settings: Settings, batch: Batch) -> int:
    rows, only_counts = len(batch.labels), batch.scores is None or settings.bins == "off"
    # Once the top columns are found, counting needs the scores no more.
    is_scanned = only_counts and batch.top is not None and not settings.calibration
    work = batch.labels.size if batch.scores is None or is_scanned else batch.scores.size
    wanted = round(work / (_PIECE_COUNTED if only_counts else PIECE_SCORES))
    count = max(min(wanted, rows // piece_rows(settings)), 1)
    # An odd piece would keep all threads but one waiting.
    return count - count % 2 if 2 < count < _PIECES_AT_ONCE else count


def _wider(first: Precision | None, second: Precision | None) -> Precision | None:
    if first is None or second is None or first == second:
        return first or second
    return "float64" if "float64" in (first, second) else "float32"
