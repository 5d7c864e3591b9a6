"""A tally's checked settings, and the sizes that follow from them."""

import math
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice
from numbers import Integral, Real
from typing import Any, Literal, get_args

from classtally.errors import InputError, MergeError

Name = str | int | bool
Task = Literal["binary", "multiclass", "multilabel"]
ScoreType = Literal["probability", "logit", "raw"]
BinsSetting = Literal["auto", "exact", "off"] | int
Classes = int | Iterable[Name] | Mapping[Any, str]
Ignore = int | str | Iterable[int | str] | None

MAX_CLASSES = 1 << 22
MAX_MATRIX_CLASSES = 2048
MAX_PAIRWISE_CLASSES = 1024
MAX_SAMPLES_LABELS = 1 << 15
MAX_IGNORED = 1024
MIN_BINS = 16
MAX_BINS = 1 << 30
AUTO_EXACT_SCORES = 1 << 26
AUTO_TOTAL_BINS = 1 << 22
AUTO_WINDOW_BINS = 1 << 25  # for all of a window's older panes
AUTO_MIN_BINS = 1024
AUTO_MAX_BINS = 1 << 20
AUTO_MAX_BYTES = 1 << 31
BYTES_PER_BIN = 32
_REPLICATE_BINS_A_BIN = 8  # the most that "auto" comes to, in all the replicates together


@dataclass(frozen=True)
class Settings:
    """What a tally counts and how. Build it with `make_settings`, which checks it."""

    task: Task
    classes: tuple[Name, ...] | range
    score_type: ScoreType
    bins: BinsSetting
    ignore: int | str | tuple[int | str, ...] | None  # a tuple only if there are several
    calibration: bool
    threshold: tuple[float, ...] | None  # one for all classes, or one each
    pairwise: bool
    top_k: int | None
    samples: bool
    intervals: bool

    @cached_property
    def columns(self) -> int:
        """Scores kept a row."""
        return 1 if self.task == "binary" else len(self.classes)

    @property
    def ignored(self) -> tuple[int | str, ...]:
        """All the labels that are dropped: none, one or several."""
        if self.ignore is None:
            return ()
        return self.ignore if isinstance(self.ignore, tuple) else (self.ignore,)

    @property
    def histogram_count(self) -> int:
        return self.columns**2 if self.pairwise else self.columns

    @property
    def keeps_scores(self) -> bool:
        return self.bins != "off" or self.calibration or self.top_k is not None

    @property
    def has_softmax(self) -> bool:
        return self.task == "multiclass" and self.score_type == "logit"

    @property
    def predicts(self) -> bool:
        """Whether scores alone give hard predictions."""
        return self.task == "multiclass" or self.threshold is not None

    @property
    def auto_bins(self) -> int:
        return min(max(AUTO_TOTAL_BINS // self.histogram_count, AUTO_MIN_BINS), AUTO_MAX_BINS)

    def bin_limit(self, rows: int) -> int | None:
        """The most bins a histogram has after `rows` rows; None if it is not binned."""
        if self.bins == "auto":
            return self.auto_bins if rows * self.columns > AUTO_EXACT_SCORES else None
        return None if isinstance(self.bins, str) else self.bins

    def check_affordable(self) -> None:
        """Refuse to start histograms that the default could let outgrow its memory limit."""
        per_bin = self.histogram_count * BYTES_PER_BIN
        most = per_bin * self.auto_bins
        with_replicates = most * (1 + _REPLICATE_BINS_A_BIN * self.intervals)
        if self.bins == "auto" and most <= AUTO_MAX_BYTES < with_replicates:
            raise InputError(
                f'with intervals=True, bins="auto" could grow to {with_replicates / 2**30:.1f} GiB '
                f"for {self.histogram_count:,} histograms, above its limit of 2 GiB",
                argument="bins",
                remedy='choose bins="off" or bins="exact", or do without intervals',
            )
        if self.bins != "auto" or most <= AUTO_MAX_BYTES:
            return
        few = max(MIN_BINS, 1 << max(0, (AUTO_MAX_BYTES // 4 // per_bin).bit_length() - 1))
        per_row = 4 * self.columns * (3 if self.pairwise else 1)
        raise InputError(
            f'bins="auto" could grow to {most / 2**30:.1f} GiB for the '
            f"{self.histogram_count:,} histograms of {self.columns:,} classes, above its limit of "
            f'2 GiB. Choose bins="off" (counts only, under {self.columns * 48 / 2**20:.1f} MiB), '
            f'bins={few} (up to {per_bin * few / 2**20:,.0f} MiB), bins="exact" '
            f"({per_row / 2**10:,.0f} KiB a row)"
            + (" or pairwise=False." if self.pairwise else " or pass predictions= only."),
            argument="bins",
        )

    def check_mergeable(self, other: Settings) -> None:
        if other is self or other == self:
            return
        name = next(f.name for f in fields(self) if getattr(self, f.name) != getattr(other, f.name))
        ours, theirs = self.arguments()[name], other.arguments()[name]
        where = ""
        if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
            at = next(
                i for i, pair in enumerate(zip(ours, theirs, strict=True)) if len({*pair}) > 1
            )
            where = f" (first at position {at}: {ours[at]!r} and {theirs[at]!r})"
        remedy = "rebin() the finer one" if name == "bins" else "build both with the same settings"
        raise MergeError(
            f"cannot merge tallies whose {name} differ: {reprlib.repr(ours)} and "
            f"{reprlib.repr(theirs)}{where}",
            argument=name,
            remedy=remedy,
        )

    def arguments(self) -> dict[str, Any]:
        """The settings as JSON values that `make_settings` takes back."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        names = self.classes
        values["classes"] = len(names) if isinstance(names, range) else list(names)
        if isinstance(self.ignore, tuple):
            values["ignore"] = list(self.ignore)
        if self.threshold is not None:
            one = len(self.threshold) == 1
            values["threshold"] = self.threshold[0] if one else list(self.threshold)
        return values

    def with_bins(self, bins: BinsSetting) -> Settings:
        changes: dict[str, Any] = {"bins": bins, "pairwise": self.pairwise and bins != "off"}
        return make_settings(**self.arguments() | changes)


def make_settings(
    task: Task,
    classes: Any,
    score_type: Any,
    bins: Any,
    ignore: Any,
    calibration: Any,
    threshold: Any = None,
    pairwise: Any = False,
    top_k: Any = None,
    samples: Any = False,
    intervals: Any = False,
) -> Settings:
    names = _class_names(task, classes)
    if not isinstance(score_type, str) or score_type not in get_args(ScoreType):
        raise InputError(f'score_type must be "probability", "logit" or "raw", not {score_type!r}')
    settings = Settings(
        task=task,
        classes=names,
        score_type=score_type,  # type: ignore[arg-type]
        bins=_bins(bins),
        ignore=_ignore(task, names, _plain(ignore)),
        calibration=_switch("calibration", calibration),
        threshold=_threshold(task, len(names), score_type, _plain(threshold)),
        pairwise=_switch("pairwise", pairwise),
        top_k=None if top_k is None else whole_number("top_k", top_k, 1, len(names)),
        samples=_switch("samples", samples),
        intervals=_switch("intervals", intervals),
    )
    if settings.samples and (task != "multilabel" or len(names) > MAX_SAMPLES_LABELS):
        raise InputError(
            f"samples=True is for Multilabel with at most {MAX_SAMPLES_LABELS:,} labels; use the "
            "micro or macro average"
        )
    if settings.calibration and score_type == "raw":
        raise InputError(
            'calibration=True needs probabilities, and score_type="raw" has none; '
            'use score_type="probability" or "logit"'
        )
    if task != "multiclass" and (settings.pairwise or top_k is not None):
        raise InputError("pairwise and top_k are for Multiclass only; leave them out")
    if settings.pairwise and settings.bins == "off":
        raise InputError('pairwise=True needs histograms; drop it, or drop bins="off"')
    if settings.pairwise and len(names) > MAX_PAIRWISE_CLASSES:
        raise InputError(
            f"pairwise=True keeps a histogram for each pair and takes at most "
            f"{MAX_PAIRWISE_CLASSES:,} classes, not {len(names):,}; use one-vs-rest"
        )
    return settings


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if not lowest <= int(value) <= highest:
        raise InputError(f"{name} must be from {lowest:,} to {highest:,}, not {value}")
    return int(value)


def real_number(name: str, value: Any, lowest: float, highest: float, when: str = "") -> float:
    value = _plain(value)
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"{name} must be a number, not {value!r}")
    if not lowest <= float(value) <= highest:
        raise InputError(
            f"{name}{when} must be from {lowest:g} to {highest:g}, not {value}", argument=name
        )
    return float(value)


def _plain(value: Any) -> Any:
    """Python values for arrays, tensors and their scalars."""
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def _class_names(task: Task, classes: Any) -> tuple[Name, ...] | range:
    classes = _names_by_id(classes) if isinstance(classes, Mapping) else _plain(classes)
    fewest = 1 if task == "multilabel" else 2
    if isinstance(classes, int):
        classes = range(whole_number("classes", classes, fewest, MAX_CLASSES))
    unordered = isinstance(classes, Set) and not hasattr(classes, "mapping")  # dict keys have order
    if unordered or isinstance(classes, str | bytes) or not isinstance(classes, Iterable):
        raise InputError(
            "classes must be a count, or a list of names in the order of the score columns (or an "
            f"id2label dict), not {reprlib.repr(classes)}"
        )
    names = classes if isinstance(classes, range) else tuple(map(_class_name, classes))
    if task == "binary" and len(names) != 2:
        raise InputError(
            f"Binary takes two classes, (negative, positive), not {len(names)}; see Multiclass"
        )
    whole_number("the number of classes", len(names), fewest, MAX_CLASSES)
    positions = range(len(names))
    if names == positions or all(type(n) is int and n == i for i, n in enumerate(names)):
        return positions
    # Names also serve as text keys, so 1 and "1" are as much a clash as 1 and True.
    for spellings in (names, map(str, names)):
        ((name, uses),) = Counter(spellings).most_common(1)
        if uses > 1:
            raise InputError(f"classes has {name!r} more than once; give each class its own name")
    return tuple(names)


def _names_by_id(id2label: Mapping[Any, Any]) -> list[Any]:
    """The names in a dict such as {0: "cat", 1: "dog"}. Read from JSON, its ids are text."""
    by_id = {str(_plain(key)): _plain(name) for key, name in id2label.items()}
    names = [by_id.get(str(at)) for at in range(len(id2label))]
    # A name that is another number would make a label mean two things.
    if not all(isinstance(name, str) or name == at for at, name in enumerate(names)):
        raise InputError(
            f"classes as a dict must give a text name for each id from 0 to {len(names) - 1}, as "
            f"id2label does, not {reprlib.repr(id2label)}; or pass a list of names in the order of "
            "the score columns",
            argument="classes",
        )
    # Published models repeat names: ImageNet has a bird and a machine called "crane".
    uses = Counter(names)
    return [f"{name} ({at})" if uses[name] > 1 else name for at, name in enumerate(names)]


def _class_name(name: Any) -> Name:
    name = _plain(name)
    if isinstance(name, bool):
        return name
    if isinstance(name, str):
        return str.__str__(name)  # the value of a str-based enum member, not its name
    if isinstance(name, int) or (isinstance(name, float) and name.is_integer()):
        return whole_number("a class name", int(name), -(1 << 63), (1 << 63) - 1)
    raise InputError(f"classes must be named by str, int or bool, not {reprlib.repr(name)}")


def _bins(bins: Any) -> BinsSetting:
    if not isinstance(bins, str):
        return whole_number("bins", bins, MIN_BINS, MAX_BINS)
    if bins not in ("auto", "exact", "off"):
        raise InputError(f'bins must be "auto", "exact", "off" or a number, not {bins!r}')
    return bins  # type: ignore[return-value]


def _switch(name: str, value: Any) -> bool:
    value = _plain(value)
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return value


def _ignore(
    task: Task, names: tuple[Name, ...] | range, given: Any
) -> int | str | tuple[int | str, ...] | None:
    """Several labels are sorted, so that their order does not keep tallies from merging."""
    if given is None:
        return None
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    listed = list(islice(given, MAX_IGNORED + 1)) if several else [given]
    if len(listed) > MAX_IGNORED:
        raise InputError(f"ignore takes at most {MAX_IGNORED:,} labels; drop more with mask=")
    labels = {_ignored_label(task, names, _plain(each)) for each in listed}
    ordered = sorted(labels, key=lambda label: (isinstance(label, str), label))
    return tuple(ordered) if len(ordered) > 1 else next(iter(ordered), None)


def _ignored_label(task: Task, names: tuple[Name, ...] | range, ignore: Any) -> int | str:
    if not isinstance(ignore, str):
        ignore = whole_number("ignore", ignore, -(1 << 63), (1 << 63) - 1)
    labels = range(2) if task == "multilabel" else names
    is_number = isinstance(ignore, int)
    is_position = is_number and 0 <= ignore < len(labels) and all(type(n) is str for n in labels)
    if is_position or ignore in labels:
        raise InputError(
            f"ignore={ignore!r} is also a valid label; use a value outside the classes, such as "
            "-100, or drop rows with mask="
        )
    return ignore  # type: ignore[no-any-return]


def _threshold(task: Task, count: int, score_type: str, given: Any) -> tuple[float, ...] | None:
    if given is None:
        default = {"probability": (0.5,), "logit": (0.0,)}.get(score_type)
        return None if task == "multiclass" else default
    if task == "multiclass":
        raise InputError("Multiclass predicts the highest score and takes no threshold")
    several = isinstance(given, list | tuple)
    if several and (task == "binary" or len(given) != count):
        wanted = "one number" if task == "binary" else f"one number, or {count} (one a class)"
        raise InputError(f"threshold must be {wanted}, not {len(given)} numbers")
    lowest, highest = (0, 1) if score_type == "probability" else (-1e308, 1e308)
    when, given = f' (for score_type="{score_type}")', given if several else [given]
    values = tuple(real_number("threshold", v, lowest, highest, when) for v in given)
    return values[:1] if len(set(values)) == 1 else values
