"""The link to VS Code, over the private socket of our extension there. `../vscode/` is the other end.

That extension can add nothing to a request. So as each cell starts, we ask the window that has it for the rest.
"""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from typing import Any

from ...runtime import announcements
from ...runtime.line_socket import LineSocket
from ...runtime.scopes import Scope, call_in
from ...types.errors import ToolError
from .link import VERSION, Link, NoAnswer
from .request import VSCODE_CELL, ExecuteRequest

_CLAIM_TIMEOUT = 2.0  # seconds; all of a window's extensions share one thread


class WindowLink(Link):
    """The link to one notebook in one window. `on_event` gets what the window says unasked, on another thread."""

    def __init__(self, key: str, window: dict[str, Any], on_event: Callable[["WindowLink", Any], object]) -> None:
        super().__init__()
        self._key = key
        self._token = window.get("token")
        self._on_event = on_event
        self._socket = LineSocket(str(window.get("address")), self._on_message)
        self._client = ""
        self._ids: dict[str, str] = {}  # by URI, for the cells that have run

    @property
    def is_closed(self) -> bool:
        return self._socket.is_closed

    @property
    def request(self) -> ExecuteRequest:
        """What stands for a request when one of this window's buttons is pressed."""
        return ExecuteRequest(self._client, link={"version": VERSION, "window": self._key}, is_from_vscode=True)

    def open(self) -> None:
        self._socket.send({"token": self._token})
        self._socket.open()

    def close(self) -> None:
        self._socket.close()

    def has_cell(self, uri: str) -> bool:
        with contextlib.suppress(NoAnswer, ToolError):
            return self.ask("", "has", _CLAIM_TIMEOUT, Scope(), uri=uri) is True
        return False

    def claim(self, uri: str, client: str) -> dict[str, Any] | None:
        """Return what the request to run this cell lacks. While the window is busy, a known cell keeps its id."""
        self._client = client
        try:
            claim = self.ask("", "claim", _CLAIM_TIMEOUT, Scope(), uri=uri)
        except ToolError:
            return None
        except NoAnswer:
            if self.is_closed or uri not in self._ids:
                return None
            claim = {"squilla_link": {"version": VERSION, "cell": self._ids[uri]}}
        match claim:
            case {"skip": True}:
                return {"squilla_skip": True}
            case {"squilla_link": {"cell": str(id)} as offer}:
                self._ids[uri] = id
                return {"deletedCells": claim.get("deletedCells"), "squilla_link": {**offer, "window": self._key}}
        return None

    def _transmit(self, request: dict[str, Any]) -> None:
        self._socket.send(request)

    def _on_message(self, message: dict[str, Any]) -> None:
        if "number" in message:
            self._on_answer(message)
        else:
            self._on_event(self, message)


class Windows:
    """The VS Code windows whose notebooks this kernel runs. `learn_secret` is given their tokens."""

    def __init__(self, shell: Any, learn_secret: Callable[[str], object]) -> None:
        self._shell = shell
        self._learn_secret = learn_secret
        self._links: dict[str, WindowLink] = {}  # by the notebook's URI
        self._loop: asyncio.AbstractEventLoop | None = None
        self.on_event: Callable[[WindowLink, dict[str, Any]], object] | None = None  # runs on the kernel's loop

    def get(self, key: object) -> WindowLink | None:
        return self._links.get(str(key))

    def complete_request(self) -> None:
        """Add to a running request of VS Code's what JupyterLab's would hold, if a window has our extension."""
        request = getattr(self._shell, "parent_header", None) or {}
        metadata = request.get("metadata") or {}
        uri = str(metadata.get("cellId"))
        if not uri.startswith(VSCODE_CELL):
            return
        for name in ("squilla_link", "squilla_skip"):  # VS Code sends along whatever the cell's saved metadata holds
            metadata.pop(name, None)
        with contextlib.suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()
        client = str(request.get("header", {}).get("session", ""))
        key = uri.partition("#")[0]
        link = self._links.get(key)
        claim = link.claim(uri, client) if link and not link.is_closed else None
        if claim is None and (link is None or link.is_closed) and (link := self._find(key, uri)):
            self._links[key] = link
            claim = link.claim(uri, client)
        metadata.update(claim or {})

    def _find(self, key: str, uri: str) -> WindowLink | None:
        """Return a link to the window that ran a cell. If two could have, it is neither."""
        windows = list(announcements.announced("vscode"))
        own = [window for window in windows if window["pid"] in _ancestors()]
        links = []
        for window in own or windows:
            self._learn_secret(str(window.get("token")))
            links.append(WindowLink(key, window, self._hear))
            links[-1].open()
        having = [link for link in links if link.has_cell(uri)]
        found = having[0] if len(having) == 1 else None
        for link in links:
            if link is not found:
                link.close()
        return found

    def _hear(self, link: WindowLink, event: dict[str, Any]) -> None:
        if self._loop and self.on_event:
            call_in(self._loop, functools.partial(self.on_event, link, event))


@functools.cache
def _ancestors() -> frozenset[int]:
    """Return the processes above this one. VS Code starts a local kernel from the process that runs our extension."""
    import psutil

    with contextlib.suppress(psutil.Error):
        return frozenset(parent.pid for parent in psutil.Process().parents())
    return frozenset()
