"""Tracks when a turn was last active, stops one that has stalled, and runs repeating timers."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from ..types.errors import Stalled
from .scopes import Scope, Stop


class Activity:
    """Tracks when a turn last made progress."""

    def __init__(self) -> None:
        self._stamped = time.monotonic()
        self._holds = 0

    def stamp(self) -> None:
        self._stamped = time.monotonic()

    def held(self) -> "Activity":
        """Return a context manager whose whole block counts as activity, for a wait whose cause we know."""
        return self

    @contextlib.contextmanager
    def not_held(self) -> Iterator[None]:
        """Suspend the caller's own hold, for a part of its wait that may stall."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def __enter__(self) -> None:
        self._holds += 1

    def __exit__(self, *_: object) -> None:
        self._holds -= 1
        self._stamped = time.monotonic()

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


class repeating:
    """Run an action after a delay, and again after each delay that it returns, until the block ends."""

    __slots__ = ("_action", "_delay", "_timer")

    def __init__(self, delay: float, action: Callable[[], float | None]) -> None:
        self._delay, self._action = delay, action

    def __enter__(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(self._delay, self._fire)

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def _fire(self) -> None:
        if (again := self._action()) is not None:
            self._timer = asyncio.get_running_loop().call_later(again, self._fire)
