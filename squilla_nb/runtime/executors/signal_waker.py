"""Wakes the kernel thread for an interrupt that it has slept through.

Python only notes a signal that comes just before a blocking call, or that lands on another thread, and runs its
handler when the call ends. But it writes each signal to the wakeup socket at once, where another thread can see it.
"""

import contextlib
import signal
import socket
from collections.abc import Iterator

from ... import _private, _system

_UNREAD = 65_536  # signals


class SignalWaker:
    def __init__(self) -> None:
        self._sockets: tuple[socket.socket, socket.socket] | None = None

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        """Install our wakeup socket for the block, unless the program needs its own. Call it on the kernel thread."""
        if self._sockets is None:
            self._sockets = socket.socketpair()
            for end in self._sockets:
                end.setblocking(False)
            _system.allow_waking(self.answered)
        self.answered()
        ours = self._sockets[1].fileno()
        theirs = signal.set_wakeup_fd(ours, warn_on_full_buffer=False)
        borrowed = -1 if _system.LOOPS_HANDLE_SIGNALS else theirs
        if theirs not in (borrowed, ours):
            signal.set_wakeup_fd(theirs)
        try:
            yield
        finally:
            latest = signal.set_wakeup_fd(-1)
            with contextlib.suppress(OSError, ValueError):  # the block may have closed the socket's loop
                signal.set_wakeup_fd(borrowed if latest in (-1, ours) else latest)

    def answered(self, *_: object) -> None:
        """Discard the signals noted so far, because the kernel thread is awake and runs their handlers."""
        self._read_signals(0)

    def wake_if_asleep(self) -> None:
        """Wake the kernel thread if it has not yet handled a SIGINT. Call it from another thread."""
        if signal.SIGINT in self._read_signals(socket.MSG_PEEK):
            _system.wake_main_thread(self.answered)
            _private.wake_reentrant_loop()

    def _read_signals(self, flags: int) -> bytes:
        try:
            return self._sockets[0].recv(_UNREAD, flags) if self._sockets else b""
        except OSError:  # no signal is waiting
            return b""
