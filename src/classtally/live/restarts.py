"""What a new run makes of the snapshots that were in the folder before it began."""

import time
from contextlib import suppress
from pathlib import Path

from classtally.errors import InputError
from classtally.live import snapshots
from classtally.live.snapshots import EVERY_SNAPSHOT, Run
from classtally.tallies.origins import Record, streams_in


class EarlierRuns:
    """Lists the folder when it is built, and reads a file only if it needs to.

    `replace` is Publisher's.
    """

    def __init__(self, directory: Path, run: Run, replace: bool | None) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory, self._name, self._replace = directory, run.name, replace
        self._written: dict[Path, float] = {}
        for path in directory.iterdir():
            if path.suffix == snapshots.SUFFIX and path.name != snapshots.file_name(run):
                with suppress(FileNotFoundError):
                    self._written[path] = path.stat().st_mtime
        stem = snapshots.stem(run.name)
        self._namesakes = [path for path in self._written if path.name.startswith(f"{stem}.")]
        self._headers: dict[Path, tuple[Run, Record] | None] = {}
        self._replaced: dict[str, int] = {}
        self._to_delete: dict[Path, bool] = {}  # and whether we hold that run's rows

    def check_known(self, streams: set[str]) -> None:
        """Refuse streams that no snapshot knows, if they may be this name's earlier rows."""
        if not streams or not self._namesakes or self._replace is not None:
            return
        headers = filter(None, map(self._header, self._written))
        if streams.difference(*({run.stream, *streams_in(record)} for run, record in headers)):
            raise InputError(
                f"the tally has rows from before this run, and {self._directory} has earlier "
                f"snapshots named {self._name!r}, so rows could be counted twice; pass "
                "replace=True if the tally holds those snapshots' rows (a resumed checkpoint), or "
                "replace=False if its rows are new"
            )

    def replaced(self, ours: Record) -> dict[str, int]:
        """`Run.replaces` for a tally that holds these rows. A reset does not undo it."""
        held = streams_in(ours)
        if not held and not self._replace:
            return dict(self._replaced)
        for path in self._written if held and self._replace else self._namesakes:
            if not (header := self._header(path)):
                if self._replace and path in self._namesakes:
                    self._to_delete[path] = False
                continue
            run, record = header
            if self._replace:
                is_ours = run.name == self._name or run.stream in held
            else:  # Unasked, only a run that we hold all of.
                is_ours = run.stream in held and all(
                    rows <= ours.get(pane, {}).get(stream, 0)
                    for pane, streams in record.items()
                    for stream, rows in streams.items()
                )
            if is_ours and run.id not in self._replaced:
                # The rows of a run with no stream cannot be told from ours, whatever it writes.
                self._replaced[run.id] = run.sequence if run.stream else EVERY_SNAPSHOT
                if self._replace:
                    self._to_delete[path] = run.stream in held
        return dict(self._replaced)

    def delete_replaced(self) -> None:
        """Call it once a snapshot names them, so that a crash here counts nothing twice."""
        for path, is_held in list(self._to_delete.items()):
            with suppress(OSError):
                if header := snapshots.header_of(path):
                    run, written = header[0], path.stat().st_mtime
                    if run.sequence > self._replaced.get(run.id, 0):  # It is alive.
                        del self._to_delete[path]
                        continue
                    if not is_held and run.status(written, time.time()) == "live":
                        continue  # It may be: wait and see.
                path.unlink(missing_ok=True)
                del self._to_delete[path]

    def _header(self, path: Path) -> tuple[Run, Record] | None:
        if path not in self._headers:
            header = snapshots.header_of(path)
            with suppress(FileNotFoundError):
                if header and path.stat().st_mtime != self._written[path]:
                    # It has written since we began, and we replace none of that.
                    header = header[0]._replace(sequence=0), header[1]
            self._headers[path] = header
        return self._headers[path]
