"""Updates from a device: the waits, the bytes that reach the host and, on a GPU, the time.

Waits and bytes need no GPU, and are counted with fewer rows. Ours are then counted on torch's
`lazy` device. The peers do not run there, so theirs are counted on the CPU, which misses copies.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torchmetrics as tm

import classtally as ct
from bench.harness import Cases, Row, duration
from bench.torcheval_peer import metrics as te
from bench.traffic import Traffic, second_device

_VOCABULARY = 128_000
_ROUNDS = 3
_STEP_CYCLES = 20_000_000  # The model's step keeps the GPU busy for about 10 ms.


@dataclass
class Work:
    classes: int
    rows: tuple[int, ...]
    counted_rows: tuple[int, ...]
    class_axis: int
    settings: dict
    peers: Callable  # of a device: each peer's update, by its name
    most_waits: int
    most_share: float
    steps: int

    def batch(self, device, rows):
        """Labels in patches, as an image has them, and bfloat16 logits that favour them."""
        random = torch.Generator(device).manual_seed(0)
        patches = torch.randint(self.classes, (*rows[:-1], rows[-1] // 16), device=device)
        labels = patches.repeat_interleave(16, -1)
        shape, axis = [*rows], self.class_axis % (len(rows) + 1)
        shape.insert(axis, self.classes)
        logits = torch.randn(shape, generator=random, device=device, dtype=torch.bfloat16)
        own = labels.unsqueeze(axis)
        return labels, logits.scatter_add_(axis, own, torch.full_like(own, 3, dtype=logits.dtype))

    def ours(self):
        tally = ct.Multiclass(self.classes, score_type="logit", **self.settings)
        return tally, partial(tally.update, class_axis=self.class_axis)


def _torchmetrics(device, classes, *kinds):
    options = {"task": "multiclass", "num_classes": classes, "validate_args": False}
    return [kind(**options).to(device) for kind in kinds]


def _updating(metrics, convert=lambda labels, logits: (logits, labels)):
    def update(labels, logits):
        arguments = convert(labels, logits)
        for metric in metrics:
            metric.update(*arguments)

    return update


def _language_peers(device):
    def of(accuracies, perplexity):
        def update(labels, logits):
            _updating(accuracies)(labels.flatten(), logits.flatten(0, 1))
            perplexity.update(logits, labels)

        return update

    accuracies = _torchmetrics(device, _VOCABULARY, tm.Accuracy, partial(tm.Accuracy, top_k=5))
    return {
        "torchmetrics": of(accuracies, tm.text.Perplexity().to(device)),
        "torcheval": of(
            [te.MulticlassAccuracy(k=k, device=device) for k in (1, 5)],
            te.Perplexity(device=device),
        ),
    }


def _counting_peers(device):
    return {
        "torchmetrics": _updating(_torchmetrics(device, 19, tm.ConfusionMatrix)),
        "torcheval": _updating(
            [te.MulticlassConfusionMatrix(19, device=device)],
            lambda labels, logits: (logits.argmax(1).flatten(), labels.flatten()),
        ),
    }


def _binning_peers(device):
    """torchmetrics is left out: it passes over all the scores once for each threshold."""
    options = {"num_classes": 19, "threshold": 4096, "optimization": "memory", "device": device}
    counts = _counting_peers(device)["torcheval"]
    curves = te.MulticlassBinnedPrecisionRecallCurve(**options)

    def update(labels, logits):
        counts(labels, logits)
        shares = logits.softmax(1, dtype=torch.float32).movedim(1, -1)
        curves.update(shares.reshape(-1, 19), labels.flatten())

    return {"torcheval": update}


def _exact_peers(device):
    options = {"num_classes": 1000, "device": device}
    return {
        "torchmetrics": _updating(_torchmetrics(device, 1000, tm.AUROC, tm.ConfusionMatrix)),
        "torcheval": _updating(
            [te.MulticlassAUROC(**options), te.MulticlassAccuracy(average="macro", **options)],
            lambda labels, logits: (logits.softmax(1, dtype=torch.float32), labels),
        ),
    }


_LANGUAGE = {"bins": "off", "top_k": 5, "calibration": True}
_IMAGES, _IMAGE = (8, 1024, 2048), (1, 864, 1024)
WORK = {
    "language model: top-5, calibration": Work(
        _VOCABULARY, (8, 2048), (2, 32), -1, _LANGUAGE, _language_peers, 0, 0.001, 10
    ),
    'segmentation, `bins="off"`': Work(
        19, _IMAGES, _IMAGE, 1, {"bins": "off"}, _counting_peers, 0, 0.01, 20
    ),
    "segmentation, `bins=4096`": Work(
        19, _IMAGES, _IMAGE, 1, {"bins": 4096}, _binning_peers, 1, 0.1, 10
    ),
    "256 x 1,000, default": Work(1000, (256,), (256,), -1, {}, _exact_peers, 0, 1.01, 200),
}


def cases() -> Cases:
    for name, work in WORK.items():
        yield f"{name}: waits, and bytes sent for each of the logits'", partial(traffic, work)
    for name, work in WORK.items() if torch.cuda.is_available() else ():
        yield f"{name}: time added to a step", partial(added_time, work)


@dataclass
class _TrafficRow(Row):
    waits_little: bool = True

    @property
    def met(self):
        return self.waits_little and super().met


def traffic(work: Work) -> Row:
    own, theirs = ("cuda", "cuda") if torch.cuda.is_available() else (second_device(), "cpu")
    labels, logits = work.batch("cpu", work.counted_rows)

    def counted(update, device):
        batch = labels.to(device), logits.to(device)
        with Traffic(cpu_is_device=device == "cpu") as seen:
            update(*batch)
        return seen

    tally, update = work.ours()
    ours, peers = counted(update, own), work.peers(theirs)
    assert tally.count == labels.numel()
    against = "; ".join(f"{name} {_waits(counted(peers[name], theirs))}" for name in peers)
    share, waits_little = ours.bytes_to_host / logits.nbytes, len(ours.waits) <= work.most_waits
    return _TrafficRow(_waits(ours), against, share, work.most_share, True, waits_little)


def _waits(seen: Traffic) -> str:
    sent = f", {seen.bytes_to_host:,} B" if seen.bytes_to_host else ""
    return f"{len(seen.waits)} wait{'s' * (len(seen.waits) != 1)}{sent}"


def added_time(work: Work) -> Row:
    """Ours includes the host's share of the work, for all but the last step's, which follows it."""
    labels, logits = work.batch("cuda", work.rows)

    def per_step(update, finish=lambda: None):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(work.steps):
            torch.cuda._sleep(_STEP_CYCLES)
            update(labels, logits)
        torch.cuda._sleep(_STEP_CYCLES)
        finish()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / work.steps

    def ours():
        tally, update = work.ours()
        return per_step(update, lambda: tally.count)

    runs = {"bare": lambda: per_step(lambda *_: None), "ours": ours}
    runs |= {name: lambda n=name: per_step(work.peers("cuda")[n]) for name in work.peers("cuda")}
    best = {name: min(run() for _ in range(_ROUNDS)) for name, run in runs.items()}
    added = {name: spent - best["bare"] for name, spent in best.items() if name != "bare"}
    mine, fastest = added.pop("ours"), min(added, key=added.get)
    against = f"{fastest} {duration(added[fastest])}"
    return Row(duration(mine), against, mine / added[fastest], 0.5, at_most=True)
