"""The rows that a page is about: all of them, and each slice's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from classtally.inputs.keys import Key, key_texts
from classtally.report.base import BaseReport
from classtally.state.state import State


@dataclass
class Scopes:
    overall: BaseReport
    sliced: State | None = None  # with a group for each slice
    columns: tuple[str, ...] = ()  # that the slices can be browsed by
    column: str | None = None  # the one that they are by, if not by all

    @property
    def keys(self) -> Sequence[Key]:
        return self.sliced.keys.values if self.sliced and self.sliced.keys else []

    @cached_property
    def groups(self) -> dict[str, int]:
        """Each slice's position, by its name."""
        return {name: at for at, name in enumerate(key_texts(self.keys))}

    def report(self, name: str | None) -> BaseReport:
        """The report of one slice, or with None of all rows."""
        if self.sliced is None or name is None:
            return self.overall
        return BaseReport(self.sliced, self.groups[name])
