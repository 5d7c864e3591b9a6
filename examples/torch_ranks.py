"""Evaluate on two ranks, on the CPU, and count every sample once."""

import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import classtally as ct
from classtally.integrations.torch import EvalSampler, all_merge, padding_mask

RANKS = 2


def evaluate(rank: int, store: str) -> None:
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    features, model = torch.randn(1001, 8), torch.nn.Linear(8, 3).requires_grad_(False)
    dataset = TensorDataset(features, (model(features) + 0.3 * torch.randn(1001, 3)).argmax(1))

    tally = ct.Multiclass(["cat", "dog", "fox"], score_type="logit")
    for inputs, labels in DataLoader(dataset, batch_size=64, sampler=EvalSampler(dataset)):
        tally.update(labels, model(inputs))
    total = all_merge(tally)

    # The same, for a loop that keeps DistributedSampler.
    tally.reset()
    loader = DataLoader(dataset, batch_size=64, sampler=DistributedSampler(dataset))
    real = padding_mask(loader)
    for index, (inputs, labels) in enumerate(loader):
        tally.update(labels, model(inputs), mask=real[64 * index : 64 * (index + 1)])
    masked = all_merge(tally)

    if rank == 0:
        print(total.compute())
        print(f"{total.count} rows with EvalSampler, {masked.count} with padding_mask")
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(evaluate, (Path(folder, "store").as_uri(),), nprocs=RANKS)
