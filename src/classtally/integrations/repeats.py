"""Keeps a sample from counting twice when several ranks evaluate one data set.

`DistributedSampler` repeats a few samples so that all ranks get equally many, and ranks whose data
is not sharded repeat each other's altogether.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.extras import needs
from classtally.inputs.reduced import ReducedScores
from classtally.integrations.torch import has_repeats, padding_mask, reordering, sampler_of

with needs("torch"):
    import torch
    import torch.distributed as dist

_SAMPLE_SIZE = 1 << 16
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
            if not has_repeats(sampler_of(loader)):
                continue
            if cause := "combined loaders" if len(loaders) > 1 else reordering(loader):
                raise InputError(
                    f"DistributedSampler repeats samples here, and they cannot be found in the "
                    f"batches of {cause}; {_REMEDY}"
                )
            mask = padding_mask(loader)
            self._real, self._drawn = int(mask.sum()), mask.size
            self._batch_size = getattr(getattr(loader, "batch_sampler", None), "batch_size", None)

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
        return {name: _first_samples(value, real, size) for name, value in arguments.items()}


class Fingerprint:
    """Tells whether two ranks got the same batches from these loaders.

    It takes in the first batch, and then only labels, since inputs are large. Tensors are reduced
    where they lie and read at the end, so that no step waits for a device.
    """

    def __init__(self, loaders: Sequence[Any], world_size: int) -> None:
        shares = {getattr(sampler_of(loader), "num_replicas", 1) for loader in loaders}
        self._is_sharded = world_size == 1 or world_size in shares
        self._digest = b""
        self._samples: list[torch.Tensor] = []  # of the first batch's tensors
        self._checksum: Any = 0  # of all labels that are tensors

    def add(self, batch: Any, arguments: Mapping[str, Any]) -> None:
        if self._is_sharded:
            return
        labels, digest = arguments["labels"], hashlib.sha256(self._digest)
        for piece in _pieces(labels if self._digest else [batch, arguments]):
            if isinstance(piece, bytes):
                digest.update(piece)
            elif not self._digest:
                self._samples.append(_sample(piece))
        self._digest = digest.digest()
        for piece in _pieces(labels):
            if isinstance(piece, torch.Tensor):
                factors = _scattered(piece.numel(), piece.device)
                self._checksum = (
                    31 * self._checksum + ((piece.flatten().long() + 1) * factors).sum()
                )

    def digest(self) -> bytes:
        """Empty if the ranks are known to differ, or if there was no batch."""
        digest = hashlib.sha256(self._digest + str(int(self._checksum)).encode())
        for sample in self._samples:
            digest.update(sample.cpu().double().numpy().tobytes())
        return self._digest and digest.digest()

    def repeats_earlier_rank(self) -> bool:
        """Every rank must call it."""
        ours, digests = self.digest(), [b""] * dist.get_world_size()
        dist.all_gather_object(digests, ours)
        return bool(ours) and ours in digests[: dist.get_rank()]


def _scattered(count: int, device: torch.device) -> torch.Tensor:
    """Large numbers with no pattern, the same on every rank."""
    numbers = torch.arange(1, count + 1, device=device) * 2654435761
    return numbers ^ (numbers // 8192)


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    """A copy of its values, or of a scattering of them if they are many."""
    flat = tensor.flatten()
    if len(flat) <= _SAMPLE_SIZE:
        return flat.clone()
    return flat.index_select(0, _scattered(_SAMPLE_SIZE, flat.device) % len(flat))


def _pieces(value: Any) -> Iterator[bytes | torch.Tensor]:
    """The tensors, and the bytes of the arrays, numbers and text, in nested lists and dicts."""
    if isinstance(value, torch.Tensor):
        if value.layout == torch.strided and not (value.is_nested or value.is_complex()):
            yield value.detach()
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _pieces(item)
    elif hasattr(value, "__array__") or isinstance(value, str | int | float):
        array = np.asarray(value)
        yield repr(array.tolist()).encode() if array.dtype == object else array.tobytes()


def _first_samples(value: Any, count: int, size: int) -> Any:
    """An argument for a batch of `size` samples, cut to `count`. One value for all stays whole."""
    if isinstance(value, Mapping):  # the columns of `by`
        return {name: _first_samples(each, count, size) for name, each in value.items()}
    if isinstance(value, ReducedScores):
        return ReducedScores(_first_samples(value.values, count, size))
    return value[:count] if _length(value) == size else value


def _length(value: Any) -> int | None:
    is_single = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return len(value) if isinstance(value, Sized) and not is_single else None
