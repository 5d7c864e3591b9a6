"""The keys of a state's groups, and lining up the groups of two states by key."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally.errors import MergeError
from classtally.inputs.key_lists import KeyList, extended, start_alike, taken
from classtally.kernels import Array


class Keys(NamedTuple):
    columns: tuple[str, ...] | None  # their names; () if `by` had none, and None before any rows
    values: KeyList  # by group; with several columns, each is a tuple

    def joined(self, others: Sequence[Keys]) -> tuple[Keys, list[Array | None]]:
        """These keys and then the new ones; and where each other's groups go, unless they stay."""
        columns, values, positions = self.columns, self.values, None
        moves: list[Array | None] = []
        for other in others:
            columns = other.columns if columns is None else columns
            theirs = other._in_order_of(columns)
            if positions is None and start_alike(values, theirs):
                values = extended(values[:], theirs[len(values) :])
                moves.append(None)
                continue
            positions = positions or dict(zip(values, range(len(values)), strict=True))
            moves.append(np.array([positions.setdefault(key, len(positions)) for key in theirs]))
        return Keys(columns, values if positions is None else [*positions]), moves

    def with_some(self, other: Keys, groups: Array) -> tuple[Keys, Array]:
        """As `joined`, for some of the other's groups, which ascend."""
        held, stop = len(self.values), int(groups[-1]) + 1
        are_next = groups.size - groups.searchsorted(held) >= stop - held
        if (
            are_next
            and self.columns in (None, other.columns)
            and start_alike(self.values, other.values)
        ):
            return Keys(other.columns, other.values[: max(held, stop)]), groups
        keys, (moves,) = self.joined([other.taken(groups)])
        return keys, np.arange(groups.size) if moves is None else moves

    def taken(self, groups: Array) -> Keys:
        """The keys of some groups, which ascend."""
        if groups.size == len(self.values):
            return self
        return Keys(self.columns, taken(self.values, groups))

    def _in_order_of(self, columns: tuple[str, ...] | None) -> KeyList:
        if self.columns is None or columns is None or self.columns == columns:
            return self.values
        if {*self.columns} != {*columns}:
            raise MergeError(
                f"cannot merge slices by {[*self.columns] or 'an unnamed key'} into slices by "
                f"{[*columns] or 'an unnamed key'}",
                argument="by",
                remedy="give both the same columns in by=",
            )
        order = [*map(self.columns.index, columns)]
        return [tuple(key[at] for at in order) for key in self.values]  # type: ignore[index]


NO_KEYS = Keys(None, [])
