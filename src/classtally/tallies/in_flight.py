"""Batches on their way from a device. A thread adds them in order, while the caller's loop goes on.

A call that needs their rows adds them itself, under the same lock. So nobody waits for the thread.
"""

import logging
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from itertools import count
from typing import NamedTuple, Protocol

from classtally.devices import Parcel
from classtally.errors import ClasstallyError, InputError

# Beyond either, `update` waits for the host to catch up; but two batches may always be in flight.
MOST_BYTES = 1 << 28
MOST_BATCHES = 1024
_IDLE_SECONDS = 0.02

_log = logging.getLogger("classtally")


class Receiver(Protocol):
    lock: threading.RLock

    def receive(self, parcel: Parcel) -> None: ...

    def rows_held(self) -> int: ...


class _Sent(NamedTuple):
    number: int
    bytes_so_far: int
    parcel: Parcel


class InFlight:
    def __init__(self) -> None:
        self._queue: deque[_Sent] = deque()  # A batch leaves it only once it is added.
        self._numbers, self._bytes = count(1), 0
        self._putting = threading.RLock()  # The receiver's lock may be held for long.
        self._is_served = threading.Lock()
        self._rows_before: int | None = None  # the receiver's, while the first is being added
        self._failures: list[Exception] = []
        weakref.finalize(self, _log_unseen, self._failures)

    @property
    def is_adding(self) -> bool:
        """Under the receiver's lock, only a signal handler can find this true."""
        return self._rows_before is not None

    def put(self, parcel: Parcel, receiver: Receiver) -> None:
        with self._putting:
            self._bytes += parcel.nbytes
            self._queue.append(_Sent(next(self._numbers), self._bytes, parcel))
        if self._is_served.acquire(blocking=False):
            try:
                threading.Thread(target=self._serve, args=(receiver,), name="classtally").start()
            except RuntimeError:  # The interpreter is exiting, so the next read adds them.
                self._is_served.release()
        while self._is_full():
            with receiver.lock:
                if self.is_adding or not self._is_full():
                    return
                self._add_first(receiver)

    def add_all(self, receiver: Receiver) -> None:
        """Wait for those that were sent before now."""
        with receiver.lock:
            for _ in range(0 if self.is_adding else len(self._queue)):
                self._add_first(receiver)

    def lend(self, receiver: Receiver, stand_in: Receiver) -> None:
        """Add to another the good ones that the receiver lacks. They stay in flight."""
        is_first_added = self._rows_before not in (None, receiver.rows_held())
        for sent in [*self._queue][is_first_added:]:
            sent.parcel.wait()
            with suppress(ClasstallyError):
                stand_in.receive(sent.parcel)

    def raise_any_failure(self) -> None:
        """Once only: that of the first batch that was not added."""
        if self._failures and (error := _take_first(self._failures)):
            raise error

    def restart(self) -> None:
        """The tally's rows are gone, so an error among them is only logged."""
        _log_unseen(self._failures)
        self._numbers = count(1)

    def _is_full(self) -> bool:
        with suppress(IndexError):
            held = self._bytes - self._queue[0].bytes_so_far
            return len(self._queue) > (2 if held > MOST_BYTES else MOST_BATCHES)
        return False

    def _serve(self, receiver: Receiver) -> None:
        while True:
            with suppress(Exception):  # A failed wait fails again below, where it is recorded.
                self._queue[0].parcel.wait()
            with receiver.lock:
                if self._queue:
                    self._add_first(receiver)
                    continue
            # Looking again costs the caller less than being woken at each step would.
            time.sleep(_IDLE_SECONDS)
            if not self._queue:
                self._is_served.release()
                if not (self._queue and self._is_served.acquire(blocking=False)):
                    return

    def _add_first(self, receiver: Receiver) -> None:
        sent, before, is_done = self._queue[0], receiver.rows_held(), False
        try:
            self._rows_before = before
            sent.parcel.wait()
            receiver.receive(sent.parcel)
            is_done = True
        except Exception as error:
            self._fail(sent.number, error)
            is_done = True
        finally:
            if is_done or receiver.rows_held() != before:  # An interrupt may come at any point.
                self._queue.popleft()
            self._rows_before = None

    def _fail(self, number: int, error: Exception) -> None:
        where = f"batch {number} from the device was not added"
        if self._failures:  # Only the first is kept whole.
            error = InputError()
        elif isinstance(error, ClasstallyError):
            places = {name: getattr(error, name) for name in ("argument", "row", "column")}
            error = InputError(f"{where}: {error.cause}", remedy=error.remedy, **places)
        else:
            error.add_note(where)
        self._failures.append(error)


def _take_first(failures: list[Exception]) -> Exception | None:
    taken = failures[:]
    del failures[: len(taken)]
    if len(taken) > 1:
        taken[0].add_note(f"{len(taken) - 1:,} later batches were not added either")
    return taken[0] if taken else None


def _log_unseen(failures: list[Exception]) -> None:
    if error := _take_first(failures):
        _log.error("no call on the tally came to raise this error", exc_info=error)
