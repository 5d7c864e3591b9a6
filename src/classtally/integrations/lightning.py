"""A Lightning callback that logs each epoch's metrics, from what the steps return."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from classtally.errors import InputError
from classtally.extras import needs
from classtally.inputs.arrays import as_array
from classtally.integrations.feeding import check_is_tally, update_arguments
from classtally.integrations.logged import LoggedMetrics
from classtally.report.flat import Metrics
from classtally.tallies.window import AnyTally

with needs("lightning"):
    import torch.distributed as dist
    from lightning.pytorch import Callback, LightningModule, Trainer
    from lightning.pytorch.utilities import CombinedLoader, rank_zero_warn

from classtally.integrations.repeats import Fingerprint, Padding
from classtally.integrations.torch import EvalSampler, all_merge

__all__ = ["TallyCallback"]

_STEPS = {"train": "training_step", "val": "validation_step", "test": "test_step"}
_REMEDY = 'return {"labels": ..., "scores": ...} from it, pass select=, or leave it out of stages='


class _Epoch:
    """One rank's tallies for one pass over a stage's loaders."""

    def __init__(self, template: AnyTally, loaders: Any, world_size: int) -> None:
        self.loaders = CombinedLoader(loaders).flattened
        self.tallies: list[Any] = [template.empty_like() for _ in self.loaders]
        self.paddings: dict[int | None, Padding] = {}
        self.fingerprints = [Fingerprint([loader], world_size) for loader in self.loaders]
        self.is_fed = False
        self.is_partial = False  # whether it resumed from a checkpoint that lacked earlier batches
        self.has_pairs = self.has_fractions = False  # only fractions tell scores from labels
        self.is_combined = False  # whether the loaders' batches come together, as one
        self._first_batch: int | None = None
        self.next_batch = 0

    def place_in_loader(self, batch: int) -> int:
        """After a checkpoint Lightning counts on, but a loader that has no state starts over."""
        if self._first_batch is None:
            resumes = all(hasattr(loader, "load_state_dict") for loader in self.loaders)
            self._first_batch = 0 if resumes else batch
        return batch - self._first_batch

    def named(self, labels: Any, scores: Any) -> dict[str, Any]:
        """A step's pair as arguments of `update`. It notes whether the order is beyond doubt."""
        if not self.has_fractions and (values := as_array("scores", scores)).size:
            self.has_pairs, self.has_fractions = True, bool(((values != 0) & (values != 1)).any())
        return {"labels": labels, "scores": scores}

    def padding(self, loader: int | None) -> Padding:
        """Of one loader; None stands for all of them, whose batches come together."""
        if loader not in self.paddings:
            loaders = self.loaders if loader is None else [self.loaders[loader]]
            self.paddings[loader] = Padding(loaders)
        return self.paddings[loader]


class TallyCallback(Callback):
    """Tallies each epoch over all ranks, and logs it under keys like "val/roc_auc/macro".

    A step returns `(labels, scores)`, or a dict of `update`'s arguments; other keys are passed
    over. Training is tallied only if its step returns them. Ranks that get the same batches count
    as one.

    Args:
        tally: gives the settings. Its rows are not counted, and it is never changed.
        stages: some of "train", "val" and "test".
        select: makes that pair or dict from `(outputs, batch)`, if the step returns other things.
        prefix: starts every key. Several of these callbacks need one each.
        metrics: the Metrics and keys to log, as in `Report.to_dict`; by default the usual ones.
        per_class: also log each class's values.
        drop_padding: leave out the repeats with which `DistributedSampler` evens out the ranks.

    Attributes:
        tallies: the last finished epoch of each stage, by "val", "val/dataloader_idx_1" and so on.
    """

    def __init__(
        self,
        tally: AnyTally,
        *,
        stages: str | Iterable[str] = ("train", "val", "test"),
        select: Callable[[Any, Any], Any] | None = None,
        prefix: str = "",
        metrics: Metrics | None = None,
        per_class: bool = False,
        drop_padding: bool = True,
    ) -> None:
        check_is_tally(tally)
        self._stages = (stages,) if isinstance(stages, str) else tuple(stages)
        if not self._stages or not _STEPS.keys() >= set(self._stages):
            raise InputError(f'stages must be some of "train", "val" and "test", not {stages!r}')
        self._template = tally.empty_like()
        self._arguments = update_arguments(tally)
        self._select, self._prefix = select, prefix
        self._logged, self._drop_padding = LoggedMetrics(tally, per_class, metrics), drop_padding
        self.tallies: dict[str, Any] = {}
        self._epochs: dict[str, _Epoch] = {}
        self._restored: dict[str, Any] = {}
        self._world_size = 1
        self._is_failing = self._is_resuming = self._has_named_keys = False

    @property
    def state_key(self) -> str:
        return self._generate_state_key(prefix=self._prefix)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._world_size, self._is_failing = trainer.world_size, False
        if self._world_size > 1 and not dist.is_initialized():
            raise InputError(
                f"{type(trainer.strategy).__name__} does not use torch.distributed, so its ranks "
                "cannot be merged; use a DDP strategy, or one device"
            )
        if stage == "fit":
            self._epochs, self._restored = {}, {}

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        ours = rf"{re.escape(self._prefix)}(?:{'|'.join(self._stages)})/(.+?)(/dataloader_idx_\d+)?"
        for watcher, monitor in _watchers(trainer):
            found, mode = re.fullmatch(ours, monitor or ""), getattr(watcher, "mode", "")
            if found and mode in ("max", "min"):
                self._logged.check_mode(found[1], mode, type(watcher).__name__, 'mode="{mode}"')

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _refuse_uneven_training(trainer)
        self._is_resuming = trainer.fit_loop.total_batch_idx >= 0
        validation = trainer.fit_loop.epoch_loop.val_loop
        if validation.restarted_mid_evaluation and "val" in self._stages:
            # Lightning would start the loader over, yet take only as many batches as were left.
            validation.batch_progress.reset_on_run()
        if self._restored and "train" in self._stages:
            epoch = self._open("train", trainer.train_dataloader)
            epoch.is_fed, epoch.next_batch = True, self._restored["next_batch"]
            # Every rank restores the rows of all ranks, so only one may keep them.
            if trainer.is_global_zero and self._restored["tally"]:
                epoch.tallies[0].load_state_dict(self._restored["tally"])

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        # A resumed fit may begin an epoch with no call of on_train_epoch_start.
        if batch_idx == 0 or "train" not in self._epochs:
            self._open("train", trainer.train_dataloader)
        self._feed("train", outputs, batch, batch_idx, None)
        epoch = self._epochs["train"]
        epoch.is_partial |= self._is_resuming and batch_idx > epoch.next_batch
        epoch.next_batch, self._is_resuming = batch_idx + 1, False

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epoch = self._epochs.get("train")
        if epoch and epoch.is_fed and epoch.is_partial:
            self.tallies.pop("train", None)
            warnings.warn(
                "this epoch has no training metrics, as the checkpoint lacked its earlier batches; "
                "resume from one that ModelCheckpoint saved",
                stacklevel=1,
            )
        elif epoch and epoch.is_fed:
            self._publish("train", epoch, pl_module)
        # An epoch that max_steps cut short stays, since a checkpoint resumes in the middle of it.
        if trainer.is_last_batch:
            self._epochs.pop("train", None)

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("val", trainer.val_dataloaders)

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int | None = None,
    ) -> None:
        self._feed("val", outputs, batch, batch_idx, dataloader_idx)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epoch = self._epochs.pop("val")
        # Sanity batches are fed, so that a mistake shows before training, and then forgotten.
        if not trainer.sanity_checking:
            self._publish("val", epoch, pl_module)

    def on_test_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("test", trainer.test_dataloaders)

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int | None = None,
    ) -> None:
        self._feed("test", outputs, batch, batch_idx, dataloader_idx)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._publish("test", self._epochs.pop("test"), pl_module)

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self._is_failing = True

    def state_dict(self) -> dict[str, Any]:
        """The training epoch so far, of all ranks, since only the first rank's state is saved."""
        epoch = self._epochs.get("train")
        if not (epoch and epoch.is_fed):
            return {}
        # After a failure the other ranks may never answer.
        if epoch.is_partial or (self._is_failing and self._world_size > 1):
            return {"tally": None, "next_batch": 0}
        return {"tally": self._merged(epoch, 0).state_dict(), "next_batch": epoch.next_batch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._restored = state_dict

    def _open(self, stage: str, loaders: Any) -> _Epoch:
        self._epochs[stage] = _Epoch(self._template, loaders, self._world_size)
        return self._epochs[stage]

    def _feed(self, stage: str, outputs: Any, batch: Any, index: int, loader: int | None) -> None:
        if stage not in self._stages:
            return
        epoch = self._epochs[stage]
        place = epoch.place_in_loader(index)
        with self._explaining(stage, outputs):
            outputs = self._select(outputs, batch) if self._select else outputs
            if isinstance(outputs, tuple | list) and len(outputs) == 2:
                outputs = epoch.named(*outputs)
            arguments = self._read(stage, outputs)
            epoch.is_fed |= arguments is not None
            epoch.is_combined = loader is None
            if arguments and self._drop_padding:
                arguments = epoch.padding(loader).dropped_from(arguments, place)
            if arguments:
                epoch.tallies[loader or 0].update(**arguments)
                epoch.fingerprints[loader or 0].add(batch, arguments)

    @contextmanager
    def _explaining(self, stage: str, outputs: Any) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(outputs, tuple | list) and not self._select:
                error.add_note(f"a pair from {_STEPS[stage]} is read as (labels, scores)")
            if self._select:
                error.add_note(
                    f"select= was given what {_STEPS[stage]} returned; if it is not meant for that "
                    f"step, leave {stage!r} out of stages="
                )
            raise

    def _read(self, stage: str, outputs: Any) -> Mapping[str, Any] | None:
        """The arguments of `update` in what a step returned; None if it is not to be counted."""
        keys = list(outputs) if isinstance(outputs, Mapping) else []
        has_answers = "scores" in keys or "predictions" in keys
        if "labels" in keys and has_answers:
            return {name: outputs[name] for name in self._arguments if name in keys}
        found = f"the keys {keys}" if keys else f"a {type(outputs).__name__}"
        message = f"{_STEPS[stage]} returned {found}, not labels and scores; {_REMEDY}"
        if outputs is not None and (stage != "train" or "labels" in keys or has_answers):
            raise InputError(message)
        # The keys may be meant for another callback, so training goes on.
        if set(keys) - {"loss"} and not self._has_named_keys:
            self._has_named_keys = True
            rank_zero_warn(message)
        return None

    def _merged(self, epoch: _Epoch, index: int) -> Any:
        tally = epoch.tallies[index]
        if self._world_size == 1:
            return tally
        is_repeat = epoch.fingerprints[index].repeats_earlier_rank()
        return all_merge(self._template if is_repeat else tally)

    def _publish(self, stage: str, epoch: _Epoch, module: LightningModule) -> None:
        if stage not in self._stages:
            return
        # A rank with no batches cannot tell these by itself.
        on_any_rank = partial(module.trainer.strategy.reduce_boolean_decision, all=False)
        if on_any_rank(epoch.has_pairs) and not on_any_rank(epoch.has_fractions):
            raise InputError(
                f"{_STEPS[stage]} gave pairs whose scores are all 0 or 1, so either half could be "
                'the labels; name them, as in {"labels": ..., "predictions": ...}'
            )
        is_one = on_any_rank(epoch.is_combined) or stage == "train"
        tallies = [self._merged(epoch, at) for at in range(1 if is_one else len(epoch.tallies))]
        if not any(tally.count for tally in tallies):
            warnings.warn(f"{_STEPS[stage]} gave no rows to count; {_REMEDY}", stacklevel=1)
        self.tallies = {k: old for k, old in self.tallies.items() if k.partition("/")[0] != stage}
        for index, tally in enumerate(tallies):
            suffix = f"/dataloader_idx_{index}" if len(tallies) > 1 else ""
            self.tallies[stage + suffix] = tally
            for key, value in self._logged.of(tally).items():
                # Every rank has the whole value. These two flags together tell Lightning so: it
                # neither reduces it again nor warns that it was not reduced.
                module.log(
                    f"{self._prefix}{stage}/{key}{suffix}",
                    value,
                    add_dataloader_idx=False,
                    batch_size=1,
                    sync_dist=True,
                    rank_zero_only=True,
                )


def _watchers(trainer: Trainer) -> Iterator[tuple[Any, str | None]]:
    """The callbacks and schedulers that may act on a logged value, each with that value's key."""
    savers = [each for each in trainer.checkpoint_callbacks if getattr(each, "save_top_k", 1)]
    for callback in *savers, *trainer.early_stopping_callbacks:
        yield callback, getattr(callback, "monitor", None)
    for config in trainer.lr_scheduler_configs:
        yield config.scheduler, config.monitor


def _refuse_uneven_training(trainer: Trainer) -> None:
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
