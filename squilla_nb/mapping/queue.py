"""Decides which of a map's items is asked next, and when. It is where a map waits out a server's outage."""

import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable

from ..engine.turn_context import TurnContext
from ..features import retries
from ..runtime.scopes import Latch, Stop, first
from ..types.errors import ModelError
from .pauses import Pauses

UNATTENDED_PATIENCE = 600.0  # seconds of outage after which a map gives up, when nobody could stop it
LONGEST_PAUSE = 15.0  # seconds between two tries, unless the server asks for more
_OUTAGE_AT = 3  # items that fail with no sign that the server works


class Queue:
    """Hands out items' positions to a map's workers.

    An item that has used up its retries is parked, since either it or the server may be at fault. When several are,
    the map pauses and tries one item at a time. Once the server answers, the parked items are asked again.
    `suspects` are the items that failed in this way in an earlier run, and so are no sign of an outage.
    """

    def __init__(
        self,
        positions: Iterable[int],
        suspects: Iterable[int],
        context: TurnContext,
        pauses: Pauses,
        patience: float | None,
    ) -> None:
        self.pending = deque(positions)
        self._pauses = pauses
        self._context, self._patience = context, patience
        self._in_flight = 0
        self._changed = Latch()
        self._held_for: str | None = None
        self._is_shuffled = False

        self._parked: dict[int, Callable[[], object]] = {}  # each with the function that makes its failure final
        self._had_second_try: set[int] = set(suspects)
        self._signs_of_outage = 0
        self._last_parked = self._last_good_start = float("-inf")
        self._down_since: float | None = None
        self._is_paused = False
        self._pause = 0.0
        self._last_error = ModelError("")

    async def next(self, may_start: Callable[[], bool], server_works: Callable[[], Awaitable[bool]]) -> int | None:
        """Wait until an item may be asked, and return its position, or None at the end. Call `done` after each.

        `server_works` makes a request that no item's fault can fail.
        """
        scope = self._context.scope
        while may_start() and not scope.is_set:
            if self.pending and self._down_since is None and self._held_for is None:
                self._in_flight += 1
                return self.pending.popleft()
            if self._in_flight:
                await first(self._changed, scope)
            elif self._held_for and self.pending:
                scope.stop(Stop(self._held_for, ModelError))
            elif self._down_since is not None:
                self._in_flight += 1
                if (position := await self._probe(time.monotonic() - self._down_since, server_works)) is not None:
                    return position
                self.done()
            else:
                self.fail_parked()
                break
        return None

    def done(self) -> None:
        self._in_flight -= 1
        if not self._in_flight or (self.pending and self._down_since is None and self._held_for is None):
            changed, self._changed = self._changed, Latch()
            changed.set()

    def hold(self, reason: str) -> None:
        """Start no more items, and stop the map for this reason unless one of those in flight is answered."""
        self._held_for = reason

    def try_elsewhere(self, size_of: Callable[[int], int]) -> None:
        """Go on with the shortest item, or the next time far from here, as neighbours tend to share a fault."""
        if self.pending and not self._is_shuffled:
            self.pending.rotate(-self.pending.index(min(self.pending, key=size_of)))
        else:
            self.pending.rotate(-round(0.382 * len(self.pending)))  # the golden section, which spreads evenly
        self._is_shuffled = True

    def answered(self) -> None:
        self._held_for = None
        if self._is_shuffled:
            self.pending, self._is_shuffled = deque(sorted(self.pending)), False

    def server_worked(self, began: float) -> None:
        """Note that the server dealt with an item that began at this time, and decide on the parked ones."""
        self._last_good_start = max(self._last_good_start, began)
        if began < self._last_parked or not self._parked:  # that says nothing of how the server is now
            return
        if self._down_since is not None and self._is_paused:
            self._is_paused = False
            self._pauses.end()
            self._context.notice(f"The server answered again after {time.monotonic() - self._down_since:.0f} s.")
        for position in list(self._parked):
            if self._down_since is not None or position not in self._had_second_try:
                del self._parked[position]
                self._try_again(position)
        self.fail_parked()
        self._down_since, self._held_for, self._signs_of_outage, self._pause = None, None, 0, 0

    def can_wait_out(self, error: BaseException | None) -> bool:
        """Return whether an error may pass. A server that has never been reached is more likely a wrong address."""
        if not (isinstance(error, ModelError) and error.retryable and self._context.config.max_retries):
            return False
        return error.status is not None or self._last_good_start > float("-inf")

    def park(self, position: int, began: float, error: ModelError, fail: Callable[[], object]) -> None:
        """Put aside an item that failed for a reason that may pass. `fail` is called if it is not asked again."""
        others_work = self._last_good_start >= began
        if error.status == 429:  # never the item's fault
            self._had_second_try.discard(position)
        if others_work and position not in self._had_second_try:
            return self._try_again(position)
        self._parked[position], self._last_error, self._last_parked = fail, error, time.monotonic()
        self._signs_of_outage += position not in self._had_second_try
        if self._signs_of_outage >= _OUTAGE_AT and self._down_since is None:
            self._down_since = time.monotonic()
            if self.pending:
                self._begin_pause()

    def _begin_pause(self) -> None:
        self._is_paused = True
        self._pauses.begin()
        until = "you stop it" if self._patience is None else f"{self._patience / 60:g} minutes have passed"
        self._context.notice(f"The map paused, to wait until the server answers or {until}. {self._last_error}")

    def _try_again(self, position: int) -> None:
        self._had_second_try.add(position)
        self.pending.append(position)

    def fail_parked(self) -> None:
        """Make the parked items' failures final."""
        while self._parked:
            self._parked.pop(next(iter(self._parked)))()

    async def _probe(self, down_for: float, server_works: Callable[[], Awaitable[bool]]) -> int | None:
        """Wait, and return an item to try the server with.

        One that has failed already would prove nothing. If no other is left, try the server here, and return None.
        """
        if self._is_paused and not await self._waited(down_for):
            return None
        if self.pending:
            return self.pending.popleft()
        began = time.monotonic()
        # A small request may well pass a rate limit that the items don't.
        if self._last_error.status == 429 and self._is_paused:
            del self._parked[position := next(iter(self._parked))]
            return position
        if self._last_error.status != 429 and await server_works():
            self.server_worked(began)
        elif not self._is_paused:
            self._begin_pause()
        return None

    async def _waited(self, down_for: float) -> bool:
        """Wait until the next try is due, and return True. Past its patience, stop the map."""
        context, error = self._context, self._last_error
        self._pause = min(max(2 * self._pause, 2 * retries.FIRST_BACKOFF), LONGEST_PAUSE)
        pause = max(self._pause, error.retry_after or 0)
        if self._patience is not None and down_for + pause > self._patience:
            self._parked.clear()  # the server failed, and they didn't
            waited = f"The map gave up, as it waits at most {self._patience / 60:g} minutes for a server."
            context.scope.stop(Stop(f"{waited} {error} Run it again to go on.", ModelError))
            return False
        context.notice(f"Paused for {down_for:.0f} s so far. The next try is in {pause:.0f} s", 0)
        await first(context.scope, timeout=pause)
        return not context.scope.is_set
