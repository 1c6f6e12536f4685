"""The places where work can run, with one runner each, and the choice among them."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ..tool import Tool
from .coroutine import run_coroutine
from .job import Job
from .kernel import kernel_thread
from .process import run_in_process
from .thread import run_on_thread, run_to_its_end

Runner = Callable[[Job], Awaitable[None]]


@dataclass(frozen=True)
class Places:
    """What the turn's caller offers while it waits."""

    serves_kernel: bool = False
    in_cell: bool = False
    loop: asyncio.AbstractEventLoop | None = None  # the caller's, when the turn runs on another

    @property
    def kernel(self) -> Runner:
        return kernel_thread.run if self.serves_kernel else run_on_thread

    @property
    def callers_loop(self) -> Runner:
        return functools.partial(run_coroutine, loop=self.loop, unblock=kernel_thread.signal)

    def choose(self, tool: Tool) -> tuple[Runner, bool]:
        """The tool's runner, and whether that runner takes a coroutine function."""
        place = tool.policy.run_in
        if tool.policy.finishes_anyway:
            return run_to_its_end, False
        if place == "process":
            return run_in_process, False
        if place == "loop":
            return run_coroutine, True
        if tool.is_async and (place is None or (place == "kernel" and self.loop)):
            return self.callers_loop, True
        if place == "kernel" or (place is None and self.in_cell and tool.concurrency == "mutex"):
            return self.kernel, False
        return run_on_thread, False
