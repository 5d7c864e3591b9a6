"""The callback and the metric add no wait for a device, unless a step's value is asked for."""

from types import SimpleNamespace

import pytest
import torch
from frameworks.samples import filled, three_classes
from support.devices import LAZY, Traffic, on
from torch.utils.data import DataLoader, DistributedSampler
from torchmetrics import MetricCollection

import classtally as ct
from classtally.integrations.lightning import TallyCallback, TallyMetric
from classtally.integrations.repeats import Fingerprint

LABELS, SCORES = map(torch.from_numpy, three_classes(40))
TEMPLATE = ct.Multiclass(3)
KEYS = ["accuracy", "roc_auc/macro"]


def batches(*tensors):
    return [[on(LAZY, each[at : at + 10]) for each in tensors] for at in range(0, 40, 10)]


def validation(callback, outputs, loader=None):
    """The waits of its steps. No Trainer takes `lazy`, so this calls the hooks as one would."""
    strategy = SimpleNamespace(reduce_boolean_decision=lambda decision, all: decision)
    trainer = SimpleNamespace(val_dataloaders=loader or DataLoader(range(40), 10))
    trainer.sanity_checking, trainer.strategy = False, strategy
    module = SimpleNamespace(trainer=trainer, log=lambda *arguments, **named: None)
    callback.on_validation_epoch_start(trainer, module)
    with Traffic() as traffic:
        for index, output in enumerate(outputs):
            callback.on_validation_batch_end(trainer, module, output, output, index)
    callback.on_validation_epoch_end(trainer, module)
    return traffic.waits


@pytest.mark.parametrize("form", [tuple, lambda pair: {"labels": pair[0], "scores": pair[1]}])
@pytest.mark.parametrize(
    ("template", "labels", "scores"),
    [(TEMPLATE, LABELS, SCORES), (ct.Binary(), LABELS == 0, SCORES[:, 0])],
)
def test_the_callback_never_waits(form, template, labels, scores):
    callback = TallyCallback(template, prog_bar=True)
    assert validation(callback, [*map(form, batches(labels, scores))]) == []
    assert callback.tallies["val"] == filled(template, labels, scores)


def test_nor_does_it_to_drop_the_padding():
    loader = DataLoader(range(79), 10, sampler=DistributedSampler(range(79), 2, 1))
    callback = TallyCallback(TEMPLATE)
    assert validation(callback, batches(LABELS, SCORES), loader) == []
    assert callback.tallies["val"] == filled(TEMPLATE, LABELS[:39], SCORES[:39])


def test_a_pair_of_zeros_and_ones_is_still_refused():
    with pytest.raises(ct.InputError, match="either half could be the labels"):
        validation(TallyCallback(ct.Binary()), batches(LABELS == 0, SCORES[:, 0].round()))


def test_fingerprints_never_wait_and_tell_ranks_apart():
    def digest(inputs, labels):
        fingerprint, given = Fingerprint([DataLoader(range(40))], 2), batches(inputs, labels)
        with Traffic() as traffic:
            for batch in given:
                fingerprint.add(batch, {"labels": batch[1]})
        assert traffic.waits == []
        return fingerprint.digest()

    images, swapped = torch.rand(40, 128, 128), LABELS.clone()
    swapped[-2:] = torch.tensor([0, 1])
    digests = [digest(images, LABELS), digest(images.flip(1), LABELS), digest(images, swapped)]
    swapped[-2:] = torch.tensor([1, 0])
    assert len({*digests, digest(images, swapped)}) == 4
    assert digest(images.clone(), LABELS) == digests[0]


@pytest.mark.parametrize(
    "build",
    [
        lambda: TallyMetric.collection(TEMPLATE, KEYS),
        lambda: MetricCollection({key: TallyMetric(TEMPLATE, key) for key in KEYS}),
    ],
)
def test_update_never_waits(build):
    alone, several = TallyMetric(TEMPLATE, "accuracy").to(LAZY), build().to(LAZY)
    given = batches(SCORES, LABELS)
    with Traffic() as traffic:
        for batch in given:
            alone.update(*batch)
            several.update(*batch)
            members = [several[key] for key in KEYS]  # as for self.log
    assert traffic.waits == []
    for metric in alone, *members:
        assert metric.tally == filled(TEMPLATE, LABELS, SCORES)
        assert metric.compute().device.type == LAZY


def test_forward_gives_the_value_of_a_devices_batch():
    metric = TallyMetric(TEMPLATE, "roc_auc/macro")
    for scores, labels in batches(SCORES, LABELS):
        wanted = filled(TEMPLATE, labels.cpu(), scores.cpu()).compute().roc_auc()
        assert float(metric(scores, labels)) == pytest.approx(wanted.value)
    assert metric.tally == filled(TEMPLATE, LABELS, SCORES)
