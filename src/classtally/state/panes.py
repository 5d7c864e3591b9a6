"""A state for each pane, which is one step of a window's time. Other tallies have only pane 0."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from classtally.inputs.batch import Batch
from classtally.inputs.grouping import sorted_by
from classtally.state.keys import Keys
from classtally.state.outputs import Outputs, check_alike
from classtally.state.state import State


class Losses(NamedTuple):
    """What a window was given and does not hold."""

    dropped: int = 0  # rows that came too late, or too far ahead, to keep
    gone: tuple[tuple[int, int], ...] = ()  # the first and last of each stretch of panes let go


class Panes(NamedTuple):
    empty: State
    states: Mapping[int, State] = {}  # those that have rows, by their steps since the epoch
    losses: Losses = Losses()

    @property
    def rows(self) -> int:
        return sum(state.count for state in self.states.values())

    @property
    def outputs(self) -> Outputs | None:
        return next((state.outputs for state in self.states.values()), None)

    def pane(self, number: int = 0) -> State:
        return self.states.get(number) or self.empty

    def between(self, first: int, last: int) -> State:
        """The panes with these numbers as one state."""
        states = [state for number, state in self.states.items() if first <= number <= last]
        return self.empty.merged(states, pane_count=0)

    def added(
        self,
        batch: Batch,
        numbers: Sequence[int],
        keys: Keys | None,
        check: Callable[[Keys], None] | None,
    ) -> Panes:
        """The panes with a batch added, whose `panes` are positions in `numbers`; see `State`."""
        parts = {0: batch}
        if batch.panes is not None:
            batch, used, ends = sorted_by(replace(batch, panes=None), batch.panes, len(numbers))
            spans = zip(used.tolist(), pairwise([0, *ends.tolist()]), strict=True)
            parts = {numbers[at]: batch.take(slice(*span)) for at, span in spans}
        states = dict(self.states)
        for number, part in parts.items():
            states[number] = self.pane(number).added(part, keys, check)
        return Panes(self.empty, states, self.losses)

    def merged(self, others: Sequence[Panes]) -> Panes:
        """The panes with the others' rows. Their losses are the caller's to add."""
        firsts = [next(iter(each.states.values())) for each in (self, *others) if each.states]
        check_alike(state.outputs for state in firsts)
        columns = [Keys(state.keys.columns, []) for state in firsts if state.keys]
        empty = self.empty
        if columns:  # All panes keep the order of columns that the first one has.
            empty = replace(empty, keys=columns[0].joined(columns)[0])
        states = dict(self.states)
        for number in {number for each in others for number in each.states}:
            theirs = [each.states[number] for each in others if number in each.states]
            merged = self.pane(number).merged(theirs)
            if empty.keys and merged.keys and merged.keys.columns != empty.keys.columns:
                merged = replace(merged, keys=empty.keys.joined([merged.keys])[0])
            states[number] = merged.bounded()
        return Panes(self.empty, states, self.losses)

    def mapped(self, change: Callable[[State], State]) -> Panes:
        return Panes(
            change(self.empty), {n: change(s) for n, s in self.states.items()}, self.losses
        )

    def same_as(self, other: Panes) -> bool:
        """Whether both hold the same rows. What was let go depends on order, and is left out."""
        return self.states.keys() == other.states.keys() and all(
            state.same_as(other.states[number]) for number, state in self.states.items()
        )
