"""Tells tools what the user wrote, so that they can tell the user's addresses and queries from a model's."""

from collections.abc import Iterable

from ..types import events
from ..types.model import Request
from ..types.tool import Tool
from .turn_context import TurnContext


class GivenText:
    """Passes one turn's prompts, and each later steer, to the tools that want them."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.listeners = [tool.policy.on_given_text for tool in tools if tool.policy.on_given_text]

    def tell(self, text: str) -> None:
        for listener in self.listeners:
            listener(text)

    def watch(self, event: events.Event) -> None:
        if isinstance(event, events.Steered):
            self.tell(event.text)


def pass_on_prompts(turn: TurnContext, request: Request) -> None:
    """At a turn's first request, tell its tools the prompts, unless a model may have written them."""
    if GivenText in turn.attached or not request.tools:
        return
    given = turn.attached[GivenText] = GivenText(request.tools)
    if not given.listeners or _was_started_by_a_call(turn):
        return
    for message in request.messages:
        if message.prompt:
            given.tell(message.prompt)
    turn.watchers.append(given.watch)


def _was_started_by_a_call(turn: TurnContext) -> bool:
    """Return whether the turn is a sub-agent's, or runs inside a tool. A map's item is neither."""
    is_subagent = turn.origin is not None and turn.origin.id in turn.tree.call_ids
    return is_subagent or turn.root.scope.has_parent
