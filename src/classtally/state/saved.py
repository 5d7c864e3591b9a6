"""A state as saved fields and arrays, and the invariants that loading checks."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from classtally.codec import Section, field, require
from classtally.inputs.batch import Precision
from classtally.inputs.scores import valid_range
from classtally.kernels import Array
from classtally.settings import Settings
from classtally.state import calibration, confusion
from classtally.state.state import Evidence, State
from classtally.state.sums import Sums

_MAX_COUNT = 1 << 62
_MAX_WEIGHT = 1e280
# Sums of the same weights in different orders drift apart over a long stream.
_DRIFT = 1e-6


def dump(state: State, section: Section) -> dict[str, Any]:
    """Put a settled state's arrays in `section`, and return its fields."""
    if not state.count:
        return {"count": 0}
    for name, part in state.parts.items():
        part.dump(section / name)
    return {
        "count": state.count,
        "scores": state.evidence.scores,
        "predictions": state.evidence.predictions,
        "weighted": state.weighted,
        "overruled": state.overruled,
        "precision": state.precision,
    }


def load(settings: Settings, fields: Any, section: Section) -> State:
    count = field(fields, "count", int)
    require(0 <= count <= _MAX_COUNT, "the row count is out of range")
    if not count:
        return State.empty(settings)
    evidence = Evidence(field(fields, "scores", bool), field(fields, "predictions", bool))
    possible = (
        evidence.scores <= settings.keeps_scores and evidence.predictions >= settings.predicts
    )
    require(possible, "what it holds does not fit its settings")
    blank = State.blank(settings, count, evidence)
    precision = field(fields, "precision", str, type(None))
    require(
        precision in (get_args(Precision) if blank.histograms else [None]), "precision is wrong"
    )
    span = valid_range(settings)
    state = replace(
        blank,
        weighted=field(fields, "weighted", bool),
        overruled=field(fields, "overruled", bool),
        precision=precision,
        sums={name: Sums.load(section / name, sums.size) for name, sums in blank.sums.items()},
        histograms={name: h.load(section / name, *span) for name, h in blank.histograms.items()},
    )
    with np.errstate(all="ignore"):  # Absurd sums overflow, and then fail their check.
        _check_parts_agree(state)
    return state


def _check_parts_agree(state: State) -> None:
    settings = state.settings
    for name, sums in state.sums.items():
        cells, values = sums.totals
        infinite = cells[np.isinf(values)]
        finite = calibration.losses_only(infinite) if name == "calibration" else not infinite.size
        require(finite, "a sum is infinite")
        whole = state.weighted or name == "calibration" or (values == np.floor(values)).all()
        require(whole, "a count is not a whole number")
    counts, total, right, trivial = confusion.read(
        settings, state.sums["confusion"], only_seen=not state.histograms
    )
    positives, negatives = counts.tp + counts.fn, counts.fp + counts.tn
    most = total * (1 + _DRIFT)
    require(0 < most < _MAX_WEIGHT, "the total weight is out of range")
    require(
        state.weighted or total == state.count or min(total, state.count) >= 2**53,
        "counts miss the row count",
    )
    require(max(right, trivial, (positives + negatives).max()) <= most, "a count exceeds the total")
    if settings.task != "multilabel":
        require(_close(counts.fp.sum(), counts.fn.sum(), total), "misses and false alarms differ")
    if "ranks" in state.sums:
        cells, values = state.sums["ranks"].totals
        possible = (np.add(*np.divmod(cells, settings.columns)) < settings.columns).all()
        require(possible and values.sum() <= most, "ranks do not fit the counts")
    if "calibration" in state.sums:
        seen = positives + negatives if settings.task == "multilabel" else np.array([total])
        require(
            calibration.fits(state.sums["calibration"], seen[seen > 0], _DRIFT),
            "calibration is wrong",
        )
    for name, histograms in state.histograms.items():
        if name == "pairs":
            own, other = np.nonzero(~np.eye(settings.columns, dtype=bool))
            expected = np.array((positives[other], positives[own])).T
        else:
            expected = np.array((negatives, positives)).T[-settings.columns :]
        for run in histograms.runs:
            require(bool(run.weights.size) == state.weighted, "weights are missing, or unexpected")
            is_wide = run.scores.dtype == np.float64
            require(is_wide == (state.precision == "float64"), "scores have another precision")
        masses = histograms.masses()
        agree = _close(masses, expected, total) if state.weighted else (masses == expected).all()
        require(agree or (total > 2**53 and not state.weighted), "histograms do not fit the counts")


def _close(ours: Array, theirs: Array, total: float) -> bool:
    return bool((np.abs(ours - theirs) <= _DRIFT * total).all())
