"""Dropping the repeats that `DistributedSampler` adds from a data loader's batches."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

from classtally.errors import InputError
from classtally.extras import needs
from classtally.integrations.torch import padding_mask

with needs("torch"):
    from torch.utils.data import BatchSampler, DistributedSampler

_REMEDY = (
    "shard with classtally.integrations.torch.EvalSampler (for training, with drop_last=True in "
    "DistributedSampler), or count the repeats with drop_padding=False"
)


class Padding:
    """Where the repeats lie in the batches that these loaders make together."""

    def __init__(self, loaders: Sequence[Any]) -> None:
        self._real = self._drawn = 0
        self._batch_size: int | None = None
        for loader in loaders:
            batcher = getattr(loader, "batch_sampler", None)
            sampler: Any = getattr(batcher, "sampler", getattr(loader, "sampler", None))
            if not isinstance(sampler, DistributedSampler):
                continue
            # The same answer on every rank, so that all refuse or none does.
            if len(sampler.dataset) >= getattr(sampler, "total_size", 0):  # type: ignore[arg-type]
                continue
            if len(loaders) > 1 or not _keeps_order(batcher):
                cause = "combined loaders" if len(loaders) > 1 else type(batcher).__name__
                raise InputError(
                    f"DistributedSampler repeats samples here, and they cannot be found in the "
                    f"batches of {cause}; {_REMEDY}"
                )
            mask = padding_mask(sampler)
            self._real, self._drawn = int(mask.sum()), mask.size
            self._batch_size = None if batcher is None else batcher.batch_size

    def dropped_from(self, arguments: Mapping[str, Any], index: int) -> Mapping[str, Any] | None:
        """The arguments of `update` for the loader's batch `index`; None if it is all repeats."""
        start = index * (self._batch_size or 1)
        size = min(self._batch_size or 1, self._drawn - start)
        real = self._real - start
        if real >= size:
            return arguments
        if real <= 0:
            return None
        if _length(arguments["labels"]) != size:
            raise InputError(
                f"the last batch has {size} samples, of which DistributedSampler repeated "
                f"{size - real}, but labels does not have {size} entries along its first axis; "
                f"keep the batch axis (class_axis and mask allow that), or {_REMEDY}"
            )
        return {
            name: value[:real] if _length(value) == size else value
            for name, value in arguments.items()
        }


def _keeps_order(batcher: Any) -> bool:
    return batcher is None or getattr(type(batcher), "__iter__", None) is BatchSampler.__iter__


def _length(value: Any) -> int | None:
    is_single = isinstance(value, str) or getattr(value, "ndim", 1) == 0
    return len(value) if isinstance(value, Sized) and not is_single else None
