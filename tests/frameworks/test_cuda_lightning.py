"""The callback and the metric in a real Trainer on CUDA. These run only where there is a GPU."""

from contextlib import contextmanager

import lightning as L
import pytest
import torch
from frameworks.samples import filled, three_classes
from frameworks.trainers import History, logging_module, trainer
from torch.utils.data import DataLoader, TensorDataset

import classtally as ct
from classtally.integrations.lightning import TallyCallback, TallyMetric
from classtally.integrations.repeats import Fingerprint

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.filterwarnings("ignore:::lightning"),
]

DEVICE = "cuda"
LABELS, SCORES = map(torch.from_numpy, three_classes(100))
TEMPLATE = ct.Multiclass(3)
KEYS = ["accuracy", "f1/macro", "roc_auc/macro"]


def value_of(rows, key="roc_auc/macro"):
    return pytest.approx(filled(TEMPLATE, LABELS[rows], SCORES[rows]).compute().result(key).value)


def loader(labels=LABELS, scores=SCORES):
    return DataLoader(TensorDataset(labels, scores), 25)


@contextmanager
def no_waits():
    """In here torch raises on an operation that waits for the GPU."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


class Passing(L.LightningModule):
    """Its batches are the labels and scores."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch):
        return {"loss": self.weight.sum(), "labels": batch[0], "scores": batch[1]}

    def validation_step(self, batch):
        assert batch[1].device.type == DEVICE
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class NeverWaiting(TallyCallback):
    def on_train_batch_end(self, *arguments):
        with no_waits():
            super().on_train_batch_end(*arguments)

    def on_validation_batch_end(self, *arguments):
        with no_waits():
            super().on_validation_batch_end(*arguments)


@pytest.mark.parametrize(
    ("template", "labels", "scores"),
    [(TEMPLATE, LABELS, SCORES), (ct.Binary(), LABELS == 0, SCORES[:, 0])],
)
def test_the_callback_counts_every_row_and_never_waits(template, labels, scores):
    callback, rows = NeverWaiting(template, prog_bar=True), loader(labels, scores)
    trainer(callback, accelerator=DEVICE, max_epochs=2).fit(Passing(), rows, rows)
    assert callback.tallies == dict.fromkeys(["train", "val"], filled(template, labels, scores))


def test_on_step():
    callback, history = TallyCallback(TEMPLATE, on_step=True), History()
    fitter = trainer(callback, accelerator=DEVICE, logger=history, log_every_n_steps=1)
    fitter.fit(Passing(), loader())
    wanted = [value_of(slice(at, at + 25)) for at in range(0, 100, 25)]
    assert history.of("train/roc_auc/macro_step") == wanted


def test_a_bad_sanity_batch_is_refused_before_training():
    fitter = trainer(TallyCallback(TEMPLATE), accelerator=DEVICE, num_sanity_val_steps=1)
    with pytest.raises(ct.InputError, match="not a probability"):
        fitter.fit(Passing(), loader(), loader(scores=SCORES + 1))
    assert fitter.global_step == 0


def test_self_log_on_step_and_epoch():
    metrics = TallyMetric(TEMPLATE, "roc_auc/macro"), TallyMetric.collection(TEMPLATE, KEYS)
    model, history = logging_module(L, LABELS, SCORES, *metrics), History()
    fitter = trainer(accelerator=DEVICE, max_epochs=2, logger=history, log_every_n_steps=1)
    fitter.fit(model, DataLoader(range(60), 30), DataLoader(range(60, 100), 16))
    assert history.of("train_step") == [value_of(slice(30)), value_of(slice(30, 60))] * 2
    assert history.of("train_epoch") == [value_of(slice(60))] * 2
    for key in KEYS:
        assert history.of(key) == [value_of(slice(60, 100), key)] * 2


def test_update_never_waits_and_the_values_are_on_the_device():
    metrics = TallyMetric.collection(TEMPLATE, KEYS).to(DEVICE)
    batches = [(scores.to(DEVICE), labels.to(DEVICE)) for labels, scores in loader()]
    with no_waits():
        for batch in batches:
            metrics.update(*batch)
    for key, value in metrics.compute().items():
        assert value.device.type == DEVICE and float(value) == value_of(slice(100), key)


def test_fingerprints_never_wait():
    images, labels = torch.rand(100, 64, 64, device=DEVICE), LABELS.to(DEVICE)
    fingerprints = [Fingerprint([loader()], 2) for _ in range(3)]
    with no_waits():
        for fingerprint, last in zip(fingerprints, [labels, labels, labels.flip(0)], strict=True):
            for each in labels, last:
                fingerprint.add([images, each], {"labels": each})
    first, same, other = (each.digest() for each in fingerprints)
    assert first == same != other
