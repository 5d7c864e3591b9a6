"""Reading the `ids` argument: each row's id becomes one 64-bit word.

The words are the same in every process and release, whichever library the ids came from. Saved
tallies are paired by them, so nothing here may change what an id gives.
"""

from datetime import date
from typing import Any
from uuid import UUID

import numpy as np

from classtally.errors import InputError
from classtally.inputs import key_columns
from classtally.inputs.arrays import as_array, describe
from classtally.inputs.key_columns import ArrowText, Coded, Column, Zoned
from classtally.inputs.keys import plain_key
from classtally.inputs.protocols import imported
from classtally.inputs.rows import Rows
from classtally.kernels import Array, for_kernel, kernel

NO_ID = np.iinfo(np.int64).min  # the word of whatever is no id, and also of NumPy's NaT
_FNV_START, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


def read_ids(ids: Any, rows: Rows) -> Array:
    """The word of each kept row, in a new array. Dropped rows are not checked."""
    ids = imported("ids", ids)
    rows.check_index("ids", ids)
    if key_columns.named_columns(ids) is not None:
        raise InputError("ids has named columns; pass one column of ids", argument="ids")
    if np.isscalar(ids) or isinstance(ids, UUID):
        ids = np.array(ids, object)
    words = _words(key_columns.as_column("ids", ids))
    kept = np.array(rows.spread("ids", words))
    if kept.min(initial=0) == NO_ID:
        given = as_array("ids", ids).reshape(words.shape)
        row = int(kept.argmin())
        entry = rows.describe_spread("ids", given, row) if given.ndim else describe("ids", given, 0)
        raise entry.error(
            "; an id is a number, a string, bytes, a date or a UUID, so give every row one, or "
            "drop the row with mask="
        )
    return kept


def default_ids(first: int, rows: Rows) -> Array:
    """Each kept row's number in the stream; with extra axes, that of its sample's first row."""
    if not rows.has_extra_axes():
        return np.arange(first, first + rows.kept_count())
    sizes = np.bincount(rows.spread("ids", np.arange(rows.layout.rows[0])))
    return np.repeat(first + sizes.cumsum() - sizes, sizes)


def copy_integer_ids(ids: Any, out: Array) -> bool:
    """The short way: write the words to `out`, or give False for whatever is unusual or wrong."""
    if getattr(ids, "shape", None) != out.shape or hasattr(ids, "index"):
        return False
    array = as_array("ids", imported("ids", ids))
    if array.dtype.kind not in "iu":
        return False
    np.copyto(out, array, casting="unsafe")
    return array.itemsize < 8 or bool(out.min() != NO_ID)


def _words(column: Column) -> Array:
    if isinstance(column, Coded):
        categories = _words(key_columns.as_column("ids", column.categories))
        return np.append(categories, NO_ID)[column.codes]
    if isinstance(column, ArrowText):
        return words_of_arrow(column.texts)
    array = column.times if isinstance(column, Zoned) else column
    if array.dtype.kind in "biu":
        return array.astype(np.int64, copy=False)
    if array.dtype.kind == "M":
        return array.astype("datetime64[us]").view(np.int64)
    if array.dtype.kind == "f":
        return _of_floats(array.astype(np.float64))
    return _of_objects(array.ravel().tolist()).reshape(array.shape)


def _of_floats(numbers: Array) -> Array:
    """A whole number is the same id as a float, which is what pandas makes of it beside a null."""
    is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
    whole = np.where(is_whole, numbers, 0).astype(np.int64)
    words = np.where(is_whole, whole, numbers.view(np.int64))
    return np.where(np.isfinite(numbers), words, NO_ID)


def _of_objects(values: list[Any]) -> Array:
    kinds = {*map(type, values)}
    if kinds == {str}:
        return _of_bytes([value.encode("utf-8", "surrogatepass") for value in values])
    if kinds == {int} and min(values) >= -(1 << 63) and max(values) < 1 << 63:
        return np.array(values, np.int64)
    return np.array([*map(_of_object, values)], np.int64)


def _of_object(given: Any) -> int:
    value = str(given) if isinstance(given, UUID) else plain_key(given)
    if isinstance(value, int):
        return (value + (1 << 63)) % (1 << 64) - (1 << 63)
    if isinstance(value, float):
        return int(_of_floats(np.array(value)))
    if isinstance(value, date):
        naive = value.isoformat().removesuffix("+00:00")
        return int(np.datetime64(naive, "us").view(np.int64))
    if isinstance(value, str | bytes):
        return int((_of_objects if isinstance(value, str) else _of_bytes)([value])[0])
    return NO_ID


def _of_bytes(texts: list[Any]) -> Array:
    bounds = np.append(0, np.fromiter(map(len, texts), np.int64, len(texts)).cumsum())
    return _hashes(np.frombuffer(bytearray().join(texts), np.uint8), bounds)


def words_of_arrow(texts: Any) -> Array:
    if not len(texts):
        return np.empty(0, np.int64)
    data, bounds = key_columns.utf8_of(texts)
    words = _hashes(for_kernel(data), bounds)
    if texts.null_count:
        words[texts.is_null().to_numpy(zero_copy_only=False)] = NO_ID
    return words


@kernel
def _hashes(data: Array, bounds: Array) -> Array:
    """The FNV-1a hash of each stretch of bytes."""
    words = np.empty(bounds.size - 1, np.uint64)
    for row in range(words.size):
        word = np.uint64(_FNV_START)
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            word = (word ^ np.uint64(data[at])) * np.uint64(_FNV_PRIME)
        words[row] = word
    return words.view(np.int64)
