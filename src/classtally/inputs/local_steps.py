"""Steps of time that start at midnight in a time zone. All times here are epoch microseconds.

A step of more than an hour follows the wall clock, so the one in which the clocks change is longer
or shorter than the rest. A step of up to an hour would vanish or come twice that way, so it keeps
its length and is aligned to midnight in the zone's standard time.
"""

from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from classtally.inputs.zones import wall_clock
from classtally.kernels import Array

_MICROSECOND = timedelta(microseconds=1)
_HOUR = 3_600_000_000
_DAY = 24 * _HOUR
_MONDAY = -3 * _DAY  # The epoch was a Thursday.
# Standard time is read at a fixed date, so that all workers and saved windows agree.
_REFERENCE = datetime(2025, 1, 1)


class LocalSteps(NamedTuple):
    """Step `n` starts when the clocks in `zone` first show `origin + n * step`."""

    step: int
    zone: tzinfo
    origin: int
    usual_offset: int  # of the zone, for a first guess

    def start_of(self, number: int) -> int:
        return _start_of(self, number)

    def number_at(self, moment: int) -> int:
        number = (moment + self.usual_offset - self.origin) // self.step
        while _start_of(self, number + 1) <= moment:
            number += 1
        while _start_of(self, number) > moment:
            number -= 1
        return number

    def numbers_at(self, moments: Array) -> Array:
        """The step of each moment. It asks the zone once for each step that occurs."""
        ordered, at = np.sort(moments), 0
        numbers, ends = [], []
        while at < ordered.size:
            numbers.append(self.number_at(ordered.item(at)))
            ends.append(self.start_of(numbers[-1] + 1))
            at = int(ordered.searchsorted(ends[-1]))
        return np.array(numbers).take(np.searchsorted(ends, moments, "right"))


@lru_cache(64)
def local_steps(step: int, zone: tzinfo) -> LocalSteps | None:
    """The steps in a zone; None if those from the epoch are the same, or days cannot hold them."""
    if step % _DAY and _DAY % step:
        return None
    standard = (zone.utcoffset(_REFERENCE) or timedelta()) - (zone.dst(_REFERENCE) or timedelta())
    offset = standard // _MICROSECOND
    origin = 0 if step % (7 * _DAY) else _MONDAY
    if step > _HOUR and not isinstance(zone, timezone):
        return LocalSteps(step, zone, origin, offset)
    return (
        LocalSteps(step, timezone(standard), origin, offset) if (offset - origin) % step else None
    )


@lru_cache(4096)
def _start_of(steps: LocalSteps, number: int) -> int:
    wall = steps.origin + number * steps.step
    return wall - (steps.zone.utcoffset(wall_clock(wall / 1e6)) or timedelta()) // _MICROSECOND
