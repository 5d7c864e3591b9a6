"""Classes or slices in the order that the evidence puts them, for displays."""

from typing import Any

from classtally.metrics.definition import Metric
from classtally.report.evidence import rank_classes
from classtally.report.report import Report
from classtally.report.sliced import SlicedReport


def worst_first(report: Report | SlicedReport, metric: Metric) -> list[Any]:
    """A report's class names, or a sliced report's keys: the most surely worst first.

    Those that are worse than the rest beyond doubt lead, and those where `metric` is undefined end
    it. It takes no report for each slice.
    """
    if isinstance(report, SlicedReport):
        return report._worst_first(metric)
    classes = report.classes
    return [classes[at] for at in rank_classes(report, metric).order().tolist()]
