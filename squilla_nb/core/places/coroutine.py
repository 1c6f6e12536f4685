"""Runs a coroutine function as a task, on this loop or another."""

import asyncio
from collections.abc import Callable

from ..control import call_in
from .job import GRACE, PATIENCE, Job

_CANCEL_AGAIN_AFTER = 2.0  # seconds; a slow clean-up gets this long, and a swallowed cancellation no longer


async def awaited(job: Job) -> None:
    """While this frame is on a thread's stack, the job holds that thread."""
    job.scope.check()
    job.value = await job.work()


async def _contained(job: Job) -> None:
    try:
        await awaited(job)
    except GeneratorExit:
        raise
    except BaseException as error:  # SystemExit and KeyboardInterrupt would otherwise end the loop
        job.error = error
    job.finish()


async def run_coroutine(
    job: Job, loop: asyncio.AbstractEventLoop | None = None, unblock: Callable[[Job], None] | None = None
) -> None:
    """Return when the job has ended or been abandoned. `unblock` reaches one that blocks its loop."""
    here = asyncio.get_running_loop()
    home = loop or here

    def start() -> None:
        task = home.create_task(_contained(job), context=job.context)

        def cancel() -> None:
            if task.cancel():
                again = home.call_later(_CANCEL_AGAIN_AFTER, cancel)
                task.add_done_callback(lambda _: again.cancel())

        unsubscribe = job.scope.subscribe(lambda: call_in(home, cancel))
        task.add_done_callback(lambda _: unsubscribe())
        task.add_done_callback(lambda _: job.finish())  # it may be cancelled before its first step

    if home is here:
        start()
    else:
        call_in(home, start)
    if await job.ended_before_stop() or await job.ended_within(GRACE):
        return
    if unblock:
        unblock(job)
    await job.ended_within(PATIENCE, at_least=0.05)
