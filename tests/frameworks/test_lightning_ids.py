"""A step may return ids, which only a tally with intervals=True takes."""

import lightning as L
import pytest
import torch
from frameworks.samples import NAMES, filled, three_classes
from torch.utils.data import DataLoader

import classtally as ct
from classtally.integrations.lightning import TallyCallback

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

LABELS, SCORES = map(torch.from_numpy, three_classes(60))


class Lookup(L.LightningModule):
    def validation_step(self, rows):
        return {"labels": LABELS[rows], "scores": SCORES[rows], "ids": rows // 3}


@pytest.mark.parametrize("intervals", [True, False])
def test_ids_are_taken_or_passed_over(intervals):
    template = ct.Multiclass(NAMES, intervals=intervals)
    callback = TallyCallback(template)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = L.Trainer(accelerator="cpu", callbacks=[callback], **quiet)
    (logged,) = trainer.validate(Lookup(), DataLoader(range(60), 8), verbose=False)
    whole = filled(template, LABELS, SCORES, ids=torch.arange(60) // 3 if intervals else None)
    assert callback.tallies["val"] == whole
    expected = pytest.approx(whole.compute().roc_auc().interval()[0]) if intervals else None
    assert logged.get("val/roc_auc/macro/ci_low") == expected
