"""`TallyMetric` by itself, in a `MetricCollection`, and under Lightning's `self.log`."""

import io
import pickle

import lightning as L
import pytest
import pytorch_lightning as pl
import torch
import torchmetrics
from frameworks.ranks import on_ranks
from frameworks.samples import FDR, NAMES, filled, three_classes
from frameworks.trainers import History, logging_module, trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader
from torchmetrics import MetricCollection
from torchmetrics import classification as peer

import classtally as ct
from classtally.integrations.lightning import TallyMetric
from classtally.integrations.torch import EvalSampler

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:::pytorch_lightning")

LABELS, SCORES = map(torch.from_numpy, three_classes(100))
TEMPLATE = ct.Multiclass(NAMES)
BATCHES = [slice(0, 30), slice(30, 70), slice(70, 100)]
KEYS = ["accuracy", "f1/macro", "roc_auc/macro"]


def value_of(rows, key="roc_auc/macro"):
    report = filled(TEMPLATE, LABELS[rows], SCORES[rows]).compute()
    return pytest.approx(float(report.result(key)))


def values_of(rows, prefix=""):
    return {prefix + key: value_of(rows, key) for key in KEYS}


def floats(values):
    return {key: float(value) for key, value in values.items()}


def fed(metric, *batches):
    for rows in batches:
        metric.update(SCORES[rows], LABELS[rows])
    return metric


def roc_auc(**options):
    return TallyMetric(TEMPLATE, "roc_auc/macro", **options)


def by_hand(**options):
    return MetricCollection({key: TallyMetric(TEMPLATE, key) for key in KEYS}, **options)


def by_keys(**options):
    return TallyMetric.collection(TEMPLATE, KEYS, **options)


def saved_and_loaded(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize(
    ("tally", "key", "theirs", "preds", "target"),
    [
        (ct.Binary(), "roc_auc", peer.BinaryAUROC(), (40,), (40,)),
        (ct.Binary(), "f1", peer.BinaryF1Score(), (4, 1, 5, 6), (4, 1, 5, 6)),
        (ct.Multiclass(3), "roc_auc/macro", peer.MulticlassAUROC(3), (40, 3), (40,)),
        (ct.Multiclass(3), "jaccard", peer.MulticlassJaccardIndex(3), (4, 3, 5, 6), (4, 5, 6)),
        (ct.Multiclass(3), "mcc", peer.MulticlassMatthewsCorrCoef(3), None, (4, 5, 6)),
        (ct.Multiclass(3), "f1/macro", peer.MulticlassF1Score(3), None, (40,)),
        (
            ct.Multilabel(3),
            "f1/micro",
            peer.MultilabelF1Score(3, 0.5, "micro"),
            (9, 3, 5),
            (9, 3, 5),
        ),
        (ct.Multilabel(3), "recall/macro", peer.MultilabelRecall(3), None, (40, 3)),
    ],
)
def test_it_stands_in_for_the_peer_on_each_step_and_in_all(tally, key, theirs, preds, target):
    torch.manual_seed(0)
    ours, top = TallyMetric(tally, key), 3 if tally.kind == "multiclass" else 2
    for _ in range(3):
        given = torch.rand(preds) if preds else torch.randint(top, target)
        batch = given, torch.randint(top, target)
        torch.testing.assert_close(ours(*batch), theirs(*batch))
    torch.testing.assert_close(ours.compute(), theirs.compute())
    assert isinstance(ours, torchmetrics.Metric) and ours.update_count == 3


def test_the_class_axis_and_other_arguments_reach_the_tally():
    metric = TallyMetric(ct.Sliced(ct.Multiclass(3, intervals=True)), FDR, class_axis=-1)
    more = {"weights": 2, "mask": LABELS.view(10, 10) > 0, "by": "a", "ids": torch.arange(10)}
    metric.update(SCORES.view(10, 10, 3), LABELS.view(10, 10), **more)
    wanted = filled(metric.tally, LABELS.view(10, 10), SCORES.view(10, 10, 3), class_axis=2, **more)
    assert metric.tally == wanted
    assert float(metric.compute()) == pytest.approx(wanted.compute().overall.result(FDR).value)
    assert (metric.higher_is_better, roc_auc().higher_is_better) == (False, True)


def test_metrics_of_one_tally_keep_their_rows_apart():
    tally = filled(TEMPLATE, LABELS, SCORES)
    train, val = (fed(TallyMetric(tally, "roc_auc/macro"), rows) for rows in BATCHES[:2])
    assert (float(train.compute()), float(val.compute())) == tuple(map(value_of, BATCHES[:2]))
    train.reset()
    assert (train.tally.count, val.tally.count, tally.count) == (0, 40, 100)
    with pytest.warns(UserWarning, match="before the ``update``"):
        assert train.compute().isnan()


@pytest.mark.parametrize("build", [roc_auc, by_hand, by_keys])
@pytest.mark.parametrize("copy", [lambda m: m.clone(), lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_goes_on_by_itself(build, copy):
    first = fed(build(), BATCHES[0])
    second = fed(copy(first), BATCHES[1])
    for metric, rows in (first, BATCHES[0]), (second, slice(70)):
        value = metric.compute()
        assert float(value if build is roc_auc else value["roc_auc/macro"]) == value_of(rows)


def test_merge_state():
    metric = fed(roc_auc(), BATCHES[0])
    metric.compute()
    metric.merge_state(fed(roc_auc(), BATCHES[1]))
    assert float(fed(metric, BATCHES[2]).compute()) == value_of(slice(100))
    for other in TallyMetric(ct.Binary(), "f1"), peer.BinaryAUROC():
        with pytest.raises(ct.MergeError):
            metric.merge_state(other)


def test_moving_or_halving_a_model_keeps_the_rows_and_their_precision():
    metric = fed(roc_auc(), *BATCHES)
    model = torch.nn.ModuleDict({"metric": metric}).to(torch.bfloat16).half()
    assert float(metric.compute()) == value_of(slice(100))
    model.to("meta")
    assert fed(metric, BATCHES[0]).compute().device.type == "meta" and metric.tally.count == 130


def test_its_own_state_dict_has_the_rows_and_a_models_has_them_on_request():
    metric, restored = fed(roc_auc(), BATCHES[0]), fed(roc_auc(), BATCHES[2])
    restored.compute()
    restored.load_state_dict(saved_and_loaded(metric.state_dict()))
    assert float(restored.compute()) == value_of(BATCHES[0])
    model, other = (
        torch.nn.ModuleDict({"m": each}) for each in (fed(by_keys(), *BATCHES), by_keys())
    )
    assert not model.state_dict()
    model["m"].persistent(True)
    other.load_state_dict(saved_and_loaded(model.state_dict()))
    assert floats(fed(other["m"], BATCHES[0]).compute()) == values_of([*range(100), *range(30)])
    with pytest.raises(ct.MergeError):
        TallyMetric(ct.Binary(), "f1").load_state_dict(metric.state_dict())


@pytest.mark.parametrize("build", [by_hand, by_keys])
@pytest.mark.parametrize("calls", ["uuu", "fff", "uff", "fuf", "ueu", "uef"])
def test_a_collection_counts_each_batch_once(build, calls):
    metrics = build(prefix="val/")
    for _ in range(2):
        for call, rows in zip(calls, BATCHES, strict=True):
            if call == "f":
                assert floats(metrics(SCORES[rows], LABELS[rows])) == values_of(rows, "val/")
            for each in {"u": [metrics], "e": metrics.values(), "f": []}[call]:
                fed(each, rows)
        assert floats(metrics.compute()) == values_of(slice(100), "val/")
        assert [each.tally.count for each in metrics.values()] == [100] * 3
        if build is by_keys or calls != "fff":
            assert len({id(each.tally) for each in metrics.values()}) == 1
        metrics.reset()


def test_only_members_with_the_same_settings_and_rows_share():
    class Rolled(TallyMetric):
        def update(self, preds, target):
            super().update(preds.roll(1, 1), target)

    members = {
        "a": roc_auc(),
        "b": TallyMetric(ct.Multiclass(NAMES), "accuracy"),
        "binned": TallyMetric(ct.Multiclass(NAMES, bins=4096), "roc_auc/macro"),
        "earlier": fed(roc_auc(), BATCHES[0]),
        "peer": peer.MulticlassAUROC(3),
        "rolled": Rolled(TEMPLATE, "roc_auc/macro"),
    }
    metrics = fed(MetricCollection(members), *BATCHES[1:])
    assert [group for group in metrics.compute_groups.values() if len(group) > 1] == [["a", "b"]]
    values = floats(metrics.compute())
    assert [values["a"], values["peer"]] == [value_of(slice(30, 100))] * 2
    assert values["earlier"] == value_of(slice(100)) and values["rolled"] < 0.5


def test_resetting_one_member_leaves_the_others_to_be_read():
    metrics = fed(by_keys(), *BATCHES)
    for key, metric in metrics.items():
        assert float(metric.compute()) == value_of(slice(100), key)
        metric.reset()


def test_a_tracker_finds_the_best_epoch():
    tracker = torchmetrics.wrappers.MetricTracker(TallyMetric(TEMPLATE, "fpr/macro"), maximize=None)
    for shift in 1, 0, 2:
        tracker.increment()
        tracker.update(SCORES.roll(shift, 1), LABELS)
    assert tracker.best_metric(return_step=True) == (value_of(slice(100), "fpr/macro"), 1)


def test_a_bad_batch_adds_nothing():
    metric = fed(roc_auc(), BATCHES[0])
    for call in metric, metric.update:
        with pytest.raises(ct.InputError, match=r"takes \(preds, target\)"):
            call(LABELS, SCORES)
    assert float(fed(metric, BATCHES[1]).compute()) == value_of(slice(70))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((TEMPLATE, "roc_auc/marco"), {}, "not the key of a result"),
        ((TEMPLATE, "log_loss"), {}, "calibration=True"),
        ((TEMPLATE, KEYS), {}, r"TallyMetric.collection\(tally, keys\)"),
        (("f1", TEMPLATE), {}, "pass a tally"),
        ((TEMPLATE, "f1"), {"dist_sync_fn": print}, "leave dist_sync_fn out"),
    ],
)
def test_wrong_arguments_are_refused_at_once(arguments, options, message):
    with pytest.raises(ct.InputError, match=message):
        TallyMetric(*arguments, **options)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.metric = roc_auc()

    def forward(self, scores):
        return scores.square()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_members_that_share_rows_refuse_different_batches():
    metrics = TallyMetric.collection(ct.Multiclass(3), ["accuracy", "f1/macro"])
    scores, labels = torch.eye(3), torch.arange(3)
    metrics.update(scores, labels)
    first, second = metrics.values()
    first.update(scores, labels)
    with pytest.raises(ct.InputError, match="update the collection"):
        second.update(scores.flip(0), labels)


def test_a_running_window():
    from torchmetrics.wrappers import Running

    running = Running(roc_auc(), window=2)
    for start in range(0, 100, 25):
        running.update(SCORES[start : start + 25], LABELS[start : start + 25])
        assert float(running.compute()) == value_of(slice(max(start - 25, 0), start + 25))


def test_a_model_that_holds_it_can_be_compiled():
    model = Model()
    step = torch.compile(lambda s, y: model.metric(model(s), y), backend="eager")
    assert [float(step(SCORES[rows], LABELS[rows])) for rows in BATCHES] == [
        *map(value_of, BATCHES)
    ]
    assert model.metric.tally.count == 100


@pytest.mark.parametrize("package", [L, pl])
def test_self_log_on_step_and_epoch(package):
    model, history = logging_module(package, LABELS, SCORES, roc_auc(), by_keys()), History()
    fitter = trainer(package=package, max_epochs=2, logger=history, log_every_n_steps=1)
    fitter.fit(model, DataLoader(range(60), 30), DataLoader(range(60, 100), 16))
    assert history.of("train_step") == [value_of(slice(30)), value_of(slice(30, 60))] * 2
    assert history.of("train_epoch") == [value_of(slice(60))] * 2
    for key in KEYS:
        assert history.of(key) == [value_of(slice(60, 100), key)] * 2
    assert model.train_metric.tally.count == 0


def test_a_checkpoint_of_a_model_with_the_peer_loads_and_ours_carries_no_rows(tmp_path):
    theirs = peer.MulticlassAUROC(3), MetricCollection({"accuracy": peer.MulticlassAccuracy(3)})
    path = None
    for epochs, metrics in enumerate([theirs, (roc_auc(), by_keys()), (roc_auc(), by_keys())], 1):
        saver = ModelCheckpoint(tmp_path, monitor="accuracy", mode="max", save_top_k=-1)
        fitter, model = (
            trainer(saver, max_epochs=epochs),
            logging_module(L, LABELS, SCORES, *metrics),
        )
        fitter.fit(model, DataLoader(range(60), 30), DataLoader(range(60, 100), 16), ckpt_path=path)
        path = max(tmp_path.glob("*.ckpt"))
        assert list(torch.load(path)["state_dict"]) == ["weight"]
    assert float(fitter.callback_metrics["f1/macro"]) == value_of(slice(60, 100), "f1/macro")


def two_ranks(rank, folder):
    seen, mine = {}, slice(rank, 100, 2)
    for build in by_hand, by_keys:
        metrics = fed(build(), mine)
        seen[build.__name__] = floats(metrics.compute())
        seen["polled"] = floats(fed(metrics, slice(rank, 10, 2)).compute())
    seen["own rows"] = metrics["accuracy"].tally.count
    seen["one rank empty"] = floats(fed(by_hand(), *BATCHES[: 3 * rank]).compute())
    seen["unsynced"] = float(fed(roc_auc(sync_on_compute=False), mine).compute())
    seen["step"] = float(roc_auc()(SCORES[mine], LABELS[mine]))
    seen["joint step"] = float(roc_auc(dist_sync_on_step=True)(SCORES[mine], LABELS[mine]))

    def restored(state, source):
        states, metric = [state], roc_auc()
        if source is not None:
            torch.distributed.broadcast_object_list(states, source)
        metric.load_state_dict(states[0])
        with metric.sync_context():
            return metric.tally.count

    metric = fed(roc_auc(), mine)
    with metric.sync_context():
        seen["saved whole"] = restored(metric.state_dict(), 0)
    seen["saved by each"] = restored(metric.state_dict(), None)
    if rank:
        with pytest.warns(UserWarning, match="rows of rank 0 alone"):
            seen["saved by one"] = restored(metric.state_dict(), 0)
    else:
        seen["saved by one"] = restored(metric.state_dict(), 0)

    fitter, rows = trainer(ranks=2, max_epochs=2), range(61, 100)
    model = logging_module(L, LABELS, SCORES, roc_auc(), by_hand())
    fitter.fit(model, DataLoader(range(60), 10), DataLoader(rows, 19, sampler=EvalSampler(rows)))
    return seen | {"logged": floats(fitter.callback_metrics)}


def test_two_ranks(tmp_path):
    for rank, seen in enumerate(on_ranks(2, two_ranks, tmp_path)):
        assert seen["by_hand"] == seen["by_keys"] == seen["one rank empty"] == values_of(slice(100))
        assert seen["polled"] == values_of([*range(100), *range(10)]) and seen["own rows"] == 55
        assert seen["unsynced"] == seen["step"] == value_of(slice(rank, 100, 2))
        assert seen["joint step"] == value_of(slice(100))
        assert [seen[f"saved {how}"] for how in ("whole", "by each", "by one")] == [100, 100, 50]
        assert {key: seen["logged"][key] for key in KEYS} == values_of(slice(61, 100))
        assert seen["logged"]["train_epoch"] == value_of(slice(60))
