"""Two reports side by side, overall and by slice. `compare` makes them."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any, Literal

from classtally.errors import InputError
from classtally.inputs.keys import Key, key_texts
from classtally.metrics.definition import Metric
from classtally.report import comparison_table, flat, flat_differences, long_form, render, table
from classtally.report.averaging import Average
from classtally.report.base import statistics
from classtally.report.data_frames import Columns
from classtally.report.difference import Difference
from classtally.report.methods import Classes, MetricMethods
from classtally.report.page import saving
from classtally.report.page.scopes import Scopes
from classtally.report.report import Report
from classtally.report.sliced import Measure, SlicedReport, scopes_of
from classtally.report.table import ROWS_SHOWN, TableContents
from classtally.settings import Name
from classtally.state.replicates import Replicates
from classtally.wording import some_names


class Comparison(MetricMethods[Difference], long_form.HasFrame):
    """A report's metric methods, each giving the new result less the old as a `Difference`.

    `print(comparison)` is a table.

    Attributes:
        new, old: the two reports.
    """

    def __init__(self, new: Report, old: Report) -> None:
        check_comparable(new, old)
        self.new, self.old = new, old

    @cached_property
    def paired(self) -> bool:
        """Whether both have `intervals=True`, and the same ids with the same labels."""
        both = statistics(self.new), statistics(self.old)
        if not all(data.count and data.has(Replicates) for data in both):
            return False
        return len({(data.count, data.part(Replicates).piece.digest) for data in both}) == 1

    @property
    def classes(self) -> tuple[Name, ...]:
        """The names of the classes."""
        return self.new.classes

    def result(
        self,
        metric: Metric | str,
        average: Average = "auto",
        *,
        classes: Classes = None,
        **options: Any,
    ) -> Difference:
        """The difference in any metric. The arguments are those of `Report.result`."""
        classes = [*classes] if isinstance(classes, Iterator) else classes
        new, old = (r.result(metric, average, classes=classes, **options) for r in self._both)
        return Difference(new, old, self.paired)

    def top_k_accuracy(self, k: int | None = None) -> Difference:
        """The difference in top-k accuracy. By default `k` is the smaller of their `top_k`."""
        most = min(report.settings.top_k or 1 for report in self._both)
        return super().top_k_accuracy(most if k is None else k)

    def to_dict(
        self, per_class: bool = False, *, metrics: flat.Metrics | None = None
    ) -> dict[str, float]:
        """Differences as plain floats, under the keys of `Report.to_dict`.

        Beside each are "/new", "/old", "/ci_low", "/ci_high" and "/p_value". "paired" is 1 or 0.

        Args:
            per_class: add each class's differences.
            metrics: just these Metrics and keys, such as "roc_auc/ci_low".
        """
        return flat_differences.flatten(self.new, self.old, self.paired, per_class, metrics)

    def table(
        self, max_classes: int | None = ROWS_SHOWN, *, metric: Metric | str | None = None
    ) -> str:
        """The text of `print(comparison)`: the usual metrics, and then one of them by class.

        Args:
            max_classes: of more classes, it shows those that fell most surely.
            metric: the one to show by class; by default the first.
        """
        return "\n\n".join(map(render.as_text, self._contents(max_classes, metric)))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Save the comparison, and then the new report, as one web page that needs no server.

        Args:
            path: where to write it. Its name, less the suffix, is the page's title.
        """
        tables = self._contents(saving.MOST_COMPARED_ROWS, None)
        saving.save(path, partial(scopes_of, self.new), lambda scopes, name: tables)

    @property
    def _both(self) -> tuple[Report, Report]:
        return self.new, self.old

    def _contents(self, most: int | None, metric: Metric | str | None) -> list[TableContents]:
        contents = [comparison_table.of_metrics(self.new, self.old, self.paired)]
        limit, chosen = table.row_limit("max_classes", most), self._shown(metric)
        if chosen is not None and not statistics(self.new).is_binary:
            contents += comparison_table.of_classes(self.new, self.old, self.paired, chosen, limit)
        return contents

    def _frame_columns(self, request: long_form.Request) -> Columns:
        return long_form.of_comparisons(self, None, (), request)

    def _shown(self, metric: Metric | str | None) -> Metric | str | None:
        shared = flat_differences.shared_keys(self.new, self.old)
        return next((key.metric for key in shared), None) if metric is None else metric

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return "".join(map(render.as_html, self._contents(ROWS_SHOWN, None)))


class SlicedComparison(Mapping[Key, Comparison], long_form.HasFrame):
    """The Comparison of each slice that both have, by its key.

    Attributes:
        new, old: the two sliced reports.
        overall: the Comparison of all rows.
    """

    def __init__(self, new: SlicedReport, old: SlicedReport) -> None:
        if new.count and old.count and {*new.columns} != {*old.columns}:
            ours, theirs = ([*each.columns] or "an unnamed key" for each in (new, old))
            raise InputError(
                f"cannot compare slices by {ours} with slices by {theirs}",
                argument="by",
                remedy="use by() to leave both the same columns, or compare their .overall",
            )
        self.new, self.old = new, old.by(*new.columns) if new.columns else old
        self.overall = Comparison(new.overall, old.overall)

    def by(self, *columns: str) -> SlicedComparison:
        """The same rows, sliced by just these `columns`."""
        return SlicedComparison(self.new.by(*columns), self.old.by(*columns))

    def mean(self, metric: Measure, *, weights: Literal["rows"] | None = None) -> Difference:
        """The difference in the mean over slices. Arguments are as in `SlicedReport.mean`."""
        new, old = (each.mean(metric, weights=weights) for each in (self.new, self.old))
        return Difference(new, old, self.overall.paired)

    def to_dict(
        self, per_class: bool = False, *, metrics: flat.Metrics | None = None
    ) -> dict[str, float]:
        """The overall comparison's `to_dict()`, then each slice's under "slice/<key>/".

        The arguments are those of `Comparison.to_dict`.
        """
        metrics = None if metrics is None else flat.listed(metrics)
        values = self.overall.to_dict(per_class, metrics=metrics)
        for text, comparison in zip(key_texts(self._keys), self.values(), strict=True):
            own = comparison.to_dict(per_class, metrics=metrics)
            values |= {f"slice/{text}/{name}": value for name, value in own.items()}
        return values

    def table(
        self,
        max_slices: int | None = ROWS_SHOWN,
        *,
        max_classes: int | None = ROWS_SHOWN,
        metric: Metric | str | None = None,
    ) -> str:
        """The overall table, and then one metric by slice.

        Args:
            max_slices, max_classes: of more, it shows those that fell most surely.
            metric: the one to show by class and by slice; by default the first.
        """
        return "\n\n".join(map(render.as_text, self._contents(max_slices, metric, max_classes)))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Save one web page, as `Comparison.save_html` does. A picked slice has its own tables.

        Args:
            path: where to write it. Its name, less the suffix, is the page's title.
        """

        def tables(scopes: Scopes, name: str | None) -> list[TableContents]:
            sliced = self.by(scopes.column) if scopes.column else self
            if name is None:
                return sliced._contents(saving.MOST_COMPARED_ROWS, None)
            key = scopes.keys[scopes.groups[name]]
            return sliced[key]._contents(ROWS_SHOWN, None) if key in sliced.old else []

        saving.save(path, partial(scopes_of, self.new), tables)

    def _contents(
        self, most: int | None, metric: Metric | str | None, max_classes: int | None = ROWS_SHOWN
    ) -> list[TableContents]:
        contents = self.overall._contents(max_classes, metric)
        limit, chosen = table.row_limit("max_slices", most), self.overall._shown(metric)
        if chosen is None:
            return contents

        def difference(key: Key) -> Difference:
            return self[key].result(chosen)

        both = self.new, self.old
        return [*contents, comparison_table.of_slices(*both, self._keys, chosen, difference, limit)]

    def _frame_columns(self, request: long_form.Request) -> Columns:
        return long_form.of_comparisons(self.overall, self, self.new.columns, request)

    @cached_property
    def _keys(self) -> list[Key]:
        theirs = {*self.old}
        return [key for key in self.new if key in theirs]

    def __getitem__(self, key: Key) -> Comparison:
        return Comparison(self.new[key], self.old[key])

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return "".join(map(render.as_html, self._contents(ROWS_SHOWN, None)))


def check_comparable(new: Report, old: Report) -> None:
    ours, theirs = new.settings, old.settings
    if ours.task != theirs.task:
        raise InputError(
            f"cannot compare a {ours.task} tally with a {theirs.task} one",
            argument="task",
            remedy="tally both models in the same way",
        )
    if ours.classes != theirs.classes:
        raise InputError(
            f"cannot compare tallies whose classes differ: {some_names(ours.classes)} against "
            f"{some_names(theirs.classes)}",
            argument="classes",
            remedy="build both with the same classes, in the same order",
        )
