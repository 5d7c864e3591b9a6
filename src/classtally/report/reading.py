"""What every family of results shares: the state, its counts, and the rules of averaging."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from classtally.caching import cached_property
from classtally.errors import InputError, UnavailableError
from classtally.kernels import Array
from classtally.metrics.areas import Areas
from classtally.metrics.counts import divide, mean_of_defined
from classtally.metrics.intervals import Interval
from classtally.report.result import NO_METHOD, Figures, PerClass, Result, Sampling, warn_if_wide
from classtally.report.wording import some_names
from classtally.settings import Name
from classtally.state import confusion
from classtally.state.state import State

Average = Literal["auto", "macro", "micro", "weighted"]

_WEIGHTED = "the rows have weights, and a tally does not know how they were sampled"


class Reading:
    def __init__(self, state: State) -> None:
        self.state = state
        self.settings = state.settings
        self.warns = True
        self.measured: dict[tuple[str, float], Areas] = {}  # by curves and max_fpr
        self.binary = self.settings.task == "binary"
        self.multilabel = self.settings.task == "multilabel"

    def quiet(self) -> "Reading":
        """A twin that does not warn, and shares the work of measuring curves."""
        twin = copy.copy(self)
        twin.warns = False
        return twin

    @cached_property
    def confusion(self) -> confusion.Confusion:
        return confusion.read(self.settings, self.state.sums["confusion"])

    @cached_property
    def support(self) -> Array:
        return self.confusion.counts.tp + self.confusion.counts.fn

    @cached_property
    def negatives(self) -> Array:
        return self.confusion.counts.fp + self.confusion.counts.tn

    @cached_property
    def prevalence(self) -> Array:
        return divide(self.support, self.support + self.negatives)

    def position(self, cls: Any) -> int:
        """A class's position. Where the names are strings, an integer is one already."""
        classes = self.settings.classes
        cls = cls.item() if hasattr(cls, "item") else cls
        if cls in classes:
            return classes.index(cls)
        named = all(isinstance(name, str) and not name.isdecimal() for name in classes)
        if named and type(cls) is int and 0 <= cls < len(classes):
            return cls
        raise InputError(f"cls={cls!r} is not among the classes: {some_names(classes)}")

    def average(self, average: Any) -> str:
        """The average that was asked for; "binary" is the positive class alone."""
        if average is None:
            raise InputError(
                "average=None is not taken; every result has its classes in .per_class"
            )
        if not isinstance(average, str) or average not in ("auto", "macro", "micro", "weighted"):
            raise InputError(
                f'average must be "macro", "micro", "weighted" or "auto", not {average!r}'
            )
        if average == "auto":
            return "binary" if self.binary else "macro"
        return average

    def need_scores(self, what: str, setting: str, is_set: object) -> None:
        if not is_set:
            raise UnavailableError(f"{what} was not kept; build the tally with {setting}")
        if not self.state.evidence.scores:
            raise UnavailableError(
                f"{what} needs scores, and only predictions were given; pass scores"
            )

    def need_predictions(self) -> None:
        if not self.state.evidence.predictions:
            raise UnavailableError(
                'count metrics need hard predictions, and score_type="raw" has no default '
                "threshold; set threshold= on the tally, pass predictions=, or use at_threshold()"
            )

    def plain(
        self,
        metric: str,
        value: Any,
        baseline: Any,
        baseline_rule: str,
        construction: str = "",
        sampling: Sampling = NO_METHOD,
    ) -> Result:
        """An exact result that is not an average of classes."""
        value = float(value)
        return Result(
            metric=metric,
            value=value,
            baseline=float(baseline),
            bounds=(value, value),
            average=None,
            construction=construction,
            score_type=self.settings.score_type,
            baseline_rule=baseline_rule,
            _sampling=_WEIGHTED if self.state.weighted else sampling,
        )

    def averaged(
        self,
        like: Result,
        average: str,
        figures: Figures,
        *,
        pooled: Figures | None = None,
        class_sampling: Callable[[int, float], Interval] | str = NO_METHOD,
    ) -> Result:
        """`like` with the average of `figures`, or for micro with the one entry of `pooled`.

        For "binary", `figures` has the positive class alone.
        """
        names: Sequence[Name] = self.settings.classes[-len(figures.values) :]
        per_class = PerClass(
            replace(like, average="class"),
            names,
            figures,
            _WEIGHTED if self.state.weighted else class_sampling,
            self.warns,
        )
        if average == "binary":
            result = replace(per_class.at(0), average=average, per_class=per_class)
        else:
            undefined = np.isnan(figures.values)
            if pooled is None:
                defined = np.where(undefined, np.nan, figures)
                means = mean_of_defined(defined, self._weights(like, average, undefined))
            else:
                means, undefined = np.ravel(pooled), undefined[:0]
            value, baseline, low, high = means.tolist()
            result = replace(
                like,
                average=average,
                value=value,
                baseline=math.nan if math.isnan(value) and pooled is None else baseline,
                bounds=(low, high),
                per_class=per_class,
                skipped=tuple(names[index] for index in np.flatnonzero(undefined).tolist()),
            )
        if self.warns:
            warn_if_wide(result)
        return result

    def _weights(self, like: Result, average: str, undefined: Array) -> Array | None:
        if average == "macro":
            return None
        # With a zero_division rule, scikit-learn weighs classes alike when none of them occurs.
        if like.zero_division is not None and not self.support[~undefined].any():
            return None
        return self.support
