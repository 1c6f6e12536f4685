"""The Chat Completions protocol, which most servers speak, each in its own way."""

import contextlib
import functools
import json
import os
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from ..core.errors import ModelError, UsageError
from ..core.messages import Image, Message, Opaque, Usage
from ..core.model import Audience, Link, Model, OnText, Reply, Request
from . import http, wire

_OPENAI = "https://api.openai.com/v1"


class ChatModel(Model):
    def __init__(self, name: str, base_url: str | None, api_key: str | None) -> None:
        self._name = name
        self.secret = wire.checked_key(api_key, "api_key")
        openai_url = os.environ.get("OPENAI_BASE_URL") or _OPENAI
        self._base_url = http.checked_url(base_url or openai_url)
        host = http.host_of(self._base_url)
        self._is_openai = host == http.host_of(_OPENAI)
        # OpenAI's key goes only where OpenAI's own client would send it.
        trusted = self._is_openai or self._base_url.rstrip("/") == openai_url.rstrip("/")
        self._key_variable = "OPENAI_API_KEY" if trusted else "SQUILLA_API_KEY"
        if not name and self._is_openai:
            raise UsageError('Name the model, as in "openai-chat:NAME". For your own server, give its base URL too.')
        self.label = name or host

    def _key(self) -> str | None:
        return self.secret or wire.checked_key(os.environ.get(self._key_variable), self._key_variable)

    def missing(self) -> str | None:
        if self._is_openai and not self._key():
            return 'No OPENAI_API_KEY is set. Set it, give your own server\'s base URL, or run "%squilla model local".'
        return None

    @contextlib.asynccontextmanager
    async def connect(self, audience: Audience) -> AsyncIterator[Link]:
        if missing := self.missing():
            raise ModelError(missing)
        key = self._key()
        source = "api_key" if self.secret else self._key_variable
        advice = f"Check the key in {source}." if key else f"It wants a key: set {source}."
        endpoint = chat_endpoint(self._base_url, key, advice)
        async with http.client_for(self._base_url) as client:
            yield Link(
                self.label, functools.partial(chat, client, endpoint, {"model": self._name} if self._name else {})
            )


def chat_endpoint(base_url: str, key: str | None, key_advice: str, **headers: str) -> http.Endpoint:
    if key:
        headers["Authorization"] = f"Bearer {key}"
    return http.Endpoint(http.join(base_url, "/chat/completions"), key_advice, headers, key)


async def chat(
    client: httpx.AsyncClient, endpoint: http.Endpoint, fields: Mapping[str, Any], request: Request, on_text: OnText
) -> Reply:
    """Make one attempt. `fields` are added to the request's body."""
    tools = [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
        for t in request.tools
    ]
    body: dict[str, Any] = {"stream": True, "stream_options": {"include_usage": True}, **fields}
    if tools:
        body |= {"tools": tools} if request.may_call else {"tools": tools, "tool_choice": "none"}
    origin = f"chat {endpoint.url} {fields.get('model')}"
    history = wire.History(origin, wire.dumps([request.system, tools]), _encode)
    items = [wire.dumps({"role": "system", "content": request.system})] if request.system else []
    images: list[Image] = []
    for message, data in history.encoded(request.messages):
        if images and message.role != "tool":
            items.append(_images_from_tools(images))
        items.append(data)
        if message.role == "tool":
            images += message.images
    if images:
        items.append(_images_from_tools(images))

    reader = _Reader(on_text)
    done = await http.stream(client, endpoint, wire.with_list(body, "messages", items), reader.read)
    if not done and reader.finish_reason is None:
        raise http.broken(endpoint, "the stream ended early")
    if reader.finish_reason == "error":
        raise http.broken(endpoint, "the server reported an error")
    return reader.reply(origin, history.prefix)


def _content(text: str, images: tuple[Image, ...] | list[Image]) -> Any:
    urls = [f"data:{image.media_type};base64,{image.base64}" for image in images]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"type": "text", "text": text}, *parts] if parts else text


def _images_from_tools(images: list[Image]) -> bytes:
    """A tool message takes only text, so its images follow the last result. This empties the list."""
    data = wire.dumps({"role": "user", "content": _content("[The images from the results above.]", images)})
    images.clear()
    return data


def _encode(message: Message, opaque: Any) -> bytes:
    if message.role == "tool":
        return wire.dumps({"role": "tool", "tool_call_id": message.call_id, "content": message.text})
    item: dict[str, Any] = {"role": message.role, "content": _content(message.text, message.images)}
    fields, extras = opaque or ({}, [None] * len(message.calls))
    if message.calls:
        item["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": wire.dumps(call.arguments).decode()},
                **({"extra_content": extra} if extra else {}),
            }
            for call, extra in zip(message.calls, extras, strict=True)
        ]
    return wire.dumps(item | fields)


@dataclass
class _Fragments:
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


class _Reader:
    """Gathers a reply from its chunks."""

    def __init__(self, on_text: OnText) -> None:
        self.finish_reason: str | None = None
        self._on_text = on_text
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._details: dict[object, dict[str, Any]] = {}
        self._calls: list[_Fragments] = []
        self._by_index: dict[object, _Fragments] = {}
        self._by_id: dict[str, _Fragments] = {}
        self._usage: Usage | None = None

    def read(self, chunk: dict[str, Any]) -> None:
        usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage")
        if usage and usage.get("prompt_tokens") is not None:
            self._usage = Usage(usage["prompt_tokens"], usage.get("completion_tokens") or 0)
        text = ""
        for choice in (chunk.get("choices") or ())[:1]:
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            delta = choice.get("delta") or choice.get("message") or {}
            text = delta.get("content") or delta.get("refusal") or ""
            if isinstance(text, list):
                text = "".join(part.get("text", "") for part in text if part.get("type") == "text")
            if reasoning := delta.get("reasoning_content"):
                self._reasoning.append(reasoning)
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
            self._calls.append(call := _Fragments(call_id))
        self._by_index[index] = self._by_id[call_id] = call
        call.id, call.name = call.id or call_id, call.name or name or ""
        call.arguments.append(arguments)
        call.extra = fragment.get("extra_content") or call.extra

    def reply(self, origin: str, prefix: int) -> Reply:
        calls = tuple(wire.call_from(call.id, call.name, "".join(call.arguments)) for call in self._calls)
        fields: dict[str, Any] = {"reasoning_details": list(self._details.values())} if self._details else {}
        if self._reasoning and calls:
            fields["reasoning_content"] = "".join(self._reasoning)
        extras = [call.extra for call in self._calls]
        # Servers refuse a call whose reasoning_content or extra_content is missing, whatever came before it.
        opaque = Opaque(origin, prefix if self._details else None, (fields, extras)) if fields or any(extras) else None
        truncated = self.finish_reason in ("length", "content_filter")
        return Reply("".join(self._text), calls, self.finish_reason, self._usage, truncated, opaque)
