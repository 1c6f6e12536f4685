"""OpenAI's Responses protocol, with nothing stored on the server."""

import functools
from typing import Any

from ..types.messages import Message, Usage
from ..types.model import OnText, Reply, Request
from . import faults, http, wire

_REASONING = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed")


def url_for(base_url: str, _: str) -> str:
    return http.join(base_url, "/responses")


async def reply(target: wire.Target, request: Request, on_text: OnText) -> Reply:
    tools = [
        {
            "type": "function",
            "name": t.name,
            "description": t.description,
            "parameters": t.portable_schema,
            "strict": False,
        }
        for t in request.tools
    ]
    schema = target.answer_schema(request, "text", "format") or {}
    answer_format = {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}
    # Instructions can't carry a cache mark, but a message can.
    marks_system = bool(request.system) and request.shared_start == 0
    opening = [wire.dumps({"role": "developer", "content": [_marked(request.system)]})] if marks_system else []
    is_marked = marks_system or wire.shared_and_own(request, request.messages[0])
    fields = {
        "model": target.model,
        "stream": True,
        "store": False,
        "instructions": None if marks_system else request.system or None,
        "reasoning": request.effort and {"effort": request.effort},
        "text": {"format": answer_format} if schema.get("type") == "object" else None,
        "prompt_cache_options": {"mode": "explicit"} if is_marked and not tools else None,
        "tools": tools or None,
        "tool_choice": "none" if tools and not request.may_call else None,
    }
    history = wire.EncodedHistory(target, request, tools, functools.partial(_encode, request))
    streamed: list[str] = []
    output: list[dict[str, Any]] = []
    response: dict[str, Any] = {}
    started_calls: dict[object, tuple[int, str]] = {}  # the position and name of each, by its index in the output

    def read(event: dict[str, Any]) -> bool:
        kind = event.get("type")
        if kind == "error":
            raise target.endpoint.fault(None, event, {})
        if kind == "response.output_text.delta":
            streamed.append(event["delta"])
            on_text(event["delta"])
        elif kind == "response.output_item.added" and (event.get("item") or {}).get("type") == "function_call":
            started_calls[event.get("output_index")] = call = (len(started_calls), event["item"].get("name") or "")
            request.on_arguments(*call, "")
            on_text("")
        elif kind == "response.function_call_arguments.delta" and event.get("output_index") in started_calls:
            request.on_arguments(*started_calls[event.get("output_index")], event.get("delta") or "")
            on_text("")
        elif kind == "response.output_item.done":  # the reasoning in ".added" may be partial
            output.append(event["item"])
        elif kind in _ENDS:
            response.update(event["response"], ended_with=kind)
        elif kind != "keepalive":
            on_text(event["delta"] if kind in _REASONING else "", reasoning=True)
        return kind in _ENDS

    with wire.counted_if_lost(request, lambda: (_usage(response), response.get("model"))):
        await target.stream(fields, "input", [*opening, *history.encoded], read)
        if not response:
            raise target.broken()
        if response["ended_with"] == "response.failed":
            raise target.endpoint.fault(None, faults.error_in(response.get("error") or {}), {})
        output = output or response.get("output") or []
        parts = [part for item in output if item["type"] == "message" for part in item.get("content") or ()]
        unfinished = (response.get("incomplete_details") or {}).get("reason")
        for why in [*(part.get("refusal") for part in parts), unfinished == "content_filter" and "content_filter"]:
            if why:
                raise wire.refusal(why)
    if not (text := "".join(streamed)):
        on_text(text := "".join(part.get("text", "") for part in parts))
    made = [item for item in output if item["type"] == "function_call"]
    calls = tuple(wire.call_from(item.get("call_id"), item.get("name"), item.get("arguments") or "") for item in made)
    while output and output[-1]["type"] == "reasoning":  # the server refuses reasoning that nothing follows
        output.pop()
    truncated = response["ended_with"] == "response.incomplete"
    opaque = None if truncated else history.opaque(output)
    return Reply(
        text, calls, unfinished or response.get("status"), _usage(response), truncated, opaque, response.get("model")
    )


def _usage(response: dict[str, Any]) -> Usage | None:
    if not (usage := response.get("usage")):
        return None
    details = usage.get("input_tokens_details") or {}
    cached = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(usage.get("input_tokens") or 0, usage.get("output_tokens") or 0, *cached)


def _marked(text: str) -> dict[str, Any]:
    return {"type": "input_text", "text": text, "prompt_cache_breakpoint": {"mode": "explicit"}}


def _content(message: Message, split: tuple[str, str] | None = None) -> Any:
    images = [{"type": "input_image", "image_url": wire.data_url(image), "detail": "auto"} for image in message.images]
    if split:
        return [_marked(split[0]), {"type": "input_text", "text": split[1]}, *images]
    return [{"type": "input_text", "text": message.text}, *images] if images else message.text


def _encode(request: Request, message: Message, output: Any, intact: bool) -> bytes:
    if message.role == "tool":
        return wire.dumps(
            {"type": "function_call_output", "call_id": wire.portable(message.call_id), "output": _content(message)}
        )
    calls = [
        {
            "type": "function_call",
            "call_id": wire.portable(call.id),
            "name": wire.portable(call.name, 64),
            "arguments": wire.dumps(call.arguments).decode(),
        }
        for call in message.calls
    ]
    reasoning = [item for item in output or () if item["type"] == "reasoning"]
    if intact and reasoning and all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        remaining = iter(calls)
        return wire.items([item | next(remaining) if item["type"] == "function_call" else item for item in output])
    # Without its reasoning, an item must not keep the id that ties it to that reasoning.
    phases = [{"phase": item["phase"]} for item in output or () if item.get("phase")]
    content = _content(message, wire.shared_and_own(request, message))
    said = {"type": "message", "role": message.role, "content": content, **(phases[-1] if phases else {})}
    return wire.items([said, *calls] if message.text.strip() else calls)
