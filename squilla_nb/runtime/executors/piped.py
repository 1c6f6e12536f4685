"""A child process that we exchange lines of text with, as MCP servers and outside agents expect."""

import asyncio
import contextlib
import functools
import queue
import subprocess
import threading
from collections.abc import Mapping, Sequence

from ..scopes import call_in, first
from .children import Child

MAX_LINE = 50_000_000  # characters. A program that sends a longer message is ended
_ERRORS_KEPT = 2_000  # characters


class PipedChild(Child):
    """Create it on the loop that will receive its lines. Raises OSError if the program can't be started."""

    def __init__(self, argv: Sequence[str], *, cwd: str | None = None, env: Mapping[str, str] | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        self._received: asyncio.Queue[str | None] = asyncio.Queue()
        self._unfinished: list[str] = []
        self._unfinished_size = 0
        self._to_send: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._errors = ""
        super().__init__(argv, self._split, on_errors=self._keep_errors, stdin=subprocess.PIPE, cwd=cwd, env=env)
        threading.Thread(target=self._write, name="squilla-child", daemon=True).start()
        self.exited.subscribe(self._finish)

    def send(self, line: str) -> None:
        """Queue a line for the program. If that has ended, the line is dropped."""
        self._to_send.put(line.encode("utf-8", "replace") + b"\n")

    async def receive(self) -> str | None:
        """Return the next line that the program prints, or None once it has exited."""
        if (line := await self._received.get()) is None:
            self._received.put_nowait(None)
        return line

    def last_words(self) -> str:
        """Return the last line that the program wrote to its standard error."""
        return self._errors.strip().rpartition("\n")[2]

    async def close(self, patience: float) -> None:
        """Close the program's input, give it `patience` seconds to exit, and end whatever is left."""
        self._to_send.put(b"")
        try:
            await first(self.exited, timeout=patience)
        finally:
            await self.end()

    def _split(self, text: str) -> None:
        if self._unfinished_size > MAX_LINE:
            return
        *ends, rest = text.split("\n")
        for end in ends:
            self._deliver("".join([*self._unfinished, end]).removesuffix("\r"))
            self._unfinished.clear()
            self._unfinished_size = 0
        self._unfinished.append(rest)
        self._unfinished_size += len(rest)
        if self._unfinished_size > MAX_LINE:
            self._unfinished.clear()
            self._keep_errors(f"\n[It was ended, as one message passed the limit of {MAX_LINE:,} characters.]")
            call_in(self._loop, self.kill)

    def _keep_errors(self, text: str) -> None:
        self._errors = (self._errors + text)[-_ERRORS_KEPT:]

    def _finish(self) -> None:
        if rest := "".join(self._unfinished):
            self._deliver(rest)
        self._deliver(None)
        self._to_send.put(b"")

    def _deliver(self, line: str | None) -> None:
        call_in(self._loop, functools.partial(self._received.put_nowait, line))

    def _write(self) -> None:
        pipe = self._tree.process.stdin
        assert pipe is not None
        with contextlib.suppress(OSError), pipe:
            while data := memoryview(self._to_send.get()):
                while data:
                    data = data[pipe.write(data) :]
