"""The one way in for the rows of every tally: check, route to slices and panes, buffer, add.

Adding to a state has a fixed cost, so small batches wait and are added together. The commonest
kind of batch is checked and buffered by one kernel call, in a `RowBuffer`. A batch from a device
comes the same way, but later: see `in_flight`.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from classtally.devices import Parcel, any_on_device
from classtally.errors import InputError
from classtally.inputs.batch import Batch, concatenate_by_form
from classtally.inputs.distinct import spread
from classtally.inputs.ids import copy_integer_ids, default_ids, read_ids
from classtally.inputs.reader import BatchReader
from classtally.inputs.row_buffer import RowBuffer, array_types
from classtally.inputs.rows import Rows
from classtally.state.outputs import Outputs, check_alike
from classtally.state.panes import Panes
from classtally.state.state import piece_rows
from classtally.tallies.grouping import Grouping
from classtally.tallies.in_flight import InFlight
from classtally.tallies.locks import Guard
from classtally.tallies.placing import with_states
from classtally.tallies.routing import Route

# The more that waits, the better threads share the work; so the room grows with the tally, within
# these limits.
FEWEST_WAITING_SCORES = 1 << 19
MOST_WAITING_SCORES = 1 << 21
MOST_WAITING_BATCHES = 1024

_ARGUMENTS = ["labels", "scores", "predictions", "weights", "mask", "class_axis", "by", "at", "ids"]


class _Held(NamedTuple):
    """All that changes. One assignment replaces it, so an interrupt never leaves half a batch."""

    panes: Panes
    route: Route | None = None  # None until it is needed
    row_buffer: RowBuffer | None = None
    waiting: tuple[Batch, ...] = ()
    waiting_rows: int = 0

    def batches(self) -> tuple[Batch, ...]:
        has_rows = self.row_buffer is not None and self.row_buffer.filled
        return (*self.waiting, self.row_buffer.contents()) if has_rows else self.waiting  # type: ignore[union-attr]


class BufferedState(Guard):
    """A tally's state, and the rows that wait to join it."""

    takes_one_batch = False  # Waiting would then gain nothing.

    def __init__(self, panes: Panes, grouping: Grouping, reader: BatchReader) -> None:
        super().__init__()
        self.grouping, self.reader = grouping, reader
        self._settings, self._held = panes.empty.settings, _Held(panes)
        self._is_plain = grouping == (None, None)
        self._in_flight: InFlight | None = None  # None until a batch has come from a device
        self._next_id = 0  # for rows that come without one

    def update(
        self,
        labels: Any,
        scores: Any,
        predictions: Any,
        weights: Any,
        mask: Any,
        class_axis: Any,
        by: Any = None,
        at: Any = None,
        ids: Any = None,
    ) -> None:
        is_usual = predictions is None and weights is None and mask is None and class_axis is None
        may_offer = is_usual and self._held.row_buffer and self._in_flight is None
        if may_offer and self._changing(self._offer, labels, scores, by, at, ids):
            return
        arguments = labels, scores, predictions, weights, mask, class_axis, by, at, ids
        if any_on_device(arguments[:3]):
            self._send(dict(zip(_ARGUMENTS, arguments, strict=True)))
            return
        self._wait_for_device(raises=False)
        self._add(*arguments)
        if self._in_flight is not None:
            self._in_flight.raise_any_failure()

    def receive(self, parcel: Parcel) -> None:
        """Add a batch that has arrived from a device."""
        if parcel.states is None:
            self._add(**parcel.arguments)
            return
        by, at = parcel.arguments["by"], parcel.arguments["at"]
        states = parcel.states(self._next_id)
        next_id = self._next_id + sum(state.count for state in states)
        self._changing(
            self._replace, lambda panes: with_states(self.grouping, panes, states, by, at)
        )
        self._next_id = next_id

    def _send(self, arguments: dict[str, Any]) -> None:
        from classtally.devices import sending  # It imports torch.

        if arguments["ids"] is not None:
            self.check_takes_ids()
        if self.grouping.retention and arguments["at"] is None:
            arguments["at"] = time.time_ns() / 1e9
        if self._in_flight is None:
            with self.lock:
                self._in_flight = self._in_flight or InFlight()
        self._in_flight.put(sending.send(self._settings, self.reader, arguments), self)
        self._in_flight.raise_any_failure()

    def _wait_for_device(self, raises: bool = True) -> None:
        if self._in_flight is not None:
            with self.lock:
                if not self.is_busy:
                    self._in_flight.add_all(self)
                if raises:
                    self._in_flight.raise_any_failure()

    def _add(
        self,
        labels: Any,
        scores: Any,
        predictions: Any,
        weights: Any,
        mask: Any,
        class_axis: Any,
        by: Any,
        at: Any,
        ids: Any,
    ) -> None:
        is_usual = predictions is None and weights is None and mask is None and class_axis is None
        may_offer = is_usual and self._held.row_buffer and self._in_flight is not None
        if may_offer and self._changing(self._offer, labels, scores, by, at, ids):
            return
        batch, rows = self.reader.read(labels, scores, predictions, weights, mask, class_axis)
        given = (labels, scores) if is_usual and self.reader.numbers_are_positions else None
        batch.extra_axes = rows.has_extra_axes()
        if ids is not None:
            self.check_takes_ids()
            batch.ids = read_ids(ids, rows)
        record = self._record_numbered if self._settings.intervals else self._record
        self._changing(record, batch, rows, by, at, given)

    def check_takes_ids(self) -> None:
        if not self._settings.intervals:
            raise InputError(
                "ids= is for intervals, which this tally does not keep",
                argument="intervals",
                remedy="build it with intervals=True, or leave the ids out",
            )

    def current(self, raises: bool = True) -> Panes:
        """The panes of all rows so far. `raises` is whether to report a device's bad batch."""
        with self.lock:
            self._wait_for_device(raises)
            if self._in_flight is None or not (self.is_busy or self._in_flight.is_adding):
                return self.arrived()
            # This is a signal handler, and the call that it interrupted will add them itself.
            stand_in = BufferedState(self._flushed(self._held).panes, self.grouping, self.reader)
            stand_in._next_id = self._next_id
            self._in_flight.lend(self, stand_in)
            return stand_in.arrived()

    def arrived(self) -> Panes:
        """The panes of all rows but those that are still on their way from a device."""
        with self.lock:
            if self.is_busy:  # This is a signal handler, so the work cannot be kept.
                return self._flushed(self._held).panes
            return self._changing(self._flush).panes

    def change(self, change: Callable[[Panes], Panes]) -> None:
        """Replace the panes by what `change` makes of them."""
        self._wait_for_device(raises=False)
        self._changing(self._replace, change)

    def restart_batch_numbers(self) -> None:
        if self._in_flight is not None:
            self._in_flight.restart()

    def count(self, raises: bool = True) -> int:
        if self.grouping.retention:  # Waiting rows may push others out.
            return self.current(raises).rows
        self._wait_for_device(raises)
        return self.rows_held()

    def rows_held(self) -> int:
        """The number of rows in the state and in the buffer."""
        with self.lock:
            held = self._held
            return (
                held.panes.rows
                + held.waiting_rows
                + (held.row_buffer.filled if held.row_buffer else 0)
            )

    def _changing[Outcome](self, work: Callable[..., Outcome], *arguments: Any) -> Outcome:
        with self.lock:
            if self.is_busy:
                raise InputError(
                    "a signal handler cannot change a tally while the call that it interrupted is "
                    "using it; let the handler set a flag, and update from the main loop"
                )
            self.is_busy = True
            try:
                return work(*arguments)
            finally:
                self.is_busy = False

    def _replace(self, change: Callable[[Panes], Panes]) -> None:
        self._held = _Held(change(self._flush().panes))
        self._next_id = self._held.panes.rows

    def _offer(self, labels: Any, scores: Any, by: Any, at: Any, ids: Any) -> bool:
        """The short way in. It declines whatever is unusual or wrong."""
        _, route, row_buffer, _, _ = self._held
        if row_buffer is None or not (rows := row_buffer.write(labels, scores)):
            return False
        if not self._is_plain and not self._route_in_place(
            route or Route(), row_buffer, rows, by, at
        ):
            return False
        if self._settings.intervals:
            if ids is None:
                row_buffer.next_ids(rows)[:] = np.arange(self._next_id, self._next_id + rows)
            elif not copy_integer_ids(ids, row_buffer.next_ids(rows)):
                return False
            self._next_id += rows
        elif ids is not None:
            return False
        row_buffer.filled += rows
        if row_buffer.filled + rows > row_buffer.room:  # Another such batch would not fit.
            self._flush()
        return True

    def _route_in_place(
        self, route: Route, row_buffer: RowBuffer, rows: int, by: Any, at: Any
    ) -> bool:
        has_keys = route.keys is None or route.keys.find(by, row_buffer.next_slices(rows))
        if not has_keys or not route.has_room(self.grouping):
            return False
        if retention := self.grouping.retention:
            places = row_buffer.next_panes(rows)
            if (span := retention.timeline.find_steps(at, route.panes.start, places)) is None:
                return False
            # A batch that moves the window on takes the long way, which can do that atomically.
            is_in_time = span[0] >= route.panes.start and span[0] > route.newest - retention.length
            return is_in_time and route.newest_after(retention, span[1]) == route.newest
        return True

    def _record_numbered(self, batch: Batch, rows: Rows, by: Any, at: Any, given: Any) -> None:
        count = len(batch.labels)
        if batch.ids is None and count:
            batch.ids = default_ids(self._next_id, rows)
        self._record(batch, rows, by, at, given)
        self._next_id += count

    def _record(self, batch: Batch, rows: Rows, by: Any, at: Any, given: Any) -> None:
        held, grouping = self._held, self.grouping
        route = held.route or Route.of(grouping, held.panes)
        if route.keys is not None:
            batch.slices = route.keys.read(by, rows)
        if not len(batch.labels):
            return
        self._check_outputs(held, batch)
        numbers: list[int] = []
        if grouping.retention:
            batch.panes, numbers = grouping.retention.timeline.read_steps(at, rows)
        held = held._replace(route=route)
        waiting = None if self.takes_one_batch else self._with_waiting(held, batch, numbers, given)
        if waiting is None:
            self._add_at_once(held, batch, numbers)
            return
        self._held = waiting
        # A flush visits every pane, so with more of them it comes more seldom.
        most_batches = max(MOST_WAITING_BATCHES, len(held.panes.states) // 4)
        if len(waiting.waiting) >= most_batches or waiting.waiting_rows >= self._room(held):
            self._flush()

    def _with_waiting(
        self, held: _Held, batch: Batch, numbers: list[int], given: Any
    ) -> _Held | None:
        """With the batch in the buffer; None if it is too large or unusual to wait."""
        (panes, route, row_buffer, _, _), retention = held, self.grouping.retention
        rows, room = len(batch.labels), self._room(held)
        # Scores that are only counted are sooner read where they lie than copied.
        is_counted = self._is_plain and not self._settings.keeps_scores
        is_long = rows * self._settings.columns > MOST_WAITING_SCORES // (16 if is_counted else 4)
        is_large = 2 * rows > room or (is_long and not self._settings.intervals)
        if route is None or is_large or not route.has_room(self.grouping):
            return None
        if retention:
            newest = route.newest_after(retention, max(numbers)) if route.panes else None
            if newest is None:
                return None
            late = {number for number in numbers if number <= newest - retention.length}
            if min({*numbers} - late, default=newest) < route.panes.start:
                return None
            if late:
                if newest > retention.timeline.now():  # They may be the only ones on time.
                    return None
                panes, batch = self._without(panes, batch, numbers, late)
            assert batch.panes is not None
            places = [0 if n in late else n - route.panes.start for n in numbers]
            batch.panes, route = spread(places, batch.panes), route._replace(newest=newest)
        held = held._replace(panes=panes, route=route)
        if given and row_buffer is None and (types := array_types(given[0], given[1], batch)):
            return held._replace(row_buffer=RowBuffer(self._settings, batch, types, room))
        # This keeps a window's rows in the order of their panes, so that they need no sorting.
        if retention and row_buffer and (longer := row_buffer.with_batch(batch)):
            return held._replace(row_buffer=longer)
        if batch.scores is not None:
            batch.scores = batch.scores.copy()
        waiting = (*held.waiting, batch) if len(batch.labels) else held.waiting
        return held._replace(waiting=waiting, waiting_rows=held.waiting_rows + len(batch.labels))

    def _add_at_once(self, held: _Held, batch: Batch, numbers: list[int]) -> None:
        grouping, retention, route = self.grouping, self.grouping.retention, held.route or Route()
        if self._is_plain:  # What waits can wait on.
            self._held = held._replace(panes=held.panes.added(batch, (), None, None))
            return
        # If the batch is refused, its keys go with the old route.
        panes = self._flushed(held).panes
        self._held = _Held(panes)
        if retention:
            leaving, _ = retention.leaving([*panes.states, *numbers])
            panes, batch = self._without(panes, batch, numbers, leaving - panes.states.keys())
        if len(batch.labels):
            panes = panes.added(batch, numbers, route.known_keys(), grouping.check_room)
        panes = retention.applied(panes) if retention else panes
        self._held = _Held(panes, Route.of(grouping, panes, route))

    def _without(
        self, panes: Panes, batch: Batch, numbers: list[int], late: set[int]
    ) -> tuple[Panes, Batch]:
        """Drop the rows of these panes, and count them."""
        assert self.grouping.retention and batch.panes is not None
        if not late:
            return panes, batch
        kept = np.flatnonzero(spread([number not in late for number in numbers], batch.panes))
        losses = self.grouping.retention.summed([panes.losses], len(batch.labels) - kept.size, late)
        return panes._replace(losses=losses), batch.mapped(lambda array: array.take(kept, axis=0))

    def _check_outputs(self, held: _Held, batch: Batch) -> None:
        outputs, earlier = Outputs.of(self._settings, batch), held.panes.outputs
        if not earlier and (waiting := held.waiting or held.batches()):
            earlier = Outputs.of(self._settings, waiting[0])
        if earlier:
            check_alike((earlier, outputs), InputError)
        elif outputs.scores:
            self._settings.check_affordable()

    def _flush(self) -> _Held:
        self._held = held = self._flushed(self._held)
        return held

    def _flushed(self, held: _Held) -> _Held:
        if not (batches := held.batches()):
            return held
        panes, route, row_buffer, _, _ = held
        assert route is not None
        keys = route.known_keys()
        for batch in concatenate_by_form(batches):
            panes = panes.added(batch, route.panes, keys, None)
        if retention := self.grouping.retention:
            panes = retention.applied(panes)
        if not self._is_plain:
            route = Route.of(self.grouping, panes, route)
        # Fresh memory is slow, so the row buffer's is filled again until the tally has outgrown it.
        held = _Held(panes, route)
        keeps_memory = row_buffer and row_buffer.filled and self._room(held) < 2 * row_buffer.room
        return _Held(panes, route, row_buffer.emptied() if row_buffer and keeps_memory else None)

    def _room(self, held: _Held) -> int:
        """The rows that may wait. An exact tally keeps them to a small part of what it holds."""
        settings, state = self._settings, held.panes.pane(held.route.newest if held.route else 0)
        is_exact = settings.bins != "off" and not settings.bin_limit(state.count)
        scores = state.count * settings.columns // (8 if is_exact else 1)
        scores = min(max(scores, FEWEST_WAITING_SCORES), MOST_WAITING_SCORES)
        # A flush passes over every slice, so it should bring a few rows for each.
        for_slices = min(4 * state.counts.size, 4 * MOST_WAITING_SCORES // settings.columns)
        return max(scores // settings.columns, piece_rows(settings), for_slices)
