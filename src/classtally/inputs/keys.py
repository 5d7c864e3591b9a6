"""Reading the `by` argument, whose keys say which slice each row belongs to."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import as_array, is_tensor
from classtally.inputs.distinct import Factors, factorize_array, factorize_column
from classtally.inputs.hashing import Table
from classtally.inputs.rows import Rows
from classtally.inputs.tray import Positions, Tray
from classtally.kernels import Array

Key = str | int | bool | float

# A call that takes the long way costs about as much as putting this many keys in a table.
_KEYS_PER_CALL = 64


class KeyFinder:
    """The fast path for `by`: looks up one key, or a plain array of them, among the known keys."""

    def __init__(self) -> None:
        self._known: tuple[Mapping[Key, int], dict[np.dtype[Any], Table | None]] = {}, {}
        self._spent = 0

    def find(self, by: Any, positions: Mapping[Key, int], tray: Tray) -> Positions:
        """Each row's slice, or None for a new key or anything unusual, which `read_keys` reads.

        `positions` must count from 0 in its own order, and never change.
        """
        if type(by) is not np.ndarray:
            if not is_tensor(by):
                return positions.get(by) if is_key(by) else None
            by = as_array("by", by)
        if by.ndim != 1 or not by.size:
            return None
        if self._known[0] is not positions:
            self._known, self._spent = (positions, {}), 0
        tables = self._known[1]
        if (dtype := by.dtype) not in tables:
            # The keys may soon change, so build a table only once the long way has cost as much.
            self._spent += by.size + _KEYS_PER_CALL
            if self._spent < len(positions):
                return None
            tables[dtype] = _table(list(positions), dtype)
        table, out = tables[dtype], tray.next_slices(by.size)
        return table.number(by, out) if table and out is not None else None


def _table(keys: list[Key], dtype: np.dtype[Any]) -> Table | None:
    """A full table of these keys, if that type can hold every one unchanged."""
    if dtype.kind not in "biuU" or not dtype.itemsize:
        return None
    try:
        values = np.array(keys, dtype)
    except (ValueError, OverflowError):
        return None
    if values.tolist() != keys:
        return None
    # So sparse that a search seldom takes a second, mispredicted step.
    table = Table(values, len(keys), slots_per_entry=16)
    table.number(values)
    return table


def read_keys(by: Any, rows: Rows) -> Factors:
    """For the kept rows: indices into a list of keys, each of which occurs."""
    if by is None:
        raise InputError("slices need by=; pass one key for the batch, or one for each row")
    if is_key(by) and (kept := rows.kept_count()):
        return np.zeros(kept, np.int32), [by]
    rows.check_index("by", by)
    if factors := factorize_column(by):
        indices, distinct = factorize_array(rows.spread("by", factors[0]))
        keys = [factors[1][at] if at >= 0 else None for at in distinct]
    else:
        array = np.array(by, object) if isinstance(by, list | tuple | str) else as_array("by", by)
        try:
            indices, keys = factorize_array(rows.spread("by", array))
        except TypeError as error:
            raise InputError(f"by must hold one key a row ({error}); pass strings") from error
        if array.dtype.kind in "biuU":
            return indices, keys
        if array.dtype.kind in "mM":  # Some units of time would come out as bare integers.
            keys = [None] * len(keys)
    plain = [key if type(key) is str else _plain_key(key) for key in keys]
    if None in plain:
        _refuse(by, rows, indices, plain.index(None))
    return indices, plain


def is_key(value: Any) -> bool:
    return type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))


def key_order(key: Key) -> tuple[bool, Key]:
    """Numbers sort before text."""
    return isinstance(key, str), key


def _plain_key(key: Any) -> Key | None:
    key = str.__str__(key) if isinstance(key, str) else key
    key = key.item() if isinstance(key, np.number | np.bool_) else key
    key = int(key) if isinstance(key, int) and not isinstance(key, bool) else key
    return key if is_key(key) else None


def _refuse(by: Any, rows: Rows, indices: Array, bad: int) -> None:
    array = np.array(by, object) if isinstance(by, list | tuple) else as_array("by", by)
    what = rows.describe_spread("by", array, int(np.argmax(indices == bad)))
    raise what.error(
        "; a key is a string, a finite number or a bool, so fill in nulls, turn dates into "
        "strings, or drop the row with mask="
    )
