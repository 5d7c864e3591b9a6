"""Intervals and paired comparisons, from the first update to the answer."""

import time
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

import classtally as ct
from bench.data import probabilities
from bench.harness import Cases, Row, cost, duration, measure, race

_ROWS = 1_000_000
_SHAPES = ("binary", _ROWS, 1), ("multiclass", _ROWS, 10), ("multiclass", 50_000, 1000)
_SMALL_SHAPES = ("multiclass", 5000, 10), ("multiclass", 2000, 1000)
_ROUNDS, _ROUNDS_TIMED = 1000, 3


def cases() -> Cases:
    for task, rows, classes in _SHAPES:
        for size in 256, None:
            batches = f"batches of {size}" if size else "one batch"
            work = partial(extra_time, task, rows, classes, size)
            yield f"Macro ROC-AUC with an interval, {_named(rows, classes)}, {batches}", work
    for task, rows, classes in *_SMALL_SHAPES, *_SHAPES:
        work = partial(extra_memory, task, rows, classes)
        yield f"Memory with `intervals=True`, {_named(rows, classes)}", work
    yield f"Paired test of ROC-AUC, {_ROWS:,} binary rows", against_delong
    yield f"The same, against a bootstrap (from {_ROUNDS_TIMED} rounds)", against_bootstrap


def _named(rows: int, classes: int) -> str:
    return f"{rows:,} rows, " + ("binary" if classes == 1 else f"{classes:,} classes")


def extra_time(task: str, rows: int, classes: int, size: int | None) -> Row:
    data = probabilities(task, rows, classes, seed=5)
    batches = data.batches(size)

    def run(intervals: bool):
        tally = data.tally(intervals=intervals)
        for labels, scores in batches:
            tally.update(labels, scores)
        result = tally.compute().roc_auc("macro")
        return result.interval() if intervals else result

    low, high = run(True)
    assert low < run(False) < high
    return cost(partial(run, True), "no interval", partial(run, False), 5)


def extra_memory(task: str, rows: int, classes: int) -> Row:
    data, sizes = probabilities(task, rows, classes, seed=5), []
    for intervals in True, False:
        tally = data.tally(bins="exact", intervals=intervals)
        tally.update(data.labels, data.scores)
        tally.compute().roc_auc("macro").interval() if intervals else tally.compute().roc_auc()
        sizes.append(tally.nbytes / 2**20)
    ours, plain = sizes
    return Row(f"{ours:.2f} MiB", f"no interval {plain:.2f} MiB", ours / plain, 2, at_most=True)


def two_models() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(5)
    labels = rng.random(_ROWS) < 0.3
    old = rng.normal(size=_ROWS) + 1.5 * labels - 1
    new = old + 0.02 * labels + 0.2 * rng.normal(size=_ROWS)
    return labels, *((1 / (1 + np.exp(-each))).astype(np.float32) for each in (new, old))


def paired_test(labels, new, old) -> dict[str, float]:
    tallies = ct.Binary(intervals=True), ct.Binary(intervals=True)
    for tally, scores in zip(tallies, (new, old), strict=True):
        tally.update(labels, scores)
    difference = ct.compare(*tallies).roc_auc()
    return {"difference": difference, "error": difference.standard_error, "p": difference.p_value}


def fast_delong(labels, new, old) -> dict[str, float]:
    """By midranks, after Sun and Xu, with one sort for each model and no loop over rows."""

    def placements(scores):
        order = scores.argsort()
        ranked, is_positive = scores[order], labels[order]
        ties = np.append(0, (ranked[1:] != ranked[:-1]).cumsum())
        sides = np.bincount(ties, ~is_positive), np.bincount(ties, is_positive)
        below = [((side.cumsum() - side / 2) / side.sum())[ties] for side in sides]
        shares = np.empty(scores.size)
        shares[order] = np.where(is_positive, below[0], 1 - below[1])
        return shares

    gains = placements(new) - placements(old)
    sides = gains[labels], gains[~labels]
    variance = sum(side.var(ddof=1) / side.size for side in sides)
    return {"difference": sides[0].mean(), "error": np.sqrt(variance)}


def against_delong() -> Row:
    rows = two_models()
    ours, theirs = paired_test(*rows), fast_delong(*rows)
    assert abs(ours["error"] / theirs["error"] - 1) < 0.3  # 64 replicates leave it 9% unsure.
    return race(partial(paired_test, *rows), {"NumPy fast DeLong": partial(fast_delong, *rows)}, 3)


def against_bootstrap() -> Row:
    (labels, new, old), rng = two_models(), np.random.default_rng(0)
    ours = measure({"ours": partial(paired_test, labels, new, old)})[0]["ours"]
    start = time.perf_counter()
    for _ in range(_ROUNDS_TIMED):
        drawn = rng.integers(0, _ROWS, _ROWS)
        roc_auc_score(labels[drawn], new[drawn]) - roc_auc_score(labels[drawn], old[drawn])
    theirs = (time.perf_counter() - start) * _ROUNDS / _ROUNDS_TIMED
    against = f"{_ROUNDS:,} rounds of scikit-learn {duration(theirs)}"
    return Row(duration(ours), against, theirs / ours, 1000)
