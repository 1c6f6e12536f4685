"""Writes a turn's code into its own cell, through the link, and comments it out again."""

import dataclasses
import re

from ...features.masking import MASK
from ...journal.record import InCell, Record
from ...text import turn_source
from ...text.turn_source import DamagedCell, Section, TurnSource
from ...types.errors import ToolError, UsageError
from .. import flags
from ..document.cells import Cell, CellRun, Document, same_source
from ..document.link import NoAnswer
from ..history import kept_code, turn_code
from ..history.runs import key_of
from ..history.state import NotebookState
from ..replay import playback
from ..session import Session

_LINE_MAGIC = re.compile(r"((?:[ \t]*(?:#.*)?\n)*)%agent[ \t]+(\S.*)\s*")


def as_whole_turn(source: str) -> TurnSource | None:
    """Return a cell's parts if it holds one turn and nothing else. A %agent is given as the same %%agent."""
    try:
        if (line := _LINE_MAGIC.fullmatch(source)) is None:
            return turn_source.of_cell(source)
        typed = line[2].strip()
        text = flags.parse(typed, flags.AGENT_FLAGS)[1]
    except (DamagedCell, UsageError):
        return None
    return TurnSource(line[1] + f"%%agent {typed.removesuffix(text)}".rstrip() + f"\n{text}")


def flags_of(head: str) -> str:
    """Return the flags of a %%agent, as they were typed."""
    line = next(line for line in head.split("\n") if line.lstrip().startswith("%%agent")).strip()
    typed = line.removeprefix("%%agent").strip()
    return typed.removesuffix(flags.parse(typed, flags.AGENT_FLAGS)[1]).strip()


def without_fresh(line: str) -> str:
    """Return a cell's line without --fresh, if it is the magic's."""
    return re.sub(r" --fresh\b", "", line).rstrip() if line.lstrip().startswith("%%agent") else line


def rewrite(session: Session, running: CellRun, cell: Cell, source: str) -> bool:
    """Replace a cell's text, unless the user has changed it. Return whether the page says that it has."""
    if not session.documents.hears_answers(running):
        return False
    try:
        session.documents.change(running, "rewrite", id=cell.id, expected=cell.source, source=source)
    except (NoAnswer, ToolError):
        return False
    if cell.run and same_source(cell.run.source, cell.source):
        cell.run.source = source
    return True


def sections_for(session: Session, record: Record, document: Document, held: TurnSource | None) -> tuple[Section, ...]:
    """Return the code that would stand for a record in the running cell, or none if it can't stand there."""
    scratch = playback.scratch_calls_of(record, held.sections) if held else set()
    pieces = turn_code.pieces_of(record, kept_code.calls_in_cells(record, document), filter(None, scratch))
    sections = turn_code.sections_of(pieces)
    is_masked = any(MASK.search(session.kernel.mask_models_words(section.code)) for section in sections)
    return () if is_masked or turn_code.is_half_applied(record) else sections


def write(session: Session, running: CellRun, cell: Cell, record: Record, code: TurnSource) -> Record | None:
    """Put this code below a cell's prompt. Return the record as it then is, or None if that fails."""
    if (old := as_whole_turn(cell.source)) is None:
        return None
    new = dataclasses.replace(code, head=old.head) if code.sections else TurnSource(old.head)
    if not (new.reads_back() and rewrite(session, running, cell, new.as_text())):
        return None
    return with_note(session, record, in_cell=InCell(new.code_digest, flags_of(new.head))) if code.sections else record


def with_note(
    session: Session, record: Record, *, in_cell: InCell | None = None, replaces: str | None = None
) -> Record:
    """Note in a record, and in the journal, how it stands to the code in its cell."""
    line = in_cell and dataclasses.replace(in_cell, line=session.mask(in_cell.line))
    noted = dataclasses.replace(record, in_cell=line or record.in_cell, replaces=replaces or record.replaces)
    if noted != record and session.settings.keeps_records:
        session.store.keep(noted.as_json())
    return noted


def comment_out_undone(session: Session, state: NotebookState) -> bool:
    """Comment out the code of each turn that is undone for good, so that its text says so. Return whether any was."""
    document, changed = state.document, False
    held = [cell for cell in document.cells if cell.turn_source and cell.turn_source.sections]
    if not (state.has_link and held) or not (marks := session.marks(document, saves=True)).has_undone:
        return False
    entries = {document.cells[item.index]: item.entry for item in state.placed}
    for cell in held:
        assert cell.turn_source is not None
        keys = {key_of(entries[cell], cell.place)} if cell in entries else {shown.id for shown in cell.records}
        undone = sorted(key for key in keys if marks.is_left_undone(key))
        if undone and rewrite(session, state.run, cell, cell.turn_source.undone().as_text()):
            marks.add("redone", undone, places=[cell.place])  # from now on, only the text says that it is undone
            changed = True
    return changed
