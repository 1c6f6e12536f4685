"""A scripted model, for tests and tutorials. Its output is labelled as scripted wherever we show it."""

import asyncio
import contextlib
import json
import re
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from .core.errors import ModelError, UsageError
from .core.messages import CallRequest
from .core.model import Audience, Link, Model, OnText, Reply, Request

__all__ = ["ScriptedModel", "call"]

_Part = str | CallRequest


def call(name: str, /, **arguments: Any) -> CallRequest:
    """A tool call, for a scripted reply."""
    return CallRequest("", name, arguments)


def _text(parts: Sequence[_Part]) -> str:
    return "".join(part for part in parts if isinstance(part, str))


def _calls(parts: Sequence[_Part]) -> tuple[CallRequest, ...]:
    return tuple(part for part in parts if isinstance(part, CallRequest))


class ScriptedModel(Model):
    """Gives these replies in order, whatever it is asked. A reply is a string, or a list of calls and strings."""

    label = "scripted"

    def __init__(self, replies: Iterable[_Part | Sequence[_Part]]) -> None:
        if isinstance(replies, str):
            raise UsageError('ScriptedModel takes a list of replies, as in ScriptedModel(["Hello."]).')
        self._replies: deque[list[Any]] = deque(
            list(reply) if isinstance(reply, list | tuple) else [reply] for reply in replies
        )
        if not all(isinstance(part, _Part) for reply in self._replies for part in reply):
            raise UsageError("Each scripted reply must be a string, or a list of testing.call(...) and strings.")

    def __repr__(self) -> str:
        return f"<ScriptedModel, replies left: {len(self._replies)}>"

    def would_give(self, replies: Sequence[tuple[str, list[tuple[str, Any]]]]) -> bool:
        """An edited script is another model. An empty one replays anything."""
        script = ((_text(parts), [(c.name, c.arguments) for c in _calls(parts)]) for parts in self._replies)
        return all(
            json.dumps(ours, default=repr) == json.dumps(theirs) for ours, theirs in zip(script, replies, strict=False)
        )

    def pass_over(self, count: int) -> None:
        for _ in range(min(count, len(self._replies))):
            self._replies.popleft()

    @contextlib.asynccontextmanager
    async def connect(self, audience: Audience) -> AsyncIterator[Link]:
        yield Link(self.label, self._reply, "Scripted model: these replies were written in advance.")

    async def _reply(self, request: Request, on_text: OnText) -> Reply:
        if not self._replies:
            raise ModelError("The scripted model has no reply left. Add one to its list, or make it again.")
        parts = self._replies.popleft()
        text, calls = _text(parts), _calls(parts)
        for word in re.findall(r"\s*\S+|\s+", text):
            on_text(word)
            await asyncio.sleep(0)
        return Reply(text, calls, "tool_calls" if calls else "stop")
