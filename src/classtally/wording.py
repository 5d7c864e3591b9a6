"""How numbers and class names are written for people."""

import math
from collections.abc import Sequence

from classtally.settings import Name

_LONGEST_NAME = 40
_NAMES_LISTED = 8


def number(value: float) -> str:
    if math.isnan(value):
        return "nan"
    return f"{value:.1e}" if 0 < abs(value) < 5e-5 else f"{value:.4f}"


def signed(value: float) -> str:
    return f"+{number(value)}" if value > 0 else number(value + 0.0)


def probability(p: float) -> str:
    """Two digits of a p-value. Far out in the tail it is only an approximation."""
    return "<1e-12" if p < 1e-12 else f"{p:.0e}" if p < 1e-3 else f"{p:#.2g}"


def amount(weight: float) -> str:
    if weight.is_integer() and weight < 1e16:
        return f"{weight:,.0f}"
    return f"{weight:,.2f}" if 0.1 <= weight < 1e16 else f"{weight:.3g}"


def one_line(text: str) -> str:
    """The text, with line breaks and other control characters written as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def printable(name: Name | float) -> str:
    """A name on one line, and cut in the middle if it is long."""
    text = one_line(str(name)) or '""'
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}...{text[2 - half :]}"


def some_names(names: Sequence[Name]) -> str:
    listed = ", ".join(map(printable, names[:_NAMES_LISTED]))
    more = len(names) - _NAMES_LISTED
    return f"{listed} and {more:,} more" if more > 0 else listed
