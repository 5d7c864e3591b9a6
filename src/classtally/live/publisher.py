"""Writing a tally's snapshots from a background thread."""

import atexit
import logging
import math
import os
import secrets
import threading
import time
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Self

from classtally import codec
from classtally.errors import InputError
from classtally.inputs.times import SECOND, read_duration
from classtally.live import snapshots
from classtally.live.panes import Shrinker
from classtally.live.snapshots import Run
from classtally.tallies.window import AnyTally

_log = logging.getLogger("classtally.live")

_SECONDS_BETWEEN_COMPLAINTS = 60.0
_ABANDONED_DRAFT_SECONDS = 3600.0


class Publisher:
    """Writes a snapshot of `tally` to `directory` every few seconds, and a last one on exit.

    Each run has its own file, and runs add up. A failure to write is logged and retried.

    Args:
        name: the worker's name. Keep it the same across restarts.
        every: the seconds between snapshots.
        replace: True if the tally already holds the rows of this name's earlier runs, as a resumed
            checkpoint does; False if its rows are new. Needed only if there are such runs and the
            tally does not start empty.
        bins: the bins a class in snapshots. By default, fewer the more classes there are.
    """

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
        self._run = Run(secrets.token_hex(8), str(name), time.time(), period=self._every)
        self._earlier: list[str] | None = None  # runs of this name; None until the folder is read
        self._pid = os.getpid()
        self._writing = threading.RLock()  # A signal handler may close it in mid-write.
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._complained = -math.inf
        self._began_with_rows = False
        self._check_start()

    @property
    def path(self) -> Path:
        """This run's file."""
        return snapshots.path_of(self._directory, self._run.name, self._run.id)

    def start(self) -> Self:
        """Begin publishing, as `with` does."""
        if self._pid != os.getpid():
            raise InputError("this Publisher belongs to another process; build one in each worker")
        if self._thread:
            raise InputError("this Publisher has already started; close() it first")
        if not self._run.sequence:
            self._check_start()
        self._run = self._run._replace(state="live")
        self._stopping.clear()
        self._thread = threading.Thread(target=self._loop, name="classtally-publisher", daemon=True)
        self._thread.start()
        atexit.register(self.close)
        return self

    def publish(self) -> bool:
        """Write a snapshot now, and say whether that worked."""
        if self._pid != os.getpid():  # A forked child's copy would overwrite newer rows.
            return False
        with self._writing:
            try:
                self._write()
            except Exception as error:
                self._complain(error)
                return False
            if self._complained > -math.inf:
                _log.warning("worker %r is publishing again", self._run.name)
                self._complained = -math.inf
            return True

    def close(self) -> None:
        """Write the last snapshot and stop."""
        self._finish("finished")

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        failed = error.code if isinstance(error, SystemExit) else isinstance(error, Exception)
        self._finish("failed" if failed else "finished")

    def _loop(self) -> None:
        self._remove_abandoned_drafts()
        self.publish()
        while not self._stopping.wait(self._every):
            self.publish()

    def _finish(self, state: str) -> None:
        if self._run.state != "live" or self._pid != os.getpid():
            return
        atexit.unregister(self.close)
        self._stopping.set()
        if self._thread:
            self._thread.join()
        self._thread = None
        with self._writing:
            self._run = self._run._replace(state=state)
        self._complained = min(self._complained, time.monotonic() - _SECONDS_BETWEEN_COMPLAINTS)
        self.publish()

    def _write(self) -> None:
        began = time.monotonic()
        contents = self._shrinker.take()
        earlier = self._earlier_runs()
        self._refuse_double_count(earlier)
        replaced = tuple(earlier) if self._replace else ()
        self._run = self._run._replace(sequence=self._run.sequence + 1, replaces=replaced)
        try:
            codec.write_file(self.path, snapshots.encode(self._run, contents))
        except FileNotFoundError:
            self._directory.mkdir(parents=True, exist_ok=True)  # for the next try
            raise
        self._run = self._run._replace(period=self._every + time.monotonic() - began)
        # The new file names the runs that it replaces, so a crash here counts nothing twice.
        for run_id in replaced:
            with suppress(OSError):
                snapshots.path_of(self._directory, self._run.name, run_id).unlink()

    def _earlier_runs(self) -> list[str]:
        if self._earlier is None:
            self._directory.mkdir(parents=True, exist_ok=True)
            runs = snapshots.runs_named(self._directory, self._run.name)
            self._earlier = [run_id for run_id in runs if run_id != self._run.id]
        return self._earlier

    def _check_start(self) -> None:
        self._began_with_rows, self._earlier = self._tally.count > 0, None
        with suppress(OSError):  # Every write tries again, and logs it.
            self._refuse_double_count(self._earlier_runs())

    def _refuse_double_count(self, earlier: list[str]) -> None:
        resumed = self._began_with_rows or self._tally._holds_checkpoint
        if resumed and earlier and self._replace is None:
            raise InputError(
                f"the tally has rows from before this run, and {self._directory} has earlier "
                f"snapshots named {self._run.name!r}, so rows could be counted twice; pass "
                "replace=True if the tally holds those snapshots' rows (a resumed checkpoint), or "
                "replace=False if its rows are new"
            )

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
