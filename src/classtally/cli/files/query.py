"""SQL queries on the columns of one file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from classtally.cli.files.engine import Engine, Scan

# Types of columns. The last two are ours: duckdb reads them as FLOAT and DOUBLE.
TEXT = "VARCHAR"
FLOAT16 = "FLOAT16"
WIDE_DECIMAL = "WIDE_DECIMAL"

SAMPLE_ROWS = 2048


class FileQuery:
    """Selects from one file. In SQL its columns are c0, c1..., so no user's name is in a query.

    `types` has the type of every column, and `positions` the place of each wanted one.
    `header` has all the names in the file.
    """

    def __init__(
        self,
        engine: Engine,
        scan: Scan,
        types: Sequence[str],
        positions: Mapping[str, int],
        header: Sequence[str],
    ) -> None:
        self._engine, self._scan = engine, scan
        self._types, self.positions, self.header = types, positions, header
        self._columns = ", ".join(f"c{at}" for at in range(len(types)))

    def column(self, name: str) -> str:
        column = f"c{self.positions[name]}"
        # duckdb gets the last bits of these wrong, so that 0.7 could miss a threshold of 0.7.
        return f"printf('%.15g', {column})" if self.type(name) == WIDE_DECIMAL else column

    def type(self, name: str) -> str:
        return self._types[self.positions[name]]

    def rows(self, expressions: str, start: int, count: int) -> list[tuple[Any, ...]]:
        query = f"SELECT {expressions} FROM {self._from()} LIMIT {count} OFFSET {start}"
        return self._engine.rows(self._scan, query)

    def batches(self, expressions: str, size: int, start: int = 0) -> Iterator[pa.RecordBatch]:
        query = f"SELECT {expressions} FROM {self._from()}{f' OFFSET {start}' if start else ''}"
        return self._engine.batches(self._scan, query, size)

    def _from(self) -> str:
        return f"{self._scan.sql} AS file({self._columns})"
