"""A method for each metric, which reports and comparisons share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from classtally.errors import InputError
from classtally.metrics.built_in import agreement, calibration, ranking, rates, top_k
from classtally.metrics.definition import Metric
from classtally.report.averaging import Average
from classtally.settings import Name

Classes = Iterable[Name] | None
Rule = float | None  # for 0/0
Strategy = Literal["uniform", "quantile"]


class LikelihoodRatios[Number: float](NamedTuple):
    positive: Number  # recall / fpr: how much a positive prediction raises the odds
    negative: Number  # fnr / specificity: how much a negative one lowers them


class MetricMethods[Number: float](ABC):
    """A method for each built-in metric, which calls `result`."""

    @abstractmethod
    def result(
        self,
        metric: Metric | str,
        average: Average = "auto",
        *,
        classes: Classes = None,
        **options: Any,
    ) -> Number:
        """Any metric."""

    def roc_auc(
        self,
        average: Average = "auto",
        *,
        classes: Classes = None,
        construction: Literal["ovr", "ovo"] = "ovr",
        max_fpr: float | None = None,
    ) -> Number:
        """The area under the ROC curve. `average` and `classes` are as in `result`.

        Args:
            construction: each class against the rest, or Hand and Till's one-vs-one.
            max_fpr: take the area up to this false positive rate, scaled so that chance is 0.5.
        """
        if not isinstance(construction, str) or construction not in ("ovr", "ovo"):
            raise InputError(f'construction must be "ovr" or "ovo", not {construction!r}')
        metric = ranking.ROC_AUC if construction == "ovr" else ranking.ROC_AUC_ONE_VS_ONE
        return self.result(metric, average, classes=classes, max_fpr=max_fpr)

    def average_precision(self, average: Average = "auto", *, classes: Classes = None) -> Number:
        """The step sum under the precision-recall curve. Arguments are as in `result`."""
        return self.result(ranking.AVERAGE_PRECISION, average, classes=classes)

    def ks(self, average: Average = "auto", *, classes: Classes = None) -> Number:
        """Kolmogorov-Smirnov: the largest |TPR - FPR|. Arguments are as in `result`."""
        return self.result(ranking.KS, average, classes=classes)

    def precision_in_top(
        self, share: float = 0.1, average: Average = "auto", *, classes: Classes = None
    ) -> Number:
        """The precision among the `share` of rows that score highest; see also `result`."""
        return self.result(ranking.PRECISION_IN_TOP, average, classes=classes, share=share)

    def lift_in_top(
        self, share: float = 0.1, average: Average = "auto", *, classes: Classes = None
    ) -> Number:
        """`precision_in_top`, with the same arguments, as a multiple of the prevalence."""
        return self.result(ranking.LIFT_IN_TOP, average, classes=classes, share=share)

    def recall(
        self, average: Average = "auto", *, classes: Classes = None, zero_division: Rule = None
    ) -> Number:
        """tp / (tp + fn), also called sensitivity. Arguments: see `result`."""
        return self.result(rates.RECALL, average, classes=classes, zero_division=zero_division)

    def precision(
        self, average: Average = "auto", *, classes: Classes = None, zero_division: Rule = None
    ) -> Number:
        """tp / (tp + fp), also called positive predictive value. Arguments: see `result`."""
        return self.result(rates.PRECISION, average, classes=classes, zero_division=zero_division)

    def f1(
        self, average: Average = "auto", *, classes: Classes = None, zero_division: Rule = None
    ) -> Number:
        """2 tp / (2 tp + fp + fn), also called Dice. Arguments: see `result`."""
        return self.result(rates.F1, average, classes=classes, zero_division=zero_division)

    def specificity(
        self, average: Average = "auto", *, classes: Classes = None, zero_division: Rule = None
    ) -> Number:
        """tn / (tn + fp), also called true negative rate. Arguments: see `result`."""
        return self.result(rates.SPECIFICITY, average, classes=classes, zero_division=zero_division)

    def jaccard(
        self, average: Average = "auto", *, classes: Classes = None, zero_division: Rule = None
    ) -> Number:
        """tp / (tp + fp + fn), also called intersection over union. Arguments: see `result`."""
        return self.result(rates.JACCARD, average, classes=classes, zero_division=zero_division)

    def npv(
        self, average: Average = "auto", *, classes: Classes = None, zero_division: Rule = None
    ) -> Number:
        """The negative predictive value, tn / (tn + fn). Arguments: see `result`."""
        return self.result(rates.NPV, average, classes=classes, zero_division=zero_division)

    def fpr(
        self, average: Average = "auto", *, classes: Classes = None, zero_division: Rule = None
    ) -> Number:
        """The false positive rate, fp / (fp + tn). Arguments: see `result`."""
        return self.result(rates.FPR, average, classes=classes, zero_division=zero_division)

    def fnr(
        self, average: Average = "auto", *, classes: Classes = None, zero_division: Rule = None
    ) -> Number:
        """The false negative rate, fn / (fn + tp). Arguments: see `result`."""
        return self.result(rates.FNR, average, classes=classes, zero_division=zero_division)

    def selection_rate(
        self, average: Average = "auto", *, classes: Classes = None, zero_division: Rule = None
    ) -> Number:
        """The share of rows predicted to be of a class. Arguments: see `result`."""
        return self.result(
            rates.SELECTION_RATE, average, classes=classes, zero_division=zero_division
        )

    def fbeta(
        self,
        beta: float,
        average: Average = "auto",
        *,
        classes: Classes = None,
        zero_division: Rule = None,
    ) -> Number:
        """The F-score in which recall counts `beta` times as much as precision; see `result`."""
        options = {"beta": beta, "zero_division": zero_division}
        return self.result(rates.FBETA, average, classes=classes, **options)

    def likelihood_ratios(
        self, average: Average = "auto", *, classes: Classes = None
    ) -> LikelihoodRatios[Number]:
        """The `positive` and `negative` ratios of a diagnostic test. Arguments: see `result`."""
        both = rates.POSITIVE_LIKELIHOOD_RATIO, rates.NEGATIVE_LIKELIHOOD_RATIO
        return LikelihoodRatios(*(self.result(each, average, classes=classes) for each in both))

    def accuracy(self) -> Number:
        """The share of rows predicted right; for Multilabel, wholly right."""
        return self.result(agreement.ACCURACY)

    def balanced_accuracy(self, *, classes: Classes = None) -> Number:
        """The mean recall of `classes`; for Multilabel, of each one's presence and absence."""
        return self.result(agreement.BALANCED_ACCURACY, classes=classes)

    def hamming_loss(self, *, classes: Classes = None) -> Number:
        """The share of wrong rows; for Multilabel, of wrong entries among `classes`."""
        return self.result(agreement.HAMMING_LOSS, classes=classes)

    def mcc(self, *, classes: Classes = None) -> Number:
        """Matthews' correlation coefficient; for Multilabel, its mean over `classes`."""
        return self.result(agreement.MCC, classes=classes)

    def cohen_kappa(
        self, weights: Literal["linear", "quadratic"] | None = None, *, classes: Classes = None
    ) -> Number:
        """Agreement beyond chance; for Multilabel, its mean over `classes`.

        Args:
            weights: for ordered classes, how a mistake's cost grows with the distance.
        """
        return self.result(agreement.COHEN_KAPPA, classes=classes, weights=weights)

    def top_k_accuracy(self, k: int | None = None) -> Number:
        """The share of rows whose class is among the `k` (by default `top_k`) highest scores."""
        return self.result(top_k.TOP_K_ACCURACY, k=k)

    def log_loss(self, *, classes: Classes = None) -> Number:
        """The mean of -ln(the true outcome's probability); for Multilabel, over `classes`."""
        return self.result(calibration.LOG_LOSS, classes=classes)

    def normalized_entropy(self, *, classes: Classes = None) -> Number:
        """Log loss over that of always predicting the prevalence; `classes` as in `log_loss`."""
        return self.result(calibration.NORMALIZED_ENTROPY, classes=classes)

    def perplexity(self, *, classes: Classes = None) -> Number:
        """exp(log loss); `classes` is as in `log_loss`."""
        return self.result(calibration.PERPLEXITY, classes=classes)

    def brier(self, *, classes: Classes = None) -> Number:
        """The mean squared error of the probabilities; `classes` is as in `log_loss`."""
        return self.result(calibration.BRIER, classes=classes)

    def predicted_to_observed(self, *, classes: Classes = None) -> Number:
        """The sum of the probabilities over how many came true; `classes` as in `log_loss`."""
        return self.result(calibration.PREDICTED_TO_OBSERVED, classes=classes)

    def calibration_error(
        self, bins: int = 15, *, strategy: Strategy = "uniform", classes: Classes = None
    ) -> Number:
        """The mean gap between confidence and frequency, over bins weighted by their rows.

        Args:
            bins, strategy: as in `reliability`.
            classes: those to average over, where there is a value for each.
        """
        metric = calibration.CALIBRATION_ERROR
        return self.result(metric, classes=classes, bins=bins, strategy=strategy)
