"""A tally's rows as steps of time: a window's panes, or what a total has gained between checks."""

from typing import NamedTuple

import numpy as np

from classtally.alerts import shares
from classtally.alerts.shares import HITS, TRIALS
from classtally.kernels import Array
from classtally.metrics.arithmetic import divide
from classtally.metrics.statistics import Statistics
from classtally.state.curves import Curve
from classtally.state.keys import Keys
from classtally.state.state import State

_CUTS_A_SIDE = 16
_ROWS_A_CUT = 2


class Step(NamedTuple):
    """The sums of one step. Each array has an axis of scopes: all rows, then each of `keys`."""

    keys: Keys | None
    sums: Array  # (views, 2, scopes, shares)
    rows: Array
    weights: Array


def of_pane(state: State) -> Step:
    data = shares.slices_of(state)
    sums = shares.with_rankings(shares.count_sums(data), shares.ranking_sums(data))
    return Step(state.keys, sums, _rows(state), shares.weights_of(data))


def _rows(state: State) -> Array:
    return np.append(state.count, state.counts) if state.keys else state.counts


class Increments:
    """Turns a growing total into steps.

    Counts can be subtracted. ROC-AUC cannot, so scores are counted between fixed cuts, and those
    counts are subtracted.
    """

    def __init__(self) -> None:
        self._total: Step | None = None
        self._counted: dict[object, tuple[Array, Array]] = {}  # each curve's cuts, and its counts

    def step_to(self, state: State) -> Step:
        """The rows that are new; or all, if the total has been reset."""
        data = shares.slices_of(state)
        total = Step(state.keys, shares.count_sums(data), _rows(state), shares.weights_of(data))
        step = _less(total, self._total) if self._total else total
        if step is None:
            self._counted.clear()
        self._total, step = total, step or total
        return step._replace(sums=shares.with_rankings(step.sums, self._ranking_sums(data)))

    def _ranking_sums(self, slices: Statistics) -> Array:
        if not (ranked := shares.ranked_classes(state := slices.state)):
            return np.empty(0)
        scopes = shares.scopes_of(slices)
        places: list[tuple[object, Statistics, int]] = [((), scopes[0], 0)]
        if state.keys:
            places += [((key,), scopes[1], group) for group, key in enumerate(state.keys.values)]
        found = [
            [self._gained((scope, at), data.curve(at, group)) for at in ranked]
            for scope, data, group in places
        ]
        areas, *sides = np.moveaxis(np.array(found), -1, 0)
        return shares.area_sums(areas, np.array(sides), state)

    def _gained(self, name: object, curve: Curve) -> tuple[float, float, float]:
        """The ROC-AUC of a curve's new scores, and the weights of their negatives and positives."""
        sides = curve[:2], curve[2:4]
        if name in self._counted:
            cuts, before = self._counted[name]
        elif min(scores.size for scores, _ in sides) >= _ROWS_A_CUT * _CUTS_A_SIDE:
            cuts, before = np.unique([_quantiles(*side) for side in sides]), np.zeros(1)
        else:
            return np.nan, 0, 0
        counts = np.array([_between(cuts, *side) for side in sides])
        self._counted[name] = cuts, counts
        negatives, positives = new = counts - before
        if new.min() < -1e-9 * counts.sum():  # Bins have merged across a cut.
            return np.nan, 0, 0
        # As shares, since products of extreme weights would be out of range.
        of_negatives, of_positives = divide(new, new.sum(1, keepdims=True))
        area = of_positives @ (of_negatives.cumsum() - of_negatives / 2)
        return float(np.clip(area, 0, 1)), negatives.sum(), positives.sum()


def _less(total: Step, earlier: Step) -> Step | None:
    """What a total has gained; None if it does not hold all the earlier rows."""
    if len(total.sums) < len(earlier.sums):  # Its weighted rows are gone.
        return None
    places = np.arange(earlier.rows.size)
    if total.keys and earlier.keys:
        keys, (moves,) = total.keys.joined([earlier.keys])
        if len(keys.values) > len(total.keys.values):
            return None
        places = places if moves is None else np.append(0, moves + 1)
    sums, rows, weights = total.sums.copy(), total.rows.copy(), total.weights.copy()
    sums[:, :, places] -= earlier.sums
    rows[places] -= earlier.rows
    weights[places] -= earlier.weights
    hits, trials, dust = sums[:, HITS], sums[:, TRIALS], 1e-9 * total.sums[:, TRIALS]
    if (rows < 0).any() or (np.minimum(hits, trials - hits) < -dust).any():
        return None
    trials[trials <= dust] = 0
    hits.clip(0, trials, out=hits)
    return Step(total.keys, sums, rows, weights)


def _quantiles(scores: Array, weights: Array) -> Array:
    reached = weights.cumsum() if weights.size else np.arange(1, scores.size + 1)
    places: Array = reached.searchsorted(np.arange(_CUTS_A_SIDE) / _CUTS_A_SIDE * reached[-1])
    return scores[places]


def _between(cuts: Array, scores: Array, weights: Array) -> Array:
    ends = np.append(scores.searchsorted(cuts), scores.size)
    return np.diff(np.append(0, weights.cumsum())[ends] if weights.size else ends, prepend=0.0)
