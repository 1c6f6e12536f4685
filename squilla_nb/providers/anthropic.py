"""Anthropic's Messages protocol."""

import functools
import json
import re
from typing import Any

from ..types.messages import CallRequest, Image, Message, Usage
from ..types.model import OnArguments, OnText, Reply, Request
from . import http, wire
from .quirks.profile import Quirk

HEADERS = {"anthropic-version": "2023-06-01"}
MAX_TOKENS, SHORT_MAX_TOKENS = 64_000, 16_000  # thinking counts towards them
ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_CACHED = {"type": "ephemeral"}
_SIGNED = ("thinking", "redacted_thinking")
_UNFINISHED = ("max_tokens", "model_context_window_exceeded", "pause_turn")


def url_for(base_url: str, _: str) -> str:
    return http.join(base_url, "/messages")


async def reply(target: wire.Target, request: Request, on_text: OnText) -> Reply:
    tools = [{"name": t.name, "description": t.description, "input_schema": t.portable_schema} for t in request.tools]
    schema = target.answer_schema(request, "output_config", "format")
    output = {"effort": request.effort, "format": schema and {"type": "json_schema", "schema": schema}}
    system: Any = request.system
    if system and request.shared_start == 0:
        system = [{"type": "text", "text": system, "cache_control": _CACHED}]
    # The mark on the whole request caches up to its end. An item without tools has no later request to use that.
    is_cached_whole = Quirk.NO_CACHE_MARKS not in request.quirks and (request.shared_start is None or tools)
    fields = {
        "model": target.model,
        "max_tokens": SHORT_MAX_TOKENS if Quirk.SHORT_REPLIES in request.quirks else MAX_TOKENS,
        "stream": True,
        "cache_control": _CACHED if is_cached_whole else None,
        "system": system or None,
        "output_config": {name: value for name, value in output.items() if value} or None,
        "tools": tools or None,
        "tool_choice": {"type": "none"} if tools and not request.may_call else None,
    }
    history = wire.EncodedHistory(target, request, tools, functools.partial(_encode, request))
    roles = {"user": "user", "tool": "user", "assistant": "assistant"}
    reader = _MessageReader(on_text, request.on_arguments)
    with wire.counted_if_lost(request, lambda: (reader.usage(), reader.model)):
        if not await target.stream(fields, "messages", history.grouped(roles, roles, "content"), reader.read):
            raise target.broken()
        if reader.stop_reason == "refusal":
            raise wire.refusal(reader.explanation or "no reason was given")
        if reader.stop_reason == "schema_enforcement_failed":
            raise target.broken("the model's call did not fit its schema")
    blocks, calls = reader.finish()
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    truncated = reader.stop_reason in _UNFINISHED
    return Reply(text, calls, reader.stop_reason, reader.usage(), truncated, history.opaque(blocks), reader.model)


def _parts(text: str, images: tuple[Image, ...]) -> list[dict[str, Any]]:
    sources = [{"type": "base64", "media_type": image.media_type, "data": image.base64} for image in images]
    words = [{"type": "text", "text": text}] if text.strip() else []  # blank text is refused
    return [*words, *({"type": "image", "source": source} for source in sources)]


def _encode(request: Request, message: Message, blocks: Any, intact: bool) -> bytes:
    if split := wire.shared_and_own(request, message):
        shared = {"type": "text", "text": split[0], "cache_control": _CACHED}
        return wire.items([shared, *_parts(split[1], message.images)])
    if message.role == "tool":
        is_error = message.failed and not message.images  # an error may hold only text
        text = message.text if is_error == message.failed else f"[The call failed.]\n{message.text}"
        result = {"type": "tool_result", "tool_use_id": wire.portable(message.call_id), "is_error": is_error}
        return wire.dumps(result | {"content": _parts(text, message.images)})
    uses = [
        {
            "type": "tool_use",
            "id": wire.portable(call.id),
            "name": wire.portable(call.name, 64),
            "input": call.arguments,
        }
        for call in message.calls
    ]
    if not blocks:
        return wire.items([*_parts(message.text, message.images), *uses])
    remaining = iter(uses)
    kept = (block | next(remaining) if block["type"] == "tool_use" else block for block in blocks)
    return wire.items(
        [block for block in kept if intact or block["type"] not in _SIGNED if block.get("text", ".").strip()]
    )


class _MessageReader:
    def __init__(self, on_text: OnText, on_arguments: OnArguments) -> None:
        self.stop_reason: str | None = None
        self.explanation: str | None = None
        self.model: str | None = None
        self._on_text, self._on_arguments = on_text, on_arguments
        self._call_positions: dict[int, int] = {}  # by block
        self._blocks: dict[int, dict[str, Any]] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._usage: dict[str, Any] = {}

    def read(self, event: dict[str, Any]) -> bool:
        kind, delta = event.get("type"), event.get("delta") or {}
        if kind == "content_block_delta":
            if citation := delta.get("citation"):
                block = self._blocks[event["index"]]
                block["citations"] = [*(block.get("citations") or ()), citation]
            for name in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                self._pieces.setdefault((event["index"], name), []).append(delta[name])
                if name == "partial_json":
                    self._show_arguments(event["index"], delta[name])
            self._on_text(delta.get("text") or delta.get("thinking") or "", reasoning="thinking" in delta)
        elif kind == "content_block_start":
            self._blocks[event["index"]] = block = event["content_block"]
            if block.get("type") == "tool_use":
                self._call_positions[event["index"]] = len(self._call_positions)
                self._show_arguments(event["index"], "")
            self._on_text(block.get("text") or "")
        elif kind in ("message_start", "message_delta"):
            about = event.get("message") or event
            self.model = about.get("model") or self.model
            self._usage |= {name: count for name, count in (about.get("usage") or {}).items() if count is not None}
            self.stop_reason = delta.get("stop_reason") or self.stop_reason
            self.explanation = (delta.get("stop_details") or {}).get("explanation") or self.explanation
        return kind == "message_stop"

    def _show_arguments(self, index: int, text: str) -> None:
        if index in self._call_positions:  # and not a call that the server runs itself
            self._on_arguments(self._call_positions[index], self._blocks[index].get("name") or "", text)

    def finish(self) -> tuple[list[dict[str, Any]], tuple[CallRequest, ...]]:
        """Return the content blocks to send back in later requests, and the tool calls among them."""
        calls = []
        for (index, name), pieces in self._pieces.items():
            self._blocks[index][name] = (self._blocks[index].get(name) or "") + "".join(pieces)
        for block in self._blocks.values():
            if block["type"].endswith("tool_use"):
                arguments = block.pop("partial_json", "") or json.dumps(block.get("input") or {})
                call = wire.call_from(block.get("id"), block.get("name"), arguments)
                block["input"] = call.arguments
                calls += [call] if block["type"] == "tool_use" else []  # the others ran on the server
        unsigned = [
            index for index, block in self._blocks.items() if block["type"] == "thinking" and not block.get("signature")
        ]
        return [block for index, block in self._blocks.items() if index not in unsigned], tuple(calls)

    def usage(self) -> Usage | None:
        if not self._usage:
            return None
        read, written = (self._usage.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
        return Usage(
            self._usage.get("input_tokens", 0) + read + written, self._usage.get("output_tokens", 0), read, written
        )
