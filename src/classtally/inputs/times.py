"""Times and durations, as whole microseconds, so that the edges of panes are exact."""

import math
import time
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.arrays import as_array, as_numbers, describe, for_kernel
from classtally.inputs.distinct import Factors, factorize_array
from classtally.inputs.rows import Rows
from classtally.inputs.tray import Tray
from classtally.kernels import Array, kernel
from classtally.settings import real_number

SECOND = 1_000_000
# Seconds from the epoch. Anything further is wild anyway, and would overflow.
FARTHEST = 4e12
_FAR_STEPS = 1 << 20


def read_duration(name: str, given: Any) -> int:
    if isinstance(given, timedelta):
        given = given.total_seconds()
    elif isinstance(given, np.timedelta64):
        given = given / np.timedelta64(1, "s")
    return round(real_number(f"{name} (seconds, or a timedelta)", given, 1e-3, 1e10) * SECOND)


def step_of(at: Any, step: int) -> int:
    """The whole steps since the epoch at one time; None is now."""
    if at is None:
        return time.time_ns() // 1000 // step
    seconds = _seconds(at)
    if seconds.size != 1 or not math.isfinite(seconds.item()):
        raise InputError(f"at must be one time, in epoch seconds or as a datetime, not {at!r}")
    return int(_steps(seconds.item(), step))


def read_steps(at: Any, rows: Rows, step: int) -> Factors:
    """For the kept rows: indices into a list of steps since the epoch, each of which occurs."""
    if (one := _one_step(at, step)) is None:
        given = _seconds(at)
        seconds = rows.spread("at", given)
        # These two are faster than min() and max(), and like them stop at a NaN.
        first, last = seconds.item(seconds.argmin()), seconds.item(seconds.argmax())
        if not (math.isfinite(first) and math.isfinite(last)):
            raise InputError(
                f"{rows.describe_spread('at', given, int(np.isfinite(seconds).argmin()))}; give "
                "each row a time, or drop it with mask="
            )
        if (one := int(_steps(first, step))) != _steps(last, step):
            return factorize_array(_all_steps(for_kernel(seconds), step))
    return np.zeros(rows.kept_count(), np.int32), [one]


def find_steps(at: Any, step: int, tray: Tray) -> tuple[int, int, int | Array] | None:
    """The first and last step of some times, and each one's distance from the first.

    It declines whatever is unusual or wrong, which `read_steps` then reads or explains.
    """
    if (one := _one_step(at, step)) is not None:
        return one, one, 0
    try:
        seconds = _seconds(at)
    except InputError:
        return None
    if seconds.ndim > 1 or not seconds.size or (offsets := tray.next_panes(seconds.size)) is None:
        return None
    first, last = _offsets(for_kernel(seconds.ravel()), step, offsets)
    return (first, last, offsets if seconds.ndim else 0) if first <= last else None


def _one_step(at: Any, step: int) -> int | None:
    """Of now, or of a plain number."""
    if at is None:
        return step_of(None, step)
    is_plain = isinstance(at, float | int) and abs(at) < FARTHEST
    return int(_steps(float(at), step)) if is_plain else None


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


@kernel
def _steps(seconds: float, step: int) -> float:
    """Floats divide on vectors, and exactly while microseconds are below 2**53: until 2255."""
    near = FARTHEST if seconds > FARTHEST else -FARTHEST if seconds < -FARTHEST else seconds
    return float(np.floor(np.rint(near * SECOND) / step))


@kernel
def _all_steps(seconds: Array, step: int) -> Array:
    steps = np.empty(seconds.size, np.int64)
    for i in range(seconds.size):
        steps[i] = _steps(seconds[i], step)
    return steps


@kernel
def _offsets(seconds: Array, step: int, offsets: Array) -> tuple[int, int]:
    """Gives the first and last step; or the reverse of a range, if a time is wild or missing."""
    origin, lowest, highest = _steps(seconds[0], step), np.int32(0), np.int32(0)
    for i in range(seconds.size):
        distance = _steps(seconds[i], step) - origin
        is_near = (abs(distance) < _FAR_STEPS) & (abs(seconds[i]) < FARTHEST)
        offsets[i] = offset = np.int32(distance if is_near else _FAR_STEPS)
        lowest, highest = min(lowest, offset), max(highest, offset)
    if highest == _FAR_STEPS:
        return 1, 0
    for i in range(seconds.size if lowest else 0):
        offsets[i] -= lowest
    return int(origin + lowest), int(origin + highest)
