"""What the dashboard shows, as JSON values. The page only draws them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from classtally.errors import UnavailableError
from classtally.kernels import Array
from classtally.live.monitor import Status
from classtally.live.trend import (
    Glance,
    Moment,
    duration,
    headline,
    scopes,
    shown_metrics,
)
from classtally.live.view import View
from classtally.metrics.built_in.ranking import ROC_AUC
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE
from classtally.report.base import statistics
from classtally.report.flat import class_results
from classtally.report.report import Report
from classtally.report.result import WIDE_BOUNDS, Result
from classtally.report.table import heading, line_results, summary
from classtally.tallies.window import Window
from classtally.wording import number, printable

Json = dict[str, Any]

_MOST_ROWS = 2000
_MOST_TREND_POINTS = 20_000
_ALL_DRAWN = 8
_WORST_DRAWN = 5
_MATRIX_ROWS = 12
_CURVE_POINTS = 150
# A change is flagged if it is this large, and beyond what so few rows could give by chance.
_NOTABLE_CHANGE = 0.05
_STANDARD_ERRORS = 4


def describe(status: Status, slice_name: str | None, class_name: str | None) -> Json:
    """The page for one slice, or all rows, with one class picked out, or none."""
    work = partial(_figures, slice_name=slice_name, class_name=class_name)
    figures = status.view.answer(("page", slice_name, class_name), work) if status.view else None
    return status.facts() | {"outside": status.outside, "figures": figures}


def _figures(view: View, slice_name: str | None, class_name: str | None) -> Json:
    reports, trend = scopes(view.report), view.trend
    scope = slice_name if slice_name in reports else None
    report = reports[scope]
    metrics, results = shown_metrics(report), headline(report)
    names = [str(name) for name in report.classes]
    picked = names.index(class_name) if class_name in names else None
    classes = _class_ranking(view, report, scope, names, picked)
    drawn = sorted(row["position"] for row in classes if row["drawn"])
    return {
        "about": summary(report),
        "span": duration(view.shape.span) if isinstance(view.shape, Window) else None,
        "slice": scope,
        "lead": heading(metrics[0]) if metrics else None,
        "columns": [heading(metric) for metric in metrics],
        "average": "positive class" if statistics(report).is_binary else "macro",
        "times": [moment.time for moment in trend.moments],
        "trendMeaning": trend.meaning,
        "changeMeaning": trend.change_meaning,
        "headline": [
            _cell(result)
            | _course(view, scope, partial(_overall, metric))
            | {
                "name": heading(metric),
                "title": result.title,
                "rule": result.baseline_rule,
                "skipped": len(result.skipped),
            }
            for metric, result in results.items()
        ],
        "others": [
            {"name": name, "value": number(result), "baseline": number(result.baseline)}
            for name, result in line_results(report).items()
            if name not in map(heading, results)
        ],
        "classCount": len(names),
        "classes": classes,
        "sliceCount": len(reports) - 1,
        "slices": _slice_ranking(view, reports, scope),
        "curves": _curves(report, drawn) if ROC_AUC in metrics else None,
        "confusion": _confusion(report, [row["position"] for row in classes], picked),
    }


def _class_ranking(
    view: View, report: Report, scope: str | None, names: list[str], picked: int | None
) -> list[Json]:
    columns = [class_results(report, metric) for metric in shown_metrics(report)]
    support = statistics(report).support

    def cells(at: int) -> list[Json]:
        return [_figure(*column.figures[:, at].tolist()) for column in columns]

    def course(at: int, with_trend: bool) -> Json:
        return _course(view, scope, partial(_of_class, at), with_trend)

    values = columns[0].figures[VALUE] if columns else -support
    return _ranking(view, names, support, values, cells, course, picked)


def _slice_ranking(view: View, reports: dict[str | None, Report], scope: str | None) -> list[Json]:
    names = [name for name in reports if name is not None]
    metrics = shown_metrics(reports[None])
    results = [[*map(reports[name].result, metrics)] for name in names]
    counts = np.array([reports[name].count for name in names], float)

    def course(at: int, with_trend: bool) -> Json:
        return _course(view, names[at], partial(_overall, next(iter(metrics), None)), with_trend)

    values = np.array([row[0].value for row in results]) if metrics else -counts
    picked = None if scope is None else names.index(scope)
    return _ranking(
        view, names, counts, values, lambda at: [*map(_cell, results[at])], course, picked
    )


def _ranking(
    view: View,
    names: list[str],
    sizes: Array,
    values: Array,
    cells: Callable[[int], list[Json]],
    course: Callable[[int, bool], Json],
    picked: int | None,
) -> list[Json]:
    """Worst first. Of many, charts draw the worst, the most fallen and the picked one."""
    order: list[int] = np.argsort(values, kind="stable")[:_MOST_ROWS].tolist()
    if picked is not None and picked not in order:
        order.append(picked)
    changes = {at: found["change"] for at in order if (found := course(at, False))["notable"]}
    fallen = [at for at in sorted(changes, key=changes.__getitem__)[:2] if changes[at] < 0]
    drawn = {*order} if len(order) <= _ALL_DRAWN else {*order[:_WORST_DRAWN], *fallen, picked}
    with_trends = _MOST_TREND_POINTS // max(len(view.trend.moments), 1)
    return [
        {
            "position": at,
            "name": names[at],
            "label": printable(names[at]),
            "size": float(sizes[at]),
            "cells": cells(at),
            "drawn": at in drawn,
        }
        | course(at, rank < with_trends or at in drawn)
        for rank, at in enumerate(order)
    ]


def _overall(metric: Metric | None, glance: Glance) -> tuple[float, float]:
    return glance.headline.get(metric, math.nan) if metric else math.nan, glance.weight


def _of_class(position: int, glance: Glance) -> tuple[float, float]:
    return float(glance.classes[position]), float(glance.support[position])


def _course(
    view: View,
    scope: str | None,
    read: Callable[[Glance], tuple[float, float]],
    with_trend: bool = True,
) -> Json:
    """One figure over time. `read` gives it, and the rows that it rests on."""

    def at(moment: Moment | None) -> tuple[float, float]:
        return read(moment.glances[scope]) if moment and scope in moment.glances else (math.nan, 0)

    (before, before_rows), (after, after_rows) = at(view.trend.before), at(view.trend.after)
    # No share varies more than that of a fair coin.
    error = (
        math.sqrt(1 / before_rows + 1 / after_rows) / 2 if before_rows * after_rows else math.inf
    )
    return {
        "change": _rounded(after - before),
        "notable": abs(after - before) >= max(_NOTABLE_CHANGE, _STANDARD_ERRORS * error),
        "trend": [_rounded(at(moment)[0]) for moment in view.trend.moments] if with_trend else [],
    }


def _curves(report: Report, drawn: list[int]) -> list[Json]:
    prevalence, curves = statistics(report).prevalence, []
    for at in [1] if statistics(report).is_binary else drawn:
        name = report.settings.classes[at]
        roc = report.roc_curve(name, max_points=_CURVE_POINTS)
        pr = report.pr_curve(name, max_points=_CURVE_POINTS)
        curves.append(
            {
                "position": at,
                "roc": {"x": _all_rounded(roc.fpr), "y": _all_rounded(roc.tpr)},
                "pr": {"x": _all_rounded(pr.recall), "y": _all_rounded(pr.precision)},
                "prevalence": _rounded(float(prevalence[at])),
            }
        )
    return curves


def _confusion(report: Report, worst_first: list[int], picked: int | None) -> Json | None:
    """Of many classes it has the worst, and the classes that they are most often taken for."""
    try:
        matrix = report.confusion_matrix()
    except UnavailableError:
        return None
    classes = report.settings.classes
    rows = sorted({*worst_first[:_MATRIX_ROWS]} | ({picked} if picked is not None else set()))
    if statistics(report).is_multilabel:
        counts = matrix[rows].reshape(-1, 4)[:, ::-1]
        totals = matrix[rows].sum(-1).repeat(2, axis=1)[:, ::-1]
        columns = ["found", "missed", "false alarm", "rightly passed"]
        right = [[0, 3]] * len(rows)
    else:
        shown = list(rows)
        mistaken = matrix[rows].sum(0)
        mistaken[rows] = 0
        shown += [at for at in np.argsort(-mistaken)[:3].tolist() if mistaken[at]]
        counts, totals = matrix[np.ix_(rows, shown)], matrix[rows].sum(1, keepdims=True)
        columns = [printable(classes[at]) for at in shown]
        if len(shown) < len(classes):
            counts = np.column_stack((counts, np.delete(matrix[rows], shown, axis=1).sum(1)))
            columns.append("any other")
        right = [[at] for at in range(len(rows))]
    return {
        "multilabel": statistics(report).is_multilabel,
        "rows": [printable(classes[at]) for at in rows],
        "columns": columns,
        "counts": counts.tolist(),
        "totals": np.broadcast_to(totals, counts.shape).tolist(),
        "right": right,
    }


def _cell(result: Result) -> Json:
    return _figure(result.value, result.baseline, *result.bounds)


def _figure(value: float, baseline: float, low: float, high: float) -> Json:
    figure: Json = {"value": _rounded(value), "baseline": _rounded(baseline)}
    return figure | {"bounds": _all_rounded([low, high])} if high - low > WIDE_BOUNDS else figure


def _rounded(value: float) -> float | None:
    return float(f"{value:.5g}") if math.isfinite(value) else None


def _all_rounded(values: Array | Sequence[float]) -> list[float | None]:
    return [_rounded(value) for value in np.asarray(values).tolist()]
