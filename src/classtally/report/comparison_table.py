"""What the table of a comparison shows: both values, their difference, and how sure that is."""

import math
from collections.abc import Callable, Sequence

from classtally.errors import UnavailableError
from classtally.inputs.keys import Key, key_texts
from classtally.metrics.definition import Metric
from classtally.report import keys, table
from classtally.report.base import BaseReport, statistics
from classtally.report.difference import Difference
from classtally.report.evidence import LEVEL
from classtally.report.flat_differences import shared_keys
from classtally.report.result import quietly
from classtally.report.sliced import SlicedReport
from classtally.report.table import Cell, Row, TableContents
from classtally.wording import amount, number, printable, probability, signed

_COLUMNS = ["new", "old", "difference", "95% interval", "p", "new is"]


@quietly()
def of_metrics(new: BaseReport, old: BaseReport, paired: bool) -> TableContents:
    data, rows, differences = statistics(new), [], []
    for key in shared_keys(new, old):
        if key.metric.shown_as != "key" and key == keys.default_key(key.metric, data):
            found = Difference(new._result_at(key), old._result_at(key), paired)
            rows.append(Row(table.title(key.metric, found.new, data), None, _cells(found)))
            differences.append(found)
    heading = [f"New: {table.summary(new)}", f"Old: {table.summary(old)}"]
    notes = [_pairing(new, old, paired)]
    if any(each.bounds[0] < each.bounds[1] for each in differences):
        notes.append("The intervals are widened by what binning leaves uncertain.")
    return TableContents(heading, ["metric", *_COLUMNS], rows, "", [], [], notes)


@quietly()
def of_classes(
    new: BaseReport, old: BaseReport, paired: bool, metric: Metric | str, most: float
) -> list[TableContents]:
    """One table; or none, if the metric is one number for all classes."""
    whole, support = Difference(new.result(metric), old.result(metric), paired), new.support
    if whole.new.cls is not None or not whole.per_class:
        return []
    names, differences = [*whole.per_class], [*whole.per_class.values()]
    sizes = [float(support[name]) for name in names]
    heading = f"By class: {whole.new._metric_title}."
    return [_listing(heading, ["class", "support"], "classes", names, sizes, differences, most)]


@quietly()
def of_slices(
    new: SlicedReport,
    old: SlicedReport,
    shared: Sequence[Key],
    metric: Metric | str,
    difference: Callable[[Key], Difference],
    most: float,
) -> TableContents:
    heading = f"By slice: {new.overall.result(metric).title}."
    sizes, differences = [float(new[key].count) for key in shared], [*map(difference, shared)]
    names = key_texts(shared)
    found = _listing(heading, ["slice", "rows"], "slices", names, sizes, differences, most)
    if alone := len(new) + len(old) - 2 * len(shared):
        found.notes.append(f"Left out: {alone:,} that only one of the two has.")
    return found


def _listing(
    heading: str,
    columns: list[str],
    things: str,
    names: Sequence[str | int],
    sizes: Sequence[float],
    differences: Sequence[Difference],
    most: float,
) -> TableContents:
    shown, omitted = range(len(names)), ""
    level = 1 - (1 - LEVEL) / max(len(names), 1)  # Bonferroni's correction
    if len(names) > most:
        shown = sorted(shown, key=lambda at: _best_case(differences[at], level))[: int(most)]  # type: ignore[assignment]
        omitted = (
            f"... the {len(shown)} that fell most surely of {len(names):,} {things}; "
            f"table(max_{things}=None) shows all"
        )
    rows = [
        Row(printable(names[at]), amount(sizes[at]), _cells(differences[at], level)) for at in shown
    ]
    notes = [f"The last column allows for there being {len(names):,} {things}."] * (len(names) > 1)
    return TableContents([heading], columns + _COLUMNS, rows, omitted, [], [], notes)


def _best_case(difference: Difference, level: float) -> tuple[bool, float]:
    """What to sort by: falls first, and among them those that are large even at best."""
    sign = -1 if difference.new.is_loss else 1
    try:
        gain = max(sign * end for end in difference.interval(level))
    except UnavailableError:
        gain = sign * difference.value
    return not sign * difference < 0, math.inf if math.isnan(gain) else gain


def _cells(difference: Difference, level: float = LEVEL) -> list[Cell]:
    texts = [number(difference.new), number(difference.old), signed(difference)]
    try:
        low, high = difference.interval()
        texts += f"{signed(low)} to {signed(high)}", probability(difference.p_value)
        texts.append(difference.verdict(level))
    except UnavailableError:
        texts += "none", "", ""
    return [*map(Cell, texts)]


def _pairing(new: BaseReport, old: BaseReport, paired: bool) -> str:
    if paired:
        return "Paired: both have the same ids and labels."
    if new.settings.intervals and old.settings.intervals:
        return "Not paired: their ids or labels differ. The test is valid, but less sharp."
    return "Not paired: that, and an interval for every metric, takes intervals=True in both."
