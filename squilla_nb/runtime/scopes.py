"""Cancellation: a tree of scopes that can be stopped, and waits that end when their scope stops.

Nothing here takes a lock, because a signal handler may stop a scope that its own thread was using.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from ..types.errors import Cancelled, SquillaError
from ..types.messages import CallStatus


def call_in(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """Run a callback on a loop, from any thread, unless the loop has closed."""
    with contextlib.suppress(RuntimeError):
        loop.call_soon_threadsafe(callback)


class Latch:
    """A flag that is set once and stays set. Any thread may set it or subscribe to it."""

    __slots__ = ("_callbacks", "_set")

    def __init__(self) -> None:
        self._set = False
        self._callbacks: dict[object, Callable[[], object]] = {}

    @property
    def is_set(self) -> bool:
        return self._set

    def set(self) -> None:
        self._set = True
        for token in list(self._callbacks):
            self._fire(token)

    def subscribe(self, callback: Callable[[], object]) -> Callable[[], object]:
        """Call back once, on the thread that sets the latch. Returns a function that unsubscribes."""
        token = object()
        self._callbacks[token] = callback
        if self.is_set:
            self._fire(token)
        return lambda: self._callbacks.pop(token, None)

    def _fire(self, token: object) -> None:
        if callback := self._callbacks.pop(token, None):  # the pop is atomic, so one thread wins
            callback()


@dataclass(frozen=True)
class Stop:
    """Why a scope stopped: the error that ends a turn for it, and the status of a call that it ends."""

    message: str
    error: type[SquillaError] = Cancelled
    status: CallStatus = "cancelled"
    time: float = field(default_factory=time.monotonic)


def interruption(reason: str | None = None) -> Stop:
    return Stop(f"Interrupted: {reason}" if reason else "Interrupted.")


class Stopped(BaseException):
    """Unwinds a wait whose scope has stopped. It never reaches users."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.message)
        self.stop = stop


class Scope(Latch):
    """The cancellation scope of a turn or a call. Stopping it stops its children, and the first reason is kept."""

    __slots__ = ("_parent", "_stops", "_unsubscribe")

    def __init__(self, parent: "Scope | None" = None) -> None:
        super().__init__()
        self._stops: list[Stop] = []
        self._parent = parent
        self._unsubscribe = parent.forward_to(self) if parent else None

    @property
    def has_parent(self) -> bool:
        return self._parent is not None

    @property
    def reason(self) -> Stop | None:
        # Asking the parent makes a stop visible to all its calls in the same instant.
        if self._stops:
            return self._stops[0]
        parent = self._parent
        return parent.reason if parent else None

    @property
    def is_set(self) -> bool:
        return self.reason is not None

    def stop(self, reason: Stop) -> None:
        if not self._stops:
            self._stops.append(self.reason or reason)
        self.set()

    def forward_to(self, other: "Scope") -> Callable[[], object]:
        return self.subscribe(lambda: other.stop(self.reason or interruption()))

    def check(self) -> None:
        if reason := self.reason:
            raise Stopped(reason)

    def close(self) -> None:
        """Detach from the parent scope, keeping a stop that has already come."""
        if reason := self.reason:
            self.stop(reason)
        if self._unsubscribe:
            self._unsubscribe()
        self._parent = self._unsubscribe = None


class CancelToken:
    """Stops every turn that it is given to. Once cancelled, it stays cancelled."""

    def __init__(self) -> None:
        self._scope = Scope()

    @property
    def cancelled(self) -> bool:
        return self._scope.is_set

    def cancel(self, reason: str | None = None) -> None:
        """Stop the turns. Works from any thread."""
        self._scope.stop(interruption(reason))


def scope_of(token: CancelToken) -> Scope:
    return token._scope


async def first(*latches: Latch, timeout: float | None = None) -> None:
    """Wait until one of the latches is set, or the time is up."""
    for latch in latches:
        if latch.is_set:
            return
    loop = asyncio.get_running_loop()
    woken: asyncio.Future[None] = loop.create_future()

    def wake() -> None:
        if not woken.done():
            woken.set_result(None)

    def from_anywhere() -> None:
        call_in(loop, wake)

    def from_ordinary_code() -> None:
        """Wake the waiter, directly if on its thread. That is safe as no signal handler sets a plain latch."""
        (wake if threading.get_ident() == thread else from_anywhere)()

    thread = threading.get_ident()
    undo = [latch.subscribe(from_ordinary_code if type(latch) is Latch else from_anywhere) for latch in latches]
    if timeout is not None:
        undo.append(loop.call_later(timeout, wake).cancel)
    try:
        await woken
    finally:
        for step in undo:
            step()


@contextlib.contextmanager
def stopping_if_cancelled(scope: Scope) -> Iterator[None]:
    """Turn a CancelledError into a stop of the scope, so that work ends in order. Only a closing loop causes one."""
    try:
        yield
    except asyncio.CancelledError:
        scope.stop(interruption())


async def all_ended(tasks: Collection[asyncio.Task[None]], scope: Scope) -> None:
    """Wait until all the tasks have ended. If this wait is cancelled, stop their scope and go on waiting."""
    while running := [task for task in tasks if not task.done()]:
        with stopping_if_cancelled(scope):
            await asyncio.wait(running)


@contextlib.contextmanager
def racing(scope: Scope) -> Iterator[None]:
    """Cancel whatever the block awaits when the scope stops, and raise Stopped."""
    scope.check()
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    active = True
    repeats: list[asyncio.TimerHandle] = []

    def cancel() -> None:
        if active:
            task.cancel()
            repeats.append(loop.call_later(0.1, cancel))  # HTTP clients can swallow a single cancellation

    unsubscribe = scope.subscribe(lambda: call_in(loop, cancel))
    try:
        yield
    except asyncio.CancelledError:
        if not repeats:
            raise
    finally:
        active = False
        unsubscribe()
        for repeat in repeats:
            repeat.cancel()
            task.uncancel()
    scope.check()
