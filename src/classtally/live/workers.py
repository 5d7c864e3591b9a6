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
    """The workers, by name. `counts` has each run's rows in the report, by its id."""
    by_name: dict[str, list[Snapshot]] = {each.name: [] for each in damaged}
    for snapshot in snapshots:
        by_name.setdefault(snapshot.run.name, []).append(snapshot)
    workers = []
    for name, runs in sorted(by_name.items()):
        states = [(each.written, "damaged") for each in damaged if each.name == name]
        run_count, rows = len(runs) + len(states), sum(counts[each.run.id] for each in runs)
        if runs:
            shown = _shown_run(runs, now)
            states.append((shown.written, shown.status(now)))
        written, status = max(states)
        age, is_stale = round(max(now - written, 0.0), 3), status not in ("live", "finished")
        workers.append(Worker(name, status, is_stale, age, rows, run_count))
    return workers


def _shown_run(runs: list[Snapshot], now: float) -> Snapshot:
    """The one that wrote last; but a dead one comes first, until a new run has started since."""
    last = max(runs, key=lambda snapshot: (snapshot.written, snapshot.run.started))
    newest_start = max(each.run.started for each in runs)
    dead = (each for each in runs if each.status(now) in ("stale", "failed"))
    return next((each for each in dead if each.written > newest_start), last)
