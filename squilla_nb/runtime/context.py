"""A call's context: how code inside a tool finds its scope and output."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from .interception import intercepted
from .output import Output
from .scopes import Scope

if TYPE_CHECKING:
    from ..types.tool import Preview


class Approve(Protocol):
    async def __call__(self, preview: "Preview", topic: str, **arguments: Any) -> bool:
        """Ask for approval of a further step of this call, with these arguments changed. A denial ends the call.

        Returns True if an approver was asked, and False if everything is approved without asking.
        """


async def _approve_without_asking(preview: "Preview", topic: str, **arguments: Any) -> bool:
    return False


@dataclass(frozen=True, slots=True)
class CallContext:
    id: str
    scope: Scope
    output: Output
    approve: Approve = _approve_without_asking
    call: object = None  # the engine's ActiveCall, which this layer can't import


_current: ContextVar[CallContext | None] = ContextVar("squilla_call", default=None)
current_call = _current.get
enter_call = _current.set


def own_call() -> CallContext:
    """Return the current call's context, or a blank one outside a call."""
    return current_call() or CallContext("", Scope(), Output())


def is_interrupted() -> bool:
    """Whether the call that this code belongs to has been told to stop. False outside a tool."""
    call = current_call()
    return call is not None and call.scope.is_set


def diverted(owner: object, method: str, take: Callable[..., bool]) -> contextlib.AbstractContextManager[None]:
    """Pass calls of a method from inside a tool to `take(output, ...)`. If that returns True, the method is skipped.

    Calls from anywhere else, such as the user's own threads, pass through.
    """
    return intercepted(owner, method, take, _open_output)


def _open_output() -> Output | None:
    call = current_call()
    return None if call is None or call.output.closed else call.output


def _share_output_with_fork() -> None:
    if output := _open_output():
        output.workers.share()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_share_output_with_fork)


def take_text(output: Output, text: object) -> bool:
    if not isinstance(text, str):
        return False
    output.write(text)
    return output.swallows


@contextlib.contextmanager
def prints_captured() -> Iterator[None]:
    with diverted(sys.stdout, "write", take_text), diverted(sys.stderr, "write", take_text):
        yield


def on_kernel_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
