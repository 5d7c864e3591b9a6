"""Seeded predictions of a fair model, as torch tensors."""

from dataclasses import dataclass, replace

import torch

import classtally as ct


@dataclass
class Data:
    task: str
    classes: int
    labels: torch.Tensor
    scores: torch.Tensor
    weights: torch.Tensor | None = None

    def batches(self, size: int | None) -> list[tuple[torch.Tensor, torch.Tensor]]:
        size = size or len(self.labels)
        return list(zip(self.labels.split(size), self.scores.split(size), strict=True))

    def tally(self, **settings):
        if self.task == "binary":
            return ct.Binary(**settings)
        kind = ct.Multiclass if self.task == "multiclass" else ct.Multilabel
        return kind(self.classes, **settings)

    def probabilities(self) -> Data:
        softmax = self.task == "multiclass"
        return replace(self, scores=self.scores.softmax(1) if softmax else self.scores.sigmoid())


def logits(task: str, rows: int, classes: int = 1, rate: float = 0.3, seed: int = 0) -> Data:
    """`rate` is the share of positives, for binary and multilabel."""
    generator = torch.Generator().manual_seed(seed)
    shape = (rows,) if task == "binary" else (rows, classes)
    noise = torch.randn(shape, generator=generator)
    if task == "multiclass":
        labels = (torch.randperm(rows, generator=generator) % classes).contiguous()
        noise[torch.arange(rows), labels] += 2
        return Data(task, classes, labels, noise)
    labels = (torch.rand(shape, generator=generator) < rate).long()
    return Data(task, classes, labels, noise + 1.5 * labels - 1)


def probabilities(task: str, rows: int, classes: int = 1, rate: float = 0.3, seed: int = 0) -> Data:
    return logits(task, rows, classes, rate, seed).probabilities()
