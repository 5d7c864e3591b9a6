"""Which results a training framework is given, and which way each of them is better."""

import math
from collections.abc import Sequence

from classtally.errors import InputError, UnavailableError
from classtally.metrics.definition import Metric
from classtally.report import flat, keys
from classtally.report.base import statistics
from classtally.report.report import Report
from classtally.report.sliced import overall_of
from classtally.tallies.window import AnyTally

# They stand for the usual keys, where there is room or time for only a few.
_HEADLINES = "accuracy", "f1", "f1/macro", "roc_auc", "roc_auc/macro"


def overall(tally: AnyTally) -> Report:
    """The report of all its rows, whether or not it has slices."""
    return overall_of(tally.compute())


class LoggedMetrics:
    """The arguments of `to_dict`, checked against a tally's settings before there are any rows."""

    def __init__(
        self,
        tally: AnyTally,
        per_class: bool,
        metrics: flat.Metrics | None,
        known: Sequence[Metric] = (),
    ) -> None:
        self._template, self._per_class = tally.empty_like(), per_class
        self._metrics = None if metrics is None else flat.listed(metrics)
        # Keys may name the user's metrics that are `known`, which are not logged themselves.
        given = (each for each in self._metrics or () if isinstance(each, Metric))
        self._own = list(dict.fromkeys((*known, *given)))
        own = [_stand_in(each) if each.reads_report else each for each in self._own]
        for text in (each for each in self._metrics or () if isinstance(each, str)):
            try:
                overall(self._template).to_dict(metrics=[text, *own])
            except UnavailableError as error:
                if error.argument != "threshold":  # Hard predictions may yet come with the rows.
                    raise

    def of(self, tally: AnyTally) -> dict[str, float]:
        """The values to log."""
        values: dict[str, float] = tally.compute().to_dict(self._per_class, metrics=self._metrics)
        return values

    def few(self, given: bool | flat.Metrics | None) -> LoggedMetrics:
        """The metrics that an argument such as `prog_bar=` names. True stands for this one's."""
        metrics = self._metrics if given is True else given or []
        return LoggedMetrics(self._template, False, metrics, self._own)

    @property
    def is_empty(self) -> bool:
        return self._metrics == []

    def keys_in(self, report: Report) -> list[str]:
        """The keys of the chosen metrics; if none were chosen, the headlines that it has."""
        data = statistics(report)
        if self._metrics is None:
            usual = {key.text(data) for key in keys.shown_keys(data)}
            return [text for text in _HEADLINES if text in usual]
        return [keys.text_of(each, data) for each in self._metrics]

    def values_in(self, report: Report) -> dict[str, float]:
        """The values of just those keys."""
        texts = self.keys_in(report)
        named = {text.partition("/")[0] for text in texts}
        values = report.to_dict(metrics=[*texts, *(m for m in self._own if m.name in named)])
        return {text: values[text] for text in texts}

    def best_mode(self, key: str) -> str | None:
        """Gives "max" or "min"; None if neither is better, or if this is not a metric's key."""
        parts, data = key.split("/"), statistics(overall(self._template))
        if parts[-1] in ("low", "high", "ci_low", "ci_high") and parts[-2:-1] != ["class"]:
            parts.pop()
        # A slice's own name may have slashes.
        for start in range(2, len(parts)) if key.startswith("slice/") else [0]:
            try:
                found = keys.parse("/".join(parts[start:]), data, self._own)
            except InputError:
                continue
            if found.average in ("auto", *found.metric.averages):
                return {True: "max", False: "min", None: None}[found.metric.higher_is_better]
        return None

    def check_mode(self, key: str, mode: str, watcher: str, remedy: str) -> None:
        """Refuse a `watcher` that seeks the worst value of `key`, by its `mode`, "max" or "min".

        `remedy` is the setting to pass, with `{mode}` or `{is_max}` in place of its value.
        """
        if (best := self.best_mode(key)) and best != mode:
            better, sought = ("higher", "lowest") if best == "max" else ("lower", "highest")
            raise InputError(
                f"{watcher} takes the {sought} {key!r} for the best, but {better} is better",
                remedy="pass " + remedy.format(mode=best, is_max=best == "max"),
            )


def _stand_in(metric: Metric) -> Metric:
    """A metric with the same keys, since the user's function may fail on a report of no rows."""
    return Metric.from_report(metric.name, lambda _: math.nan, higher_is_better=None)
