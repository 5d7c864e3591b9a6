"""Converting lists, tensors, columns and data frames to NumPy arrays, with no value changed.

The libraries are recognised by their attributes, so none of them is ever imported here.
"""

import math
import reprlib
import sys
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from classtally.errors import InputError
from classtally.inputs.batch import Precision
from classtally.kernels import Array

_FLOAT32 = np.dtype(np.float32)
_FLOAT64 = np.dtype(np.float64)
_LARGEST_EXACT_INTEGER = 1 << 53
_TIMES = "epoch seconds, a datetime or a date, or one of them for each row"

_tensor_types: set[type] = set()
_nameless_types: set[type] = {np.ndarray, list, tuple, type(None)}  # and the tensor types


@dataclass
class Entry:
    """One entry of an argument, for an error. As text it reads "scores[3, 1] is nan"."""

    argument: str
    index: tuple[int, ...]
    value: Any

    def __str__(self) -> str:
        value = self.value
        if isinstance(value, np.number):
            shown = str(value)
        else:
            shown = reprlib.repr(value.item() if isinstance(value, np.generic) else value)
        return f"{self.argument}{list(self.index) or ''} is {shown}"

    @property
    def is_null(self) -> bool:
        return _is_null(self.value)

    def error(self, rest: str) -> InputError:
        """An error whose message is this entry and then `rest`."""
        row = self.index[0] if self.index else None
        column = self.index[1] if len(self.index) == 2 else None
        return InputError(f"{self}{rest}", argument=self.argument, row=row, column=column)

    def check_number(self) -> None:
        """Raise InputError if it is not null, and yet `to_floats` made it NaN."""
        if self.is_null:
            return
        if isinstance(self.value, int) or _as_float(self.value, exact=False) is not None:
            raise self.error(
                "; integers beyond 2**53 would tie as floats, so subtract an offset or pass floats"
            )
        raise self.error(", which is not a number; pass numbers")


def describe(name: str, array: Array, flat_index: int) -> Entry:
    """The entry at a flat position."""
    index = tuple(map(int, np.unravel_index(flat_index, array.shape)))
    return Entry(name, index, array[index])


def as_array(name: str, given: Any, width: int = 0) -> Array:
    """The argument called `name` as an array, in which nulls are NaN or None.

    `width` is the length of its rows, if it must have rows: a column of null lists does not say.
    """
    kind = type(given)
    if kind is np.ndarray:
        return given  # type: ignore[no-any-return]
    if kind in _tensor_types and given.itemsize != 2:
        try:
            return given.numpy(force=True)  # type: ignore[no-any-return]
        except RuntimeError, TypeError:  # It is sparse, or NumPy lacks its type.
            pass
    try:
        array = _convert(given)
    except (ValueError, TypeError, RuntimeError) as error:
        if type(error).__name__ == "TracerArrayConversionError":
            raise InputError(
                f"{name} has no values yet, since JAX is tracing this function (under jit, scan, "
                "vmap or grad); return the arrays and update outside it, or call "
                "jax.debug.callback(tally.update, labels, scores) in it and jax.effects_barrier() "
                "before compute()",
                argument=name,
            ) from error
        raise InputError(
            f"{name} cannot be read as an array ({error}); pass one array with rows of equal "
            "length",
            argument=name,
        ) from error
    if array.dtype == object and given is not None:
        if not array.ndim and _as_float(given, exact=False) is None:
            wanted = _TIMES if name == "at" else "a list, an array or a tensor"
            raise InputError(f"{name} is a {kind.__name__}; pass {wanted}", argument=name)
        is_column = array.ndim == 1 and not isinstance(given, list | tuple)
        if width and is_column and all(map(_is_null, array)):
            return np.full((len(array), width), np.nan)
    return array


def is_tensor(given: Any) -> bool:
    """Whether it is of a type that `as_array` has met as a torch tensor."""
    return type(given) in _tensor_types


def is_pandas(given: Any) -> bool:
    """Whether it is a pandas Series or DataFrame. Dask's have no `to_numpy`."""
    return hasattr(type(given), "iloc") and hasattr(given, "to_numpy")


def have_no_names(arguments: tuple[Any, ...]) -> bool:
    """Whether all are of types known to have neither column names nor an index."""
    return _nameless_types.issuperset(map(type, arguments))


def to_floats(array: Array, exact: bool = False) -> Array:
    """The values as float64, with NaN for nulls and for whatever is not a number.

    With `exact`, integers that a float would round are NaN too. `Entry.check_number` says which.
    """
    if array.dtype.kind not in "biufV" or array.dtype.names:
        numbers = [_as_float(value, exact) for value in array.ravel().tolist()]
        return np.array(numbers, np.float64).reshape(array.shape)
    floats = array.astype(np.float64, order="C")
    if exact and _is_too_large(array).any():
        floats[_is_too_large(array)] = np.nan
    return floats


def as_numbers(name: str, array: Array, exact: bool = False) -> Array:
    """The values as float64 and nulls as NaN. Anything else is refused."""
    floats = to_floats(array, exact)
    if array.dtype.kind != "f":
        for at in np.flatnonzero(np.isnan(floats)).tolist():
            describe(name, array, at).check_number()
    return floats


def as_scores(given: Any, width: int = 0, checked: bool = True) -> tuple[Array, Precision]:
    """Scores as float32 or float64, and the precision that they came in.

    Whatever a float cannot hold is refused, or if not `checked` becomes NaN.
    """
    array = as_array("scores", given, width)
    dtype = array.dtype
    if dtype is _FLOAT64:
        return array, "float64"
    if dtype is _FLOAT32 and getattr(given, "itemsize", 0) == 4:
        return array, "float32"
    if dtype.kind not in "fV" or dtype.itemsize > 4 or dtype.names:
        return as_numbers("scores", array, True) if checked else to_floats(array, True), "float64"
    while isinstance(given, list | tuple) and given and is_tensor(given[0]):
        given = given[0]
    # Narrow tensors have been widened by now, so ask them and not the array.
    spelled: Any = str(given.dtype).removeprefix("torch.") if is_tensor(given) else None
    if dtype is not _FLOAT32:
        spelled = dtype.name
    precision: Precision = spelled if spelled in get_args(Precision) else "float32"
    return array.astype(np.float32, copy=False), precision


def as_table(given: Any) -> Any:
    """A pandas, Polars or Arrow table as it is, a struct column as a table, or else None."""
    kind = type(given)
    if hasattr(kind, "columns"):
        return given
    if hasattr(kind, "to_physical"):
        return given.struct.unnest() if hasattr(getattr(given, "dtype", 0), "fields") else None
    given = _unwrapped(given)
    if hasattr(type(given), "null_count") and type(given.type).__name__ == "StructType":
        return sys.modules["pyarrow"].table(given.flatten(), [field.name for field in given.type])
    return None


def column_names(table: Any) -> list[Any]:
    return list(table.column_names if _is_arrow_table(table) else table.columns)


def unlike_columns(table: Any) -> list[Any]:
    """The table's columns if they are of several types; or else none."""
    types = table.schema.types if _is_arrow_table(table) else getattr(table, "dtypes", ())
    return _columns(table) if len(set(types)) > 1 else []


def _is_arrow_table(table: Any) -> bool:
    return hasattr(type(table), "column_names")


def _columns(table: Any) -> list[Any]:
    if _is_arrow_table(table):
        return list(table.columns)
    return [each for _, each in table.items()] if hasattr(table, "iloc") else table.get_columns()


def _unwrapped(given: Any) -> Any:
    """The Arrow array inside a pandas column, if it has one and holds no times."""
    dtype: Any = getattr(given, "dtype", None) if is_pandas(given) else None
    if hasattr(dtype, "pyarrow_dtype") and dtype.kind not in "mM":
        return given.array.__arrow_array__()
    return given


def _convert(given: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(given, torch.Tensor):
        _tensor_types.add(type(given))
        _nameless_types.add(type(given))
        tensor = given.detach().cpu().to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()
        return tensor.numpy(force=True)  # type: ignore[no-any-return]
    if isinstance(given, list | tuple):
        is_of_tensors = given and torch is not None and isinstance(given[0], torch.Tensor)
        return _from_list([*map(_convert, given)] if is_of_tensors else given)
    if isinstance(given, np.ma.MaskedArray):
        if not np.ma.is_masked(given):
            return np.asarray(given.data)
        if given.dtype.kind == "f":
            return np.asarray(given.filled(np.nan))
        return np.where(given.mask, np.array(None), given.data)
    if hasattr(given, "toarray"):  # a SciPy sparse matrix
        return np.asarray(given.toarray())
    if (table := as_table(given)) is not None:
        return _from_table(table)
    return _from_column(_unwrapped(given))


def _from_list(given: Any) -> Array:
    try:
        array = np.asarray(given)
    except ValueError:
        return _from_rows(given)
    # NumPy would make text of NaN and -100 among names, and round large integers among floats.
    return np.array(given, object) if array.dtype.kind == "U" or _has_large(array) else array


def _has_large(array: Array) -> bool:
    """Whether it holds floats so large that they may be rounded integers."""
    if array.dtype != _FLOAT64 or not array.size:
        return False
    flat = array.ravel("K")
    if max(flat[flat.argmax()], -flat[flat.argmin()]) < _LARGEST_EXACT_INTEGER:
        return False
    sizes = np.abs(flat)
    return bool(((sizes >= _LARGEST_EXACT_INTEGER) & (sizes < np.inf)).any())


def _from_table(table: Any) -> Array:
    if not _is_arrow_table(table):
        if not hasattr(table, "to_numpy"):
            return np.asarray(table)
        # pandas and Polars answer to_numpy() many times faster than np.asarray().
        array: Array = table.to_numpy()
        if array.dtype != object and not _has_large(array):
            return array
    columns = [*map(_convert, _columns(table))]
    if any(each.dtype.kind not in "biuf" or _is_too_large(each).any() for each in columns):
        columns = [each.astype(object) if each.dtype.kind in "biuf" else each for each in columns]
    return np.column_stack(columns)


def _from_column(given: Any) -> Array:
    arrow_type: Any = getattr(given, "type", None)
    if hasattr(arrow_type, "index_type"):  # A chunked dictionary would lose its nulls.
        return _convert(given.cast(arrow_type.value_type))
    if hasattr(arrow_type, "value_type") and len(given) and not given.null_count:
        lists = given.combine_chunks() if hasattr(given, "chunks") else given
        if hasattr(lists, "value_lengths") and not np.ptp(np.asarray(lists.value_lengths())):
            values = _convert(lists.flatten())
            return values.reshape(len(lists), -1, *values.shape[1:])
    is_series = hasattr(given, "to_numpy") and (is_pandas(given) or hasattr(given, "to_physical"))
    # pandas, Polars and Arrow spell their types much alike.
    spelled = str(given.dtype if is_series else arrow_type or getattr(given, "dtype", "")).lower()
    if spelled.endswith("int128"):
        return np.array([*given], object)
    array = np.asarray(given.to_numpy() if is_series else given)
    if array.dtype.kind == "f" and array.ndim == 1 and spelled.startswith(("int", "uint")):
        # A null has made floats of them, which would round large ones and rename keys.
        return np.array(given.to_pylist() if arrow_type else [*given], object)
    if array.dtype == object and array.ndim == 1:
        first: Any = next((value for value in array if not _is_null(value)), None)
        return _from_rows(array.tolist()) if np.ndim(first) else array
    return array


def _from_rows(rows: Any) -> Array:
    """Lists of one length as an array, with NaN for each that is null or empty."""
    present = [
        at for at, row in enumerate(rows) if (len(row) if _is_list(row) else not _is_null(row))
    ]
    if len(present) == len(rows):
        return np.array(rows)
    if not present:
        return np.full(len(rows), None)
    values = np.array([rows[at] for at in present])
    dtype = values.dtype if values.dtype.kind == "f" else object
    array = np.full((len(rows), *values.shape[1:]), np.nan, dtype)
    array[present] = values
    return array


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _is_null(value: Any) -> bool:
    if value is None or type(value).__name__ == "NAType":
        return True
    return not _is_list(value) and not isinstance(value, complex) and bool(value != value)


def _is_too_large(array: Array) -> Array:
    """Where it holds integers beyond those that floats keep apart."""
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return np.zeros(1, bool)
    return (array > _LARGEST_EXACT_INTEGER) | (array < -_LARGEST_EXACT_INTEGER)


def _as_float(value: Any, exact: bool) -> float | None:
    if isinstance(value, str | bytes | complex | np.complexfloating | np.timedelta64):
        return None
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        return None
    is_large = exact and _LARGEST_EXACT_INTEGER <= abs(number) < math.inf
    return None if is_large and int(number) != int(value) else number
