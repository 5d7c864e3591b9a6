"""A snapshot file: an ordinary saved tally, with one more field that says who wrote it."""

import hashlib
import re
from pathlib import Path
from typing import Any, NamedTuple

from classtally import codec
from classtally.codec import Section
from classtally.errors import FormatError
from classtally.kernels import Array
from classtally.live.panes import Contents, Pane, panes_of
from classtally.state.groups import Losses
from classtally.tallies import base

SUFFIX = ".tally"

_STATES = ("live", "finished", "failed")
_LONGEST_STEM = 40
_MISSED_SNAPSHOTS = 3
_GRACE_SECONDS = 2.0


class Run(NamedTuple):
    """One life of a worker."""

    id: str
    name: str
    started: float
    sequence: int = 0  # of its snapshots
    period: float = 0.0  # the seconds from one snapshot to the next
    state: str = "live"
    replaces: tuple[str, ...] = ()  # earlier runs, whose rows this one's tally holds


class Snapshot(NamedTuple):
    run: Run
    contents: Contents
    written: float

    def status(self, now: float) -> str:
        """The run's state, or "stale" if it fell silent without saying why."""
        patience = _MISSED_SNAPSHOTS * self.run.period + _GRACE_SECONDS
        silent = self.run.state == "live" and now - self.written > patience
        return "stale" if silent else self.run.state


def path_of(directory: Path, name: str, run_id: str) -> Path:
    return directory / f"{_stem(name)}.{run_id}{SUFFIX}"


def runs_named(directory: Path, name: str) -> list[str]:
    """The ids of this worker's runs that have a file."""
    pattern = re.compile(rf"{_stem(name)}\.([0-9a-f]+){re.escape(SUFFIX)}")
    return [found[1] for path in directory.iterdir() if (found := pattern.fullmatch(path.name))]


def encode(run: Run, contents: Contents) -> bytes:
    arrays: dict[str, Array] = {}
    fields = base.dump(contents.whole(), Section(arrays))
    stamps = {str(number): pane.stamp for number, pane in contents.panes.items()}
    return codec.encode(fields | {"run": run._asdict() | {"stamps": stamps}}, arrays)


def decode(data: bytes, written: float, earlier: Snapshot | None) -> Snapshot:
    """A window's panes that have not changed since `earlier` are taken from there."""
    with codec.decode(data) as (fields, section):
        run, stamps = _read_run(fields)
        known = earlier.contents.panes if earlier and earlier.run.id == run.id else {}
        kept = {n: pane for n, pane in known.items() if stamps.get(str(n)) == pane.stamp}
        if kept and fields.get("kind") == "window":
            saved = zip(*(codec.field(fields, k, list) for k in ("numbers", "panes")), strict=False)
            fields["panes"] = [p for n, p in saved if type(n) is not int or n not in kept]
            fields["numbers"] = [
                n for n in fields["numbers"] if type(n) is not int or n not in kept
            ]
        tally: Any = base.load(fields, section)
        if kept:
            (section / "panes").discard()
    panes = {n: Pane(codec.field(stamps, str(n), int), rows) for n, rows in panes_of(tally).items()}
    losses = tally._ledger.losses if tally.kind == "window" else Losses()
    contents = Contents(tally.empty_like(), panes | kept, losses)
    return Snapshot(run, contents, written)


def _read_run(fields: dict[str, Any]) -> tuple[Run, dict[str, Any]]:
    if "run" not in fields:
        raise FormatError(
            "this tally was saved, not published, so its rows may be in a snapshot too; move it "
            "out of the folder, or write it with a Publisher"
        )
    kinds = str, str, float, int, float, str, list
    saved = fields["run"]
    *values, replaces = (codec.field(saved, *each) for each in zip(Run._fields, kinds, strict=True))
    run = Run._make((*values, tuple(replaces)))
    is_sound = run.state in _STATES and all(type(each) is str for each in replaces)
    codec.require(is_sound, "its run is wrong")
    return run, codec.field(saved, "stamps", dict)


def _stem(name: str) -> str:
    """Safe on any file system, and different for names that differ only in case or symbols."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:_LONGEST_STEM] or "worker"
    return f"{readable}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:12]}"
