"""The buttons under a finished turn: which it has, and what they do. The page does Ask again and Redo by itself."""

import functools
from dataclasses import dataclass

from ...journal.signing import is_trusted
from ...text.turn_source import TurnSource, digest_of
from ...types.messages import every_call
from ..history import turn_code
from ..history.entries import PlacedTurn
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..session import Session
from . import keeping, own_cell, undoing

_GONE = "That turn is no longer in this notebook's conversation. Run its cell again first."


@dataclass
class TurnButtons:
    """`is_map` leaves out Ask again, as one click would pay for every item."""

    session: Session
    run: PastRun
    is_map: bool
    was_kept: bool = False

    def names(self) -> list[str]:
        entry, worked = self.run.entry, self._run_that_worked
        is_in_cell = entry.record is not None and entry.record.in_cell is not None
        can_move = self._has_code and not (self.was_kept or entry.undone or self.is_map)
        offered = {
            "refresh": entry.is_stale and not self.is_map,
            "undo": worked is not None and not worked.is_undone,
            "write": can_move and not is_in_cell and self._could_stand_in_cell,
            "keep": can_move,
            "again": not self.is_map,
        }
        return [name for name, is_there in offered.items() if is_there]

    @property
    def _run_that_worked(self) -> PastRun | None:
        """The run that Undo takes back. It is an earlier one if this replay skipped its code."""
        runs = reversed(self.session.runs.undoable)
        return next((run for run in runs if run.entry is self.run.entry and not run.earlier_turn), None)

    @property
    def is_approved(self) -> bool:
        record = self.run.entry.record
        return record is not None and record.in_cell is not None and not self.run.is_edited and is_trusted(record)

    @functools.cached_property
    def _has_code(self) -> bool:
        entry = self.run.entry
        is_in_cell = entry.record is not None and entry.record.in_cell is not None
        return is_in_cell or (entry.turn is not None and bool(keeping.code_that_worked(every_call(entry.turn))))

    @functools.cached_property
    def _could_stand_in_cell(self) -> bool:
        record, whole = self.run.entry.record, own_cell.as_whole_turn(self.run.source)
        if record is None or whole is None or whole.sections or self.run.entry.in_background:
            return False
        return bool(turn_code.pieces_of(record, {call.id for call in record.every_call if call.cell_id}))

    def press(self, name: str) -> str:
        """Do what a button says, and return what to tell the user."""
        if name not in self.names():
            return "That has been done, or is no longer possible."
        state = self.session.catch_up_for_page()
        if name == "undo" and (worked := self._run_that_worked):
            return undoing.undo_for_good(self.session, state, worked)
        if (placed := next((item for item in state.placed if item.entry is self.run.entry), None)) is None:
            return _GONE
        if not state.has_link:
            return keeping.NO_ANSWER
        if name == "write":
            return self._write(state, placed)
        kept = keeping.keep(self.session, state, placed, attended=True)
        self.was_kept = kept.is_done
        return " ".join(kept.notes)

    def _write(self, state: NotebookState, placed: PlacedTurn) -> str:
        entry, cell = placed.entry, state.document.cells[placed.index]
        assert entry.record is not None
        if cell.is_edited:
            return "You have edited this cell since it ran. Run it again first."
        sections = own_cell.sections_for(self.session, entry.record, state.document.seen_from(placed.index), None)
        code = TurnSource("", sections, self.run.prompt_digest, digest_of(sections))
        if not (sections and (record := own_cell.write(self.session, state.run, cell, entry.record, code))):
            return "Its code can't stand in its cell, so its record goes on holding it."
        entry.record = record
        self.run.source = cell.run.source if cell.run else ""
        return ""
