"""The ledger of a Sliced, which also gives each key its position."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from classtally.errors import ClasstallyError, InputError
from classtally.inputs.batch import Batch
from classtally.inputs.keys import Key, KeyFinder
from classtally.state.slices import Slices
from classtally.state.state import Evidence
from classtally.tallies.ledger import Ledger

# Rows wait until each slice's share of them repays a visit to it.
WAITING_SCORES_PER_SLICE = 1 << 16


class KeyedBatch(NamedTuple):
    """A checked batch, whose `slices` are still indices into `keys`. Each key occurs."""

    batch: Batch
    keys: list[Key]

    def part(self, rows: Batch) -> "KeyedBatch":
        """Some rows of its batch, with their keys alone."""
        assert rows.slices is not None
        occurs = np.bincount(rows.slices) > 0
        if occurs.all():
            return KeyedBatch(rows, self.keys[: occurs.size])
        indices = (occurs.cumsum(dtype=np.int32) - 1).take(rows.slices)
        return KeyedBatch(replace(rows, slices=indices), [*compress(self.keys, occurs)])


class SliceLedger(Ledger[Slices]):
    _SCALE = 4

    def __init__(self, slices: Slices, max_slices: int) -> None:
        super().__init__(slices)
        self._max_slices = max_slices
        self._finder = KeyFinder(slices.positions)

    def offer_keyed(self, labels: Any, scores: Any, by: Any) -> bool:
        """Try the short way in, which takes known keys only."""
        with self.lock:
            slices, _, tray = self._books
            if tray is None:
                return False
            if self._finder.keys is not slices.positions:
                self._finder = KeyFinder(slices.positions)
            found = self._finder.find(by)
            return found is not None and self.offer(labels, scores, found)

    def record_keyed(self, keyed: KeyedBatch, given: tuple[Any, Any] | None = None) -> None:
        batch, keys = keyed
        assert batch.slices is not None
        with self.lock:
            found = list(map(self._books.state.positions.get, keys))
            if None in found:
                Evidence.check_fits(self._settings, self.evidence(), batch)
                self.check_room(self._books.state.positions.keys() | keys, InputError)
                self._restate(lambda slices: slices.with_keys(keys))
                found = list(map(self._books.state.positions.get, keys))
            self.record(replace(batch, slices=np.array(found, np.int32).take(batch.slices)), given)

    def check_room(self, keys: Collection[Key], error: type[ClasstallyError]) -> None:
        if len(keys) > self._max_slices:
            new = next(key for key in keys if key not in self._books.state.positions)
            raise error(
                f"this would make {len(keys):,} slices ({new!r} is among the new keys), more than "
                f"max_slices={self._max_slices:,}; nothing was added, so group rare keys together, "
                "or raise the limit by with_max_slices()"
            )

    def _scores_worth_waiting_for(self, state: Slices) -> int:
        return WAITING_SCORES_PER_SLICE * len(state.states)
