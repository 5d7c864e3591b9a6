"""Our metrics as scikit-learn scorers. scikit-learn is imported only if it asks for routing."""

import re
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from classtally.errors import InputError
from classtally.evaluation.evaluate import SETTINGS, evaluate
from classtally.evaluation.inference import (
    distinct_values,
    ignored_labels,
    is_negative_then_positive,
)
from classtally.inputs.arrays import as_array
from classtally.kernels import Array
from classtally.metrics.built_in import METRICS
from classtally.metrics.built_in.ranking import KS, ROC_AUC
from classtally.metrics.definition import Metric
from classtally.report import flat, keys
from classtally.state.calibration import Calibration
from classtally.state.confusion import Confusion
from classtally.state.histograms import PairHistograms

_TOP_K = re.compile(r"top_(\d+)_accuracy")
# They are the same for either of two classes. By name, since pickling a scorer copies its metrics.
_SYMMETRIC = ROC_AUC.name, KS.name


def scorer(metrics: Metric | str | Iterable[Metric | str], **settings: Any) -> Scorer:
    """A value for `scoring=` in scikit-learn's `cross_validate`, `GridSearchCV` and the like.

    The classes are the estimator's. Count metrics judge its `predict`, and the others its
    probabilities or decision function. Higher is always better, so a loss is negated.

    Args:
        metrics: a Metric, or a key such as "roc_auc/macro". A list of them is scored from one
            prediction, and gives a dictionary in which a loss's key starts with "neg_".
        settings: a tally's, but for `score_type`. With `threshold=`, count metrics judge the
            positive class's probability. `classes=(negative, positive)` says which that is.

    >>> import classtally as ct
    >>> from sklearn.linear_model import LogisticRegression
    >>> features, labels = [[0], [1], [2], [3]], [0, 1, 0, 1]
    >>> model = LogisticRegression().fit(features, labels)
    >>> ct.scorer("roc_auc")(model, features, labels)
    0.75
    """
    return Scorer(metrics, settings)


class Scorer:
    """What `scorer` gives. It is called with an estimator, its features and the true labels."""

    def __init__(self, metrics: Any, settings: dict[str, Any]) -> None:
        # scikit-learn turns an error in scoring into NaN, so keys are checked here.
        self._metrics = {each: _definition(each) for each in flat.listed(metrics)}
        if not self._metrics:
            raise InputError('metrics is empty; pass at least one, such as "roc_auc"')
        _check_settings(settings)
        self._is_one = isinstance(metrics, str | Metric)
        self._settings, self._weights_request = settings, None
        self._needed: dict[str, Any] = {}
        for asked, metric in self._metrics.items():
            self._needed = _settings_for(asked, metric, self._needed)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        labels = as_array("labels", y)
        is_multilabel = labels.ndim == 2 and labels.shape[1] > 1
        options = self._answers(estimator, X, is_multilabel) | self._needed | self._settings
        if is_multilabel:
            options = {"task": "multilabel"} | options
        else:
            options = self._with_classes(estimator, labels, options)
        report = evaluate(y, weights=sample_weight, **options)
        values = {}
        for asked, metric in self._metrics.items():
            name, value = getattr(asked, "name", asked), report.result(asked).value
            is_gain = metric.higher_is_better
            values[name if is_gain else f"neg_{name}"] = value if is_gain else -value
        return next(iter(values.values())) if self._is_one else values

    def _answers(self, estimator: Any, features: Any, is_multilabel: bool) -> dict[str, Any]:
        """The arguments of `evaluate` that come from the estimator, and no more than are needed."""
        metrics, answers = self._metrics.values(), {}
        has_threshold = self._settings.get("threshold") is not None
        if any(metric.needs is Confusion for metric in metrics) and not has_threshold:
            answers["predictions"] = estimator.predict(features)
        has_chances = hasattr(estimator, "predict_proba")
        has_margins = hasattr(estimator, "decision_function")
        needs_chances = has_threshold or (self._needed | self._settings).get("calibration")
        needs_scores = needs_chances or any(metric.needs is not Confusion for metric in metrics)
        may_read_scores = any(metric.reads_report for metric in metrics)
        if not (needs_scores or (may_read_scores and (has_chances or has_margins))):
            return answers
        # Margins do not saturate into ties, but those of several classes are not on one scale.
        is_binary = not is_multilabel and len(estimator.classes_) == 2
        is_pooled = any(str(asked).endswith("/micro") for asked in self._metrics)
        prefers_margins = is_binary and not is_pooled
        if has_margins and not needs_chances and (prefers_margins or not has_chances):
            return answers | {"scores": _margins(estimator, features), "score_type": "raw"}
        if not has_chances:
            raise InputError(
                f"{self!r} needs scores that {type(estimator).__name__} does not give; use an "
                "estimator with predict_proba, or a count metric such as f1"
            )
        return answers | {"scores": _probabilities(estimator, features)}

    def _with_classes(self, estimator: Any, labels: Array, options: dict[str, Any]) -> Any:
        known = np.asarray(estimator.classes_).tolist()
        # A rare class may be missing from the rows that the estimator was fitted to.
        unseen = sorted({*distinct_values(labels)} - {*known, *ignored_labels(options)})
        classes, scores = known + unseen, options.get("scores")
        if (given := options.get("classes")) is not None:
            classes = _given_classes(given, known)
        elif len(known) == 1 and is_negative_then_positive(sorted(classes)):
            classes.sort()
        is_binary = len(classes) == 2 and not (options.get("top_k") or options.get("pairwise"))
        if is_binary and given is None and not is_negative_then_positive(classes):
            classes = self._with_positive_last(classes)
        if scores is not None and (classes != known or not is_binary):
            scores = np.stack((-scores, scores), 1) if scores.ndim == 1 else scores
            never = -np.inf if options.get("score_type") == "raw" else 0
            columns = np.full((len(scores), len(classes)), never, scores.dtype)
            columns[:, [*map(classes.index, known)]] = scores
            options["scores"] = columns[:, 1] if is_binary else columns
        return options | {"task": "binary" if is_binary else "multiclass", "classes": classes}

    def _with_positive_last(self, classes: list[Any]) -> list[Any]:
        """The estimator sorts its classes, so "churn" would be the negative beside "stay"."""
        unclear = f"nothing says which of the classes {classes} is positive"
        for asked, metric in self._metrics.items():
            if metric.averages and metric.name not in _SYMMETRIC and "/" not in str(asked):
                raise InputError(
                    f'{unclear}; score "{metric.name}/class/{classes[0]}", '
                    f'"{metric.name}/class/{classes[1]}" or "{metric.name}/macro", or pass '
                    "classes=(negative, positive)"
                )
        if self._settings.get("threshold") is None:
            return classes
        named = {str(asked).partition("/class/")[2] for asked in self._metrics} - {""}
        if len(named) != 1:
            raise InputError(f"{unclear}, so threshold= needs classes=(negative, positive)")
        return sorted(classes, key=lambda name: str(name) in named)

    def set_score_request(self, *, sample_weight: Any) -> Self:
        """Under scikit-learn's metadata routing, say whether it takes the weights."""
        self._weights_request = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        """For scikit-learn."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weights_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """A grid search asks this of each scorer in a dictionary."""
        return True

    def __repr__(self) -> str:
        asked = [*self._metrics]
        return f"scorer({asked[0] if self._is_one else asked!r})"


def _check_settings(settings: dict[str, Any]) -> None:
    """The estimator's methods say what type its scores are."""
    known = sorted({name for names in SETTINGS.values() for name in names} - {"score_type"})
    for name in settings:
        if name not in known:
            raise InputError(
                f"a scorer has no setting {name}=; it takes {', '.join(known)}", argument=name
            )


def _given_classes(given: Any, known: list[Any]) -> list[Any]:
    classes = [*range(given)] if isinstance(given, int) else [*given]
    if lacking := [name for name in known if name not in classes]:
        raise InputError(
            f"the estimator has the class {lacking[0]!r}; add it to classes=", argument="classes"
        )
    return classes


def _definition(asked: Metric | str) -> Metric:
    metric = asked if isinstance(asked, Metric) else _built_in(asked)
    if metric.higher_is_better is None:
        raise InputError(f"{metric.title} is not better one way or the other; score another metric")
    return metric


def _built_in(key: str) -> Metric:
    name, _, rest = key.partition("/")
    known = {metric.key or metric.name: metric for metric in METRICS}
    metric = known.get("top_{top_k}_accuracy" if _TOP_K.fullmatch(name) else name)
    if metric is None or "{" in name:
        names = ", ".join(known).replace("{top_k}", "5")
        raise InputError(
            f'there is no metric {key!r}; write an average as in "f1/macro" and a loss without '
            f'"neg_", and choose from {names}'
        )
    is_of_class = rest.startswith("class/") and metric.averages
    if key != name and rest not in metric.averages and not is_of_class:
        raise keys.unknown_ending(key, metric)
    return metric


def _settings_for(asked: Metric | str, metric: Metric, settings: dict[str, Any]) -> dict[str, Any]:
    """`settings`, and those without which a tally cannot give this metric."""
    if top := _TOP_K.fullmatch(str(asked)):
        if "top_k" in settings:
            raise InputError("one scorer takes one top-k accuracy; make a scorer for each k")
        return settings | {"top_k": int(top[1])}
    if metric.needs in (Calibration, PairHistograms):
        return settings | {metric.needs.argument: True}
    return settings | {"samples": True} if str(asked).partition("/")[2] == "samples" else settings


def _margins(estimator: Any, features: Any) -> Array:
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    shapes = [each for name, each in parameters.items() if name.endswith("decision_function_shape")]
    margins = np.asarray(estimator.decision_function(features))
    if "ovo" in shapes and margins.ndim > 1:
        raise InputError(
            'decision_function_shape="ovo" gives a column for each pair of classes; use "ovr"'
        )
    return margins


def _probabilities(estimator: Any, features: Any) -> Array:
    chances = estimator.predict_proba(features)
    if not isinstance(chances, list):
        return np.asarray(chances)
    # A forest gives a matrix for each label, with a column for each value that it has seen.
    pairs = zip(chances, estimator.classes_, strict=True)
    return np.stack([matrix[:, np.asarray(seen) == 1].sum(1) for matrix, seen in pairs], axis=1)
