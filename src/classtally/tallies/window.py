"""A tally of the recent past."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta, tzinfo
from typing import Any, Self

from sortedcontainers import SortedDict

from classtally import codec
from classtally.codec import Section
from classtally.errors import InputError, UnavailableError
from classtally.inputs.keys import read_keys
from classtally.inputs.times import FARTHEST, SECOND, Timeline, read_duration
from classtally.inputs.zones import read_zone
from classtally.settings import BinsSetting, Name, Settings
from classtally.state.groups import Losses, Panes
from classtally.tallies import base
from classtally.tallies.base import Mergeable, keeps_origins
from classtally.tallies.pane_ledger import PaneLedger
from classtally.tallies.sliced import Sliced
from classtally.tallies.tally import Tally, as_template

MAX_PANES = 100_000


class Window(Mergeable):
    """Keeps a tally like `tally` for each `step` of time, and reads the last `span` of them.

    Panes are aligned to the epoch, so windows from different workers merge. In the template,
    bins="auto" means 4,096 bins.

    Args:
        span: how far back a report reaches, in seconds or as a timedelta; a whole number of steps.
        step: the length of a pane, likewise.
        tz: the time zone of datetimes that have none, as a name ("Europe/Berlin") or a tzinfo.
    """

    kind = "window"
    _ledger: PaneLedger

    def __init__(
        self,
        tally: Tally | Sliced,
        *,
        span: float | timedelta,
        step: float | timedelta,
        tz: str | tzinfo | None = None,
    ) -> None:
        if not isinstance(tally, Tally | Sliced):
            raise InputError(
                f"Window takes a Binary, Multiclass, Multilabel or Sliced, not "
                f"{base.what_is(tally)}"
            )
        self._plain = as_template(tally) if isinstance(tally, Tally) else tally._template
        self._template: Any = self._plain if isinstance(tally, Tally) else tally.empty_like()
        self._step = read_duration("step", step)
        self._timeline = Timeline(self._step, read_zone(tz))
        self._length, rest = divmod(read_duration("span", span), self._step)
        if rest or not 1 <= self._length <= MAX_PANES:
            raise InputError(
                f"span must be a whole number of steps, from 1 to {MAX_PANES:,}; span={span!r} and "
                f"step={step!r} are not"
            )
        self._empty = Panes(self._template._ledger.current(), SortedDict(), ())
        max_slices = tally.max_slices if isinstance(tally, Sliced) else None
        self._ledger = PaneLedger(self._empty, self._length, self._timeline, max_slices)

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
    def tz(self) -> str | None:
        """The name of the time zone of datetimes that have none."""
        return None if self._timeline.zone is None else str(self._timeline.zone)

    @property
    def dropped(self) -> int:
        """The number of rows that came too late, or too far ahead of the clock, to keep."""
        return self._ledger.losses.dropped

    @property
    def ahead(self) -> int:
        """The number of rows held in panes that the clock has not reached."""
        panes, now = self._ledger.current(), self._timeline.now()
        return sum(panes.states[at].count for n, at in panes.positions.items() if n > now)

    @property
    def count(self) -> int:
        """The number of rows in all panes held. `compute().count` is those in the span."""
        return self._ledger.count()

    @property
    def nbytes(self) -> int:
        return self._ledger.settled().nbytes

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
        plain = predictions is None and weights is None and mask is None and class_axis is None
        if plain and self._ledger.offer_timed(labels, scores, at, by):
            return
        is_sliced, reader = self._template is not self._plain, self._plain._reader
        if by is not None and not is_sliced:
            raise InputError("by= needs slices; build the window as Window(Sliced(tally), ...)")
        batch, rows = reader.read(labels, scores, predictions, weights, mask, class_axis)
        batch.slices, keys = read_keys(by, rows) if is_sliced else (None, [])
        if rows.kept_count():
            batch.panes, numbers = self._timeline.read_steps(at, rows)
            given = (labels, scores) if plain and reader.numbers_are_positions else None
            self._ledger.record_timed(batch, numbers, keys, given)

    def compute(self, at: Any = None) -> Any:
        """The report of the span that ends with the pane holding `at`; by default, now.

        Raises UnavailableError if the span of `at` had rows that the window has let go.
        """
        last = self._timeline.step_of(at)
        first = last - self._length + 1
        panes = self._ledger.settled_between(first, last)
        for start, end in self._ledger.losses.gone if at is not None else ():
            if start <= last and first <= end:
                raise UnavailableError(
                    f"the span that ends at {at} reaches into panes that are gone, since a window "
                    f"keeps only its latest {self.span:g} s; call compute(at=) as the rows go in, "
                    "or use a longer span and history()"
                )
        return self._template._with(self._empty.empty.merged(panes)).compute()

    def history(self) -> dict[float, Any]:
        """Each pane's report by its start in epoch seconds, oldest first. Idle steps have none."""
        panes = self._tallies(self._ledger.settled()).items()
        return {self._timeline.start_of(number): pane.compute() for number, pane in panes}

    @keeps_origins
    def rebin(self, bins: BinsSetting) -> Self:
        """A new, coarser one, equal to one that had these bins from the start."""
        bins = self._over(self._template.rebin(bins)).settings.bins  # "auto" is resolved
        return self._mapped(lambda rows: rows.rebin(bins))

    @keeps_origins
    def with_max_slices(self, max_slices: int) -> Self:
        """Of a window over Sliced: a new one with the same rows and another limit."""
        if not isinstance(self._template, Sliced):
            raise InputError("this window has no slices; build it as Window(Sliced(tally), ...)")
        return self._mapped(lambda rows: rows.with_max_slices(max_slices))

    def empty_like(self) -> Self:
        return self._over(self._template)

    def _over(self, template: Tally | Sliced) -> Self:
        return type(self)(template, span=self.span, step=self.step, tz=self._timeline.zone)

    def _mapped(self, change: Callable[[Any], Any]) -> Self:
        """A new window with its template and each pane changed."""
        panes = self._ledger.settled()
        changed = {number: change(pane) for number, pane in self._tallies(panes).items()}
        return self._over(change(self._template))._holding(changed, panes.losses)

    def _tallies(self, panes: Panes) -> dict[int, Any]:
        """Each pane as a tally like the template, by its number."""
        return {number: self._template._with(pane) for number, pane in panes.by_key().items()}

    def _holding(self, tallies: Mapping[int, Any], losses: Losses) -> Self:
        """A window like this one that holds only these panes."""
        window = self.empty_like()
        panes = self._empty.holding({n: pane._ledger.current() for n, pane in tallies.items()})
        window._ledger.replace(replace(panes, losses=losses))
        return window

    def _check_settings(self, other: Self) -> None:
        self._template._check_mergeable(other._template)
        base.check_same("span", self.span, other.span)
        base.check_same("step", self.step, other.step)
        base.check_same("tz", self.tz, other.tz)

    def _dump(self, section: Section) -> dict[str, Any]:
        held = self._ledger.settled()
        panes = self._tallies(held)
        return {
            "template": base.dump(self._template, section / "template"),
            "span": self.span,
            "step": self.step,
            "tz": self.tz,
            "dropped": held.losses.dropped,
            "gone": [number for stretch in held.losses.gone for number in stretch],
            "numbers": list(panes),
            "panes": [pane._dump_rows(section / "panes" / n) for n, pane in panes.items()],
        }

    @classmethod
    def _load(cls, fields: dict[str, Any], section: Section) -> Self:
        template = base.load_template(fields, section, Tally, Sliced)
        span, step = codec.field(fields, "span", float), codec.field(fields, "step", float)
        tz = codec.field(fields, "tz", str, type(None), default=None)
        with base.checking_settings():
            window = cls(template, span=span, step=step, tz=tz)
        codec.require(window.settings == template.settings, "its template is unresolved")
        numbers, panes = codec.field(fields, "numbers", list), codec.field(fields, "panes", list)
        farthest = FARTHEST * SECOND / window._step + 1
        gone = codec.field(fields, "gone", list, default=[])
        in_range = all(type(number) is int and abs(number) <= farthest for number in numbers + gone)
        codec.require(
            in_range and len(set(numbers)) == len(numbers) == len(panes), "panes are wrong"
        )
        codec.require(gone == sorted(gone) and len(gone) % 2 == 0, "the panes gone are wrong")
        dropped = codec.field(fields, "dropped", int)
        codec.require(dropped >= 0, "the count of dropped rows is negative")
        tallies = {
            number: template._with_rows(pane, section / "panes" / number)
            for number, pane in zip(numbers, panes, strict=True)
        }
        kinds = {pane._evidence() for pane in tallies.values()}
        codec.require(len(kinds) < 2 and None not in kinds, "a pane is empty, or unlike the others")
        return window._holding(
            tallies, Losses(dropped, (*zip(gone[::2], gone[1::2], strict=True),))
        )

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same rows. What was let go depends on order, and is left out."""
        if not isinstance(other, Window):
            return NotImplemented
        ours, theirs = (
            (w._template, w._step, w._length, w.tz, w._tallies(w._ledger.settled()))
            for w in (self, other)
        )
        return ours == theirs

    __hash__ = None  # type: ignore[assignment]

    def _describe(self) -> str:
        tz = f", tz={self.tz!r}" if self.tz else ""
        return f"Window({self._template._describe()}, span={self.span:g}, step={self.step:g}{tz})"


AnyTally = Tally | Sliced | Window
