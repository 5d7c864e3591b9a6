"""Many slices."""

import gc
import tempfile
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import classtally as ct
from bench.contestants import filled, read
from bench.data import probabilities
from bench.harness import Cases, Row, cost, race
from classtally.live import Publisher

_BATCH = 8192
_SKEWED = {"NumPy keys": 3, "weights": 4, "pandas keys": 4, "in a window": 5}


def cases() -> Cases:
    yield "per-user ROC-AUC, 10M rows, 1M users", partial(per_user, 10**7, 10**6, 5)
    yield "the same: peak memory", per_user_memory
    yield "per-user ROC-AUC, 600k rows, 20,000 users", partial(per_user, 600_000, 20_000, 2)
    for bins in "auto", 4096:
        for kind in _SKEWED:
            name = f"300 skewed slices, 1.5M rows, `bins={bins!r}`, {kind}".replace("'", '"')
            yield name, partial(skewed, bins, kind)
    for job in "save", "load", "a later publish":
        yield f"10 classes, 1,000 slices, 60 panes, 300k rows: {job}", partial(stored, job)
    yield "the same: memory", held_memory
    yield "a saved slice of one binary row", saved_size
    yield "1M keys in batches of 1,000", partial(growth, _new_keys, 100_000)
    yield "20,000 panes, one a batch", partial(growth, _new_panes, 2000)


def _users(rows: int, users: int):
    data = probabilities("binary", rows, seed=5)
    ids = np.random.default_rng(5).integers(0, 1 << 40, users)
    return data.labels.numpy(), data.scores.numpy(), np.random.default_rng(6).choice(ids, rows)


def _mean_auc(labels, scores, ids):
    tally = ct.Sliced(ct.Binary(), max_slices=10**6)
    tally.update(labels, scores, by=ids)
    return {"auc": tally.compute().mean("roc_auc").value}


def per_user(rows: int, users: int, target: float) -> Row:
    columns = _users(rows, users)
    frame, y = pl.DataFrame(dict(zip(("y", "score", "user"), columns, strict=True))), pl.col("y")

    def polars():
        ranked = frame.lazy().with_columns(rank=pl.col("score").rank().over("user"))
        sums = ranked.group_by("user").agg(p=y.sum(), n=(1 - y).sum(), r=(pl.col("rank") * y).sum())
        p, n, r = pl.col("p"), pl.col("n"), pl.col("r")
        mean = sums.filter(p * n > 0).select(((r - p * (p + 1) / 2) / (p * n)).mean())
        return {"auc": mean.collect().item()}

    return race(partial(_mean_auc, *columns), {"Polars": polars}, target, 1e-9)


def _traced(work):
    """What `work` gives, the bytes that this holds, and the most that were held on the way."""
    work()  # It loads the kernels.
    tracemalloc.start()
    outcome = work()
    gc.collect()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return outcome, held, peak


def per_user_memory() -> Row:
    columns = _users(10**7, 10**6)
    peak = _traced(partial(_mean_auc, *columns))[2] + sum(each.nbytes for each in columns)
    return Row(f"{peak / 1e6:.0f} MB with the input", "1 GB", peak / 1e9, 1, at_most=True)


def skewed(bins, kind: str) -> Row:
    """Both sides update in batches, and read ROC-AUC, AP and recall of all that they hold."""
    data, rng = probabilities("binary", 1_500_000, seed=5), np.random.default_rng(5)
    rows, shares = len(data.labels), 1 / np.arange(1, 301)
    keys = rng.choice(300, rows, p=shares / shares.sum())
    if kind == "pandas keys":
        keys = pd.Series([f"shop {n}" for n in range(300)]).take(keys).reset_index(drop=True)
    own = {"by": keys} | ({"at": np.linspace(0, 599, rows)} if kind == "in a window" else {})
    shared = {"labels": data.labels.numpy(), "scores": data.scores.numpy()}
    shared |= {"weights": rng.random(rows)} if kind == "weights" else {}
    plain_batches, batches = (
        [
            {name: each[at : at + _BATCH] for name, each in given.items()}
            for at in range(0, rows, _BATCH)
        ]
        for given in (shared, shared | own)
    )

    def plain():
        tally = data.tally(bins=bins)
        for batch in plain_batches:
            tally.update(**batch)
        return read(tally.compute())

    def run():
        tally, end = ct.Sliced(data.tally(bins=bins)), {"at": 599} if "at" in own else {}
        tally = ct.Window(tally, span=600, step=60) if end else tally
        for batch in batches:
            tally.update(**batch)
        reports = tally.compute(**end)
        assert reports.count == rows
        return [reports.mean(metric) for metric in ("roc_auc", "average_precision", "recall")]

    return cost(run, "plain", plain, _SKEWED[kind])


def _hour(data):
    window = ct.Window(ct.Sliced(data.tally()), span=3600, step=60)
    rng = np.random.default_rng(5)
    for minute, (labels, scores) in enumerate(data.batches(5000)):
        window.update(labels, scores, by=rng.integers(0, 1000, 5000), at=60 * minute)
    return window


def stored(job: str) -> Row:
    data = probabilities("multiclass", 300_000, 10, seed=5)
    name = "a plain save and load"
    # Saving sorts the scores, once. So each round needs tallies that have not been saved yet.
    plain = [filled(data.tally(), data.batches(5000)) for _ in range(6)]

    def reference():
        return ct.from_bytes(plain.pop().to_bytes())

    if job == "save":
        windows = [_hour(data) for _ in plain]
        return cost(lambda: windows.pop().to_bytes(), name, reference, 3)
    window = _hour(data)
    if job == "load":
        return cost(partial(ct.from_bytes, window.to_bytes()), name, reference, 3)
    with (
        tempfile.TemporaryDirectory() as folder,
        Publisher(window, folder, name="a", every=3600) as publisher,
    ):

        def publish():
            window.update(data.labels[:256], data.scores[:256], by=np.arange(256), at=3599)
            assert publisher.publish()

        return cost(publish, name, reference, 3)


def held_memory() -> Row:
    data = probabilities("multiclass", 300_000, 10, seed=5)
    (_, nbytes), held, _ = _traced(lambda: (window := _hour(data), window.nbytes))
    against = f"`nbytes` {nbytes / 1e6:.1f} MB"
    return Row(f"{held / 1e6:.1f} MB", against, held / nbytes, 1.5, at_most=True)


def saved_size() -> Row:
    labels, scores, ids = _users(100_000, 10**7)
    tally = ct.Sliced(ct.Binary(), max_slices=10**6)
    tally.update(labels, scores, by=ids)
    size = len(tally.to_bytes()) / len(tally.compute())
    return Row(f"{size:.0f} bytes", "64 bytes", size / 64, 1, at_most=True)


def _new_keys(count: int) -> int:
    tally, scores = ct.Sliced(ct.Binary(), max_slices=count), np.linspace(0, 1, 1000)
    for start in range(0, count, 1000):
        tally.update(scores > 0.7, scores, by=7919 * np.arange(start, start + 1000))
    return len(tally.compute())


def _new_panes(count: int) -> int:
    window, scores = ct.Window(ct.Binary(), span=count, step=1), np.linspace(0, 1, 50)
    for second in range(count):
        window.update(scores > 0.7, scores, at=second)
    return window.compute(at=count - 1).count


def growth(work, count: int) -> Row:
    return cost(partial(work, 10 * count), "a tenth as many", partial(work, count), 13)
