"""The sufficient statistics that formulas read, each worked out from the state on first use."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from classtally.caching import cached_property
from classtally.errors import InputError, UnavailableError
from classtally.kernels import Array
from classtally.metrics.arithmetic import divide
from classtally.state.confusion import FN, FP, TN, TP, Confusion, ConfusionTotals, keeps_matrix
from classtally.state.curves import Curve, pool
from classtally.state.histograms import Histograms
from classtally.state.part import Part
from classtally.state.state import State, settle_all
from classtally.wording import some_names

_Part = TypeVar("_Part", bound=Part)
_Value = TypeVar("_Value")


class Statistics:
    """Of the rows of one state or of several, which are merged only as far as they are read."""

    def __init__(self, states: Sequence[State]) -> None:
        self._states = states = [state for state in states if state.count] or states[:1]
        self._kept: dict[Hashable, Any] = {}
        self.settings = states[0].settings
        self.is_binary = self.settings.task == "binary"
        self.is_multilabel = self.settings.task == "multilabel"

    @cached_property
    def rows(self) -> State:
        """For what it says of the rows, such as their count. Its parts are read by `part`."""
        first, *rest = self._states
        return replace(first, parts={}).merged(rest) if rest else first

    def has(self, kind: type[Part]) -> bool:
        return kind in self._states[0].parts

    def part(self, kind: type[_Part]) -> _Part:
        """One part of the state, settled. If it was not kept, the error says how to keep it."""
        if not kind.is_kept(self.settings):
            raise UnavailableError(
                "what this needs was not kept",
                argument=kind.argument,
                remedy=f"build the tally with {kind.argument}={kind.example}",
            )
        if not self.has(kind):
            raise UnavailableError(
                "the scores were not kept, as only predictions were given",
                argument="scores",
                remedy="pass scores",
            )
        return self.kept(kind, lambda: self._merged(kind))

    def kept(self, key: Hashable, work: Callable[[], _Value]) -> _Value:
        """Do work that several metrics share once."""
        if key not in self._kept:
            self._kept[key] = work()
        return self._kept[key]  # type: ignore[no-any-return]

    @property
    def confusion(self) -> ConfusionTotals:
        if not self.rows.evidence.predictions:
            raise UnavailableError(
                "raw scores have no default threshold, and count metrics need hard predictions",
                argument="threshold",
                remedy="set threshold= on the tally, pass predictions=, or use at_threshold()",
            )
        return self._confusion

    @property
    def confusion_part(self) -> Confusion:
        """A lone matrix is left unsettled: its counts can be read without a pass over its cells."""
        if len(self._states) == 1 and keeps_matrix(self.settings):
            return self._states[0].parts[Confusion]  # type: ignore[no-any-return]
        return self.part(Confusion)

    def matrix(self) -> Array:
        _ = self.confusion
        return self.part(Confusion).matrix(self.settings)

    @cached_property
    def support(self) -> Array:
        """The weight of each class's rows."""
        return self._confusion.counts[TP] + self._confusion.counts[FN]  # type: ignore[no-any-return]

    @cached_property
    def negatives(self) -> Array:
        """The weight of the rows that each class is set against."""
        return self._confusion.counts[FP] + self._confusion.counts[TN]  # type: ignore[no-any-return]

    @cached_property
    def prevalence(self) -> Array:
        return divide(self.support, self.support + self.negatives)

    def curve(self, position: int) -> Curve:
        """One class's histogram. Binary's negative class has the negated scores."""
        if not self.is_binary:
            return self.part(Histograms).curve(position)
        positive = self.part(Histograms).curve(0)
        return positive if position else positive.mirrored()

    def pooled_curve(self, positions: Sequence[int]) -> Curve:
        """These classes' histograms as one, for micro averages."""
        if self.is_binary and self.settings.score_type == "probability" and len(positions) == 2:
            return pool([self.curve(1), self.curve(1).mirrored(1.0)])
        return pool([*map(self.curve, positions)])

    def curve_named(self, cls: Any) -> Curve:
        """Of one class; with none, of Binary's positive class, or else of all classes pooled."""
        if cls is not None:
            return self.curve(self.position(cls))
        return self.curve(1) if self.is_binary else self.pooled_curve(range(self.settings.columns))

    def position(self, cls: Any, argument: str = "cls") -> int:
        """A class's position. Where the names are strings, an integer is one already."""
        classes = self.settings.classes
        cls = cls.item() if hasattr(cls, "item") else cls
        if isinstance(cls, Hashable) and cls in self._positions:
            return self._positions[cls]
        named = all(isinstance(name, str) and not name.isdecimal() for name in classes)
        if named and type(cls) is int and 0 <= cls < len(classes):
            return cls
        raise InputError(f"{argument}={cls!r} is not among the classes: {some_names(classes)}")

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {name: at for at, name in enumerate(self.settings.classes)}

    @cached_property
    def _confusion(self) -> ConfusionTotals:
        return self.confusion_part.read(self.settings)

    def _merged(self, kind: type[_Part]) -> _Part:
        """Each state is settled by itself, so that its tally keeps that work for the next poll."""
        if len(self._states) == 1:
            return self._states[0].settled_part(kind)
        settle_all(self._states, [kind])
        first, *rest = [state.parts[kind] for state in self._states]
        merged: _Part = first.merged(rest, self.settings.bin_limit(self.rows.count))
        return merged.settled()
