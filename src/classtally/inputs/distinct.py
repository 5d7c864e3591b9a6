"""A column of names or keys as indices into its distinct values."""

import sys
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from classtally.inputs.arrays import for_kernel
from classtally.kernels import Array, kernel

_GOLDEN = 0x9E3779B97F4A7C15
# The widest word that divides an entry, by its size modulo 8.
_WORDS = [np.dtype(f"u{size}") for size in (8, 1, 2, 1, 4, 1, 2, 1)]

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
    words, indices, room = _words(array), np.empty(array.size, np.int32), 256
    while True:
        distinct = np.empty((room, *words.shape[1:]), words.dtype)
        count = _number_rows(words, np.full(4 * room, -1, np.int32), distinct, 0, indices)
        if count >= 0:
            return indices, distinct[:count].view(array.dtype).ravel().tolist()
        room *= 16


class Lookup:
    """Finds entries among some distinct values, which stay the same from one call to the next."""

    def __init__(self, values: Array) -> None:
        self._distinct = _words(values).copy()
        # So sparse that a search seldom takes a second, mispredicted step.
        self._slots = np.full(1 << values.size.bit_length() + 4, -1, np.int32)
        _number_rows(_words(values), self._slots, self._distinct, 0, np.empty(values.size, "i4"))

    def find(self, array: Array) -> Array | None:
        """Of a flat array of the values' dtype: each one's index, or None if any is not there."""
        indices, known = np.empty(array.size, np.int32), len(self._distinct)
        count = _number_rows(_words(array), self._slots, self._distinct, known, indices)
        return indices if count >= 0 else None


def _words(array: Array) -> Array:
    """Each entry as an unsigned integer, or as a row of them."""
    size = array.itemsize
    word = _WORDS[size % 8]
    words = for_kernel(array).view(word)
    return words if size == word.itemsize else words.reshape(array.size, -1)


@kernel
def _number_rows(words: Array, slots: Array, distinct: Array, count: int, indices: Array) -> int:
    """Number distinct rows as they come, by hashing; `count` of them are known already.

    Gives how many there now are, or -1 if `distinct` is full. `slots` has a power of two of them.
    """
    mask = np.uint64(slots.size - 1)
    _hash_rows(words, np.uint64(leading_zeros(mask)), indices)
    for row in range(len(words)):
        slot = np.uint64(indices[row])
        while slots[slot] >= 0:
            at = np.uint64(slots[slot])
            if words.ndim == 1:
                differences = distinct[at] ^ words[row]
            else:
                differences = 0
                for column in range(words.shape[1]):
                    differences |= np.int64(distinct[at, column] ^ words[row, column])
            if not differences:
                break
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] < 0:
            if count == len(distinct):
                return -1
            slots[slot], distinct[count] = count, words[row]
            count += 1
        indices[row] = slots[slot]
    return count


@kernel
def _hash_rows(words: Array, shift: np.uint64, hashes: Array) -> None:
    for row in range(len(words)):
        if words.ndim == 1:
            mixed = np.uint64(words[row])
        else:
            mixed = np.uint64(0)
            for column in range(words.shape[1]):
                mixed = mixed * np.uint64(_GOLDEN) + words[row, column]
        hashes[row] = ((mixed ^ mixed >> np.uint64(32)) * np.uint64(_GOLDEN)) >> shift
