"""Train with Lightning; keep the best checkpoint, and stop early, by macro average precision."""

import tempfile

import lightning as L
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset

import classtally as ct
from classtally.integrations.lightning import TallyCallback


class Classifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 3)

    def training_step(self, batch):
        inputs, labels = batch
        logits = self.layer(inputs)
        loss = torch.nn.functional.cross_entropy(logits, labels)
        return {"loss": loss, "labels": labels, "scores": logits}

    def validation_step(self, batch):
        inputs, labels = batch
        return {"labels": labels, "scores": self.layer(inputs)}

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.05)


def loader(rows: int) -> DataLoader:
    features = torch.randn(rows, 8)
    labels = (features[:, :3] + 0.5 * torch.randn(rows, 3)).argmax(1)
    return DataLoader(TensorDataset(features, labels), batch_size=64)


if __name__ == "__main__":
    L.seed_everything(0)
    metrics = TallyCallback(ct.Multiclass(["cat", "dog", "fox"], score_type="logit"))
    watched = {"monitor": "val/average_precision/macro", "mode": "max"}
    with tempfile.TemporaryDirectory() as folder:
        callbacks = [metrics, ModelCheckpoint(folder, **watched), EarlyStopping(**watched)]
        trainer = L.Trainer(
            max_epochs=10, devices=1, callbacks=callbacks, logger=False, enable_progress_bar=False
        )
        trainer.fit(Classifier(), loader(1000), loader(301))
    print(metrics.tallies["val"].compute())
    print(f"{metrics.tallies['val'].count} rows")
