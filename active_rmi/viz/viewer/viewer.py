"""Joins the pages, which a server thread owns, to the model, which only the caller's thread touches."""

import secrets
import socket
import threading
import time
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Self

from active_rmi.errors import InputError
from active_rmi.viz.viewer.scenes import Query, Scenes
from active_rmi.workflows.campaign import Campaign

if TYPE_CHECKING:
    from bokeh.document import Document

    from active_rmi.viz.viewer.page import Page

POLL_SECONDS = 2.0
POLLING_SHARE = 0.1  # of the time, at most, for a campaign of thousands of runs
QUIET_SECONDS = 1.0  # a poll waits until the sliders have rested this long


class Viewer:
    """As a context, it serves `url` on loopback. `run` then makes the predictions, until it is stopped."""

    def __init__(
        self, campaign: Campaign | Path | str, *, port: int | None = None, token: bool = True
    ) -> None:
        if find_spec("bokeh") is None:
            raise InputError('The viewer needs the extra `view`. In the clone, run: pip install ".[view]"')
        self._scenes = Scenes(campaign.folder if isinstance(campaign, Campaign) else Path(campaign))
        self._port, self._prefix = port, f"/{secrets.token_urlsafe(24)}" if token else ""
        self._pages: set[Page] = set()
        self._queries: dict[Page, Query | None] = {}
        self._news = threading.Condition()
        self._stopped = False
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        from active_rmi.viz.viewer.server import serving

        self._port = self._cleanup.enter_context(serving(self._open_page, self._port, self._prefix))
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._cleanup.close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}{self._prefix}/"

    @property
    def ssh_command(self) -> str:
        return f"ssh -N -L {self._port}:127.0.0.1:{self._port} {socket.gethostname()}"

    def run(self) -> None:
        """Answer the pages and watch the campaign, until Ctrl-C or `stop`."""
        next_poll = 0.0
        with suppress(KeyboardInterrupt):
            while not self._stopped:
                if time.monotonic() >= next_poll:
                    next_poll = self._poll()
                with self._news:
                    self._news.wait_for(lambda: self._queries or self._stopped, next_poll - time.monotonic())
                    queries, self._queries = self._queries, {}
                for page, query in queries.items():
                    page.deliver(self._scenes.answer(query))
                    next_poll = max(next_poll, time.monotonic() + QUIET_SECONDS)

    def stop(self) -> None:
        with self._news:
            self._stopped = True
            self._news.notify()

    def _poll(self) -> float:
        """Returns when the next one is due."""
        start = time.monotonic()
        if self._scenes.refresh():
            for page in self._pages.copy():
                page.outdate()
            return time.monotonic() + POLL_SECONDS
        return time.monotonic() + max(POLL_SECONDS, (time.monotonic() - start) / POLLING_SHARE)

    def _open_page(self, document: "Document") -> None:
        from active_rmi.viz.viewer.page import Page

        page = Page(document, self._ask)
        self._pages.add(page)
        document.on_session_destroyed(lambda _: self._pages.discard(page))

    def _ask(self, page: "Page", query: Query | None) -> None:
        with self._news:
            self._queries[page] = query
            self._news.notify()


def view(campaign: Campaign | Path | str, *, port: int | None = None, token: bool = True) -> None:
    """Print the page's address, and serve it until interrupted.

    Args:
        campaign: A campaign, or its folder, which need not exist yet.
        port: On 127.0.0.1. By default 5006, or a free one if that is busy. 0 takes any.
        token: If false, the address holds no secret, so every user of this machine can open the page.
    """
    with Viewer(campaign, port=port, token=token) as viewer:
        print(viewer.url, flush=True)
        viewer.run()
