"""Where snapshots come from: a folder, or a tally in this process."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol, get_args

from classtally import codec
from classtally.errors import FormatError, InputError
from classtally.live import counting, snapshots
from classtally.live.snapshots import Damaged, Problem, Run, Snapshot, Until
from classtally.settings import real_number
from classtally.tallies.origins import DROPPED
from classtally.tallies.publishing import Contents, mismatch, rows_mismatch, span_at
from classtally.tallies.shrinking import Shrinker
from classtally.tallies.window import AnyTally

_MOST_SCANS = 8
# A network file system may give a file's old times for this long; opening it gets the truth.
_CACHED_SECONDS = 120.0


class Gathered(NamedTuple):
    snapshots: list[Snapshot]  # the latest of each run, oldest run first
    problems: list[Problem]  # why others were left out
    damaged: list[Damaged]


class Source(Protocol):
    """What a Monitor reads. `title` names it on the page."""

    title: str
    until: Until

    def gather(self) -> Gathered:
        """What it holds now."""


def open_source(
    source: AnyTally | str | os.PathLike[str], every: float, bins: int | None, until: Until
) -> Source:
    if not isinstance(until, str) or until not in get_args(Until):
        raise InputError(f'until must be "now" or "newest", not {until!r}')
    if not isinstance(source, str | os.PathLike):
        return TallySource(source, every, bins, until)
    if bins is not None:
        raise InputError("a folder's snapshots are binned already; give bins= to each Publisher")
    return DirectorySource(source, until)


class TallySource:
    """A tally in this process, read at most once in `every` seconds."""

    def __init__(self, tally: AnyTally, every: float, bins: int | None, until: Until) -> None:
        self._shrinker = Shrinker(tally, bins)
        self._every = real_number("every", every, 0, 1e6)
        self._run = Run("", "this process", time.time(), period=self._every)
        self._taken = -math.inf
        self._snapshots: list[Snapshot] = []
        self.title, self.until = "", until

    def gather(self) -> Gathered:
        if time.monotonic() - self._taken >= self._every:
            self._snapshots = [Snapshot(self._run, self._shrinker.take(), time.time())]
            self._taken = time.monotonic()
        return Gathered(self._snapshots, [], [])


class _File(NamedTuple):
    version: tuple[int, ...]
    snapshot: Snapshot | None
    problem: str = ""
    damaged: Damaged | None = None


class DirectorySource:
    """A folder that publishers write to.

    Of the panes that have left the window it keeps only outlines. It reads a file again only if
    that has changed, or if the window has moved back over such panes.
    """

    def __init__(self, directory: str | os.PathLike[str], until: Until = "now") -> None:
        self._directory = Path(os.path.abspath(os.path.expanduser(directory)))
        if not self._directory.is_dir():
            found = "is not a folder" if self._directory.exists() else "does not exist"
            raise InputError(
                f"{os.fspath(directory)} {found}; give the folder that the workers' Publishers "
                "write to, or create it first"
            )
        os.listdir(self._directory)  # Refuse at once a folder that cannot be read.
        self._files: dict[str, _File] = {}
        self._gathered = Gathered([], [], [])
        self._scanned = -math.inf
        self._span = range(0)  # empty until there is a snapshot
        self.title, self.until = self._directory.name, until

    def gather(self) -> Gathered:
        now = time.time()
        try:
            for _ in range(_MOST_SCANS):
                if self._scan(now):
                    break
        except OSError as error:
            kept, problems, damaged = self._gathered
            reason = f"the folder cannot be read ({error.strerror}); showing what it last held"
            return Gathered(kept, [Problem(self.title, reason), *problems], damaged)
        self._scanned = now
        return self._gathered

    def _scan(self, now: float) -> bool:
        """Read the folder, and say whether that need not be done again."""
        listed = (n for n in os.listdir(self._directory) if n.endswith(snapshots.SUFFIX))
        # A listing can miss a file that is being renamed over.
        names = sorted(name for name in {*listed, *self._files} if not name.startswith("."))
        files = {name: file for name in names if (file := self._read_trimmed(name))}
        before, span, self._files = self._files, self._span, files
        is_same = files.keys() == before.keys() and all(files[n] is before[n] for n in files)
        if not is_same or self._gathered.problems:  # A problem may pass with time.
            self._gathered = _select(files)
        self._span = snapshots.span_of(self._gathered.snapshots, self.until, now)
        # A file that has gone may have been replaced by one that the listing came too soon for.
        return len(files) == len(names) and self._span == span

    def _read_trimmed(self, name: str) -> _File | None:
        """File by file, so that the rows of old runs are never in memory together."""
        if (file := self._read(name)) and (snapshot := file.snapshot):
            span = self._span or span_at(snapshot.contents.shape, time.time())
            if (trimmed := snapshot.trimmed(span.start)) is not snapshot:
                return file._replace(snapshot=trimmed)
        return file

    def _read(self, name: str) -> _File | None:
        path, known = self._directory / name, self._files.get(name)
        earlier = known.snapshot if known else None
        if earlier and not earlier.holds_from(self._span.start):
            known = earlier = None
        try:
            stat = path.stat()
            version = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            if known and known.version == version and not _has_moved_on(path, earlier):
                return known
            if not path.is_file():
                return _File(version, None, "left out, since it is not a file; move it elsewhere")
            snapshot = snapshots.decode(codec.read_file(path), stat.st_mtime, earlier)
            if earlier and snapshot.run.sequence > earlier.run.sequence:
                # It is newer than the last scan, whatever a cache or another clock says.
                snapshot = snapshot._replace(written=max(snapshot.written, self._scanned))
            return _File(version, snapshot)
        except FormatError as error:
            if earlier:
                return _File(version, earlier, f"showing what it last held, since {error}")
            return _unreadable(path, version, stat.st_mtime, error)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not os.path.islink(path):
                return None
            shown = "; showing what it last held" if earlier else ""
            return _File((), earlier, f"it cannot be read ({error.strerror}){shown}")


def _has_moved_on(path: Path, known: Snapshot | None) -> bool:
    """Whether a run that seems overdue has written a snapshot that its file's times hide."""
    if not known or known.run.state != "live":
        return False
    overdue = time.time() - known.written - known.run.period
    header = snapshots.header_of(path) if 0 < overdue < _CACHED_SECONDS else None
    return header is not None and header[0].sequence > known.run.sequence


def _unreadable(path: Path, version: tuple[int, ...], written: float, error: Exception) -> _File:
    name, lost = snapshots.name_in(path.name), "its rows are lost"
    if header := snapshots.header_of(path):
        run, record = header
        rows = sum(pane.get(run.stream, 0) for n, pane in record.items() if n != DROPPED)
        name, lost = run.name, f"its {rows:,} rows are lost" if rows else lost
    if name is None:
        return _File(version, None, f"left out, since {error}")
    return _File(version, None, f"{lost}, since {error}", Damaged(name, written))


def _select(files: dict[str, _File]) -> Gathered:
    """Leave out copies, replaced runs, and snapshots that cannot be merged with the rest."""
    problems = [Problem(name, file.problem) for name, file in files.items() if file.problem]
    read = [(name, file.snapshot) for name, file in files.items() if file.snapshot]
    read.sort(key=lambda each: (each[1].run.started, each[1].run.sequence))
    latest = {s.run.id: (name, s) for name, s in read}  # A file may have been copied.
    current, doubts = counting.without_replaced([s for _, s in latest.values()], time.time())
    by_file = dict(latest[snapshot.run.id] for snapshot in current)
    problems += doubts
    problems += _remove_minority(by_file, list(by_file), lambda a, b: mismatch(a.shape, b.shape))
    with_rows = [name for name, snapshot in by_file.items() if snapshot.contents.panes]
    problems += _remove_minority(by_file, with_rows, rows_mismatch)
    damaged = [file.damaged for file in files.values() if file.damaged]
    return Gathered(list(by_file.values()), sorted(problems), damaged)


def _remove_minority(
    by_file: dict[str, Snapshot], files: list[str], compare: Callable[[Contents, Contents], str]
) -> list[Problem]:
    """Keep the kind of snapshot that most live workers write.

    Failing that, it is the kind of the workers that began once all others had stopped; then that
    which most workers last wrote; then the oldest.
    """

    def differ(ours: str, theirs: str) -> str:
        return compare(by_file[ours].contents, by_file[theirs].contents)

    groups: list[list[str]] = []
    for file in files:
        group = next((group for group in groups if not differ(group[0], file)), None)
        if group is None:
            groups.append(group := [])
        group.append(file)
    voters = {*{by_file[file].run.name: file for file in files}.values()}
    live = {file for file in voters if by_file[file].status(time.time()) == "live"}

    def standing(group: list[str]) -> tuple[int, bool, int]:
        began = min(by_file[file].run.started for file in group)
        is_successor = all(by_file[file].written < began for file in {*files} - {*group})
        return len(live.intersection(group)), is_successor, len(voters.intersection(group))

    kept = max(groups, key=standing, default=[])
    problems = [
        Problem(file, f"left out, since it is unlike the others: {differ(kept[0], file)}")
        for group in groups
        if group is not kept
        for file in group
    ]
    for problem in problems:
        del by_file[problem.file]
    return problems
