"""Accelerate's prepared loaders, with each sample counted once."""

from itertools import product

import pytest
import torch
from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches
from accelerate.data_loader import prepare_data_loader
from frameworks.ranks import on_ranks
from frameworks.samples import NAMES, filled, three_classes
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, TensorDataset

import classtally as ct
from classtally.integrations.accelerate import unpadded
from classtally.integrations.torch import all_merge

LABELS, SCORES = map(torch.from_numpy, three_classes(101))
TEMPLATE = ct.Multiclass(NAMES)


class Stream(IterableDataset):
    def __iter__(self):
        return zip(SCORES, LABELS, strict=True)


class Reversed(BatchSampler):
    def __iter__(self):
        return reversed(list(super().__iter__()))


def real_samples(loader, ranks, skip=0, **options):
    """Those of all ranks, whose shards are made here in turn."""
    found = []
    for rank in range(ranks):
        shard = prepare_data_loader(loader, num_processes=ranks, process_index=rank, **options)
        for batch, real in unpadded(skip_first_batches(shard, skip) if skip else shard):
            found += batch[real].tolist()
    return sorted(found)


@pytest.fixture(scope="module", autouse=True)
def _accelerator():
    Accelerator(cpu=True)


@pytest.mark.parametrize(("split", "even"), [*product([False, True], repeat=2)])
def test_every_length_on_any_number_of_ranks(split, even):
    for ranks, length in product([1, 2, 3], range(1, 38)):
        loader = DataLoader(range(length), 6)
        found = real_samples(loader, ranks, split_batches=split, even_batches=even)
        assert found == [*range(length)]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"batch_size": 4, "sampler": range(10, 21)}, range(10, 21)),
        ({"batch_size": 4, "drop_last": True}, range(96)),
        ({"batch_sampler": [[0], [1, 2, 3], [4, 5]]}, range(6)),
        ({"batch_sampler": [[0], [1, 2, 3], [4, 5], [6]]}, range(7)),
    ],
)
def test_other_samplers(options, wanted):
    assert real_samples(DataLoader(range(101), **options), 2) == [*wanted]


def test_a_data_set_that_is_read_by_batches():
    loader = DataLoader(torch.arange(101), None, sampler=BatchSampler(range(101), 16, False))
    assert real_samples(loader, 2) == [*range(101)]


def test_a_resumed_loader():
    assert real_samples(DataLoader(range(101), 16), 2, skip=2) == [*range(64, 101)]


@pytest.mark.parametrize(
    ("loader", "message"),
    [
        (DataLoader(Stream(), 16), "leave dispatch_batches out"),
        (DataLoader(range(9), batch_sampler=Reversed(range(9), 4, False)), "Reversed hides"),
        (DataLoader(range(9), 4, num_workers=2, in_order=False), "in_order=False hides"),
    ],
)
def test_repeats_that_cannot_be_found_are_refused(loader, message):
    with pytest.raises(ct.InputError, match=message):
        real_samples(loader, 2, dispatch_batches=False)


def test_a_loader_that_is_not_prepared_is_refused():
    with pytest.raises(ct.InputError, match=r"accelerator.prepare\(loader\)"):
        unpadded(DataLoader(range(9)))


def two_ranks(rank, folder):
    seen, dataset = {}, TensorDataset(SCORES, LABELS)
    for name, loader, options in [
        ("plain", DataLoader(dataset, 16), {}),
        ("shuffled", DataLoader(dataset, 16, shuffle=True), {}),
        ("split", DataLoader(dataset, 16), {"split_batches": True}),
        ("dispatched", DataLoader(dataset, 16), {"dispatch_batches": True}),
        ("dispatched, one left", DataLoader(dataset, 10), {"dispatch_batches": True}),
        ("stream", DataLoader(Stream(), 16), {}),
        ("split stream", DataLoader(Stream(), 16), {"split_batches": True}),
    ]:
        accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**options))
        loader = accelerator.prepare(loader)
        for _ in range(2):
            tally, padded, gathered = (TEMPLATE.empty_like() for _ in range(3))
            for (scores, labels), real in unpadded(loader):
                tally.update(labels[real], scores[real])
                padded.update(labels, scores)
                gathered.update(*accelerator.gather_for_metrics((labels, scores)))
        seen[name] = all_merge(tally), all_merge(padded).count, gathered
    return seen


def test_two_ranks_count_each_sample_once(tmp_path):
    wanted = filled(TEMPLATE, LABELS, SCORES)
    for seen in on_ranks(2, two_ranks, tmp_path):
        assert seen["plain"] == (wanted, 128, wanted)
        for name, (total, padded, _) in seen.items():
            assert total == wanted and padded > 101, name
