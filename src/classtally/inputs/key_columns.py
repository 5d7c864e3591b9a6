"""The columns of `by`, from any library, in the few forms whose keys can be found natively."""

import sys
from collections.abc import Mapping
from datetime import date
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import as_array, as_table, column_names, have_no_names
from classtally.inputs.distinct import factorize_column
from classtally.inputs.zones import has_zone
from classtally.kernels import Array

_ARROW_TEXT = ("string", "large_string")


class Coded(NamedTuple):
    """A column as positions among its `categories`, with -1 for null."""

    codes: Array
    categories: Any


class Zoned(NamedTuple):
    """Times that came with a zone, in UTC."""

    times: Array


class ArrowText(NamedTuple):
    """One chunk of Arrow's `string` or `large_string`."""

    texts: Any


# An array with no axes is one key for the whole batch.
Column = Array | Coded | Zoned | ArrowText


def named_columns(by: Any) -> dict[str, Any] | None:
    """The columns of a dict or a data frame by their names; None for anything else."""
    if isinstance(by, Mapping):
        names, holder = list(by), by
    elif have_no_names((by,)) or (holder := as_table(by)) is None:
        return None
    else:
        names = column_names(holder)
    if not names or len(set(map(str, names))) < len(names):
        raise InputError(
            f"by has the columns {names}; pass one or more, each with a name of its own",
            argument="by",
        )
    return {str(name): holder[name] for name in names}


def as_column(name: str, given: Any) -> Column:
    if type(given) is np.ndarray:
        return given
    library = type(given).__module__.partition(".")[0]
    has_levels = hasattr(type(given), "levels")  # A Series would look for it in its index.
    if library == "pandas" and getattr(given, "ndim", 0) == 1 and not has_levels:
        values = getattr(given, "array", given)
        kind = type(values).__name__
        if kind == "Categorical":
            return Coded(values.codes, values.categories)
        if kind in ("ArrowStringArray", "ArrowStringArrayNumpySemantics", "ArrowExtensionArray"):
            return _from_arrow(name, values.__arrow_array__())
        if kind in ("NumpyExtensionArray", "StringArray"):
            return np.asarray(values)
        if kind == "DatetimeArray":
            times = values.to_numpy("datetime64[us]")
            return Zoned(times) if has_zone(given) else times
        codes, distinct = values.factorize()
        return Coded(codes, distinct.to_numpy())
    if library == "pyarrow" and hasattr(given, "null_count"):
        return _from_arrow(name, given)
    if library == "polars" and str(getattr(given, "dtype", "")).startswith(("Str", "Cat", "Enum")):
        if "pyarrow" in sys.modules:
            return _from_arrow(name, given.to_arrow())
        if factors := factorize_column(given):
            return Coded(*factors)
    is_many = hasattr(given, "__len__") or hasattr(given, "__array__")
    if isinstance(given, str | bytes | date | Enum | np.generic) or not is_many:
        one = np.empty((), object)
        one[()] = given
        return one
    if isinstance(given, list | tuple):
        return np.array(given, object)
    return _from_array(name, given)


def shape_of(column: Column) -> tuple[int, ...]:
    return column.shape if isinstance(column, np.ndarray) else (len(column[0]),)


def taken(column: Column, positions: Array) -> Column:
    """The entries at these flat positions."""
    if isinstance(column, np.ndarray):
        return column.take(positions) if column.flags.c_contiguous else column.flat[positions]
    if isinstance(column, Coded):
        return Coded(column.codes.take(positions), column.categories)
    return type(column)(column[0].take(positions))


def utf8_of(texts: Any) -> tuple[Array, Array]:
    """The bytes of one chunk of Arrow text, and the bounds of its entries in them."""
    _, offsets, data = texts.buffers()
    dtype = np.dtype(np.int64 if str(texts.type) == "large_string" else np.int32)
    bounds = np.frombuffer(offsets, dtype, len(texts) + 1, texts.offset * dtype.itemsize)
    start, stop = bounds.item(0), bounds.item(-1)
    own = np.frombuffer(data or b"", np.uint8)[start:stop]
    return own, np.subtract(bounds, start, dtype=np.int64)


def _from_arrow(name: str, given: Any) -> Column:
    spelled = str(given.type)
    if spelled.startswith("dictionary"):
        if hasattr(given, "chunks"):
            given = given.unify_dictionaries().combine_chunks()
        codes = given.indices.cast("int64").fill_null(-1) if given.null_count else given.indices
        return Coded(codes.to_numpy(), given.dictionary)
    if not spelled.startswith(_ARROW_TEXT):
        return _from_array(name, given)
    is_split = hasattr(given, "num_chunks") and given.num_chunks != 1
    if is_split or spelled not in _ARROW_TEXT:
        given = given.cast("large_string")
    if hasattr(given, "num_chunks"):
        given = given.combine_chunks() if is_split else given.chunk(0)
    return ArrowText(given)


def _from_array(name: str, given: Any) -> Column:
    array = as_array(name, given)
    return (
        Zoned(array) if array.dtype.kind == "M" and array.ndim == 1 and has_zone(given) else array
    )
