"""A call's context: how code inside a tool finds its scope and output."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from .control import Scope
from .output import Output
from .tool import Preview

if TYPE_CHECKING:
    from .call import CallRun


class Approve(Protocol):
    async def __call__(self, preview: Preview, topic: str, **arguments: Any) -> bool:
        """Ask about a further step of this call, with these arguments changed. A denial ends the call.

        Returns whether anyone was asked, and not when everything is approved anyway.
        """


async def _nobody_to_ask(preview: Preview, topic: str, **arguments: Any) -> bool:
    return False


@dataclass(frozen=True, slots=True)
class CallContext:
    id: str
    scope: Scope
    output: Output
    approve: Approve = _nobody_to_ask
    run: "CallRun | None" = None  # through which a built-in tool starts a child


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


_diversions: dict[object, _Diversion] = {}
_diversions_lock = threading.Lock()


def diverted(owner: object, method: str, take: Callable[..., bool]) -> contextlib.AbstractContextManager[None]:
    """Offer each use of a method from inside a tool to `take(output, ...)`, which says whether it ends there.

    Uses from anywhere else, such as the user's own threads, pass through.
    """
    return intercepted(owner, method, take, _open_output)


def _open_output() -> Output | None:
    call = current_call()
    return None if call is None or call.output.closed else call.output


@contextlib.contextmanager
def intercepted(
    owner: object, method: str, take: Callable[..., bool], find_output: Callable[[], Output | None]
) -> Iterator[None]:
    """Offer a method's uses to `take` whenever there is an output for them. Equal blocks may overlap."""
    if not hasattr(owner, "__dict__") or not hasattr(owner, method):
        yield
        return
    original, key = getattr(owner, method), (id(owner), method, find_output)

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        installed = _diversions.get(key)
        output = find_output() if installed and installed.replacement is replacement else None
        if output is not None and take(output, *args, **kwargs):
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


def take_text(output: Output, text: object) -> bool:
    if not isinstance(text, str):
        return False
    output.write(text)
    return output.swallows


@contextlib.contextmanager
def prints_captured() -> Iterator[None]:
    with diverted(sys.stdout, "write", take_text), diverted(sys.stderr, "write", take_text):
        yield
