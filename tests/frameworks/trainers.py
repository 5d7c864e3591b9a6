"""A quiet Lightning Trainer, and what the tests give it."""

import lightning as L
import pytorch_lightning as pl
import torch
from lightning.pytorch.loggers import Logger


def trainer(*callbacks, ranks=1, package=L, **options):
    savers = L.pytorch.callbacks.Checkpoint, pl.callbacks.Checkpoint
    usual = {
        "accelerator": "cpu",
        "logger": False,
        "enable_checkpointing": any(isinstance(each, savers) for each in callbacks),
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "max_epochs": 1,
        "strategy": "ddp" if ranks > 1 else "auto",
    }
    return package.Trainer(devices=ranks, callbacks=list(callbacks), **usual | options)


class History(Logger):
    """Keeps all that a logger is given."""

    name, version = "history", 0

    def __init__(self):
        super().__init__()
        self.entries = []

    def log_metrics(self, metrics, step=None):
        self.entries.append(metrics)

    def log_hyperparams(self, params):
        pass

    def of(self, key):
        return [entry[key] for entry in self.entries if key in entry]


def logging_module(package, labels, scores, train_metric, val_metrics):
    """A module in the style of torchmetrics' own docs. Its samples are row numbers."""

    class Module(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))
            self.register_buffer("labels", labels, persistent=False)
            self.register_buffer("scores", scores, persistent=False)
            self.train_metric, self.val_metrics = train_metric, val_metrics

        def training_step(self, rows):
            self.train_metric(self.scores[rows], self.labels[rows])
            self.log("train", self.train_metric, on_step=True, on_epoch=True)
            return self.weight.sum()

        def validation_step(self, rows):
            self.val_metrics.update(self.scores[rows], self.labels[rows])
            self.log_dict(self.val_metrics)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    return Module()
