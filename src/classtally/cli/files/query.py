"""SQL queries on the columns of one file."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from classtally.cli.files.engine import Engine, Scan
from classtally.cli.files.header import Columns

# Types of columns. The last two are ours: duckdb reads them as FLOAT and DOUBLE.
TEXT = "VARCHAR"
FLOAT16 = "FLOAT16"
WIDE_DECIMAL = "WIDE_DECIMAL"

SAMPLE_ROWS = 2048


class FileQuery:
    """Selects from one file. In SQL its columns are c0, c1..., so no user's name is in a query.

    `types` has the type of every column that the scan gives. Partition columns come after those.
    """

    def __init__(self, engine: Engine, scan: Scan, types: Sequence[str], columns: Columns) -> None:
        self.header, positions, constants = columns
        self._engine, self._scan = engine, scan._replace(constants=[*constants.values()])
        self._types = [*types, *[TEXT] * len(constants)]
        self.positions = {
            **positions,
            **{name: at for at, name in enumerate(constants, len(types))},
        }
        self._columns = ", ".join(f"c{at}" for at in range(len(self._types)))

    def column(self, name: str) -> str:
        column = f"c{self.positions[name]}"
        # duckdb gets the last bits of these wrong, so that 0.7 could miss a threshold of 0.7.
        return f"printf('%.15g', {column})" if self.type(name) == WIDE_DECIMAL else column

    def type(self, name: str) -> str:
        return self._types[self.positions[name]]

    def rows(self, expressions: str, start: int, count: int) -> list[tuple[Any, ...]]:
        return self._fetch(f"SELECT {expressions} FROM {self._from()} LIMIT {count} OFFSET {start}")

    def first(self, expression: str) -> Any:
        """The expression's first value that is not null, or None."""
        rows = f"SELECT {expression} AS found FROM {self._from()}"
        found = self._fetch(f"FROM ({rows}) WHERE found IS NOT NULL LIMIT 1")
        return found[0][0] if found else None

    def batches(self, expressions: str, size: int, start: int = 0) -> Iterator[pa.RecordBatch]:
        query = f"SELECT {expressions} FROM {self._from()}{f' OFFSET {start}' if start else ''}"
        return self._engine.batches(self._scan, query, size)

    def _fetch(self, query: str) -> list[tuple[Any, ...]]:
        return self._engine.rows(self._scan, query)

    def _from(self) -> str:
        return f"{self._scan.sql} AS file({self._columns})"
