"""Simplifies the errors in a request to a small model, and adds hints. The conversation's history stays as it is."""

import dataclasses
from collections.abc import Sequence

from ..engine.interfaces import ActiveRequest, Send
from ..runtime.results import failed_line, without_library_frames
from ..text import one_line, paragraphs
from ..types.messages import Message
from ..types.model import Reply, Request
from ..types.window import is_small
from . import hints


async def simplified_for_small_window(run: ActiveRequest, send: Send, request: Request) -> Reply:
    if is_small(run.turn.window):
        request = dataclasses.replace(request, messages=simplified(request.messages))
    return await send(request)


def simplified(messages: Sequence[Message]) -> list[Message]:
    """Return the messages with hints, and without what misleads a small model.

    Such a model takes a library's traceback frames for its own code, and keeps copying a call that it sees fail twice.
    """
    kept: list[Message] = []
    columns: dict[tuple[str, str], hints.ListedColumn] = {}
    code_by_call = {call.id: str(call.arguments.get("code", "")) for message in messages for call in message.calls}
    for message in messages:
        text = message.text
        code = code_by_call.get(message.call_id or "", "")
        if message.failed:
            hint = hints.hint_for(text, code, list(columns.values()))
            text = paragraphs(without_library_frames(text), hint and f"[{hint}]")
        elif code and (hint := hints.hint_on_output(text, code)):
            text = paragraphs(text, f"[{hint}]")
        elif message.role == "user" and text.startswith("<kernel>"):
            told = list(hints.columns_in(text))
            frames = {column.frame for column in told}
            columns = {key: column for key, column in columns.items() if column.frame not in frames}
            columns |= {(column.frame, column.name): column for column in told}
            text = hints.with_conversions(text)
        kept.append(message if text == message.text else dataclasses.replace(message, text=text))
        if _ends_in_a_repeated_failure(kept):
            error = one_line(message.text.partition("\n")[0], 200)
            kept[-4:] = [Message("user", f"[Your call failed twice with {error}. Start afresh, in simpler steps.]")]
    return kept


def _ends_in_a_repeated_failure(messages: Sequence[Message]) -> bool:
    """Return whether the last two rounds are one and the same call or line of code, with the same error."""
    match messages[-4:]:
        case [Message(calls=[first]), Message(failed=True, text=error), Message(calls=[second]), last] if last.failed:
            has_line = failed_line(error) is not None  # so the same line failed, whatever changed around it
            return (first.name, error) == (second.name, last.text) and (first.arguments == second.arguments or has_line)
    return False
