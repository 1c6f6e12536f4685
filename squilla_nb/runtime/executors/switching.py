"""Makes Python switch threads more often while tools' threads could keep a stop waiting.

A thread that wants the GIL waits 5 ms for each try, and often loses it to another. Beside five busy threads, SIGINT's
handler can be 200 ms late. Nothing here takes a lock, because that handler calls it.
"""

import contextlib
import sys
from collections import deque
from collections.abc import Iterator

from ..scopes import Scope

_FAST = 0.0005  # seconds
_holders: set[object] = set()
_usual: deque[float] = deque(maxlen=1)  # the interval to go back to


def _hold(holder: object) -> None:
    _holders.add(holder)
    if (interval := sys.getswitchinterval()) > 2 * _FAST:
        sys.setswitchinterval(_FAST)
        _usual.append(interval)


def _release(holder: object) -> None:
    _holders.discard(holder)
    if not _holders:
        with contextlib.suppress(IndexError):
            sys.setswitchinterval(_usual.pop())


@contextlib.contextmanager
def fast_thread_switches() -> Iterator[None]:
    """Shorten Python's thread switch interval for the block."""
    _hold(holder := object())
    try:
        yield
    finally:
        _release(holder)


@contextlib.contextmanager
def fast_thread_switches_after_stop(scope: Scope) -> Iterator[None]:
    """Shorten it for the part of the block that follows the scope's stop."""
    holder, has_ended = object(), False

    def begin() -> None:
        _hold(holder)
        if has_ended:  # another thread's stop came just as the block ended
            _release(holder)

    unsubscribe = scope.subscribe(begin)
    try:
        yield
    finally:
        has_ended = True
        unsubscribe()
        _release(holder)
