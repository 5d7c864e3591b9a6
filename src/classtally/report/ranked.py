"""Results that come from score histograms."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from classtally.caching import cached_property
from classtally.errors import InputError, UnavailableError
from classtally.inputs.batch import round_to
from classtally.kernels import Array
from classtally.metrics.areas import Areas, areas
from classtally.metrics.counts import divide, mean_of_defined
from classtally.metrics.intervals import Interval, delong, outline_precision, resampled
from classtally.metrics.thresholds import OperatingPoint, Sweep
from classtally.report.reading import Reading
from classtally.report.result import NO_METHOD, Figures, Result
from classtally.settings import real_number
from classtally.state.curves import Curve, pool
from classtally.state.histograms import Histograms

_SHARED_ROWS = (
    "its classes share rows, and the tally does not keep how they go together; see per_class"
)
_CHANCE = "scores that carry no information"


class Ranked:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._settings = reading.settings
        self._areas = reading.measured

    def roc_auc(self, average: Any, construction: Any, max_fpr: Any) -> Result:
        reading = self._reading
        average = reading.average(average)
        limit = 1.0 if max_fpr is None else real_number("max_fpr", max_fpr, 1e-100, 1)
        detail = f"standardised partial area to FPR {limit:g}" if limit < 1 else ""
        if not isinstance(construction, str) or construction not in ("ovr", "ovo"):
            raise InputError(f'construction must be "ovr" or "ovo", not {construction!r}')
        if construction == "ovo":
            return self._one_vs_one(average, limit, detail)
        each = self._of_classes(average, limit)
        sampling: Callable[[int, float], Interval] | str = NO_METHOD
        if limit == 1:
            fewest = np.minimum(reading.support, reading.negatives)[-each.roc.shape[1] :]
            sampling = partial(_roc_interval, each.roc[0], each.roc_variance, fewest)
        pooled = _at_chance(self._measure("pool", limit).roc) if average == "micro" else None
        like = self._like("roc_auc", _CHANCE, detail)
        figures = _at_chance(each.roc)
        return self._finish(
            reading.averaged(like, average, figures, pooled=pooled, class_sampling=sampling)
        )

    def average_precision(self, average: Any) -> Result:
        reading = self._reading
        average = reading.average(average)
        each, pooled = self._of_classes(average, 1.0), None
        if average == "micro":
            rate = divide(reading.support.sum(), (reading.support + reading.negatives).sum())
            value, low, high = self._measure("pool", 1.0).ap
            pooled = Figures(value, rate.reshape(1), low, high)
        values, lows, highs = each.ap
        figures = Figures(values, reading.prevalence[-values.size :], lows, highs)
        sampling = partial(_precision_interval, values, each.outlines)
        like = self._like("average_precision", "the prevalence")
        return self._finish(
            reading.averaged(like, average, figures, pooled=pooled, class_sampling=sampling)
        )

    def sweep(self, cls: Any) -> Sweep:
        """Of one class; with none, of Binary's positive class or of the micro pool."""
        if not self._reading.binary:
            return Sweep(
                self._pool() if cls is None else self._kept.curve(self._reading.position(cls))
            )
        if cls is None or self._reading.position(cls) == 1:
            return Sweep(self._kept.curve(0))
        return Sweep(self._kept.curve(0).mirrored(), sign=-1)

    def at_threshold(self, threshold: Any, cls: Any) -> OperatingPoint:
        threshold = real_number("threshold", threshold, -math.inf, math.inf)
        rounded = round_to(self._reading.state.precision or "float64", [threshold])
        return self.sweep(cls).at(threshold, float(rounded[0]))

    @cached_property
    def _kept(self) -> Histograms:
        self._reading.need_scores(
            "this curve", 'bins other than "off"', self._settings.bins != "off"
        )
        return self._reading.state.histograms["classes"]

    def _pool(self) -> Curve:
        curves = _curves(self._kept)
        if self._reading.binary:
            curves.append(curves[0].mirrored(1.0 if self._kept.folded else 0.0))
        return pool(curves)

    def _measure(self, which: str, max_fpr: float) -> Areas:
        if (which, max_fpr) not in self._areas:
            if which == "pairs":
                curves = _curves(self._reading.state.histograms["pairs"])
            elif which == "negative":
                curves = [self._kept.curve(0).mirrored()]
            else:
                curves = [self._pool()] if which == "pool" else _curves(self._kept)
            self._areas[which, max_fpr] = areas(curves, max_fpr)
        return self._areas[which, max_fpr]

    def _of_classes(self, average: str, max_fpr: float) -> Areas:
        kept = self._measure("kept", max_fpr)
        if average == "binary" or not self._reading.binary:
            return kept
        negative = self._measure("negative", max_fpr)
        roc, ap, variance = (
            np.concatenate(pair, -1) for pair in zip(negative[:3], kept[:3], strict=True)
        )
        return Areas(roc, ap, variance, negative.outlines + kept.outlines)

    def _one_vs_one(self, average: str, max_fpr: float, detail: str) -> Result:
        if self._settings.task != "multiclass":
            raise UnavailableError(
                'construction="ovo" is for Multiclass(..., pairwise=True); use "ovr"'
            )
        if average == "micro":
            raise InputError('one-vs-one ROC-AUC has no micro average; use "macro" or "weighted"')
        self._reading.need_scores("one-vs-one ROC-AUC", "pairwise=True", self._settings.pairwise)
        classes = self._settings.columns
        one_way = np.full((3, classes, classes), np.nan)
        one_way[:, ~np.eye(classes, dtype=bool)] = self._measure("pairs", max_fpr).roc
        figures = _at_chance(mean_of_defined((one_way + one_way.transpose(0, 2, 1)) / 2))
        return self._reading.averaged(
            self._like("roc_auc", _CHANCE, detail, "one-vs-one"), average, figures
        )

    def _like(self, metric: str, baseline_rule: str, detail: str = "", against: str = "") -> Result:
        against = (
            against
            or {"binary": "", "multiclass": "one-vs-rest", "multilabel": "per label"}[
                self._settings.task
            ]
        )
        construction = ", ".join(filter(None, (against, detail)))
        return self._reading.plain(
            metric, math.nan, math.nan, baseline_rule, construction, _SHARED_ROWS
        )

    def _finish(self, result: Result) -> Result:
        """Binary's micro pool needs a score for the negative class, so say which."""
        if not (self._reading.binary and result.average == "micro"):
            return result
        rule = f"negative class scored as {'1 - p' if self._kept.folded else '-score'}"
        return replace(result, construction=", ".join(filter(None, (rule, result.construction))))


def _curves(histograms: Histograms) -> list[Curve]:
    return [histograms.curve(index) for index in range(histograms.count)]


def _at_chance(roc: Array) -> Figures:
    values, lows, highs = roc
    return Figures(values, np.full(values.shape, 0.5), lows, highs)


def _roc_interval(
    values: Array, variances: Array, fewest: Array, at: int, level: float
) -> Interval:
    return delong(float(values[at]), float(variances[at]), float(fewest[at]), level)


def _precision_interval(values: Array, outlines: list[Array], at: int, level: float) -> Interval:
    outline = outlines[at]
    return resampled(float(values[at]), outline, outline_precision, outline[:, 1].sum(), 0.0, level)
