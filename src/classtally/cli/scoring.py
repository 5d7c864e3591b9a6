"""Feeds the rows of prediction files to a tally for each model."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from classtally.cli import task, terminal
from classtally.cli.classes import UNKNOWN, SliceKeys
from classtally.cli.errors import CommandError, concerning
from classtally.cli.files.engine import Engine
from classtally.cli.files.prediction_file import Chunk
from classtally.cli.rows import FileRows, is_huge
from classtally.cli.sources import Source
from classtally.errors import InputError
from classtally.kernels import Array
from classtally.tallies.sliced import Sliced

_A_SCORE = "looks like a score; name the true classes in --labels, and the scores in --scores"


def score_files(
    sources: Sequence[Source], options: Namespace, models: Sequence[Namespace]
) -> list[Any]:
    """A tally for each of `models`, which are `options` with some of its files or columns."""
    if len({*options.by}) < len(options.by):
        raise CommandError(f"--by {' '.join(options.by)}: name each column once")
    seen = unlabelled = 0
    with Engine() as engine, terminal.progress() as show:
        rows = FileRows(engine, sources, options, show)
        keys = {column: SliceKeys() for column in options.by}
        scorings = [_Scoring(model, rows, keys) for model in models]
        for chunk in rows.chunks():
            seen, unlabelled = seen + len(chunk), unlabelled + rows.unlabelled(chunk)
            for scoring in scorings:
                scoring.add(chunk)
        if any(scoring.has_huge_scores for scoring in scorings):
            rows.check_no_integers_tie()
    if options.skip_unlabelled:
        columns = len(options.labels)
        what = "rows have no label" if columns == 1 else "labels are missing"
        terminal.say(f"{unlabelled:,} of {seen * columns:,} {what}, and are left out")
    return [scoring.tally for scoring in scorings]


class _Scoring:
    """One model's tally, and how a chunk becomes the arguments of its `update`."""

    def __init__(self, options: Namespace, rows: FileRows, keys: dict[str, SliceKeys]) -> None:
        self._options, self._rows, self._keys = options, rows, keys
        tally, self._classes = task.choose(options, rows.lengths, rows.labels)
        self._task = tally.settings.task
        self._is_list = bool(options.scores) and options.scores[0] in rows.lengths
        if options.scores and self._task == "binary" and not self._is_list:
            task.check_positive_column(options, self._classes, rows.header)
        self.tally: Any = Sliced(tally, max_slices=options.max_slices) if options.by else tally
        self.has_huge_scores = False

    def add(self, chunk: Chunk) -> None:
        options = self._options
        if chunk.source.given not in options.files:
            return
        batch, is_first = self._batch(chunk), not self.tally.count
        with concerning(f"{chunk.path}, --by {' '.join(options.by)}" if options.by else chunk.path):
            try:
                self.tally.update(**batch)
            except InputError as error:
                if error.argument in ("scores", "weights") and error.row is not None:
                    raise self._number_error(chunk, error, error.row) from error
                if error.argument == "ids" and error.row is not None:
                    raise chunk.error(error.row, options.ids, "is no id") from error
                raise
        if is_first and self._task == "multiclass" and options.scores and not self._is_list:
            task.check_one_model(
                options, batch["scores"][self._rows.kept(chunk)], self._rows.labels
            )
        if options.scores and options.score_type != "probability":
            self.has_huge_scores |= bool(is_huge(batch["scores"]).any())

    def _batch(self, chunk: Chunk) -> dict[str, Any]:
        options, labelled = self._options, self._rows.labelled(chunk)
        weights = None if options.weights is None else chunk.numbers(options.weights)

        def labels_in(columns: Sequence[str]) -> Array:
            masks = [None] * len(columns) if labelled is None else labelled.T
            pairs = zip(columns, masks, strict=True)
            return _side_by_side([self._labels(chunk, name, weights, mask) for name, mask in pairs])

        batch: dict[str, Any] = {"labels": labels_in(options.labels), "weights": weights}
        if options.ids is not None:
            batch["ids"] = chunk.ids()
        if labelled is not None:
            batch["mask"] = _side_by_side([*labelled.T])
        if options.scores:
            columns = _in_one_precision([*map(chunk.numbers, options.scores)])
            batch["scores"] = _side_by_side(columns)
        else:
            batch["predictions"] = labels_in(options.predictions)
        if by := {column: _keys(chunk, column, known) for column, known in self._keys.items()}:
            batch["by"] = by if len(by) > 1 else by[options.by[0]]
        return batch

    def _labels(
        self, chunk: Chunk, column: str, weights: Array | None, labelled: Array | None
    ) -> Array:
        (indices, spellings), classes = chunk.texts(column), self._classes
        positions = np.array([classes.position(spelling) for spelling in spellings])
        if UNKNOWN in positions:
            unknown = (positions == UNKNOWN).take(indices)
            for counted in weights, labelled:
                if counted is not None:
                    unknown &= counted != 0
            if unknown.any():
                row, is_label = int(unknown.argmax()), column in self._options.labels
                is_score = self._task == "binary" and task.looks_like_score(spellings[indices[row]])
                is_score = is_score and unknown.mean() > 0.5  # Or it is a stray among labels.
                raise chunk.error(row, column, _A_SCORE if is_score else classes.remedy, is_label)
        return classes.for_tally.take(positions).take(indices)

    def _number_error(self, chunk: Chunk, error: InputError, row: int) -> CommandError:
        """What to say of the score or weight that the tally refused."""
        options, column = self._options, self._options.weights
        if error.argument == "scores":
            column = options.scores[0 if self._is_list else error.column or 0]
        if np.isnan(chunk.numbers(column)[row]).any():
            return chunk.error(row, column)
        if error.argument == "weights":
            cause = "is not a weight: those are finite and not negative"
        elif options.score_type == "probability":
            what = "a list of probabilities" if self._is_list else "a probability"
            cause = f"is not {what}; pass --score-type logit or --score-type raw"
        else:
            cause = "leaves the row with no softmax, which needs a finite logit and no +inf"
        return chunk.error(row, column, cause)


def _keys(chunk: Chunk, column: str, known: SliceKeys) -> Array:
    indices, cells = chunk.cells(column)
    keys = [*map(known.__getitem__, cells)]
    # Fixed-width text is much the faster, but one long key would make every row that long.
    is_narrow = all(key is not None and len(key) <= 32 for key in keys)
    return np.array(keys, str if is_narrow else object).take(indices)


def _side_by_side(columns: Sequence[Array]) -> Array:
    return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def _in_one_precision(columns: list[Array]) -> list[Array]:
    """Narrower floats widen by way of their digits: a float32 0.7 must not fall below 0.7."""
    widest = np.result_type(*{column.dtype for column in columns})
    return [each if each.dtype == widest else each.astype(str).astype(widest) for each in columns]
