"""The life cycle that Binary, Multiclass and Multilabel share."""

import reprlib
from typing import Any, Self

from classtally import codec
from classtally.codec import Section
from classtally.inputs.reader import BatchReader
from classtally.report.report import Report
from classtally.settings import BinsSetting, Name, Settings, make_settings
from classtally.state import saved
from classtally.state.state import Evidence, State
from classtally.tallies.base import Mergeable, checking_settings, keeps_origins
from classtally.tallies.ledger import Ledger

TEMPLATE_BINS = 4096


class Tally(Mergeable):
    """Takes batches, and keeps what every metric needs. Any thread may call any method."""

    _ledger: Ledger[State]

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._reader = BatchReader(settings)
        self._ledger = Ledger(State.empty(settings))

    @property
    def settings(self) -> Settings:
        """The settings that it was built with, defaults filled in."""
        return self._settings

    @property
    def classes(self) -> tuple[Name, ...]:
        return tuple(self._settings.classes)

    @property
    def count(self) -> int:
        """The number of rows kept."""
        return self._ledger.count()

    @property
    def nbytes(self) -> int:
        """The size of its arrays. A binned tally first bins the scores in its buffer."""
        state = self._ledger.current()
        is_binned = self._settings.bin_limit(state.count) is not None
        return (self._ledger.settled() if is_binned else state).nbytes

    def update(
        self,
        labels: Any,
        scores: Any = None,
        *,
        predictions: Any = None,
        weights: Any = None,
        mask: Any = None,
        class_axis: int | None = None,
    ) -> None:
        """Add a batch. If anything in it is wrong, raise InputError and add none of it.

        Hard `predictions` come from the scores unless they are given. A row is dropped if its label
        is `ignore`, its `mask` is false or its weight is 0. Scores with more than two axes need
        `class_axis`.
        """
        plain = predictions is None and weights is None and mask is None and class_axis is None
        if plain and self._ledger.offer(labels, scores):
            return
        batch, _ = self._reader.read(labels, scores, predictions, weights, mask, class_axis)
        suits_tray = plain and self._reader.numbers_are_positions
        self._ledger.record(batch, (labels, scores) if suits_tray else None)

    def compute(self) -> Report:
        """The report of all rows so far."""
        return Report([self._ledger.current()])

    @keeps_origins
    def rebin(self, bins: BinsSetting) -> Self:
        """A new, coarser tally, equal to one that had these bins from the start."""
        return self._with(self._ledger.settled().rebinned(bins))

    def empty_like(self) -> Self:
        return self._with(State.empty(self._settings))

    def _with(self, state: State) -> Self:
        """A tally of this class and these classes that holds `state`."""
        tally = object.__new__(type(self))
        tally._settings, tally._reader, tally._ledger = state.settings, self._reader, Ledger(state)
        return tally

    def _check_settings(self, other: Self) -> None:
        self._settings.check_mergeable(other._settings)

    def _evidence(self) -> Evidence | None:
        return self._ledger.evidence()

    def _dump(self, section: Section) -> dict[str, Any]:
        return {"settings": self._settings.arguments(), "state": self._dump_rows(section)}

    def _dump_rows(self, section: Section) -> dict[str, Any]:
        return saved.dump(self._ledger.settled(), section)

    @classmethod
    def _load(cls, fields: dict[str, Any], section: Section) -> Self:
        arguments = codec.field(fields, "settings", dict)
        codec.require(arguments.get("task") == cls.kind, "its kind and its settings disagree")
        with checking_settings():
            settings = make_settings(**arguments)
        # Version 1 had no such setting.
        is_whole = settings.arguments() == {"samples": False} | arguments
        codec.require(is_whole, "its settings are incomplete")
        tally = object.__new__(cls)
        Tally.__init__(tally, settings)
        return tally._with_rows(codec.field(fields, "state", dict), section)

    def _with_rows(self, fields: Any, section: Section) -> Self:
        return self._with(saved.load(self._settings, fields, section))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tally):
            return NotImplemented
        return other is self or self._ledger.settled().same_as(other._ledger.settled())

    __hash__ = None  # type: ignore[assignment]

    def _describe(self) -> str:
        arguments = self._settings.arguments()
        shown = [
            f"{name}={reprlib.repr(value)}"
            for name, value in arguments.items()
            if name != "task" and value is not None and value is not False
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def as_template(tally: Tally) -> Tally:
    """An empty tally like this one, of which there may be many: so "auto" becomes a few bins."""
    empty = tally.empty_like()
    if empty.settings.bins != "auto":
        return empty
    empty.settings.check_affordable(TEMPLATE_BINS)
    return empty.rebin(TEMPLATE_BINS)
