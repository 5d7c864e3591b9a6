"""The arguments of `update`, checked and turned into one batch."""

from functools import partial
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import as_array, as_numbers, as_scores, describe, for_kernel
from classtally.inputs.batch import IGNORED, UNKNOWN, Batch, Precision
from classtally.inputs.rows import Rows
from classtally.inputs.scores import (
    check_softmax,
    first_outside,
    positive_class_scores,
    refuse_score,
    valid_range,
)
from classtally.inputs.shapes import Layout, find_layout
from classtally.inputs.top import Found, top_if_valid
from classtally.inputs.vocabulary import Vocabulary
from classtally.kernels import Array
from classtally.settings import Settings

# Sums of weights, and of losses times weights, then stay finite.
MAX_WEIGHT = 1e250


class BatchReader:
    """Reads batches for one tally's settings. It holds no state of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._classes = settings.classes
        self._multilabel = settings.task == "multilabel"
        self._binary = settings.task == "binary"
        self._softmax = settings.task == "multiclass" and settings.score_type == "logit"
        self._lowest, self._highest = valid_range(settings)
        self._indicators = Vocabulary(range(2), settings.ignore)
        self._vocabulary = (
            self._indicators if self._multilabel else Vocabulary(settings.classes, settings.ignore)
        )
        self.numbers_are_positions = self._vocabulary.numbers_are_positions

    def read(
        self, labels: Any, scores: Any, predictions: Any, weights: Any, mask: Any, class_axis: Any
    ) -> tuple[Batch, Rows]:
        """Check everything in the kept rows, and nothing in the dropped ones."""
        codes, lowest = self._vocabulary.encode("labels", labels, self._classes)
        precision: Precision = "float64"
        given_scores = predicted = None
        if predictions is not None:
            predicted, lowest_predicted = self._vocabulary.encode(
                "predictions", predictions, self._classes
            )
            other, other_name = predicted, "predictions"
        if scores is not None:
            given_scores, precision = as_scores(scores, self._classes)
            other, other_name = given_scores, "scores"
        elif predictions is None:
            raise InputError("update needs scores, or hard predictions as predictions=")
        if not codes.size and not other.size:
            return Batch(codes.ravel(), None, None, None, precision), Rows(
                Layout(codes.shape, None)
            )

        layout = find_layout(self._settings, codes.shape, other.shape, other_name, class_axis)
        rows = Rows(layout)
        if self._multilabel or codes.ndim != 1 or codes.shape != layout.rows:
            codes, lowest = self._flatten("labels", labels, codes, lowest, layout)
        if lowest < 0 or mask is not None or weights is not None:
            codes, weights = self._drop_rows(rows, codes, lowest, mask, weights)
            if lowest == UNKNOWN:
                self._check_known("labels", labels, codes == UNKNOWN, rows)
        ignored = codes == IGNORED if self._multilabel and (lowest or mask is not None) else None

        if predicted is not None:
            predicted, lowest_predicted = self._flatten(
                "predictions", predictions, predicted, lowest_predicted, layout
            )
            predicted = rows.select(predicted)
            if lowest_predicted < 0:
                if ignored is not None:
                    predicted[ignored] = 0
                self._check_known("predictions", predictions, predicted < 0, rows)
        found: Found | None = None
        if given_scores is not None:
            scores, found = self._read_scores(given_scores, codes, rows, ignored)
            if self._binary and scores.shape[1] == 2:
                where = partial(rows.describe, "scores", given_scores)
                scores, precision = positive_class_scores(self._settings, scores, precision, where)
        return Batch(codes, scores, predicted, weights, precision, *found or ()), rows

    def _flatten(
        self, name: str, given: Any, codes: Array, lowest: int, layout: Layout
    ) -> tuple[Array, int]:
        """Label codes as (rows,), or for multilabel as (rows, classes)."""
        if not self._multilabel and layout.is_per_row(codes.shape):
            return codes.ravel(), lowest
        full_shape = layout.with_classes(len(self._classes))
        if codes.shape != full_shape:
            if not self._multilabel:
                if codes.size == 1 and layout.rows in ((), (1,)):
                    return codes.ravel(), lowest
                raise layout.mismatch(name, codes)
            raise InputError(
                f"{name} has shape {codes.shape}, but the rest of the batch has {full_shape}; "
                "pass a 0 or 1 for each row and class"
            )
        if self._multilabel:
            return np.ascontiguousarray(layout.by_class(codes)), lowest
        marks = layout.by_class(self._indicators.encode(name, given, self._classes)[0])
        codes = marks.argmax(axis=1).astype(self._vocabulary.dtype)
        codes[(np.count_nonzero(marks, axis=1) != 1) | (marks.max(axis=1) != 1)] = UNKNOWN
        codes[(marks == IGNORED).all(axis=1)] = IGNORED
        return codes, int(codes.min(initial=0))

    def _drop_rows(
        self, rows: Rows, codes: Array, lowest: int, mask: Any, weights: Any
    ) -> tuple[Array, Array | None]:
        """Record in `rows` which are kept; return their codes and checked weights."""
        layout = rows.layout
        keep = np.ones(len(codes), bool)
        if mask is not None:
            mask = _as_mask(as_array("mask", mask, self._classes if self._multilabel else ()))
            if self._multilabel and mask.shape == layout.with_classes(len(self._classes)):
                codes[~layout.by_class(mask)] = IGNORED
                lowest = IGNORED
            else:
                keep &= layout.by_row("mask", mask)
        if lowest < 0:
            keep &= (codes != IGNORED).any(axis=1) if self._multilabel else codes != IGNORED
        if weights is not None:
            given = as_numbers("weights", as_array("weights", weights))
            weights = for_kernel(layout.by_row("weights", given))
            keep &= weights != 0
        if not keep.all():
            rows.kept = np.flatnonzero(keep)
        if weights is not None:
            weights = rows.select(weights)
            at = first_outside(weights.reshape(-1, 1), 0.0, MAX_WEIGHT)
            if at >= 0:
                raise rows.describe("weights", given, at).error(
                    "; weights must be finite and not "
                    f"negative (at most {MAX_WEIGHT:g}), so fix it, or make it 0 to drop the row"
                )
        return rows.select(codes), weights

    def _check_known(self, name: str, given: Any, unknown: Array, rows: Rows) -> None:
        if not unknown.any():
            return
        array = as_array(name, given, self._classes)
        row, column = divmod(int(unknown.argmax()), unknown[0].size)
        what = rows.describe(name, array, row, column)
        if self._multilabel:
            remedy = "but multilabel entries are 0 or 1; drop others with ignore= or mask="
        elif array.size > rows.count():
            remedy = "in a row that is not one-hot; give each row a single 1, or pass class labels"
        elif name == "predictions":
            remedy = f"{self._vocabulary.remedy()} (scores go in the second argument)"
        else:
            remedy = self._vocabulary.remedy()
        raise what.error(f", {remedy}")

    def _read_scores(
        self, given: Array, codes: Array, rows: Rows, ignored: Array | None
    ) -> tuple[Array, Found | None]:
        """The kept scores, and what checking them found."""
        scores = rows.layout.by_class(given)
        if rows.kept is not None:
            scores = rows.select(scores)
        if ignored is not None:
            scores = np.where(ignored, 0, scores)
        scores = for_kernel(scores)
        if self._settings.task == "multiclass":
            found = top_if_valid(self._settings, codes, scores)
            if found is not None:
                return scores, found
        at = first_outside(scores, self._lowest, self._highest)
        if at >= 0:
            raise refuse_score(scores, at, partial(rows.describe, "scores", given))
        if self._softmax:
            check_softmax(scores, partial(rows.describe, "scores", given))
        return scores, None


def _as_mask(mask: Array) -> Array:
    if mask.dtype == bool:
        return mask
    numbers = mask if mask.dtype.kind in "iu" else as_numbers("mask", mask)
    unclear = ~(numbers >= 0)
    if numbers.dtype.kind == "f":
        unclear |= numbers != np.floor(numbers)
    if unclear.any():
        raise describe("mask", mask, int(unclear.argmax())).error(
            "; a mask holds True or 1 to keep and False or 0 to drop (fractions go in weights=)"
        )
    keep: Array = numbers != 0
    return keep
