"""Sampling error from replicates: how a value moves when each one is left out in turn."""

import math
from typing import Any, NamedTuple

import numpy as np

from classtally.kernels import Array
from classtally.metrics import student
from classtally.metrics.measurement import Span
from classtally.metrics.statistics import Statistics
from classtally.metrics.trials import limit, variance_of_one
from classtally.state.histograms import Histograms
from classtally.state.left_out import LeftOutHistograms, LeftOutSums
from classtally.state.part import Part
from classtally.state.replicates import CODE_BITS, Replicates

_VALUES_AT_ONCE = 1 << 20
_ROUNDING = 1e-12  # A relative spread below this is the noise of floats.
_PRIOR_FREEDOM = 4


class Spread(NamedTuple):
    """All that the replicates say of one value."""

    value: float
    span: Span
    deviations: Array  # one a replicate; their squares add up to the variance
    codes: Array  # those of the replicates
    shift: int
    trials: float  # what the counts alone suggest, for when there is no spread to go by
    bias: float  # as in `Sureness`
    most_trials: float  # the bias is that of no more than these, whatever the replicates show

    def sureness(self) -> tuple[float, float]:
        """The value's trials, and the degrees of freedom of that figure."""
        variance, freedom = variance_of(self.deviations)
        with np.errstate(over="ignore"):
            one = float(variance_of_one(np.float64(self.value), self.span))
        # One replicate may be all that the value rests on, or the value too large to square.
        if not variance < math.inf or one == math.inf:
            return 0.0, 1.0
        return (one / variance, freedom) if variance and one > 0 else (self.trials, math.inf)

    def interval(self, level: float) -> Span:
        trials, freedom = self.sureness()
        reach = student.reach(level, freedom)
        low, high = limit(self.value, trials, self.span, np.array((-reach, reach))).tolist()
        # Where the bias is at its worst, the spread is overstated too.
        if self.bias and (trials := min(trials, self.most_trials)):
            error = math.sqrt(max(variance_of_one(self.value, self.span), 0) / trials)
            low = max(min(low, self.value - (self.bias + reach / 2) * error), self.span[0])
        return min(low, self.value), max(high, self.value)


def deviations_of(left_out: Array) -> Array:
    """The scaled deviations of values as (replicates, any), each with one replicate left out."""
    count = len(left_out)
    if count < 2:
        return np.full(left_out.shape, np.nan)
    with np.errstate(invalid="ignore"):
        centred = left_out - left_out.mean(0)
        is_noise = np.abs(centred).max(0) <= _ROUNDING * np.abs(left_out).max(0)
    return np.where(is_noise, 0.0, centred * math.sqrt((count - 1) / count))


def variance_of(deviations: Array) -> tuple[float, float]:
    """The variance, and its degrees of freedom: few if a few replicates make most of it."""
    with np.errstate(over="ignore"):
        squares = deviations * deviations
        variance, count = float(squares.sum()), squares.size
    if not 0 < variance < math.inf:
        return variance, max(count - 1, 1)
    unevenness = float(((squares / variance) ** 2).sum()) - 1 / count
    return variance, min(2 / max(unevenness, 1e-9) + _PRIOR_FREEDOM, max(count - 1, 1))


def independent_share(weights: Array, shift: int) -> Array:
    """The effective number of ids for each unit of weight, from each replicate's weight.

    Ids fall in replicates at random, so the fewer they are, the more the weights vary.
    """
    totals = weights.sum(0)
    shares = np.divide(weights, totals, out=np.zeros(weights.shape), where=totals > 0)
    even = 0.5 ** (CODE_BITS - shift)
    unevenness = ((shares**2).sum(0) - even) / (1 - even)
    scaled = np.maximum(unevenness, 1e-18) * totals
    return np.divide(1, scaled, out=np.zeros(totals.shape), where=totals > 0)  # type: ignore[no-any-return]


class LeftOut:
    """The statistics of one group's rows with each replicate left out. Metrics share one."""

    def __init__(self, data: Statistics) -> None:
        self.data, self.replicates = data.afresh(), data.part(Replicates)
        self.count = self.replicates.piece.cells.size
        self._sources: dict[type[Part], LeftOutSums | LeftOutHistograms] = {}

    def source(self, kind: type[Part]) -> LeftOutSums | LeftOutHistograms:
        if kind not in self._sources:
            whole, own = self.data.part(kind), self.replicates.piece.parts[kind]
            is_curve = isinstance(whole, Histograms)
            self._sources[kind] = LeftOutHistograms(own, whole) if is_curve else LeftOutSums(own)  # type: ignore[arg-type]
        return self._sources[kind]

    def ranges(self, kind: type[Part], cells: int) -> list[range]:
        """Ranges of as many replicates as fit at once, if each reads `kind` and has `cells`."""
        size = max(self.source(kind).size if self.data.has(kind) else 0, cells)
        step, count = max(_VALUES_AT_ONCE // size, 1), self.count
        return [range(start, min(start + step, count)) for start in range(0, count, step)]

    def without(self, replicates: int | range) -> Statistics:
        return _Statistics(self, replicates)


class _Statistics(Statistics):
    """Each of its groups is all the rows but one replicate's."""

    def __init__(self, left_out: LeftOut, replicates: int | range) -> None:
        self._some = (
            range(replicates, replicates + 1) if isinstance(replicates, int) else replicates
        )
        super().__init__(left_out.data.state, self._some)
        self._left_out, self.count = left_out, left_out.data.count
        if isinstance(replicates, int):
            self.shape = ()
            self.count -= int(left_out.replicates.piece.counts[replicates])

    @property
    def is_binned(self) -> bool:
        return False

    def has(self, kind: type[Part]) -> bool:
        return kind is not Replicates and super().has(kind)

    def part[P: Part](self, kind: type[P]) -> P:
        found: Any = self.kept(kind, lambda: self._left_out.source(kind).part(self._some))
        return found  # type: ignore[no-any-return]
