"""Checking the arguments of `update`, and turning them into one `Batch`."""

from functools import partial
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import (
    as_array,
    as_numbers,
    as_scores,
    describe,
    have_no_names,
    to_floats,
)
from classtally.inputs.batch import IGNORED, UNKNOWN, Batch, Precision
from classtally.inputs.frames import FrameNames, names_both_classes
from classtally.inputs.protocols import imported
from classtally.inputs.reduced import ReducedScores, read_reduced, reduced_batch
from classtally.inputs.rows import Rows
from classtally.inputs.scores import (
    check_one_model,
    check_softmax,
    first_outside,
    lift_to_thresholds,
    positive_class_scores,
    refuse_score,
    valid_range,
)
from classtally.inputs.shapes import Layout, check_not_one_hot, find_layout
from classtally.inputs.top import Found, top_if_valid
from classtally.inputs.vocabulary import Vocabulary
from classtally.kernels import Array, for_kernel
from classtally.settings import Settings

# Sums of weights, and of losses times weights, then stay finite.
MAX_WEIGHT = 1e250

_ARGUMENTS = ("labels", "scores", "predictions", "weights", "mask")


class BatchReader:
    """Reads batches for one tally's settings. It keeps nothing from one batch to the next."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._classes = settings.classes
        self._multilabel = settings.task == "multilabel"
        self._binary = settings.task == "binary"
        self._lowest, self._highest = valid_range(settings)
        self._score_width = 0 if self._binary else len(self._classes)
        self._label_width = len(self._classes) if self._multilabel else 0
        self._indicators = Vocabulary(range(2), settings.ignored)
        self.vocabulary = (
            self._indicators if self._multilabel else Vocabulary(settings.classes, settings.ignored)
        )
        self.numbers_are_positions = self.vocabulary.numbers_are_positions

    def read(
        self, labels: Any, scores: Any, predictions: Any, weights: Any, mask: Any, class_axis: Any
    ) -> tuple[Batch, Rows]:
        """The kept rows, all checked, and where they came from. Dropped rows are not checked."""
        given = labels, scores, predictions, weights, mask
        if has_names := not have_no_names(given):
            labels, scores, predictions, weights, mask = map(
                imported, _ARGUMENTS, given, strict=True
            )
            given = labels, scores, predictions, weights, mask
        if isinstance(scores, ReducedScores):
            return self._read_reduced(labels, scores, predictions, weights, mask, class_axis)
        codes, lowest = self.vocabulary.encode("labels", labels, self._label_width)
        precision: Precision = "float64"
        floats = predicted = None
        if predictions is not None:
            predicted, lowest_predicted = self.vocabulary.encode(
                "predictions", predictions, self._label_width
            )
            other, other_name = predicted, "predictions"
        if scores is not None:
            floats, precision = as_scores(scores, self._score_width, checked=False)
            other, other_name = floats, "scores"
        elif predictions is None:
            raise InputError("update needs scores, or hard predictions as predictions=")
        if not codes.size and not other.size:
            empty = Batch(codes.ravel(), None, None, None, precision)
            return empty, Rows(Layout(codes.shape, None))

        may_be_one_hot = has_names and self._binary and codes.ndim == 2 and class_axis is None
        if may_be_one_hot and any(names_both_classes(self._settings, each) for each in given[:3]):
            class_axis = 1
        layout = find_layout(self._settings, codes.shape, other.shape, other_name, class_axis)
        rows = Rows(layout)
        if has_names:
            rows.names = FrameNames(
                self._settings, layout, dict(zip(_ARGUMENTS, given, strict=True))
            )
        if self._multilabel or codes.ndim != 1 or codes.shape != layout.rows:
            codes, lowest = self._flatten("labels", labels, codes, lowest, rows)
        if lowest < 0 or mask is not None or weights is not None:
            codes, weights = self._drop_rows(rows, codes, lowest, mask, weights)
            if lowest == UNKNOWN:
                self._check_known("labels", labels, codes == UNKNOWN, rows)
        may_ignore = lowest or mask is not None or (weights is not None and weights.ndim == 2)
        ignored = codes == IGNORED if self._multilabel and may_ignore else None

        if predicted is not None:
            predicted, lowest_predicted = self._flatten(
                "predictions", predictions, predicted, lowest_predicted, rows
            )
            predicted = rows.select(predicted)
            if lowest_predicted < 0:
                if ignored is not None:
                    predicted[ignored] = 0
                self._check_known("predictions", predictions, predicted < 0, rows)
        found: Found | None = None
        if floats is not None:
            kept, found = self._read_scores(scores, floats, codes, rows, ignored)
            if self._binary and kept.shape[1] == 2:
                where = partial(rows.describe, "scores", floats)
                kept, precision = positive_class_scores(self._settings, kept, precision, where)
            scores = kept
        batch = Batch(codes, scores, predicted, weights, precision, *found or ())
        if len(layout.rows) > 1 and layout.axis is None and class_axis is None:
            check_not_one_hot(self._settings, batch, layout.rows, rows.kept)
        return batch, rows

    def _read_reduced(
        self, labels: Any, scores: Any, predictions: Any, weights: Any, mask: Any, class_axis: Any
    ) -> tuple[Batch, Rows]:
        if predictions is not None:
            raise InputError("reduced scores bring their own predictions; leave out predictions=")
        values, layout = read_reduced(self._settings, scores, class_axis)
        codes, lowest = self.vocabulary.encode("labels", labels)
        rows = Rows(layout)
        codes, lowest = self._flatten("labels", labels, codes, lowest, rows)
        codes, weights = self._drop_rows(rows, codes, lowest, mask, weights)
        self._check_known("labels", labels, codes == UNKNOWN, rows)
        return reduced_batch(self._settings, values, codes, weights, rows), rows

    def _flatten(
        self, name: str, given: Any, codes: Array, lowest: int, rows: Rows
    ) -> tuple[Array, int]:
        """Label codes as (rows,), or for multilabel as (rows, classes); and the lowest code."""
        layout = rows.layout
        if not self._multilabel and layout.is_per_row(codes.shape):
            return codes.ravel(), lowest
        full_shape = layout.with_classes(len(self._classes))
        if codes.shape != full_shape:
            if not self._multilabel:
                raise layout.mismatch(name, codes)
            raise InputError(
                f"{name} has shape {codes.shape}, but the rest of the batch has {full_shape}; "
                "pass a 0 or 1 for each row and class",
                argument=name,
            )
        if self._multilabel:
            return np.ascontiguousarray(rows.by_class(name, codes)), lowest
        one_hot = rows.by_class(name, self._indicators.encode(name, given)[0])
        codes = one_hot.argmax(axis=1).astype(self.vocabulary.dtype)
        codes[(np.count_nonzero(one_hot, axis=1) != 1) | (one_hot.max(axis=1) != 1)] = UNKNOWN
        codes[(one_hot == IGNORED).all(axis=1)] = IGNORED
        return codes, int(codes.min(initial=0))

    def _drop_rows(
        self, rows: Rows, codes: Array, lowest: int, mask: Any, weights: Any
    ) -> tuple[Array, Array | None]:
        """Record in `rows` which are kept; return their codes and checked weights."""
        layout = rows.layout
        keep = np.ones(len(codes), bool)
        if mask is not None:
            mask = _as_mask(as_array("mask", mask))
            if self._has_entries(mask, layout):
                codes[~rows.by_class("mask", mask)] = IGNORED
                lowest = IGNORED
            else:
                keep &= layout.by_row("mask", mask)
        if weights is not None:
            given = as_array("weights", weights)
            if self._has_entries(given, layout) and not layout.is_per_row(given.shape):
                weights = rows.by_class("weights", to_floats(given))
                codes[weights == 0] = lowest = IGNORED
            else:
                weights = rows.spread("weights", to_floats(given))
                keep &= weights != 0
        if lowest < 0:
            keep &= (codes != IGNORED).any(axis=1) if self._multilabel else codes != IGNORED
        if np.count_nonzero(keep) < len(keep):
            rows.kept = np.flatnonzero(keep)
        codes = rows.select(codes)
        if weights is not None:
            weights = _checked_weights(given, rows.select(weights), codes, rows)
        return codes, weights

    def _has_entries(self, array: Array, layout: Layout) -> bool:
        """Whether it has a value for each row and label of a Multilabel."""
        return self._multilabel and array.shape == layout.with_classes(len(self._classes))

    def _check_known(self, name: str, given: Any, unknown: Array, rows: Rows) -> None:
        if not unknown.any():
            return
        array = as_array(name, given, self._label_width)
        row, column = divmod(int(unknown.argmax()), unknown[0].size)
        entry = rows.describe(name, array, row, column)
        if entry.is_null:
            remedy = "which is a missing value; fill it in, or drop it with mask="
        elif self._multilabel:
            remedy = "but multilabel entries are 0 or 1; drop others with ignore= or mask="
        elif array.size > rows.count():
            remedy = "in a row that is not one-hot; give each row a single 1, or pass class labels"
        elif name == "predictions":
            remedy = f"{self.vocabulary.remedy()} (scores go in the second argument)"
        elif array.dtype.kind == "f" and np.any(np.modf(array)[0] > 0):
            remedy = "which looks like a score; pass the labels first, and the scores second"
        else:
            remedy = self.vocabulary.remedy()
        raise entry.error(f", {remedy}")

    def _read_scores(
        self, given: Any, floats: Array, codes: Array, rows: Rows, ignored: Array | None
    ) -> tuple[Array, Found | None]:
        """The kept scores, and the top columns if checking them found those."""
        scores = rows.select(rows.by_class("scores", floats))
        if ignored is not None:
            scores = np.where(ignored, 0, scores)
        scores = for_kernel(scores)
        if self._settings.task == "multiclass":
            found = top_if_valid(self._settings, codes, scores)
            if found is not None:
                return scores, found
        at = first_outside(scores, self._lowest, self._highest)
        if at >= 0:
            place = divmod(at, scores.shape[1])
            if np.isnan(scores[place]):
                array = as_array("scores", given, self._score_width)
                rows.describe("scores", array, *place).check_number()
            raise refuse_score(rows.describe("scores", floats, *place))
        if self._settings.has_softmax:
            check_softmax(scores, partial(rows.describe, "scores", floats))
        if (names := rows.names) and scores.shape[1] > 1:
            if names.unnamed_pair and self._settings.score_type == "probability":
                where = partial(rows.describe, "scores", floats)
                check_one_model(scores, names.unnamed_pair, where)
            lift_to_thresholds(self._settings, scores, given, names.orders.get("scores"))
        return scores, None


def _checked_weights(given: Array, weights: Array, codes: Array, rows: Rows) -> Array:
    """The weights of the kept rows, one a row or one an entry, as a `Batch` holds them."""
    by_entry = weights.ndim == 2
    weights = for_kernel(np.where(codes == IGNORED, 0.0, weights) if by_entry else weights)
    grid = weights if by_entry else weights.reshape(-1, 1)
    if (at := first_outside(grid, 0.0, MAX_WEIGHT)) >= 0:
        place = divmod(at, grid.shape[1])
        if np.isnan(grid[place]):
            rows.describe("weights", given, *place).check_number()
        raise rows.describe("weights", to_floats(given), *place).error(
            f"; weights must be finite and not negative (at most {MAX_WEIGHT:g}), so fix it, or "
            f"make it 0 to drop the {'entry' if by_entry else 'row'}"
        )
    if by_entry and (ignored := weights == 0).any():
        # The state takes positive weights only, and this leaves the row's weight as it is.
        np.copyto(weights, weights.max(axis=1, keepdims=True), where=ignored)
    return weights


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
