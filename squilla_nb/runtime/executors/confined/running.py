"""Runs one piece of work on a confined copy: forks on the kernel's thread, and waits for the outcome elsewhere."""

import asyncio
import contextlib
import contextvars
import dataclasses
import os
import random
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from ...context import CallContext, enter_call
from ...memory import free_memory
from ...output import Output
from ...scopes import Scope, first, interruption
from ..job import Job
from . import child, thread_pools
from .forking import Busy, fork_if_quiet
from .supervisor import Fork, Listener, Supervisor
from .terms import Confinement, Obstacle

WAITS_FOR_USERS_THREAD = 0.5  # seconds
WAITS_FOR_OUR_THREAD = 30  # seconds; such as another call's, which will end
_PAUSE = 0.01  # seconds between two tries
OnKernel = Callable[[Job], Awaitable[None]]


async def run_confined(
    work: child.Work, terms: Confinement, call: CallContext, listener: Listener, on_kernel: OnKernel
) -> str:
    """Do the work on a copy of this process, and return its text. `on_kernel` runs a job on the kernel's thread.

    Raises ToolError if the work fails, Obstacle if it can't be done on a copy, and Stopped.
    """
    scope = Scope(call.scope)
    try:
        supervisor = await _start_when_quiet(lambda: _start(work, terms, call, listener, scope), call, scope, on_kernel)
        await first(supervisor.done)
    finally:
        scope.stop(interruption())  # this ends the copy if we were cancelled
        scope.close()
    call.scope.check()
    if supervisor.error:
        raise supervisor.error
    return supervisor.text or ""


async def _start_when_quiet(
    start: Callable[[], Supervisor], call: CallContext, scope: Scope, on_kernel: OnKernel
) -> Supervisor:
    waited_since: dict[bool, float] = {}
    sightings = Counter[str]()  # the last thread seen may only have woken for a moment
    while True:
        try:
            return await _as_kernel_job(start, call, scope, on_kernel)
        except Busy as busy:
            is_ours = busy.thread.name.startswith("squilla")
            sightings[busy.thread.name] += 1
            waited = time.monotonic() - waited_since.setdefault(is_ours, time.monotonic())
            if waited > (WAITS_FOR_OUR_THREAD if is_ours else WAITS_FOR_USERS_THREAD):
                alike = (name for name, _ in sightings.most_common() if name.startswith("squilla") == is_ours)
                raise Obstacle(f'needs a copy of the kernel, whose thread "{next(alike)}" is busy') from None
        except OSError as error:
            raise Obstacle(f"needs a copy of the kernel, which the system refused ({error.strerror})") from None
        await first(scope, timeout=_PAUSE)


async def _as_kernel_job(
    start: Callable[[], Supervisor], call: CallContext, scope: Scope, on_kernel: OnKernel
) -> Supervisor:
    # What watches for forks takes this one for a call's, and finds no output to share with it.
    closed, context = Output(), contextvars.copy_context()
    closed.close()
    context.run(enter_call, dataclasses.replace(call, output=closed))
    job = Job(start, scope, context)

    def shield(_: object) -> None:
        job.scope = Scope()  # a KeyboardInterrupt just after the fork would leave the copy unwatched

    job.on_begin = shield
    await asyncio.shield(on_kernel(job))
    scope.check()
    supervisor: Supervisor = job.result()
    return supervisor


def _start(work: child.Work, terms: Confinement, call: CallContext, listener: Listener, scope: Scope) -> Supervisor:
    pools, parent = thread_pools.loaded_pools(), os.getpid()
    memory = terms.memory or free_memory() // 2
    with contextlib.ExitStack() as unless_forked, contextlib.ExitStack() as childs_ends:
        folder = os.path.realpath(tempfile.mkdtemp(prefix="tmp-squilla-"))
        unless_forked.callback(shutil.rmtree, folder)
        messages = _pipe(unless_forked, childs_ends)
        raw_output = _pipe(unless_forked, childs_ends)
        launch = child.Launch(
            work, terms, call, parent, folder, memory, pools, random.getstate(), messages[1], raw_output[1]
        )
        if (pid := fork_if_quiet()) == 0:
            child.live(launch)
        unless_forked.pop_all()
    supervisor = Supervisor(Fork(pid, messages[0], raw_output[0], folder, memory, terms.seconds), listener, scope)
    supervisor.start()
    thread_pools.after_fork(pools)
    return supervisor


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    return ends
