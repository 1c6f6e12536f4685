"""Tells every page with our extension which turns this kernel shows, so that one that has lost a view gets it back.

`frontend/static/views.js` is the other end. In VS Code it is `vscode/buttons.js`, which draws only the buttons.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ... import _private
from ...journal.record import MARKER
from ...runtime.context import current_call
from ...text import encodable
from ..document.capture import short_message
from ..document.cells import CellRun, Document
from ..document.vscode import Windows
from .inbox import Inbox

TARGET = "squilla_nb.views"
_REMIND_EVERY = 1.0  # seconds, while a turn runs
_PLAIN_TEXT = 300  # characters by which a page knows a turn's output
_CELLS_ABOVE = 20


class Buttons(Protocol):
    """The buttons of a turn that has ended."""

    def names(self) -> Sequence[str]: ...

    def press(self, name: str) -> str: ...

    @property
    def is_approved(self) -> bool:
        """Whether this user has approved the code that stands in the turn's cell."""


@dataclass
class ViewPlace:
    """Where a view belongs: the run of its cell, and the notebook at the time."""

    run: CellRun
    notebook: str | None  # the file's name
    above: Sequence[str]  # the ids of the nearest cells
    buttons: Buttons

    @classmethod
    def of(cls, run: CellRun, document: Document, buttons: Buttons) -> "ViewPlace":
        above = [cell.id for cell in document.above[-_CELLS_ABOVE:]]
        return cls(run, document.path.name if document.path else None, above, buttons)


@dataclass
class _ViewEntry:
    placement: ViewPlace
    widget: str = ""
    outputs: list[dict[str, Any]] = field(default_factory=list)  # empty while it runs
    error: dict[str, Any] | None = None  # the output of the error that ended its cell
    has_arrived: bool = False
    told: object = None

    @property
    def window(self) -> str | None:
        """The key of the VS Code window that shows it, if one does."""
        window: str | None = self.placement.run.request.link.get("window")
        return window

    @property
    def ending(self) -> list[dict[str, Any]]:
        """All that its cell should hold of it, which is nothing while it runs."""
        return [*self.outputs, self.error] if self.error else self.outputs


class Pages:
    def __init__(self, shell: Any, windows: Windows) -> None:
        self._shell = shell
        self._windows = windows
        self._last_in_cell: ViewPlace | None = None  # that of the running cell's latest magic
        self._entries: dict[str, _ViewEntry] = {}
        self.marks: Mapping[str, str] = {}  # by cell, why its answer is out of date
        self.on_order: Callable[[str, list[str]], object] | None = None  # is given a notebook's name and its cells' ids
        self._lock, self._reminded = threading.RLock(), 0.0
        self._comm = _private.silent_comm(shell, f"views-{os.urandom(6).hex()}", TARGET)
        Inbox(self.act).listen(self._comm)

    def running(self, id: str, placement: ViewPlace, widget: str) -> None:
        self._add(id, _ViewEntry(placement, widget))

    def ended(self, id: str, placement: ViewPlace, outputs: list[dict[str, Any]]) -> None:
        self._add(id, _ViewEntry(placement, outputs=outputs))

    def watch_for_error(self, placement: ViewPlace) -> None:
        """Keep the error that may end the running cell. A page that has reloaded gets none of that cell's outputs."""
        if self._last_in_cell is None:
            self._shell.events.register("post_run_cell", self._after_cell)
        self._last_in_cell = placement

    def _after_cell(self, result: Any) -> None:
        placement = self._last_in_cell
        if placement is None or current_call():  # a tool's code may run a cell of its own
            return
        self._shell.events.unregister("post_run_cell", self._after_cell)
        self._last_in_cell = None
        if result is None or result.error_in_exec is None:
            return
        with self._lock:
            ended = (id for id, entry in self._entries.items() if entry.placement is placement and entry.outputs)
            id = next(ended, None) or f"squilla-{os.urandom(6).hex()}"  # it may have failed before it showed anything
            outputs = self._entries[id].outputs if id in self._entries else []
            self._add(id, _ViewEntry(placement, outputs=outputs, error=_as_output(result.error_in_exec)))

    def forget(self, id: str) -> None:
        with self._lock:
            if entry := self._entries.pop(id, None):
                self._send(entry.window, {"gone": id})

    def press(self, id: str, button: str) -> str:
        """Do what a finished turn's button says, and return what to tell the user."""
        entry = self._entries.get(id)
        said = entry.placement.buttons.press(button) if entry else "Its cell has been run again since."
        self.tell()
        return said

    def remind(self) -> None:
        """Say again which turns run. A page that has just loaded can't ask a busy kernel."""
        if time.monotonic() > self._reminded + _REMIND_EVERY:
            self.tell(lambda entry: not (entry.has_arrived or entry.window))

    def _add(self, id: str, entry: _ViewEntry) -> None:
        run = entry.placement.run
        with self._lock:
            in_cell = {key: old.placement.run for key, old in self._entries.items() if old.placement.run.key == run.key}
            if any(other.began > run.began for other in in_cell.values()):  # its cell has been run again
                return self.forget(id)
            for key in [key for key, other in in_cell.items() if other is not run]:
                self.forget(key)
            self._entries[id] = entry
            self.tell()

    def tell(self, even_if_told: Callable[[_ViewEntry], bool] = lambda _: False) -> None:
        """Send what has changed, such as a turn's buttons."""
        with self._lock:
            news: defaultdict[str | None, list[dict[str, Any]]] = defaultdict(list)
            for id, entry in self._entries.items():
                if (summary := _summary(id, entry, self.marks)) != entry.told or even_if_told(entry):
                    news[entry.window].append(summary)
                    entry.told = summary
            for window, views in news.items():
                self._reminded = time.monotonic()
                self._send(window, {"views": views})

    def act(self, message: dict[str, Any]) -> None:
        """Do what a page's message asks."""
        entry = self._entries.get(id := str(message.get("view")))
        match message.get("kind"):
            case "hello":
                self.tell(lambda _: True)
            case "order" if self.on_order and isinstance(cells := message.get("cells"), list):
                self.on_order(str(message.get("notebook")), list(map(str, cells)))
            case "arrived" if entry and entry.ending:
                entry.has_arrived = True
            case "describe" if entry:
                cell = {"source": entry.placement.run.source, "above": entry.placement.above, "outputs": entry.ending}
                self._send(entry.window, {"described": {**_summary(id, entry, self.marks), **cell}})

    def _send(self, window: str | None, news: dict[str, Any]) -> None:
        if window is None:
            self._comm.send({"squilla_views": news})
        elif link := self._windows.get(window):
            link.send("", "views", **news)


def _summary(id: str, entry: _ViewEntry, marks: Mapping[str, str]) -> dict[str, Any]:
    run = entry.placement.run
    summary = {
        "view": id,
        "cell": run.request.cell_id,
        "count": run.count,
        "link": run.request.link.get("comm"),
        "notebook": entry.placement.notebook,
        "widget": entry.widget,
    }
    if not entry.ending:
        return summary
    look: dict[str, Any] = {"error": entry.error["ename"]} if entry.error else {}
    actions: Sequence[str] = ()
    if entry.outputs:
        own = entry.outputs[0]
        look["text"] = own["data"]["text/plain"][:_PLAIN_TEXT]
        look["record"] = own["metadata"].get(MARKER, {}).get("id")
        actions = entry.placement.buttons.names()
        summary["approved"] = entry.placement.buttons.is_approved
        if mark := marks.get(run.key):
            summary["outdated"] = mark
            actions = list(dict.fromkeys(["refresh", *actions]))
    return summary | {"ended": look, "arrived": entry.has_arrived, "actions": actions}


def _as_output(error: BaseException) -> dict[str, Any]:
    lines = encodable(short_message(error)).splitlines()
    return {"output_type": "error", "ename": type(error).__name__, "evalue": encodable(str(error)), "traceback": lines}
