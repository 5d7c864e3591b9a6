"""Merging tallies across `torch.distributed` ranks, and sharding without repeats."""

from collections.abc import Iterator, Sized
from typing import Any, cast

import numpy as np

from classtally.errors import ClasstallyError, InputError, MergeError
from classtally.extras import needs
from classtally.integrations.feeding import TallyKind, check_is_tally
from classtally.kernels import Array
from classtally.loading import from_bytes

with needs("torch"):
    import torch
    import torch.distributed as dist
    from torch.utils.data import DistributedSampler

__all__ = ["EvalSampler", "all_merge", "padding_mask"]


def all_merge(tally: TallyKind, group: "dist.ProcessGroup | None" = None) -> TallyKind:
    """A new tally with the rows of every rank. The local one is unchanged.

    Every rank of the group must call it, and all get the same result or the same MergeError.
    With no process group it is a copy.
    """
    rank, size = _place(group)
    if size == 1:
        check_is_tally(tally)
        return cast(TallyKind, tally.copy())
    wire = _Wire(group)
    # A rank that fails keeps its place in the tree and passes the error on, so that none hangs.
    held: Any
    try:
        check_is_tally(tally)
        tally.compute()  # All ranks sort at once, and keep that work for the next poll.
        held = tally.copy()
    except InputError as error:
        held = MergeError(f"on rank {rank}, {error}")
    step = 1
    while step < size and not rank & step:
        if rank + step < size:
            held = _joined(held, wire.receive(rank + step), f"ranks {rank} and {rank + step}")
        step *= 2
    if rank:
        wire.send(held, rank - step)
    held = wire.broadcast(held if rank == 0 else None)
    if isinstance(held, ClasstallyError):
        raise held
    return cast(TallyKind, held)


class EvalSampler(DistributedSampler[int]):
    """This rank's share of a data set, in order. Shares may differ by one: none is padded."""

    def __init__(self, dataset: Sized, group: "dist.ProcessGroup | None" = None) -> None:
        if not isinstance(dataset, Sized):
            raise InputError(
                f"EvalSampler needs a data set with a length, and {type(dataset).__name__} has "
                "none; let an iterable data set yield only its own rank's samples"
            )
        # It is a DistributedSampler only so that Lightning does not shard it a second time.
        self.dataset: Any = dataset
        self.epoch, self.shuffle, self.drop_last = 0, False, False
        self._group = group

    # Looked up on use, since a loader is often built before the process group.
    @property
    def rank(self) -> int:  # type: ignore[override]
        return _place(self._group)[0]

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return _place(self._group)[1]

    def __iter__(self) -> Iterator[int]:
        return iter(_share(self))

    def __len__(self) -> int:
        return len(_share(self))


def padding_mask(sampler: DistributedSampler[Any]) -> Array:
    """One bool for each sample that this rank draws, for `mask=`: False where it is a repeat."""
    if not isinstance(sampler, DistributedSampler):
        raise InputError(
            f"padding_mask takes a DistributedSampler, not {type(sampler).__name__}; pass "
            "loader.sampler"
        )
    return np.arange(len(sampler)) < len(_share(sampler))


def _share(sampler: Any) -> range:
    """The places in the whole order that fall to this rank, without padding."""
    return range(sampler.rank, len(sampler.dataset), sampler.num_replicas)


def _place(group: "dist.ProcessGroup | None") -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if not (dist.is_available() and dist.is_initialized()):
        return 0, 1
    if dist.get_rank(group) < 0:
        raise InputError(f"rank {dist.get_rank()} is not in this group; use it on its members only")
    return dist.get_rank(group), dist.get_world_size(group)


def _joined(ours: Any, theirs: Any, who: str) -> Any:
    """Our tally with their rows added, or else the first error."""
    for each in (ours, theirs):
        if isinstance(each, ClasstallyError):
            return each
    try:
        ours.merge(from_bytes(theirs))
    except ClasstallyError as error:
        return MergeError(f"between {who}: {error}")
    return ours


class _Wire:
    """Carries a tally or an error between ranks: its length and kind, then its bytes."""

    def __init__(self, group: "dist.ProcessGroup | None") -> None:
        self._group: Any = dist.group.WORLD if group is None else group
        self._device = _device(cast(dist.ProcessGroup, self._group))

    def send(self, held: Any, rank: int) -> None:
        for tensor in self._pack(held):
            dist.send(tensor, dist.get_global_rank(self._group, rank), self._group)

    def receive(self, rank: int) -> bytes | MergeError:
        source = dist.get_global_rank(self._group, rank)
        return self._unpack(lambda tensor: dist.recv(tensor, source, self._group))

    def broadcast(self, held: Any) -> Any:
        """What the first rank holds; the others pass None."""
        source = dist.get_global_rank(self._group, 0)
        if held is None:
            got = self._unpack(lambda tensor: dist.broadcast(tensor, source, self._group))
            return from_bytes(got) if isinstance(got, bytes) else got
        for tensor in self._pack(held):
            dist.broadcast(tensor, source, self._group)
        return held

    def _pack(self, held: Any) -> tuple[torch.Tensor, torch.Tensor]:
        failed = isinstance(held, ClasstallyError)
        data = str(held).encode(errors="backslashreplace") if failed else held.to_bytes()
        body = torch.frombuffer(bytearray(data), dtype=torch.uint8)
        return torch.tensor([len(data), failed], device=self._device), body.to(self._device)

    def _unpack(self, fill: Any) -> bytes | MergeError:
        header = torch.empty(2, dtype=torch.int64, device=self._device)
        fill(header)
        length, failed = header.tolist()
        body = torch.empty(length, dtype=torch.uint8, device=self._device)
        fill(body)
        data = body.cpu().numpy().tobytes()
        return MergeError(data.decode()) if failed else data


def _device(group: "dist.ProcessGroup") -> torch.device:
    """The CPU if the backend can send from it; NCCL needs this rank's GPU."""
    kinds = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    if "cpu" in kinds:
        return torch.device("cpu")
    bound = group.bound_device_id
    return bound or torch.device(kinds[0], torch.get_device_module(kinds[0]).current_device())
