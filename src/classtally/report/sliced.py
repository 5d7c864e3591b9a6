"""A report for each slice, and one for all of them."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from classtally.caching import cached_property
from classtally.errors import InputError, UnavailableError
from classtally.inputs.keys import Key
from classtally.report import flat, render, table
from classtally.report.reading import Reading
from classtally.report.report import Report
from classtally.report.result import Result
from classtally.report.table import Table
from classtally.state.state import State


class WorstSlice(NamedTuple):
    key: Key
    result: Result


class SlicedReport(Mapping[Key, Report]):
    """Each slice's report by its key, in the order of the keys. It never changes."""

    def __init__(self, empty: State, states: Mapping[Key, State]) -> None:
        self._empty = empty
        self._reports = {key: Report(Reading(state)) for key, state in states.items()}

    @cached_property
    def overall(self) -> Report:
        """The report of all rows."""
        states = [report._state for report in self.values()]
        return Report(Reading(self._empty.merged(states).settled()))

    @property
    def count(self) -> int:
        return sum(report.count for report in self.values())

    def worst(self, metric: str | Callable[[Report], Result]) -> WorstSlice:
        """The slice that does worst, of those where `metric` is defined.

        `metric` is a name such as "recall", "roc_auc/micro" or "f1/class/rare", or a function.
        """
        if not isinstance(metric, str) and not callable(metric):
            raise InputError(f'metric is {metric!r}; pass a name such as "recall", or a function')
        read = (
            (lambda report: flat.result_named(report, metric))
            if isinstance(metric, str)
            else metric
        )
        results = [WorstSlice(key, read(report)) for key, report in self.items()]
        defined = [each for each in results if not math.isnan(each.result)]
        if not defined:
            raise UnavailableError(f"{metric} is not defined in any slice so far; add rows first")
        is_loss = isinstance(defined[0].result, Result) and defined[0].result.is_loss
        return (max if is_loss else min)(defined, key=lambda each: float(each.result))

    def to_dict(self, per_class: bool = False) -> dict[str, float]:
        """The overall report's `to_dict()`, then each slice's under "slice/<key>/"."""
        values = self.overall.to_dict(per_class)
        for text, report in self._by_text.items():
            values |= {
                f"slice/{text}/{name}": value for name, value in report.to_dict(per_class).items()
            }
        return values

    @cached_property
    def _by_text(self) -> dict[str, Report]:
        """The reports by their keys as text, in which 1 and "1" still differ."""
        texts = {key for key in self if isinstance(key, str)}

        def text(key: Key) -> str:
            clashes = not isinstance(key, str) and str(key) in texts
            return f"{key} ({type(key).__name__})" if clashes else str(key)

        return {text(key): report for key, report in self.items()}

    @cached_property
    def _quiet(self) -> "SlicedReport":
        """This report without PrecisionWarning, for displays that show the bounds themselves."""
        quiet = SlicedReport(self._empty, {})
        quiet._reports = {key: report._quiet for key, report in self.items()}
        quiet.overall = self.overall._quiet
        return quiet

    def __getitem__(self, key: Key) -> Report:
        return self._reports[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._reports)

    def __len__(self) -> int:
        return len(self._reports)

    def table(self, max_slices: int | None = table.MAX_CLASSES) -> str:
        """The overall table, then a line for each slice. Of many slices it shows the worst."""
        return f"{self.overall}\n\n{render.as_text(self._by_slice(max_slices))}"

    def _by_slice(self, most: int | None) -> Table:
        return table.of_slices(self.overall._quiet, self, table.row_limit("max_slices", most))

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return self.overall._repr_html_() + render.as_html(self._by_slice(table.MAX_CLASSES))
