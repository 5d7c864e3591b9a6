"""`scorer` in scikit-learn's own searches, against scikit-learn's own scorers."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, get_scorer, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import classtally as ct

X, Y = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
B, NAMES = (Y == 1) * 1, np.array(["fox", "cat", "dog"])[Y]
TAGS = make_multilabel_classification(120, n_classes=3, random_state=0)[1]
LINEAR, TREE = LogisticRegression(), DecisionTreeClassifier(max_depth=3, random_state=0)
WEIGHTS = np.random.default_rng(0).random(120)


@pytest.mark.parametrize(
    ("model", "labels", "pairs"),
    [
        (LINEAR, B, "roc_auc average_precision f1 log_loss=neg_log_loss brier=neg_brier_score"),
        (RidgeClassifier(), B, "roc_auc average_precision recall"),
        (TREE, 2 * B - 1, "roc_auc f1 mcc=matthews_corrcoef"),
        (LINEAR, np.array(["stay", "churn"])[B], "roc_auc accuracy f1/macro=f1_macro"),
        (
            LINEAR,
            NAMES,
            "roc_auc/macro=roc_auc_ovr roc_auc_ovo=roc_auc_ovo f1/weighted=f1_weighted",
        ),
        (LINEAR, Y, "top_2_accuracy=top_k_accuracy log_loss=neg_log_loss"),
        (TREE, TAGS, "roc_auc/macro=roc_auc f1/micro=f1_micro accuracy"),
        (OneVsRestClassifier(RidgeClassifier()), TAGS, "roc_auc/macro=roc_auc"),
    ],
)
def test_equal_to_scikit_learns(model, labels, pairs):
    model = sklearn.clone(model).fit(X[:80], labels[:80])
    for pair in pairs.split():
        ours, theirs = pair.split("=")[0], get_scorer(pair.split("=")[-1])
        for weights in None, None if "ovo" in pair else WEIGHTS[80:]:
            rows = model, X[80:], labels[80:]
            value = ct.scorer(ours)(*rows, sample_weight=weights)
            assert value == pytest.approx(theirs(*rows, sample_weight=weights)), pair


def test_a_list_in_cross_validate():
    scoring = pickle.loads(pickle.dumps(ct.scorer(["roc_auc/macro", "log_loss"])))
    ours = cross_validate(LINEAR, X, NAMES, cv=2, scoring=scoring)
    theirs = cross_validate(LINEAR, X, NAMES, cv=2, scoring=["roc_auc_ovr", "neg_log_loss"])
    assert ours["test_roc_auc/macro"] == pytest.approx(theirs["test_roc_auc_ovr"])
    assert ours["test_neg_log_loss"] == pytest.approx(theirs["test_neg_log_loss"])


@pytest.mark.parametrize("routing", [False, True])
def test_a_grid_search_with_weights(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        scoring = {"ours": ct.scorer("log_loss"), "theirs": get_scorer("neg_log_loss")}
        model = LogisticRegression()
        if routing:
            model.set_fit_request(sample_weight=True)
            for each in scoring.values():
                each.set_score_request(sample_weight=True)
        search = GridSearchCV(model, {"alpha": [1e4, 1]}, scoring=scoring, refit="ours", cv=2)
        results = search.fit(X, Y, sample_weight=WEIGHTS).cv_results_
    assert results["mean_test_ours"] == pytest.approx(results["mean_test_theirs"])
    assert search.best_params_ == {"alpha": 1}


def test_a_class_that_the_estimator_never_saw():
    model = LogisticRegression().fit(X[Y != 1], Y[Y != 1])
    chances = np.insert(model.predict_proba(X), 1, 0, axis=1)
    wanted = roc_auc_score(Y, chances, multi_class="ovr")
    assert ct.scorer("roc_auc/macro")(model, X, Y) == pytest.approx(wanted)
    assert ct.scorer("recall/class/1")(model, X, Y) == 0


def test_own_metrics_and_settings():
    model = LogisticRegression().fit(X, B)
    chances = model.predict_proba(X)[:, 1]
    gini = ct.Metric.from_report("gini", lambda r: 2 * r.roc_auc() - 1, higher_is_better=True)
    loss = ct.Metric.from_report("loss", lambda r: r.log_loss(), higher_is_better=False)
    assert ct.scorer(gini)(model, X, B) == pytest.approx(2 * roc_auc_score(B, chances) - 1)
    assert ct.scorer(loss, calibration=True)(model, X, B) == pytest.approx(-log_loss(B, chances))
    assert ct.scorer("f1", threshold=0.2)(model, X, B) == pytest.approx(f1_score(B, chances >= 0.2))


@pytest.mark.parametrize("key", ["auc", "f1/makro", "accuracy/macro", "selection_rate", []])
def test_a_bad_key_is_refused_before_the_search(key):
    with pytest.raises(ct.InputError):
        ct.scorer(key)


def test_what_the_estimator_leaves_open_is_refused():
    churn = np.array(["stay", "churn"])[B]
    model = LogisticRegression().fit(X, churn)
    with pytest.raises(ct.InputError, match="f1/class/churn"):
        ct.scorer("f1")(model, X, churn)
    wanted = f1_score(churn, model.predict(X), pos_label="churn")
    assert ct.scorer("f1/class/churn")(model, X, churn) == pytest.approx(wanted)
    with pytest.raises(ct.InputError, match="predict_proba"):
        ct.scorer("log_loss")(RidgeClassifier().fit(X, B), X, B)
    with pytest.raises(ct.InputError, match="each pair"):
        ct.scorer("roc_auc")(SVC(decision_function_shape="ovo").fit(X, Y), X, Y)


CHURN = np.array(["stay", "churn"])[B]


def test_a_scorer_that_was_sent_to_another_process():
    model = sklearn.clone(LINEAR).fit(X, CHURN)
    scoring = pickle.loads(pickle.dumps(ct.scorer("roc_auc")))
    assert scoring(model, X, CHURN) == pytest.approx(get_scorer("roc_auc")(model, X, CHURN))


def test_a_threshold_is_of_the_class_that_is_named():
    model = sklearn.clone(LINEAR).fit(X, CHURN)
    for at, name in enumerate(model.classes_):
        wanted = pytest.approx(f1_score(name == CHURN, model.predict_proba(X)[:, at] >= 0.2))
        assert ct.scorer(f"f1/class/{name}", threshold=0.2)(model, X, CHURN) == wanted
        classes = model.classes_[1 - at], name
        assert ct.scorer("f1", threshold=0.2, classes=classes)(model, X, CHURN) == wanted
    with pytest.raises(ct.InputError, match="threshold= needs classes="):
        ct.scorer("accuracy", threshold=0.2)(model, X, CHURN)


def test_classes_say_which_is_positive():
    named, counted = (RidgeClassifier().fit(X, labels) for labels in (CHURN, B))
    scoring = ct.scorer("average_precision", classes=("stay", "churn"))
    assert scoring(named, X, CHURN) == pytest.approx(get_scorer("average_precision")(counted, X, B))
    with pytest.raises(ct.InputError, match="the estimator has the class 0"):
        scoring(counted, X, B)


@pytest.mark.parametrize("name", ["treshold", "score_type", "task"])
def test_wrong_settings_are_refused_before_a_search_hides_the_error(name):
    with pytest.raises(ct.InputError, match=f"no setting {name}="):
        ct.scorer("f1", **{name: "logit"})
