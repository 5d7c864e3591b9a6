"""The main jobs."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import torch
import torchmetrics as tm

import classtally as ct
from bench import contestants
from bench.contestants import filled, ours, read
from bench.data import probabilities
from bench.harness import Cases, Row, cost, race
from bench.torcheval_peer import metrics as te

_DEFAULTS = [
    ("binary, 500k rows", ("binary", 500_000), 256, 12),
    ("binary, 10M rows", ("binary", 10_000_000), 65_536, 30),
    ("10 classes, 200k rows", ("multiclass", 200_000, 10), 256, 15),
    ("1,000 classes, 20k rows", ("multiclass", 20_000, 1000), 256, 40),
    ("100 labels, 100k rows", ("multilabel", 100_000, 100, 0.1), 1024, 15),
]
_BINNED = [
    ("binary, 10M rows", ("binary", 10_000_000), 65_536, 8),
    ("10 classes, 1M rows", ("multiclass", 1_000_000, 10), 8192, 8),
    ("1,000 classes, 50k rows", ("multiclass", 50_000, 1000), 1024, 2),
]
_FIRST_RESULT = (
    "import classtally as ct; t = ct.Binary(); t.update([0, 1, 1], [0.2, 0.9, 0.4]); "
    "r = t.compute(); r.roc_auc(), r.average_precision(), r.recall()"
)


def cases() -> Cases:
    for name, shape, batch, target in _DEFAULTS:
        yield f"{name}, batches of {batch:,}", partial(streamed, shape, batch, target)
    yield "100 labels as above, against the peer that has all three metrics", all_of_multilabel
    for name, shape, _, _ in _DEFAULTS:
        yield f"{name}, one array", partial(one_array, shape)
    for name, shape, batch, target in _BINNED:
        yield f"`bins=4096`, {name}, batches of {batch:,}", partial(binned, shape, batch, target)
    yield "hard predictions, 19 classes, 10 batches of 8x512x512", hard_predictions
    yield "one more batch and a poll, 10M exact scores held", poll_exact
    yield "one more batch and `to_dict()`, 10 classes, `bins=4096`", poll_binned
    yield "64 exact shards of 10M rows: load, merge, read", shards
    yield "new process to first result", partial(first_result, compiling=False)
    yield "new process to first result, compiling", partial(first_result, compiling=True)


def streamed(shape, batch, target) -> Row:
    data = probabilities(*shape)
    return race(ours(data, batch), contestants.streaming_peers(data, batch), target)


def all_of_multilabel() -> Row:
    _, shape, batch, _ = _DEFAULTS[-1]
    data = probabilities(*shape)
    return race(ours(data, batch), {"torchmetrics": contestants.torchmetrics(data, batch)}, 20)


def one_array(shape) -> Row:
    data = probabilities(*shape)
    peers = contestants.one_shot_peers(data) | contestants.streaming_peers(data, None)
    return race(ours(data, None), peers, 2)


def binned(shape, batch, target) -> Row:
    data = probabilities(*shape)

    def metrics(optimization):
        if data.task == "binary":
            return {"ap": te.BinaryBinnedAUPRC(threshold=200)}
        options = {"num_classes": data.classes, "threshold": 200, "optimization": optimization}
        return {"ap": te.MulticlassBinnedAUPRC(**options)}

    # "memory" is also its faster setting, many times over.
    peer = contestants.streamed(partial(metrics, "memory"), data.batches(batch))
    # Its 200 even bins are that far out.
    return race(ours(data, batch, bins=4096), {"torcheval (200-bin AP)": peer}, target, 0.03)


def hard_predictions() -> Row:
    generator = torch.Generator().manual_seed(0)
    labels, noise = torch.randint(0, 19, (2, 8, 512, 512), generator=generator)
    predictions = torch.where(torch.rand(labels.shape, generator=generator) < 0.8, labels, noise)

    def run():
        tally = ct.Multiclass(19)
        for _ in range(10):
            tally.update(labels, predictions=predictions)
        return {"recall": tally.compute().recall().value}

    def metrics():
        return {
            "recall": tm.Recall("multiclass", num_classes=19, average="macro", validate_args=False)
        }

    return race(
        run, {"torchmetrics": contestants.streamed(metrics, [(labels, predictions)] * 10)}, 2
    )


def poll_exact() -> Row:
    data = probabilities("binary", 10_000_000)
    batches = data.batches(65_536)
    tally, collection = filled(data.tally(), batches), contestants.torchmetrics_collection(data)
    for labels, scores in batches:
        collection.update(scores, labels)
    labels, scores = data.labels[:256], data.scores[:256]

    def run():
        tally.update(labels, scores)
        return read(tally.compute())

    def peer():
        collection.update(scores, labels)
        return collection.compute()

    return race(run, {"torchmetrics": peer}, 50)


def poll_binned() -> Row:
    data = probabilities("multiclass", 1_000_000, 10)
    tally = filled(data.tally(bins=4096), data.batches(8192))
    values = np.random.default_rng(0).random(1_000_000, np.float32)

    def run():
        tally.update(data.labels[:256], data.scores[:256])
        return tally.compute().to_dict()

    return cost(run, "`np.sort` of 1M float32", lambda: np.sort(values), 1)


def shards() -> Row:
    data = probabilities("binary", 10_000_000)
    saved = [filled(data.tally(), [batch]).to_bytes() for batch in data.batches(10_000_000 // 64)]
    unsharded = ours(data, 65_536)

    def run():
        return read(ct.merge(map(ct.from_bytes, saved)).compute())

    assert run() == unsharded()
    return cost(run, "one unsharded run", unsharded, 2)


def first_result(compiling: bool) -> Row:
    def python(code, **environment):
        subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment)

    def run():
        with tempfile.TemporaryDirectory() as empty:
            python(_FIRST_RESULT, **({"NUMBA_CACHE_DIR": empty} if compiling else {}))

    importing = partial(python, "import torchmetrics")
    return cost(run, "`import torchmetrics`", importing, 3 if compiling else 0.333)
