"""Measuring all the groups of a state at once, with no report for each."""

from collections.abc import Callable

import numpy as np

from classtally.kernels import Array, parallel_map
from classtally.metrics.arithmetic import mean_of_defined
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE, Measurement, Query
from classtally.metrics.statistics import Statistics
from classtally.report.result import Recipe
from classtally.settings import Settings
from classtally.state.calibration import Calibration
from classtally.state.histograms import PairHistograms
from classtally.state.state import State

# Groups are measured a few at a time, so that their arrays stay in the processor's cache.
# With a power of two, the rows of those arrays would crowd each other out of it.
_CELLS_AT_ONCE = 30_000


def figures_by_recipe(recipe: Recipe, state: State, every: Statistics | None = None) -> Array:
    """Each group's figures, as (4, groups). `every` is as in `measured`."""
    metric, query, options = recipe

    def measure(data: Statistics) -> Array:
        return figures_of(data, query, metric.formula(data, query, **options))

    return measured(metric, state, measure, every) if state.counts.size else np.empty((4, 0))


def measured(
    metric: Metric,
    state: State,
    measure: Callable[[Statistics], Array],
    every: Statistics | None = None,
) -> Array:
    """What `measure` gives for ranges of groups, joined along its last axis.

    `every` is of all groups. If they are few it serves, and keeps the work that metrics share.
    """
    groups = state.counts.size
    step = max(_CELLS_AT_ONCE // cells_of_group(metric, state.settings), 1)
    if every and groups <= step:
        return measure(every)

    def some(start: int) -> Array:
        return measure(Statistics(state, range(start, min(start + step, groups))))

    def fill(start: int) -> None:  # Kept until the end, each range would need fresh memory.
        whole[..., start * each : (start + step) * each] = some(start)

    first = some(0)  # It settles the parts that the rest then share.
    if groups <= step:
        return first
    each = first.shape[-1] // step
    whole = np.empty((*first.shape[:-1], groups * each), first.dtype)
    whole[..., : step * each] = first
    parallel_map(fill, range(step, groups, step), 4 * state.count * state.settings.columns)
    return whole


def cells_of_group(metric: Metric, settings: Settings) -> int:
    """How much a metric lays out for each group, in units of one class's counts."""
    if metric.needs is Calibration:
        return Calibration.cell_count(settings) // 16
    return int(settings.columns ** (2 if metric.needs is PairHistograms else 1))


def figures_of(data: Statistics, query: Query, found: Measurement) -> Array:
    """The figures of a result's own value, as (4, groups) if `data` has a range of groups."""
    if found.per_class is None or found.overall is not None:
        return np.asarray(found.overall)
    if query.average == "binary":
        return found.per_class[..., 0]
    defined = np.where(np.isnan(found.per_class[VALUE]), np.nan, found.per_class)
    weights = query.chosen(data.support) if query.average == "weighted" else None
    return mean_of_defined(defined, weights)
