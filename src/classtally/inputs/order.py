"""Whether values are in order already, so that sorting them can be skipped."""

from classtally.kernels import Array, kernel


@kernel
def directions(values: Array) -> tuple[bool, bool]:
    """Whether they ever rise, and whether they ever fall."""
    rises = falls = False
    for start in range(0, values.size, 256):
        block = values[start : start + 257]
        for i in range(block.size - 1):  # No early exit, so that it runs on vectors.
            rises |= block[i] < block[i + 1]
            falls |= block[i] > block[i + 1]
        if rises and falls:
            break
    return rises, falls
