"""The dashboard's web server, in a background thread."""

import asyncio
import atexit
import ipaddress
import logging
import os
import socket
import threading
from contextlib import suppress
from typing import Any, Self

from classtally.alerts.watch import Watch
from classtally.errors import InputError
from classtally.extras import needs
from classtally.live import app
from classtally.live.monitor import Monitor
from classtally.live.snapshots import Until
from classtally.live.sources import DirectorySource, Source
from classtally.settings import whole_number

with needs("dashboard"):
    import uvicorn
    from uvicorn.protocols.http.h11_impl import H11Protocol

_log = logging.getLogger("classtally.live")

_TREND_SECONDS = 15.0
_SHUTDOWN_SECONDS = 10


class Dashboard:
    """A dashboard, served at `url`. It stops on `close()`, or when the process ends."""

    def __init__(self, source: Source, host: str, port: int, watch: Watch | None = None) -> None:
        self._monitor = Monitor(source, watch)
        self.watch = self._monitor.watch
        routes = app.build(self._monitor)
        self._socket = _listen(host, port)
        bound, self.port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        if address.is_loopback:
            routes = app.for_local_hosts(routes, host)
        shown = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{self.port}"
        # uvicorn's log options are global, and would change those of the user's own server.
        config = uvicorn.Config(
            routes,
            http=_Unlogged,
            ws="none",
            lifespan="off",
            log_config=None,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._pid = os.getpid()
        self._closing = threading.Event()
        self._threads = [
            threading.Thread(target=work, name="classtally-dashboard", daemon=True)
            for work in (self._serve, self._keep_trend)
        ]
        for thread in self._threads:
            thread.start()
        atexit.register(self.close)

    def close(self) -> None:
        """Stop serving, and free the port."""
        if self._pid != os.getpid():
            return
        atexit.unregister(self.close)
        self._server.should_exit = True
        self._closing.set()
        for thread in self._threads:
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Dashboard at {self.url}{', closed' * self._closing.is_set()}>"

    def _serve(self) -> None:
        try:
            asyncio.run(self._server.serve([self._socket]))
        finally:
            self._socket.close()
            self._closing.set()

    def _keep_trend(self) -> None:
        """Check for alerts and record the trend while nobody looks."""
        while not self._closing.wait(_TREND_SECONDS):
            try:
                if view := self._monitor.status().view:
                    view.answer("trend", lambda view: view.trend())
            except Exception:
                _log.exception("the dashboard could not record its trend")


def serve_directory(
    directory: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    until: Until = "now",
) -> None:
    """Serve a folder of snapshots until Ctrl-C."""
    source = DirectorySource(directory, until)
    with Dashboard(source, host, port) as dashboard, suppress(KeyboardInterrupt):
        print(f"Serving {os.fspath(directory)} at {dashboard.url} (Ctrl-C stops it)", flush=True)
        while not dashboard._closing.wait(0.5):  # On Windows, Ctrl-C cannot end an endless wait.
            pass


class _Unlogged(H11Protocol):
    """HTTP with no access log, since a line for every poll would flood the user's log."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.access_log = False


def _listen(host: str, port: int) -> socket.socket:
    if not isinstance(host, str) or not host:
        raise InputError(f'host must be a name or an address, such as "127.0.0.1", not {host!r}')
    port = whole_number("port", port, 0, 65_535)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise OSError(
            error.errno,
            f"cannot listen on {host} port {port}: {cause}; choose another host or port (port 0 "
            "picks a free one)",
        ) from error
    # Without it, each answer on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
