"""Sums for log loss, the Brier score and reliability.

Each stream (the positive class, the top label, or one label of many) has an even grid of
(weight, weight of hits, weighted confidence) cells, then its two losses.
"""

import math
from typing import NamedTuple

import numpy as np

from classtally.inputs.batch import Batch
from classtally.kernels import Array, kernel
from classtally.settings import Settings
from classtally.state.sums import Sums

# Divisible by the usual bin counts: 5, 10, 12, 15, 20, 25, 30, 40, 50, 100, 200 and more.
GRID = 1200

_STREAM = 3 * GRID + 2
_LOG_LOSS, _BRIER = 3 * GRID, 3 * GRID + 1
# A probability of 0 for the true class costs -log of this, as in scikit-learn.
_EPSILON = float(np.finfo(np.float64).eps)


class Calibration(NamedTuple):
    """The first axis is the streams."""

    grid: Array  # (streams, GRID, 3)
    log_loss: Array
    brier: Array


def cell_count(settings: Settings) -> int:
    streams = settings.columns if settings.task == "multilabel" else 1
    return streams * _STREAM if settings.calibration else 0


def count(settings: Settings, batch: Batch) -> Sums:
    scores, labels = batch.scores, batch.labels
    assert scores is not None
    weights = np.ones(len(labels)) if batch.weights is None else batch.weights
    sums = np.zeros(cell_count(settings)).reshape(-1, _STREAM)
    logits = settings.score_type == "logit"
    if settings.task == "multiclass":
        assert batch.top is not None
        _count_rows(labels, scores, batch.top, weights, logits, sums[0])
    else:
        _count_entries(labels.reshape(scores.shape), scores, weights, logits, sums)
    return Sums.of_dense(sums)


def read(sums: Sums) -> Calibration:
    values = sums.dense().reshape(-1, _STREAM)
    grid = values[:, :_LOG_LOSS].reshape(-1, GRID, 3)
    return Calibration(grid, values[:, _LOG_LOSS], values[:, _BRIER])


def losses_only(cells: Array) -> bool:
    """Whether these are all cells of log loss, which alone can be infinite."""
    return bool((cells % _STREAM == _LOG_LOSS).all())


def fits(sums: Sums, seen: Array, drift: float) -> bool:
    """Whether settled sums could come from streams of these weights."""
    cells, values = sums.totals
    stream, place = np.divmod(cells, _STREAM)
    streams, stream = np.unique(stream, return_inverse=True)
    if streams.size != seen.size:
        return False
    weight, hits, confidence = (
        np.bincount(
            stream, np.where((place < _LOG_LOSS) & (place % 3 == part), values, 0), seen.size
        )
        for part in range(3)
    )
    most = seen * (1 + drift)
    return bool(
        ((weight >= seen * (1 - drift)) & (np.max((weight, hits, confidence), 0) <= most)).all()
    )


@kernel
def _cell(confidence: float) -> int:
    """Cells are closed on the right. Edges are compared as floats, so 0.3 lies on one."""
    nearest = int(confidence * GRID + 0.5)
    return 3 * max(nearest - (confidence <= nearest / GRID), 0)


@kernel
def _count_entries(labels: Array, scores: Array, weights: Array, logits: bool, sums: Array) -> None:
    for column in range(scores.shape[1]):
        stream = sums[column]
        log_loss = brier = 0.0
        for row in range(scores.shape[0]):
            label, score, weight = (
                labels[row, column],
                np.float64(scores[row, column]),
                weights[row],
            )
            if label < 0:
                continue
            if logits:
                tail = math.exp(-abs(score))
                confidence = (1.0 if score >= 0 else tail) / (1 + tail)
                loss = math.log1p(tail) + max(score * (1 - 2 * label), 0.0)
            else:
                confidence = min(max(score, 0.0), 1.0)
                likelihood = (1 - label) + (2 * label - 1) * confidence
                loss = -math.log(min(max(likelihood, _EPSILON), 1 - _EPSILON))
            log_loss += weight * loss
            brier += weight * (confidence - label) ** 2
            cell = _cell(confidence)
            stream[cell] += weight
            stream[cell + 1] += weight * label
            stream[cell + 2] += weight * confidence
        stream[_LOG_LOSS], stream[_BRIER] = log_loss, brier


@kernel
def _count_rows(
    labels: Array, scores: Array, top: Array, weights: Array, logits: bool, stream: Array
) -> None:
    rows, columns = scores.shape
    shares = np.empty(columns)
    for row in range(rows):
        label, weight, best = labels[row], weights[row], np.float64(scores[row, top[row]])
        if logits:
            others = 0.0
            for column in range(columns):
                shares[column] = math.exp(scores[row, column] - best)
                others += shares[column] * (column != top[row])
            scale = 1 / (1 + others)
            loss = math.log1p(others) + (best - scores[row, label])
        else:
            for column in range(columns):
                shares[column] = min(max(np.float64(scores[row, column]), 0.0), 1.0)
            scale = 1.0
            loss = -math.log(min(max(shares[label], _EPSILON), 1 - _EPSILON))
        brier = 0.0
        for column in range(columns):
            brier += (shares[column] * scale - (column == label)) ** 2
        confidence = shares[top[row]] * scale
        cell = _cell(confidence)
        stream[cell] += weight
        stream[cell + 1] += weight * (top[row] == label)
        stream[cell + 2] += weight * confidence
        stream[_LOG_LOSS] += weight * loss
        stream[_BRIER] += weight * brier
