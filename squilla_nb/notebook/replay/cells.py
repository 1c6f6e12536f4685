"""The cells that an answer rests on: how a record names each, finds it again, and tells that it has changed."""

from collections.abc import Callable, Iterable, Iterator

from ...journal.dependencies import Dependency, Difference
from ...journal.notebook_identity import is_distinctive
from ...journal.record import digest
from ..document.cells import Cell, Document
from ..flow.syntax import structure_digest


class CellDependencies:
    def __init__(self, document: Document, mask: Callable[[str], str]) -> None:
        self._document, self._mask = document, mask

    def structure(self, cell: Cell) -> str:
        return structure_digest(self._mask(cell.source))

    def of_code_above(self, cell: Cell) -> Iterator[Dependency]:
        yield Dependency("code above", self.structure(cell), self.structure(cell), cell.place)
        if output := _output_of(cell):
            yield Dependency("output above", self.structure(cell), output, cell.place)

    def of_what_was_shown(self, cells: Iterable[Cell]) -> Iterator[Dependency]:
        """Yield what an answer rests on if it made no call: these cells' outputs, and the note just above it."""
        above = set(self._document.above) - {self._document.code_above}
        for cell in cells:
            if cell in above and (output := _output_of(cell)):
                yield Dependency("output", self.structure(cell), output, cell.place)
        if note := self._note_above():
            yield Dependency("note above", self._words(note), self._words(note), note.place)

    def _note_above(self) -> Cell | None:
        nearest = next((cell for cell in reversed(self._document.above) if cell.source.strip()), None)
        return nearest if nearest and nearest.kind == "markdown" else None

    def _words(self, note: Cell) -> str:
        return digest(self._mask(note.source).split())

    def by_id(self, place: str | None, has_content: Callable[[Cell], bool]) -> Cell | None:
        """Find a cell by its id or its content. An id such as "3" may be another cell's by now, so it comes second."""
        cell = self._document.get(place)
        if cell and (is_distinctive(place) or has_content(cell)):
            return cell
        cells = (*reversed(self._document.above), *self._document.below)
        return next(filter(has_content, cells), cell)

    def find(self, then: Dependency) -> Cell | None:
        """Return the cell as it is now, or None if it is gone."""
        document = self._document
        if then.kind == "note above":
            cell = self.by_id(then.place, lambda cell: cell.kind == "markdown" and self._words(cell) == then.name)
            cell = cell or (None if is_distinctive(then.place) else self._note_above())
            return cell if cell and cell.kind == "markdown" else None
        cell = self.by_id(then.place, lambda cell: cell.is_users_code and self.structure(cell) == then.name)
        if cell is None and then.kind != "output" and not (then.place and document.has_ids):
            return document.code_above
        return cell if cell and cell.is_users_code else None

    def difference(self, then: Dependency) -> Difference | None:
        if (cell := self.find(then)) is None:
            return None
        if then.kind == "note above":
            words = "the note above has changed" * (self._words(cell) != then.digest)
        elif then.kind == "code above":
            words = "the code of the cell above has changed" * (self.structure(cell) != then.digest)
        elif cell.run is None or cell.run.output_digest in ("", then.digest):
            words = ""
        elif then.kind == "output":
            words = f"the output of cell {self._document.position(cell)} has changed"
        else:
            words = "the output of the cell above has changed" * (self.structure(cell) == then.name)
        return Difference(then.kind, cell.id, words) if words else None


def _output_of(cell: Cell) -> str:
    return cell.run.output_digest if cell.run and not cell.is_edited else ""
