"""Choosing which snapshots to add up, so that each published row counts once.

Snapshots overlap when a tally was resumed from a checkpoint, merged or forked. Each one records the
streams that it holds (see tallies/origins.py), and one whose rows are all in others is skipped.
Rows cannot be taken out of a snapshot, so one that overlaps only in part is counted or skipped,
whichever is nearer the truth, and named as a problem. Windows are judged pane by pane.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from classtally.live.snapshots import Problem, Snapshot, file_name
from classtally.tallies.origins import DROPPED, FORGOTTEN, REPEATED, streams_in

_OWN_ROWS = "restore or merge published rows in one worker only, and reset() a tally after a fork"
_REASONS = {
    "missing": "{:,} of its rows are not counted, since its other rows are in another snapshot "
    "too; if a run resumed from an earlier checkpoint of it, pass replace=True there or delete "
    f"this file; otherwise {_OWN_ROWS}",
    "twice": "{:,} of its rows are in another snapshot too, and are counted twice; if it resumed "
    f"from that run's checkpoint, pass replace=True; otherwise {_OWN_ROWS}",
    REPEATED: "{:,} of its rows are counted twice, since its tally merged them twice; merge into "
    "an empty tally each time, and restore a checkpoint in one worker only",
    FORGOTTEN: "{:,} of its rows come from more runs than a tally keeps track of, and may be in "
    "older snapshots too; delete the files of the runs that it holds",
    "outlived": "its {:,} rows still count, though its worker has restarted and reset its tally "
    "since; pass replace=True to the worker's Publisher to discard them, or replace=False to keep "
    "them",
}


class _Share(NamedTuple):
    """One snapshot's rows in one pane."""

    position: int  # of the snapshot
    streams: Mapping[str, int]


def without_replaced(snapshots: list[Snapshot], now: float) -> tuple[list[Snapshot], list[Problem]]:
    """Leave out the runs that a later one replaced, unless they have written since."""
    successors: dict[str, Snapshot] = {}
    sequences = {snapshot.run.id: snapshot.run.sequence for snapshot in snapshots}
    for snapshot in snapshots:
        for run_id, last in snapshot.run.replaces.items():
            if sequences.get(run_id, 0) <= last:
                successors[run_id] = snapshot
    problems = [
        Problem(
            file_name(snapshot.run),
            "left out, since another run replaced it, though it may still be running; give each "
            "worker its own name",
        )
        for snapshot in snapshots
        if (successor := successors.get(snapshot.run.id))
        and snapshot.contents.panes
        and snapshot.status(now) == "live"
        and snapshot.run.stream not in streams_in(successor.contents.record)
    ]
    return [snapshot for snapshot in snapshots if snapshot.run.id not in successors], problems


def count_once(
    snapshots: list[Snapshot], span: range, now: float
) -> tuple[list[Snapshot], list[Problem]]:
    """The snapshots with only the panes to count; and what is still wrong within `span`.

    They come in the order in which their runs started.
    """
    shares: dict[int, list[_Share]] = {}
    wrong: Counter[tuple[int, str]] = Counter()
    first_ended = min((s.run.started for s in snapshots if s.status(now) != "live"), default=now)
    last_reset = {s.run.name: s.run.started for s in snapshots if s.run.was_reset}
    for position, snapshot in enumerate(snapshots):
        run, contents, _ = snapshot
        older = first_ended < run.started
        is_outlived = last_reset.get(run.name, 0) > run.started and snapshot.status(now) != "live"
        for number, pane in contents.panes.items():
            streams = dict(contents.record.get(str(number)) or {run.id: pane.rows.count})
            repeated, forgotten = streams.pop(REPEATED, 0), streams.pop(FORGOTTEN, 0)
            shares.setdefault(number, []).append(_Share(position, streams))
            if number in span:
                wrong[position, REPEATED] += repeated
                wrong[position, FORGOTTEN] += forgotten if older else 0
                wrong[position, "outlived"] += pane.rows.count if is_outlived else 0
    counted: list[set[int]] = [set() for _ in snapshots]
    for number, pane_shares in shares.items():
        for position, is_counted, error in _best_choice(pane_shares):
            if is_counted:
                counted[position].add(number)
            if number in span:
                wrong[position, "twice" if is_counted else "missing"] += error
    problems = [
        Problem(file_name(snapshots[position].run), _REASONS[kind].format(rows))
        for (position, kind), rows in wrong.items()
        if rows and (kind == "missing" or counted[position])
    ]
    return [
        s._replace(contents=s.contents._replace(panes={n: s.contents.panes[n] for n in numbers}))
        for s, numbers in zip(snapshots, counted, strict=True)
    ], problems


def dropped_rows(snapshots: list[Snapshot]) -> int:
    """The rows that windows dropped, each once."""
    longest: Counter[str] = Counter()
    for run, contents, _ in snapshots:
        longest |= Counter(contents.record.get(DROPPED) or {run.id: contents.losses.dropped})
    return longest.total() - longest[REPEATED]


def _best_choice(shares: list[_Share]) -> list[tuple[int, bool, int]]:
    """A merged snapshot can stand for those that it merged, or they for it once they have grown."""
    largest_first = sorted(shares, key=lambda share: sum(share.streams.values()))[::-1]
    choice = list(_choose(largest_first))
    if not any(error for *_, error in choice):
        return choice
    fewest_first = list(_choose(sorted(largest_first, key=lambda share: len(share.streams))))
    return min(choice, fewest_first, key=lambda each: sum(error for *_, error in each))


def _choose(shares: list[_Share]) -> Iterator[tuple[int, bool, int]]:
    """Each snapshot's position, whether it counts, and the rows that this gets wrong."""
    seen: dict[str, int] = {}
    for position, streams in shares:
        old = sum(min(rows, seen.get(stream, 0)) for stream, rows in streams.items())
        new = sum(streams.values()) - old
        if is_counted := new >= old:
            seen |= {stream: max(rows, seen.get(stream, 0)) for stream, rows in streams.items()}
        yield position, is_counted, min(old, new)
