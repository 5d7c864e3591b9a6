"""From prediction files to a tally."""

import re
from argparse import Namespace
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np

from classtally.cli import task, terminal
from classtally.cli.classes import UNKNOWN, Classes, Keys
from classtally.cli.errors import CommandError, concerning
from classtally.cli.files.engine import Engine
from classtally.cli.files.formats import Dialect
from classtally.cli.files.table import Chunk, Table
from classtally.errors import InputError
from classtally.kernels import Array
from classtally.settings import AUTO_EXACT_SCORES
from classtally.tallies.sliced import Sliced
from classtally.tallies.tally import TEMPLATE_BINS, Tally

_BAD_ENTRY = re.compile(r"(scores|weights)\[(\d+)(?:, (\d+))?\] is ")


def score_files(options: Namespace) -> Tally | Sliced:
    if options.by and len(options.by) > 1:
        raise CommandError("--by takes one column")
    label_columns = options.labels + (options.predictions or [])
    texts = label_columns + (options.by or [])
    numbers = (options.scores or []) + ([] if options.weights is None else [options.weights])
    dialect = Dialect(options.format, options.delimiter, options.decimal, options.encoding)
    # The library bins slices from the start, but adding --by should not change the overall figures.
    coarsens = bool(options.by and options.scores) and options.bins == "auto"
    with Engine() as engine, terminal.progress() as show:
        # A missing column in the last file is found before the first is read.
        tables = [Table(engine, path, dialect, texts, numbers) for path in options.files]
        survey = _chunks(tables, lambda text: show(f"finding the classes: {text}"))
        tally: Any
        sightings = _sightings(survey, label_columns, options.weights)
        tally, classes = task.choose(options, "exact" if coarsens else options.bins, sightings)
        survey.close()
        if options.by:
            tally = Sliced(tally, max_slices=options.max_slices)
        keys = Keys()
        for chunk in _chunks(tables, show):
            _add(tally, chunk, options, classes, keys)
            if coarsens and tally.count * tally.settings.columns > AUTO_EXACT_SCORES:
                tally, coarsens = tally.rebin(TEMPLATE_BINS), False
    scored: Tally | Sliced = tally
    return scored


def _chunks(tables: Sequence[Table], show: Callable[[str], None]) -> Generator[Chunk, None, None]:
    rows = 0
    for number, table in enumerate(tables, 1):
        for chunk in table.chunks():
            rows += len(chunk)
            show(f"{rows:,} rows; file {number:,} of {len(tables):,}, {table.path}")
            yield chunk


def _sightings(
    chunks: Iterator[Chunk], columns: Sequence[str], weights: str | None
) -> Iterator[task.Sighting]:
    for chunk in chunks:
        for column in columns:
            indices, spellings = chunk.texts(column)
            kept = indices if weights is None else indices[chunk.numbers(weights) != 0]
            for at in np.flatnonzero(np.bincount(kept)).tolist():
                if spellings[at].strip():
                    yield task.Sighting(spellings[at], chunk.path, column)


def _add(tally: Any, chunk: Chunk, options: Namespace, classes: Classes, keys: Keys) -> None:
    weights = None if options.weights is None else chunk.numbers(options.weights)

    def labels_in(column: str) -> Array:
        return _labels(chunk, column, classes, weights)

    batch: dict[str, Any] = {"labels": _gather(options.labels, labels_in), "weights": weights}
    if options.scores:
        batch["scores"] = _gather(options.scores, chunk.numbers)
    else:
        batch["predictions"] = _gather(options.predictions, labels_in)
    if options.by:
        indices, spellings = chunk.texts(options.by[0])
        names = [*map(keys.key, spellings)]
        # Fixed-width text is much the faster, but one long key would make every row that long.
        batch["by"] = np.array(names, str if max(map(len, names)) <= 32 else object).take(indices)
    with concerning(f"{chunk.path}, --by {options.by[0]}" if options.by else chunk.path):
        try:
            tally.update(**batch)
        except InputError as error:
            if entry := _BAD_ENTRY.match(str(error)):
                argument, row, place = entry[1], int(entry[2]), int(entry[3] or 0)
                raise _number_error(chunk, options, argument, row, place) from error
            raise


def _gather(columns: Sequence[str], read: Callable[[str], Array]) -> Array:
    return read(columns[0]) if len(columns) == 1 else np.stack([*map(read, columns)], axis=1)


def _labels(chunk: Chunk, column: str, classes: Classes, weights: Array | None) -> Array:
    indices, spellings = chunk.texts(column)
    positions = np.array([classes.position(spelling) for spelling in spellings])
    if UNKNOWN in positions:
        unknown = (positions == UNKNOWN).take(indices)
        if weights is not None:
            unknown &= weights != 0
        if unknown.any():
            raise chunk.error(int(unknown.argmax()), column, classes.remedy)
    labels = positions if classes.positions_are_clear else classes.array.take(positions)
    return labels.take(indices)


def _number_error(
    chunk: Chunk, options: Namespace, argument: str, row: int, place: int
) -> CommandError:
    """What to say of the score or weight that the tally refused."""
    column = options.scores[place] if argument == "scores" else options.weights
    if np.isnan(chunk.numbers(column)[row]):
        return chunk.error(row, column)
    if argument == "weights":
        cause = "is not a weight: those are finite and not negative"
    elif options.score_type == "probability":
        cause = "is not a probability; pass --score-type logit or --score-type raw"
    else:
        cause = "leaves the row with no softmax, which needs a finite logit and no +inf"
    return chunk.error(row, column, cause)
