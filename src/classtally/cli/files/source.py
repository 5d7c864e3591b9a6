"""One file's rows, to select from."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from classtally.cli.files.engine import Engine, Scan

TEXT = "VARCHAR"
SAMPLE_ROWS = 2048


class Source:
    """In SQL its columns are c0, c1 and so on, so their names never reach a query."""

    def __init__(
        self, engine: Engine, scan: Scan, types: Sequence[str], positions: dict[str, int]
    ) -> None:
        self._engine, self._scan = engine, scan
        self._types, self._positions = types, positions
        self._columns = ", ".join(f"c{at}" for at in range(len(types)))

    def column(self, name: str) -> str:
        return f"c{self._positions[name]}"

    def type(self, name: str) -> str:
        return self._types[self._positions[name]]

    def rows(self, expressions: str, start: int, count: int) -> list[tuple[Any, ...]]:
        query = f"SELECT {expressions} FROM {self._from()} LIMIT {count} OFFSET {start}"
        return self._engine.rows(self._scan, query)

    def batches(self, expressions: str, size: int, start: int = 0) -> Iterator[pa.RecordBatch]:
        query = f"SELECT {expressions} FROM {self._from()}{f' OFFSET {start}' if start else ''}"
        return self._engine.batches(self._scan, query, size)

    def _from(self) -> str:
        return f"{self._scan.sql} AS file({self._columns})"
