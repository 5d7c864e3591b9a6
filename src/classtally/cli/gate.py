"""`--require`: tests such as `recall/macro>=0.7`, which decide the exit status."""

import math
import operator
import re
from argparse import ArgumentTypeError

from classtally.cli.errors import concerning
from classtally.cli.states import AnyReport, overall
from classtally.errors import InputError
from classtally.inputs.keys import key_texts
from classtally.report.report import Report
from classtally.report.sliced import SlicedReport

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# The last comparison counts, since a class may be called ">50K".
_FORM = re.compile(r"(.+)(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", re.DOTALL)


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
            low, high = _bounds(*found) if found else (math.nan, math.nan)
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
    keys = [*report]
    slices = dict(zip(key_texts(keys), keys, strict=True))
    if None in report:  # Earlier releases called it so.
        slices.setdefault("", None)
    # The longest name goes first, since it may have a slash.
    parts = key.split("/")[1:]
    for at in range(len(parts) - 1, 0, -1):
        if (text := "/".join(parts[:at])) in slices:
            return report[slices[text]], "/".join(parts[at:])
    return None


def _bounds(report: Report, key: str) -> tuple[float, float]:
    try:
        return report.result(key).bounds
    except InputError:
        # Baselines, supports and counts of skipped classes are plain numbers, not results.
        value = report.to_dict(metrics=key)[key]
        return value, value
