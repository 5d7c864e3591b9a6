"""The ledger of a Sliced, which also gives each key its position."""

from collections.abc import Sequence
from typing import Any

from classtally.errors import ClasstallyError, InputError, MergeError
from classtally.inputs.batch import Batch
from classtally.inputs.distinct import spread
from classtally.inputs.keys import Key, KeyFinder
from classtally.state.groups import Slices
from classtally.tallies.ledger import Given, Ledger

# Rows wait until each slice's share of them repays a visit to it.
WAITING_SCORES_PER_SLICE = 1 << 16
# So the ledger's upper limits are this many times higher.
SCALE = 4


class SliceLedger(Ledger[Slices]):
    def __init__(self, slices: Slices, max_slices: int) -> None:
        super().__init__(slices, SCALE)
        self._max_slices = max_slices
        self._finder = KeyFinder()

    def offer_keyed(self, labels: Any, scores: Any, by: Any) -> bool:
        """Try the short way in, which takes known keys only."""
        with self.lock:
            slices, _, tray = self._books
            if tray is None:
                return False
            found = self._finder.find(by, slices.positions, tray)
            return found is not None and self.offer(labels, scores, found)

    def record_keyed(self, batch: Batch, keys: list[Key], given: Given) -> None:
        """Add a checked batch whose `slices` are still indices into `keys`."""
        assert batch.slices is not None
        with self.lock:
            found = list(map(self._books.state.positions.get, keys))
            if None not in found:
                batch.slices = spread(found, batch.slices)
                self.record(batch, given)
                return
            with self._draft() as draft:
                draft._restate(lambda slices: slices.with_keys(keys))
                check_room(draft._books.state, self._max_slices, InputError)
                draft.record_keyed(batch, keys, given)

    def absorb(self, others: Sequence[Slices]) -> None:
        with self.lock:
            self.replace(check_room(self.current().merged(others), self._max_slices, MergeError))

    def _scores_worth_waiting_for(self, state: Slices) -> int:
        return worth_waiting_for(state)


def worth_waiting_for(slices: Slices) -> int:
    return WAITING_SCORES_PER_SLICE * len(slices.states)


def check_room(slices: Slices, max_slices: int, error: type[ClasstallyError]) -> Slices:
    if (count := len(slices.states)) > max_slices:
        raise error(
            f"this would make {count:,} slices ({[*slices.positions][-1]!r} is among the new "
            f"keys), more than max_slices={max_slices:,}",
            argument="max_slices",
            remedy="nothing was added, so group rare keys together, or raise the limit by "
            "with_max_slices()",
        )
    return slices
