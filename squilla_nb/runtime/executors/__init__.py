"""The executors (thread, kernel thread, event loop, process and cluster), and the choice of one for each tool."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from ...types.tool import Tool
from ..scopes import Scope
from .coroutine import run_coroutine
from .job import Job
from .kernel import kernel_thread
from .thread import run_on_thread, run_to_its_end

Runner = Callable[[Job], Awaitable[None]]


@dataclass(frozen=True)
class Executors:
    """The executors that a turn can use, which depend on how its caller waits for it."""

    serves_kernel: bool = False
    in_cell: bool = False
    loop: asyncio.AbstractEventLoop | None = None  # the caller's, when the turn runs on another
    background: Scope | None = None  # the turn's scope, if it runs in the background
    held_up: set[object] = field(default_factory=set)  # the calls that wait for a shared lock or slot

    async def kernel(self, job: Job) -> None:
        job.owner = self.background
        await (kernel_thread.run if self.serves_kernel else run_on_thread)(job)

    async def callers_loop(self, job: Job) -> None:
        with kernel_thread.watched() if self.loop else contextlib.nullcontext():
            await run_coroutine(job, loop=self.loop, unblock=kernel_thread.signal)

    def is_kernel(self, runner: Runner) -> bool:
        return self.serves_kernel and runner == self.kernel

    def queue_for(self, tool: Tool) -> str | None:
        """Return what this tool's calls may still queue for after they are scheduled: the kernel, a worker, or None."""
        if self.background and self.is_kernel(self.choose(tool)[0]):
            return "the kernel"
        return "a worker" if tool.policy.run_in == "cluster" else None

    def choose(self, tool: Tool) -> tuple[Runner, bool]:
        """The tool's runner, and whether that runner takes a coroutine function."""
        run_in = tool.policy.run_in
        if tool.policy.finishes_anyway:
            return run_to_its_end, False
        if run_in == "process":
            from .process import run_in_process

            return run_in_process, False
        if run_in == "cluster":
            from .cluster import run_on_cluster

            may_repeat = tool.concurrency == "safe"
            return functools.partial(run_on_cluster, client=tool.policy.client, may_repeat=may_repeat), False
        if run_in == "loop":
            return run_coroutine, True
        if tool.is_async and (run_in is None or (run_in == "kernel" and self.loop)):
            return self.callers_loop, True
        if run_in == "kernel" or (run_in is None and self.in_cell and tool.concurrency == "mutex"):
            return self.kernel, False
        return run_on_thread, False
