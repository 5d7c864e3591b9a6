"""`classtally merge` and `report`: loads and merges saved tallies, sliced ones and windows."""

import time
from argparse import Namespace
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from classtally.cli import paths, terminal
from classtally.cli.classes import slice_value
from classtally.cli.errors import CommandError, concerning
from classtally.inputs.keys import Key
from classtally.loading import load
from classtally.report.report import Report
from classtally.report.sliced import SlicedReport
from classtally.state.calibration import Calibration
from classtally.state.histograms import Histograms
from classtally.tallies.base import merge
from classtally.tallies.publishing import panes_of, span_at, start_of
from classtally.tallies.sliced import Sliced
from classtally.tallies.window import Window

AnyReport = Report | SlicedReport

_EPOCH = datetime.fromtimestamp(0, UTC)


def merged(options: Namespace) -> Any:
    """One tally with the rows of all the files."""
    files = options.files
    copies = {} if options.allow_copies else paths.copies(files)
    total: Any = None
    rows, notes = 0, []
    largest: Any = None
    largest_path = ""
    with terminal.progress() as show:
        for done, path in enumerate(files):
            show(f"{done:,} of {len(files):,} files; reading {path}")
            tally = load(path)
            rows += tally.count
            if path in copies and tally.count:
                if _has_scores(tally):
                    raise paths.copy_error(path, copies[path])
                # Different rows often give the same confusion matrix.
                notes.append(f"{path}: has the same counts as {copies[path]}; both are counted")
            if options.bins is not None:
                with concerning(f"{path}: --bins {options.bins}"):
                    tally = tally.rebin(options.bins)
            if largest is None or tally.count > largest.count:
                largest, largest_path = tally.copy(), path
            if total is None:
                total = tally
            else:
                with concerning(f"{files[0]} and {path}"):
                    total.merge(tally)
    if len(files) > 2 and not options.allow_copies and _is_half_of(largest, total):
        raise CommandError(
            f"{largest_path}: holds just the rows of the other files, which would count twice; "
            "leave it out, or pass --allow-copies"
        )
    if isinstance(total, Sliced) and len(files) > 1:
        notes += _check_keys_are_spelled_alike(total, files)
    if isinstance(total, Window) and total.count < rows:
        notes.append(f"{rows - total.count:,} of {rows:,} rows are too old for the merged window")
    for note in notes:
        terminal.say(note)
    return total


def report_of(tally: Any) -> AnyReport:
    """A window is read as of its last rows: by the clock, a saved one would soon be empty."""
    is_window = isinstance(tally, Window) and tally.count
    report: AnyReport = _last_span(tally) if is_window else tally.compute()
    return report


def _last_span(tally: Window) -> Any:
    span = span_at(tally, time.time(), panes_of(tally))
    report, stop = tally.compute(at=start_of(tally, span[-1])), start_of(tally, span.stop)
    try:
        end = (_EPOCH + timedelta(seconds=stop)).isoformat()
    except OverflowError:
        end = f"epoch second {stop:.0f}"
    terminal.say(
        f"this is a window: the report covers the {tally.span:g} s before {end}, with "
        f"{report.count:,} of the {tally.count:,} rows held"
    )
    return report


def _is_half_of(tally: Any, total: Any) -> bool:
    """Whether the total is its rows twice, as when a glob takes in an earlier merge's output."""
    if not tally.count or 2 * tally.count != total.count or not _has_scores(tally):
        return False
    return bool(merge([tally, tally]) == total)


def _has_scores(tally: Any) -> bool:
    """Whether it holds more than counts, which different rows can share by chance."""
    return any(Histograms in s.parts or Calibration in s.parts for s in panes_of(tally).values())


def _check_keys_are_spelled_alike(total: Sliced, files: Iterable[str]) -> list[str]:
    """Refuse a slice that is 1 in some shards and 1.0 in the rest, as it would be cut in two.

    Empty text and None may well be two slices, so for them it only gives a note.
    """
    firsts: dict[tuple[str, str], Key] = {}
    clashes = []
    for column, key in _keys_of_columns(total):
        first = firsts.setdefault((column, "" if key is None else slice_value(str(key))), key)
        if first != key:
            clashes.append((column, first, key))
    for path in files:
        # A shard that has both tells them apart on purpose.
        own = _keys_of_columns(load(path)) if clashes else {}
        clashes = [(c, a, b) for c, a, b in clashes if (c, a) not in own or (c, b) not in own]
    for column, first, key in clashes:
        if None not in (first, key):
            raise CommandError(
                f"the {column or 'slice'} {first!r} of some shards is {key!r} in others; spell it "
                "one way in all, or score their files in one command"
            )
    return ["some shards have the key '' and others None; they stay two slices"] if clashes else []


def _keys_of_columns(tally: Sliced) -> dict[tuple[str, Key], None]:
    """Each column's name with each of its keys, in order. A sole column is called ""."""
    reports = tally.compute()
    if len(reports.columns) < 2:
        return dict.fromkeys(("", key) for key in reports)
    columns = zip(reports.columns, zip(*reports, strict=True), strict=True)
    return dict.fromkeys((name, key) for name, keys in columns for key in keys)
