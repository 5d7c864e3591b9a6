"""A tally for each region, model or any other key."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from classtally import codec
from classtally.codec import Section
from classtally.errors import ClasstallyError, InputError, MergeError
from classtally.inputs.batch import Batch, concatenate
from classtally.inputs.keys import Key, is_key, key_order, read_keys
from classtally.inputs.rows import Rows
from classtally.kernels import Array, kernel, parallel_map
from classtally.report.sliced import SlicedReport
from classtally.settings import BinsSetting, Name, Settings, whole_number
from classtally.state import saved
from classtally.state.runs import offsets_of
from classtally.state.state import Evidence, State
from classtally.tallies import base
from classtally.tallies.base import Mergeable
from classtally.tallies.locks import Guard
from classtally.tallies.tally import Tally, as_template

# Rows wait until each slice's share of them repays a visit to it.
WAITING_SCORES_PER_SLICE = 1 << 16
MOST_WAITING_SCORES = 1 << 23
_MOST_WAITING_BATCHES = 4096


class KeyedBatch(NamedTuple):
    """A checked batch, and each row's key as an index into `keys`."""

    batch: Batch
    indices: Array
    keys: list[Key]

    def take(self, rows: Array) -> "KeyedBatch":
        used, indices = np.unique(self.indices.take(rows), return_inverse=True)
        return KeyedBatch(self.batch.take(rows), indices, [self.keys[at] for at in used.tolist()])


class _Books(NamedTuple):
    positions: dict[Key, int]
    states: tuple[State, ...]  # by position
    waiting: list[tuple[Batch, Array]]  # with each row's position


class Sliced(Mergeable):
    """Keeps a tally like `tally` for each key. In the template, bins="auto" means 4,096 bins."""

    kind = "sliced"

    _books: _Books
    _waiting_scores: int

    def __init__(self, tally: Tally, *, max_slices: int = 1000) -> None:
        if not isinstance(tally, Tally):
            raise InputError(
                f"Sliced takes a Binary, Multiclass or Multilabel, not {type(tally).__name__}; for "
                "slices over time use Window(Sliced(tally), ...)"
            )
        self._template = as_template(tally)
        self._max_slices = whole_number("max_slices", max_slices, 1, 1 << 24)
        self._empty = State.empty(self.settings)
        self._guard = Guard()
        self._open_books({})

    @property
    def settings(self) -> Settings:
        return self._template.settings

    @property
    def classes(self) -> tuple[Name, ...]:
        return self._template.classes

    @property
    def max_slices(self) -> int:
        return self._max_slices

    @property
    def count(self) -> int:
        """The number of rows kept, in all slices."""
        with self._guard.lock:
            _, states, waiting = self._books
            return sum(state.count for state in states) + sum(len(at) for _, at in waiting)

    @property
    def nbytes(self) -> int:
        return sum(state.nbytes for state in self._states(settled=True).values())

    def update(
        self,
        labels: Any,
        scores: Any = None,
        *,
        by: Any,
        predictions: Any = None,
        weights: Any = None,
        mask: Any = None,
        class_axis: int | None = None,
    ) -> None:
        """Add a batch. `by` is one key, or one a row: strings, numbers or bools."""
        keyed, _ = self._read(labels, scores, predictions, weights, mask, class_axis, by)
        self._record(keyed)

    def compute(self) -> SlicedReport:
        """A mapping from each key to its report, with `.overall` and `.worst(metric)`."""
        return SlicedReport(self._empty, self._states(settled=True))

    def rebin(self, bins: BinsSetting) -> Self:
        """A new, coarser one, equal to one that had these bins from the start."""
        sliced = type(self)(self._template.rebin(bins), max_slices=self._max_slices)
        states = self._states(settled=True).items()
        sliced._open_books({key: state.rebinned(sliced.settings.bins) for key, state in states})
        return sliced

    def copy(self) -> Self:
        sliced = self.empty_like()
        sliced._open_books(self._states())
        return sliced

    def empty_like(self) -> Self:
        return type(self)(self._template, max_slices=self._max_slices)

    def _read(
        self,
        labels: Any,
        scores: Any,
        predictions: Any,
        weights: Any,
        mask: Any,
        axis: Any,
        by: Any,
    ) -> tuple[KeyedBatch, Rows]:
        batch, rows = self._template._reader.read(labels, scores, predictions, weights, mask, axis)
        return KeyedBatch(batch, *read_keys(by, rows)), rows

    def _check(self, keyed: KeyedBatch) -> None:
        """Raise what recording this batch would raise."""
        Evidence.check_fits(self.settings, self._evidence(), keyed.batch)
        self._check_room(self._books.positions.keys() | keyed.keys, InputError)

    def _record(self, keyed: KeyedBatch) -> None:
        batch, indices, keys = keyed
        if not keys:
            return
        with self._guard.lock:
            positions, states, waiting = self._books
            found = list(map(positions.get, keys))
            Evidence.check_fits(self.settings, self._evidence(), batch)
            if None in found:
                self._check(keyed)
                new = dict.fromkeys(key for key in keys if key not in positions)
                positions = positions | {key: len(states) + at for at, key in enumerate(new)}
                self._books = _Books(positions, states + (self._empty,) * len(new), waiting)
                found = list(map(positions.get, keys))
            entry = batch, np.array(found, np.int32).take(indices)
            self._waiting_scores += len(indices) * self.settings.columns
            room = min(WAITING_SCORES_PER_SLICE * len(positions), MOST_WAITING_SCORES)
            if self._waiting_scores >= room or len(waiting) >= _MOST_WAITING_BATCHES:
                self._flush([entry])
                return
            if batch.scores is not None:
                batch.scores = batch.scores.copy()
            self._books.waiting.append(entry)

    def _flush(self, more: list[tuple[Batch, Array]]) -> None:
        positions, states, waiting = self._books
        forms: dict[object, list[tuple[Batch, Array]]] = {}
        for entry in waiting + more:
            forms.setdefault(entry[0].form(), []).append(entry)
        for entries in forms.values():
            batches, where = zip(*entries, strict=True)
            states = _distribute(states, concatenate(batches), np.concatenate(where))
        self._books, self._waiting_scores = _Books(positions, states, []), 0

    def _states(self, settled: bool = False) -> dict[Key, State]:
        """Of all rows so far, in the order of the keys."""
        with self._guard.lock:
            self._flush([])
            positions, states, _ = self._books
            if settled:
                work = sum(h.run_size for state in states for h in state.histograms.values())
                states = tuple(parallel_map(State.settled, states, work))
                self._books = _Books(positions, states, [])
        ordered = ((key, states[positions[key]]) for key in sorted(positions, key=key_order))
        return {key: state for key, state in ordered if state.count}

    def _open_books(self, states: Mapping[Key, State]) -> None:
        with self._guard.lock:
            self._waiting_scores = 0
            self._books = _Books(
                {key: at for at, key in enumerate(states)}, (*states.values(),), []
            )

    def _evidence(self) -> Evidence | None:
        _, states, waiting = self._books
        if waiting:
            return Evidence.of(self.settings, waiting[0][0])
        return next((state.evidence for state in states if state.count), None)

    def _check_room(self, keys: Any, error: type[ClasstallyError]) -> None:
        if len(keys) > self._max_slices:
            new = next(key for key in keys if key not in self._books.positions)
            raise error(
                f"this would make {len(keys):,} slices ({new!r} is among the new keys), more than "
                f"max_slices={self._max_slices:,}; nothing was added, so group rare keys together, "
                "or raise max_slices"
            )

    def _check_settings(self, other: Self) -> None:
        self._template._check_settings(other._template)
        base.check_same("max_slices", self._max_slices, other._max_slices)

    def _absorb(self, others: Sequence[Self]) -> None:
        theirs = [other._states() for other in others]
        with self._guard.lock:
            states = _joined([self._states(), *theirs])
            self._check_room(states, MergeError)
            self._open_books(states)

    def _report_of(self, others: Sequence[Self]) -> SlicedReport:
        """The report of several, which together may have more than `max_slices`."""
        states = _joined([other._states() for other in others])
        return SlicedReport(
            self._empty, {k: states[k].settled() for k in sorted(states, key=key_order)}
        )

    def _settled_copy(self) -> Self:
        self._states(settled=True)
        return self.copy()

    def _become(self, other: Self) -> None:
        self._open_books(other._states())

    def _dump(self, section: Section) -> dict[str, Any]:
        template = base.dump(self._template, section / "template")
        return {"template": template, "max_slices": self._max_slices} | self._dump_rows(section)

    def _dump_rows(self, section: Section) -> dict[str, Any]:
        states = self._states(settled=True)
        dumped = [
            saved.dump(state, section / "slices" / at) for at, state in enumerate(states.values())
        ]
        return {"keys": list(states), "slices": dumped}

    @classmethod
    def _load(cls, fields: dict[str, Any], section: Section) -> Self:
        template = base.load_template(fields, section, Tally)
        with base.checking_settings():
            sliced = cls(template, max_slices=codec.field(fields, "max_slices", int))
        codec.require(sliced.settings == template.settings, "its template is unresolved")
        return sliced._with_rows(fields, section)

    def _with_rows(self, fields: Any, section: Section) -> Self:
        keys, slices = codec.field(fields, "keys", list), codec.field(fields, "slices", list)
        codec.require(all(map(is_key, keys)), "a slice's key has the wrong type")
        fits = len(set(keys)) == len(keys) == len(slices) <= self._max_slices
        codec.require(fits, "its keys do not match its slices")
        states = [
            saved.load(self.settings, s, section / "slices" / at) for at, s in enumerate(slices)
        ]
        alike = all(state.count and state.evidence == states[0].evidence for state in states)
        codec.require(alike, "a slice is empty, or unlike the others")
        sliced = self.empty_like()
        sliced._open_books(dict(zip(keys, states, strict=True)))
        return sliced

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sliced):
            return NotImplemented
        ours, theirs = self._states(settled=True), other._states(settled=True)
        return (
            (self.settings, self._max_slices) == (other.settings, other._max_slices)
            and ours.keys() == theirs.keys()
            and all(state.same_as(theirs[key]) for key, state in ours.items())
        )

    __hash__ = None  # type: ignore[assignment]

    def _describe(self) -> str:
        return f"Sliced({self._template._describe()}, max_slices={self._max_slices})"


def _joined(several: Sequence[Mapping[Key, State]]) -> dict[Key, State]:
    by_key: dict[Key, list[State]] = {}
    for states in several:
        for key, state in states.items():
            by_key.setdefault(key, []).append(state)
    Evidence.check_alike(next(iter(states.values())).evidence for states in several if states)
    return {key: states[0].merged(states[1:]) for key, states in by_key.items()}


def _distribute(states: tuple[State, ...], batch: Batch, positions: Array) -> tuple[State, ...]:
    """Add each row to the state at its position."""
    offsets = offsets_of(np.bincount(positions, minlength=len(states)))
    order = np.empty(positions.size, np.int64)
    _group(positions, offsets.copy(), order)

    def add(at: int) -> State:
        rows = order[offsets[at] : offsets[at + 1]]
        return states[at].added(batch.take(rows)) if rows.size else states[at]

    return tuple(parallel_map(add, range(len(states)), positions.size * states[0].settings.columns))


@kernel
def _group(positions: Array, cursors: Array, order: Array) -> None:
    for row in range(positions.size):
        at = np.uint64(positions[row])
        order[np.uint64(cursors[at])] = row
        cursors[at] += 1
