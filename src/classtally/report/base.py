"""The numbers of a report: any metric's result, and its curves and operating points."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from classtally.errors import InputError
from classtally.kernels import Array
from classtally.metrics.definition import Metric
from classtally.metrics.reliability import Reliability, reliability
from classtally.metrics.statistics import Statistics
from classtally.metrics.thresholds import OperatingPoint, PrCurve, RocCurve
from classtally.report import keys, operating
from classtally.report.averaging import Average, result_of
from classtally.report.derived import derived_result
from classtally.report.methods import Classes, MetricMethods, Strategy
from classtally.report.result import PerClass, Result
from classtally.settings import Name, Settings, real_number, whole_number
from classtally.state.state import State


class BaseReport(MetricMethods[Result]):
    """The numbers of a report. `Report` adds the ways to show them."""

    def __init__(self, state: State, group: int | None = None) -> None:
        self._data = Statistics(state, group)

    @property
    def settings(self) -> Settings:
        """The tally's settings."""
        return self._data.settings

    @property
    def classes(self) -> tuple[Name, ...]:
        """The names of the classes."""
        return tuple(self.settings.classes)

    @property
    def count(self) -> int:
        """The number of rows kept."""
        return self._data.count

    @property
    def support(self) -> dict[Name, float]:
        """The rows of each class, or their weight."""
        return dict(zip(self.classes, _whole_if_possible(self._data.support).tolist(), strict=True))

    @property
    def prevalence(self) -> dict[Name, float]:
        """Each class's share of the rows."""
        return dict(zip(self.classes, self._data.prevalence.tolist(), strict=True))

    def result(
        self,
        metric: Metric | str,
        average: Average = "auto",
        *,
        classes: Classes = None,
        **options: Any,
    ) -> Result:
        """Any metric: yours, or ours by its key. The other methods take the same arguments.

        Args:
            metric: a Metric, or a key such as "npv", "recall/micro" or "f1/class/rare".
            average: "macro", "micro", "weighted" (by support), "samples" (over the rows of a
                Multilabel) or "auto": the positive class for Binary, and macro otherwise.
            classes: the classes to average over; by default all.
            options: the metric's own. Count metrics take `zero_division=0`, `1` or `nan` for
                scikit-learn's rule; by default an undefined class is NaN, and averages skip it.

        >>> import classtally as ct
        >>> tally = ct.Multiclass(["O", "name", "place"])
        >>> tally.update(["O", "O", "name", "place"], predictions=["O", "O", "name", "name"])
        >>> report = tally.compute()
        >>> report.result("recall", classes=["name", "place"]).value
        0.5
        >>> report.result("precision/class/name").value
        0.5
        """
        if isinstance(metric, str):
            key = keys.parse(metric, self._data)
            if "/" in metric and (average != "auto" or (key.cls, classes).count(None) == 0):
                raise InputError(f"{metric!r} says what to average already; pass its bare name")
            key = key if "/" in metric else key._replace(average=average)
            return self._result_at(key, classes, **options)
        if not isinstance(metric, Metric):
            raise InputError(f'metric is {metric!r}; pass a Metric, or a key such as "recall"')
        if not metric.reads_report:
            return result_of(metric, self._data, average, classes, options)
        if average != "auto" or classes is not None or options:
            raise InputError(f"metric {metric.name!r} is one number; pass nothing but the metric")
        return derived_result(metric, self, self._data)

    def reliability(
        self, bins: int = 15, cls: Name | None = None, *, strategy: Strategy = "uniform"
    ) -> Reliability:
        """Confidence and frequency by bin: the points of a calibration curve.

        Args:
            bins: how many. Even ones must divide 1,200.
            cls: one class; by default they are pooled.
            strategy: "uniform" has even bins, and judges Multiclass by its top label. "quantile"
                has bins of equal weight, which rare classes need, and judges each class.
        """
        return reliability(self._data, bins, cls, strategy)

    def confusion_matrix(self) -> Array:
        """True classes down, predicted across. Multilabel has [[tn, fp], [fn, tp]] a label."""
        return _whole_if_possible(self._data.matrix())

    def roc_curve(self, cls: Name | None = None, *, max_points: int | None = None) -> RocCurve:
        """The false and true positive rate at each threshold.

        Args:
            cls: the class; by default Binary's positive class, or else all classes pooled.
            max_points: thin the curve to this many points, spread evenly along it.
        """
        return operating.thresholds_of(self._data, cls).roc_curve(_max_points(max_points))

    def pr_curve(self, cls: Name | None = None, *, max_points: int | None = None) -> PrCurve:
        """The precision and recall at each threshold. Arguments are as in `roc_curve`."""
        return operating.thresholds_of(self._data, cls).pr_curve(_max_points(max_points))

    def at_threshold(
        self, t: float | Sequence[float] | Mapping[Name, float], cls: Name | None = None
    ) -> OperatingPoint:
        """The counts and rates of predicting `score >= t`.

        Args:
            t: inside a bin, it moves to the bin's lowest score. Multilabel also takes one a label.
            cls: as in `roc_curve`.
        """
        return operating.at_threshold(self._data, t, cls)

    def best_threshold(
        self,
        maximize: Literal["f1", "recall", "precision", "specificity", "youden"] | None = None,
        cls: Name | None = None,
        *,
        fp_cost: float | None = None,
        fn_cost: float | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
    ) -> OperatingPoint:
        """The best threshold among those that meet every constraint given.

        Args:
            maximize: what to make highest.
            cls: as in `roc_curve`.
            fp_cost, fn_cost: in place of `maximize`, make the total cost of the errors lowest.
            min_precision, min_recall, max_fpr: the constraints.

        >>> import classtally as ct
        >>> tally = ct.Binary()
        >>> tally.update([0, 1, 0, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.8])
        >>> tally.compute().best_threshold(fp_cost=1, fn_cost=5).threshold
        0.2
        """
        given = {"min_precision": min_precision, "min_recall": min_recall, "max_fpr": max_fpr}
        limits = [None if v is None else real_number(name, v, 0, 1) for name, v in given.items()]
        goal = operating.goal(maximize, fp_cost, fn_cost)
        return operating.thresholds_of(self._data, cls).best(goal, *limits)

    def _result_at(self, key: keys.Key, classes: Classes = None, **options: Any) -> Result:
        if key.cls is None:
            return self.result(key.metric, key.average, classes=classes, **options)  # type: ignore[arg-type]
        each = self.result(key.metric, classes=[key.cls], **options).per_class
        assert isinstance(each, PerClass)
        return each.at(0)


def statistics(report: BaseReport) -> Statistics:
    """A report's statistics, for displays, which read arrays that users have no need of."""
    return report._data


def _whole_if_possible(values: Array) -> Array:
    whole = (values == np.floor(values)).all() and values.max() < 2.0**63
    return values.astype(np.int64) if whole else values


def _max_points(given: int | None) -> int | None:
    return None if given is None else whole_number("max_points", given, 2, 1 << 62)
