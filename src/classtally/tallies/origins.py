"""Which published rows a tally holds, so that the dashboard can count each of them once.

A *stream* is the rows that one published tally is given in one process, until it is reset. A stream
only grows, so "the first 100 rows of stream x" means the same rows in every copy, checkpoint and
merge. A tally notes how many rows it has taken over from each stream. The rest of its rows are its
own stream, so `update` has nothing to record. A window notes this for each pane, and its notes
expire with its panes. A tally that holds no published rows has no notes.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from classtally import codec
from classtally.state.panes import Panes

# By pane, then by stream: a number of rows. A tally that is not a window is pane "0".
Record = Mapping[str, Mapping[str, int]]

DROPPED = "dropped"  # A window's dropped rows are noted like a pane.
# These stand in for a stream: rows that a merge added again, and rows of streams beyond the limit.
REPEATED, FORGOTTEN = "repeated", "forgotten"
MOST_STREAMS = 4096


class Origins(NamedTuple):
    """Where the rows of one tally came from. `panes` are always that tally's current ones."""

    taken: Record = MappingProxyType({})
    own: str | None = None  # its own stream, once it is published
    has_unknown: bool = False  # whether a checkpoint gave it rows of no known stream
    rewrites: int = 0  # the times that its rows were replaced, not added to

    def record(self, panes: Panes) -> Record:
        """All the streams that it holds, its own too."""
        record = {}
        for pane, count in _counts(panes).items() if self.taken or self.own else ():
            streams = self.taken.get(pane, {})
            if sum(streams.values()) > count:  # The pane was let go, and opened again.
                streams = {}
            if self.own and (rest := count - sum(streams.values())):
                streams = {**streams, self.own: rest}
            if streams:
                record[pane] = streams
        return record

    def of_copy(self, panes: Panes) -> Self:
        return type(self)(self.record(panes), None, self.has_unknown and not self.own)

    def of_checkpoint(self, panes: Panes) -> Self:
        known = sum(sum(streams.values()) for streams in self.record(panes).values())
        return self._replace(has_unknown=known < sum(_counts(panes).values()))

    def published(self) -> Self:
        """These origins, with a new stream of their own."""
        return self._replace(own=secrets.token_hex(8))

    def rewritten(self, other: Self) -> Self:
        """After the rows of another have replaced its own."""
        origins = other._replace(rewrites=self.rewrites + 1)
        return origins.published() if self.own else origins

    def merged(self, panes: Panes, copies: Sequence[Self]) -> Self:
        """After the rows of others have been added to `panes`."""
        has_unknown = self.has_unknown or any(each.has_unknown for each in copies)
        if not any(each.taken for each in copies):
            return self._replace(has_unknown=has_unknown)
        records = [self.record(panes), *(each.taken for each in copies)]
        names = dict.fromkeys(pane for record in records for pane in record)
        taken = {pane: self._joined(record.get(pane, {}) for record in records) for pane in names}
        return self._replace(taken=taken, has_unknown=has_unknown)

    def _joined(self, several: Iterable[Mapping[str, int]]) -> dict[str, int]:
        longest: dict[str, int] = {}
        others = {REPEATED: 0, FORGOTTEN: 0}
        for stream, rows in (item for streams in several for item in streams.items()):
            if stream in others:
                others[stream] += rows
            else:
                others[REPEATED] += min(rows, longest.get(stream, 0))
                longest[stream] = max(rows, longest.get(stream, 0))
        longest.pop(self.own or "", None)
        others[FORGOTTEN] += sum(map(longest.pop, list(longest)[:-MOST_STREAMS]))
        return longest | {name: rows for name, rows in others.items() if rows}


def streams_in(record: Record) -> set[str]:
    return {stream for streams in record.values() for stream in streams} - {REPEATED, FORGOTTEN}


def load_record(fields: Any) -> Record:
    record: Record = codec.field(fields, "origins", dict, default={})
    for pane in record:
        streams = codec.field(record, pane, dict)
        is_sound = all(0 < codec.field(streams, stream, int) < 1 << 63 for stream in streams)
        codec.require(is_sound, "its record of published rows is wrong")
    return record


def _counts(panes: Panes) -> dict[str, int]:
    counts = {str(number): each.count for number, each in panes.states.items()}
    return counts | {DROPPED: panes.losses.dropped}
