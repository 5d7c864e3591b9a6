"""The arguments of `update` as views on one device, with the same row axes and the classes last."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from classtally.devices.transfer import to_device
from classtally.inputs.shapes import Layout, find_layout
from classtally.settings import Settings


class Aligned(NamedTuple):
    """Scores always have the class axis. So do the labels and predictions of a Multilabel."""

    labels: Tensor
    scores: Tensor | None
    predictions: Tensor | None
    weights: Tensor | None
    mask: Tensor | None  # like the labels

    def mapped(self, change: Callable[[Tensor], Tensor]) -> Aligned:
        labels, *others = self
        return Aligned(change(labels), *(None if each is None else change(each) for each in others))

    def part(self, index: Any) -> Aligned:
        return self.mapped(lambda tensor: tensor[index])


class _UnusualError(Exception):
    """The arguments are in a form that only the host reads, or can explain."""


def align(settings: Settings, arguments: Mapping[str, Any], device: torch.device) -> Aligned | None:
    """The arguments as views; None if they are unusual, such as text or one-hot labels."""
    try:
        tensors = {name: _as_tensor(arguments[name], device) for name in Aligned._fields}
        return _aligned(settings, arguments["class_axis"], **tensors)
    except _UnusualError:
        return None


def _aligned(
    settings: Settings,
    class_axis: int | None,
    labels: Any,
    scores: Any,
    predictions: Any,
    weights: Any,
    mask: Any,
) -> Aligned:
    name, other = ("predictions", predictions) if scores is None else ("scores", scores)
    layout = find_layout(settings, (*labels.shape,), (*other.shape,), name, class_axis)
    rows, count = layout.rows, len(settings.classes)
    may_be_one_hot = layout.axis is None and len(rows) > 1 and count in (rows[1], rows[-1])
    if not rows or (may_be_one_hot and class_axis is None):
        raise _UnusualError
    if scores is not None:
        scores = scores[..., None] if layout.axis is None else scores.movedim(layout.axis, -1)
        has_no_margin = settings.score_type == "raw" and scores.shape[-1] > settings.columns
        if has_no_margin or not scores.is_floating_point():
            raise _UnusualError
    if weights is not None:
        if not weights.ndim:
            weights = labels.new_ones(rows[:1], dtype=torch.float64) * weights
        if weights.shape == rows[:1]:
            weights = weights.reshape(-1, *[1] * (len(rows) - 1)).expand(rows)
        weights = _repeated(layout, weights)
    if settings.task != "multilabel":
        mask = None if mask is None else _repeated(layout, mask)
        return Aligned(
            _per_row(layout, labels), scores, _per_row(layout, predictions), weights, mask
        )
    if mask is not None and mask.shape != labels.shape:
        mask = _repeated(layout, mask)[..., None].expand(*rows, count)
    elif mask is not None:
        mask = _per_entry(layout, count, mask)
    labels, predictions = (_per_entry(layout, count, each) for each in (labels, predictions))
    return Aligned(labels, scores, predictions, weights, mask)


def _as_tensor(given: Any, device: torch.device) -> Tensor | None:
    if given is None:
        return None
    if isinstance(given, Tensor) and not given.is_complex():
        return to_device(given, device)
    is_plain = type(given) in (np.ndarray, list, int, float)
    if not is_plain or (array := np.asarray(given)).dtype.char not in "?bBhilqefd":
        raise _UnusualError
    return to_device(array.astype(array.dtype.char, copy=False), device)


def _per_row(layout: Layout, tensor: Any) -> Any:
    if tensor is not None and not layout.is_per_row((*tensor.shape,)):
        raise _UnusualError
    return None if tensor is None else tensor.reshape(layout.rows)


def _per_entry(layout: Layout, count: int, tensor: Any) -> Any:
    if tensor is not None and tensor.shape != layout.with_classes(count):
        raise _UnusualError
    return None if tensor is None else tensor.movedim(layout.axis, -1)


def _repeated(layout: Layout, tensor: Tensor) -> Any:
    """One value a row, as `Layout.by_row` gives it."""
    return (
        tensor.expand(layout.rows) if layout.repeats((*tensor.shape,)) else _per_row(layout, tensor)
    )
