"""Which slices and panes rows may wait for, in a tally's buffer.

A row that waits has been accepted, so it must be sure to fit later: its pane must be in time, and
its key within `max_slices`. A Route proves both cheaply for ordinary batches. Any other batch skips
the buffer, and is checked against the state itself.
"""

import math
from typing import NamedTuple

from classtally.inputs.key_numbers import KeyNumbers
from classtally.state.keys import Keys
from classtally.state.panes import Panes
from classtally.tallies.grouping import Grouping
from classtally.tallies.retention import Retention

# So many new panes may open before the buffer is emptied.
_PANES_AHEAD = 2048


class Route(NamedTuple):
    """A waiting row has a position in `keys`, and one in `panes`.

    `keys` includes the keys of those panes. So none of them overflows while it is within the limit.
    """

    keys: KeyNumbers | None = None
    panes: range = range(0)
    newest: int = 0  # the pane that the window's span ends with, waiting rows included
    covered_from: float = -math.inf  # the oldest pane whose keys are in `keys`

    @classmethod
    def of(cls, grouping: Grouping, panes: Panes, earlier: Route | None = None) -> Route:
        """The route for these panes. `earlier` is the one that their latest rows came by."""
        numbers, newest = range(0), 0
        if grouping.retention and panes.states:
            newest = grouping.retention.newest(panes.states)
            stop = newest + 1 + min(grouping.retention.leap, _PANES_AHEAD)
            numbers = range(newest - grouping.retention.length + 1, stop)
        route = cls(None, numbers, newest)
        if grouping.max_slices is None:
            return route
        if earlier and earlier.keys is not None and earlier.has_room(grouping):
            return route._with_keys(earlier.keys, earlier.covered_from)
        held = {number: state.keys for number, state in panes.states.items() if state.keys}
        for start in -math.inf, newest:  # If the keys keep changing, start from the newest pane.
            keys = KeyNumbers(next((each.columns for each in held.values()), None))
            for number in held:
                if number >= start and len(keys) <= grouping.max_slices:
                    keys.add(held[number].values)
            if len(keys) <= grouping.max_slices:
                break
        return route._with_keys(keys, start)

    def has_room(self, grouping: Grouping) -> bool:
        return self.keys is None or len(self.keys) <= (grouping.max_slices or 0)

    def newest_after(self, retention: Retention, last: int) -> int | None:
        """Once rows up to this pane have come; None if they cannot wait."""
        if last >= self.panes.stop:
            return None
        if last <= self.newest:
            return self.newest
        now = retention.timeline.now()
        return last if last <= now or self.newest > now else self.newest

    def known_keys(self) -> Keys | None:
        return None if self.keys is None else Keys(self.keys.columns, self.keys.keys())

    def _with_keys(self, keys: KeyNumbers, covered_from: float) -> Route:
        start = int(max(self.panes.start, covered_from))
        return Route(keys, range(start, self.panes.stop), self.newest, covered_from)
