"""%squilla export: the conversation as Markdown, or the code that ran as a notebook that runs without squilla_nb."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ....runtime.results import failed_line
from ....text import plural
from ....text.inert import inert
from ....tools.files.workspace import fingerprint
from ....tools.files.writing import write_atomically
from ....types.errors import UsageError
from ....types.messages import Call
from ....types.tool import tool
from ...context import skills
from ...document.cells import Cell, Document
from ...flow.facts import facts_of
from ...flow.graph import Flow, Step
from ...flow.syntax import as_source, statements
from ...history import turn_code
from ...history.entries import TurnEntry
from ...history.kept_code import calls_of_the_turn
from ...history.state import NotebookState
from ...links import refuse_link
from ...session import Session
from ...view import NOTE
from . import file_writes
from .conversation import UNDONE, answer, conversation_as_markdown, described, question
from .literals import as_code, definitions_for
from .maps import checks_labels, with_label_methods
from .scratch_code import as_plain_code
from .standalone import without_squilla

_BINDS = re.compile(r"%agent\b.*? (?:-o|--out)[ =](\w+)")
_NOT_RUN = "This {} had not run in the kernel, so {} left out."


class PlainCell(NamedTuple):
    kind: str  # Jupyter's, or "failed" for the part of some code that ran before its error
    source: str
    tags: tuple[str, ...] = ()


def export(session: Session, name: str) -> str:
    path = Path(name).expanduser()
    if path.suffix not in (".md", ".ipynb"):
        raise UsageError('Name a .md or an .ipynb file, as in "%squilla export analysis.md".')
    refuse_link(path)
    state = session.catch_up()
    turns = state.conversation
    maps = len(state.maps())
    if not turns and not maps:
        raise UsageError("The conversation has no turns to export yet.")
    text = conversation_as_markdown(session, state) if path.suffix == ".md" else _notebook(session, state)
    try:
        if path.exists() and fingerprint(path) != session.exported.get(path.resolve()):
            raise UsageError(f"{name} exists already. Choose another name, or delete it first.")
        write_atomically(path.resolve(), session.mask(text).encode("utf-8", "replace"))
        session.exported[path.resolve()] = fingerprint(path)  # only our own untouched export may be replaced
    except OSError as error:
        raise UsageError(f"{name} can't be written ({error.strerror}).") from None
    if turns and maps and path.suffix == ".md":  # a note, so that nbval passes an output that had no maps
        return f"Wrote {name}: {plural(len(turns), 'turn')}.\n{NOTE}It has {plural(maps, 'map')} too."
    counts = [plural(count, noun) for count, noun in ((len(turns), "turn"), (maps, "map")) if count]
    return f"Wrote {name}: {' and '.join(counts)}."


def cells_of_turn(session: Session, entry: TurnEntry, document: Document) -> list[tuple[str, str]]:
    """Return the kind and source of each plain cell that stands for a turn. `document` is seen from its cell."""
    later = [PlainCell("code", cell.source) for cell in document.below if cell.is_users_code]
    own = list(_of_turn(session, entry, document))
    needed = _needed([*own, *later])
    kept = (cell for number, cell in enumerate(own) if number in needed and cell.source.strip())
    return [("code" if cell.kind == "failed" else cell.kind, cell.source) for cell in kept]


def _notebook(session: Session, state: NotebookState) -> str:
    """Return a notebook's JSON: the document's cells that worked, with each turn as its prompt, code and answer."""
    from nbformat import v4

    cells = list(_of_document(session, state))
    needed = _needed(cells)
    kept = [cell for number, cell in enumerate(cells) if number in needed and cell.source.strip()]
    new_cell: dict[str, Any] = {"markdown": v4.new_markdown_cell, "raw": v4.new_raw_cell}
    made = []
    for number, (kind, source, tags) in enumerate(kept):
        metadata = {"tags": list(tags)} if tags else {}
        made.append(new_cell.get(kind, v4.new_code_cell)(source.strip("\n"), id=f"cell-{number}", metadata=metadata))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    return str(v4.writes(v4.new_notebook(cells=made, metadata=kernel)))


def _of_document(session: Session, state: NotebookState) -> Iterator[PlainCell]:
    document = state.document
    ours: set[str] = set()
    last = max(index for index, cell in enumerate(document.cells) if cell.run)
    needs_us = checks_labels(document)
    yield from (PlainCell("code", source) for source in definitions_for(item.entry.bound for item in state.placed))
    for index, cell in enumerate(document.cells[: last + 1]):
        for item in (item for item in state.placed if item.index == index):
            made = _of_turn(session, item.entry, dataclasses.replace(document, here=index))
            yield from (
                part._replace(tags=_shared(cell)) for part in made if item.is_current or part.kind != "markdown"
            )
            if needs_us and item.entry.map:
                yield PlainCell("code", with_label_methods(item.entry.map))
        if cell.kind != "code":
            yield PlainCell(cell.kind, cell.source, cell.tags)
        elif cell.is_users_code and cell is not document.running and (cell.run or index < document.here):
            error = cell.outputs.error
            source = _before_failure(cell.source, error) if error else cell.source
            yield PlainCell("failed" if error else "code", without_squilla(source, ours), cell.tags)


def _shared(cell: Cell) -> tuple[str, ...]:
    """Return the tags that all the cells of a turn get. Only one cell may hold the parameters."""
    return tuple(tag for tag in cell.tags if tag != "parameters")


def _before_failure(source: str, error: str) -> str:
    """Return the statements that had run when the code raised this error."""
    line = failed_line(error) or 0
    return as_source(item for item in statements(source) if (item.end_lineno or line) < line)


def _needed(cells: Sequence[PlainCell]) -> set[int]:
    """Return the positions of the cells to keep: a failed one only if later code reads what it makes or changes."""
    code = {str(number): cell for number, cell in enumerate(cells) if cell.kind in ("code", "failed")}
    flow = Flow(Step.of(key, facts_of(cell.source)) for key, cell in code.items())
    failed = {key for key, cell in code.items() if cell.kind == "failed"}
    dropped = failed.difference(flow.needed(failed))
    return {number for number in range(len(cells)) if str(number) not in dropped}


def _of_turn(session: Session, entry: TurnEntry, document: Document) -> Iterator[PlainCell]:
    if entry.undone:
        yield PlainCell("markdown", f"{question(entry.prompt)}\n\n{UNDONE} Its code and its answer are left out.")
        if entry.map or (entry.record and entry.record.rules < 4):  # their undo leaves --out as it is
            yield PlainCell("code", entry.bound)
        return
    if entry.said:
        yield PlainCell("markdown", f"{question(entry.prompt)}\n\n{inert(entry.said)}")
    elif entry.map:
        yield PlainCell("markdown", f"{question(entry.prompt)}\n\n{_NOT_RUN.format('map', 'its results are')}")
    if turn := entry.turn:
        yield PlainCell("markdown", question(turn.prompt))
        looks = _scratch_that_stays(entry)
        for call in calls_of_the_turn(entry, document):
            if not (call.name == "run_python" and call.arguments.get("scratch")):
                yield from _of_call(session, call, document)
            elif (code := turn_code.tidied(str(call.arguments.get("code")))) in looks:
                looks.remove(code)
                yield PlainCell("code", as_plain_code(code, document))
        yield PlainCell("markdown", answer(entry, document.running))
        if entry.is_restored and (binds := _BINDS.search(document.running.source)):
            yield PlainCell("markdown", _NOT_RUN.format("turn", f"`{binds[1]}` is"))
    yield PlainCell("code", entry.bound)


def _scratch_that_stays(entry: TurnEntry) -> set[str]:
    """Return the scratch code that gave a number in the answer, or a plot or table that stays visible."""
    pieces = turn_code.pieces_of(entry.record) if entry.record else []
    return {piece.code for piece in pieces if piece.kind == "scratch"}


def _of_call(session: Session, call: Call, document: Document) -> Iterator[PlainCell]:
    function = session.shell.user_ns.get(call.name)
    known = session.toolbox.builtin.get(call.name)
    if call.name == "run_python" and call.status in ("ok", "error"):
        source = str(call.arguments.get("code", ""))
        has_failed = call.status == "error"
        yield PlainCell("failed", _before_failure(source, call.result)) if has_failed else PlainCell("code", source)
    elif call.status != "ok" or call.name == skills.TOOL:
        return
    elif callable(function) and not known and tool(function).policy.replay == "run":
        values = tool(function).signature.validate(call.arguments)
        arguments = ", ".join(f"{name}={as_code(value)}" for name, value in values.items())
        yield PlainCell("code", f"{'await ' * tool(function).is_async}{call.name}({arguments});")
    elif call.name in file_writes.TOOLS and not callable(function) and file_writes.is_needed(call, session, document):
        yield PlainCell("code", file_writes.as_python(call))
    elif not known or not (known.policy.only_reads or known.policy.delegates or known.policy.replay == "never"):
        yield PlainCell("markdown", f"Not run again here:\n\n{described(call)}")
