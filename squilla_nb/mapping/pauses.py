"""Keeps track of when a map waits, so that its progress says so and its speed leaves that time out."""

import contextlib
import time
from collections.abc import Callable, Iterator


class Pauses:
    """A map's pauses, which may overlap. `on_change` is called when the first begins and when the last ends."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        self._on_change = on_change
        self._open = 0
        self._since = 0.0
        self.seconds = 0.0  # of those that have ended

    @property
    def is_paused(self) -> bool:
        return self._open > 0

    def begin(self) -> None:
        self._open += 1
        if self._open == 1:
            self._since = time.monotonic()
            self._on_change()

    def end(self) -> None:
        self._open -= 1
        if not self._open:
            self.seconds += time.monotonic() - self._since
            self._on_change()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.begin()
        try:
            yield
        finally:
            self.end()
