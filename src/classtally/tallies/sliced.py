"""A tally for each region, model or any other key."""

from typing import Any, Self

from classtally import codec
from classtally.codec import Section
from classtally.errors import InputError
from classtally.inputs.keys import Key, is_key, read_keys
from classtally.report.sliced import SlicedReport
from classtally.settings import BinsSetting, Name, Settings, whole_number
from classtally.state import saved
from classtally.state.groups import Slices
from classtally.state.state import Evidence, State
from classtally.tallies import base
from classtally.tallies.base import Mergeable, keeps_origins
from classtally.tallies.slice_ledger import SliceLedger
from classtally.tallies.tally import Tally, as_template


class Sliced(Mergeable):
    """Keeps a tally like `tally` for each key. In the template, bins="auto" means 4,096 bins."""

    kind = "sliced"
    _ledger: SliceLedger

    def __init__(self, tally: Tally, *, max_slices: int = 1000) -> None:
        if not isinstance(tally, Tally):
            raise InputError(
                f"Sliced takes a Binary, Multiclass or Multilabel, not {base.what_is(tally)}; for "
                "slices over time use Window(Sliced(tally), ...)"
            )
        self._template = as_template(tally)
        self._max_slices = whole_number("max_slices", max_slices, 1, 1 << 24)
        self._empty = Slices(State.empty(self.settings), {}, ())
        self._ledger = SliceLedger(self._empty, self._max_slices)

    @property
    def settings(self) -> Settings:
        return self._template.settings

    @property
    def classes(self) -> tuple[Name, ...]:
        return self._template.classes

    @property
    def max_slices(self) -> int:
        return self._max_slices

    @property
    def count(self) -> int:
        """The number of rows kept, in all slices."""
        return self._ledger.count()

    @property
    def nbytes(self) -> int:
        return self._ledger.settled().nbytes

    def update(
        self,
        labels: Any,
        scores: Any = None,
        *,
        by: Any,
        predictions: Any = None,
        weights: Any = None,
        mask: Any = None,
        class_axis: int | None = None,
    ) -> None:
        """Add a batch. `by` is one key, or one a row: strings, numbers or bools."""
        plain = predictions is None and weights is None and mask is None and class_axis is None
        if plain and self._ledger.offer_keyed(labels, scores, by):
            return
        reader = self._template._reader
        batch, rows = reader.read(labels, scores, predictions, weights, mask, class_axis)
        batch.slices, keys = read_keys(by, rows)
        suits_tray = plain and reader.numbers_are_positions
        self._ledger.record_keyed(batch, keys, (labels, scores) if suits_tray else None)

    def compute(self) -> SlicedReport:
        """A mapping from each key to its report, with `.overall` and `.worst(metric)`."""
        return SlicedReport(self._empty.empty, {key: [s] for key, s in self._states().items()})

    @keeps_origins
    def rebin(self, bins: BinsSetting) -> Self:
        """A new, coarser one, equal to one that had these bins from the start."""
        sliced = type(self)(self._template.rebin(bins), max_slices=self._max_slices)
        states = {key: s.rebinned(sliced.settings.bins) for key, s in self._states().items()}
        return sliced._with(sliced._empty.holding(states))

    @keeps_origins
    def with_max_slices(self, max_slices: int) -> Self:
        """A new one with the same rows and another limit."""
        sliced = type(self)(self._template, max_slices=max_slices)
        sliced._ledger.absorb([self._ledger.current()])
        return sliced

    def empty_like(self) -> Self:
        return self._with(self._empty)

    def _states(self) -> dict[Key, State]:
        """Of all rows so far: settled, and in the order of the keys."""
        return self._ledger.settled().by_key()

    def _with(self, slices: Slices) -> Self:
        """One with these settings that holds `slices`."""
        sliced = object.__new__(type(self))
        sliced._template, sliced._max_slices = self._template, self._max_slices
        sliced._empty, sliced._ledger = self._empty, SliceLedger(slices, self._max_slices)
        return sliced

    def _evidence(self) -> Evidence | None:
        return self._ledger.evidence()

    def _check_settings(self, other: Self) -> None:
        self._template._check_settings(other._template)
        base.check_same("max_slices", self._max_slices, other._max_slices)

    def _dump(self, section: Section) -> dict[str, Any]:
        template = base.dump(self._template, section / "template")
        return {"template": template, "max_slices": self._max_slices} | self._dump_rows(section)

    def _dump_rows(self, section: Section) -> dict[str, Any]:
        states = self._states()
        dumped = [
            saved.dump(state, section / "slices" / at) for at, state in enumerate(states.values())
        ]
        return {"keys": list(states), "slices": dumped}

    @classmethod
    def _load(cls, fields: dict[str, Any], section: Section) -> Self:
        template = base.load_template(fields, section, Tally)
        with base.checking_settings():
            sliced = cls(template, max_slices=codec.field(fields, "max_slices", int))
        codec.require(sliced.settings == template.settings, "its template is unresolved")
        return sliced._with_rows(fields, section)

    def _with_rows(self, fields: Any, section: Section) -> Self:
        keys, slices = codec.field(fields, "keys", list), codec.field(fields, "slices", list)
        codec.require(all(map(is_key, keys)), "a slice's key has the wrong type")
        fits = len(set(keys)) == len(keys) == len(slices) <= self._max_slices
        codec.require(fits, "its keys do not match its slices")
        states = [
            saved.load(self.settings, s, section / "slices" / at) for at, s in enumerate(slices)
        ]
        alike = all(state.count and state.evidence == states[0].evidence for state in states)
        codec.require(alike, "a slice is empty, or unlike the others")
        return self._with(self._empty.holding(dict(zip(keys, states, strict=True))))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sliced):
            return NotImplemented
        ours, theirs = self._states(), other._states()
        return (
            (self.settings, self._max_slices) == (other.settings, other._max_slices)
            and ours.keys() == theirs.keys()
            and all(state.same_as(theirs[key]) for key, state in ours.items())
        )

    __hash__ = None  # type: ignore[assignment]

    def _describe(self) -> str:
        return f"Sliced({self._template._describe()}, max_slices={self._max_slices})"
