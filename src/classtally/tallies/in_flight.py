"""Batches on their way from a device. A thread adds them in order, while the caller's loop goes on.

A call that needs their rows adds them itself, under the same lock. So nobody waits for the thread.
"""

import logging
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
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
        self._queue: deque[_Sent] = deque()
        self._numbers, self._bytes = count(1), 0
        self._is_served = threading.Lock()
        self._failures: list[Exception] = []
        weakref.finalize(self, _log_unseen, self._failures)

    def put(self, parcel: Parcel, receiver: Receiver) -> None:
        self._bytes += parcel.nbytes
        self._queue.append(_Sent(next(self._numbers), self._bytes, parcel))
        if self._is_served.acquire(blocking=False):
            try:
                threading.Thread(target=self._serve, args=(receiver,), name="classtally").start()
            except RuntimeError:  # The interpreter is exiting, so the next read adds them.
                self._is_served.release()
        if self._is_full():
            self._add_while(self._is_full, receiver)

    def add_all(self, receiver: Receiver) -> None:
        """Wait for those that were sent before now."""
        with suppress(IndexError):
            last = self._queue[-1].number
            self._add_while(lambda: self._queue[0].number <= last, receiver)

    def raise_any_failure(self) -> None:
        """Once only: that of the first batch that was not added."""
        if self._failures and (error := _take_first(self._failures)):
            raise error

    def restart_numbers(self) -> None:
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

    def _add_while(self, condition: Callable[[], bool], receiver: Receiver) -> None:
        with receiver.lock:
            while self._queue and condition():
                self._add_first(receiver)

    def _add_first(self, receiver: Receiver) -> None:
        before, sent = receiver.rows_held(), self._queue.popleft()
        try:
            sent.parcel.wait()
            receiver.receive(sent.parcel)
        except Exception as error:
            self._fail(sent.number, error)
        except BaseException:  # an interrupt
            if receiver.rows_held() == before:
                self._queue.appendleft(sent)
            raise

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
        _log.error("a tally was never read after this error", exc_info=error)
