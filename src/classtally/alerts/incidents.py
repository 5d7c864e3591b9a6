"""The life of a fall in one series: it opens, follows the level, and ends on recovery."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from classtally.alerts import evidence, weights
from classtally.alerts.history import History, Past, Scope
from classtally.alerts.shares import ROWS, TRIALS, WEIGHTS
from classtally.alerts.weights import Split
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
    view: int  # whether it is followed by its weights or by its rows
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
        """The level before the fall, and the level now."""
        return evidence.level_of(self.before, self.odds), evidence.level_of(self.now, self.odds)


class Incidents(dict[Series, Incident]):
    def open(
        self, history: History, pasts: list[Past], odds: list[Array], min_fall: float, limit: float
    ) -> None:
        """Add the series that have fallen. One that falls in both views is followed by its rows,
        which place its start and end more sharply, unless they understate it."""
        times, scopes = pasts[0].times, [*history.places]
        latest, unsure = times[-1].item(), times[-_UNSURE_STEPS:][0].item()
        for view in reversed(range(len(pasts))):
            for at, is_own, *facts in _falls(pasts, odds, view, min_fall, limit):
                scope, share = divmod(at, odds[view].shape[-1])
                if (each := self.get(series := (scopes[scope], share))) is None:
                    each = self[series] = Incident(latest, view)
                elif is_own and each.view != view:
                    each.opened, each.view, each.changed = latest, view, each.since
                if each.view == view and each.opened >= unsure and not each.has_changed:
                    each.since, each.before, each.before_trials, each.odds = facts
                    each.changed = each.since
                    each.min_fall = _fall_of_share(each.before, each.odds, min_fall)

    def follow(self, history: History, past: Past, view: int, limit: float) -> None:
        """Find the present level of each one in this view, and mark those that have recovered."""
        held = {s: each for s, each in self.items() if each.view == view and s[0] in history.places}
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
        if view == ROWS and not past.rows[-_UNSURE_STEPS:].any():
            has_ended[:] = True  # Rows come without their counts now, so the weights must judge.
        columns = (each.tolist() for each in (changed, now, has_ended, is_down))
        for each, start, level, ended, down in zip(held.values(), *columns, strict=True):
            each.changed, each.has_ended = start, ended
            each.now = each.now if math.isnan(level) else level
            each.is_doubtful = each.is_doubtful and not down


def _falls(
    pasts: list[Past], odds: list[Array], view: int, min_fall: float, limit: float
) -> Iterable[tuple[Any, ...]]:
    """For each series that has fallen in this view: its flat position; whether the other view
    understates it; its start; and its level, trials and odds before that."""
    past = pasts[view]
    hits, trials = past.sums.reshape(2, len(past.times), -1)
    earlier = past.earlier.reshape(2, -1)
    found, starts = evidence.falls(hits, trials, earlier, odds[view].ravel(), min_fall, limit)
    if not (fallen := np.flatnonzero(found)).size:
        return ()
    splits = [Split.of(*each, fallen, starts[fallen]) for each in zip(pasts, odds, strict=True)]
    is_sure, is_own = np.ones(fallen.size, bool), np.zeros(fallen.size, bool)
    if view == ROWS:
        is_sure = weights.is_borne_out(splits[ROWS], splits[WEIGHTS], min_fall)
    elif len(splits) > 1:
        is_sure = found[fallen] * weights.discount(splits[ROWS], splits[WEIGHTS]) >= limit
        is_own = weights.is_understated(splits[ROWS], splits[WEIGHTS], min_fall)
    own = splits[view]
    columns = fallen, is_own, past.times[starts[fallen]], own.shares[0], own.trials[0], own.odds
    return zip(*(column[is_sure].tolist() for column in columns), strict=True)


def _fall_of_share(before: float, odds: float, fall: float) -> float:
    """How far a share must fall for its level to fall by `fall`."""
    if not odds:
        return fall
    level = evidence.level_of(before, odds)
    return odds / max(level - fall, 1e-9) - odds / level


def _error(level: Array, level_trials: Array, trials: Array) -> Array:
    """The standard error of a share of `trials`. Laplace's rule keeps it above 0."""
    share = (level * level_trials + 1) / (level_trials + 2)
    return np.sqrt(divide(share * (1 - share), trials, np.inf))
