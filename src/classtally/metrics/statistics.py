"""The sufficient statistics that formulas read, each worked out from the state on first use."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from classtally.errors import InputError, UnavailableError
from classtally.kernels import Array
from classtally.metrics.arithmetic import divide
from classtally.state.confusion import (
    ALL,
    FN,
    FP,
    TN,
    TP,
    Confusion,
    ConfusionTotals,
    check_keeps_matrix,
    keeps_matrix,
)
from classtally.state.curves import Curve, pool
from classtally.state.histograms import Histograms
from classtally.state.part import Part
from classtally.state.state import State
from classtally.wording import some_names


class Statistics:
    """What formulas read of a state's only group, of one of its groups, or of a range of them.

    For a range, every array has an axis of groups before that of the classes, and `shape` is its
    length. Formulas work along the last axis, and so measure all those groups at once.
    """

    def __init__(self, state: State, groups: int | range | None = None) -> None:
        self.state, self.settings = state.for_report(), state.settings
        self.shape = (len(groups),) if isinstance(groups, range) else ()
        self._groups = range(groups, groups + 1) if isinstance(groups, int) else groups
        self.group_count = len(self._groups) if self._groups else 1
        self.count = int(state.counts[groups]) if isinstance(groups, int) else state.count
        self.is_binary = self.settings.task == "binary"
        self.is_multilabel = self.settings.task == "multilabel"
        self._kept: dict[Hashable, Any] = {}

    @property
    def is_binned(self) -> bool:
        """Whether the curves of its first group are."""
        return self.state.is_binned(self._groups.start if self._groups else 0)

    def afresh(self) -> Statistics:
        """A copy with an empty cache, which this one's cache can hold without forming a cycle."""
        other = copy(self)
        other._kept = {}
        return other

    def has(self, kind: type[Part]) -> bool:
        return kind in self.state.parts

    def part[P: Part](self, kind: type[P]) -> P:
        """One part of the state, settled. If it was not kept, the error says how to keep it."""
        if kind in self._kept:
            return self._kept[kind]  # type: ignore[no-any-return]
        if not kind.is_kept(self.settings):
            raise UnavailableError(
                "the tally did not keep what this needs",
                argument=kind.argument,
                remedy=f"build the tally with {kind.argument}={kind.example}",
            )
        if not self.has(kind):
            raise UnavailableError(
                "the scores were not kept, as only predictions were given",
                argument="scores",
                remedy="pass scores",
            )
        part = self.state.settled_part(kind)
        self._kept[kind] = part = part if self._groups is None else part.selected(self._groups)
        return part

    def kept[Value](self, key: Hashable, work: Callable[[], Value]) -> Value:
        """Do work that several metrics share once."""
        if key not in self._kept:
            self._kept[key] = work()
        return self._kept[key]  # type: ignore[no-any-return]

    @property
    def confusion(self) -> ConfusionTotals:
        if not self.state.outputs.predictions:
            raise UnavailableError(
                "raw scores have no default threshold, and count metrics need hard predictions",
                argument="threshold",
                remedy="set threshold= on the tally, pass predictions=, or use at_threshold()",
            )
        return self._confusion

    @property
    def confusion_part(self) -> Confusion:
        """A lone matrix is left unsettled: its counts can be read without a pass over its cells."""
        if self._groups is None and keeps_matrix(self.settings):
            return self.state.parts[Confusion]  # type: ignore[no-any-return]
        return self.part(Confusion)

    def matrix(self) -> Array:
        _ = self.confusion
        return self.part(Confusion).matrix(self.settings)

    def matrices(self) -> tuple[Array, Array]:
        """The cells of the matrix that any group has, and their values as (groups, cells)."""
        _, part = self.confusion, self.part(Confusion)
        check_keeps_matrix(self.settings)
        groups, cells = np.divmod(part.totals.cells, part.size)
        cells, places = np.unique(cells, return_inverse=True)
        matrices = np.zeros((self.group_count, cells.size))
        matrices[groups, places] = part.totals.values
        return cells, matrices

    @cached_property
    def support(self) -> Array:
        """The weight of each class's rows."""
        return self._confusion.counts[TP] + self._confusion.counts[FN]  # type: ignore[no-any-return]

    @cached_property
    def negatives(self) -> Array:
        """The weight of the rows that each class is set against."""
        return self._confusion.counts[FP] + self._confusion.counts[TN]  # type: ignore[no-any-return]

    @property
    def weight(self) -> Array:
        """The total weight of the rows."""
        return self._confusion.rows[ALL]  # type: ignore[no-any-return]

    @property
    def row_weight(self) -> Array:
        """The mean weight of a row."""
        if not self.state.weighted:
            return np.ones(self.shape)
        groups = self._groups or range(1)
        return self.weight / self.state.counts[groups.start : groups.stop].reshape(self.shape)

    @cached_property
    def prevalence(self) -> Array:
        return divide(self.support, self.support + self.negatives)

    def curve(self, position: int, group: int = 0) -> Curve:
        """One class's histogram. Binary's negative class has the negated scores."""
        if not self.is_binary:
            return self.part(Histograms).curve(position, group)
        positive = self.part(Histograms).curve(0, group)
        return positive if position else positive.mirrored()

    def pooled_curve(self, positions: Sequence[int], group: int = 0) -> Curve:
        """These classes' histograms as one, for micro averages."""
        if self.is_binary and self.settings.score_type == "probability" and len(positions) == 2:
            return pool([self.curve(1, group), self.curve(1, group).mirrored(1.0)])
        return pool([self.curve(position, group) for position in positions])

    def curve_named(self, cls: Any) -> Curve:
        """One class's histogram; with None, Binary's positive class's, or else all pooled."""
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
        counts, rows = self.confusion_part.read(self.settings, self.group_count)
        return (
            ConfusionTotals(counts, rows)
            if self.shape
            else ConfusionTotals(counts[:, 0], rows[:, 0])
        )
