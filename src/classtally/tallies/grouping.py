"""How a tally groups its rows, by key and by time, and the limits that follow from that."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from classtally.codec import require
from classtally.errors import ClasstallyError, InputError, MergeError
from classtally.inputs.times import FARTHEST, SECOND
from classtally.state.keys import Keys
from classtally.state.panes import Panes
from classtally.tallies.retention import Retention


class Grouping(NamedTuple):
    max_slices: int | None = None  # None unless it has slices
    retention: Retention | None = None  # None unless it is a window

    def kept(self, panes: Panes) -> Panes:
        """Without the panes that have expired."""
        return self.retention.applied(panes) if self.retention else panes

    def merged(self, ours: Panes, others: Sequence[Panes]) -> Panes:
        panes = ours.merged(others)
        if self.retention:
            losses = self.retention.summed([each.losses for each in (ours, *others)], 0, ())
            panes = self.retention.applied(panes._replace(losses=losses))
        for state in panes.states.values():
            if state.keys:
                self.check_room(state.keys, MergeError)
        return panes

    def check_room(self, keys: Keys, error: type[ClasstallyError] = InputError) -> None:
        if self.max_slices is not None and len(keys.values) > self.max_slices:
            raise error(
                f"this would make {len(keys.values):,} slices ({keys.values[-1]!r} is among the "
                f"new keys), more than max_slices={self.max_slices:,}",
                argument="max_slices",
                remedy="nothing was added, so group rare keys together, or raise the limit by "
                "with_max_slices()",
            )

    def check_same(self, other: Grouping) -> None:
        for (name, ours), theirs in zip(
            self.arguments().items(), other.arguments().values(), strict=True
        ):
            if ours != theirs:
                raise MergeError(
                    f"cannot merge tallies whose {name} differ: {ours!r} and {theirs!r}",
                    argument=name,
                    remedy="build both with the same settings",
                )

    def check_saved(self, panes: Panes) -> None:
        length = self.retention.length if self.retention else 0
        farthest = FARTHEST * SECOND / self.retention.timeline.step + 1 if self.retention else 0
        for number, state in panes.states.items():
            require(abs(number) <= farthest and state.pane_count in (0, length), "panes are wrong")
            require(state.counts.size <= (self.max_slices or 1), "it has too many keys")

    def arguments(self) -> dict[str, Any]:
        """The arguments of Sliced and Window, as JSON values."""
        if self.retention is None:
            return {"max_slices": self.max_slices}
        step, zone = self.retention.timeline.step, self.retention.timeline.zone
        return {
            "max_slices": self.max_slices,
            "span": self.retention.length * step / SECOND,
            "step": step / SECOND,
            "tz": None if zone is None else str(zone),
        }
