"""What a metric's formula is asked, and what it answers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally.kernels import Array

Span = tuple[float, float]  # the lowest and the highest

# Gives the confidence interval at a level; or says why there is none. Results keep it, so it must
# pickle and be small.
IntervalMethod = Callable[[float], Span] | str
ClassIntervalMethod = Callable[[int, float], Span] | str  # of a column of `per_class`

NO_METHOD = "there is no method for it that works from the counts and curves alone"
SHARED_ROWS = "its classes share rows, and the tally does not keep how they go together"

# "Figures" are a value, its baseline and its two bounds, along the first axis of an array. The
# unbinned value lies within the bounds.
VALUE, BASELINE, LOW, HIGH = range(4)


class Query(NamedTuple):
    average: str | None  # "binary" is the positive class alone; None if the metric has no averages
    classes: Sequence[int]  # the positions of those to measure, ascending

    def chosen(self, values: Array) -> Array:
        """The entries of these classes, along the last axis."""
        return values if len(self.classes) == values.shape[-1] else values.take(self.classes, -1)


class Measurement(NamedTuple):
    baseline_rule: str  # what a model with no skill is taken to do
    construction: str = ""  # how the number was made, such as "one-vs-rest"
    per_class: Array | None = None  # figures, whose last axis is the classes of the query
    overall: Sequence[float] | Array | None = None  # figures; None for the mean of `per_class`
    interval: IntervalMethod = NO_METHOD
    class_interval: ClassIntervalMethod = NO_METHOD
    zero_division: float | None = None  # the rule that was applied
    class_metric: Any = None  # the Metric that `per_class` is of, if it is another
    # For `trials.py`, which has the defaults. They are of `overall`, `per_class` and either.
    trials: Callable[[], Array] | None = None
    class_trials: Callable[[], Array] | None = None
    bias: Callable[[Array], Array | float] | None = None  # given the trials in a unit of weight
    # Whether replicates may miss some of the noise that makes the bias.
    noise_can_hide: bool = False
    delong: Callable[[int, float], Span] | None = None  # the classic interval of a class's ROC-AUC


def exact(values: Any, baselines: Any) -> Array:
    """The figures of values that binning does not touch."""
    figures = np.array((values,) * 4, float)
    figures[BASELINE] = baselines
    return figures
