"""Reading times and durations, as whole microseconds, so that the edges of panes are exact."""

import math
import re
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from classtally.errors import InputError
from classtally.inputs import zones
from classtally.inputs.arrays import Entry, as_array, as_numbers, describe
from classtally.inputs.distinct import Factors, factorize_array
from classtally.inputs.local_steps import LocalSteps, local_steps
from classtally.inputs.rows import Rows
from classtally.kernels import Array, for_kernel, kernel
from classtally.settings import real_number

SECOND = 1_000_000
# Seconds from the epoch. Anything further is wild anyway, and would overflow.
FARTHEST = 4e12
_FAR_STEPS = 1 << 20
# As seconds this is in the year 5138, and as milliseconds in 1973.
_LARGEST_NUMBER = 1e11
_FINER_UNITS = {"milliseconds": "1e3", "microseconds": "1e6", "nanoseconds": "1e9"}

# Says, for a message, what the time at a flat position is.
_Describe = Callable[[int], Entry]


def read_duration(name: str, given: Any) -> int:
    if isinstance(given, np.timedelta64) and np.datetime_data(given.dtype)[0] in "YM":
        raise InputError(f"{name} is {given}, which has no fixed length; pass days")
    if isinstance(given, timedelta):
        given = given.total_seconds()
    elif isinstance(given, np.timedelta64):
        given = given / np.timedelta64(1, "s")
    return round(real_number(f"{name} (seconds, or a timedelta)", given, 1e-3, 1e10) * SECOND)


class Timeline(NamedTuple):
    """Turns the times that users pass as `at` into the numbers of steps.

    Steps are counted from the epoch; with a zone, from midnight there, as `local_steps` says.
    """

    step: int  # in microseconds
    zone: tzinfo | None  # of midnight, and of the times that have none

    def now(self) -> int:
        moment, local = time.time_ns() // 1000, self._local()
        return local.number_at(moment) if local else moment // self.step

    def start_of(self, number: int) -> float:
        """When the step with this number begins, in epoch seconds."""
        local = self._local()
        return (local.start_of(number) if local else number * self.step) / SECOND

    def step_of(self, at: Any) -> int:
        """The number of the step that holds one time; None is now."""
        if (one := self._plain_step(at)) is not None:
            return one
        times, has_zone = _as_times(at)
        if times.size != 1:
            raise InputError(f"at must be one time, in epoch seconds or as a datetime, not {at!r}")
        return self._checked(times.ravel(), has_zone, partial(describe, "at", times))[1]

    def read_steps(self, at: Any, rows: Rows) -> Factors:
        """For the kept rows: indices into a list of steps, each of which occurs."""
        if (first := self._plain_step(at)) is None:
            rows.check_index("at", at)
            times, has_zone = _as_times(at)
            kept = rows.spread("at", times) if times.ndim else times.ravel()
            which = partial(rows.describe_spread, "at", times)
            seconds, first, last = self._checked(kept, has_zone, which)
            if first != last:
                return factorize_array(self._numbers(seconds))
        return np.zeros(rows.kept_count(), np.int32), [first]

    def find_steps(self, at: Any, origin: int, out: Array) -> tuple[int, int] | None:
        """Write each row's steps since `origin` to `out`, and give the first and last step.

        It declines whatever is unusual or wrong, which `read_steps` then reads or explains.
        """
        if (one := self._plain_step(at)) is not None:
            out.fill(min(max(one - origin, -_FAR_STEPS), _FAR_STEPS))
            return one, one
        if type(at) is np.ndarray and (at.dtype == np.float64 or at.dtype.kind == "i"):
            at = at.astype(np.float64, copy=False)
        else:
            try:
                at, has_zone = _as_times(at)
                which = partial(describe, "at", at)
                at = self._seconds(at.ravel(), has_zone, which).reshape(at.shape)
            except InputError:
                return None
        if at.shape != out.shape:
            if at.ndim:
                return None
            at = np.full(out.size, at)
        if not self._local():
            return _offsets(for_kernel(at), self.step, origin, out)
        first, last = (self._plain_step(at.item(end)) for end in _ends(at))
        if first is None or last is None or max(last - origin, origin - first) >= _FAR_STEPS:
            return None
        out[:] = (self._numbers(at) if first < last else first) - origin
        return first, last

    def _local(self) -> LocalSteps | None:
        return None if self.zone is None else local_steps(self.step, self.zone)

    def _number(self, seconds: float) -> int:
        if local := self._local():
            return local.number_at(int(_steps(seconds, 1)))
        return int(_steps(seconds, self.step))

    def _numbers(self, seconds: Array) -> Array:
        if local := self._local():
            return local.numbers_at(_all_steps(for_kernel(seconds), 1))
        return _all_steps(for_kernel(seconds), self.step)

    def _plain_step(self, at: Any) -> int | None:
        """The step of a plain number, or with None of now. Any other time gives None."""
        if at is None:
            return self.now()
        is_plain = isinstance(at, float | int) and abs(at) < _LARGEST_NUMBER
        return self._number(float(at)) if is_plain else None

    def _checked(self, times: Array, has_zone: bool, which: _Describe) -> tuple[Array, int, int]:
        """Flat times as epoch seconds, and their first and last step."""
        seconds = self._seconds(times, has_zone, which)
        ends = _ends(seconds)
        for end in ends:
            if not math.isfinite(size := abs(seconds.item(end))):
                raise which(end).error("; give each row a time, or drop it with mask=")
            if size >= _LARGEST_NUMBER and not isinstance(times[end], date | np.datetime64):
                fits = (u for u, per in _FINER_UNITS.items() if size / float(per) < _LARGEST_NUMBER)
                unit = next(fits, "nanoseconds")
                raise which(end).error(
                    f", which looks like {unit} since the epoch, and at= takes "
                    f"seconds; pass at / {_FINER_UNITS[unit]}"
                )
        first, last = (self._number(seconds.item(end)) for end in ends)
        return seconds, first, last

    def _seconds(self, times: Array, has_zone: bool, which: _Describe) -> Array:
        """Flat times as epoch seconds, and missing ones as NaN."""
        if times.dtype.kind == "M":
            since = times.astype("datetime64[us]") - np.datetime64(0, "us")
            seconds: Array = since / np.timedelta64(1, "s")
            if _are_dates(times.dtype):
                return self._midnights(seconds)
            return seconds if has_zone else self._placed(seconds, which)
        if times.dtype == object:
            read = [self._read_object(item) for item in times]
            seconds = as_numbers("at", np.array([value for value, _ in read], object))
            if (bare := np.flatnonzero([is_bare for _, is_bare in read])).size:
                seconds[bare] = self._placed(seconds[bare], lambda at: which(bare[at]))
            return seconds
        if times.dtype.kind == "f" and times.dtype.itemsize < 8 and times.size:
            largest = int(np.abs(times).argmax())
            if (gap := float(np.spacing(abs(times[largest])))) * SECOND > self.step:
                raise which(largest).error(
                    f", and as {times.dtype} such times are {gap:g} s apart, more "
                    "than a step; keep them as float64 or integers from the start"
                )
        return as_numbers("at", times)

    def _read_object(self, item: Any) -> tuple[Any, bool]:
        """One time's seconds, and whether they are still a wall clock's, of no known zone."""
        if not isinstance(item, date | np.datetime64):
            return item, False
        if item != item:  # NaT
            return None, False
        if isinstance(item, np.datetime64):
            if not _are_dates(item.dtype):
                return (item - np.datetime64(0, "us")) / np.timedelta64(1, "s"), True
            return self._midnights(np.array([item], "datetime64[s]").astype(float))[0], False
        if not isinstance(item, datetime):
            return datetime(
                item.year, item.month, item.day, tzinfo=self.zone or UTC
            ).timestamp(), False
        if item.tzinfo is not None or hasattr(item, "to_datetime64"):  # the latter is pandas'
            return item.timestamp(), item.tzinfo is None
        # Python's own know their side of a repeated hour, and with no zone they are local.
        return item.replace(tzinfo=self.zone).timestamp(), False

    def _midnights(self, wall: Array) -> Array:
        """When these dates begin. With no zone, panes are aligned to the days of UTC."""
        return wall if self.zone is None else zones.readings(wall, self.zone)[0]

    def _placed(self, wall: Array, which: _Describe) -> Array:
        """Epoch seconds, from those that a wall clock in the zone shows."""
        if self.zone is None:
            if (time.timezone or time.altzone) and (known := np.isfinite(wall)).any():
                raise which(int(known.argmax())).error(
                    ", which has no time zone, and this machine is "
                    "not on UTC, so it could be either; say which zone such times are in, as in "
                    'Window(..., tz="UTC") or tz="Europe/Berlin"'
                )
            return wall
        early, late = zones.readings(wall, self.zone)
        # When clocks go back an hour comes twice. Live rows belong to the one that is near now.
        now, reach = time.time(), (late - early) / 2
        is_early, is_late = abs(early - now) < reach, abs(late - now) < reach
        for at in np.flatnonzero((reach > 0) & ~is_early & ~is_late).tolist():
            if self._number(early[at]) != self._number(late[at]):
                raise which(at).error(
                    f", which came twice in {self.zone}, as the clocks went back; pass "
                    "times that carry their zone"
                )
        return np.where(is_late, late, early)


def _as_times(at: Any) -> tuple[Array, bool]:
    """Numbers, datetime64 or objects; and whether datetime64 came with a zone, and so is UTC."""
    if getattr(getattr(at, "dtype", None), "tz", None) is not None:  # a pandas column
        return at.to_numpy("datetime64[us]"), True
    times = np.array(at, object) if isinstance(at, date) else as_array("at", at)
    if times.dtype.kind not in "iufMO" and times.size:
        raise describe("at", times, 0).error("; pass epoch seconds, datetimes or dates")
    if times.dtype.kind != "M" or times is at:
        return times, False
    if re.search(r"date(32|64)\[", zones.type_names(at)):  # Arrow's may come out as milliseconds.
        return times.astype("datetime64[D]"), False
    return times, zones.has_zone(at)


def _are_dates(dtype: np.dtype[Any]) -> bool:
    return np.datetime_data(dtype)[0] in ("D", "W", "M", "Y")


def _ends(seconds: Array) -> tuple[int, int]:
    """Where the least and greatest are. It is faster than min() and max(), and stops at a NaN."""
    return int(seconds.argmin()), int(seconds.argmax())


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
def _offsets(seconds: Array, step: int, origin: int, offsets: Array) -> tuple[int, int]:
    """Gives the first and last step. A time that is wild or missing makes the last a far one."""
    lowest, highest = np.int32(_FAR_STEPS), np.int32(-_FAR_STEPS)
    for i in range(seconds.size):
        distance = _steps(seconds[i], step) - origin
        is_near = (abs(distance) < _FAR_STEPS) & (abs(seconds[i]) < _LARGEST_NUMBER)
        offsets[i] = offset = np.int32(distance if is_near else _FAR_STEPS)
        lowest, highest = min(lowest, offset), max(highest, offset)
    return int(origin + lowest), int(origin + highest)
