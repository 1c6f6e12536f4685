"""The objects that wrappers, checks and steps are given, and the types of those functions."""

import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..runtime.context import current_call
from ..runtime.scopes import Scope
from ..types import events
from ..types.messages import Call, CallRequest, CallStatus, Image, Result
from ..types.model import Reply, Request
from ..types.tool import Tool
from .call_output import Rendering
from .turn_context import TurnContext
from .turn_messages import TurnMessages

_TODAYS_RENDERING = Rendering()


class ActiveRequest:
    """A request to the model that is in progress."""

    def __init__(self, turn: TurnContext) -> None:
        self.turn = turn
        self.attempts = 0
        self.purpose = "reply"

    @contextlib.contextmanager
    def made_for(self, purpose: str) -> Iterator[None]:
        """Mark the block's requests as a wrapper's own, such as a summary. Their text is not part of the answer."""
        before, self.attempts, self.purpose = (self.attempts, self.purpose), 0, purpose
        try:
            yield
        finally:
            self.attempts, self.purpose = before


class ActiveCall:
    """A call of a tool that is in progress. `tool` and `values` are set once it has been validated."""

    def __init__(self, turn: TurnContext, request: CallRequest, position: int, tools: Mapping[str, Tool]) -> None:
        self.turn, self.request, self.tools = turn, request, tools
        self.position = position  # in its reply
        self.scope = Scope(turn.scope)
        self.tool: Tool | None = None
        self.values: dict[str, Any] = {}
        self.approved = False  # a check may approve it beforehand
        self.rendering = _TODAYS_RENDERING
        self.remark = ""  # for the model, after the result; no replay compares it
        self.attached: dict[type, Any] = {}  # what one part has learnt of this call, for another

    def set_arguments(self, arguments: dict[str, Any]) -> None:
        """Have the call run, and be recorded, as if the model had given these arguments."""
        assert self.tool is not None
        self.request = dataclasses.replace(self.request, arguments=arguments)
        self.values = self.tool.signature.validate(arguments)

    def emit(self, event: events.Event) -> None:
        self.turn.emit(event, self.request.id)

    def announce_wait(self, reason: str) -> None:
        self.emit(events.ToolWaiting(self.request.name, reason))


def active_call() -> ActiveCall | None:
    """Return the call whose tool is running this code, if there is one."""
    context = current_call()
    return context.call if context and isinstance(context.call, ActiveCall) else None


class Refused(Exception):
    """Raised to end a call with this status and text, before it starts or part-way through."""

    def __init__(self, status: CallStatus, text: str, images: tuple[Image, ...] = ()) -> None:
        super().__init__(text)
        self.result = Result(text, status, images)


class Rerouted(Exception):
    """Raised by a call that has changed nothing, to hand it to another tool. It is approved anew, and runs alone."""

    def __init__(self, tool: Tool, place: str) -> None:
        super().__init__(place)
        self.tool, self.place = tool, place


class EndOfTurn(Exception):
    """Raised by a request wrapper to end the turn with the rounds that it has. Its text says why."""


@dataclass(frozen=True)
class Round:
    """One pass of the loop: a reply, its finished calls, and the tools that were available."""

    reply: Reply
    calls: Sequence[Call]
    tools: Sequence[Tool]


Send = Callable[[Request], Awaitable[Reply]]
RequestWrapper = Callable[[ActiveRequest, Send, Request], Awaitable[Reply]]
Proceed = Callable[[], Awaitable[Result]]
CallWrapper = Callable[[ActiveCall, Proceed], Awaitable[Result]]
KernelWrapper = Callable[[ActiveCall, Callable[[], Any]], Callable[[], Any]]
Router = Callable[[ActiveCall], Tool | None]  # gives the tool that serves a valid call, in place of its own
Step = Callable[[TurnMessages, Round], None]
