"""A tally's lock, which is safe across a fork and in a signal handler."""

import os
import threading
import weakref


class Guard:
    """Holds `lock`, which is replaced in a forked child: the thread that held it is not there.

    What it guards must change in single assignments, so that the child sees no half-made change.
    The lock is re-entrant, so that a signal handler can save a tally in the middle of an update;
    `is_busy` tells the handler that it must then change nothing.
    """

    def __init__(self) -> None:
        self.lock, self.is_busy = threading.RLock(), False
        # WeakSet's callback is Python code, which would swallow a KeyboardInterrupt.
        _guards.add(weakref.ref(self, _guards.discard))


_guards: set[weakref.ref[Guard]] = set()


def _renew_locks() -> None:
    for reference in _guards.copy():
        if guard := reference():
            guard.lock, guard.is_busy = threading.RLock(), False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
