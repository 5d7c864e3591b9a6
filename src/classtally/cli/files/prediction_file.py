"""Reads the labels and numbers of one file, a chunk of rows at a time."""

import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from classtally.cli.classes import MISSING, loose
from classtally.cli.errors import CommandError
from classtally.cli.files.engine import Engine
from classtally.cli.files.formats import Dialect, open_query
from classtally.cli.files.lists import ListColumn
from classtally.cli.files.query import FLOAT16, SAMPLE_ROWS, TEXT
from classtally.cli.sources import Source
from classtally.inputs.ids import NO_ID, words_of_arrow
from classtally.kernels import Array

CHUNK_CELLS = 1 << 19
_FEWEST_CHUNK_ROWS = 2048
_SAMPLE_CELLS = 1 << 16

# As in 0,5 or 1234,567; but 1,234 may be a thousand.
_SURE_DECIMAL_COMMA = re.compile(r"[-+]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][-+]?\d+)?")
_GROUPED_DIGITS = re.compile(r"[-+]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?")
_INTEGERS = "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"
_SPREAD_OUT = "give each class a column of its own, with one value a row"


class PredictionFile:
    """A file whose columns `texts` hold labels or keys, and the others numbers.

    Attributes:
        lists: the columns of `scores` that hold a list a row.
        lengths: how long those lists must be.
    """

    def __init__(
        self,
        engine: Engine,
        source: Source,
        dialect: Dialect,
        texts: Sequence[str],
        scores: Sequence[str],
        weights: Sequence[str],
    ) -> None:
        self.source, self.path = source, source.name
        self.query = open_query(engine, source, dialect, [*texts, *scores, *weights])
        samples = self._samples([*scores, *weights])
        firsts = {name: cells[0] for name, cells in samples.items() if cells}
        found = {name: ListColumn.find(self.query, name, firsts.get(name, "")) for name in scores}
        self.lists = {name: column for name, column in found.items() if column}
        self.lengths: Mapping[str, int] = {}
        for name in *texts, *weights, *(name for name in scores if name not in self.lists):
            kind = self.query.type(name)
            if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
                raise CommandError(f"{self.path}: column {name!r} holds {kind}; {_SPREAD_OUT}")
        cells = (cell for cells in samples.values() for cell in cells)
        self.decimal = dialect.decimal or (
            "," if any(map(_SURE_DECIMAL_COMMA.fullmatch, cells)) else "."
        )

    def expect_lists(self, lengths: Mapping[str, int]) -> None:
        """Read these columns as lists of these lengths, as the other files have them."""
        self.lengths = lengths
        for name in lengths.keys() - self.lists.keys():
            self.lists[name] = ListColumn(self.query, name, "")

    def check_distinct(self, names: Sequence[str]) -> None:
        """Names match loosely, so `Label` and `label` may both find the file's one such column."""
        seen: dict[int, str] = {}
        for name in names:
            if (first := seen.setdefault(self.query.positions[name], name)) != name:
                raise CommandError(
                    f"{self.path}: {first!r} and {name!r} are one column; name two different ones"
                )

    def chunks(
        self, texts: Sequence[str], numbers: Sequence[str], ids: str | None = None
    ) -> Iterator[Chunk]:
        """Read `texts` as they are spelled, and `numbers` with NaN for whatever is no number."""
        columns = [*map(self._as_text, texts), *map(self._as_number, numbers)]
        columns += [] if ids is None else self._as_id(ids)
        named = ", ".join(f"{column} AS v{at}" for at, column in enumerate(columns))
        cells = len(texts) + sum(self.lengths.get(name, 1) for name in numbers)
        size, first_row = max(CHUNK_CELLS // cells, _FEWEST_CHUNK_ROWS), 0
        for batch in self.query.batches(named, size):
            if len(batch):
                yield Chunk(self, batch, first_row, texts, numbers)
            first_row += len(batch)

    def cell(self, row: int, name: str) -> str:
        """One cell as the file has it. This reads the file again, so it is for messages only."""
        return str(self.query.rows(self._as_text(name), row, 1)[0][0] or "")

    def _as_text(self, name: str) -> str:
        column, stored = self.query.column(name), self.query.type(name)
        if stored == "BLOB":  # Hive and Impala store text so.
            column = f"coalesce(try(decode({column})), {column}::{TEXT})"
        elif stored in (FLOAT16, "FLOAT", "DOUBLE"):
            column = f"nullif({column}, 'nan')"  # NaN is a missing value, not a class
        return f"{column}::{TEXT}"

    def _as_number(self, name: str) -> str:
        if name in self.lists:
            return self.lists[name].sql(self.lengths[name])
        column, stored = self.query.column(name), self.query.type(name)
        if stored == TEXT and self.decimal == ",":
            # Beside decimal commas, a point may group thousands: make it no number.
            column = f"replace(replace({column}, '.', '?'), ',', '.')"
        kind = "FLOAT" if stored in (FLOAT16, "FLOAT") else "DOUBLE"
        return f"coalesce(try_cast({column} AS {kind}), 'nan'::{kind})"

    def _as_id(self, name: str) -> list[str]:
        """SQL for an id as a whole number, or else as text. So 7 is one id in every format."""
        column = self.query.column(name)
        if self.query.type(name) in _INTEGERS:
            return [f"coalesce({column}::BIGINT, {NO_ID})", f"NULL::{TEXT}"]
        text = f"nullif(trim({self._as_text(name)}), '')"
        digits = f"CASE WHEN suffix({text}, '.0') THEN {text}[:-3] ELSE {text} END"
        whole = f"try_cast({digits} AS BIGINT)"
        is_whole = f"{whole}::{TEXT} = {digits}"  # 007 is a code, and no number.
        return [
            f"CASE WHEN {is_whole} THEN {whole} ELSE {NO_ID} END::BIGINT",
            f"CASE WHEN {is_whole} THEN NULL ELSE {text} END",
        ]

    def _samples(self, numbers: Sequence[str]) -> dict[str, list[str]]:
        """The first cells that are filled, of each of these columns that is text."""
        names = [name for name in numbers if self.query.type(name) == TEXT]
        if not names:
            return {}
        count = min(SAMPLE_ROWS, _SAMPLE_CELLS // len(names) + 1)
        rows = self.query.rows(", ".join(map(self._as_text, names)), 0, count)
        columns = zip(names, zip(*rows, strict=True), strict=False)
        return {name: [cell.strip() for cell in cells if cell] for name, cells in columns}


class Chunk:
    """Consecutive rows of a file."""

    def __init__(
        self,
        file: PredictionFile,
        batch: pa.RecordBatch,
        first_row: int,
        texts: Sequence[str],
        numbers: Sequence[str],
    ) -> None:
        self.path, self.source = file.path, file.source
        self._file, self._first_row, self._length = file, first_row, len(batch)
        columns = iter(batch.columns)
        self._texts = {name: next(columns) for name in texts}
        self._numbers = {name: next(columns) for name in numbers}
        self._ids = [*columns]
        self._coded: dict[str, tuple[Array, list[str | None]]] = {}

    def __len__(self) -> int:
        return self._length

    def cells(self, name: str) -> tuple[Array, list[str | None]]:
        """Each row's index into the column's distinct spellings, and those. A null is None."""
        if name not in self._coded:
            coded = self._texts[name].dictionary_encode(null_encoding="encode")
            self._coded[name] = _as_array(coded.indices), coded.dictionary.to_pylist()
        return self._coded[name]

    def texts(self, name: str) -> tuple[Array, list[str]]:
        """As `cells`, with a null as empty text."""
        indices, cells = self.cells(name)
        return indices, [cell or "" for cell in cells]

    def numbers(self, name: str) -> Array:
        """The column in its stored precision, to which a tally rounds its threshold."""
        column, length = self._numbers[name], self._file.lengths.get(name)
        values = _as_array(column.flatten()).reshape(-1, length) if length else _as_array(column)
        is_narrow = self._file.query.type(name).startswith(FLOAT16)
        return values.astype(np.float16) if is_narrow else values

    def ids(self) -> Array:
        """Each row's id as the word that a tally makes of it."""
        wholes, texts = _as_array(self._ids[0]), self._ids[1]
        if texts.null_count == len(texts):
            return wholes
        return np.where(wholes == NO_ID, words_of_arrow(texts), wholes)

    def error(
        self, row: int, name: str, cause: str | None = None, is_label: bool = False
    ) -> CommandError:
        """The error for one cell. Without a `cause`, the cell is not a number."""
        row += self._first_row
        cell = self._file.cell(row, name).strip()
        if not cause and (length := self._file.lengths.get(name)):
            cause = f"is not a list of {length:,} numbers; mend it, or remove the row"
        if cell:
            what = f"{reprlib.repr(cell)} {cause or _why_no_number(cell, self._file.decimal)}"
        else:
            what = "has no value; fill it in, or remove the row"
        if is_label and loose(cell) in MISSING:
            what += "; --skip-unlabelled leaves out rows with no label"
        return CommandError(f"{self.path}: row {row + 1:,}, column {name!r}: {what}")


def _why_no_number(cell: str, mark: str) -> str:
    other = "," if mark == "." else "."
    if cell.startswith(("[", "{")):
        return f"is not a number; {_SPREAD_OUT}"
    if re.fullmatch(rf"[-+]?\d*[{other}]\d+([eE][-+]?\d+)?", cell):
        return (
            f"is not a number with the decimal mark {mark!r}; pass --decimal {other} if that is "
            "the mark of all numbers, or else write them alike, without thousands separators"
        )
    if _GROUPED_DIGITS.fullmatch(cell):
        return "has thousands separators; save the numbers without them"
    return "is not a number; mend it, or remove the row"


def _as_array(column: pa.Array) -> Array:
    # Arrow's own to_numpy() imports pandas, which takes longer than scoring most files.
    return np.from_dlpack(column)
