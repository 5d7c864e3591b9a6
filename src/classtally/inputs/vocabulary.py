"""Label encoding: from the strings, numbers or bools that users pass to class positions."""

import reprlib
from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import as_array
from classtally.inputs.batch import IGNORED, UNKNOWN
from classtally.inputs.distinct import factorize_array, factorize_column
from classtally.kernels import Array, for_kernel, kernel, parallel_map, thread_shares
from classtally.settings import Name

_MAX_TABLE_SPAN = 1 << 16
_THREADED_SIZE = 1 << 19
KERNEL_DTYPES = frozenset(map(np.dtype, "?bhilqBHILQfd"))


class Vocabulary:
    """A tally's classes, and the labels to ignore. Beside text names, a number is a position."""

    def __init__(self, names: Sequence[Name], ignored: Sequence[int | str]) -> None:
        self.names = names
        self.ignored = ignored
        self.dtype = np.dtype(np.int8 if len(names) <= 127 else np.int32)
        self._all_text = all(isinstance(name, str) for name in names)
        self.numbers_are_positions = (
            isinstance(names, range) or self._all_text or tuple(names) == (False, True)
        )
        # A name that reads as another class's position makes a number mean two things.
        spelled = map(_spelled_number, names) if self._all_text else ()
        self._clash = next(
            (names[at] for at, n in enumerate(spelled) if n != at and 0 <= n < len(names)), None
        )
        self.ignored_numbers = [label for label in ignored if isinstance(label, int)]

    def encode(self, name: str, given: Any, width: int = 0) -> tuple[Array, int]:
        """A new array of class positions, IGNORED or UNKNOWN; and the lowest of these, or 0."""
        if factors := factorize_column(given):
            return self._encode_distinct(name, *factors)
        values = as_array(name, given, width)
        if values.dtype not in KERNEL_DTYPES:
            if values.dtype.kind not in "iufV" or values.dtype.names:
                return self._encode_objects(name, values)
            values = values.astype(np.int64 if values.dtype.kind in "iu" else np.float64)
        if values.size:
            self.check_numbers(name)
        if self.numbers_are_positions:
            first, *others = self.ignored_numbers or [0]  # 0 is a class, so it has no effect.
            codes, lowest = _locate(values, 0, len(self.names), first, self.dtype)
            if not others or lowest != UNKNOWN:
                return codes, lowest
        else:
            codes, others = self._encode_numbers(values), self.ignored_numbers
        if others:
            np.putmask(codes, np.isin(values, others, kind="sort"), IGNORED)
        return codes, int(codes.min(initial=0))

    def check_numbers(self, name: str) -> None:
        """Refuse labels that are numbers, if a number could mean two classes."""
        if self._clash is not None:
            raise self._ambiguity(name)

    def remedy(self) -> str:
        """What to say of an unknown label."""
        names = self.names
        shown = f"0 to {len(names) - 1}" if isinstance(names, range) else reprlib.repr(list(names))
        positions = " or their positions" if self._all_text else ""
        return (
            f"which is not among the classes ({shown}){positions}; declare it in classes=, or drop "
            "such rows with ignore= or mask="
        )

    @cached_property
    def _codes(self) -> dict[Any, int]:
        codes: dict[Any, int] = {name: position for position, name in enumerate(self.names)}
        if self._all_text and self._clash is None:
            codes.update((position, position) for position in range(len(self.names)))
        return codes | dict.fromkeys(self.ignored, IGNORED)

    @cached_property
    def sorted_numbers(self) -> tuple[Array, Array]:
        """The names that are numbers, in order, and their positions."""
        keys = sorted(name for name in self.names if not isinstance(name, str))
        return np.array(keys, np.int64), np.array([self._codes[key] for key in keys], self.dtype)

    @cached_property
    def _number_table(self) -> Array | None:
        """The code of each number from the lowest name on, if they lie close together."""
        keys, codes = self.sorted_numbers
        if int(keys[-1]) - int(keys[0]) >= _MAX_TABLE_SPAN:
            return None
        table = np.full(keys[-1] - keys[0] + 2, UNKNOWN, self.dtype)
        table[keys - keys[0]] = codes
        return np.append(table, np.array(UNKNOWN, self.dtype))

    def _encode_numbers(self, values: Array) -> Array:
        keys, table = self.sorted_numbers[0], self._number_table
        if table is None:
            return _search(*self.sorted_numbers, values.ravel()).reshape(values.shape)
        first = int(keys[0])
        offsets, _ = _locate(values, first, len(table) - 2, first, np.dtype(np.int32))
        return table.take(offsets.ravel()).reshape(values.shape)

    def _encode_objects(self, name: str, values: Array) -> tuple[Array, int]:
        try:
            indices, distinct = factorize_array(values.ravel())
        except TypeError as error:
            raise InputError(
                f"{name} must hold one label an entry ({error}); for several labels a row, give "
                "Multilabel a matrix of 0 and 1"
            ) from error
        codes, lowest = self._encode_distinct(name, indices, distinct)
        return codes.reshape(values.shape), lowest

    def _encode_distinct(self, name: str, indices: Array, distinct: list[Any]) -> tuple[Array, int]:
        """Encode labels that are given as indices into `distinct`, with -1 for a null."""
        table = [*map(self._codes.get, distinct, repeat(UNKNOWN)), UNKNOWN]
        if self._clash is not None:
            unknown = (
                value for value, code in zip(distinct, table, strict=False) if code == UNKNOWN
            )
            if any(isinstance(value, int | np.integer) for value in unknown):
                raise self._ambiguity(name)
        codes = np.array(table, self.dtype).take(indices)
        return codes, int(codes.min(initial=0))

    def _ambiguity(self, name: str) -> InputError:
        return InputError(
            f"{name} are numbers, but classes has the text name {self._clash!r}, so a number could "
            f"be a name or a position; pass {name} as strings, or declare classes as integers"
        )


def _spelled_number(name: Name) -> float:
    text = str(name).strip().lower()
    try:
        return float({"false": "0", "true": "1"}.get(text, text))
    except ValueError:
        return -1


def _search(keys: Array, codes: Array, values: Array) -> Array:
    at = np.minimum(keys.searchsorted(values), keys.size - 1)
    found: Array = codes.take(at)
    found[keys.take(at) != values] = UNKNOWN
    return found


def _locate(
    values: Array, first: int, count: int, ignore: int, dtype: np.dtype[Any]
) -> tuple[Array, int]:
    codes = np.empty(values.shape, dtype)
    values, flat = for_kernel(values), codes
    if values.ndim != 1:
        values, flat = values.ravel(), codes.ravel()
    if len(flat) < _THREADED_SIZE:
        return codes, find_offsets(values, first, count, ignore, flat)
    lowest = parallel_map(
        lambda share: find_offsets(values[share], first, count, ignore, flat[share]),
        thread_shares(len(flat), len(flat)),
        len(flat),
    )
    return codes, min(lowest)


@kernel
def _whole_or_minus_one(value: Any) -> int:
    if isinstance(value, (np.float32, np.float64)):
        whole = np.int32(value if (value >= 0) & (value < 2**30) else -1)
        return int(whole) if whole == value else -1
    return int(np.int64(value))


@kernel
def find_offsets(values: Array, first: int, count: int, ignore: int, out: Array) -> int:
    """Write each value's offset within `range(first, first + count)`; return the lowest code."""
    # Most batches are wholly in range, and this first loop finds that out much the faster.
    stray = 0
    for i in range(values.size):
        offset = _whole_or_minus_one(values[i]) - first
        out[i] = offset
        stray |= offset | (count - 1 - offset)
    if stray >= 0 and first >= 0:
        return 0
    lowest = np.int32(0)
    for i in range(values.size):
        value = values[i]
        whole = np.int64(value) if (value >= first) & (value < first + count) else np.int64(first)
        other = IGNORED if value == ignore else UNKNOWN
        code = np.int32(whole - first if whole == value else other)
        out[i] = code
        lowest = min(lowest, code)
    return int(lowest)
