"""What the names in data frames say: which column is which class, and which row is which.

Arrays have no names, and pair by position. The rules for names themselves are in `matching`.
"""

import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import as_array, as_table, column_names, is_pandas
from classtally.inputs.matching import Order, match_columns, may_be_two_models, names_negative_class
from classtally.inputs.shapes import Layout
from classtally.settings import Name, Settings


class FrameNames:
    """The names in the arguments of one batch, checked against the classes and one another.

    Attributes:
        orders: for each argument that is matched by name, the position of each class's column.
        unnamed_pair: the names of two score columns that may be two models', or else None.
    """

    def __init__(self, settings: Settings, layout: Layout, given: Mapping[str, Any]) -> None:
        self._settings, self._layout = settings, layout
        self._indexes: list[tuple[str, int, Any]] = []
        self.orders: dict[str, Order] = {}
        self.unnamed_pair: list[Any] | None = None
        columns = {}
        for argument, value in given.items():
            if value is None:
                continue
            self.check_index(argument, value)
            if settings.task == "binary" and argument not in ("weights", "mask"):
                self._check_not_negative(argument, value)
            if names := self._class_axis_names(value):
                columns[argument] = names
        self._match(columns)
        if settings.task == "multilabel" and isinstance(settings.classes, range):
            others = [name for name in ("scores", "predictions") if given[name] is not None]
            self._check_numbered_labels(columns, others)
        pair = columns.get("scores", [])
        is_paired = "scores" in self.orders and "labels" in columns
        if (
            settings.task != "multilabel"
            and not is_paired
            and may_be_two_models(pair, settings.classes)
        ):
            self.unnamed_pair = pair

    def check_index(self, argument: str, given: Any) -> None:
        """Refuse a pandas index that an earlier argument has in another order."""
        if not is_pandas(given):
            return
        axes, class_axis = list(given.axes), self._layout.axis
        if class_axis is not None and len(axes) > len(self._layout.rows):
            del axes[class_axis]
        for axis, index in enumerate(axes):
            for other, other_axis, other_index in self._indexes:
                if axis == other_axis and _is_reordered(index, other_index):
                    what, call = ("columns", "columns=") if axis else ("index", "")
                    raise InputError(
                        f"{argument} and {other} have the same {what} in different orders; pass "
                        f"{argument}.reindex({call}{other}.{what}) to pair them by {what}, or "
                        f"{argument}.to_numpy() to pair them by position",
                        argument=argument,
                    )
            self._indexes.append((argument, axis, index))

    def _class_axis_names(self, given: Any) -> list[Any] | None:
        """The names along its class axis, if it has any. A Series that is one row has its index."""
        layout, count = self._layout, len(self._settings.classes)
        if is_pandas(given) and given.shape == layout.with_classes(count):
            return given.axes[layout.axis].tolist()  # type: ignore[no-any-return]
        if layout.axis != 1 or len(layout.rows) != 1 or (table := as_table(given)) is None:
            return None
        names = column_names(table)
        # Polars' names for columns that were given none.
        is_default = all(name == f"column_{at}" for at, name in enumerate(names))
        return names if len(names) == count and not is_default else None

    def _match(self, columns: dict[str, list[Any]]) -> None:
        """Match each argument to the classes, or failing that to the first one that has names."""
        classes, first = self._settings.classes, None
        # Counted labels have no names: a tag called "positive" is not label 1.
        is_counted = self._settings.task == "multilabel" and isinstance(classes, range)
        for argument, names in columns.items():
            order = None
            with _naming(argument):
                if not is_counted or all(re.search(r"\d", str(name)) for name in names):
                    order = match_columns(names, classes)
                if order is None and first is not None:
                    order = match_columns(names, first, listed=True)
            if order is not None:
                self.orders[argument] = order
            if first is None and not _are_positions(names):
                first = [names[at] for at in order or range(len(names))]

    def _check_numbered_labels(self, columns: dict[str, list[Any]], others: list[str]) -> None:
        """A model that was fitted to the frame `y2, y0, y1` gives its scores in that order."""
        order = self.orders.get("labels")
        if not order or [*order] == sorted(order) or str(columns["labels"][order[0]]) == "0":
            return
        for other in others:
            if other not in self.orders or _are_positions(columns[other]):
                raise InputError(
                    f"the columns of labels are numbered out of order, and {other} has no such "
                    "names to say which order it is in; pass labels as an array in the order of "
                    f"{other}",
                    argument="labels",
                )

    def _check_not_negative(self, argument: str, given: Any) -> None:
        """Binary's one column is the positive class's, so refuse one named after the other."""
        classes = self._settings.classes
        has_own_names = tuple(classes) != (0, 1)
        if (table := as_table(given)) is not None:
            names = column_names(table)
        else:  # Beside 0 and 1, a column called "negative" is one class against the rest.
            name = getattr(given, "name", None)
            names = [name] if has_own_names and isinstance(name, str) else []
        if len(names) != 1 or not names_negative_class(names[0], classes):
            return
        is_indicator = isinstance(classes[0], str) and as_array(argument, given).dtype.kind != "O"
        if argument == "scores" or is_indicator:
            raise InputError(
                f"{argument} is the column {names[0]!r}, which names the negative class, "
                f"{classes[0]!r}; pass the column of {classes[1]!r}, or an array if this is it",
                argument=argument,
            )


def names_both_classes(settings: Settings, given: Any) -> bool:
    """Whether it is a table with a column for each of two classes whose names are text."""
    if not isinstance(settings.classes[0], str) or (table := as_table(given)) is None:
        return False
    names = column_names(table)
    return not _are_positions(names) and bool(match_columns(names, settings.classes, listed=True))


def in_class_order(argument: str, given: Any, classes: Sequence[Name]) -> Any:
    """A dict or pandas Series with a value for each class, as a list; anything else as it is."""
    is_series = is_pandas(given) and given.ndim == 1
    if not is_series and not isinstance(given, Mapping):
        return given
    names, values = [name for name, _ in given.items()], [value for _, value in given.items()]
    if is_series and _are_positions(names) and set(names) != set(classes):
        return values
    with _naming(argument):
        order = match_columns(names, classes)
    if order is None and not is_series:
        raise InputError(
            f"{argument} has the keys {reprlib.repr(names)}; give it one for each of the classes, "
            f"{reprlib.repr([*classes])}",
            argument=argument,
        )
    return [values[at] for at in order or range(len(values))]


@contextmanager
def _naming(argument: str) -> Iterator[None]:
    """Say which argument the matcher's error is about."""
    try:
        yield
    except InputError as error:
        message = f"in {argument}, {error}, or pass an array to pair them by position"
        raise InputError(message, argument=argument) from None


def _are_positions(names: list[Any]) -> bool:
    """Whether they are 0, 1, 2 and so on, as pandas calls columns that have no names."""
    return all(isinstance(name, int | np.integer) and name == at for at, name in enumerate(names))


def _is_reordered(index: Any, other: Any) -> bool:
    if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
        return False
    # The first test is cheap, and clears most unrelated indexes.
    return bool(index.isin(other[:1]).any() and index.isin(other).all() and other.isin(index).all())
