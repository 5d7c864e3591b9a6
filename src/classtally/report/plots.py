"""Pictures of a report, each with its no-skill line. matplotlib is imported on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from classtally.errors import InputError
from classtally.extras import needs
from classtally.kernels import Array
from classtally.metrics.arithmetic import divide
from classtally.metrics.built_in.ranking import AVERAGE_PRECISION, ROC_AUC
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE
from classtally.report.base import BaseReport, statistics
from classtally.report.methods import Strategy
from classtally.report.result import PerClass, Result, quietly
from classtally.settings import Name
from classtally.wording import amount, number, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = 8
_WORST_CURVES = 5
_MOST_ROWS = 20
_MOST_NUMBERED_ROWS = 12
_POINTS = 600
_NO_SKILL: dict[str, Any] = {"linestyle": ":", "linewidth": 1.2}
_POOL: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.4}


@quietly()
def roc(report: BaseReport, classes: Sequence[Name] | None, ax: Axes | None) -> Axes:
    overall = report.roc_auc()
    results, which = _curves(report, ROC_AUC, classes)
    ax = _unit_square(ax, "false positive rate", "true positive rate")
    for result in results:
        curve = report.roc_curve(result.cls, max_points=_POINTS)
        style = _POOL if result.cls is None else {}
        ax.plot(curve.fpr, curve.tpr, label=f"{_name(result)}: {number(result.value)}", **style)
    ax.plot([0, 1], [0, 1], color="grey", label="no skill: 0.5", **_NO_SKILL)
    return _finish(ax, overall, which, "lower right")


@quietly()
def precision_recall(report: BaseReport, classes: Sequence[Name] | None, ax: Axes | None) -> Axes:
    overall = report.average_precision()
    results, which = _curves(report, AVERAGE_PRECISION, classes)
    ax = _unit_square(ax, "recall", "precision")
    for result in results:
        curve = report.pr_curve(result.cls, max_points=_POINTS)
        label = f"{_name(result)}: {number(result.value)} ({number(result.baseline)})"
        style = _POOL if result.cls is None else {}
        (line,) = ax.plot(
            curve.recall, curve.precision, drawstyle="steps-post", label=label, **style
        )
        ax.axhline(result.baseline, color=line.get_color(), **_NO_SKILL)
    ax.plot([], [], color="grey", label="(no skill: the prevalence)", **_NO_SKILL)
    return _finish(ax, overall, which, "best")


@quietly()
def reliability(report: BaseReport, bins: int, strategy: Strategy, ax: Axes | None) -> Axes:
    confidence, frequency, weight, edges = report.reliability(bins, strategy=strategy)
    of_top_label = report.settings.task == "multiclass" and strategy == "uniform"
    judged = "confidence in the top label" if of_top_label else "predicted probability"
    ax = _unit_square(ax, judged, "observed frequency")
    if strategy == "uniform":
        shares = divide(weight, weight.sum(), 0.0)
        ax.stairs(shares, edges, fill=True, color="lightgrey", label="share of rows")
    ax.plot([0, 1], [0, 1], label="perfectly calibrated", **_POOL)
    # A model with no skill is right about as often whatever its confidence.
    rate = divide(np.nansum(frequency * weight), weight.sum())
    if of_top_label:
        rate = statistics(report).prevalence.max()
    ax.axhline(float(rate), color="grey", label=f"no skill: {number(float(rate))}", **_NO_SKILL)
    ax.plot(confidence[weight > 0], frequency[weight > 0], marker="o", label="model")
    if strategy == "quantile":  # A rare class's points all lie in the corner.
        reach = np.nanmax((confidence, frequency), initial=0) or 1
        ax.set(xlim=(-0.02 * reach, 1.05 * reach), ylim=(-0.02 * reach, 1.05 * reach))
    return _finish(ax, report.calibration_error(bins, strategy=strategy), "", "best")


def confusion(report: BaseReport, classes: Sequence[Name] | None, ax: Axes | None) -> Axes:
    """Cells are shaded by their share of the row; the last row is what no skill would give."""
    matrix, recall = report.confusion_matrix(), report.recall("macro")
    is_multilabel = statistics(report).is_multilabel
    shown, which = _chosen(report, recall, classes, _MOST_ROWS, _MOST_ROWS // 2)
    if which and not is_multilabel:
        taken_for = [int(np.argmax(matrix[c] * (np.arange(len(matrix)) != c))) for c in shown]
        shown = list(dict.fromkeys(c for pair in zip(shown, taken_for, strict=True) for c in pair))
        which += ",\neach with the class that it is most taken for"
    names = [printable(report.settings.classes[index]) for index in shown]
    if is_multilabel:
        counts, columns = matrix[shown].reshape(-1, 4)[:, ::-1], ["tp", "fn", "fp", "tn"]
        shares = divide(matrix[shown], matrix[shown].sum(-1, keepdims=True)).reshape(-1, 4)[:, ::-1]
        no_skill = divide(matrix[shown].sum(1), matrix[shown].sum((1, 2))[:, None])[:, 1]
        shares, columns = np.column_stack((shares, no_skill)), [*columns, "no-skill\nrecall"]
        rows, labels = names, ("outcome, as a share of the positives or negatives", "label")
    else:
        matrix = np.vstack((matrix[shown], matrix.sum(0)))
        counts, columns = matrix[:, shown], list(names)
        if len(shown) < matrix.shape[1]:
            counts = np.column_stack((counts, np.delete(matrix, shown, axis=1).sum(1)))
            columns.append("any other")
        shares, counts = divide(counts, counts.sum(1, keepdims=True)), counts[:-1]
        rows, labels = [*names, "no skill"], ("predicted class", "true class")
    ax = _axes(ax, *labels)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="share of the true class")
    slanted = len(columns) > 6 or max(map(len, columns)) > 15
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(columns)), columns, parse_math=False, **(slant if slanted else {}))
    ax.set_yticks(range(len(rows)), rows, parse_math=False)
    divider = ax.axvline if is_multilabel else ax.axhline
    divider(counts.shape[is_multilabel] - 0.5, color="grey", **_NO_SKILL)
    if len(rows) <= _MOST_NUMBERED_ROWS:
        _write_cells(ax, counts, shares)
    return _finish(ax, recall, which, None)


def _write_cells(ax: Axes, counts: Array, shares: Array) -> None:
    for (row, column), share in np.ndenumerate(shares):
        is_count = row < counts.shape[0] and column < counts.shape[1]
        text = amount(float(counts[row, column])) if is_count else f"{share:.0%}"
        colour = "white" if share > 0.6 else "black"
        size = 10 if shares.shape[1] <= 6 else 7
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)


def _chosen(
    report: BaseReport, result: Result, classes: Sequence[Name] | None, most: int, worst: int
) -> tuple[list[int], str]:
    """The positions of the classes to draw, and what to say of the choice."""
    per_class = result.per_class
    assert isinstance(per_class, PerClass)
    if classes is not None:
        names = [classes] if isinstance(classes, str | int) else list(classes)
        if not names:
            raise InputError("classes is empty; name some classes, or leave it out")
        return [statistics(report).position(name, "classes") for name in names], ""
    if len(per_class) <= most:
        return list(range(len(per_class))), ""
    order = np.argsort(per_class.figures[VALUE], kind="stable")[:worst]
    return order.tolist(), f"the {worst} worst of {len(per_class):,} classes"


def _curves(
    report: BaseReport, metric: Metric, classes: Sequence[Name] | None
) -> tuple[list[Result], str]:
    if statistics(report).is_binary and classes is None:
        return [report.result(metric)], ""
    macro = report.result(metric, "macro")
    shown, which = _chosen(report, macro, classes, _MOST_CURVES, _WORST_CURVES)
    results = [macro.per_class[report.settings.classes[at]] for at in shown]
    return results + ([report.result(metric, "micro")] if classes is None else []), which


def _name(result: Result) -> str:
    # matplotlib leaves a label out of the legend if it starts with an underscore.
    name = "micro" if result.cls is None else printable(result.cls)
    return f" {name}" if name.startswith("_") else name


def _axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        with needs("plot"):
            from matplotlib import pyplot
        _, ax = pyplot.subplots(figsize=(6.4, 5.6), layout="constrained")
    ax.set(xlabel=x_label, ylabel=y_label)
    return ax


def _unit_square(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    ax = _axes(ax, x_label, y_label)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.grid(alpha=0.2)
    return ax


def _finish(ax: Axes, result: Result, which: str, legend_at: Any) -> Axes:
    figures = f"{number(result.value)}, no-skill {number(result.baseline)}"
    lines = result.title, "; ".join(filter(None, (figures, which and f"showing {which}")))
    ax.set_title("\n".join(lines), fontsize="medium", parse_math=False)
    if legend_at:
        for text in ax.legend(loc=legend_at, fontsize="small").get_texts():
            text.set_parse_math(False)  # Class names may hold dollar signs.
    return ax
