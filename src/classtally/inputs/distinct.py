"""Factorizing, as `pandas.factorize` does: a column becomes indices into its distinct values.

Labels and slice keys are then looked up once for each distinct value, and not once a row.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from classtally.inputs.hash_index import HashIndex, Texts, as_entries
from classtally.kernels import Array

Factors = tuple[Array, list[Any]]


def factorize_column(given: Any) -> Factors | None:
    """Factorize pandas, Arrow or Polars text or categories, with -1 for null; or else give None.

    Its own library does this far faster than a detour through Python strings.
    """
    library = type(given).__module__.partition(".")[0]
    if library == "pandas" and getattr(given, "ndim", 0) == 1 and given.dtype.kind in "OU":
        values = given if hasattr(type(given), "levels") else getattr(given, "array", given)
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
    """Factorize a flat NumPy array. Objects must be hashable."""
    if array.dtype.hasobject or array.dtype.kind == "T":
        items = array.tolist()
        positions = {item: at for at, item in enumerate(dict.fromkeys(items))}
        return np.fromiter(map(positions.__getitem__, items), np.int32, len(items)), list(positions)
    if not array.size or not array.itemsize:
        return np.zeros(array.size, np.int32), array[:1].tolist()
    entries, indices = as_entries(array)[1], np.empty(array.size, np.int32)
    (index := HashIndex(isinstance(entries, Texts))).number(entries, indices)
    return indices, array.take(index.first_rows()).tolist()


def spread(values: Sequence[Any], indices: Array) -> Array:
    """The value at each index, as int32."""
    if len(values) == 1:
        return np.full(indices.size, values[0], np.int32)
    return np.array(values, np.int32).take(indices)
