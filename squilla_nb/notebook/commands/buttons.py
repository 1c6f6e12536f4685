"""The buttons under a finished turn: which it has, and what Undo and Keep do. The page does Ask again by itself."""

from dataclasses import dataclass

from ...types.messages import every_call
from ..history.runs import PastRun
from ..session import Session
from . import keeping, undoing

_GONE = "That turn is no longer in this notebook's conversation. Run its cell again first."


@dataclass
class TurnButtons:
    """`is_map` leaves out Ask again, as one click would pay for every item."""

    session: Session
    run: PastRun
    is_map: bool
    was_kept: bool = False

    def names(self) -> list[str]:
        run, turn = self.run, self.run.entry.turn
        can_undo = run in self.session.runs.undoable and not run.is_undone
        has_code = turn is not None and bool(keeping.code_that_worked(every_call(turn)))
        can_keep = has_code and not (self.was_kept or run.entry.undone or self.is_map)
        return [
            name for name, is_there in (("undo", can_undo), ("keep", can_keep), ("again", not self.is_map)) if is_there
        ]

    def press(self, name: str) -> str:
        """Do what a button says, and return what to tell the user."""
        if name not in self.names():
            return "That has been done, or is no longer possible."
        state = self.session.catch_up()
        self.session.cell_log.forget(state.run)
        if name == "undo":
            return undoing.undo_for_good(self.session, state, self.run)
        if (placed := next((item for item in state.placed if item.entry is self.run.entry), None)) is None:
            return _GONE
        self.was_kept = True
        return " ".join(keeping.keep(self.session, state, placed, attended=True)[1])
