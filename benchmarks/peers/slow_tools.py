"""The tools that are interrupted. They run in a kernel, and leave their traces in its working directory."""

import asyncio
import contextlib
import subprocess
import time
from pathlib import Path

SECONDS = 8


@contextlib.contextmanager
def traced(name):
    Path(f"{name}.began").touch()
    try:
        yield time.monotonic() + SECONDS
    finally:
        Path(f"{name}.ended").touch()


def quick(tag: str) -> str:
    """Return at once."""
    return f"FINISHED-{tag}"


async def coroutine() -> str:
    """Sleep on the event loop."""
    with traced("coroutine"):
        await asyncio.sleep(SECONDS)
    return "slept"


def sleeper() -> str:
    """Sleep 50 ms at a time."""
    with traced("sleeper") as until:
        while time.monotonic() < until:
            time.sleep(0.05)
    return "slept"


def spinner() -> str:
    """Spin in pure Python."""
    with traced("spinner") as until:
        while time.monotonic() < until:
            pass
    return "spun"


def child() -> str:
    """Wait for a child process."""
    with traced("child"):
        return f"exit {subprocess.run(['sleep', str(SECONDS)]).returncode}"


SLOW = [coroutine, sleeper, spinner, child]
