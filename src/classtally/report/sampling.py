"""Giving a result its interval from the tally's replicates, when that is first asked for."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from classtally.errors import UnavailableError
from classtally.kernels import Array, parallel_map
from classtally.metrics import trials
from classtally.metrics.arithmetic import divide
from classtally.metrics.definition import Metric
from classtally.metrics.jackknife import LeftOut, Spread, deviations_of, independent_share
from classtally.metrics.measurement import VALUE, Measurement, Query, Span
from classtally.metrics.statistics import Statistics
from classtally.report.groups import cells_of_group, figures_of
from classtally.report.result import Result, quietly
from classtally.state.replicates import Replicates
from classtally.state.state import State

WHOLE = -1  # the column of a result's own value, after those of its classes
_MOST_SLICES_IN_TURN = 10_000
_EARLIER_SCRATCHES = 2  # A comparison goes back and forth between two reports.
_scratches: WeakKeyDictionary[Statistics, Statistics] = WeakKeyDictionary()


class _Columns(NamedTuple):
    values: Array
    deviations: Array  # (replicates, columns)
    trials: Array
    bias: Array
    most_trials: Array
    replicates: tuple[Array, int]  # their codes and shift


class Jackknife:
    """The intervals of a result and its classes. It holds the state only until it is first read."""

    def __init__(self, span: Span | None, work: Callable[[], _Columns]) -> None:
        self._span = span or trials.UNBOUNDED
        self._columns: _Columns | Callable[[], _Columns] = work

    def __call__(self, column: int, level: float) -> Span:
        return self.spread(column).interval(level)

    def spread(self, column: int) -> Spread:
        found = self._read()
        rough = (float(each[column]) for each in (found.trials, found.bias, found.most_trials))
        value, deviations = float(found.values[column]), found.deviations[:, column]
        return Spread(value, self._span, deviations, *found.replicates, *rough)

    def _read(self) -> _Columns:
        if callable(columns := self._columns):
            with quietly():
                self._columns = columns = columns()
        return columns

    def __getstate__(self) -> dict[str, Any]:
        return {"_span": self._span, "_columns": self._read()}


def spread_of(result: Result) -> Spread | None:
    """What the replicates say of a result; None if its tally had none."""
    method = result._interval
    if isinstance(method, partial) and isinstance(method.func, Jackknife):
        return method.func.spread(*method.args)
    return None


def has_one_id(state: State) -> Array:
    """For each group, whether it is just one replicate, and so cannot show how ids vary."""
    if Replicates not in state.parts or not state.count:
        return np.zeros(state.counts.size, bool)
    return np.equal(state.settled_part(Replicates).count_by_group(), 1)


def with_jackknife(
    metric: Metric, data: Statistics, query: Query, options: Mapping[str, Any], found: Measurement
) -> Measurement:
    if not data.count:
        return found._replace(interval=_undefined, class_interval=_undefined)
    work = partial(_of_formula, metric, data, query, options, found)
    if not options:  # A table, a dictionary and each gate all ask for the same results anew.
        work = partial(data.kept, (Jackknife, metric, query), work)
    jackknife = Jackknife(metric.range, work)
    return found._replace(interval=partial(jackknife, WHOLE), class_interval=jackknife)


def of_function(
    function: Callable[[Statistics], float], data: Statistics, value: float, span: Span | None
) -> Callable[[float], Span]:
    """The interval of any function of a report. It is called once for each replicate."""

    def work() -> _Columns:
        left_out = _left_out_of(data)
        values = np.array([[function(left_out.without(at))] for at in range(left_out.count)])
        unknown = np.zeros(1)
        return _Columns(
            np.array([value]), deviations_of(values), unknown, unknown, unknown, _marks(left_out)
        )

    return partial(Jackknife(span, work), WHOLE) if data.count else _undefined


def of_mean(
    state: State,
    result_at: Callable[[int], Result],
    values: Array,
    weights: Array,
    mean: float,
    span: Span | None,
) -> Callable[[float], Span]:
    """The interval of a mean over slices, which have these values and weights.

    Leaving a replicate out moves the slices that it is part of, and drops those that it is all of.
    """

    def work() -> _Columns:
        replicates, shares = state.settled_part(Replicates), weights / weights.sum()
        counts, piece = replicates.count_by_group(), replicates.piece
        starts, is_several = counts.cumsum() - counts, (counts > 1) & (shares > 0)
        if np.count_nonzero(is_several) > _MOST_SLICES_IN_TURN:
            raise UnavailableError(
                f"a mean of over {_MOST_SLICES_IN_TURN:,} slices has an interval only if each "
                "slice has one id",
                argument="ids",
                remedy="pass the slices' keys as ids= too",
            )
        moves = np.zeros(piece.cells.size)
        with np.errstate(invalid="ignore"):  # A loss or a likelihood ratio may be infinite.
            moves[starts] = shares * np.where(shares > 0, mean - values, 0)
        for group in np.flatnonzero(is_several).tolist():
            if (own := spread_of(result_at(group))) and np.isfinite(own.deviations).all():
                moves[starts[group] : starts[group] + counts[group]] = (
                    shares[group] * own.deviations
                )
        codes, places = np.unique(piece.codes, return_inverse=True)
        # These moves are first-order ones, which are smaller than the jackknife's by this factor.
        sums = np.bincount(places, moves)[:, None] * (codes.size / max(codes.size - 1, 1))
        slices = np.array([1 / (shares @ shares)])
        return _Columns(
            np.array([mean]), deviations_of(sums), slices, 0 * slices, slices, (codes, piece.shift)
        )

    return partial(Jackknife(span, work), WHOLE) if weights.any() else _undefined


def _scratch_of(data: Statistics) -> Statistics:
    """Where a report keeps the arrays that its metrics' jackknives share.

    They can be hundreds of times as large as a slice, so only the latest few reports have one.
    """
    for earlier in [*_scratches][:-_EARLIER_SCRATCHES]:
        _scratches.pop(earlier, None)
    return _scratches.get(data) or _scratches.setdefault(data, data.afresh())


def _left_out_of(data: Statistics) -> LeftOut:
    return _scratch_of(data).kept(LeftOut, lambda: LeftOut(data))


def _of_formula(
    metric: Metric, data: Statistics, query: Query, options: Mapping[str, Any], found: Measurement
) -> _Columns:
    def columns(data: Statistics, found: Measurement) -> Array:
        whole = figures_of(data, query, found)[VALUE, ..., None]
        return whole if found.per_class is None else np.hstack((found.per_class[VALUE], whole))

    def sureness(share: Array, class_share: Array) -> list[Array]:
        rough = [trials.of_value(data, query, found, share, class_share)]
        if found.per_class is not None:
            rough.insert(0, trials.of_classes(data, query, found, class_share))
        return [np.hstack(each) for each in zip(*rough, strict=True)]

    left_out, scratch, own = _left_out_of(data), _scratch_of(data), columns(data, found)
    if left_out.count == 1:  # With it left out, there is nothing to measure.
        unknown = np.zeros(own.shape)
        return _Columns(own, deviations_of(own[None]), unknown, unknown, unknown, _marks(left_out))
    ranges = left_out.ranges(metric.needs, cells_of_group(metric, data.settings))

    def measure(some: range) -> Array:
        make = partial(left_out.without, some)
        rest = scratch.kept((LeftOut, some), make) if len(ranges) == 1 else make()
        return columns(rest, metric.formula(rest, query, **options))

    values = np.vstack(parallel_map(measure, ranges, len(ranges) << 19))
    share, by_class = scratch.kept(_shares, lambda: _shares(left_out))
    counted, bias = sureness(share, query.chosen(by_class))
    deviations, most = deviations_of(values), np.full(own.shape, np.inf)
    if found.noise_can_hide:  # The replicates then say how far from independent the rows are.
        most, _ = sureness(1 / data.row_weight, 1 / data.row_weight)
        one = trials.variance_of_one(own, metric.range or trials.UNBOUNDED)
        shares = np.fmin(divide(one, most * (deviations**2).sum(0)), 1) / data.row_weight
        _, bias = sureness(shares[WHOLE], shares[:WHOLE])
    return _Columns(own, deviations, counted, bias, most, _marks(left_out))


def _shares(left_out: LeftOut) -> tuple[Array, Array]:
    """How much of a trial a unit of weight is: among all rows, and in each class."""
    data, shift = left_out.data, left_out.replicates.piece.shift
    most = data.count / data.weight  # Ids are no more than rows.
    weights = left_out.replicates.weights()
    whole, by_class = (np.minimum(independent_share(each, shift), most) for each in weights)
    return whole, np.where(by_class > 0, by_class, whole)


def _undefined(*_: float) -> Span:
    return math.nan, math.nan


def _marks(left_out: LeftOut) -> tuple[Array, int]:
    piece = left_out.replicates.piece
    return piece.codes, piece.shift
