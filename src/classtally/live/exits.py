"""Taking a last step when the process ends, in `multiprocessing` workers too.

A forked worker skips `atexit`, and leaving a `with Pool()` block ends the workers by SIGTERM.
"""

import atexit
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import cache
from types import FrameType

_LONGEST_DELAY_SECONDS = 10.0

_steps: dict[Callable[[], None], None] = {}
_worker_frames: dict[int, FrameType] = {}  # by process id


def register(step: Callable[[], None]) -> None:
    """Call `step` when this process ends, and when any that is forked from it does."""
    from multiprocessing import util  # It is slow to import.

    if not _steps:
        atexit.unregister(_take_steps)
        atexit.register(_take_steps)
    _steps[step] = None
    _watch_worker(os.getpid())
    # A new worker forgets its parent's finalizers, and then calls this.
    util.register_after_fork(step, lambda _: _watch_worker(os.getpid()))


def unregister(step: Callable[[], None]) -> None:
    _steps.pop(step, None)


def is_failing() -> bool:
    """For a last step: whether an exception is ending this process.

    Python keeps the one that it printed, as it does in an interactive session, where errors end
    nothing. `multiprocessing` keeps only an exit code, in the frame that ran the worker.
    """
    if frame := _worker_frames.get(os.getpid()):
        return bool(frame.f_locals.get("exitcode"))
    return not hasattr(sys, "ps1") and isinstance(getattr(sys, "last_exc", None), Exception)


@cache
def _watch_worker(pid: int) -> None:
    """Once in each process."""
    from multiprocessing import current_process, parent_process, util

    if parent_process() is None:
        return
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_qualname == "BaseProcess._bootstrap":
            _worker_frames.setdefault(pid, frame)
    util.Finalize(None, _take_steps, exitpriority=0)
    can_catch = hasattr(os, "fork") and threading.current_thread() is threading.main_thread()
    is_free = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if "PoolWorker" in current_process().name and can_catch and is_free:
        _catch_terminate()


def _take_steps() -> None:
    for step in list(_steps):
        step()


def _catch_terminate() -> None:
    """A thread waits for the signal, since a blocked main thread might never call a handler."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)

    def handler(number: int, frame: object) -> None:
        os.write(wakeup, bytes([number]))  # in case something else has taken over the wakeup

    def is_ours() -> bool:
        return signal.getsignal(signal.SIGTERM) is handler

    def wait() -> None:
        while signal.SIGTERM not in os.read(signals, 64) or not is_ours():
            pass
        thread = threading.Thread(target=_take_steps, daemon=True)
        thread.start()
        thread.join(_LONGEST_DELAY_SECONDS)
        os._exit(128 + signal.SIGTERM)

    def undo() -> None:
        if is_ours():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)

    if (taken := signal.set_wakeup_fd(wakeup)) != -1:
        signal.set_wakeup_fd(taken)
    signal.signal(signal.SIGTERM, handler)
    os.register_at_fork(after_in_child=undo)
    threading.Thread(target=wait, name="classtally-exit", daemon=True).start()
