"""Reads CSV strictly, with every cell as text.

duckdb's detection is off. It may take rows that start with "#" for comments, the rows above a
ragged one for a title, and a late 0.4 for 0. Nothing needs guessing, as the columns' names are
known: the header is the line that has them.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TextIO

import pyarrow as pa

from classtally.cli.classes import loose
from classtally.cli.errors import CommandError
from classtally.cli.files.duckdb_errors import WRONG_ENCODING, UntidyLinesError
from classtally.cli.files.engine import Engine, Scan, explained
from classtally.cli.files.header import Header, Wanted
from classtally.cli.files.query import TEXT, FileQuery

_DELIMITERS = ",;\t|"
_TOP_LINES = 50
_STRICT = {"auto_detect": False, "strict_mode": True, "quote": '"', "escape": '"', "comment": ""}


class _HeaderLine(NamedTuple):
    skip: int  # the lines above it
    delimiter: str
    cells: list[str]


class CsvQuery(FileQuery):
    """Selects from a CSV file. The first wanted name is the column of labels."""

    def __init__(
        self, engine: Engine, scan: Scan, wanted: Wanted, delimiter: str | None, encoding: str
    ) -> None:
        self._encoding, self._is_tidied = encoding, False
        with explained(scan.path), self._open(scan, errors="replace", newline="") as file:
            top = list(islice(file, _TOP_LINES))
        header = _find_header(scan.path, top, delimiter or _DELIMITERS, wanted.needed)
        skip, delimiter, cells = header
        located = wanted.locate(cells)
        if (labels_at := located.positions.get(wanted.names[0])) is not None:
            _check_titles(scan.path, top, header, labels_at)
        columns = {f"c{at}": TEXT for at in range(len(cells))}
        self._cells = ", ".join(columns)
        scan = scan.having(**_STRICT, columns=columns, delim=delimiter, header=True, skip=skip)
        super().__init__(engine, scan, list(columns.values()), located)
        # duckdb checks nothing while it skips, and can then skip the whole file.
        line_ends = {line[len(line.rstrip("\r\n")) :] for line in top} - {""}
        if encoding != "utf-8" or len(line_ends) > 1 or '"' in "".join(top[:skip]):
            self._tidy()

    def batches(self, expressions: str, size: int, start: int = 0) -> Iterator[pa.RecordBatch]:
        try:
            for batch in super().batches(expressions, size, start):
                start += len(batch)
                yield batch
        except UntidyLinesError:
            if self._is_tidied:
                raise
            self._tidy()
            yield from self.batches(expressions, size, start)

    def _fetch(self, query: str) -> list[tuple[Any, ...]]:
        try:
            return super()._fetch(query)
        except UntidyLinesError:
            if self._is_tidied:
                raise
            self._tidy()
            return self._fetch(query)

    def _from(self) -> str:
        # A spreadsheet saves a blank line as a row of empty cells.
        return f"{super()._from()} WHERE coalesce({self._cells}) IS NOT NULL"

    def _open(self, scan: Scan, **how: Any) -> TextIO:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        return io.TextIOWrapper(scan.open(), encoding, **how)

    def _tidy(self) -> None:
        """Go on with a UTF-8 copy with one kind of line end. Titles and blank lines become empty.

        duckdb takes other lines only in modes that also take ragged rows and stray quotes.
        """
        scan, copy = self._scan, self._engine.scratch_file()
        with (
            explained(scan.path),
            self._open(scan) as lines,
            open(copy, "w", encoding="utf-8", newline="\n") as tidy,
        ):
            tidy.writelines("\n" for _ in islice(lines, scan.options["skip"]))
            tidy.writelines("\n" if line.isspace() else line for line in lines)
        self._scan, self._is_tidied = scan._replace(file=copy).having(compression="none"), True


def _find_header(path: str, top: list[str], delimiters: str, names: Sequence[str]) -> _HeaderLine:
    """The first line with all of the names or, to say which are missing, with the most."""
    best, best_fit = _HeaderLine(0, delimiters[0], []), (0, False)
    for skip in range(len(top)):
        splits = [_HeaderLine(skip, each, _cells(top[skip:], each)) for each in delimiters]
        for line in sorted(splits, key=lambda line: -len(line.cells)):
            known = sum(map(bool, map(Header(line.cells).matches, names)))
            if known == len(names):
                return line
            fit = known, sum(map(bool, line.cells)) > 1
            if fit > best_fit or not best.cells:
                best, best_fit = line, fit
    if {"\0", "\N{REPLACEMENT CHARACTER}"} & {*"".join(best.cells)}:
        raise CommandError(f"{path}: {WRONG_ENCODING}")
    return best


def _check_titles(path: str, top: list[str], header: _HeaderLine, labels_at: int) -> None:
    """Lines above the header are skipped, so none may be a row, as after `sort` or `shuf`."""
    if not header.skip:
        return
    rows = [_cells([line], header.delimiter) for line in top]
    labels = [row[labels_at].strip() if len(row) == len(header.cells) else "" for row in rows]
    for at, label in enumerate(labels[: header.skip]):
        is_filled = sum(map(bool, rows[at])) > 1  # a spreadsheet pads a title with empty cells
        if label and is_filled and (loose(label) in ("0", "1") or labels.count(label) > 1):
            raise CommandError(
                f"{path}: line {at + 1}: looks like a row, but the header is on line "
                f"{header.skip + 1}; move the header to the top, or remove the lines above it"
            )


def _cells(lines: list[str], delimiter: str) -> list[str]:
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "))
    except csv.Error:  # a cell far too long for a header
        return []
