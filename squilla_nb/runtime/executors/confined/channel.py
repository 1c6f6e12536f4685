"""The one way out of a confined copy: lines of JSON on a pipe. Whatever they say is only data."""

import json
import os
import threading
from typing import Any, NoReturn

from ....types.messages import Display
from ...output import Output


class PipeToKernel:
    """The copy's end of the pipe."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._lock = threading.RLock()

    def send(self, kind: str, *values: Any) -> None:
        data = memoryview(json.dumps([kind, *values], default=str).encode() + b"\n")
        with self._lock:
            while data:
                data = data[os.write(self._pipe, data) :]

    def end(self, kind: str, *values: Any) -> NoReturn:
        """Send the last message, and end the copy. None of the kernel's exit handlers runs."""
        try:
            self.send(kind, *values)
        finally:
            os._exit(0)


class SentOutput(Output):
    """A call's output in the copy. It keeps nothing, and passes all on to the real one as it comes."""

    def __init__(self, channel: PipeToKernel) -> None:
        super().__init__(swallows=True)
        self._channel = channel
        self._display_ids: set[str | None] = set()

    def write(self, text: str) -> None:
        if text:
            self._channel.send("print", text)

    def display(self, display: Display, display_id: str | None = None) -> None:
        self._display_ids |= {display_id} - {None}
        self._channel.send("display", dict(display.data), dict(display.metadata), display.words, display_id or "")

    def has_display(self, display_id: str | None) -> bool:
        return display_id in self._display_ids

    def clear_displays(self) -> None:
        self._display_ids.clear()
        self._channel.send("clear")
