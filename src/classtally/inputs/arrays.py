"""NumPy arrays from whatever users hold, without importing the library that made it."""

import math
import reprlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.batch import Precision
from classtally.kernels import Array
from classtally.settings import Name

_FLOAT32 = np.dtype(np.float32)
_FLOAT64 = np.dtype(np.float64)
_LARGEST_EXACT_INTEGER = 1 << 53
# What to pass instead, for the arguments that take one value for a whole batch too.
_SINGLE_VALUES = {
    "at": "epoch seconds or a datetime, or one of them for each row",
    "by": "a string, a number or a bool, or one of them for each row; turn dates into strings",
}

_tensor_types: set[type] = set()


@dataclass
class Entry:
    """One entry of an argument. As text it reads "scores[3, 1] is nan"."""

    argument: str
    index: tuple[int, ...]
    shown: str

    def __str__(self) -> str:
        position = f"{list(self.index)}" if self.index else ""
        return f"{self.argument}{position} is {self.shown}"

    def error(self, rest: str) -> InputError:
        """An error whose message is this entry and then `rest`."""
        row = self.index[0] if self.index else None
        column = self.index[1] if len(self.index) == 2 else None
        return InputError(f"{self}{rest}", argument=self.argument, row=row, column=column)


def as_array(name: str, given: Any, classes: Sequence[Name] = ()) -> Array:
    """The values as an array, in which nulls are NaN or None.

    The columns of a data frame are matched to `classes` by name, if they have those names.
    """
    kind = type(given)
    if kind is np.ndarray:
        return given  # type: ignore[no-any-return]
    if kind in _tensor_types and given.itemsize != 2:
        try:
            return given.numpy(force=True)  # type: ignore[no-any-return]
        except (RuntimeError, TypeError):  # It is sparse, or NumPy lacks its type.
            pass
    try:
        array = _convert(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{name} cannot be read as an array ({error}); pass one array with rows of equal length"
        ) from error
    if array.ndim == 0 and array.dtype == object and given is not None:
        wanted = _SINGLE_VALUES.get(name, "a list, an array or a tensor")
        raise InputError(f"{name} is a {kind.__name__}; pass {wanted}")
    columns = getattr(given, "column_names", None) or getattr(given, "columns", None)
    if columns is not None and classes and array.ndim == 2:
        return _match_columns(name, array, list(columns), classes)
    return array


def is_tensor(given: Any) -> bool:
    """Whether it is of a type that `as_array` has met as a torch tensor."""
    return type(given) in _tensor_types


def as_numbers(name: str, array: Array) -> Array:
    """The values as float64, nulls as NaN."""
    if array.dtype.kind in "biufV" and not array.dtype.names:
        return array.astype(np.float64, order="C")
    numbers = [_as_number(value) for value in array.ravel().tolist()]
    if None in numbers:
        at = numbers.index(None)
        raise describe(name, array, at).error(", which is not a number; pass numbers")
    return np.array(numbers, np.float64).reshape(array.shape)


def as_scores(given: Any, classes: Sequence[Name]) -> tuple[Array, Precision]:
    """Scores as float32 or float64, and the precision that they came in."""
    array = as_array("scores", given, classes)
    dtype = array.dtype
    if dtype is _FLOAT32 and getattr(given, "itemsize", 4) == 4:
        return array, "float32"
    if dtype is _FLOAT64:
        return array, "float64"
    if dtype.kind in "fV" and dtype.itemsize <= 4 and not dtype.names:
        spelled = str(getattr(given, "dtype", dtype))
        precision: Precision = "float32"
        if "bfloat16" in spelled:
            precision = "bfloat16"
        elif "float16" in spelled or (dtype.kind == "f" and dtype.itemsize == 2):
            precision = "float16"
        return array.astype(np.float32, copy=False), precision
    numbers = as_numbers("scores", array)
    if dtype.kind in "iu" and dtype.itemsize == 8:
        too_large = (array > _LARGEST_EXACT_INTEGER) | (array < -_LARGEST_EXACT_INTEGER)
        if too_large.any():
            raise describe("scores", array, int(too_large.argmax())).error(
                "; integers beyond 2**53 would tie as floats, so subtract an offset or pass floats"
            )
    return numbers, "float64"


def for_kernel(array: Array) -> Array:
    """The array as kernels want it. Any other kind would compile each of them again."""
    return array if array.flags.carray else array.copy()


def describe(name: str, array: Array, flat_index: int) -> Entry:
    """The entry at a flat position, for an error."""
    index = np.unravel_index(flat_index, array.shape)
    value = array[index]
    if isinstance(value, np.number):
        shown = str(value)
    else:
        shown = reprlib.repr(value.item() if isinstance(value, np.generic) else value)
    return Entry(name, tuple(map(int, index)), shown)


def _convert(given: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(given, torch.Tensor):
        _tensor_types.add(type(given))
        tensor = given.detach().cpu().to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()
        return tensor.numpy(force=True)  # type: ignore[no-any-return]
    if isinstance(given, np.ma.MaskedArray):
        if not np.ma.is_masked(given):
            return np.asarray(given.data)
        if given.dtype.kind == "f":
            return np.asarray(given.filled(np.nan))
        return np.where(given.mask, np.array(None), given.data)
    if hasattr(given, "toarray"):  # a SciPy sparse matrix
        return np.asarray(given.toarray())
    if hasattr(given, "column_names"):  # an Arrow table or record batch
        return np.stack([np.asarray(column) for column in given.columns], axis=1)
    if hasattr(getattr(given, "type", None), "value_type") and (rows := _arrow_rows(given)):
        return rows[0]
    # pandas and Polars answer to_numpy() many times faster than np.asarray().
    is_frame = hasattr(given, "to_numpy") and (
        hasattr(given, "iloc") or hasattr(given, "to_physical")
    )
    array = np.asarray(given.to_numpy() if is_frame else given)
    if array.dtype.kind == "f" and array.ndim == 1 and _is_integer_column(given):
        # A null has made floats of them, which would round large ones and rename keys.
        return np.array(given.to_pylist() if hasattr(given, "to_pylist") else [*given], object)
    if array.dtype.kind == "U" and isinstance(given, list | tuple):
        return np.array(given, object)  # or NaN and -100 among names would become text
    if array.dtype == object and array.ndim == 1 and array.size and np.ndim(array[0]):
        return np.array(array.tolist())  # a column of lists
    return array


def _is_integer_column(given: Any) -> bool:
    """By the name of its type, which pandas, Polars and Arrow spell much alike."""
    spelled = str(getattr(given, "dtype", getattr(given, "type", "")))
    return spelled.lower().startswith(("int", "uint"))


def _arrow_rows(column: Any) -> list[Array]:
    """An Arrow column of equally long lists as one two-dimensional array, if it is one."""
    if hasattr(column, "chunks"):
        column = column.combine_chunks()
    if not hasattr(column, "value_lengths") or column.null_count or not len(column):
        return []
    if np.ptp(np.asarray(column.value_lengths())):
        return []
    return [np.asarray(column.flatten()).reshape(len(column), -1)]


def _as_number(value: Any) -> float | None:
    if value is None or type(value).__name__ == "NAType":
        return math.nan
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _match_columns(name: str, array: Array, columns: list[Any], classes: Sequence[Name]) -> Array:
    position = {str(column): index for index, column in enumerate(columns)}
    order = [position.get(str(cls)) for cls in classes]
    if order.count(None) == len(order):
        return array
    if None not in order and len(columns) == len(classes):
        return array if order == list(range(len(order))) else array[:, np.array(order)]
    # One column alone is Binary's positive class; pandas calls an unnamed one 0.
    if len(columns) == 1 and (order == [None, 0] or columns == [0]):
        return array
    raise InputError(
        f"the columns of {name}, {reprlib.repr(columns)}, partly match the classes "
        f"{reprlib.repr(list(classes))}; select exactly the classes' columns to match by name, or "
        "pass an array to match by position"
    )
