"""The agents that are connected, and their calls. `serving/kernel_connection.py` is the other end."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...providers.acp import mcp_json
from ...runtime.private_socket import Peer
from ...runtime.scopes import Scope, Stop
from ...text import encodable, one_line
from ...types import events
from ...types.messages import CallRequest, Result

VERSION = 1
_EXPIRED = Stop("it expired, as the agent had stopped waiting for it")
_OTHER_VERSION = (
    '"squilla mcp" and the kernel have different versions. Register the command that "%squilla serve" shows.'
)
_numbers = itertools.count(1)


@dataclass(eq=False)
class ServedCall:
    """An agent's call. Stopping `scope` ends it, whether or not it has begun."""

    client: "Client"
    number: int  # the agent's
    request: CallRequest
    scope: Scope
    is_running: bool = False
    is_watched: bool = True
    _has_begun: bool = False

    def hear(self, event: events.Event) -> None:
        """Follow the call's progress, and tell the agent."""
        if isinstance(event, events.ToolStarted):
            self._has_begun = self.is_running = True
            state = "is running"
        elif isinstance(event, events.ToolWaiting):
            asks = event.reason.endswith("for approval")
            self.is_running = self._has_begun and not asks
            state = "waits for the user's approval in the notebook" if asks else event.reason or "is running"
        else:
            return
        self.client.peer.send(kind="state", id=self.number, state=state)
        self.expire_if_forgotten()

    def expire_if_forgotten(self) -> None:
        if not (self.is_watched or self.is_running):
            self.scope.stop(_EXPIRED)

    def answer(self, result: Result) -> None:
        if self.client.calls.pop(self.number, None):
            self.client.peer.send(kind="result", id=self.number, result=mcp_json.answer(result))


class Client:
    """One `squilla mcp`. Its calls end with its connection."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.name = ""  # as it calls itself, once it has
        self.calls: dict[int, ServedCall] = {}  # those that it has no answer to
        self.seen: dict[str, str] = {}  # by id, the cells' sources that it has been given whole
        self.news: list[str] = []  # what it is told with its next result
        self._tools: list[dict[str, Any]] = []

    def listen(self, on_call: Callable[[ServedCall], object]) -> None:
        """Take its messages until it goes."""
        for message in self.peer.messages():
            match message:
                case {"kind": "hello", "version": version, "client": str(name)} if version == VERSION:
                    self.name = one_line(encodable(name), 40) or "An agent"
                    self.peer.send(kind="tools", tools=self._tools)
                case {"kind": "hello"}:
                    self.dismiss(_OTHER_VERSION)
                case {"kind": "call", "id": int(number), "name": str(name), "arguments": dict(arguments)}:
                    request = CallRequest(f"served_{next(_numbers)}", name, arguments)
                    self.calls[number] = call = ServedCall(self, number, request, Scope())
                    on_call(call)
                case {"kind": "stop", "id": int(number)} if stopped := self.calls.get(number):
                    stopped.scope.stop(Stop("The agent stopped this call."))
                case {"kind": "watched" | "unwatched" as kind, "id": int(number)} if known := self.calls.get(number):
                    known.is_watched = kind == "watched"
                    known.expire_if_forgotten()
        for call in list(self.calls.values()):
            call.scope.stop(Stop("The agent has disconnected."))

    def offer(self, tools: list[dict[str, Any]]) -> None:
        if tools != self._tools:
            self._tools = tools
            if self.name:
                self.peer.send(kind="tools", tools=tools)

    def dismiss(self, reason: str) -> None:
        self.peer.send(kind="goodbye", reason=reason)
        self.peer.close()
