"""One turn's work on the notebook: the cells that it writes and proposes, and the calls that those cells take over."""

import dataclasses
import difflib
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from ...engine.interfaces import ActiveCall, Proceed, active_call
from ...engine.turn_messages import TurnMessages
from ...journal.effect import Effect
from ...journal.record import CellEdit, InNotebook, NewCell, Record, RecordedCall
from ...runtime.context import own_call
from ...runtime.executors.thread import off_loop
from ...types.errors import ToolError
from ...types.messages import Result, Turn
from ..document.capture import with_figures
from ..document.cells import Cell, CellChange
from ..document.link import NoAnswer
from ..document.log import CellLog, code_digest
from ..effects.changes import TurnChanges
from ..flow.facts import CodeFacts, facts_of
from ..flow.graph import Flow
from ..history.state import NotebookState
from ..history.turn_code import staying_visible
from ..values import kind_of, variables
from .cell_editor import CellEditor
from .cell_outputs import CellOutputs
from .ownership import Owners, Placement, TurnCall, TurnsCell, done_already, owners_of
from .run_python import run_as_cell

_ALIKE = 0.6  # a proposal that is this much like the cell above replaces it


class TurnCells:
    def __init__(
        self, shell: Any, log: CellLog, state: NotebookState, editor: CellEditor, changes: TurnChanges, *, offers: bool
    ) -> None:
        """`offers` says whether a front end without the link will insert the turn's proposals."""
        self.state, self.editor = state, editor
        self._shell, self._log, self._changes, self._offers = shell, log, changes, offers
        self.told_sources: Callable[[], Mapping[str, str]] = dict  # the cells that the context gave whole, by id
        self.is_live = True  # false in a replay
        self.earlier: InNotebook | None = None  # what the record that is being renewed did to the notebook
        self.proposals: list[str] = []
        self.unplaced: list[NewCell] = []
        self.notes: list[str] = []
        self.not_shown: set[str] = set()  # the calls whose displays a replay could not show again
        self._scratch: set[str] = set()  # the ids of the scratch calls that have run
        self._first_change = len(editor.changes)  # those before it are a start over's
        self._added: list[str] = []
        self._added_after: dict[str, list[str]] = {}  # by a cell's id, that id and those of the cells put after it
        self._replaced: list[Cell] = []  # as they were before the turn edited or deleted them
        self._steps: list[TurnCall | TurnsCell] = []
        self._outputs: dict[str, CellOutputs] = {}
        self._cell_runs: dict[str, TurnCall] = {}
        self._owners = Owners()
        self._modules = {name for name, value in variables(shell) if kind_of(value) == "module"}

    @staticmethod
    def of_running_call() -> "TurnCells":
        call = active_call()
        if not isinstance(cells := call and call.turn.root.attached.get(TurnCells), TurnCells):
            raise ToolError("This tool works only in a turn that %%agent started, without --each.")
        return cells

    def add(self, kind: str, source: str, after: Cell | None = None) -> str | None:
        """Insert a cell and return its id. If the page is not there, keep the cell for the output, and return None."""
        below_it = self._added_after.setdefault(after.id, [after.id]) if after else [self.state.run.key, *self._added]
        try:
            id = self.editor.insert(kind, source, below_it)
        except NoAnswer:
            self.unplaced.append(NewCell(kind, source))
            return None
        self._added.append(id)
        below_it.append(id)
        self._steps += [TurnsCell(id, source, is_above=bool(after and self._is_above(after)))] if kind == "code" else []
        return id

    def edit(self, cell: Cell, source: str) -> bool:
        """Replace a cell's source. If the page is not there, keep the source for the output, and return false."""
        try:
            if self.editor.edit(cell, source):
                position = self.editor.document().position_of(cell.id)
                self.notes.append(
                    f"Cell {position} was queued before it was edited, so its old code runs. Run it again."
                )
        except NoAnswer:
            self.unplaced.append(NewCell(cell.kind, source))
            return False
        if earlier := self._written(cell.id):
            earlier.source = source
        elif cell.kind == "code":
            self._steps.append(TurnsCell(cell.id, source, is_above=self._is_above(cell)))
        self._replaced.append(cell)
        return True

    def delete(self, cell: Cell) -> None:
        self.editor.delete(cell)
        self._replaced.append(cell)
        if written := self._written(cell.id):
            self._steps.remove(written)

    def propose(self, source: str, kind: str, text: str) -> None:
        """Offer a cell. `source` is as the model wrote it, and `text` is that without any %%markdown."""
        if source in self.proposals:
            return
        self.proposals.append(source)
        if not self.is_live:
            return
        above = self.state.document.code_above
        if kind == "code" and above and (above.outputs.error or _likeness(above.source, source) > _ALIKE):
            self._replaced.append(above)
        if self.state.has_link:
            if self.add(kind, text) is None:
                self.unplaced.pop()  # the output shows every proposal anyway
        elif kind == "code" and self._offers:
            self._steps.append(TurnsCell(None, source))

    def run(self, id: str | None, source: str) -> str:
        """Run a cell that the turn has written, and give it its outputs. Return the text of its last value."""
        written, call, outputs = self._written(id), own_call(), CellOutputs()
        done = [step for step in self._steps if isinstance(step, TurnCall)] + (written.runs if written else [])
        self._cell_runs[call.id] = run = TurnCall(call.id, source)
        if written:
            written.runs.append(run)
        try:
            with outputs.collecting(self._shell):
                value = with_figures(lambda: run_as_cell(self._shell, source, done_already(done)))()
        finally:
            run.worked = outputs.error is None
            if id:
                self.not_shown.add(call.id)
                self.editor.show(id, outputs)
                self._log.add(id, source, self.state.run, call.output, outputs.error)
        return str(value)

    def on_kernel(self, call: ActiveCall, work: Callable[[], Any]) -> Callable[[], Any]:
        """Wrap a call's work to collect its outputs, in case its code has to become a cell."""
        if not (self.state.has_link and call.tool and call.tool.policy.code and call.tool.policy.replay == "run"):
            return work

        def collected() -> Any:
            with self._outputs.setdefault(call.request.id, CellOutputs()).collecting(self._shell):
                return work()

        return collected

    async def around(self, call: ActiveCall, run: Proceed) -> Result:
        """Run a call, and note what it did if a replay would run it again."""
        assert call.tool is not None
        result, id, policy = await run(), call.request.id, call.tool.policy
        effect, facts = self._changes.effects.get(id, Effect()), self._changes.facts.get(id, CodeFacts())
        if id in self._cell_runs:
            self._cell_runs[id].effect, self._cell_runs[id].facts = effect, facts
            self.not_shown.add(id)
        elif policy.scratch(call.values):
            self.not_shown.add(id)
            self._scratch.add(id)
        elif policy.replay == "run" and policy.code:
            worked, draws, outputs = result.status == "ok", bool(result.images), self._outputs.get(id)
            self._steps.append(TurnCall(id, policy.code(call.values), facts, effect, worked, draws, outputs))
        elif policy.replay == "run" and (needs := facts.reads | _named_in_arguments(call)):
            self._steps.append(TurnCall(id, facts=CodeFacts(reads=needs), effect=effect))
        return result

    async def settle(self, turn: TurnMessages) -> None:
        """Decide which calls now belong to cells, and place as cells those that need the turn's other cells."""
        if any(isinstance(step, TurnsCell) for step in self._steps):
            self._owners = owners_of(self._steps, self._modules)
            self.not_shown |= self._owners.never | self._owners.standing.keys()
            await off_loop(self._place, turn.context.scope)

    def _place(self) -> None:
        ids: dict[TurnsCell | Placement, str | None] = {}
        for placement in self._owners.placements:
            after = [cell.id if isinstance(cell, TurnsCell) else ids.get(cell) for cell in placement.follows]
            try:
                if placement.precedes and placement.precedes.id:
                    id = self.editor.insert_before(placement.source, placement.precedes.id)
                else:
                    id = self.editor.insert("code", placement.source, [self.state.run.key, *filter(None, after)])
            except (NoAnswer, ToolError):
                self.unplaced.append(NewCell("code", placement.source))
                continue
            ids[placement] = id
            if placement.call_id:
                self._owners.standing[placement.call_id] = TurnsCell(id, placement.source)
                self.not_shown.add(placement.call_id)
            self._added.append(id)
            self._log.add(id, placement.source, self.state.run, None, None)
            if placement.outputs:
                self.editor.show(id, placement.outputs)

    def hidden_in(self, turn: Turn) -> set[str]:
        """Return the calls whose displays are no outputs of the turn. Its last scratch plots and tables are."""
        calls = {call.id: call for call in turn.calls}
        rounds = [[calls[call.id] for call in message.calls if call.id in calls] for message in turn.messages]
        return self.not_shown - {id for id in staying_visible(rounds) & self._scratch if calls[id].status == "ok"}

    def completed(self, record: Record) -> Record:
        """Return the record with what the turn did to the notebook, and with each call's owner."""
        ran = {step.call_id: step for step in self._steps if isinstance(step, TurnCall)}
        owned = self._owned()
        visible = staying_visible([round.calls for round in record.rounds])

        def with_owner(call: RecordedCall) -> RecordedCall:
            call = dataclasses.replace(call, effect=self._changes.effects.get(call.id, call.effect))
            if call.id in visible & self._scratch and call.status == "ok":
                return dataclasses.replace(call, replay="run")  # or Run All would lose its plot or table
            if (step := ran.get(call.id)) is None:
                return call
            call = dataclasses.replace(call, reads=tuple(sorted(step.facts.reads & self._names)), looks=step.looks)
            if call.id in self._owners.never:
                return dataclasses.replace(call, replay="never")
            if home := self._owners.standing.get(call.id):
                offered = time.time_ns() // 10**6 if home.id is None else None
                return dataclasses.replace(call, cell_id=home.id, offered=offered)
            return call

        earlier = self.earlier or InNotebook()
        cells = dict.fromkeys([*earlier.cells, *self._added, *(cell.place or cell.id for cell in self._replaced)])
        edits = map(_as_edit, self.editor.changes[self._first_change :])
        notebook = InNotebook(
            self.state.privacy,
            tuple(cells),
            tuple(sorted(owned.union(earlier.owned))),
            (*earlier.unplaced, *self.unplaced),
            (*earlier.edits, *edits),
        )
        return dataclasses.replace(record.with_calls(with_owner), notebook=notebook)

    @property
    def _names(self) -> set[str]:
        return {
            name for name, value in variables(self._shell) if kind_of(value) != "module"
        } | self._changes.variables.names()

    def _owned(self) -> set[str]:
        """Return the variables that the turn's cells make or change, and those of the cells that they replace."""
        sources = [cell.source for cell in self._replaced if cell.kind == "code"]
        sources += self.proposals
        sources += [placement.source for placement in self._owners.placements]
        names = {name for source in sources for name in facts_of(source).makes}
        return (names | Flow(cell.step for cell in self._steps if isinstance(cell, TurnsCell)).made()) - self._modules

    def _is_above(self, cell: Cell) -> bool:
        return any(cell.id == other.id for other in self.state.document.above)

    def _written(self, id: str | None) -> TurnsCell | None:
        return next((step for step in self._steps if isinstance(step, TurnsCell) and id and step.id == id), None)


def _as_edit(change: CellChange) -> CellEdit:
    before = code_digest(change.before.source) if change.before else None
    return CellEdit(change.id, before, None if change.source is None else code_digest(change.source))


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one.split()[:2_000], other.split()[:2_000]).ratio()


def _named_in_arguments(call: ActiveCall) -> set[str]:
    """Return the variables that a tool on the kernel's thread is told to look at."""
    assert call.tool is not None
    first_words = (re.match(r"\w+", value) for value in call.values.values() if isinstance(value, str))
    return {found[0] for found in first_words if found} if call.tool.policy.run_in == "kernel" else set()
