"""The rows of all the files that a command names, which can be read more than once."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from classtally.cli import paths
from classtally.cli.classes import DroppedLabels
from classtally.cli.errors import CommandError
from classtally.cli.files.engine import Engine
from classtally.cli.files.formats import Dialect
from classtally.cli.files.prediction_file import Chunk, PredictionFile
from classtally.cli.sources import Source
from classtally.cli.task import FoundLabel
from classtally.kernels import Array
from classtally.settings import MAX_CLASSES

_INTEGER = re.compile(r"\s*[-+]?\d+\s*")
_LARGEST_EXACT_INTEGER = 2**53


class FileRows:
    """Reads the columns that `options` name.

    Attributes:
        header: the names of the first file's columns.
        lengths: of each column of scores that holds a list a row, the length of those lists.
    """

    def __init__(
        self,
        engine: Engine,
        sources: Sequence[Source],
        options: Namespace,
        show: Callable[[str], None],
    ) -> None:
        self._show, self._scores = show, options.scores or []
        self._labels, self._predictions = options.labels, options.predictions or []
        self._weights = [] if options.weights is None else [options.weights]
        self._dropped, self._ids = DroppedLabels(options), options.ids
        self._is_comparison = options.command == "compare"
        self._texts = self._labels + self._predictions + options.by
        self._numbers = self._scores + self._weights
        dialect = Dialect(options.format, options.delimiter, options.decimal, options.encoding)
        # A missing column in the last file is found before the first is read.
        texts = self._texts + ([] if self._ids is None else [self._ids])
        self._files = [
            PredictionFile(engine, source, dialect, texts, self._scores, self._weights)
            for source in sources
        ]
        self.header = self._files[0].query.header
        self.lengths = self._list_lengths()
        for file in self._files:
            file.check_distinct(self._labels + self._predictions + self._scores)
            file.check_distinct(options.by)
            file.expect_lists(self.lengths)
        if not options.allow_copies:
            self._check_no_copies()

    def chunks(self) -> Iterator[Chunk]:
        return self._chunks(self._texts, self._numbers, "", self._ids)

    def labels(self) -> Iterator[FoundLabel]:
        """The distinct labels and hard predictions of each chunk, in the rows that count."""
        columns = self._labels + self._predictions
        for chunk in self._chunks(columns, self._weights, "finding the classes: "):
            kept = self.kept(chunk)
            for column in columns:
                indices, spellings = chunk.texts(column)
                for at in np.flatnonzero(np.bincount(indices[kept])).tolist():
                    if spellings[at].strip() and not self._dropped.is_ignored(spellings[at]):
                        yield FoundLabel(spellings[at], chunk.path, column)

    def where(self, chunk: Chunk, test: Callable[[str], bool]) -> Array:
        """Which labels pass a test, with a column for each of --labels."""
        columns = [chunk.texts(column) for column in self._labels]
        passed = [np.array([*map(test, cells)]).take(indices) for indices, cells in columns]
        return np.stack(passed, axis=1)

    def labelled(self, chunk: Chunk) -> Array | None:
        """Which labels are neither ignored nor skipped; None if no option drops any."""
        return ~self.where(chunk, self._dropped.is_dropped) if self._dropped.is_on else None

    def unlabelled(self, chunk: Chunk) -> int:
        """The number of labels that --skip-unlabelled drops."""
        skips = self._dropped.skips_unlabelled
        return int(self.where(chunk, self._dropped.is_unlabelled).sum()) if skips else 0

    def kept(self, chunk: Chunk) -> Array:
        """Which rows count: those with a label that is not dropped, and a weight that is not 0."""
        kept = chunk.numbers(*self._weights) != 0 if self._weights else np.ones(len(chunk), bool)
        labelled = self.labelled(chunk)
        return kept if labelled is None else kept & labelled.any(axis=1)

    def check_no_integers_tie(self) -> None:
        """Refuse whole-number scores that differ in the files, yet are equal as floats."""
        integers: dict[float, int] = {}
        texts = self._labels + self._scores
        for chunk in self._chunks(texts, self._numbers, "checking large scores: "):
            for column in self._scores:
                (indices, spellings), scores = chunk.texts(column), chunk.numbers(column)
                scores = scores.reshape(len(chunk), -1)
                for row, at in np.argwhere(is_huge(scores) & self.kept(chunk)[:, None]).tolist():
                    cell = spellings[indices[row]]
                    cells = cell.strip("[] ").split(",") if column in self.lengths else [cell]
                    if len(cells) != scores.shape[1] or not _INTEGER.fullmatch(cells[at]):
                        continue
                    first = integers.setdefault(scores[row, at], int(cells[at]))
                    if first != int(cells[at]):
                        cause = f"would tie with {first} as a float; subtract an offset from all"
                        raise chunk.error(row, column, cause)

    def _chunks(
        self, texts: list[str], numbers: list[str], aim: str, ids: str | None = None
    ) -> Iterator[Chunk]:
        rows, files = 0, len(self._files)
        for number, file in enumerate(self._files, 1):
            for chunk in file.chunks(texts, numbers, ids):
                rows += len(chunk)
                self._show(f"{aim}{rows:,} rows; file {number:,} of {files:,}, {file.path}")
                yield chunk

    def _list_lengths(self) -> dict[str, int]:
        lengths = {}
        for name in self._scores:
            if files := [file for file in self._files if name in file.lists]:
                length = next(filter(None, (f.lists[name].first_length() for f in files)), None)
                if not length or length > MAX_CLASSES:
                    raise CommandError(
                        f"{files[0].path}: column {name!r} has no list of 1 to {MAX_CLASSES:,} "
                        "scores; check --scores"
                    )
                lengths[name] = length
        return lengths

    def _check_no_copies(self) -> None:
        """Equal files in different partitions hold different rows, and two models may agree."""
        partitions: dict[object, dict[str, PredictionFile]] = {}
        for file in self._files:
            side = file.source.given if self._is_comparison else None
            partition = side, frozenset(file.source.partitions.items())
            partitions.setdefault(partition, {})[file.source.path] = file
        for files in partitions.values():
            for copy, original in paths.copies([*files]).items():
                if files[copy].query.rows("1", 0, 1):
                    raise paths.copy_error(files[copy].path, files[original].path)


def is_huge(scores: Array) -> Array:
    huge: Array = (np.abs(scores) >= np.float64(_LARGEST_EXACT_INTEGER)) & np.isfinite(scores)
    return huge
