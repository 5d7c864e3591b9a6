"""Worked examples, and real predictions with published values, through any batching."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk
from scipy.special import softmax

import classtally as ct

NAMES = ["common", "medium", "rare"]
LABELS = np.repeat([0, 1, 2], [4000, 800, 120])


@pytest.fixture(params=[(1, None), (1, 7), (5, 256)], ids=["whole", "batched", "sharded"])
def report_of(request):
    """Feed columns to copies of a tally, pass each through bytes, and merge them."""
    shards, batch = request.param

    def report_of(template, **columns):
        rows = len(columns["labels"])
        tallies = [template.empty_like() for _ in range(shards)]
        for number, start in enumerate(range(0, rows, batch or rows)):
            part = {
                name: values[start : start + (batch or rows)] for name, values in columns.items()
            }
            tallies[number % shards].update(**part)
        return ct.merge(ct.from_bytes(tally.to_bytes()) for tally in tallies).compute()

    return report_of


def rounded(results, digits=4):
    return [round(float(result), digits) for result in results]


@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_ranking_example(report_of, score_type):
    logits = np.random.default_rng(6).normal(size=(4920, 3)) + 1.2 * np.eye(3)[LABELS]
    scores = logits if score_type == "logit" else softmax(logits, 1)
    report = report_of(ct.Multiclass(NAMES, score_type=score_type), labels=LABELS, scores=scores)
    roc, ap = (
        [*metric().per_class.values(), metric("macro"), metric("micro")]
        for metric in (report.roc_auc, report.average_precision)
    )
    assert rounded(roc) == [0.8668, 0.8616, 0.8518, 0.8601, 0.8602]
    assert rounded(ap) == [0.9619, 0.5907, 0.2335, 0.5954, 0.7648]
    assert rounded(result.baseline for result in ap) == [0.8130, 0.1626, 0.0244, 0.3333, 0.3333]
    assert str(report.average_precision()) == (
        "macro average precision (one-vs-rest) 0.5954, no-skill 0.3333; "
        "common 0.9619 (prevalence 0.8130), medium 0.5907 (prevalence 0.1626), "
        "rare 0.2335 (prevalence 0.0244)"
    )


def test_hard_prediction_example(report_of):
    rng, hit_rates = np.random.default_rng(6), dict(zip(NAMES, (0.95, 0.70, 0.35), strict=True))
    labels = [NAMES[label] for label in LABELS]
    predictions = [
        name if rng.uniform() < hit_rates[name] else rng.choice([n for n in NAMES if n != name])
        for name in labels
    ]
    report = report_of(ct.Multiclass(NAMES), labels=labels, predictions=predictions)
    results = report.recall(), report.balanced_accuracy(), report.precision(), report.f1()
    assert rounded(results, 6) == [0.683278, 0.683278, 0.650434, 0.650673]
    assert report.recall().baseline == pytest.approx(1 / 3)


def test_always_predicting_the_commonest_class(report_of):
    report = report_of(ct.Multiclass(NAMES), labels=LABELS, predictions=["common"] * 4920)
    assert report.recall().value == pytest.approx(1 / 3)
    precisions = [report.precision(zero_division=rule) for rule in (0, np.nan, 1, None)]
    assert rounded(precisions, 2) == [0.27, 0.81, 0.94, 0.27]


def test_hpc_cv(published, report_of):
    frame, classes = pd.read_csv(published / "hpc_cv.csv"), ["VF", "F", "M", "L"]
    columns = {"labels": frame.obs, "scores": frame[classes[::-1]], "predictions": frame.pred}
    report = report_of(ct.Multiclass(classes, pairwise=True), **columns)
    assert report.average_precision().value == pytest.approx(0.623566079, abs=1e-9)
    ours = report.roc_auc(), report.recall(), report.roc_auc(construction="ovo"), report.mcc()
    assert [*map(float, ours), report.cohen_kappa("quadratic").value] == pytest.approx(
        [0.8692636277122696, 0.5603396425279665, 0.8288674724037483, 0.5153081350747803,
         0.6918924408873233],
        abs=1e-12,
    )  # fmt: skip
    weighted = report_of(ct.Multiclass(classes), weights=frame.weight, **columns)
    assert weighted.roc_auc().value == pytest.approx(0.8681372604961263, abs=1e-12)


def test_two_class_example(published, report_of):
    frame = pd.read_csv(published / "two_class_example.csv")
    tally = ct.Binary(["Class2", "Class1"])
    report = report_of(tally, labels=frame.truth, scores=frame[["Class1", "Class2"]])
    assert report.roc_auc().value == pytest.approx(0.939313857389967, abs=1e-12)
    assert report.average_precision().value == pytest.approx(0.9465570239988341, abs=1e-12)


@pytest.mark.parametrize("bins", ["auto", 16])
def test_asah(published, report_of, bins):
    frame, tally = (
        pd.read_csv(published / "asah.csv"),
        ct.Binary(["Good", "Poor"], score_type="raw", bins=bins),
    )
    report = report_of(tally, labels=frame.outcome, scores=frame.wfns)
    assert report.roc_auc().value == pytest.approx(0.823678861788618, abs=1e-12)
    assert report.roc_auc(max_fpr=0.1).value == pytest.approx(0.649693339038653, abs=1e-12)
    low, high = report.roc_auc().interval(method="delong")
    deviation = (high - low) / 2 / NormalDist().inv_cdf(0.975)
    assert deviation**2 == pytest.approx(0.00146991470882363, abs=1e-12)


def test_ecg(published, report_of):
    data = np.load(published / "ecg_ribeiro2020.npz")
    tally = ct.Multilabel(data["classes"], threshold=[0.124, 0.07, 0.05, 0.278, 0.390, 0.174])
    report = report_of(tally, labels=data["label"], scores=data["score"])
    assert rounded(report.f1().per_class.values(), 3) == [0.897, 0.944, 1.0, 0.882, 0.870, 0.960]


@pytest.mark.parametrize("name", ["cifar10", "imdb"])
def test_cleanlab(published, report_of, name):
    data = np.load(published / f"cleanlab_{name}.npz")
    labels, scores = data["label"], data["prob"]
    report = report_of(ct.Multiclass(scores.shape[1]), labels=labels, scores=scores)
    truth = np.eye(scores.shape[1])[labels]
    for average in ("macro", "micro", "weighted"):
        expected = (
            f(truth, scores, average=average)
            for f in (sk.roc_auc_score, sk.average_precision_score)
        )
        ours = report.roc_auc(average).value, report.average_precision(average).value
        assert ours == pytest.approx(tuple(expected), abs=1e-12)
