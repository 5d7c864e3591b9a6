"""Binning on a device, onto the same grid as `state/grid.py`.

A class's scores are sorted, and cut at the places where the bits of two neighbours differ most. A
cell of the grid is the scores that agree in their leading bits, so those places include every edge
between two cells. The pieces have a fixed number, so nothing has to wait to learn their size.
"""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from classtally.kernels import Array, parallel_map
from classtally.state import grid
from classtally.state.grid import NEGATIVES, Bins

_LARGEST = float(np.finfo(np.float32).max)
_SIGN_BIT, _UPPER_BIT = -(1 << 63), 62

# Each piece's lowest and highest score, and the weights of its negatives and its positives.
# Both are (2, classes, pieces).
Pieces = tuple[Tensor, Tensor]


def log_odds(logits: Tensor) -> Tensor:
    """As `state.logits.of_checked`, step for step."""
    logits = logits.double()
    best, top = logits.max(-1, keepdim=True)
    work = logits.scatter(-1, top, -np.inf)
    second = work.amax(-1, keepdim=True)
    work = work.sub_(second.where(second > -np.inf, 0)).exp_()
    others, is_best = work.sum(-1, keepdim=True), logits == best
    work = work.neg_().add_(others).mul_((second - best).exp()).add_(1)
    work = others.clamp(min=1).where(is_best, work).log_()
    odds = (logits - second.where(is_best, best)).sub_(work)
    return odds.clamp(-_LARGEST, _LARGEST).where(odds.isfinite(), odds).float()


def cut(
    scores: Tensor, are_positive: Tensor, weights: Tensor | None, folded: bool, limit: int
) -> Pieces:
    """Cut scores (classes, rows) into pieces, leaving NaN out. `weights` are one a row."""
    scores, order = (scores + 0).sort()  # -0.0 becomes 0.0, and NaN comes last.
    are_positive, (classes, rows) = are_positive.gather(1, order), scores.shape
    # One more piece than `limit`, for the NaNs.
    lasts = _changes(scores, folded).topk(min(limit, rows - 1), sorted=False)[1].sort()[0]
    lasts = torch.nn.functional.pad(lasts, (0, 1), value=rows - 1)
    firsts = torch.nn.functional.pad(lasts[:, :-1] + 1, (1, 0))
    edges = torch.stack((scores.gather(1, firsts), scores.gather(1, lasts)))
    if weights is None:
        so_far = are_positive.flatten().cumsum(0, dtype=torch.int32).view(classes, rows)
        so_far = so_far.gather(1, lasts).flatten()
        positives = so_far.diff(prepend=so_far.new_zeros(1)).view(classes, -1)
        return edges, torch.stack(((lasts + 1 - firsts).int() - positives, positives))
    # Differences of running sums would lose small weights.
    pieces = torch.zeros_like(order).scatter_(1, firsts[:, 1:], 1).cumsum(1)
    sums = weights.new_zeros((classes, 2 * lasts.shape[1]))
    sums.scatter_add_(1, pieces.mul_(2).add_(are_positive), weights[order])
    return edges, sums.view(classes, -1, 2).movedim(-1, 0).contiguous()


def joined(several: Sequence[Pieces], folded: bool, limit: int) -> list[Bins]:
    """On the host: each class's bins, from the pieces of all blocks."""
    arrays = [np.concatenate([each.numpy() for each in two], dtype=float) for two in several]
    merge = partial(grid.merge, folded=folded, limit=limit)

    def bins(pieces: Array) -> Bins:
        is_kept = ~np.isnan(pieces[0]) & pieces[NEGATIVES:].any(0)
        return grid.restore(pieces.compress(is_kept, axis=1), folded)

    def of_class(at: int) -> Bins:
        return reduce(merge, (bins(each[:, at]) for each in arrays), grid.NO_BINS)

    return parallel_map(of_class, range(arrays[0].shape[1]), sum(each.size for each in arrays))


def _changes(scores: Tensor, folded: bool) -> Tensor:
    """The bits in which each score's `grid.code` differs from the next, as numbers to compare."""
    wide = scores.double()
    if folded:
        upper = wide > 0.5
        bits = (wide - 1).where(upper, wide).view(torch.int64) ^ (upper.long() << _UPPER_BIT)
    else:
        bits = wide.view(torch.int64)
    changes, are_nan = (bits[:, 1:] ^ bits[:, :-1]).bitwise_xor_(_SIGN_BIT), scores.isnan()
    return changes.masked_fill_(are_nan[:, 1:] != are_nan[:, :-1], ~_SIGN_BIT)
