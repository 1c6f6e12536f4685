"""Takes a page's messages. Each has an id, and is acted on once however often it arrives."""

import threading
from collections.abc import Callable
from typing import Any

from ... import _private


class Inbox:
    """Passes each of a comm's messages to `act` once. That may be on any thread, even while a cell holds the kernel."""

    def __init__(self, act: Callable[[dict[str, Any]], object]) -> None:
        self._act, self._seen, self._lock = act, set[str](), threading.Lock()

    def listen(self, comm: Any) -> bool:
        """Take this comm's messages. Return whether they arrive while the kernel is busy."""
        comm.on_msg(lambda message: self._take(message["content"].get("data")))
        return _private.on_early_message(comm, self._take)

    def _take(self, data: object) -> None:
        content = data.get("content") if isinstance(data, dict) else None
        if not isinstance(content, dict) or not isinstance(id := content.get("id"), str):
            return
        with self._lock:
            is_new = id not in self._seen
            self._seen.add(id)
        if is_new:
            self._act(content)
