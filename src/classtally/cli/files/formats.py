"""Tells a file's format from its name, and finds the wanted columns in Parquet and JSON."""

import codecs
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from classtally.cli.errors import CommandError
from classtally.cli.files.delimited import CsvQuery
from classtally.cli.files.engine import Engine, Scan, explained
from classtally.cli.files.header import Header
from classtally.cli.files.query import FLOAT16, SAMPLE_ROWS, TEXT, WIDE_DECIMAL, FileQuery

_FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
# duckdb has zstd, but takes a file that is cut short for a whole one.
_REMEDIES = {
    **dict.fromkeys((".zst", ".zip", ".bz2", ".xz"), "unpack it, or pack it with gzip"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save the sheet as CSV"),
}
_EDGE_BYTES = 4096


class Dialect(NamedTuple):
    """The options on how files are written. For None, it is found from each file."""

    format: str | None
    delimiter: str | None
    decimal: str | None
    encoding: str


def open_query(engine: Engine, path: str, dialect: Dialect, names: Sequence[str]) -> FileQuery:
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
    return CsvQuery(engine, scan, names, dialect.delimiter, dialect.encoding)


def _parquet(engine: Engine, scan: Scan, names: Sequence[str]) -> FileQuery:
    """This reads the stored schema, since duckdb's own renames `label` beside `Label`."""
    query = "SELECT name, num_children, duckdb_type, logical_type, scale FROM parquet_schema($path)"
    fields = iter(engine.rows(scan, query)[1:])  # a tree, depth first, less its root
    header, types = [], []
    for name, nested, read_as, stored_as, scale in fields:
        while nested:
            nested += (next(fields)[1] or 0) - 1
        header.append(name)
        if stored_as == "Float16Type()":
            types.append(FLOAT16)
        else:
            types.append(WIDE_DECIMAL if read_as == "DOUBLE" and scale else read_as)
    scan = scan.having(can_have_nan=True)  # or duckdb trusts statistics that leave NaN out
    return FileQuery(engine, scan, types, Header(header).locate(scan.path, names), header)


def _json(engine: Engine, scan: Scan, names: Sequence[str]) -> FileQuery:
    """Values are read as text, since a type guessed from the first ones may not fit the rest."""
    objects = scan._replace(function="read_json_objects")
    records = engine.rows(objects, f"SELECT json_keys(json) FROM {objects.sql} LIMIT {SAMPLE_ROWS}")
    _check_array_is_closed(scan)
    header = list(dict.fromkeys(key for (keys,) in records for key in keys or ()))
    key_of = {name: header[at] for name, at in Header(header).locate(scan.path, names).items()}
    keys = list(dict.fromkeys(key_of.values()))
    if len({key.lower() for key in keys}) == len(keys):
        scan = scan.having(columns=dict.fromkeys(keys, TEXT), records="true")
    else:  # duckdb's columns cannot differ in letter case alone. A map's keys can, more slowly.
        entries = {"entries": f"MAP({TEXT}, {TEXT})"}
        scan = scan.having(columns=entries, records="false")._replace(keys=keys)
    positions = {name: keys.index(key) for name, key in key_of.items()}
    return FileQuery(engine, scan, [TEXT] * len(keys), positions, header)


def _check_array_is_closed(scan: Scan) -> None:
    """duckdb takes an array that is cut off between two rows for a whole one."""
    with explained(scan.path), scan.open("rb") as file:
        if file.read(_EDGE_BYTES).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
            file.seek(max(0, file.seek(0, os.SEEK_END) - _EDGE_BYTES))
            if not file.read().rstrip().endswith(b"]"):
                raise CommandError(f"{scan.path}: is cut short, as no ] ends it; write it again")
