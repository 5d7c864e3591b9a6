"""Further metrics, each against the best peer that has it, given one array."""

from functools import partial

import numpy as np
import scors
import sklearn.metrics as sk
import torchmetrics.functional as tm
from sklearn.calibration import calibration_curve

from bench.contestants import filled
from bench.data import probabilities
from bench.harness import Cases, Row, race
from bench.torcheval_peer import functional as te

_QUICK = {"validate_args": False}


def cases() -> Cases:
    yield "one-vs-one ROC-AUC, 10 classes, 200k rows", one_vs_one
    for name in _OF_BINARY:
        yield f"{name}, binary, 2M rows", partial(of_binary, name)
    for name in _OF_CLASSES:
        yield f"{name}, 100 classes, 50k rows", partial(of_classes, name)
    yield "ROC-AUC with its interval (no peer has it), binary, 2M rows", interval


def _race(data, settings, ask, peers) -> Row:
    def run():
        return {"answer": ask(filled(data.tally(**settings), data.batches(None)).compute())}

    def answering(peer):
        return lambda: {"answer": peer(data.labels, data.scores)}

    return race(run, {name: answering(peer) for name, peer in peers.items()}, 2)


def one_vs_one() -> Row:
    return _race(
        probabilities("multiclass", 200_000, 10),
        {"pairwise": True},
        lambda report: report.roc_auc(construction="ovo"),
        {"scikit-learn": lambda y, p: sk.roc_auc_score(y.numpy(), p.numpy(), multi_class="ovo")},
    )


def _middle(curve):
    """One point is enough to check, and costs nobody any time."""
    return [float(axis[len(axis) // 2]) for axis in curve[:2]]


def _sklearn_best_recall(y, p):
    precision, recall, _ = sk.precision_recall_curve(y.numpy(), p.numpy())
    return recall[precision >= 0.8].max()


# name: our settings, our question, and each peer's
_OF_BINARY = {
    "partial ROC-AUC": (
        {},
        lambda r: r.roc_auc(max_fpr=0.1),
        {
            "scikit-learn": lambda y, p: sk.roc_auc_score(y.numpy(), p.numpy(), max_fpr=0.1),
            "torchmetrics": lambda y, p: tm.auroc(p, y, "binary", max_fpr=0.1, **_QUICK),
            "scors": lambda y, p: scors.roc_auc(y.numpy(), p.numpy(), max_fpr=0.1),
        },
    ),
    "ROC curve": (
        {},
        lambda r: _middle(r.roc_curve()),
        {
            "scikit-learn": lambda y, p: _middle(
                sk.roc_curve(y.numpy(), p.numpy(), drop_intermediate=False)
            ),
            "torchmetrics": lambda y, p: _middle(tm.roc(p, y, "binary", **_QUICK)),
        },
    ),
    "precision-recall curve": (
        {},
        lambda r: _middle(r.pr_curve()),
        {
            "scikit-learn": lambda y, p: _middle(sk.precision_recall_curve(y.numpy(), p.numpy())),
            "torchmetrics": lambda y, p: _middle(
                tm.precision_recall_curve(p, y, "binary", **_QUICK)
            ),
            "torcheval": lambda y, p: _middle(te.binary_precision_recall_curve(p, y)),
        },
    ),
    "best recall at a precision": (
        {},
        lambda r: r.best_threshold("recall", min_precision=0.8).recall,
        {
            "scikit-learn": _sklearn_best_recall,
            "torcheval": lambda y, p: te.binary_recall_at_fixed_precision(p, y, min_precision=0.8)[
                0
            ],
        },
    ),
    "log loss": (
        {"calibration": True, "bins": "off"},
        lambda r: r.log_loss(),
        {
            "scikit-learn": lambda y, p: sk.log_loss(y.numpy(), p.numpy()),
            "torcheval": lambda y, p: _torcheval_log_loss(y, p),
        },
    ),
    "Brier score": (
        {"calibration": True, "bins": "off"},
        lambda r: r.brier(),
        {"scikit-learn": lambda y, p: sk.brier_score_loss(y.numpy(), p.numpy())},
    ),
    "calibration error": (
        {"calibration": True, "bins": "off"},
        lambda r: r.calibration_error(),
        {"torchmetrics": lambda y, p: tm.calibration_error(p, y, "binary", **_QUICK)},
    ),
    "reliability": (
        {"calibration": True, "bins": "off"},
        lambda r: r.reliability(10).frequency,
        {
            "scikit-learn": lambda y, p: calibration_curve(
                y.numpy(), p.numpy(), n_bins=10, strategy="uniform"
            )[0]
        },
    ),
}

_OF_CLASSES = {
    "top-5 accuracy": (
        {"top_k": 5, "bins": "off"},
        lambda r: r.top_k_accuracy(5),
        {
            "scikit-learn": lambda y, p: sk.top_k_accuracy_score(y.numpy(), p.numpy(), k=5),
            "torchmetrics": lambda y, p: tm.accuracy(
                p, y, "multiclass", num_classes=100, top_k=5, **_QUICK
            ),
            "torcheval": lambda y, p: te.multiclass_accuracy(p, y, k=5),
        },
    ),
    "log loss": (
        {"calibration": True, "bins": "off"},
        lambda r: r.log_loss(),
        {"scikit-learn": lambda y, p: sk.log_loss(y.numpy(), p.numpy())},
    ),
    "calibration error": (
        {"calibration": True, "bins": "off"},
        lambda r: r.calibration_error(),
        {
            "torchmetrics": lambda y, p: tm.calibration_error(
                p, y, "multiclass", num_classes=100, **_QUICK
            )
        },
    ),
}


def _torcheval_log_loss(y, p):
    """It gives the loss as a share of the baseline's."""
    rate = np.count_nonzero(y.numpy()) / len(y)
    baseline = -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
    return te.binary_normalized_entropy(p, y.float()) * baseline


def of_binary(name) -> Row:
    return _race(probabilities("binary", 2_000_000, rate=0.2, seed=2), *_OF_BINARY[name])


def of_classes(name) -> Row:
    return _race(probabilities("multiclass", 50_000, 100, seed=2), *_OF_CLASSES[name])


def interval() -> Row:
    data = probabilities("binary", 2_000_000, rate=0.2, seed=2)

    def ask(report):
        result = report.roc_auc()
        result.interval()
        return result

    return _race(
        data, {}, ask, {"scors (no interval)": lambda y, p: scors.roc_auc(y.numpy(), p.numpy())}
    )
