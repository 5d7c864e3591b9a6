"""The latest steps, with every slice in the same place in each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from classtally.alerts.shares import ROWS, TRIALS, WEIGHTS, Shares
from classtally.alerts.steps import Step
from classtally.errors import UnavailableError
from classtally.inputs.keys import Key
from classtally.kernels import Array
from classtally.state.keys import NO_KEYS

Scope = tuple[()] | tuple[Key]  # all rows, or one slice
Selection = Mapping[Scope, Array]  # some series: the positions of each scope's shares

MOST_STEPS = 256
_FEWEST_STEPS = 12
MOST_SERIES = 1 << 20
_MOST_FIGURES = 1 << 20
_DAY_SECONDS = 86_400


class Past(NamedTuple):
    """One view of the steps, oldest first, along the first axis of each array but `sums`."""

    times: Array
    sums: Array  # (2, steps, scopes, shares)
    rows: Array  # (steps, scopes)
    weights: Array
    is_whole: Array  # whether none of its shares is left out
    earlier: Array  # (2, scopes, shares): the sums of a day or two before the first step


class History:
    """A series is one share in one scope. The more series there are, the fewer steps it keeps.

    Older steps are summed by day, as the level that a slow drift is set against.
    """

    def __init__(self, shares: Shares) -> None:
        self._shares, self._share_count = shares, len(shares)
        self._view_count = 1
        self._keys = NO_KEYS
        self._steps: dict[float, Step] = {}
        self._omitted: dict[float, list[Selection]] = {}
        self._days: dict[float, Array] = {}  # the sums of the last two, by their first step
        self._last_summed = -np.inf
        self.places: dict[Scope, int] = {(): 0}

    @property
    def length(self) -> int:
        series = max(len(self.places) * self._share_count, 1)
        return min(max(_MOST_FIGURES // series, _FEWEST_STEPS), MOST_STEPS)

    def put(self, time: float, step: Step) -> None:
        """Add the step that starts at this time, or replace it."""
        if time <= self._last_summed:
            return
        if step.keys:
            step = self._lined_up(step)
        self._steps[time], self._view_count = step, max(self._view_count, len(step.sums))
        for series in self._omitted.get(time, ()):
            self._blank(step.sums, series)
        for old in sorted(self._steps)[: -self.length]:
            self._add_to_day(old, self._steps.pop(old).sums)
            self._omitted.pop(old, None)

    def omit(self, series: Selection, start: float, end: float) -> None:
        """Leave out a stretch of these series, so that it is no part of their normal level."""
        for time in self._steps:
            if start <= time < end:
                self._omitted.setdefault(time, []).append(series)
                self._blank(self._steps[time].sums, series)
        if start <= self._last_summed:
            for sums in self._days.values():
                self._blank(sums, series)

    def pasts(self) -> list[Past]:
        """One for each view."""
        times, earlier = sorted(self._steps), self._sum(*self._days.values())
        rows, weights = np.zeros((2, len(times), len(self.places)))
        is_whole = np.ones(rows.shape, bool)
        for at, time in enumerate(times):
            step = self._steps[time]
            rows[at, : step.rows.size], weights[at, : step.rows.size] = step.rows, step.weights
            blanked = set[Scope]().union(*self._omitted.get(time, ())) & self.places.keys()
            is_whole[at, [self.places[scope] for scope in blanked]] = False
        sums = self._stacked(times, WEIGHTS)
        weighed = Past(np.array(times), sums, rows, weights, is_whole, earlier[WEIGHTS])
        if self._view_count == 1:
            return [weighed]
        sums, rankings = self._stacked(times, ROWS), self._shares.rankings
        # Only the steps that came before any weights have an unweighted ROC-AUC.
        sums[..., rankings] = earlier[ROWS, ..., rankings] = 0
        # Accuracy's trials are the rows that have counts, which those from old files lack.
        rows = np.where(is_whole, sums[TRIALS, ..., 0], rows)
        return [weighed, Past(weighed.times, sums, rows, rows, is_whole, earlier[ROWS])]

    def _stacked(self, times: list[float], view: int) -> Array:
        stack = np.empty((2, len(times), len(self.places), self._share_count))
        for at, time in enumerate(times):
            sums = self._steps[time].sums
            sums = sums[min(view, len(sums) - 1)]
            stack[:, at, : sums.shape[1]], stack[:, at, sums.shape[1] :] = sums, 0
        return stack

    def _add_to_day(self, time: float, sums: Array) -> None:
        if (day := max(self._days, default=-np.inf)) + _DAY_SECONDS > time:
            self._days[day] = self._sum(self._days[day], sums)
        else:
            self._days = dict([*self._days.items(), (time, self._sum(sums))][-2:])
        self._last_summed = time

    def _sum(self, *several: Array) -> Array:
        """Older sums lack the newer slices."""
        total = np.zeros((self._view_count, 2, len(self.places), self._share_count))
        for sums in several:
            total[:, :, : sums.shape[2]] += sums
        return total

    def _blank(self, sums: Array, series: Selection) -> None:
        for scope, shares in series.items():
            if (place := self.places.get(scope, sums.shape[2])) < sums.shape[2]:
                sums[:, :, place, shares] = 0

    def _lined_up(self, step: Step) -> Step:
        assert step.keys
        keys, (moves,) = self._keys.joined([step.keys])
        if len(keys.values) > len(self._keys.values):
            self._drop_idle_slices()
            keys, (moves,) = self._keys.joined([step.keys])
            if (series := len(keys.values) * self._share_count) > MOST_SERIES:
                raise UnavailableError(
                    f"{len(keys.values):,} slices of these classes make {series:,} series, and a "
                    f"watch takes at most {MOST_SERIES:,}",
                    argument="by",
                    remedy="watch a tally with fewer slices",
                )
            self._keys = keys
            self.places = {(): 0} | {(key,): at for at, key in enumerate(keys.values, 1)}
        return step if moves is None else _moved(step, np.append(0, moves + 1), len(self.places))

    def _drop_idle_slices(self) -> None:
        """Keys such as days come and go."""
        is_used = np.zeros(len(self.places), bool)
        for step in self._steps.values():
            is_used[: step.rows.size] |= step.rows > 0
        if not self._steps or is_used.all():
            return
        self._keys = self._keys.taken(np.flatnonzero(is_used[1:]))
        for time, (_, sums, rows, weights) in self._steps.items():
            kept = is_used[: rows.size]
            self._steps[time] = Step(None, sums[:, :, kept], rows[kept], weights[kept])
        self._days = {day: sums[:, :, is_used[: sums.shape[2]]] for day, sums in self._days.items()}


def _moved(step: Step, places: Array, scopes: int) -> Step:
    sums = np.zeros((len(step.sums), 2, scopes, step.sums.shape[-1]))
    rows, weights = np.zeros((2, scopes))
    sums[:, :, places], rows[places], weights[places] = step[1:]
    return Step(None, sums, rows, weights)
