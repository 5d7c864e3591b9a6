"""A tally of the recent past."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Self

import numpy as np
from sortedcontainers import SortedDict

from classtally import codec
from classtally.codec import Section
from classtally.errors import InputError
from classtally.inputs.grouping import split_by
from classtally.inputs.times import FARTHEST, SECOND, read_duration, read_steps, read_time
from classtally.kernels import Array
from classtally.settings import BinsSetting, Name, Settings
from classtally.state.state import Evidence
from classtally.tallies import base, retention
from classtally.tallies.base import Mergeable
from classtally.tallies.locks import Guard
from classtally.tallies.slice_ledger import KeyedBatch
from classtally.tallies.sliced import Sliced
from classtally.tallies.tally import Tally, as_template

MAX_PANES = 100_000


class Window(Mergeable):
    """Keeps a tally like `tally` for each `step` of time, and reads the last `span` of them.

    Panes are aligned to the epoch, so windows from different workers merge. In the template,
    bins="auto" means 4,096 bins.
    """

    kind = "window"

    def __init__(
        self, tally: Tally | Sliced, *, span: float | timedelta, step: float | timedelta
    ) -> None:
        if not isinstance(tally, Tally | Sliced):
            raise InputError(
                f"Window takes a Binary, Multiclass, Multilabel or Sliced, not "
                f"{base.what_is(tally)}"
            )
        self._template: Any = as_template(tally) if isinstance(tally, Tally) else tally.empty_like()
        self._step = read_duration("step", step)
        self._length, rest = divmod(read_duration("span", span), self._step)
        if rest or not 1 <= self._length <= MAX_PANES:
            raise InputError(
                f"span must be a whole number of steps, from 1 to {MAX_PANES:,}; span={span!r} and "
                f"step={step!r} are not"
            )
        self._guard = Guard()
        self._panes: SortedDict[int, Any] = SortedDict()  # by the number of steps since the epoch
        self._dropped = 0

    @property
    def settings(self) -> Settings:
        settings: Settings = self._template.settings
        return settings

    @property
    def classes(self) -> tuple[Name, ...]:
        return tuple(self.settings.classes)

    @property
    def span(self) -> float:
        return self._length * self._step / SECOND

    @property
    def step(self) -> float:
        return self._step / SECOND

    @property
    def dropped(self) -> int:
        """The number of rows that came too late to keep."""
        return self._dropped

    @property
    def count(self) -> int:
        """The number of rows in all panes held. `compute().count` is those in the span."""
        with self._guard.lock:
            return sum(pane.count for pane in self._panes.values())

    @property
    def nbytes(self) -> int:
        with self._guard.lock:
            return sum(pane.nbytes for pane in self._panes.values())

    def update(
        self,
        labels: Any,
        scores: Any = None,
        *,
        at: Any = None,
        by: Any = None,
        predictions: Any = None,
        weights: Any = None,
        mask: Any = None,
        class_axis: int | None = None,
    ) -> None:
        """Add a batch. `at` is one time or one a row, in epoch seconds or datetimes; or now.

        `by` is for a window over Sliced.
        """
        checked, rows = self._template._read(
            labels, scores, predictions, weights, mask, class_axis, by
        )
        if not (kept := rows.kept_count()):
            return
        steps = read_steps(at, rows, self._step)
        with self._guard.lock:
            if isinstance(steps, int) and steps in self._panes:
                self._panes[steps]._record(checked)
            else:
                self._record(checked, _by_pane(checked, kept, steps))

    def _record(self, checked: Any, parts: dict[int, tuple[Any, int]]) -> None:
        """Add all the parts of a batch, or none, opening and closing panes as they need."""
        panes = self._panes
        has_new = any(number not in panes for number in parts)
        leaving = self._expired([*panes, *parts]) if has_new else set()
        staying = {
            number: _forked(panes[number]) if number in panes else self._template.empty_like()
            for number in parts
            if number not in leaving
        }
        batch = checked.batch if isinstance(self._template, Sliced) else checked
        Evidence.check_fits(self.settings, self._evidence(), batch)
        for number, pane in staying.items():
            pane._record(parts[number][0])
        if not has_new:
            dict.update(panes, staying)  # in one step; the sorted keys stay as they are
            return
        if panes and staying.keys() - panes.keys():
            number, newest = panes.peekitem()
            staying.get(number, newest)._settled_copy()  # It is nearly done, so free its buffers.
        dropped = sum(parts[number][1] for number in leaving & parts.keys())
        self._keep({**panes, **staying}, leaving, dropped)

    def compute(self, at: Any = None) -> Any:
        """The report of the span that ends with the pane holding `at`; by default, now."""
        last = read_time(at) // self._step
        panes = self._snapshot(last - self._length + 1, last)
        return self._template._report_of(list(panes.values()))

    def history(self) -> dict[float, Any]:
        """Each pane's report by its start in epoch seconds, oldest first. Idle steps have none."""
        panes = self._snapshot().items()
        return {number * self._step / SECOND: pane.compute() for number, pane in panes}

    def rebin(self, bins: BinsSetting) -> Self:
        """A new, coarser one, equal to one that had these bins from the start."""
        bins = self._over(self._template.rebin(bins)).settings.bins  # "auto" is resolved
        return self._mapped(lambda rows: rows.rebin(bins))

    def with_max_slices(self, max_slices: int) -> Self:
        """Of a window over Sliced: a new one with the same rows and another limit."""
        if not isinstance(self._template, Sliced):
            raise InputError("this window has no slices; build it as Window(Sliced(tally), ...)")
        return self._mapped(lambda rows: rows.with_max_slices(max_slices))

    def copy(self) -> Self:
        window = self.empty_like()
        with self._guard.lock:
            window._dropped = self._dropped
            window._panes.update({number: pane.copy() for number, pane in self._panes.items()})
        return window

    def empty_like(self) -> Self:
        return self._over(self._template)

    def _over(self, template: Tally | Sliced) -> Self:
        return type(self)(template, span=self.span, step=self.step)

    def _mapped(self, change: Callable[[Any], Any]) -> Self:
        """A new window with its template and each pane changed."""
        window = self._over(change(self._template))
        with self._guard.lock:
            window._dropped, panes = self._dropped, self._snapshot()
        window._panes.update({number: change(pane) for number, pane in panes.items()})
        return window

    def _snapshot(self, first: int | None = None, last: int | None = None) -> dict[int, Any]:
        """Settled copies of these panes."""
        with self._guard.lock:
            return {n: self._panes[n]._settled_copy() for n in self._panes.irange(first, last)}

    def _evidence(self) -> Evidence | None:
        return self._panes.peekitem()[1]._evidence() if self._panes else None

    def _expired(self, numbers: Sequence[int]) -> set[int]:
        now = read_time(None) // self._step
        return set(retention.expired(sorted({*numbers}), now, self._length, self._step))

    def _keep(self, panes: dict[int, Any], leaving: set[int], dropped: int) -> None:
        kept = SortedDict({n: pane for n, pane in panes.items() if n not in leaving})
        self._panes, self._dropped = kept, self._dropped + dropped

    def _check_settings(self, other: Self) -> None:
        self._template._check_mergeable(other._template)
        base.check_same("span", self.span, other.span)
        base.check_same("step", self.step, other.step)

    def _absorb(self, others: Sequence[Self]) -> None:
        copies = [other.copy() for other in others]
        with self._guard.lock:
            windows = [self, *copies]
            Evidence.check_alike(window._evidence() for window in windows)
            leaving = self._expired([number for window in windows for number in window._panes])
            panes = dict(self._panes)
            for number in {n for copy in copies for n in copy._panes} - leaving:
                panes[number] = base.merge(w._panes[number] for w in windows if number in w._panes)
            self._keep(panes, leaving, sum(copy._dropped for copy in copies))

    def _become(self, other: Self) -> None:
        with self._guard.lock:
            self._panes, self._dropped = other._panes, other._dropped

    def _dump(self, section: Section) -> dict[str, Any]:
        with self._guard.lock:
            dropped, panes = self._dropped, self._snapshot()
        return {
            "template": base.dump(self._template, section / "template"),
            "span": self.span,
            "step": self.step,
            "dropped": dropped,
            "numbers": list(panes),
            "panes": [pane._dump_rows(section / "panes" / n) for n, pane in panes.items()],
        }

    @classmethod
    def _load(cls, fields: dict[str, Any], section: Section) -> Self:
        template = base.load_template(fields, section, Tally, Sliced)
        span, step = codec.field(fields, "span", float), codec.field(fields, "step", float)
        with base.checking_settings():
            window = cls(template, span=span, step=step)
        codec.require(window.settings == template.settings, "its template is unresolved")
        numbers, panes = codec.field(fields, "numbers", list), codec.field(fields, "panes", list)
        farthest = FARTHEST * SECOND / window._step + 1
        in_range = all(type(number) is int and abs(number) <= farthest for number in numbers)
        codec.require(
            in_range and len(set(numbers)) == len(numbers) == len(panes), "panes are wrong"
        )
        window._dropped = codec.field(fields, "dropped", int)
        codec.require(window._dropped >= 0, "the count of dropped rows is negative")
        for number, pane in zip(numbers, panes, strict=True):
            window._panes[number] = template._with_rows(pane, section / "panes" / number)
        kinds = {pane._evidence() for pane in window._panes.values()}
        codec.require(len(kinds) < 2 and None not in kinds, "a pane is empty, or unlike the others")
        return window

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same rows. `dropped` depends on their order, and is left out."""
        if not isinstance(other, Window):
            return NotImplemented
        ours, theirs = ((w._template, w._step, w._length, w._snapshot()) for w in (self, other))
        return ours == theirs

    __hash__ = None  # type: ignore[assignment]

    def _describe(self) -> str:
        return f"Window({self._template._describe()}, span={self.span:g}, step={self.step:g})"


AnyTally = Tally | Sliced | Window


def _forked(pane: Any) -> Any:
    twin = object.__new__(type(pane))
    vars(twin).update(vars(pane), _ledger=pane._ledger.forked())
    return twin


def _by_pane(checked: Any, count: int, numbers: int | Array) -> dict[int, tuple[Any, int]]:
    """Each pane's part of a batch, and its number of rows."""
    if isinstance(numbers, int):
        return {numbers: (checked, count)}
    first, last = int(numbers.min()), int(numbers.max())
    if last - first < count:
        distinct, groups = [*range(first, last + 1)], numbers - first
    else:
        values, groups = np.unique(numbers, return_inverse=True)
        distinct = values.tolist()
    is_keyed = isinstance(checked, KeyedBatch)
    parts = split_by(checked.batch if is_keyed else checked, groups.astype(np.int32), len(distinct))
    return {
        distinct[group]: (checked.part(rows) if is_keyed else rows, len(rows.labels))
        for group, rows in parts.items()
    }
