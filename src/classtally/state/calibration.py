"""Sums for log loss, the Brier score and reliability.

Each stream (the positive class, the top label, or one label of many) has an even grid of
(weight, weight of hits, weighted confidence) cells, then its two losses.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from classtally.codec import require
from classtally.inputs.batch import Batch
from classtally.kernels import Array, dot, kernel, summing_kernel
from classtally.settings import Settings
from classtally.state.elementary import exp, exponentiate, log, log1p
from classtally.state.part import DRIFT, Totals
from classtally.state.sums import Entries, Sums

# Divisible by the usual bin counts: 5, 10, 12, 15, 20, 25, 30, 40, 50, 100, 200 and more.
GRID = 1200

_BLOCK = 512
_DENSE_CELLS = 1 << 18  # the most that are counted at once
_STREAM = 3 * GRID + 2
_LOG_LOSS, _BRIER = 3 * GRID, 3 * GRID + 1
# A row whose probabilities add up to more than this is scaled down to 1 for its log loss.
_LARGEST_SUM = 1.01
# A probability of 0 for the true class costs -log of this, as in scikit-learn.
_EPSILON = float(np.finfo(np.float64).eps)


class CalibrationTotals(NamedTuple):
    """The calibration sums. Each array's first axes are any groups, and the streams."""

    grid: Array  # (..., GRID, 3)
    weight: Array
    log_loss: Array
    brier: Array


class Calibration(Sums):
    name = argument = "calibration"

    @staticmethod
    def is_kept(settings: Settings) -> bool:
        return settings.calibration

    @staticmethod
    def cell_count(settings: Settings) -> int:
        return (settings.columns if settings.task == "multilabel" else 1) * _STREAM

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch, ends: Array) -> Self:
        scores, size = batch.scores, cls.cell_count(settings)
        weights = batch.weights
        logits, step = settings.score_type == "logit", max(_DENSE_CELLS // size, 1)
        edges, found = np.append(0, ends), []
        if batch.row_sums is not None:
            hits = batch.top == batch.labels
            losses = row_losses(np, logits, hits, *batch.row_sums.T)
            kept = np.ones(len(batch.labels)) if weights is None else weights
            block = np.vstack((kept, hits, *losses))
        for first in range(0, ends.size, step):
            some = edges[first : first + step + 1]
            sums = np.zeros((some.size - 1, size // _STREAM, _STREAM))
            if scores is None:
                _count_block(block, some, sums)
            elif settings.task == "multiclass":
                assert batch.top is not None
                _count_rows(batch.labels, scores, batch.top, weights, logits, some, sums)
            else:
                labels = batch.labels.reshape(scores.shape)
                _count_entries(labels, scores, weights, logits, some, sums)
            cells, values = cls.of_dense(size, sums).totals
            found.append((cells + first * size, values))
        return cls(size, Entries(*map(np.concatenate, zip(*found, strict=True))))

    def read(self, shape: tuple[int, ...]) -> CalibrationTotals:
        """The sums as dense arrays. `shape` is that of the groups."""
        values = self.dense(math.prod(shape)).reshape(*shape, -1, _STREAM)
        grid = values[..., :_LOG_LOSS].reshape(*shape, -1, GRID, 3)
        weight = grid[..., 0].sum(-1)
        return CalibrationTotals(grid, weight, values[..., _LOG_LOSS], values[..., _BRIER])

    def check(self, totals: Totals) -> None:
        cells, values = self.totals
        stream, place = np.divmod(cells, _STREAM)
        require((place[np.isinf(values)] == _LOG_LOSS).all(), "a sum is infinite")
        is_per_label = totals.settings.task == "multilabel"
        seen = totals.confusion.class_weights(totals.settings)[1] if is_per_label else totals.weight
        streams, stream = np.unique(stream, return_inverse=True)
        require(streams.size == seen.size, "calibration is wrong")
        kind = np.where(place < _LOG_LOSS, place % 3, -1)
        sums = [np.bincount(stream, np.where(kind == k, values, 0), seen.size) for k in range(3)]
        fits = (sums[0] >= seen * (1 - DRIFT)) & (np.max(sums, 0) <= seen * (1 + DRIFT))
        require(fits.all(), "calibration is wrong")


def row_losses(
    xp: Any, logits: bool, hits: Any, best: Any, own: Any, others: Any, squares: Any
) -> tuple[Any, Any, Any]:
    """Each reduced row's confidence, log loss and squared error. `xp` is NumPy or torch."""
    if logits:
        losses, confidences = best - own + xp.log1p(others), 1 / (1 + others)
        own, squares = xp.exp(-losses), squares * confidences**2
    else:
        confidences = best.clip(0, 1)
        total = confidences + others
        likelihoods = own / xp.where(total > _LARGEST_SUM, total, 1.0)
        losses, own = -xp.log(likelihoods.clip(_EPSILON, 1 - _EPSILON)), own.clip(0, 1)
    rest = xp.where(hits, (1 - confidences) ** 2, confidences**2 + 1 - 2 * own)
    return confidences, losses, (squares + rest).clip(0, None)


@kernel
def _count_block(block: Array, edges: Array, sums: Array) -> None:
    for group in range(len(sums)):
        start, stop = edges[group], edges[group + 1]
        _add_block(sums[group, 0], block[:, start:stop].copy(), stop - start)


@kernel
def _cell(confidence: float) -> int:
    """Cells are closed on the right. Edges are compared as floats, so 0.3 lies on one."""
    nearest = np.int32(confidence * GRID + 0.5)
    return 3 * max(int(nearest) - int(confidence <= nearest / GRID), 0)


@kernel
def _clipped(probability: Any) -> float:
    zero, one = type(probability)(0), type(probability)(1)
    above = probability if probability > zero else zero
    return float(np.float64(above if above < one else one))


@kernel
def _loss(likelihood: float) -> float:
    return -log(min(max(likelihood, _EPSILON), 1 - _EPSILON))


@kernel
def _add_block(stream: Array, block: Array, size: int) -> None:
    """`block` has a row each for weights, hits, confidences, log losses and squared errors."""
    weights, hits, confidences, losses, errors = block[0], block[1], block[2], block[3], block[4]
    cells = np.empty(size, np.uint32)
    for i in range(size):  # on its own, so that it runs on vectors
        cells[i] = _cell(confidences[i])
    hit_sums, confidence_sums = stream[1:], stream[2:]
    for i in range(size):
        cell, weight, hit, confidence = cells[i], weights[i], hits[i], confidences[i]
        stream[cell] += weight
        hit_sums[cell] += weight * hit
        confidence_sums[cell] += weight * confidence
    stream[_LOG_LOSS] += dot(weights, losses, size)
    stream[_BRIER] += dot(weights, errors, size)


@kernel
def _count_entries(
    labels: Array, scores: Array, weights: Array | None, logits: bool, edges: Array, sums: Array
) -> None:
    """Group `g` has the rows from `edges[g]` to `edges[g + 1]`."""
    block = np.ones((5, _BLOCK))
    kept, hits, confidences, losses, errors = block[0], block[1], block[2], block[3], block[4]
    for group, column in np.ndindex(sums.shape[:2]):
        for start in range(edges[group], edges[group + 1], _BLOCK):
            size, ignored = min(_BLOCK, edges[group + 1] - start), False
            own, some = labels[start:], scores[start:]
            if weights is not None:
                shares = weights[start:]
                for i in range(size):
                    kept[i] = shares[i] if weights.ndim == 1 else shares[i, column]
            for i in range(size):
                hits[i], confidences[i] = own[i, column], some[i, column]
                ignored |= own[i, column] < 0
            if ignored:
                size = _drop_ignored(block, size)
            for i in range(size if logits else 0):
                logit = confidences[i]
                tail = exp(-abs(logit))
                confidences[i] = (1.0 if logit >= 0 else tail) / (1 + tail)
                losses[i] = log1p(tail) + max(logit * (1 - 2 * hits[i]), 0.0)
            for i in range(0 if logits else size):
                confidences[i] = confidence = _clipped(confidences[i])
                losses[i] = _loss(confidence if hits[i] else 1 - confidence)
            for i in range(size):
                errors[i] = (confidences[i] - hits[i]) ** 2
            _add_block(sums[group, column], block, size)


@kernel
def _drop_ignored(block: Array, size: int) -> int:
    kept = 0
    for i in range(size):
        is_kept = block[1, i] >= 0
        for part in range(3):
            block[part, np.uint64(kept)] = block[part, i]
        kept += is_kept
    return kept


@kernel
def _count_rows(
    labels: Array,
    scores: Array,
    tops: Array,
    weights: Array | None,
    logits: bool,
    edges: Array,
    sums: Array,
) -> None:
    step = min(max(4 * _BLOCK // scores.shape[1], 1), _BLOCK) if logits else _BLOCK
    block, room = np.ones((5, step)), np.empty((step * logits, scores.shape[1]))
    kept, hits, confidences, losses, errors = block[0], block[1], block[2], block[3], block[4]
    totals = np.empty(step)
    for group in range(len(sums)):
        for start in range(edges[group], edges[group + 1], step):
            size = min(step, edges[group + 1] - start)
            some, own, top = scores[start : start + size], labels[start:], tops[start:]
            if logits:
                _softmax(some, own, top, room[:size], losses)
                _squared_errors(room[:size], own, errors, totals)
            else:
                _squared_errors(some, own, errors, totals)
            for row in range(size):
                if not logits:  # Or a model that gives every class a 1 would have no loss.
                    total = totals[row] if totals[row] > _LARGEST_SUM else 1.0
                    losses[row] = np.float64(some[row, own[row]]) / total
                if weights is not None:
                    kept[row] = weights[start + row]
                hits[row] = top[row] == own[row]
                confidences[row] = room[row, top[row]] if logits else _clipped(some[row, top[row]])
            for row in range(0 if logits else size):
                losses[row] = _loss(losses[row])
            _add_block(sums[group, 0], block, size)


@summing_kernel
def _softmax(logits: Array, labels: Array, tops: Array, shares: Array, losses: Array) -> None:
    """Write each row's probabilities, and the log loss of its label."""
    for row in range(len(logits)):
        best = np.float64(logits[row, tops[row]])
        for column in range(logits.shape[1]):
            shares[row, column] = logits[row, column] - best
        losses[row] = -shares[row, labels[row]]
    exponentiate(shares.reshape(shares.size))
    for row in range(len(logits)):
        others = shares[row, tops[row]] = 0.0
        for column in range(logits.shape[1]):
            others += shares[row, column]
        shares[row, tops[row]] = 1.0
        for column in range(logits.shape[1]):
            shares[row, column] /= 1 + others
        losses[row] += math.log1p(others)


@summing_kernel
def _squared_errors(shares: Array, labels: Array, errors: Array, totals: Array) -> None:
    """Write each row's squared error, and the sum of its probabilities."""
    for row in range(len(shares)):
        error, total, label = 0.0, 0.0, labels[row]
        for column in range(shares.shape[1]):
            share = _clipped(shares[row, column])
            error, total = error + (0.0 if column == label else share * share), total + share
        errors[row], totals[row] = error + (1 - _clipped(shares[row, label])) ** 2, total
