"""A tally of the recent past."""

from datetime import timedelta, tzinfo
from typing import Any, Self

from classtally import codec
from classtally.errors import InputError, UnavailableError
from classtally.inputs.protocols import imported
from classtally.inputs.times import Timeline, read_duration
from classtally.inputs.zones import read_zone
from classtally.report.history import History
from classtally.report.sliced import report_of
from classtally.tallies.base import Mergeable, from_fields, what_is
from classtally.tallies.retention import Retention
from classtally.tallies.sliced import Sliced, sliced_call, sliced_fields, with_max_slices
from classtally.tallies.tally import Tally

MAX_PANES = 100_000


class Window(Mergeable):
    """Keeps the rows of each `step` of time apart, as a pane, and reports on the last `span`.

    Panes start at fixed times, so windows from different workers merge.

    Args:
        tally: gives the settings, and the slices if it is a Sliced. Its rows are not counted.
        span: how far back a report reaches, in seconds or as a timedelta; a whole number of steps.
        step: the length of a pane, likewise.
        tz: a time zone, as a name ("Europe/Berlin") or a tzinfo. Datetimes that have none are in
            it, and days and weeks start by it.

    >>> import classtally as ct
    >>> window = ct.Window(ct.Binary(), span=600, step=60)
    >>> window.update([0, 1, 1], [0.2, 0.9, 0.1], at=[0, 300, 650])
    >>> window.compute(at=650).count
    2
    """

    kind = "window"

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
                f"Window takes a Binary, Multiclass, Multilabel or Sliced, not {what_is(tally)}"
            )
        timeline = Timeline(read_duration("step", step), read_zone(tz))
        length, rest = divmod(read_duration("span", span), timeline.step)
        if rest or not 1 <= length <= MAX_PANES:
            raise InputError(
                f"span must be a whole number of steps, from 1 to {MAX_PANES:,}; span={span!r} and "
                f"step={step!r} are not"
            )
        grouping = tally._buffer.grouping._replace(retention=Retention(timeline, length))
        super().__init__(tally.settings, grouping, tally._buffer.reader)

    @property
    def span(self) -> float:
        """How far back a report reaches, in seconds."""
        return float(self._buffer.grouping.arguments()["span"])

    @property
    def step(self) -> float:
        """The length of a pane, in seconds."""
        return float(self._buffer.grouping.arguments()["step"])

    @property
    def tz(self) -> str | None:
        """The name of its time zone."""
        return self._buffer.grouping.arguments()["tz"]  # type: ignore[no-any-return]

    @property
    def dropped(self) -> int:
        """The number of rows that came too late, or too far ahead of the clock, to keep."""
        return self._buffer.current().losses.dropped

    @property
    def ahead(self) -> int:
        """The number of rows held in panes that the clock has not reached."""
        states, now = self._buffer.current().states, self._retention.timeline.now()
        return sum(state.count for number, state in states.items() if number > now)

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
        ids: Any = None,
    ) -> None:
        """Add a batch, as `Tally.update` does, to the panes of its times.

        Args:
            labels: the true classes.
            scores: the model's probabilities or logits, as the setting `score_type` says.
            at: one time or one a row, as epoch seconds, datetimes or dates; by default now.
            by: as in `Sliced.update`, for a window over Sliced.
            predictions: hard predictions; by default they follow from the scores.
            weights: one a row, or for Multilabel one an entry. A weight of 0 drops it.
            mask: false for the rows, or Multilabel entries, to drop.
            class_axis: where the classes are, in scores with more than two axes.
            ids: with `intervals=True`, what was sampled independently, such as the user.
        """
        if by is not None and self._buffer.grouping.max_slices is None:
            raise InputError("by= needs slices; build the window as Window(Sliced(tally), ...)")
        by, at = imported("by", by), imported("at", at)
        self._buffer.update(labels, scores, predictions, weights, mask, class_axis, by, at, ids)

    def compute(self, at: Any = None) -> Any:
        """The Report of one span, or for a window over Sliced its SlicedReport.

        Args:
            at: a time in the span's last pane; by default now.

        Raises:
            UnavailableError: if the span of `at` had rows that the window has let go.
        """
        last = self._retention.timeline.step_of(at)
        first, panes = last - self._retention.length + 1, self._buffer.current()
        if at is not None and any(
            start <= last and first <= end for start, end in panes.losses.gone
        ):
            raise UnavailableError(
                f"the span that ends at {at} reaches into panes that are gone, since a window "
                f"keeps only its latest {self.span:g} s; call compute(at=) as the rows go in, "
                "or use a longer span and history()"
            )
        return report_of(panes.between(first, last))

    def history(self) -> History:
        """Each pane's report by its start in epoch seconds, oldest first. Idle steps have none."""
        panes, start_of = self._buffer.current(), self._retention.timeline.start_of
        return History({start_of(n): panes.states[n] for n in sorted(panes.states)}, panes.empty)

    def with_max_slices(self, max_slices: int) -> Self:
        """A copy with another limit on slices. The window must be over a Sliced.

        Args:
            max_slices: the most keys that each pane accepts; no fewer than any holds.
        """
        if self._buffer.grouping.max_slices is None:
            raise InputError("this window has no slices; build it as Window(Sliced(tally), ...)")
        return with_max_slices(self, max_slices)

    @property
    def _retention(self) -> Retention:
        assert self._buffer.grouping.retention
        return self._buffer.grouping.retention

    def _fields(self) -> dict[str, Any]:
        arguments = self._buffer.grouping.arguments()
        template = sliced_fields(self._settings, arguments.pop("max_slices"))
        return {"kind": self.kind, "template": template} | arguments

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(
            from_fields(codec.field(fields, "template", dict), Tally, Sliced),
            span=codec.field(fields, "span", float),
            step=codec.field(fields, "step", float),
            tz=codec.field(fields, "tz", str, type(None), default=None),
        )

    def _describe(self) -> str:
        template = sliced_call(self._settings, self._buffer.grouping.max_slices)
        tz = f", tz={self.tz!r}" if self.tz else ""
        return f"Window({template}, span={self.span:g}, step={self.step:g}{tz})"


AnyTally = Tally | Sliced | Window
