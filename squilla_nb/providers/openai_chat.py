"""The Chat Completions protocol, which most servers speak, each in its own way."""

import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..types.messages import Image, Message, Usage
from ..types.model import OnArguments, OnText, Reply, Request
from . import http, wire
from .quirks.profile import Quirk


def url_for(base_url: str, _: str) -> str:
    return http.join(base_url, "/chat/completions")


async def reply(target: wire.Target, request: Request, on_text: OnText) -> Reply:
    tools = [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": t.portable_schema},
        }
        for t in request.tools
    ]
    # Beside tools, many servers refuse a schema, or let it keep the model from making a call.
    schema = {} if tools else target.answer_schema(request, "response_format") or {}
    answer_format = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": True}}
    fields = {
        "model": target.model or None,
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": tools or None,
        "tool_choice": "none" if tools and not request.may_call else None,
        "stop": [request.stop] if request.stop else None,
        "reasoning_effort": request.effort,
        "response_format": answer_format if schema.get("type") == "object" else None,
    }
    mark = target.extra_body.get("cache_control")  # only Claude, through a router, takes marks in this protocol
    history = wire.EncodedHistory(target, request, tools, functools.partial(_encode, request, mark))
    system = [_marked(request.system, mark)] if mark and request.shared_start == 0 else request.system
    items = [wire.dumps({"role": "system", "content": system})] if request.system else []
    items += _with_images(history) if history.has_images else history.encoded
    reader = _ChunkReader(on_text, request.on_arguments)
    with wire.counted_if_lost(request, lambda: (reader.usage, reader.model)):
        if not await target.stream(fields, "messages", items, reader.read) and reader.finish_reason is None:
            raise target.broken()
        if reader.finish_reason == "error":
            raise target.broken("the server reported an error")
        if reader.refusal or reader.finish_reason == "content_filter":
            raise wire.refusal(reader.refusal or reader.finish_reason)
    return reader.reply(history)


def _content(text: str, images: Sequence[Image]) -> Any:
    parts = [{"type": "image_url", "image_url": {"url": wire.data_url(image)}} for image in images]
    return [{"type": "text", "text": text}, *parts] if parts else text


def _marked(text: str, mark: Any) -> dict[str, Any]:
    return {"type": "text", "text": text, "cache_control": mark}


def _with_images(history: wire.EncodedHistory) -> Iterator[bytes]:
    """Yield the encoded messages. A tool message takes only text, so images follow the results in a user message."""
    for are_results, group in itertools.groupby(history, lambda pair: pair[0].role == "tool"):
        messages, encoded = zip(*group, strict=True)
        yield from encoded
        if are_results and (images := [image for message in messages for image in message.images]):
            yield wire.dumps({"role": "user", "content": _content("[The images from the results above.]", images)})


def _id(call_id: str | None) -> str:
    """Return the call id to send. Some models need theirs back, so only an empty or overlong one is changed."""
    return call_id if call_id and len(call_id) <= 40 else wire.portable(call_id)


def _encode(request: Request, mark: Any, message: Message, opaque: Any, intact: bool) -> bytes:
    if message.role == "tool":
        return wire.dumps({"role": "tool", "tool_call_id": _id(message.call_id), "content": message.text})
    item: dict[str, Any] = {"role": message.role, "content": _content(message.text, message.images)}
    if mark and not message.images and (split := wire.shared_and_own(request, message)):
        item["content"] = [_marked(split[0], mark), {"type": "text", "text": split[1]}]
    elif message.calls and not message.text.strip() and Quirk.NO_EMPTY_TEXT in request.quirks:
        del item["content"]
    fields, extras = opaque or ({}, [None] * len(message.calls))
    if not intact:  # earlier messages changed, so drop the signed reasoning; servers still need the other fields
        fields = {name: value for name, value in fields.items() if name != "reasoning_details"}
    if Quirk.WANTS_REASONING in request.quirks and message.role == "assistant":
        fields = {"reasoning_content": ""} | fields
    elif not message.calls:
        fields = {name: value for name, value in fields.items() if name != "reasoning_content"}
    if not message.calls or Quirk.NO_REASONING in request.quirks:
        fields = {name: value for name, value in fields.items() if name != "reasoning"}
    if message.calls:
        item["tool_calls"] = [
            {
                "id": _id(call.id),
                "type": "function",
                "function": {"name": wire.portable(call.name, 64), "arguments": wire.dumps(call.arguments).decode()},
                **({"extra_content": extra} if extra else {}),
            }
            for call, extra in zip(message.calls, extras, strict=True)
        ]
    return wire.dumps(item | fields)


@dataclass
class _Fragments:
    position: int
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None

    def is_whole(self) -> bool:
        try:
            json.loads("".join(self.arguments))
        except ValueError:
            return False
        return True


class _ChunkReader:
    """Gathers a reply from its chunks."""

    def __init__(self, on_text: OnText, on_arguments: OnArguments) -> None:
        self.finish_reason: str | None = None
        self.refusal = ""
        self.model: str | None = None
        self._on_text, self._on_arguments = on_text, on_arguments
        self._text: list[str] = []
        self._reasoning: dict[str, list[str]] = {}  # by the field that this server has it in
        self._details: dict[object, dict[str, Any]] = {}
        self._calls: list[_Fragments] = []
        self._by_index: dict[object, _Fragments] = {}
        self._by_id: dict[str, _Fragments] = {}
        self.usage: Usage | None = None

    def read(self, chunk: dict[str, Any]) -> None:
        usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage")
        if usage and usage.get("prompt_tokens") is not None:
            details, cost = usage.get("prompt_tokens_details") or {}, usage.get("cost")
            read = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
            counts = (
                usage["prompt_tokens"],
                usage.get("completion_tokens") or 0,
                read,
                details.get("cache_write_tokens") or 0,
            )
            self.usage = Usage(*counts, cost=cost if isinstance(cost, int | float) else None)
        self.model = chunk.get("model") or self.model
        text = ""
        for choice in (chunk.get("choices") or ())[:1]:
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            delta = choice.get("delta") or choice.get("message") or {}
            text = delta.get("content") or ""
            self.refusal += delta.get("refusal") or ""
            if isinstance(text, list):
                text = "".join(part.get("text", "") for part in text if part.get("type") == "text")
            name = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
            if isinstance(reasoning := delta.get(name), str) and reasoning:
                self._reasoning.setdefault(name, []).append(reasoning)
                self._on_text(reasoning, reasoning=True)
            for detail in delta.get("reasoning_details") or ():
                self._merge_detail(detail)
            for fragment in delta.get("tool_calls") or ():
                self._add_fragment(fragment)
        self._text.append(text)
        self._on_text(text)

    def _merge_detail(self, detail: dict[str, Any]) -> None:
        merged = self._details.setdefault((detail.get("index"), detail.get("type"), detail.get("id")), {})
        for name, value in detail.items():
            if name in ("text", "summary") and isinstance(value, str):
                merged[name] = merged.get(name, "") + value
            elif value or name not in merged:
                merged[name] = value

    def _add_fragment(self, fragment: dict[str, Any]) -> None:
        function = fragment.get("function") or {}
        call_id, index, name = str(fragment.get("id") or ""), fragment.get("index"), function.get("name")
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)

        latest = self._calls[-1] if self._calls else None
        call = latest if index is None else self._by_index.get(index)
        if call_id and (call is None or call.id not in ("", call_id)):
            call = self._by_id.get(call_id) if index is None or not name else None
        if call is None and not name:
            call = latest
        if call and name and call.name and (name != call.name or (arguments.startswith("{") and call.is_whole())):
            call = None  # whole calls that share an index and an id
        if call is None:
            self._calls.append(call := _Fragments(len(self._calls), call_id))
        self._by_index[index] = self._by_id[call_id] = call
        call.id, call.name = call.id or call_id, call.name or name or ""
        call.arguments.append(arguments)
        call.extra = fragment.get("extra_content") or call.extra
        self._on_arguments(call.position, call.name, arguments)

    def reply(self, history: wire.EncodedHistory) -> Reply:
        calls = tuple(wire.call_from(call.id, call.name, "".join(call.arguments)) for call in self._calls)
        fields: dict[str, Any] = {"reasoning_details": list(self._details.values())} if self._details else {}
        fields |= {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        if self._details:  # they hold the same reasoning, and are signed
            fields.pop("reasoning", None)
        extras = [call.extra for call in self._calls]
        opaque = history.opaque((fields, extras) if fields or any(extras) else None)
        truncated = self.finish_reason == "length"
        return Reply("".join(self._text), calls, self.finish_reason, self.usage, truncated, opaque, self.model)
