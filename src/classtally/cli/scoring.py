"""`classtally score`: feeds the rows of prediction files to a tally."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from classtally.cli import paths, task, terminal
from classtally.cli.classes import UNKNOWN, Classes, Keys
from classtally.cli.errors import CommandError, concerning
from classtally.cli.files.engine import Engine
from classtally.cli.files.formats import Dialect
from classtally.cli.files.prediction_file import Chunk, PredictionFile
from classtally.errors import InputError
from classtally.kernels import Array
from classtally.tallies.sliced import Sliced
from classtally.tallies.tally import Tally

_INTEGER = re.compile(r"\s*[-+]?\d+\s*")
_LARGEST_EXACT_INTEGER = 2**53


def score_files(options: Namespace) -> Tally | Sliced:
    if len({*options.by}) < len(options.by):
        raise CommandError(f"--by {' '.join(options.by)}: name each column once")
    with Engine() as engine, terminal.progress() as show:
        rows = _Rows(engine, options, show)
        tally: Any
        tally, classes = task.choose(options, options.bins, rows.labels)
        if options.scores and tally.settings.task == "binary":
            task.check_positive_column(options, classes, rows.header)
        if options.by:
            tally = Sliced(tally, max_slices=options.max_slices)
        keys, has_huge_scores = {column: Keys() for column in options.by}, False
        for chunk in rows.chunks(rows.texts, rows.numbers):
            batch = _batch(chunk, options, classes, keys)
            is_first = not tally.count
            _update(tally, batch, chunk, options)
            if is_first and tally.settings.task == "multiclass" and options.scores:
                task.check_one_model(options, batch["scores"][rows.kept(chunk)], rows.labels)
            if options.scores and options.score_type != "probability":
                has_huge_scores |= bool(_is_huge(batch["scores"]).any())
        if has_huge_scores:
            rows.check_no_integers_tie()
    scored: Tally | Sliced = tally
    return scored


class _Rows:
    """The rows of all the files, which can be read more than once."""

    def __init__(self, engine: Engine, options: Namespace, show: Callable[[str], None]) -> None:
        self._options, self._show = options, show
        self._label_columns = options.labels + (options.predictions or [])
        self._weights = [] if options.weights is None else [options.weights]
        self.texts = self._label_columns + options.by
        self.numbers = (options.scores or []) + self._weights
        dialect = Dialect(options.format, options.delimiter, options.decimal, options.encoding)
        # A missing column in the last file is found before the first is read.
        self._files = {
            path: PredictionFile(engine, path, dialect, self.texts, self.numbers)
            for path in options.files
        }
        self.header = self._files[options.files[0]].query.header
        for file in self._files.values():
            file.check_distinct(self._label_columns + (options.scores or []))
            file.check_distinct(options.by)
        for copy, original in paths.copies(options).items():
            if self._files[copy].query.rows("1", 0, 1):
                raise paths.copy_error(copy, original)

    def chunks(self, texts: list[str], numbers: list[str], aim: str = "") -> Iterator[Chunk]:
        rows = 0
        for number, (path, file) in enumerate(self._files.items(), 1):
            for chunk in file.chunks(texts, numbers):
                rows += len(chunk)
                self._show(f"{aim}{rows:,} rows; file {number:,} of {len(self._files):,}, {path}")
                yield chunk

    def labels(self) -> Iterator[task.Sighting]:
        """The distinct labels and hard predictions of each chunk."""
        for chunk in self.chunks(self._label_columns, self._weights, "finding the classes: "):
            for column in self._label_columns:
                indices, spellings = chunk.texts(column)
                for at in np.flatnonzero(np.bincount(indices[self.kept(chunk)])).tolist():
                    if spellings[at].strip():
                        yield task.Sighting(spellings[at], chunk.path, column)

    def kept(self, chunk: Chunk) -> Array:
        """Which rows count: all but those of weight 0."""
        return chunk.numbers(*self._weights) != 0 if self._weights else np.ones(len(chunk), bool)

    def check_no_integers_tie(self) -> None:
        """Refuse whole-number scores that differ in the files, yet are equal as floats."""
        integers: dict[float, int] = {}
        for chunk in self.chunks(self._options.scores, self.numbers, "checking large scores: "):
            for column in self._options.scores:
                (indices, spellings), scores = chunk.texts(column), chunk.numbers(column)
                for row in np.flatnonzero(_is_huge(scores) & self.kept(chunk)).tolist():
                    if not _INTEGER.fullmatch(spelling := spellings[indices[row]]):
                        continue
                    if (first := integers.setdefault(scores[row], int(spelling))) != int(spelling):
                        cause = f"would tie with {first} as a float; subtract an offset from all"
                        raise chunk.error(row, column, cause)


def _is_huge(scores: Array) -> Array:
    huge: Array = (np.abs(scores) >= np.float64(_LARGEST_EXACT_INTEGER)) & np.isfinite(scores)
    return huge


def _batch(
    chunk: Chunk, options: Namespace, classes: Classes, keys: dict[str, Keys]
) -> dict[str, Any]:
    """The arguments of `update` for these rows."""
    weights = None if options.weights is None else chunk.numbers(options.weights)

    def labels_in(columns: Sequence[str]) -> Array:
        return _side_by_side([_labels(chunk, column, classes, weights) for column in columns])

    batch: dict[str, Any] = {"labels": labels_in(options.labels), "weights": weights}
    if options.scores:
        batch["scores"] = _side_by_side(_in_one_precision([*map(chunk.numbers, options.scores)]))
    else:
        batch["predictions"] = labels_in(options.predictions)
    if by := {column: _keys(chunk, column, known) for column, known in keys.items()}:
        batch["by"] = by if len(by) > 1 else by[options.by[0]]
    return batch


def _keys(chunk: Chunk, column: str, known: Keys) -> Array:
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


def _labels(chunk: Chunk, column: str, classes: Classes, weights: Array | None) -> Array:
    indices, spellings = chunk.texts(column)
    positions = np.array([classes.position(spelling) for spelling in spellings])
    if UNKNOWN in positions:
        unknown = (positions == UNKNOWN).take(indices)
        if weights is not None:
            unknown &= weights != 0
        if unknown.any():
            raise chunk.error(int(unknown.argmax()), column, classes.remedy)
    return classes.for_tally.take(positions).take(indices)


def _update(tally: Any, batch: dict[str, Any], chunk: Chunk, options: Namespace) -> None:
    with concerning(f"{chunk.path}, --by {' '.join(options.by)}" if options.by else chunk.path):
        try:
            tally.update(**batch)
        except InputError as error:
            if error.argument in ("scores", "weights") and error.row is not None:
                raise _number_error(chunk, options, error, error.row) from error
            raise


def _number_error(chunk: Chunk, options: Namespace, error: InputError, row: int) -> CommandError:
    """What to say of the score or weight that the tally refused."""
    column = options.scores[error.column or 0] if error.argument == "scores" else options.weights
    if np.isnan(chunk.numbers(column)[row]):
        return chunk.error(row, column)
    if error.argument == "weights":
        cause = "is not a weight: those are finite and not negative"
    elif options.score_type == "probability":
        cause = "is not a probability; pass --score-type logit or --score-type raw"
    else:
        cause = "leaves the row with no softmax, which needs a finite logit and no +inf"
    return chunk.error(row, column, cause)
