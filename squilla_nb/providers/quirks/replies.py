"""Repairs one reply: takes out its thinking, finds calls in its text, and repairs each call."""

import dataclasses

from ...types.limits import ReplySize
from ...types.messages import Opaque
from ...types.model import Ask, OnText, Reply, Request
from . import mending
from .profile import Profile
from .requests import WRITTEN_AS_TEXT
from .text_calls import CallFinder, ProseFilter
from .thinking import Splitter


async def repair_replies(profile: Profile, ask: Ask, request: Request, on_text: OnText) -> Reply:
    """Ask the model, and return its reply with the thinking removed and the calls extracted and repaired."""
    closer = profile.form.closer if profile.invents_results and request.tools else ""
    if not closer:
        return await _read(profile, ask, request, on_text)
    reply = await _read(profile, ask, dataclasses.replace(request, stop=closer), on_text)
    last_part = reply.text.rpartition(closer)[2]
    if reply.calls or not any(opener in last_part for opener in profile.form.openers):
        return reply
    # The server may have stopped at a call that was only quoted, and so cut the answer short.
    request.on_lost_reply(reply.usage, reply.model)
    unshown = dataclasses.replace(request, on_arguments=lambda index, name, text: None)
    return await _read(profile, ask, unshown, lambda text, *, reasoning=False: on_text(""))


async def _read(profile: Profile, ask: Ask, request: Request, on_text: OnText) -> Reply:
    tools = request.runnable or request.tools
    answer_has_a_name = "name" in str(request.answer_schema) and "arguments" in str(request.answer_schema)
    finder = CallFinder(tools, bare=not answer_has_a_name)
    show = ProseFilter(finder, on_text).feed if tools else on_text
    splitter = Splitter(show, lambda text: on_text(text, reasoning=True), profile.starts_in_thought)
    size = ReplySize()  # the turn counts only what is shown, and the filters may hold text back

    def on_piece(text: str, *, reasoning: bool = False) -> None:
        size.add(text)
        if reasoning or not text:
            on_text(text, reasoning=reasoning)
        else:
            splitter.feed(text)

    reply = await ask(request, on_piece)
    splitter.finish(truncated=reply.truncated)
    reply = _without_thinking(profile, reply)
    if tools:
        reply = _with_calls_from_text(profile, reply, finder)
    if reply.calls:
        return dataclasses.replace(reply, calls=tuple(mending.repair_call(call, tools) for call in reply.calls))
    if request.answer_schema is not None:
        return dataclasses.replace(reply, text=mending.repair_answer(reply.text, dict(request.answer_schema)))
    return reply


def _without_thinking(profile: Profile, reply: Reply) -> Reply:
    """Return the reply without its thinking. The whole text is split again, as not all of it may have streamed."""
    splitter = Splitter(lambda text: None, lambda text: None, profile.starts_in_thought and reply.truncated)
    splitter.feed(reply.text)
    answer = splitter.finish(truncated=reply.truncated)
    if not reply.truncated:
        profile.starts_in_thought = splitter.opened_by_template
    return reply if answer == reply.text else dataclasses.replace(reply, text=answer)


def _with_calls_from_text(profile: Profile, reply: Reply, finder: CallFinder) -> Reply:
    if (found := finder.find(reply.text, profile.form)) is None:
        return reply
    prose = found.prose.strip()
    if reply.calls:  # the server has read them too, and left the text in
        return dataclasses.replace(reply, text=prose)
    profile.form, profile.wrote_call_as_text = found.form, True
    profile.invents_results |= bool(found.made_up)
    return dataclasses.replace(
        reply,
        text=prose,
        calls=found.calls,
        truncated=reply.truncated and not found.made_up,
        opaque=Opaque(WRITTEN_AS_TEXT, id(profile), found.written),
    )
