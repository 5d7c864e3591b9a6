"""The three tasks. They differ only in their settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from classtally.inputs.frames import in_class_order
from classtally.settings import BinsSetting, Classes, Ignore, ScoreType, make_settings
from classtally.tallies.tally import Tally


class Binary(Tally):
    """Two classes, `(negative, positive)`, and one score a row: the positive class's.

    Args:
        classes: the names of the negative and the positive class, or an `id2label` dict.
        threshold: a score that reaches it predicts the positive class. The default is 0.5 for
            probabilities and 0 for logits; raw scores have none.
        score_type: "probability", "logit", or "raw" for scores that only rank. It is never guessed.
        bins: "exact" keeps every score; a number keeps at most that many bins a class; "auto" is
            exact up to 2**26 scores and binned beyond; "off" keeps counts only.
        ignore: a label whose rows are dropped, such as -100, or a list of them.
        calibration: also keep what log loss, the Brier score and calibration error need.
        intervals: also keep what an interval for every result, and a paired `compare`, need.

    >>> import classtally as ct
    >>> tally = ct.Binary(["ham", "spam"])
    >>> tally.update(["ham", "ham", "spam", "spam"], [0.1, 0.6, 0.4, 0.9])
    >>> tally.compute().roc_auc().value
    0.75
    """

    kind = "binary"

    def __init__(
        self,
        classes: Classes = (0, 1),
        *,
        threshold: float | None = None,
        score_type: ScoreType = "probability",
        bins: BinsSetting = "auto",
        ignore: Ignore = None,
        calibration: bool = False,
        intervals: bool = False,
    ) -> None:
        common = classes, score_type, bins, ignore, calibration
        super().__init__(make_settings("binary", *common, threshold, intervals=intervals))


class Multiclass(Tally):
    """Each row has one class, and a score for every class.

    Args:
        classes: a count, names in the order of the score columns, or an `id2label` dict.
        pairwise: also keep what one-vs-one ROC-AUC needs.
        top_k: also keep what top-k accuracy needs, for any k up to this.
        score_type: "probability", "logit", or "raw" for scores that only rank. It is never guessed.
        bins: "exact" keeps every score; a number keeps at most that many bins a class; "auto" is
            exact up to 2**26 scores and binned beyond; "off" keeps counts only.
        ignore: a label whose rows are dropped, such as -100, or a list of them.
        calibration: also keep what log loss, the Brier score and calibration error need.
        intervals: also keep what an interval for every result, and a paired `compare`, need.

    >>> import classtally as ct
    >>> tally = ct.Multiclass(["cat", "dog", "fox"])
    >>> tally.update(["cat", "fox"], [[0.7, 0.2, 0.1], [0.1, 0.5, 0.4]])
    >>> tally.compute().accuracy().value
    0.5
    """

    kind = "multiclass"

    def __init__(
        self,
        classes: Classes,
        *,
        pairwise: bool = False,
        top_k: int | None = None,
        score_type: ScoreType = "probability",
        bins: BinsSetting = "auto",
        ignore: Ignore = None,
        calibration: bool = False,
        intervals: bool = False,
    ) -> None:
        common = classes, score_type, bins, ignore, calibration
        super().__init__(
            make_settings("multiclass", *common, None, pairwise, top_k, intervals=intervals)
        )


class Multilabel(Tally):
    """Each row has a 0 or 1, and a score, for every class.

    Args:
        classes: a count, names in the order of the columns, or an `id2label` dict.
        threshold: as in Binary. One for all classes, or one each: a list in the classes' order,
            or a dict or pandas Series by name.
        samples: also keep what `average="samples"` needs.
        score_type: "probability", "logit", or "raw" for scores that only rank. It is never guessed.
        bins: "exact" keeps every score; a number keeps at most that many bins a class; "auto" is
            exact up to 2**26 scores and binned beyond; "off" keeps counts only.
        ignore: a label whose entries are dropped, such as -100, or a list of them.
        calibration: also keep what log loss, the Brier score and calibration error need.
        intervals: also keep what an interval for every result, and a paired `compare`, need.

    >>> import classtally as ct
    >>> tally = ct.Multilabel(["news", "sport"], samples=True)
    >>> tally.update([[1, 1], [0, 1]], [[0.8, 0.3], [0.1, 0.9]])
    >>> tally.compute().recall("samples").value
    0.75
    """

    kind = "multilabel"

    def __init__(
        self,
        classes: Classes,
        *,
        threshold: float | Sequence[float] | Mapping[Any, float] | None = None,
        samples: bool = False,
        score_type: ScoreType = "probability",
        bins: BinsSetting = "auto",
        ignore: Ignore = None,
        calibration: bool = False,
        intervals: bool = False,
    ) -> None:
        common = classes, score_type, bins, ignore, calibration
        settings = make_settings("multilabel", *common, samples=samples, intervals=intervals)
        if threshold is not None:
            ordered = in_class_order("threshold", threshold, settings.classes)
            settings = make_settings(**settings.arguments() | {"threshold": ordered})
        super().__init__(settings)
