"""For plain torch: several ranks with each sample counted once, and reducing logits early."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager, suppress
from typing import Any, cast

import numpy as np

from classtally.errors import ClasstallyError, InputError, MergeError, UnavailableError
from classtally.extras import needs
from classtally.inputs.vocabulary import Vocabulary
from classtally.integrations.feeding import check_is_tally
from classtally.kernels import Array
from classtally.loading import from_bytes
from classtally.report.sliced import overall_of
from classtally.tallies.window import AnyTally

with needs("torch"):
    import torch
    import torch.distributed as dist
    from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

    from classtally.devices import sending
    from classtally.devices.transfer import plain

__all__ = ["EvalSampler", "all_merge", "padding_mask", "reduce_scores"]

# With this many rows and distinct scores, two tallies are not equal by chance.
_SCORES_BEYOND_CHANCE = 16


def all_merge[Kind: AnyTally](tally: Kind, group: dist.ProcessGroup | None = None) -> Kind:
    """A new tally with the rows of every rank. With no process group it is a copy.

    Every rank of the group must call it. All get the same result or, if anything fails on any of
    them, the same MergeError.

    Args:
        tally: this rank's rows. It is unchanged.
        group: the ranks to merge; by default all.
    """
    rank, size = rank_and_size(group)
    if size == 1:
        check_is_tally(tally)
        return cast(Kind, tally.copy())
    channel = _Channel(group)
    held: Any = None
    with channel.catching():
        check_is_tally(tally)
        tally.compute()  # All ranks sort at once, and keep that work for the next poll.
        held = tally.copy()
    step = 1
    while step < size and not rank & step:
        if rank + step < size and (theirs := channel.receive(rank + step)) is not None:
            with channel.catching(f"between ranks {rank} and {rank + step}:"):
                _check_rows_differ(held, theirs)
                held.merge(theirs)
        step *= 2
    if rank:
        channel.send(held, rank - step)
    return cast(Kind, channel.broadcast(held))


def reduce_scores(
    tally: AnyTally, labels: Any, scores: torch.Tensor, class_axis: int | None = None
) -> torch.Tensor:
    """Eight numbers for each row of multiclass scores: all that a tally without curves needs.

    `update` does this by itself. Call it where the scores would be gathered or kept first, and
    later pass `classtally.ReducedScores(values)` to `update` beside the same labels.

    Args:
        tally: gives the settings. It is a Multiclass with `bins="off"`, or holds one.
        labels: the true classes.
        scores: as in `update`. The result stays on their device, and nothing waits for it.
        class_axis: where the classes are, in scores with more than two axes.

    >>> import classtally as ct
    >>> tally = ct.Multiclass(50_000, score_type="logit", bins="off", calibration=True)
    >>> labels = torch.tensor([7, 8])
    >>> values = reduce_scores(tally, labels, torch.zeros(2, 50_000))
    >>> tally.update(labels, ct.ReducedScores(values))
    >>> tuple(values.shape), round(tally.compute().perplexity())
    ((2, 8), 50000)
    """
    check_is_tally(tally)
    if not isinstance(scores, torch.Tensor) or not scores.is_floating_point():
        raise InputError("reduce_scores takes scores as a tensor of floats", argument="scores")
    labels, scores = plain("labels", labels), plain("scores", scores)
    vocabulary = Vocabulary(tally.settings.classes, tally.settings.ignored)
    return sending.reduce_scores(tally.settings, vocabulary, labels, scores, class_axis)


class EvalSampler(DistributedSampler[int]):
    """A sampler that gives this rank every n-th sample, in order and with no repeats.

    Args:
        dataset: anything with a length. The ranks' shares of it may differ by one sample.
        group: the ranks that share it; by default all.
    """

    def __init__(self, dataset: Sized, group: dist.ProcessGroup | None = None) -> None:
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
        return rank_and_size(self._group)[0]

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return rank_and_size(self._group)[1]

    def __iter__(self) -> Iterator[int]:
        return iter(_share(self))

    def __len__(self) -> int:
        return len(_share(self))


def padding_mask(sampler: DataLoader[Any] | DistributedSampler[Any]) -> Array:
    """One bool for each sample that this rank draws, for `mask=`: False where it is a repeat.

    Args:
        sampler: a `DistributedSampler` or, better, its `DataLoader`, which is refused if it would
            hand out the repeats in another order.
    """
    loader, sampler = sampler, sampler_of(sampler) or sampler
    if not isinstance(sampler, DistributedSampler):
        raise InputError(
            f"padding_mask needs a DistributedSampler, not a {type(sampler).__name__}; pass the "
            "DataLoader that has one"
        )
    if has_repeats(sampler) and (cause := reordering(loader)):
        raise InputError(f"{cause} hides which samples are repeats; shard with EvalSampler")
    return np.arange(len(sampler)) < len(_share(sampler))


def sampler_of(loader: Any) -> Any:
    """What chooses a loader's samples, if it has such a thing."""
    batcher = getattr(loader, "batch_sampler", None)
    return getattr(batcher, "sampler", getattr(loader, "sampler", None))


def has_repeats(sampler: Any) -> bool:
    """Whether it repeats samples to even out the ranks. All ranks get the same answer."""
    total = getattr(sampler, "total_size", 0)
    return isinstance(sampler, DistributedSampler) and total > len(cast(Sized, sampler.dataset))


def is_unordered(loader: Any) -> bool:
    """Whether a loader hands out each batch as soon as one of several workers has made it."""
    return not getattr(loader, "in_order", True) and loader.num_workers > 1


def reordering(loader: Any) -> str | None:
    """What makes a loader's samples come in another order than its sampler's, if anything."""
    if is_unordered(loader):
        return "in_order=False"
    batcher = getattr(loader, "batch_sampler", None)
    is_plain = batcher is None or getattr(type(batcher), "__iter__", None) is BatchSampler.__iter__
    return None if is_plain else type(batcher).__name__


def _share(sampler: Any) -> range:
    """The places in the whole order that fall to this rank, without padding."""
    return range(sampler.rank, len(sampler.dataset), sampler.num_replicas)


def on_any_rank(is_true: bool, group: dist.ProcessGroup | None) -> bool:
    """Whether it is true on any rank. Every rank of the group must call it."""
    members: Any = dist.group.WORLD if group is None else group
    votes = torch.tensor([int(is_true)], device=_device(members))
    dist.all_reduce(votes, group=members)
    return bool(votes)


def rank_and_size(group: dist.ProcessGroup | None) -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if not (dist.is_available() and dist.is_initialized()):
        return 0, 1
    if dist.get_rank(group) < 0:
        raise InputError(f"rank {dist.get_rank()} is not in this group; use it on its members only")
    return dist.get_rank(group), dist.get_world_size(group)


def _check_rows_differ(ours: Any, theirs: Any) -> None:
    if not (ours.count >= _SCORES_BEYOND_CHANCE and ours.count == theirs.count and ours == theirs):
        return
    reports = ours.history().values() if ours.kind == "window" else [ours.compute()]
    with suppress(UnavailableError):  # Counts alone can be equal by chance.
        curves = (overall_of(each).roc_curve(max_points=100) for each in reports)
        if any(len(curve.thresholds) > _SCORES_BEYOND_CHANCE for curve in curves):
            raise MergeError(
                "both hold the same rows, which would count twice; shard the data set with "
                "EvalSampler, or pass as group= ranks whose rows differ"
            )


class _Channel:
    """Carries tallies between ranks.

    A rank that fails notes its error and still takes part in every exchange, with nothing to send.
    So none waits for ever, and at the end all raise together.
    """

    def __init__(self, group: dist.ProcessGroup | None) -> None:
        self._group: Any = dist.group.WORLD if group is None else group
        self._rank, self._size = rank_and_size(group)
        self._device = _device(cast(dist.ProcessGroup, self._group))
        self._failure, self._cause = "", cast(Exception | None, None)

    @contextmanager
    def catching(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failure:
                what = error if isinstance(error, ClasstallyError) else repr(error)
                self._failure, self._cause = f"{where or f'on rank {self._rank},'} {what}", error

    def send(self, tally: Any, rank: int) -> None:
        body = self._encoded(tally)
        self._pass(dist.send, len(body), rank)
        if self._pass(dist.recv, 0, rank):  # Is there room for it?
            dist.send(body, self._global(rank), self._group)

    def receive(self, rank: int) -> Any:
        body = self._room(self._pass(dist.recv, 0, rank))
        if not self._pass(dist.send, len(body), rank):
            return None
        dist.recv(body, self._global(rank), self._group)
        return self._decoded(body)

    def broadcast(self, tally: Any) -> Any:
        """The first rank's tally, on every rank."""
        body = self._room(0) if self._rank else self._encoded(tally)
        length = self._pass(dist.broadcast, len(body), 0)
        body = self._room(length) if self._rank else body
        self._raise_any_failure()
        dist.broadcast(body, self._global(0), self._group)
        tally = self._decoded(body) if self._rank else tally
        self._raise_any_failure()
        return tally

    def _raise_any_failure(self) -> None:
        first = torch.tensor([self._rank if self._failure else self._size], device=self._device)
        dist.all_reduce(first, dist.ReduceOp.MIN, self._group)
        if (rank := int(first)) < self._size:
            text = self._failure.encode(errors="backslashreplace")
            body = self._tensor(text.ljust(4096)[:4096])
            dist.broadcast(body, self._global(rank), self._group)
            raise MergeError(bytes(body.tolist()).decode(errors="ignore").strip()) from self._cause

    def _pass(self, operation: Any, number: int, rank: int) -> int:
        tensor = torch.tensor([number], device=self._device)
        operation(tensor, self._global(rank), self._group)
        return int(tensor)

    def _global(self, rank: int) -> int:
        return dist.get_global_rank(self._group, rank)

    def _tensor(self, data: bytes) -> torch.Tensor:
        return torch.frombuffer(bytearray(data), dtype=torch.uint8).to(self._device)

    def _room(self, length: int) -> torch.Tensor:
        with self.catching():
            return torch.empty(length, dtype=torch.uint8, device=self._device)
        return torch.empty(0)

    def _encoded(self, tally: Any) -> torch.Tensor:
        with self.catching():
            if not self._failure:
                return self._tensor(tally.to_bytes())
        return torch.empty(0)

    def _decoded(self, body: torch.Tensor) -> Any:
        with self.catching():
            return from_bytes(body.cpu().numpy().tobytes())
        return None


def _device(group: dist.ProcessGroup) -> torch.device:
    """The CPU if the backend can send from it; NCCL needs this rank's GPU."""
    kinds = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    if "cpu" in kinds:
        return torch.device("cpu")
    bound = group.bound_device_id
    return bound or torch.device(kinds[0], torch.get_device_module(kinds[0]).current_device())
