"""The places where work can run, with one runner each, and the choice among them."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from ..control import Scope
from ..tool import Tool
from .coroutine import run_coroutine
from .job import Job
from .kernel import kernel_thread
from .thread import run_on_thread, run_to_its_end

Runner = Callable[[Job], Awaitable[None]]


@dataclass(frozen=True)
class Places:
    """What the turn's caller offers while it waits."""

    serves_kernel: bool = False
    in_cell: bool = False
    loop: asyncio.AbstractEventLoop | None = None  # the caller's, when the turn runs on another
    background: Scope | None = None  # the turn's own, if its caller has not waited
    held_up: set[object] = field(default_factory=set)  # the calls that wait for what another turn holds

    async def kernel(self, job: Job) -> None:
        job.owner = self.background
        await (kernel_thread.run if self.serves_kernel else run_on_thread)(job)

    @property
    def callers_loop(self) -> Runner:
        return functools.partial(run_coroutine, loop=self.loop, unblock=kernel_thread.signal)

    def uses_kernel(self, tool: Tool) -> bool:
        return self.serves_kernel and self.choose(tool)[0] == self.kernel

    def choose(self, tool: Tool, on_worker: Callable[[str], object] = lambda _: None) -> tuple[Runner, bool]:
        """The tool's runner, and whether that runner takes a coroutine function."""
        place = tool.policy.run_in
        if tool.policy.finishes_anyway:
            return run_to_its_end, False
        if place == "process":
            from .process import run_in_process

            return run_in_process, False
        if place == "cluster":
            from .cluster import run_on_cluster

            options = {"client": tool.policy.client, "may_repeat": tool.concurrency == "safe", "on_worker": on_worker}
            return functools.partial(run_on_cluster, **options), False
        if place == "loop":
            return run_coroutine, True
        if tool.is_async and (place is None or (place == "kernel" and self.loop)):
            return self.callers_loop, True
        if place == "kernel" or (place is None and self.in_cell and tool.concurrency == "mutex"):
            return self.kernel, False
        return run_on_thread, False
