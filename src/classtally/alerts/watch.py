"""`Watch`: from a tally's steps to the alerts that stand."""

import heapq
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from classtally.alerts import evidence, steps
from classtally.alerts.alert import Alert
from classtally.alerts.causes import Causes
from classtally.alerts.history import History, Past, Scope
from classtally.alerts.incidents import Incidents, Series
from classtally.alerts.shares import TRIALS, WEIGHTS, Shares
from classtally.alerts.silence import Silence
from classtally.errors import InputError
from classtally.settings import real_number
from classtally.state.state import State
from classtally.tallies import publishing
from classtally.tallies.base import what_is
from classtally.tallies.window import AnyTally, Window

_MOST_CLOSED = _MOST_RELATED = 100


class Watch:
    """Raises an alert when a model gets worse, overall or for any class or slice.

    It watches accuracy, recall, precision and ROC-AUC, and that rows keep coming. An alert keeps
    the level from before the fall as its reference, and stands until that level is back. Weighted
    rows are watched both by their weights and by their counts. Any thread may call any method. A
    watch can be pickled, with its alerts and all that it has seen.

    Args:
        false_alerts_per_day: how often chance alone may raise one, over all that is watched.
        min_fall: the smallest fall that is worth an alert.

    >>> import classtally as ct
    >>> window = ct.Window(ct.Sliced(ct.Binary()), span=600, step=10)
    >>> for at in range(0, 100, 10):
    ...     window.update([0, 1] * 50, predictions=[0, 1] * 50, by="east", at=at)
    ...     window.update([0, 1] * 50, predictions=[0, int(at < 80)] * 50, by="west", at=at)
    >>> (alert,) = ct.Watch().check(window, at=100)
    >>> alert.metric, alert.cls, alert.slice, alert.since, alert.before, alert.now
    ('recall', 1, 'west', 80.0, 1.0, 0.0)
    """

    def __init__(self, *, false_alerts_per_day: float = 1.0, min_fall: float = 0.05) -> None:
        self._false_alerts = real_number("false_alerts_per_day", false_alerts_per_day, 1e-9, 1e4)
        self._min_fall = real_number("min_fall", min_fall, 1e-9, 1)
        self._lock = threading.Lock()
        self._model: _Model | None = None
        self._closed: deque[Alert] = deque(maxlen=_MOST_CLOSED)

    @property
    def closed(self) -> list[Alert]:
        """The last 100 alerts that have ended, the latest first."""
        with self._lock:
            return [*reversed(self._closed)]

    @property
    def since(self) -> float | None:
        """The time of the first rows that it saw, in epoch seconds; None until there are some."""
        return model.since if (model := self._model) else None

    def check(self, tally: AnyTally, at: Any = None) -> list[Alert]:
        """Read the tally's new rows, and give the alerts that stand now, the gravest first.

        Args:
            tally: a Window, whose panes are the steps that it compares; or any other tally, for
                which a step is the rows since the last check. Use one watch for each tally.
            at: the present time, in epoch seconds or as a datetime; by default the clock's.
        """
        if not isinstance(tally, AnyTally):
            raise InputError(f"a Watch checks a tally, a Sliced or a Window, not {what_is(tally)}")
        now = time.time() if at is None else publishing.seconds_at(tally, at)
        span, panes = publishing.span_at(tally, now), publishing.panes_of(tally)
        return check_panes(self, tally, {n: panes[n] for n in panes if n in span}, now)

    def clear(self, alert: Alert | None = None) -> None:
        """End an alert, and take the present level as normal.

        Args:
            alert: one that `check` gave; by default all that stand.
        """
        if alert is not None and not isinstance(alert, Alert):
            raise InputError(f"clear takes an alert that check() gave, not {what_is(alert)}")
        with self._lock:
            self._closed += self._model.clear(alert) if self._model else ()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:  # It is copied, as a check may run while it is being written.
            return deepcopy(vars(self) | {"_lock": None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __repr__(self) -> str:
        return f"Watch(false_alerts_per_day={self._false_alerts:g}, min_fall={self._min_fall:g})"


def check_panes(
    watch: Watch, shape: AnyTally, panes: Mapping[int, State], now: float, are_late: bool = False
) -> list[Alert]:
    """`Watch.check`, of the panes in a span. If rows `are_late`, old panes show no silence."""
    with watch._lock:
        model = watch._model
        if panes and not (model and model.fits(shape, next(iter(panes.values())))):
            watch._closed += model.clear(None) if model else ()
            watch._model = model = _Model(shape, next(iter(panes.values())), watch)
        if not model:
            return []
        model.read(panes, now, are_late)
        watch._closed += model.check(now)
        return model.standing()


class _Model:
    """What a watch knows of one tally. Other classes or columns mean another model."""

    def __init__(self, shape: AnyTally, state: State, watch: Watch) -> None:
        self._shape, self._shares, self._kind = shape.empty_like(), Shares(state), _kind(state)
        self._false_alerts, self._min_fall = watch._false_alerts, watch._min_fall
        self._step = shape.step if isinstance(shape, Window) else None
        self._history, self._increments = History(self._shares), steps.Increments()
        self._causes = Causes(self._shares, state.settings.task == "multilabel")
        self._incidents, self._silence = Incidents(), Silence(self._step or math.inf)
        self._groups: dict[Series, list[Series]] = {}  # each cause, and what it accounts for
        self._falls: list[Alert] = []  # one for each of those
        self._read: dict[int, State] = {}  # the panes of the last check
        self._counts: dict[int, int] = {}  # ... and their rows
        self._is_weighted = self._has_news = False
        self._now = self._limit = math.nan
        self._latest = -math.inf  # when the last step that was read starts
        self.since: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        """The panes belong to the tally, and only save reading them again."""
        return vars(self) | {"_read": {}}

    def fits(self, shape: AnyTally, state: State) -> bool:
        return _kind(state) == self._kind and not publishing.mismatch(self._shape, shape)

    def read(self, panes: Mapping[int, State], now: float, are_late: bool) -> None:
        numbers, arrivals = sorted(panes)[-self._history.length :], set()
        is_first = math.isnan(self._now)
        for number in numbers:
            if (state := panes[number]) is self._read.get(number):
                continue
            if isinstance(self._shape, Window):
                start, step = publishing.start_of(self._shape, number), steps.of_pane(state)
                is_new = state.count > self._counts.get(number, -1)
                seen = min(start + self._shape.step, now) if is_first else now
            else:
                start, step = now if is_first else self._now, self._increments.step_to(state)
                if not (is_new := bool(step.rows[0])):
                    continue
                start, seen = max(start, math.nextafter(self._latest, math.inf)), now
            self._history.put(start, step)
            self._is_weighted, self._has_news = self._is_weighted or state.weighted, True
            self.since, self._latest = start if self.since is None else self.since, start
            arrivals |= {seen} if is_new else set()
        arrivals |= {now} if are_late and is_first else set()
        self._silence.note(sorted(arrivals))
        self._read, self._now = {number: panes[number] for number in numbers}, now
        self._counts = {number: state.count for number, state in self._read.items()}

    def check(self, now: float) -> list[Alert]:
        """Gives the alerts that have ended."""
        ended = []
        if self._has_news:
            self._has_news, pasts = False, self._history.pasts()
            self._past, ended = pasts[WEIGHTS], self._check_falls(pasts, now)
        return ended + self._silence.check(self._history, self._past, now, self._limit)

    def standing(self) -> list[Alert]:
        silent = sorted(self._silence.alerts.values(), key=lambda a: (a.in_slice, -a.before))
        if () in self._silence.alerts:
            whole, *slices = silent
            silent = [whole._replace(related=(*slices[:_MOST_RELATED],), related_count=len(slices))]
        return silent + self._falls

    def clear(self, alert: Alert | None) -> list[Alert]:
        def is_meant(other: Alert) -> bool:
            return alert is None or (other[:3], other.in_slice) == (alert[:3], alert.in_slice)

        cleared = []
        for scope, silent in [*self._silence.alerts.items()]:
            if is_meant(silent):
                self._silence.clear(scope)
                cleared.append(silent)
        for fall, cause in zip(self._falls, [*self._groups], strict=True):
            if is_meant(fall):
                start = self._incidents[cause].changed
                self._history.omit(self._causes.touched(cause, self._history), -math.inf, start)
                for series in cause, *self._groups.pop(cause):
                    del self._incidents[series]
                cleared.append(fall)
        self._falls = [fall for fall in self._falls if not is_meant(fall)]
        return [each._replace(until=self._now) for each in cleared]

    def _check_falls(self, pasts: list[Past], now: float) -> list[Alert]:
        past, incidents = pasts[WEIGHTS], self._incidents
        gaps = np.diff(past.times)
        step = self._step or (max(float(np.median(gaps)), 0.01) if gaps.size else 1.0)
        odds = [evidence.odds_of(each, self._shares) for each in pasts]
        # Precision counts the same errors as the other series do, and so adds few chances.
        series = int((past.sums[TRIALS].any(0) & (odds[WEIGHTS] == 0)).sum())
        self._limit = evidence.limit_for(self._false_alerts, series, step)
        if not self._shares:
            return []
        for view, each in enumerate(pasts):
            evidence.as_independent(each, self._shares, self._has_weights(view), self._limit)
        incidents.open(self._history, pasts, odds, self._min_fall, self._limit)
        for view, each in enumerate(pasts):
            incidents.follow(self._history, each, view, self._limit)
        ended = self._end_recovered(now)
        falls = {series: each for series, each in incidents.items() if not each.is_doubtful}
        self._causes.mark_local(falls, self._history, pasts)
        groups = sorted(self._causes.grouped(falls).items(), key=lambda g: self._rise(g[0]))
        self._groups = dict(groups)
        self._falls = [self._alert(cause, others) for cause, others in groups]
        return ended

    def _end_recovered(self, now: float) -> list[Alert]:
        ends = {
            series: each.changed if each.has_changed else now
            for series, each in self._incidents.items()
            if each.has_ended
        }
        ended = []
        for fall, (cause, others) in zip(self._falls, self._groups.items(), strict=True):
            if cause in ends:
                # Its last level is that of the recovery, which says nothing of the fall.
                ended.append(fall._replace(until=ends[cause]))
                for each in (self._incidents[other] for other in others):
                    each.changed, each.is_doubtful = min(ends[cause], self._latest), True
        stretches: dict[tuple[float, float], dict[Scope, list[int]]] = defaultdict(dict)
        for (scope, share), end in ends.items():
            start = self._incidents.pop((scope, share)).since
            stretches[start, end].setdefault(scope, []).append(share)
        for stretch, several in stretches.items():
            self._history.omit({scope: np.array(at) for scope, at in several.items()}, *stretch)
        return ended

    def _has_weights(self, view: int) -> bool:
        return self._is_weighted and view == WEIGHTS

    def _rise(self, series: Series) -> float:
        before, now = self._incidents[series].levels
        return now - before

    def _alert(self, series: Series, others: list[Series]) -> Alert:
        scope: Scope = series[0]
        (metric, at), each = self._shares[series[1]], self._incidents[series]
        cls = None if at is None else self._shape.settings.classes[at]
        largest = heapq.nsmallest(_MOST_RELATED, others, self._rise)
        related = tuple(self._alert(other, []) for other in largest)
        facts = each.since, *each.levels, bool(scope), self._has_weights(each.view)
        return Alert(metric, cls, scope[0] if scope else None, *facts, related, len(others))


def _kind(state: State) -> object:
    return state.outputs, state.keys and sorted(state.keys.columns or ())
