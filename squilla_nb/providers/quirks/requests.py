"""Rewrites a request for a server that can't take it as it is. The conversation's own history never changes."""

import dataclasses
import json
from collections.abc import Iterator, Sequence, Set

from ...text import paragraphs
from ...types.errors import ModelError
from ...types.messages import Message
from ...types.model import Ask, Notifier, OnText, Reply, Request
from .forms import CallForm
from .profile import Profile, Quirk, quirks_behind, quirks_tested_by

WRITTEN_AS_TEXT = "text"  # the Opaque.origin of calls that are kept as the model wrote them in its text
_FILLER = Message("assistant", "I have the results.")


async def fit_request(profile: Profile, notifier: Notifier, ask: Ask, request: Request, on_text: OnText) -> Reply:
    """Send the request, rewritten for the server's known quirks. If an error reveals another, retry with that too."""
    quirks = set(profile.quirks)
    while True:
        try:
            reply = await ask(_rewritten(request, profile, quirks), on_text)
            break
        except ModelError as error:
            untried = [quirk for quirk in quirks_behind(error, request, profile) if quirk not in quirks]
            if not untried:
                raise
            quirks.add(untried[0])
    profile.quirks |= quirks  # only now are they known to help
    profile.ruled_out.update(quirks_tested_by(request))
    for quirk in Quirk if profile.quirks != profile.told else ():
        if quirk in quirks - profile.told and (request.tools or quirk not in (Quirk.NO_TOOLS, Quirk.DROPS_CALLS)):
            profile.told.add(quirk)
            notifier.notice(quirk.value)
    return reply


def _rewritten(request: Request, profile: Profile, quirks: Set[Quirk]) -> Request:
    if not quirks and not profile.wrote_call_as_text:
        return request
    system, tools = request.system, request.tools
    messages = list(_with_calls_as_text(request.messages, profile, bool(quirks & {Quirk.NO_TOOLS, Quirk.DROPS_CALLS})))
    if Quirk.NO_TOOLS in quirks and tools:
        system, tools = f"{system}\n\n{_tools_in_words(request, profile.form)}".lstrip(), ()
    if Quirk.NO_SYSTEM_ROLE in quirks and system:
        system, messages[0] = "", dataclasses.replace(messages[0], text=f"{system}\n\n{messages[0].text}")
    return dataclasses.replace(
        request,
        system=system,
        messages=_alternating(messages) if Quirk.ALTERNATES_ROLES in quirks else messages,
        tools=tools,
        stop="" if Quirk.NO_STOP in quirks else request.stop,
        # Held to a schema, a model could not write a call as text.
        answer_schema=None if Quirk.NO_SCHEMA in quirks or (request.tools and not tools) else request.answer_schema,
        shared_start=None if quirks & {Quirk.NO_CACHE_MARKS, Quirk.NO_SYSTEM_ROLE} else request.shared_start,
        quirks=frozenset(quirks),
    )


def _tools_in_words(request: Request, form: CallForm) -> str:
    listed = ({"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in request.tools)
    return "\n".join(
        [
            "You have these tools:\n<tools>",
            *(json.dumps(tool, ensure_ascii=False) for tool in listed),
            "</tools>\nTo call one, write the call in this form, outside any code fence, and end your reply. "
            "Its result comes in the next message.",
            form.write("TOOL_NAME", {"ARGUMENT": "VALUE"}),
        ]
    )


def _as_written(message: Message, profile: Profile) -> str | None:
    """Return a message's calls as this very model wrote them, if it wrote them as text."""
    if not (message.opaque and (message.opaque.origin, message.opaque.prefix) == (WRITTEN_AS_TEXT, id(profile))):
        return None
    return str(message.opaque.data)


def _with_calls_as_text(messages: Sequence[Message], profile: Profile, every_call: bool) -> Iterator[Message]:
    """Turn calls and their results into plain messages: all of them, or those that came as text."""
    form = profile.form
    results: list[Message] = []
    expected = 0
    for message in messages:
        if message.role == "tool" and expected:
            results.append(message)
            if len(results) == expected:
                text = "\n".join(form.result.format(result.text) for result in results)
                yield Message("user", text, images=tuple(image for result in results for image in result.images))
                results, expected = [], 0
        elif message.calls and ((written := _as_written(message, profile)) or every_call):
            calls = written or "\n".join(form.write(call.name, call.arguments) for call in message.calls)
            expected = len(message.calls)
            yield Message("assistant", paragraphs(message.text, calls))
        else:
            yield message


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """Join consecutive user messages, and put a filler reply between a tool result and a user message."""
    tidy: list[Message] = []
    for message in messages:
        last = tidy[-1] if tidy and message.role == "user" else None
        if last and last.role == "user":
            tidy[-1] = Message("user", f"{last.text}\n\n{message.text}", images=last.images + message.images)
        elif last and last.role == "tool":
            tidy += [_FILLER, message]
        else:
            tidy.append(message)
    return tidy
