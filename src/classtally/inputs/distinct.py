"""A column of names or keys as indices into its distinct values."""

import sys
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from classtally.inputs.words import as_words
from classtally.kernels import Array, kernel

_GOLDEN = 0x9E3779B97F4A7C15

Factors = tuple[Array, list[Any]]


def factorize_column(given: Any) -> Factors | None:
    """Of pandas, Arrow or Polars text or categories, with -1 for null; None for anything else.

    Its own library does this far faster than a detour through Python strings.
    """
    library = type(given).__module__.partition(".")[0]
    if library == "pandas" and getattr(given, "ndim", 0) == 1 and given.dtype.kind in "OU":
        values = given if hasattr(given, "levels") else getattr(given, "array", given)
        if hasattr(values, "categories"):
            return values.codes, values.categories.tolist()
        if getattr(values.dtype, "storage", None) == "pyarrow":
            return factorize_column(values.__arrow_array__())
    elif library == "pyarrow" and hasattr(given, "dictionary_encode"):
        if str(given.type).startswith(("string", "large_string", "dictionary")):
            coded = given.dictionary_encode()
            if hasattr(coded, "chunks"):
                coded = coded.unify_dictionaries().combine_chunks()
            indices = coded.indices
            if indices.null_count:
                indices = indices.cast("int64").fill_null(-1)
            return indices.to_numpy(), coded.dictionary.to_pylist()
    elif library == "polars" and hasattr(given, "dtype"):
        polars = sys.modules["polars"]
        if given.dtype in (polars.String, polars.Categorical, polars.Enum):
            names = given.unique().drop_nulls().cast(polars.String).to_list()
            indices = given.cast(polars.Enum(names)).to_physical()
            return indices.cast(polars.Int32).fill_null(-1).to_numpy(), names
    return None


def factorize_array(array: Array) -> Factors:
    """Of a flat NumPy array. Objects must be hashable."""
    if array.dtype.hasobject or array.dtype.kind == "T":
        items = array.tolist()
        positions = {item: at for at, item in enumerate(dict.fromkeys(items))}
        return np.fromiter(map(positions.__getitem__, items), np.int32, len(items)), list(positions)
    if not array.size or not array.itemsize:
        return np.zeros(array.size, np.int32), array[:1].tolist()
    words, indices, room = as_words(array), np.empty(array.size, np.int32), 256
    while True:
        firsts = np.empty(room, np.intp)
        distinct = np.empty((*words.shape[:-1], room), words.dtype)
        count = _number_rows(words, np.full(4 * room, -1, np.int32), distinct, firsts, 0, indices)
        if count >= 0:
            return indices, array.take(firsts[:count]).tolist()
        room *= 16


class Lookup:
    """Finds entries among some distinct values, which stay the same from one call to the next."""

    def __init__(self, values: Array) -> None:
        words, size = as_words(values), values.size
        # So sparse that a search seldom takes a second, mispredicted step.
        slots = np.full(1 << size.bit_length() + 4, -1, np.int32)
        self._table = slots, words.copy(), np.empty(size, np.intp)
        self._width, self._size = words.shape[:-1], size
        _number_rows(words, *self._table, 0, np.empty(size, np.int32))

    def find(self, array: Array) -> Array | None:
        """Of a flat array of the values' dtype: each one's index, or None if any is not there."""
        words, indices = as_words(array), np.empty(array.size, np.int32)
        if words.shape[:-1] != self._width:
            return None
        return indices if _number_rows(words, *self._table, self._size, indices) >= 0 else None


@kernel
def _number_rows(
    words: Array, slots: Array, distinct: Array, firsts: Array, count: int, indices: Array
) -> int:
    """Number distinct rows as they come, by hashing; `count` of them are known already.

    Gives how many there now are, or -1 if `distinct` is full. `slots` has a power of two of them.
    """
    mask = np.uint64(slots.size - 1)
    _hash_rows(words, np.uint64(leading_zeros(mask)), indices)
    for row in range(indices.size):
        slot = np.uint64(indices[row])
        while slots[slot] >= 0 and not _same(words, row, distinct, np.uint64(slots[slot])):
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] < 0:
            if count == firsts.size:
                return -1
            slots[slot], distinct[..., count], firsts[count] = count, words[..., row], row
            count += 1
        indices[row] = slots[slot]
    return count


@kernel
def _same(words: Array, row: int, others: Array, other_row: np.uint64) -> bool:
    if words.ndim == 1:
        return bool(words[row] == others[other_row])
    for word in range(len(words)):
        if words[word, row] != others[word, other_row]:
            return False
    return True


@kernel
def _hash_rows(words: Array, shift: np.uint64, hashes: Array) -> None:
    if words.ndim == 1:
        mixed = words
    else:
        mixed = words[0].copy()
        for word in range(1, len(words)):
            for row in range(mixed.size):
                mixed[row] = _mixed(mixed[row]) + words[word, row]
    for row in range(mixed.size):
        hashes[row] = _mixed(np.uint64(mixed[row])) >> shift


@kernel
def _mixed(word: np.uint64) -> np.uint64:
    return (word ^ word >> np.uint64(32)) * np.uint64(_GOLDEN)
