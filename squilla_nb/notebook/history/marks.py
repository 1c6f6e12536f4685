"""What has happened to turns since they were recorded: undone, kept, or to be renewed. It lasts through a restart.

A mark goes into the journal and, through the link, into its cells' metadata, so that it travels with the notebook.
"""

import contextlib
import time
from collections.abc import Iterable, Sequence

from ...journal.matching import RecordStore
from ...journal.notebook_identity import is_distinctive
from ...journal.record import TurnMark
from ...types.errors import ToolError
from ..document.cells import Document
from ..document.link import NoAnswer
from ..document.reader import DocumentReader

_MOST_IN_A_CELL = 20


class Marks:
    """The marks of one notebook, seen from its running cell. Without `saves`, new ones last only for this kernel."""

    def __init__(self, store: RecordStore, reader: DocumentReader, document: Document, *, saves: bool) -> None:
        self._store, self._reader, self._document, self._saves = store, reader, document, saves
        self._name = document.path.name if document.path else None
        in_cells = (data for cell in document.cells for data in _listed(cell.mark.get("marks")))
        found = [*filter(self._is_ours, store.marks()), *filter(None, map(TurnMark.from_json, in_cells))]
        self._marks = sorted(found, key=lambda mark: mark.time)

    def _is_ours(self, mark: TurnMark) -> bool:
        """Whether a mark in the journal is about this notebook, and not about a copy that has the same records."""
        path, cell = self._document.path, (mark.by or "").partition(" ")[0]
        if path is None or mark.notebook in (None, path.name) or (is_distinctive(cell) and self._document.get(cell)):
            return True
        return not (path.parent / str(mark.notebook)).exists()  # it has been renamed

    def _binding(self, kind: str, count: int) -> str | None:
        """Return the name of the running command, or None if it can't be told from others when it runs again."""
        cell = self._document.running
        if cell.place is None or cell.asks_the_agent or len(cell.commands(kind)) != 1:
            return None
        return f"{cell.place} {count}"

    def bound(self, kind: str, count: int = 1) -> Sequence[str] | None:
        """Return the turns to which the running undo or keep is bound, or None if it is not bound yet."""
        by = self._binding(kind, count)
        return next((mark.turns for mark in self._marks if by and (mark.kind, mark.by) == (kind, by)), None)

    def add(self, kind: str, turns: Sequence[str], count: int = 1, places: Iterable[str | None] = ()) -> None:
        """Mark some turns, whose cells are at these places. An undo or a keep also binds the running cell to them."""
        is_command = kind in ("undo", "keep")
        if (by := self._binding(kind, count) if is_command else None) is None and is_command:
            return
        when = max([time.time_ns() // 10**6, *(mark.time + 1 for mark in self._marks[-1:])])
        mark = TurnMark(kind, tuple(turns), when, by, self._name)
        self._marks.append(mark)
        self._store.add_mark(mark, saves=self._saves)
        if self._saves and self._document.origin == "link":
            for place in dict.fromkeys([*places, by and self._document.running.place]):
                self._put_in_cell((place or "").partition("#")[0], mark)

    def _put_in_cell(self, id: str, mark: TurnMark) -> None:
        if (cell := self._document.get(id)) and (running := self._document.running.run):
            older = filter(None, map(TurnMark.from_json, _listed(cell.mark.get("marks"))))
            others = [item for item in older if (item.kind, item.turns, item.by) != (mark.kind, mark.turns, mark.by)]
            marks = [item.as_json() for item in [*others, mark][-_MOST_IN_A_CELL:]]
            with contextlib.suppress(NoAnswer, ToolError):
                self._reader.change(running, "mark", wait=False, id=cell.id, mark={**cell.mark, "marks": marks})

    def _latest(self, turn: str, *kinds: str) -> TurnMark | None:
        return next((mark for mark in reversed(self._marks) if mark.kind in kinds and turn in mark.turns), None)

    def is_undone(self, turn: str) -> bool:
        mark = self._latest(turn, "undo", "undone", "redone")
        return mark is not None and mark.kind != "redone"

    def is_undone_for_good(self, turn: str) -> bool:
        return (mark := self._latest(turn, "undo", "undone", "redone")) is not None and mark.kind == "undone"

    @property
    def has_undone(self) -> bool:
        return any(mark.kind in ("undo", "undone") for mark in self._marks)

    def is_left_undone(self, turn: str) -> bool:
        """Whether the turn was undone by the button, or by a cell that has since been deleted."""
        mark = self._latest(turn, "undo", "undone", "redone")
        if mark is None or mark.kind != "undo":
            return self.is_undone_for_good(turn)
        return self._document.shows_gone((mark.by or "").partition(" ")[0])

    def is_replaced(self, turn: str) -> bool:
        """Whether plain cells have taken the place of the turn's."""
        return self._latest(turn, "replaced") is not None

    def stays_undone(self, turn: str) -> bool:
        """Whether the running turn was undone, and no cell below it will undo it again."""
        mark, document = self._latest(turn, "undo", "undone", "redone"), self._document
        if mark is None or mark.kind != "undo":
            return self.is_undone_for_good(turn)
        id, _, count = (mark.by or "").partition(" ")
        if (cell := document.get(id)) is None:
            return document.shows_gone(id)
        counts = [found[2].strip().lstrip("0") or "1" for found in cell.commands("undo")]
        return counts != [count] or (cell in document.above and document.origin != "log")

    def wants_renewal(self, turn: str) -> bool:
        mark = self._latest(turn, "renew", "current")
        return mark is not None and mark.kind == "renew"


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else []
