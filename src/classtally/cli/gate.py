"""`--require`: tests such as `recall/macro>=0.7`, which decide the exit status."""

import math
import operator
import re
from argparse import ArgumentTypeError

from classtally.cli.errors import concerning
from classtally.cli.states import AnyReport, overall
from classtally.errors import UnavailableError
from classtally.report.flat import result_named
from classtally.report.report import Report
from classtally.report.sliced import SlicedReport

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# The last comparison counts, since a class may be called ">50K".
_FORM = re.compile(r"(.+)(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", re.DOTALL)
_NO_CURVES = "the scores were not kept; score with --scores, and without --bins off"
_NO_COUNTS = "raw scores have no default threshold; score with --threshold or --predictions"


class Requirement:
    def __init__(self, text: str) -> None:
        if not (parts := _FORM.fullmatch(text.strip())):
            raise ArgumentTypeError(
                f"{text!r} is not a metric, one of >= <= > <, and a number; write it in quotes, "
                "as in 'recall/macro>=0.7'"
            )
        self._text = text
        self._key = parts[1].strip()
        self._compare = _COMPARISONS[parts[2]]
        self._limit = float(parts[3])

    def failure(self, report: AnyReport) -> str | None:
        """Why it does not hold, if it does not. A binned value must hold at both its bounds."""
        with concerning(f"--require {self._text!r}"):
            found = _find(report, self._key)
            try:
                low, high = _bounds(*found) if found else (math.nan, math.nan)
            except UnavailableError as error:
                has_counts = "accuracy" in overall(report).to_dict()
                raise UnavailableError(_NO_CURVES if has_counts else _NO_COUNTS) from error
        # The mean of three recalls of 0.7 comes out a rounding below 0.7.
        low, high = (
            self._limit if math.isclose(b, self._limit, rel_tol=1e-13) else b for b in (low, high)
        )
        holds = [self._compare(bound, self._limit) for bound in (low, high)]
        if all(holds):
            return None
        if not found:
            reason = "there are no rows in such a slice"
        elif math.isnan(low):
            reason = "it is undefined on these rows"
        elif low == high:
            reason = f"it is {low}"
        else:
            advice = "; more --bins would tell" if any(holds) else ""
            reason = f"it lies between {low} and {high}{advice}"
        return f"requirement {self._text!r} failed: {reason}"


def _find(report: AnyReport, key: str) -> tuple[Report, str] | None:
    """The report that a key is about, and the key within it."""
    if not isinstance(report, SlicedReport) or not key.startswith("slice/"):
        return overall(report), key
    # As in the JSON, the slice 1 is "1 (int)" where there is also a slice "1".
    names = {f"{name} ({type(name).__name__})": name for name in report if type(name) is not str}
    names |= {str(name): name for name in sorted(report, key=lambda name: type(name) is str)}
    # The longest goes first, since a slice's name may have a slash.
    for text in sorted(names, key=len, reverse=True):
        if key.startswith(prefix := f"slice/{text}/"):
            return report[names[text]], key.removeprefix(prefix)
    return None


def _bounds(report: Report, key: str) -> tuple[float, float]:
    try:
        return result_named(report, key).bounds
    except ValueError:
        # Baselines, supports and counts of skipped classes are plain numbers, not results.
        values = report.to_dict(per_class=True)
        if key not in values:
            raise
        return values[key], values[key]
