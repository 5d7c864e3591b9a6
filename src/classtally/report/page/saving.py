"""The page as one file, which holds the answers that a server would give."""

import base64
import json
import os
from collections.abc import Callable, Iterator
from html import escape
from itertools import product
from pathlib import Path
from typing import Any

from classtally import codec
from classtally.errors import InputError
from classtally.report.page.figures import Page
from classtally.report.page.files import ASSETS, plotly_script
from classtally.report.page.scopes import Scopes
from classtally.report.page.text import Json
from classtally.report.result import quietly
from classtally.report.table import TableContents

# Gives a comparison's tables, for these slices and the name of the picked one.
Compared = Callable[[Scopes, str | None], list[TableContents]]

MOST_COMPARED_ROWS = 100

_MOST_ROWS, _MOST_ROWS_IN_A_PICK = 5000, 60
_MOST_PICKS = 48  # of classes, of slices, and of both at once
_POLICY = "default-src 'unsafe-inline' data:"  # It can fetch nothing.


@quietly()
def save(
    path: str | os.PathLike[str],
    scopes_by: Callable[[str | None], Scopes],
    compared: Compared | None = None,
) -> None:
    """Write the page. `scopes_by` gives the slices by one column, or with None by all."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f'path must be a file name, such as "report.html", not {path!r}')
    plotly, whole, pieces = plotly_script("html"), scopes_by(None), _Pieces()
    answers = [
        {"picks": [scopes.column, *picks], "figures": {n: pieces.add(v) for n, v in found.items()}}
        for scopes in (whole, *map(scopes_by, whole.columns))
        for picks, found in _answers(scopes, compared)
    ]
    contents = {"title": Path(path).stem, "count": whole.overall.count, "answers": answers}
    html = _html(contents | {"pieces": [*pieces]}, plotly.read_text("utf-8"))
    codec.write_file(os.path.expanduser(path), html.encode(errors="replace"))


class _Pieces(dict[str, int]):
    """JSON texts, each kept once however many answers share it."""

    def add(self, value: Any) -> int:
        text = json.dumps(value, allow_nan=False, separators=(",", ":"))
        return self.setdefault(text, len(self))


def _answers(
    scopes: Scopes, compared: Compared | None
) -> Iterator[tuple[tuple[str | None, str | None], Json]]:
    """The figures with nothing picked, and with each of the worst slices and classes."""
    page = Page(scopes)
    worst = {
        kind: [listing.names[at] for at in listing.order[:_MOST_PICKS]]
        for kind, listing in page.show().listings.items()
    }
    slices, classes = worst.get("slices", []), worst["classes"]
    has_pairs = len(slices) * len(classes) <= _MOST_PICKS
    lists: dict[tuple[str, str | None], Json] = {}
    tables: dict[str | None, list[Json]] = {}
    for scope, cls in product([None, *slices], [None, *classes]):
        if scope is not None and cls is not None and not has_pairs:
            continue
        figures, listings = page.show(scope, cls)
        for kind, listing in listings.items():
            within = scope if kind == "classes" else cls
            if (kind, within) not in lists:
                most = _MOST_ROWS if within is None else _MOST_ROWS_IN_A_PICK
                lists[kind, within] = listing.whole(most)
            figures |= {kind: listing.outline(), f"{kind}.whole": lists[kind, within]}
        if compared and scope not in tables:
            tables[scope] = [*map(_table, compared(scopes, scope))]
        yield (scope, cls), figures | {"comparison": tables.get(scope)}


def _table(contents: TableContents) -> Json:
    rows = [
        [row.name, *([] if row.support is None else [row.support]), *(c.value for c in row.cells)]
        for row in contents.rows
    ]
    notes = [*filter(None, [contents.omitted]), *contents.notes]
    return {"heading": contents.heading, "columns": contents.columns, "rows": rows, "notes": notes}


def _html(contents: Json, plotly: str) -> str:
    """The served page, with each file that it refers to put inside it."""

    def address(kind: str, text: str) -> str:
        return f"data:{kind};base64,{base64.b64encode(text.encode()).decode()}"

    def read(name: str) -> str:
        return (ASSETS / name).read_text("utf-8")

    # A module in a data: address has no folder, so it imports the others by bare names.
    modules = {
        path.name: address("text/javascript", read(path.name).replace('from "./', 'from "'))
        for path in sorted(ASSETS.glob("*.js"))
    }
    data = json.dumps(contents).replace("<", "\\u003c")  # No name can end the script.
    head = f"""<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
  <title>{escape(contents["title"])}</title>
  <link rel="icon" href="{(icon := address("image/svg+xml", read("icon.svg")))}">
  <style>{read("page.css")}</style>
  <script type="application/json" id="saved">{data}</script>
  <script type="importmap">{json.dumps({"imports": modules})}</script>
  <script>{plotly}</script>
  <script type="module">import "page.js";</script>
"""
    served = read("index.html")
    body = served[served.index("</head>") :].replace('"icon.svg"', f'"{icon}"')
    return served[: served.index("<title>")] + head + body
