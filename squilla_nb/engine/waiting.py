"""Starts a turn and waits for it: by blocking, by awaiting, or by iterating its events.

In a cell, the turn runs on a loop of our own, while the cell serves the jobs that need the kernel thread.
"""

import asyncio
import contextlib
import functools
import queue
import sys
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence

from .. import _private, _system
from ..runtime.activity import repeating
from ..runtime.context import on_kernel_thread
from ..runtime.executors import Executors
from ..runtime.executors.job import Job
from ..runtime.executors.kernel import LOOK_FOR_SIGNALS, holder, kernel_thread
from ..runtime.scopes import call_in, first
from ..types.errors import Cancelled, TurnInterrupted, UsageError
from ..types.events import Event
from ..types.messages import Turn
from .run import Run

_THREAD_NAME = "squilla-loop"
_loop_lock = threading.Lock()


def own_loop() -> asyncio.AbstractEventLoop:
    """Return the event loop that runs on our daemon thread, starting it on first use."""
    with _loop_lock:
        return _own_loop()


def on_own_loop() -> bool:
    return threading.current_thread().name == _THREAD_NAME


def refuse_to_block_own_loop(what: str) -> None:
    if on_own_loop():
        raise UsageError(f"{what} would block the loop that must run it. Do it from a plain function or a cell.")


@functools.cache
def _own_loop() -> asyncio.AbstractEventLoop:
    loop = _system.new_background_loop()
    _private.pin_native_tasks(loop)
    threading.Thread(target=_run_forever, args=[loop], name=_THREAD_NAME, daemon=True).start()
    return loop


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # from a task that a tool started
            loop.run_forever()


_system.after_fork(_own_loop.cache_clear)


def refuse_nested_turn(what: str = "A turn can't start") -> None:
    if on_kernel_thread() and holder(sys._getframe()):
        raise UsageError(
            f"{what} from code that another turn is running on the kernel thread. "
            'If this is your tool, declare it with run_in="thread".'
        )


class Waiter:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._interrupts = 0
        self._may_raise = True
        self._wake: Callable[[], object] = lambda: None

    def block(self) -> Turn:
        refuse_to_block_own_loop("A blocking wait for a turn")
        wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()  # a signal handler may put to it
        self._wake = lambda: wakeups.put(None)
        main = on_kernel_thread()
        executors = Executors(serves_kernel=main, in_cell=main and _private.ipython_shell() is not None)
        with self._started(executors, uses_own_loop=True, listens=main):
            while not self._over:
                if not self._serve():
                    with contextlib.suppress(queue.Empty):
                        wakeups.get(timeout=LOOK_FOR_SIGNALS)
        return self._outcome()

    async def wait(self) -> Turn:
        async for _ in self.events(wanted=False):
            pass
        return self._outcome()

    async def events(self, *, wanted: bool = True) -> AsyncGenerator[Event, None]:
        """Yield every event, then raise the turn's error."""
        run, loop, wakeups = self._run, asyncio.get_running_loop(), asyncio.Event()
        in_cell = on_kernel_thread() and _private.in_cell_task()
        uses_own_loop = in_cell or (on_kernel_thread() and run.needs_kernel_thread)
        # A KeyboardInterrupt from any other of a kernel's tasks would end its loop. Such a task gets Cancelled.
        self._may_raise = in_cell or not hasattr(_private.ipython_shell(), "kernel")
        self._wake = lambda: call_in(loop, wakeups.set)
        backlog: deque[Event] = deque()
        wake = self._wake if uses_own_loop else wakeups.set

        def deliver(event: Event) -> None:
            backlog.append(event)
            if len(backlog) == 1:
                wake()

        if wanted:
            run.context.tree.hooks.append(deliver)
        with self._started(
            Executors(uses_own_loop, in_cell, loop if uses_own_loop else None),
            uses_own_loop=uses_own_loop,
            listens=in_cell,
        ):
            try:
                if in_cell:
                    await _private.earlier_interrupt()
                while True:
                    wakeups.clear()
                    over = self._over
                    while backlog:
                        yield backlog.popleft()
                    if over:
                        break
                    if self._serve():
                        await asyncio.sleep(0)  # lets clicks through between jobs
                    else:
                        with repeating(LOOK_FOR_SIGNALS, lambda: LOOK_FOR_SIGNALS):
                            await wakeups.wait()
            finally:
                if not self._over:  # we were cancelled or closed; a second cancellation ends this wait
                    await self._stop_and_wait()
        self._outcome()

    async def _stop_and_wait(self) -> None:
        self._run.interrupt()
        await first(self._run.done)

    def listening(self) -> contextlib.AbstractContextManager[None]:
        """Take SIGINT as a request to stop this turn."""
        return kernel_thread.listening(self._on_interrupt) if on_kernel_thread() else contextlib.nullcontext()

    def raise_if_interrupted(self) -> None:
        if self._interrupts:
            error = (TurnInterrupted if self._may_raise else Cancelled)("Interrupted.")
            error.turn = self._run.result or self._run.snapshot(Cancelled("Interrupted."))
            _private.without_traceback(error, "Interrupted.")
            raise error

    @contextlib.contextmanager
    def _started(self, executors: Executors, *, uses_own_loop: bool, listens: bool) -> Iterator[None]:
        run = self._run
        if uses_own_loop:
            refuse_nested_turn()
        with contextlib.ExitStack() as stack:
            if listens:
                stack.enter_context(self.listening())
            if executors.serves_kernel:
                kernel_thread.wakers.append(self._wake)
                stack.callback(kernel_thread.wakers.remove, self._wake)
            run.context.tree.executors = executors
            after = run.context.history.claim(run)
            stack.callback(run.done.subscribe(self._wake))
            stack.callback(run.interrupt)
            if uses_own_loop:
                call_in(own_loop(), functools.partial(run.start, after))
            else:
                run.start(after)
            yield

    @property
    def _over(self) -> bool:
        return self._run.done.is_set or self._interrupts > 1

    def _serve(self) -> bool:
        return self._run.context.tree.executors.serves_kernel and kernel_thread.serve(self._wants, self._on_interrupt)

    def _wants(self, job: Job) -> bool:
        """Whether to run this kernel job here. A background turn's job is run only while our own calls are held up."""
        return job.owner is None or (bool(self._run.context.tree.executors.held_up) and not job.needs_a_cell)

    def _on_interrupt(self) -> None:
        self._interrupts += 1
        self._run.interrupt()
        self._wake()

    def _outcome(self) -> Turn:
        run = self._run
        self.raise_if_interrupted()
        if run.error is not None:
            raise run.error
        assert run.result is not None
        return run.result


def start_in_background(run: Run) -> None:
    run.context.tree.executors = Executors(serves_kernel=True, background=run.scope)
    call_in(own_loop(), functools.partial(run.start, run.context.history.claim(run)))


class BackgroundWaiter(Waiter):
    """Waits for turns that are running already. It raises only for an interrupt, which stops them all."""

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs[0])
        self._runs = runs

    @contextlib.contextmanager
    def _started(self, executors: Executors, *, uses_own_loop: bool, listens: bool) -> Iterator[None]:
        refuse_nested_turn("A turn can't be waited for")
        with contextlib.ExitStack() as stack:
            if listens:
                stack.enter_context(self.listening())
            kernel_thread.wakers.append(self._wake)
            stack.callback(kernel_thread.wakers.remove, self._wake)
            for run in self._runs:
                stack.callback(run.done.subscribe(self._wake))
            yield

    @property
    def _over(self) -> bool:
        return all(run.done.is_set for run in self._runs) or self._interrupts > 1

    def _serve(self) -> bool:
        return on_kernel_thread() and super()._serve()

    def _wants(self, job: Job) -> bool:
        held_up = any(run.context.tree.executors.held_up for run in self._runs)
        return any(job.owner is run.scope for run in self._runs) or (held_up and not job.needs_a_cell)

    def _on_interrupt(self) -> None:
        for run in self._runs:
            run.interrupt()
        super()._on_interrupt()

    async def _stop_and_wait(self) -> None:
        for run in self._runs:
            run.interrupt()
        for run in self._runs:
            await first(run.done)

    def _outcome(self) -> Turn:
        self.raise_if_interrupted()
        assert self._run.result is not None
        return self._run.result
