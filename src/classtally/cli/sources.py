"""Turns the command's FILE arguments, which may be folders or pipes, into regular files."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import unquote

from classtally.cli import terminal
from classtally.cli.errors import CommandError

STANDARD_INPUT = "-"
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# The logs of tables that keep the files of their earlier versions.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_NEVER_EMPTY = ".parquet", ".pq", ".arrow", ".feather", ".ipc"


class Source(NamedTuple):
    """One file to read."""

    name: str  # for messages, and to tell its format
    path: str
    given: str  # the argument that it came from

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that its folders give, as `day=2024-03-01/` does."""
        pairs = (folder.partition("=") for folder in PurePath(self.name).parts[:-1])
        return {
            unquote(column): None if value in ("", _NULL_PARTITION) else unquote(value)
            for column, is_pair, value in pairs
            if column and is_pair
        }


@contextmanager
def opened(arguments: Sequence[str]) -> Iterator[list[Source]]:
    """The files of these arguments. A pipe is copied, since files are read more than once."""
    if list(arguments).count(STANDARD_INPUT) > 1:
        raise CommandError("- is named twice, but standard input can be read only once")
    with ExitStack() as stack:
        sources = []
        for given in arguments:
            if given != STANDARD_INPUT and os.path.isdir(given):
                sources += [Source(path, path, given) for path in _files_in(given)]
            elif given == STANDARD_INPUT or stat.S_ISFIFO(os.stat(given).st_mode):
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="classtally-"))
                sources.append(_copied(given, os.path.join(folder, "input")))
            else:
                sources.append(Source(given, given, given))
        yield sources


def _copied(given: str, path: str) -> Source:
    is_standard = given == STANDARD_INPUT
    if is_standard and (sys.stdin is None or sys.stdin.isatty()):
        raise CommandError("- is standard input, but nothing is piped to it; name a file")
    with open(path, "wb") as copy, ExitStack() as stack:
        pipe = sys.stdin.buffer if is_standard else stack.enter_context(open(given, "rb"))
        shutil.copyfileobj(pipe, copy)
    return Source("standard input" if is_standard else given, path, given)


def _files_in(top: str) -> list[str]:
    """Every file below it, but for the marker and checksum files that writers leave."""

    def fail(error: OSError) -> None:
        raise error

    files, seen = [], dict[str, str]()
    for folder, folders, names in os.walk(top, onerror=fail, followlinks=True):
        if (first := seen.setdefault(os.path.realpath(folder), folder)) != folder:
            raise CommandError(f"{folder}: is the same folder as {first}; remove the link")
        for log in _TABLE_LOGS.keys() & folders:
            raise CommandError(
                f"{folder}: is a {_TABLE_LOGS[log]} table, whose files may hold deleted rows; "
                "export it as Parquet"
            )
        if "_temporary" in folders:
            terminal.say(f"{folder}: has _temporary, so the job that writes it may be unfinished")
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        paths = (os.path.join(folder, name) for name in sorted(names) if not _is_hidden(name))
        files += [path for path in paths if not _is_empty_text(path)]
    if not files:
        raise CommandError(f"{top}: has no files, but for empty ones and those named .* or _*")
    return files


def _is_empty_text(path: str) -> bool:
    """Spark writes such a file, packed or not, for a partition with no rows."""
    size, packing = os.path.getsize(path), COMPRESSIONS.get(PurePath(path).suffix.lower())
    if size and packing:
        import pyarrow as pa

        # A damaged file is left for its reader to explain.
        with suppress(OSError, pa.ArrowException), pa.OSFile(path) as file:
            return not pa.CompressedInputStream(file, packing).read(1)
    return not size and not path.endswith(_NEVER_EMPTY)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)
