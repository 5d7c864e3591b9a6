"""Tells a file's format from its name, and finds the wanted columns in Parquet, Arrow and JSON."""

import codecs
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from classtally.cli.errors import CommandError
from classtally.cli.files import arrow
from classtally.cli.files.delimited import CsvQuery
from classtally.cli.files.engine import Engine, Scan, explained
from classtally.cli.files.header import Wanted
from classtally.cli.files.query import FLOAT16, SAMPLE_ROWS, TEXT, WIDE_DECIMAL, FileQuery
from classtally.cli.sources import COMPRESSIONS, Source

_FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
_REMEDIES = {
    **dict.fromkeys((".zip", ".bz2", ".xz"), "unpack it, or pack it with gzip or zstd"),
    **dict.fromkeys((".orc", ".avro"), "save the table as Parquet"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save the sheet as CSV"),
}
_EDGE_BYTES = 4096
_BLOCK_BYTES = 1 << 20


class Dialect(NamedTuple):
    """The options on how files are written. For None, it is found from each file."""

    format: str | None
    delimiter: str | None
    decimal: str | None
    encoding: str


def open_query(engine: Engine, source: Source, dialect: Dialect, names: Sequence[str]) -> FileQuery:
    name, wanted = Path(source.name.lower()), Wanted(source.name, names, source.partitions)
    compression = COMPRESSIONS.get(name.suffix, "none")
    suffix = (name if compression == "none" else name.with_suffix("")).suffix
    if not os.path.getsize(source.path):
        raise CommandError(f"{source.name}: the file is empty")
    if suffix in _REMEDIES:
        raise CommandError(f"{source.name}: {suffix} files cannot be read; {_REMEDIES[suffix]}")
    kind = dialect.format or _FORMATS.get(suffix, "csv")
    if kind == "parquet":
        return _parquet(engine, source.path, wanted)
    if kind == "arrow":
        return _arrow(engine, source, wanted)
    scan = Scan(source.name, source.path, "read_csv", {"compression": compression})
    if compression == "zstd":  # duckdb takes a file that is cut short for a whole one.
        with explained(scan.path), scan.open() as file:
            _read_to_end(file)
    if kind == "jsonl":
        return _json(engine, scan._replace(function="read_json").having(format="auto"), wanted)
    return CsvQuery(engine, scan, wanted, dialect.delimiter, dialect.encoding)


def _parquet(engine: Engine, file: str, wanted: Wanted) -> FileQuery:
    """This reads the stored schema, since duckdb's own renames `label` beside `Label`."""
    scan = Scan(wanted.path, file, "read_parquet", {})
    query = "SELECT name, num_children, duckdb_type, logical_type, scale FROM parquet_schema($path)"
    fields = iter(engine.rows(scan, query)[1:])  # a tree, depth first, less its root
    header, types = [], []
    for name, nested, read_as, stored_as, scale in fields:
        while nested:
            _, children, _, stored_as, _ = next(fields)
            nested += (children or 0) - 1
        header.append(name)
        if stored_as == "Float16Type()":
            types.append(read_as.replace("FLOAT", FLOAT16))
        else:
            types.append(WIDE_DECIMAL if read_as == "DOUBLE" and scale else read_as)
    scan = scan.having(can_have_nan=True)  # or duckdb trusts statistics that leave NaN out
    return FileQuery(engine, scan, types, wanted.locate(header))


def _arrow(engine: Engine, source: Source, wanted: Wanted) -> FileQuery:
    copy = engine.scratch_file()
    header = arrow.copy_to_parquet(
        source, copy, lambda names: sorted({*wanted.locate(names).positions.values()})
    )
    query = _parquet(engine, copy, wanted)
    query.header = header
    return query


def _json(engine: Engine, scan: Scan, wanted: Wanted) -> FileQuery:
    """Values are read as text, since a type guessed from the first ones may not fit the rest."""
    objects = scan._replace(function="read_json_objects")
    records = engine.rows(objects, f"SELECT json_keys(json) FROM {objects.sql} LIMIT {SAMPLE_ROWS}")
    _check_array_is_closed(scan)
    header = list(dict.fromkeys(key for (keys,) in records for key in keys or ()))
    columns = wanted.locate(header)
    key_of = {name: header[at] for name, at in columns.positions.items()}
    keys = list(dict.fromkeys(key_of.values()))
    if len({key.lower() for key in keys}) == len(keys):
        scan = scan.having(columns=dict.fromkeys(keys, TEXT), records="true")
    else:  # duckdb's columns cannot differ in letter case alone. A map's keys can, more slowly.
        entries = {"entries": f"MAP({TEXT}, {TEXT})"}
        scan = scan.having(columns=entries, records="false")._replace(keys=keys)
    positions = {name: keys.index(key) for name, key in key_of.items()}
    return FileQuery(engine, scan, [TEXT] * len(keys), columns._replace(positions=positions))


def _check_array_is_closed(scan: Scan) -> None:
    """duckdb takes an array that is cut off between two rows for a whole one."""
    with explained(scan.path), scan.open() as file:
        start = file.read(_EDGE_BYTES).removeprefix(codecs.BOM_UTF8).strip()
        if start.startswith(b"[") and not (_read_to_end(file) or start).endswith(b"]"):
            raise CommandError(f"{scan.path}: is cut short, as no ] ends it; write it again")


def _read_to_end(file: BinaryIO) -> bytes:
    """Gives the last byte that is not a space, if there is one."""
    last = b""
    while block := file.read(_BLOCK_BYTES):
        last = block.rstrip()[-1:] or last
    return last
