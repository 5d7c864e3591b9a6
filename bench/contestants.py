"""The standard run in each library: all updates, then ROC-AUC, average precision and recall."""

import numpy as np
import scors
import sklearn.metrics as sk
import torchmetrics as tm

from bench.data import Data
from bench.harness import Run
from bench.torcheval_peer import metrics as te

# torchmetrics calls a score positive only above its threshold.
_JUST_UNDER_HALF = float(np.nextafter(np.float32(0.5), 0))


def read(report, average="auto"):
    return {
        "roc_auc": report.roc_auc(average).value,
        "ap": report.average_precision(average).value,
        "recall": report.recall(average).value,
    }


def filled(tally, batches):
    for labels, scores in batches:
        tally.update(labels, scores)
    return tally


def ours(data: Data, batch: int | None, average="auto", **settings) -> Run:
    batches = data.batches(batch)
    return lambda: read(filled(data.tally(**settings), batches).compute(), average)


def torchmetrics_options(data: Data, **options):
    sizes = {
        "multiclass": {"num_classes": data.classes},
        "multilabel": {"num_labels": data.classes},
    }
    return {"task": data.task, "validate_args": False, **sizes.get(data.task, {}), **options}


def torchmetrics_collection(data: Data, average="macro", **options):
    options = torchmetrics_options(data, average=average, **options)
    return tm.MetricCollection(
        {
            "roc_auc": tm.AUROC(**options),
            "ap": tm.AveragePrecision(**options),
            "recall": tm.Recall(threshold=_JUST_UNDER_HALF, **options),
        }
    )


def streamed(make_metrics, batches) -> Run:
    """A run of torchmetrics or torcheval metrics, given by name."""

    def run():
        metrics = make_metrics()
        each = [metrics] if isinstance(metrics, tm.MetricCollection) else list(metrics.values())
        for labels, scores in batches:
            for metric in each:
                metric.update(scores, labels)
        if isinstance(metrics, tm.MetricCollection):
            return metrics.compute()
        return {name: metric.compute() for name, metric in metrics.items()}

    return run


def torchmetrics(data: Data, batch: int | None, **options) -> Run:
    return streamed(lambda: torchmetrics_collection(data, **options), data.batches(batch))


def torcheval(data: Data, batch: int | None) -> Run:
    def metrics():
        if data.task == "binary":
            return {
                "roc_auc": te.BinaryAUROC(),
                "ap": te.BinaryAUPRC(),
                "recall": te.BinaryRecall(),
            }
        if data.task == "multilabel":  # It has no multilabel ROC-AUC or recall, so it does less.
            return {"ap": te.MultilabelAUPRC(num_labels=data.classes)}
        return {
            "roc_auc": te.MulticlassAUROC(num_classes=data.classes),
            "ap": te.MulticlassAUPRC(num_classes=data.classes),
            "recall": te.MulticlassRecall(num_classes=data.classes, average="macro"),
        }

    return streamed(metrics, data.batches(batch))


def streaming_peers(data: Data, batch: int | None) -> dict[str, Run]:
    alone = " (AP alone)" if data.task == "multilabel" else ""
    return {"torchmetrics": torchmetrics(data, batch), f"torcheval{alone}": torcheval(data, batch)}


def _one_shot(data: Data, areas) -> Run:
    """`areas(truth, scores, weights)` gives one class's ROC-AUC and AP. Recall is plain NumPy."""
    labels, scores = data.labels.numpy(), data.scores.numpy()
    weights = None if data.weights is None else data.weights.numpy()

    def run():
        columns = np.ascontiguousarray(scores.reshape(len(scores), -1).T)
        if data.task == "multiclass":
            each = np.arange(data.classes)[:, None]
            truths, called = labels == each, scores.argmax(1) == each
        else:
            truths = np.ascontiguousarray(labels.reshape(len(labels), -1).T == 1)
            called = columns >= 0.5
        roc_auc, ap = np.mean(
            [areas(*pair, weights) for pair in zip(truths, columns, strict=True)], 0
        )
        if weights is None:
            recall = np.count_nonzero(truths & called, 1) / np.count_nonzero(truths, 1)
        else:
            recall = ((truths & called) @ weights) / (truths @ weights)
        return {"roc_auc": roc_auc, "ap": ap, "recall": recall.mean()}

    return run


def _sklearn_areas(truth, scores, weights):
    return (
        sk.roc_auc_score(truth, scores, sample_weight=weights),
        sk.average_precision_score(truth, scores, sample_weight=weights),
    )


def _scors_areas(truth, scores, weights, order=None):
    return (
        scors.roc_auc(truth, scores, weights, order),
        scors.average_precision(truth, scores, weights, order),
    )


def _scors_areas_sharing(argsort):
    def areas(truth, scores, weights):
        order = argsort(scores)
        weights = None if weights is None else weights[order]
        return _scors_areas(truth[order], scores[order], weights, scors.Order.ASCENDING)

    return areas


def one_shot_peers(data: Data) -> dict[str, Run]:
    kinds = {
        "scikit-learn": _sklearn_areas,
        "scors": _scors_areas,
        "scors, one argsort": _scors_areas_sharing(np.argsort),
        "scors, one argsort of its own": _scors_areas_sharing(scors.argsort),
    }
    return {name: _one_shot(data, areas) for name, areas in kinds.items()}
