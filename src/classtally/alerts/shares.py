"""The shares that are watched, read from a state as hits out of trials.

Each has a denominator that the model cannot move, such as the rows of a class. ROC-AUC counts as a
share of as many trials as its smaller side has rows: by Hoeffding's bound for U-statistics, it
strays no further than that share would.

Precision moves with the mix of classes, so its share is the class's specificity. Its level is the
precision that this specificity gives at fixed odds: the true positives for each negative row.
"""

from typing import NamedTuple

import numpy as np

from classtally.kernels import Array
from classtally.metrics.arithmetic import divide
from classtally.metrics.built_in.ranking import ROC_AUC
from classtally.metrics.measurement import VALUE, Query
from classtally.metrics.statistics import Statistics
from classtally.state.confusion import ALL, FN, FP, RIGHT, TN, TP, ConfusionTotals
from classtally.state.histograms import Histograms
from classtally.state.state import State
from classtally.state.unweighted import Unweighted

# The first axis of an array of sums. The others are scopes (all rows, then each slice) and shares.
HITS, TRIALS = range(2)
# A step has an axis of views in front: the sums of weights, and the counts of rows. Where rows have
# no weights those are the same, and it has only the first.
WEIGHTS, ROWS = range(2)

# With more classes the highest score decides so finely that recall shows what ROC-AUC would.
_MOST_RANKED_CLASSES = 20


class Share(NamedTuple):
    metric: str
    cls: int | None  # the class's position

    @property
    def is_ranking(self) -> bool:
        return self.metric == ROC_AUC.name

    @property
    def is_precision(self) -> bool:
        return self.metric == "precision"


class Shares:
    """Those of a state, by their positions along the last axis of the sums."""

    def __init__(self, state: State) -> None:
        task, classes, sizes = state.settings.task, len(state.settings.classes), {}
        if state.outputs.predictions:
            sizes = {"accuracy": 1, "recall": classes, "precision": classes}
            sizes["specificity"] = classes * (task == "multilabel")
        if ranked := ranked_classes(state):  # That of all classes comes first.
            sizes[ROC_AUC.name] = 1 + len(ranked) * (task != "binary")
        self._count, self._spans = 0, dict[str, slice]()
        self._named: dict[int, Share] = {}  # There may be millions, and few ever fall.
        for metric, size in sizes.items():
            self._spans[metric] = slice(self._count, self._count + size)
            self._count += size
        self.rankings = self.of(ROC_AUC.name)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: int) -> Share:
        if at not in self._named:
            metric = next(metric for metric, span in self._spans.items() if at < span.stop)
            cls = at - self._spans[metric].start - (metric in ("accuracy", ROC_AUC.name))
            self._named[at] = Share(metric, None if cls < 0 else cls)
        return self._named[at]

    def of(self, metric: str) -> slice:
        """A metric's positions."""
        return self._spans.get(metric, slice(0, 0))

    def general(self, at: int) -> int:
        """The share of all classes that this one is a part of: accuracy, or their ROC-AUC."""
        rankings = self.rankings
        return rankings.start if rankings.start <= at < rankings.stop else 0

    def narrower(self, general: int) -> Array:
        """The shares that make up one of all classes. Precision only counts their errors again."""
        if self[general].is_ranking:
            return np.arange(general + 1, self._count)
        return np.r_[self.of("recall"), self.of("specificity")]  # type: ignore[no-any-return]


def ranked_classes(state: State) -> range:
    """The positions of those whose ROC-AUC is watched."""
    task, count = state.settings.task, len(state.settings.classes)
    if Histograms not in state.parts or (task == "multiclass" and count > _MOST_RANKED_CLASSES):
        return range(0)
    return range(task == "binary", count)


def slices_of(state: State) -> Statistics:
    """Of each slice, or of the one group that a plain tally has."""
    return Statistics(state, range(state.counts.size))


def scopes_of(data: Statistics) -> list[Statistics]:
    """The statistics of all rows; then, if there are slices, those of every slice."""
    if not data.state.keys:
        return [data]
    return [slices_of(data.state.pooled()), data]


def count_sums(data: Statistics) -> Array:
    """Of accuracy, recall, precision and specificity, in each view."""
    state = data.state
    if not state.outputs.predictions:
        return np.empty((1, 2, data.group_count + bool(state.keys), 0))
    views = [data.confusion]
    if state.weighted:
        part = state.with_unweighted().settled_part(Unweighted)
        views.append(part.read(state.settings, data.group_count))
    sums = np.array([_shares_of(totals, data.is_multilabel) for totals in views])
    return np.concatenate((sums.sum(2, keepdims=True), sums), 2) if state.keys else sums


def _shares_of(totals: ConfusionTotals, is_multilabel: bool) -> Array:
    counts, rows = totals
    pairs = [(rows[RIGHT, :, None], rows[ALL, :, None]), (counts[TP], counts[TP] + counts[FN])]
    pairs += [(counts[TN], counts[FP] + counts[TN])] * (1 + is_multilabel)
    return np.concatenate(pairs, axis=-1)


def with_rankings(sums: Array, rankings: Array) -> Array:
    """The sums of counts, and then those of ROC-AUC, which has no view by rows."""
    if not rankings.size:
        return sums
    views = np.zeros((len(sums), *rankings.shape))
    views[WEIGHTS] = rankings
    return np.concatenate((sums, views), -1)


def weights_of(data: Statistics) -> Array:
    """Each scope's total weight."""
    weights = (data.support + data.negatives).max(-1)
    return np.append(weights.sum(), weights) if data.state.keys else weights


def ranking_sums(data: Statistics) -> Array:
    if not (ranked := ranked_classes(data.state)):
        return np.empty(0)
    query, scopes = Query("macro", tuple(ranked)), scopes_of(data)
    areas = [ROC_AUC.formula(each, query).per_class[VALUE] for each in scopes]  # type: ignore[index]
    sides = [(query.chosen(each.negatives), query.chosen(each.support)) for each in scopes]
    return area_sums(np.vstack(areas), np.hstack(sides), data.state)


def area_sums(areas: Array, sides: Array, state: State) -> Array:
    """The hits and trials of ROC-AUC: overall, then by class. `sides` are both sides' weights."""
    trials = np.where(np.isnan(areas), 0, sides.min(0))
    sums = np.array((np.nan_to_num(areas) * trials, trials))
    together = sums.sum(-1, keepdims=True)
    if state.settings.task == "multilabel":  # Its labels share their rows.
        together *= divide(trials.max(-1, keepdims=True), together[TRIALS], 0.0)
    return together if state.settings.task == "binary" else np.concatenate((together, sums), -1)
