"""Writes a report's scalars and precision-recall curves for TensorBoard."""

import os
import time
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.extras import needs
from classtally.kernels import Array
from classtally.metrics.arithmetic import divide
from classtally.metrics.built_in.ranking import ROC_AUC
from classtally.report.base import statistics
from classtally.report.flat import Metrics
from classtally.report.report import Report
from classtally.report.sliced import SlicedReport, overall_of
from classtally.settings import Name, whole_number

with needs("tensorboard"):
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.plugins.pr_curve.metadata import create_summary_metadata
    from tensorboard.summary.writer.event_file_writer import EventFileWriter
    from tensorboard.util.tensor_util import make_tensor_proto

__all__ = ["write_report"]

_POINTS = 127  # the most that SummaryWriter takes
_MOST_DEFAULT_CURVES = 32


def write_report(
    writer: Any,
    report: Report | SlicedReport,
    step: int,
    *,
    prefix: str = "",
    metrics: Metrics | None = None,
    per_class: bool = False,
    curves: Iterable[Name] | None = None,
    even_thresholds: bool = True,
) -> None:
    """Write `report.to_dict()` as scalars, and its precision-recall curves.

    Args:
        writer: a `SummaryWriter`, or the path of a log directory.
        report: what a tally's `compute()` gave. Of a sliced one, only the whole has curves.
        step: the position on TensorBoard's horizontal axis.
        prefix: starts every tag, such as "val/".
        metrics: the Metrics and keys to write, as in `Report.to_dict`; by default the usual ones.
        per_class: also write each class's scalars.
        curves: the classes to draw beside the micro pool; by default all, if at most 32.
        even_thresholds: TensorBoard labels a curve's points with even probabilities from 0 to 1.
            True uses just those. False spreads the points along the curve, which suits crowded
            scores but makes the labels meaningless; raw scores are always drawn so.
    """
    if not isinstance(report, Report | SlicedReport):
        raise InputError(f"report is a {type(report).__name__}; pass tally.compute()")
    is_path = isinstance(writer, str | os.PathLike)
    if not is_path and not hasattr(writer, "add_pr_curve_raw"):
        raise InputError(
            f"writer is a {type(writer).__name__}; pass a SummaryWriter or a log directory"
        )
    step = whole_number("step", step, 0, (1 << 63) - 1)
    scalars = report.to_dict(per_class, metrics=metrics)
    overall = overall_of(report)
    drawn = {
        tag: _curve(overall, cls, even_thresholds) for tag, cls in _tags(overall, curves).items()
    }

    def write(target: Any) -> None:
        for key, value in scalars.items():
            target.add_scalar(prefix + key, value, step)
        for tag, curve in drawn.items():
            if curve is not None:
                target.add_pr_curve_raw(prefix + tag, *curve, step, curve.shape[1])

    if is_path:
        with closing(_EventFile(writer)) as file:
            write(file)
    else:
        write(writer)


def _tags(report: Report, curves: Iterable[Name] | None) -> dict[str, Name | None]:
    """The class to draw under each tag."""
    binary = report.settings.task == "binary"
    if curves is None:
        if not ROC_AUC.is_available(statistics(report)):
            return {}
        curves = () if binary or len(report.classes) > _MOST_DEFAULT_CURVES else report.classes
    names = [curves] if isinstance(curves, str | int) else curves
    tags: dict[str, Name | None] = {"pr_curve" if binary else "pr_curve/micro": None}
    return tags | {f"pr_curve/class/{name}": name for name in names}


def _curve(report: Report, cls: Name | None, even: bool) -> Array | None:
    """Rows tp, fp, tn, fn, precision and recall, by rising threshold; None with no positives."""
    totals = report.at_threshold(-np.inf, cls)
    if not totals.tp:
        return None
    score_type = report.settings.score_type
    if even and score_type != "raw":
        cuts = np.linspace(0, 1, _POINTS)
        if score_type == "logit":
            with np.errstate(divide="ignore"):
                cuts = np.log(cuts / (1 - cuts))
        else:
            cuts[0] = -np.inf  # A probability may lie a rounding below 0.
    else:
        cuts = report.pr_curve(cls, max_points=_POINTS).thresholds
    fpr, tpr, thresholds = report.roc_curve(cls)
    points = np.searchsorted(-thresholds, -cuts, side="right") - 1
    tp, fp = tpr[points] * totals.tp, np.nan_to_num(fpr[points]) * totals.fp
    # TensorBoard cuts counts down to integers, and hides the points where tp and fp are then 0. So
    # small weights are scaled up to sum to the number of rows, and no count is rounded away.
    counts = np.array([tp, fp, totals.fp - fp, totals.tp - tp])
    if not np.allclose(counts, np.rint(counts), rtol=0, atol=1e-9 * counts.max()):
        counts *= max(1, report.count / (totals.tp + totals.fp))
    whole = np.maximum(np.rint(counts), counts > 0)
    return np.array([*whole, divide(tp, tp + fp, 1.0), tpr[points]])


class _EventFile:
    """The two methods of SummaryWriter that are needed here, for those who have no torch."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self._file = EventFileWriter(os.fspath(directory))

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        self._add(step, tag=tag, simple_value=value)

    def add_pr_curve_raw(self, tag: str, *arguments: Any) -> None:
        *rows, step, points = arguments
        tensor = make_tensor_proto(np.array(rows, np.float32))
        self._add(step, tag=tag, tensor=tensor, metadata=create_summary_metadata(tag, "", points))

    def close(self) -> None:
        self._file.close()

    def _add(self, step: int, **value: Any) -> None:
        summary = Summary(value=[Summary.Value(**value)])
        self._file.add_event(Event(wall_time=time.time(), step=step, summary=summary))
