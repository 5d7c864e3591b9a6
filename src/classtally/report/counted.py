"""Results that come from confusion counts."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from classtally.caching import cached_property
from classtally.errors import InputError
from classtally.kernels import Array
from classtally.metrics import counts as formulas
from classtally.metrics.counts import Ratio, divide, evaluate, mean_of_defined, pooled
from classtally.metrics.intervals import Interval, resampled, wilson
from classtally.report.reading import Reading
from classtally.report.result import Figures, Result, Sampling
from classtally.settings import whole_number
from classtally.state import confusion, ranks
from classtally.state.confusion import Counts
from classtally.state.sums import Entries

_SHUFFLED = "the same predictions, shuffled over the rows"
_COMMONEST = "always predicting the commonest class"
_COMMONEST_LABEL = "always predicting no label, or one label, whichever does best"
_SHARED_ROWS = "labels share rows, and the tally does not keep how they go together; see per_class"
_NO_MATRIX = (
    "it needs the class-by-class matrix, which this many classes do not have; see per_class"
)
_SHARES = (formulas.recall, formulas.precision, formulas.specificity)


class Counted:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._settings = reading.settings

    def ratio(
        self, metric: str, ratio: Ratio, average: Any, zero_division: Any, detail: str = ""
    ) -> Result:
        reading = self._reading
        average, rule = reading.average(average), _zero_division(zero_division)
        counts = self._counts
        figures, micro = self._evaluate(ratio, rule if reading.state.count else None)
        like = reading.plain(metric, math.nan, math.nan, _SHUFFLED, self._construction(detail))
        like = replace(like, zero_division=rule)
        if average == "binary":
            figures, counts = Figures(*(f[1:] for f in figures)), Counts(*(c[1:] for c in counts))
        result = reading.averaged(
            like,
            average,
            figures,
            pooled=micro if average == "micro" else None,
            class_sampling=partial(_class_interval, ratio, counts),
        )
        if average == "binary":
            return result
        if self._equals_accuracy(metric, average):
            accuracy = self.accuracy()
            return replace(
                result,
                baseline=accuracy.baseline,
                baseline_rule=accuracy.baseline_rule,
                _sampling=accuracy._sampling,
            )
        statistic = partial(_average, ratio, average, rule)
        return replace(result, _sampling=self._resampling(result.value, statistic))

    def accuracy(self) -> Result:
        _, total, right, trivial = self._confusion
        value, multilabel = float(divide(right, total)), self._reading.multilabel
        return self._reading.plain(
            "accuracy",
            min(value, 1.0),
            divide(trivial, total),
            _COMMONEST_LABEL if multilabel else _COMMONEST,
            self._construction("rows wholly right" if multilabel else ""),
            partial(wilson, value, total),
        )

    def balanced_accuracy(self) -> Result:
        if self._reading.multilabel:
            return self._label_mean("balanced_accuracy", formulas.balanced_accuracy)
        recall = self.ratio("recall", formulas.recall, "macro", None)
        return replace(recall, metric="balanced_accuracy", average=None)

    def agreement(self, metric: str, formula: Callable[[Counts], Array]) -> Result:
        """MCC or unweighted kappa: both are 0 for shuffled predictions."""
        if self._reading.multilabel:
            return self._label_mean(metric, lambda counts: formula(formulas.two_sided(counts)), 0.0)
        value = float(formula(self._counts))
        sampling = self._resampling(value, formula, lowest=-1.0)
        return self._reading.plain(metric, value, 0.0, _SHUFFLED, self._construction(), sampling)

    def kappa(self, weights: Any) -> Result:
        if weights is not None and (
            not isinstance(weights, str) or weights not in ("linear", "quadratic")
        ):
            raise InputError(f'weights must be None, "linear" or "quadratic", not {weights!r}')
        if weights is None or self._reading.multilabel:  # With two outcomes all weights are alike.
            return self.agreement("cohen_kappa", formulas.kappa)
        value = float(formulas.weighted_kappa(self.matrix(), weights))
        construction = self._construction(f"{weights} weights")
        statistic = partial(
            _weighted_kappa, self._entries.cells, len(self._settings.classes), weights
        )
        sampling = partial(resampled, value, self._entries.values, statistic, self._rarest, -1.0)
        return self._reading.plain("cohen_kappa", value, 0.0, _SHUFFLED, construction, sampling)

    def top_k_accuracy(self, k: Any) -> Result:
        reading, most = self._reading, self._settings.top_k
        reading.need_scores("top-k accuracy", "Multiclass(..., top_k=5)", most)
        assert most is not None
        k = most if k is None else whole_number(f"k (this tally has top_k={most})", k, 1, most)
        total = reading.confusion.total
        found = ranks.weight_in_top(self._settings, reading.state.sums["ranks"], k)
        value = min(float(divide(found, total)), 1.0)
        return reading.plain(
            "top_k_accuracy",
            value,
            divide(np.sort(reading.support)[-k:].sum(), total),
            f"always naming the {k} commonest classes",
            f"k={k}, ties earn their expected share",
            partial(wilson, value, total),
        )

    def matrix(self) -> Array:
        self._reading.need_predictions()
        return confusion.matrix(self._settings, self._reading.state.sums["confusion"])

    @property
    def _confusion(self) -> confusion.Confusion:
        self._reading.need_predictions()
        return self._reading.confusion

    @property
    def _counts(self) -> Counts:
        return self._confusion.counts

    @property
    def _entries(self) -> Entries:
        return self._reading.state.sums["confusion"].totals

    @cached_property
    def _shuffled(self) -> Counts:
        return formulas.shuffled(self._counts)

    @cached_property
    def _together(self) -> Counts:
        """The counts, then the shuffled counts; each with their pool as one more class."""
        both = Counts(*np.stack((self._counts, self._shuffled), axis=1))
        return Counts(*np.concatenate((both, pooled(both)), axis=-1))

    @cached_property
    def _rarest(self) -> float:
        support = self._reading.support
        return float(support.min(where=support > 0, initial=np.inf))

    def _evaluate(self, ratio: Ratio, rule: float | None) -> tuple[Figures, Figures]:
        """A metric of each class, and of their pool."""
        both = evaluate(ratio, self._together, rule)
        return Figures.exact(*both[:, :-1]), Figures.exact(*both[:, -1:])

    def _label_mean(
        self, metric: str, formula: Callable[[Counts], Array], baseline: float | None = None
    ) -> Result:
        values = formula(self._counts)
        baselines = formula(self._shuffled) if baseline is None else np.full(values.shape, baseline)
        construction = self._construction()
        like = self._reading.plain(
            metric, math.nan, math.nan, _SHUFFLED, construction, _SHARED_ROWS
        )
        return self._reading.averaged(like, "macro", Figures.exact(values, baselines))

    def _equals_accuracy(self, metric: str, average: str) -> bool:
        if self._reading.multilabel:
            return False
        if average == "weighted":
            return metric == "recall"
        if metric == "specificity":
            return average == "micro" and len(self._settings.classes) == 2
        return average == "micro" and metric != "jaccard"

    def _resampling(
        self, value: float, statistic: Callable[[Counts], Array], lowest: float = 0.0
    ) -> Sampling:
        reading = self._reading
        if reading.state.weighted:
            return self.accuracy()._sampling
        if not confusion.keeps_matrix(self._settings):
            return _SHARED_ROWS if reading.multilabel else _NO_MATRIX
        cells, values = self._entries
        of_draws = partial(_of_matrix_draws, statistic, cells, len(self._settings.classes))
        return partial(resampled, value, values, of_draws, self._rarest, lowest)

    def _construction(self, detail: str = "") -> str:
        threshold = self._settings.threshold
        parts = [detail] if detail else []
        if self._reading.state.overruled:
            parts.append("predictions as given")
        elif threshold is None:
            parts.append("highest score")
        else:
            parts.append(
                f"threshold {threshold[0]:g}" if len(threshold) == 1 else "per-class thresholds"
            )
        return ", ".join(parts)


def _zero_division(rule: Any) -> float | None:
    if rule is None:
        return None
    if not isinstance(rule, int | float | np.number) or not (rule in (0, 1) or math.isnan(rule)):
        raise InputError(f"zero_division must be None, 0, 1 or float('nan'), not {rule!r}")
    return float(rule)


def _average(ratio: Ratio, average: str, rule: float | None, counts: Counts) -> Array:
    if average == "micro":
        return evaluate(ratio, pooled(counts), rule)[..., 0]
    weights = counts.tp + counts.fn if average == "weighted" else None
    return mean_of_defined(evaluate(ratio, counts, rule), weights)


def _of_matrix_draws(
    statistic: Callable[[Counts], Array], cells: Array, classes: int, draws: Array
) -> Array:
    return statistic(confusion.counts_of_cells(cells, draws, classes))


def _weighted_kappa(cells: Array, classes: int, weights: Any, draws: Array) -> Array:
    def of_draw(values: Array) -> Array:
        matrix = np.bincount(cells, values, classes**2).reshape(classes, classes)
        return formulas.weighted_kappa(matrix, weights)

    return np.array([of_draw(values) for values in draws])


def _class_interval(ratio: Ratio, counts: Counts, position: int, level: float) -> Interval:
    cells = np.array([part[position] for part in counts])
    hits, trials = ratio(Counts(*cells))
    value = float(divide(hits, trials))
    if ratio in _SHARES or not trials:
        return wilson(value, float(trials), level)

    def statistic(draws: Array) -> Array:
        return divide(*ratio(Counts(*draws.T)))

    return resampled(value, cells, statistic, float(cells[:3].sum()), 0.0, level)
