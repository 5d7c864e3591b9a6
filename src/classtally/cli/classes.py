"""Decides which spellings in files, such as 1, 1.0 and TRUE, mean one class or one slice."""

import re
import unicodedata
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np

from classtally.errors import InputError
from classtally.inputs.keys import plain_key
from classtally.inputs.matching import match_columns
from classtally.settings import Name

UNKNOWN = -1

# How R, pandas, spreadsheets and databases write a missing value, in loose spelling.
MISSING = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"))

_TRUTHS = {"false": "0", "true": "1"}
# "01" is not among these: it may be a code, and another class than "1".
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# As pandas, spreadsheets and np.savetxt write whole numbers.
_WHOLE_FLOAT = re.compile(rf"({_INTEGER.pattern})[.,](0+)(?:[eE]\+00)?")
_WORD_AND_NUMBER = re.compile(r"\D*|[^\W\d]\D*(\d+)")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
# No-break spaces, and the NULs that pad fixed-width exports.
_ODD_SPACES = str.maketrans("\u00a0\u2007\u202f\0", "    ")


def trimmed(spelling: str) -> str:
    """Without padding, and with accents and spaces stored in one way."""
    return unicodedata.normalize("NFC", spelling).translate(_ODD_SPACES).strip()


def plain(spelling: str) -> str:
    """Also without the ".0" of a whole number. "1.000" stays, as it may be a thousand."""
    text = trimmed(spelling)
    whole = _WHOLE_FLOAT.fullmatch(text)
    return whole[1] if whole and whole[2] != "000" else text


def loose(spelling: str) -> str:
    """Equal for labels that may be one class, such as Dog and "dog.", or 1, 1.0 and TRUE."""
    text = " ".join(unicodedata.normalize("NFKC", trimmed(spelling)).casefold().split())
    text = text.removesuffix(".") if text[-2:-1].isalnum() else text
    whole = _WHOLE_FLOAT.fullmatch(text)
    return whole[1] if whole else _TRUTHS.get(text, text)


def as_names(spellings: Iterable[str]) -> list[Name]:
    """Integers if all are, so that the state merges with one made from integer labels."""
    texts = list(spellings)
    return [*map(int, texts)] if all(map(_INTEGER.fullmatch, texts)) else [*texts]


def slice_value(spelling: str) -> str:
    """Equal for keys that are one slice: 1 and 1.0, True and true, or a date and its midnight."""
    value = plain(spelling)
    if _TIME.match(value):
        with suppress(ValueError):
            return str(plain_key(datetime.fromisoformat(value)))
    return value.lower() if value.lower() in _TRUTHS else value


class SliceKeys(dict[str | None, str | None]):
    """The key of each cell in a column of --by, spelled as it first came."""

    def __init__(self) -> None:
        super().__init__({None: None})
        self._firsts: dict[str, str] = {}

    def __missing__(self, cell: str) -> str | None:
        key = None if cell.isspace() else self._firsts.setdefault(slice_value(cell), trimmed(cell))
        self[cell] = key
        return key


class DroppedLabels:
    """Which labels --ignore and --skip-unlabelled leave out."""

    def __init__(self, options: Namespace) -> None:
        self.skips_unlabelled: bool = options.skip_unlabelled
        self.is_on = self.skips_unlabelled or bool(options.ignore)
        self._ignored = {*map(loose, options.ignore)}
        named = [*(options.classes or options.scores or ()), options.positive]
        self._missing = MISSING - {loose(name) for name in named if name}  # NA may be a class.

    def is_ignored(self, spelling: str) -> bool:
        return loose(spelling) in self._ignored

    def is_unlabelled(self, spelling: str) -> bool:
        return self.skips_unlabelled and loose(spelling) in self._missing

    def is_dropped(self, spelling: str) -> bool:
        return self.is_ignored(spelling) or self.is_unlabelled(spelling)


class ClassFinder:
    """Finds each label of a file among the classes.

    Args:
        remedy: what to say of a label that is none of them.
        numbered: whether labels 0, 1, 2... may stand for classes that are named otherwise.
    """

    def __init__(self, names: Sequence[Name], remedy: str, numbered: bool = False) -> None:
        self.names, self.remedy = names, remedy
        texts = [str(name) for name in names]
        numbering = _numbering(texts)
        # A tally reads positions faster than names.
        positions = [*range(len(names))]
        self.for_tally = np.array(positions if numbering == positions else names)
        self._exact = {text: position for position, text in enumerate(texts)}
        self._loose: dict[str, int] = {}
        for position, key in enumerate(map(loose, texts)):
            self._loose[key] = UNKNOWN if key in self._loose else position
        if numbered:
            self._exact |= {str(number): position for number, position in enumerate(numbering)}

    def position(self, spelling: str) -> int:
        for text in spelling, trimmed(spelling), plain(spelling):
            if text in self._exact:
                return self._exact[text]
        return self._loose.get(loose(spelling), UNKNOWN)


def _numbering(names: Sequence[str]) -> list[int]:
    """The class that each of the labels 0, 1, 2... would mean; empty if that is unclear.

    Beside p1 p2 p3, the label 1 could be the first class or the second.
    """
    try:
        order = [*(match_columns(names, range(len(names)), listed=True) or range(len(names)))]
    except InputError:
        return []
    for number, name in enumerate(names[at] for at in order):
        fits = _WORD_AND_NUMBER.fullmatch(name)
        if not fits or int(fits[1] or number) != number or loose(name) in _TRUTHS.values():
            return []
    return order
