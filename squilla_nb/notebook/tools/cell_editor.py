"""Changes cells through the link, on behalf of one turn."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ...types.errors import ToolError
from ..document.cells import Cell, CellChange, CellRun, Document
from ..document.link import CHANGE_TIMEOUT, NoAnswer
from ..document.log import code_digest
from ..document.reader import DocumentReader
from .cell_outputs import CellOutputs


class CellEditor:
    """Each method raises NoAnswer if the page is not there, and ToolError if it refuses."""

    def __init__(self, reader: DocumentReader, run: CellRun, mask: Callable[[str], str], *, private: bool) -> None:
        self._reader, self._run, self._mask, self._private = reader, run, mask, private
        self.turn_id = ""
        self.changes: list[CellChange] = []

    @property
    def is_confirmed(self) -> bool:
        """Whether the page can say that it has made a change."""
        return self._reader.hears_answers(self._run)

    def document(self) -> Document:
        return self._reader.read(self._run, CHANGE_TIMEOUT)

    def insert(self, kind: str, source: str, after: Iterable[str], **mark: Any) -> str:
        """Insert a cell below the lowest of these cells that is still there, or else at the end. Return its id."""
        document, wanted = self.on_screen(), set(after)
        anchor = next((cell for cell in reversed(document.cells) if cell.id in wanted), document.cells[-1])
        return self._insert(kind, source, anchor.id, {"digest": code_digest(source), **mark})

    def insert_below(self, source: str, anchor: Cell) -> str:
        """Insert code below a cell that has just been read, without reading the notebook again. Return its id."""
        return self._insert("code", source, anchor.id, {"digest": code_digest(source)})

    def insert_before(self, source: str, id: str, *, is_marked: bool = True) -> str:
        document = self.on_screen()
        if (cell := document.get(id)) is None:
            raise ToolError("Nothing was changed: the user has deleted that cell.")
        index = document.position(cell) - 1
        return self._insert(
            "code",
            source,
            document.cells[index - 1].id if index else None,
            {"digest": code_digest(source)} if is_marked else None,
        )

    def edit(self, cell: Cell, source: str) -> bool:
        """Replace a cell's source. Return whether the kernel has been sent the old source, and is yet to run it."""
        mark = {**cell.mark, "turn": self.turn_id}
        answer = self._reader.change(self._run, "edit", id=cell.id, expected=cell.source, source=source, mark=mark)
        self.changes.append(CellChange(cell.id, cell, source))
        return bool(answer and answer.get("queued"))

    def delete(self, cell: Cell) -> None:
        ids = [other.id for other in self.on_screen().cells]
        self._reader.change(self._run, "delete", id=cell.id, expected=cell.source)
        self.changes.append(CellChange(cell.id, cell, None, ids[: ids.index(cell.id)] if cell.id in ids else ids))

    def revert(self, cell: Cell, before: Cell) -> None:
        """Give an edited cell its old source. Any outputs that the new one gave go."""
        self._reader.change(self._run, "edit", id=cell.id, expected=cell.source, source=before.source, mark=before.mark)
        if cell.kind == "code" and (cell.count, cell.outputs) != (before.count, before.outputs):
            self._reader.change(self._run, "setOutputs", wait=False, id=cell.id, outputs=[], count=None, withheld=None)

    def put_back(self, cell: Cell, after: Sequence[str]) -> None:
        """Insert a deleted cell again, without its outputs, below the lowest of these cells that is still there."""
        document = self.on_screen()
        anchor = next((id for id in reversed(after) if document.get(id)), None)
        metadata = {"squilla": cell.mark} if cell.mark else {}
        data = {"id": cell.id, "cell_type": cell.kind, "source": cell.source, "metadata": metadata}
        self._reader.change(self._run, "insert", after=anchor, cell=data)

    def show(self, id: str, outputs: CellOutputs) -> None:
        """Give a cell its outputs. They take the count of the turn's own cell, as nbval refuses outputs without one."""
        count = self._run.count
        shown, withheld = outputs.as_json(count, self._mask), count if self._private else None
        self._reader.change(self._run, "setOutputs", wait=False, id=id, outputs=shown, count=count, withheld=withheld)

    def show_as_saved(self, id: str, outputs: Sequence[dict[str, Any]]) -> None:
        """Give a cell outputs that another one has shown."""
        count = self._run.count or 0
        self._reader.change(self._run, "setOutputs", wait=False, id=id, outputs=outputs, count=count, withheld=None)

    def on_screen(self) -> Document:
        if (document := self.document()).origin != "link":
            raise NoAnswer
        return document

    def _insert(self, kind: str, source: str, after: str | None, mark: dict[str, Any] | None) -> str:
        id = str(uuid.uuid4())
        metadata = {} if mark is None else {"squilla": {"turn": self.turn_id, **mark}}
        cell = {"id": id, "cell_type": kind, "source": source, "metadata": metadata}
        self._reader.change(self._run, "insert", after=after, cell=cell)
        self.changes.append(CellChange(id, None, source))
        return id
