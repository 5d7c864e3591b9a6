"""The `Metric` class: all that is known of one metric."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal

from classtally.errors import InputError
from classtally.metrics.from_counts import CountFormula, check_formula, measure_counts
from classtally.metrics.measurement import Measurement, Span
from classtally.metrics.statistics import Statistics
from classtally.settings import real_number
from classtally.state.confusion import Confusion
from classtally.state.part import Part

CLASS_AVERAGES = "macro", "micro", "weighted"
COUNT_AVERAGES = *CLASS_AVERAGES, "samples"


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """The definition of a metric. Make your own with `from_counts` or `from_report`.

    Attributes:
        name: starts its keys in `to_dict()`.
        title: its name in sentences.
        higher_is_better: None if neither direction is better, as for the selection rate.
        range: its lowest and highest possible value, if they are known.
        averages: those that it has; none if it is one number for all classes.
    """

    name: str
    title: str
    # Of the Statistics, a Query and any options; or with `reads_report`, of a report.
    formula: Callable[..., Measurement]
    _: KW_ONLY
    higher_is_better: bool | None = True
    range: Span | None = (0.0, 1.0)
    averages: tuple[str, ...] = ()
    needs: type[Part] = Confusion
    reads_report: bool = False
    # Where it shows unasked. A column or a line of the printed table is a key of to_dict() too.
    shown_as: Literal["column", "line", "key"] | None = None
    # These two stand in for the name in keys, and for the title in tables. They may quote
    # {top_k}, and a heading also the result's {construction}.
    key: str = ""
    heading: str = ""

    @classmethod
    def from_counts(
        cls,
        name: str,
        formula: CountFormula,
        *,
        higher_is_better: bool | None,
        title: str | None = None,
        range: Span | None = None,
    ) -> Metric:
        """A metric of each class's confusion counts. It gets averages, a baseline and intervals.

        Args:
            name: letters, digits and underscores.
            formula: takes `c` with the arrays `c.tp`, `c.fp`, `c.fn` and `c.tn`, which have one
                entry a class, and gives one value a class.
            higher_is_better: False for an error rate or a cost; None if neither is better.
            title: for printed results; by default the name.
            range: the lowest and highest possible value, which intervals stay within.

        >>> import classtally as ct
        >>> fdr = ct.Metric.from_counts(
        ...     "fdr", lambda c: c.fp / (c.fp + c.tp), higher_is_better=False
        ... )
        >>> tally = ct.Binary()
        >>> tally.update([0, 0, 0, 1], [0.1, 0.2, 0.7, 0.8])
        >>> print(tally.compute().result(fdr))
        fdr of class 1 (threshold 0.5) 0.5000, no-skill 0.7500
        """
        facts = _checked(name, formula, higher_is_better, range)
        check_formula(name, formula)
        measure = partial(measure_counts, formula, facts["range"])
        return cls(name, str(title or name), measure, averages=COUNT_AVERAGES, **facts)

    @classmethod
    def from_report(
        cls,
        name: str,
        function: Callable[[Any], Any],
        *,
        higher_is_better: bool | None,
        title: str | None = None,
        range: Span | None = None,
    ) -> Metric:
        """One number worked out from a report's other results.

        Its baseline is the same function of their baselines, or NaN if it reads anything else.

        Args:
            function: takes a report, and gives a number.
            name, higher_is_better, title, range: as in `from_counts`.

        >>> import classtally as ct
        >>> gini = ct.Metric.from_report(
        ...     "gini", lambda r: 2 * r.roc_auc() - 1, higher_is_better=True
        ... )
        >>> tally = ct.Binary()
        >>> tally.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> print(tally.compute().result(gini))
        gini 0.5000, no-skill 0.0000
        """
        facts = _checked(name, function, higher_is_better, range)
        return cls(name, str(title or name), function, reads_report=True, **facts)

    def is_available(self, data: Statistics) -> bool:
        """Whether the tally holds what it needs."""
        return data.state.outputs.predictions if self.needs is Confusion else data.has(self.needs)

    def __repr__(self) -> str:
        return f"<Metric {self.name!r}>"


def _checked(name: Any, function: Any, higher_is_better: Any, span: Any) -> dict[str, Any]:
    if not isinstance(name, str) or not re.fullmatch(r"\w+", name) or name in ("slice", "support"):
        raise InputError(
            f"a metric's name starts its keys, so it must be letters, digits and underscores, and "
            f'not "slice" or "support"; {name!r} is not, so pass it as title='
        )
    if not callable(function):
        raise InputError(f"metric {name!r} needs a function, not {function!r}")
    if higher_is_better is not None and not isinstance(higher_is_better, bool):
        raise InputError(f"higher_is_better must be True, False or None, not {higher_is_better!r}")
    if span is not None:
        if not isinstance(span, tuple | list) or len(span) != 2:
            raise InputError(f"range must be (lowest, highest), not {span!r}")
        lowest = real_number("the start of range", span[0], -float("inf"), float("inf"))
        span = lowest, real_number("the end of range", span[1], lowest, float("inf"))
    return {"higher_is_better": higher_is_better, "range": span}
