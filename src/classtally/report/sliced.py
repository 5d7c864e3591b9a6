"""A report for each slice, and one for all of them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from classtally.caching import cached_property
from classtally.errors import InputError, UnavailableError
from classtally.inputs.keys import Key
from classtally.metrics.definition import Metric
from classtally.report import flat, render, table
from classtally.report.report import Report
from classtally.report.result import Result
from classtally.report.table import Table
from classtally.state.state import State


class WorstSlice(NamedTuple):
    key: Key
    result: Result


class SlicedReport(Mapping[Key, Report]):
    """Each slice's Report by its key, in the order of the keys. It never changes."""

    def __init__(self, empty: State, states: Mapping[Key, Sequence[State]]) -> None:
        self._empty, self._states = empty, states
        self._reports = {key: Report(each) for key, each in states.items()}

    @cached_property
    def overall(self) -> Report:
        """The report of all rows."""
        return Report([self._empty, *(state for each in self._states.values() for state in each)])

    @property
    def count(self) -> int:
        """The number of rows in all slices."""
        return self.overall.count

    def worst(self, metric: Metric | str | Callable[[Report], Result]) -> WorstSlice:
        """The `key` and `result` of the slice that does worst, of those where it is defined.

        Args:
            metric: a Metric, a key such as "recall" or "f1/class/rare", or a function of a report.
        """
        read = metric if callable(metric) else lambda report: report.result(metric)
        results = [WorstSlice(key, read(report)) for key, report in self.items()]
        defined = [each for each in results if not math.isnan(each.result)]
        if not defined:
            raise UnavailableError(f"{metric} is not defined in any slice so far; add rows first")
        higher_is_better = getattr(defined[0].result, "higher_is_better", True)
        if higher_is_better is None:
            raise InputError(
                f"{defined[0].result.title} is not better one way or the other, so no slice is "
                "worst; pass a Metric that has higher_is_better=True or False"
            )
        return (min if higher_is_better else max)(defined, key=lambda each: each.result)

    def to_dict(
        self, per_class: bool = False, *, metrics: flat.Metrics | None = None
    ) -> dict[str, float]:
        """The overall report's `to_dict()`, then each slice's under "slice/<key>/".

        The arguments are those of `Report.to_dict`.
        """
        metrics = None if metrics is None else flat.listed(metrics)
        values = self.overall.to_dict(per_class, metrics=metrics)
        for text, report in by_text(self).items():
            own = report.to_dict(per_class, metrics=metrics)
            values |= {f"slice/{text}/{name}": value for name, value in own.items()}
        return values

    def table(self, max_slices: int | None = table.MAX_CLASSES) -> str:
        """The overall table, then a line a slice. Of more than `max_slices` it shows the worst."""
        return f"{self.overall}\n\n{render.as_text(self._by_slice(max_slices))}"

    def _by_slice(self, most: int | None) -> Table:
        return table.of_slices(self.overall, self, table.row_limit("max_slices", most))

    def __getitem__(self, key: Key) -> Report:
        return self._reports[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._reports)

    def __len__(self) -> int:
        return len(self._reports)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return self.overall._repr_html_() + render.as_html(self._by_slice(table.MAX_CLASSES))


def by_text(reports: SlicedReport) -> dict[str, Report]:
    """The reports by their keys as text, in which 1 and "1" still differ."""
    texts = {key for key in reports if isinstance(key, str)}

    def text(key: Key) -> str:
        clashes = not isinstance(key, str) and str(key) in texts
        return f"{key} ({type(key).__name__})" if clashes else str(key)

    return {text(key): report for key, report in reports.items()}
