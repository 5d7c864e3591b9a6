"""A state for each slice or for each pane, as one immutable value."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from sortedcontainers import SortedDict

from classtally.caching import cached_property
from classtally.inputs.batch import Batch
from classtally.inputs.grouping import split_by
from classtally.inputs.keys import Key, key_order
from classtally.kernels import parallel_map, thread_count
from classtally.settings import Settings
from classtally.state.state import Evidence, State

_Key = TypeVar("_Key", bound=Key)
_Held = TypeVar("_Held", bound=Any)  # a State, or Slices


@dataclass(frozen=True)
class _Groups(Generic[_Key, _Held]):
    _POSITIONS: ClassVar[str]  # the field of a batch that gives each row's position

    empty: _Held
    positions: Mapping[_Key, int]  # in the order of the positions
    states: tuple[_Held, ...]  # by position

    @property
    def settings(self) -> Settings:
        settings: Settings = self.empty.settings
        return settings

    @cached_property
    def count(self) -> int:
        return sum(state.count for state in self.states)

    @property
    def unsettled(self) -> int:
        return sum(state.unsettled for state in self.states)

    @property
    def evidence(self) -> Evidence:
        evidence: Evidence = next((s for s in self.states if s.count), self.empty).evidence
        return evidence

    @property
    def nbytes(self) -> int:
        return sum(state.nbytes for state in self.states)

    def holding(self, states: Mapping[_Key, _Held]) -> Self:
        """Groups like these that hold only `states`."""
        positions = {key: at for at, key in enumerate(states)}
        return replace(self, positions=positions, states=(*states.values(),))

    def by_key(self) -> dict[_Key, _Held]:
        """Those that have rows, in the order of the keys."""
        keys = sorted(self.positions, key=key_order)
        return {key: state for key in keys if (state := self.states[self.positions[key]]).count}

    def with_states(self, changed: Mapping[int, _Held]) -> Self:
        """These groups, with other states at some positions."""
        states = list(self.states)
        for at, state in changed.items():
            states[at] = state
        return replace(self, states=tuple(states))

    def added(self, batch: Batch) -> Self:
        """Each row goes to the state at its position."""
        without: dict[str, Any] = {self._POSITIONS: None}
        positions = getattr(batch, self._POSITIONS)
        parts = split_by(replace(batch, **without), positions, len(self.states))
        sizes = {at: len(part.labels) * self.settings.columns for at, part in parts.items()}
        return self._changed(lambda at: self.states[at].added(parts[at]), sizes)

    def merged(self, others: Sequence[Self]) -> Self:
        Evidence.check_alike(each.evidence for each in (self, *others) if each.count)
        by_key: dict[_Key, list[_Held]] = {}
        for each in (self, *others):
            for key, state in each.by_key().items():
                by_key.setdefault(key, []).append(state)
        return self.holding(
            {key: first.merged(rest) if rest else first for key, (first, *rest) in by_key.items()}
        )

    def settled(self) -> Self:
        return self.settled_at(range(len(self.states))) if self.unsettled else self

    def settled_at(self, positions: Iterable[int]) -> Self:
        sizes = {at: size for at in positions if (size := self.states[at].unsettled)}
        return self._changed(lambda at: self.states[at].settled(), sizes) if sizes else self

    def _changed(self, change: Callable[[int], _Held], sizes: dict[int, int]) -> Self:
        """A large group has all the threads to itself, and the small ones share them."""
        changed = {at: change(at) for at, size in sizes.items() if thread_count(size) > 1}
        small = [at for at in sizes if at not in changed]
        states = parallel_map(change, small, sum(sizes[at] for at in small))
        return self.with_states(changed | dict(zip(small, states, strict=True)))


@dataclass(frozen=True)
class Slices(_Groups[Key, State]):
    """New keys come last, so rows that wait with their positions can wait on."""

    _POSITIONS = "slices"

    def with_keys(self, keys: Iterable[Key]) -> Self:
        """These slices, and an empty one for each new key."""
        states = dict(zip(self.positions, self.states, strict=True))
        return self.holding(states | {key: self.empty for key in keys if key not in states})


class Losses(NamedTuple):
    """What a window was given and does not hold."""

    dropped: int = 0  # rows that came too late, or too far ahead, to keep
    gone: tuple[tuple[int, int], ...] = ()  # the first and last of each stretch of panes let go


@dataclass(frozen=True)
class Panes(_Groups[int, Any]):
    """Keys are steps since the epoch, and positions ascend with them. Each is a State or Slices."""

    _POSITIONS = "panes"

    positions: "SortedDict[int, int]"
    losses: Losses = Losses()  # noqa: RUF009 (it is immutable)

    def holding(self, states: Mapping[int, Any]) -> Self:
        numbers = sorted(states)
        positions = SortedDict(zip(numbers, count()))
        return replace(self, positions=positions, states=tuple(map(states.__getitem__, numbers)))

    def turned(self, opening: Iterable[int], closing: set[int]) -> Self:
        """With some new, empty panes, and without others."""
        panes = dict.fromkeys(opening, self.empty)
        panes.update(zip(self.positions, self.states, strict=True))
        for number in closing:
            panes.pop(number, None)
        return self.holding(panes)
