"""What every part of a tally's state can do.

A part is one mergeable summary of rows, such as the confusion counts. Rows become a part by
`of_batch`, and parts of one kind add up by `merged`, in any order:

    Confusion.of_batch(settings, first).merged([Confusion.of_batch(settings, second)], None)

holds the same as `Confusion.of_batch(settings, both)`. A part never changes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

from classtally.codec import Section
from classtally.inputs.batch import Batch, Precision
from classtally.kernels import Array
from classtally.settings import Settings

# Sums of the same weights in different orders drift apart over a long stream.
DRIFT = 1e-6


class Totals(NamedTuple):
    """What the parts of a saved state must agree with."""

    settings: Settings
    weighted: bool
    precision: Precision | None
    weight: float  # of all rows
    positives: Array  # the weight of each class's rows
    negatives: Array  # ... and of the other rows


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
    def empty(cls, settings: Settings, bin_limit: int | None) -> Self:
        """The part of no rows."""

    @classmethod
    @abstractmethod
    def of_batch(cls, settings: Settings, batch: Batch) -> Self:
        """The part of these rows. It keeps no reference to their scores."""

    @abstractmethod
    def merged(self, others: Sequence[Self], bin_limit: int | None) -> Self:
        """The part of all these rows. Costly work may be put off until `settled`."""

    @abstractmethod
    def settled(self) -> Self:
        """The same part with no work put off, as the methods below need it."""

    @abstractmethod
    def same_as(self, other: Self) -> bool:
        """Whether both could be of the same rows."""

    @abstractmethod
    def dump(self, section: Section) -> None:
        """Put its arrays in `section`."""

    @abstractmethod
    def load(self, settings: Settings, section: Section) -> Self:
        """A part like this empty one that holds what `dump` put there."""

    @abstractmethod
    def check(self, totals: Totals) -> None:
        """Raise FormatError if a loaded part cannot be of rows with these totals."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The size of its arrays."""

    @property
    @abstractmethod
    def unsettled(self) -> int:
        """How many entries wait for `settled`."""

    def rebinned(self, bin_limit: int | None, before: tuple[Self, Self] | None) -> Self:
        """The part with fewer bins. `before` is an earlier part and its result, to save work."""
        return self
