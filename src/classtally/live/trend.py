"""The few figures of a report that are kept over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from classtally.kernels import Array
from classtally.metrics.built_in.agreement import ACCURACY
from classtally.metrics.built_in.rates import F1
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE
from classtally.report.base import statistics
from classtally.report.flat import class_results, has_bounds
from classtally.report.report import Report
from classtally.report.result import Result
from classtally.report.sliced import SlicedReport, by_text
from classtally.report.table import column_metrics

MOST_MOMENTS = 120

_FEWEST_MOMENTS = 8
_MOST_FIGURES = 1 << 22
_LOOK_BACK_SECONDS = 60


@dataclass(frozen=True)
class Glance:
    """Of one report. Its classes are measured by the first of the shown metrics."""

    count: int
    headline: dict[Metric, float]
    classes: Array


class Moment(NamedTuple):
    time: float
    glances: dict[str | None, Glance]  # by slice; None stands for all rows


class Trend(NamedTuple):
    moments: Sequence[Moment]
    before: Moment | None  # A change is from this one
    after: Moment | None  # ... to this one.
    meaning: str  # of a moment
    change_meaning: str


def shown_metrics(report: Report) -> list[Metric]:
    """Count metrics before curves. The first is the one that ranks classes and slices."""
    return sorted(column_metrics(report), key=lambda metric: (metric is not F1, has_bounds(metric)))


def headline(report: Report) -> dict[Metric, Result]:
    metrics = shown_metrics(report)
    return {metric: report.result(metric) for metric in metrics + [ACCURACY] * (F1 in metrics)}


def scopes(report: Report | SlicedReport) -> dict[str | None, Report]:
    """The report of all rows, under None, and that of each slice."""
    if isinstance(report, Report):
        return {None: report}
    return dict([(None, report.overall), *by_text(report).items()])


def moment_of(time: float, report: Report | SlicedReport, column: str | None = None) -> Moment:
    report = report.by(column) if column and isinstance(report, SlicedReport) else report
    return Moment(time, {name: _glance(each) for name, each in scopes(report).items()})


def _glance(report: Report) -> Glance:
    metrics, support = shown_metrics(report), statistics(report).support
    values = class_results(report, metrics[0]).figures[VALUE] if metrics else support * np.nan
    averages = {metric: result.value for metric, result in headline(report).items()}
    return Glance(report.count, averages, values.astype(np.float32))


class History:
    """The moments of a growing total. When it is full, every other one goes."""

    def __init__(self) -> None:
        self._moments: list[Moment] = []
        self._gap = 1.0

    def trend_to(self, now: Moment) -> Trend:
        earlier = [moment for moment in self._moments if moment.time < now.time]
        is_due = not self._moments or now.time - self._moments[-1].time >= self._gap
        if is_due and now.glances[None].count:
            self._moments.append(now)
        figures = sum(glance.classes.size for glance in now.glances.values())
        if len(self._moments) > min(max(_MOST_FIGURES // figures, _FEWEST_MOMENTS), MOST_MOMENTS):
            self._moments = self._moments[::2]
            self._gap = (now.time - self._moments[0].time) / len(self._moments)
        target = now.time - _LOOK_BACK_SECONDS
        before = min(earlier, key=lambda moment: abs(moment.time - target), default=None)
        change = f"over the last {duration(now.time - before.time)}" if before else ""
        moments, pause = earlier[:1] or [now], max(_LOOK_BACK_SECONDS, 4 * self._gap)
        for last, moment in pairwise([*earlier, now]):  # A long time with no rows breaks the line.
            moments += [Moment(last.time + 1, {})] * (moment.time - last.time > pause) + [moment]
        return Trend(moments, before, now, "all rows up to each moment", change)


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
