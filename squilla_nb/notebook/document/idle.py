"""Runs work that no request has asked for between the front end's requests."""

import asyncio
from collections.abc import Callable
from typing import Any

from ... import _private
from ...runtime.scopes import call_in

_POLL = 0.01  # seconds


def when_idle(shell: Any, loop: asyncio.AbstractEventLoop, action: Callable[[], object]) -> None:
    """Have the kernel's loop call `action` once no cell runs. Any thread may call this."""

    def attempt() -> None:
        if _private.kernel_is_idle(shell):
            action()
        else:
            loop.call_later(_POLL, attempt)

    call_in(loop, attempt)
