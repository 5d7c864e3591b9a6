"""A state for each key, as one immutable value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from classtally.inputs.batch import Batch
from classtally.inputs.grouping import split_by
from classtally.inputs.keys import Key, key_order
from classtally.kernels import parallel_map
from classtally.settings import Settings
from classtally.state.state import Evidence, State


@dataclass(frozen=True, slots=True)
class Slices:
    empty: State
    positions: dict[Key, int]  # in the order of the positions
    states: tuple[State, ...]  # by position

    @classmethod
    def of(cls, empty: State, states: Mapping[Key, State]) -> "Slices":
        return cls(empty, {key: at for at, key in enumerate(states)}, (*states.values(),))

    @property
    def settings(self) -> Settings:
        return self.empty.settings

    @property
    def count(self) -> int:
        return sum(state.count for state in self.states)

    @property
    def evidence(self) -> Evidence:
        return next((state for state in self.states if state.count), self.empty).evidence

    def by_key(self) -> dict[Key, State]:
        """Those that have rows, in the order of the keys."""
        keys = sorted(self.positions, key=key_order)
        return {key: state for key in keys if (state := self.states[self.positions[key]]).count}

    def with_keys(self, keys: Iterable[Key]) -> "Slices":
        """These slices at the same positions, and an empty one for each new key."""
        states = dict(zip(self.positions, self.states, strict=True))
        return self.of(self.empty, states | {key: self.empty for key in keys if key not in states})

    def added(self, batch: Batch) -> "Slices":
        """Each row goes to the state at its position, which `batch.slices` gives."""
        assert batch.slices is not None
        parts = split_by(replace(batch, slices=None), batch.slices, len(self.states))

        def add(at: int) -> State:
            return self.states[at].added(parts[at]) if at in parts else self.states[at]

        work = len(batch.labels) * self.settings.columns
        return replace(self, states=tuple(parallel_map(add, range(len(self.states)), work)))

    def merged(self, others: Sequence["Slices"]) -> "Slices":
        Evidence.check_alike(each.evidence for each in (self, *others) if each.count)
        by_key: dict[Key, list[State]] = {}
        for each in (self, *others):
            for key, state in each.by_key().items():
                by_key.setdefault(key, []).append(state)
        return self.of(self.empty, {key: s[0].merged(s[1:]) for key, s in by_key.items()})

    def settled(self) -> "Slices":
        work = sum(h.run_size for state in self.states for h in state.histograms.values())
        return replace(self, states=tuple(parallel_map(State.settled, self.states, work)))
