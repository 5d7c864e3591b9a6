"""`compare`: is the new model better?"""

from typing import Any, overload

from classtally.errors import InputError
from classtally.report.comparison import Comparison, SlicedComparison
from classtally.report.report import Report
from classtally.report.sliced import SlicedReport
from classtally.tallies.base import what_is
from classtally.tallies.sliced import Sliced
from classtally.tallies.tally import Tally
from classtally.tallies.window import AnyTally, Window
from classtally.tracing import untraced


@overload
def compare(new: Tally | Report, old: Tally | Report) -> Comparison: ...
@overload
def compare(new: Sliced | SlicedReport, old: Sliced | SlicedReport) -> SlicedComparison: ...
@overload
def compare(new: Window, old: Window) -> Any: ...
@untraced
def compare(new: Any, old: Any) -> Any:
    """The differences between two evaluations, with their intervals and p-values.

    The test is paired if both have `intervals=True` and saw the same ids, or without ids the same
    rows in the same order. They may have been saved and loaded in between.

    Args:
        new: a tally or a report. A window stands for its span that ends now.
        old: likewise, with the same task and classes. Either both have slices, or neither.

    >>> import classtally as ct
    >>> new, old = ct.Binary(intervals=True), ct.Binary(intervals=True)
    >>> new.update([0, 1] * 50, predictions=[0, 1] * 45 + [1, 1] * 5)
    >>> old.update([0, 1] * 50, predictions=[0, 1] * 35 + [1, 1] * 15)
    >>> difference = ct.compare(new, old).accuracy()
    >>> round(difference, 2), difference.paired, difference.verdict()
    (0.1, True, 'better')
    """
    ours, theirs = _report("new", new), _report("old", old)
    if isinstance(ours, Report) and isinstance(theirs, Report):
        return Comparison(ours, theirs)
    if isinstance(ours, SlicedReport) and isinstance(theirs, SlicedReport):
        return SlicedComparison(ours, theirs)
    name = "new" if isinstance(ours, SlicedReport) else "old"
    raise InputError(
        f"only {name} has slices", argument=name, remedy="pass its compute().overall in its place"
    )


def _report(name: str, given: Any) -> Report | SlicedReport:
    if isinstance(given, AnyTally):
        return given.compute()
    if not isinstance(given, Report | SlicedReport):
        raise InputError(
            f"compare takes tallies or reports, and {name} is {what_is(given)}",
            argument=name,
            remedy="pass the tally itself, or for a file what load() gives",
        )
    return given
