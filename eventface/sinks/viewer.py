"""A page on loopback that shows the newest result. The browser pulls, so it can hold nothing up."""

import asyncio
import base64
import dataclasses
import socket
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

import cv2
from aiohttp import web

from eventface.core.errors import EventfaceError
from eventface.core.results import Frame, Result, Statistics
from eventface.formats.tones import eight_bit
from eventface.sources import Origin

HOST = "127.0.0.1"
_LOCAL_NAMES = {"localhost", "127.0.0.1", "::1"}
_PAGE = Path(__file__).with_name("viewer_page")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_RATE_SPAN_S = 0.5


@web.middleware
async def _only_local(request: web.Request, handler: Callable[[Any], Awaitable[Any]]) -> Any:
    """Any port will do, as a tunnel changes it. A foreign name means DNS rebinding."""
    host = request.headers.get("Host", "")
    try:
        local = urlsplit(f"//{host}").hostname in _LOCAL_NAMES and "@" not in host
    except ValueError:
        local = False
    if not local or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise web.HTTPForbidden(text="This page is served to localhost only.")
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response


class Watched(Protocol):
    """What the page shows of a run, beside its results."""

    source: Origin
    statistics: Statistics

    @property
    def latest_frame(self) -> Frame | None: ...


class Viewer:
    def __init__(self, run: Watched, port: int) -> None:
        self._run = run
        self._newest: dict[str, Result] = {}
        self._rate, self._counted = 0.0, (time.monotonic(), 0)
        try:
            listener = socket.create_server((HOST, port))
        except OSError as error:
            raise EventfaceError(
                f"port {port}: cannot serve the page there; choose another --port"
            ) from error
        self.url = f"http://{HOST}:{listener.getsockname()[1]}/"
        application = web.Application(middlewares=[_only_local])
        application.router.add_get("/", self._index)
        application.router.add_get("/state", self._state)
        application.router.add_static("/", _PAGE)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, args=(listener,), daemon=True)
        self._thread.start()

    def write(self, result: Result) -> None:
        if result.picture is not None:
            self._newest[result.branch] = result

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _serve(self, listener: socket.socket) -> None:
        self._loop.create_task(self._start(listener))
        self._loop.run_forever()

    async def _start(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    async def _index(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(_PAGE / "index.html")

    async def _state(self, request: web.Request) -> web.Response:
        source, statistics = self._run.source, self._run.statistics
        now, (then, events) = time.monotonic(), self._counted
        if now - then >= _RATE_SPAN_S:
            self._rate, self._counted = (
                (statistics.events - events) / (now - then),
                (now, statistics.events),
            )
        views = {
            branch: _view(result.picture, result.faces)
            for branch, result in dict(self._newest).items()
        }
        if "frames" not in views and (frame := self._run.latest_frame):
            views["frames"] = _view(frame.image, ())
        facts = {"source": source.name + " (simulated)" * source.simulated, "rate": self._rate}
        return web.json_response(facts | dataclasses.asdict(statistics) | {"views": views})


def _view(picture: Any, faces: tuple) -> dict:
    image = eight_bit(picture)
    jpeg = cv2.imencode(".jpg", image if image.ndim == 2 else image[..., ::-1])[1]
    return {"jpeg": base64.b64encode(jpeg).decode(), "faces": list(map(dataclasses.asdict, faces))}
