"""Grouping the falls that one cause raises.

A class that breaks in one slice also pulls down that slice's accuracy, and the class's recall over
all slices. Those wider falls are local: they vanish once the narrow one is left out. A cause is a
fall that is not local, and that no wider cause covers.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from classtally.alerts.history import History, Past, Scope
from classtally.alerts.incidents import Incident, Series
from classtally.alerts.shares import TRIALS, Share
from classtally.kernels import Array


class Causes:
    def __init__(self, shares: Sequence[Share], is_multilabel: bool) -> None:
        self._shares, self._is_multilabel = shares, is_multilabel
        general = {share.is_ranking: at for at, share in enumerate(shares) if share.cls is None}
        self._general = [general[share.is_ranking] for share in shares]  # each one's, of no class
        self._narrower: dict[int, list[int]] = {at: [] for at in general.values()}
        for at, share in enumerate(shares):
            if share.cls is not None:
                self._narrower[self._general[at]].append(at)

    def mark_local(
        self, falls: Mapping[Series, Incident], history: History, past: Past, min_fall: float
    ) -> None:
        """A fall keeps its mark once the steps before it are gone."""
        placed = {
            (history.places[scope], share): each
            for (scope, share), each in falls.items()
            if scope in history.places
        }
        has_fallen = np.zeros(past.sums.shape[2:], bool)
        has_fallen[*np.array([*placed], int).reshape(-1, 2).T] = True
        for (scope, share), each in placed.items():
            if scope and share not in self._narrower:
                continue
            classes = self._narrower.get(share, [])
            own = has_fallen[scope, classes]
            splits = [(past.sums[:, :, scope, classes], own, own)]
            if not scope:  # A rare class may show no fall of its own in a slice that is broken.
                own, whole = has_fallen[1:, share], has_fallen[1:, self._general[share]]
                splits.append((past.sums[:, :, 1:, share], own, own | whole))
            splits = [split for split in splits if split[2].any()]
            if start := int(past.times.searchsorted(each.since)):
                each.is_local = any(_is_local(*split, start, min_fall) for split in splits)
            else:
                each.is_local = each.is_local and bool(splits)

    def grouped(self, falls: Mapping[Series, Incident]) -> dict[Series, list[Series]]:
        """Each cause, with the other falls that it accounts for."""
        causes: dict[Series, list[Series]] = {}
        # The cause of each fall that lies within or around one. ROC-AUC's come after the others.
        around: dict[Series, Series] = {}
        within: dict[object, Series] = {}
        for series in sorted(falls, key=lambda series: self._order(series, falls[series])):
            scope, share = series
            cause = next(filter(None, map(within.get, self._covers(series))), None)
            if falls[series].is_local:
                cause = cause or around.get(series) or around.get(((), self._general[share]))
            if cause:
                causes[cause].append(series)
            else:
                causes[series] = []
                within[series] = series
                if not self._shares[share].is_ranking:
                    within.setdefault(self._by_counts(series), series)
            for wider in ((), share), (scope, self._general[share]), ((), self._general[share]):
                around.setdefault(wider, cause or series)
        return causes

    def touched(self, cause: Series, history: History) -> set[Series]:
        """The series that a fall may have pulled down, whether or not that has been noticed."""
        scopes: list[Scope] = [cause[0], ()] if cause[0] else [*history.places]
        cls = self._shares[cause[1]].cls
        shares = [
            at
            for at, share in enumerate(self._shares)
            if cls is None or share.cls in (None, cls) or share.is_ranking
        ]
        return {(scope, share) for scope in scopes for share in shares}

    def _order(self, series: Series, fall: Incident) -> tuple[object, ...]:
        """Causes from the widest down, and then local falls from the narrowest up."""
        share = self._shares[series[1]]
        depth = len(series[0]) + (share.cls is not None)
        return share.is_ranking, fall.is_local, -depth if fall.is_local else depth, fall.since

    def _covers(self, series: Series) -> list[object]:
        """What `within` may know a cause of this fall as."""
        scope, share = series
        wider: list[object] = [(s, at) for s in ((), scope) for at in (self._general[share], share)]
        if self._shares[share].is_ranking:
            cls = self._by_counts(series)[2]
            wider += [("counts", s, c) for s in (scope, ()) for c in (cls, None)]
        return wider

    def _by_counts(self, series: Series) -> tuple[object, ...]:
        """Where rows have one class, a fall of any class can lower the ROC-AUC of the others."""
        return "counts", series[0], self._shares[series[1]].cls if self._is_multilabel else None


def _is_local(
    sums: Array, has_fallen: Array, is_suspect: Array, start: int, min_fall: float
) -> bool:
    """Of the (2, steps, parts) sums of a fall's classes or slices, some of which may explain it."""
    before, after = sums[:, :start].sum(1), sums[:, start:].sum(1)
    is_known = (before[TRIALS] > 0) & (after[TRIALS] > 0)

    def fall_of(parts: Array) -> tuple[float, float]:
        """And its largest standard error."""
        if not (parts := parts & is_known).any():
            return 0.0, np.inf
        (old_hits, old), (hits, trials) = before[:, parts], after[:, parts]
        fall = (old_hits / old * trials - hits).sum() / trials.sum()
        return fall, np.sqrt(1 / trials.sum() + 1 / old.sum()) / 2

    (theirs, _), (rest, error) = fall_of(has_fallen), fall_of(~is_suspect)
    rest_surely_fell = rest - 2 * error >= min_fall / 2
    rest_may_be_alike = has_fallen.sum() > 1 and rest + error >= theirs / 2
    return not (rest_surely_fell or rest_may_be_alike)
