"""Other inputs and settings, each against the best peer that can do it."""

import io
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import sklearn.metrics as sk
import torch
import torchmetrics as tm

import classtally as ct
from bench import contestants
from bench.contestants import filled, one_shot_peers, ours, read, streamed, streaming_peers
from bench.data import logits, probabilities
from bench.harness import Cases, Row, race
from bench.torcheval_peer import metrics as te

_BINARY, _CLASSES = ("binary", 1_300_000, 1, 0.04, 7), ("multiclass", 70_000, 37, 0, 7)


def cases() -> Cases:
    for name, shape in (("binary, 1.3M rows", _BINARY), ("37 classes, 70k rows", _CLASSES)):
        yield f"weights, {name}", partial(weights, shape)
        yield f"logits, {name}", partial(from_logits, shape)
        yield f"float64, {name}", partial(changed_scores, shape, torch.Tensor.double)
        yield f"bfloat16, {name}", partial(changed_scores, shape, torch.Tensor.bfloat16)
        yield f"all scores tied, {name}", partial(changed_scores, shape, _tied)
    yield "sorted scores, binary, 1.3M rows", sorted_scores
    yield "`ignore`, 37 classes, 70k rows", partial(dropped_rows, with_mask=False)
    yield "`mask`, 37 classes, 70k rows", partial(dropped_rows, with_mask=True)
    yield "segmentation logits, 21 classes, 2x21x200x200, `ignore`", segmentation
    for library in ("NumPy", "pandas", "Arrow"):
        yield f"string labels and predictions, {library}, 300k rows", partial(strings, library)
    yield "one row a call, binary, 3,000 rows", partial(small, ("binary", 3000), 1)
    yield "one row a call, 7 classes, 3,000 rows", partial(small, ("multiclass", 3000, 7), 1)
    yield "one array of 300 rows, 5 classes", partial(small, ("multiclass", 300, 5), None)
    yield "micro averages, 23 labels, 90k rows", micro
    yield '50,000 classes, `bins="off"`, logits, 1,536 rows', vocabulary
    yield "save and load, binary, 1.3M rows in batches of 700", save_and_load


def _tied(scores):
    return torch.full_like(scores, 0.25)


def all_peers(data, batch):
    """Those that cannot stream are given the whole array at once, at no cost."""
    return streaming_peers(data, batch) | one_shot_peers(data)


def weights(shape) -> Row:
    data = probabilities(*shape)
    data.weights = torch.rand(len(data.labels), generator=torch.Generator().manual_seed(1)) + 0.1

    def run():
        tally = data.tally()
        tally.update(data.labels, data.scores, weights=data.weights)
        return read(tally.compute())

    return race(run, one_shot_peers(data), 2)


def from_logits(shape) -> Row:
    data = logits(*shape)

    def after_softmax(make_peer):
        return lambda: make_peer(data.probabilities())()

    names = one_shot_peers(data)
    peers = {name: after_softmax(lambda d, name=name: one_shot_peers(d)[name]) for name in names}
    peers["torchmetrics"] = contestants.torchmetrics(data, 700)
    return race(ours(data, None, score_type="logit"), peers, 2)


def changed_scores(shape, change) -> Row:
    data = probabilities(*shape)
    data.scores = change(data.scores)
    # The peers get half precision as float32: they refuse it, or count in it.
    theirs = replace(data, scores=data.scores.float()) if data.scores.itemsize == 2 else data
    return race(ours(data, None), all_peers(theirs, None), 2)


def sorted_scores() -> Row:
    data = probabilities(*_BINARY)
    data.scores, order = data.scores.sort()
    data.labels = data.labels[order]
    return race(ours(data, None), all_peers(data, None), 2)


def dropped_rows(with_mask: bool) -> Row:
    data = probabilities(*_CLASSES)
    keep = torch.rand(len(data.labels), generator=torch.Generator().manual_seed(1)) < 0.8
    data.labels = torch.where(keep, data.labels, -100)
    batches = list(zip(data.batches(700), keep.split(700), strict=True))

    def run():
        tally = data.tally(ignore=None if with_mask else -100)
        for batch, mask in batches:
            tally.update(*batch, mask=mask if with_mask else None)
        return read(tally.compute())

    return race(run, {"torchmetrics": contestants.torchmetrics(data, 700, ignore_index=-100)}, 2)


def segmentation() -> Row:
    data = logits("multiclass", 2 * 200 * 200, 21, seed=3)
    labels = data.labels.reshape(2, 200, 200).clone()
    labels[:, :20] = 255
    scores = data.scores.reshape(2, 200, 200, 21).permute(0, 3, 1, 2).contiguous()

    def run():
        tally = ct.Multiclass(21, score_type="logit", bins="off", ignore=255)
        for _ in range(5):
            tally.update(labels, scores, class_axis=1)
        return {"iou": tally.compute().jaccard().value}

    def metrics():
        return {"iou": tm.JaccardIndex(**contestants.torchmetrics_options(data, ignore_index=255))}

    return race(run, {"torchmetrics": streamed(metrics, [(labels, scores)] * 5)}, 2)


def strings(library: str) -> Row:
    rng, names = np.random.default_rng(5), np.array([f"intent_{n:02}" for n in range(31)])
    truth = rng.integers(0, 31, 300_000)
    called = np.where(rng.random(truth.size) < 0.7, truth, rng.integers(0, 31, truth.size))
    wrap = {"NumPy": np.asarray, "pandas": pd.Series, "Arrow": pa.array}[library]
    labels, predictions = wrap(names[truth]), wrap(names[called])

    def run():
        tally = ct.Multiclass(names)
        tally.update(labels, predictions=predictions)
        return {"recall": tally.compute().recall().value}

    def peer():
        # Given Arrow arrays or objects, it takes many times as long as this conversion.
        plain = (np.asarray(column, names.dtype) for column in (labels, predictions))
        return {"recall": sk.recall_score(*plain, average="macro")}

    return race(run, {"scikit-learn": peer}, 2)


def small(shape, batch) -> Row:
    data = probabilities(*shape, seed=9)
    peers = streaming_peers(data, batch) if batch else all_peers(data, batch)
    return race(ours(data, batch), peers, 2 if batch else 1)


def micro() -> Row:
    data = probabilities("multilabel", 90_000, 23, 0.07, 4)
    pooled = replace(data, task="binary", labels=data.labels.ravel(), scores=data.scores.ravel())
    return race(ours(data, None, average="micro"), all_peers(pooled, None), 2)


def vocabulary() -> Row:
    data = logits("multiclass", 1536, 50_000)
    data.scores[::2][torch.arange(768), data.labels[::2]] += 9
    batches = data.batches(256)

    def run():
        tally = filled(data.tally(score_type="logit", bins="off"), batches)
        return {"accuracy": tally.compute().accuracy().value}

    options = contestants.torchmetrics_options(data, average="micro")
    peers = {
        "torchmetrics": streamed(lambda: {"accuracy": tm.Accuracy(**options)}, batches),
        "torcheval": streamed(lambda: {"accuracy": te.MulticlassAccuracy()}, batches),
    }
    return race(run, peers, 2)


def save_and_load() -> Row:
    data = probabilities(*_BINARY)
    tally, metric = filled(data.tally(), data.batches(700)), te.BinaryAUROC()
    for labels, scores in data.batches(700):
        metric.update(scores, labels)

    def run():
        return {"rows": ct.from_bytes(tally.to_bytes()).count}

    def peer():
        file, restored = io.BytesIO(), te.BinaryAUROC()
        metric._prepare_for_merge_state()  # joins its batches, which saves many times faster
        torch.save(metric.state_dict(), file)
        file.seek(0)
        restored.load_state_dict(torch.load(file))
        return {"rows": sum(map(len, restored.inputs))}

    return race(run, {"torcheval": peer}, 2)
