"""A report as one flat dictionary, for loggers."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.metrics.built_in import METRICS
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE
from classtally.report import keys
from classtally.report.base import BaseReport, statistics
from classtally.report.keys import Key
from classtally.report.result import PerClass, Result, has_interval
from classtally.state.histograms import Histograms

Metrics = Metric | str | Iterable[Metric | str]

_ENDINGS = "baseline", "low", "high", "skipped", "ci_low", "ci_high"


def flatten(
    report: BaseReport, per_class: bool, metrics: Metrics | None, intervals: bool | None = None
) -> dict[str, float]:
    check_per_class(per_class)
    flat: dict[str, float] = {}
    data = statistics(report)
    intervals = wants_intervals(intervals, report.settings.intervals and metrics is None)

    def add_interval(text: str, result: Result) -> None:
        # Of the usual metrics, a tally without intervals=True gives those that it can.
        if metrics is not None or has_interval(result):
            flat[f"{text}/ci_low"], flat[f"{text}/ci_high"] = result.interval()

    if metrics is None:
        for key, result in shown_results(report):
            text, extras = key.text(data), _extras(result, has_bounds(key.metric))
            flat[text] = result.value
            flat.update((f"{text}/{name}", value) for name, value in extras.items())
            if intervals:
                add_interval(text, result)
        by_class = class_metrics(report)
    else:
        asked, by_class = listed(metrics), []
        own = [each for each in asked if isinstance(each, Metric)]
        results: dict[Key, Result] = {}  # so that both ends of an interval cost no more than one
        for each in asked:
            text = keys.text_of(each, data)
            if text.startswith("support/class/"):
                cls = keys.class_spelled(text.removeprefix("support/class/"), data)
                flat[text] = float(data.support[data.position(cls)])
                continue
            key, ending = keys.parse_with_ending(text, data, own, _ENDINGS)
            result = results[key] = results[key] if key in results else report._result_at(key)
            flat[text] = _beside(result, text, ending) if ending else result.value
            if intervals and not ending:
                add_interval(text, result)
            by_class += [key.metric] if key.metric.averages else []
    if per_class:
        for metric in dict.fromkeys(by_class):
            classes, name = class_results(report, metric), keys.name_in_keys(metric, data)
            values = zip(classes.names, classes.figures[VALUE].tolist(), strict=True)
            flat.update((f"{name}/class/{cls}", value) for cls, value in values)
            for at, cls in enumerate(classes.names) if intervals else ():
                add_interval(f"{name}/class/{cls}", classes.at(at))
        flat.update((f"support/class/{cls}", float(n)) for cls, n in report.support.items())
    return flat


def check_per_class(per_class: Any) -> None:
    if not isinstance(per_class, int | np.bool_ | None):
        raise InputError(f"per_class must be True or False; pass metrics={per_class!r}")


def wants_intervals(given: Any, default: bool) -> bool:
    """The argument `intervals=`, checked."""
    if not isinstance(given, bool | np.bool_ | None):
        raise InputError(f"intervals must be True, False or None, not {given!r}")
    return default if given is None else bool(given)


def listed(metrics: Any) -> list[Metric | str]:
    """The argument `metrics=`, checked."""
    is_one = isinstance(metrics, str) or not isinstance(metrics, Iterable)
    asked, own = [metrics] if is_one else list(metrics), dict[str, Metric]()
    for each in asked:
        if not isinstance(each, Metric | str):
            raise InputError(f'metrics has {each!r}; pass Metrics, or keys such as "recall/macro"')
        if isinstance(each, Metric) and own.setdefault(each.name, each) is not each:
            raise InputError(f"two metrics are called {each.name!r}; give each its own name")
    for name in {each for each in asked if isinstance(each, str)} & own.keys():
        if any(ours.name == name and ours is not own[name] for ours in METRICS):
            raise InputError(f"{name!r} names one of our metrics and one of yours; rename yours")
    return asked


def shown_results(report: BaseReport) -> Iterator[tuple[Key, Result]]:
    """The results that `to_dict()` gives unasked."""
    for key in keys.shown_keys(statistics(report)):
        yield key, report.result(key.metric, key.average)  # type: ignore[arg-type]


def class_metrics(report: BaseReport) -> list[Metric]:
    """The metrics that are shown unasked for each class."""
    shown = dict.fromkeys(key.metric for key in keys.shown_keys(statistics(report)))
    return [metric for metric in shown if metric.shown_as != "line"]


def class_results(report: BaseReport, metric: Metric) -> PerClass:
    classes = report.result(metric, "macro").per_class
    assert isinstance(classes, PerClass)
    return classes


def has_bounds(metric: Metric) -> bool:
    return issubclass(metric.needs, Histograms)


def for_json(flat: dict[str, float]) -> dict[str, float | None]:
    """JSON has no NaN or infinity, so they become null."""
    return {key: value if math.isfinite(value) else None for key, value in flat.items()}


def _extras(result: Result, with_bounds: bool) -> dict[str, float]:
    """The numbers that stand beside a value, by the last part of their keys."""
    extras = {"baseline": result.baseline}
    if with_bounds:
        extras["low"], extras["high"] = result.bounds
    if result.average in ("macro", "weighted"):
        extras["skipped"] = float(len(result.skipped))
    return extras


def _beside(result: Result, text: str, ending: str) -> float:
    if ending in ("ci_low", "ci_high"):
        return result.interval()[ending == "ci_high"]
    if ending not in (extras := _extras(result, True)):
        raise InputError(f"{text!r} is not a key: only macro and weighted averages skip classes")
    return extras[ending]
