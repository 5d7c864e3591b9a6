"""Reads the labels and numbers of one file, a chunk of rows at a time."""

import re
import reprlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from classtally.cli.errors import CommandError
from classtally.cli.files.engine import Engine
from classtally.cli.files.formats import Dialect, open_query
from classtally.cli.files.query import FLOAT16, SAMPLE_ROWS, TEXT
from classtally.kernels import Array

CHUNK_CELLS = 1 << 19
_FEWEST_CHUNK_ROWS = 2048
_SAMPLE_CELLS = 1 << 16

# As in 0,5 or 1234,567; but 1,234 may be a thousand.
_SURE_DECIMAL_COMMA = re.compile(r"[-+]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][-+]?\d+)?")
_GROUPED_DIGITS = re.compile(r"[-+]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?")
_SPREAD_OUT = "give each class a column of its own, with one value a row"


class PredictionFile:
    """A file whose columns `texts` hold labels or keys, and `numbers` scores or weights."""

    def __init__(
        self,
        engine: Engine,
        path: str,
        dialect: Dialect,
        texts: Sequence[str],
        numbers: Sequence[str],
    ) -> None:
        self.path = path
        self.query = open_query(engine, path, dialect, [*texts, *numbers])
        for name in *texts, *numbers:
            kind = self.query.type(name)
            if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
                raise CommandError(f"{path}: column {name!r} holds {kind}; {_SPREAD_OUT}")
        self.decimal = dialect.decimal or self._decimal_mark(numbers)

    def check_distinct(self, names: Sequence[str]) -> None:
        """Names match loosely, so `Label` and `label` may both find the file's one such column."""
        seen: dict[int, str] = {}
        for name in names:
            if (first := seen.setdefault(self.query.positions[name], name)) != name:
                raise CommandError(
                    f"{self.path}: {first!r} and {name!r} are one column; name two different ones"
                )

    def chunks(self, texts: Sequence[str], numbers: Sequence[str]) -> Iterator["Chunk"]:
        """Read `texts` as they are spelled, and `numbers` with NaN for whatever is no number."""
        columns = [*map(self._as_text, texts), *map(self._as_number, numbers)]
        named = ", ".join(f"{column} AS v{at}" for at, column in enumerate(columns))
        size, first_row = max(CHUNK_CELLS // len(columns), _FEWEST_CHUNK_ROWS), 0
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
        column, stored = self.query.column(name), self.query.type(name)
        if stored == TEXT and self.decimal == ",":
            # Beside decimal commas, a point may group thousands: make it no number.
            column = f"replace(replace({column}, '.', '?'), ',', '.')"
        kind = "FLOAT" if stored in (FLOAT16, "FLOAT") else "DOUBLE"
        return f"coalesce(try_cast({column} AS {kind}), 'nan'::{kind})"

    def _decimal_mark(self, numbers: Sequence[str]) -> str:
        columns = [self._as_text(name) for name in numbers if self.query.type(name) == TEXT]
        if not columns:
            return "."
        count = min(SAMPLE_ROWS, _SAMPLE_CELLS // len(columns) + 1)
        rows = self.query.rows(", ".join(columns), 0, count)
        cells = (cell.strip() for row in rows for cell in row if cell)
        return "," if any(map(_SURE_DECIMAL_COMMA.fullmatch, cells)) else "."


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
        self.path = file.path
        self._file, self._first_row, self._length = file, first_row, len(batch)
        self._texts = dict(zip(texts, batch.columns[: len(texts)], strict=True))
        self._numbers = dict(zip(numbers, batch.columns[len(texts) :], strict=True))

    def __len__(self) -> int:
        return self._length

    def cells(self, name: str) -> tuple[Array, list[str | None]]:
        """Each row's index into the column's distinct spellings, and those. A null is None."""
        coded = self._texts[name].dictionary_encode(null_encoding="encode")
        return _as_array(coded.indices), coded.dictionary.to_pylist()

    def texts(self, name: str) -> tuple[Array, list[str]]:
        """As `cells`, with a null as empty text."""
        indices, cells = self.cells(name)
        return indices, [cell or "" for cell in cells]

    def numbers(self, name: str) -> Array:
        """The column in its stored precision, to which a tally rounds its threshold."""
        values = _as_array(self._numbers[name])
        return values.astype(np.float16) if self._file.query.type(name) == FLOAT16 else values

    def error(self, row: int, name: str, cause: str | None = None) -> CommandError:
        """The error for one cell. Without a `cause`, the cell is not a number."""
        row += self._first_row
        cell = self._file.cell(row, name).strip()
        if cell:
            what = f"{reprlib.repr(cell)} {cause or _why_no_number(cell, self._file.decimal)}"
        else:
            what = "has no value; fill it in, or remove the row"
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
