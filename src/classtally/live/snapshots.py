"""Snapshot files. Each is an ordinary saved tally, with one more field that says who wrote it."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from classtally import codec
from classtally.errors import FormatError
from classtally.tallies import publishing
from classtally.tallies.origins import Record, load_record
from classtally.tallies.publishing import Contents, Pane

Until = Literal["now", "newest"]  # where a window ends

SUFFIX = ".tally"
EVERY_SNAPSHOT = 1 << 53  # a sequence number that no run reaches

_STATES = ("live", "finished", "failed")
_LONGEST_STEM = 40
_MISSED_SNAPSHOTS = 3
_GRACE_SECONDS = 2.0
# Early in a run, kernels may be compiled while the tally is locked.
_COLD_START_SECONDS = 60.0


class Run(NamedTuple):
    """One life of a worker: one publisher in one process, which writes one file."""

    id: str
    name: str
    started: float
    sequence: int = 0  # the number of this snapshot
    period: float = 0.0  # the seconds from one snapshot to the next
    state: str = "live"
    stream: str = ""  # its tally's own; see tallies/origins.py. Format version 1 has none.
    was_reset: bool = False  # whether it gave up rows that it had published, with replace=None
    replaces: Mapping[str, int] = {}  # earlier runs by id, and the last snapshot seen of each

    def status(self, written: float, now: float) -> str:
        """Its state; or "stale" if its snapshot is so old that it must have fallen silent."""
        patience = _MISSED_SNAPSHOTS * self.period + _GRACE_SECONDS
        patience += _COLD_START_SECONDS if written - self.started < _COLD_START_SECONDS else 0
        return "stale" if self.state == "live" and now - written > patience else self.state


class Snapshot(NamedTuple):
    run: Run
    contents: Contents
    written: float  # in epoch seconds

    def status(self, now: float) -> str:
        return self.run.status(self.written, now)

    def holds_from(self, first: int) -> bool:
        """Whether it has the rows of all its panes from this number on."""
        return not any(pane.is_outline for n, pane in self.contents.panes.items() if n >= first)

    def trimmed(self, first: int) -> Snapshot:
        """A copy in which the panes before this number have let their arrays go."""
        panes = self.contents.panes
        old = {n: pane.outline() for n, pane in panes.items() if n < first and not pane.is_outline}
        return (
            self._replace(contents=self.contents._replace(panes={**panes, **old})) if old else self
        )


class Problem(NamedTuple):
    """Why the totals may not be those of all published rows."""

    file: str
    reason: str


class Damaged(NamedTuple):
    """A run whose file cannot be read."""

    name: str
    written: float


def span_of(snapshots: list[Snapshot], until: Until, now: float) -> range:
    """The numbers of the panes that their report covers."""
    if not snapshots:
        return range(0)
    panes = {n for each in snapshots for n in each.contents.panes} if until == "newest" else ()
    return publishing.span_at(snapshots[0].contents.shape, now, panes)


def file_name(run: Run) -> str:
    return f"{stem(run.name)}.{run.id}{SUFFIX}"


def name_in(file: str) -> str | None:
    """What is left of the worker's name in that of a run's file."""
    found = re.fullmatch(rf"(.+)-[0-9a-f]{{12}}\.[0-9a-f]{{16}}\{SUFFIX}", file)
    return found[1] if found else None


def stem(name: str) -> str:
    """Safe on any file system, and different for names that differ only in case or symbols."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:_LONGEST_STEM] or "worker"
    return f"{readable}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:12]}"


def encode(run: Run, contents: Contents) -> bytes:
    stamps = {str(number): pane.stamp for number, pane in contents.panes.items()}
    return contents.encode({"run": run._asdict() | {"stamps": stamps}})


def decode(data: bytes, written: float, earlier: Snapshot | None) -> Snapshot:
    """Settings and panes that have not changed since `earlier` are taken from there."""
    with codec.decode(data) as (fields, section):
        run, record = read_header(fields)
        stamps = codec.field(fields["run"], "stamps", dict)
        before = earlier.contents if earlier and earlier.run.id == run.id else None
        known, like = (before.panes, before.shape) if before else ({}, None)
        kept = {n: pane for n, pane in known.items() if stamps.get(str(n)) == pane.stamp}
        shape, read = publishing.decode(fields, section, kept, like)
    panes = {n: Pane(codec.field(stamps, str(n), int), rows) for n, rows in read.states.items()}
    return Snapshot(run, Contents(shape, panes | kept, read.losses, record), written)


def header_of(path: Path) -> tuple[Run, Record] | None:
    """A file's run and record, without reading its rows; None if it cannot be read."""
    try:
        return read_header(codec.read_fields(path))
    except FormatError, OSError:
        return None


def read_header(fields: Any) -> tuple[Run, Record]:
    """Who wrote a snapshot, and which published rows it holds."""
    if not (saved := codec.field(fields, "run", dict, default=None)):
        raise FormatError(
            "this tally was saved, not published, so its rows may be in a snapshot too; move it "
            "out of the folder, or write it with a Publisher"
        )
    if fields.get("version") == 1:
        replaced = map(str, codec.field(saved, "replaces", list))
        saved = Run._field_defaults | saved | {"replaces": dict.fromkeys(replaced, EVERY_SNAPSHOT)}
    kinds = str, str, float, int, float, str, str, bool, dict
    run = Run._make(codec.field(saved, *each) for each in zip(Run._fields, kinds, strict=True))
    is_sound = run.state in _STATES and all(type(each) is int for each in run.replaces.values())
    codec.require(is_sound, "its run is wrong")
    return run, load_record(fields)
