"""Cutting a batch into blocks of rows, so that the working memory on the device stays small."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

# Reducing takes up to 12 bytes a score and 100 a row, and binning 60 a score.
BLOCK_SCORES = 1 << 26
BLOCK_ROWS = 1 << 22
BINNED_BLOCK_SCORES = 1 << 24

Block = tuple[slice, ...]


def blocks(shape: Sequence[int], most: int) -> Iterator[Block]:
    """Indices that cover a shape in order, each with at most `most` entries. All give views."""
    axis = next(at for at in range(len(shape)) if math.prod(shape[at + 1 :]) <= max(most, 1))
    step = max(most // math.prod(shape[axis + 1 :]), 1)
    step = math.ceil(shape[axis] / math.ceil(shape[axis] / step))  # Even, so that none is tiny.
    for *outer, start in product(*map(range, shape[:axis]), range(0, shape[axis], step)):
        yield *(slice(at, at + 1) for at in outer), slice(start, start + step)


def rows_per_block(columns: int, is_binned: bool = False) -> int:
    return min((BINNED_BLOCK_SCORES if is_binned else BLOCK_SCORES) // columns, BLOCK_ROWS)
