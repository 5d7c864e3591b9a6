"""Which results a training framework is given, and which way each of them is better."""

import math

from classtally.errors import InputError, UnavailableError
from classtally.metrics.definition import Metric
from classtally.report import flat, keys
from classtally.report.base import statistics
from classtally.report.report import Report
from classtally.report.sliced import SlicedReport
from classtally.tallies.window import AnyTally


class LoggedMetrics:
    """The arguments of `to_dict`, checked against a tally's settings before there are any rows."""

    def __init__(self, tally: AnyTally, per_class: bool, metrics: flat.Metrics | None) -> None:
        self._template, self._per_class = tally.empty_like(), per_class
        self._metrics = None if metrics is None else flat.listed(metrics)
        self._own = [each for each in self._metrics or () if isinstance(each, Metric)]
        own = [_stand_in(each) if each.reads_report else each for each in self._own]
        for text in (each for each in self._metrics or () if isinstance(each, str)):
            try:
                self._empty_report().to_dict(metrics=[text, *own])
            except UnavailableError as error:
                if error.argument != "threshold":  # Hard predictions may yet come with the rows.
                    raise

    def of(self, tally: AnyTally) -> dict[str, float]:
        """The values to log."""
        values: dict[str, float] = tally.compute().to_dict(self._per_class, metrics=self._metrics)
        return values

    def _best_mode(self, key: str) -> str | None:
        """Gives "max" or "min"; None if neither is better, or if this is not a metric's key."""
        parts, data = key.split("/"), statistics(self._empty_report())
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
        if (best := self._best_mode(key)) and best != mode:
            better, sought = ("higher", "lowest") if best == "max" else ("lower", "highest")
            raise InputError(
                f"{watcher} takes the {sought} {key!r} for the best, but {better} is better",
                remedy="pass " + remedy.format(mode=best, is_max=best == "max"),
            )

    def _empty_report(self) -> Report:
        report = self._template.compute()
        return report.overall if isinstance(report, SlicedReport) else report


def _stand_in(metric: Metric) -> Metric:
    """It has the same keys. The user's own function may fail on a report that has no rows."""
    return Metric.from_report(metric.name, lambda _: math.nan, higher_is_better=None)
