"""Signals, process trees and the shell on Linux and macOS."""

import asyncio
import codecs
import contextlib
import os
import selectors
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import IO

assert sys.platform != "win32"

LOOPS_HANDLE_SIGNALS = True  # an event loop may read signals from Python's wakeup socket, so that can't be borrowed
SHELL = "bash"  # as the model is told
SHELL_LANGUAGE = "bash"  # as Pygments calls it
SHELL_ENV = {"PAGER": "cat", "GIT_PAGER": "cat"}
_MAX_COMMAND = 100_000  # bytes; Linux refuses an argument that is a little longer

# The watcher reads the child's id, then waits for the pipe to close, which even `kill -9` of this process does.
# No standard command finds a session's members on every system, so Python kills those that left the child's group.
_WATCH = 'read -r id || exit; read -r _; kill -s KILL -- "-$id"; exec "$@" "$id"'
_KILL_SESSION = """import contextlib, os, sys
sys.path.append(sys.argv[1])
import psutil
for pid in psutil.pids():
    with contextlib.suppress(OSError):
        if os.getsid(pid) == int(sys.argv[2]):
            os.kill(pid, 9)"""
# The child sends the id itself before it starts, so there is no moment at which it runs unwatched.
_LAUNCH = 'echo $$ >&2; exec "$@" 2>&1'

_lifelines: set[int] = set()


def interrupt_main_thread() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def allow_waking(on_wake: Callable[..., object]) -> None:
    """Prepare for wake_main_thread(), unless the program has its own use for SIGCONT. Call it on the main thread."""
    if signal.getsignal(signal.SIGCONT) is signal.SIG_DFL:
        signal.signal(signal.SIGCONT, on_wake)


def wake_main_thread(on_wake: Callable[..., object]) -> None:
    """Make the main thread leave a blocking call to run the handlers of the signals that it has missed."""
    if signal.getsignal(signal.SIGCONT) == on_wake:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGCONT)  # it doesn't affect a running process


def new_background_loop() -> asyncio.AbstractEventLoop:
    """Return an event loop for a thread other than the main one."""
    return asyncio.new_event_loop()


def after_fork(action: Callable[[], object]) -> None:
    os.register_at_fork(after_in_child=action)


def _close_lifelines() -> None:
    """Close the watchers' pipes in a forked copy of this process, which would otherwise keep our children alive."""
    while _lifelines:
        os.close(_lifelines.pop())


after_fork(_close_lifelines)


class _Watcher:
    """Kills a process session when we die. It learns which from the first line written to `lifeline`."""

    def __init__(self) -> None:
        import psutil

        kill_session = [sys.executable, "-I", "-S", "-c", _KILL_SESSION, str(Path(psutil.__file__).parents[1])]
        argv, quiet = ["/bin/sh", "-c", _WATCH, "squilla-watcher", *kill_session], subprocess.DEVNULL
        watched, self.lifeline = os.pipe()
        with open(watched, "rb") as stdin:
            try:
                self._process = subprocess.Popen(argv, stdin=stdin, stdout=quiet, stderr=quiet, start_new_session=True)
            except BaseException:
                os.close(self.lifeline)
                raise
        _lifelines.add(self.lifeline)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        _lifelines.discard(self.lifeline)
        os.close(self.lifeline)


class ProcessTree:
    """A command and all that it starts. The kernel's interrupt spares them, and they die with this process.

    Its output is a pipe, which also gets its errors unless `errors_apart` is set. Here the tree is a process session.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        stdin: int | IO[bytes],
        errors_apart: bool,
        cwd: str | None,
        env: Mapping[str, str] | None,
    ) -> None:
        self._known: list[int] = []
        self._watcher = _Watcher()
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._watcher.close)
            self.process = subprocess.Popen(
                argv if errors_apart else ["/bin/sh", "-c", _LAUNCH, "sh", *argv],
                bufsize=0,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if errors_apart else self._watcher.lifeline,
                cwd=cwd,
                env=env,
                start_new_session=True,
            )
            on_failure.pop_all()
        if errors_apart:
            os.write(self._watcher.lifeline, b"%d\n" % self.process.pid)

    def terminate(self) -> None:
        """Ask the processes to end."""
        self._send(signal.SIGTERM)

    def kill(self) -> None:
        self._send(signal.SIGKILL)

    def survivors(self) -> list[int]:
        """Return the ids of processes that still run, and an empty list only if there are none."""
        self._known = [pid for pid in self._known if self._holds(pid)] or self._members()
        return self._known

    def close(self) -> None:
        """Release what watches the tree, once it has no survivors."""
        self._watcher.close()

    def _send(self, number: signal.Signals) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, number)
        for pid in self._members():  # `timeout` and job control start groups of their own
            with contextlib.suppress(OSError):
                if os.getpgid(pid) != self.process.pid:
                    os.kill(pid, number)

    def _members(self) -> list[int]:
        import psutil

        return [pid for pid in psutil.pids() if self._holds(pid)]

    def _holds(self, pid: int) -> bool:
        import psutil

        try:
            return os.getsid(pid) == self.process.pid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except (OSError, psutil.Error):
            return False


def on_terminate(action: Callable[[], object]) -> None:
    """Have this process run the action, rather than end, when its tree is asked to terminate."""
    signal.signal(signal.SIGTERM, lambda *_: action())


def readable(pipes: Collection[int], timeout: float) -> list[int]:
    """Return the pipes that can be read without blocking, waiting at most `timeout` seconds for one."""
    with selectors.DefaultSelector() as selector:
        for pipe in pipes:
            selector.register(pipe, selectors.EVENT_READ)
        return [key.fd for key, _ in selector.select(timeout)]


def output_decoder() -> codecs.IncrementalDecoder:
    """Return a decoder for what a command prints."""
    return codecs.getincrementaldecoder("utf-8")("replace")


def split_command(command: str) -> list[str]:
    """Split a command into its program and arguments. Raises ValueError if a quote is not closed."""
    return shlex.split(command)


def join_command(argv: Sequence[str]) -> str:
    """Return a command as the user would type it."""
    return shlex.join(argv)


def shell_command(script: str) -> list[str]:
    """Return the command that runs a script in the shell. Raises ValueError, with advice, if the shell can't."""
    encoded = script.encode("utf-8", "replace")
    if b"\0" in encoded or len(encoded) > _MAX_COMMAND:
        raise ValueError(f"A command can't hold a null character or pass {_MAX_COMMAND:,} bytes. Use write_file.")
    return [shutil.which("bash") or "/bin/sh", "-c", os.fsdecode(encoded)]
