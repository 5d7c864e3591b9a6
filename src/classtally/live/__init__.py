"""Watching tallies while they fill: snapshots, the dashboard and Prometheus."""

import os
from typing import TYPE_CHECKING

from classtally.alerts.watch import Watch
from classtally.live.publisher import Publisher
from classtally.live.snapshots import Until
from classtally.tallies.window import AnyTally

if TYPE_CHECKING:
    from classtally.live.server import Dashboard

__all__ = ["Publisher", "serve"]


def serve(
    source: AnyTally | str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    every: float = 1.0,
    bins: int | None = None,
    until: Until = "now",
    watch: Watch | None = None,
) -> Dashboard:
    """Serve the dashboard of a tally, or of a folder of snapshots, from a background thread.

    The result has `.url`, `.watch` and `.close()`, and is a context manager.

    Args:
        source: the tally, or the folder that `Publisher`s write to.
        host, port: where to listen. `port=0` picks a free port.
        every: a tally is read at most once in this many seconds.
        bins: for a tally, as in `Publisher`.
        until: where a window ends: "now", or for labels that come late at its "newest" rows.
        watch: raises the alerts; by default `Watch()`.
    """
    from classtally.live.server import Dashboard
    from classtally.live.sources import open_source

    return Dashboard(open_source(source, every, bins, until), host, port, watch)
