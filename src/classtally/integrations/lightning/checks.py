"""What in a Trainer's set-up can go wrong beside a tally."""

from collections.abc import Iterator
from typing import Any

from classtally.errors import InputError
from classtally.integrations.lightning.package import CombinedLoader, Trainer
from classtally.integrations.torch import EvalSampler


def watchers(trainer: Trainer) -> Iterator[tuple[Any, str | None]]:
    """The callbacks and schedulers that may act on a logged value, each with that value's key."""
    savers = [each for each in trainer.checkpoint_callbacks if getattr(each, "save_top_k", 1)]
    for callback in *savers, *trainer.early_stopping_callbacks:
        yield callback, getattr(callback, "monitor", None)
    for config in trainer.lr_scheduler_configs:
        yield config.scheduler, config.monitor


def refuse_uneven_training(trainer: Trainer) -> None:
    """DDP would wait for ever on a rank that has run out of batches."""
    loaders = CombinedLoader(trainer.train_dataloader).flattened
    if not any(isinstance(getattr(each, "sampler", None), EvalSampler) for each in loaders):
        return
    batches = trainer.num_training_batches
    differs = trainer.strategy.broadcast(batches) != batches
    if trainer.strategy.reduce_boolean_decision(differs, all=False):
        raise InputError(
            "EvalSampler gives the ranks different numbers of training batches, on which DDP "
            "hangs; keep it for validation and test, and train with DistributedSampler"
        )
