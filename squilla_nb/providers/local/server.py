"""Starts llama.cpp's server, and keeps it for later turns."""

import contextlib
import json
import os
import re
import secrets
import sys
import threading
from collections.abc import AsyncIterator
from pathlib import Path

from ...runtime.executors.children import Child, exit_description
from ...runtime.scopes import Latch, first
from ...text import one_line
from ...types.errors import ModelError
from ...types.model import Notifier
from . import memory
from .hub import size_in_words


class LlamaServer:
    def __init__(self, path: Path, context: int, template: str | None) -> None:
        self.token = secrets.token_urlsafe(24)  # without one, any web page could use it
        self.url = ""
        self.users = 0
        self.ready = Latch()
        self._log = ""
        self._path = path
        settings = {"model": str(path), "context": context, "template": template, "token": self.token}
        launcher = Path(__file__).with_name("launcher.py")
        env = {**os.environ, "SQUILLA_SERVER": json.dumps(settings)}  # other users can read a command line
        self.child = Child([sys.executable, "-P", str(launcher)], self._read, env=env)

    def _read(self, text: str) -> None:
        self._log = (self._log + text)[-100_000:]
        if not self.ready.is_set and (found := re.search(r"squilla-ready (\S+)\r?\n", self._log)):
            self.url = f"{found[1]}/v1"
            self.ready.set()

    def failure(self) -> ModelError:
        if "libgomp" in self._log:
            return ModelError("The embedded model needs the system library libgomp. Install the package libgomp1.")
        killed = self.child.returncode == -9  # SIGKILL, which is how Linux ends a process that takes too much
        if killed or re.search("failed to allocate|out of memory|cannot allocate|bad_alloc", self._log, re.IGNORECASE):
            needed = size_in_words(memory.needed_for(self._path.stat().st_size))
            return ModelError(
                f"The embedded model's server ran out of memory. It needs about {needed}. "
                "Free some, or choose a smaller model."
            )
        lines = self._log.strip().splitlines()
        said = next((line for line in lines if "error" in line.lower()), lines[-1] if lines else "no message")
        return ModelError(
            f"The embedded model's server did not start ({exit_description(self.child.returncode)}: "
            f"{one_line(said, 200)}). Check the model file, or choose another model."
        )


_servers: dict[Path, LlamaServer] = {}
_lock = threading.Lock()


def is_running(path: Path) -> bool:
    return path in _servers and not _servers[path].child.exited.is_set


def stop_idle_servers() -> None:
    for path, server in list(_servers.items()):
        if not server.users:
            _servers.pop(path).child.kill()


@contextlib.asynccontextmanager
async def running(path: Path, context: int, template: str | None, notifier: Notifier) -> AsyncIterator[LlamaServer]:
    with _lock:
        server = _servers.get(path)
        if server is None or server.child.exited.is_set:
            stop_idle_servers()  # each holds gigabytes
            server = _servers[path] = LlamaServer(path, context, template)
        server.users += 1
    try:
        if not server.ready.is_set:
            notifier.notice("Starting the embedded model", 1)
            await first(server.ready, server.child.exited)
        if not server.ready.is_set:
            raise server.failure()
        yield server
    finally:
        with _lock:
            server.users -= 1
            if not server.ready.is_set:
                stop_idle_servers()
