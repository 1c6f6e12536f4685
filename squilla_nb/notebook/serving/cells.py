"""Keeps a served agent's lasting code as ordinary cells, in the order in which it ran."""

import functools
from collections.abc import Callable
from typing import Any

from ...engine.interfaces import ActiveCall, Proceed
from ...journal.effect import Effect
from ...runtime.context import own_call
from ...runtime.executors.thread import off_loop
from ...runtime.output import Output
from ...runtime.results import failed_line
from ...runtime.scopes import Scope
from ...text import few
from ...types.errors import ToolError
from ...types.messages import Result
from ..document.cells import Cell
from ..document.link import NoAnswer
from ..flow.facts import facts_of
from ..flow.syntax import is_import, statements
from ..tools.cell_outputs import CellOutputs
from ..tools.turn_cells import TurnCells

_NO_CELL = "[No cell could be made of it, as the notebook's page is out of reach. The user is offered the code.]"


def lasting_part(code: str, result: Result, effect: Effect) -> str:
    """Return what Run All must run to repeat a call: all of its code, the lines before its error, or nothing."""
    code = code.replace("\r\n", "\n").strip("\n").rstrip()
    if result.status != "ok":
        line = failed_line(result.text) or 0
        ended = [item.end_lineno or line for item in statements(code) if (item.end_lineno or line) < line]
        failed = [item.lineno for item in statements(code) if (item.end_lineno or line) >= line]
        last = max((end for end in ended if end < min(failed, default=line)), default=0)
        code = "\n".join(code.split("\n")[:last])
    facts = facts_of(code)
    changes = effect.variables or effect.files or effect.outside or effect.unseen
    is_lasting = changes or facts.binds or facts.may_change or any(map(is_import, statements(code)))
    return code if is_lasting or (result.displays and result.status == "ok") else ""


class ServedCells(TurnCells):
    """There is no turn to hold any code, so each call's goes to the end of the notebook as soon as it has run."""

    homeless: list[str]  # the code that has no cell yet. It is the serving's own list, which outlasts these calls

    @functools.cached_property
    def _printed(self) -> dict[str, Output]:
        return {}

    def add(self, kind: str, source: str, after: Cell | None = None) -> str | None:
        try:
            self._place_homeless()
            id = super().add(kind, source, after or self._last_cell())
        except NoAnswer:
            id = None
        if id is None:
            raise ToolError("Nothing was changed: the notebook's page did not answer. Ask the user to open it.")
        return id

    def edit(self, cell: Cell, source: str) -> bool:
        if not super().edit(cell, source):
            raise ToolError("The notebook's page did not answer, so the cell may be as it was. Read it again.")
        return True

    def on_kernel(self, call: ActiveCall, work: Callable[[], Any]) -> Callable[[], Any]:
        collected = super().on_kernel(call, work)

        def noted() -> Any:
            self._printed[call.request.id] = own_call().output
            return collected()

        return noted

    async def around(self, call: ActiveCall, run: Proceed) -> Result:
        result = await super().around(call, run)
        assert call.tool is not None
        policy, id = call.tool.policy, call.request.id
        if not (policy.code and policy.replay == "run" and id in self._printed) or policy.scratch(call.values):
            return result
        effect = self._changes.effects.get(id, Effect())
        if code := lasting_part(policy.code(call.values), result, effect):
            is_whole = result.status == "ok"
            cell = await off_loop(lambda: self._keep(code, id if is_whole else ""), Scope())  # even after a stop
            what = "It is" if is_whole else "The lines before the error are"
            call.remark += f"[{what} kept as cell {cell[:8]}.]" if cell else _NO_CELL
        if result.status != "ok" and (loose := sorted(effect.variables - facts_of(code).mentions)):
            note = f"Code that did not finish has changed {few(loose)}, and no cell does that."
            call.remark += f"[{note}]"
            self.notes.append(f'{note} "%squilla undo" takes it back.')
        return result

    def _keep(self, code: str, call_id: str) -> str | None:
        """Make a cell of code that has run, with the outputs of this call. Return its id, or None if that fails."""
        try:
            self._place_homeless()
            return self._append(code, self._outputs.get(call_id), self._printed.get(call_id))
        except (NoAnswer, ToolError):
            self.homeless.append(code)
            return None

    def _place_homeless(self) -> None:
        while self.homeless:
            self._append(self.homeless[0], None, None)
            del self.homeless[0]

    def _append(self, code: str, outputs: CellOutputs | None, printed: Output | None) -> str:
        id = self.editor.insert_below(code, self._last_cell())
        self._log.add(id, code, self.state.run, printed, None)
        if outputs:
            self.editor.show(id, outputs)
        return id

    def _last_cell(self) -> Cell:
        """Return the last cell that holds anything. Raises NoAnswer unless the page can confirm a change."""
        if not self.editor.is_confirmed:
            raise NoAnswer
        cells = self.editor.on_screen().cells
        return next((cell for cell in reversed(cells) if cell.source.strip()), cells[-1])
