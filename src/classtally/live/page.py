"""What the dashboard shows, as JSON values. The page only draws them."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from classtally.alerts.alert import NO_ROWS, Alert
from classtally.inputs.keys import key_texts
from classtally.kernels import Array
from classtally.live import mistakes
from classtally.live.listing import Listing
from classtally.live.monitor import Status
from classtally.live.text import Json, apart, figure, label, plotted
from classtally.live.trend import Glance, Moment, Trend, duration, headline, shown_metrics
from classtally.live.view import View
from classtally.metrics.built_in.ranking import ROC_AUC
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE
from classtally.report.averaging import figures_by_group
from classtally.report.base import statistics
from classtally.report.evidence import LEVEL, rank_classes, rank_slices
from classtally.report.flat import class_results
from classtally.report.report import Report
from classtally.report.result import Result, recipe_of
from classtally.report.sliced import SlicedReport
from classtally.report.table import heading, line_results, summary
from classtally.state.state import State
from classtally.tallies.window import Window

_CURVE_POINTS = 150
_MOST_RELATED = 10
_MOST_ALERTS = 200


class _Picks(NamedTuple):
    cls: str | None
    slice: str | None
    column: str | None  # of the slices, to browse by


class _Alerted(NamedTuple):
    """The names that standing alerts have."""

    classes: frozenset[str]
    slices: frozenset[str]


def describe(status: Status, query: Mapping[str, str]) -> Json:
    """The page for an address's query: its picks, and each list's search, order and page."""
    picks = _Picks(*map(query.get, ("class", "slice", "by")))
    alerts = [_alert(status, alert) for alert in status.alerts[:_MOST_ALERTS]]
    figures = None
    if status.view:
        alerted = _Alerted(
            *(frozenset({a[kind] for a in alerts} - {None}) for kind in ("class", "slice"))
        )
        work = partial(_figures, picks=picks, alerted=alerted)
        figures, listings = status.view.answer(("page", picks, alerted), work)
        figures = figures | {
            kind: each.described(*(query.get(f"{kind}.{n}", "") for n in ("find", "sort", "page")))
            for kind, each in listings.items()
        }
    return status.facts() | {
        "outside": status.outside,
        "figures": figures,
        "alerts": alerts,
        "alertCount": len(status.alerts),
        "closed_alerts": [_alert(status, alert) for alert in status.closed],
    }


def _alert(status: Status, alert: Alert) -> Json:
    facts, (before, now) = status.alert_facts(alert), apart(alert.before, alert.now)
    subject = "ROC-AUC" if alert.metric == ROC_AUC.name else alert.metric.capitalize()
    of = "" if alert.cls is None else f" of {label(alert.cls)}"
    where = "" if facts["slice"] is None else f" in {label(facts['slice'])}"
    text = f"{subject}{of}{where} fell from {before} to {now}"
    return facts | {
        "text": f"No rows{where}" if alert.metric == NO_ROWS else text,
        "related": [_alert(status, each) for each in alert.related[:_MOST_RELATED]],
        "relatedCount": len(alert.related),
    }


def _figures(view: View, picks: _Picks, alerted: _Alerted) -> tuple[Json, dict[str, Listing]]:
    whole, columns, column = view.report, (), None
    if isinstance(whole, SlicedReport):
        columns = whole.columns if len(whole.columns) > 1 else ()
        column = picks.column if picks.column in columns else None
        whole = whole.by(column) if column else whole
    keys = [*whole] if isinstance(whole, SlicedReport) else []
    by_name, trend = dict(zip(key_texts(keys), keys, strict=True)), view.trend(column)
    scope = picks.slice if picks.slice in by_name else None
    report = whole if isinstance(whole, Report) else whole.overall
    if isinstance(whole, SlicedReport) and scope is not None:
        report = whole[by_name[scope]]
    metrics, results = shown_metrics(report), headline(report)
    classes = _classes(report, trend, scope, picks.cls, alerted)
    listings = {"classes": classes}
    if isinstance(whole, SlicedReport) and keys:
        state = statistics(whole[keys[0]]).state
        named = alerted.slices if column is None else frozenset()
        listings["slices"] = _slices(state, metrics, trend, scope, classes.picked, named)
    picked = classes.picked
    return {
        "about": summary(report),
        "span": duration(view.shape.span) if isinstance(view.shape, Window) else None,
        "count": report.count,
        "slice": scope,
        "sliceColumns": [{"name": name, "label": label(name)} for name in columns],
        "column": column,
        "lead": heading(metrics[0]) if metrics else None,
        "average": "positive class" if statistics(report).is_binary else "macro",
        "times": [moment.time for moment in trend.moments],
        "trendMeaning": trend.meaning,
        "changeMeaning": trend.change_meaning,
        "headline": [_card(trend, scope, metric, result) for metric, result in results.items()],
        "others": [
            {"name": name} | _cell(result)
            for name, result in line_results(report).items()
            if name not in map(heading, results)
        ],
        "picked": None if picked is None else _picked(report, classes, picked),
        "curves": _curves(report, classes.drawn) if ROC_AUC in metrics else None,
        "confusion": mistakes.confusion(report, classes.order, picked),
        "slices": None,
    }, listings


def _card(trend: Trend, scope: str | None, metric: Metric, result: Result) -> Json:
    def at(moment: Moment | None) -> float:
        return _read(moment, scope, lambda glance: glance.headline.get(metric, math.nan))

    return _cell(result) | {
        "name": heading(metric),
        "rule": result.baseline_rule,
        "skipped": len(result.skipped),
        "change": plotted(at(trend.after) - at(trend.before)),
        "trend": [plotted(at(moment)) for moment in trend.moments],
    }


def _classes(
    report: Report, trend: Trend, scope: str | None, picked: str | None, alerted: _Alerted
) -> Listing:
    names, support = [*map(str, report.classes)], statistics(report).support
    columns = {metric: class_results(report, metric).figures for metric in shown_metrics(report)}
    lead = _telling(columns)
    order = rank_classes(report, lead).order(-support) if lead else np.argsort(-support)
    nothing = np.full(len(names), np.nan)

    def values(moment: Moment | None) -> Array:
        return moment.glances[scope].classes if moment and scope in moment.glances else nothing

    return Listing(
        names,
        support,
        {heading(metric): figures for metric, figures in columns.items()},
        values(trend.after) - values(trend.before),
        order.tolist(),
        {at for at, name in enumerate(names) if name in alerted.classes},
        names.index(picked) if picked in names else None,
        lambda at: [float(values(moment)[at]) for moment in trend.moments],
    )


def _slices(
    state: State,
    metrics: list[Metric],
    trend: Trend,
    scope: str | None,
    cls: int | None,
    alerted: frozenset[str],
) -> Listing:
    """Of their default averages; or, if a class is picked, of that class."""
    assert state.keys
    names, sizes = key_texts(state.keys.values), state.counts.astype(float)
    classes = None if cls is None else [state.settings.classes[cls]]
    columns = {metric: figures_by_group(metric, state, "auto", classes) for metric in metrics}
    order = np.argsort(-sizes)
    if lead := _telling(columns):

        def result_at(group: int) -> Result:
            return Report(state, group).result(lead, classes=classes)

        recipe = recipe_of(result_at(0))
        assert recipe
        order = rank_slices(state, recipe, True, LEVEL, result_at).order(-sizes)

    def of(glance: Glance) -> float:
        first = next(iter(glance.headline.values()), math.nan)
        return first if cls is None else float(glance.classes[cls])

    return Listing(
        names,
        sizes,
        {heading(metric): figures for metric, figures in columns.items()},
        np.array([_read(trend.after, name, of) - _read(trend.before, name, of) for name in names]),
        order.tolist(),
        {at for at, name in enumerate(names) if name in alerted},
        None if scope is None else names.index(scope),
        lambda at: [_read(moment, names[at], of) for moment in trend.moments],
    )


def _telling(columns: Mapping[Metric, Array]) -> Metric | None:
    """The metric to rank by. F1 tells nothing if no score reaches the threshold."""
    first = next(iter(columns), None)
    is_blank = first is not None and not (columns[first][VALUE] > 0).any()
    return ROC_AUC if is_blank and ROC_AUC in columns else first


def _read(moment: Moment | None, scope: str | None, of: Callable[[Glance], float]) -> float:
    return of(moment.glances[scope]) if moment and scope in moment.glances else math.nan


def _picked(report: Report, classes: Listing, at: int) -> Json:
    data, why = statistics(report), None
    if ROC_AUC not in shown_metrics(report):
        why = "the tally keeps no scores"
    elif not data.support[at] or not data.negatives[at]:
        why = f"{'all' if data.support[at] else 'none'} of these rows are of this class"
    elif data.is_binary and at == 0:
        why = "a binary model's curves are those of its positive class"
    return classes.row(at) | {"partners": mistakes.partners(report, at), "whyNoCurve": why}


def _curves(report: Report, drawn: list[int]) -> list[Json]:
    data, curves = statistics(report), []
    for at in [1] if data.is_binary else drawn:
        name = report.settings.classes[at]
        roc = report.roc_curve(name, max_points=_CURVE_POINTS)
        pr = report.pr_curve(name, max_points=_CURVE_POINTS)
        curves.append(
            {
                "position": at,
                "roc": {"x": _points(roc.fpr), "y": _points(roc.tpr)},
                "pr": {"x": _points(pr.recall), "y": _points(pr.precision)},
                "prevalence": plotted(float(data.prevalence[at])),
            }
        )
    return curves


def _cell(result: Result) -> Json:
    return figure(result.value, result.baseline, *result.bounds)


def _points(values: Array) -> list[float | None]:
    return [*map(plotted, values.tolist())]
