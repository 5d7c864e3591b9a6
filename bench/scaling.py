"""Memory, and how time grows with ten times the work."""

import math
import tracemalloc
from functools import partial

import numpy as np

import classtally as ct
from bench.contestants import filled, ours, read
from bench.data import probabilities
from bench.harness import Cases, Row, cost


def cases() -> Cases:
    for name, shape in (
        ("binary, 10M rows", ("binary", 10**7)),
        ("1,000 classes, 20k rows", ("multiclass", 20_000, 1000)),
    ):
        yield f"exact memory held, {name}", partial(exact_memory, shape, peak=False)
        yield (
            f"exact memory at the peak of `print` and `to_dict()`, {name}",
            partial(exact_memory, shape, peak=True),
        )
    yield "`bins=4096`: peak memory from 1e8 to 1e9 rows", partial(flat_memory, 4096)
    yield '"auto": peak memory after its switch, from 1e8 to 1e9 rows', partial(flat_memory, "auto")
    for name, small, batch, bins in (
        ("binary, from 500k rows", ("binary", 500_000), 256, "auto"),
        ("binary, from 10M rows, through the switch", ("binary", 10**7), 65_536, "auto"),
        ("10 classes, from 200k rows", ("multiclass", 200_000, 10), 256, "auto"),
        (
            "1,000 classes, from 20k rows, through the switch",
            ("multiclass", 20_000, 1000),
            256,
            "auto",
        ),
        (
            "100 labels, from 100k rows, through the switch",
            ("multilabel", 100_000, 100, 0.1),
            1024,
            "auto",
        ),
        ("`bins=4096`, 10 classes, from 1M rows", ("multiclass", 10**6, 10), 8192, 4096),
    ):
        yield f"10x the rows: {name}", partial(more_rows, small, batch, bins)
    yield "10x the batches, each polled: `bins=4096`, from 200", polled
    for bins in ("exact", 4096):
        yield (
            f"10x the shards, merged one by one: `bins={bins!r}`, from 1,000",
            partial(shards, bins),
        )


def n_log_n(size: int) -> float:
    """What ten times this size may cost."""
    return round(10 * math.log(10 * size) / math.log(size), 1)


def traced(*steps) -> list[tuple[int, int]]:
    """The bytes held after each step, and at its peak. NumPy and numba report to tracemalloc."""
    tracemalloc.start()
    try:
        figures = []
        for step in steps:
            tracemalloc.reset_peak()
            step()
            figures.append(tracemalloc.get_traced_memory())
        return figures
    finally:
        tracemalloc.stop()


def exact_memory(shape, peak: bool) -> Row:
    data = probabilities(*shape)
    batches = [(labels.numpy(), scores.numpy()) for labels, scores in data.batches(1000)]

    def look(tally):
        report = tally.compute()
        return str(report), report.to_dict()

    look(filled(data.tally(), batches[:3]))
    tally = data.tally()
    (before, _), (after, most) = traced(lambda: filled(tally, batches), lambda: look(tally))
    used = (most if peak else max(before, after)) / data.scores.numel()
    return Row(f"{used:.2f} bytes a score", "5 bytes", used / 5, 3 if peak else 1, at_most=True)


def flat_memory(bins) -> Row:
    data, rng = probabilities("binary", 10**6), np.random.default_rng(0)
    labels, scores, tally = data.labels.numpy(), data.scores.numpy(), ct.Binary(bins=bins)

    def feed(millions):
        for _ in range(millions):
            tally.update(labels, scores * np.float32(rng.uniform(0.9, 1)))  # ever new scores

    (_, switch), (_, early), (_, late) = traced(*(partial(feed, n) for n in (100, 100, 800)))
    assert tally.count == 10**9
    against = f"{early / 1e6:.1f} MB up to 2e8 ({switch / 1e6:.1f} MB up to 1e8)"
    return Row(f"{late / 1e6:.1f} MB", against, late / early, 1.1, at_most=True)


def more_rows(shape, batch, bins) -> Row:
    task, rows, *rest = shape
    small, large = probabilities(*shape), probabilities(task, 10 * rows, *rest)
    return cost(ours(large, batch, bins=bins), "1x", ours(small, batch, bins=bins), n_log_n(rows))


def polled() -> Row:
    data = probabilities("multiclass", 2000 * 1024, 3)
    batches = data.batches(1024)

    def run(count):
        tally = data.tally(bins=4096)
        for batch in batches[:count]:
            tally.update(*batch)
            read(tally.compute())

    return cost(partial(run, 2000), "1x", partial(run, 200), n_log_n(200 * 1024))


def shards(bins) -> Row:
    data = probabilities("multiclass", 10_000 * 200, 5)
    saved = [filled(data.tally(bins=bins), [batch]).to_bytes() for batch in data.batches(200)]
    tallies = list(map(ct.from_bytes, saved))

    def run(count):
        total = data.tally(bins=bins)
        for tally in tallies[:count]:
            total.merge(tally)
        read(total.compute())

    return cost(partial(run, 10_000), "1x", partial(run, 1000), n_log_n(1000))
