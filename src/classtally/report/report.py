"""The report: every metric of one moment of a tally."""

from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from classtally.caching import cached_property
from classtally.kernels import Array
from classtally.metrics import counts as formulas
from classtally.metrics.calibration import Reliability
from classtally.metrics.thresholds import OperatingPoint, PrCurve, RocCurve
from classtally.report import flat, plots, render, table
from classtally.report.calibrated import Calibrated
from classtally.report.counted import Counted
from classtally.report.ranked import Ranked
from classtally.report.reading import Average, Reading
from classtally.report.result import Result
from classtally.settings import Name, real_number, whole_number

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes


class Report:
    """What a tally had seen when `compute()` was called. It never changes.

    `average` is "macro", "micro", "weighted" (by support) or "auto": the positive class for Binary,
    and macro otherwise. An undefined value is NaN, and averages skip such classes.
    `zero_division=0`, `1` or `nan` gives scikit-learn's rule instead.
    """

    def __init__(self, reading: Reading) -> None:
        self._state = reading.state
        self._reading = reading
        self._counted = Counted(self._reading)
        self._ranked = Ranked(self._reading)
        self._calibrated = Calibrated(self._reading)

    @property
    def classes(self) -> tuple[Name, ...]:
        return tuple(self._state.settings.classes)

    @property
    def count(self) -> int:
        """The number of rows kept."""
        return self._state.count

    @property
    def support(self) -> dict[Name, float]:
        """The rows of each class, or their weight."""
        return dict(
            zip(self.classes, _whole_if_possible(self._reading.support).tolist(), strict=True)
        )

    @property
    def prevalence(self) -> dict[Name, float]:
        """Each class's share of the rows."""
        return dict(zip(self.classes, self._reading.prevalence.tolist(), strict=True))

    def roc_auc(
        self,
        average: Average = "auto",
        *,
        construction: Literal["ovr", "ovo"] = "ovr",
        max_fpr: float | None = None,
    ) -> Result:
        """The area under the ROC curve: one-vs-rest, or Hand and Till's one-vs-one.

        With `max_fpr` it is the area up to that false positive rate, scaled so that chance is 0.5.
        """
        return self._ranked.roc_auc(average, construction, max_fpr)

    def average_precision(self, average: Average = "auto") -> Result:
        """The step sum under the precision-recall curve, not a trapezoid."""
        return self._ranked.average_precision(average)

    def recall(self, average: Average = "auto", *, zero_division: float | None = None) -> Result:
        """tp / (tp + fn)."""
        return self._counted.ratio("recall", formulas.recall, average, zero_division)

    def precision(self, average: Average = "auto", *, zero_division: float | None = None) -> Result:
        """tp / (tp + fp). By default it is 0 for a class that occurs and is never predicted."""
        return self._counted.ratio("precision", formulas.precision, average, zero_division)

    def f1(self, average: Average = "auto", *, zero_division: float | None = None) -> Result:
        """2 tp / (2 tp + fp + fn). Macro F1 is the mean of the classes' F1."""
        return self._counted.ratio("f1", formulas.fbeta, average, zero_division)

    def fbeta(
        self, beta: float, average: Average = "auto", *, zero_division: float | None = None
    ) -> Result:
        """The F-score in which recall counts `beta` times as much as precision."""
        beta = real_number("beta", beta, 0, 1e6)
        ratio = partial(formulas.fbeta, beta=beta)
        return self._counted.ratio("fbeta", ratio, average, zero_division, f"beta={beta:g}")

    def specificity(
        self, average: Average = "auto", *, zero_division: float | None = None
    ) -> Result:
        """tn / (tn + fp)."""
        return self._counted.ratio("specificity", formulas.specificity, average, zero_division)

    def jaccard(self, average: Average = "auto", *, zero_division: float | None = None) -> Result:
        """tp / (tp + fp + fn), also called intersection over union."""
        return self._counted.ratio("jaccard", formulas.jaccard, average, zero_division)

    def accuracy(self) -> Result:
        """The share of rows predicted right; for Multilabel, wholly right."""
        return self._counted.accuracy()

    def balanced_accuracy(self) -> Result:
        """Macro recall; for Multilabel, the mean over labels of each one's balanced accuracy."""
        return self._counted.balanced_accuracy()

    def mcc(self) -> Result:
        """Matthews' correlation coefficient; for Multilabel, its mean over labels."""
        return self._counted.agreement("mcc", formulas.mcc)

    def cohen_kappa(self, weights: Literal["linear", "quadratic"] | None = None) -> Result:
        """Agreement beyond chance; for Multilabel, its mean over labels."""
        return self._counted.kappa(weights)

    def top_k_accuracy(self, k: int | None = None) -> Result:
        """The share of rows whose class is among the `k` (by default `top_k`) highest scores."""
        return self._counted.top_k_accuracy(k)

    def confusion_matrix(self) -> Array:
        """True classes down, predicted across. Multilabel has [[tn, fp], [fn, tp]] a label."""
        return _whole_if_possible(self._counted.matrix())

    def roc_curve(self, cls: Name | None = None, *, max_points: int | None = None) -> RocCurve:
        """One class's ROC curve. No class means Binary's positive class, or else the micro pool."""
        return self._ranked.sweep(cls).roc_curve(_max_points(max_points))

    def pr_curve(self, cls: Name | None = None, *, max_points: int | None = None) -> PrCurve:
        """One class's precision-recall curve; `cls` is as in `roc_curve`."""
        return self._ranked.sweep(cls).pr_curve(_max_points(max_points))

    def at_threshold(self, t: float, cls: Name | None = None) -> OperatingPoint:
        """The counts of `score >= t`. A `t` inside a bin moves to the bin's lowest score."""
        return self._ranked.at_threshold(t, cls)

    def best_threshold(
        self,
        maximize: Literal["f1", "recall", "precision", "specificity", "youden"],
        cls: Name | None = None,
        *,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
    ) -> OperatingPoint:
        """The best threshold among those that meet every constraint given."""
        given = {"min_precision": min_precision, "min_recall": min_recall, "max_fpr": max_fpr}
        limits = [None if v is None else real_number(name, v, 0, 1) for name, v in given.items()]
        return self._ranked.sweep(cls).best(maximize, *limits)

    def log_loss(self) -> Result:
        """The mean negative natural log of the true outcome's probability."""
        return self._calibrated.log_loss()

    def brier(self) -> Result:
        """The mean squared error of the probabilities."""
        return self._calibrated.brier()

    def calibration_error(self, bins: int = 15) -> Result:
        """The mean gap between confidence and frequency, over even bins weighted by their rows."""
        return self._calibrated.calibration_error(bins)

    def reliability(self, bins: int = 15, cls: Name | None = None) -> Reliability:
        """Confidence and frequency by bin. Multilabel pools its labels unless `cls` names one."""
        return self._calibrated.reliability(bins, cls)

    def to_dict(self, per_class: bool = False) -> dict[str, float]:
        """Every result that the tally can give, as plain floats under keys like "roc_auc/macro"."""
        return flat.flatten(self, per_class)

    def table(self, max_classes: int | None = table.MAX_CLASSES) -> str:
        """The text of `print(report)`. Of more than `max_classes` classes it shows the worst."""
        most = table.row_limit("max_classes", max_classes)
        return render.as_text(table.build(self._quiet, most))

    def plot_roc(
        self, classes: "Sequence[Name] | None" = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw ROC curves: of these classes, or of all if they are few, or else of the worst."""
        return plots.roc(self._quiet, classes, ax)

    def plot_pr(
        self, classes: "Sequence[Name] | None" = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw precision-recall curves; `classes` is as in `plot_roc`."""
        return plots.precision_recall(self._quiet, classes, ax)

    def plot_confusion(
        self, classes: "Sequence[Name] | None" = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the confusion matrix: of these classes, of all if few, or else of the worst."""
        return plots.confusion(self._quiet, classes, ax)

    def plot_reliability(self, bins: int = 15, *, ax: "Axes | None" = None) -> "Axes":
        """Draw frequency against confidence."""
        return plots.reliability(self._quiet, bins, ax)

    @cached_property
    def _quiet(self) -> "Report":
        """This report without PrecisionWarning, for displays that show the bounds themselves."""
        return Report(self._reading.quiet())

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return render.as_html(table.build(self._quiet, table.MAX_CLASSES))


def _whole_if_possible(values: Array) -> Array:
    whole = (values == np.floor(values)).all() and values.max() < 2.0**63
    return values.astype(np.int64) if whole else values


def _max_points(given: int | None) -> int | None:
    return None if given is None else whole_number("max_points", given, 2, 1 << 62)
