"""The page's lists of classes and of slices: searched, sorted and paged over all their entries."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from classtally.kernels import Array
from classtally.metrics.measurement import VALUE
from classtally.report.page.text import Json, change, figure, label, plotted
from classtally.wording import amount

PAGE_ROWS = 12
_ALL_DRAWN, _WORST_DRAWN = 8, 5


class Listing(NamedTuple):
    """All the classes, or all the slices. Its arrays and lists are by position."""

    names: list[str]
    sizes: Array
    columns: Mapping[str, Array]  # figures, by their headings
    changes: Array
    worst_first: list[int]
    alerted: Collection[int]
    trend: Callable[[int], list[float]]
    picked: int | None = None

    @property
    def order(self) -> list[int]:
        """The positions, worst first; but those with an alert lead."""
        if not self.alerted:
            return self.worst_first
        return sorted(self.worst_first, key=lambda at: at not in self.alerted)

    @property
    def drawn(self) -> list[int]:
        """The positions that charts show: of many, the worst and the picked one."""
        order = self.order
        some = order if len(order) <= _ALL_DRAWN else order[:_WORST_DRAWN]
        return sorted({*some} if self.picked is None else {*some, self.picked})

    def described(self, find: str, sort: str, page: str) -> Json:
        """One page of it. `sort` is a column, with "-" before it for descending order."""
        order, wanted = self._sorted(sort), find.casefold()
        if wanted:
            texts = {at: text for at in order if wanted in (text := self.names[at].casefold())}
            order = sorted(
                texts, key=lambda at: (texts[at] != wanted, not texts[at].startswith(wanted))
            )
        pages = max(-(-len(order) // PAGE_ROWS), 1)
        number = min(max(int(page[:9]), 1), pages) if page.isdecimal() else 1
        shown = order[(number - 1) * PAGE_ROWS : number * PAGE_ROWS]
        if self.picked is not None and self.picked not in shown:
            shown.insert(0, self.picked)
        rows = [*map(self.row, shown)]
        return self.outline() | {"found": len(order), "page": number, "pages": pages, "rows": rows}

    def whole(self, most: int) -> Json:
        """For a saved page: the rows, or the worst of too many, and their places in each order."""
        places = {at: place for place, at in enumerate(self.order[:most])}
        held = self._replace(worst_first=[*places])
        sorts = [sign + name for name in ("name", "size", *self.columns) for sign in ("", "-")]
        orders = {sort: [places[at] for at in held._sorted(sort)] for sort in ("", *sorts)}
        return {"rows": [*map(self.row, places)], "orders": orders, "pageRows": PAGE_ROWS}

    def outline(self) -> Json:
        """What does not depend on the search, the order or the page."""
        return {
            "total": len(self.names),
            "columns": [*self.columns],
            "picked": self.picked,
            "drawn": [*map(self.row, self.drawn)],
        }

    def row(self, at: int) -> Json:
        return {
            "position": at,
            "name": self.names[at],
            "label": label(self.names[at]),
            "size": amount(float(self.sizes[at])),
            "cells": [figure(*column[:, at].tolist()) for column in self.columns.values()],
            "change": change(float(self.changes[at])),
            "trend": [*map(plotted, self.trend(at))],
            "isAlerted": at in self.alerted,
        }

    def _sorted(self, sort: str) -> list[int]:
        order, column, is_down = self.order, sort.removeprefix("-"), sort.startswith("-")
        if column == "name":
            return sorted(order, key=lambda at: _natural(self.names[at]), reverse=is_down)
        keys = {name: figures[VALUE] for name, figures in self.columns.items()}
        if (values := (keys | {"size": self.sizes, "change": self.changes}).get(column)) is None:
            return order
        places = np.argsort(values[order] * (-1 if is_down else 1), kind="stable")  # NaN goes last.
        return [order[at] for at in places.tolist()]


def _natural(name: str) -> list[tuple[int, str]]:
    """So that "kind 9" comes before "kind 10"."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [(len(part) * (at % 2), part) for at, part in enumerate(parts)]
