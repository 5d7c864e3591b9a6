"""One call of `evaluate` or `scorer` on NumPy arrays, against scikit-learn's."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score

import classtally as ct
from bench.data import probabilities
from bench.harness import Cases, Row, race


def cases() -> Cases:
    for dtype in "float32", "float64":
        yield f"evaluate: ROC-AUC of 1,000 {dtype} rows, 100 times", partial(roc, 1000, dtype, 8)
        yield f"evaluate: ROC-AUC of 1M {dtype} rows", partial(roc, 1_000_000, dtype, 30)
    yield "scorer: macro ROC-AUC of a linear model, 10 classes, 20k rows", scorer


def roc(rows: int, dtype: str, target: float) -> Row:
    rng = np.random.default_rng(0)
    labels = (rng.random(rows) < 0.3).astype(np.int64)
    scores = (1 / (1 + np.exp(1 - 1.5 * labels - rng.normal(size=rows)))).astype(dtype)
    calls = range(max(100_000 // rows, 1))
    return race(
        lambda: {"roc_auc": [ct.evaluate(labels, scores).roc_auc() for _ in calls]},
        {"scikit-learn": lambda: {"roc_auc": [roc_auc_score(labels, scores) for _ in calls]}},
        target,
    )


def scorer() -> Row:
    data = probabilities("multiclass", 20_000, 10)
    features, labels = data.scores.double().numpy(), data.labels.numpy()
    model = LogisticRegression().fit(features[:2000], labels[:2000])
    ours, theirs = ct.scorer("roc_auc/macro"), get_scorer("roc_auc_ovr")
    return race(
        lambda: {"roc_auc": ours(model, features, labels)},
        {"scikit-learn": lambda: {"roc_auc": theirs(model, features, labels)}},
        2,
    )
