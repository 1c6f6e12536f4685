"""Decides what a cell that will now run other code does about its last run: start over, or keep it."""

from collections.abc import Callable, Iterable

from ...text import few
from ...types.errors import UsageError
from ...types.question import Answer, Choice, Question
from ..commands import keeping, refreshing, undoing
from ..commands.buttons import TurnButtons
from ..document.cells import Cell, CellChange
from ..effects.changes import net_writes
from ..effects.locations import for_user
from ..effects.namespace import KernelNamespace
from ..effects.restoring import UndoReport, restore_and_hold
from ..flow.facts import facts_of
from ..history import kept_code
from ..history.entries import StoredRecords
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..replay.last_run import RunStanding
from ..session import Session
from ..tools.cell_editor import CellEditor
from .own_code import OwnCode

Ask = Callable[[Question], Answer]
_EDITED = (
    "You have edited this cell's code, and a new answer would replace it. "
    "Run the cell by hand to choose, or move the code to a cell of its own."
)


class Rewording:
    """`run` is the new one. `notes` are for the user, and `for_model` goes with the prompt."""

    def __init__(self, session: Session, run: PastRun, last: PastRun | None, code: OwnCode) -> None:
        self._session, self._run, self._code = session, run, code
        self._last = last if last and last.can_start_over and not last.is_undone else None
        self._removed: list[CellChange] = []
        self.notes: list[str] = []
        self.for_model = ""
        self.was_kept = False

    def leave(self, state: NotebookState, ask: Ask | None, *, asks_always: bool, is_fresh: bool) -> bool:
        """Start over from the last run, or keep it. Return whether that changed the kernel or the notebook.

        Args:
            ask: None if nobody is there.
            asks_always: Else only edited code is asked about.
            is_fresh: It is the same question, so the cells that the turn built go too.
        """
        last, source = self._last, self._code.source
        now = self._standing(state)
        cells = self._cells_to_remove(state, with_built=is_fresh)
        has_code = self._code.exists and not (source.is_undone or self._code.is_a_copy)
        is_edited = self._code.exists and source.is_edited and not self._code.is_a_copy
        if is_edited and ask is None:
            raise UsageError(_EDITED)
        title = "You have edited this cell's code." if is_edited else self._title(now, state, cells, has_code)
        if not title:
            self._tell_of_outside_effects(now, state)
            return False
        if ask and (asks_always or is_edited) and _wants_it_kept(ask, title, has_code, is_edited):
            self.notes.append(self._keep(state))
            self.was_kept = True
            self.for_model = "The user has kept what this cell's last run did, and typed a new request over it."
            return True
        lines = self._take_back(last, now, state, cells, with_files=bool(ask and asks_always)) if last and now else []
        self.notes.append(" ".join(["Started over.", *lines]))
        self._remove(state, cells)
        return True

    def take_back(self, state: NotebookState) -> None:
        """Take back what the last run built on, so that the cell's code can run again in its place."""
        last, now = self._last, self._standing(state)
        if last and now and (now.variables_at_risk(self._not_its_own(now, state, ())) or now.files_at_risk()):
            self._take_back(last, now, state, (), with_files=False)
            self.for_model = ""

    def _standing(self, state: NotebookState) -> RunStanding | None:
        session = self._session
        return RunStanding(self._last.changes, state.document, session.cell_log, session.runs) if self._last else None

    def _title(self, now: RunStanding | None, state: NotebookState, cells: list[Cell], has_code: bool) -> str:
        """Return what there is to take back, or ""."""
        if self._last and now:
            changes = self._last.changes
            but = {*self._not_its_own(now, state, cells), *(change.id for change in changes.cells)}
            if did := changes.summary(but=but - {cell.id for cell in cells}):
                return f"The last run of this cell {did[0].lower()}{did[1:]}."
        facts = facts_of(self._code.source.code if has_code else "")
        if facts.makes or facts.may_change:
            return "This cell holds the code of an earlier answer."
        return "The last answer here added cells." if cells else ""

    def _tell_of_outside_effects(self, now: RunStanding | None, state: NotebookState) -> None:
        if now and (outside := _outside(now, self._not_its_own(now, state, ()))):
            self.for_model = f"The last run used {few(outside)}, and any outside effects of that stay."
            self.notes.append(self.for_model)

    def _keep(self, state: NotebookState) -> str:
        session, last = self._session, self._last
        if self._code.exists:
            said = keeping.move_above(session, state, self._code.source, last, self._code.strip)
            if last and (moved := session.cell_log.runs.get(last.place or "")):
                session.screens.show_moved(state, moved, TurnButtons(session, last, is_map=False), list(last.outputs))
            return said
        if last:
            return keeping.keep_above(session, state, last.entry)
        return "Kept the cells of the last answer."

    def _cells_to_remove(self, state: NotebookState, *, with_built: bool) -> list[Cell]:
        """Return the cells that keep the last answer's code, or that it built, unless the user has edited them."""
        document = state.document
        if not (state.has_link and any(cell.mark.get("digest") for cell in document.cells)):
            return []
        if self._last and self._last.entry.turn:
            ids, records = {self._last.entry.turn.id}, [self._last.entry.record]
        else:
            stored = StoredRecords(self._session.store, document.path)
            ids = {entry.id for entry in stored.of_cell(document.running)}
            records = [stored.parsed(id) for id in ids]
        own = kept_code.unedited_cells(document, ids, [record for record in records if record])
        return [cell for cell in own if with_built or cell.mark.get("kept")]

    def _remove(self, state: NotebookState, cells: list[Cell]) -> None:
        if not cells:
            return
        editor = CellEditor(self._session.documents, state.run, self._session.mask, private=False)
        self._removed = editor.changes
        for cell in cells:
            undoing.undo_cell(CellChange(cell.id, None, cell.source), editor, UndoReport())
        self._run.changes.cells += self._removed
        if len(self._removed) < len(cells):
            raise UsageError("The page did not remove the last answer's cells, so nothing ran. Delete them first.")

    def _not_its_own(self, now: RunStanding, state: NotebookState, removed: Iterable[Cell]) -> set[str]:
        """Return the variables that a start over leaves: those made afresh since, those of cells, and the answer."""
        assert self._last is not None
        changes, entry = self._last.changes, self._last.entry
        of_cells = kept_code.names_in_cells(entry.record, state.document) if entry.record else set()
        of_cells.update(*(changes.effects[id].variables for id in entry.left_to_cells if id in changes.effects))
        namespace = KernelNamespace(self._session.shell)
        of_cells.difference_update(*(namespace.facts(cell.source).mentions for cell in removed if cell.kind == "code"))
        afresh = {name for name in changes.variables.names() if now.of(name) == "new"}
        return {*afresh, *of_cells, self._last.out or ""}

    def _take_back(
        self, last: PastRun, now: RunStanding, state: NotebookState, cells: Iterable[Cell], *, with_files: bool
    ) -> list[str]:
        """Restore the last run's variables, and the files that it built on or else all. Return what to say."""
        but, report = self._not_its_own(now, state, cells), UndoReport()
        self._refuse_without_copies(last, now, state, but)
        outside = _outside(now, but)
        writes = net_writes(last.changes.writes_to_undo())
        files = {key for key, write in writes.items() if with_files or write.builds_on}
        self._run.held = restore_and_hold(last.changes, now.later, report, but, files)
        self._run.replaced = last
        self._session.flow.take_back(state.run.key, report.restored)
        stay = [*outside, *map(for_user, net_writes(last.changes.writes).keys() - files)]
        lines = [*report.lines(), *([f"Left as they are: {few(sorted(stay))}."] if stay else [])]
        if report.changed_since or report.lost or stay:
            start = "The user started over, but not all of this cell's last run could be taken back."
            self.for_model = " ".join([start, *lines])
        return lines

    def _refuse_without_copies(self, last: PastRun, now: RunStanding, state: NotebookState, but: set[str]) -> None:
        """Raise UsageError if a change can't be taken back, as the new code would then be applied on top of it."""
        variables = last.changes.variables
        built_on = (name for name in now.variables_at_risk(but) if name in variables.names())
        stuck = [name for name in built_on if now.of(name) == "further" or not variables.has_copy_of(name)]
        if not stuck:
            return
        names = few(f"`{name}`" for name in stuck)
        cause = "has changed since" if now.of(stuck[0]) == "further" else "has no copy"
        advice = refreshing.offer(self._session, state, {state.run.key}) or "Make it afresh, and run this cell again."
        raise UsageError(f"Nothing ran. This cell's last run can't be taken back, as {names} {cause}. {advice}")

    def bring_back(self, state: NotebookState) -> None:
        """Return what starting over took back, after a run that failed before it changed anything."""
        run = self._run
        editor = CellEditor(self._session.documents, state.run, self._session.mask, private=False)
        for change in reversed(self._removed):
            undoing.undo_cell(change, editor, UndoReport())
            run.changes.cells.remove(change)
        if self._removed or run.held:
            self.notes = ["This run changed nothing, so what the last one made is back."]
        self._removed = []
        if run.held is None or run.replaced is None:
            return
        run.held.bring_back([], UndoReport())
        run.replaced.changes.variables.restored.clear()
        self._session.flow.bring_back(state.run.key)
        run.held = run.replaced = None

    @property
    def removed_cells(self) -> set[str]:
        return {change.id for change in self._removed}


def _outside(now: RunStanding, but: set[str]) -> list[str]:
    changes = now.changes
    unseen = [name for name in now.variables_at_risk(but) if name not in changes.variables.names()]
    return [*unseen, *dict.fromkeys(changes.outside)]


def _wants_it_kept(ask: Ask, title: str, is_in_cell: bool, is_edited: bool) -> bool:
    moves = "The old turn moves to a cell above" if is_in_cell else "Its code becomes a cell above"
    drops = "Delete the code, your edits included" if is_edited else "Take that back"
    choices = [
        Choice("over", "Start over", f"{drops}, and then ask"),
        Choice("keep", "Keep it", f"{moves}, and this is a follow-up"),
    ]
    answer = ask(Question(title, choices, f"{title} Start over [Enter], or keep it [k]? ", is_list=True))
    return (answer.choice or answer.text.lower()).startswith("k")
