"""The life of a fall in one series: it opens, follows the level, and ends on recovery."""

import math
from dataclasses import dataclass

import numpy as np

from classtally.alerts import evidence
from classtally.alerts.history import History, Past, Scope
from classtally.alerts.shares import HITS, TRIALS
from classtally.kernels import Array
from classtally.metrics.arithmetic import divide

Series = tuple[Scope, int]  # and the share's position

# For so many steps, more rows may still show that a fall began at another one.
_UNSURE_STEPS = 5
# Few series are in an incident, so a change within one needs only this share of the evidence.
_WITHIN = 0.7
# An incident ends when the level is back within this share of `min_fall`,
_RECOVERED = 0.75
# ... unless it is surely down by this share. A drift lingers near `min_fall`, and would flicker.
_STILL_DOWN = 0.5


@dataclass(slots=True, eq=False)
class Incident:
    opened: float  # the step in which it was noticed
    since: float = math.nan
    before: float = math.nan
    before_trials: float = 0.0
    changed: float = math.nan  # the step in which the present level began
    now: float = math.nan
    odds: float = 0.0  # see `evidence.odds_of`
    min_fall: float = math.nan  # of the share, which for precision is not the level
    is_local: bool = False  # whether only some of its classes or slices fell
    is_doubtful: bool = False  # whether its cause has ended, and it is not yet seen to go on
    has_ended: bool = False

    @property
    def is_slight(self) -> bool:
        return self.before - self.now < self.min_fall

    @property
    def has_changed(self) -> bool:
        return self.changed > self.since

    @property
    def levels(self) -> tuple[float, float]:
        """Before the fall, and now."""
        return evidence.level_of(self.before, self.odds), evidence.level_of(self.now, self.odds)


class Incidents(dict[Series, Incident]):
    def open(
        self, history: History, past: Past, odds: Array, min_fall: float, limit: float
    ) -> None:
        """Add the series that have fallen."""
        sums = past.sums.reshape(2, len(past.times), -1)
        earlier, odds = past.earlier.reshape(2, -1), odds.ravel()
        found, starts = evidence.falls(sums[HITS], sums[TRIALS], earlier, odds, min_fall, limit)
        fallen, scopes = np.flatnonzero(found), [*history.places]
        is_before = np.arange(len(past.times))[:, None] < starts[fallen]
        hits, trials = (sums[:, :, fallen] * is_before).sum(1) + earlier[:, fallen]
        latest, unsure = past.times[-1].item(), past.times[-_UNSURE_STEPS:][0].item()
        facts = np.array(
            (past.times[starts[fallen]], hits / trials, trials, odds[fallen])
        ).T.tolist()
        for at, (since, before, count, own) in zip(fallen.tolist(), facts, strict=True):
            scope, share = divmod(at, past.sums.shape[-1])
            incident = self.setdefault((scopes[scope], share), Incident(latest))
            if incident.opened >= unsure and not incident.has_changed:
                incident.since = incident.changed = since
                incident.before, incident.before_trials = before, count
                incident.odds, incident.min_fall = own, _fall_of_share(before, own, min_fall)

    def follow(self, history: History, past: Past, limit: float) -> None:
        """Find each one's present level, and mark those that have recovered."""
        held = {series: each for series, each in self.items() if series[0] in history.places}
        if not held:
            return
        scopes, shares = np.array([(history.places[scope], share) for scope, share in held]).T
        sums = np.ascontiguousarray(past.sums[:, :, scopes, shares])
        facts = [
            (each.changed, each.before, each.before_trials, each.min_fall) for each in held.values()
        ]
        changed, before, before_trials, min_fall = np.array(facts).T
        hits, trials = sums = sums * (past.times[:, None] >= changed)
        for side in hits, trials - hits:  # a further fall, or a rise
            found, starts = evidence.changes(side, trials, _WITHIN * limit)
            changed = np.where(found > 0, np.maximum(past.times[starts], changed), changed)
        present = (sums * (past.times[:, None] >= changed)).sum(1)
        now = divide(*present)
        shortfall = before - now + _error(before, before_trials, present[TRIALS])
        tolerance = _RECOVERED * min_fall + 2 * _error(before, before_trials, before_trials)
        reference = np.array((before * before_trials, before_trials))
        is_down = evidence.difference(reference, present, _WITHIN * limit)
        has_ended = (shortfall <= tolerance) & ~(is_down & (before - now >= _STILL_DOWN * min_fall))
        is_down &= before - now >= min_fall
        columns = (each.tolist() for each in (changed, now, has_ended, is_down))
        for each, start, level, ended, down in zip(held.values(), *columns, strict=True):
            each.changed, each.has_ended = start, ended
            each.now = each.now if math.isnan(level) else level
            each.is_doubtful = each.is_doubtful and not down


def _fall_of_share(before: float, odds: float, fall: float) -> float:
    """That which makes its level fall by so much."""
    if not odds:
        return fall
    level = evidence.level_of(before, odds)
    return odds / max(level - fall, 1e-9) - odds / level


def _error(level: Array, level_trials: Array, trials: Array) -> Array:
    """The standard error of a share of `trials`. Laplace's rule keeps it above 0."""
    share = (level * level_trials + 1) / (level_trials + 2)
    return np.sqrt(divide(share * (1 - share), trials, np.inf))
