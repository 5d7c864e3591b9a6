"""Which panes a window keeps.

A window reaches back from its newest believable pane. A pane is not believed if it lies in the
future, or if it stands alone more than a day after the rest and the clock does not vouch for it.
Such panes are held aside, and push nothing out.
"""

from collections.abc import Sequence

from classtally.inputs.times import SECOND

_DAY = 86_400 * SECOND
_SPARE_PANES = 16


def expired(panes: Sequence[int], now: int, length: int, step: int) -> list[int]:
    """Of ascending panes, those to let go. `length` is the panes in a span, `step` microseconds."""
    leap = max(length, _DAY // step)
    # If all lie in the future, the times are simulated and the clock says nothing.
    believed = [pane for pane in panes if pane <= now] or list(panes)
    while len(believed) > 1 and believed[-1] - believed[-2] > leap:
        if 0 <= now - believed[-1] < length:
            break
        believed.pop()
    if not believed:
        return []
    aside = panes[len(believed) :]
    too_old = [pane for pane in believed if pane <= believed[-1] - length]
    return too_old + list(aside[: -(2 * length + _SPARE_PANES)])
