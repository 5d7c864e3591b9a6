"""The trend of a growing total, which has no steps of its own."""

from itertools import pairwise

from classtally.report.page.moments import Moment, Trend
from classtally.report.page.text import duration

MOST_MOMENTS = 120

_FEWEST_MOMENTS = 8
_MOST_FIGURES = 1 << 22
_LOOK_BACK_SECONDS = 60


class TotalTrend:
    """A total's moments. When it is full, every other one goes."""

    def __init__(self) -> None:
        self._moments: list[Moment] = []
        self._gap = 1.0

    def trend_to(self, now: Moment) -> Trend:
        earlier = [moment for moment in self._moments if moment.time < now.time]
        is_due = not self._moments or now.time - self._moments[-1].time >= self._gap
        if is_due and now.places:
            self._moments.append(now)
        figures = max(sum(values.size for values in now.classes.values()), 1)
        if len(self._moments) > min(max(_MOST_FIGURES // figures, _FEWEST_MOMENTS), MOST_MOMENTS):
            self._moments = self._moments[::2]
            self._gap = (now.time - self._moments[0].time) / len(self._moments)
        target = now.time - _LOOK_BACK_SECONDS
        before = min(earlier, key=lambda moment: abs(moment.time - target), default=Moment(0))
        change = f"over the last {duration(now.time - before.time)}" if earlier else ""
        moments, pause = earlier[:1] or [now], max(_LOOK_BACK_SECONDS, 4 * self._gap)
        for last, moment in pairwise([*earlier, now]):  # A long time with no rows breaks the line.
            moments += [Moment(last.time + 1)] * (moment.time - last.time > pause) + [moment]
        return Trend(moments, before, now, "all rows up to each moment", change)
