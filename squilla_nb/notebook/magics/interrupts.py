"""What an interrupt does to a magic just before and just after its turn."""

import contextlib
import signal
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ...runtime.context import on_kernel_thread

_REPEAT = 0.25  # seconds in which a further interrupt is taken for the same one


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Make an interrupt raise KeyboardInterrupt in blocking code, such as a slow $`expression`.

    In an awaiting cell it otherwise would not. If the code swallows it, as finalisers do, it is raised at the end.
    """
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupt) if on_kernel_thread() else None
    try:
        yield
    finally:
        # An interrupt can skip this block's end, which then runs when garbage is collected, perhaps in a later cell.
        if previous is not None and signal.getsignal(signal.SIGINT) is interrupt:
            signal.signal(signal.SIGINT, previous)
    if interrupted:
        raise KeyboardInterrupt


def ignore_repeats(shell: Any) -> None:
    """Ignore interrupts for a moment, as one has just ended a magic. The kernel sets the handler anew for each cell.

    Another would land where ipykernel sends the error, and can leave a lock held for which all output then waits.
    """
    previous = signal.getsignal(signal.SIGINT)
    until = time.monotonic() + _REPEAT

    def interrupt(number: int, frame: FrameType | None) -> None:
        if time.monotonic() > until and callable(previous):
            previous(number, frame)

    if hasattr(shell, "kernel") and on_kernel_thread():
        signal.signal(signal.SIGINT, interrupt)
