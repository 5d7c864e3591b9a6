"""What the printed table and the notebook table both show."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from classtally.inputs.keys import Key
from classtally.kernels import Array
from classtally.report.flat import averaged_metrics, overall_results
from classtally.report.result import WIDE_BOUNDS, PerClass, Result
from classtally.report.wording import TITLES, amount, number, printable, some_names
from classtally.settings import whole_number

if TYPE_CHECKING:
    from classtally.report.report import Report

MAX_CLASSES = 25

_HEADINGS = {
    "roc_auc": "ROC-AUC",
    "average_precision": "AP",
    "recall": "recall",
    "precision": "precision",
    "f1": "F1",
}
_MARK = "*"


class Cell(NamedTuple):
    value: str
    baseline: str


class Row(NamedTuple):
    name: str
    support: str
    cells: list[Cell]


class Table(NamedTuple):
    heading: list[str]  # lines
    columns: list[str]
    rows: list[Row]
    omitted: str  # what is said of rows that are not shown
    averages: list[Row]
    overall: list[tuple[str, Cell]]
    notes: list[str]


def build(report: "Report", max_classes: float) -> Table:
    settings, support = report._state.settings, report._reading.support
    metrics = [metric for metric in averaged_metrics(report) if metric in _HEADINGS]
    # Binary's micro pool costs a second sort, for a number that nobody quotes.
    names = ("macro",) if settings.task == "binary" else ("macro", "micro")
    averages = {name: [getattr(report, metric)(name) for metric in metrics] for name in names}
    columns: list[PerClass] = [result.per_class for result in averages["macro"]]

    values = [column.figures.values for column in columns]
    shown, omitted = _worst(metrics, values, support, max_classes, "classes")
    results = [[column.at(index) for column in columns] for index in shown.tolist()]
    overall = [result for _, result in overall_results(report)]
    return Table(
        heading=_heading(report, metrics),
        columns=["class", "support", *(_HEADINGS[metric] for metric in metrics)],
        rows=[
            Row(printable(settings.classes[index]), amount(support[index]), list(map(_cell, row)))
            for index, row in zip(shown.tolist(), results, strict=True)
        ],
        omitted=omitted,
        averages=[Row(name, "", list(map(_cell, row))) for name, row in averages.items() if row],
        overall=[(_short_title(result), _cell(result)) for result in overall],
        notes=_notes(averages["macro"], [*results, *averages.values(), overall]),
    )


def of_slices(overall: "Report", reports: Mapping[Key, "Report"], max_slices: float) -> Table:
    """One row a slice, of each metric's default average."""
    metrics = [metric for metric in averaged_metrics(overall) if metric in _HEADINGS]
    keys, counts = list(reports), np.array([report.count for report in reports.values()], float)
    results = [[getattr(r._quiet, metric)() for metric in metrics] for r in reports.values()]
    values = [np.array([row[at].value for row in results]) for at in range(len(metrics))]
    shown, omitted = _worst(metrics, values, counts, max_slices, "slices")
    rows = [Row(printable(keys[i]), amount(counts[i]), list(map(_cell, results[i]))) for i in shown]
    average = "of the positive class" if overall._reading.binary else "macro averages"
    columns = ["slice", "rows", *(_HEADINGS[metric] for metric in metrics)]
    notes = _notes([], [results[i] for i in shown])
    return Table([f"By slice: {average}."], columns, rows, omitted, [], [], notes)


def row_limit(name: str, given: int | None) -> float:
    return math.inf if given is None else whole_number(name, given, 1, 1 << 62)


def _worst(
    metrics: list[str], values: list[Array], sizes: Array, most: float, things: str
) -> tuple[Array, str]:
    """The positions to show, and what to say of the rest."""
    if sizes.size <= most:
        return np.arange(sizes.size), ""
    by = metrics.index("f1") if "f1" in metrics else len(metrics) - 1
    shown = np.lexsort((-sizes, *values[:by], *values[by : by + 1]))[: int(most)]
    which = f"worst by {_HEADINGS[metrics[by]]}" if metrics else "largest"
    return shown, (
        f"... the {shown.size} {which} of {sizes.size:,} {things}; "
        f"report.table(max_{things}=None) shows all"
    )


def _heading(report: "Report", metrics: list[str]) -> list[str]:
    state, settings = report._state, report._state.settings
    facts = [
        f"{state.count:,} {'weighted ' if state.weighted else ''}row{'s' * (state.count != 1)}"
    ]
    if settings.task == "binary":
        facts.append(f"positive class {printable(settings.classes[1])}")
    else:
        facts.append(f"{len(settings.classes):,} classes")
    if "classes" in state.histograms:
        limit = state.histograms["classes"].limit
        facts.append(f"{settings.score_type} scores")
        kind = "one-vs-rest curves" if settings.task == "multiclass" else "curves"
        facts.append(f"exact {kind}" if limit is None else f"{kind} of up to {limit:,} bins")
    if "recall" in metrics and (construction := report.recall().construction):
        facts.append(construction)
    legend = "Each value has its no-skill baseline in brackets."
    if "average_precision" in metrics:
        legend += " AP is average precision."
    return [f"{settings.task.capitalize()}: {', '.join(facts)}", legend]


def _cell(result: Result) -> Cell:
    wide = result.bounds[1] - result.bounds[0] > WIDE_BOUNDS
    return Cell(number(result.value) + _MARK * wide, f"({number(result.baseline)})")


def _short_title(result: Result) -> str:
    if result.metric == "top_k_accuracy":
        return f"top-{result.construction.partition(',')[0].removeprefix('k=')} accuracy"
    if result.metric in ("roc_auc", "calibration_error"):
        return result.title
    return " ".join(filter(None, (result.average, TITLES.get(result.metric, result.metric))))


def _notes(macros: list[Result], rows: list[list[Result]]) -> list[str]:
    skipping: dict[tuple[object, ...], list[Result]] = {}
    for result in macros:
        if result.skipped:
            skipping.setdefault(result.skipped, []).append(result)
    notes = [
        f"Undefined, so left out of macro {', '.join(_HEADINGS[r.metric] for r in results)}: "
        f"{some_names(results[0].skipped)}."
        for results in skipping.values()
    ]
    widths = [r.bounds[1] - r.bounds[0] for row in rows for r in row if r.bounds[0] < r.bounds[1]]
    if widths:
        notes.append(f"Binning leaves these values uncertain by at most {max(widths):.2g}.")
        if max(widths) > WIDE_BOUNDS:
            notes.append(f"{_MARK} marks bounds more than {WIDE_BOUNDS} apart: raise bins.")
    return notes
