import warnings

import lightning as L
import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from frameworks.ranks import on_ranks
from frameworks.samples import CHOSEN, FDR, NAMES, filled, three_classes
from frameworks.trainers import History, trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint, OnExceptionCheckpoint
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities import CombinedLoader
from support.running import LOCAL_ONLY, ROOT, run_example, run_python
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    SequentialSampler,
)

import classtally as ct
from classtally.integrations.lightning import TallyCallback
from classtally.integrations.repeats import Padding
from classtally.integrations.torch import EvalSampler, reduce_scores

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

LABELS, SCORES = map(torch.from_numpy, three_classes(100))
TEMPLATE = ct.Multiclass(NAMES)
TRAIN, VAL, OTHER = range(23), range(30, 47), range(50, 55)


def expected(rows):
    return filled(TEMPLATE, LABELS[list(rows)], SCORES[list(rows)])


def loader(rows, batch_size=4, **options):
    return DataLoader(rows, batch_size, **options)


def plain(rows):
    return {"labels": LABELS[rows], "scores": SCORES[rows]}


class Lookup(L.LightningModule):
    """Its samples are row numbers, so its scores do not depend on how training went."""

    def __init__(self, answer=plain, fails_at=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.answer, self.fails_at = answer, fails_at

    def training_step(self, batch, batch_idx):
        if self.fails_at == ("train", batch_idx):
            raise RuntimeError("the machine is lost")
        return {"loss": self.weight.sum()} | self.answer(batch)

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        if self.fails_at == ("val", batch_idx):
            raise RuntimeError("the machine is lost")
        return self.answer(batch)

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Resumable(DataLoader):
    """Carries on from where a checkpoint left it."""

    given = start = 0

    def __iter__(self):
        start, self.start = self.start, 0
        for self.given, batch in enumerate(super().__iter__(), 1):
            if self.given > start:
                yield batch

    def state_dict(self):
        return {"start": self.given % len(self)}

    def load_state_dict(self, state):
        self.start = state["start"]


class Reversed(BatchSampler):
    def __iter__(self):
        return reversed(list(super().__iter__()))


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


class OlderLookup(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch):
        return {"loss": self.weight.sum()} | plain(batch)

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        return plain(batch)

    configure_optimizers = Lookup.configure_optimizers


class SpawnedThroughFile(DDPStrategy):
    """ddp_spawn, whose ranks would otherwise meet on a port that is open to the network."""

    def __init__(self, store):
        super().__init__(start_method="spawn")
        self.store = store.as_uri()

    def setup_distributed(self):
        torch.distributed.init_process_group("gloo", self.store, rank=self.local_rank, world_size=2)
        super().setup_distributed()


def validated(loaders, model=None, ranks=1, template=TEMPLATE, **options):
    callback = TallyCallback(template, **options)
    trainer(callback, ranks=ranks).validate(model or Lookup(), loaders, verbose=False)
    return callback.tallies


def resumed(folder, step, make_loader, ranks=1, epochs=1):
    """The last training tally of a fit that starts from another's checkpoint at `step`."""
    saver = ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
    trainer(TallyCallback(TEMPLATE), saver, ranks=ranks).fit(Lookup(), make_loader(TRAIN, 4))
    callback = TallyCallback(TEMPLATE)
    trainer(callback, ranks=ranks, max_epochs=epochs).fit(
        Lookup(), make_loader(TRAIN, 4), ckpt_path=folder / f"step={step}.ckpt", weights_only=True
    )
    return callback.tallies["train"]


def crashed_and_resumed(folder, fails_at, ranks=1):
    def fit(model, checkpoint=None):
        callback = TallyCallback(TEMPLATE)
        options = {"ranks": ranks, "num_sanity_val_steps": 0, "default_root_dir": folder}
        fitter = trainer(callback, OnExceptionCheckpoint(folder), **options)
        fitter.fit(model, Resumable(TRAIN, 4), loader(VAL), ckpt_path=checkpoint)
        return callback.tallies

    with pytest.raises(RuntimeError, match="the machine is lost"):
        fit(Lookup(fails_at=fails_at))
    return fit(Lookup(), folder / "on_exception.ckpt")


def test_each_epoch_starts_afresh_and_is_logged():
    callback = TallyCallback(expected(OTHER), per_class=True)
    fitter = trainer(callback, max_epochs=3)
    fitter.fit(Lookup(), loader(TRAIN), loader(VAL))
    assert callback.tallies == {"train": expected(TRAIN), "val": expected(VAL)}
    wanted = {
        f"{stage}/{key}": value
        for stage, tally in callback.tallies.items()
        for key, value in tally.compute().to_dict(per_class=True).items()
    }
    assert {key: float(v) for key, v in fitter.callback_metrics.items()} == pytest.approx(wanted)


def test_a_select_that_does_not_suit_training_is_named():
    class LossOnly(Lookup):
        def training_step(self, batch, batch_idx):
            return self.weight.sum()

    callback = TallyCallback(TEMPLATE, select=lambda outputs, rows: (LABELS[rows], outputs))
    with pytest.raises(ct.InputError, match="leave 'train' out of stages="):
        trainer(callback).fit(LossOnly(SCORES.__getitem__), loader(TRAIN), loader(VAL))


def test_only_the_last_pass_of_a_stage_is_kept():
    callback = TallyCallback(TEMPLATE)
    for loaders in [loader(VAL), loader(OTHER)], loader(VAL):
        trainer(callback).validate(Lookup(), loaders, verbose=False)
    assert callback.tallies == {"val": expected(VAL)}


def test_sanity_batches_are_neither_kept_nor_logged():
    callback = TallyCallback(TEMPLATE)
    seen = []

    class Watcher(L.Callback):
        def on_train_start(self, trainer, module):
            seen.append((dict(callback.tallies), dict(trainer.callback_metrics)))

    trainer(callback, Watcher(), num_sanity_val_steps=2).fit(Lookup(), loader(TRAIN), loader(VAL))
    assert seen == [({}, {})]


def test_checkpoints_and_early_stopping_can_monitor_it(tmp_path):
    class BestInSecondEpoch(Lookup):
        def validation_step(self, batch, batch_idx):
            return LABELS[batch], SCORES[batch].roll(int(self.current_epoch != 1), 1)

    watched = {"monitor": "val/roc_auc/macro", "mode": "max"}
    saver, stopper = ModelCheckpoint(tmp_path, **watched), EarlyStopping(patience=2, **watched)
    fitter = trainer(stopper, saver, TallyCallback(TEMPLATE), max_epochs=10)
    fitter.fit(BestInSecondEpoch(), loader(TRAIN), loader(VAL))
    assert "epoch=1" in saver.best_model_path and stopper.stopped_epoch == 3
    assert float(saver.best_model_score) == pytest.approx(expected(VAL).compute().roc_auc().value)


def logged_of(rows, metrics):
    values = expected(rows).compute().to_dict(metrics=metrics)
    return pytest.approx({f"val/{key}": value for key, value in values.items()})


def test_just_the_chosen_metrics_are_logged():
    callback = TallyCallback(TEMPLATE, metrics=iter(CHOSEN))
    for _ in range(2):
        logged = trainer(callback).validate(Lookup(), loader(VAL), verbose=False)
        assert logged == [logged_of(VAL, CHOSEN)]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("luck", "no metric 'luck'"),
        ("recall/marco", "'recall/marco' is not the key of a result; choose from .*recall/macro"),
        ("recall/class/cow", "not among the classes"),
        ("log_loss", "calibration=True"),
        ("best_f1/macro", "'best_f1/macro' is not the key of a result; choose from best_f1$"),
        (len, "pass Metrics"),
    ],
)
def test_a_wrong_key_is_refused_at_once(key, message):
    for template in TEMPLATE, ct.Window(ct.Sliced(TEMPLATE), span=60, step=10):
        with pytest.raises(ct.InputError, match=message):
            TallyCallback(template, metrics=[*CHOSEN, key])


def test_raw_scores_may_get_their_count_metrics_from_predictions():
    callback = TallyCallback(ct.Binary(score_type="raw"), metrics=[FDR, "recall"])
    model = Lookup(lambda rows: {"labels": rows % 2, "scores": rows / 2, "predictions": rows % 2})
    logged = trainer(callback).validate(model, loader(VAL), verbose=False)
    assert logged == [{"val/fdr": 0, "val/recall": 1}]


@pytest.mark.parametrize("watcher", [ModelCheckpoint, EarlyStopping])
@pytest.mark.parametrize(
    ("key", "wrong", "right"),
    [
        ("val/npv/macro", "min", "max"),
        ("val/best_f1", "min", "max"),
        ("val/fdr/macro", "max", "min"),
        ("train/fdr/class/fox", "max", "min"),
        ("val/roc_auc/macro/low/dataloader_idx_1", "min", "max"),
        ("val/slice/a/b/npv/macro", "min", "max"),
    ],
)
def test_seeking_the_worst_value_is_refused_before_training(watcher, key, wrong, right):
    callback = TallyCallback(TEMPLATE, metrics=[*CHOSEN, "roc_auc/macro/low"], prefix="a.")
    fitter = trainer(callback, watcher(monitor=f"a.{key}", mode=wrong))
    with pytest.raises(ct.InputError, match=f'{watcher.__name__} takes .*; pass mode="{right}"$'):
        fitter.fit(Lookup(), loader(TRAIN), loader(VAL))
    assert fitter.global_step == 0


def test_a_scheduler_that_seeks_the_worst_value_is_refused():
    class Scheduled(Lookup):
        def configure_optimizers(self):
            optimizer = super().configure_optimizers()
            plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
            return {"optimizer": optimizer, "lr_scheduler": plateau, "monitor": "val/accuracy"}

    with pytest.raises(ct.InputError, match=r'ReduceLROnPlateau takes .* mode="max"'):
        trainer(TallyCallback(TEMPLATE)).fit(Scheduled(), loader(TRAIN), loader(VAL))


@pytest.mark.parametrize("mode", ["min", "max"])
def test_keys_with_no_direction_may_be_watched_either_way(mode):
    ours = ["selection_rate/macro", "f1/macro/skipped", "accuracy/baseline", "support/class/cat"]
    watched = [*(f"val/{key}" for key in ours), "val/loss", "other/val/accuracy"]
    stoppers = [EarlyStopping(key, mode=mode, strict=False) for key in watched]
    fitter = trainer(TallyCallback(TEMPLATE, metrics=ours), *stoppers)
    fitter.fit(Lookup(), loader(TRAIN), loader(VAL))
    assert set(fitter.callback_metrics) >= set(watched[:4])


def test_a_users_metrics_reach_spawned_ranks(tmp_path, monkeypatch):
    for name, value in (LOCAL_ONLY | {"MASTER_PORT": "29500"}).items():  # Nothing listens there.
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(ROOT)  # The ranks import this file, by the name that it has here.
    spawner = trainer(
        TallyCallback(TEMPLATE, metrics=CHOSEN),
        ranks=2,
        strategy=SpawnedThroughFile(tmp_path / "store"),
    )
    assert spawner.validate(Lookup(), loader(VAL), verbose=False) == [logged_of(VAL, CHOSEN)]


def test_several_loaders_stay_apart():
    callback = TallyCallback(TEMPLATE)
    logged = trainer(callback).test(Lookup(), {"a": loader(VAL), "b": loader(OTHER)}, verbose=False)
    for index, rows in enumerate([VAL, OTHER]):
        assert callback.tallies[f"test/dataloader_idx_{index}"] == expected(rows)
        accuracy = expected(rows).compute().accuracy().value
        assert logged[index][f"test/accuracy/dataloader_idx_{index}"] == pytest.approx(accuracy)


def test_loaders_whose_batches_come_together_make_one_tally():
    both = CombinedLoader([loader(range(8)), loader(range(8, 16))], "min_size")
    model = Lookup(lambda batches: plain(torch.cat(batches)))
    assert validated(both, model) == {"val": expected(range(16))}


def test_two_callbacks_select_their_own_heads():
    def is_cat(outputs, batch):
        return outputs["labels"] == 0, outputs["scores"][:, 0]

    first, second = (
        TallyCallback(TEMPLATE),
        TallyCallback(ct.Binary(), select=is_cat, prefix="cat/"),
    )
    (logged,) = trainer(first, second).validate(Lookup(), loader(VAL), verbose=False)
    wanted = first.tallies["val"].compute().roc_auc().per_class["cat"].value
    assert logged["cat/val/roc_auc"] == pytest.approx(wanted)


def test_a_training_step_that_returns_only_its_loss_is_not_tallied(recwarn):
    class OnlyLoss(Lookup):
        def training_step(self, batch):
            return self.weight.sum()

    callback = TallyCallback(TEMPLATE)
    trainer(callback).fit(OnlyLoss(), loader(TRAIN), loader(VAL))
    assert callback.tallies == {"val": expected(VAL)}
    assert not [each for each in recwarn if "training_step" in str(each.message)]


@pytest.mark.parametrize(("stages", "times"), [(["train", "val"], 1), (["val"], 0)])
def test_a_training_step_with_other_keys_is_told_once_which_to_return(recwarn, stages, times):
    warnings.simplefilter("always")
    model = Lookup(lambda rows: {"logits": SCORES[rows], "target": LABELS[rows]})
    trainer(TallyCallback(TEMPLATE, stages=stages), max_epochs=2).fit(model, loader(TRAIN))
    wanted = """['loss', 'logits', 'target'], not labels and scores; return {"labels": """
    assert sum(wanted in str(each.message) for each in recwarn) == times


@pytest.mark.parametrize(
    ("template", "answer"),
    [
        (TEMPLATE, lambda rows: (SCORES[rows], LABELS[rows])),
        (TEMPLATE, lambda rows: (SCORES[rows].mean(), SCORES[rows])),
        (ct.Binary(), lambda rows: (SCORES[rows, 0], LABELS[rows] == 0)),
        (ct.Binary(), lambda rows: (SCORES[rows].mean(), SCORES[rows, 0])),
        (ct.Multilabel(3), lambda rows: (SCORES[rows], torch.eye(3)[LABELS[rows]])),
    ],
)
def test_a_pair_of_other_things_is_refused(template, answer):
    with pytest.raises(ct.InputError, match=r"validation_step is read as \(labels, scores\)"):
        validated(loader(VAL), Lookup(answer), template=template)


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32])
def test_hard_predictions_in_a_pair_must_be_named(dtype):
    guesses, truth = (SCORES[:, 0] > 0.5).to(dtype), (LABELS == 0).to(dtype)
    with pytest.raises(ct.InputError, match="either half could be the labels"):
        validated(loader(VAL), Lookup(lambda r: (guesses[r], truth[r])), template=ct.Binary())
    named = Lookup(lambda rows: {"labels": truth[rows], "predictions": guesses[rows]})
    wanted = filled(ct.Binary(), truth[list(VAL)], predictions=guesses[list(VAL)])
    assert validated(loader(VAL), named, template=ct.Binary()) == {"val": wanted}


def test_a_pair_may_have_batches_of_saturated_scores():
    labels, scores = torch.tensor([0, 1, 0, 1, 1]), torch.tensor([0, 1, 0.2, 0.6, 1])
    model = Lookup(lambda rows: (labels[rows], scores[rows]))
    tallies = validated(loader(range(5), 2), model, template=ct.Binary())
    assert tallies == {"val": filled(ct.Binary(), labels, scores)}


HEADLINES = ["accuracy", "f1/macro", "roc_auc/macro"]


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({}, []),
        ({"prog_bar": True}, HEADLINES),
        ({"prog_bar": True, "metrics": [FDR, "mcc"]}, ["fdr/macro", "mcc"]),
        ({"prog_bar": "fdr/micro", "metrics": [FDR, "mcc"]}, ["fdr/micro"]),
        ({"prog_bar": ["recall/class/cat", FDR]}, ["recall/class/cat", "fdr/macro"]),
    ],
)
def test_the_progress_bar_shows_what_is_asked(options, shown, capsys):
    bar = L.pytorch.callbacks.TQDMProgressBar()
    fitter = trainer(
        TallyCallback(TEMPLATE, stages="val", **options), bar, enable_progress_bar=True
    )
    fitter.fit(Lookup(), loader(TRAIN), loader(VAL))
    report, printed = expected(VAL).compute(), capsys.readouterr().out
    wanted = {f"val/{key}": report.to_dict(metrics=[key, FDR])[key] for key in shown}
    assert fitter.progress_bar_metrics == pytest.approx(wanted)
    assert all(f"{key}=" in printed for key in wanted) and "val/mcc" in fitter.callback_metrics


def test_the_headlines_are_those_that_the_rows_allow():
    model = Lookup(lambda rows: {"labels": rows % 2, "predictions": rows % 2, "by": rows % 3})
    fitter = trainer(TallyCallback(ct.Sliced(ct.Binary()), prog_bar=True))
    fitter.validate(model, loader(VAL), verbose=False)
    assert fitter.progress_bar_metrics == {"val/accuracy": 1, "val/f1": 1}


def test_on_step_logs_each_batch_and_leaves_the_epoch_whole():
    callback, history = TallyCallback(TEMPLATE, on_step=True, prog_bar="accuracy"), History()
    fitter = trainer(callback, logger=history, log_every_n_steps=1)
    fitter.fit(Lookup(), loader(TRAIN, 12), [loader(VAL, 9), loader(OTHER, 5)])
    for name, batches in [
        ("train/{}_step", [TRAIN[:12], TRAIN[12:]]),
        ("val/{}_step/dataloader_idx_0", [VAL[:9], VAL[9:]]),
        ("val/{}_step/dataloader_idx_1", [OTHER]),
        ("train/{}", [TRAIN]),
    ]:
        for key in HEADLINES:
            wanted = [expected(rows).compute().result(key).value for rows in batches]
            assert history.of(name.format(key)) == pytest.approx(wanted)
    shown = {key for key in fitter.progress_bar_metrics if key.startswith("train")}
    assert shown == {"train/accuracy", "train/accuracy_step"}


@pytest.mark.parametrize("argument", ["prog_bar", "on_step"])
def test_their_keys_are_checked_like_the_others(argument):
    with pytest.raises(ct.InputError, match="no metric 'luck'"):
        TallyCallback(TEMPLATE, **{argument: ["luck"]})
    monitor = "train/fdr/macro" + "_step" * (argument == "on_step")
    fitter = trainer(TallyCallback(TEMPLATE, **{argument: FDR}), EarlyStopping(monitor, mode="max"))
    with pytest.raises(ct.InputError, match='pass mode="min"'):
        fitter.fit(Lookup(), loader(TRAIN))


@pytest.mark.filterwarnings("ignore:::pytorch_lightning")
def test_pytorch_lightning_fits_monitors_and_resumes(tmp_path):
    def fit(*others, **options):
        callback = TallyCallback(TEMPLATE, prog_bar=True, on_step=True)
        fitter = trainer(callback, *others, package=pl, enable_progress_bar=True)
        fitter.fit(OlderLookup(), Resumable(TRAIN, 4), [loader(VAL), loader(OTHER)], **options)
        return callback.tallies

    saver = pl.callbacks.ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1)
    for tallies in fit(saver), fit(ckpt_path=tmp_path / "step=2.ckpt"):
        assert tallies["train"] == expected(TRAIN)
        assert tallies["val/dataloader_idx_1"] == expected(OTHER)
    with pytest.raises(ct.InputError, match='pass mode="max"'):
        fit(pl.callbacks.EarlyStopping("val/accuracy/dataloader_idx_0"))


def test_pytorch_lightning_needs_no_lightning_beside_it(tmp_path):
    code = """
import sys
sys.modules["lightning"] = None
import pytorch_lightning as pl, torch, classtally as ct
from classtally.integrations.lightning import TallyCallback, TallyMetric

class Model(pl.LightningModule):
    def validation_step(self, rows):
        return rows % 2, rows / 4

callback = TallyCallback(ct.Binary(), metrics="roc_auc")
trainer = pl.Trainer(accelerator="cpu", callbacks=callback, logger=False, enable_progress_bar=False)
print(trainer.validate(Model(), torch.utils.data.DataLoader(range(4)), verbose=False))
"""
    assert run_python("-c", code, folder=tmp_path).endswith("[{'val/roc_auc': 0.75}]\n")


def test_stages_leave_the_others_out():
    callback = TallyCallback(TEMPLATE, stages="train")
    trainer(callback).fit(Lookup(), loader(TRAIN), loader(VAL))
    assert callback.tallies == {"train": expected(TRAIN)}


@pytest.mark.parametrize("step", [1, 5])
def test_resuming_mid_epoch_counts_every_row_once(tmp_path, step):
    assert resumed(tmp_path, step, Resumable) == expected(TRAIN)


@pytest.mark.parametrize("step", [2, 6])
def test_restored_rows_stay_out_of_the_next_epoch(tmp_path, step):
    assert resumed(tmp_path, step, Resumable, epochs=2) == expected(TRAIN)


def test_a_loader_that_starts_over_is_tallied_as_the_model_saw_it(tmp_path):
    assert resumed(tmp_path, 2, DataLoader) == expected([*range(8), *range(16)])


def test_resuming_from_a_crash_in_validation_validates_on_every_row(tmp_path):
    tallies = crashed_and_resumed(tmp_path, ("val", 3))
    assert tallies == {"train": expected(TRAIN), "val": expected(VAL)}


@pytest.mark.parametrize("schedule", [{}, {"val_check_interval": 2}], ids=str)
def test_resuming_an_epoch_that_max_steps_cut_short(tmp_path, schedule):
    saver, callback = ModelCheckpoint(tmp_path), TallyCallback(TEMPLATE)
    first = trainer(TallyCallback(TEMPLATE), saver, max_steps=2, **schedule)
    first.fit(Lookup(), Resumable(TRAIN, 4), loader(VAL))
    second = trainer(callback, max_epochs=-1, max_steps=6, **schedule)
    second.fit(Lookup(), Resumable(TRAIN, 4), loader(VAL), ckpt_path=saver.best_model_path)
    assert callback.tallies == {"train": expected(TRAIN), "val": expected(VAL)}


def test_a_checkpoint_of_a_finished_epoch_holds_no_rows(tmp_path):
    saver, callback = ModelCheckpoint(tmp_path), TallyCallback(TEMPLATE)
    trainer(callback, saver).fit(Lookup(), loader(TRAIN))
    assert callback.state_key not in torch.load(saver.best_model_path)["callbacks"]


def test_padding_is_not_guessed_at_in_flattened_outputs():
    padding = Padding([loader(VAL, 5, sampler=DistributedSampler(VAL, 2, 1))])
    with pytest.raises(ct.InputError, match="keep the batch axis"):
        padding.dropped_from(plain(range(8)), 1)


@pytest.mark.parametrize("columns", ["ab", "abc"])  # as many as the last batch has samples, or not
def test_padding_is_dropped_from_key_columns_and_reduced_scores(columns):
    padding = Padding([loader(range(5), 3, sampler=DistributedSampler(range(5), 2, 1))])
    sliced = ct.Sliced(ct.Multiclass(3, bins="off"))
    labels = torch.tensor([0, 1, 2])
    scores = ct.ReducedScores(reduce_scores(sliced, labels, torch.eye(3)))
    by = dict.fromkeys(columns, ("real", "real", "repeat"))
    sliced.update(**padding.dropped_from({"labels": labels, "scores": scores, "by": by}, 0))
    assert {key[0]: report.count for key, report in sliced.compute().items()} == {"real": 2}


def test_a_step_that_returns_something_else_is_refused():
    with pytest.raises(ct.InputError, match=r"validation_step returned the keys \['y'\].*select="):
        validated(loader(VAL), Lookup(lambda rows: {"y": LABELS[rows]}))
    with pytest.warns(UserWarning, match="validation_step gave no rows"):
        validated(loader(VAL), Lookup(lambda rows: None))
    with pytest.raises(ct.InputError, match="stages must be"):
        TallyCallback(TEMPLATE, stages=["validation"])


def tokens(rows):
    """Two tokens a sample, of which the second is masked."""
    pairs = torch.stack([rows, rows + 1], 1)
    return plain(pairs) | {"class_axis": -1, "mask": pairs == rows[:, None], "weights": None}


def two_ranks(rank, folder):
    callback = TallyCallback(TEMPLATE)
    fitter = trainer(callback, ranks=2, max_epochs=2)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*sync_dist")
        fitter.fit(Lookup(), loader(TRAIN, shuffle=True), [loader(VAL), loader(OTHER)])
    seen = {"fit": callback.tallies, "logged": dict(fitter.callback_metrics)}

    def case(name, *arguments, **options):
        try:
            seen[name] = validated(*arguments, ranks=2, **options)["val"]
        except ct.InputError as error:
            seen[name] = str(error)

    case("whole batch repeated", loader(VAL, 8))
    case("part of a batch repeated", loader(VAL, 5))
    case("no batching", loader(VAL, None), Lookup(lambda row: plain([row])))
    case("wrapped sampler", loader(range(100), sampler=VAL))
    case("own sampler", loader(VAL, sampler=DistributedSampler(VAL, seed=1)))
    case("EvalSampler", loader(VAL, sampler=EvalSampler(VAL)))
    case("tokens", loader(VAL, 5), Lookup(tokens))
    case("one row", loader(range(1)))
    case("padding kept", loader(VAL), drop_padding=False)
    case("reordered", DataLoader(VAL, batch_sampler=Reversed(SequentialSampler(VAL), 4, False)))
    case("out of order", loader(VAL, num_workers=2, in_order=False))
    case("out of order, even", loader(range(16), num_workers=2, in_order=False))
    case("unsharded stream", loader(Stream(VAL)))
    case("sharded stream", loader(Stream(VAL[rank::2])))
    case("tensor parallel", loader(VAL, sampler=DistributedSampler(VAL, 1, 0)))
    case("same start", loader(Stream([0, 1, 2, 3, int((rank == LABELS).nonzero()[-1])])))
    for name, model, options in [
        ("no sampler", Lookup(), {"use_distributed_sampler": False}),
        ("pytorch_lightning", OlderLookup(), {"package": pl}),
    ]:
        callback = TallyCallback(TEMPLATE)
        trainer(callback, ranks=2, **options).validate(model, loader(VAL), verbose=False)
        seen[name] = callback.tallies["val"]
    seen["unsharded, resumed"] = resumed(
        folder / "unsharded",
        2,
        lambda rows, size: Resumable(rows, size, sampler=DistributedSampler(rows, 1, 0)),
        ranks=2,
    )
    by_parity = Lookup(lambda rows: plain(rows) | {"by": rows % 2})
    case("sliced", loader(VAL, 5), by_parity, template=ct.Sliced(TEMPLATE))

    with pytest.raises(ct.InputError, match="different numbers of training batches"):
        uneven = loader(VAL, 8, sampler=EvalSampler(VAL))
        trainer(TallyCallback(TEMPLATE), ranks=2).fit(Lookup(), uneven)

    seen["resumed"] = resumed(folder / "resumed", 1, Resumable, ranks=2)
    seen["started over"] = resumed(folder / "started over", 1, DataLoader, ranks=2)
    with pytest.warns(UserWarning, match="this epoch has no training metrics"):
        seen["crashed"] = crashed_and_resumed(folder / "crashed", ("train", 2), ranks=2)
    return seen


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return on_ranks(2, two_ranks, tmp_path_factory.mktemp("ranks"))


def test_two_ranks_give_and_log_the_result_of_one(ranks):
    wanted = {
        "train": expected(TRAIN),
        "val/dataloader_idx_0": expected(VAL),
        "val/dataloader_idx_1": expected(OTHER),
    }
    for seen in ranks:
        assert seen["fit"] == wanted
        logged = float(seen["logged"]["val/roc_auc/macro/dataloader_idx_0"])
        assert logged == pytest.approx(expected(VAL).compute().roc_auc().value)


@pytest.mark.parametrize(
    "case",
    [
        "whole batch repeated",
        "part of a batch repeated",
        "no batching",
        "wrapped sampler",
        "own sampler",
        "EvalSampler",
        "tokens",
        "pytorch_lightning",
    ],
)
def test_padding_is_not_counted(ranks, case):
    assert [seen[case] for seen in ranks] == [expected(VAL)] * 2


@pytest.mark.parametrize(
    "case", ["unsharded stream", "sharded stream", "tensor parallel", "no sampler"]
)
def test_rows_count_once_whether_or_not_the_ranks_share_them(ranks, case):
    assert [seen[case] for seen in ranks] == [expected(VAL)] * 2


def test_ranks_that_share_their_rows_resume_with_each_counted_once(ranks):
    assert [seen["unsharded, resumed"] for seen in ranks] == [expected(TRAIN)] * 2


def test_ranks_that_only_start_alike_both_count(ranks):
    assert ranks[0]["same start"].count == 10


def test_batches_out_of_order_are_refused_only_if_they_hold_repeats(ranks):
    assert all("in_order=False; shard with" in seen["out of order"] for seen in ranks)
    assert [seen["out of order, even"] for seen in ranks] == [expected(range(16))] * 2


def test_a_rank_with_nothing_but_padding(ranks):
    assert [seen["one row"] for seen in ranks] == [expected([0])] * 2


def test_padding_is_counted_on_request(ranks):
    assert ranks[0]["padding kept"] == expected([*VAL, VAL[0]])


def test_padding_that_cannot_be_found_is_refused_on_every_rank(ranks):
    assert all("Reversed; shard with" in seen["reordered"] for seen in ranks)


def test_slices_over_two_ranks(ranks):
    rows = np.array(VAL)
    assert ranks[1]["sliced"] == filled(ct.Sliced(TEMPLATE), **plain(rows), by=rows % 2)


def test_two_ranks_resume_with_every_row_counted_once(ranks):
    assert [seen["resumed"] for seen in ranks] == [expected(TRAIN)] * 2


def test_a_loader_that_starts_over_never_reaches_its_padding(ranks):
    assert ranks[0]["started over"].count == 24


def test_after_a_crash_on_two_ranks_part_of_an_epoch_does_not_pass_for_the_whole(ranks):
    assert [seen["crashed"] for seen in ranks] == [{"val": expected(VAL)}] * 2


def test_the_example(tmp_path):
    assert "301 rows" in run_example("lightning_callback.py", tmp_path)
