"""A table's contents as aligned text, or as HTML."""

import unicodedata
from html import escape

from classtally.report.table import Cell, Row, TableContents


def as_text(contents: TableContents) -> str:
    header = contents.columns
    body_rows, averages = (
        [texts for row in rows for texts in _lines(row)]
        for rows in (contents.rows, contents.averages)
    )
    widths = [
        max(map(_width, column)) for column in zip(header, *body_rows, *averages, strict=True)
    ]

    def line(texts: list[str]) -> str:
        padding = [" " * (width - _width(text)) for text, width in zip(texts, widths, strict=True)]
        cells = [text + pad for text, pad in zip(texts, padding, strict=True)]
        if any(row.support is not None for row in contents.rows[:1]):
            cells[1] = padding[1] + texts[1]
        return "  ".join(cells).rstrip()

    rule = "-" * (sum(widths) + 2 * len(widths) - 2)
    body = [line(header), rule, *map(line, body_rows)]
    body += [contents.omitted] if contents.omitted else []
    body += [rule, *map(line, averages)] if averages else []
    longest = max((len(title) for title, _ in contents.overall), default=0)
    overall = [
        f"{title:<{longest}}  {cell.value} {cell.baseline}  {cell.interval}".rstrip()
        for title, cell in contents.overall
    ]
    return "\n\n".join(
        "\n".join(part) for part in (contents.heading, body, overall, contents.notes) if part
    )


def as_html(contents: TableContents) -> str:
    def row(row: Row) -> str:
        support = "" if row.support is None else f"<td>{row.support}</td>"
        return f"<tr>{_head(row.name)}{support}{''.join(map(_html_cell, row.cells))}</tr>"

    def paragraph(lines: list[str]) -> str:
        return f"<p>{'<br>'.join(map(escape, lines))}</p>" if lines else ""

    header = _head(contents.columns[0]) + "".join(
        f"<th>{name}</th>" for name in contents.columns[1:]
    )
    omitted = f'<tr><td colspan="{len(contents.columns)}">{escape(contents.omitted)}</td></tr>'
    overall = "".join(
        f"<tr>{_head(title)}{_html_cell(cell)}</tr>" for title, cell in contents.overall
    )
    averages = "".join(map(row, contents.averages))
    # The classes keep MathJax from reading dollar signs in names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{paragraph(contents.heading)}'
        f"<table><thead><tr>{header}</tr></thead>"
        f"<tbody>{''.join(map(row, contents.rows))}{omitted if contents.omitted else ''}</tbody>"
        f'<tfoot style="border-top: 1px solid">{averages}</tfoot></table>'
        f"<table>{overall}</table>{paragraph(contents.notes)}</div>"
    )


def _lines(row: Row) -> list[list[str]]:
    """The texts of its line, and of a second one if it has intervals."""
    start = [row.name] if row.support is None else [row.name, row.support]
    values = [f"{c.value:>6} {c.baseline}" if c.baseline else c.value for c in row.cells]
    intervals = [cell.interval for cell in row.cells]
    return [start + values, [""] * len(start) + intervals][: 1 + any(intervals)]


def _width(text: str) -> int:
    """The columns that a terminal gives this text."""
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def _head(text: str) -> str:
    return f'<th style="text-align: left">{escape(text)}</th>'


def _html_cell(cell: Cell) -> str:
    faint = "<br>".join(filter(None, (cell.baseline, cell.interval)))
    return f'<td>{escape(cell.value)} <span style="opacity: 0.6">{faint}</span></td>'
