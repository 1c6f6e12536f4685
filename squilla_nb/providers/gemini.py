"""Google's generateContent protocol."""

import json
from typing import Any
from urllib.parse import quote

from ..types.messages import INVENTED_ID, Image, Message, Usage
from ..types.model import OnText, Reply, Request
from . import http, wire

MAX_CONTINUATIONS = 16  # of one reply. The server ends each request after 65,536 tokens
_UNSIGNED = "skip_thought_signature_validator"  # Google's placeholder, for a call that this model did not sign
_UNFINISHED = ("MAX_TOKENS", "CONTINUATION")
_BAD_CALLS = (
    "MALFORMED_FUNCTION_CALL",
    "UNEXPECTED_TOOL_CALL",
    "MALFORMED_RESPONSE",
    "MISSING_THOUGHT_SIGNATURE",
    "OTHER",
)


def url_for(base_url: str, model: str) -> str:
    url = http.join(base_url, f"/models/{quote(model.removeprefix('models/'), safe='')}:streamGenerateContent")
    return f"{url}{'&' if '?' in url else '?'}alt=sse"


async def reply(target: wire.Target, request: Request, on_text: OnText) -> Reply:
    tools = [
        {"name": t.name, "description": t.description, "parametersJsonSchema": t.portable_schema} for t in request.tools
    ]
    generation: dict[str, Any] = {}
    if request.effort:
        generation["thinkingConfig"] = {"thinkingLevel": "XHIGH" if request.effort == "max" else request.effort.upper()}
    if schema := target.answer_schema(request, "generationConfig", "responseMimeType"):
        generation |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
    fields = {
        "generationConfig": generation or None,
        "systemInstruction": {"parts": [{"text": request.system}]} if request.system else None,
        "tools": [{"functionDeclarations": tools}] if tools else None,
        "toolConfig": {"functionCallingConfig": {"mode": "NONE"}} if tools and not request.may_call else None,
    }
    history = wire.EncodedHistory(target, request, tools, _encode)
    groups = {role: role for role in ("user", "tool", "assistant")}
    contents = history.grouped(groups, {"user": "user", "tool": "user", "assistant": "model"}, "parts")
    parts: list[dict[str, Any]] = []
    latest: dict[str, Any] = {}

    def read(event: dict[str, Any]) -> None:
        candidate = (event.get("candidates") or [{}])[0]
        latest.update(event, **candidate)
        if blocked := (event.get("promptFeedback") or {}).get("blockReason"):
            raise wire.refusal(f"the prompt was blocked: {blocked}")
        for part in (candidate.get("content") or {}).get("parts") or ():
            if call := part.get("functionCall"):  # each comes whole
                position = sum("functionCall" in earlier for earlier in parts)
                request.on_arguments(position, call.get("name") or "", json.dumps(call.get("args") or {}))
            parts.append(part)
            on_text(part.get("text") or "", reasoning=bool(part.get("thought")))

    earlier = Usage()  # of the requests that this one continues

    def usage() -> Usage | None:
        return earlier + (_usage(latest) or Usage()) if earlier != Usage() else _usage(latest)

    with wire.counted_if_lost(request, lambda: (usage(), latest.get("modelVersion"))):
        await target.stream(fields, "contents", contents, read)
        for _ in range(0 if request.exchange else MAX_CONTINUATIONS):  # a batch's reply can't be continued
            token = latest.get("continuationToken")
            if latest.get("finishReason") != "CONTINUATION" or token in (None, fields.get("continuationToken")):
                break
            earlier = usage() or Usage()
            latest.clear()
            fields["continuationToken"] = token
            await target.stream(fields, "contents", contents, read)
        if (finish := latest.get("finishReason")) is None:
            raise target.broken()
        if finish in _BAD_CALLS:
            raise target.broken(finish)
        if finish != "STOP" and finish not in _UNFINISHED:
            raise wire.refusal(finish)
    made = [part["functionCall"] for part in parts if "functionCall" in part]
    calls = tuple(wire.call_from(call.get("id"), call.get("name"), json.dumps(call.get("args") or {})) for call in made)
    text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
    signed = (
        [part for part in parts if part != {"text": ""}] if any("thoughtSignature" in part for part in parts) else None
    )
    return Reply(
        text, calls, finish, usage(), finish in _UNFINISHED, history.opaque(signed), latest.get("modelVersion")
    )


def _usage(latest: dict[str, Any]) -> Usage | None:
    if not (usage := latest.get("usageMetadata")):
        return None
    output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    return Usage(usage.get("promptTokenCount", 0), output, usage.get("cachedContentTokenCount", 0))


def _inline(images: tuple[Image, ...]) -> list[dict[str, Any]]:
    return [{"inlineData": {"mimeType": image.media_type, "data": image.base64}} for image in images]


def _named(call_id: str | None, name: str | None) -> dict[str, Any]:
    """Return a call's id and name fields. An id that we made up is left out."""
    given = {} if not call_id or call_id.startswith(INVENTED_ID) else {"id": call_id}
    return {**given, "name": wire.portable(name, 64)}


def _encode(message: Message, parts: Any, intact: bool) -> bytes:
    if message.role == "tool":
        response = _named(message.call_id, message.name) | {
            "response": {"error" if message.failed else "output": message.text}
        }
        return wire.dumps(
            {"functionResponse": response | ({"parts": _inline(message.images)} if message.images else {})}
        )
    calls: list[dict[str, Any]] = [
        {"functionCall": _named(call.id, call.name) | {"args": call.arguments}} for call in message.calls
    ]
    if intact:
        remaining = iter(calls)
        return wire.items([part | next(remaining) if "functionCall" in part else part for part in parts])
    if calls:
        calls[0]["thoughtSignature"] = _UNSIGNED
    return wire.items([*([{"text": message.text}] if message.text.strip() else []), *_inline(message.images), *calls])
