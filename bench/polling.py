"""A batch of 256 and a read of accuracy at each step, against unvalidated torchmetrics."""

from functools import partial

import numpy as np
import torchmetrics as tm

from bench.contestants import filled, torchmetrics_options
from bench.data import probabilities
from bench.harness import Cases, Row, cost

_STEPS = 400  # enough to include the work that a tally puts off


def cases() -> Cases:
    for bins, target in ("off", 1), ("auto", 3):
        for classes, held in (10, 0), (10, 2_000_000), (1000, 0), (1000, 100_000):
            name = f"`bins={bins!r}`, {classes:,} classes, {held:,} rows held".replace("'", '"')
            yield f"{_STEPS} steps, {name}", partial(steps, bins, classes, held, target)


def steps(bins: str, classes: int, held: int, target: float) -> Row:
    data = probabilities("multiclass", 25_600, classes, seed=4)
    batches = data.batches(256)
    start = filled(data.tally(bins=bins), batches * (held // 25_600 + 1) if held else [])
    batches *= _STEPS // len(batches)

    def ours():
        tally = start.copy()
        for labels, scores in batches:
            tally.update(labels, scores)
            accuracy = tally.compute().accuracy()
        return accuracy

    def theirs():
        metric = tm.Accuracy(**torchmetrics_options(data))
        for labels, scores in batches:
            metric.update(scores, labels)
            accuracy = metric.compute()
        return accuracy

    assert np.isclose(ours(), theirs().item())
    return cost(ours, "torchmetrics", theirs, target)
