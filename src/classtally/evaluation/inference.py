"""Works out the task and the classes from a whole data set, and refuses what has two readings.

A tally never does this, since a batch may lack a class. `evaluate` has all the rows.
"""

import re
import reprlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import as_array, as_table, column_names, to_floats
from classtally.inputs.distinct import factorize_array, factorize_column
from classtally.inputs.keys import plain_key
from classtally.inputs.matching import SUM_TOLERANCE, match_columns, names_negative_class
from classtally.inputs.rows import Rows
from classtally.inputs.shapes import Layout
from classtally.kernels import Array
from classtally.settings import Name, Task, whole_number

_SIGNED = {"0 1", "-1 1", "false true", "no yes", "n y", "neg pos", "negative positive"}
_ZERO = re.compile(r"(?<!\d)0+(?!\d)")  # in the name of the first of columns that count from 0
_TWO_CLASSES = "pass classes=(negative, positive)"
_ORDERED_CLASSES = "pass classes= with the label of each column of scores, in order"


class Inference:
    """The arguments of one `evaluate`, and what they say of the task and the classes."""

    def __init__(self, batch: dict[str, Any], settings: dict[str, Any]) -> None:
        self._batch, self._settings = batch, settings
        self._has_scores = batch["scores"] is not None
        self._answers = "scores" if self._has_scores else "predictions"
        self._label_shape, self._shape = self._shape_of("labels"), self._shape_of(self._answers)
        axis, axes = batch["class_axis"], max(len(self._shape), len(self._label_shape), 1)
        self._axis = -1 if axis is None else whole_number("class_axis", axis, -axes, axes - 1)

    def task(self, classes: Any) -> Task:
        """The task that the shapes and labels show. `classes` is the user's argument, if any."""
        labels, shape = self._label_shape, self._shape
        if self._has_scores and self._width == 1:
            return "binary"
        if self._is_one_a_row:
            is_pair = _has_signs(self._found) if classes is None else _count(classes) == 2
            return "binary" if is_pair else "multiclass"
        if labels == shape:
            return self._task_of_matrices()
        if self._width != 2 or not self._has_scores or self._needs_multiclass:
            return "multiclass"
        # Two columns. Binary needs to know which class is the positive one.
        if self._has_label_columns or (
            classes is None and not is_negative_then_positive(self._found)
        ):
            return "multiclass"
        return "binary"

    def classes(self, task: Task) -> int | Sequence[Name]:
        if task == "multilabel" or (task == "multiclass" and self._has_label_columns):
            names = self._names("labels") or self._names(self._answers)
            return names or self._width
        if task == "binary":
            return 2 if self._has_label_columns and self._width == 2 else self._two_classes()
        if self._has_scores:
            return self._classes_of_columns()
        if len(self._found) < 2:
            raise self._unclear("there is only one class", "pass them all as classes=")
        return self._in_own_order

    @property
    def _is_one_a_row(self) -> bool:
        """Whether neither labels nor answers have an axis of classes."""
        shapes = self._label_shape, self._shape
        return all(len(shape) < 2 or shape[1:] == (1,) for shape in shapes)

    @property
    def _width(self) -> int:
        shape = max(self._shape, self._label_shape, key=len)
        return shape[self._axis] if len(shape) > 1 else 1

    @property
    def _has_label_columns(self) -> bool:
        """Whether labels may be one-hot, with a column for each class."""
        labels, shape = self._label_shape, self._shape
        if len(labels) < max(len(shape), 2) or labels[self._axis] == 1:
            return False
        if labels != shape or self._batch["class_axis"] is not None:
            return True
        return len(labels) == 2 and self._is_one_hot

    @property
    def _needs_multiclass(self) -> bool:
        settings = self._settings
        is_asked = settings.get("top_k") is not None or settings.get("pairwise")
        return bool(is_asked) or settings.get("score_type") == "raw"

    def _task_of_matrices(self) -> Task:
        """The task, if labels and answers have one shape with several entries a row."""
        if not self._has_scores and not self._are_indicators:
            return "multiclass"
        if len(self._shape) > 2 and self._batch["class_axis"] is None:
            raise InputError(
                f'labels and {self._answers} have shape {self._shape}; pass task="binary" if each '
                "entry is a row of its own, or else class_axis=",
                argument="task",
            )
        if not self._is_one_hot:
            return "multilabel"
        if self._settings.get("score_type", "probability") == "probability":
            sums = to_floats(self._array(self._answers)).sum(self._axis)
            if not (abs(sums - 1) > SUM_TOLERANCE).any():
                return "multiclass"
        raise InputError(
            'every row of labels has a single 1; pass task="multiclass" if they are one-hot, or '
            'task="multilabel" if a row could have several',
            argument="task",
        )

    @cached_property
    def _is_one_hot(self) -> bool:
        labels = to_floats(self._array("labels"))
        ones, zeros = (labels == 1).sum(self._axis), (labels == 0).sum(self._axis)
        is_whole = ones + zeros == labels.shape[self._axis]  # and not ignored
        # Padding has no 1 at all.
        if (keep := self._keep(is_whole.shape)) is not None:
            is_whole &= keep.reshape(is_whole.shape)
        return bool(is_whole.any() and (ones[is_whole] == 1).all())

    @property
    def _are_indicators(self) -> bool:
        found = {*self._distinct("labels", masked=False), *self._distinct("predictions", False)}
        return found <= {0, 1, *ignored_labels(self._settings)}

    def _two_classes(self) -> Sequence[Name]:
        found = self._found
        if set(found) <= {0, 1}:
            return 0, 1
        if len(found) > 2:
            remedy = "pass a column of scores for each class, or hard predictions as predictions="
            raise self._unclear("one score a row is for two classes", remedy)
        if self._has_scores and any(isinstance(v, str) for v in self._array("scores").flat[:1]):
            raise self._unclear("scores has text", "pass hard predictions as predictions=")
        if len(found) == 2:
            if self._width == 1 and (named := self._pair_by_column_name()):
                return named
            if _has_signs(found):
                pair = found if is_negative_then_positive(found) else found[::-1]
                if self._width == 1 or self._names("scores") or not self._has_scores:
                    return pair
                if pair == found:  # The columns are in the order of the classes.
                    self._check_sorted_order_is_meant()
                    return pair
        raise self._unclear("nothing says which class is positive", _TWO_CLASSES)

    def _pair_by_column_name(self) -> Sequence[Name] | None:
        """The two classes, if the one column of scores is named after the second."""
        found = self._found
        (name,) = self._names("scores") or [getattr(self._batch["scores"], "name", None)]
        for at, pair in (1, found), (0, found[::-1]):
            if isinstance(name, str) and names_negative_class(name, pair[::-1]):
                if str(pair[1]) == str(1 - at):  # Beside 1 and 2, p_1 may be the second column.
                    raise self._unclear(f"{name!r} may name a class or a position", _TWO_CLASSES)
                return pair
        return None

    def _classes_of_columns(self) -> int | Sequence[Name]:
        """The classes of a Multiclass that has a score for each."""
        found, width, names = self._found, self._width, self._names("scores")
        if width == 1:
            raise self._unclear("scores has one column", "pass one for each class")
        if names and len(found) < width and {*map(str, found)} <= {*map(str, names)}:
            are_numbers = all(type(each) is int for each in found)
            if not are_numbers or all(str(name).lstrip("-").isdecimal() for name in names):
                return [int(name) if are_numbers else str(name) for name in names]
        if all(type(each) is int and 0 <= each < width for each in found):
            if found and found[0] and not any(_ZERO.search(str(name)) for name in names):
                raise self._unclear(
                    f"the {width:,} columns of scores may count from 0 or 1", _ORDERED_CLASSES
                )
            is_counted = not names or any(c.isdecimal() for name in names for c in str(name))
            return width if is_counted else names  # Beside names, a number is a position.
        if len(found) != width:
            raise self._unclear(f"scores has {width:,} columns", _ORDERED_CLASSES)
        if not (names and match_columns(names, found)):
            self._check_sorted_order_is_meant()
        return self._in_own_order

    def _check_sorted_order_is_meant(self) -> None:
        """Columns with no names are in sorted order, as in scikit-learn, if no other is likely."""
        if self._in_own_order == self._found:
            return
        if self._categories:
            raise self._unclear("their categories are not in sorted order", _ORDERED_CLASSES)
        raise self._unclear("they sort differently as text and as numbers", _ORDERED_CLASSES)

    @cached_property
    def _in_own_order(self) -> list[Any]:
        """The classes found. Grades such as low, mid and high keep their order, for kappa."""
        found, places = self._found, {name: at for at, name in enumerate(self._categories)}
        if places:
            return sorted(found, key=lambda name: places.get(name, len(places)))
        are_digits = all(isinstance(each, str) and each.isdecimal() for each in found)
        return sorted(found, key=int) if are_digits else found

    @cached_property
    def _categories(self) -> list[Any]:
        """The categories of a pandas Categorical or a Polars Enum; none if they are sorted."""
        dtype = getattr(self._batch["labels"], "dtype", None)
        categories: Any = getattr(dtype, "categories", None)
        listed = categories.to_list() if hasattr(categories, "to_list") else []
        known = {*self._found}
        listed = [each for each in listed if each in known]
        return [] if listed == sorted(listed) else listed

    @cached_property
    def _found(self) -> list[Any]:
        """The classes in the rows that are kept, sorted."""
        found = self._distinct("labels")
        if self._batch["predictions"] is not None:
            found |= self._distinct("predictions", among=self._are_labelled(found))
        found -= {None, *ignored_labels(self._settings)}  # The tally refuses nulls.
        if fractions := [each for each in found if isinstance(each, float)]:
            raise InputError(
                f"labels or predictions has {fractions[0]}, which looks like a score; pass the "
                "labels first, and the scores second, with no keyword",
                argument="labels",
            )
        if not any(all(isinstance(each, kind) for each in found) for kind in (int, str)):
            raise InputError(
                f"the labels {reprlib.repr(found)} are not all text or all whole numbers; pass "
                "classes=",
                argument="classes",
            )
        return sorted(found)

    def _are_labelled(self, found: set[Any]) -> Array | None:
        """Which labels are not ignored, flat; None if all. `found` has the distinct ones."""
        ignored = found.intersection(ignored_labels(self._settings)) - {None}
        if not ignored:
            return None
        indices, distinct = factorize_array(self._array("labels").ravel())
        return np.array([*(each not in ignored for each in distinct), True]).take(indices)

    def _distinct(self, name: str, masked: bool = True, among: Array | None = None) -> set[Any]:
        factors = factorize_column(self._batch[name])
        values = factors[0] if factors else self._array(name)
        keep = self._keep(values.shape) if masked else None
        if among is not None and among.size == values.size:
            keep = among if keep is None else keep & among
        if keep is not None:
            values = values.ravel()[keep]
        if factors:
            return {factors[1][at] for at in distinct_values(values) if at >= 0}
        try:
            found = map(plain_key, distinct_values(values))
        except TypeError as error:
            raise InputError(
                f"{name} must hold one label an entry ({error}); for several labels a row, pass a "
                "matrix of 0 and 1",
                argument=name,
            ) from error
        return {int(v) if isinstance(v, float) and v.is_integer() else v for v in found}

    def _keep(self, shape: tuple[int, ...]) -> Array | None:
        """Which rows of this shape `mask` and `weights` keep, flat."""
        keep, rows = None, Rows(Layout(shape, None))
        for name in "mask", "weights":
            if self._batch[name] is not None:
                array = self._array(name)
                if array.ndim <= len(shape) or array.size == np.prod(shape):
                    kept = rows.spread(name, to_floats(array)) != 0
                    keep = kept if keep is None else keep & kept
        return keep

    def _names(self, argument: str) -> list[Any]:
        """An argument's column names; none if they only count the columns."""
        table = as_table(self._batch[argument])
        names = [] if table is None else column_names(table)
        counts = all(name in (at, f"column_{at}") for at, name in enumerate(names))
        return [] if counts else names

    def _shape_of(self, name: str) -> tuple[int, ...]:
        """Columns of text are slow to convert, so they are only asked."""
        given = self._batch[name]
        is_text = not isinstance(given, np.ndarray) and factorize_column(given) is not None
        return (len(given),) if is_text else self._array(name).shape

    def _array(self, name: str) -> Array:
        return as_array(name, self._batch[name])

    def _unclear(self, cause: str, remedy: str) -> InputError:
        return InputError(
            f"the labels are {reprlib.repr(self._found)}, and {cause}",
            argument="classes",
            remedy=remedy,
        )


def ignored_labels(settings: dict[str, Any]) -> list[Any]:
    ignore: Any = settings.get("ignore")
    ignore = ignore.tolist() if hasattr(ignore, "tolist") else ignore
    return [*ignore] if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore]


def distinct_values(array: Array) -> list[Any]:
    flat = array.ravel()
    if flat.dtype.kind in "biu" and flat.size:  # Most labels are 0 and 1, which need no hashing.
        lowest, highest = flat.min().item(), flat.max().item()
        if highest - lowest < 2:
            return [*{lowest, highest}]
    return factorize_array(flat)[1]


def _has_signs(classes: Sequence[Any]) -> bool:
    return is_negative_then_positive(classes) or is_negative_then_positive(classes[::-1])


def is_negative_then_positive(pair: Sequence[Any]) -> bool:
    """Whether the names plainly say so: 0 and 1, -1 and 1, or no and yes."""
    return set(pair) <= {0, 1} or " ".join(str(name).strip().lower() for name in pair) in _SIGNED


def _count(classes: Any) -> int:
    return len(classes) if hasattr(classes, "__len__") else classes
