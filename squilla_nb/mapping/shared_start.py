"""Has a provider's prompt cache hold the start that a map's items share."""

import dataclasses
import re
from collections.abc import Callable, Sequence

from ..engine.interfaces import ActiveRequest, Send
from ..runtime.scopes import Latch, first
from ..types.messages import Message
from ..types.model import Reply, Request
from ..types.transcript import estimate
from .rows import common_start

LEAST_TOKENS = 400  # by our estimate; providers cache nothing under 512 of theirs
LONGEST_WARM_UP = 30.0  # seconds
_TOO_LATE = "The items share a long text that comes after the item. Put it first, and a prompt cache can hold it."


class SharedStart:
    """A request wrapper that marks the shared start. One item goes first, or all those in flight would pay to write it.

    `preamble` is what every request holds before its prompt: the system prompt and the tools.
    """

    def __init__(self, preamble: str, messages: Sequence[Message], mask: Callable[[str], str]) -> None:
        texts = [message.text for message in messages] if len(messages) > 1 else []
        common = common_start(texts)
        start = mask(common[: len(common) - len(re.split(r"\s", common[-2_000:])[-1])])  # it ends between words
        if not start.strip() or any(len(text.rstrip()) <= len(start) for text in texts):
            start = ""
        self.is_cached = bool(texts) and estimate(preamble + start) >= LEAST_TOKENS
        end = common_start([text[:-4_000:-1] for text in texts[:200]])
        self.advice = _TOO_LATE if not self.is_cached and estimate(end) >= LEAST_TOKENS else None
        self._length = len(start)
        self._is_warm = False
        self._warming: Latch | None = None

    def marked(self, request: Request) -> Request:
        return dataclasses.replace(request, shared_start=self._length) if self.is_cached else request

    async def __call__(self, run: ActiveRequest, send: Send, request: Request) -> Reply:
        if not self.is_cached:
            return await send(request)
        request = self.marked(request)
        while not self._is_warm and (warming := self._warming):
            with run.turn.activity.held():
                await first(warming, run.turn.scope, timeout=LONGEST_WARM_UP)
            run.turn.scope.check()
            self._is_warm |= not warming.is_set
        if self._is_warm:
            return await send(request)
        self._warming = ended = Latch()
        try:
            reply = await send(request)
            self._is_warm = True
            return reply
        finally:  # after a failure, the next item goes alone
            self._warming = None
            ended.set()
