"""Which panes a window keeps, and its record of those that it let go.

A window reaches back from its newest believable pane. A pane is not believed if it lies in the
future, or if it stands alone more than a day after the rest and the clock does not vouch for it.
Such panes are held aside, and push nothing out.
"""

from collections.abc import Iterable, Sequence

from classtally.inputs.times import SECOND
from classtally.state.groups import Losses

_DAY = 86_400 * SECOND
_SPARE_PANES = 16
_MOST_STRETCHES = 32


def expired(panes: Sequence[int], now: int, length: int, step: int) -> tuple[set[int], set[int]]:
    """Of ascending panes, those to let go; and among them, those whose time had not yet come.

    `length` is the panes in a span, and `step` is in microseconds.
    """
    leap = max(length, _DAY // step)
    # If all lie in the future, the times are simulated or their clock is ahead.
    believed = [pane for pane in panes if pane <= now] or list(panes)
    while len(believed) > 1 and believed[-1] - believed[-2] > leap:
        if 0 <= now - believed[-1] < length:
            break
        believed.pop()
    too_old = {pane for pane in believed if pane <= believed[-1] - length}
    crowded_out = {*panes[len(believed) :][: -(2 * length + _SPARE_PANES)]}
    return too_old | crowded_out, crowded_out | {p for p in too_old if now < p <= now + leap}


def summed(losses: Sequence[Losses], dropped: int, gone: Iterable[int], length: int) -> Losses:
    """These losses together, with more rows dropped and more panes gone."""
    stretches: list[tuple[int, int]] = []
    known = (stretch for each in losses for stretch in each.gone)
    for first, last in sorted([*known, *((pane, pane) for pane in gone)]):
        if stretches and first - stretches[-1][1] <= length:  # No span fits between the two.
            first, last = stretches[-1][0], max(stretches.pop()[1], last)
        stretches.append((first, last))
    if len(stretches) > _MOST_STRETCHES:  # Keep only the widest gaps.
        by_gap = sorted(
            range(1, len(stretches)), key=lambda i: stretches[i][0] - stretches[i - 1][1]
        )
        starts = [0, *sorted(by_gap[1 - _MOST_STRETCHES :])]
        ends = [*starts[1:], len(stretches)]
        stretches = [
            (stretches[a][0], stretches[b - 1][1]) for a, b in zip(starts, ends, strict=True)
        ]
    return Losses(dropped + sum(each.dropped for each in losses), tuple(stretches))
