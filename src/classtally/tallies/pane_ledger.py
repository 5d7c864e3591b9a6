"""The ledger of a Window, which also opens and closes panes and gives each row its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from classtally.errors import InputError, MergeError
from classtally.inputs.batch import Batch
from classtally.inputs.distinct import factorize_array, spread
from classtally.inputs.keys import Key, KeyFinder
from classtally.inputs.times import Timeline
from classtally.state.groups import Losses, Panes
from classtally.state.state import Evidence
from classtally.tallies import retention, slice_ledger
from classtally.tallies.ledger import Given, Ledger


class _Cells(NamedTuple):
    """The slices of panes that a batch has rows for: each one's pane number, and its key."""

    numbers: list[int]
    keys: list[Key]

    def positions(self, panes: Panes) -> list[int | None]:
        """Of each key in its own pane."""
        if not self.keys:
            return []
        known = {n: panes.states[panes.positions[n]].positions for n in {*self.numbers}}
        return list(map(dict.get, map(known.__getitem__, self.numbers), self.keys))


class PaneLedger(Ledger[Panes]):
    """Rows wait with their pane's position, so none may wait while panes open or close.

    `max_slices` is None unless the panes are sliced.
    """

    def __init__(
        self, panes: Panes, length: int, timeline: Timeline, max_slices: int | None
    ) -> None:
        self._length, self._timeline, self._max_slices = length, timeline, max_slices
        self._finder = KeyFinder()
        super().__init__(panes, 1 if max_slices is None else slice_ledger.SCALE)

    @property
    def losses(self) -> Losses:
        return self._books.state.losses

    def offer_timed(self, labels: Any, scores: Any, at: Any, by: Any) -> bool:
        """Try the short way in, which takes a run of open panes, or known keys of one."""
        with self.lock:
            panes, _, tray = self._books
            if tray is None or (steps := self._timeline.find_steps(at, tray)) is None:
                return False
            first, last, found = steps
            position = panes.positions.get(first)
            if position is None or panes.positions.get(last) != position + last - first:
                return False
            found += position  # An array lies in the tray, and must change in place.
            if self._max_slices is None:
                return by is None and self.offer(labels, scores, None, found)
            if first != last:
                return False
            slices = self._finder.find(by, panes.states[position].positions, tray)
            return slices is not None and self.offer(labels, scores, slices, found)

    def record_timed(self, batch: Batch, numbers: list[int], keys: list[Key], given: Given) -> None:
        """Add a checked batch whose `panes` and `slices` are indices into `numbers` and `keys`."""
        with self.lock:
            self._admit(batch)
            held = self._books.state.positions
            new = {number for number in numbers if number not in held}
            leaving, early = self._expired([*held, *new]) if new else (set(), set())
            kept = _in_time(batch, numbers, leaving)
            cells = _index_cells(kept, numbers, keys)
            if not new and None not in (found := cells.positions(self._books.state)):
                self._record_placed(kept, numbers, found, given)
                return
            dropped = len(batch.labels) - len(kept.labels)
            dropped += _rows_in(self.current(), early) if early else 0
            losses = retention.summed([self.losses], dropped, leaving, self._length)
            with self._draft() as draft:
                opening, closing = new - leaving, leaving - new
                if opening or closing:
                    draft._turn(opening, closing)
                draft._restate(lambda panes: replace(self._with_room(panes, cells), losses=losses))
                draft._record_placed(kept, numbers, cells.positions(draft._books.state), given)

    def settled_between(self, first: int, last: int) -> list[Any]:
        """The states of the panes with these numbers, ready to read."""
        with self.lock:
            panes = self.current()
            positions = [panes.positions[number] for number in panes.positions.irange(first, last)]
            self._open_books(panes := panes.settled_at(positions))
            return [panes.states[at] for at in positions]

    def absorb(self, others: Sequence[Panes]) -> None:
        with self.lock:
            windows = [self.current(), *others]
            Evidence.check_alike(panes.evidence for panes in windows if panes.count)
            leaving, early = self._expired([n for panes in windows for n in panes.positions])
            ours, *theirs = (panes.turned((), leaving) for panes in windows)
            merged = ours.merged(theirs)
            if self._max_slices is not None:
                for slices in merged.states:
                    slice_ledger.check_room(slices, self._max_slices, MergeError)
            dropped = sum(_rows_in(panes, early) for panes in windows)
            losses = retention.summed([w.losses for w in windows], dropped, leaving, self._length)
            self.replace(replace(merged, losses=losses))

    def _expired(self, numbers: list[int]) -> tuple[set[int], set[int]]:
        timeline = self._timeline
        return retention.expired(sorted({*numbers}), timeline.now(), self._length, timeline.step)

    def _turn(self, opening: set[int], closing: set[int]) -> None:
        panes = self.current()
        if len(panes.states) > 1:  # The one before the newest is about done, so free its buffers.
            panes = panes.settled_at([len(panes.states) - 2])
        self._open_books(panes.turned(opening, closing))

    def _record_placed(
        self, batch: Batch, numbers: list[int], cell_positions: list[Any], given: Given
    ) -> None:
        """Record a batch that has indices into pane numbers and cells, not yet positions."""
        assert batch.panes is not None
        positions = self._books.state.positions
        batch.panes = spread([positions.get(number, -1) for number in numbers], batch.panes)
        if batch.slices is not None:
            batch.slices = spread(cell_positions, batch.slices)
        self.record(batch, given)

    def _with_room(self, panes: Panes, cells: _Cells) -> Panes:
        """The panes, with an empty slice for each new cell."""
        if self._max_slices is None or None not in (found := cells.positions(panes)):
            return panes
        new: dict[int, list[Key]] = {}
        for number, key, position in zip(*cells, found, strict=True):
            if position is None:
                new.setdefault(panes.positions[number], []).append(key)
        wider = {at: panes.states[at].with_keys(keys) for at, keys in new.items()}
        for slices in wider.values():
            slice_ledger.check_room(slices, self._max_slices, InputError)
        return panes.with_states(wider)

    def _scores_worth_waiting_for(self, state: Panes) -> int:
        if self._max_slices is None or not state.states:
            return super()._scores_worth_waiting_for(state)
        # The newest pane may have only begun.
        return max(map(slice_ledger.worth_waiting_for, state.states[-2:]))


def _rows_in(panes: Panes, numbers: set[int]) -> int:
    return sum(panes.states[panes.positions[n]].count for n in numbers if n in panes.positions)


def _in_time(batch: Batch, numbers: list[int], leaving: set[int]) -> Batch:
    if leaving.isdisjoint(numbers):
        return batch
    assert batch.panes is not None
    rows = np.flatnonzero(spread([number not in leaving for number in numbers], batch.panes))
    return batch.mapped(lambda array: array.take(rows, axis=0))


def _index_cells(batch: Batch, numbers: list[int], keys: list[Key]) -> _Cells:
    """The cells that occur. The batch's `slices` become indices into them."""
    if batch.slices is None or batch.panes is None or not batch.slices.size:
        return _Cells([], [])
    count = len(keys)
    if len(numbers) == 1:
        return _Cells(numbers * count, keys)
    batch.slices, codes = factorize_array(batch.panes * np.int64(count) + batch.slices)
    return _Cells([numbers[c // count] for c in codes], [keys[c % count] for c in codes])
