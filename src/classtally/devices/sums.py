"""Adding up many rows on a device, into tables that the host turns into a `State`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor

from classtally.devices import bins
from classtally.devices.aligned import Aligned
from classtally.devices.blocks import blocks, rows_per_block
from classtally.devices.checks import Checked, check
from classtally.devices.rows import widened
from classtally.devices.transfer import to_device
from classtally.inputs.batch import IGNORED, Batch, Precision, round_to
from classtally.inputs.vocabulary import Vocabulary
from classtally.settings import Settings
from classtally.state.budget import binning_of
from classtally.state.calibration import GRID, Calibration, row_losses
from classtally.state.histograms import Histograms
from classtally.state.outputs import Outputs
from classtally.state.part import Part
from classtally.state.ranks import Ranks
from classtally.state.replicates import Replicates
from classtally.state.state import State, kept_parts
from classtally.state.unweighted import Unweighted

MOST_PATTERNS = 1 << 17
# An entry of a Binary or Multilabel is ignored, or is a tn, fp, fn or tp.
_OUTCOMES = 5
_LANES, _MOST_CELLS = 256, 1 << 21


def pattern_count(settings: Settings) -> int:
    """How many ways there are for a row's labels and predictions to be."""
    if settings.task == "multiclass":
        return settings.columns**2
    return int(_OUTCOMES ** min(settings.columns, 64))


@dataclass
class Tables:
    """The sums of some rows, each by its name. They lie on the device until they are sent."""

    settings: Settings
    outputs: Outputs
    precision: Precision | None
    own_predictions: bool
    sums: dict[str, Tensor] = field(default_factory=dict)
    pieces: list[bins.Pieces] = field(default_factory=list)

    @classmethod
    def like(cls, settings: Settings, batch: Aligned) -> Tables:
        has_scores, own = batch.scores is not None, batch.predictions is not None
        outputs = Outputs(settings.keeps_scores and has_scores, settings.predicts or own)
        return cls(settings, outputs, _precision(settings, batch.scores), own)

    def add(self, vocabulary: Vocabulary, batch: Aligned) -> Tensor:
        """Add the rows. Gives the flat position of the first wrong one, or else their number."""
        settings, is_multilabel = self.settings, self.settings.task == "multilabel"
        shape = batch.labels.shape[: -1 if is_multilabel else None]
        is_binned = self.outputs.scores and settings.bins != "off"
        start, firsts = 0, []
        for block in blocks(shape, rows_per_block(settings.columns, is_binned)):
            rows = check(settings, vocabulary, batch.part(block))
            self._count(rows)
            if is_binned:
                self._bin(rows)
            is_wrong, at = rows.are_wrong.flatten().view(torch.uint8).max(0)
            firsts.append((at + start).where(is_wrong > 0, math.prod(shape)))
            start += rows.are_wrong.numel()
        return torch.stack(firsts).min()

    def send(self, take: Callable[[Any], Any]) -> None:
        self.sums = take({name: lanes.sum(1) for name, lanes in self.sums.items()})
        self.pieces = take(self.pieces)

    def count(self) -> int:
        """The rows kept. This and `state` are for the host, once the sums have arrived."""
        return int(self.sums["rows"].numpy()[:-1].sum())

    def state(self, word: int, extra_axes: bool) -> State:
        """The state of these rows. `word` is their id, as `inputs.ids` encodes it."""
        settings = self.settings
        sums = {name: table.numpy()[:-1] for name, table in self.sums.items()}
        if not (count := self.count()):
            return State.empty(settings)
        counts = np.array([count])
        weighted = "weights" in sums and bool(sums["unlike 1"].any())
        (seen,) = sums["rows"].nonzero()
        batch = _rows_of(settings, seen, sums.get("weights", sums["rows"])[seen].astype(float))
        parts: dict[type[Part], Any] = {}
        for kind in kept_parts(settings, self.outputs):
            if kind is Ranks:
                parts[kind] = Ranks.of_dense(Ranks.cell_count(settings), sums["ranks"])
            elif kind is Calibration:
                grid = np.column_stack([sums[name] for name in ("grid", "hits", "confidence")])
                stream = np.concatenate((grid.ravel(), sums["log loss"], sums["brier"]))
                parts[kind] = Calibration.of_dense(stream.size, stream)
            elif kind is Histograms:
                binning, empty = binning_of(settings, counts, count), Histograms.empty(settings)
                own = (*bins.joined(self.pieces, empty.folded, binning.limit),)
                parts[kind] = Histograms(empty.width, empty.folded, binning, (), {0: (own,)})
            elif kind is Replicates:
                labels = batch.labels.reshape(seen.size, -1)
                parts[kind] = Replicates.of_one_id(
                    settings, word, labels, sums["rows"][seen], parts
                )
            else:
                parts[kind] = kind.of_batch(settings, batch, np.array([seen.size]))
        if weighted:
            counted = replace(batch, weights=sums["rows"][seen].astype(float))
            parts[Unweighted] = Unweighted.of_batch(settings, counted, np.array([seen.size]))
        precision = self.precision if Histograms in parts else None
        facts = weighted, self.own_predictions, precision
        return State(settings, counts, count, self.outputs, parts, *facts, extra_axes=extra_axes)

    def _count(self, rows: Checked) -> None:
        settings, weights, summary = self.settings, rows.weights, rows.summary

        def add(name: str, size: int, cells: Tensor, values: Tensor | None) -> None:
            self._add_at(name, size, cells.where(rows.are_kept, size), values)

        patterns, first = self._patterns(rows), rows.codes.new_zeros(())
        add("rows", pattern_count(settings), patterns, None)
        if weights is not None:
            add("weights", pattern_count(settings), patterns, weights)
            add("unlike 1", 1, (weights == 1).long(), None)
        if summary is None:
            return
        if summary.above is not None and summary.tied is not None:
            ranks, size = (
                summary.above * settings.columns + summary.tied,
                Ranks.cell_count(settings),
            )
            add("ranks", size, ranks.long().clamp(0, size), weights)
        if settings.calibration:
            hits, sums = summary.top == rows.codes, (each.double() for each in summary[3:])  # type: ignore[union-attr]
            confidences, losses, errors = row_losses(torch, settings.has_softmax, hits, *sums)
            edges = to_device(np.arange(1, GRID) / GRID, hits.device)
            cells = torch.bucketize(confidences.contiguous(), edges)
            weights = torch.ones_like(losses) if weights is None else weights
            for name, values in ("grid", 1), ("hits", hits), ("confidence", confidences):
                add(name, GRID, cells, weights * values)
            add("log loss", 1, first, weights * losses)
            add("brier", 1, first, weights * errors)

    def _patterns(self, rows: Checked) -> Tensor:
        """Each row's labels and predictions as one number, which `_rows_of` takes apart."""
        settings, predicted = self.settings, rows.predictions
        if settings.task == "multiclass":
            top = rows.summary.top if predicted is None else predicted  # type: ignore[union-attr]
            return top.add(rows.codes, alpha=settings.columns)
        outcomes = 2 * rows.codes + 1
        if predicted is not None:
            outcomes += predicted
        elif settings.threshold is not None and rows.scores is not None and self.precision:
            cuts = to_device(round_to(self.precision, settings.threshold), outcomes.device)
            outcomes += (rows.scores >= cuts).reshape(outcomes.shape)
        if settings.task == "binary":
            return outcomes
        digits = to_device(_OUTCOMES ** np.arange(settings.columns), outcomes.device)
        return (outcomes.where(rows.codes >= 0, 0) * digits).sum(-1)

    def _add_at(self, name: str, size: int, cells: Tensor, values: Tensor | None) -> None:
        """Add each value, or 1, to its cell. Cell `size` takes those that are left out.

        Neighbouring rows often fall in one cell and would wait for each other, so each cell has
        several lanes, which they take in turn.
        """
        cells = cells.flatten()
        if values is None:
            values = cells.new_ones((), dtype=torch.int32).expand(cells.shape)
        if name not in self.sums:
            self.sums[name] = values.new_zeros(size + 1, min(_LANES, _MOST_CELLS // size))
        table, values = self.sums[name], values.flatten()
        whole = len(cells) - len(cells) % table.shape[1]
        for part, width in (slice(whole), table.shape[1]), (slice(whole, None), len(cells) - whole):
            if cells[part].numel():
                table.scatter_add_(0, cells[part].view(-1, width), values[part].view(-1, width))

    def _bin(self, rows: Checked) -> None:
        settings, scores, codes = self.settings, rows.scores, rows.codes
        assert scores is not None and isinstance(settings.bins, int)
        if settings.task == "multilabel":
            are_kept, are_positive = rows.are_kept[..., None] & (codes >= 0), codes == 1
        else:
            first = len(settings.classes) - settings.columns
            classes = torch.arange(first, len(settings.classes), device=codes.device)
            are_kept, are_positive = rows.are_kept[..., None], codes[..., None] == classes
        scores = bins.log_odds(scores) if settings.has_softmax else widened(scores)
        scores, are_positive = (
            each.movedim(-1, 0).reshape(settings.columns, -1).contiguous()
            for each in (scores.where(are_kept, np.nan), are_positive)
        )
        weights = None if rows.weights is None else rows.weights.flatten()
        folded = settings.score_type == "probability"
        self.pieces.append(bins.cut(scores, are_positive, weights, folded, settings.bins))


def _rows_of(settings: Settings, patterns: Any, weights: Any) -> Batch:
    """One weighted row for each pattern."""
    if settings.task == "multiclass":
        labels, predictions = np.array(np.divmod(patterns, settings.columns), np.int32)
        return Batch(labels, None, predictions, weights, "float64")
    outcomes = patterns[:, None] // _OUTCOMES ** np.arange(settings.columns) % _OUTCOMES - 1
    outcomes = outcomes.ravel() if settings.task == "binary" else outcomes
    labels, predictions = np.array(np.divmod(outcomes, 2), np.int8)
    predictions[labels == IGNORED] = 0
    return Batch(labels, None, predictions, weights, "float64")


def _precision(settings: Settings, scores: Tensor | None) -> Precision | None:
    """The precision of the scores that are ranked and compared with thresholds."""
    if scores is None:
        return None
    spelled: Any = str(scores.dtype).removeprefix("torch.")
    is_margin = settings.score_type == "logit" and scores.shape[-1] > settings.columns
    if settings.has_softmax or (is_margin and spelled != "float64"):
        return "float32"
    return spelled if spelled in get_args(Precision) else "float32"
