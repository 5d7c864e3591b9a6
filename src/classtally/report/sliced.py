"""A report for each slice, and one for all of them."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from classtally.errors import InputError, UnavailableError
from classtally.inputs.key_lists import in_order
from classtally.inputs.keys import Key, key_order, key_texts, plain_key
from classtally.kernels import Array, parallel_map
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE, IntervalMethod
from classtally.metrics.statistics import Statistics
from classtally.report import flat, long_form, render, table
from classtally.report.averaging import why_counts_mislead
from classtally.report.base import statistics
from classtally.report.data_frames import Columns
from classtally.report.derived import bare_result
from classtally.report.evidence import LEVEL, Ranking, has_one_id_each, rank_by_recipe, rank_results
from classtally.report.groups import figures_by_recipe
from classtally.report.page import saving
from classtally.report.page.scopes import Scopes
from classtally.report.report import Report
from classtally.report.result import (
    Result,
    checked_level,
    described,
    quietly,
    recipe_of,
    warned_if_wide,
)
from classtally.report.sampling import of_mean
from classtally.report.table import TableContents
from classtally.state.keys import NO_KEYS, Keys
from classtally.state.state import State
from classtally.tracing import untraced

Measure = Metric | str | Callable[[Report], Any]

# What a mean does not share with a slice's result.
_OWN = "baseline", "bounds", "per_class", "_delong", "_recipe"
_NO_INTERVAL = "it is a mean of slices"
_BARE = "the counts do not say how sure a function of a report is"


class SliceResult(NamedTuple):
    key: Key
    result: Result


class Gap(float):
    """The highest slice's value less the lowest's. `highest` and `lowest` have key and result."""

    highest: SliceResult
    lowest: SliceResult

    def __repr__(self) -> str:
        (high_key, high), (low_key, low) = self.highest, self.lowest
        return f"<Gap {self:.4f}: {high:.4f} in {high_key!r}, {low:.4f} in {low_key!r}>"


class SlicedReport(Mapping[Key, Report], long_form.HasFrame):
    """Each slice's Report by its key, in the order of the keys. It never changes.

    Where a method takes `metric`, it is a Metric, a key such as "recall" or "f1/class/rare", or a
    function of a report. The first two are measured for all slices at once.

    >>> import classtally as ct
    >>> sliced = ct.Sliced(ct.Binary())
    >>> by = {"country": ["us", "us", "de", "de"], "device": ["ios", "web", "ios", "ios"]}
    >>> sliced.update([1, 1, 1, 1], [0.9, 0.2, 0.8, 0.7], by=by)
    >>> reports = sliced.compute()
    >>> reports["us", "ios"].count, reports.by("country")["us"].recall().value
    (1, 0.5)
    >>> reports.by("country").gap("recall")
    <Gap 0.5000: 1.0000 in 'de', 0.5000 in 'us'>
    """

    def __init__(self, state: State) -> None:
        self._state, self._keys = state.for_report(), state.keys or NO_KEYS
        self._reports: dict[int, Report] = {}
        self._every = Statistics(self._state, range(state.counts.size))

    @cached_property
    @untraced
    def overall(self) -> Report:
        """The report of all rows."""
        return Report(self._state.pooled())

    @property
    def count(self) -> int:
        """The number of rows in all slices."""
        return self._state.count

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns of `by`, if it had any."""
        return self._keys.columns or ()

    def by(self, *columns: str) -> SlicedReport:
        """The same rows, sliced by just these `columns`."""
        are_known = all(name in self.columns for name in columns) or not self.count
        if not columns or not are_known or len({*columns}) < len(columns):
            choices = f"choose from {[*self.columns]}" if self.columns else "pass by={name: keys}"
            raise InputError(f"{[*columns]} are not columns of the slices, each once; {choices}")
        if columns == self.columns or not self.count:
            return self
        places = [*map(self.columns.index, columns)]
        parts = [[key[at] for key in self._keys.values] for at in places]  # type: ignore[index]
        narrow, positions = (
            zip(*parts, strict=True) if len(parts) > 1 else parts[0],
            dict[Key, int](),
        )
        moves = np.array([positions.setdefault(key, len(positions)) for key in narrow])
        return SlicedReport(self._state.regrouped(moves, Keys(columns, [*positions])))

    def mean(self, metric: Measure, *, weights: Literal["rows"] | None = None) -> Result:
        """The mean over the slices, such as per-user ROC-AUC. It skips undefined ones.

        Args:
            weights: "rows" weighs each slice by its number of rows; by default all weigh alike.
        """
        if weights is not None and weights != "rows":
            raise InputError(f'weights must be "rows" or None, not {weights!r}')
        like, figures = self._example(metric), self._figures(metric)
        undefined = np.isnan(figures[VALUE])
        sizes = np.where(undefined, 0, self._state.counts if weights else 1)

        def total_of(values: Array) -> Any:
            terms = values[~undefined]
            terms *= sizes[~undefined] if weights else 1
            terms.sort()  # They then add up to the same bits in whatever order the keys came.
            return terms.sum()

        totals = parallel_map(total_of, [*figures], figures.size)
        means = [float(total / sizes.sum()) if sizes.any() else math.nan for total in totals]
        skipped = self._keys.taken(np.flatnonzero(undefined)).values
        detail = f"mean of {np.count_nonzero(sizes):,} slices{' by rows' if weights else ''}"
        shared = {name: each for name, each in vars(like).items() if name not in _OWN}
        construction = ", ".join(filter(None, (like.construction, detail)))
        interval: IntervalMethod = _NO_INTERVAL
        if self._state.settings.intervals:
            interval = of_mean(
                self._state,
                lambda group: _result(Report(self._state, group), metric),
                *(figures[VALUE], sizes, means[VALUE], like._range),
            )
        more = {
            "construction": construction,
            "skipped": in_order(skipped),
            "_interval": interval,
        }
        return warned_if_wide(described(means, shared | more))

    def gap(self, metric: Measure) -> Gap:
        """The highest value of `metric` in any slice, less the lowest."""
        values = self._figures(metric)[VALUE]
        ends = np.nanmax(values, initial=-np.inf), np.nanmin(values, initial=np.inf)
        highest, lowest = (self._chosen(metric, np.flatnonzero(values == end)) for end in ends)
        gap = Gap(highest.result - lowest.result)
        gap.highest, gap.lowest = highest, lowest
        return gap

    def worst(self, metric: Measure, *, higher_is_better: bool | None = None) -> SliceResult:
        """The `key` and `result` of the slice that is most surely worst.

        Of the slices that do worse than the rest, it is the one that is worst even at best. So a
        tiny slice with bad luck does not hide a large one that is broken. For the lowest value
        itself, see `gap`.

        Args:
            higher_is_better: by default the metric's own direction, and True for a bare number.
        """
        return self._chosen(metric, self._ranking(metric, higher_is_better, LEVEL).worst())

    def flagged(
        self, metric: Measure, *, level: float = 0.95, higher_is_better: bool | None = None
    ) -> list[SliceResult]:
        """The `key` and `result` of each slice that is surely worse than the rest, worst first.

        A few outstanding slices do not count among the rest. With `ids=`, a slice needs several
        ids to be flagged, and if most have just one, this raises UnavailableError.

        Args:
            level: how often none is flagged if all are alike, however many slices there are.
            higher_is_better: as in `worst`.
        """
        level, like = checked_level(level), self._example(metric)
        reason = why_counts_mislead(self._state) or (None if like._recipe else _BARE)
        if reason and self.count and not self._state.settings.intervals:
            raise UnavailableError(
                f"no slice can be flagged by {like._metric_title}: {reason}",
                argument="intervals",
                remedy="build the tally with intervals=True",
            )
        if has_one_id_each(self._state):
            raise UnavailableError(
                f"no slice can be flagged by {like._metric_title}: all or most slices have just "
                "one id, whose rows count as one draw, so a bad slice cannot be told from bad luck",
                argument="ids",
                remedy="use worst(), or give each slice several ids; if its rows are independent, "
                "leave ids= out",
            )
        ranking = self._ranking(metric, higher_is_better, level)
        groups = ranking.order()[: np.count_nonzero(ranking.is_flagged)]
        return [self._slice_result(metric, group) for group in groups.tolist()]

    def to_dict(
        self,
        per_class: bool = False,
        *,
        metrics: flat.Metrics | None = None,
        intervals: bool | None = None,
    ) -> dict[str, float]:
        """The overall report's `to_dict()`, then each slice's under "slice/<key>/".

        The arguments are those of `Report.to_dict`.
        """
        metrics = None if metrics is None else flat.listed(metrics)
        values = self.overall.to_dict(per_class, metrics=metrics, intervals=intervals)
        for text, report in by_text(self).items():
            own = report.to_dict(per_class, metrics=metrics, intervals=intervals)
            values |= {f"slice/{text}/{name}": value for name, value in own.items()}
        return values

    def table(
        self,
        max_slices: int | None = table.ROWS_SHOWN,
        *,
        max_classes: int | None = table.ROWS_SHOWN,
        intervals: bool | None = None,
    ) -> str:
        """The overall table, then a line a slice.

        Args:
            max_slices: of more slices, it shows those that are most surely the worst.
            max_classes, intervals: as in `Report.table`.
        """
        by_slice = render.as_text(self._by_slice(max_slices, intervals))
        return f"{self.overall.table(max_classes, intervals=intervals)}\n\n{by_slice}"

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Save one web page that needs no server, as `Report.save_html` does.

        Args:
            path: where to write it. Its name, less the suffix, is the page's title.
        """
        saving.save(path, partial(scopes_of, self))

    def _frame_columns(self, request: long_form.Request) -> Columns:
        return long_form.of_slices(self._state, request)

    def _by_slice(self, most: int | None, intervals: bool | None = None) -> TableContents:
        intervals = flat.wants_intervals(intervals, self._state.settings.intervals)
        limit = table.row_limit("max_slices", most)
        return table.of_slices(self.overall, self._state, limit, intervals)

    @quietly()
    def _example(self, metric: Measure) -> Result:
        """One result, for what it says of the metric."""
        return _result(self._at(0) if self.count else self.overall, metric)

    @quietly()
    def _figures(self, metric: Measure) -> Array:
        """Each slice's figures, as (4, groups)."""
        if not _is_function(metric) and (recipe := recipe_of(self._example(metric))):
            return figures_by_recipe(recipe, self._state, self._every)
        results = (_result(Report(self._state, group), metric) for group in range(len(self)))
        return np.array([(r, r.baseline, *r.bounds) for r in results]).reshape(-1, 4).T

    @quietly()
    def _ranking(self, metric: Measure, higher_is_better: Any, level: float) -> Ranking:
        like = self._example(metric)
        if not isinstance(higher_is_better, bool | None):
            raise InputError(f"higher_is_better must be True or False, not {higher_is_better!r}")
        direction = like.higher_is_better if higher_is_better is None else higher_is_better
        if direction is None:
            raise InputError(
                f"{like.title} is not better one way or the other, so no slice is worst; use "
                "gap(), or pass higher_is_better=True or False"
            )
        if not self.count:
            return Ranking(np.empty(0), np.empty(0, bool), ())

        def result_at(group: int) -> Result:
            return _result(Report(self._state, group), metric)

        if not _is_function(metric) and (recipe := recipe_of(like)):
            return rank_by_recipe(self._state, recipe, direction, level, result_at)
        return rank_results(self._state, [*map(result_at, range(len(self)))], direction, level)

    def _chosen(self, metric: Measure, groups: Array) -> SliceResult:
        """The first by key of these slices, which are all those that tie."""
        if not groups.size:
            remedy = "add rows first"
            if self.count:
                remedy = "each lacks rows that it needs, such as both a positive and a negative, "
                remedy += "so slice more coarsely, or choose another metric"
            raise UnavailableError(
                f"{self._example(metric).title} is not defined in any slice; {remedy}"
            )
        group = min(groups.tolist(), key=lambda group: key_order(self._keys.values[group]))
        return self._slice_result(metric, group)

    def _slice_result(self, metric: Measure, group: int) -> SliceResult:
        return SliceResult(self._keys.values[group], _result(self._at(group), metric))

    def _at(self, group: int) -> Report:
        if group not in self._reports:
            self._reports[group] = Report(self._state, group)
        return self._reports[group]

    @cached_property
    def _groups(self) -> dict[Key, int]:
        return dict(zip(self._keys.values, range(len(self)), strict=True))

    def __getitem__(self, key: Key) -> Report:
        if (group := self._groups.get(plain_key(key))) is None:
            if len(self.columns) > 1 and not (type(key) is tuple and len(key) == len(self.columns)):
                raise KeyError(
                    f"{key!r} is not a key: each has a value for all of {[*self.columns]}; to "
                    f"slice by fewer columns, use reports.by({self.columns[0]!r}) or the like"
                )
            raise KeyError(key)
        return self._at(group)

    def __iter__(self) -> Iterator[Key]:
        return iter(in_order(self._keys.values))

    def __len__(self) -> int:
        return len(self._keys.values)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return self.overall._repr_html_() + render.as_html(self._by_slice(table.ROWS_SHOWN))


def report_of(state: State) -> Report | SlicedReport:
    return SlicedReport(state) if state.keys else Report(state)


def overall_of(report: Report | SlicedReport) -> Report:
    """The report of all rows, whether or not there are slices."""
    return report.overall if isinstance(report, SlicedReport) else report


def scopes_of(report: Report | SlicedReport, column: str | None = None) -> Scopes:
    """A report's rows for the page, with the slices by all their columns or by one."""
    if isinstance(report, Report):
        return Scopes(report)
    sliced, columns = report.by(column) if column else report, report.columns
    return Scopes(report.overall, sliced._state, columns if len(columns) > 1 else (), column)


def by_text(reports: SlicedReport) -> dict[str, Report]:
    """The reports by their keys as text, in which 1 and "1" still differ."""
    return dict(zip(key_texts([*reports]), reports.values(), strict=True))


def _is_function(metric: Measure) -> bool:
    return callable(metric) or (isinstance(metric, Metric) and metric.reads_report)


def _result(report: Report, metric: Measure) -> Result:
    """A function may give a bare number, of which higher is taken to be better."""
    if not callable(metric):
        return report.result(metric)
    if isinstance(value := metric(report), Result):
        return value
    return bare_result(metric, value, report, statistics(report))
