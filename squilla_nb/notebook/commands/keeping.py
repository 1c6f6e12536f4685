"""Keeps a turn's work: as plain cells, or in a cell above when its own is typed over."""

import contextlib
import dataclasses
import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...engine.call_output import SHOWN
from ...journal.record import Record, RecordedCall
from ...text.turn_source import TurnSource
from ...types.errors import ToolError, UsageError
from ...types.messages import Call, Turn, every_call
from ..document.cells import Cell, Document
from ..document.link import NoAnswer
from ..document.offering import offer_cells
from ..effects.write_log import Author
from ..flow.likeness import stands_in
from ..history import turn_code
from ..history.entries import PlacedTurn, StoredRecords, TurnEntry
from ..history.kept_code import calls_in_cells, calls_of_the_turn
from ..history.runs import PastRun, key_of
from ..history.state import NotebookState
from ..session import Session
from ..tools.cell_editor import CellEditor
from . import own_cell
from .export.exporting import cells_of_turn
from .export.scratch_code import as_plain_code

NO_ANSWER = "The page did not answer in time, so nothing was kept. Try again."
REPLACED = "Its cell is replaced by plain ones."
_NOT_UPDATED = "*This answer is not updated when the code above runs again.*"


@dataclass(frozen=True)
class Kept:
    """What `keep` has to say: its main text, and notes."""

    text: str
    notes: Sequence[str] = ()
    is_done: bool = False


def code_that_worked(calls: Iterable[Call]) -> str:
    """Return the code of the calls of run_python that worked, but for scratch work."""
    worked = (call for call in calls if (call.name, call.status) == ("run_python", "ok"))
    return "\n\n".join(str(call.arguments["code"]).strip("\n") for call in worked if not call.arguments.get("scratch"))


def _as_cells(entry: TurnEntry, document: Document) -> list[str]:
    """Return a turn's own code as cells. One ends at each plot or table, as a cell shows only its last value."""
    if record := entry.record:
        pieces = turn_code.pieces_of(record, calls_in_cells(record, document))
        results = {call.id: call.result for call in record.every_call}
        codes = [(item.code, results[item.call_id]) for item in pieces if item.kind in ("whole", "part")]
    else:
        codes = [(code_that_worked([call]), call.result) for call in calls_of_the_turn(entry, document)]
    cells: list[list[str]] = [[]]
    for code, result in filter(lambda pair: pair[0], codes):
        cells[-1].append(code)
        cells += [[]] if SHOWN in result else []
    return ["\n\n".join(cell) for cell in cells if cell]


def _went_as_recorded(turn: Turn, record: Record) -> bool:
    """Return whether the same code worked in a replay as in its record."""
    now = [call.arguments for call in every_call(turn) if (call.name, call.status) == ("run_python", "ok")]
    then = [json.loads(c.arguments) for c in record.every_call if (c.name, c.status) == ("run_python", "ok")]
    return Counter(str(call.get("code")) for call in now) == Counter(str(call.get("code")) for call in then)


def _editor(session: Session, state: NotebookState, entry: TurnEntry | None) -> CellEditor:
    editor = CellEditor(session.documents, state.run, session.mask, private=False)
    editor.turn_id = entry.turn.id if entry and entry.turn else ""
    return editor


def keep_above(session: Session, state: NotebookState, entry: TurnEntry) -> str:
    """Put the code of the running cell's last run into a cell above it. Return a note for the user."""
    code = _as_cells(entry, state.document) if entry.turn else []
    source = session.kernel.mask_models_words("\n\n".join(filter(None, [*code, entry.bound])))
    with contextlib.suppress(NoAnswer, ToolError):
        if source:
            id = _editor(session, state, entry).insert_before(source, state.run.key)
            session.cell_log.add(id, source, state.run, None, None)
            session.flow.move(state.run.key, id)
            return "Kept the last run. Its code is now a cell above."
    why = "without the link, its code can't be made a cell" if source else "it ran no code that could be made a cell"
    return f"Kept the last run, but Run All won't rebuild it: {why}."


def move_above(
    session: Session, state: NotebookState, code: TurnSource, last: PastRun | None, strip: Callable[[], bool]
) -> str:
    """Move the turn that the running cell held to a cell above. `strip` takes its code out of this one."""
    source, editor = _old_turn(session, state, code, last), _editor(session, state, None)
    try:
        id = editor.insert_before(source, state.run.key, is_marked=False)
        if not strip():
            editor.delete(Cell(id, "code", source))
            raise NoAnswer
    except (NoAnswer, ToolError):
        raise UsageError(
            "Nothing ran, as the old turn could not be moved. Copy its code to a cell above, and delete it here."
        ) from None
    if last:
        session.book.begin(session.cell_log.add(id, source, state.run, None, None), last.entry)
        session.flow.move(state.run.key, id)
        session.runs.move(last, id)
        editor.show_as_saved(id, last.outputs)
    return "Kept the last turn. It is now the cell above."


def _old_turn(session: Session, state: NotebookState, code: TurnSource, last: PastRun | None) -> str:
    """Return a cell's code under the prompt that it was written for, or alone if that is no longer known."""
    before = own_cell.as_whole_turn(last.source) if last else None
    if before and before.prompt_digest == code.prompt_digest:
        head = "\n".join(own_cell.without_fresh(line) for line in before.head.split("\n"))
        return dataclasses.replace(code, head=head).as_text()
    records = StoredRecords(session.store, state.document.path)
    for entry in records.of_cell(state.document.running):
        if (record := records.parsed(entry.id)) and record.in_cell and record.in_cell.digest == code.code_digest:
            line = own_cell.without_fresh(f"%%agent {record.in_cell.line}")
            return dataclasses.replace(code, head=f"{line}\n{record.prompt}").as_text()
    return code.code if not code.is_undone else dataclasses.replace(code, head="").as_text().lstrip()


def keep(session: Session, state: NotebookState, placed: PlacedTurn, *, attended: bool) -> Kept:
    """Put a turn's code that worked into plain cells, unless it stands in some."""
    entry, cell = placed.entry, state.document.cells[placed.index]
    assert entry.turn is not None
    if cell.turn_source and cell.turn_source.sections:
        return _replace(session, state, placed, cell.turn_source)
    from_turn, mask = state.document.seen_from(placed.index), session.kernel.mask_models_words
    code, cells = mask(code_that_worked(every_call(entry.turn))), list(map(mask, _as_cells(entry, from_turn)))
    is_below = entry.record is None and any(stands_in("\n".join(cells), other.source) for other in from_turn.below)
    if not cells or is_below:
        return Kept(code, ["It stands in a cell already."] if code else [], is_done=True)
    if entry.played and not _went_as_recorded(entry.turn, entry.played):
        why = "other code worked than when it was recorded"
        return Kept(code, [f"No cell was made: {why}. Run the turn with --fresh first."])
    if state.run.request.link:
        return _add_below(session, state, placed, code, cells)
    notes = offer_cells(session.shell, ["\n\n".join(cells)])
    between = state.document.cells[placed.index + 1 : state.document.here]
    if any(other.is_users_code or other.asks_the_agent for other in between):
        notes.append("Move the new cell to just under its turn: a replay leaves this code to that cell.")
    if attended:
        _leave_to_cell(session, entry, from_turn, None)
    return Kept(code, notes, is_done=True)


def _insert_all(editor: CellEditor, cells: Sequence[tuple[str, str]], after: str) -> list[str] | None:
    """Insert all these cells and return their ids, or else none of them."""
    ids: list[str] = []
    try:
        for kind, source in cells:
            ids.append(editor.insert(kind, source, [after, *ids], kept=True))
    except (NoAnswer, ToolError):
        _delete_all(editor, ids, cells)
        return None
    return ids


def _delete_all(editor: CellEditor, ids: Sequence[str], cells: Sequence[tuple[str, str]]) -> None:
    with contextlib.suppress(NoAnswer, ToolError):
        for id, (kind, source) in zip(ids, cells, strict=False):
            editor.delete(Cell(id, kind, source))


def _log_as_run(session: Session, state: NotebookState, placed: PlacedTurn, cells: Sequence[tuple[str, str]]) -> None:
    """Note that these new cells, each an id and its code, stand for what a turn has run."""
    if not (placed.entry.is_restored or placed.entry.undone):
        for id, source in cells:
            session.cell_log.add(id, source, state.run, None, None)
        own = state.document.cells[placed.index]
        session.flow.hand_over(own.place or "", cells, stays=not (own.turn_source and own.turn_source.sections))


def _add_below(session: Session, state: NotebookState, placed: PlacedTurn, code: str, cells: list[str]) -> Kept:
    entry, editor = placed.entry, _editor(session, state, placed.entry)
    ids = _insert_all(editor, [("code", source) for source in cells], state.document.cells[placed.index].id)
    if ids is None:
        return Kept(code, [NO_ANSWER])
    _log_as_run(session, state, placed, list(zip(ids, cells, strict=True)))
    for run in session.runs.undoable:
        run.changes.cells += editor.changes if run.entry is entry and not entry.undone else []
    _leave_to_cell(session, entry, state.document.seen_from(placed.index), ids[-1])
    made, them = ("a cell", "that cell") if len(ids) == 1 else (f"{len(ids)} cells", "them")
    return Kept(code, [f"It is now {made} under its turn, and a replay leaves it to {them}."], is_done=True)


def _leave_to_cell(session: Session, entry: TurnEntry, document: Document, id: str | None) -> None:
    """Note in the turn's record that this cell has its code. With no id, the cell was only offered."""
    if (record := entry.record) is None:
        return
    offered = None if id else time.time_ns() // 10**6
    pieces = turn_code.pieces_of(record, calls_in_cells(record, document))
    moved = {piece.call_id for piece in pieces if piece.kind in ("whole", "part")}

    def kept(call: RecordedCall) -> RecordedCall:
        return dataclasses.replace(call, cell_id=id, offered=offered) if call.id in moved else call

    entry.record = record.with_calls(kept)
    session.store.keep(entry.record.as_json())


def _replace(session: Session, state: NotebookState, placed: PlacedTurn, code: TurnSource) -> Kept:
    """Replace a cell that holds its turn's code by the plain cells that an export would make of it."""
    entry, cell, editor = placed.entry, state.document.cells[placed.index], _editor(session, state, placed.entry)
    if code.is_undone or entry.undone:
        return Kept(REPLACED, ["No cell was made, as that turn is undone."])
    if not state.run.request.link:
        return Kept(REPLACED, ["No cell was made, as that needs the link. Its code stands in its own cell."])
    cells = _plain_cells(session, entry, state.document.seen_from(placed.index), code)
    if (ids := _insert_all(editor, cells, cell.id)) is None:
        return Kept(REPLACED, [NO_ANSWER])
    try:
        editor.delete(cell)
    except (NoAnswer, ToolError):
        _delete_all(editor, ids, cells)
        return Kept(REPLACED, [NO_ANSWER])
    last = session.runs.by_place.get(cell.place or "")
    codes = [(id, source) for id, (kind, source) in zip(ids, cells, strict=True) if kind == "code"]
    _log_as_run(session, state, placed, codes)
    if last and (drawing := [id for id, source in codes if any(source in part.code for part in code.sections)]):
        editor.show_as_saved(drawing[-1], last.outputs[1:])
    key = key_of(entry, cell.place)
    session.marks(state.document).add("replaced", [key])
    session.runs.push(_as_undoable(session, editor, key))
    return Kept(REPLACED, ['"%squilla undo" brings the turn back.'], is_done=True)


def _plain_cells(session: Session, entry: TurnEntry, document: Document, code: TurnSource) -> list[tuple[str, str]]:
    """Return the kind and source of each cell that takes a turn's place. Its answer says that it is fixed."""
    cells = [(kind, session.kernel.mask_models_words(text)) for kind, text in cells_of_turn(session, entry, document)]
    went_otherwise = entry.turn and entry.played and not _went_as_recorded(entry.turn, entry.played)
    if code.is_edited or went_otherwise:  # the cell's own text counts, with the user's comments
        own = [("code", as_plain_code(s.code, document) if s.is_scratch else s.code) for s in code.sections]
        cells[1:] = [*own, *(cell for cell in cells[1:] if cell[0] != "code" or cell[1] == entry.bound)]
    answer = max(number for number, (kind, _) in enumerate(cells) if kind == "markdown")
    return [*cells[:answer], ("markdown", f"{cells[answer][1]}\n\n{_NOT_UPDATED}"), *cells[answer + 1 :]]


def _as_undoable(session: Session, editor: CellEditor, key: str) -> PastRun:
    run = PastRun(TurnEntry("Keep as cells"), None, earlier_turn=f"kept{key}")
    run.changes = session.new_changes(Author(run.key, run.key, "", None, "", session.write_log.kernel), lambda: None)
    run.changes.cells = editor.changes
    run.changes.end(is_complete=True)
    return run
