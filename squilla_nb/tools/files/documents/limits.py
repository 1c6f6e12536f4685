"""Runs a reader in a process of its own, so that a bad file can't fill the kernel's memory or outlast a stop."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from ....runtime.context import own_call
from ....runtime.executors.process import call_in_process, exit_with

T = TypeVar("T")
MAX_MEMORY = 1_000_000_000  # bytes
MAX_SECONDS = 60
OVER_MEMORY = f"needs over the limit of {MAX_MEMORY // 10**9} GB of memory. Read it in pieces with Python code."
OVER_TIME = f"was not read to its end within the limit of {MAX_SECONDS} s."


def in_own_process(work: Callable[[], T]) -> T:
    return call_in_process(work, own_call().scope)


def enforce(seconds: float, outcome: Callable[[str], object]) -> None:
    """From now on, end this process as soon as it passes a limit. Its value is then `outcome(the reason)`."""
    import psutil

    process, deadline = psutil.Process(), time.monotonic() + seconds

    def watch() -> None:
        while process.memory_info().rss < MAX_MEMORY and time.monotonic() < deadline:
            time.sleep(0.01)
        exit_with(outcome(OVER_MEMORY if time.monotonic() < deadline else OVER_TIME), None)

    threading.Thread(target=watch, daemon=True).start()
