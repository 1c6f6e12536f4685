"""JSON messages between two of one user's processes, over a Unix socket or a named pipe. Both prove a shared token."""

import contextlib
import json
import logging
import queue
import secrets
import threading
from collections.abc import Callable, Iterator
from multiprocessing import AuthenticationError, connection
from typing import Any

MAX_MESSAGE = 64_000_000  # bytes
_GREETING_TIMEOUT = 5.0  # seconds
_LOOK_FOR_CLOSE = 0.2  # seconds; closing a socket does not wake a thread that reads it
_BROKEN = (OSError, EOFError, ValueError, AssertionError, AuthenticationError)
log = logging.getLogger("squilla_nb")


def knock(address: str) -> bool:
    """Connect and hang up. Return whether anybody listens there."""
    try:
        connection.Client(address).close()
    except _BROKEN:
        return False
    return True


class Peer:
    """The other end of a connection. Sending never blocks, so one that has stopped reading holds nothing up."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="squilla-peer", daemon=True)
        self._is_closing = False

    @classmethod
    def at(cls, address: str, token: str) -> "Peer":
        """Connect to a listener. Raises TimeoutError if it is silent, and ConnectionError if it is gone or refuses."""
        try:
            pipe = connection.Client(address)
            if pipe.poll(_GREETING_TIMEOUT):
                connection.answer_challenge(pipe, token.encode())
                connection.deliver_challenge(pipe, token.encode())
                return cls(pipe)
        except _BROKEN as error:
            raise ConnectionError(str(error)) from None
        raise TimeoutError

    def send(self, **message: Any) -> None:
        self._outbox.put(json.dumps(message).encode())

    def close(self) -> None:
        """End the connection, once what has been sent is written."""
        self._is_closing = True

    def messages(self) -> Iterator[dict[str, Any]]:
        """Yield what arrives, until either end closes. Nothing is written before this starts."""
        self._writer.start()
        try:
            while not self._is_closing:
                if self._pipe.poll(_LOOK_FOR_CLOSE):
                    yield json.loads(self._pipe.recv_bytes(MAX_MESSAGE))
        except _BROKEN as error:
            log.debug("A connection has ended: %r", error)
        finally:
            self._outbox.put(None)
            self._writer.join(1)
            self._pipe.close()

    def _write(self) -> None:
        with contextlib.suppress(*_BROKEN):  # the reader finds that out too
            while (data := self._outbox.get()) is not None:
                self._pipe.send_bytes(data)


class PrivateListener:
    """Gives each peer that proves the token to `on_peer`, on a thread of its own. No web page can reach it."""

    def __init__(self, on_peer: Callable[[Peer], object]) -> None:
        self._on_peer = on_peer
        self._listener = connection.Listener(backlog=16)  # in a new folder that only this user can enter
        self._is_closed = False
        self.address = str(self._listener.address)
        self.token = secrets.token_hex(32)

    def start(self) -> None:
        threading.Thread(target=self._accept, name="squilla-listener", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        knock(self.address)  # this wakes the thread that waits for peers

    def _accept(self) -> None:
        with self._listener, contextlib.suppress(OSError):
            while True:
                pipe = self._listener.accept()
                if self._is_closed:
                    return pipe.close()
                threading.Thread(target=self._admit, args=[pipe], name="squilla-peer", daemon=True).start()

    def _admit(self, pipe: Any) -> None:
        try:
            connection.deliver_challenge(pipe, self.token.encode())
            connection.answer_challenge(pipe, self.token.encode())
        except _BROKEN as error:
            log.debug("A peer was refused: %r", error)
            pipe.close()
        else:
            self._on_peer(Peer(pipe))
