"""From a file's name to the source that reads it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from classtally.cli.errors import CommandError
from classtally.cli.files.delimited import Delimited
from classtally.cli.files.engine import Engine, Scan
from classtally.cli.files.header import Header
from classtally.cli.files.source import SAMPLE_ROWS, TEXT, Source

_FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
# duckdb has zstd, but takes a file that is cut short for a whole one.
_REMEDIES = {
    **dict.fromkeys((".zst", ".zip", ".bz2", ".xz"), "unpack it, or pack it with gzip"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save the sheet as CSV"),
}


class Dialect(NamedTuple):
    """What the options say of the files. None leaves it to each file."""

    format: str | None
    delimiter: str | None
    decimal: str | None
    encoding: str


def open_source(engine: Engine, path: str, dialect: Dialect, names: Sequence[str]) -> Source:
    name = path.lower()
    compression = "gzip" if name.endswith(".gz") else "none"
    suffix = Path(name.removesuffix(".gz")).suffix
    if not os.path.getsize(path):
        raise CommandError(f"{path}: the file is empty")
    if suffix in _REMEDIES:
        raise CommandError(f"{path}: {suffix} files cannot be read; {_REMEDIES[suffix]}")
    match dialect.format or _FORMATS.get(suffix, "csv"):
        case "parquet":
            return _parquet(engine, Scan(path, "read_parquet", {}), names)
        case "jsonl":
            options = {"compression": compression, "format": "auto"}
            return _json(engine, Scan(path, "read_json", options), names)
    scan = Scan(path, "read_csv", {"compression": compression})
    return Delimited(engine, scan, names, dialect.delimiter, dialect.encoding)


def _parquet(engine: Engine, scan: Scan, names: Sequence[str]) -> Source:
    columns = engine.rows(scan, f"DESCRIBE FROM {scan.sql}")
    positions = Header([column[0] for column in columns]).locate(scan.path, names)
    return Source(engine, scan, [column[1] for column in columns], positions)


def _json(engine: Engine, scan: Scan, names: Sequence[str]) -> Source:
    """Values are read as text, since a type guessed from the first ones may not fit the rest."""
    objects = scan._replace(function="read_json_objects")
    records = engine.rows(objects, f"SELECT json_keys(json) FROM {objects.sql} LIMIT {SAMPLE_ROWS}")
    header = list(dict.fromkeys(key for (keys,) in records for key in keys or ()))
    keys = {name: header[at] for name, at in Header(header).locate(scan.path, names).items()}
    columns = dict.fromkeys(keys.values(), TEXT)
    positions = {name: list(columns).index(key) for name, key in keys.items()}
    scan = scan.having(columns=columns, records="true")
    return Source(engine, scan, list(columns.values()), positions)
