"""Each worker's status, from the snapshots of its runs."""

from collections.abc import Mapping
from dataclasses import dataclass

from classtally.live.snapshots import Damaged, Snapshot


@dataclass(frozen=True)
class Worker:
    """All the runs of one name."""

    name: str
    status: str  # "live", "stale", "finished", "failed" or "damaged"
    stale: bool  # whether it is neither live nor finished
    age: float  # the seconds since the snapshot that its status is from
    count: int
    runs: int


def listed(
    snapshots: list[Snapshot], damaged: list[Damaged], counts: Mapping[str, int], now: float
) -> list[Worker]:
    """`counts` are the rows in the report, by the ids of runs."""
    by_name: dict[str, list[Snapshot]] = {each.name: [] for each in damaged}
    for snapshot in snapshots:
        by_name.setdefault(snapshot.run.name, []).append(snapshot)
    workers = []
    for name, runs in sorted(by_name.items()):
        states = [(each.written, "damaged") for each in damaged if each.name == name]
        if runs:
            telling = _telling(runs, now)
            states.append((telling.written, telling.status(now)))
        written, status = max(states)
        age, count = round(max(now - written, 0.0), 3), sum(counts[each.run.id] for each in runs)
        is_stale = status not in ("live", "finished")
        workers.append(
            Worker(name, status, is_stale, age, count, len(runs) + len(states) - bool(runs))
        )
    return workers


def _telling(runs: list[Snapshot], now: float) -> Snapshot:
    """The run that wrote last; or one that died beside it, and that no later run stands in for."""
    last = max(runs, key=lambda snapshot: (snapshot.written, snapshot.run.started))
    newest_start = max(each.run.started for each in runs)
    dead = (each for each in runs if each.status(now) in ("stale", "failed"))
    return next((each for each in dead if each.written > newest_start), last)
