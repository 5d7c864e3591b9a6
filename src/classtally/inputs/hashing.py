"""A hash table that numbers the distinct entries of a NumPy array in the order that they come.

It uses open addressing, and hashes an entry's bytes eight at a time, so one kernel serves numbers
and fixed-width text.
"""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy.lib.stride_tricks import as_strided

from classtally.inputs.arrays import for_kernel
from classtally.kernels import Array, kernel

_GOLDEN = 0x9E3779B97F4A7C15
_BYTE, _CHARACTER = np.dtype(np.uint8), np.dtype(np.uint32)
# So few that the next rows arrive from memory while these are looked up.
_BLOCK_ROWS = 64


class Table:
    """A hash table for up to `room` distinct entries of the dtype of `like`."""

    def __init__(self, like: Array, room: int, slots_per_entry: int) -> None:
        # NumPy gives a character four bytes, but most text needs one.
        is_narrow = like.dtype.kind == "U" and for_kernel(like).view(_CHARACTER).max() < 256
        self._unit = _CHARACTER if is_narrow else _BYTE
        words = (like.itemsize // self._unit.itemsize + 7) // 8
        self._slots = np.full(1 << (room * slots_per_entry).bit_length(), -1, np.int32)
        # Each entry's last word and the row that it first came in; and its other words, if any.
        self._tails = np.empty((2, room), np.uint64)
        self._heads = np.empty((room, words - 1), np.uint64) if words > 1 else None
        self._count = 0

    def number(self, array: Array, out: Array | None = None) -> Array | None:
        """Each entry's number, new ones getting the next; None if one does not fit."""
        units = for_kernel(array).view(self._unit)
        numbers = np.empty(array.size, np.int32) if out is None else out
        count = _number(units, self._slots, self._tails, self._heads, self._count, numbers)
        if count < 0:
            return None
        self._count = count
        return numbers

    def first_rows(self) -> Array:
        return self._tails[1, : self._count].astype(np.intp)


@kernel
def _number(
    units: Array, slots: Array, tails: Array, heads: Array | None, count: int, numbers: Array
) -> int:
    """Gives how many entries there now are, or -1. `slots` has a power of two of them."""
    width, step = units.size // numbers.size, min(_BLOCK_ROWS, numbers.size)
    last = 0 if heads is None else heads.shape[1]
    block = np.zeros(step * width // 8 + 2, np.uint64)
    narrowed, words = block.view(np.uint8), as_strided(block, (step, last + 1), (width, 8))
    narrowed[:width] = 255
    own_bytes = block[last]  # A row's last word runs on into the next row.
    mask = np.uint64(slots.size - 1)
    shift = np.uint64(leading_zeros(mask))
    for start in range(0, numbers.size, step):
        some, out = units[start * width : (start + step) * width], numbers[start : start + step]
        bits = units.dtype.type(0)
        for i in range(some.size):
            narrowed[i] = some[i]
            bits = units.dtype.type(bits | some[i])
        if bits > 255:
            return -1
        for row in range(out.size):
            mixed = tail = words[row, np.uint64(last)] & own_bytes
            for word in range(last):
                mixed = _mixed(mixed) + words[row, word]
            slot = _mixed(mixed) >> shift
            at = slots[slot]
            while at >= 0:
                same = tails[0, np.uint32(at)] == tail
                if heads is not None:
                    for word in range(last):
                        if heads[np.uint32(at), word] != words[row, word]:
                            same = False
                            break
                if same:
                    break
                slot = (slot + np.uint64(1)) & mask
                at = slots[slot]
            if at < 0:
                if count == tails.shape[1]:
                    return -1
                slots[slot] = at = np.int32(count)
                tails[0, count], tails[1, count] = tail, start + row
                if heads is not None:
                    for word in range(last):
                        heads[count, word] = words[row, word]
                count += 1
            out[row] = at
    return count


@kernel
def _mixed(word: np.uint64) -> np.uint64:
    return (word ^ word >> np.uint64(32)) * np.uint64(_GOLDEN)
