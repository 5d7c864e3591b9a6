"""A state as saved fields and arrays, and the invariants that loading checks."""

from typing import Any, get_args

import numpy as np

from classtally.codec import Section, field, require
from classtally.inputs.batch import Precision
from classtally.settings import Settings
from classtally.state.confusion import Confusion
from classtally.state.histograms import Histograms
from classtally.state.part import Totals
from classtally.state.state import Evidence, State, kept_parts

_MAX_COUNT = 1 << 62
_MAX_WEIGHT = 1e280


def dump(state: State, section: Section) -> dict[str, Any]:
    """Put a state's arrays in `section`, and return its fields."""
    if not state.count:
        return {"count": 0}
    for kind in state.parts:
        state.settled_part(kind).dump(section / kind.name)
    return {
        "count": state.count,
        "scores": state.evidence.scores,
        "predictions": state.evidence.predictions,
        "weighted": state.weighted,
        "overruled": state.own_predictions,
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
    parts: dict[Any, Any] = {
        kind: kind.empty(settings, settings.bin_limit(count)).load(settings, section / kind.name)
        for kind in kept_parts(settings, evidence)
    }
    weighted, own_predictions = field(fields, "weighted", bool), field(fields, "overruled", bool)
    precision = field(fields, "precision", str, type(None))
    precisions = get_args(Precision) if Histograms in parts else [None]
    require(precision in precisions, "precision is wrong")
    with np.errstate(all="ignore"):  # Absurd sums overflow, and then fail their check.
        (tp, fp, fn, tn), weight, _, _ = parts[Confusion].read(settings, Histograms not in parts)
        require(0 < weight < _MAX_WEIGHT, "the total weight is out of range")
        for part in parts.values():
            part.check(Totals(settings, weighted, precision, weight, tp + fn, fp + tn))
    is_counted = weight == count or min(weight, count) >= 2**53
    require(weighted or is_counted, "counts miss the row count")
    return State(settings, count, evidence, weighted, own_predictions, precision, parts)
