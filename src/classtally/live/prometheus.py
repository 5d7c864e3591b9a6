"""Metrics for Prometheus."""

import os
import re
from collections.abc import Iterable
from functools import partial

from classtally.alerts.watch import Watch
from classtally.errors import InputError
from classtally.extras import needs
from classtally.live.monitor import Monitor
from classtally.live.snapshots import Until
from classtally.live.sources import open_source
from classtally.live.view import View
from classtally.metrics.measurement import VALUE
from classtally.report import flat, keys
from classtally.report.base import statistics
from classtally.report.report import Report
from classtally.report.sliced import by_text, overall_of
from classtally.settings import MAX_CLASSES, whole_number
from classtally.tallies.window import AnyTally

with needs("dashboard"):
    from prometheus_client.core import GaugeMetricFamily, Metric


class Collector:
    """A tally, or a folder of snapshots, for `prometheus_client.REGISTRY.register()`.

    Args:
        prefix: starts each name.
        max_classes: of more classes, a metric has series for this many of the worst and this many
            of the largest.
        source, bins, until, watch: as in `classtally.serve`.
    """

    def __init__(
        self,
        source: AnyTally | str | os.PathLike[str] | Monitor,
        *,
        prefix: str = "classtally",
        max_classes: int = 1000,
        bins: int | None = None,
        until: Until = "now",
        watch: Watch | None = None,
    ) -> None:
        if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", prefix):
            raise InputError(
                f"prefix must be letters, digits and underscores, and not start with a digit; "
                f"{prefix!r} is not"
            )
        self._prefix = prefix
        self._max_classes = whole_number("max_classes", max_classes, 0, MAX_CLASSES)
        self._monitor = (
            source
            if isinstance(source, Monitor)
            else Monitor(open_source(source, 0, bins, until), watch)
        )

    def describe(self) -> Iterable[Metric]:
        """Lets a registry refuse a second collector with this prefix, without reading the tally."""
        return [GaugeMetricFamily(f"{self._prefix}_rows", "")]

    def collect(self) -> Iterable[Metric]:
        status, gauges = self._monitor.status(), _Gauges(self._prefix)
        gauges.add("rows", "Rows in the report", status.facts()["count"])
        gauges.add("dropped_rows", "Rows too late or too early for the window", status.dropped)
        gauges.add("ahead_rows", "Rows whose time is ahead of the clock", status.ahead)
        gauges.add("snapshot_problems", "Problems with snapshots", len(status.problems))
        if window := status.window:
            name, about = "window_end_timestamp_seconds", "When the window's last step ends"
            gauges.add(name, about, window.end, until=window.until)
        gauges.add("alerts", "Alerts that stand", len(status.alerts))
        for alert in status.alerts:
            facts = status.alert_facts(alert)
            add = partial(gauges.add, **{n: facts[n] or "" for n in ("metric", "class", "slice")})
            add("alert_start_timestamp_seconds", "When the fall began", alert.since)
            # An alert can pass from its counts to its weights, so only its levels have this label.
            add = partial(add, weighted="true" if alert.weighted else "")
            add("alert_before", "The level before the fall", alert.before)
            add("alert_now", "The level now", alert.now)
        for worker in status.workers:
            add = partial(gauges.add, worker=worker.name)
            add("worker_age_seconds", "Time since the worker's last snapshot", worker.age)
            add("worker_stale", "1 if the worker fell silent or failed", worker.stale)
            add("worker_rows", "The worker's rows in the report", worker.count)
            add("worker_runs", "The worker's runs that have a snapshot", worker.runs)
        results = status.view.answer("prometheus", self._results) if status.view else []
        return [*gauges.families.values(), *results]

    def _results(self, view: View) -> list[Metric]:
        gauges = _Gauges(self._prefix)
        whole = view.report
        self._add_overall(gauges, overall_of(whole))
        for name, report in ({} if isinstance(whole, Report) else by_text(whole)).items():
            gauges.add("slice_rows", "Rows in the slice", report.count, slice=name)
            for key in keys.shown_keys(data := statistics(report)):
                if key.metric.shown_as == "line" or key == keys.default_key(key.metric, data):
                    result = report.result(key.text(data))
                    add = partial(gauges.add, slice=name, average=result.average or "")
                    series = f"slice_{keys.name_in_keys(key.metric, data)}"
                    add(series, f"{key.metric.title} of the slice", result)
        return list(gauges.families.values())

    def _add_overall(self, gauges: _Gauges, report: Report) -> None:
        data = statistics(report)
        for (metric, _, _), result in flat.shown_results(report):
            add = partial(gauges.add, average=result.average or "")
            name, title = keys.name_in_keys(metric, data), metric.title
            add(name, f"{title} of all rows", result)
            add(f"{name}_baseline", f"{title} with no skill", result.baseline)
            if flat.has_bounds(metric):
                add(f"{name}_low", f"Lower bound on unbinned {title}", result.bounds[0])
                add(f"{name}_high", f"Upper bound on unbinned {title}", result.bounds[1])
        titles = {metric.name: metric.title for metric in flat.class_metrics(report)}
        columns = {
            metric.name: flat.class_results(report, metric).figures[VALUE]
            for metric in flat.class_metrics(report)
        }
        classes, support, most = data.settings.classes, data.support, self._max_classes
        largest = (-support).argsort(kind="stable")
        # Of equally bad classes, the larger come first.
        shown = {
            metric: {*largest[:most], *largest[values[largest].argsort(kind="stable")[:most]]}
            for metric, values in columns.items()
        }
        # Alerts join a metric with its support, so each class that is shown has one.
        shown["support"] = {*largest[:most]}.union(*shown.values())
        for name, values in (columns | {"support": support}).items():
            about = f"{titles.get(name, name)} of the class"
            for at in sorted(map(int, shown[name])):
                gauges.add(f"class_{name}", about, values[at], **{"class": str(classes[at])})


class _Gauges:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.families: dict[str, Metric] = {}

    def add(self, name: str, about: str, value: float, /, **labels: str) -> None:
        name = f"{self._prefix}_{name}"
        if name not in self.families:
            self.families[name] = GaugeMetricFamily(name, f"{about}.")
        # Prometheus takes an empty label as none, and a lone surrogate has no UTF-8.
        texts = {k: v.encode(errors="backslashreplace").decode() for k, v in labels.items() if v}
        self.families[name].add_sample(name, texts, float(value))
