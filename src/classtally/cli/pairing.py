"""Which column goes with which class, when their names say so."""

from argparse import Namespace
from collections.abc import Sequence
from itertools import takewhile

from classtally.cli.classes import loose


def pair_by_name(options: Namespace) -> None:
    """Reorder columns that are named after the classes, but were given in another order."""
    answers = "scores" if options.scores else "predictions"
    is_multilabel = len(options.labels) > 1
    # The label columns themselves, in another order, are not to be compared each with itself.
    if is_multilabel and set(getattr(options, answers)) != set(options.labels):
        _reorder(options, [answers], _order(getattr(options, answers), options.labels))
    if options.classes and is_multilabel:
        _reorder(options, ["labels", answers, "threshold"], _order(options.labels, options.classes))
    elif options.classes:
        _reorder(options, [answers], _order(getattr(options, answers), options.classes))


def _reorder(options: Namespace, names: list[str], order: list[int]) -> None:
    for name in names:
        values = getattr(options, name)
        if values and len(values) == len(order):
            setattr(options, name, [values[at] for at in order])


def _order(columns: Sequence[str], names: Sequence[str]) -> list[int]:
    """Each name's column; empty unless every name has just one."""
    for spell in list, _loosely, _stems:
        ours, theirs = spell(columns), spell(names)
        if len(set(ours)) == len(ours) == len(theirs) and set(ours) == set(theirs):
            return [ours.index(name) for name in theirs]
    return []


def _loosely(texts: Sequence[str]) -> list[str]:
    return [*map(loose, texts)]


def _stems(texts: Sequence[str]) -> list[str]:
    """Without the start and end that all share, as p_cat and p_dog do.

    The numbers of p0 and p1 may be places, not names, so they pair with nothing.
    """
    stems = [text.strip().casefold() for text in texts]
    for _ in "start", "end":
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*stems, strict=False))
        length = len([*shared])
        stems = [stem[length:][::-1] for stem in stems]
    return [""] * len(stems) if all(stem.isdecimal() for stem in stems) else stems
