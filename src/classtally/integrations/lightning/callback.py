"""A Lightning callback that logs each epoch's metrics, from what the steps return."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from classtally.errors import InputError
from classtally.integrations.feeding import check_is_tally, update_arguments
from classtally.integrations.lightning.checks import refuse_uneven_training, watchers
from classtally.integrations.lightning.epoch import Epoch
from classtally.integrations.lightning.package import (
    Callback,
    LightningModule,
    Trainer,
    rank_zero_warn,
)
from classtally.integrations.logged import LoggedMetrics, overall
from classtally.integrations.torch import all_merge, rank_and_size
from classtally.report.flat import Metrics
from classtally.tallies.window import AnyTally

_STEPS = {"train": "training_step", "val": "validation_step", "test": "test_step"}
_REMEDY = 'return {"labels": ..., "scores": ...} from it, pass select=, or leave it out of stages='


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
        prog_bar: the keys to show in the progress bar. True stands for `metrics` or, without
            those, for accuracy, F1 and ROC-AUC.
        on_step: the keys, or True as above, to log for each batch too, as "train/accuracy_step".
            They are of this rank's batch, and each step then waits for the device.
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
        prog_bar: bool | Metrics = False,
        on_step: bool | Metrics = False,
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
        self._shown, self._stepwise = self._logged.few(prog_bar), self._logged.few(on_step)
        self.tallies: dict[str, Any] = {}
        self._epochs: dict[str, Epoch] = {}
        self._restored: dict[str, Any] = {}
        self._world_size = 1
        self._is_failing = self._is_resuming = self._has_named_keys = False

    @property
    def state_key(self) -> str:
        return self._generate_state_key(prefix=self._prefix)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._world_size, self._is_failing = trainer.world_size, False
        if self._world_size > 1 and rank_and_size(None)[1] == 1:
            raise InputError(
                f"{type(trainer.strategy).__name__} does not use torch.distributed, so its ranks "
                "cannot be merged; use a DDP strategy, or one device"
            )
        if stage == "fit":
            self._epochs, self._restored = {}, {}

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        ours = rf"{re.escape(self._prefix)}(?:{'|'.join(self._stages)})/(.+?)(/dataloader_idx_\d+)?"
        for watcher, monitor in watchers(trainer):
            found, mode = re.fullmatch(ours, monitor or ""), getattr(watcher, "mode", "")
            if found and mode in ("max", "min"):
                for logged in self._logged, self._shown, self._stepwise:
                    for key in found[1], found[1].removesuffix("_step"):
                        logged.check_mode(key, mode, type(watcher).__name__, 'mode="{mode}"')

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        refuse_uneven_training(trainer)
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
        self._feed("train", pl_module, outputs, batch, batch_idx, None)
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
        self._feed("val", pl_module, outputs, batch, batch_idx, dataloader_idx)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epoch = self._epochs.pop("val")
        # Sanity batches are fed, so that a mistake shows before training, and then forgotten.
        if trainer.sanity_checking:
            for tally in epoch.tallies:
                tally.compute()  # A bad batch on a device is found by the next read.
        else:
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
        self._feed("test", pl_module, outputs, batch, batch_idx, dataloader_idx)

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

    def _open(self, stage: str, loaders: Any) -> Epoch:
        self._epochs[stage] = Epoch(self._template, loaders, self._world_size)
        return self._epochs[stage]

    def _feed(
        self,
        stage: str,
        module: LightningModule,
        outputs: Any,
        batch: Any,
        index: int,
        loader: int | None,
    ) -> None:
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
                if not self._stepwise.is_empty and not module.trainer.sanity_checking:
                    self._log_step(stage, module, arguments)

    def _log_step(self, stage: str, module: LightningModule, arguments: Mapping[str, Any]) -> None:
        tally: Any = self._template.empty_like()
        tally.update(**arguments)
        report = overall(tally)
        shown = self._shown.keys_in(report)
        for key, value in self._stepwise.values_in(report).items():
            name = f"{self._prefix}{stage}/{key}_step"
            module.log(name, value, prog_bar=key in shown, on_step=True, on_epoch=False)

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

    def _merged(self, epoch: Epoch, index: int) -> Any:
        tally = epoch.tallies[index]
        if self._world_size == 1:
            return tally
        is_repeat = epoch.fingerprints[index].repeats_earlier_rank()
        return all_merge(self._template if is_repeat else tally)

    def _publish(self, stage: str, epoch: Epoch, module: LightningModule) -> None:
        if stage not in self._stages:
            return
        # A rank with no batches cannot tell these by itself.
        on_any_rank = partial(module.trainer.strategy.reduce_boolean_decision, all=False)
        if on_any_rank(epoch.has_pairs) and not on_any_rank(bool(epoch.is_order_sure)):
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
            shown = self._shown.values_in(overall(tally))
            for key, value in (self._logged.of(tally) | shown).items():
                # Every rank has the whole value. These two flags together tell Lightning so: it
                # neither reduces it again nor warns that it was not reduced.
                module.log(
                    f"{self._prefix}{stage}/{key}{suffix}",
                    value,
                    prog_bar=key in shown,
                    add_dataloader_idx=False,
                    batch_size=1,
                    sync_dist=True,
                    rank_zero_only=True,
                )
