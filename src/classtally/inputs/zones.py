"""Time zones: reading one by a name that can be saved, and placing wall-clock times in it."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from classtally.errors import InputError
from classtally.inputs.distinct import factorize_array
from classtally.kernels import Array

_EPOCH = datetime(1970, 1, 1)
# Clocks change on the quarter hour, so one look-up serves all the times in each.
_QUARTER = 900
_DATETIME_RANGE = -6e10, 2.5e11  # in epoch seconds


def read_zone(given: Any) -> tzinfo | None:
    """A zone from a name, an offset or a tzinfo. Its `str()` is a name that reads back."""
    if given is None:
        return None
    name = _name_of(given) if isinstance(given, tzinfo) else given
    try:
        if name.upper() in ("UTC", "ETC/UTC"):  # It must work with no zone database.
            return UTC
        if offset := re.fullmatch(r"(?:UTC)?([+-])(\d\d):([0-5]\d)", name):
            ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
            return timezone(ahead if offset[1] == "+" else -ahead)
        return ZoneInfo(name)
    except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        raise InputError(
            f'tz={given!r} names no time zone that is known here; pass a name such as "UTC" or '
            '"Europe/Berlin" (on Windows, names need the tzdata package)'
        ) from error


def has_zone(times: Any) -> bool:
    """Whether a pandas, Polars or Arrow column has a zone, which is lost on the way to NumPy."""
    if getattr(getattr(times, "dtype", None), "tz", None) is not None:
        return True
    return bool(re.search(r", tz=|time_zone='", type_names(times)))


def type_names(column: Any) -> str:
    """A column's type as its library prints it, which shows zones and units however nested."""
    return " ".join(str(getattr(column, name, "")) for name in ("dtype", "type", "schema"))


def wall_clock(seconds: float) -> datetime:
    """The time with no zone that is so long after 1970 began, or the nearest that Python has."""
    earliest, latest = _DATETIME_RANGE
    return _EPOCH + timedelta(seconds=min(max(seconds, earliest), latest))


def readings(wall: Array, zone: tzinfo) -> tuple[Array, Array]:
    """The earliest and the latest epoch seconds at which clocks in the zone showed these.

    A time that was skipped is read as if the clock had not yet been put forward.
    """
    quarters = np.nan_to_num(wall).clip(*_DATETIME_RANGE) // _QUARTER
    indices, distinct = factorize_array(quarters.astype(np.int64))
    moments = [wall_clock(quarter * _QUARTER) for quarter in distinct]
    offsets = [[zone.utcoffset(each.replace(fold=fold)) for each in moments] for fold in (0, 1)]
    early, late = wall - (np.array(offsets, "m8[s]") / np.timedelta64(1, "s"))[:, indices]
    return early, np.maximum(early, late)


def _name_of(zone: tzinfo) -> str:
    """zoneinfo, pytz and dateutil each keep the name in their own place."""
    for attribute in ("key", "zone", "_filename"):
        if isinstance(name := getattr(zone, attribute, None), str):
            return name.rpartition("zoneinfo/")[2]
    offset = zone.utcoffset(None)
    return "" if offset is None else str(timezone(offset))
