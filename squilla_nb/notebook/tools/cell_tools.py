"""read_cell, add_cell, edit_cell, delete_cell and propose_cell."""

import functools
import re
from collections.abc import Callable
from typing import Any, Literal

from ...providers.quirks.fences import unfenced
from ...runtime.context import own_call
from ...text import encodable
from ...tools.files.diffs import hunks
from ...types.errors import ToolError
from ...types.images import pictures_in
from ...types.messages import Result
from ...types.tool import Arguments, Policy, Preview, Tool, always
from ..context.cell_text import CellWriter
from ..document.cells import Cell, Document, asks_the_agent, same_source
from ..document.link import NoAnswer
from ..document.reader import DocumentReader
from .remote_content import refuse_remote_content
from .turn_cells import TurnCells

MAX_SOURCE = 200_000  # characters
_WHOLE = 10**7
_MARKDOWN = re.compile(r"\s*%%markdown[ \t]*\n")
_NOT_PLACED = "The notebook's page did not answer, so the user will find this cell in your turn's output instead."


def cell_tools(reader: DocumentReader, mask: Callable[[str], str]) -> list[Tool]:
    tools = _CellTools(reader, mask)
    policy = functools.partial(Policy, run_in="kernel", replay="never", prints_its_result=True)

    def runs(arguments: Arguments) -> bool:
        return bool(arguments.get("run"))

    def code_that_runs(arguments: Arguments) -> str:
        return unfenced(str(arguments["source"])) if runs(arguments) else ""

    add = policy(needs_approval=runs, preview=tools.preview_add, code=code_that_runs)
    edit = policy(needs_approval=always, preview=tools.preview_edit, code=code_that_runs)
    return [
        Tool(tools.propose_cell, "propose_cell", Policy(run_in="kernel", reveals_data=False, replay="run")),
        Tool(_without_data(tools.read_cell), "read_cell", policy(concurrency="safe", run_in="thread", only_reads=True)),
        Tool(_without_data(tools.add_cell), "add_cell", add),
        Tool(_without_data(tools.edit_cell), "edit_cell", edit),
        Tool(
            tools.delete_cell,
            "delete_cell",
            policy(needs_approval=always, preview=tools.preview_delete, reveals_data=False),
        ),
    ]


def _without_data(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a tool so that its own refusals, which show no data, reach the model at every privacy level."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except ToolError as error:
            return Result(str(error), "error", reveals_data=False)

    return call


class _CellTools:
    def __init__(self, reader: DocumentReader, mask: Callable[[str], str]) -> None:
        self._reader, self._mask = reader, mask
        self._seen: dict[str, str] = {}  # by id, each cell's source as the model last read or wrote it

    def read_cell(self, cell: str) -> Result:
        """Read a cell's source, outputs and pictures, by its id."""
        cells = TurnCells.of_running_call()
        document = cells.editor.document()
        found, writer = document.named(cell), CellWriter(document, cells.state.privacy, self._mask)
        self._seen[found.id] = found.source
        if not writer.shows_outputs(found):
            why = "\n[Its outputs are not sent.]" if found.outputs.text.strip() else ""
            return Result(writer.part(found, _WHOLE, 0).text + why, reveals_data=not writer.may_show(found))
        whole = self._reader.whole(document, found)
        return Result(writer.part(whole, _WHOLE, _WHOLE).text, images=pictures_in(whole.outputs.displays))

    def add_cell(
        self, source: str, kind: Literal["code", "markdown"] = "code", after: str | None = None, run: bool = False
    ) -> Result:
        """Insert a cell, by default below your earlier ones."""
        cells, source = TurnCells.of_running_call(), _checked(source, kind, run)
        id = cells.add(kind, source, cells.editor.document().named(after) if after else None)
        if id:
            self._seen[id] = source
        return self._outcome(cells, id, source, run and kind == "code", f"Added cell {id[:8]}." if id else _NOT_PLACED)

    def edit_cell(self, cell: str, source: str, run: bool = False) -> Result:
        """Replace a cell's whole source."""
        cells = TurnCells.of_running_call()
        found = self._to_edit(cells, cell, run)
        source = _checked(source, found.kind, run, found.source)
        if placed := cells.edit(found, source):
            self._seen[found.id] = source
        said = f"Edited cell {cell}." if placed else _NOT_PLACED
        return self._outcome(cells, found.id if placed else None, source, run and found.kind == "code", said)

    def delete_cell(self, cell: str) -> str:
        """Remove a cell."""
        cells = TurnCells.of_running_call()
        try:
            cells.delete(self._to_delete(cells, cell))
        except NoAnswer:
            raise ToolError("The notebook's page did not answer, so the cell may still be there.") from None
        return f"Deleted cell {cell}."

    def propose_cell(self, code: str) -> str:
        """Put code into a new cell below, unrun, for the user to keep and run."""
        if not code.strip():
            raise ToolError("code is empty. Give the whole cell.")
        cells = TurnCells.of_running_call()
        source = (unfenced(code) if cells.is_live else code).strip("\n")  # a replay shows what its first run did
        text = _MARKDOWN.sub("", source, count=1) if (is_markdown := bool(_MARKDOWN.match(source))) else source
        if is_markdown and cells.state.has_link and cells.is_live:
            refuse_remote_content(text)
        cells.propose(source, "markdown" if is_markdown else "code", text)
        return "The user will see it in a new cell. It has not run. Don't repeat it in your answer."

    def preview_add(self, arguments: Arguments) -> Preview:
        cells = TurnCells.of_running_call()
        if after := arguments.get("after"):
            cells.editor.document().named(after)
        return Preview(_checked(arguments["source"], arguments.get("kind", "code"), run=True), "python")

    def preview_edit(self, arguments: Arguments) -> Preview:
        cells = TurnCells.of_running_call()
        run = arguments.get("run", False)
        found = self._to_edit(cells, arguments["cell"], run)
        source = _checked(arguments["source"], found.kind, run, found.source)
        title = f"Cell {cells.editor.document().position_of(found.id)}{', and then run it' if run else ''}"
        lines = hunks(found.source.split("\n"), source.split("\n"), context=MAX_SOURCE if run else 3)
        return Preview("\n".join([title, *(list(lines) or source.split("\n"))]), "diff")

    def preview_delete(self, arguments: Arguments) -> Preview:
        cells = TurnCells.of_running_call()
        found = self._to_delete(cells, arguments["cell"])
        title = f"Cell {cells.editor.document().position_of(found.id)}"
        return Preview("\n".join([title, *(f"-{line}" for line in found.source.split("\n"))]), "diff")

    def _outcome(self, cells: TurnCells, id: str | None, source: str, run: bool, said: str) -> Result:
        if not run:
            return Result(said, reveals_data=False)
        own_call().output.write(f"[{said}]\n")  # ahead of the outputs, so that it is there even if the code fails
        return Result(cells.run(id, source))

    def _to_edit(self, cells: TurnCells, name: str, run: bool) -> Cell:
        cell = self._as_seen(cells, cells.editor.document(), name, must_be_seen=True)
        if not cell.editable:
            raise ToolError(f"Cell {name} is read-only. Add a new cell instead.")
        if run and cell.asks_the_agent:
            raise ToolError(f"Cell {name} is an agent cell, which you can't run.")
        return cell

    def _to_delete(self, cells: TurnCells, name: str) -> Cell:
        cell = self._as_seen(cells, cells.editor.document(), name, must_be_seen=False)
        if not cell.deletable:
            raise ToolError(f"Cell {name} is protected from deletion.")
        return cell

    def _as_seen(self, cells: TurnCells, document: Document, name: str, *, must_be_seen: bool) -> Cell:
        cell = document.named(name)
        if cell is document.running:
            raise ToolError(f"Cell {name} is the one that you are answering. Leave it as it is.")
        at_start = cells.state.document.get(cell.id)
        seen = [source for source in (self._seen.get(cell.id), cells.told_sources().get(cell.id)) if source is not None]
        if any(same_source(source, cell.source) for source in seen) or not cell.source.strip():
            return cell
        if seen or (at_start and at_start.source != cell.source):
            raise ToolError(f"The user has changed cell {name} since you saw it. Read it again with read_cell.")
        if must_be_seen:
            raise ToolError(f"You have not seen all of cell {name}. Read it with read_cell first.")
        return cell


def _checked(source: str, kind: str, run: bool, earlier: str = "") -> str:
    if kind == "code":
        source = unfenced(source)
    if not source.strip():
        raise ToolError("source is empty. Give the whole cell.")
    if len(source) > MAX_SOURCE:
        raise ToolError(f"A cell may have {MAX_SOURCE:,} characters, and this has {len(source):,}. Split it.")
    if kind == "code" and run and asks_the_agent(source):
        raise ToolError("That is an agent cell, which you can't run.")
    if kind == "markdown":
        refuse_remote_content(source, earlier)
    return encodable(source.replace("\r\n", "\n").strip("\n"))
