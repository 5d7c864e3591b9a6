"""The dashboard's routes. All of them only read."""

import ipaddress
import json
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from classtally.extras import needs
from classtally.live import page
from classtally.live.monitor import Monitor
from classtally.live.prometheus import Collector
from classtally.report.page.files import ASSETS, plotly_script

with needs("dashboard"):
    from prometheus_client import generate_latest
    from starlette.applications import Starlette
    from starlette.datastructures import Headers
    from starlette.requests import Request
    from starlette.responses import FileResponse, PlainTextResponse, Response
    from starlette.routing import Route
    from starlette.types import ASGIApp, Receive, Scope, Send

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_HEADERS = {
    "Cache-Control": "no-cache",
    # Plotly writes its own styles.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
}


def build(monitor: Monitor) -> ASGIApp:
    collector = Collector(monitor)

    def report(request: Request) -> Response:
        per_class = request.query_params.get("per_class", "0").lower() not in ("0", "false")
        return _json(monitor.status().report(per_class))

    def page_values(request: Request) -> Response:
        values = page.describe(monitor.status(), request.query_params)
        return _json(values | {"title": monitor.title})

    def metrics(request: Request) -> Response:
        return Response(generate_latest(collector), headers=_HEADERS, media_type=_PROMETHEUS_TEXT)

    files = {f"/{path.name}": path for path in ASSETS.iterdir() if path.suffix in _TYPES}
    files |= {"/": ASSETS / "index.html", "/plotly.min.js": plotly_script("dashboard")}
    routes = [Route(url, partial(_file, path)) for url, path in files.items()]
    routes += Route("/api/report", report), Route("/api/page", page_values)
    return Starlette(routes=[*routes, Route("/metrics", metrics)])


def for_local_hosts(app: ASGIApp, own_name: str) -> ASGIApp:
    """Refuse other Host headers: by DNS rebinding, any site could read a loopback server."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if _is_local(Headers(scope=scope).get("host", ""), own_name):
            await app(scope, receive, send)
            return
        refusal = "This dashboard answers only to localhost; to share it, set its host."
        await PlainTextResponse(refusal, 400)(scope, receive, send)

    return guarded


def _is_local(header: str, own_name: str) -> bool:
    try:
        name = urlsplit(f"//{header}").hostname or ""
        return name in ("localhost", own_name.lower()) or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _json(values: dict[str, Any]) -> Response:
    # As ASCII, since a name may hold a lone surrogate.
    body = json.dumps(values, allow_nan=False, separators=(",", ":"))
    return Response(body, headers=_HEADERS, media_type="application/json")


def _file(path: Path, request: Request) -> Response:
    return FileResponse(path, headers=_HEADERS, media_type=_TYPES[path.suffix])
