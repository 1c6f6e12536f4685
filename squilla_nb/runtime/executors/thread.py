"""Runs a plain function on a worker thread of its own."""

import ctypes
import threading
from collections.abc import Callable
from typing import TypeVar, cast

from ..scopes import Scope, first
from .job import GRACE, PATIENCE, Job
from .switching import fast_thread_switches

T = TypeVar("T")


class Worker(threading.Thread):
    """A thread that runs one job. It is a daemon, so one that is stuck in C can't hold up the kernel's shutdown."""

    def __init__(self, job: Job) -> None:
        super().__init__(name="squilla-tool", daemon=True)
        self._job = job
        self._guard = threading.Lock()
        self._working_on: int | None = None

    def run(self) -> None:
        job = self._job
        try:
            try:
                self._working_on = threading.get_ident()
                job.scope.check()
                job.value = job.context.run(job.work)
            except BaseException as error:
                job.error = error
            self._leave()
        except KeyboardInterrupt:  # it is sent once, and may land just after the work
            pass
        job.finish()

    def _leave(self) -> None:
        with self._guard:
            self._working_on = None
        self.is_alive()  # entering any function delivers an exception that is still pending

    def interrupt(self) -> None:
        with self._guard:
            if self._working_on:
                thread, error = ctypes.c_ulong(self._working_on), ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)


async def run_on_thread(job: Job) -> None:
    """Run the job on a new thread, and return when it has ended or been abandoned."""
    worker = Worker(job)
    with fast_thread_switches():
        worker.start()
        if not await job.ended_before_stop() and not await job.ended_within(GRACE):
            worker.interrupt()
            await job.ended_within(PATIENCE, at_least=PATIENCE - GRACE)


async def run_to_its_end(job: Job) -> None:
    """Run a job that a stop must not interrupt. After a stop we wait only a second for it, in case its disk hangs."""
    scope, job.scope = job.scope, Scope()
    Worker(job).start()
    await first(job.done, scope)
    await first(job.done, timeout=1)


async def off_loop(function: Callable[[], T], scope: Scope) -> T:
    """Run a blocking function of ours on a thread, and return its value. Raises Stopped as soon as the scope stops."""
    job = Job(function, scope)
    Worker(job).start()
    await job.ended_before_stop()
    return cast(T, job.result())
