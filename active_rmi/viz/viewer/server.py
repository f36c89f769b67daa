"""Bokeh's server, in a thread of its own, for one user on this machine."""

import asyncio
import errno
import hmac
import re
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from bokeh.document import Document
from bokeh.resources import Resources
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from bokeh.server.views.static_handler import StaticHandler
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets
from tornado.web import RequestHandler

from active_rmi.errors import InputError

USUAL_PORT = 5006
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # on any port, since ssh may forward another
REFUSAL = (
    "This is not the viewer's address. Open the whole address that `active-rmi view` printed in its "
    "terminal: it ends in a token, which is new at each start.\n"
)


class Refusal(RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(REFUSAL)


class PrivateServer(BokehTornado):
    """Every route lies under the secret prefix. No BOKEH_* variable can open it up, or bring in a CDN."""

    def find_handler(self, request: HTTPServerRequest, **keywords: Any) -> Any:
        host, start = request.host.lower(), f"{self.prefix}/".encode()
        if (
            OWN_HOST.fullmatch(host)
            and request.headers.get("Origin") in (None, f"http://{host}")
            and hmac.compare_digest(f"{request.path}/".encode()[: len(start)], start)
        ):
            return super().find_handler(request, **keywords)
        return self.get_handler_delegate(request, Refusal)

    def resources(self, absolute_url: str | bool | None = None) -> Resources:
        return Resources(
            "server",
            root_url=f"{self.prefix}/",
            path_versioner=StaticHandler.append_version,
            components=["bokeh", "bokeh-widgets"],
        )

    def new_connection(self, protocol: Any, socket: Any, *others: Any) -> Any:
        socket.set_nodelay(True)  # a message is several small writes, and TCP would hold each for 40 ms
        return super().new_connection(protocol, socket, *others)

    def log_request(self, handler: Any) -> None:
        """Paths hold the token, so they are not logged."""


@contextmanager
def serving(open_page: Callable[[Document], None], port: int | None, prefix: str) -> Iterator[int]:
    """Yields the port."""
    sockets = _bind(port)
    started: Future[Callable[[], object]] = Future()

    async def serve() -> None:
        try:
            application = PrivateServer(
                open_page,
                prefix=prefix,
                extra_websocket_origins=["127.0.0.1:*", "localhost:*"],
                include_headers=[],
                include_cookies=[],
            )
            http = HTTPServer(application)
            http.add_sockets(sockets)
            server = BaseServer(IOLoop.current(), application, http)
            server.start()
        except Exception as error:
            started.set_exception(error)
            return
        ended, loop = asyncio.Event(), asyncio.get_running_loop()
        started.set_result(lambda: loop.call_soon_threadsafe(ended.set))
        await ended.wait()
        server.stop()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="viewer", daemon=True)
    thread.start()
    stop = started.result()
    try:
        yield sockets[0].getsockname()[1]
    finally:
        stop()
        thread.join()


def _bind(port: int | None) -> list[socket.socket]:
    try:
        return bind_sockets(USUAL_PORT if port is None else port, "127.0.0.1")
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _bind(0)
        raise InputError(
            f"Cannot listen on port {port or USUAL_PORT}: {error.strerror}. "
            "Give another --port, or 0 for a free one."
        ) from error
