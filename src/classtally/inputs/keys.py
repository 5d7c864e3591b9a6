"""What a slice's key may be, and the one form in which each is stored.

Keys come from many libraries. Each becomes a plain Python value, so that the same day, say, is the
same key whether it came from NumPy, pandas, Polars or Arrow.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from enum import Enum
from typing import Any

import numpy as np

_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}
# Every value of these types is a key as it stands.
PLAIN_TYPES = frozenset((str, int, bool, date, type(None)))


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Interval:
    """A bin of `pandas.cut` or `qcut` as a key. It equals the `pandas.Interval` that it came from.

    Attributes:
        left, right: its ends, which are numbers or datetimes.
        closed: which ends belong to it: "right", "left", "both" or "neither".
    """

    left: float | datetime
    right: float | datetime
    closed: str = "right"

    def __eq__(self, other: Any) -> bool:
        if type(other).__name__ != "Interval" or not hasattr(other, "closed"):
            return NotImplemented
        return (self.left, self.right, self.closed) == (other.left, other.right, other.closed)

    def __hash__(self) -> int:
        return hash((self.left, self.right, self.closed))  # as pandas does

    def __str__(self) -> str:
        opening, closing = _BRACKETS[self.closed][0], _BRACKETS[self.closed][1]
        return f"{opening}{self.left}, {self.right}{closing}"

    def __repr__(self) -> str:
        return f"Interval({self.left!r}, {self.right!r}, closed={self.closed!r})"


Key = str | int | bool | float | date | Interval | tuple[Any, ...] | None


def plain_key(key: Any) -> Any:
    """A key in the form in which it is stored. What is no key comes back as something that is none.

    Any null is None. A time is kept to the microsecond, and in UTC if it has a zone. Midnight with
    no zone is the date, since that is how pandas holds dates.
    """
    if type(key) in PLAIN_TYPES:
        return key
    if isinstance(key, tuple):
        return tuple(map(plain_key, key))
    if isinstance(key, Enum):
        return plain_key(key.value)
    if type(key).__name__ == "Interval" and hasattr(key, "closed"):
        return Interval(_builtin(key.left), _builtin(key.right), key.closed)
    key = _builtin(key)
    if type(key) is datetime and key.tzinfo is None and key.time() == time.min:
        return key.date()
    return key


def is_plain_key(key: Any) -> bool:
    """Whether it is a key of one column, as `plain_key` gives them."""
    kind = type(key)
    if kind is float:
        return math.isfinite(key)
    if kind is datetime:
        return key.tzinfo is UTC or (key.tzinfo is None and key.time() != time.min)
    if kind is Interval:
        ends = key.left, key.right
        are_numbers = all(type(end) in (int, float) for end in ends)
        are_times = any(
            all(type(end) is datetime and end.tzinfo is zone for end in ends)
            for zone in (None, UTC)
        )
        return (are_numbers or are_times) and key.left <= key.right and key.closed in _BRACKETS
    return kind in PLAIN_TYPES


def key_order(key: Key) -> tuple[Any, ...]:
    """What to sort keys by: numbers, times, times with a zone, intervals, text, tuples and None."""
    if isinstance(key, str):
        return 4, key
    if isinstance(key, int | float):
        return 0, key
    if isinstance(key, datetime):
        return 2 if key.tzinfo else 1, key
    if isinstance(key, date):
        return 1, datetime.combine(key, time.min)
    if isinstance(key, Interval):
        return 3, key_order(key.left), key_order(key.right), key.closed
    return (6,) if key is None else (5, *map(key_order, key))


def key_texts(keys: Sequence[Key]) -> list[str]:
    """Distinct keys as distinct texts. Beside "1", which keeps its spelling, 1 is "1 (int)"."""
    texts = [*map(_text, keys)]
    uses = Counter(texts)
    taken = set(uses)
    clashing = [at for at, text in enumerate(texts) if uses[text] > 1 and type(keys[at]) is not str]
    for at in sorted(clashing, key=lambda at: key_order(keys[at])):
        key = keys[at]
        kind = f" ({type(key).__name__})"
        text = repr(key) if isinstance(key, tuple) else texts[at] + kind
        while text in taken:
            text += kind
        texts[at] = text
        taken.add(text)
    return texts


def _text(key: Key) -> str:
    if isinstance(key, tuple):
        return ",".join(map(_text, key))
    return key.isoformat() if isinstance(key, date) else str(key)


def _builtin(value: Any) -> Any:
    """A library's scalar, or a subclass's instance, as one of Python's own types if one fits."""
    name = type(value).__name__
    if name in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if name == "Period":
        return str(value)
    if hasattr(value, "as_py"):  # Arrow's
        return _builtin(value.as_py())
    if isinstance(value, np.datetime64):
        # A year that Python cannot hold comes out as an integer.
        moment = value.astype("datetime64[us]").item()
        return value if isinstance(moment, int) else moment
    if isinstance(value, datetime):
        try:
            moment = value if value.utcoffset() is None else value.astimezone(UTC)
            return datetime.combine(moment.date(), moment.timetz())
        except OverflowError, NotImplementedError:  # It is outside the years 1 to 9999.
            return NotImplemented
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else float(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64)
    return int(value) if is_integer else value
