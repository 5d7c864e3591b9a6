"""The result of a metric that a user works out from other results, by `Metric.from_report`."""

import inspect
import math
import reprlib
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any

from classtally.errors import InputError
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import VALUE, Measurement
from classtally.metrics.statistics import Statistics
from classtally.report.averaging import describe
from classtally.report.result import Result, described, quietly, recipe_of
from classtally.report.sampling import of_function
from classtally.state.replicates import Replicates

_BARE_TITLE = "the function's value"


def derived_result(metric: Metric, report: Any, data: Statistics) -> Result:
    value: Any = metric.formula(report)
    if isinstance(value, Result):  # It is another result under a new name, interval and all.
        found = Measurement(value.baseline_rule, value.title, interval=value._interval)
        figures = value.value, value.baseline, *value.bounds
        return described(figures, describe(metric, data, found), _recipe=recipe_of(value))
    value, no_skill = _number(f"metric {metric.name!r}", value), _NoSkill(report)
    try:
        with quietly():
            baseline = float(metric.formula(no_skill))  # type: ignore[arg-type]
    except Exception:  # It reads more than results, or cannot take their baselines.
        baseline = math.nan
        no_skill.is_exact = not data.is_binned
    bound = value if no_skill.is_exact else math.nan
    return _described(metric, report, data, (value, baseline, bound, bound))


def bare_result(
    function: Callable[[Any], Any], value: Any, report: Any, data: Statistics
) -> Result:
    """The Result of a function of a report that gave a plain number."""
    metric = Metric.from_report("value", function, higher_is_better=True, title=_BARE_TITLE)
    value = _number("the function", value)
    return _described(metric, report, data, (value, math.nan, value, value))


def _described(metric: Metric, report: Any, data: Statistics, figures: Sequence[float]) -> Result:
    found = Measurement("the same formula of each result's baseline")
    if data.has(Replicates):
        left_out = partial(_value_of, metric, report)
        found = found._replace(interval=of_function(left_out, data, figures[VALUE], metric.range))
    return described(figures, describe(metric, data, found))


def _number(giver: str, value: Any) -> float:
    if inspect.ismethod(value):
        name = value.__name__
        raise InputError(f"{giver} gave the method {name} itself; call it, as in r.{name}()")
    try:
        return float(value)
    except TypeError, ValueError:
        is_plain = isinstance(value, str | list | tuple | None)
        shown = reprlib.repr(value) if is_plain else f"a {type(value).__name__}"
        raise InputError(f"{giver} gave {shown}; return one number") from None


def _value_of(metric: Metric, report: Any, data: Statistics) -> float:
    """The metric's value on a report like this one, but of other rows."""
    other = copy(report)
    other._data = data
    try:
        return float(metric.formula(other))  # type: ignore[arg-type]
    except ArithmeticError:  # Python's floats raise where NumPy's give NaN.
        return math.nan


class _NoSkill:
    """Stands in for a report, and gives each result's baseline as its value."""

    def __init__(self, report: Any) -> None:
        self._report = report
        self.is_exact = True  # whether all results read so far were

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._report, name)  # Its properties depend on the labels alone.

        def baseline(*args: Any, **kwargs: Any) -> Result:
            result = member(*args, **kwargs)
            self.is_exact &= result.bounds[0] == result.bounds[1] or math.isnan(result)
            return described([result.baseline] * 4, {})

        return baseline if callable(member) else member
