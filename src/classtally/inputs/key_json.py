"""Keys as JSON that keeps their types: a tuple is a list, and what JSON lacks a tagged object."""

import json
import math
from collections.abc import Sequence
from datetime import date, datetime
from itertools import chain
from typing import Any

from classtally.errors import FormatError
from classtally.inputs.keys import PLAIN_TYPES, Interval, Key, is_plain_key


def encode_keys(keys: Sequence[Key]) -> bytes:
    """Distinct keys, as `plain_key` gives them."""
    return json.dumps([*keys], separators=(",", ":"), allow_nan=False, default=_tagged).encode()


def decode_keys(data: bytes) -> list[Key]:
    """The keys that `encode_keys` was given. Anything else raises FormatError."""
    try:
        keys = json.loads(str(data, "ascii"), object_hook=_untagged)
        if type(keys) is not list:
            raise ValueError("they are not a list")
        parts = keys
        if keys and type(keys[0]) is list:
            if set(map(type, keys)) != {list} or len(set(map(len, keys))) > 1 or len(keys[0]) < 2:
                raise ValueError("they differ in their columns")
            parts, keys = [*chain.from_iterable(keys)], [*map(tuple, keys)]
        if not PLAIN_TYPES.issuperset(map(type, parts)) and not all(map(is_plain_key, parts)):
            raise ValueError("one is not a key")
        if len(set(keys)) != len(keys):
            raise ValueError("one comes twice")
    except (ValueError, TypeError, RecursionError) as error:
        raise FormatError(f"the saved keys of the slices are damaged: {error}") from error
    return keys


def _tagged(key: date | Interval) -> dict[str, Any]:
    if isinstance(key, date):
        return {type(key).__name__: key.isoformat()}
    ends = [str(end) if end in (-math.inf, math.inf) else end for end in (key.left, key.right)]
    return {"interval": [*ends, key.closed]}


def _untagged(tagged: dict[str, Any]) -> date | Interval:
    ((tag, value),) = tagged.items()
    if tag in ("date", "datetime"):
        return (date if tag == "date" else datetime).fromisoformat(value)
    if tag != "interval" or type(value) is not list:
        raise ValueError("one is of an unknown kind")
    left, right, closed = (float(each) if each in ("-inf", "inf") else each for each in value)
    return Interval(left, right, closed)  # type: ignore[arg-type]
