"""The code that stands in the running cell: whose it is, what it plays, and its replacement when the turn ends."""

import os
from collections.abc import Callable
from dataclasses import replace

from ...journal.playback import Playback
from ...journal.record import InCell, Record
from ...journal.signing import is_trusted
from ...text import few, visible
from ...text.turn_source import TurnSource, digest_of
from ...types.errors import ReplayError, UsageError
from ...types.messages import Turn, every_call
from ...types.question import Answer, Choice, Question
from ..commands import own_cell
from ..document.cells import Cell, same_source
from ..flow.facts import facts_of
from ..history import kept_code, turn_code
from ..history.state import NotebookState
from ..replay import playback
from ..session import Session
from ..view import NOTE
from .arguments import MagicArguments

_GONE = "This turn's code has been deleted from its cell."
_OLD_CODE = "The code in this cell is from an older answer, and did not run. Delete it, from its first divider down."


class OwnCode:
    """`source` has no sections if the cell holds no code."""

    def __init__(self, session: Session, state: NotebookState, arguments: MagicArguments) -> None:
        self._session, self._state = session, state
        self._cell: Cell | None = None  # as the page has it, if it may be rewritten
        self.source = arguments.source
        self.prompt_digest = ""  # of the prompt as it now stands
        self.is_replaced = False  # the code is for another prompt, or the user wants a fresh answer
        self.notes: list[str] = []
        cell = state.document.running
        if state.has_link and session.book.count(state.run) == 0 and (whole := own_cell.as_whole_turn(cell.source)):
            ran = own_cell.as_whole_turn(state.run.source)
            if ran and same_source(ran.head, whole.head):
                # A run that was queued before the last one's code was written has the old text.
                self._cell, self.source, state.run.source = cell, whole, cell.source

    @property
    def exists(self) -> bool:
        return bool(self.source.sections)

    @property
    def is_for_another_prompt(self) -> bool:
        return self.exists and self.source.prompt_digest not in ("", self.prompt_digest)

    @property
    def is_undone(self) -> bool:
        return self.source.is_undone and not self.is_replaced

    @property
    def is_a_copy(self) -> bool:
        """Whether another cell holds the very same code, as after duplicating."""
        document = self._state.document
        others = (cell.turn_source for cell in document.cells if cell is not document.running)
        return any(other and other.sections == self.source.sections for other in others)

    def replace_text(self, source: TurnSource) -> bool:
        """Rewrite the cell. Return whether that worked."""
        cell = self._cell
        if not (cell and own_cell.rewrite(self._session, self._state.run, cell, source.as_text())):
            return False
        self._cell, self.source = Cell(cell.id, cell.kind, source.as_text(), run=cell.run), source
        return True

    def strip(self) -> bool:
        """Take the code out of the cell. Return whether that worked."""
        return self.replace_text(TurnSource(self.source.head))

    def redo(self) -> None:
        """Bring back code that was undone. Raises UsageError if the cell can't be rewritten."""
        if not self.replace_text(self.source.undone(False)):
            raise UsageError('The cell could not be rewritten. Uncomment its code, and change "undone" to "code".')

    def playback(self, record: Record | None, key: str, *, runs_unasked: bool) -> Playback | None:
        """Return what the cell plays, or None if it asks the model. `key` names a run that has no record."""
        source = self.source
        if self.is_undone:
            return Playback.of(record) if record else playback.without_record((), key, runs_unasked=False)
        if not self.exists or self.is_replaced:
            self.notes += [_OLD_CODE] if record and self.exists else []
            return Playback.of(self._with_its_holder(record)) if record else None
        if record is None:
            self._warn_of_missing_files()
            return playback.without_record(source.sections, key, runs_unasked=runs_unasked)
        if self.holds(record):
            return playback.as_written(record, source.sections, self._elsewhere(record), runs_unasked=runs_unasked)
        if self.is_known_as_old(record):
            self.notes.append(_OLD_CODE)
            self.is_replaced = True
            return Playback.of(record)
        return playback.of_edited_code(source.sections, record, runs_unasked=runs_unasked)

    def _with_its_holder(self, record: Record) -> Record:
        """Return the record with the cell that its code was split off to, so that a renewal leaves the code there."""
        if (cell := kept_code.split_off_to(record, self._state.document)) is None:
            return record
        return record.with_calls(lambda call: replace(call, cell_id=cell.id) if kept_code.code_of(call) else call)

    def holds(self, record: Record) -> bool:
        return playback.holds(self.source.sections, record, self._elsewhere(record))

    def is_known_to(self, record: Record) -> bool:
        """Whether this is the record of the cell's code, edited or not."""
        digest = self.source.code_digest
        is_named = digest in (record.in_cell and record.in_cell.digest, record.replaces)
        return not (self.exists and digest) or is_named or self.holds(record)

    def is_known_as_old(self, record: Record) -> bool:
        """Whether the record has replaced the cell's code, which could not be rewritten then."""
        return self.exists and not self.source.is_edited and record.replaces == self.source.code_digest

    def calls_shown(self, turn: Turn) -> dict[str, str]:
        """Return the code of each of a finished turn's calls that stands whole in the cell, by the call's id."""
        if self.is_replaced or self.source.is_undone:
            return {}
        text = "".join(f"\n{section.code}\n" for section in self.source.sections)
        calls = (call for call in every_call(turn) if call.name == "run_python")
        codes = {call.id: str(call.arguments.get("code")).strip() for call in calls}
        return {id: code for id, code in codes.items() if f"\n{code}\n" in text}

    def _elsewhere(self, record: Record) -> set[str]:
        return kept_code.calls_in_cells(record, self._state.document)

    def _warn_of_missing_files(self) -> None:
        named = turn_code.named_in(self.source.code)
        facts = facts_of(self.source.code)
        words = {*facts.mentions, *facts.texts, *(name + ".py" for name in turn_code.imported_by(self.source.code))}
        needed = [what for verb, what in named if verb != "ran" and {what, os.path.basename(what)} & words]
        if any(verb == "ran" for verb, _ in named):
            needed += [use.text for use in facts.paths if use.use == "reads" and not use.is_pattern]
        if missing := [path for path in needed if not os.path.exists(path)]:
            said = f"This code needs {few(missing)}, which the agent made in a step whose record is gone."
            print(visible(self._session.mask(f"{NOTE}{said} To make it again, run this cell with --fresh.")))

    def is_gone(self, record: Record) -> bool:
        """Whether the record says that its code stands in this cell, and no cell has it."""
        if self.exists or self.is_replaced or not (record.in_cell and self._session.settings.code_in_cell):
            return False
        return kept_code.split_off_to(record, self._state.document) is None

    def puts_back(self, record: Record, ask: Callable[[Question], Answer] | None) -> bool:
        """Ask about code that is gone, and put it back if the user wants. Raises ReplayError if nobody is there."""
        if ask is None:
            raise ReplayError(f"{_GONE} Run the cell by hand to put it back, or add --fresh to ask again.")
        choices = [
            Choice("back", "Put it back", "And run it"),
            Choice("afresh", "Ask afresh", "The model starts from nothing"),
        ]
        answer = ask(Question(_GONE, choices, f"{_GONE} Put it back [Enter], or ask afresh [a]? ", is_list=True))
        if (answer.choice or answer.text.lower()).startswith("a"):
            return False
        sections = own_cell.sections_for(self._session, record, self._state.document, None)
        if is_trusted(record) and record.in_cell and sections:  # else its calls are approved one by one first
            self.replace_text(TurnSource(self.source.head, sections, self.prompt_digest, record.in_cell.digest))
        self.is_replaced = not self.exists
        return True

    def write(self, record: Record, *, is_new: bool) -> Record:
        """Have the cell hold a finished turn's code. Return the record, with what it must know of that."""
        session, source, cell = self._session, self.source, self._cell
        if is_new and any(call.cell_id for call in record.every_call):
            self._state = session.read_notebook(self._state.run)  # which shows the cells that the turn has added
        is_its_own = self.exists and not self.is_replaced
        if not (is_new or self.is_replaced):
            return self._noted(record) if is_its_own and self.holds(record) else record
        sections = own_cell.sections_for(session, record, self._state.document, source if is_its_own else None)
        if is_its_own and self.holds(record) and (not cell or playback.are_alike(source.sections, sections)):
            return self._noted(record)
        sections = sections if session.settings.code_in_cell else ()
        is_edited = is_its_own and source.is_edited  # its divider goes on saying so
        if cell and (sections or (self.exists and not is_edited)):
            digest = (is_edited and source.code_digest) or digest_of(sections)
            digest = record.in_cell.digest if record.in_cell and record.in_cell.digest else digest
            code = TurnSource("", sections, self.prompt_digest, digest)
            if written := own_cell.write(session, self._state.run, cell, record, code):
                self.source = own_cell.as_whole_turn(self._state.run.source) or source
                self.is_replaced = False
                self.notes = [note for note in self.notes if note != _OLD_CODE]
                return written
        if not self.exists:
            return record
        self.notes += [] if _OLD_CODE in self.notes else [_OLD_CODE]
        return own_cell.with_note(session, record, replaces=source.code_digest)

    def _noted(self, record: Record) -> Record:
        line = own_cell.flags_of(self.source.head) if self._cell else ""
        if record.in_cell and record.in_cell.digest == self.source.code_digest:
            return record
        return own_cell.with_note(self._session, record, in_cell=InCell(self.source.code_digest, line))
