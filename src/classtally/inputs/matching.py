"""Matching column names to class names, for data frames, Dask, Spark and the command.

Names beat positions: `p_dog, p_cat` pair with the classes `cat, dog` whatever their order. Columns
whose names say nothing of the classes pair by position. Everything here works on plain names.
"""

import re
import reprlib
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

from classtally.errors import InputError

Order = tuple[int, ...]  # the position of each class's column

# How far from 1 two probabilities may sum and still be one model's, rounded to two places.
SUM_TOLERANCE = 0.02

_WORD = re.compile(r"(?<![^\W_])-\d+|\d+|[^\W\d_]+")
_TRUTHS = dict.fromkeys(("false", "no", "neg", "negative"), "0")
_TRUTHS |= dict.fromkeys(("true", "yes", "pos", "positive"), "1")
_NEGATIONS = {"not", "non", "no"}
# Words that say what a column holds, and not which model or class it is about.
_FILLER = re.compile(
    r"p|pr|prob(a|s|ability|abilities)?|scores?|logits?|pred(icted|iction)?|conf(idence)?"
    r"|class|label|target|y|is|of|col(umn)?|field|out(put)?"
)


def match_columns(
    columns: Sequence[Hashable], classes: Sequence[Hashable], *, listed: bool = False
) -> Order | None:
    """The position of each class's column, or None if the columns pair by position.

    Letter case, punctuation, prefixes and suffixes do not count. To pair two sets of columns, such
    as multilabel scores and labels, pass one set as `classes`.

    Args:
        listed: the user wrote both lists side by side, as on a command line. Then `p0 p1` beside
            the classes `1 0` pair by position, as do lists that share only some names in place.

    Raises:
        InputError: if names and positions disagree, and the names do not settle every class.

    >>> match_columns(["p_hi", "p_lo", "p_mid"], ["lo", "mid", "hi"])
    (1, 2, 0)
    """
    names = classes if isinstance(classes, range) else tuple(classes)
    return _match(tuple(map(str, columns)), names, listed)


def names_negative_class(column: Hashable, classes: Sequence[Hashable]) -> bool:
    """Whether a lone column, such as `p_ham` or `not_spam`, is the first of two classes'."""
    # pandas calls an unnamed column 0.
    return column != 0 and _names_negative(str(column), str(classes[0]), str(classes[1]))


def may_be_two_models(columns: Sequence[Hashable], classes: Sequence[Hashable]) -> bool:
    """Whether these are two columns that name no class, as `champion, challenger` do.

    As probabilities they are one model's only if each row sums to 1, within SUM_TOLERANCE.
    """
    if len(columns) != 2 or len(classes) != 2:
        return False
    return _name_no_class(tuple(map(str, columns)), tuple(map(str, classes)))


@lru_cache(maxsize=64)
def _match(columns: tuple[str, ...], classes: Sequence[Hashable], listed: bool) -> Order | None:
    names = [*map(str, classes)]
    if order := _pair(columns, names):
        return order
    is_strict = not listed or len(set(columns)) < len(columns)
    if is_strict and len(columns) > 1 and not set(columns).isdisjoint(names):
        raise _unclear(columns, names, "partly match")
    if len(columns) != len(names) or len(columns) < 2:
        return None
    order = next(
        filter(None, map(_pair, _spellings(columns), _spellings(names), strict=False)), None
    )
    if numbers := _numbers(columns):
        return _match_numbered(columns, names, numbers, order, listed)
    return order or _match_mentions(columns, names)


def _match_numbered(
    columns: Sequence[str], names: list[str], numbers: list[int], order: Order | None, listed: bool
) -> Order | None:
    """The number in `p3` may be a class, or may only count the columns."""
    places = [*range(len(numbers))]
    if order:
        if numbers != places or [*order] == places or not all(map(str.isdecimal, names)):
            return order
        if listed:
            return None
        raise _unclear(columns, names, "are numbered by position or else by")
    if names == [*map(str, places)] and (order := _pair([n - 1 for n in numbers], places)):
        return order
    counts_columns = sorted(n - min(numbers) for n in numbers) == places and min(numbers) < 2
    if counts_columns and numbers != sorted(numbers) and [*columns] == sorted(columns):
        raise _unclear(columns, names, "are sorted as text, with 10 before 2, and do not name")
    return None


def _match_mentions(columns: Sequence[str], names: list[str]) -> Order | None:
    """Match columns with unlike prefixes, such as `p_cat, dog_score`, by the words in them."""
    phrases = {tuple(_words(name)): at for at, name in enumerate(names) if not name.isdecimal()}
    mentions = []
    for words in map(_words, columns):
        spans = ((start, stop) for stop in range(len(words) + 1) for start in range(stop))
        found = [
            tuple(words[start:stop])
            for start, stop in spans
            if tuple(words[start:stop]) in phrases and _NEGATIONS.isdisjoint(words[:start][-1:])
        ]
        mentions.append({phrases[each] for each in found if len(each) == max(map(len, found))})
    in_all = set.intersection(*mentions)  # such as the p of p_a, p_b beside a class called p
    mentions = [each - in_all or each for each in mentions]
    if order := _pair([min(m) if len(m) == 1 else -1 for m in mentions], range(len(names))):
        return order
    if any(at not in mentions[at] for at in set.union(*mentions)):
        raise _unclear(columns, names, "partly match")
    return None


@lru_cache(maxsize=64)
def _names_negative(column: str, negative: str, positive: str) -> bool:
    if column in (negative, positive):
        return column == negative
    if re.fullmatch(r"[^\W\d_]+\d+", column):  # p0 may be the first model's
        return False
    words, negatives, positives = map(_core, (column, negative, positive))
    if not words or words == positives:
        return False
    if words[0] in _NEGATIONS and words[1:] == positives:
        return True
    return _as_truths(words) == _as_truths(negatives)


@lru_cache(maxsize=64)
def _name_no_class(columns: tuple[str, ...], names: tuple[str, ...]) -> bool:
    if _numbers(columns):  # p0 and p1 are classes or their positions; model_0 and model_1 are not.
        return sorted(map(_core, columns)) not in ([["0"], ["1"]], sorted(map(_core, names)))
    return _match(columns, names, True) is None


def _pair(ours: Sequence[Any], theirs: Sequence[Any]) -> Order | None:
    """Where each of theirs stands among ours, if the two hold the same keys once each."""
    positions = {key: at for at, key in enumerate(ours)}
    if len(positions) == len(ours) == len(theirs) and positions.keys() == set(theirs):
        return tuple(positions[key] for key in theirs)
    return None


def _spellings(names: Sequence[str]) -> Iterator[list[Any]]:
    """Ever looser spellings of a list of names."""
    folded = [_folded(name).casefold() for name in names]
    yield folded
    yield _stems(names)
    yield _stems(folded)
    words = [*map(_words, names)]
    yield _stems(["".join(each) for each in words])
    yield _stems([" ".join(_as_truths(each)) for each in words])
    # Short forms, such as pos, neu and neg.
    yield [re.sub(r"(?<=[^\W\d]{3})[^\W\d]+", "", " ".join(_core(name))) for name in names]


def _stems(texts: Sequence[str]) -> list[tuple[str, ...]]:
    """Each text without the start and end that all share. A number is never cut."""
    stems: list[Any] = [tuple(re.findall(r"\d+|\D", text)) for text in texts]
    for _ in "start", "end":
        places = zip(*stems, strict=False)
        shared = len([*takewhile(lambda pieces: len({*pieces}) == 1, places)])
        stems = [stem[shared:][::-1] for stem in stems]
    return stems


def _numbers(columns: Sequence[str]) -> list[int] | None:
    """Their numbers, if the columns differ in nothing else."""
    stems = ["".join(stem) for stem in _stems(columns)]
    return [*map(int, stems)] if all(map(str.isdecimal, stems)) else None


def _folded(name: str) -> str:
    """Without padding or the ".0" of a whole number, and with accents stored in one way."""
    return re.sub(r"(?<=\d)\.0+$", "", unicodedata.normalize("NFKC", name).strip())


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _folded(name)).casefold()
    return [word.lstrip("0") or "0" for word in _WORD.findall(spaced)]


def _core(name: str) -> list[str]:
    words = _words(name)
    return [word for word in words if not _FILLER.fullmatch(word)] or words


def _as_truths(words: list[str]) -> list[str]:
    return [_TRUTHS.get(word, word) for word in words]


def _unclear(columns: Sequence[str], names: list[str], relation: str) -> InputError:
    return InputError(
        f"the columns {reprlib.repr([*columns])} {relation} the classes {reprlib.repr(names)}; "
        "give each class one column, with exactly its name"
    )
