"""Law 2: unbinned results are scikit-learn's. Law 3: binned bounds hold the unbinned value."""

import math

import numpy as np
import pytest
import sklearn.metrics as sk
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from support import oracle
from support.streams import IGNORE, TASKS, streams

import classtally as ct

pytestmark = [pytest.mark.usefixtures("small_limits"), pytest.mark.filterwarnings("ignore")]


def close(expected, tolerance=1e-12):
    return pytest.approx(expected, abs=tolerance, rel=tolerance, nan_ok=True)


def mean_of_defined(values, weights):
    pairs = [(v, w) for v, w in zip(values, weights, strict=True) if not math.isnan(v)]
    return sum(v * w for v, w in pairs) / sum(w for _, w in pairs) if pairs else math.nan


def hard_predictions(stream, scores):
    if stream.task == "multiclass":
        return scores.argmax(1)
    default = 0.5 if stream.settings["score_type"] == "probability" else 0
    return (scores >= stream.settings.get("threshold", default)).astype(int)


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=30)
@given(st.data())
def test_areas_equal_the_oracle_and_scikit_learn(task, data):
    stream = data.draw(streams(task, "exact"))
    report, problems = stream.feed(stream.tally()).compute(), stream.problems()
    support = [weights[truth].sum() for truth, _, weights in problems]
    pool = list(problems)
    if task == "binary" and stream.settings["score_type"] == "probability":
        pool[0] = pool[0][0], 1 + pool[0][1], pool[0][2]
    pooled = oracle.areas(*map(np.concatenate, zip(*pool, strict=True)))
    each = [oracle.areas(*problem) for problem in problems]
    methods = (
        (report.roc_auc, sk.roc_auc_score),
        (report.average_precision, sk.average_precision_score),
    )
    for at, (ours, theirs) in enumerate(methods):
        values = [areas[at] for areas in each]
        macro = ours("macro")
        assert [result.value for result in macro.per_class.values()] == close(values)
        assert macro.value == close(mean_of_defined(values, [1] * len(values)))
        assert macro.skipped == tuple(c for c, value in enumerate(values) if math.isnan(value))
        assert ours("weighted").value == close(mean_of_defined(values, support))
        assert ours("micro").value == close(pooled[at])
        assert list(macro.bounds) == close([macro.value] * 2, 0)
        for value, (truth, scores, weights) in zip(values, problems, strict=True):
            if not math.isnan(value):
                assert value == close(theirs(truth, scores, sample_weight=weights))
    for cls, (truth, scores, weights) in enumerate(problems):
        if 0 < truth.sum() < truth.size:
            expected = sk.roc_auc_score(truth, scores, sample_weight=weights, max_fpr=0.3)
            assert report.roc_auc("macro", max_fpr=0.3).per_class[cls].value == close(expected)


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=20)
@given(
    st.data(), st.sampled_from([0, 1, math.nan]), st.sampled_from(["macro", "micro", "weighted"])
)
def test_count_metrics_equal_scikit_learn(task, data, rule, average):
    stream = data.draw(streams(task, data.draw(st.sampled_from(["auto", "off"]))))
    labels, scores, weights = stream.kept()
    assume(len(labels) and (labels != IGNORE).all() and stream.classes > 1)
    report, predicted = stream.feed(stream.tally()).compute(), hard_predictions(stream, scores)
    given = {"y_true": labels, "y_pred": predicted, "sample_weight": weights}
    options = given | {"labels": range(stream.classes), "average": average, "zero_division": rule}
    for name in ("recall", "precision", "f1") + (() if math.isnan(rule) else ("jaccard",)):
        expected = getattr(sk, f"{name}_score")(**options)
        assert getattr(report, name)(average, zero_division=rule).value == close(expected)
    assert report.fbeta(2, average, zero_division=rule).value == close(
        sk.fbeta_score(beta=2, **options)
    )
    assert report.accuracy().value == close(sk.accuracy_score(**given))
    tables = sk.multilabel_confusion_matrix(**given, labels=range(stream.classes))
    for cls, ((tn, fp), _) in enumerate(tables):
        if tn + fp > 1e-9:
            assert report.specificity("macro").per_class[cls].value == close(tn / (tn + fp), 1e-11)
    if task == "multilabel":
        assert report.confusion_matrix() == close(tables, 1e-11)
        return
    assert report.confusion_matrix() == close(
        sk.confusion_matrix(**given, labels=range(stream.classes))
    )
    assert report.balanced_accuracy().value == close(sk.balanced_accuracy_score(**given))
    if len(set(labels)) > 1 and len(set(predicted)) > 1:
        assert report.mcc().value == close(sk.matthews_corrcoef(**given))
    else:  # Constant predictions have no skill; constant labels leave nothing to measure.
        assert report.mcc().value == close(0 if len(set(labels)) > 1 else math.nan)
    for kind in (None, "linear", "quadratic"):
        expected = sk.cohen_kappa_score(
            labels, predicted, labels=range(stream.classes), weights=kind, sample_weight=weights
        )
        assert report.cohen_kappa(kind).value == close(expected)


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=25)
@given(st.data())
def test_losses_equal_scikit_learn(task, data):
    stream = data.draw(streams(task, "off"))
    assume(stream.settings["score_type"] != "raw" and len(stream.kept()[0]))
    logits = stream.settings["score_type"] == "logit"
    stream.scores = np.clip(stream.scores, -8, 8)  # Beyond, the reference itself saturates.
    report = stream.feed(stream.tally(calibration=True)).compute()
    if task == "multiclass":
        labels, scores, weights = stream.kept()
        scores = scores.astype(float)
        problems = [(labels, softmax(scores, 1) if logits else scores, weights)]
    else:
        problems = stream.problems()[task == "binary" :]
        problems = [(t.astype(int), expit(s) if logits else s, w) for t, s, w in problems if t.size]
    classes = range(stream.classes if task == "multiclass" else 2)
    for ours, theirs in ((report.log_loss, sk.log_loss), (report.brier, sk.brier_score_loss)):
        if (
            task == "multiclass"
            and stream.classes == 2
            and not logits
            and theirs is not sk.log_loss
        ):
            continue  # These rows do not sum to 1, and the reference reads only one column.
        given = problems
        if task == "multiclass" and theirs is sk.log_loss:  # It would reward inflated rows.
            ((truth, chances, weights),) = problems
            totals = chances.sum(1, keepdims=True)
            given = [(truth, chances / np.where(totals > 1.01, totals, 1), weights)]
        expected = [theirs(t, p, sample_weight=w, labels=classes) for t, p, w in given]
        assert ours().value == close(np.mean(expected), 1e-9)


@pytest.mark.slow
@settings(max_examples=25)
@given(streams("multiclass", "exact"))
def test_one_vs_one_and_top_k_equal_their_definitions(stream):
    report = stream.feed(stream.tally(pairwise=True, top_k=2)).compute()
    labels, raw, weights = stream.kept()
    scores = [scores for _, scores, _ in stream.problems()]

    def one_way(own, other):
        rows = (labels == own) | (labels == other)
        return oracle.areas(labels[rows] == own, scores[own][rows], weights[rows])[0]

    classes = range(stream.classes)
    pairs = [[(one_way(a, b) + one_way(b, a)) / 2 for b in classes if b != a] for a in classes]
    expected = [mean_of_defined(values, [1] * len(values)) for values in pairs]
    result = report.roc_auc("macro", construction="ovo")
    assert [each.value for each in result.per_class.values()] == close(expected)
    assert result.value == close(mean_of_defined(expected, [1] * len(expected)))
    for k in (1, 2):
        shares = [
            np.clip((k - (row > row[label]).sum()) / (row == row[label]).sum(), 0, 1)
            for label, row in zip(labels, raw, strict=True)
        ]
        assert report.top_k_accuracy(k).value == close(mean_of_defined(shares, weights))


@pytest.mark.parametrize("scale", [1, 4])
def test_multiclass_logits_rank_as_their_softmax(scale):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 7, 3000)
    logits = ((rng.normal(size=(3000, 7)) + np.eye(7)[labels]) * scale).astype(np.float32)
    tally = ct.Multiclass(7, score_type="logit", bins="exact", pairwise=True, top_k=3)
    tally.update(labels, logits)
    report, truth, chances = tally.compute(), np.eye(7)[labels], softmax(logits.astype(float), 1)
    for average in ("macro", "micro", "weighted"):
        expected = sk.roc_auc_score(truth, chances, average=average)
        assert report.roc_auc(average).value == close(expected, 1e-6)
        expected = sk.average_precision_score(truth, chances, average=average)
        assert report.average_precision(average).value == close(expected, 1e-6)
    for average in ("macro", "weighted"):
        expected = sk.roc_auc_score(labels, chances, average=average, multi_class="ovo")
        assert report.roc_auc(average, construction="ovo").value == close(expected, 1e-6)
    assert report.top_k_accuracy(3).value == close(sk.top_k_accuracy_score(labels, chances, k=3))


@pytest.mark.parametrize("bins", [16, 50, "auto"])
@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=25)
@given(st.data())
def test_bounds_hold_the_exact_value(task, bins, data):
    stream = data.draw(streams(task, bins))
    binned, exact = (stream.feed(stream.tally(bins=each)).compute() for each in (bins, "exact"))
    readers = [
        lambda report, average: report.roc_auc(average),
        lambda report, average: report.roc_auc(average, max_fpr=0.2),
        lambda report, average: report.average_precision(average),
    ]
    cases = [(read, average) for read in readers for average in ("macro", "micro", "weighted")]
    if stream.settings.get("pairwise"):
        cases.append((lambda report, average: report.roc_auc(average, construction="ovo"), "macro"))
    for read, average in cases:
        ours, truth = read(binned, average), read(exact, average)
        pairs = zip(ours.per_class.values(), truth.per_class.values(), strict=True)
        for estimate, value in [(ours, truth), *pairs]:
            assert math.isnan(estimate) == math.isnan(value)
            if not math.isnan(value):
                low, high = estimate.bounds
                assert low - 1e-12 <= value.value <= high + 1e-12
                assert low <= estimate.value <= high
    assert binned.confusion_matrix() == close(exact.confusion_matrix())


@pytest.mark.slow
@pytest.mark.parametrize("bins", ["exact", 16])
@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=15)
@given(st.data())
def test_thresholds_give_their_very_counts(task, bins, data):
    stream = data.draw(streams(task, bins))
    report, problems = stream.feed(stream.tally()).compute(), dict(enumerate(stream.problems()))
    problems[None] = (
        problems[1]
        if task == "binary"
        else [*map(np.concatenate, zip(*problems.values(), strict=True))]
    )
    for cls, (truth, scores, weights) in problems.items():
        if not 0 < truth.sum() < truth.size:
            continue
        sign = -1 if (task, cls) == ("binary", 0) else 1

        def counts(threshold, truth=truth, scores=scores, weights=weights, sign=sign):
            called = scores >= sign * threshold
            return [weights[(truth == t) & (called == c)].sum() for c in (1, 0) for t in (1, 0)]

        points = [report.best_threshold(goal, cls) for goal in ("f1", "youden", "precision")]
        points.append(report.at_threshold(sign * np.median(scores).astype(np.float32), cls))
        for point in points:
            assert [point.tp, point.fp, point.fn, point.tn] == close(counts(point.threshold), 1e-9)
        fpr, tpr, thresholds = report.roc_curve(cls, max_points=8)
        for x, y, (tp, fp, fn, tn) in zip(fpr, tpr, map(counts, thresholds), strict=True):
            assert (x, y) == close((fp / (fp + tn), tp / (tp + fn)))
        if bins == "exact":
            expected = sk.roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
            curve = report.roc_curve(cls)
            assert np.array((curve.fpr, curve.tpr, sign * curve.thresholds)) == close(
                np.array(expected)
            )
            precision, recall, cuts = sk.precision_recall_curve(
                truth, scores, sample_weight=weights
            )
            curve = report.pr_curve(cls)
            assert np.array(curve[:2]) == close(np.array((precision, recall)))
            assert np.array_equal(sign * curve.thresholds[:-1], cuts)
            best = np.nanmax(2 * precision * recall / (precision + recall))
            assert points[0].f1 == close(best)
