"""%squilla undo: finds the turns that it means, and takes back their variables, files and cells."""

from collections.abc import Sequence

from ...text import one_line, plural
from ...types.errors import ToolError, UsageError
from ..document.cells import CellChange
from ..document.link import NoAnswer
from ..effects.restoring import Report, restore_all, restore_file, restore_variables
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..session import Session
from ..tools.cell_editor import CellEditor
from ..view import NOTE

_NOTHING = "Nothing to undo. Only the latest turn that changed something is kept."  # saved notebooks hold these words
_OUTSIDE = "What code or commands did outside these variables, such as writing files, stays."


def undo(session: Session, rest: str) -> str:
    """Undo the turns that this cell is bound to, or else the latest. Return what to print."""
    if rest and not (rest.isascii() and rest.isdigit() and len(rest) < 10 and int(rest)):
        raise UsageError('"%squilla undo" takes a number of turns, as in "%squilla undo 2", or nothing.')
    count, state, stack = int(rest or 1), session.catch_up(), session.runs.undoable
    marks = session.marks(state.document)
    bound = marks.bound("undo", count)
    meant = stack[-count:] if bound is None else [run for run in stack if run.key in bound]
    if not (runs := [run for run in meant if not run.is_undone]):
        return f"\n{NOTE}".join([_NOTHING, *_why_nothing(stack, is_bound=bound is not None)])

    said, notes = _undo_runs(session, state, runs)
    marks.add("undo", [run.key for run in meant], count, [run.place for run in meant])
    if bound is None and len(meant) < count:
        notes.append(f"Only {plural(len(meant), 'turn')} could be reached.")
    if not all(run.is_undone for run in runs):
        notes.append("Mend the cause and run this again, to restore the rest.")
    return f"\n{NOTE}".join([said, *notes])


def undo_for_good(session: Session, state: NotebookState, run: PastRun) -> str:
    """Undo one turn with no cell to do it again, so that from now on it runs nothing. Return what to show."""
    said, notes = _undo_runs(session, state, [run])
    session.marks(state.document, saves=True).add("undone", [run.key], places=[run.place])
    ending = "Run All leaves it undone." if run.is_undone else "Mend the cause and undo again, to restore the rest."
    return " ".join([*said.splitlines(), *notes, ending])


def _undo_runs(session: Session, state: NotebookState, runs: Sequence[PastRun]) -> tuple[str, list[str]]:
    """Take back these runs and tell the model. Return what was restored, and further notes."""
    editor = CellEditor(session.documents, state.run, session.mask, private=False)
    report, notes = Report(), list[str]()
    for run in reversed(runs):
        notes += _undo_run(session, run, editor, report)
    said = report.lines() + [_OUTSIDE] * any(run.changes.ran_code for run in runs)
    if session.screens.pages:
        session.screens.pages.tell()
    session.dialogue.notes.append("\n".join(["The user undid a turn of yours, which is left out here.", *said, *notes]))
    return "\n".join(said) or "No variable or file had changed.", notes


def _why_nothing(stack: Sequence[PastRun], *, is_bound: bool) -> list[str]:
    if is_bound:
        return ["This cell stays bound to the turn that it first undid. To undo another, use a new cell."]
    for count, run in enumerate(reversed(stack), 1):
        if not run.is_undone:
            return [f'"%squilla undo {count}" reaches further back, to "{one_line(run.entry.prompt, 60)}".']
    return []


def _undo_run(session: Session, run: PastRun, editor: CellEditor, report: Report) -> list[str]:
    """Take back one run, and return the notes on it."""
    changes, of_code, of_cells = run.changes, Report(), Report()
    later, report.can_retry = session.cell_log.since(changes.ended), False
    restore_variables(changes, later, report)
    for path, write in changes.files.writes.items():
        restore_file(write, changes, of_code if path in changes.files.by_code else report)
    for change in reversed(changes.cells):
        if change not in changes.restored and _undo_cell(change, editor, of_cells):
            changes.restored.add(change)
    notes = [f"But of the files that the code named: {' '.join(of_code.lines())}"] if of_code.lines() else []
    notes += of_cells.lines()
    run.entry.undone, run.is_undone = True, not (report.can_retry or of_code.can_retry or of_cells.can_retry)
    if run.held and run.is_undone:
        restore_all(run.held, later, returned := Report())
        run.held = None
        returned.restored = [name for name in returned.restored if name not in report.restored]
        is_back = "What this turn started over from is back, but Run All won't rebuild it."
        notes.append(" ".join([is_back, *returned.lines()]))
    return notes


def _undo_cell(change: CellChange, editor: CellEditor, report: Report) -> bool:
    """Take back one change to a cell. Return false if it is worth trying again."""
    try:
        document = editor.on_screen()
        cell, name = document.get(change.id), f"cell {document.position_of(change.id)}"
        if change.before is not None and change.source is None:
            if cell is None:
                editor.put_back(change.before, change.after)
                report.restored.append("a deleted cell")
        elif cell is not None and cell.source != change.source:
            report.changed_since.append(name)
        elif cell is not None:
            editor.delete(cell) if change.before is None else editor.revert(cell, change.before)
            report.restored.append(f"{name} (removed)" if change.before is None else name)
    except (NoAnswer, ToolError) as error:
        report.lost.append(f"a cell ({str(error).rstrip('.') or 'the page did not answer'})")
        report.can_retry = True
        return False
    return True
