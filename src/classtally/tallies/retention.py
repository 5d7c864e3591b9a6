"""Which panes a window keeps, and its record of those that it let go.

A window keeps one span of panes, ending with its newest. One wrong timestamp must not push the rest
out, so two kinds of pane do not count as the newest: one in the future, and one that stands alone
more than a day after the rest while the clock is not near it. Those are kept beside the span.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from classtally.inputs.times import SECOND, Timeline
from classtally.state.histograms import Histograms
from classtally.state.panes import Losses, Panes

_DAY = 86_400 * SECOND
_SPARE_PANES = 16
_MOST_STRETCHES = 32


class Retention(NamedTuple):
    timeline: Timeline
    length: int  # the panes in a span

    @property
    def leap(self) -> int:
        """A pane that is at most this many steps after the newest follows on from it."""
        return max(self.length, _DAY // self.timeline.step)

    def leaving(self, numbers: Iterable[int]) -> tuple[set[int], set[int]]:
        """Of these panes, those to let go; and among them, those whose time had not yet come."""
        panes, now = sorted({*numbers}), self.timeline.now()
        trusted = self._trusted(panes, now)
        too_old = {pane for pane in trusted if pane <= trusted[-1] - self.length}
        crowded_out = {*panes[len(trusted) :][: -(2 * self.length + _SPARE_PANES)]}
        early = {pane for pane in too_old if now < pane <= now + self.leap}
        return too_old | crowded_out, crowded_out | early

    def newest(self, numbers: Iterable[int]) -> int:
        """The pane that the span ends with."""
        return self._trusted(sorted(numbers), self.timeline.now())[-1]

    def applied(self, panes: Panes) -> Panes:
        """Without the panes to let go, and with the older ones binned if all are over budget."""
        leaving, early = self.leaving(panes.states)
        dropped = sum(panes.states[number].count for number in early)
        states = {
            n: panes.states[n] for n in sorted(panes.states, reverse=True) if n not in leaving
        }
        # Counting from the newest, a pane's binning does not depend on those that have expired.
        settings, rows = panes.empty.settings, 0
        for number, state in states.items() if settings.bins == "auto" else ():
            rows += state.count
            if not state.pane_count and settings.bin_limit(rows):
                states[number] = state.merged((), pane_count=self.length).bounded()
        # These are about done, so bin what waits in them if that saves room. Those with a share of
        # the window's bins always do, or a span's result would depend on what happened to wait.
        for state in [*states.values()][2:]:
            if state.is_binned() and (state.pane_count or state.parts[Histograms].is_worth_binning):
                state.settled()
        return Panes(panes.empty, states, self.summed([panes.losses], dropped, leaving))

    def summed(self, losses: Sequence[Losses], dropped: int, gone: Iterable[int]) -> Losses:
        """These losses together, with more rows dropped and more panes gone."""
        stretches: list[tuple[int, int]] = []
        known = (stretch for each in losses for stretch in each.gone)
        for first, last in sorted([*known, *((pane, pane) for pane in gone)]):
            if stretches and first - stretches[-1][1] <= self.length:  # No span fits between them.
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

    def _trusted(self, panes: list[int], now: int) -> list[int]:
        # If all lie in the future, the times are simulated or their clock is ahead.
        trusted = [pane for pane in panes if pane <= now] or [*panes]
        while len(trusted) > 1 and trusted[-1] - trusted[-2] > self.leap:
            if 0 <= now - trusted[-1] < self.length:
                break
            trusted.pop()
        return trusted
