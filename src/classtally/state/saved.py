"""Panes as saved fields and arrays, and the invariants that loading checks.

Each pane gives the same set of arrays, and those of one name are joined end to end. So a file has
a fixed number of arrays, however many slices and panes it holds.
"""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np

from classtally.codec import Section, field, require
from classtally.inputs.key_json import decode_keys, encode_keys
from classtally.kernels import Array
from classtally.state.budget import binning_of
from classtally.state.confusion import Confusion, totals_of
from classtally.state.histograms import Histograms
from classtally.state.keys import Keys
from classtally.state.lending import check_parts
from classtally.state.outputs import Outputs
from classtally.state.panes import Panes
from classtally.state.replicates import Replicates
from classtally.state.state import State, kept_parts
from classtally.state.unweighted import Unweighted

# A file holds a position in this list, so it may only grow at its end.
PRECISIONS: tuple[Any, ...] = (
    None, "float64", "float32", "float16", "bfloat16", "float8_e3m4", "float8_e4m3",
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz", "float8_e5m2", "float8_e5m2fnuz",
)  # fmt: skip

_MAX_COUNT = 1 << 62
# Only weighted panes have these arrays. In a file with some, those of the others are empty.
_UNWEIGHTED, _EMPTY = ("unweighted/cells", "unweighted/values"), np.empty(0, np.uint8)


def dump(panes: Panes, section: Section) -> dict[str, Any] | None:
    """Put the arrays in `section`, and return what all the rows share; None if there are none."""
    if not panes.states:
        return None
    numbers = sorted(panes.states)
    each = [_arrays_of(panes.states[number]) for number in numbers]
    if any(Unweighted in state.parts for state in panes.states.values()):
        each = [dict.fromkeys(_UNWEIGHTED, _EMPTY) | own for own in each]
    names, first = sorted(each[0]), panes.states[numbers[0]]
    section.put("numbers", np.array(numbers, np.int64))
    section.put_counts("lengths", np.array([own[name].size for name in names for own in each]))
    for name in names:
        joined = np.concatenate([own[name] for own in each]) if len(each) > 1 else each[0][name]
        (section / "rows").put(name, joined)
    columns = first.keys and first.keys.columns
    return first.outputs._asdict() | {"columns": columns}


def load(
    empty: State, fields: Any, section: Section, skip: Container[int] = ()
) -> dict[int, State]:
    """The state of each pane, but for those to `skip`."""
    if fields is None:
        return {}
    outputs = Outputs(field(fields, "scores", bool), field(fields, "predictions", bool))
    if empty.keys:
        columns = field(fields, "columns", list)
        are_names = all(type(name) is str for name in columns) and len({*columns}) == len(columns)
        require(are_names, "the columns of its keys are wrong")
        empty = replace(empty, keys=Keys(tuple(columns), []))
    numbers, arrays = section.take("numbers", np.int64), (section / "rows").take_all()
    require(numbers.size and (numbers[1:] > numbers[:-1]).all(), "its panes are out of order")
    lengths = section.take_counts("lengths", len(arrays) * numbers.size).reshape(-1, numbers.size)
    shapes = [(sum(own),) for own in lengths.tolist()]  # Python's integers cannot overflow.
    require(shapes == [a.shape for a in arrays.values()], "the lengths of its arrays are wrong")
    states, ends = {}, lengths.cumsum(1)
    for at, number in enumerate(numbers.tolist()):
        if number not in skip:
            spans = zip(arrays, lengths[:, at].tolist(), ends[:, at].tolist(), strict=True)
            own = {name: arrays[name][end - length : end] for name, length, end in spans}
            if numbers.size > 1:  # Or one pane would keep the whole file in memory.
                own = {name: array.copy() for name, array in own.items()}
            states[number] = load_state(empty, outputs, own)
    return states


def _arrays_of(state: State) -> dict[str, Array]:
    section = Section(arrays := dict[str, Array]())
    facts = state.weighted, state.own_predictions, PRECISIONS.index(state.precision)
    section.put_counts("facts", np.array((*facts, state.pane_count, state.extra_axes)))
    section.put_counts("counts", state.counts)
    if state.keys:
        section.put("keys", np.frombuffer(encode_keys(state.keys.values), np.uint8))
    for kind, part in state.settled().parts.items():
        part.dump(section / kind.name)
    return arrays


def load_state(empty: State, outputs: Outputs, arrays: dict[str, Array]) -> State:
    """A state like `empty` from the arrays of one pane, all of which it must use."""
    settings, section = empty.settings, Section(arrays)
    possible = outputs.scores <= settings.keeps_scores and outputs.predictions >= settings.predicts
    require(possible, "what it holds does not fit its settings")
    kinds, keys = kept_parts(settings, outputs), empty.keys and _load_keys(empty.keys, section)
    counts = section.take_counts("counts", len(keys.values) if keys else 1)
    require(counts.all() and 0 < counts.sum(dtype=float) <= _MAX_COUNT, "a row count is wrong")
    weighted, own_predictions, at, pane_count, extra_axes = section.take_counts("facts", 5).tolist()
    require(max(weighted, own_predictions, extra_axes) < 2, "a flag is wrong")
    require(at < len(PRECISIONS) and bool(at) == (Histograms in kinds), "precision is wrong")
    count, precision = int(counts.sum()), PRECISIONS[at]
    binning, parts = binning_of(settings, counts, count, pane_count), dict[Any, Any]()
    with np.errstate(all="ignore"):  # Absurd sums overflow, and then fail their check.
        for name in arrays:
            if precision != "float64" and name.endswith("/scores"):
                wide, arrays[name] = arrays[name], arrays[name].astype(np.float32, copy=False)
                is_same = wide is arrays[name] or (wide == arrays[name]).all()
                require(is_same, "scores have another precision")
        for kind in kinds:
            like = kind.empty(settings)
            like = like.keeping(kinds) if isinstance(like, Replicates) else like
            parts[kind] = like.load(settings, binning, section / kind.name)
        if any(name in arrays for name in _UNWEIGHTED):
            counted = Unweighted.empty(settings).load(settings, binning, section / Unweighted.name)
            parts |= {Unweighted: counted} if counted.totals.cells.size else {}
        require(not arrays, f"array {next(iter(arrays), '')!r} belongs to nothing")
        totals = totals_of(parts[Confusion], settings, bool(weighted), counts)
        check_parts(parts, totals)
    facts = bool(weighted), bool(own_predictions), precision, keys, pane_count, bool(extra_axes)
    return State(settings, counts, count, outputs, parts, *facts)


def _load_keys(like: Keys, section: Section) -> Keys:
    values, width = decode_keys(section.take("keys", np.uint8).tobytes()), len(like.columns or ())
    widths = [len(key) if type(key) is tuple else 1 for key in values[:1]]  # All are alike.
    require(widths == [max(width, 1)], "its keys do not fit its columns")
    return Keys(like.columns, values)
