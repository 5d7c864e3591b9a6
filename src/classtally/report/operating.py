"""Checking the arguments of `at_threshold` and `best_threshold`."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.batch import round_to
from classtally.inputs.frames import in_class_order
from classtally.metrics.statistics import Statistics
from classtally.metrics.thresholds import Merit, OperatingPoint, Thresholds, saving
from classtally.settings import real_number


def thresholds_of(data: Statistics, cls: Any) -> Thresholds:
    is_negated = data.is_binary and cls is not None and not data.position(cls)
    return Thresholds(data.curve_named(cls), -1 if is_negated else 1)


def at_threshold(data: Statistics, threshold: Any, cls: Any) -> OperatingPoint:
    if isinstance(threshold, Iterable) and getattr(threshold, "ndim", 1) > 0 and data.is_multilabel:
        return _at_thresholds(data, threshold, cls)
    threshold = real_number("threshold", threshold, -math.inf, math.inf)
    rounded = round_to(data.state.precision or "float64", [threshold])
    return thresholds_of(data, cls).at(threshold, float(rounded[0]))


def goal(maximize: Any, fp_cost: Any, fn_cost: Any) -> str | Merit:
    if fp_cost is None and fn_cost is None:
        if maximize is None:
            raise InputError('say what is best: pass maximize="f1", or fp_cost= and fn_cost=')
        return str(maximize)
    if maximize is not None:
        raise InputError("costs stand in for maximize; pass either it, or fp_cost= and fn_cost=")
    costs = {"fp_cost": fp_cost, "fn_cost": fn_cost}
    return saving(*(real_number(name, cost, 0, 1e50) for name, cost in costs.items()))


def _at_thresholds(data: Statistics, given: Any, cls: Any) -> OperatingPoint:
    classes = data.settings.classes
    thresholds = list(in_class_order("t", given, classes))
    if len(thresholds) != len(classes):
        raise InputError(f"t must be one number, or {len(classes):,} (one a label)")
    if cls is not None:
        return at_threshold(data, thresholds[data.position(cls)], cls)
    each = {c: at_threshold(data, t, c) for c, t in zip(classes, thresholds, strict=True)}
    counts = np.sum([(p.tp, p.fp, p.fn, p.tn) for p in each.values()], 0, float)
    used = tuple(point.threshold for point in each.values())
    return OperatingPoint.of_counts(used, counts, per_class=each)
