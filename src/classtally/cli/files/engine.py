"""The connection to duckdb, set up to read only the local files that were named."""

import glob
import gzip
import io
import os
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from classtally.cli.errors import CommandError
from classtally.cli.files import duckdb_errors

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,  # or memory grows with the file
    "temp_directory": "",
}


class Scan(NamedTuple):
    """A call of one of duckdb's readers. The user's text is all in its parameters."""

    path: str  # for messages
    file: str  # what is read: that path, or a copy
    function: str
    options: Mapping[str, Any]
    keys: Sequence[str] = ()  # if given, each row is a map, and these keys are its columns
    constants: Sequence[str | None] = ()  # the values of further columns

    def open(self) -> Any:
        """The file's bytes, unpacked."""
        if self.options["compression"] == "zstd":
            return io.BufferedReader(pa.CompressedInputStream(pa.OSFile(self.file), "zstd"))
        return (gzip.open if self.options["compression"] == "gzip" else open)(self.file, "rb")

    def having(self, **options: Any) -> Scan:
        return self._replace(options={**self.options, **options})

    @property
    def sql(self) -> str:
        options = "".join(f", {name} = ${name}" for name in self.options)
        # Otherwise a directory called "label=1" would replace the file's own column.
        call = f"{self.function}($path, hive_partitioning = false{options})"
        values = [f"entries[$keys[{at + 1}]]" for at in range(len(self.keys))] or ["*"]
        values += [f"$constant_{at}::VARCHAR" for at in range(len(self.constants))]
        return call if values == ["*"] else f"(SELECT {', '.join(values)} FROM {call})"

    @property
    def parameters(self) -> dict[str, Any]:
        keys = {"keys": self.keys} if self.keys else {}
        constants = {f"constant_{at}": value for at, value in enumerate(self.constants)}
        return {"path": _literal(self.file), **self.options, **keys, **constants}


class Engine(ExitStack):
    """Executes queries. As a context manager, it closes duckdb and removes scratch files."""

    def __init__(self) -> None:
        super().__init__()
        self._database = self.enter_context(duckdb.connect(config=_CONFIG))
        self._database.execute("SET GLOBAL TimeZone = 'UTC'")  # All machines spell times alike.

    def rows(self, scan: Scan, query: str) -> list[tuple[Any, ...]]:
        with self._connection(scan) as connection:
            return connection.execute(query, scan.parameters).fetchall()

    def batches(self, scan: Scan, query: str, size: int) -> Iterator[pa.RecordBatch]:
        with (
            self._connection(scan) as connection,
            connection.sql(query, params=scan.parameters).to_arrow_reader(size) as reader,
        ):
            yield from reader

    def scratch_file(self) -> str:
        directory = self.enter_context(tempfile.TemporaryDirectory(prefix="classtally-"))
        return os.path.join(directory, "copy")

    @contextmanager
    def _connection(self, scan: Scan) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection for one query, so that one can start while another streams."""
        with explained(scan.path), self._database.cursor() as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection


def _literal(path: str) -> str:
    """An absolute path is never taken for a URL, nor an escaped one for a pattern."""
    absolute = os.fsencode(os.path.realpath(path))
    pattern = glob.escape(absolute)
    # In a pattern, duckdb takes a backslash for a slash.
    if os.sep == "/" and pattern != absolute and b"\\" in pattern:
        raise CommandError(f"{path}: a path cannot have both a backslash and * ? or [; rename it")
    try:
        return pattern.decode()
    except UnicodeDecodeError:
        raise CommandError(f"{path}: its path is not UTF-8; rename it") from None


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn any failure to read the file into a CommandError."""
    try:
        yield
    except duckdb.InterruptException as error:
        raise KeyboardInterrupt from error
    # While batches stream, duckdb's errors arrive as Arrow's.
    except (duckdb.Error, pa.ArrowException, OSError, EOFError, UnicodeError, zlib.error) as error:
        raise duckdb_errors.from_duckdb(path, str(error)) from error
