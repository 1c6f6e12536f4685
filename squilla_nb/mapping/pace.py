"""Slows a whole map when its server says that there are too many requests."""

import time

from ..core import request
from ..core.control import first
from ..core.errors import ModelError
from ..core.model import Reply, Request
from ..core.request import RequestRun, Send
from ..core.slots import Slots


class Pace:
    """A wrapper around one attempt. A 429 pauses all and halves the requests in flight, which then grow back."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._window = float(most)
        self._slots = Slots(most)
        self._paused_until = 0.0

    @property
    def at_once(self) -> int:
        return self._slots.count

    async def __call__(self, run: RequestRun, send: Send, asked: Request) -> Reply:
        turn = run.turn
        with turn.activity.held():
            while True:
                await self._slots.acquire(turn.scope)
                if (pause := self._paused_until - time.monotonic()) <= 0:
                    break
                self._slots.release()  # there may be fewer by the end of the pause
                await first(turn.scope, timeout=pause)
                turn.scope.check()
        try:
            reply = await send(asked)
            self._resize(self._window + 1 / self._window)
            return reply
        except ModelError as error:
            if error.status == 429 and error.retryable:
                pause = request.FIRST_BACKOFF if error.retry_after is None else error.retry_after
                self._paused_until = max(self._paused_until, time.monotonic() + min(pause, request.LONGEST_RETRY_AFTER))
                self._resize(self._window / 2)
            raise
        finally:
            self._slots.release()

    def _resize(self, window: float) -> None:
        self._window = min(max(window, 1), self._most)
        self._slots.resize(int(self._window))
