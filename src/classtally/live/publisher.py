"""The worker's side: writing snapshots of a tally to a folder, from a background thread."""

import logging
import math
import os
import secrets
import threading
import time
import weakref
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Self

from classtally import codec
from classtally.errors import InputError
from classtally.inputs.times import SECOND, read_duration
from classtally.live import exits, snapshots
from classtally.live.restarts import EarlierRuns
from classtally.live.snapshots import Run
from classtally.tallies.origins import streams_in
from classtally.tallies.publishing import mark_published, origins_of
from classtally.tallies.shrinking import Shrinker
from classtally.tallies.window import AnyTally

_log = logging.getLogger("classtally.live")

_SECONDS_BETWEEN_COMPLAINTS = 60.0
_ABANDONED_DRAFT_SECONDS = 3600.0
_LAST_WRITE_PAUSES = 0.05, 0.2, 0.75  # seconds; on Windows, a file that is being read is locked
_FORKED_POLL_SECONDS = 0.1


class Publisher:
    """Writes a snapshot of `tally` to `directory` every few seconds, and a last one on exit.

    Each run has its own file, and runs add up. Rows that several runs hold, through a checkpoint, a
    merge or a fork, count once. A failure to write is logged and retried.

    Args:
        name: the worker's name. Keep it the same across restarts.
        every: the seconds between snapshots.
        replace: True to discard this name's earlier runs, and those that the tally resumed from;
            False if the rows that it starts with are new. Needed only if there are such runs, and
            no snapshot knows those rows.
        bins: the bins a class in snapshots. By default, fewer the more classes there are.
    """

    _run: Run

    def __init__(
        self,
        tally: AnyTally,
        directory: str | os.PathLike[str],
        *,
        name: str | int,
        every: float = 2.0,
        replace: bool | None = None,
        bins: int | None = None,
    ) -> None:
        self._shrinker = Shrinker(tally, bins)
        if not isinstance(directory, str | os.PathLike):
            raise InputError(f"directory must be a path, not {directory!r}")
        if not isinstance(name, str | Integral) or name == "":
            raise InputError(f"name must be a non-empty string or a rank, not {name!r}")
        if replace is not None and not isinstance(replace, bool):
            raise InputError(f"replace must be True or False, not {replace!r}")
        self._tally, self._replace = tally, replace
        self._directory = Path(os.path.expanduser(directory)).absolute()
        self._every = read_duration("every", every) / SECOND
        self._thread: threading.Thread | None = None
        self._earlier: EarlierRuns | None = None  # until the folder has been read
        self._begin_run(str(name))
        self._is_forked = False  # If so, it writes nothing until it has rows of its own.
        mark_published(tally)
        self._check_start()
        _publishers.add(self)

    @property
    def path(self) -> Path:
        """This run's file."""
        return self._directory / snapshots.file_name(self._run)

    def start(self) -> Self:
        """Begin publishing, as `with` does."""
        if self._thread:
            raise InputError("this Publisher has already started; close() it first")
        if not self._run.sequence:
            self._check_start()
        self._run, self._is_forked = self._run._replace(state="live"), False
        self._start_thread()
        exits.register(self._finish_on_exit)
        return self

    def publish(self) -> bool:
        """Write a snapshot now, and say whether that worked."""
        return self._publish(())

    def close(self) -> None:
        """Write the last snapshot and stop."""
        self._finish("finished")

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        failed = error.code if isinstance(error, SystemExit) else isinstance(error, Exception)
        self._finish("failed" if failed else "finished")

    def _finish_on_exit(self) -> None:
        self._finish("failed" if exits.is_failing() else "finished")

    def _begin_run(self, name: str) -> None:
        self._had_rows = False
        self._run = Run(secrets.token_hex(8), name, time.time(), period=self._every)
        self._writing = threading.RLock()  # A signal handler may close it in mid-write.
        self._closing = threading.RLock()
        self._stopping = threading.Event()
        self._complained = -math.inf

    def _continue_in_child(self) -> None:
        """After a fork the child's rows go to a file of its own, as another run of this name."""
        state, self._is_forked = self._run.state, True
        self._begin_run(self._run.name)
        self._run = self._run._replace(state=state)
        if self._thread:
            self._start_thread()

    def _start_thread(self) -> None:
        self._stopping.clear()
        self._thread = threading.Thread(target=self._loop, name="classtally-publisher", daemon=True)
        self._thread.start()

    def _is_idle_child(self) -> bool:
        if self._is_forked and not self._run.sequence:
            origins, record = origins_of(self._tally)
            return origins.own not in streams_in(record)
        return False

    def _loop(self) -> None:
        while self._is_idle_child():
            if self._stopping.wait(_FORKED_POLL_SECONDS):
                return
        self._remove_abandoned_drafts()
        self.publish()
        while not self._stopping.wait(self._every):
            self.publish()

    def _finish(self, state: str) -> None:
        with self._closing:
            if self._run.state != "live":
                return
            self._stopping.set()
            if self._thread:
                self._thread.join()
            self._thread = None
            with self._writing:
                self._run = self._run._replace(state=state)
            self._complained = min(self._complained, time.monotonic() - _SECONDS_BETWEEN_COMPLAINTS)
            if not self._is_idle_child():
                self._publish(_LAST_WRITE_PAUSES)
            exits.unregister(self._finish_on_exit)

    def _publish(self, pauses: tuple[float, ...]) -> bool:
        """If the disk fails, try again after each of the pauses."""
        with self._writing:
            try:
                self._write()
            except Exception as error:
                if pauses and isinstance(error, OSError):
                    time.sleep(pauses[0])
                    return self._publish(pauses[1:])
                self._complain(error)
                return False
            if self._complained > -math.inf:
                _log.warning("worker %r is publishing again", self._run.name)
                self._complained = -math.inf
            return True

    def _write(self) -> None:
        began = time.monotonic()
        contents = self._shrinker.take()
        origins = self._shrinker.origins
        earlier = self._earlier_runs()
        unknown = {origins.own or ""} if origins.has_unknown else set()
        earlier.check_known(self._first_streams & streams_in(contents.record) | unknown)
        lost_rows = self._had_rows and origins.own != self._run.stream
        self._had_rows = bool(contents.panes)
        self._run = self._run._replace(
            sequence=self._run.sequence + 1,
            stream=origins.own or "",
            was_reset=self._run.was_reset or (lost_rows and self._replace is None),
            replaces=earlier.replaced(contents.record),
        )
        try:
            codec.write_file(self.path, snapshots.encode(self._run, contents))
        except FileNotFoundError:
            self._directory.mkdir(parents=True, exist_ok=True)  # for the next try
            raise
        self._run = self._run._replace(period=self._every + time.monotonic() - began)
        earlier.delete_replaced()

    def _earlier_runs(self) -> EarlierRuns:
        self._earlier = self._earlier or EarlierRuns(self._directory, self._run, self._replace)
        return self._earlier

    def _check_start(self) -> None:
        self._first_streams = streams_in(origins_of(self._tally)[1])
        self._earlier = None
        with suppress(OSError):  # Every write tries again, and logs it.
            self._earlier_runs().check_known(self._first_streams)

    def _complain(self, error: Exception) -> None:
        if time.monotonic() - self._complained < _SECONDS_BETWEEN_COMPLAINTS:
            return
        self._complained = time.monotonic()
        _log.warning(
            "worker %r could not publish %s: %s",
            self._run.name,
            "and will try again" if self._run.state == "live" else "its last rows",
            error,
            exc_info=not isinstance(error, OSError | InputError),
        )

    def _remove_abandoned_drafts(self) -> None:
        """A worker that is killed while it writes leaves one behind."""
        with suppress(OSError):
            for draft in self._directory.glob(".classtally-*.tmp"):
                if time.time() - draft.stat().st_mtime > _ABANDONED_DRAFT_SECONDS:
                    draft.unlink()


def _continue_all_in_child() -> None:
    for publisher in list(_publishers):
        publisher._continue_in_child()


_publishers: weakref.WeakSet[Publisher] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_continue_all_in_child)
