"""Windows and slices, against a plain tally on the same batches of 4,096, all with `bins=4096`."""

import time
from functools import partial

import numpy as np

import classtally as ct
from bench.data import probabilities
from bench.harness import Cases, Row, cost

_BATCH = 4096


def cases() -> Cases:
    for name, shape in (
        ("binary, 8M rows", ("binary", 8_000_000)),
        ("10 classes, 2M rows", ("multiclass", 2_000_000, 10)),
    ):
        for kind in (
            "window, `at` now",
            "window, a time a row",
            "window, a time a row, late rows in every batch",
            "100 slices, integer keys",
            "100 slices, string keys",
        ):
            yield f"{kind}, {name}", partial(updates, shape, kind)


def updates(shape, kind: str) -> Row:
    """Each run ends by asking for its size, which finishes whatever work is still waiting."""
    data = probabilities(*shape)
    batches, rows = data.batches(_BATCH), len(data.labels)
    column = np.random.default_rng(0).integers(0, 100, rows)
    if "string" in kind:
        column = np.array([f"zone-{n:02}" for n in range(100)])[column]
    elif "a row" in kind:
        column = time.time() - np.linspace(60, 0, rows)
        column -= np.random.default_rng(0).exponential(2, rows) if "late" in kind else 0
    parts = np.split(column, range(_BATCH, rows, _BATCH))

    def plain():
        tally = data.tally(bins=4096)
        for labels, scores in batches:
            tally.update(labels, scores)
        return tally.nbytes

    def run():
        if "slices" in kind:
            tally, name = ct.Sliced(data.tally(bins=4096)), "by"
        else:
            tally, name = ct.Window(data.tally(bins=4096), span=120, step=10), "at"
        for (labels, scores), part in zip(batches, parts, strict=True):
            tally.update(labels, scores, **{name: None if "now" in kind else part})
        assert tally.count == rows
        return tally.nbytes

    return cost(run, "plain", plain, 3)
