"""The report and the trend of all workers' rows at one moment.

Most panes do not change from one moment to the next, so their sums are cached and reused.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

from classtally.inputs.keys import Key, key_texts
from classtally.live.trend import MOST_MOMENTS, TotalTrend
from classtally.report.page.moments import Moment, Trend, moment_of
from classtally.report.page.scopes import Scopes
from classtally.report.page.text import duration
from classtally.report.report import Report
from classtally.report.result import quietly
from classtally.report.sliced import SlicedReport, report_of, scopes_of
from classtally.state.state import State
from classtally.tallies.publishing import empty_state, mismatch, start_of
from classtally.tallies.window import AnyTally, Window

_Key = tuple[str, frozenset[Hashable]]

# The newest pane alone may have barely begun.
_RECENT_PANES = 2
_MOST_ANSWERS = 32


class RunPane(NamedTuple):
    """One pane of one run."""

    number: int
    key: Hashable  # equal keys mean equal rows
    rows: State
    is_live: bool


class Memo:
    """A cache keyed by sets of runs' panes. It keeps only what the last view or this one used."""

    def __init__(self, earlier: Memo | None = None) -> None:
        self._offered: dict[_Key, Any] = earlier._used.copy() if earlier else {}
        self._used: dict[_Key, Any] = {}

    def keep_only(self, run_panes: Sequence[RunPane]) -> None:
        """Let go of whatever is offered that rests on other panes."""
        keys = {each.key for each in run_panes}
        self._offered = {key: value for key, value in self._offered.items() if key[1] <= keys}

    def get[Value](
        self, purpose: str, run_panes: Sequence[RunPane], make: Callable[[], Value]
    ) -> Value:
        key = purpose, frozenset(each.key for each in run_panes)
        if key not in self._used:
            self._used[key] = self._offered[key] if key in self._offered else make()
        value: Value = self._used[key]
        return value


class View:
    """The sum of some runs' panes. Each figure is computed when first asked for, and cached."""

    def __init__(
        self,
        shape: AnyTally,
        run_panes: list[RunPane],
        span: range,
        time: float,
        earlier: View | None,
    ) -> None:
        self.shape = shape
        self._span, self._time = span, time
        self._panes: dict[int, list[RunPane]] = {}
        for each in sorted(run_panes, key=lambda each: each.number):
            self._panes.setdefault(each.number, []).append(each)
        if earlier and mismatch(earlier.shape, shape):
            earlier = None
        self._sharing: threading.RLock = earlier._sharing if earlier else threading.RLock()
        self._total_trends: dict[str | None, TotalTrend] = (
            earlier._total_trends if earlier else defaultdict(TotalTrend)
        )
        self._sums: Memo = Memo(earlier._sums if earlier else None)
        self._sums.keep_only(run_panes)
        self._moments: Memo = earlier._moments if earlier else Memo()
        self._trends: dict[str | None, Trend] = {}
        self._answers: dict[Hashable, Any] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Views share their caches, so one thread at a time may read them."""
        with self._sharing, quietly():
            yield

    def answer[Value](self, question: Hashable, work: Callable[[View], Value]) -> Value:
        """`work(self)`, computed once for each `question`. Any thread may call it."""
        with self.in_use():
            if question not in self._answers:
                if len(self._answers) >= _MOST_ANSWERS:
                    self._answers.clear()
                self._answers[question] = work(self)
            value: Value = self._answers[question]
            return value

    @cached_property
    def report(self) -> Report | SlicedReport:
        return report_of(self._joined([self._sum_of(half) for half in self._halves if half]))

    @cached_property
    def panes(self) -> dict[int, State]:
        """Each pane's sum. It is the same object as in the last view, unless its rows changed."""
        return {number: self._pane(run_panes) for number, run_panes in self._panes.items()}

    @cached_property
    def is_weighted(self) -> bool:
        return any(each.rows.weighted for several in self._panes.values() for each in several)

    @cached_property
    def slice_names(self) -> dict[Key, str]:
        keys = [*self.report] if isinstance(self.report, SlicedReport) else []
        return dict(zip(keys, key_texts(keys), strict=True))

    def scopes(self, column: str | None = None) -> Scopes:
        """The report's slices for the page, by all their columns or by one."""
        return self.answer(("scopes", column), lambda view: scopes_of(view.report, column))

    def trend(self, column: str | None = None) -> Trend:
        if column not in self._trends:
            if not self._trends:
                self._moments = Memo(self._moments)
            self._trends[column] = self._trend(column)
        return self._trends[column]

    def _trend(self, column: str | None) -> Trend:
        if not isinstance(shape := self.shape, Window):
            return self._total_trends[column].trend_to(moment_of(self._time, self.scopes(column)))
        numbers = {*list(self._panes)[-MOST_MOMENTS:]}
        # A step with no rows breaks the line. The last one may only not have begun to fill.
        gaps = {n + 1 for n in numbers if n + 1 < self._span[-1]}
        gaps |= {self._span[-1]} if max(numbers, default=0) + 1 in gaps else set()
        moments = [
            self._moment(start_of(shape, n), [n], column)
            if n in numbers
            else Moment(start_of(shape, n))
            for n in sorted(numbers | gaps)
        ]
        before, after = (
            self._moment(start_of(shape, half[0]), half, column) if half else Moment(0)
            for half in self._halves
        )
        change = "in the latest steps, against the rest of the window"
        return Trend(moments, before, after, f"each step of {duration(shape.step)}", change)

    @property
    def _halves(self) -> tuple[list[int], list[int]]:
        """The numbers of the older panes, which seldom change, and of the recent ones."""
        numbers = list(self._panes)
        recent = _RECENT_PANES if len(numbers) > _RECENT_PANES else 1
        return numbers[:-recent], numbers[-recent:]

    def _joined(self, states: list[State]) -> State:
        """The states as one. Its bins are merged at once, since the next view will use it too."""
        state = empty_state(self.shape).merged(states, pane_count=0)
        return state.settled() if state.is_binned() else state

    def _run_panes(self, numbers: list[int]) -> list[RunPane]:
        return [each for number in numbers for each in self._panes[number]]

    def _moment(self, time: float, numbers: list[int], column: str | None) -> Moment:
        def make() -> Moment:
            return moment_of(time, scopes_of(report_of(self._sum_of(numbers)), column))

        return self._moments.get(f"moment by {column!r}", self._run_panes(numbers), make)

    def _sum_of(self, numbers: list[int]) -> State:
        panes = [self._pane(self._panes[number]) for number in numbers]
        return self._sums.get("sum", self._run_panes(numbers), partial(self._joined, panes))

    def _pane(self, run_panes: list[RunPane]) -> State:
        """Runs that have ended pile up with every restart, so their sum is kept apart."""
        rows = [each.rows for each in run_panes if each.is_live]
        if ended := [each for each in run_panes if not each.is_live]:
            add = partial(self._joined, [each.rows for each in ended])
            rows.append(self._sums.get("sum", ended, add))
        return self._sums.get("sum", run_panes, partial(self._joined, rows))
