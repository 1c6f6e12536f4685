"""%squilla keep, and finding the recorded calls whose code now stands in a cell."""

import contextlib
import dataclasses
import json
import time
from collections import Counter
from collections.abc import Iterable

from ...engine.call_output import SHOWN
from ...journal.record import Record, RecordedCall
from ...types.errors import ToolError
from ...types.messages import Call, Turn, every_call
from ..document.cells import Document
from ..document.link import NoAnswer
from ..document.offering import offer_cells
from ..flow.likeness import stands_in
from ..history.entries import PlacedTurn, TurnEntry
from ..history.kept_code import calls_in_cells, code_of
from ..history.state import NotebookState
from ..session import Session
from ..tools.cell_editor import CellEditor


def calls_of_the_turn(entry: TurnEntry, document: Document) -> list[Call]:
    """Return a turn's calls, but for scratch work and those that cells own. `document` is seen from its cell."""
    assert entry.turn is not None
    calls = [
        call for call in every_call(entry.turn) if not (call.name == "run_python" and call.arguments.get("scratch"))
    ]
    if (record := entry.record) is None:
        return [call for call in calls if call.id.removesuffix(f"_{entry.turn.id[:6]}") not in entry.left_to_cells]
    in_cells = calls_in_cells(record, document)
    gone = [
        call for call in record.every_call if call.id in in_cells or (call.replay == "never" and call.reads is not None)
    ]
    left_to_cells = [(call.name, json.loads(call.arguments)) for call in gone]
    return [call for call in calls if (call.name, call.arguments) not in left_to_cells]


def code_that_worked(calls: Iterable[Call]) -> str:
    """Return the code of the calls of run_python that worked, but for scratch work."""
    worked = (call for call in calls if (call.name, call.status) == ("run_python", "ok"))
    return "\n\n".join(str(call.arguments["code"]).strip("\n") for call in worked if not call.arguments.get("scratch"))


def _as_cells(calls: Iterable[Call]) -> list[str]:
    """Return the code that worked as cells. One ends at each plot or table, as a cell shows only its last value."""
    cells: list[list[Call]] = [[]]
    for call in calls:
        cells[-1].append(call)
        cells += [[]] if SHOWN in call.result and code_that_worked([call]) else []
    return list(filter(None, map(code_that_worked, cells)))


def _went_as_recorded(turn: Turn, record: Record) -> bool:
    """Return whether the same code worked in a replay as in its record."""
    now = [call.arguments for call in every_call(turn) if (call.name, call.status) == ("run_python", "ok")]
    then = [json.loads(c.arguments) for c in record.every_call if (c.name, c.status) == ("run_python", "ok")]
    return Counter(str(call.get("code")) for call in now) == Counter(str(call.get("code")) for call in then)


def keep_above(session: Session, state: NotebookState, entry: TurnEntry) -> str:
    """Put the code of the running cell's last run into a cell above it. Return a note for the user."""
    mask = session.kernel.mask_models_words
    source = mask(code_that_worked(calls_of_the_turn(entry, state.document))) if entry.turn else ""
    editor = CellEditor(session.documents, state.run, session.mask, private=False)
    editor.turn_id = entry.turn.id if entry.turn else ""
    with contextlib.suppress(NoAnswer, ToolError):
        if source:
            session.cell_log.add(editor.insert_before(source, state.run.key), source, state.run, None, None)
            return "Kept the last run. Its code is now a cell above."
    why = "without the link, its code can't be made a cell" if source else "it ran no code that could be made a cell"
    return f"Kept the last run, but Run All won't rebuild it: {why}."


def keep(session: Session, state: NotebookState, placed: PlacedTurn, *, attended: bool) -> tuple[str, list[str]]:
    """Put a turn's code that worked into a cell, unless it stands in one. Return the code, and notes for the user."""
    entry, record, document = placed.entry, placed.entry.record, state.document
    assert entry.turn is not None
    from_turn = dataclasses.replace(document, here=placed.index)
    mask = session.kernel.mask_models_words
    code, calls = mask(code_that_worked(every_call(entry.turn))), calls_of_the_turn(entry, from_turn)
    source, unplaced = mask(code_that_worked(calls)), list(map(mask, _as_cells(calls)))
    if not source or (record is None and any(stands_in(source, cell.source) for cell in from_turn.below)):
        return code, ["It stands in a cell already."] if code else []
    if entry.played and not _went_as_recorded(entry.turn, entry.played):
        return code, ["No cell was made: other code worked than when it was recorded. Run the turn with --fresh first."]

    id = None
    editor = CellEditor(session.documents, state.run, session.mask, private=False)
    editor.turn_id = entry.turn.id
    try:
        while unplaced:
            id = editor.insert("code", unplaced[0], [id or document.cells[placed.index].id], kept=True)
            if not (entry.is_restored or entry.undone):
                session.cell_log.add(id, unplaced[0], state.run, None, None)
            del unplaced[0]
        made, them = ("a cell", "that cell") if len(editor.changes) == 1 else (f"{len(editor.changes)} cells", "them")
        notes = [f"It is now {made} under its turn, and a replay leaves it to {them}."]
    except (NoAnswer, ToolError):
        notes = offer_cells(session.shell, ["\n\n".join(unplaced)])
        if any(cell.is_users_code or cell.asks_the_agent for cell in document.cells[placed.index + 1 : document.here]):
            notes.append("Move the new cell to just under its turn: a replay leaves this code to that cell.")
    for run in session.runs.undoable:
        run.changes.cells += editor.changes if run.entry is entry and not entry.undone else []
    if record and (id or attended):
        offered = None if id else time.time_ns() // 10**6
        in_cells = calls_in_cells(record, from_turn)

        def kept(call: RecordedCall) -> RecordedCall:
            is_new = call.id not in in_cells and code_of(call)
            return dataclasses.replace(call, cell_id=id, offered=offered) if is_new else call

        entry.record = record.with_calls(kept)
        session.store.keep(entry.record.as_json())
    return code, notes
