"""The live view's one widget, as a two-way channel. It has no state of its own: all goes by messages."""

import importlib.resources
import re
from collections import deque
from collections.abc import Callable
from typing import Any

import anywidget

from ... import _private
from .inbox import Inbox

MIME = "application/vnd.jupyter.widget-view+json"
_STATIC = importlib.resources.files("squilla_nb.notebook") / "frontend" / "static"
_lingering: deque[Any] = deque()  # the comms that stand in for closed widgets, oldest first
_MOST_LINGERING = 50


def _one_module(*names: str) -> str:
    """Join JavaScript modules that import only from each other. anywidget loads one text, which can import no file."""
    sources = [(_STATIC / name).read_text(encoding="utf-8") for name in names]
    return re.sub(r"(?m)^import [^;]*;$", "", "\n".join(sources))


class _Widget(anywidget.AnyWidget):
    _esm = _one_module("sight.js", "handover.js", "live.js")
    _css = (_STATIC / "live.css").read_text(encoding="utf-8")


class Channel:
    def __init__(self, act: Callable[[dict[str, Any]], object], act_late: Callable[[dict[str, Any]], object]) -> None:
        """Open the widget. `act_late` gets the messages that come after it has closed."""
        self._widget, self._late = _Widget(), Inbox(act_late)
        self.id: str = self._widget.model_id
        self.hears_while_busy = Inbox(act).listen(self._widget.comm)

    @property
    def bundle(self) -> dict[str, Any]:
        return {MIME: {"version_major": 2, "version_minor": 0, "model_id": self.id}}

    def send(self, message: dict[str, Any]) -> None:
        self._widget.send(message)

    def close(self) -> None:
        """Close the widget. A silent comm takes its id, or the kernel would warn of each late click."""
        shell = _private.ipython_shell()
        self._widget.layout.close()
        self._widget.close()
        _lingering.append(comm := _private.silent_comm(shell, self.id))
        self._late.listen(comm)
        if len(_lingering) > _MOST_LINGERING:
            shell.kernel.comm_manager.unregister_comm(_lingering.popleft())
