"""%squilla export: the conversation as Markdown, or the code that ran as a notebook that runs without squilla_nb."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....runtime.results import failed_line
from ....text import one_line, plural
from ....tools.files.workspace import fingerprint
from ....tools.files.writing import write_atomically
from ....types.errors import UsageError
from ....types.messages import Call, Turn
from ....types.tool import tool
from ...context.cell_results import without_old_cells
from ...document.cells import Document
from ...flow.facts import facts_of
from ...flow.graph import Flow, Step
from ...flow.syntax import as_source, statements
from ...history.entries import TurnEntry
from ...history.state import NotebookState, turns_of
from ...links import refuse_link
from ...session import Session
from ...view import NOTE
from ..keeping import calls_of_the_turn
from .inert import fenced, inert
from .literals import as_code, definitions_for
from .maps import checks_labels, maps_after_turns, with_label_methods
from .standalone import without_squilla

_LANGUAGES = {"code": "python", "command": "bash"}


def export(session: Session, name: str) -> str:
    path = Path(name).expanduser()
    if path.suffix not in (".md", ".ipynb"):
        raise UsageError('Name a .md or an .ipynb file, as in "%squilla export analysis.md".')
    refuse_link(path)
    state = session.catch_up()
    turns = [without_old_cells(turn, state.document, session.mask) for turn in turns_of(state.conversation)]
    maps = len(state.maps())
    if not turns and not maps:
        raise UsageError("The conversation has no turns to export yet.")
    text = _markdown(turns, state) if path.suffix == ".md" else _notebook(session, state)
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


def _quoted(prompt: str) -> str:
    return "\n".join(f"> {line}" for line in inert(prompt).split("\n"))


def _answer(turn: Turn) -> str:
    marks = [f"Model: {turn.model}", *(f"stale: {change}" for change in turn.stale), *filter(None, [turn.reason])]
    return f"{inert(turn.text)}\n\n*{inert(one_line('; '.join(marks), 2_000))}*".strip()


def _call(call: Call) -> str:
    name, value = next(iter(call.arguments.items()), ("", ""))
    as_code = name in _LANGUAGES and isinstance(value, str)
    shown = (
        fenced(value, _LANGUAGES[name])
        if as_code
        else fenced(json.dumps(call.arguments, ensure_ascii=False, default=repr), "json")
    )
    return f"**{inert(one_line(call.name, 64))}** ({call.status})\n\n{shown}\n\n{fenced(call.result, 'text')}"


def _markdown(turns: list[Turn], state: NotebookState) -> str:
    maps = maps_after_turns(state)
    parts = ["# Conversation", *maps[0]]
    for number, turn in enumerate(turns, 1):
        calls = {call.id: call for call in turn.calls}
        requests = {call.id: call for message in turn.messages for call in message.calls}
        parts += [f"## Turn {number}", _quoted(turn.prompt)]
        last = max(index for index, message in enumerate(turn.messages) if message.role == "assistant")
        for index, message in enumerate(turn.messages[1:], 1):
            if message.role == "tool":
                call = calls[message.call_id or ""]  # which still has what the conversation has lost of deleted cells
                sent = dataclasses.replace(call, arguments=requests[call.id].arguments, result=message.text)
                parts.append(_call(sent))
            elif message.text and index != last:
                parts.append(inert(message.text) if message.role == "assistant" else _quoted(message.text))
        parts += [_answer(turn), *maps[number]]
    return "\n\n".join(parts) + "\n"


def _notebook(session: Session, state: NotebookState) -> str:
    """Return a notebook's JSON: the document's cells that worked, with each turn as its prompt, code and answer."""
    from nbformat import v4

    document, ours = state.document, set[str]()
    last = max(index for index, cell in enumerate(document.cells) if cell.run)
    needs_us = checks_labels(document)
    cells = [("code", source) for source in definitions_for(item.entry.bound for item in state.placed)]
    for index, cell in enumerate(document.cells[: last + 1]):
        for item in (item for item in state.placed if item.index == index):
            made = _cells_of(session, item.entry, dataclasses.replace(document, here=index))
            cells += [(kind, source) for kind, source in made if item.is_current or kind != "markdown"]
            cells += [("code", with_label_methods(item.entry.map))] if needs_us and item.entry.map else []
        if cell.kind != "code":
            cells.append((cell.kind, cell.source))
        elif cell.is_users_code and cell is not document.running and (cell.run or index < document.here):
            kind, source = (
                ("failed", _before_failure(cell.source, cell.outputs.error))
                if cell.outputs.error
                else ("code", cell.source)
            )
            cells.append((kind, without_squilla(source, ours)))
    new_cell: dict[str, Any] = {"markdown": v4.new_markdown_cell, "raw": v4.new_raw_cell}
    kept = [(kind, source) for kind, source in _without_unneeded_failures(cells) if source.strip()]
    made_cells = [
        new_cell.get(kind, v4.new_code_cell)(text.strip("\n"), id=f"cell-{n}") for n, (kind, text) in enumerate(kept)
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    return str(v4.writes(v4.new_notebook(cells=made_cells, metadata=kernel)))


def _before_failure(source: str, error: str) -> str:
    """Return the statements that had run when the code raised this error."""
    line = failed_line(error) or 0
    return as_source(item for item in statements(source) if (item.end_lineno or line) < line)


def _without_unneeded_failures(cells: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Drop each part of failed code, unless it makes or changes something that later code reads."""
    numbered = {str(number): cell for number, cell in enumerate(cells)}
    flow = Flow(
        Step.of(key, facts_of(source)) for key, (kind, source) in numbered.items() if kind in ("code", "failed")
    )
    needed = flow.needed({key for key, (kind, _) in numbered.items() if kind == "failed"})
    return [cell for key, cell in numbered.items() if cell[0] != "failed" or key in needed]


def _cells_of(session: Session, entry: TurnEntry, document: Document) -> Iterator[tuple[str, str]]:
    if entry.said:
        yield "markdown", f"{_quoted(entry.prompt)}\n\n{inert(entry.said)}"
    elif entry.map:
        yield "markdown", f"{_quoted(entry.prompt)}\n\nThis map had not run in the kernel, so its results are left out."
    if turn := entry.turn:
        yield "markdown", _quoted(turn.prompt)
        for call in [] if entry.undone else calls_of_the_turn(entry, document):
            yield from _cells_of_call(session, call)
        yield "markdown", _answer(turn)
    yield "code", entry.bound


def _cells_of_call(session: Session, call: Call) -> Iterator[tuple[str, str]]:
    function, known = session.shell.user_ns.get(call.name), session.toolbox.builtin.get(call.name)
    if call.name == "run_python" and call.status in ("ok", "error"):
        source = str(call.arguments.get("code", ""))
        yield ("code", source) if call.status == "ok" else ("failed", _before_failure(source, call.result))
    elif call.status != "ok":
        return
    elif callable(function) and not known and tool(function).policy.replay == "run":
        values = tool(function).signature.validate(call.arguments)
        arguments = ", ".join(f"{name}={as_code(value)}" for name, value in values.items())
        yield "code", f"{'await ' * tool(function).is_async}{call.name}({arguments});"
    elif not known or not (known.policy.only_reads or known.policy.delegates or known.policy.replay == "never"):
        yield "markdown", f"Not run again here:\n\n{_call(call)}"
