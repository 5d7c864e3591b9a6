"""Reading format version 1, in which each slice of each pane had its own fields and arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from classtally.codec import Section, field, require
from classtally.errors import MergeError
from classtally.inputs.keys import is_plain_key
from classtally.state.keys import Keys
from classtally.state.outputs import Outputs, check_alike
from classtally.state.saved import PRECISIONS, load_state
from classtally.state.state import State

_ONE_GROUP, _NO_GROUP = np.zeros(1, np.uint8), np.zeros(0, np.uint8)


def load(empty: State, fields: dict[str, Any], section: Section) -> dict[int, State]:
    """The state of each pane. `fields` are those of the whole tally."""
    by_slice: dict[str, dict[str, Any]] = {}
    for name, array in section.take_all().items():  # such as "panes/7/slices/0/confusion/cells"
        *place, part, last = ["", *name.split("/")]
        by_slice.setdefault("/".join(place), {})[f"{part}/{last}"] = array
    panes = {0: ("", fields if empty.keys else fields.get("state"))}
    if fields["kind"] == "window":
        numbers, saved = field(fields, "numbers", list), field(fields, "panes", list)
        are_whole = all(type(number) is int for number in numbers)
        require(are_whole and len({*numbers}) == len(numbers) == len(saved), "panes are wrong")
        panes = {n: (f"/panes/{n}", pane) for n, pane in zip(numbers, saved, strict=True)}
    try:
        states = {number: _pane(empty, *pane, by_slice) for number, pane in panes.items()}
        check_alike(state.outputs for state in states.values() if state.count)
    except MergeError as error:
        require(False, error.cause)
    require(not by_slice, f"the arrays of {next(iter(by_slice), '')!r} belong to nothing")
    return {number: state for number, state in states.items() if state.count}


def _pane(empty: State, place: str, fields: Any, by_slice: dict[str, Any]) -> State:
    if not empty.keys:
        return _state(empty, fields, by_slice.pop(place, {}))
    keys, slices = field(fields, "keys", list), field(fields, "slices", list)
    fit = all(map(is_plain_key, keys)) and len({*keys}) == len(keys) == len(slices)
    require(fit, "its keys do not match its slices")
    plain = State.empty(empty.settings)
    states = [
        _state(plain, each, by_slice.pop(f"{place}/slices/{at}", {}))
        for at, each in enumerate(slices)
    ]
    require(all(state.count for state in states), "a slice is empty")
    return empty.merged([replace(s, keys=Keys((), [k])) for s, k in zip(states, keys, strict=True)])


def _state(empty: State, fields: Any, arrays: dict[str, Any]) -> State:
    """One slice of one pane. Its arrays are turned into today's, and then checked as those are."""
    count, converted = field(fields, "count", int), dict[str, Any]()
    old, new = Section(arrays), Section(converted)
    require(0 <= count < 1 << 63 and (count or not arrays), "the row count is out of range")
    if not count:
        return empty
    precision = field(fields, "precision", str, type(None))
    require(precision in PRECISIONS, "precision is wrong")
    flags = field(fields, "weighted", bool), field(fields, "overruled", bool)
    new.put_counts("facts", np.array((*flags, PRECISIONS.index(precision), 0, False)))
    new.put_counts("counts", np.array([count]))
    for name in sorted({name.partition("/")[0] for name in arrays}):
        if "cells" in old / name:
            (new / name).put("cells", (old / name).take("cells", np.int64).view(np.uint64))
        elif "offsets" in old / name:
            _convert_histograms(old / name, new / name)
    outputs = Outputs(field(fields, "scores", bool), field(fields, "predictions", bool))
    return load_state(empty, outputs, converted | arrays)


def _convert_histograms(old: Section, new: Section) -> None:
    offsets = old.take("offsets", np.int64)
    require(offsets.size and not offsets[0], "offsets are wrong")
    sizes, is_binned = np.diff(offsets).view(np.uint64), "bins" in old
    new.put("binned_groups", _ONE_GROUP if is_binned else _NO_GROUP)
    new.put("sizes", np.zeros(2 * sizes.size, np.uint8) if is_binned else sizes)
    new.put("binned/sizes", sizes if is_binned else _NO_GROUP)
    new.put("binned/bins", old.take("bins", np.float64) if is_binned else np.empty(0))
    new.put("overall/sizes", _NO_GROUP)
    new.put("overall/bins", np.empty(0))
    if is_binned:
        new.put("scores", np.empty(0, np.float32))
        new.put("weights", np.empty(0))
