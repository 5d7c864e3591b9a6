"""Finds the column of a file that each name on the command line means."""

import difflib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from classtally.cli.classes import trimmed
from classtally.cli.errors import CommandError
from classtally.wording import some_names


class Header:
    """The names of a file's columns, in order."""

    def __init__(self, titles: Sequence[str]) -> None:
        self.titles = titles
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for at, title in enumerate(titles):
            self._exact.setdefault(trimmed(title), []).append(at)
            self._loose.setdefault(_loose(title), []).append(at)

    def matches(self, name: str) -> list[int]:
        """The columns spelled exactly so or, without any, in other letter case or spacing."""
        return self._exact.get(trimmed(name)) or self._loose.get(_loose(name), [])

    def locate(self, path: str, names: Sequence[str]) -> dict[str, int]:
        """Each name's position."""
        positions: dict[str, int] = {}
        for name in names:
            found = self.matches(name)
            if not found:
                raise CommandError(f"{path}: there is no column {name!r}; {self._hint(name)}")
            if len(found) > 1:
                numbers = " and ".join(str(at + 1) for at in found)
                raise CommandError(f"{path}: columns {numbers} are each {name!r}; rename one")
            positions[name] = found[0]
        return positions

    def _hint(self, name: str) -> str:
        if "," in name and all(map(self.matches, name.split(","))):
            return "put spaces between names, not commas"
        if self.titles and self.titles[0].startswith(('{"', "[{")):
            return "if this is JSON, pass --format jsonl"
        close = difflib.get_close_matches(name, self.titles, n=1)
        guess = f" (did you mean {close[0]!r}?)" if close else ""
        delimiter = "; if that is several, pass --delimiter" if len(self.titles) == 1 else ""
        return f"it has {some_names(self.titles) or 'none'}{guess}{delimiter}"


class Columns(NamedTuple):
    """Where the wanted columns of one file are."""

    header: Sequence[str]  # all the names in the file
    positions: Mapping[str, int]
    constants: Mapping[str, str | None]  # the values of those that only its folders give


class Wanted(NamedTuple):
    """The columns that the options name, and the partition columns of one file's folders."""

    path: str
    names: Sequence[str]
    partitions: Mapping[str, str | None]

    @property
    def needed(self) -> list[str]:
        """The columns that the file itself must have, since no folder gives them."""
        folders = Header([*self.partitions])
        return [name for name in self.names if not folders.matches(name)]

    def locate(self, titles: Sequence[str]) -> Columns:
        """A file's own column goes before a folder's."""
        header, needed = Header(titles), {*self.needed}
        own = [name for name in self.names if name in needed or header.matches(name)]
        others = [name for name in self.names if not (name in needed or header.matches(name))]
        places = Header([*self.partitions]).locate(self.path, others)
        constants = {name: [*self.partitions.values()][at] for name, at in places.items()}
        return Columns(titles, header.locate(self.path, own), constants)


def _loose(title: str) -> str:
    return "".join(trimmed(title).casefold().replace("_", " ").split())
