"""From a metric's definition to its Result: choosing the classes, and averaging over them."""

import inspect
import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from classtally.errors import InputError
from classtally.kernels import Array
from classtally.metrics.arithmetic import mean_of_defined
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE, Measurement, Query
from classtally.metrics.statistics import Statistics
from classtally.report.groups import figures_by_recipe
from classtally.report.result import PerClass, Recipe, Result, described, warned_if_wide
from classtally.report.sampling import with_jackknife
from classtally.state.replicates import Replicates
from classtally.state.state import State

Average = Literal["auto", "macro", "micro", "weighted", "samples"]

_WEIGHTED = "the rows have weights, so their counts do not say how sure it is"
_EXTRA_AXES = "rows that came along extra axes, such as an image's pixels, are not independent"


def result_of(
    metric: Metric, data: Statistics, average: Any, classes: Any, options: Mapping[str, Any]
) -> Result:
    query = query_of(metric, data, average, classes)
    try:
        found = metric.formula(data, query, **options)
    except TypeError:
        _check_options(metric, options)
        raise
    if reason := why_counts_mislead(data.state):
        found = found._replace(interval=reason, class_interval=reason, delong=None)
    if data.has(Replicates):
        found = with_jackknife(metric, data, query, options, found)
    description = describe(metric, data, found)
    description["_recipe"] = recipe = Recipe(metric, query, options)
    if found.per_class is None:
        if classes is not None:
            raise InputError(f"{metric.title} is not an average of classes; leave classes= out")
        return warned_if_wide(described(_floats(found.overall), description))

    names = data.settings.classes
    if len(query.classes) < len(names):
        names = tuple(names[at] for at in query.classes)
    of_class = description
    if found.class_metric:
        of_class = describe(found.class_metric, data, found) | {"_recipe": recipe}
    per_class = PerClass(of_class, names, found.per_class, found.class_interval)
    if query.average == "binary":
        return warned_if_wide(per_class.at(0, "binary", per_class=per_class))
    more: dict[str, Any] = {"average": query.average, "per_class": per_class}
    if found.overall is not None:
        figures = _floats(found.overall)
    else:
        figures, skipped = _mean(found.per_class, _weights(data, query, found))
        more["skipped"] = tuple(names[at] for at in skipped)
        more["average"] = query.average or (None if found.class_metric else "macro")
    if classes is not None:
        chosen = f"{len(names):,} of {len(data.settings.classes):,} classes"
        more["construction"] = ", ".join(filter(None, (found.construction, chosen)))
    return warned_if_wide(described(figures, description, **more))


def why_counts_mislead(state: State) -> str | None:
    """Why its rows cannot be taken for so many independent trials, if they cannot."""
    return _EXTRA_AXES if state.extra_axes else _WEIGHTED if state.weighted else None


def figures_by_group(
    metric: Metric, state: State, average: Any = "auto", classes: Any = None
) -> Array:
    """A metric's figures in each group of a state, as (4, groups)."""
    query = query_of(metric, Statistics(state), average, classes)
    return figures_by_recipe(Recipe(metric, query, {}), state)


def describe(metric: Metric, data: Statistics, found: Measurement) -> dict[str, Any]:
    """The attributes that a result shares with those of its classes."""
    return {
        "metric": metric.name,
        "higher_is_better": metric.higher_is_better,
        "average": None,
        "construction": found.construction,
        "score_type": data.settings.score_type,
        "baseline_rule": found.baseline_rule,
        "zero_division": found.zero_division,
        "_metric_title": metric.title,
        "_range": metric.range,
        "_interval": found.interval,
        "_delong": found.delong,
    }


def query_of(metric: Metric, data: Statistics, average: Any, classes: Any) -> Query:
    if average is None:
        raise InputError("average=None is not taken; every result has its classes in .per_class")
    if not isinstance(average, str) or (average != "auto" and average not in metric.averages):
        choices = ", ".join(f'"{name}"' for name in (*metric.averages, "auto"))
        raise InputError(f"{metric.title} has no {average} average; average takes {choices}")
    if not metric.averages:
        average = None
    elif average == "auto":
        if data.is_binary and classes is None:
            return Query("binary", range(1, 2))
        average = "macro"
    everything = range(len(data.settings.classes))
    return Query(average, everything if classes is None else positions_of(data, classes))


def _check_options(metric: Metric, options: Mapping[str, Any]) -> None:
    _, _, *known = inspect.signature(metric.formula).parameters
    if unknown := [name for name in options if name not in known]:
        choices = f"it takes {', '.join(known)}" if known else "it takes none"
        raise InputError(f"{metric.title} has no option {unknown[0]}=; {choices}") from None


def positions_of(data: Statistics, classes: Any) -> tuple[int, ...]:
    """The positions of one class or several, ascending."""
    classes = classes.tolist() if hasattr(classes, "tolist") else classes
    listed = (
        [classes] if isinstance(classes, str) or not isinstance(classes, Iterable) else [*classes]
    )
    if not data.is_binary and any(isinstance(cls, bool | np.bool_) for cls in listed):
        raise InputError("classes has True or False, like a mask; pass the classes themselves")
    positions = [data.position(cls, "classes") for cls in listed]
    if not positions or len({*positions}) < len(positions):
        raise InputError(
            f"classes={reprlib.repr(classes)} is empty or repeats a class; name each one once, or "
            "leave it out"
        )
    return tuple(sorted(positions))


def _weights(data: Statistics, query: Query, found: Measurement) -> Array | None:
    if query.average != "weighted":
        return None
    assert found.per_class is not None
    support = query.chosen(data.support)
    # With a zero_division rule, scikit-learn weighs classes alike when none of them occurs.
    if found.zero_division is not None and not support[~np.isnan(found.per_class[VALUE])].any():
        return None
    return support


def _mean(figures: Array, weights: Array | None) -> tuple[Sequence[float], Sequence[int]]:
    """The mean figures of the classes that are defined, and the positions of the others."""
    if weights is None and not math.isnan((totals := figures.sum(1).tolist())[VALUE]):
        return [total / figures.shape[1] for total in totals], ()
    undefined = np.isnan(figures[VALUE])
    means = mean_of_defined(np.where(undefined, np.nan, figures), weights)
    return means.tolist(), np.flatnonzero(undefined).tolist()


def _floats(figures: Any) -> Sequence[float]:
    return [*map(float, figures)]
