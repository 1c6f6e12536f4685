"""Runs child processes that can be killed with all their descendants, and that never outlive us."""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from ... import _system
from ..scopes import Latch, Scope, first
from .job import GRACE

_POLL = 0.01  # seconds
_MOST_IN_A_PIPE = 16  # reads


class Child:
    """A command in a process tree of its own, so that the kernel's interrupt spares it and we choose how it ends.

    `on_output` is called on another thread with what it prints, errors included unless there is an `on_errors`.
    `exited` is set when the command has ended and its output is read; `gone`, when all that it started has too.
    """

    def __init__(
        self,
        argv: Sequence[str],
        on_output: Callable[[str], object],
        *,
        on_errors: Callable[[str], object] | None = None,
        stdin: int | IO[bytes] = subprocess.DEVNULL,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.exited, self.gone = Latch(), Latch()
        self.left_behind: list[int] = []
        self._tree = _system.ProcessTree(argv, stdin=stdin, errors_apart=on_errors is not None, cwd=cwd, env=env)
        pipes = ((self._tree.process.stdout, on_output), (self._tree.process.stderr, on_errors))
        self._pipes = {pipe.fileno(): _Pipe(pipe, on_text) for pipe, on_text in pipes if pipe and on_text}
        threading.Thread(target=self._follow, name="squilla-child", daemon=True).start()

    @property
    def returncode(self) -> int | None:
        return self._tree.process.returncode

    def kill(self) -> None:
        """Kill all that the command started, without waiting."""
        self._signal(self._tree.kill)

    async def end(self) -> None:
        """Terminate, then kill, all that the command started. Cancelling this does not cut it short."""
        cancelled = None
        for send in (self._tree.terminate, self._tree.kill):
            self._signal(send)
            until = time.monotonic() + GRACE
            while not self.gone.is_set and time.monotonic() < until:
                try:
                    await first(self.gone, timeout=until - time.monotonic())
                except asyncio.CancelledError as error:
                    cancelled = error
        if cancelled:
            raise cancelled

    async def wait(self, scope: Scope) -> bool:
        """Wait for the command to exit. If the wait is stopped or cancelled first, end it and return False."""
        try:
            await first(self.exited, scope)
        finally:
            if not (exited := self.exited.is_set):
                await self.end()
        return exited

    def _signal(self, send: Callable[[], None]) -> None:
        if not self.gone.is_set:  # or its id may belong to another process by now
            send()

    def _follow(self) -> None:
        while self._tree.process.poll() is None:
            self._read(_POLL)
        for _ in range(_MOST_IN_A_PIPE):  # a process left behind may write without end
            if not self._read(0):
                break
        for pipe in self._pipes.values():
            pipe.stop_listening()
        self.left_behind = survivors = self._tree.survivors()
        if survivors:
            self.exited.set()
        pause = _POLL
        while survivors:
            self._read(pause)  # or they would block once the pipe is full
            pause = min(pause * 1.2, 0.1)
            survivors = self._tree.survivors()
        for pipe in self._pipes.values():
            pipe.file.close()
        self._tree.close()
        self.gone.set()
        self.exited.set()

    def _read(self, timeout: float) -> bool:
        """Read what is waiting in the pipes, and return whether there was anything."""
        if not (still_open := [number for number, pipe in self._pipes.items() if not pipe.at_end]):
            time.sleep(timeout / 5)
            return False
        ready = _system.readable(still_open, timeout)
        for number in ready:
            self._pipes[number].read()
        return bool(ready)


class _Pipe:
    """One of a child's output streams, passed on as text."""

    def __init__(self, file: IO[bytes], on_text: Callable[[str], object]) -> None:
        self.file, self.at_end = file, False
        self._on_text = on_text
        self._decoder = _system.output_decoder()

    def read(self) -> None:
        data = os.read(self.file.fileno(), 65536)
        self.at_end = not data
        if data:
            self._on_text(self._decoder.decode(data))

    def stop_listening(self) -> None:
        self._on_text(self._decoder.decode(b"", final=True))
        self._on_text = lambda _: None


def exit_description(code: int | None) -> str:
    if code is not None and code < 0:
        with contextlib.suppress(ValueError):
            return f"killed by {signal.Signals(-code).name}"
    return f"exit code {code}"
