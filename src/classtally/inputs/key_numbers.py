"""Reading the `by` argument: each key gets a number, and each row that of its key.

A key goes through Python once, when it is new. After that a `HashIndex` finds it by its bytes.
"""

from collections.abc import Callable, Hashable, Sequence
from datetime import UTC, datetime
from itertools import count
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs import buckets, key_columns
from classtally.inputs.arrays import describe
from classtally.inputs.hash_index import HashIndex, Texts, as_entries, utf8_entries
from classtally.inputs.key_columns import ArrowText, Coded, Column, Zoned
from classtally.inputs.key_lists import KeyList, extended, is_packed, packed
from classtally.inputs.keys import PLAIN_TYPES, Key, is_plain_key, plain_key
from classtally.inputs.rows import Rows
from classtally.kernels import Array, kernel

_SEVERAL = 'give several columns as a dict or a data frame, as in by={"country": a, "device": b}'
# A tuple of this many could be one key of several columns.
_SHORT_TUPLES = 2, 3
_INTEGERS = "integers"  # the kind of all entries that fit int64


class KeyNumbers:
    """Numbers keys from 0 as they come, and never changes a number. One thread uses it at a time.

    After an error or an interrupt it may hold keys that no row has.

    Attributes:
        columns: the names of the columns of `by`; () if it has none, and None until that is known.
    """

    def __init__(self, columns: tuple[str, ...] | None = None) -> None:
        self.columns = columns
        self._whole = _Numbering()
        self._parts: dict[str, _Numbering] = {}  # of each column, if there are several

    def __len__(self) -> int:
        return len(self._whole.keys)

    def keys(self) -> KeyList:
        """All the keys, in the order of their numbers."""
        return self._whole.keys[:]

    def add(self, keys: Sequence[Key]) -> Array:
        """The number of each of these keys, which are as `plain_key` gives them."""
        return self._whole.add(keys)

    def read(self, by: Any, rows: Rows) -> Array:
        """The number of each kept row's key."""
        names, given = self._split(by)
        columns, positions = [], []
        try:
            for name, each in given.items():
                rows.check_index(name, each)
                column = key_columns.as_column(name, each)
                positions.append(at := _kept_positions(name, column, rows))
                columns.append(column if at is None else key_columns.taken(column, at))
            out = np.empty(rows.kept_count(), np.int32)
            self._number(names, columns, out)
        except _NotAKeyError as bad:
            name, at = [*given][bad.column], positions[bad.column]
            shape = key_columns.shape_of(key_columns.as_column(name, given[name]))
            raise bad.explained(name, shape, bad.row if at is None else at[bad.row]) from None
        except InputError as error:
            error.argument = "by"
            raise
        return out

    def find(self, by: Any, out: Array) -> bool:
        """Write the numbers of a batch with no dropped rows to `out`, which is contiguous int32.

        Gives False for whatever is unusual or wrong, which `read` then reads or explains.
        """
        if type(by) in (str, int) and self.columns == () and out.size:
            out.fill(self._whole.add_one(by))
            return True
        try:
            if self.columns == () and getattr(by, "ndim", 0) == 1:
                column = key_columns.as_column("by", by)
                if fits := key_columns.shape_of(column) == out.shape and out.size > 0:
                    self._whole.number(column, out)
                return fits
            names, given = self._split(by)
            columns = [*map(key_columns.as_column, given, given.values(), strict=True)]
            for column in columns:
                if key_columns.shape_of(column) not in (out.shape, ()):
                    return False
            self._number(names, columns, out)
        except InputError, _NotAKeyError:
            return False
        return True

    def _split(self, by: Any) -> tuple[tuple[str, ...], dict[str, Any]]:
        """The columns' names, and the columns in that order by what an error calls them."""
        if by is None:
            raise InputError(
                "slices need by=; pass one key for the batch, or one for each row", argument="by"
            )
        # Data loaders give a key a row as a tuple. If it is meant as one key, a batch of another
        # length is refused; so only a tally that has had no batch yet is in doubt.
        if type(by) is tuple and len(by) in _SHORT_TUPLES and self.columns is None:
            raise InputError(
                f"by is a tuple of {len(by)}, which could be one key of {len(by)} columns or the "
                f"keys of {len(by)} rows; give a key a row as a list, and {_SEVERAL}",
                argument="by",
            )
        named = key_columns.named_columns(by) or {}
        names = tuple(named) if self.columns is None else self.columns
        if len(names) != len(named) or (names and set(names) != named.keys()):
            now, before = (
                f"the columns {[*each]}" if each else "no named columns" for each in (named, names)
            )
            raise InputError(
                f"by has {now}, but earlier batches had {before}; give every batch the same",
                argument="by",
            )
        return names, {f"by[{name!r}]": named[name] for name in names} if names else {"by": by}

    def _number(self, names: tuple[str, ...], columns: list[Column], out: Array) -> None:
        if out.size and len(columns) == 1:
            self._whole.number(columns[0], out)
        elif out.size:
            self._number_tuples([self._part(name) for name in names], columns, out)
        self.columns = names

    def _part(self, name: str) -> _Numbering:
        if name not in self._parts:
            self._parts[name] = _Numbering()
        return self._parts[name]

    def _number_tuples(self, parts: list[_Numbering], columns: list[Column], out: Array) -> None:
        """Number each column by itself, and then the rows of those numbers by their bytes."""
        codes = np.empty((out.size, len(parts)), np.int32)
        for at, (part, column) in enumerate(zip(parts, columns, strict=True)):
            try:
                part.number(column, out)
            except _NotAKeyError as bad:
                bad.column = at
                raise
            codes[:, at] = out

        def tuples(rows: Array) -> list[Key]:
            by_column = zip(parts, codes[rows].T.tolist(), strict=True)
            return [*zip(*(map(p.keys.__getitem__, c) for p, c in by_column), strict=True)]

        entries = as_entries(codes.view(f"V{4 * len(parts)}").ravel())[1]
        self._whole.look_up(tuple(parts), entries, tuples, out, are_distinct=True)


class _NotAKeyError(Exception):
    def __init__(self, value: Any, row: int) -> None:
        self.value, self.row, self.column = value, row, 0

    def explained(self, name: str, shape: tuple[int, ...], position: int) -> InputError:
        entry = describe(name, np.broadcast_to(0, shape), position)
        entry.value = self.value
        error = entry.error(
            "; a key is a string, a finite number, a bool, a date, a datetime, an interval or "
            f"null, so turn others into strings, and {_SEVERAL}"
        )
        error.argument = "by"
        return error


class _Seen:
    """The entries of one kind, such as int64 or Arrow text, that have come so far."""

    def __init__(self, of_texts: bool) -> None:
        self.index = HashIndex(of_texts)
        # The number of each entry's key. None while that is the entry's own number.
        self.numbers: Array | None = None

    def extend(self, numbers: Array) -> None:
        """Take the numbers of the newest entries."""
        stop = self.index.count
        start = stop - numbers.size
        if self.numbers is None:
            if np.array_equal(numbers, np.arange(start, stop)):
                return
            self.numbers = np.arange(start, dtype=np.int32)
        if self.numbers.size < stop:
            self.numbers = np.concatenate((self.numbers, np.empty(stop, np.int32)))
        self.numbers[start:stop] = numbers


class _Numbering:
    """Numbers the keys of one column. `keys` is the truth, and all else can be made again."""

    def __init__(self) -> None:
        self.keys: KeyList = []
        self._numbers: dict[Key, int] = {}  # of the first keys, and of the rest when it is needed
        self._seen: dict[Hashable, _Seen] = {}
        self._coded: tuple[Any, Array] | None = None

    def add(self, keys: Sequence[Key]) -> Array:
        known = self._known()
        self.keys = extended(self.keys, [key for key in dict.fromkeys(keys) if key not in known])
        return np.fromiter(map(self._known().__getitem__, keys), np.int32, len(keys))

    def add_one(self, key: Key) -> int:
        number = self._numbers.get(key)
        return int(self.add([key])[0]) if number is None else number

    def number(self, column: Column, out: Array) -> None:
        """Write each row's number to `out`, which is not empty."""
        if isinstance(column, np.ndarray):
            self._number_array(column, out)
        elif isinstance(column, ArrowText):
            self._number_arrow(column.texts, out)
        elif isinstance(column, Zoned):
            times = column.times
            self.look_up((times.dtype, UTC), times, lambda rows: _plain(times, rows, UTC), out)
        else:
            self._number_coded(column, out)

    def look_up(
        self,
        kind: Hashable,
        entries: Array | Texts,
        keys_at: Callable[[Array], KeyList],
        out: Array,
        are_distinct: bool = False,
    ) -> None:
        """Number rows by their bytes, and ask `keys_at` for the keys of the rows that are new.

        `are_distinct` says that entries of this kind with different bytes are different keys.
        """
        # It is taken out while it changes, so an error or interrupt leaves nothing half done.
        seen = self._seen.pop(kind, None) or _Seen(isinstance(entries, Texts))
        before = seen.index.count
        seen.index.number(entries, out)
        if seen.index.count > before:
            keys = keys_at(seen.index.first_rows(before))
            if are_distinct and seen.numbers is None and before == len(self.keys):
                self.keys = extended(self.keys, keys)  # It has seen every key, so these are new.
            else:
                seen.extend(self.add(keys))
        if seen.numbers is not None:
            _renumber(out, seen.numbers)
        self._seen[kind] = seen

    def _known(self) -> dict[Key, int]:
        done = len(self._numbers)
        self._numbers.update(zip(self.keys[done:], count(done)))
        return self._numbers

    def _number_array(self, array: Array, out: Array) -> None:
        dtype = array.dtype
        if not array.ndim:
            out.fill(self.add_one(_plain(array.reshape(1), np.zeros(1, np.intp))[0]))
        elif dtype.kind == "i" or (dtype.kind == "u" and dtype.itemsize < 8):
            self._number_integers(array.astype(np.int64, copy=False), out)
        elif dtype.kind in "bufMU" and dtype.itemsize:
            are_distinct = dtype.kind in "uU"
            self.look_up(*as_entries(array), lambda rows: _plain(array, rows), out, are_distinct)
        else:
            out[:] = self.add(_plain(array, np.arange(array.size)))

    def _number_integers(self, integers: Array, out: Array) -> None:
        if not buckets.are_scattered(integers):
            self._look_up_integers(integers, out)
        elif not self.keys:  # Unless more batches come, they need no index.
            self.keys = packed(buckets.factorize(integers, out))
        else:
            distinct = buckets.factorize(integers, out)
            self._look_up_integers(distinct, numbers := np.empty(distinct.size, np.int32))
            _renumber(out, numbers)

    def _look_up_integers(self, integers: Array, out: Array) -> None:
        if _INTEGERS not in self._seen and is_packed(self.keys):
            seen = _Seen(of_texts=False)
            seen.index.number(np.array(self.keys), np.empty(len(self.keys), np.int32))
            self._seen[_INTEGERS] = seen
        self.look_up(_INTEGERS, integers, lambda rows: packed(integers[rows]), out, True)

    def _number_arrow(self, texts: Any, out: Array) -> None:
        if texts.null_count:
            is_null = texts.is_null().to_numpy(zero_copy_only=False)
            rest = np.empty(out.size - texts.null_count, np.int32)
            if rest.size:
                self._number_arrow(texts.drop_null(), rest)
            out[~is_null], out[is_null] = rest, self.add_one(None)
            return
        entries = utf8_entries(*key_columns.utf8_of(texts))
        self.look_up(*entries, lambda rows: texts.take(rows).to_pylist(), out, True)

    def _number_coded(self, column: Coded, out: Array) -> None:
        codes, categories = column
        # Batches that are cut from one column share its categories, and so what the codes mean.
        if self._coded is None or self._coded[0] is not categories:
            self._coded = categories, np.full(len(categories) + 1, -1, np.int32)
        numbers = self._coded[1]  # by code, with that of null last, and -1 for those not yet met
        out[:] = codes
        if _renumber(out, numbers) >= 0:
            return
        unmet = np.flatnonzero(out < 0)
        new = np.flatnonzero(np.bincount(codes[unmet].astype(np.intp) + 1)) - 1
        if new[0] < 0:
            numbers[-1], new = self.add_one(None), new[1:]
        if new.size:
            values = key_columns.taken(key_columns.as_column("by", categories), new)
            found = np.empty(new.size, np.int32)
            try:
                self.number(values, found)
            except _NotAKeyError as bad:
                bad.row = int(np.argmax(codes == new[bad.row]))
                raise
            numbers[new] = found
            self._coded = categories, numbers  # The categories may have been coded themselves.
        out[unmet] = numbers[codes[unmet]]


def _kept_positions(name: str, column: Column, rows: Rows) -> Array | None:
    """The flat position in the column of each kept row's key; None if it can serve as it is."""
    shape = key_columns.shape_of(column)
    if not shape or (shape == rows.layout.rows and len(shape) == 1):
        return rows.kept if shape else None
    try:
        return rows.spread(name, np.arange(np.prod(shape)).reshape(shape))
    except InputError as error:
        if name != "by":
            raise
        raise InputError(f"{error}, and {_SEVERAL}") from None


def _plain(array: Array, rows: Array, zone: Any = None) -> list[Key]:
    """The keys in these rows of an array."""
    some = array[rows]
    # Times and spans of time in some units would come out of tolist() as bare integers.
    given = [*some] if some.dtype.kind in "mM" else some.tolist()
    if some.dtype.kind in "biuU" or PLAIN_TYPES.issuperset(map(type, given)):
        return given
    keys = [*map(plain_key, given)]
    for at, key in enumerate(keys):
        if not is_plain_key(key):
            raise _NotAKeyError(given[at], int(rows[at]))
    if zone:
        return [
            key and datetime.fromisoformat(key.isoformat()).replace(tzinfo=zone) for key in keys
        ]
    return keys


@kernel
def _renumber(out: Array, numbers: Array) -> int:
    """Replace each by the number at that position. Gives a negative value if any is negative."""
    signs = np.int32(0)
    for i in range(out.size):
        out[i] = number = numbers[out[i]]
        signs |= number
    return int(signs)
