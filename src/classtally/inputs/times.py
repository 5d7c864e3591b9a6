"""Times and durations, as whole microseconds, so that the edges of panes are exact."""

import math
import time
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import as_array, as_numbers, describe
from classtally.inputs.rows import Rows
from classtally.kernels import Array
from classtally.settings import real_number

SECOND = 1_000_000
# Seconds from the epoch. Anything further is wild anyway, and would overflow.
FARTHEST = 4e12


def read_duration(name: str, given: Any) -> int:
    if isinstance(given, timedelta):
        given = given.total_seconds()
    elif isinstance(given, np.timedelta64):
        given = given / np.timedelta64(1, "s")
    return round(real_number(f"{name} (seconds, or a timedelta)", given, 1e-3, 1e10) * SECOND)


def read_time(at: Any) -> int:
    """One time; None is now."""
    if at is None:
        return time.time_ns() // 1000
    seconds = _seconds(at)
    if seconds.size != 1 or not math.isfinite(seconds.item()):
        raise InputError(f"at must be one time, in epoch seconds or as a datetime, not {at!r}")
    return _microseconds(seconds.item())


def read_steps(at: Any, rows: Rows, step: int) -> int | Array:
    """The whole steps since the epoch: one for the batch, or if they differ one a kept row."""
    if at is None:
        return read_time(at) // step
    if isinstance(at, float | int) and abs(at) < FARTHEST:
        return _microseconds(at) // step
    given = _seconds(at)
    seconds = rows.spread("at", given)
    # These two are faster than min() and max(), and like them stop at a NaN.
    first, last = seconds.item(seconds.argmin()), seconds.item(seconds.argmax())
    if not (math.isfinite(first) and math.isfinite(last)):
        raise InputError(
            f"{rows.describe_spread('at', given, int(np.isfinite(seconds).argmin()))}; give each "
            "row a time, or drop it with mask="
        )
    if (steps := _microseconds(first) // step) == _microseconds(last) // step:
        return steps
    if max(-first, last) > FARTHEST:
        seconds = seconds.clip(-FARTHEST, FARTHEST)
    return np.asarray(np.rint(seconds * SECOND), np.int64) // step


def _microseconds(seconds: float) -> int:
    return round(min(max(seconds, -FARTHEST), FARTHEST) * SECOND)


def _seconds(at: Any) -> Array:
    """A time without a zone is read as its own library reads it: local for Python, else UTC."""
    if type(at) is np.ndarray and at.dtype == np.float64:
        return at
    if getattr(getattr(at, "dtype", None), "tz", None) is not None:  # a pandas column with a zone
        at = at.to_numpy("datetime64[us]")
    array = np.array(at, object) if isinstance(at, datetime) else as_array("at", at)
    if array.dtype.kind == "M":
        return np.asarray(
            (array.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        )
    if array.dtype == object:
        array = np.array([_timestamp(item) for item in array.flat], object).reshape(array.shape)
    elif array.dtype.kind not in "iuf" and array.size:
        raise InputError(f"{describe('at', array, 0)}; pass epoch seconds or datetimes")
    return as_numbers("at", array)


def _timestamp(item: Any) -> Any:
    if not isinstance(item, datetime):
        return item
    return item.timestamp() if item == item else None  # pandas' NaT differs from itself
