"""Choosing what of a batch crosses from the device to the host, and sending it.

| The batch | What crosses |
|---|---|
| has very many rows, and the tally keeps no exact scores | tables of sums and bins |
| has wide multiclass rows, and the tally keeps no curves | eight numbers a row |
| any other | all of it, in its own precision |
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from classtally.devices import Parcel
from classtally.devices.aligned import Aligned, align
from classtally.devices.blocks import rows_per_block
from classtally.devices.rows import encode, reduce_rows
from classtally.devices.sums import MOST_PATTERNS, Tables, pattern_count
from classtally.devices.transfer import Transfer, plain, to_device
from classtally.errors import InputError
from classtally.inputs.ids import read_ids
from classtally.inputs.key_columns import named_columns
from classtally.inputs.reader import BatchReader
from classtally.inputs.reduced import FIELDS, ReducedScores, check_reducible
from classtally.inputs.rows import Rows
from classtally.inputs.shapes import Layout, find_layout
from classtally.inputs.vocabulary import Vocabulary
from classtally.settings import Settings
from classtally.state.state import State

# Fewer scores than this are copied sooner than the operations that would reduce them are launched.
FEWEST_SCORES = 1 << 19
ROWS_PER_PATTERN = 4
ROWS_PER_BIN = 16


@dataclass
class Summed:
    """A batch as tables: one set for all of it, or one for each image or sequence."""

    tables: list[Tables]
    shape: tuple[int, ...]  # of its rows
    first_wrong: Tensor  # the flat position of that row, or else the number of rows
    wrong_row: list[Tensor | None]  # its labels, scores, predictions, weights and mask

    def states(self, reader: BatchReader, ids: Any, first_id: int) -> list[State]:
        self._check(reader)
        counts = np.array([each.count() for each in self.tables])
        words = first_id + counts.cumsum() - counts
        if ids is not None:
            samples = Rows(Layout(counts.shape, None))
            samples.kept = np.flatnonzero(counts)
            words[samples.kept] = read_ids(ids, samples)
        extra_axes = Rows(Layout(self.shape, None)).has_extra_axes()
        return [each.state(word, extra_axes) for each, word in zip(self.tables, words, strict=True)]

    def _check(self, reader: BatchReader) -> None:
        if (first := int(self.first_wrong)) == math.prod(self.shape):
            return
        index = [*map(int, np.unravel_index(first, self.shape))]
        try:
            labels, scores, predictions, weights, mask = self.wrong_row
            reader.read(labels, scores, predictions, weights, mask, None)
        except InputError as error:
            cause, argument = f"in the row at {index}, {error.cause}", error.argument
            raise InputError(cause, argument=argument, row=index[0], remedy=error.remedy) from None
        raise AssertionError(f"the device refused the row at {index}, and the host does not")


def send(settings: Settings, reader: BatchReader, arguments: Mapping[str, Any]) -> Parcel:
    """Start the work on the device. The caller may then overwrite any of its arguments."""
    given = {name: plain(name, each) for name, each in arguments.items()}
    scores, transfer, summed = given["scores"], Transfer(), None
    output = given["predictions"] if scores is None else scores
    if isinstance(output, Tensor) and output.numel() >= FEWEST_SCORES and not output.is_cpu:
        if scores is not None:
            settings.check_affordable()
        if summed := _summed(settings, reader, given, output.device, transfer):
            given = {name: given[name] for name in given if name not in Aligned._fields}
        elif _is_worth_reducing(settings, given):
            labels, class_axis = given["labels"], given["class_axis"]
            values = reduce_scores(settings, reader.vocabulary, labels, scores, class_axis)
            given["scores"] = ReducedScores(values)
    given = transfer.taken(given)
    states = partial(summed.states, reader, given["ids"]) if summed else None
    return Parcel(given, states, transfer.nbytes, transfer.finish())


def reduce_scores(
    settings: Settings, vocabulary: Vocabulary, labels: Any, scores: Tensor, class_axis: int | None
) -> Tensor:
    """The values of `ReducedScores`, on the scores' device."""
    check_reducible(settings)
    if isinstance(labels, Tensor):
        vocabulary.check_numbers("labels")
        codes = encode(vocabulary, to_device(labels, scores.device))
    else:
        codes = to_device(vocabulary.encode("labels", labels)[0], scores.device).long()
    layout = find_layout(settings, (*codes.shape,), (*scores.shape,), "scores", class_axis)
    if not layout.is_per_row((*codes.shape,)):
        raise layout.mismatch("labels", np.empty(codes.shape, "V0"))
    scores, codes = scores.movedim(layout.axis or 0, -1), codes.reshape(layout.rows)
    return reduce_rows(settings, codes[None], scores[None])[0]


def _is_worth_reducing(settings: Settings, given: Mapping[str, Any]) -> bool:
    labels, scores = given["labels"], given["scores"]
    if settings.task != "multiclass" or settings.bins != "off" or given["predictions"] is not None:
        return False
    is_one_hot = _shape(labels) == scores.shape
    is_wide = settings.columns * scores.itemsize >= 2 * 4 * len(FIELDS)
    return is_wide and scores.is_floating_point() and not is_one_hot


def _summed(
    settings: Settings,
    reader: BatchReader,
    given: Mapping[str, Any],
    device: torch.device,
    transfer: Transfer,
) -> Summed | None:
    """The batch as tables; None unless they can stand for it, and are much smaller."""
    has_scores = given["scores"] is not None
    is_binned = has_scores and settings.bins != "off"
    if (
        pattern_count(settings) > MOST_PATTERNS
        or (is_binned and (isinstance(settings.bins, str) or settings.pairwise))
        or (is_binned and settings.intervals)
        or (has_scores and settings.calibration and settings.task != "multiclass")
        or device.type == "mps"  # It has no float64.
        or (batch := align(settings, given, device)) is None
    ):
        return None
    shape = (*batch.labels.shape[: -1 if settings.task == "multilabel" else None],)
    if (count := _group_count(settings, given, shape)) is None:
        return None
    rows = math.prod(shape) // count
    fewest = max(FEWEST_SCORES // settings.columns, ROWS_PER_PATTERN * pattern_count(settings))
    at_once = min(rows, rows_per_block(settings.columns, is_binned))
    if rows < fewest or (is_binned and at_once < ROWS_PER_BIN * int(settings.bins)):
        return None
    reader.vocabulary.check_numbers("labels")
    tables, firsts = [Tables.like(settings, batch) for _ in range(count)], []
    for at, each in enumerate(tables):
        first = each.add(reader.vocabulary, batch.part(slice(at, at + 1)) if count > 1 else batch)
        firsts.append((first + at * rows).where(first < rows, count * rows))
        each.send(transfer.taken)
    first = torch.stack(firsts).min(0, keepdim=True)[0]
    index = tuple(first // math.prod(shape[at + 1 :]) % shape[at] for at in range(len(shape)))
    row = [*batch.mapped(lambda tensor: tensor[index][0])]
    return Summed(tables, shape, transfer.taken(first), transfer.taken(row))


def _group_count(
    settings: Settings, given: Mapping[str, Any], shape: tuple[int, ...]
) -> int | None:
    """1 if the batch has one key, time and id; its length if each sample has; or else None."""
    columns = named_columns(given["by"]) or {"by": given["by"]}
    shapes = {_shape(each) for each in (*columns.values(), given["at"], given["ids"])} - {()}
    if settings.intervals and given["ids"] is None:
        shapes.add(shape[:1])
    if not shapes:
        return 1
    return shape[0] if shapes == {shape[:1]} and len(shape) > 1 else None


def _shape(given: Any) -> tuple[int, ...]:
    """Found without reading a value."""
    if hasattr(given, "shape"):
        return (*given.shape,)
    if isinstance(given, str | bytes) or not hasattr(given, "__len__"):
        return ()
    return len(given), *(_shape(next(iter(given))) if len(given) else ())
