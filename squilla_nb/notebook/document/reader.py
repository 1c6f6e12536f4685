"""Reads the document from its best source, and passes changes on to the link."""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...runtime.context import own_call
from ...types.errors import ToolError
from . import link, saved
from .cells import DAMAGE, Cell, CellRun, Document
from .colab import ColabNotebook
from .link import CommLink, Link, NoAnswer
from .log import CellLog
from .merging import merged
from .saved import NotebookSnapshot, SavedNotebooks
from .vscode import Windows

_WHOLE_OUTPUT = 2_000_000  # characters


class DocumentReader:
    def __init__(
        self, shell: Any, log: CellLog, folders: Callable[[], list[Path]], colab: ColabNotebook, windows: Windows
    ) -> None:
        self._shell, self._log, self._folders = shell, log, folders
        self._saved, self._colab = SavedNotebooks(), colab
        self._windows = windows
        self._links: dict[str, Link] = {}

    def read(self, running: CellRun, timeout: float = link.READ_TIMEOUT) -> Document:
        """Return the notebook from which this cell was run."""
        runs = list(self._log.runs.values())
        runs += [] if running in runs else [running]  # a background turn's cell may have run again
        snapshot, named = self._on_screen(running, timeout) or self._colab.read(), saved.named_path(self._shell)
        if snapshot is None and (folders := self._folders()):
            snapshot = self._saved.find(named, folders, runs, running)
        document = merged(snapshot, runs, running, self._log.deleted.copy())
        if snapshot and snapshot.origin == "link" and all(cell.id != running.key for cell in snapshot.cells):
            document = dataclasses.replace(document, deleted=document.deleted | {running.key})
        return dataclasses.replace(document, path=named) if snapshot is None and named and named.is_file() else document

    def whole(self, document: Document, cell: Cell) -> Cell:
        """Return the cell with all the outputs and pictures that its source has."""
        data, running = None, document.running.run
        if cell.kind != "code" or running is None:
            return cell
        if document.origin == "link" and (channel := self._link(running)) and channel.hears_answers:
            with contextlib.suppress(NoAnswer, ToolError):
                data = channel.ask(running.key, "whole", link.READ_TIMEOUT, own_call().scope, id=cell.id)
        elif document.path and document.origin != "log" and not _ran_since_saved(cell, document.path):
            data = saved.whole_cell(document.path, cell.id)
        with contextlib.suppress(*DAMAGE):
            outputs = Cell.from_json(data, cell.id, _WHOLE_OUTPUT).outputs
            is_logged = cell.run is not None and cell.outputs is cell.run.outputs  # only the log describes figures
            text = max(cell.outputs.text, outputs.text, key=len) if is_logged else outputs.text
            return dataclasses.replace(cell, outputs=dataclasses.replace(outputs, text=text, error=cell.outputs.error))
        return cell

    def change(self, running: CellRun, operation: str, *, wait: bool = True, **arguments: Any) -> Any:
        """Have the page change the notebook. Raises NoAnswer, or ToolError if the page refuses."""
        channel = self._link(running)
        if channel is None:
            raise NoAnswer
        if wait and channel.hears_answers:
            return channel.ask(running.key, operation, link.CHANGE_TIMEOUT, own_call().scope, **arguments)
        channel.send(running.key, operation, **arguments)
        if pushed := self._log.pushed.get(running.request.client):
            _apply(pushed[1]["cells"], operation, arguments)
        return None

    def hears_answers(self, running: CellRun) -> bool:
        """Whether the page that ran this cell can say that it has made a change."""
        return (channel := self._link(running)) is not None and channel.hears_answers

    def _link(self, running: CellRun) -> Link | None:
        offer = running.request.link
        if not isinstance(offer, dict) or offer.get("version") != link.VERSION:
            return None
        if running.request.is_from_vscode:
            return self._windows.get(offer.get("window"))
        if (comm_id := str(offer.get("comm"))) not in self._links:
            self._links[comm_id] = CommLink(self._shell, comm_id)
        return self._links[comm_id]

    def _on_screen(self, running: CellRun, timeout: float) -> NotebookSnapshot | None:
        if (channel := self._link(running)) is None:
            return None
        with contextlib.suppress(NoAnswer, ToolError, *DAMAGE):
            if channel.hears_answers:
                self._log.pushed.pop(running.request.client, None)
                notebook, when = channel.ask(running.key, "read", timeout, own_call().scope), time.time()
            else:
                when, notebook = self._log.pushed[running.request.client]
            path = next((path for folder in self._folders() if (path := folder / notebook["name"]).is_file()), None)
            return NotebookSnapshot(saved.cells_from(notebook["cells"]), when, "link", path)
        return None


def _ran_since_saved(cell: Cell, path: Path) -> bool:
    with contextlib.suppress(OSError):
        return cell.run is not None and (cell.run.ended or 0) > path.stat().st_mtime
    return True


def _apply(cells: list[Any], operation: str, arguments: dict[str, Any]) -> None:
    """Make in our copy of the cells the change that the page has been sent, where we can't ask it for them again."""
    index_of = {cell["id"]: index for index, cell in enumerate(cells)}
    if operation == "insert":
        cells.insert(index_of.get(arguments["after"], -1) + 1, dict(arguments["cell"]))
    elif operation == "edit" and arguments["id"] in index_of:
        cells[index_of[arguments["id"]]]["source"] = arguments["source"]
    elif operation == "delete" and arguments["id"] in index_of:
        del cells[index_of[arguments["id"]]]
