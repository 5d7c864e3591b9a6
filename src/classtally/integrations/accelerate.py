"""Evaluation with Accelerate, whose prepared loaders repeat samples to even out the ranks."""

from collections.abc import Iterator
from typing import Any

from classtally.errors import InputError
from classtally.extras import needs

with needs("accelerate"):
    from accelerate.data_loader import (
        BatchSamplerShard,
        DataLoaderDispatcher,
        DataLoaderShard,
        IterableDatasetShard,
    )
    from accelerate.utils import find_batch_size
    from torch.utils.data import BatchSampler

from classtally.integrations.torch import is_unordered

__all__ = ["unpadded"]

_ALL, _NONE = slice(None), slice(0)


def unpadded(loader: Any) -> Iterator[tuple[Any, slice]]:
    """Each batch of a loader, with the slice of its samples that are not repeats.

    Every rank still gets every batch whole, so a sharded model stays in step. Nothing is gathered,
    and nothing waits for the device.

    Args:
        loader: what `accelerator.prepare` made of a `DataLoader`.

    Example::

        for (inputs, labels), real in unpadded(loader):
            tally.update(labels[real], model(inputs)[real])
        total = all_merge(tally)
    """
    if isinstance(loader, DataLoaderDispatcher):
        return ((batch, _of_dispatched(loader, batch)) for batch in loader)
    if not isinstance(loader, DataLoaderShard):
        raise InputError(
            f"loader is a {type(loader).__name__}; pass what accelerator.prepare(loader) returns"
        )
    last = _of_last_batch(loader)
    return ((batch, last if loader.end_of_dataloader else _ALL) for batch in loader)


def _of_dispatched(loader: Any, batch: Any) -> slice:
    """The first rank reads for all. At the end, `remainder` is how many samples it had left."""
    if not loader.end_of_dataloader:
        return _ALL
    return slice(max(loader.remainder - loader.state.process_index * find_batch_size(batch), 0))


def _of_last_batch(loader: Any) -> slice:
    """The loader's own `remainder` will not do: it is wrong if the sampler draws a subset."""
    if isinstance(loader.dataset, IterableDatasetShard) and not loader.dataset.drop_last:
        raise InputError(
            "with dispatch_batches=False, Accelerate does not say which samples of an iterable "
            "data set are repeats; leave dispatch_batches out"
        )
    shard = loader.sampler if isinstance(loader.sampler, BatchSampler) else loader.batch_sampler
    while shard is not None and not isinstance(shard, BatchSamplerShard):
        shard = getattr(shard, "batch_sampler", None)  # skip_first_batches wraps it.
    if shard is None or shard.drop_last or not shard.even_batches:
        return _ALL
    batches, rank, ranks = shard.batch_sampler, shard.process_index, shard.num_processes
    is_plain = type(batches).__iter__ is BatchSampler.__iter__
    if is_unordered(loader) or not (is_plain or shard.batch_size is None):
        cause = "in_order=False" if is_unordered(loader) else type(batches).__name__
        raise InputError(
            f"{cause} hides which samples are repeats; prepare the loader with "
            "DataLoaderConfiguration(even_batches=False), which adds none"
        )
    if shard.batch_size is None:  # Batches of many sizes are repeated whole.
        return _NONE if 0 < len(batches) % ranks <= rank else _ALL
    size = shard.batch_size // ranks if shard.split_batches else shard.batch_size
    left = len(batches.sampler) % (size * ranks)
    return slice(max(left - rank * size, 0)) if left else _ALL
