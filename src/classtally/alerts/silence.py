"""Noticing that rows have stopped coming, in all or in one slice.

Rows may come in bursts, so a silence counts once it is several times as long as the usual pause.
That is the second longest of late, so that one outage does not excuse the next. It must also have
missed more rows than chance could explain.
"""

from collections import deque
from collections.abc import Iterable
from datetime import date
from itertools import pairwise

import numpy as np

from classtally.alerts.alert import NO_ROWS, Alert
from classtally.alerts.history import MOST_STEPS, History, Past, Scope

_PAUSES = 3
_SHORTEST_PAUSE_SECONDS = 10.0
_FEWEST_ARRIVALS = 3


class Silence:
    def __init__(self, step: float) -> None:
        self._shortest_pause = min(step, _SHORTEST_PAUSE_SECONDS)
        self._arrivals: deque[float] = deque(maxlen=MOST_STEPS)
        self._cleared: dict[Scope, float] = {}
        self.alerts: dict[Scope, Alert] = {}

    def note(self, arrivals: Iterable[float]) -> None:
        """The times at which new rows were seen."""
        self._arrivals.extend(arrivals)

    def clear(self, scope: Scope) -> None:
        self._cleared[scope] = self.alerts.pop(scope).since

    def check(self, history: History, past: Past, now: float, limit: float) -> list[Alert]:
        """Bring `alerts` up to date, and give those that have ended."""
        ended = []
        for scope, alert in [*self.alerts.items()]:
            later = []
            if not scope:
                later = [time for time in self._arrivals if time > alert.since]
            elif place := history.places.get(scope):
                later = [*past.times[(past.rows[:, place] > 0) & (past.times >= alert.since)]]
            if later:
                ended.append(self.alerts.pop(scope)._replace(until=float(later[0])))
        self._cleared = {s: since for s, since in self._cleared.items() if s in history.places}
        silent = self._silent_slices(history, past, limit)
        if len(self._arrivals) >= _FEWEST_ARRIVALS:
            usual = sorted(later - earlier for earlier, later in pairwise(self._arrivals))[-2]
            pause, rate = now - self._arrivals[-1], self._rate(past, 0, self._arrivals[-1])
            if pause > _PAUSES * max(usual, self._shortest_pause) and pause * rate >= 2 * limit:
                silent[()] = self._arrivals[-1]
        for scope, since in silent.items():
            if scope not in self.alerts and self._cleared.get(scope) != since:
                rate = self._rate(past, history.places[scope], since)
                key = scope[0] if scope else None
                self.alerts[scope] = Alert(NO_ROWS, None, key, since, rate, 0.0, bool(scope))
        return ended

    def _rate(self, past: Past, place: int, until: float) -> float:
        """A scope's rows a second."""
        return float(past.rows[:, place].sum() / max(until - past.times[0], self._shortest_pause))

    def _silent_slices(self, history: History, past: Past, limit: float) -> dict[Scope, float]:
        """When each silent slice fell silent. Pauses count finished steps that had rows."""
        silent, scopes = {}, [*history.places]
        for place in np.flatnonzero(~past.rows[-_PAUSES - 1 :].any(0)).tolist():
            steps = np.flatnonzero(past.rows[:, place])
            if steps.size < _FEWEST_ARRIVALS or _is_dated(scopes[place]):
                continue
            first, end = steps[0], steps[-1] + 1
            share = past.rows[:, place].sum() / past.rows[first:end, 0].sum()
            is_long = len(past.times) - 1 - end >= _PAUSES * np.sort(np.diff(steps))[-2]
            if is_long and share * past.rows[end:, 0].sum() >= 2 * limit:
                silent[scopes[place]] = float(past.times[end])
        return silent


def _is_dated(key: object) -> bool:
    """A slice for each day is meant to end."""
    return any(map(_is_dated, key)) if isinstance(key, tuple) else isinstance(key, date)
