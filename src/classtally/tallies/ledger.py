"""The one mutable thing in a tally: its current state, and the small batches waiting to join it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, Self, TypeVar

from classtally.inputs.batch import Batch, concatenate_by_form
from classtally.inputs.tray import Positions, Tray, look_of
from classtally.state.groups import Panes, Slices
from classtally.state.state import PIECE_ROWS, Evidence, State
from classtally.tallies.locks import Guard

# Small batches wait, then join the state as one. The more that waits, the better threads share the
# work; so the room grows with the tally, within these limits.
FEWEST_WAITING_SCORES = 1 << 19
MOST_WAITING_SCORES = 1 << 21
MOST_WAITING_BATCHES = 1024

_State = TypeVar("_State", State, Slices, Panes)
_Held = TypeVar("_Held")

# The labels and scores that a batch was read from, if they may suit a tray.
Given = tuple[Any, Any] | None


class _Books(NamedTuple, Generic[_Held]):
    state: _Held
    waiting: list[Batch]
    tray: Tray | None = None

    def batches(self) -> list[Batch]:
        return [*self.waiting, self.tray.contents()] if self.tray else self.waiting


class Ledger(Guard, Generic[_State]):
    """Every change is one assignment or append, so an interrupt never leaves half a batch."""

    _books: _Books[_State]
    _room: int  # the rows that may wait
    _waiting_rows: int
    _emptied_at: int  # the rows in the last tray when it was emptied

    def __init__(self, state: _State, scale: int = 1) -> None:
        """`scale` raises the two upper limits."""
        super().__init__()
        self._settings = state.settings
        self._most_scores = scale * MOST_WAITING_SCORES
        self._most_batches = scale * MOST_WAITING_BATCHES
        self.replace(state)

    def replace(self, state: _State) -> None:
        with self.lock:
            self._admitted: tuple[bool, bool] | None = None
            self._emptied_at = 0
            self._open_books(state)

    def offer(
        self, labels: Any, scores: Any, slices: Positions = None, panes: Positions = None
    ) -> bool:
        """Try the short way in."""
        with self.lock:
            tray = self._books[2]
            if tray is None or not (rows := tray.offer(labels, scores, slices, panes)):
                return False
            if self._books[2] is not tray:  # A signal handler read this tally just now.
                return tray.filled == self._emptied_at
            if tray.filled + rows > self._room:  # Another such batch would not fit.
                self._empty(tray)
            return True

    def record(self, batch: Batch, given: Given) -> None:
        """Add a checked batch."""
        rows = len(batch.labels)
        if not rows:
            return
        with self.lock:
            self._admit(batch)
            if 2 * rows > self._room or rows * self._settings.columns > self._most_scores // 4:
                self._restate(lambda state: state.added(batch))
                return
            books = self._books
            if given and books.tray is None and (look := look_of(*given, batch)):
                self._books = books._replace(tray=Tray(self._settings, batch, look, self._room))
                return
            if batch.scores is not None:
                batch.scores = batch.scores.copy()
            self._books.waiting.append(batch)
            self._waiting_rows += rows
            if self._waiting_rows >= self._room or len(self._books.waiting) >= self._most_batches:
                self.current()

    def evidence(self) -> Evidence | None:
        """What its rows have given it; None if it has none."""
        books = self._books
        if waiting := books.waiting or books.batches():
            return Evidence.of(self._settings, waiting[0])
        return books.state.evidence if books.state.count else None

    def absorb(self, others: Sequence[_State]) -> None:
        with self.lock:
            self.replace(self.current().merged(others))

    def count(self) -> int:
        with self.lock:
            books = self._books
            return books.state.count + sum(len(batch.labels) for batch in books.batches())

    def current(self) -> _State:
        """The state of all rows so far."""
        with self.lock:
            state, _, tray = books = self._books
            if tray:
                self._emptied_at = tray.filled
            for batch in concatenate_by_form(books.batches()):
                state = state.added(batch)
            self._open_books(state)
            return state

    def settled(self) -> _State:
        """The state of all rows so far, ready to read. The work of settling is kept."""
        with self.lock:
            state = self.current().settled()
            self._open_books(state)
            return state

    def _admit(self, batch: Batch) -> None:
        """Raise InputError if a batch cannot join the rows held."""
        parts = batch.scores is None, batch.predictions is None
        if parts != self._admitted:
            Evidence.check_fits(self._settings, self.evidence(), batch)
            self._admitted = parts

    @contextmanager
    def _draft(self) -> Iterator[Self]:
        """A twin to record on, whose changes then become one change here. Hold the lock."""
        draft: Any = copy.copy(self)
        draft._books = draft._books._replace(waiting=[*draft._books.waiting])
        yield draft
        self._books, self._waiting_rows, self._room = draft._books, draft._waiting_rows, draft._room

    def _open_books(self, state: _State) -> None:
        self._books, self._waiting_rows, self._room = _Books(state, []), 0, self._room_of(state)

    def _empty(self, tray: Tray) -> None:
        """Fill the same memory again if it is still the right size, as fresh pages are slow."""
        self.current()
        if self._room == tray.room:
            self._books = self._books._replace(tray=tray.emptied())

    def _restate(self, change: Callable[[_State], _State]) -> None:
        """Change the state, and let what waits wait on."""
        books = self._books  # read once, as a signal handler may settle them meanwhile
        self._books = books._replace(state=change(books.state))
        if not books.tray:
            self._room = self._room_of(self._books.state)

    def _room_of(self, state: _State) -> int:
        wanted = self._scores_worth_waiting_for(state)
        scores = min(max(wanted, FEWEST_WAITING_SCORES), self._most_scores)
        return max(scores // self._settings.columns, PIECE_ROWS)

    def _scores_worth_waiting_for(self, state: _State) -> int:
        """An exact tally keeps it to a small part of what it holds."""
        settings = self._settings
        is_exact = settings.bins != "off" and settings.bin_limit(state.count) is None
        return state.count * settings.columns // (8 if is_exact else 1)
