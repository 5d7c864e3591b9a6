"""Sums for log loss, the Brier score and reliability.

Each stream (the positive class, the top label, or one label of many) has an even grid of
(weight, weight of hits, weighted confidence) cells, then its two losses.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from classtally.codec import require
from classtally.inputs.batch import Batch
from classtally.kernels import Array, kernel, summing_kernel
from classtally.settings import Settings
from classtally.state.elementary import exp, exponentiate, log, log1p
from classtally.state.part import DRIFT, Totals
from classtally.state.sums import Sums

# Divisible by the usual bin counts: 5, 10, 12, 15, 20, 25, 30, 40, 50, 100, 200 and more.
GRID = 1200

_BLOCK = 512
_STREAM = 3 * GRID + 2
_LOG_LOSS, _BRIER = 3 * GRID, 3 * GRID + 1
# A probability of 0 for the true class costs -log of this, as in scikit-learn.
_EPSILON = float(np.finfo(np.float64).eps)


class CalibrationTotals(NamedTuple):
    """The first axis is the streams."""

    grid: Array  # (streams, GRID, 3)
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
    def of_batch(cls, settings: Settings, batch: Batch) -> Self:
        scores, labels = batch.scores, batch.labels
        assert scores is not None
        weights = np.ones(len(labels)) if batch.weights is None else batch.weights
        sums = np.zeros(cls.cell_count(settings)).reshape(-1, _STREAM)
        logits = settings.score_type == "logit"
        if settings.task == "multiclass":
            assert batch.top is not None
            _count_rows(labels, scores, batch.top, weights, logits, sums[0])
        else:
            _count_entries(labels.reshape(scores.shape), scores, weights, logits, sums)
        return cls.of_dense(sums)

    def read(self) -> CalibrationTotals:
        values = self.dense().reshape(-1, _STREAM)
        grid = values[:, :_LOG_LOSS].reshape(-1, GRID, 3)
        return CalibrationTotals(
            grid, grid[..., 0].sum(-1), values[:, _LOG_LOSS], values[:, _BRIER]
        )

    def check(self, totals: Totals) -> None:
        cells, values = self.totals
        stream, place = np.divmod(cells, _STREAM)
        require((place[np.isinf(values)] == _LOG_LOSS).all(), "a sum is infinite")
        is_per_label = totals.settings.task == "multilabel"
        seen = totals.positives + totals.negatives if is_per_label else np.array([totals.weight])
        seen, (streams, stream) = seen[seen > 0], np.unique(stream, return_inverse=True)
        require(streams.size == seen.size, "calibration is wrong")
        kind = np.where(place < _LOG_LOSS, place % 3, -1)
        sums = [np.bincount(stream, np.where(kind == k, values, 0), seen.size) for k in range(3)]
        fits = (sums[0] >= seen * (1 - DRIFT)) & (np.max(sums, 0) <= seen * (1 + DRIFT))
        require(fits.all(), "calibration is wrong")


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
    log_loss = brier = 0.0
    for i in range(size):
        cell, weight = cells[i], weights[i]
        stream[cell] += weight
        hit_sums[cell] += weight * hits[i]
        confidence_sums[cell] += weight * confidences[i]
        log_loss += weight * losses[i]
        brier += weight * errors[i]
    stream[_LOG_LOSS] += log_loss
    stream[_BRIER] += brier


@kernel
def _count_entries(labels: Array, scores: Array, weights: Array, logits: bool, sums: Array) -> None:
    block = np.empty((5, _BLOCK))
    kept, hits, confidences, losses, errors = block[0], block[1], block[2], block[3], block[4]
    for column in range(scores.shape[1]):
        for start in range(0, len(scores), _BLOCK):
            size, ignored = min(_BLOCK, len(scores) - start), False
            own, some, shares = labels[start:], scores[start:], weights[start:]
            for i in range(size):
                kept[i] = shares[i] if weights.ndim == 1 else shares[i, column]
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
            _add_block(sums[column], block, size)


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
    labels: Array, scores: Array, tops: Array, weights: Array, logits: bool, stream: Array
) -> None:
    step = min(max(4 * _BLOCK // scores.shape[1], 1), _BLOCK)
    block, room = np.empty((5, step)), np.empty((step, scores.shape[1]))
    for start in range(0, len(scores), step):
        some, size = scores[start : start + step], min(step, len(scores) - start)
        own, top, shares = labels[start:], tops[start:], room[:size]
        if logits:
            _softmax(some, own, top, shares, block[3])
            _squared_errors(shares, own, block[4])
        else:
            _squared_errors(some, own, block[4])
        for row in range(size):
            block[0, row], block[1, row] = weights[start + row], top[row] == own[row]
            block[2, row] = shares[row, top[row]] if logits else _clipped(some[row, top[row]])
            if not logits:
                block[3, row] = _loss(np.float64(some[row, own[row]]))
        _add_block(stream, block, size)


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
def _squared_errors(shares: Array, labels: Array, errors: Array) -> None:
    for row in range(len(shares)):
        total, label = 0.0, np.int32(labels[row])
        for column in range(shares.shape[1]):
            share = _clipped(shares[row, column])
            total += (share - (np.int32(column) == label)) ** 2
        errors[row] = total
