"""Adding up the workers' snapshots, for the page, the JSON report and Prometheus alike."""

import threading
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from classtally.live import counting
from classtally.live.snapshots import Problem, Snapshot, Until, span_of
from classtally.live.sources import Source
from classtally.live.view import RunPane, View
from classtally.report.flat import for_json
from classtally.tallies.publishing import span_at, start_of
from classtally.tallies.window import Window


@dataclass(frozen=True)
class Worker:
    """All the runs of one name. Its status is that of the run that wrote last."""

    name: str
    status: str  # "live", "stale", "finished" or "failed"
    stale: bool  # whether it is stale or failed
    age: float  # the seconds since its last snapshot
    count: int
    runs: int


class Period(NamedTuple):
    """The time that a window's report covers, in epoch seconds."""

    until: Until
    start: float
    end: float


class Status(NamedTuple):
    """All that the server knows at one moment."""

    view: View | None  # None until there is a snapshot
    workers: list[Worker]
    problems: list[Problem]
    dropped: int  # rows that came too late, or too far ahead, for a window to keep
    ahead: int  # rows that windows hold in panes that the clock has not reached
    outside: int  # rows that windows hold from before or after their span
    window: Period | None = None

    def facts(self) -> dict[str, Any]:
        """The keys that /api/report and /api/page share."""
        return {
            "count": sum(worker.count for worker in self.workers),
            "dropped": self.dropped,
            "ahead": self.ahead,
            "window": self.window and self.window._asdict(),
            "workers": [dict(vars(worker)) for worker in self.workers],
            "problems": [problem._asdict() for problem in self.problems],
        }

    def report(self, per_class: bool) -> dict[str, Any]:
        """The answer of /api/report."""

        def metrics(view: View) -> dict[str, float | None]:
            return for_json(view.report.to_dict(per_class))

        found = self.view.answer(("metrics", per_class), metrics) if self.view else {}
        return self.facts() | {"metrics": found}


class Monitor:
    """Gives the current Status of a source. Any thread may call it."""

    def __init__(self, source: Source) -> None:
        self.title = source.title
        self._source = source
        self._lock = threading.Lock()
        self._view: View | None = None
        self._seen: object = None

    def status(self) -> Status:
        with self._lock:
            snapshots, problems = self._source.gather()
            if not snapshots:
                self._view = self._seen = None
                return Status(None, [], problems, 0, 0, 0)
            now, shape = time.time(), snapshots[0].contents.shape
            span = span_of(snapshots, self._source.until, now)
            snapshots, overlaps = counting.count_once(snapshots, span, now)
            run_panes = [each for snapshot in snapshots for each in _run_panes(snapshot, span, now)]
            seen = snapshots[0].run.id, {each.key for each in run_panes}
            if seen != self._seen:
                self._view, self._seen = View(shape, run_panes, now, self._view), seen
            view = self._view
        panes = [each for snapshot in snapshots for each in snapshot.contents.panes.items()]
        outside = sum(pane.rows.count for number, pane in panes if number not in span)
        future = max(span.stop, span_at(shape, now).stop)
        ahead = sum(pane.rows.count for number, pane in panes if number >= future)
        dropped = counting.dropped_rows(snapshots)
        workers, window = _workers(snapshots, span, now), None
        if isinstance(shape, Window):
            ends = start_of(shape, span.start), start_of(shape, span.stop)
            window = Period(self._source.until, *ends)
        return Status(view, workers, problems + overlaps, dropped, ahead, outside, window)


def _run_panes(snapshot: Snapshot, span: range, now: float) -> list[RunPane]:
    is_live = snapshot.status(now) == "live"
    return [
        RunPane(number, (snapshot.run.id, number, pane.stamp), pane.rows, is_live)
        for number, pane in snapshot.contents.panes.items()
        if number in span and not pane.is_outline
    ]


def _workers(snapshots: list[Snapshot], span: range, now: float) -> list[Worker]:
    by_name: dict[str, list[Snapshot]] = {}
    for snapshot in snapshots:
        by_name.setdefault(snapshot.run.name, []).append(snapshot)
    workers = []
    for name, runs in sorted(by_name.items()):
        last = max(runs, key=lambda snapshot: (snapshot.written, snapshot.run.started))
        status, age = last.status(now), round(max(now - last.written, 0.0), 3)
        count = sum(each.rows.count for run in runs for each in _run_panes(run, span, now))
        workers.append(Worker(name, status, status in ("stale", "failed"), age, count, len(runs)))
    return workers
