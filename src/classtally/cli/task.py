"""Chooses the tally (binary, multiclass or multilabel) and its classes from the options."""

import re
import reprlib
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally.cli.classes import MISSING, UNKNOWN, ClassFinder, as_names, loose, plain
from classtally.cli.errors import CommandError, concerning
from classtally.inputs import matching
from classtally.kernels import Array
from classtally.tallies.tally import Tally
from classtally.tallies.tasks import Binary, Multiclass, Multilabel
from classtally.wording import some_names

_MOST_CLASSES_FOUND = 100_000
_FRACTION = re.compile(r"-?(0[.,]\d+|\d+[.,]\d{4,})([eE][-+]?\d+)?")
_MISSING = MISSING | {"none"}
_UNLISTED = "is not one of --classes ({}); list it there"
_ORDERED = "is not one of the classes ({}); pass --classes with the label of each {}, in order"
_SETTINGS_OF: dict[str, type[Tally]] = {
    "top_k": Multiclass,
    "pairwise": Multiclass,
    "samples": Multilabel,
}
_OF_SCORES = "calibration", "top_k", "pairwise"


class FoundLabel(NamedTuple):
    """A label, and the file and column that have it."""

    spelling: str
    path: str
    column: str


def choose(
    options: Namespace, lengths: Mapping[str, int], read_labels: Callable[[], Iterable[FoundLabel]]
) -> tuple[Tally, ClassFinder]:
    """The tally, and how to find each label among its classes.

    Args:
        lengths: of the lists in each column that holds a list a row.
        read_labels: reads the files, so it is used only where the options leave classes open.
    """
    if options.threshold and not options.scores:
        raise CommandError("--threshold is for --scores; hard predictions have had theirs")
    if lists := [name for name in options.scores or () if name in lengths]:
        if len(options.scores) > 1:
            raise CommandError(
                f"--scores {lists[0]} holds a list a row, which has every class's score; name no "
                "other column"
            )
        return _of_lists(options, lengths[lists[0]], read_labels)
    _check_columns(options)
    _put_columns_in_class_order(options)
    if len(options.labels) > 1:
        return _multilabel(options)
    if options.scores and len(options.scores) > 1:
        names = _column_classes(options, options.scores)
        remedy = _ORDERED.format(some_names(names), "column of --scores")
        return _built(Multiclass, ClassFinder(names, remedy, numbered=True), options)
    if options.scores or options.positive is not None:
        return _built(Binary, _two_classes(options, read_labels()), options)
    names = as_names(options.classes or _all_classes(options, read_labels()))
    if [loose(str(name)) for name in names] == ["0", "1"]:
        return _built(Binary, ClassFinder((0, 1), _UNLISTED.format(some_names(names))), options)
    return _built(Multiclass, ClassFinder(names, _UNLISTED.format(some_names(names))), options)


def _of_lists(
    options: Namespace, length: int, read_labels: Callable[[], Iterable[FoundLabel]]
) -> tuple[Tally, ClassFinder]:
    """A list has no names, so it is in the order of --labels or --classes, or of 0, 1, 2..."""
    holds = f"--scores {options.scores[0]} holds lists of {length:,}"
    if len(options.labels) > 1:
        if len(options.labels) != length:
            raise CommandError(f"{holds}; name as many --labels, in the same order")
        _check_named_once("--labels", options.labels)
        with concerning("--labels"):
            order = matching.match_columns(options.labels, options.classes or (), listed=True)
        if order and [*order] != sorted(order):
            raise CommandError(f"{holds}; put --labels and --classes both in the lists' order")
        return _multilabel(options)
    if length == 1:
        return _built(Binary, _two_classes(options, read_labels()), options)
    if options.classes and len(options.classes) != length:
        raise CommandError(f"{holds}; give --classes as many names, in the same order")
    names = as_names(options.classes or map(str, range(length)))
    remedy = _ORDERED.format(some_names(names), "score in the lists")
    classes = ClassFinder(names, remedy, numbered=True)
    is_binary = length == 2 and options.score_type != "raw"
    is_binary &= options.top_k is None and not options.pairwise
    if options.positive is not None and not (is_binary and classes.position(options.positive) == 1):
        raise CommandError(
            f"{holds}, so --positive can only be the second of two classes; leave it out, and name "
            "the classes in the lists' order with --classes"
        )
    return _built(Binary if is_binary else Multiclass, classes, options)


def _multilabel(options: Namespace) -> tuple[Tally, ClassFinder]:
    indicator = ClassFinder((0, 1), "is not 0, 1, true or false, as multilabel columns must be")
    return _built(Multilabel, indicator, options, _column_classes(options, options.labels))


def _built(
    kind: type[Tally], classes: ClassFinder, options: Namespace, names: Sequence[Any] = ()
) -> tuple[Tally, ClassFinder]:
    """A tally with the options' settings. `names` are a Multilabel's."""
    settings = {name: getattr(options, name) for name in ("score_type", "bins", "calibration")}
    settings["intervals"] = options.intervals or options.ids is not None
    for name, owner in _SETTINGS_OF.items():
        if getattr(options, name) not in (None, False):
            if kind is not owner:
                raise CommandError(
                    f"--{name.replace('_', '-')} is for {owner.kind}, and these columns make the "
                    f"task {kind.kind}; leave it out"
                )
            settings[name] = getattr(options, name)
    if not options.scores and (asked := [name for name in _OF_SCORES if settings.get(name)]):
        raise CommandError(f"--{asked[0].replace('_', '-')} needs --scores, not --predictions")
    if options.calibration and options.score_type == "raw":
        raise CommandError("--calibration needs probabilities or logits, not --score-type raw")
    if options.top_k is not None and options.top_k > len(classes.names):
        raise CommandError(f"--top-k is at most the number of classes, {len(classes.names):,}")
    if options.pairwise and options.bins == "off":
        raise CommandError("--pairwise needs the scores, which --bins off does not keep")
    if options.threshold:
        if kind is Multiclass:
            raise CommandError("--threshold is not for multiclass: the highest score is predicted")
        one = len(options.threshold) == 1
        settings["threshold"] = options.threshold[0] if one else options.threshold
    for label in options.ignore:
        if classes.position(label) != UNKNOWN:
            raise CommandError(f"--ignore {label}: this is one of the classes; name another label")
    if options.ignore:
        settings["ignore"] = [as_names([plain(label)])[0] for label in options.ignore]
    build: Any = kind
    return build(names or classes.names, **settings), classes


def looks_like_score(spelling: str) -> bool:
    return bool(_FRACTION.fullmatch(loose(spelling)))


def check_positive_column(options: Namespace, classes: ClassFinder, header: Sequence[str]) -> None:
    """Refuse a binary task's score column if it is named after the negative class."""
    if options.scores == ["0"] and "1" not in header:  # pandas calls an unnamed column 0
        return
    (scores,), (labels,), (negative, positive) = options.scores, options.labels, classes.names
    is_negative = matching.names_negative_class(scores, classes.names)
    if (negative, positive) == (0, 1):  # The labels' column, even `is_negative`, says what 1 is.
        is_negative &= not matching.names_negative_class(labels, classes.names)
        is_negative |= matching.names_negative_class(scores, (f"not {labels}", labels))
    if is_negative:
        raise CommandError(
            f"--scores {scores}: this is named after the negative class, {negative!r}; pass the "
            f"column of {positive!r}, or --positive {negative}"
        )


def check_one_model(
    options: Namespace, scores: Array, read_labels: Callable[[], Iterable[FoundLabel]]
) -> None:
    """Refuse columns that are likely rival models of a yes-or-no label, not one for each class."""
    if options.score_type != "probability" or not matching.may_be_two_models(
        options.scores[:2], options.classes or (0, 1)
    ):
        return
    tolerance = matching.SUM_TOLERANCE * len(options.scores) / 2
    if np.all(abs(scores.sum(axis=1, dtype=float) - 1) <= tolerance):
        return
    if options.classes or all(loose(label) in ("0", "1") for label, *_ in read_labels()):
        remedy = "--score-type raw" if options.classes else "their names as --classes"
        raise CommandError(
            f"--scores {some_names(options.scores)}: these name no class and do not sum to 1, so "
            f"they may be different models; pass one of them, or if each is a class's, {remedy}"
        )


def _put_columns_in_class_order(options: Namespace) -> None:
    """Reorder, in `options`, columns that are named after the classes in another order."""
    answers = "scores" if options.scores else "predictions"

    def reorder(option: str, like: list[str] | None, *along: str) -> bool:
        with concerning(f"--{option}"):
            order = like and matching.match_columns(getattr(options, option), like, listed=True)
        for name in option, *along:
            if order and len(values := getattr(options, name) or ()) == len(order):
                setattr(options, name, [values[at] for at in order])
        return bool(order)

    if len(options.labels) > 1:
        reorder("labels", options.classes, answers, "threshold")
        # The label columns themselves, in another order, are not to be compared each with itself.
        are_labels = set(getattr(options, answers)) == set(options.labels)
        if are_labels or reorder(answers, options.labels):
            return
    reorder(answers, options.classes)


def _check_columns(options: Namespace) -> None:
    option = "--scores" if options.scores else "--predictions"
    labels, others = options.labels, options.scores or options.predictions
    if len(others) != len(labels) and (len(labels) > 1 or options.predictions):
        raise CommandError(
            f"--labels has {len(labels)} and {option} has {len(others)} columns; name one of "
            f"{option} for each of --labels, in the same order"
        )
    _check_named_once("--labels", labels)
    _check_named_once(option, others)
    if len(others) > 1 and options.positive is not None:
        raise CommandError(f"--positive is for one column of {option}: the positive class's")


def _check_named_once(option: str, columns: list[str]) -> None:
    ((column, uses),) = Counter(columns).most_common(1)
    if uses > 1:
        raise CommandError(f"{option} names {column!r} twice; each class has its own column")


def _column_classes(options: Namespace, columns: list[str]) -> list[Any]:
    if options.classes and len(options.classes) != len(columns):
        raise CommandError(
            f"--classes has {len(options.classes)} names for {len(columns)} columns "
            f"({some_names(columns)}); give one for each, with spaces between them"
        )
    return as_names(options.classes or columns)


def _two_classes(options: Namespace, found_labels: Iterable[FoundLabel]) -> ClassFinder:
    positive = options.positive
    if options.classes:
        names = list(options.classes)
        if len(names) != 2:
            raise CommandError(
                f"--classes has {len(names)} names, but one score column or --positive means two: "
                "the negative class, then the positive"
            )
        at = 1 if positive is None else ClassFinder(names, "").position(positive)
        if at == UNKNOWN:
            raise CommandError(f"--positive {positive} is not in --classes ({some_names(names)})")
        return ClassFinder(
            as_names([names[1 - at], names[at]]), _UNLISTED.format(some_names(names))
        )
    if positive is None:
        return ClassFinder(
            (0, 1), "is not 0, 1, true or false; name the positive class with --positive"
        )

    others = (plain(label) for label, *_ in found_labels if loose(label) != loose(positive))
    negative = next(others, {"0": "1", "1": "0"}.get(loose(positive), f"not {positive}"))
    remedy = (
        f"is neither --positive {positive!r} nor the other class, {negative!r}; check --positive, "
        "or for more classes leave it out and give each a column of --scores"
    )
    pair = [negative, positive]
    return ClassFinder((0, 1) if [*map(loose, pair)] == ["0", "1"] else as_names(pair), remedy)


def _all_classes(options: Namespace, found_labels: Iterable[FoundLabel]) -> list[str]:
    found: dict[str, str] = {}
    clash = None
    for spelling, path, column in found_labels:
        name, place = plain(spelling), f"{path}: column {column!r}"
        if loose(name) == loose(column):
            raise CommandError(
                f"{place}: has its own name in a row; remove the repeated header, or if that is a "
                "class, list them all with --classes"
            )
        if (first := found.setdefault(loose(name), name)) != name:
            clash = clash or f"{place}: {name!r} and {first!r}"
        if looks_like_score(name):
            raise CommandError(
                f"{place}: {name!r} looks like a score; pass scores as --scores, or if it is a "
                "class, list them all with --classes"
            )
        if len(found) > _MOST_CLASSES_FOUND:
            raise CommandError(
                f"{place}: has over {_MOST_CLASSES_FOUND:,} different values; check the column, "
                "or list the classes with --classes"
            )
    if found.keys() <= {"0", "1"}:
        return ["0", "1"]
    if clash:
        raise CommandError(
            f"{clash} may be one class or two; list the classes with --classes, naming one of "
            "them or both"
        )
    _check_are_classes(some_names(options.files), found)
    if len(found) == 1:
        raise CommandError(
            f"{some_names(options.files)}: the only class is {some_names([*found.values()])}; "
            "list them all with --classes"
        )
    return [str(name) for name in sorted(as_names(found.values()))]


def _check_are_classes(files: str, found: dict[str, str]) -> None:
    """Refuse values that are likely something else. `found` has each by its loose spelling."""
    missing, others = found.keys() & _MISSING, found.keys() - _MISSING
    if missing and others and isinstance(as_names(others)[0], int):
        raise CommandError(
            f"{files}: {found[min(missing)]!r} among numbers looks like a missing value; pass "
            "--skip-unlabelled, or if it is a class, list them all with --classes"
        )
    lists = [name for name in found.values() if name[:1] + name[-1:] in ("[]", "{}")]
    if len(lists) == len(found) and (several := [name for name in lists if "," in name]):
        raise CommandError(
            f"{files}: {reprlib.repr(several[0])} looks like a list of labels; give each class a "
            "column of 0 and 1, or if it is one class, list them all with --classes"
        )
