"""Sends a small model back to its code when its answer is a guess."""

import dataclasses
import re
from collections.abc import Sequence

from ..engine.interfaces import ActiveRequest, Send
from ..engine.turn_messages import TurnMessages
from ..types import events
from ..types.messages import Message
from ..types.model import Reply, Request
from ..types.window import is_small
from .hints import columns_in

_NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_SMALL_COUNT = 10  # a whole number up to this needs no source, as it may count the items of a list


class StaleQuote(Message):
    """A note that quotes a stale answer. A number that stands only there is a guess."""


async def asked_again_if_guessed(turn: TurnMessages, run: ActiveRequest, send: Send, request: Request) -> Reply:
    """Send the request. If the answer is a guess, withdraw it and ask once more, with a note that is not kept."""
    reply = await send(request)
    if reply.calls or not (is_small(run.turn.window) and request.may_call and run.purpose == "reply"):
        return reply
    code_tool = next((tool.name for tool in request.runnable or request.tools if tool.policy.code), None)
    if code_tool is None or any(call.status == "denied" for call in turn.calls):
        return reply
    blocks = request.code_blocks
    if blocks and not blocks.run:
        return reply
    how = "Write a python block" if blocks else f"Call {code_tool}"
    if not (note := _objection(reply.text, request.messages, code_tool, how)):
        return reply
    run.turn.emit(events.TextWithdrawn(reply.text))
    run.turn.emit(events.RetryScheduled(run.attempts + 1, 0))
    messages = [*request.messages, Message("user", note)]
    blocks = dataclasses.replace(blocks, is_due=True) if blocks else None
    return await send(dataclasses.replace(request, messages=messages, code_blocks=blocks))


def _objection(answer: str, messages: Sequence[Message], code_tool: str, how: str) -> str | None:
    """Return the note for an answer that follows failed code, or has a number or a name that no output holds."""
    if messages[-1].failed and messages[-1].name == code_tool:
        return f"[Don't answer yet: that code failed. {how} with corrected code.]"
    sources = (item for item in messages if item.role != "assistant" and not isinstance(item, StaleQuote))
    shown = {_value(found) for item in sources for found in _NUMBER.findall(item.text)}
    prose = _CODE.sub("", answer)
    if all(_has_source(number, shown) for number in _NUMBER.findall(prose)) and not _names_a_sample(prose, messages):
        return None
    return f"[Don't answer yet: no output holds the answer. {how} with new code that computes it, in steps.]"


def _names_a_sample(answer: str, messages: Sequence[Message]) -> bool:
    """Return whether an answer to code's output has a name that stands only among a column's sample values."""
    if messages[-1].role != "tool":
        return False
    said = [message.text.rpartition("</kernel>")[2] for message in messages if message.role != "assistant"]
    said += [str(call.arguments) for message in messages for call in message.calls]
    known = "\n".join(said).casefold()
    columns = (column for message in messages if message.role == "user" for column in columns_in(message.text))
    names = (text for column in columns for text in column.texts if len(text) > 3 and text[0].isupper())
    return any(name.casefold() not in known and re.search(rf"\b{re.escape(name)}\b", answer) for name in names)


def _value(written: str) -> float:
    return float(written.replace(",", ""))


def _has_source(written: str, shown: set[float]) -> bool:
    """Return whether a number is one of those shown, rounded or cut short, perhaps as a percentage."""
    if written.isdigit() and _value(written) <= _SMALL_COUNT:
        return True
    last_digit = 10.0 ** -len(written.partition(".")[2])
    percentages = {source * 100 for source in shown if source == 1 or not source.is_integer()}
    return any(abs(source - _value(written)) < last_digit for source in shown | percentages)
