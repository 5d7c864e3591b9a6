"""The contents of a report's table, which `render.py` makes text or HTML of."""

import math
from typing import Any, NamedTuple

import numpy as np

from classtally.inputs.keys import key_order, key_texts
from classtally.kernels import Array
from classtally.metrics.built_in.rates import F1
from classtally.metrics.definition import Metric
from classtally.metrics.from_counts import decision_rule
from classtally.metrics.statistics import Statistics
from classtally.report import flat, keys
from classtally.report.base import BaseReport, statistics
from classtally.report.evidence import Ranking, rank_classes, rank_slices
from classtally.report.result import WIDE_BOUNDS, Result, has_interval, quietly
from classtally.settings import whole_number
from classtally.state.histograms import Histograms
from classtally.state.state import State
from classtally.wording import amount, number, printable, some_names

ROWS_SHOWN = 25  # classes or slices, by default

_MARK = "*"


class Cell(NamedTuple):
    value: str
    baseline: str = ""
    interval: str = ""


class Row(NamedTuple):
    name: str
    support: str | None  # None if the table has no such column
    cells: list[Cell]


class TableContents(NamedTuple):
    heading: list[str]  # lines
    columns: list[str]
    rows: list[Row]
    omitted: str  # what is said of rows that are not shown
    averages: list[Row]
    overall: list[tuple[str, Cell]]
    notes: list[str]


@quietly()
def of_classes(
    report: BaseReport, max_classes: float, intervals: bool | None = None
) -> TableContents:
    data, metrics = statistics(report), column_metrics(report)
    intervals = flat.wants_intervals(intervals, report.settings.intervals)
    # Binary's micro pool costs a second sort, for a number that nobody quotes.
    names = ("macro",) if data.is_binary else ("macro", "micro")
    averages = {name: [report.result(metric, name) for metric in metrics] for name in names}  # type: ignore[arg-type]
    columns = [flat.class_results(report, metric) for metric in metrics]
    by = [F1] if F1 in metrics else metrics[-1:]
    rankings = {m: rank_classes(report, m) for m in by if data.support.size > max_classes}
    shown, omitted = _worst(rankings, data.support, max_classes, "classes")
    results = {at: [column.at(at) for column in columns] for at in shown.tolist()}
    overall = line_results(report)
    notes = _skipped(metrics, averages["macro"])
    notes += _binned([*results.values(), *averages.values(), [*overall.values()]])
    return TableContents(
        heading=[summary(report), _legend(metrics, intervals)],
        columns=["class", "support", *map(heading, metrics)],
        rows=[
            Row(
                printable(data.settings.classes[at]),
                amount(data.support[at]),
                _cells(row, intervals),
            )
            for at, row in results.items()
        ],
        omitted=omitted,
        averages=[Row(name, "", _cells(row, intervals)) for name, row in averages.items() if row],
        overall=[*zip(overall, _cells([*overall.values()], intervals), strict=True)],
        notes=notes,
    )


@quietly()
def of_slices(
    overall: BaseReport, state: State, max_slices: float, intervals: bool
) -> TableContents:
    """One row a slice, of each metric's default average."""
    assert state.keys
    metrics, names, counts = column_metrics(overall), state.keys.values, state.counts.astype(float)
    order = np.array(sorted(range(len(names)), key=lambda at: key_order(names[at])), int)
    rankings = {m: rank_slices(state, m).taken(order) for m in metrics if len(names) > max_slices}
    shown, omitted = _worst(rankings, counts[order], max_slices, "slices")
    groups = order[shown].tolist()
    results = [[*map(BaseReport(state, group).result, metrics)] for group in groups]
    texts = key_texts([names[group] for group in groups])
    rows = [
        Row(printable(text), amount(counts[group]), _cells(own, intervals))
        for text, group, own in zip(texts, groups, results, strict=True)
    ]
    average = "of the positive class" if statistics(overall).is_binary else "macro averages"
    columns, notes = ["slice", "rows", *map(heading, metrics)], _binned(results)
    return TableContents([f"By slice: {average}."], columns, rows, omitted, [], [], notes)


def column_metrics(report: BaseReport) -> list[Metric]:
    return [metric for metric in flat.class_metrics(report) if metric.shown_as == "column"]


def line_results(report: BaseReport) -> dict[str, Result]:
    """The results that have a line of their own, by their headings."""
    lines = {}
    for metric, average, _ in keys.shown_keys(statistics(report)):
        if metric.shown_as == "line":
            result = report.result(metric, average)  # type: ignore[arg-type]
            lines[title(metric, result, statistics(report))] = result
    return lines


def title(metric: Metric, result: Result, data: Statistics) -> str:
    text = heading(metric).format(top_k=data.settings.top_k, construction=result.construction)
    return text if result.average in (None, "binary") else f"{result.average} {text}"


def heading(metric: Metric) -> str:
    return metric.heading or metric.title


def summary(report: BaseReport) -> str:
    """One line on the rows and how they were tallied."""
    data = statistics(report)
    settings, count = data.settings, data.count
    facts = [f"{count:,} {'weighted ' if data.state.weighted else ''}row{'s' * (count != 1)}"]
    if data.is_binary:
        facts.append(f"positive class {printable(settings.classes[1])}")
    else:
        facts.append(f"{len(settings.classes):,} classes")
    if data.has(Histograms):
        kind = "one-vs-rest curves" if settings.task == "multiclass" else "curves"
        if isinstance(settings.bins, int):
            kind = f"{kind} of up to {settings.bins:,} bins"
        else:
            kind = f"{'binned' if data.is_binned else 'exact'} {kind}"
        facts += f"{settings.score_type} scores", kind
    if data.state.outputs.predictions:
        facts.append(decision_rule(data))
    return f"{settings.task.capitalize()}: {', '.join(facts)}"


def row_limit(name: str, given: int | None) -> float:
    return math.inf if given is None else whole_number(name, given, 1, 1 << 62)


def _worst(
    rankings: dict[Metric, Ranking], sizes: Array, most: float, things: str
) -> tuple[Array, str]:
    """The positions to show, and what to say of the rest. The rankings take turns."""
    if sizes.size <= most:
        return np.arange(sizes.size), ""
    turns = [ranking.order(-sizes)[: int(most)] for ranking in rankings.values()]
    picked = np.transpose(turns).ravel() if turns else np.argsort(-sizes, kind="stable")
    shown = np.array([*dict.fromkeys(picked.tolist())][: int(most)])
    by = heading(next(iter(rankings))) if len(rankings) == 1 else "some column"
    which = f"most surely worst by {by}" if rankings else "largest"
    return shown, (
        f"... the {shown.size} {which} of {sizes.size:,} {things}; "
        f"report.table(max_{things}=None) shows all"
    )


def _legend(metrics: list[Metric], intervals: bool) -> str:
    short = "".join(f" {metric.heading} is {metric.title}." for metric in metrics if metric.heading)
    more = ", and its 95% interval" * intervals
    return f"Each value has its no-skill baseline in brackets{more}.{short}"


def _cells(results: list[Result], intervals: bool) -> list[Cell]:
    def cell(result: Result) -> Cell:
        value = number(result) + _MARK * (result.bounds[1] - result.bounds[0] > WIDE_BOUNDS)
        is_shown = intervals and has_interval(result) and not math.isnan(result)
        interval = " to ".join(map(number, result.interval())) if is_shown else ""
        return Cell(value, f"({number(result.baseline)})", interval)

    return [*map(cell, results)]


def _skipped(metrics: list[Metric], macros: list[Result]) -> list[str]:
    skipping: dict[tuple[Any, ...], list[str]] = {}
    for metric, result in zip(metrics, macros, strict=True):
        if result.skipped:
            skipping.setdefault(result.skipped, []).append(heading(metric))
    return [
        f"Undefined, so left out of macro {', '.join(headings)}: {some_names(classes)}."
        for classes, headings in skipping.items()
    ]


def _binned(rows: list[list[Result]]) -> list[str]:
    widths = [r.bounds[1] - r.bounds[0] for row in rows for r in row if r.bounds[0] < r.bounds[1]]
    notes = (
        [f"Binning leaves these values uncertain by at most {max(widths):.2g}."] if widths else []
    )
    if max(widths, default=0) > WIDE_BOUNDS:
        notes.append(f"{_MARK} marks bounds more than {WIDE_BOUNDS} apart: raise bins.")
    return notes
