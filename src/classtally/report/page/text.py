"""Names and figures as the page writes them."""

import math
import re
from typing import Any

from classtally.report.result import WIDE_BOUNDS

Json = dict[str, Any]

_FEWEST_DIGITS, _MOST_DIGITS = 3, 9
# Control characters, lone surrogates, and marks that show nothing or reorder the text around them.
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\xad\u200b\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff]")


def label(name: object) -> str:
    """A name whole and as typed, but for what could not be seen."""
    text = _UNSEEN.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", str(name))
    return text if text and text == text.strip() else f"“{text}”"


def apart(value: float, other: float) -> tuple[str, str]:
    """Two numbers as text, with enough digits to differ."""
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS + 1):
        texts = _decimal(value, digits), _decimal(other, digits)
        if texts[0] != texts[1]:
            return texts
    return _decimal(value, _FEWEST_DIGITS), _decimal(other, _FEWEST_DIGITS)


def figure(value: float, baseline: float, low: float, high: float) -> Json:
    shown, no_skill = apart(value, baseline)
    bounds = " to ".join(apart(low, high)) if high - low > WIDE_BOUNDS else None
    is_poor = value <= baseline and value < 1
    return {"value": shown, "baseline": no_skill, "bounds": bounds, "isPoor": is_poor}


def change(value: float) -> str:
    size = f"{abs(value):.{_FEWEST_DIGITS}f}" if math.isfinite(value) else ""
    return f"{'▼' if value < 0 else '▲'} {size}" if size and float(size) else size


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def plotted(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None


def _decimal(value: float, digits: int) -> str:
    if math.isnan(value):
        return "n/a"
    return f"{value:.{digits - 2}e}" if 0 < abs(value) < 5e-4 else f"{value:.{digits}f}"
