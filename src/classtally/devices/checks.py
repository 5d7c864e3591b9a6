"""Which rows of a block are kept, and which the host's reader would refuse."""

from typing import NamedTuple

import torch
from torch import Tensor

from classtally.devices.aligned import Aligned
from classtally.devices.rows import Summary, encode, summarise, widened
from classtally.inputs.batch import IGNORED, UNKNOWN
from classtally.inputs.reader import MAX_WEIGHT
from classtally.inputs.scores import valid_range
from classtally.inputs.vocabulary import Vocabulary
from classtally.settings import Settings


class Checked(NamedTuple):
    """Rows that are not kept hold anything."""

    codes: Tensor
    scores: Tensor | None  # Binary's have one column
    predictions: Tensor | None  # as codes
    weights: Tensor | None  # float64
    summary: Summary | None  # of multiclass scores
    are_kept: Tensor
    are_wrong: Tensor


def check(settings: Settings, vocabulary: Vocabulary, block: Aligned) -> Checked:
    labels, scores, predictions, weights, mask = block
    codes, summary = encode(vocabulary, labels), None
    are_used, are_wrong = codes != IGNORED, codes == UNKNOWN
    if predictions is not None:
        predictions = encode(vocabulary, predictions)
        are_wrong |= predictions < 0
    if scores is not None and settings.task == "multiclass":
        summary = summarise(settings, codes, scores)
        best = summary.best
        are_wrong |= ~(best.isfinite() if settings.has_softmax else _are_valid(settings, best))
    elif scores is not None:
        scores = widened(scores)
        are_valid = _are_valid(settings, scores)
        if scores.shape[-1] > settings.columns:
            positive = scores[..., 1:]
            scores = positive - scores[..., :1] if settings.score_type == "logit" else positive
            are_valid &= ~scores.isnan()
        are_wrong |= ~(are_valid.all(-1) if settings.task == "binary" else are_valid)
    if mask is not None:
        are_used &= mask != 0
    are_wrong &= are_used
    if settings.task == "multilabel":
        codes = codes.where(are_used, IGNORED)
        are_used, are_wrong = are_used.any(-1), are_wrong.any(-1)
    if weights is not None:
        weights = weights.double()
        are_used &= weights != 0
        are_wrong = are_used & (are_wrong | ~((weights > 0) & (weights <= MAX_WEIGHT)))
    if mask is not None and mask.dtype != torch.bool:
        are_unclear = ~(mask >= 0) | (mask != mask.floor())
        are_wrong |= are_unclear.any(-1) if settings.task == "multilabel" else are_unclear
    return Checked(codes, scores, predictions, weights, summary, are_used & ~are_wrong, are_wrong)


def _are_valid(settings: Settings, scores: Tensor) -> Tensor:
    lowest, highest = valid_range(settings)
    return (scores >= lowest) & (scores <= highest)
