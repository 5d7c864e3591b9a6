"""Ranking a report's classes, or a state's slices, by how surely they do worst."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from classtally.kernels import Array
from classtally.metrics import trials
from classtally.metrics.arithmetic import divide, mean_of_defined
from classtally.metrics.definition import Metric
from classtally.metrics.jackknife import Spread
from classtally.metrics.measurement import VALUE
from classtally.metrics.standing import Candidates
from classtally.metrics.statistics import Statistics
from classtally.metrics.trials import UNBOUNDED, Sureness
from classtally.report.base import BaseReport, statistics
from classtally.report.flat import class_results
from classtally.report.groups import figures_of, measured
from classtally.report.result import Recipe, Result, quietly, recipe_of
from classtally.report.sampling import has_one_id, spread_of
from classtally.settings import Name
from classtally.state.replicates import Replicates
from classtally.state.state import State

LEVEL = 0.95


class Ranking(NamedTuple):
    """How surely each class or slice is worst. Its arrays are by position."""

    values: Array
    is_flagged: Array  # whether it is worse than the rest, allowing for their number
    sort_keys: tuple[Array, ...]

    def order(self, *ties: Array) -> Array:
        """Worst first, and the undefined last. `ties` are further keys, as for `np.lexsort`."""
        return np.lexsort((*ties, *self.sort_keys, ~self.is_flagged, np.isnan(self.values)))

    def taken(self, positions: Array) -> Ranking:
        keys = tuple(key.take(positions) for key in self.sort_keys)
        return Ranking(self.values.take(positions), self.is_flagged.take(positions), keys)

    def worst(self) -> Array:
        """The positions that tie for worst, found with no sort."""
        found = np.flatnonzero(~np.isnan(self.values))
        for key in ~self.is_flagged, *self.sort_keys[::-1]:
            found = found[key[found] == key[found].min()] if found.size else found
        return found


@quietly()
def rank_classes(report: BaseReport, metric: Metric) -> Ranking:
    """Rank the classes by a metric that has averages. With no direction, lowest is worst."""
    data, classes = statistics(report), class_results(report, metric)
    recipe = classes.at(0)._recipe
    assert recipe
    found = metric.formula(data, recipe.query)
    sureness = trials.of_classes(data, recipe.query, found, divide(1, data.row_weight, 0.0))
    is_gain = metric.higher_is_better is not False
    candidates = Candidates(
        classes.figures, sureness, data.support, metric.range or UNBOUNDED, is_gain
    )
    return _ranking(candidates, LEVEL, data.state, lambda at: spread_of(classes.at(at)))


@quietly()
def rank_slices(state: State, metric: Metric, classes: Sequence[Name] | None = None) -> Ranking:
    """Rank the slices by a metric's default average, of these classes or of all."""

    def result_at(group: int) -> Result:
        return BaseReport(state, group).result(metric, classes=classes)

    recipe = recipe_of(result_at(0))
    assert recipe
    return rank_by_recipe(state, recipe, metric.higher_is_better is not False, LEVEL, result_at)


@quietly()
def rank_by_recipe(
    state: State,
    recipe: Recipe,
    higher_is_better: bool,
    level: float,
    result_at: Callable[[int], Result],
) -> Ranking:
    """Rank the slices by what a recipe measures. `result_at` gives one slice's result."""
    metric, query, options = recipe

    def measure(data: Statistics) -> Array:
        found = metric.formula(data, query, **options)
        sureness = trials.of_value(data, query, found, divide(1, data.row_weight, 0.0))
        return np.vstack((figures_of(data, query, found), *sureness))

    found = measured(metric, state, measure)
    sureness, span = Sureness(*np.nan_to_num(found[4:])), metric.range or UNBOUNDED
    candidates = Candidates(found[:4], sureness, state.counts.astype(float), span, higher_is_better)
    if Replicates not in state.parts:
        return _ranking(candidates, level, state, None)
    is_lone = has_one_id(state)
    return _ranking(
        candidates, level, state, lambda at: None if is_lone[at] else spread_of(result_at(at))
    )


def rank_results(
    state: State, results: Sequence[Result], higher_is_better: bool, level: float
) -> Ranking:
    """Rank the slices by one result each, which a user's function gave."""
    recipe = recipe_of(results[0])
    if recipe and all(recipe_of(each) == recipe for each in results):
        return rank_by_recipe(state, recipe, higher_is_better, level, results.__getitem__)
    figures, rows = np.array([(r, r.baseline, *r.bounds) for r in results]).T, state.counts * 1.0
    spreads = [*map(spread_of, results)]
    if all(spreads) and not has_one_id_each(state):
        span = results[0]._range or UNBOUNDED
        counted = np.array([each.sureness()[0] for each in spreads if each])
        candidates = Candidates(figures, Sureness(counted, 0 * rows), rows, span, higher_is_better)
        return _ranking(candidates, level, state, spreads.__getitem__)
    # All there is to go by is how the slices scatter, which is more the smaller they are.
    values = np.where(np.isfinite(figures[VALUE]), figures[VALUE], np.nan)
    variance = mean_of_defined(rows * (values - mean_of_defined(values, rows)) ** 2)
    sureness = Sureness(rows / (variance if variance > 0 else 1), 0 * rows)
    candidates = Candidates(figures, sureness, rows, UNBOUNDED, higher_is_better)
    return Ranking(figures[VALUE], np.zeros(rows.size, bool), candidates.sort_keys(level))


def has_one_id_each(state: State) -> bool:
    """Whether most slices, with most of the rows, have no second id to show how ids vary."""
    if state.counts.size < 2:
        return False
    is_lone = has_one_id(state)
    return bool(is_lone.mean() > 0.5 and 2 * state.counts[is_lone].sum() > state.count)


def _ranking(
    candidates: Candidates,
    level: float,
    state: State,
    spread_at: Callable[[int], Spread | None] | None,
) -> Ranking:
    """The counts pick out suspects, taking rows to be independent. Replicates may clear them."""
    is_flagged = candidates.shortfalls() > candidates.reach(level)
    if spread_at and Replicates in state.parts and is_flagged.any():
        shares, reaches = np.ones(is_flagged.size), np.full(is_flagged.size, np.inf)
        for at in np.flatnonzero(is_flagged).tolist():
            if spread := spread_at(at):
                counted, freedom = spread.sureness()
                shares[at] = min(counted / candidates.sureness.trials[at], 1)
                reaches[at] = candidates.reach(level, freedom)
        is_flagged = candidates.shortfalls(shares) > reaches
    return Ranking(candidates.figures[VALUE], is_flagged, candidates.sort_keys(level))
