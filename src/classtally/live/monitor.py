"""Adding up the workers' snapshots, for the page, the JSON report and Prometheus alike."""

import math
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from classtally.alerts.alert import NO_ROWS, Alert
from classtally.alerts.watch import Watch, check_panes
from classtally.errors import InputError, UnavailableError
from classtally.inputs.keys import Key, key_texts
from classtally.live import counting, workers
from classtally.live.snapshots import Problem, Snapshot, Until, span_of
from classtally.live.sources import Source
from classtally.live.view import RunPane, View
from classtally.live.workers import Worker
from classtally.report.flat import for_json
from classtally.tallies.publishing import span_at, start_of
from classtally.tallies.window import Window

# Each check of a total is a step, and steps must not be as short as polls can be.
_SECONDS_BETWEEN_CHECKS_OF_TOTALS = 5.0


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
    alerts: Sequence[Alert] = ()
    closed: Sequence[Alert] = ()
    watching_since: float | None = None
    slice_names: Mapping[Key, str] = {}

    def alert_facts(self, alert: Alert) -> dict[str, Any]:
        """An alert as JSON values, with its class and slice named as in the report's keys."""
        name = self.slice_names.get(alert.slice) or key_texts([alert.slice])[0]
        return {
            "metric": alert.metric,
            "class": None if alert.cls is None else str(alert.cls),
            "slice": name if alert.in_slice else None,
            "since": alert.since,
            "until": alert.until,
            "before": alert.before,
            "now": alert.now,
            "weighted": alert.weighted,
        }

    def facts(self) -> dict[str, Any]:
        """The keys that /api/report and /api/page share."""
        return {
            "count": sum(worker.count for worker in self.workers),
            "dropped": self.dropped,
            "ahead": self.ahead,
            "window": self.window and self.window._asdict(),
            "workers": [dict(vars(worker)) for worker in self.workers],
            "problems": [problem._asdict() for problem in self.problems],
            "watching_since": self.watching_since,
        }

    def report(self, per_class: bool) -> dict[str, Any]:
        """The answer of /api/report."""

        def metrics(view: View) -> dict[str, float | None]:
            return for_json(view.report.to_dict(per_class))

        def listed(alerts: Sequence[Alert]) -> list[dict[str, Any]]:
            return [
                self.alert_facts(a)
                | {"related": listed(a.related), "related_count": a.related_count}
                for a in alerts
            ]

        found = self.view.answer(("metrics", per_class), metrics) if self.view else {}
        alerts = {"alerts": listed(self.alerts), "closed_alerts": listed(self.closed)}
        return self.facts() | alerts | {"metrics": found}


class Monitor:
    """Gives the current Status of a source. Any thread may call it."""

    def __init__(self, source: Source, watch: Watch | None = None) -> None:
        if not isinstance(watch, Watch | None):
            raise InputError(f"watch must be a Watch, such as Watch(min_fall=0.02), not {watch!r}")
        self.watch = watch or Watch()
        self._alerts: list[Alert] = []
        self._unwatched: list[Problem] = []
        self._checked = -math.inf
        self.title = source.title
        self._source = source
        self._lock = threading.Lock()
        self._view: View | None = None
        self._seen: object = None

    def status(self) -> Status:
        with self._lock:
            snapshots, problems, damaged = self._source.gather()
            now = time.time()
            if not snapshots:
                self._view = self._seen = None
                return Status(None, workers.listed([], damaged, {}, now), problems, 0, 0, 0)
            shape, span = snapshots[0].contents.shape, span_of(snapshots, self._source.until, now)
            snapshots, overlaps = counting.count_once(snapshots, span, now)
            by_run = {each.run.id: _run_panes(each, span, now) for each in snapshots}
            run_panes = [each for several in by_run.values() for each in several]
            seen = snapshots[0].run.id, span, {each.key for each in run_panes}
            if seen != self._seen or not self._view:
                self._view, self._seen = View(shape, run_panes, span, now, self._view), seen
            view = self._view
            self._check(view, now)
            alerts, problems = self._alerts, problems + overlaps + self._unwatched
        if all(each.status(now) == "finished" for each in snapshots):  # No more rows are due.
            alerts = [alert for alert in alerts if alert.metric != NO_ROWS or alert.in_slice]
        panes = [each for snapshot in snapshots for each in snapshot.contents.panes.items()]
        outside = sum(pane.rows.count for number, pane in panes if number not in span)
        future = max(span.stop, span_at(shape, now).stop)
        ahead = sum(pane.rows.count for number, pane in panes if number >= future)
        counts = {run: sum(each.rows.count for each in own) for run, own in by_run.items()}
        listed, window = workers.listed(snapshots, damaged, counts, now), None
        if isinstance(shape, Window):
            ends = start_of(shape, span.start), start_of(shape, span.stop)
            window = Period(self._source.until, *ends)
        closed = self.watch.closed
        names = view.answer("names", lambda view: view.slice_names) if alerts or closed else {}
        watched = alerts, closed, self.watch.since, names
        dropped = counting.dropped_rows(snapshots)
        return Status(view, listed, problems, dropped, ahead, outside, window, *watched)

    def _check(self, view: View, now: float) -> None:
        is_window = isinstance(view.shape, Window)
        if not is_window and 0 <= now - self._checked < _SECONDS_BETWEEN_CHECKS_OF_TOTALS:
            return
        self._checked, are_late = now, self._source.until == "newest"
        try:
            with view.in_use():
                self._alerts = check_panes(self.watch, view.shape, view.panes, now, are_late)
        except UnavailableError as error:
            self._alerts, self._unwatched = [], [Problem("alerts", f"they are off: {error}")]
        else:
            self._unwatched = []


def _run_panes(snapshot: Snapshot, span: range, now: float) -> list[RunPane]:
    is_live = snapshot.status(now) == "live"
    return [
        RunPane(number, (snapshot.run.id, number, pane.stamp), pane.rows, is_live)
        for number, pane in snapshot.contents.panes.items()
        if number in span and not pane.is_outline
    ]
