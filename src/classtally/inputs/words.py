"""An array's entries as machine words, which are quick to hash and compare."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from classtally.inputs.arrays import for_kernel
from classtally.kernels import Array, kernel

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_BLOCK_BYTES = 1 << 12


def as_words(array: Array) -> Array:
    """Each entry of a flat array as an unsigned integer, or as a column of them.

    Among arrays of one dtype whose words have the same width, equal words mean equal entries.
    """
    array, size = for_kernel(array), array.itemsize
    if size in _UNSIGNED:
        return array.view(_UNSIGNED[size])
    # NumPy gives a character four bytes, but most text needs one.
    words = _packed(array.view(_UNSIGNED[4]), size // 4) if array.dtype.kind == "U" else None
    if words is None:
        words = _packed(array.view(_UNSIGNED[1]), size)
    return words.ravel() if len(words) == 1 else words


@kernel
def _packed(units: Array, width: int) -> Array | None:
    """Each `width` units as bytes, padded to whole words; None if a unit does not fit in a byte."""
    rows, count = units.size // width, (width + 7) // 8
    words = np.empty((count, rows), np.uint64)
    step = min(_BLOCK_BYTES // width + 1, rows)
    block = np.zeros(step * width // 8 + 2, np.uint64)
    narrowed, overlapping = block.view(np.uint8), as_strided(block, (count, step), (8, width))
    narrowed[:width] = 255
    masks = block[:count].copy()  # A row's last word runs on into the next row.
    for start in range(0, rows, step):
        some = units[start * width : (start + step) * width]
        bits = units.dtype.type(0)
        for i in range(some.size):
            narrowed[i] = some[i]
            bits = units.dtype.type(bits | some[i])
        if bits > 255:
            return None
        for word in range(count):
            mask, out = masks[word], words[word, start : start + step]
            for row in range(out.size):
                out[row] = overlapping[word, row] & mask
    return words
