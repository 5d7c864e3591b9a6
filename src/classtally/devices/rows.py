"""What a device finds out about each row: its label's position, and a summary of its scores."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from classtally.devices.blocks import blocks, rows_per_block
from classtally.devices.transfer import to_device
from classtally.inputs.batch import IGNORED, UNKNOWN
from classtally.inputs.reduced import FIELDS
from classtally.inputs.scores import valid_range
from classtally.inputs.vocabulary import Vocabulary
from classtally.settings import Settings


class Summary(NamedTuple):
    """Multiclass scores, reduced as in `inputs.reduced.FIELDS`. What no setting needs is None."""

    top: Tensor
    above: Tensor | None
    tied: Tensor | None
    best: Tensor
    own: Tensor | None
    others: Tensor | None
    squares: Tensor | None


def encode(vocabulary: Vocabulary, labels: Tensor) -> Tensor:
    """Class positions, IGNORED or UNKNOWN, as `Vocabulary.encode` gives them."""
    numbers = labels.long()
    if vocabulary.numbers_are_positions:
        codes = numbers.where((numbers >= 0) & (numbers < len(vocabulary.names)), UNKNOWN)
    else:
        names, positions = (to_device(each, labels.device) for each in vocabulary.sorted_numbers)
        at = torch.searchsorted(names, numbers.contiguous()).clamp(max=len(names) - 1)
        codes = positions[at].long().where(names[at] == numbers, UNKNOWN)
    for label in vocabulary.ignored_numbers:
        codes = codes.masked_fill(numbers == label, IGNORED)
    return codes.where(numbers == labels, UNKNOWN) if labels.is_floating_point() else codes


def summarise(settings: Settings, codes: Tensor, scores: Tensor) -> Summary:
    scores = scores.half() if scores.itemsize == 1 else scores  # 8-bit floats have few operations.
    best, top = scores.max(-1)  # It stops at a NaN, and the first column wins a tie.
    best = widened(best)
    above = tied = own = others = squares = None
    if settings.top_k or settings.calibration:
        own = scores.gather(-1, codes.clamp(min=0)[..., None])
    if settings.top_k and own is not None:
        above = (scores > own).sum(-1, dtype=torch.int32)
        tied = (scores == own).sum(-1, dtype=torch.int32) - 1
    if settings.calibration:
        if settings.has_softmax:
            shares = (scores - best[..., None]).exp_()
        else:
            shares = widened(scores).clamp(0, 1)
        # Beside the top's share, the others' would be rounded away.
        shares.scatter_(-1, top[..., None], 0)
        others, squares = shares.sum(-1), torch.linalg.vector_norm(shares, dim=-1) ** 2
    if settings.score_type == "probability":
        least, at = scores.min(-1)
        is_wrong = widened(least) < valid_range(settings)[0]
        best, top = least.where(is_wrong, best), at.where(is_wrong, top)
    return Summary(top, above, tied, best, None if own is None else own[..., 0], others, squares)


def reduce_rows(settings: Settings, codes: Tensor, scores: Tensor) -> Tensor:
    """The values of `ReducedScores`, for scores that have their classes last."""
    dtype = torch.float64 if scores.dtype == torch.float64 else torch.float32
    values = scores.new_empty((*codes.shape, len(FIELDS)), dtype=dtype)
    for block in blocks(codes.shape, rows_per_block(settings.columns)) if codes.numel() else ():
        fields = codes[block], *summarise(settings, codes[block], scores[block])
        absent = torch.full_like(fields[0], np.nan, dtype=dtype)
        values[block] = torch.stack([absent if f is None else f.to(dtype) for f in fields], -1)
    return values


def widened(scores: Tensor) -> Tensor:
    """The scores in the precision that the host would hold them in."""
    return scores if scores.dtype == torch.float64 else scores.float()
