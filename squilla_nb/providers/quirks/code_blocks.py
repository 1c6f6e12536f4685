"""Code as code: the model writes a fenced block of Python, and everything outside this module sees a call."""

import dataclasses
import itertools
import json
import re
from collections.abc import Iterator, Sequence

from ...text import paragraphs
from ...types.messages import CallRequest, Message, Opaque
from ...types.model import Ask, CodeBlocks, OnText, Reply, Request
from . import copying, mending
from .blocks import BlockFinder, CodeBlock, blocks_in
from .profile import Profile

_WRITTEN_AS_BLOCK = "block"  # the Opaque.origin of a block that is kept as written, for the model that wrote it
_START = "```python\n"
_END = "\n```\n"
_MAY_BE_A_FENCE = re.compile(r"^[ \t]*(?:[`~]{1,2}|(?:```|~~~).*)?\Z", re.MULTILINE)


async def with_block_as_call(profile: Profile, ask: Ask, request: Request, on_text: OnText) -> Reply:
    """Ask the model, and return its reply with the first block that is meant to run as a call."""
    if (terms := request.code_blocks) is None:
        return await ask(request, on_text)
    sent = in_blocks(request, profile)
    if not (terms.run and request.may_call):
        return _with_answer_as_printed(await ask(sent, on_text), request, terms.tool)

    finder = BlockFinder(_code_that_worked(request.messages, terms.tool), request.answer_schema is not None)
    sent = dataclasses.replace(sent, answer_schema=None)  # held to it, the model could write no block
    is_begun = terms.is_due and profile.continues_replies
    stream = _Stream(finder, request, on_text, _START if is_begun else "")
    begun = [Message("assistant", _START)] if is_begun else []
    reply = await ask(dataclasses.replace(sent, messages=[*sent.messages, *begun], stop=_END), stream.feed)
    if is_begun:
        reply = dataclasses.replace(reply, text=_START + reply.text.removeprefix(_START))
    if not (reply.calls or finder.find_in_whole(reply.text)) and _may_be_cut_short(reply):
        request.on_lost_reply(reply.usage, reply.model)
        reply = await ask(sent, lambda text, *, reasoning=False: on_text(""))

    block = None if reply.calls else finder.find_in_whole(reply.text)
    if block and request.answer_schema is not None and _looks_again(block, request):
        request.on_lost_reply(reply.usage, reply.model)
        reply = await ask(in_blocks(request, profile), lambda text, *, reasoning=False: on_text(""))
    elif block:
        return _as_call(reply, block, terms, profile)
    return _with_answer_as_printed(reply, request, terms.tool)


def _looks_again(block: CodeBlock, request: Request) -> bool:
    """Return whether a block only repeats the scratch code that has just worked. A small model may do so for good."""
    terms = request.code_blocks
    assert terms is not None
    arguments = terms.arguments_for(block.code)
    worked = _code_that_worked(_up_to_last_result(request.messages), terms.tool)
    return bool(arguments.get("scratch")) and arguments["code"] in worked and not terms.is_due


def _up_to_last_result(messages: Sequence[Message]) -> list[Message]:
    """Return the messages without what was said since the turn's last result, or else since its prompt."""
    kept = list(messages)
    while kept and kept[-1].role != "tool" and not kept[-1].prompt:
        kept.pop()
    return kept


def _with_answer_as_printed(reply: Reply, request: Request, tool: str) -> Reply:
    """Hold a typed answer to the output of the turn's last round, also if the model had to be asked for it again."""
    if request.answer_schema is None or reply.calls:
        return reply
    answer = mending.repair_answer(reply.text, dict(request.answer_schema))
    messages = _up_to_last_result(request.messages)
    if worked := _code_that_worked(messages, tool):
        prompt = next((message.prompt for message in reversed(messages) if message.prompt), "")
        answer = copying.as_printed(answer, prompt, worked[-1], messages[-1].text)
    return dataclasses.replace(reply, text=answer)


def in_blocks(request: Request, profile: Profile | None = None) -> Request:
    """Return the request without its code tool, whose earlier calls and results become plain messages."""
    assert request.code_blocks is not None
    name = request.code_blocks.tool
    tools = [tool for tool in request.tools if tool.name != name]
    messages = list(_as_plain_messages(request.messages, name, profile))
    return dataclasses.replace(request, tools=tools, messages=messages, runnable=request.runnable or request.tools)


def _as_plain_messages(messages: Sequence[Message], tool: str, profile: Profile | None) -> Iterator[Message]:
    rest = iter(messages)
    for message in rest:
        if not message.calls or any(call.name != tool for call in message.calls):
            yield message
            continue
        if message.opaque and (message.opaque.origin, message.opaque.prefix) == (_WRITTEN_AS_BLOCK, id(profile)):
            blocks = [str(message.opaque.data)]
        else:
            blocks = [_fenced(str(call.arguments.get("code", ""))) for call in message.calls]
        yield Message("assistant", paragraphs(message.text, *blocks))
        results = list(itertools.islice(rest, len(message.calls)))
        text = "\n\n".join(f"{'Error' if result.failed else 'Output'}:\n{result.text.rstrip()}" for result in results)
        yield Message("user", text, images=tuple(image for result in results for image in result.images))


def _fenced(code: str, language: str = "python") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def _code_that_worked(messages: Sequence[Message], tool: str) -> list[str]:
    """Return the code of the last round, if it ran without an error and nothing has been said since."""
    results = list(itertools.takewhile(lambda message: message.role == "tool", reversed(messages)))
    if not results or any(result.failed for result in results):
        return []
    calls = messages[-len(results) - 1].calls
    return [str(call.arguments.get("code", "")) for call in calls if call.name == tool]


def _may_be_cut_short(reply: Reply) -> bool:
    """Return whether the server may have stopped at a fence that was only part of an answer."""
    is_open = any(not block.is_closed for block in blocks_in(reply.text))
    return not reply.truncated and (is_open or reply.text.rstrip().endswith(":"))


def _as_call(reply: Reply, block: CodeBlock, terms: CodeBlocks, profile: Profile) -> Reply:
    """Return the reply up to its block. What follows was written before any result, so it is dropped."""
    if not block.is_python:
        fault = f"Nothing ran: that block is {block.language}, and only Python runs here. Write it in a python block."
        call = CallRequest("", terms.tool, {"code": block.code}, fault)
    elif not block.code:
        call = CallRequest("", terms.tool, {"code": ""}, "Nothing ran: that block is empty. Put the code in it.")
    else:
        call = CallRequest("", terms.tool, terms.arguments_for(block.code))
    return dataclasses.replace(
        reply,
        text=block.prose.strip(),
        calls=(call,),
        truncated=reply.truncated and not block.is_closed,
        opaque=Opaque(_WRITTEN_AS_BLOCK, id(profile), _fenced(block.code, block.language or "python")),
    )


class _Stream:
    """Passes on a reply as it comes: its prose as text, and its block as a call's arguments."""

    def __init__(self, finder: BlockFinder, request: Request, on_text: OnText, start: str) -> None:
        assert request.code_blocks is not None
        self._finder, self._on_text, self._start = finder, on_text, start
        self._tool, self._on_arguments = request.code_blocks.tool, request.on_arguments
        self._written = ""
        self._prose_shown = 0
        self._code_shown: int | None = None

    def feed(self, text: str, *, reasoning: bool = False) -> None:
        if reasoning or not text:
            return self._on_text(text, reasoning=reasoning)
        self._written += text
        if self._start.startswith(self._written):  # a server may repeat the start that it was given
            return self._on_text("")
        whole = self._start + self._written.removeprefix(self._start)
        undecided = _MAY_BE_A_FENCE.search(whole, whole.rfind("\n") + 1)
        settled = whole[: undecided.start()] if undecided else whole
        block = self._finder.find(settled)
        prose = block.prose if block else _before_open_block(settled)
        self._on_text(prose[self._prose_shown :] if prose.strip() else "")
        self._prose_shown = max(self._prose_shown, len(prose) if prose.strip() else 0)
        if block:
            self._show_code(block.body)

    def _show_code(self, code: str) -> None:
        opening = '{"code": "' if self._code_shown is None else ""
        shown = self._code_shown or 0
        if piece := opening + json.dumps(code[shown:])[1:-1]:
            self._on_arguments(0, self._tool, piece)
        self._code_shown = max(shown, len(code))


def _before_open_block(text: str) -> str:
    """Return the text up to a block that is still being written, and so may yet prove to be a call."""
    return next((block.prose for block in blocks_in(text) if not block.is_closed), text)
