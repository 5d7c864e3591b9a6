"""A table as aligned text, or as HTML."""

import unicodedata
from html import escape

from classtally.report.table import Cell, Row, Table


def as_text(table: Table) -> str:
    header = table.columns
    body_rows, averages = ([_texts(row) for row in rows] for rows in (table.rows, table.averages))
    widths = [
        max(map(_width, column)) for column in zip(header, *body_rows, *averages, strict=True)
    ]

    def line(texts: list[str]) -> str:
        padding = [" " * (width - _width(text)) for text, width in zip(texts, widths, strict=True)]
        cells = [text + pad for text, pad in zip(texts, padding, strict=True)]
        cells[1] = padding[1] + texts[1]
        return "  ".join(cells).rstrip()

    rule = "-" * (sum(widths) + 2 * len(widths) - 2)
    body = [line(header), rule, *map(line, body_rows)]
    body += [table.omitted] if table.omitted else []
    body += [rule, *map(line, averages)] if averages else []
    longest = max((len(title) for title, _ in table.overall), default=0)
    overall = [f"{title:<{longest}}  {' '.join(cell)}" for title, cell in table.overall]
    return "\n\n".join(
        "\n".join(part) for part in (table.heading, body, overall, table.notes) if part
    )


def as_html(table: Table) -> str:
    def row(row: Row) -> str:
        return (
            f"<tr>{_head(row.name)}<td>{row.support}</td>{''.join(map(_html_cell, row.cells))}</tr>"
        )

    def paragraph(lines: list[str]) -> str:
        return f"<p>{'<br>'.join(map(escape, lines))}</p>" if lines else ""

    header = _head(table.columns[0]) + "".join(f"<th>{name}</th>" for name in table.columns[1:])
    omitted = f'<tr><td colspan="{len(table.columns)}">{escape(table.omitted)}</td></tr>'
    overall = "".join(f"<tr>{_head(title)}{_html_cell(cell)}</tr>" for title, cell in table.overall)
    # The classes keep MathJax from reading dollar signs in names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{paragraph(table.heading)}'
        f"<table><thead><tr>{header}</tr></thead>"
        f"<tbody>{''.join(map(row, table.rows))}{omitted if table.omitted else ''}</tbody>"
        f'<tfoot style="border-top: 1px solid">{"".join(map(row, table.averages))}</tfoot></table>'
        f"<table>{overall}</table>{paragraph(table.notes)}</div>"
    )


def _texts(row: Row) -> list[str]:
    return [row.name, row.support, *(f"{cell.value:>6} {cell.baseline}" for cell in row.cells)]


def _width(text: str) -> int:
    """The columns that a terminal gives this text."""
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def _head(text: str) -> str:
    return f'<th style="text-align: left">{escape(text)}</th>'


def _html_cell(cell: Cell) -> str:
    return f'<td>{cell.value} <span style="opacity: 0.6">{cell.baseline}</span></td>'
