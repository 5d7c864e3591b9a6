"""A growing hash table that numbers the distinct entries of arrays in the order that they come.

It uses open addressing: `slots` holds the entries' numbers, and other arrays what each entry is.
An entry of up to eight bytes is one 64-bit word. A longer one, such as text, is hashed to one word,
and its own words are kept as well, to tell apart two that have the same hash.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy.lib.stride_tricks import as_strided

from classtally.inputs.prefetch import CACHED_BYTES, ROWS_AHEAD, ahead, prefetch
from classtally.kernels import Array, for_kernel, inner_kernel, kernel, parallel_map, thread_shares

_GOLDEN = 0x9E3779B97F4A7C15
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_FIRST_ROWS = 1 << 14  # looked up at once, however few entries it has
_SHARED_ROWS = 1 << 19  # looked up by all threads, before one adds those that are new
# The rows of `HashIndex._entries`. For text they also say how long it is, and where its words are.
_WORD, _FIRST_ROW, _LENGTH, _START = range(4)


class Texts(NamedTuple):
    """Entries of any length, one after another in `data`, which `padded` has made."""

    data: Array
    bounds: Array | None  # the byte at which each begins, and the last ends; or else
    width: int  # the bytes in each, of which zeros at the end do not count


def padded(units: Array) -> tuple[Array, bool]:
    """The low byte of each unit, with room to read whole words; and whether no other was set."""
    data = np.empty(units.size // 8 + 2, np.uint64)
    return data, _narrow(for_kernel(units), data) < 256


def as_entries(array: Array) -> tuple[Hashable, Array | Texts]:
    """A flat array's entries. Those of one kind, which comes first, may share an index."""
    whole = np.ascontiguousarray(array)
    if array.dtype.kind == "U":  # NumPy gives a character four bytes, but most text needs one.
        units, width = for_kernel(whole.view(np.uint32)), array.itemsize // 4
        if width <= 8 and _as_words(units, width, words := np.empty(array.size, np.uint64)):
            return "short text", words
        data, is_narrow = padded(units)
        if is_narrow:
            return "narrow text", Texts(data, None, width)
    elif array.itemsize in _UNSIGNED:
        return array.dtype, whole.view(_UNSIGNED[array.itemsize])
    return array.dtype.str[:2], Texts(padded(whole.view(np.uint8))[0], None, array.itemsize)


def utf8_entries(text: Array, bounds: Array) -> tuple[Hashable, Array | Texts]:
    """As `as_entries`, of UTF-8 bytes and the int64 `bounds` of each entry in them."""
    data, count = padded(text)[0], bounds.size - 1
    if text.size <= 8 * count and _utf8_as_words(data, bounds, words := np.empty(count, np.uint64)):
        return "short UTF-8", words
    return "UTF-8", Texts(data, bounds, 0)


class HashIndex:
    """Numbers entries of one kind: arrays of one dtype of 1, 2, 4 or 8 bytes, or else `Texts`."""

    def __init__(self, of_texts: bool) -> None:
        self.count = 0
        self._entries = np.zeros((4 if of_texts else 2, 0), np.uint64)
        self._words, self._words_used = np.empty(0, np.uint64), 0
        self._grow()

    def number(self, given: Array | Texts, out: Array) -> None:
        """Write each entry's number to `out`. New entries get the next numbers."""
        if isinstance(given, Texts):
            self._number_texts(given, out)
            return
        given, start = for_kernel(given).view(_UNSIGNED[given.itemsize]), 0
        if out.size <= _FIRST_ROWS:
            if _find_words(given, self._slots, self._entries, out):
                self._add(given, np.flatnonzero(out < 0), out)
            return
        while start < out.size:
            stop = start + min(max(start, 16 * self.count, _FIRST_ROWS), _SHARED_ROWS)
            if self._find(given[start:stop], out[start:stop]):
                self._add(given, start + np.flatnonzero(out[start:stop] < 0), out)
            start = stop

    def first_rows(self, since: int = 0) -> Array:
        """For the entries from number `since` on, the row of its array in which each first came."""
        return self._entries[_FIRST_ROW, since : self.count].astype(np.intp)

    def _find(self, given: Array, out: Array) -> bool:
        if out.size < _SHARED_ROWS // 4:
            return _find_words(given, self._slots, self._entries, out)

        def find(share: slice) -> bool:
            return _find_words(given[share], self._slots, self._entries, out[share])

        return any(parallel_map(find, thread_shares(out.size, 4 * out.size), 4 * out.size))

    def _add(self, given: Array, rows: Array, out: Array) -> None:
        while rows.size:
            if self.count == self._entries.shape[1]:
                self._grow()
            done, self.count = _add_words(given, rows, self._slots, self._entries, self.count, out)
            rows = rows[done:]

    def _number_texts(self, given: Texts, out: Array) -> None:
        row = 0
        while row < out.size:
            if self.count == self._entries.shape[1]:
                self._grow()
            held = self._slots, self._entries, self.count, self._words, self._words_used
            arguments: tuple[Any, ...] = *given, row, *held, out
            row, self.count, self._words_used, wanted = _number_texts(*arguments)
            if wanted:
                self._words = np.concatenate((self._words, np.empty(wanted, np.uint64)))

    def _grow(self) -> None:
        room = max(256, self.count * (4 if self.count < 1 << 20 else 2))
        entries = np.zeros((len(self._entries), room), np.uint64)
        entries[:, : self.count] = self._entries
        # While it fits the cache, it is so sparse that a search seldom takes a second step.
        slots = np.full(max(4 * room, min(16 * room, 1 << 18)), -1, np.int32)
        _fill(slots, entries[_WORD, : self.count])
        self._slots, self._entries = slots, entries


@kernel
def mixed(word: np.uint64) -> np.uint64:
    return (word ^ word >> np.uint64(32)) * np.uint64(_GOLDEN)


@kernel
def _home(word: np.uint64, slots: int) -> np.uint64:
    """The slot at which the search for a word starts. Their number is a power of two."""
    return mixed(word) >> np.uint64(leading_zeros(np.uint64(slots - 1)))


@kernel
def _next(slot: np.uint64, slots: int) -> np.uint64:
    return (slot + np.uint64(1)) & np.uint64(slots - 1)


@inner_kernel
def slot_of(word: np.uint64, slots: Array, words: Array) -> np.uint64:
    """The slot that has this word's number, or else the empty one where that belongs."""
    slot = _home(word, slots.size)
    while slots[slot] >= 0 and words[np.uint32(slots[slot])] != word:
        slot = _next(slot, slots.size)
    return slot


@inner_kernel
def _prefetch_search(sooner: np.uint64, later: np.uint64, slots: Array, words: Array) -> None:
    """A search reads a slot and then a word, so those are fetched in two steps."""
    prefetch(slots, _home(later, slots.size))
    prefetch(words, slots[_home(sooner, slots.size)])


@kernel
def _fill(slots: Array, words: Array) -> None:
    for at in range(words.size):
        slot = _home(words[at], slots.size)
        while slots[slot] >= 0:
            slot = _next(slot, slots.size)
        slots[slot] = at


@kernel
def _narrow(units: Array, data: Array) -> int:
    """Gives all the bits that are set in any unit."""
    narrowed, bits = data.view(np.uint8), units.dtype.type(0)
    for i in range(units.size):
        narrowed[i] = units[i]
        bits = units.dtype.type(bits | units[i])
    return int(bits)


@kernel
def _as_words(units: Array, width: int, words: Array) -> bool:
    """Of entries of 1 to 8 characters each. Says whether every character fits a byte."""
    data = np.empty(units.size // 8 + 2, np.uint64)
    if _narrow(units, data) > 255:
        return False
    word_at = as_strided(data, (8 * data.size - 7,), (1,))
    own_bytes = ~np.uint64(0) >> np.uint64(64 - 8 * width)
    for row in range(words.size):
        words[row] = word_at[np.uint64(row * width)] & own_bytes
    return True


@kernel
def _utf8_as_words(data: Array, bounds: Array, words: Array) -> bool:
    """Fill each entry up with bytes of 255, which UTF-8 never has. Says whether all fit a word."""
    word_at, longest = as_strided(data, (8 * data.size - 7,), (1,)), 0
    for row in range(words.size):
        length = bounds[row + 1] - bounds[row]
        longest, half = max(longest, length), np.uint64(4 * length & 63)  # 64 is too long a shift.
        words[row] = word_at[np.uint64(bounds[row])] | ~np.uint64(0) << half << half
    return longest <= 8


@kernel
def _find_words(given: Array, slots: Array, entries: Array, out: Array) -> bool:
    """Write each entry's number, or -1 if it is new. Says whether any is."""
    words, signs = entries[_WORD], np.int32(0)
    for row in range(out.size):
        if slots.nbytes > CACHED_BYTES:
            sooner, later = ahead(given, row), ahead(given, row, 2 * ROWS_AHEAD)
            _prefetch_search(np.uint64(sooner), np.uint64(later), slots, words)
        out[row] = number = slots[slot_of(np.uint64(given[row]), slots, words)]
        signs |= number
    return bool(signs < 0)


@kernel
def _add_words(
    given: Array, rows: Array, slots: Array, entries: Array, count: int, out: Array
) -> tuple[int, int]:
    """Number these rows, until it is full. Gives how many are done, and the count."""
    words, new = entries[_WORD], given[rows].astype(np.uint64)
    for i in range(rows.size):
        _prefetch_search(ahead(new, i), ahead(new, i, 2 * ROWS_AHEAD), slots, words)
        slot = slot_of(new[i], slots, words)
        if slots[slot] < 0:
            if count == words.size:
                return i, count
            slots[slot], words[count], entries[_FIRST_ROW, count] = count, new[i], rows[i]
            count += 1
        out[rows[i]] = slots[slot]
    return rows.size, count


@kernel
def _number_texts(
    data: Array,
    bounds: Array | None,
    width: int,
    first: int,
    slots: Array,
    entries: Array,
    count: int,
    words: Array,
    used: int,
    out: Array,
) -> tuple[int, int, int, int]:
    """Number the rows from `first` on, until it is full.

    Gives the next row, the count, the words used, and how many more words it wants.
    """
    word_at = as_strided(data, (8 * data.size - 7,), (1,))  # by the byte at which it begins
    one, eight = np.uint64(1), np.uint64(8)
    for row in range(np.uint64(first), np.uint64(out.size)):
        if bounds is None:
            start, length = np.uint64(row * np.uint64(width)), np.uint64(width)
        else:
            start, length = np.uint64(bounds[row]), np.uint64(bounds[row + one] - bounds[row])
        # The last word runs on into the next row, so only its own bytes are kept.
        last = (max(length, one) - one) // eight
        spare = np.uint64(32) - np.uint64(4) * (length - eight * last)
        tail = word_at[start + eight * last] & (~np.uint64(0) >> spare >> spare)
        if bounds is None:
            while last and not tail:
                last -= one
                tail = word_at[start + eight * last]
            length = last
        hashed = tail + length
        for i in range(last):
            hashed = mixed(hashed) + word_at[start + eight * i]
        slot = _home(hashed, slots.size)
        while slots[slot] >= 0:
            at = np.uint32(slots[slot])
            # If all else is the same then so is the last word, as no step of the hash loses a bit.
            differ = (entries[_WORD, at] ^ hashed) | (entries[_LENGTH, at] ^ length)
            if not differ:
                for i in range(last):
                    differ |= words[entries[_START, at] + i] ^ word_at[start + eight * i]
                if not differ:
                    break
            slot = _next(slot, slots.size)
        if slots[slot] < 0:
            if count == entries.shape[1]:
                return int(np.int64(row)), count, used, 0
            if used + np.int64(last) > words.size:
                return int(np.int64(row)), count, used, words.size + 256 + int(np.int64(last))
            entries[_WORD, count], entries[_FIRST_ROW, count] = hashed, row
            entries[_LENGTH, count], entries[_START, count] = length, used
            for i in range(last):
                words[used] = word_at[start + eight * i]
                used += 1
            slots[slot] = count
            count += 1
        out[row] = slots[slot]
    return out.size, count, used, 0
