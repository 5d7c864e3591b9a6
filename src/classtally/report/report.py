"""The report that users get: its numbers, and the ways to show them."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from classtally.report import flat, long_form, plots, render, table
from classtally.report.base import BaseReport
from classtally.report.data_frames import Columns
from classtally.report.methods import Strategy
from classtally.report.page import saving
from classtally.report.page.scopes import Scopes
from classtally.settings import Name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Drawn = Sequence[Name] | None


class Report(BaseReport, long_form.HasFrame):
    """Every metric of the rows that a tally had when `compute()` was called.

    It never changes, and does only the work of what is read. `print(report)` is a table.

    >>> import classtally as ct
    >>> tally = ct.Multiclass(["cat", "dog"])
    >>> tally.update(["cat", "dog", "dog"], [[0.8, 0.2], [0.3, 0.7], [0.6, 0.4]])
    >>> print(tally.compute().recall())
    macro recall (highest score) 0.7500, no-skill 0.5000; cat 1.0000, dog 0.5000
    """

    def to_dict(
        self,
        per_class: bool = False,
        *,
        metrics: flat.Metrics | None = None,
        intervals: bool | None = None,
    ) -> dict[str, float]:
        """Results as plain floats under keys like "roc_auc/macro", for a logger.

        Args:
            per_class: add each class's values and support.
            metrics: just these Metrics and keys. A key may name a Metric of the same list. By
                default it gives the usual metrics, with their baselines and bounds.
            intervals: add each 95% interval, as "/ci_low" and "/ci_high". By default the usual
                metrics have them if the tally has `intervals=True`.

        >>> import classtally as ct
        >>> tally = ct.Binary()
        >>> tally.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> tally.compute().to_dict(metrics=["roc_auc", "fnr", "fnr/baseline"])
        {'roc_auc': 0.75, 'fnr': 0.5, 'fnr/baseline': 0.75}
        """
        return flat.flatten(self, per_class, metrics, intervals)

    def table(
        self, max_classes: int | None = table.ROWS_SHOWN, *, intervals: bool | None = None
    ) -> str:
        """The text of `print(report)`.

        Args:
            max_classes: of more classes, it shows those that are most surely the worst.
            intervals: show the 95% intervals that there are; by default if the tally has
                `intervals=True`.
        """
        most = table.row_limit("max_classes", max_classes)
        return render.as_text(table.of_classes(self, most, intervals))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Save the tables, curves and confusion as one web page that needs no server.

        Args:
            path: where to write it. Its name, less the suffix, is the page's title.
        """
        saving.save(path, lambda column: Scopes(self))

    def plot_roc(self, classes: Drawn = None, *, ax: Axes | None = None) -> Axes:
        """Draw ROC curves with matplotlib.

        Args:
            classes: those to draw; by default all if they are few, and otherwise the worst.
            ax: where to draw; by default on a new figure.
        """
        return plots.roc(self, classes, ax)

    def plot_pr(self, classes: Drawn = None, *, ax: Axes | None = None) -> Axes:
        """Draw precision-recall curves. Arguments are as in `plot_roc`."""
        return plots.precision_recall(self, classes, ax)

    def plot_confusion(self, classes: Drawn = None, *, ax: Axes | None = None) -> Axes:
        """Draw the confusion matrix. Arguments are as in `plot_roc`."""
        return plots.confusion(self, classes, ax)

    def plot_reliability(
        self, bins: int = 15, *, strategy: Strategy = "uniform", ax: Axes | None = None
    ) -> Axes:
        """Draw frequency against confidence. Arguments are as in `reliability` and `plot_roc`."""
        return plots.reliability(self, bins, strategy, ax)

    def _frame_columns(self, request: long_form.Request) -> Columns:
        return long_form.of_report(self, request)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return render.as_html(table.of_classes(self, table.ROWS_SHOWN))
