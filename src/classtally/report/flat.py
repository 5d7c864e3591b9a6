"""A report as one flat dictionary, for loggers."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from classtally.errors import InputError
from classtally.report.result import PerClass, Result

if TYPE_CHECKING:
    from classtally.report.report import Report

CURVE_METRICS = ("roc_auc", "average_precision")
COUNT_METRICS = ("recall", "precision", "f1", "specificity", "jaccard")


def averaged_metrics(report: "Report") -> tuple[str, ...]:
    """The names of the metrics with per-class values that this report can give."""
    state = report._state
    return (CURVE_METRICS if state.histograms else ()) + (
        COUNT_METRICS if state.evidence.predictions else ()
    )


def overall_results(report: "Report") -> Iterator[tuple[str, Result]]:
    """The other results that this report can give, each with its key."""
    state, settings = report._state, report._state.settings
    if "pairs" in state.histograms:
        yield "roc_auc_ovo/macro", report.roc_auc("macro", construction="ovo")
        yield "roc_auc_ovo/weighted", report.roc_auc("weighted", construction="ovo")
    methods: list[Callable[[], Result]] = []
    if state.evidence.predictions:
        methods += report.accuracy, report.balanced_accuracy, report.mcc, report.cohen_kappa
    if "calibration" in state.sums:
        methods += report.log_loss, report.brier, report.calibration_error
    for method in methods:
        yield method.__name__, method()
    if "ranks" in state.sums:
        yield f"top_{settings.top_k}_accuracy", report.top_k_accuracy()


def result_named(report: "Report", key: str) -> Result:
    """The result behind a key of `to_dict()`. A metric's bare name means its default average."""
    metric, _, rest = key.partition("/")
    if metric not in CURVE_METRICS + COUNT_METRICS:
        overall = dict(overall_results(report))
        if key not in overall:
            names = ", ".join((*averaged_metrics(report), *overall))
            raise InputError(f"there is no metric {key!r} in this report; it has {names}")
        return overall[key]
    if not rest.startswith("class/"):
        result: Result = getattr(report, metric)(rest or "auto")
        return result
    name = rest.removeprefix("class/")
    cls = next((cls for cls in report.classes if str(cls) == name), name)
    classes: PerClass = getattr(report, metric)("macro").per_class
    return classes.at(report._reading.position(cls))


def flatten(report: "Report", per_class: bool) -> dict[str, float]:
    flat: dict[str, float] = {}
    binary = report._state.settings.task == "binary"
    metrics = averaged_metrics(report)
    for metric in metrics:
        for average in ("auto",) if binary else ("macro", "micro", "weighted"):
            _put(
                flat, metric if binary else f"{metric}/{average}", getattr(report, metric)(average)
            )
    for key, result in overall_results(report):
        _put(flat, key, result)
    if per_class:
        for metric in metrics:
            classes: PerClass = getattr(report, metric)("macro").per_class
            values = zip(classes.names, classes.figures.values.tolist(), strict=True)
            flat.update((f"{metric}/class/{name}", value) for name, value in values)
        flat.update((f"support/class/{name}", float(n)) for name, n in report.support.items())
    return flat


def for_json(flat: dict[str, float]) -> dict[str, float | None]:
    """JSON has no NaN or infinity, so they become null."""
    return {key: value if math.isfinite(value) else None for key, value in flat.items()}


def _put(flat: dict[str, float], key: str, result: Result) -> None:
    flat[key] = result.value
    flat[f"{key}/baseline"] = result.baseline
    if result.metric in CURVE_METRICS:
        flat[f"{key}/low"], flat[f"{key}/high"] = result.bounds
    if result.average in ("macro", "weighted"):
        flat[f"{key}/skipped"] = float(len(result.skipped))
