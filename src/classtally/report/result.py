"""One number, with all that is needed to read it."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from classtally.caching import cached_property
from classtally.errors import InputError, PrecisionWarning, UnavailableError
from classtally.kernels import Array
from classtally.metrics.intervals import Interval
from classtally.report.wording import TITLES, number, printable, some_names
from classtally.settings import Name, real_number

WIDE_BOUNDS = 0.02

_CLASSES_IN_FULL = 6
_WORST_CLASSES = 5
_LOSSES = ("log_loss", "brier", "calibration_error")
_PACKAGE = __name__.partition(".")[0]

# Gives the interval at a level; or says why there is none. It must pickle, and hold no histogram.
Sampling = Callable[[float], Interval] | str
NO_METHOD = "there is no method for it that works from a tally's state; resample the rows instead"


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A metric's value beside its no-skill baseline. It compares and formats as its value."""

    metric: str
    value: float
    baseline: float
    bounds: tuple[float, float]  # they hold the unbinned value, and equal `value` when exact
    average: str | None  # "macro", "micro", "weighted", "binary", "class", or None for no average
    construction: str
    score_type: str
    baseline_rule: str
    zero_division: float | None = None
    cls: Name | None = None  # the class, if the value is of one class
    per_class: Mapping[Name, "Result"] = field(default_factory=dict)
    skipped: tuple[Name, ...] = ()  # undefined classes that the average leaves out
    _sampling: Sampling = NO_METHOD

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for the sampling error, taking rows to be independent."""
        if real_number("level", level, 0, 1) in (0, 1):
            raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level}")
        if isinstance(self._sampling, str):
            raise UnavailableError(f"{self.title} has no valid interval: {self._sampling}")
        if math.isnan(self.value):
            return math.nan, math.nan
        low, high = map(float, self._sampling(float(level)))
        if self.bounds[0] == self.bounds[1]:
            return low, high
        return max(low - self.value + self.bounds[0], 0.0), min(
            high - self.value + self.bounds[1], 1.0
        )

    @property
    def is_loss(self) -> bool:
        """Whether lower is better."""
        return self.metric in _LOSSES

    @property
    def title(self) -> str:
        """What the number is, such as "macro average precision (one-vs-rest)"."""
        title = TITLES.get(self.metric, self.metric)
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

    def __float__(self) -> float:
        return self.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __eq__(self, other: Any) -> Any:
        return self.value == _value(other)

    def __lt__(self, other: Any) -> Any:
        return self.value < _value(other)

    def __le__(self, other: Any) -> Any:
        return self.value <= _value(other)

    def __gt__(self, other: Any) -> Any:
        return self.value > _value(other)

    def __ge__(self, other: Any) -> Any:
        return self.value >= _value(other)


class Figures(NamedTuple):
    """One metric for each of several classes."""

    values: Array
    baselines: Array
    lows: Array
    highs: Array

    @classmethod
    def exact(cls, values: Array, baselines: Array) -> "Figures":
        return cls(values, baselines, values, values)


class PerClass(Mapping[Name, Result]):
    """Each class's result, built when it is asked for: there may be a hundred thousand."""

    def __init__(
        self,
        like: Result,
        names: Sequence[Name],
        figures: Figures,
        sampling: Callable[[int, float], Interval] | str,
        warns: bool,
    ) -> None:
        self.names = names
        self.figures = figures
        self._like = like
        self._sampling = sampling
        self._warns = warns

    def at(self, index: int) -> Result:
        value, baseline, low, high = (float(column[index]) for column in self.figures)
        sampling = self._sampling
        return replace(
            self._like,
            value=value,
            baseline=baseline,
            bounds=(low, high),
            cls=self.names[index],
            _sampling=sampling if isinstance(sampling, str) else partial(sampling, index),
        )

    def worst_first(self) -> Array:
        """The positions of the classes that are defined."""
        values = self.figures.values
        order = np.argsort(-values if self._like.is_loss else values, kind="stable")
        return order[: np.count_nonzero(~np.isnan(values))]

    def summary(self) -> str:
        order = self.worst_first()
        in_full = len(order) <= _CLASSES_IN_FULL
        values, baselines, _, _ = self.figures
        prevalence = self._like.metric == "average_precision"
        listed = ", ".join(
            f"{printable(self.names[i])} {number(values[i])}"
            + (f" (prevalence {number(baselines[i])})" if prevalence else "")
            for i in (sorted(order) if in_full else order[:_WORST_CLASSES])
        )
        return listed if in_full else f"worst {_WORST_CLASSES} of {len(order):,} classes: {listed}"

    @cached_property
    def _positions(self) -> dict[Name, int]:
        return {name: index for index, name in enumerate(self.names)}

    def __getitem__(self, name: Name) -> Result:
        result = self.at(self._positions[name])
        if self._warns:
            warn_if_wide(result)
        return result

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[Name]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<{len(self):,} results by class: {self.summary()}>"


def warn_if_wide(result: Result) -> None:
    if not result.bounds[1] - result.bounds[0] > WIDE_BOUNDS:
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        frame, level = frame.f_back, level + 1
    # The text has no figures or class names, so that Python shows it once and not at every poll.
    warnings.warn(
        f"binning leaves {TITLES[result.metric]} uncertain by more than {WIDE_BOUNDS} (see the "
        'result\'s bounds); raise bins, or use bins="exact"',
        PrecisionWarning,
        stacklevel=level,
    )


def _value(other: Any) -> Any:
    return other.value if isinstance(other, Result) else other
