"""Takes what the cell tools told the model back out of the conversation, once that cell has changed or gone."""

import dataclasses
import re

from ...features.large_output import READER
from ...types.messages import CallRequest, Message, Turn
from ..document.cells import Cell, Document
from .cell_text import CellWriter

LEFT_OUT = "[Left out, as the notebook has since been changed here. Read it again if you need it.]"
_COMPARED = 2_000  # characters from the start of the outputs, since a long result has lost its middle
_WHOLE = 10**7
_ADDED = re.compile(r"Added cell (\w+)")
_ARCHIVED = re.compile(rf"{READER}\(id=(\d+)")


def without_old_cells(turn: Turn, writer: CellWriter) -> Turn:
    """Return the turn without the sources and outputs that its cells no longer have, or itself if it loses nothing."""
    results = {message.call_id: message.text for message in turn.messages if message.role == "tool"}
    outdated: set[str] = set()
    archived: set[str] = set()
    for call in (call for message in turn.messages for call in message.calls):
        result = results.get(call.id, LEFT_OUT)
        reads_on = call.name == READER and str(call.arguments.get("id")) in archived
        if result != LEFT_OUT and (reads_on or _is_outdated(call, result, writer)):
            outdated.add(call.id)
            archived.update(_ARCHIVED.findall(result))
    children = tuple((key, without_old_cells(child, writer)) for key, child in turn.children)
    if not outdated and all(new is old for (_, new), (_, old) in zip(children, turn.children, strict=True)):
        return turn
    messages = tuple(_without(message, outdated) for message in turn.messages)
    return dataclasses.replace(turn, messages=messages, children=children)


def count_left_out(turn: Turn) -> int:
    return sum(message.text == LEFT_OUT for message in turn.messages)


def _is_outdated(call: CallRequest, result: str, writer: CellWriter) -> bool:
    document = writer.document
    if call.name == "read_file":
        return document.path is not None and str(call.arguments.get("path")).endswith(document.path.name)
    if call.name == "read_cell":
        cell = _cell(document, call.arguments.get("cell"))
        return cell is None or not _still_shows(cell, result, writer)
    if call.name == "edit_cell":
        return _cell(document, call.arguments.get("cell")) is None
    if call.name == "add_cell" and (added := _ADDED.search(result)):
        return _cell(document, added[1]) is None
    return False


def _cell(document: Document, name: object) -> Cell | None:
    start = str(name).strip()
    return document.get(start) or next((cell for cell in document.cells if cell.id.startswith(start)), None)


def _still_shows(cell: Cell, result: str, writer: CellWriter) -> bool:
    """Whether read_cell would give the same source and outputs today."""
    old_source, old_outputs = _source_and_outputs(result.removesuffix("\n[Its outputs are not sent.]"))
    source, outputs = _source_and_outputs(writer.part(cell, _WHOLE, _WHOLE).text)
    return source == old_source and old_outputs in ("", outputs)


def _source_and_outputs(text: str) -> tuple[str, str]:
    source, _, outputs = text.partition("\n")[2].partition("\n→ ")
    return source, outputs[:_COMPARED]


def _without(message: Message, outdated: set[str]) -> Message:
    if message.call_id in outdated:
        return dataclasses.replace(message, text=LEFT_OUT, images=())
    if not (wrote := {call.id for call in message.calls if call.id in outdated and "source" in call.arguments}):
        return message
    calls = tuple(
        dataclasses.replace(call, arguments=call.arguments | {"source": LEFT_OUT}) if call.id in wrote else call
        for call in message.calls
    )
    return dataclasses.replace(message, calls=calls, opaque=None)  # which may hold the calls as they were
