"""What the wire protocols share: a request's body, JSON that is encoded once, and a call's arguments."""

import contextlib
import hashlib
import json
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from ..text import encodable, one_line
from ..types import portable_schema
from ..types.errors import ModelError
from ..types.limits import within_limits
from ..types.messages import CallRequest, Image, Message, Opaque, Usage
from ..types.model import Exchange, Request
from . import http, loose_json

# Takes a message, the opaque data that this model left on it, and whether all before it is unchanged since.
Encode = Callable[[Message, Any, bool], bytes]


_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def dumps(value: Any) -> bytes:
    return _to_json(value).encode("utf-8", "replace")


def items(values: Sequence[Any]) -> bytes:
    """Encode the values as a JSON list without its brackets."""
    return dumps(values)[1:-1]


def _merged(ours: Any, theirs: Any) -> Any:
    """Merge the user's fields over ours. Objects merge, lists join, and null takes a field out."""
    if isinstance(ours, dict) and isinstance(theirs, Mapping):
        both = ours | {name: _merged(ours.get(name), value) for name, value in theirs.items()}
        return {name: value for name, value in both.items() if value is not None}
    return ours + theirs if isinstance(ours, list) and isinstance(theirs, list) else theirs


@dataclass
class Target:
    """One model at one address. It remembers its last request, most of which the next one repeats."""

    client: httpx.AsyncClient
    endpoint: http.Endpoint
    model: str
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    sign: Callable[[bytes], Awaitable[http.Endpoint]] | None = None  # gives the endpoint with a body's credentials
    last_history: "EncodedHistory | None" = None
    exchange: Exchange | None = None

    async def stream(
        self,
        fields: dict[str, Any],
        name: str,
        encoded: list[bytes],
        on_event: Callable[[dict[str, Any]], bool | None],
    ) -> bool:
        """Send these fields, and under `name` a list whose items are encoded already."""
        rest = dumps(_merged(fields, self.extra_body))[1:]
        parts = encoded.copy() or [b""]  # the ends go onto the first and last item, so the whole is copied only once
        parts[0] = b'{"%s":[%s' % (name.encode(), parts[0])
        parts[-1] += b"]%s%s" % (b"," if len(rest) > 1 else b"", rest)
        body = b",".join(parts)
        if self.exchange:
            return await self.exchange(self, body, on_event)
        if self.sign:
            self.endpoint = await self.sign(body)
        return await http.stream(self.client, self.endpoint, body, on_event)

    def answer_schema(self, request: Request, *field: str) -> dict[str, Any] | None:
        """Return the schema for the server to enforce, unless the user's extra_body sets the field at this path."""
        given: Any = self.extra_body
        for name in field:
            if not isinstance(given, Mapping) or name not in given:
                return portable_schema.for_answer(request.answer_schema)
            given = given[name]
        return None

    def broken(self, how: str = "the stream ended early") -> ModelError:
        return http.broken(self.endpoint, how)


class EncodedHistory:
    """A request's messages, each encoded only once. It tracks whether a provider's signed data is still valid."""

    def __init__(self, target: Target, request: Request, tools: Any, encode: Encode) -> None:
        self._origin = f"{target.endpoint.url} {target.model}"
        self._preamble, self._messages = (request.system, tools), list(request.messages)
        self._style = style = (request.quirks, request.shared_start)  # what else an encoding depends on
        last, target.last_history = target.last_history, self
        self.encoded: list[bytes] = []
        self.has_images = False
        is_alike = last and (last._preamble, last._style) == (self._preamble, style)
        if last and is_alike and self._messages[: len(last._messages)] == last._messages:
            self._prefix: int = last._prefix
            self.encoded, self.has_images = last.encoded.copy(), last.has_images
        else:
            self._prefix = hash(dumps(self._preamble))
        for message in self._messages[len(self.encoded) :]:
            own = message.opaque if message.opaque and message.opaque.origin == self._origin else None
            intact = own is not None and own.prefix == self._prefix
            if (data := message.encoded.get(key := (self._origin, intact, style))) is None:
                data = message.encoded[key] = encode(message, own and own.data, intact)
            self._prefix = hash((self._prefix, data))
            self.encoded.append(data)
            self.has_images |= bool(message.images)

    def __iter__(self) -> Iterator[tuple[Message, bytes]]:
        return zip(self._messages, self.encoded, strict=True)

    def grouped(self, group_of: Mapping[str, str], roles: Mapping[str, str], field: str) -> list[bytes]:
        """Return the messages with neighbours of one group merged, for protocols whose messages are lists of parts."""
        groups: list[tuple[str, list[bytes]]] = []
        for message, data in self:
            if not groups or groups[-1][0] != group_of[message.role]:
                groups.append((group_of[message.role], []))
            groups[-1][1].append(data)
        return [
            b'{"role":"%s","%s":[%s]}' % (roles[group].encode(), field.encode(), b",".join(parts))
            for group, parts in groups
        ]

    def opaque(self, data: Any) -> Opaque | None:
        """Wrap a reply's provider data as an Opaque that is tied to this model and these messages."""
        return Opaque(self._origin, self._prefix, data) if data else None


@contextlib.contextmanager
def counted_if_lost(request: Request, so_far: Callable[[], tuple[Usage | None, str | None]]) -> Iterator[None]:
    """If the block raises or is stopped, report the usage and the model that the server has given so far."""
    try:
        yield
    except BaseException:
        request.on_lost_reply(*so_far())
        raise


def shared_and_own(request: Request, message: Message) -> tuple[str, str] | None:
    """Split an item's prompt into the start that a map's items share, and the rest. Any other message gives None."""
    if not (cut := request.shared_start) or message is not request.messages[0]:
        return None
    shared, own = message.text[:cut], message.text[cut:]
    return (shared, own) if shared.strip() and own.strip() else None


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def portable(name: str | None, limit: int = 40) -> str:
    """Return a call's id or tool name in a form that every provider accepts."""
    name = name or ""
    if re.fullmatch(r"[\w-]+", name, re.ASCII) and len(name) <= limit:
        return name
    return f"{re.sub(r'[^A-Za-z0-9]', '_', name)[: limit - 9]}_{hashlib.sha256(dumps(name)).hexdigest()[:8]}"


def refusal(why: object) -> ModelError:
    return ModelError(
        f"The model refused ({one_line(str(why), 200).rstrip('.')}). Reword the prompt, or try another model.",
        lasting=True,
    )


def call_from(call_id: str | None, name: str | None, arguments: str) -> CallRequest:
    """Parse a call. Unreadable arguments are replaced by {}, and `fault` tells the model what was wrong."""
    call_id, name = call_id or "", encodable(name or "unnamed")
    try:
        value = loose_json.loads(arguments.strip() or "{}")
        if isinstance(value, str):  # encoded twice
            value = loose_json.loads(value)
        if "\\ud" in arguments.lower() or not arguments.isascii():
            value = json.loads(encodable(json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        return CallRequest(
            call_id, name, {}, f"The arguments are not valid JSON ({error}): {one_line(arguments, 200)}."
        )
    if value is not None and not isinstance(value, dict):
        return CallRequest(call_id, name, {}, f"The arguments are not a JSON object: {one_line(arguments, 200)}.")
    return within_limits(CallRequest(call_id, name, value or {}))
