"""The numbers of an answer that came from a cell, a variable or an earlier turn, and whether they still do."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from ...features.number_sources import Source, has_source, sign_in
from ...journal.abridging import GAP
from ...journal.dependencies import NUMBERS, Dependency, Difference
from ...journal.notebook_identity import is_distinctive
from ...journal.record import Record, digest
from ...journal.staleness import lost_number, texts_of
from ..history.entries import TurnEntry
from ..history.state import NotebookState
from .cells import CellDependencies


class NumberDependencies:
    def __init__(self, state: NotebookState, cells: CellDependencies, mask: Callable[[str], str]) -> None:
        self._state, self._document, self._cells, self._mask = state, state.document, cells, mask

    def of(self, sources: Mapping[str, Source | None]) -> Iterator[Dependency]:
        for number, source in sources.items():
            if source is None or source.key is None or not has_source(number, [source]):  # the last starts a range
                continue
            kind, name, sign = source.key.kind, source.key.name, sign_in(number, source)
            if kind == "variable":
                yield Dependency("number in variable", number, "", name, sign)
            elif kind == "cell" and (cell := self._document.get(name)):
                yield Dependency("number in cell", number, self._cells.structure(cell)[:8], cell.place, sign)
            for item in self._state.placed if kind == "turn" else ():
                if item.entry.turn and item.entry.turn.id == name:
                    place = self._document.cells[item.index].place
                    yield Dependency("number in turn", number, self._prompt_digest(item.entry), place, sign)

    def _prompt_digest(self, entry: TurnEntry) -> str:
        return digest(self._mask(entry.prompt))[:8]

    def lost(
        self, record: Record, own: Sequence[Source], summary_of: Callable[[str], str | None]
    ) -> Iterator[Difference]:
        """Yield the numbers that have lost their source. `summary_of` gives a variable's, or None if it can't tell."""
        if not (numbers := record.depends_on(*NUMBERS)):
            return
        ran = [cell.outputs for cell in self._document.above if cell.is_users_code and cell.run]
        others = [*own, *(Source("", text) for outputs in ran for text in (outputs.text, outputs.plain))]
        for number in numbers:
            if number.kind == "number in turn":
                texts, where = self._texts_of_turn(number), "an earlier answer"
            elif number.kind == "number in cell":
                texts, where = self._texts_of_cell(number, record), "a cell"
            else:
                summary = summary_of(number.place or "")
                texts, where = [summary] if summary else None, f"`{number.place}`"
            sources = [*(Source("", text) for text in texts or ()), *others]
            if texts is not None and not has_source(number.name, sources, number.sign):
                yield lost_number(number, where)

    def _texts_of_turn(self, number: Dependency) -> list[str] | None:
        """Return what the turn that gave a number gives now, or None if that can't be told."""
        for item in reversed(self._state.placed):
            entry, place = item.entry, self._document.cells[item.index].place
            is_there = is_distinctive(place) and place == number.place
            if entry.turn is None or not (is_there or self._prompt_digest(entry) == number.digest):
                continue
            if entry.turn.stale and entry.is_restored and not entry.undone:
                return [entry.turn.prompt]
            is_abridged = not entry.turn.stale and any(GAP.search(call.result) for call in entry.turn.calls)
            return None if entry.undone or is_abridged else texts_of(entry.turn)
        return None

    def _texts_of_cell(self, number: Dependency, record: Record) -> list[str] | None:
        document = self._document
        cell = self._cells.by_id(number.place, lambda cell: self._cells.structure(cell).startswith(number.digest))
        if cell is None:
            return None if document.has_ids else [cell.source for cell in document.above if not cell.is_ours]
        is_the_turns = record.notebook is not None and number.place in record.notebook.cells
        if is_the_turns or (cell.kind == "code" and cell.run is None):
            return None
        return [cell.source, cell.outputs.text, cell.outputs.plain, cell.outputs.error]
