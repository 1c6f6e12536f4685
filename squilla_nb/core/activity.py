"""The activity clock, its watchdog, and the heartbeat of a running call."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from .control import Scope, Stop
from .errors import Stalled


class Activity:
    """When the turn last showed life."""

    def __init__(self) -> None:
        self._stamped = time.monotonic()
        self._holds = 0

    def stamp(self) -> None:
        self._stamped = time.monotonic()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Count the whole block as activity: we know what it waits for."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self.stamp()

    @contextlib.contextmanager
    def watched(self, timeout: float, scope: Scope) -> Iterator[None]:
        """Stop the scope after `timeout` seconds without activity."""

        def look() -> float:
            quiet = 0 if self._holds else time.monotonic() - self._stamped
            if quiet >= timeout:
                advice = "Try again, or raise inactivity_timeout."
                scope.stop(Stop(f"The model sent nothing for {timeout:g} s. {advice}", Stalled))
                return timeout
            return timeout - quiet

        with repeating(timeout, look):
            yield


@contextlib.contextmanager
def repeating(delay: float, action: Callable[[], float | None]) -> Iterator[None]:
    """Run an action after a delay, and again after each delay that it returns, until the block ends."""
    loop = asyncio.get_running_loop()

    timer: asyncio.TimerHandle

    def fire() -> None:
        nonlocal timer
        if (again := action()) is not None:
            timer = loop.call_later(again, fire)

    timer = loop.call_later(delay, fire)
    try:
        yield
    finally:
        timer.cancel()
