"""One browser tab. It has one query under way at a time, so a drag skips what it cannot keep up with."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from bokeh.document import Document
from bokeh.events import DocumentReady
from bokeh.models import CustomJS
from bokeh.models.ui.panes import Pane
from bokeh.models.widgets.markups import Div

from active_rmi.viz.pictures.style import INK, RED
from active_rmi.viz.viewer.controls import Controls
from active_rmi.viz.viewer.plots import Plots
from active_rmi.viz.viewer.scenes import Answer, Query, Stage

TEMPLATE = """
{% block preamble %}<meta name="referrer" content="no-referrer"><link rel="icon" href="data:,">{% endblock %}
{% block postamble %}<style>body { padding: 14px 20px; }</style>{% endblock %}
"""
LOST = (
    "The viewer has stopped, or the connection to it is lost, so the plots no longer follow the controls. "
    "Reload once it is back: the address keeps your point."
)
# Bokeh's own reconnection drops what was set meanwhile. A fresh page starts from the address.
RELOAD_WHEN_BACK = """
warning.text = text
const attempt = () => fetch(location.href).then(reply => reply.ok && location.reload(), retry)
const retry = () => setTimeout(attempt, 2000)
retry()
"""


class Page:
    """`deliver` and `outdate` may be called from any thread. All else runs in the server's."""

    def __init__(self, document: Document, ask: Callable[["Page", Query | None], None]) -> None:
        self._document, self._ask = document, ask
        self._stage: Stage | None = None
        self._parts: tuple[Controls, Plots] | None = None
        self._busy, self._stale = True, False
        self._standing = _text("Loading the model…", "#5a6572")
        self._caption, self._warning = _text("", INK, {"white-space": "pre-line"}), _text("", RED)
        self._sidebar = _pane([], "flex: none; flex-direction: column; gap: 2px; margin-right: 16px")
        self._plots = _pane([], "flex-direction: column")
        # The browser echoes each answer's number, so that answers cannot pile up on a slow link.
        self._sent, echo = Div(visible=False), Div(visible=False)
        self._sent.js_on_change("tags", CustomJS(args={"echo": echo}, code="echo.tags = cb_obj.tags"))
        echo.on_change("tags", lambda attr, old, new: self._received())
        self._answers = 0
        self._heading = _text("", INK, {"font-size": "24px", "font-weight": "600"})
        shown = _pane(
            [self._caption, self._warning, self._plots], "flex: 1; flex-direction: column; min-width: 0"
        )
        body = _pane([self._sidebar, shown], "margin-top: 12px")
        document.add_root(
            _pane([self._heading, self._standing, body, self._sent, echo], "flex-direction: column")
        )
        document.title = "Viewer"
        document.template = TEMPLATE  # type: ignore[assignment]
        document.on_event(DocumentReady, lambda event: self._ask(self, None))
        lost = CustomJS(args={"warning": self._warning, "text": LOST}, code=RELOAD_WHEN_BACK)
        document.config.update(reconnect_session=False, notify_connection_status=False)
        document.js_on_event("connection_lost", lost)

    def deliver(self, answer: Answer) -> None:
        self._soon(partial(self._show, answer))

    def outdate(self) -> None:
        self._soon(self._changed)

    def _soon(self, callback: Callable[[], None]) -> None:
        with suppress(AttributeError, RuntimeError):  # the tab has closed, and Bokeh has taken it apart
            self._document.add_next_tick_callback(callback)

    def _changed(self) -> None:
        self._stale = self._busy
        if not self._busy:
            self._busy = True
            self._ask(self, self._parts and self._parts[0].query)

    def _received(self) -> None:
        self._busy = False
        if self._stale:
            self._changed()

    def _show(self, answer: Answer) -> None:
        if answer.stage and answer.stage is not self._stage:
            self._stage, self._stale = answer.stage, True
            start = self._parts[0].state if self._parts else _address(self._document)
            self._parts = Controls(answer.stage, start, self._changed), Plots(answer.stage)
            self._sidebar.elements, self._plots.elements = self._parts[0].widgets, [self._parts[1].pane]
        if answer.scene and self._parts:
            self._parts[1].show(answer.scene)
        # Faded, or an earlier point's plots would pass for this one's.
        self._plots.styles = {"opacity": "1" if answer.scene else "0.2"}
        self._heading.text, self._document.title = answer.name, f"{answer.name}: viewer"
        self._caption.text = answer.scene.caption if answer.scene else ""
        self._standing.text, self._warning.text = answer.standing, answer.warning
        self._answers += 1
        self._sent.tags = [self._answers]


def _address(document: Document) -> dict[str, str]:
    """The query in the page's address, whose names Tornado has read as Latin-1."""
    context: Any = document.session_context
    return {
        name.encode("latin-1").decode(errors="replace"): values[-1].decode(errors="replace")
        for name, values in context.request.arguments.items()
    }


def _pane(elements: list, css: str) -> Pane:
    """Laid out by the browser alone: Bokeh's own rows cannot wrap."""
    return Pane(elements=elements, stylesheets=[f":host {{ display: flex; {css} }}"])


def _text(text: str, colour: str, styles: dict[str, str | None] | None = None) -> Div:
    """Users' names and messages go here, so neither HTML nor TeX is obeyed."""
    styles = {"color": colour, "font-size": "14px", "min-height": "20px"} | (styles or {})
    return Div(
        text=text,
        render_as_text=True,
        disable_math=True,
        styles=styles,
        margin=(0, 5),
    )
