"""%squilla undo: finds the turns that it means, and takes back their variables, files and cells."""

import dataclasses
from collections.abc import Sequence

from ...text import few, one_line, plural
from ...types.errors import ToolError, UsageError
from ..document.cells import CellChange, CellRun
from ..document.link import NoAnswer
from ..effects.changes import net_writes
from ..effects.restoring import UndoReport, restore_files, restore_variables
from ..effects.write_log import Author
from ..history.entries import TurnEntry
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..session import Session
from ..tools.cell_editor import CellEditor
from ..view import NOTE
from . import own_cell, refreshing

_NOTHING = "Nothing to undo."


def undo(session: Session, rest: str) -> str:
    """Undo the turns that this cell is bound to, or else the latest. Return what to print."""
    if rest and not (rest.isascii() and rest.isdigit() and len(rest) < 10 and int(rest)):
        raise UsageError('"%squilla undo" takes a number of turns, as in "%squilla undo 2", or nothing.')
    count, state = int(rest or 1), session.catch_up()
    _add_earlier_kernels_runs(session, state)
    stack = session.runs.undoable
    marks = session.marks(state.document, saves=True)
    bound = marks.bound("undo", count)
    meant = stack[-count:] if bound is None else [run for run in stack if run.key in bound]
    if not (runs := [run for run in meant if not run.is_undone]):
        return f"\n{NOTE}".join([_NOTHING, *_why_nothing(stack, is_bound=bound is not None)])

    said, notes = _undo_runs(session, state, runs, by=state.run)
    marks.add("undo", [run.key for run in meant], count, [run.place for run in meant])
    if bound is None and len(meant) < count:
        notes.append(f"Only {plural(len(meant), 'turn')} could be reached.")
    if not all(run.is_undone for run in runs):
        notes.append("Mend the cause and run this again, to restore the rest.")
    return f"\n{NOTE}".join([said, *notes])


def _add_earlier_kernels_runs(session: Session, state: NotebookState) -> None:
    """Let undo reach the files that this notebook's turns wrote before a restart or a crash."""
    runs, document = session.runs, state.document
    if runs.knows_earlier_kernels or session.settings.replay == "strict":
        return
    runs.knows_earlier_kernels = True
    name, known = document.path.name if document.path else "", {run.changes.files.author.turn for run in runs.undoable}
    authors: dict[str, Author] = {}
    for write in session.write_log.standing():
        author = write.author
        # Each new notebook is given the same name.
        is_ours = author.notebook == name and (not name.startswith("Untitled") or document.get(author.place))
        if is_ours and author.kernel != session.write_log.kernel and author.turn not in known and write.is_on_disk:
            authors.pop(author.turn, None)
            authors[author.turn] = author
    entries = {item.entry.record.id: item.entry for item in state.placed if item.entry.record}
    earlier = []
    for author in authors.values():
        run = PastRun(entries.get(author.turn) or TurnEntry("an earlier turn"), author.place, earlier_turn=author.turn)
        run.changes = session.new_changes(dataclasses.replace(author, kernel=session.write_log.kernel), lambda: None)
        run.changes.end(is_complete=False)
        earlier.append(run)
    runs.undoable[:0] = earlier


def undo_for_good(session: Session, state: NotebookState, run: PastRun) -> str:
    """Undo one turn with no cell to do it again, so that from now on it runs nothing. Return what to show."""
    said, notes = _undo_runs(session, state, [run], by=None)
    session.marks(state.document, saves=True).add("undone", [run.key], places=[run.place])
    own_cell.comment_out_undone(session, session.read_notebook(state.run))
    notes += [] if run.is_undone else ["Mend the cause and undo again, to restore the rest."]
    return " ".join([*said.splitlines(), *notes])


def _undo_runs(
    session: Session, state: NotebookState, runs: Sequence[PastRun], *, by: CellRun | None
) -> tuple[str, list[str]]:
    """Take back these runs, `by` a cell or for good, and tell the model. Return what was restored, and notes."""
    editor = CellEditor(session.documents, state.run, session.mask, private=False)
    report, notes = UndoReport(), list[str]()
    for run in reversed(runs):
        restored = len(report.restored)
        if by is None and (run.is_edited or (run.entry.record and run.entry.record.in_cell)):
            run.held = None  # the code that it started over from is in no cell, so Run All would disagree
        notes += _undo_run(session, run, editor, report)
        session.flow.note_undo((run.place or "").partition("#")[0], report.restored[restored:], by)
    said = report.lines()
    if outside := dict.fromkeys(what for run in runs for what in run.changes.outside):
        notes.append(f"Undo can't take back {few(outside)}.")
    if session.screens.pages:
        session.screens.pages.tell()
    session.dialogue.notes.append("\n".join(["The user undid a turn of yours, which is left out here.", *said, *notes]))
    changed = {name for run in runs for name in run.changes.variables.names()}
    if by is None and changed.intersection([*report.changed_since, *report.lost]):
        notes += filter(None, [refreshing.offer(session, state, session.flow.freshness().causes.keys())])
    return "\n".join(said) or "No variable or file had changed.", notes


def _why_nothing(stack: Sequence[PastRun], *, is_bound: bool) -> list[str]:
    if is_bound:
        return ["This cell stays bound to the turn that it first undid. To undo another, use a new cell."]
    for count, run in enumerate(reversed(stack), 1):
        if not run.is_undone:
            return [f'"%squilla undo {count}" reaches further back, to "{one_line(run.entry.prompt, 60)}".']
    return []


def _undo_run(session: Session, run: PastRun, editor: CellEditor, report: UndoReport) -> list[str]:
    """Take back one run, and return the notes on it."""
    changes, of_code, of_cells = run.changes, UndoReport(), UndoReport()
    later, report.can_retry = session.cell_log.since(changes.ended), False
    restore_variables(changes.variables, later, report)
    writes = changes.writes_to_undo()
    if run.entry.record and run.entry.record.rules < 4:  # its notebook's later cells and outputs count on the old rule
        made = {key for key, write in net_writes(writes).items() if write.before is None}
        restore_files(changes.files, [item for item in writes if item.by_code and item.key not in made], of_code)
        writes = [write for write in writes if not write.by_code]
    restore_files(changes.files, writes, report)
    for change in reversed(changes.cells):
        if change not in changes.restored_cells and undo_cell(change, editor, of_cells):
            changes.restored_cells.add(change)
    notes = [*of_code.lines(), *of_cells.lines()]
    run.entry.undone, run.is_undone = True, not (report.can_retry or of_code.can_retry or of_cells.can_retry)
    if run.held and run.is_undone:
        run.held.bring_back(later, returned := UndoReport())
        run.held = None
        returned.restored = [name for name in returned.restored if name not in report.restored]
        is_back = "What this turn started over from is back, but Run All won't rebuild it."
        notes.append(" ".join([is_back, *returned.lines()]))
    return notes


def undo_cell(change: CellChange, editor: CellEditor, report: UndoReport) -> bool:
    """Take back one change to a cell. Return false if it is worth trying again."""
    try:
        document = editor.on_screen()
        cell, name = document.get(change.id), f"cell {document.position_of(change.id)}"
        if change.before is not None and change.source is None:
            if cell is None:
                editor.put_back(change.before, change.after)
                report.add("each deleted cell")
        elif cell is not None and cell.source != change.source:
            report.changed_since.append(name)
        elif cell is not None:
            editor.delete(cell) if change.before is None else editor.revert(cell, change.before)
            report.add(name, is_removed=change.before is None)
    except (NoAnswer, ToolError) as error:
        report.lost["a cell"] = str(error).rstrip(".") or "the page did not answer"
        report.can_retry = True
        return False
    return True
