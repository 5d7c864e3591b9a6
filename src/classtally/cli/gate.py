"""`--require`: tests such as `recall/macro>=0.7`, which decide the exit status."""

import math
import operator
import re
from argparse import ArgumentTypeError
from typing import NamedTuple

from classtally.cli.errors import concerning
from classtally.errors import InputError
from classtally.inputs.keys import key_texts
from classtally.report.comparison import Comparison, SlicedComparison
from classtally.report.report import Report
from classtally.report.sliced import SlicedReport
from classtally.wording import printable, some_names

Outcome = Report | SlicedReport | Comparison | SlicedComparison

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# The last comparison counts, since a class may be called ">50K".
_FORM = re.compile(r"(.+)(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", re.DOTALL)
_EVERY_SLICE = "slice/*/"
_UNDEFINED = "it is undefined on these rows"
_FAILURES_LISTED = 3


class Verdict(NamedTuple):
    holds: bool
    message: str | None = None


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

    def check(self, outcome: Outcome) -> Verdict:
        with concerning(f"--require {self._text!r}"):
            if not isinstance(outcome, SlicedReport | SlicedComparison):
                if self._key.startswith("slice/"):
                    raise InputError("there are no slices; score with --by")
                return self._verdict(self._reason(outcome, self._key))
            if self._key.startswith(_EVERY_SLICE):
                return self._check_every_slice(outcome, self._key.removeprefix(_EVERY_SLICE))
            found = _find(outcome, self._key)
            return self._verdict(
                self._reason(*found) if found else "there are no rows in such a slice"
            )

    def _check_every_slice(self, outcome: SlicedReport | SlicedComparison, key: str) -> Verdict:
        """As an average skips classes, this skips slices with nothing to measure, and says so."""
        slices = zip(key_texts([*outcome]), outcome, strict=True)
        reasons = {text: self._reason(outcome[each], key) for text, each in slices}
        if isinstance(outcome, SlicedComparison):
            alone = [*{*outcome.new} ^ {*outcome.old}]
            reasons = dict.fromkeys(sorted(key_texts(alone)), _UNDEFINED) | reasons
        skipped = [text for text, reason in reasons.items() if reason == _UNDEFINED]
        if len(skipped) == len(reasons):
            self._reason(outcome.overall, key)  # A wrong key is an error even with no slices.
            return self._verdict("it is undefined in every slice")
        failed = [text for text, reason in reasons.items() if reason not in (None, _UNDEFINED)]
        if failed:
            some = [f"in {printable(text)} {reasons[text]}" for text in failed[:_FAILURES_LISTED]]
            more = len(failed) - len(some)
            rest = f"; and in {more:,} more of {len(reasons):,} slices" if more else ""
            return self._verdict("; ".join(some) + rest)
        note = (
            f"requirement {self._text!r} holds, but skips {len(skipped):,} of {len(reasons):,} "
            f"slices where it is undefined: {some_names(skipped)}"
        )
        return Verdict(True, note if skipped else None)

    def _reason(self, subject: Report | Comparison, key: str) -> str | None:
        """Why it does not hold, if it does not. A binned value must hold at both its bounds."""
        # The mean of three recalls of 0.7 comes out a rounding below 0.7.
        low, high = (
            self._limit if math.isclose(bound, self._limit, rel_tol=1e-13) else bound
            for bound in self._bounds(subject, key)
        )
        holds = [self._compare(bound, self._limit) for bound in (low, high)]
        if all(holds):
            return None
        if math.isnan(low):
            return _UNDEFINED
        if low == high:
            return f"it is {low}"
        return f"it lies between {low} and {high}{'; more --bins would tell' if any(holds) else ''}"

    def _bounds(self, subject: Report | Comparison, key: str) -> tuple[float, float]:
        stem, _, ending = key.rpartition("/")
        if bounds := _result_bounds(subject, key):  # A class's own name may be "low" or "new".
            return bounds
        if ending in ("low", "high") and _result_bounds(subject, stem):
            raise InputError(
                f"/{ending} bounds the error of binning, and is no confidence limit; for that, "
                f"test {stem}/ci_{ending}, or else test {stem}, which must pass at both bounds"
            )
        if isinstance(subject, Comparison) and ending in ("new", "old") and stem:
            difference = subject.result(stem)
            return (difference.new if ending == "new" else difference.old).bounds
        # Intervals, baselines, supports and the like are plain numbers, not results.
        value = subject.to_dict(metrics=key)[key]
        return value, value

    def _verdict(self, reason: str | None) -> Verdict:
        return Verdict(not reason, reason and f"requirement {self._text!r} failed: {reason}")


def _result_bounds(subject: Report | Comparison, key: str) -> tuple[float, float] | None:
    try:
        return subject.result(key).bounds
    except InputError:
        return None


def _find(
    outcome: SlicedReport | SlicedComparison, key: str
) -> tuple[Report | Comparison, str] | None:
    """What a key is about, and the key within that."""
    if not key.startswith("slice/"):
        return outcome.overall, key
    keys = [*outcome]
    slices = dict(zip(key_texts(keys), keys, strict=True))
    if None in keys:  # Earlier releases called it so.
        slices.setdefault("", None)
    # The longest name goes first, since it may have a slash.
    parts = key.split("/")[1:]
    for at in range(len(parts) - 1, 0, -1):
        if (text := "/".join(parts[:at])) in slices:
            return outcome[slices[text]], "/".join(parts[at:])
    return None
