"""A call's context: how code inside a tool finds its scope and output."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .control import Scope
from .output import Output


@dataclass(frozen=True, slots=True)
class CallContext:
    id: str
    scope: Scope
    output: Output


_current: ContextVar[CallContext | None] = ContextVar("squilla_call", default=None)
current_call = _current.get
enter_call = _current.set


def own_call() -> CallContext:
    """The context, for a built-in tool, which always has one."""
    return current_call() or CallContext("", Scope(), Output())


def is_interrupted() -> bool:
    """Whether the call that this code belongs to has been told to stop. False outside a tool."""
    call = current_call()
    return call is not None and call.scope.is_set


@dataclass
class _Diversion:
    replacement: Callable[..., Any]
    shadowed: Any
    users: int = 0


_diversions: dict[tuple[int, str], _Diversion] = {}
_diversions_lock = threading.Lock()


@contextlib.contextmanager
def diverted(owner: object, method: str, take: Callable[..., bool]) -> Iterator[None]:
    """Offer each use of a method from inside a tool to `take(output, ...)`, which says whether it ends there.

    Uses from anywhere else, such as the user's own threads, pass through.
    """
    if not hasattr(owner, "__dict__") or not hasattr(owner, method):
        yield
        return
    original, key = getattr(owner, method), (id(owner), method)

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        call = current_call()
        if call and not call.output.closed and key in _diversions and take(call.output, *args, **kwargs):
            return len(args[0]) if method == "write" else None
        return original(*args, **kwargs)

    with _diversions_lock:
        diversion = _diversions.setdefault(key, _Diversion(replacement, vars(owner).get(method)))
        if not diversion.users:
            vars(owner)[method] = replacement
        diversion.users += 1
    try:
        yield
    finally:
        with _diversions_lock:
            diversion.users -= 1
            if not diversion.users:
                del _diversions[key]
                if vars(owner).get(method) is diversion.replacement:  # else someone has wrapped or removed ours
                    del vars(owner)[method]
                    if diversion.shadowed is not None:
                        vars(owner)[method] = diversion.shadowed


def _take_text(output: Output, text: object) -> bool:
    if not isinstance(text, str):
        return False
    output.write(text)
    return output.swallows


@contextlib.contextmanager
def prints_captured() -> Iterator[None]:
    with diverted(sys.stdout, "write", _take_text), diverted(sys.stderr, "write", _take_text):
        yield
