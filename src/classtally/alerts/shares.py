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
from classtally.state.confusion import ALL, RIGHT, TN, TP
from classtally.state.histograms import Histograms
from classtally.state.state import State

# The first axis of an array of sums. The others are scopes (all rows, then each slice) and shares.
HITS, TRIALS = range(2)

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


def shares_of(state: State) -> list[Share]:
    """In the order of the last axis of the sums."""
    task, classes, shares = state.settings.task, range(len(state.settings.classes)), []
    if state.outputs.predictions:
        metrics = ["recall", "precision", *["specificity"] * (task == "multilabel")]
        shares += [Share("accuracy", None), *(Share(m, at) for m in metrics for at in classes)]
    if ranked := ranked_classes(state):
        shares += [Share(ROC_AUC.name, at) for at in (None, *ranked * (task != "binary"))]
    return shares


def ranked_classes(state: State) -> list[int]:
    """The positions of those whose ROC-AUC is watched."""
    task, count = state.settings.task, len(state.settings.classes)
    if Histograms not in state.parts or (task == "multiclass" and count > _MOST_RANKED_CLASSES):
        return []
    return [1] if task == "binary" else [*range(count)]


def scopes_of(state: State) -> list[Statistics]:
    """Of all rows; then, if there are slices, of all those."""
    if not state.keys:
        return [Statistics(state, range(1))]
    whole = state.regrouped(np.zeros_like(state.counts), None)
    return [Statistics(whole, range(1)), Statistics(state, range(state.counts.size))]


def count_sums(scopes: list[Statistics]) -> Array:
    """Of accuracy, recall, precision and specificity."""
    data = scopes[-1]
    if not data.state.outputs.predictions:
        return np.empty((2, sum(each.group_count for each in scopes), 0))
    counts, rows = data.confusion
    pairs = [(rows[RIGHT, :, None], rows[ALL, :, None]), (counts[TP], data.support)]
    pairs += [(counts[TN], data.negatives)] * (1 + data.is_multilabel)
    sums = np.concatenate(pairs, axis=-1)
    return np.hstack((sums.sum(1, keepdims=True), sums)) if data.state.keys else sums


def weights_of(scopes: list[Statistics]) -> Array:
    """Each scope's total weight."""
    weights = (scopes[-1].support + scopes[-1].negatives).max(-1)
    return np.append(weights.sum(), weights) if len(scopes) > 1 else weights


def ranking_sums(scopes: list[Statistics]) -> Array:
    if not (ranked := ranked_classes(scopes[0].state)):
        return np.empty((2, sum(each.group_count for each in scopes), 0))
    query = Query("macro", tuple(ranked))
    areas = [ROC_AUC.formula(data, query).per_class[VALUE] for data in scopes]  # type: ignore[index]
    sides = [(query.chosen(data.negatives), query.chosen(data.support)) for data in scopes]
    return area_sums(np.vstack(areas), np.hstack(sides), scopes[0].state)


def area_sums(areas: Array, sides: Array, state: State) -> Array:
    """Of the ROC-AUC of all classes together, and of each. `sides` are the weights of both."""
    trials = np.where(np.isnan(areas), 0, sides.min(0))
    sums = np.array((np.nan_to_num(areas) * trials, trials))
    together = sums.sum(-1, keepdims=True)
    if state.settings.task == "multilabel":  # Its labels share their rows.
        together *= divide(trials.max(-1, keepdims=True), together[TRIALS], 0.0)
    return together if state.settings.task == "binary" else np.concatenate((together, sums), -1)
