"""Saved states of any kind: merging them, and reading their report."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from classtally.cli import terminal
from classtally.cli.errors import concerning
from classtally.loading import load
from classtally.report.report import Report
from classtally.report.sliced import SlicedReport
from classtally.settings import BinsSetting
from classtally.tallies.window import Window

AnyReport = Report | SlicedReport

_EPOCH = datetime.fromtimestamp(0, UTC)


def merged(paths: Sequence[str], bins: BinsSetting | None) -> Any:
    total = None
    with terminal.progress() as show:
        for done, path in enumerate(paths):
            show(f"{done:,} of {len(paths):,} files; reading {path}")
            tally = load(path)
            if bins is not None:
                with concerning(f"{path}: --bins {bins}"):
                    tally = tally.rebin(bins)
            if total is None:
                total = tally
            else:
                with concerning(f"{paths[0]} and {path}"):
                    total.merge(tally)
    return total


def report_of(tally: Any) -> AnyReport:
    """A window is read as of its last rows: by the clock, a saved one would soon be empty."""
    moment = {"at": _last_moment(tally)} if isinstance(tally, Window) and tally.count else {}
    report: AnyReport = tally.compute(**moment)
    return report


def overall(report: AnyReport) -> Report:
    return report.overall if isinstance(report, SlicedReport) else report


def _last_moment(window: Window) -> float:
    starts, now = list(window.history()), time.time()
    last = max([start for start in starts if start <= now] or starts)
    try:
        end = (_EPOCH + timedelta(seconds=last + window.step)).isoformat()
    except OverflowError:
        end = f"epoch second {last + window.step:.0f}"
    terminal.say(f"this is a window: the report covers the {window.span:g} s before {end}")
    return last + window.step / 2
