"""The conversation as Markdown, and the words for a turn that both exports share."""

import dataclasses
import json
import re
from collections.abc import Iterator

from ....text import one_line
from ....text.answers import TOP_HEADING, answer_as_markdown
from ....text.inert import fenced, inert, literal, quoted
from ....types.messages import Call, Turn
from ...context.cell_results import without_old_cells
from ...context.cell_text import CellWriter
from ...document.cells import Cell
from ...history.entries import TurnEntry
from ...history.state import NotebookState
from ...session import Session
from .maps import maps_after_turns

UNDONE = "**This turn was undone.** What it changed was taken back."
_LANGUAGES = {"code": "python", "command": "bash"}
_UNSOURCED_NOTE = re.compile(r"^  » Not found in any output: (.*)", re.MULTILINE)


def conversation_as_markdown(session: Session, state: NotebookState) -> str:
    maps = maps_after_turns(state)
    parts = ["# Conversation", *maps[0]]
    placed = (item for item in state.placed if item.is_current and item.entry.turn)
    for number, item in enumerate(placed, 1):
        entry = item.entry
        assert entry.turn is not None
        turn = without_old_cells(entry.turn, CellWriter(state.document, "samples", session.mask))
        parts += [f"## Turn {number} (undone)" if entry.undone else f"## Turn {number}", question(turn.prompt)]
        parts += _steps(turn)
        parts.append(answer(entry, state.document.cells[item.index]))
        parts += [UNDONE] if entry.undone else []
        parts += maps[number]
    return "\n\n".join(parts) + "\n"


def question(prompt: str) -> str:
    return quoted(inert(prompt, top_heading=TOP_HEADING))


def answer(entry: TurnEntry, cell: Cell) -> str:
    """Return a turn's answer, with its model and any reason not to rely on it."""
    turn = entry.turn
    assert turn is not None
    unsourced = _noted_in(cell) if entry.is_restored else turn.unsourced
    marks = [f"Model: {turn.model}", *(f"stale: {change}" for change in turn.stale), turn.reason]
    marks.append(entry.record.caveat if entry.record else None)
    footer = literal(one_line("; ".join(filter(None, marks)), 2_000))
    return f"{answer_as_markdown(turn.text, unsourced)}\n\n*{footer}*".strip()


def described(call: Call) -> str:
    """Return a call with its result."""
    name, value = next(iter(call.arguments.items()), ("", ""))
    if name in _LANGUAGES and isinstance(value, str):
        shown = fenced(value, _LANGUAGES[name])
    else:
        shown = fenced(json.dumps(call.arguments, ensure_ascii=False, default=repr), "json")
    return f"**{literal(one_line(call.name, 64))}** ({call.status})\n\n{shown}\n\n{fenced(call.result, 'text')}"


def _noted_in(cell: Cell) -> list[str]:
    """Return the unsourced numbers of a turn that has not run in this kernel. Only its output knows them."""
    return [number for line in _UNSOURCED_NOTE.findall(cell.outputs.text) for number in line.split(", ")]


def _steps(turn: Turn) -> Iterator[str]:
    """Yield what came between the prompt and the answer."""
    calls = {call.id: call for call in turn.calls}
    requests = {call.id: call for message in turn.messages for call in message.calls}
    last = max(index for index, message in enumerate(turn.messages) if message.role == "assistant")
    for index, message in enumerate(turn.messages[1:], 1):
        if message.role == "tool":
            call = calls[message.call_id or ""]  # which still has what the conversation has lost of deleted cells
            yield described(dataclasses.replace(call, arguments=requests[call.id].arguments, result=message.text))
        elif message.text and index != last:
            yield (
                inert(message.text, top_heading=TOP_HEADING) if message.role == "assistant" else question(message.text)
            )
