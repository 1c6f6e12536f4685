"""Follows a confined copy from the kernel's side: reads its messages, holds it to its limits, and ends it."""

import codecs
import contextlib
import json
import os
import select
import shutil
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from ....types.errors import ToolError
from ....types.messages import Display
from ...memory import free_memory
from ...output import Output
from ...scopes import Latch
from ..children import exit_description
from . import health
from .terms import MOST_BYTES, MOST_WRITES, Deadlock, Obstacle, Refusal

_TICK = 0.01  # seconds between two looks for a stop
_CHECK = 0.05  # seconds between two looks at its health
_STILL_CHECKS = 3  # in a row at which it must seem deadlocked
_LAST_RESERVE = 0.2  # of the memory that it may add; with less free, it is ended


@dataclass(frozen=True)
class Listener:
    """Who gets what a copy sends. `screen` returns what may be shown of a display, or raises Obstacle."""

    output: Output
    screen: Callable[[Display], Display]
    on_note: Callable[[str], object]


@dataclass(frozen=True)
class Fork:
    """A running copy, with the kernel's ends of its pipes."""

    pid: int
    messages: int
    raw_output: int
    folder: str
    memory: int  # bytes that it may add
    seconds: float


class Supervisor:
    """`done` is set once the copy has been killed, and `text` or `error` is known. Its thread then clears up."""

    def __init__(self, fork: Fork, listener: Listener, stop: Latch) -> None:
        self.done = Latch()
        self.text: str | None = None
        self.error: Exception | None = None
        self._fork, self._listener, self._stop = fork, listener, stop
        self._began = time.monotonic()
        self._memory_at_fork = health.own_memory(os.getpid())
        self._unfinished = bytearray()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._bytes = self._writes = self._still = 0
        self._is_reaped = False

    def start(self) -> None:
        try:
            threading.Thread(target=self._run, name="squilla-child", daemon=True).start()
        except RuntimeError:
            self._end()
            raise

    def _run(self) -> None:
        try:
            self._follow()
        except Exception as error:
            self.error = error
        finally:
            self._end()

    def _follow(self) -> None:
        fork, pipes, check_at = self._fork, select.poll(), self._began + _CHECK
        pipes.register(fork.raw_output, select.POLLIN)
        pipes.register(fork.messages, select.POLLIN)
        while self.text is None and not self._stop.is_set:
            ready = dict(pipes.poll(1000 * _TICK))
            if fork.raw_output in ready and (data := self._read(fork.raw_output)):
                self._listener.output.workers.write(self._decoder.decode(data))
            elif fork.raw_output in ready:
                pipes.unregister(fork.raw_output)
            if fork.messages in ready:
                self._take_messages()
            if self.text is None and time.monotonic() >= check_at:
                self._check_health()
                check_at = time.monotonic() + _CHECK

    def _read(self, pipe: int) -> bytes:
        data = os.read(pipe, 1 << 16)
        self._bytes += len(data)
        self._still = 0
        if self._bytes > MOST_BYTES or self._writes > MOST_WRITES:
            limit = f"{MOST_BYTES // 10**6} MB or {MOST_WRITES:,} pieces"
            raise ToolError(f"The code was ended, as its output passed {limit}. Show less.")
        return data

    def _take_messages(self) -> None:
        if not (data := self._read(self._fork.messages)):
            raise ToolError(f"The code crashed ({exit_description(self._kill_and_reap())}). The kernel is unharmed.")
        self._unfinished += data
        if b"\n" in data:
            *lines, self._unfinished = self._unfinished.split(b"\n")
            self._writes += len(lines)
            for line in lines:
                self._take(_parsed(line))

    def _take(self, message: object) -> None:
        listener = self._listener
        match message:
            case ["print", str(text)]:
                listener.output.write(text)
            case ["display", dict(data), dict(metadata), str(words), str(display_id)]:
                listener.output.display(listener.screen(Display(data, metadata, words)), display_id)
            case ["clear"]:
                listener.output.clear_displays()
            case ["note", str(note)]:
                listener.on_note(note)
            case ["returned", str(text)]:
                self.text = text
            case ["raised", str(text)]:
                raise ToolError(text)
            case ["refused", str(kind), str(text), str(path)]:
                raise Refusal(kind, text, path)
            case ["unconfined", str(text)]:
                raise Obstacle(f"could not be confined ({text})")
            case _:
                raise ToolError("The code was ended, as it wrote to a descriptor that is not its own.")

    def _check_health(self) -> None:
        fork = self._fork
        if time.monotonic() - self._began > fork.seconds:
            raise ToolError(f"The code was ended, as it ran for more than {fork.seconds:g} s.")
        # A page that it shares and then changes adds nothing to its own count, but leaves less free.
        has_grown = health.own_memory(fork.pid) - self._memory_at_fork > fork.memory
        if has_grown or free_memory() < fork.memory * _LAST_RESERVE:
            raise ToolError(f"The code was ended for lack of memory: it may take {fork.memory / 10**6:,.0f} MB.")
        self._still = self._still + 1 if health.is_deadlocked(fork.pid) else 0
        if self._still >= _STILL_CHECKS:
            raise Deadlock("waits for one of the kernel's threads, which a copy lacks")

    def _kill(self) -> None:
        if not self._is_reaped:  # or its id may be another process's by now
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._fork.pid, signal.SIGKILL)

    def _kill_and_reap(self) -> int | None:
        self._kill()
        if self._is_reaped:
            return None
        self._is_reaped = True
        with contextlib.suppress(ChildProcessError):  # the user's code may reap every child
            return os.waitstatus_to_exitcode(os.waitpid(self._fork.pid, 0)[1])
        return None

    def _end(self) -> None:
        self._kill()
        self.done.set()  # freeing a large process takes a while, and nobody need wait for that
        os.close(self._fork.messages)
        os.close(self._fork.raw_output)
        self._kill_and_reap()
        shutil.rmtree(self._fork.folder, ignore_errors=True)


def _parsed(line: bytes | bytearray) -> object:
    try:
        return json.loads(line, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None
