"""Slows a whole map when its server says that there are too many requests."""

import contextlib
import time

from ..engine.interfaces import ActiveRequest, Send
from ..engine.turn_context import TurnContext
from ..features import retries
from ..runtime.scopes import first
from ..runtime.slots import Slots
from ..types import events
from ..types.errors import ModelError
from ..types.model import Reply, Request
from .pauses import Pauses

_SHOWN_PAUSE = 2.0  # seconds from which a wait is shown as a pause
MOST_EXCUSED = 10  # 429s that one request may get without using a retry; enough to halve any map down to one


class RateLimiter:
    """A request wrapper that, on a 429, pauses all requests and halves the number in flight, which then grows back.

    It runs inside the retry wrapper. Only requests sent since the last cut change the limit, so a burst of 429s cuts
    it once, and answers that were already on their way don't undo the cut.
    """

    def __init__(self, most: int, pauses: Pauses) -> None:
        self._pauses = pauses
        self._most = most
        self._window = float(most)
        self._slots = Slots(most)
        self._paused_until = 0.0
        self._cuts = 0

    @property
    def at_once(self) -> int:
        return self._slots.count

    async def __call__(self, run: ActiveRequest, send: Send, asked: Request) -> Reply:
        while True:
            await self._admit(run.turn)
            cuts_before, can_slow_down = self._cuts, self.at_once > 1
            try:
                reply = await send(asked)
                if self._cuts == cuts_before:
                    self._resize(self._window + 1 / self._window)
                return reply
            except ModelError as error:
                if error.status != 429 or not error.retryable:
                    raise
                pause = retries.FIRST_BACKOFF if error.retry_after is None else error.retry_after
                self._slow_down(min(pause, retries.LONGEST_RETRY_AFTER), cuts_before)
                # While the map can still slow down, try again here, without using one of the item's retries.
                may_retry = run.turn.config.max_retries and pause <= retries.LONGEST_RETRY_AFTER
                if not (can_slow_down and may_retry and run.attempts <= MOST_EXCUSED):
                    raise
            finally:
                self._slots.release()
            run.turn.emit(events.RetryScheduled(run.attempts + 1, pause))

    async def _admit(self, turn: TurnContext) -> None:
        with turn.activity.held():
            while True:
                await self._slots.acquire(turn.scope)
                if (pause := self._paused_until - time.monotonic()) <= 0:
                    return
                self._slots.release()  # there may be fewer slots by the end of the pause
                with self._pauses.paused() if pause >= _SHOWN_PAUSE else contextlib.nullcontext():
                    await first(turn.scope, timeout=pause)
                turn.scope.check()

    def _slow_down(self, pause: float, cuts_before: int) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + pause)
        if self._cuts == cuts_before:
            self._cuts += 1
            self._resize(self._window / 2)

    def _resize(self, window: float) -> None:
        self._window = min(max(window, 1), self._most)
        self._slots.resize(int(self._window))
