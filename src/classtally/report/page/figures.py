"""All that the page shows of a report, as JSON values."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from classtally.kernels import Array
from classtally.metrics.built_in.ranking import ROC_AUC
from classtally.metrics.definition import Metric
from classtally.report.averaging import figures_by_group
from classtally.report.base import BaseReport, statistics
from classtally.report.evidence import rank_classes, rank_slices
from classtally.report.flat import class_results
from classtally.report.page import mistakes
from classtally.report.page.listing import Listing
from classtally.report.page.moments import Trend, headline_metrics, shown_metrics
from classtally.report.page.scopes import Scopes
from classtally.report.page.text import Json, apart, change, figure, label, plotted
from classtally.report.result import Result, has_interval
from classtally.report.table import heading, line_results, summary

_CURVE_POINTS = 150
_MOST_CACHED = 32


class Shown(NamedTuple):
    """What the page shows for one pick of a slice and a class."""

    figures: Json
    listings: Mapping[str, Listing]  # "classes", and "slices" if there are any


class Page:
    """What picks have in common is computed once.

    Args:
        trend: None for a saved page, which has intervals instead.
        alerted_classes, alerted_slices: names that lead their lists.
    """

    def __init__(
        self,
        scopes: Scopes,
        trend: Trend | None = None,
        alerted_classes: Collection[str] = (),
        alerted_slices: Collection[str] = (),
    ) -> None:
        self._scopes, self._trend = scopes, trend or Trend()
        self._has_intervals = not trend and scopes.overall.settings.intervals
        self._metrics = shown_metrics(scopes.overall)
        self._lead = next(iter(self._metrics), None)
        self._names = [*map(str, scopes.overall.classes)]
        self._alerted_classes = {at for at, n in enumerate(self._names) if n in alerted_classes}
        self._alerted_slices = {scopes.groups[n] for n in alerted_slices if n in scopes.groups}
        cached = lru_cache(_MOST_CACHED)
        self._report, self._headline = cached(scopes.report), cached(self._make_headline)
        self._classes, self._slices = cached(self._list_classes), cached(self._list_slices)
        self._curve = cached(self._make_curve)

    def show(self, slice_name: str | None = None, class_name: str | None = None) -> Shown:
        """A name that it does not have picks nothing."""
        groups = self._scopes.groups
        scope = slice_name if slice_name in groups else None
        picked = self._names.index(class_name) if class_name in self._names else None
        report, classes = self._report(scope), self._classes(scope)._replace(picked=picked)
        listings, is_binary = {"classes": classes}, statistics(report).is_binary
        if groups:
            group = None if scope is None else groups[scope]
            listings["slices"] = self._slices(picked)._replace(picked=group)
        curves = ([1] if is_binary else classes.drawn) if ROC_AUC in self._metrics else []
        figures = self._headline(scope) | {
            "slice": None if scope is None else {"name": scope, "label": label(scope)},
            "sliceColumns": [{"name": name, "label": label(name)} for name in self._scopes.columns],
            "column": self._scopes.column,
            "lead": self._lead and heading(self._lead),
            "average": "positive class" if is_binary else "macro",
            "times": [moment.time for moment in self._trend.moments],
            "trendMeaning": self._trend.meaning,
            "changeMeaning": self._trend.change_meaning,
            "picked": None if picked is None else self._picked(report, classes, picked),
            "curves": [self._curve(scope, at) for at in curves],
            "confusion": mistakes.confusion(report, classes.order, picked),
        }
        return Shown(figures, listings)

    def _make_headline(self, scope: str | None) -> Json:
        report, metrics = self._report(scope), headline_metrics(self._metrics)
        return {
            "about": summary(report),
            "count": report.count,
            "headline": [self._card(scope, metric) for metric in metrics],
            "others": [
                {"name": name} | _cell(result)
                for name, result in line_results(report).items()
                if name not in map(heading, metrics)
            ],
        }

    def _card(self, scope: str | None, metric: Metric) -> Json:
        result = self._report(scope).result(metric)
        has_ends = self._has_intervals and has_interval(result) and np.isfinite(result)
        return _cell(result) | {
            "name": heading(metric),
            "rule": result.baseline_rule,
            "skipped": len(result.skipped),
            "interval": " to ".join(apart(*result.interval())) if has_ends else None,
            "change": change(self._trend.change(metric, scope)),
            "trend": [*map(plotted, self._trend.line(metric, scope))],
        }

    def _list_classes(self, scope: str | None) -> Listing:
        report, trend, lead = self._report(scope), self._trend, self._lead
        support = statistics(report).support
        order = rank_classes(report, lead).order(-support) if lead else np.argsort(-support)
        return Listing(
            self._names,
            support,
            {heading(metric): class_results(report, metric).figures for metric in self._metrics},
            np.array([trend.change(lead, scope, at) for at in range(support.size)]),
            order.tolist(),
            self._alerted_classes,
            lambda at: trend.line(lead, scope, at),
        )

    def _list_slices(self, cls: int | None) -> Listing:
        """The slices with their default averages; or, if a class is picked, with its values."""
        state, trend, lead = self._scopes.sliced, self._trend, self._lead
        assert state
        names, sizes = [*self._scopes.groups], state.counts.astype(float)
        classes = None if cls is None else [state.settings.classes[cls]]
        order = rank_slices(state, lead, classes).order(-sizes) if lead else np.argsort(-sizes)
        return Listing(
            names,
            sizes,
            {heading(m): figures_by_group(m, state, "auto", classes) for m in self._metrics},
            np.array([trend.change(lead, name, cls) for name in names]),
            order.tolist(),
            self._alerted_slices,
            lambda at: trend.line(lead, names[at], cls),
        )

    def _picked(self, report: BaseReport, classes: Listing, at: int) -> Json:
        data, why = statistics(report), None
        if ROC_AUC not in self._metrics:
            why = "the tally keeps no scores"
        elif not data.support[at] or not data.negatives[at]:
            why = f"{'all' if data.support[at] else 'none'} of these rows are of this class"
        elif data.is_binary and at == 0:
            why = "a binary model's curves are those of its positive class"
        return classes.row(at) | {"partners": mistakes.partners(report, at), "whyNoCurve": why}

    def _make_curve(self, scope: str | None, at: int) -> Json:
        report = self._report(scope)
        roc = report.roc_curve(report.classes[at], max_points=_CURVE_POINTS)
        pr = report.pr_curve(report.classes[at], max_points=_CURVE_POINTS)
        return {
            "position": at,
            "roc": {"x": _points(roc.fpr), "y": _points(roc.tpr)},
            "pr": {"x": _points(pr.recall), "y": _points(pr.precision)},
            "prevalence": plotted(float(statistics(report).prevalence[at])),
        }


def _cell(result: Result) -> Json:
    return figure(result.value, result.baseline, *result.bounds)


def _points(values: Array) -> list[float | None]:
    return [*map(plotted, values.tolist())]
