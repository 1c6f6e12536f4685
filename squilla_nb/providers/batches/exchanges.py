"""Takes a request out of the ordinary path before it is sent, and puts its reply back in once a batch has it."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any

from ...types.messages import Usage
from ...types.model import Connection, OnText, Reply, Request
from .. import wire

_OnEvent = Callable[[dict[str, Any]], bool | None]


class _Drafted(Exception):
    def __init__(self, target: wire.Target, body: bytes) -> None:
        self.target = target
        self.body = body


async def _hold_back(target: wire.Target, body: bytes, _: _OnEvent) -> bool:
    raise _Drafted(target, body)


async def drafted(connection: Connection, request: Request) -> tuple[wire.Target, dict[str, Any]]:
    """Return where a request would go and its body, without streaming. Nothing is sent."""
    try:
        await connection.reply(dataclasses.replace(request, exchange=_hold_back), lambda *_, **__: None)
    except _Drafted as draft:
        body = json.loads(draft.body)
        body.pop("stream", None)
        return draft.target, body
    raise AssertionError("a model with a batch service must honour Request.exchange")


class Delivery:
    """A `connection` whose first reply comes from a batch. Any later one, such as a correction, is asked as usual."""

    def __init__(self, ordinary: Connection, events: Sequence[dict[str, Any]]) -> None:
        self._ordinary = ordinary
        self._events = events
        self._is_delivered = False
        self.connection = dataclasses.replace(ordinary, reply=self._reply)
        self.usage: Usage | None = None  # of the first reply
        self.model: str | None = None

    async def _reply(self, request: Request, on_text: OnText) -> Reply:
        if self._is_delivered:
            return await self._ordinary.reply(request, on_text)
        self._is_delivered = True

        def on_lost_reply(usage: Usage | None, model: str | None) -> None:
            self.usage, self.model = usage, model
            request.on_lost_reply(usage, model)

        from_batch = dataclasses.replace(request, exchange=self._read_out, on_lost_reply=on_lost_reply)
        reply = await self._ordinary.reply(from_batch, on_text)
        self.usage, self.model = reply.usage, reply.model
        return reply

    async def _read_out(self, target: wire.Target, body: bytes, on_event: _OnEvent) -> bool:
        return any(map(on_event, self._events))
