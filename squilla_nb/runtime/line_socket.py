"""Lines of JSON to and from a program that listens on a Unix socket, or on a named pipe of bytes as Node does."""

import asyncio
import contextlib
import json
import logging
import threading
from collections.abc import Callable
from typing import Any

from .. import _private, _system
from .scopes import call_in

_LONGEST_LINE = 64_000_000  # bytes
log = logging.getLogger("squilla_nb")


class LineSocket:
    """A connection with a thread of its own, on which `on_message` runs. Any thread may send, and none blocks."""

    def __init__(self, address: str, on_message: Callable[[dict[str, Any]], object]) -> None:
        self._address = address
        self._on_message = on_message
        self._loop = _system.new_background_loop()
        _private.pin_native_tasks(self._loop)
        self._outbox: asyncio.Queue[bytes | None] = asyncio.Queue()
        self.is_closed = False  # it is also set if nobody listens

    def open(self) -> None:
        threading.Thread(target=self._run, name="squilla-line-socket", daemon=True).start()

    def send(self, message: dict[str, Any]) -> None:
        line = json.dumps(message, default=str).encode() + b"\n"
        call_in(self._loop, lambda: self._outbox.put_nowait(line))

    def close(self) -> None:
        call_in(self._loop, lambda: self._outbox.put_nowait(None))

    def _run(self) -> None:
        with contextlib.closing(self._loop):
            try:
                self._loop.run_until_complete(self._talk())
            except (OSError, ValueError) as error:
                log.debug("The connection to %s has ended: %r", self._address, error)
            finally:
                self.is_closed = True

    async def _talk(self) -> None:
        reader = asyncio.StreamReader(_LONGEST_LINE, self._loop)
        connect = getattr(self._loop, "create_pipe_connection", self._loop.create_unix_connection)
        transport, _ = await connect(lambda: asyncio.StreamReaderProtocol(reader, loop=self._loop), self._address)
        writing = self._loop.create_task(self._write(transport))
        try:
            while line := await reader.readline():
                if isinstance(message := json.loads(line), dict):
                    self._on_message(message)
        finally:
            self._outbox.put_nowait(None)
            await writing

    async def _write(self, transport: asyncio.WriteTransport) -> None:
        while (line := await self._outbox.get()) is not None:
            if not transport.is_closing():
                transport.write(line)
        transport.close()
