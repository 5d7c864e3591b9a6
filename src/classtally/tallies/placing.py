"""Placing states that a device has summed into the slices and panes of their keys and times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.inputs.key_numbers import KeyNumbers
from classtally.inputs.rows import Rows
from classtally.inputs.shapes import Layout
from classtally.state.keys import Keys
from classtally.state.outputs import check_alike
from classtally.state.panes import Panes
from classtally.state.state import State
from classtally.tallies.grouping import Grouping


def with_states(
    grouping: Grouping, panes: Panes, states: Sequence[State], by: Any, at: Any
) -> Panes:
    """The panes with these states added. `by` and `at` have one value in all, or one a state."""
    rows = Rows(Layout((len(states),), None))
    rows.kept = np.flatnonzero([state.count for state in states])
    states, numbers = [state for state in states if state.count], [0] * rows.kept.size
    if not states:
        return panes
    check_alike((states[0].outputs, panes.outputs or states[0].outputs), InputError)
    if grouping.max_slices is not None:
        earlier = next((state.keys for state in panes.states.values()), None)
        known = KeyNumbers(earlier.columns if earlier else None)
        slices, keys = known.read(by, rows), known.keys()
        pairs = zip(states, slices, strict=True)
        states = [replace(state, keys=Keys(known.columns, [keys[i]])) for state, i in pairs]
    late: set[int] = set()
    if retention := grouping.retention:
        places, steps = retention.timeline.read_steps(at, rows)
        numbers = [steps[i] for i in places]
        late = retention.leaving([*panes.states, *steps])[0] - panes.states.keys()
        dropped = sum(s.count for s, number in zip(states, numbers, strict=True) if number in late)
        panes = panes._replace(losses=retention.summed([panes.losses], dropped, late))
    placed = zip(numbers, states, strict=True)
    return grouping.merged(panes, [Panes(panes.empty, {n: s}) for n, s in placed if n not in late])
