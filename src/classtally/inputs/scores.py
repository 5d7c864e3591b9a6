"""Checking that scores are what `score_type` says, and reducing Binary's two columns to one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import Entry, as_scores, as_table, unlike_columns
from classtally.inputs.batch import Precision, round_to
from classtally.inputs.matching import SUM_TOLERANCE, Order
from classtally.kernels import Array, kernel, parallel_map, thread_shares
from classtally.settings import Settings

# Real files hold probabilities such as 1.00001.
PROBABILITY_RANGE = (-1e-3, 1 + 1e-3)

_THREADED_SIZE = 1 << 21

# Says what the entry at (row, column) of the kept rows is, in the caller's own positions.
Describe = Callable[[int, int], Entry]


def valid_range(settings: Settings) -> tuple[float, float]:
    """The lowest and highest score that the tally accepts."""
    return PROBABILITY_RANGE if settings.score_type == "probability" else (-np.inf, np.inf)


def first_outside(scores: Array, lowest: float, highest: float) -> int:
    """The flat position of the first score that is NaN or out of range, or -1."""
    if scores.size < _THREADED_SIZE:
        return find_outside(scores, lowest, highest)
    shares = thread_shares(len(scores), scores.size)
    found = parallel_map(lambda s: find_outside(scores[s], lowest, highest), shares, scores.size)
    pairs = zip(shares, found, strict=True)
    return next((share.start * scores.shape[1] + at for share, at in pairs if at >= 0), -1)


def refuse_score(what: Entry) -> InputError:
    """The error for a score that is NaN or out of range."""
    if np.isnan(what.value):
        return what.error("; fix the NaN or null, or drop its row with mask=")
    return what.error(
        ', which is not a probability; set score_type="logit" or "raw" if the scores are '
        "not probabilities"
    )


def check_softmax(logits: Array, describe: Describe) -> None:
    """Refuse a row of logits that has +inf, or only -inf."""
    at = find_without_softmax(logits)
    if at >= 0:
        raise describe(*divmod(at, logits.shape[1])).error(
            ", and the row has no defined softmax: it "
            "needs a finite logit and no +inf; fix the row, or drop it with mask="
        )


def check_one_model(probabilities: Array, columns: list[Any], describe: Describe) -> None:
    """Refuse two columns that name no class, unless every row sums to 1."""
    apart = abs(probabilities[:, 0] + probabilities[:, 1] - 1) > SUM_TOLERANCE
    if apart.any():
        raise describe(int(apart.argmax()), 1).error(
            f", so the columns {columns} do not sum to 1, and they name no class: they may be two "
            "models' scores; give Binary one column at a time, or name each after its class"
        )


def lift_to_thresholds(settings: Settings, scores: Array, given: Any, order: Order | None) -> None:
    """Keep a narrow column's 0.7 at a threshold of 0.7, though a wider column has widened it.

    A table with columns of several types has been copied, so `scores` may be changed in place.
    """
    are_combined = settings.task == "binary" and settings.score_type != "probability"
    if settings.threshold is None or are_combined or (table := as_table(given)) is None:
        return
    columns = unlike_columns(table)
    if len(columns) != scores.shape[1]:
        return
    for at, position in enumerate(order or range(len(columns))):
        threshold = settings.threshold[at % len(settings.threshold)]
        precision = as_scores(columns[position], checked=False)[1]
        if (rounded := float(round_to(precision, [threshold])[0])) < threshold:
            scores[scores[:, at] == rounded, at] = threshold


def positive_class_scores(
    settings: Settings, scores: Array, precision: Precision, describe: Describe
) -> tuple[Array, Precision]:
    """Binary's one score a row from a model's two columns, and its precision."""
    if settings.score_type == "probability":
        return scores[:, 1:].copy(), precision
    if settings.score_type == "raw":
        raise InputError(
            'scores has two columns, and score_type="raw" does not say how to combine them; pass '
            "the positive class's score alone"
        )
    with np.errstate(invalid="ignore", over="ignore"):
        margins: Array = scores[:, 1:] - scores[:, :1]
    at = first_outside(margins, -np.inf, np.inf)
    if at >= 0:
        raise describe(at, 1).error(
            " like the other logit of its row, so the row has no defined "
            "softmax; fix the row, or drop it with mask="
        )
    return margins, "float64" if precision == "float64" else "float32"


@kernel
def find_outside(scores: Array, lowest: float, highest: float) -> int:
    flat = scores.reshape(scores.size)
    low, high = scores.dtype.type(lowest), scores.dtype.type(highest)
    inside = True
    for i in range(flat.size):  # No early exit, so that it runs on vectors.
        inside &= (flat[i] >= low) & (flat[i] <= high)
    if not inside:
        for i in range(flat.size):
            if not low <= flat[i] <= high:
                return i
    return -1


@kernel
def find_without_softmax(logits: Array) -> int:
    rows, columns = logits.shape
    flat = logits.reshape(logits.size)
    overflows = False
    for i in range(flat.size):
        overflows |= flat[i] == np.inf
    for row in range(rows):
        finite = False
        for column in range(columns):
            if logits[row, column] == np.inf:
                return int(row * columns + column)
            finite |= logits[row, column] > -np.inf
            if finite and not overflows:
                break
        if not finite:
            return int(row * columns)
    return -1
