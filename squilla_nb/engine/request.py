"""One request to the model, and each of its attempts."""

import asyncio
import dataclasses
import functools
from collections.abc import Sequence

from ..runtime.results import summary
from ..runtime.scopes import Stopped, interruption, racing
from ..text import encodable
from ..types import events
from ..types.cost import priced
from ..types.errors import ModelError
from ..types.limits import ReplySize, within_limits
from ..types.messages import Usage
from ..types.model import Connection, Model, Reply, Request
from .given_text import pass_on_prompts
from .interfaces import ActiveRequest, RequestWrapper, Send
from .turn_context import TurnContext


class RequestRun(ActiveRequest):
    """Sends one request through its wrappers, and reports each attempt as events."""

    def __init__(self, turn: TurnContext, model: Model, connection: Connection) -> None:
        super().__init__(turn)
        self._model, self._connection = model, connection

    async def send(self, request: Request, wrappers: Sequence[RequestWrapper]) -> Reply:
        pass_on_prompts(self.turn, request)
        send: Send = self._attempt
        for wrapper in reversed(wrappers):
            send = functools.partial(wrapper, self, send)
        return await send(request)

    async def _attempt(self, request: Request) -> Reply:
        turn, connection = self.turn, self._connection
        streamed: list[str] = []
        paid: Usage | None = None
        size = ReplySize()

        def count(usage: Usage | None, reported: str | None) -> None:
            nonlocal paid
            if usage:
                usage = priced(usage, self._model, reported, turn.config.prices)
                turn.usage, paid = turn.usage + usage, paid + usage if paid else usage

        def on_text(text: str, *, reasoning: bool = False) -> None:
            turn.activity.stamp()
            size.add(text)
            if not text or self.purpose != "reply":
                pass
            elif reasoning:
                turn.emit(events.ReasoningDelta(encodable(text)))
            else:
                streamed.append(text := encodable(text))
                turn.emit(events.TextDelta(text))
            turn.scope.check()  # a stop must take effect even while buffered chunks remain

        def on_arguments(index: int, name: str, text: str) -> None:
            size.add(text)
            if self.purpose == "reply":
                turn.emit(events.CallDelta(index, encodable(name), encodable(text)))

        system = self._system_with_guidance(request)
        request = dataclasses.replace(request, system=system, on_lost_reply=count, on_arguments=on_arguments)
        turn.scope.check()
        self.attempts += 1
        turn.activity.stamp()
        turn.emit(events.ModelRequestStarted(self.attempts, connection.label, connection.caveat, self.purpose))
        try:
            with racing(turn.scope):
                reply = await connection.reply(request, on_text)
            ReplySize().add(reply.text)  # it may not have streamed
        except (Exception, Stopped, asyncio.CancelledError) as caught:
            error = self._failure(caught)
            if streamed:
                turn.emit(events.TextWithdrawn("".join(streamed)))
            turn.emit(events.ModelResponseFinished(self.attempts, False, turn.mask(str(error)), usage=paid))
            raise error from error.__cause__
        if self.purpose == "reply":
            self._correct_text("".join(streamed), encodable(reply.text))
        count(reply.usage, reply.model)
        turn.emit(events.ModelResponseFinished(self.attempts, True, None, reply.stop_reason, paid, reply.model))
        if reply.calls:
            reply = dataclasses.replace(reply, calls=tuple(map(within_limits, reply.calls)))
        return reply if reply.text.isascii() else dataclasses.replace(reply, text=encodable(reply.text))

    def _system_with_guidance(self, request: Request) -> str:
        guidance = dict.fromkeys(tool.policy.guidance for tool in request.tools if tool.policy.guidance)
        return "\n\n".join(filter(None, [request.system, *map(self.turn.mask, guidance)]))

    def _correct_text(self, streamed: str, final: str) -> None:
        """Emit events so that the streamed text matches the final reply, as part may have been held back or dropped."""
        if streamed.strip() == final.strip():
            return
        if not final.startswith(streamed):
            self.turn.emit(events.TextWithdrawn(streamed))
            streamed = ""
        if rest := final[len(streamed) :]:
            self.turn.emit(events.TextDelta(rest))

    def _failure(self, caught: BaseException) -> Stopped | ModelError:
        if isinstance(caught, asyncio.CancelledError):  # the loop is closing
            self.turn.scope.stop(interruption())
        if stop := self.turn.scope.reason:
            return Stopped(stop)
        if isinstance(caught, ModelError):
            return caught
        error = ModelError(f"The model's reply could not be read ({summary(caught)}). Try again.")
        error.__cause__ = caught
        return error
