"""The one mutable thing in a tally: its current state, and the small batches waiting to join it."""

from collections.abc import Sequence

from classtally.errors import InputError
from classtally.inputs.batch import Batch, concatenate_by_form
from classtally.state.state import Evidence, State
from classtally.tallies.locks import Guard

# Small batches wait until there are this many scores or batches, then join the state as one.
FLUSH_SCORES = 1 << 17
FLUSH_ROWS = 64
FLUSH_BATCHES = 1024


class Ledger(Guard):
    """Every change is one assignment or append, so an interrupt never leaves half a batch."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._settings = state.settings
        self._flush_rows = max(FLUSH_SCORES // state.settings.columns, FLUSH_ROWS)
        self.replace(state)

    def replace(self, state: State) -> None:
        with self.lock:
            self._admitted: tuple[bool, bool] | None = None
            self._waiting_rows = 0
            self._books: tuple[State, list[Batch]] = state, []

    def record(self, batch: Batch) -> None:
        rows = len(batch.labels)
        if not rows:
            return
        with self.lock:
            given = batch.scores is None, batch.predictions is None
            if given != self._admitted:
                self.check_fits(batch)
                self._admitted = given
            if 2 * rows >= self._flush_rows:
                state, waiting = self._books
                self._books = state.added(batch), waiting
                return
            if batch.scores is not None:
                batch.scores = batch.scores.copy()
            waiting = self._books[1]
            waiting.append(batch)
            self._waiting_rows += rows
            if self._waiting_rows >= self._flush_rows or len(waiting) >= FLUSH_BATCHES:
                self.current()

    def check_fits(self, batch: Batch) -> None:
        """Raise what recording this batch would raise."""
        state, waiting = self._books
        evidence = Evidence.of(self._settings, batch)
        if waiting or state.count:
            held = Evidence.of(self._settings, waiting[0]) if waiting else state.evidence
            held.check_same(evidence, InputError)
        elif evidence.scores:
            self._settings.check_affordable()

    def absorb(self, others: Sequence[State]) -> None:
        with self.lock:
            state = self.current()
            for other in others:
                state = state.merged(other)
            self.replace(state)

    def count(self) -> int:
        with self.lock:
            state, waiting = self._books
            return state.count + sum(len(batch.labels) for batch in waiting)

    def current(self) -> State:
        """The state of all rows so far."""
        with self.lock:
            state, waiting = self._books
            if waiting:
                for batch in concatenate_by_form(waiting):
                    state = state.added(batch)
                self._books, self._waiting_rows = (state, []), 0
            return state

    def settled(self) -> State:
        """The state of all rows so far, ready to read. The work of settling is kept."""
        with self.lock:
            state = self.current().settled()
            self._books = state, []
            return state
