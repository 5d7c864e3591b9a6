"""One result less another, with the evidence that they differ."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import FrozenInstanceError
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from classtally.errors import UnavailableError
from classtally.metrics import student
from classtally.metrics.jackknife import Spread, variance_of
from classtally.report.result import Result, checked_level, quietly
from classtally.report.sampling import spread_of
from classtally.settings import Name
from classtally.wording import number, probability, signed


class _Error(NamedTuple):
    size: float  # the standard error
    freedom: float
    slack: float  # what chance may add to one value more than to the other


class Difference(float):
    """A new result less an old one, as a `float`. `str(difference)` is fit to quote.

    Attributes:
        new, old: the two Results.
        paired: whether both tallies have `intervals=True`, and the same ids with the same labels.
            If not, the test is still valid, but much less sharp.
    """

    new: Result
    old: Result
    paired: bool

    def __new__(cls, new: Result, old: Result, paired: bool) -> Difference:
        difference = super().__new__(cls, new.value - old.value)
        difference.__dict__.update(new=new, old=old, paired=paired)
        return difference

    @property
    def value(self) -> float:
        """The difference as a plain float."""
        return float(self)

    @property
    def title(self) -> str:
        """What the two results are."""
        return self.new.title

    @property
    def bounds(self) -> tuple[float, float]:
        """Low and high. They hold the difference of the unbinned values."""
        return self.new.bounds[0] - self.old.bounds[1], self.new.bounds[1] - self.old.bounds[0]

    @property
    def per_class(self) -> Mapping[Name, Difference]:
        """Each class's Difference by name."""
        return _PerClass(self)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for the difference. Binning widens it by the bounds.

        Args:
            level: how often such intervals should hold the population's difference.
        """
        level = checked_level(level)
        if (error := self._error) is None:
            down, up = self._reaches_apart(level)
        else:
            reach = student.reach(level, error.freedom) * error.size + error.slack
            down, up = (reach + each for each in self._binned())
        lowest, highest = self.new._range or (-math.inf, math.inf)
        return max(self - down, lowest - highest), min(self + up, highest - lowest)

    @property
    def standard_error(self) -> float:
        """The standard error of the difference, which leaves binning aside."""
        if self._error is not None:
            return self._error.size
        reaches = sum(self._reaches_apart(0.95)) - sum(self._binned())
        return max(reaches, 0.0) / 2 / student.reach(0.95)

    @property
    def p_value(self) -> float:
        """How often two equally good models would seem to differ this much, either way."""
        side = int(self < 0)  # that of 0
        if (error := self._error) is None:
            error = _Error(self._reaches_apart(0.95)[side] / student.reach(0.95), math.inf, 0.0)
            distance = abs(self)
        else:
            distance = max(abs(self) - self._binned()[side] - error.slack, 0.0)
        if not distance > 0:
            return math.nan if math.isnan(self) else 1.0
        return student.two_tails(distance / error.size if error.size else math.inf, error.freedom)

    def verdict(self, level: float = 0.95) -> str:
        """Whether the new result is surely "better" or "worse"; or else "unclear".

        If neither direction is better, the words are "higher" and "lower".

        Args:
            level: how sure it must be.
        """
        low, high = self.interval(level)
        if not (low > 0 or high < 0):
            return "unclear"
        if self.new.higher_is_better is None:
            return "higher" if low > 0 else "lower"
        return "better" if (low > 0) == self.new.higher_is_better else "worse"

    @cached_property
    def _error(self) -> _Error | None:
        """The error that the replicates show; None unless both tallies have them."""
        new, old = spread_of(self.new), spread_of(self.old)
        return None if new is None or old is None else _error_of(new, old)

    def _binned(self) -> tuple[float, float]:
        """How far the bounds reach down and up."""
        low, high = self.bounds
        return (self - low, high - self) if low < high else (0.0, 0.0)

    def _reaches_apart(self, level: float) -> tuple[float, float]:
        """How far the interval reaches down and up, from each result's own (Newcombe's method)."""
        (new_low, new_high), (old_low, old_high) = (r.interval(level) for r in (self.new, self.old))
        down = math.hypot(self.new - new_low, old_high - self.old)
        up = math.hypot(new_high - self.new, self.old - old_low)
        least_down, least_up = self._binned()
        return max(down, least_down), max(up, least_up)

    def __str__(self) -> str:
        text = f"{self.title} {number(self.new)} against {number(self.old)}: {signed(self)}"
        try:
            low, high = self.interval()
        except UnavailableError:
            return text
        how = "paired" if self.paired else "not paired"
        evidence = f"95% interval {signed(low)} to {signed(high)}, p {probability(self.p_value)}"
        return f"{text} ({evidence}, {how})"

    def __repr__(self) -> str:
        return f"<Difference: {self}>"

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Difference, (self.new, self.old, self.paired)

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"a Difference never changes, so {name} cannot be set")


class _PerClass(Mapping[Name, Difference]):
    def __init__(self, whole: Difference) -> None:
        self._whole = whole

    @quietly()
    def __getitem__(self, name: Name) -> Difference:
        whole = self._whole
        return Difference(whole.new.per_class[name], whole.old.per_class[name], whole.paired)

    def __iter__(self) -> Iterator[Name]:
        return iter(self._whole.new.per_class)

    def __len__(self) -> int:
        return len(self._whole.new.per_class)

    def __repr__(self) -> str:
        return f"<{len(self):,} differences by class>"


def _error_of(new: Spread, old: Spread) -> _Error:
    """An id is in the same replicate of both, so what the two have in common cancels."""
    shift = max(new.shift, old.shift)
    _, places = np.unique(np.concatenate((new.codes, old.codes)) >> shift, return_inverse=True)
    deviations = np.bincount(places, np.concatenate((new.deviations, -old.deviations)))
    variance, freedom = variance_of(deviations)
    if not variance < math.inf:
        return _Error(math.inf, math.inf, 0.0)
    errors = [math.sqrt(each.deviations @ each.deviations) for each in (new, old)]
    if math.sqrt(variance) <= 1e-9 * max(errors):  # No row tells them apart, but the next may.
        return _Error(math.hypot(_one_trial(new), _one_trial(old)), math.inf, 0.0)
    slack = abs(new.bias * errors[0] - old.bias * errors[1])
    return _Error(math.sqrt(variance), freedom, slack)


def _one_trial(spread: Spread) -> float:
    """How far one trial can move the value."""
    lowest, highest = spread.span
    if not spread.trials > 0:
        return math.inf
    if math.isfinite(lowest):
        return ((highest if math.isfinite(highest) else spread.value) - lowest) / spread.trials
    return 1 / math.sqrt(spread.trials)
