"""What the wire protocols share: JSON that is encoded once, and a call's arguments."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..core.errors import UsageError
from ..core.messages import CallRequest, Message
from ..core.text import encodable, one_line


def dumps(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).encode("utf-8", "replace")


def with_list(fields: Mapping[str, Any], name: str, items: Sequence[bytes]) -> bytes:
    """A JSON object of these fields and one list whose items are encoded already."""
    return b"".join([dumps(fields)[:-1], b',"', name.encode(), b'":[', b",".join(items), b"]}"])


class History:
    """Encodes each message once, and returns a provider's opaque data only where it is still valid."""

    def __init__(self, origin: str, preamble: bytes, encode: Callable[[Message, Any], bytes]) -> None:
        self.prefix = hash(preamble)
        self._origin, self._encode = origin, encode

    def encoded(self, messages: Sequence[Message]) -> Iterator[tuple[Message, bytes]]:
        for message in messages:
            opaque = message.opaque
            valid = opaque is not None and opaque.origin == self._origin and opaque.prefix in (None, self.prefix)
            key = self._origin, valid
            if (data := message.encoded.get(key)) is None:
                data = message.encoded[key] = self._encode(message, opaque.data if opaque and valid else None)
            self.prefix = hash((self.prefix, data))
            yield message, data


def call_from(call_id: str, name: str, arguments: str) -> CallRequest:
    """Read a call. Unreadable arguments become a fault for the model to mend, and an empty object in the history."""
    name = name or "unnamed"
    try:
        value = json.loads(arguments.strip() or "{}", strict=False)
        if isinstance(value, str):  # encoded twice
            value = json.loads(value, strict=False)
        if "\\ud" in arguments.lower():
            value = json.loads(encodable(json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        return CallRequest(
            call_id, name, {}, f"The arguments are not valid JSON ({error}): {one_line(arguments, 200)}."
        )
    if value is not None and not isinstance(value, dict):
        return CallRequest(call_id, name, {}, f"The arguments are not a JSON object: {one_line(arguments, 200)}.")
    return CallRequest(call_id, name, value or {})


def checked_key(key: str | None, source: str) -> str | None:
    """A key as a header can carry it. The error never quotes it."""
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{source} holds a line break or another character that no key has. Copy the key again.")
    return key or None
