"""What every part of a tally's state can do.

A part is one mergeable summary of rows, such as the confusion counts. Rows become a part by
`of_batch`, and parts of one kind add up by `merged`, in any order: merging the parts of two batches
gives the part of both. A part never changes.

Every part has an axis of groups, which are numbered from 0. A plain tally has one group, and a
`Sliced` has one for each key.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from classtally.codec import Section
from classtally.inputs.batch import Batch
from classtally.kernels import Array
from classtally.settings import Settings
from classtally.state.budget import Binning

# Sums of the same weights in different orders drift apart over a long stream.
DRIFT = 1e-6


class Totals(NamedTuple):
    """What the parts of a saved state must agree with."""

    settings: Settings
    weighted: bool
    counts: Array  # the rows of each group
    weight: Array  # of each group's rows
    # A `Confusion`. It stays sparse, since a small file may hold many groups of many classes.
    confusion: Any


class Part(ABC):
    name: ClassVar[str]  # in saved state
    # For messages: the setting that keeps it, and a value that does.
    argument: ClassVar[str]
    example: ClassVar[str] = "True"
    needs_scores: ClassVar[bool] = True

    @staticmethod
    @abstractmethod
    def is_kept(settings: Settings) -> bool:
        """Whether a tally with these settings has this part."""

    @classmethod
    @abstractmethod
    def empty(cls, settings: Settings) -> Self:
        """The part of no rows."""

    @classmethod
    @abstractmethod
    def of_batch(cls, settings: Settings, batch: Batch, ends: Array) -> Self:
        """The part of these rows, whose groups end at `ends`. It keeps none of their arrays."""

    @abstractmethod
    def regrouped(self, positions: Array) -> Self:
        """The part with each group at its new position, for `merged`. Several may share one."""

    @abstractmethod
    def merged(self, others: Sequence[Self], binning: Binning) -> Self:
        """The part of all these rows. Costly work may be put off until `settled`."""

    @abstractmethod
    def settled(self) -> Self:
        """The same part with no work put off, as the methods below need it."""

    @abstractmethod
    def selected(self, groups: range) -> Self:
        """The part of these groups alone."""

    @abstractmethod
    def same_as(self, other: Self) -> bool:
        """Whether both could be of the same rows."""

    @abstractmethod
    def dump(self, section: Section) -> None:
        """Put its arrays in `section`."""

    @abstractmethod
    def load(self, settings: Settings, binning: Binning, section: Section) -> Self:
        """A part like this empty one that holds what `dump` put there."""

    @abstractmethod
    def check(self, totals: Totals) -> None:
        """Raise FormatError if a loaded part cannot be of rows with these totals."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The size of its arrays."""

    def bounded(self) -> Self:
        """The same part, having done work that was put off if too much of it waits."""
        return self

    def rebinned(self, binning: Binning, before: tuple[Self, Self] | None) -> Self:
        """The part with fewer bins. `before` is an earlier part and its result, to save work."""
        return self


def in_groups(cells: Array, size: int, ends: Array) -> Array:
    """Each row's cell among those of all groups, which have `size` cells each."""
    if ends.size == 1:
        return cells
    return cells + np.repeat(np.arange(ends.size) * size, np.diff(ends, prepend=0))
