"""One number, with all that is needed to read it."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import FrozenInstanceError
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np

from classtally.errors import InputError, PrecisionWarning, UnavailableError
from classtally.kernels import Array
from classtally.metrics.built_in.ranking import PREVALENCE
from classtally.metrics.definition import Metric
from classtally.metrics.measurement import (
    BASELINE,
    VALUE,
    ClassIntervalMethod,
    IntervalMethod,
    Query,
    Span,
)
from classtally.settings import Name, real_number
from classtally.wording import number, printable, some_names

WIDE_BOUNDS = 0.02

_CLASSES_IN_FULL = 6
_WORST_CLASSES = 5
_OWN_FRAMES = "classtally.", "torch._dynamo."  # torch's lie between ours, from `untraced`.
_is_quiet = ContextVar("is_quiet", default=False)


class Recipe(NamedTuple):
    """How a result was measured, so that the same can be measured of other rows."""

    metric: Metric
    query: Query
    options: Mapping[str, Any]


class Result(float):
    """A metric's value, as a `float` that also says what it is. `str(result)` is fit to quote.

    Attributes:
        baseline: what a model with no skill gets; `baseline_rule` says which model that is.
        bounds: low and high. They hold the unbinned value, and equal `value` when it is exact.
        per_class: each class's Result by name.
        skipped: the undefined classes that the average leaves out.
        average: "macro", "micro", "weighted", "samples", "binary", "class", or None.
        cls: the class, if the value is of one class.

    >>> import classtally as ct
    >>> tally = ct.Binary()
    >>> tally.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> result = tally.compute().roc_auc()
    >>> 2 * result - 1, result.baseline
    (0.5, 0.5)
    """

    metric: str
    baseline: float
    baseline_rule: str
    bounds: tuple[float, float]
    average: str | None
    construction: str
    score_type: str
    higher_is_better: bool | None
    zero_division: float | None = None
    cls: Name | None = None
    per_class: Mapping[Name, Result] = MappingProxyType({})
    skipped: tuple[Name, ...] = ()
    _metric_title: str
    _range: Span | None
    _interval: IntervalMethod
    _delong: Callable[[int, float], Span] | None = None
    _recipe: Recipe | None = None
    _column = 0  # its place among the classes that were measured with it

    @property
    def value(self) -> float:
        """The value as a plain float."""
        return float(self)

    def interval(
        self, level: float = 0.95, *, method: Literal["delong"] | None = None
    ) -> tuple[float, float]:
        """A confidence interval for the sampling error.

        A tally with `intervals=True` gives one for every result, and takes its ids to be
        independent. Any other gives some, and takes its rows to be independent.

        Args:
            level: how often such intervals should hold the population's value.
            method: "delong" gives the symmetric interval of pROC, for one class's ROC-AUC. It
                takes no notice of ids, and is too narrow with few positives.
        """
        level, interval = checked_level(level), self._method(method)
        if isinstance(interval, str):
            raise UnavailableError(
                f"{self.title} has no valid interval: {interval}",
                argument="intervals",
                remedy="build the tally with intervals=True",
            )
        if math.isnan(self):
            return math.nan, math.nan
        low, high = map(float, interval(level))
        if self.bounds[0] < self.bounds[1]:
            low, high = low - self + self.bounds[0], high - self + self.bounds[1]
        lowest, highest = self._range or (-math.inf, math.inf)
        return max(low, lowest), min(high, highest)

    def _method(self, name: Any) -> IntervalMethod:
        if name is None:
            return self._interval
        if not isinstance(name, str) or name != "delong":
            raise InputError(f'method must be "delong" or None, not {name!r}')
        if self._delong is None or self.cls is None:
            raise UnavailableError(
                f"{self.title} has no DeLong interval, which is for one class's whole ROC-AUC of "
                "unweighted, independent rows; leave method= out"
            )
        return partial(self._delong, self._column)

    @property
    def is_loss(self) -> bool:
        """Whether lower is better."""
        return self.higher_is_better is False

    @property
    def title(self) -> str:
        """What the number is, such as "macro average precision (one-vs-rest)"."""
        title = self._metric_title
        if self.cls is not None:
            title = f"{title} of class {printable(self.cls)}"
        elif self.average:
            title = f"{self.average} {title}"
        details = [self.construction] if self.construction else []
        if self.zero_division is not None:
            details.append(f"zero_division={self.zero_division:g}")
        return f"{title} ({', '.join(details)})" if details else title

    def __str__(self) -> str:
        text = f"{self.title} {number(self.value)}"
        if self.bounds[0] < self.bounds[1]:
            low, high = (
                math.floor(self.bounds[0] * 1e4) / 1e4,
                math.ceil(self.bounds[1] * 1e4) / 1e4,
            )
            text += f" (binned; within {number(low)} to {number(high)})"
        parts = [f"{text}, no-skill {number(self.baseline)}"]
        if isinstance(self.per_class, PerClass) and self.cls is None:
            parts.append(self.per_class.summary())
        if self.skipped:
            parts.append(f"skipped as undefined: {some_names(self.skipped)}")
        return "; ".join(filter(None, parts))

    def __repr__(self) -> str:
        return f"<Result: {self}>"

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"a Result never changes, so {name} cannot be set")


def recipe_of(result: Result) -> Recipe | None:
    """How a result was measured. For one class's result, the recipe is narrowed to that class."""
    recipe = result._recipe
    if recipe is None or result.cls is None:
        return recipe
    return recipe._replace(query=Query("binary", (recipe.query.classes[result._column],)))


def has_interval(result: Result) -> bool:
    return not isinstance(result._interval, str)


def checked_level(level: Any) -> float:
    if real_number("level", level, 0, 1) in (0, 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level}")
    return float(level)


def described(figures: Sequence[float], description: Mapping[str, Any], **more: Any) -> Result:
    """A Result of these figures, with the other attributes given by name."""
    value, baseline, low, high = figures
    result = Result(value)
    result.__dict__.update(description, baseline=baseline, bounds=(low, high), **more)
    return result


class PerClass(Mapping[Name, Result]):
    """Each class's result, built when it is asked for: there may be a hundred thousand."""

    def __init__(
        self,
        description: Mapping[str, Any],
        names: Sequence[Name],
        figures: Array,
        interval: ClassIntervalMethod,
    ) -> None:
        self.names, self.figures = names, figures
        self._description, self._interval = description, interval

    def at(self, index: int, average: str = "class", **more: Any) -> Result:
        """The result at a position among `names`. It never warns."""
        interval = self._interval
        return described(
            self.figures[:, index].tolist(),
            self._description,
            average=average,
            cls=self.names[index],
            _column=index,
            _interval=interval if isinstance(interval, str) else partial(interval, index),
            **more,
        )

    def worst_first(self) -> Array:
        """The positions of the classes that are defined."""
        values, is_loss = self.figures[VALUE], self._description["higher_is_better"] is False
        order = np.argsort(-values if is_loss else values, kind="stable")
        return order[: np.count_nonzero(~np.isnan(values))]

    def summary(self) -> str:
        order = self.worst_first()
        in_full = len(order) <= _CLASSES_IN_FULL
        values, baselines = self.figures[VALUE], self.figures[BASELINE]
        prevalence = self._description["baseline_rule"] == PREVALENCE
        which = "lowest" if self._description["higher_is_better"] is None else "worst"
        listed = ", ".join(
            f"{printable(self.names[i])} {number(values[i])}"
            + (f" (prevalence {number(baselines[i])})" if prevalence else "")
            for i in (sorted(order) if in_full else order[:_WORST_CLASSES])
        )
        return (
            listed if in_full else f"{which} {_WORST_CLASSES} of {len(order):,} classes: {listed}"
        )

    @cached_property
    def _positions(self) -> dict[Name, int]:
        return {name: index for index, name in enumerate(self.names)}

    def __getitem__(self, name: Name) -> Result:
        return warned_if_wide(self.at(self._positions[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[Name]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<{len(self):,} results by class: {self.summary()}>"


@contextmanager
def quietly() -> Iterator[None]:
    """Give no PrecisionWarning, in displays that show the bounds themselves."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def warned_if_wide(result: Result) -> Result:
    if not result.bounds[1] - result.bounds[0] > WIDE_BOUNDS or _is_quiet.get():
        return result
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_OWN_FRAMES):
        frame, level = frame.f_back, level + 1
    # The text has no figures or class names, so that Python shows it once and not at every poll.
    warnings.warn(
        f"binning leaves {result._metric_title} uncertain by more than {WIDE_BOUNDS} (see the "
        'result\'s bounds); raise bins, or use bins="exact"',
        PrecisionWarning,
        stacklevel=level,
    )
    return result
