"""The few figures of a report that are kept over time, for trends and changes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from classtally.kernels import Array
from classtally.metrics.arithmetic import mean_of_defined
from classtally.metrics.built_in.agreement import ACCURACY
from classtally.metrics.built_in.ranking import ROC_AUC
from classtally.metrics.built_in.rates import F1
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE, Query
from classtally.metrics.statistics import Statistics
from classtally.report.averaging import figures_by_group
from classtally.report.base import BaseReport, statistics
from classtally.report.flat import has_bounds
from classtally.report.groups import measured
from classtally.report.page.scopes import Scopes
from classtally.report.table import column_metrics
from classtally.state.state import State

# Below this, hardly a score reaches the threshold, and F1 cannot tell one slice from another.
_BLANK_F1 = 0.05


class Moment(NamedTuple):
    """The last axis of its arrays is that of scopes. With only a time, it is a gap."""

    time: float
    places: Mapping[str | None, int] = {}  # of each slice by its name; None is all rows
    averages: Mapping[Metric, Array] = {}
    classes: Mapping[Metric, Array] = {}  # of the metrics that may lead

    def value(self, metric: Metric | None, scope: str | None, cls: int | None = None) -> float:
        kept = self.averages if cls is None else self.classes
        if metric is None or metric not in kept or scope not in self.places:
            return math.nan
        return float((kept[metric] if cls is None else kept[metric][cls])[self.places[scope]])


class Trend(NamedTuple):
    moments: Sequence[Moment] = ()
    before: Moment = Moment(0)  # A change is from this one
    after: Moment = Moment(0)  # ... to this one.
    meaning: str = ""  # of a moment
    change_meaning: str = ""

    def line(self, metric: Metric | None, scope: str | None, cls: int | None = None) -> list[float]:
        return [moment.value(metric, scope, cls) for moment in self.moments]

    def change(self, metric: Metric | None, scope: str | None, cls: int | None = None) -> float:
        return self.after.value(metric, scope, cls) - self.before.value(metric, scope, cls)


def shown_metrics(report: BaseReport) -> list[Metric]:
    """The metrics that each class has. The first one leads: it ranks the classes and slices."""
    metrics = column_metrics(report)
    is_blank = F1 in metrics and ROC_AUC in metrics and not report.f1() >= _BLANK_F1
    lead = ROC_AUC if is_blank else F1
    return sorted(metrics, key=lambda metric: (metric is not lead, has_bounds(metric)))


def headline_metrics(shown: list[Metric]) -> list[Metric]:
    return shown + [ACCURACY] * (F1 in shown)


def moment_of(time: float, scopes: Scopes) -> Moment:
    if not scopes.overall.count:
        return Moment(time)
    data, metrics = statistics(scopes.overall), column_metrics(scopes.overall)
    states = [data.state, *([scopes.sliced] if scopes.sliced else [])]
    averages, classes = {}, {}
    for metric in headline_metrics(metrics):
        if metric in (F1, ROC_AUC):
            values = np.hstack([_by_class(metric, state) for state in states])
            averages[metric] = values[1].copy() if data.is_binary else mean_of_defined(values.T)
            classes[metric] = values.astype(np.float32)
        else:
            averages[metric] = np.hstack([figures_by_group(metric, s)[VALUE] for s in states])
    places = {name: at for at, name in enumerate([None, *scopes.groups])}
    return Moment(time, places, averages, classes)


def _by_class(metric: Metric, state: State) -> Array:
    """Values, as (classes, groups)."""

    def measure(data: Statistics) -> Array:
        found = metric.formula(data, Query("macro", range(len(state.settings.classes)))).per_class
        assert found is not None
        return np.asarray(found[VALUE]).T

    return measured(metric, state, measure)
