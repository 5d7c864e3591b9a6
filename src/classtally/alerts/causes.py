"""Grouping the falls that one cause raises.

A class that breaks in one slice also pulls down that slice's accuracy, and the class's recall over
all slices. Those wider falls are local: they vanish once the narrow one is left out. A cause is a
fall that is not local, and that no wider cause covers.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from classtally.alerts.history import History, Past, Scope, Selection
from classtally.alerts.incidents import Incident, Series
from classtally.alerts.shares import TRIALS, Shares
from classtally.kernels import Array

Parts = tuple[int, Array] | tuple[slice, int]  # a scope's classes, or a share's slices

# A fall can be the cause of those in later tiers. A slight one has proved less than `min_fall`.
_COUNTS, _PRECISION, _SLIGHT, _RANKING = range(4)
_NO_SHARES = np.empty(0, int)
_ACCURACY: Series = (), 0  # of all rows


class Causes:
    def __init__(self, shares: Shares, is_multilabel: bool) -> None:
        self._shares, self._is_multilabel = shares, is_multilabel
        generals = {0, shares.rankings.start} if len(shares) else set()
        self._narrower = {at: shares.narrower(at) for at in generals}

    def mark_local(
        self, falls: Mapping[Series, Incident], history: History, pasts: list[Past]
    ) -> None:
        """A fall keeps its mark once the steps before it are gone, and while it is ending."""
        placed = {
            (history.places[scope], share): each
            for (scope, share), each in falls.items()
            if scope in history.places
        }
        has_fallen = np.zeros(pasts[0].sums.shape[2:], bool)
        has_fallen[*np.array([*placed], int).reshape(-1, 2).T] = True
        for (scope, share), each in placed.items():
            if (scope and share not in self._narrower) or (each.has_changed and each.is_slight):
                continue
            classes, past = self._narrower.get(share, _NO_SHARES), pasts[each.view]
            own = has_fallen[scope, classes]
            splits: list[tuple[Parts, Array, Array]] = [((scope, classes), own, own)]
            if not scope:  # A rare class may show no fall of its own in a slice that is broken.
                own, whole = has_fallen[1:, share], has_fallen[1:, self._shares.general(share)]
                splits.append(((slice(1, None), share), own, own | whole))
            splits = [split for split in splits if split[2].any()]
            if start := int(past.times.searchsorted(each.since)):
                each.is_local = any(_is_local(past, *split, start, each) for split in splits)
            else:
                each.is_local = each.is_local and bool(splits)

    def grouped(self, falls: Mapping[Series, Incident]) -> dict[Series, list[Series]]:
        """Each cause, with the other falls that it accounts for."""
        widest = falls.get(_ACCURACY)
        if widest and not widest.is_local and self._tier(_ACCURACY, widest) == _COUNTS:
            # It covers all the others, and an outage has tens of thousands to sort.
            return {_ACCURACY: [series for series in falls if series != _ACCURACY]}
        causes: dict[Series, list[Series]] = {}
        # The cause of each fall that lies within or around one. Later tiers come after the others.
        around: dict[Series, Series] = {}
        within: dict[object, Series] = {}
        for series in sorted(falls, key=lambda series: self._order(series, falls[series])):
            (scope, share), tier = series, self._tier(series, falls[series])
            general = self._shares.general(share)
            cause = next(filter(None, map(within.get, self._covers(series, general, tier))), None)
            if falls[series].is_local:
                cause = cause or around.get(series) or around.get(((), general))
            if cause:
                causes[cause].append(series)
            else:
                causes[series] = []
                within[series] = series
                within.setdefault((tier, scope, self._label(share)), series)
            for wider in ((), share), (scope, general), ((), general):
                around.setdefault(wider, cause or series)
        return causes

    def touched(self, cause: Series, history: History) -> Selection:
        """The series that a fall may have pulled down, whether or not that has been noticed."""
        shares, cls = self._shares, self._shares[cause[1]].cls
        is_touched = np.ones(len(shares), bool)
        if cls is not None:
            for metric in "recall", "specificity":
                of_classes = is_touched[shares.of(metric)]
                of_classes[:] = np.arange(of_classes.size) == cls
        scopes: list[Scope] = [cause[0], ()] if cause[0] else [*history.places]
        return dict.fromkeys(scopes, np.flatnonzero(is_touched))

    def _order(self, series: Series, fall: Incident) -> tuple[object, ...]:
        """Causes from the widest down, and then local falls from the narrowest up."""
        share = self._shares[series[1]]
        depth = len(series[0]) + (share.cls is not None)
        return (
            self._tier(series, fall),
            fall.is_local,
            -depth if fall.is_local else depth,
            fall.since,
        )

    def _tier(self, series: Series, fall: Incident) -> int:
        if (share := self._shares[series[1]]).is_ranking:
            return _RANKING
        if share.is_precision:
            return _PRECISION
        return _SLIGHT if fall.is_slight and not fall.has_changed else _COUNTS

    def _covers(self, series: Series, general: int, tier: int) -> Iterator[object]:
        """What `within` may know a cause of this fall as."""
        scope, share = series
        yield from (((), general), ((), share), (scope, general), series)
        for earlier in range(tier):
            yield from ((earlier, s, c) for s in (scope, ()) for c in (self._label(share), None))

    def _label(self, share: int) -> int | None:
        """Where rows have one class, a fall of any can lower the others' precision and ROC-AUC."""
        return self._shares[share].cls if self._is_multilabel else None


def _is_local(
    past: Past, split: Parts, has_fallen: Array, is_suspect: Array, start: int, incident: Incident
) -> bool:
    """Of a fall's classes or slices, some of which may explain it."""
    sums = past.sums[:, :, *split]
    before, after = sums[:, :start].sum(1) + past.earlier[:, *split], sums[:, start:].sum(1)
    # Precision falls by few false positives, which vary far less than a share of one half.
    variance = min(1 - incident.now, 0.25) if incident.odds else 0.25
    is_known = (before[TRIALS] > 0) & (after[TRIALS] > 0)

    def fall_of(parts: Array) -> tuple[float, float]:
        """And its largest standard error."""
        if not (parts := parts & is_known).any():
            return 0.0, np.inf
        (old_hits, old), (hits, trials) = before[:, parts], after[:, parts]
        fall = (old_hits / old * trials - hits).sum() / trials.sum()
        return fall, np.sqrt(max(variance, 0) * (1 / trials.sum() + 1 / old.sum()))

    (theirs, _), (rest, error) = fall_of(has_fallen), fall_of(~is_suspect)
    rest_surely_fell = rest - 2 * error >= incident.min_fall / 2
    rest_may_be_alike = has_fallen.sum() > 1 and rest + error >= theirs / 2
    return not (rest_surely_fell or rest_may_be_alike)
