"""A column of names or keys as indices into its distinct values."""

import sys
from typing import Any

import numpy as np

from classtally.kernels import Array, kernel

_GOLDEN = 0x9E3779B97F4A7C15

Factors = tuple[Array, list[Any]]


def factorize_column(given: Any) -> Factors | None:
    """Of pandas, Arrow or Polars text or categories, with -1 for null; None for anything else.

    Its own library does this far faster than a detour through Python strings.
    """
    library = type(given).__module__.partition(".")[0]
    if library == "pandas" and given.ndim == 1 and given.dtype.kind in "OU":
        values = getattr(given, "array", given)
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
    elif library == "polars" and hasattr(given, "to_physical"):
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
    word = next(size for size in (8, 4, 1) if array.itemsize % size == 0)
    words = np.require(array, requirements=("C", "W")).view(f"u{word}").reshape(array.size, -1)
    indices, bits = np.empty(array.size, np.int32), 10
    while True:
        firsts = np.empty(1 << bits - 2, np.int64)
        count = _number_rows(words, bits, indices, firsts)
        if count >= 0:
            return indices, array.take(firsts[:count]).tolist()
        bits += 4


@kernel
def _number_rows(words: Array, bits: int, indices: Array, firsts: Array) -> int:
    """Number distinct rows as they come, by hashing. Gives how many, or -1 if `firsts` is full."""
    slots = np.full(1 << bits, -1, np.int32)
    mask, count = np.uint64(slots.size - 1), 0
    for row in range(words.shape[0]):
        mixed = np.uint64(0)
        for column in range(words.shape[1]):
            mixed = ((mixed >> np.uint64(29)) ^ mixed ^ words[row, column]) * np.uint64(_GOLDEN)
        slot = mixed >> np.uint64(64 - bits)
        while slots[slot] >= 0:
            first, same = np.uint64(firsts[np.uint64(slots[slot])]), True
            for column in range(words.shape[1]):
                same &= words[first, column] == words[row, column]
            if same:
                break
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] < 0:
            if count == firsts.size:
                return -1
            slots[slot], firsts[count] = count, row
            count += 1
        indices[row] = slots[slot]
    return count
