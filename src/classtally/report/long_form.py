"""Results in long form, one row a value, for `to_frame()`.

The values of all slices are measured at once. Only intervals, and metrics that are functions of a
report, take a report for each slice.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from classtally.errors import UnavailableError
from classtally.inputs.keys import Key, key_order
from classtally.kernels import Array
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import HIGH, LOW, VALUE
from classtally.metrics.statistics import Statistics
from classtally.metrics.trials import UNBOUNDED
from classtally.report import flat, keys
from classtally.report.averaging import query_of
from classtally.report.base import BaseReport, statistics
from classtally.report.data_frames import Coded, Columns, Library, as_frame, check_library, stacked
from classtally.report.flat_differences import shared_keys
from classtally.report.groups import cells_of_group, figures_of, measured
from classtally.report.result import quietly
from classtally.report.sampling import has_one_id
from classtally.settings import Name
from classtally.state.keys import NO_KEYS
from classtally.state.state import State

_EPOCH = datetime.fromtimestamp(0, UTC)
_FIGURES = "value", "baseline", "low", "high", "support"
_SUPPORT = len(_FIGURES) - 1


class Request(NamedTuple):
    """The checked arguments of `to_frame`."""

    per_class: bool
    metrics: list[Metric | str] | None
    intervals: bool | None


class HasFrame(ABC):
    """The base of reports, comparisons and a window's history."""

    def to_frame(
        self,
        per_class: bool = False,
        *,
        metrics: flat.Metrics | None = None,
        intervals: bool | None = None,
        library: Library = "pandas",
    ) -> Any:
        """The results as a data frame, one row a value.

        Its columns are metric, average, cls, value, baseline, low and high (the bounds), ci_low and
        ci_high (the 95% interval, or NaN), support and rows. A comparison has the difference as its
        value, and new, old, p_value and paired in place of baseline. Slices come in turn, each with
        its key in the first columns; for all rows, see `overall`. A history's panes come in turn
        too, each with its `start` in UTC.

        Args:
            per_class: add each class's values.
            metrics: just these Metrics and keys, such as "recall/macro".
            intervals: whether to fill the intervals. By default it does for a comparison, and for a
                tally with `intervals=True`.
            library: "pandas", "polars" or "arrow".

        >>> import classtally as ct
        >>> report = ct.evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> report.to_frame(metrics=["roc_auc", "recall"])[["metric", "value", "baseline"]]
            metric  value  baseline
        0  roc_auc   0.75      0.50
        1   recall   0.50      0.25
        """
        check_library(library)
        flat.check_per_class(per_class)
        metrics = None if metrics is None else flat.listed(metrics)
        return as_frame(self._frame_columns(Request(per_class, metrics, intervals)), library)

    @abstractmethod
    def _frame_columns(self, request: Request) -> Columns:
        """The columns of `to_frame`."""


class _Entry(NamedTuple):
    """One result, or one metric's results for several classes."""

    metric: Metric
    average: str = "auto"
    classes: Sequence[Name] | None = None


@quietly()
def of_report(report: BaseReport, request: Request) -> Columns:
    data = statistics(report)
    entries = _entries(data, keys.shown_keys(data), request)
    figures = _figures_of_report(report, entries)[:, None]
    evidence = _evidence([report] if _has_intervals(request, data) else [], entries, figures, 2)
    return _labels(data, entries, 1) | _report_columns(figures, evidence, np.array([data.count]))


@quietly()
def of_slices(state: State, request: Request) -> Columns:
    state = state.for_report()
    data, (slices, order) = Statistics(state), _slice_columns(state)
    entries = _entries(data, keys.shown_keys(data), request)
    figures = _figures_of_groups(state, entries).take(order, axis=1)
    evidence = np.full((2, *figures.shape[1:]), np.nan)
    if _has_intervals(request, data):
        evidence = _intervals_of_groups(state, order, entries, figures)
    columns = _report_columns(figures, evidence, state.counts.take(order))
    return _beside(slices, _labels(data, entries, order.size) | columns, figures.shape[2])


@quietly()
def of_comparisons(
    overall: Any, slices: Mapping[Key, Any] | None, columns: Sequence[str], request: Request
) -> Columns:
    """The frame of a Comparison; or of its `slices`, whose keys have these `columns`."""
    data, each = statistics(overall.new), [overall] if slices is None else [*slices.values()]
    entries = _entries(data, shared_keys(overall.new, overall.old), request)
    new, old = np.empty((2, len(_FIGURES), len(each), _count(entries)))
    for at, comparison in enumerate(each):
        new[:, at] = _figures_of_report(comparison.new, entries)
        old[:, at] = _figures_of_report(comparison.old, entries)
    evidence = _evidence(
        each if flat.wants_intervals(request.intervals, True) else [], entries, new, 3
    )
    with np.errstate(invalid="ignore"):  # Both may be infinite.
        numbers = {
            "value": new[VALUE] - old[VALUE],
            "new": new[VALUE],
            "old": old[VALUE],
            "low": new[LOW] - old[HIGH],
            "high": new[HIGH] - old[LOW],
        }
    numbers |= dict(zip(("ci_low", "ci_high", "p_value"), evidence, strict=True))
    frame = _labels(data, entries, len(each)) | {name: a.ravel() for name, a in numbers.items()}
    frame["paired"] = np.array([c.paired for c in each], bool).repeat(new.shape[2])
    frame["support"] = new[_SUPPORT].ravel()
    frame["rows"] = np.array([c.new.count for c in each], np.int64).repeat(new.shape[2])
    return frame if slices is None else _beside(_coded(columns, [*slices]), frame, new.shape[2])


def of_history(states: Mapping[float, State], empty: State, request: Request) -> Columns:
    """The frame of `states`, by their start. `empty` gives the columns if there are none."""
    pieces = []
    for start, state in (states or {0.0: empty}).items():
        frame = of_slices(state, request) if state.keys else of_report(BaseReport(state), request)
        rows = len(frame["value"])
        when = Coded([_EPOCH + timedelta(seconds=start)], np.zeros(rows, np.intp))
        pieces.append({"start": when} | frame)
    if states:
        return stacked(pieces)
    return {
        n: c._replace(codes=c.codes[:0]) if isinstance(c, Coded) else c[:0]
        for n, c in pieces[0].items()
    }


def _entries(data: Statistics, usual: list[keys.Key], request: Request) -> list[_Entry]:
    """The same results as `to_dict()` has for these arguments."""
    if request.metrics is None:
        chosen = usual
        by_class = [key.metric for key in usual if key.metric.shown_as != "line"]
    else:
        own = [each for each in request.metrics if isinstance(each, Metric)]
        chosen = [
            keys.parse(each, data, own) if isinstance(each, str) else keys.Key(each)
            for each in request.metrics
        ]
        by_class = [key.metric for key in chosen if key.metric.averages]
    whole = dict.fromkeys(by_class if request.per_class else ())
    entries = [
        _Entry(key.metric, key.average, None if key.cls is None else (key.cls,))
        for key in chosen
        if key.cls is None or key.metric not in whole
    ]
    return entries + [_Entry(metric, classes=data.settings.classes) for metric in whole]


def _count(entries: Sequence[_Entry]) -> int:
    return sum(len(entry.classes or [None]) for entry in entries)


def _labels(data: Statistics, entries: Sequence[_Entry], groups: int) -> Columns:
    rows: list[tuple[str, str | None, Name | None]] = []
    for metric, average, classes in entries:
        name = keys.name_in_keys(metric, data)
        if classes:
            rows += [(name, "class", cls) for cls in classes]
            continue
        kind = query_of(metric, data, average, None).average
        rows.append((name, kind, data.settings.classes[1] if kind == "binary" else None))
    codes = np.tile(np.arange(len(rows)), groups)
    names = "metric", "average", "cls"
    return {name: Coded([row[at] for row in rows], codes) for at, name in enumerate(names)}


def _measure(data: Statistics, entry: _Entry) -> Array:
    """An entry's figures and support as (5, results), and then any axis of groups."""
    query = query_of(entry.metric, data, entry.average, entry.classes)
    found = entry.metric.formula(data, query)
    if entry.classes or query.average == "binary":
        assert found.per_class is not None
        return np.moveaxis(np.concatenate((found.per_class, [query.chosen(data.support)])), -1, 1)
    return np.concatenate((figures_of(data, query, found), [data.weight]))[:, None]


def _figures_of_report(report: BaseReport, entries: Sequence[_Entry]) -> Array:
    """Figures and support, as (5, results)."""
    data, parts = statistics(report), [np.empty((len(_FIGURES), 0))]
    for entry in entries:
        if entry.metric.reads_report:
            result = report.result(entry.metric)
            parts.append(np.array([[result, result.baseline, *result.bounds, data.weight]]).T)
        else:
            parts.append(_measure(data, entry))
    return np.concatenate(parts, axis=1)


def _figures_of_groups(state: State, entries: Sequence[_Entry]) -> Array:
    """Figures and support, as (5, groups, results)."""
    groups = state.counts.size
    if not groups or not entries:
        return np.empty((len(_FIGURES), groups, _count(entries)))
    if any(entry.metric.reads_report for entry in entries):
        reports = (BaseReport(state, group) for group in range(groups))
        return np.stack([_figures_of_report(report, entries) for report in reports], axis=1)

    def measure(data: Statistics) -> Array:
        figures = np.concatenate([_measure(data, entry) for entry in entries], axis=1)
        return figures.swapaxes(1, 2).reshape(len(_FIGURES), -1)  # while they are in the cache

    metrics = [entry.metric for entry in entries]
    widest = max(metrics, key=lambda metric: cells_of_group(metric, state.settings))
    return measured(widest, state, measure).reshape(len(_FIGURES), groups, -1)


def _has_intervals(request: Request, data: Statistics) -> bool:
    return flat.wants_intervals(request.intervals, data.settings.intervals)


def _intervals_of_groups(
    state: State, groups: Array, entries: Sequence[_Entry], figures: Array
) -> Array:
    """As (2, groups, results). Slices with one id may be very many, and have the whole range."""
    spans = [e.metric.range or UNBOUNDED for e in entries for _ in range(_count([e]))]
    ends = np.where(np.isnan(figures[VALUE]), np.nan, np.reshape(spans, (-1, 2)).T[:, None])
    several = np.flatnonzero(~has_one_id(state).take(groups))
    reports = (BaseReport(state, group) for group in groups.take(several).tolist())
    ends[:, several] = _evidence(reports, entries, figures[:, several], 2)
    return ends


def _evidence(subjects: Iterable[Any], entries: Sequence[_Entry], like: Array, count: int) -> Array:
    """Each interval's two ends and, as a third, the p-value; NaN where there are none.

    `subjects` has a report or a comparison for each group of the figures `like`, or is empty.
    """
    evidence = np.full((count, *like.shape[1:]), np.nan)
    for group, subject in enumerate(subjects):
        results: list[Any] = []
        for metric, average, classes in entries:
            result = subject.result(metric, average, classes=classes)
            results += result.per_class.values() if classes else [result]
        for at, result in enumerate(results):
            with suppress(UnavailableError):
                evidence[:2, group, at] = result.interval()
                evidence[2:, group, at] = getattr(result, "p_value", np.nan)
    return evidence


def _report_columns(figures: Array, evidence: Array, counts: Array) -> Columns:
    columns: Columns = {name: each.ravel() for name, each in zip(_FIGURES, figures, strict=True)}
    support = columns.pop("support")
    columns |= {"ci_low": evidence[0].ravel(), "ci_high": evidence[1].ravel()}
    return columns | {"support": support, "rows": counts.repeat(figures.shape[2])}


def _slice_columns(state: State) -> tuple[dict[str, Coded], Array]:
    """The keys' columns in the order of the keys, and the groups in that order."""
    names, values = state.keys or NO_KEYS
    columns = _coded(names or (), values)
    order = np.lexsort([column.codes for column in reversed(columns.values())])
    return {name: c._replace(codes=c.codes.take(order)) for name, c in columns.items()}, order


def _coded(names: Sequence[str], slices: Sequence[Any]) -> dict[str, Coded]:
    """Each column of these keys, with its distinct values in order."""
    columns = {}
    for at, name in enumerate(names or ["slice"]):
        cells = [*map(itemgetter(at), slices)] if len(names) > 1 else slices
        kinds = {*map(type, cells)}
        if kinds == {int} and (numbers := np.array(cells)).dtype.kind == "i":
            distinct, codes = np.unique(numbers, return_inverse=True)
            columns[name] = Coded(distinct.tolist(), codes)
            continue
        values = sorted({*cells}, key=None if kinds == {str} else key_order)
        places = dict(zip(values, range(len(values)), strict=True))
        columns[name] = Coded(values, np.fromiter(map(places.get, cells), np.intp, len(cells)))
    return columns


def _beside(slices: Mapping[str, Coded], frame: Columns, results: int) -> Columns:
    """The slices' columns go first. One that has the name of another gets "slice_" before it."""
    columns: Columns = {}
    taken = {*frame, "start"}
    for name, (values, codes) in slices.items():
        title = name
        while title in taken or (title != name and title in slices):
            title = f"slice_{title}"
        taken.add(title)
        columns[title] = Coded(values, codes.repeat(results))
    return columns | frame
