"""A first-come, first-served semaphore."""

import asyncio
from collections import deque
from collections.abc import Callable

from .control import Scope, racing


class Slots:
    """Unlike asyncio's, it says when a caller must wait, and the wait races a scope."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._queue: deque[asyncio.Future[None]] = deque()

    async def acquire(self, scope: Scope, on_wait: Callable[[], object]) -> None:
        if self._free:
            self._free -= 1
            return
        ticket: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._queue.append(ticket)
        try:
            on_wait()
            with racing(scope):
                await ticket
        except BaseException:
            if not ticket.cancel() and not ticket.cancelled():  # the slot arrived together with the stop
                self.release()
            raise

    def release(self) -> None:
        while self._queue:
            ticket = self._queue.popleft()
            if not ticket.done():
                ticket.set_result(None)
                return
        self._free += 1
